// Loads, stores and atomics. With one thread, every access is atomic and in order.
#include <algorithm>

#include "lanes.h"

namespace startup::aarch64 {
namespace {

u64 read(Machine& m, u64 address, unsigned size) {
  switch (size) {
    case 0:
      return m.memory.read<u8>(address);
    case 1:
      return m.memory.read<u16>(address);
    case 2:
      return m.memory.read<u32>(address);
    default:
      return m.memory.read<u64>(address);
  }
}

void write(Machine& m, u64 address, unsigned size, u64 value) {
  switch (size) {
    case 0:
      return m.memory.write<u8>(address, value);
    case 1:
      return m.memory.write<u16>(address, value);
    case 2:
      return m.memory.write<u32>(address, value);
    default:
      return m.memory.write<u64>(address, value);
  }
}

// Here a `size` of 4 is a whole register.
void transfer_vector(Machine& m, unsigned number, u64 address, unsigned size, bool loads) {
  Vector& vector = m.cpu.arm.v[number];
  if (!loads) {
    if (size == 4) return m.memory.write(address, vector);
    return write(m, address, size, load<u64>(vector.data()));
  }
  if (size == 4) {
    vector = m.memory.read<Vector>(address);
  } else {
    store(vector.data(), u128{read(m, address, size)});
  }
}

constexpr bool is_vector(Word w) { return w.bit(26); }
constexpr unsigned access_size(Word w) { return w.field(30, 2); }
u64& base(Machine& m, Word w) { return or_stack(m, w.n()); }

// One register.

constexpr unsigned single_size(Word w) { return is_vector(w) && w.bit(23) ? 4 : access_size(w); }

void transfer(Machine& m, Word w, u64 address) {
  const unsigned size = single_size(w);
  if (is_vector(w)) return transfer_vector(m, w.d(), address, size, w.bit(22));
  if (w.field(22, 2) == 0) return write(m, address, size, get(m, w.d()));
  const u64 value = read(m, address, size);
  if (!w.bit(23)) return set(m, w.d(), value);
  set(m, w.d(), sign_extend(value, bits_of(size)) & ones(w.bit(22) ? 32 : 64));
}

void load_pointer(Machine& m, Word w) {
  set(m, w.d(), m.memory.read<u64>(base(m, w) + u64{8} * w.field(10, 12)));
}
void store_pointer(Machine& m, Word w) {
  m.memory.write(base(m, w) + u64{8} * w.field(10, 12), get(m, w.d()));
}

void at_scaled_offset(Machine& m, Word w) {
  transfer(m, w, base(m, w) + (w.field(10, 12) << single_size(w)));
}
void at_offset(Machine& m, Word w) { transfer(m, w, base(m, w) + w.signed_field(12, 9)); }

void with_step(Machine& m, Word w) {
  const u64 before = base(m, w), after = before + w.signed_field(12, 9);
  transfer(m, w, w.bit(11) ? after : before);
  base(m, w) = after;
}

void at_index(Machine& m, Word w) {
  const u64 index = extend(get(m, w.m()), w.field(13, 3));
  transfer(m, w, base(m, w) + (w.bit(12) ? index << single_size(w) : index));
}

void load_literal(Machine& m, Word w) {
  const u64 address = w.relative(5, 19);
  const unsigned kind = w.field(30, 2);
  if (is_vector(w)) return transfer_vector(m, w.d(), address, 2 + kind, true);
  const u64 value = read(m, address, kind == 1 ? 3 : 2);
  set(m, w.d(), kind == 2 ? sign_extend(value, 32) : value);
}

// Two registers.

void transfer_two(Machine& m, Word w, u64 address, unsigned size, bool is_signed) {
  const u64 second = address + (1U << size);
  if (is_vector(w)) {
    transfer_vector(m, w.d(), address, size, w.bit(22));
    transfer_vector(m, w.a(), second, size, w.bit(22));
  } else if (w.bit(22)) {
    const u64 low = read(m, address, size), high = read(m, second, size);
    set(m, w.d(), is_signed ? sign_extend(low, 32) : low);
    set(m, w.a(), is_signed ? sign_extend(high, 32) : high);
  } else {
    write(m, address, size, get(m, w.d()));
    write(m, second, size, get(m, w.a()));
  }
}

void pair(Machine& m, Word w) {
  const unsigned size = 2 + (is_vector(w) ? w.field(30, 2) : w.bit(31)), mode = w.field(23, 2);
  const u64 before = base(m, w), after = before + (w.signed_field(15, 7) << size);
  transfer_two(m, w, mode == 1 ? before : after, size, w.bit(30));
  if (mode % 2 == 1) base(m, w) = after;
}

// Atomics.

void load_ordered(Machine& m, Word w) { set(m, w.d(), read(m, base(m, w), access_size(w))); }
void store_ordered(Machine& m, Word w) { write(m, base(m, w), access_size(w), get(m, w.d())); }

void exclusive(Machine& m, Word w) {
  const u64 address = base(m, w);
  const bool loads = w.bit(22), goes_ahead = loads || m.cpu.arm.reserved == address;
  if (goes_ahead && w.bit(21)) {
    transfer_two(m, w, address, access_size(w), false);
  } else if (goes_ahead) {
    loads ? load_ordered(m, w) : store_ordered(m, w);
  }
  m.cpu.arm.reserved = loads ? address : 0;
  if (!loads) set(m, w.m(), !goes_ahead);
}

void compare_and_swap(Machine& m, Word w) {
  const unsigned size = access_size(w);
  const u64 old = read(m, base(m, w), size);
  if (old == (get(m, w.m()) & ones(bits_of(size)))) store_ordered(m, w);
  set(m, w.m(), old);
}

void compare_and_swap_pair(Machine& m, Word w) {
  const unsigned size = 2 + w.bit(30);
  const u64 first = base(m, w), second = first + (1U << size), mask = ones(bits_of(size));
  const u64 low = read(m, first, size), high = read(m, second, size);
  if (low == (get(m, w.m()) & mask) && high == (get(m, w.m() + 1) & mask)) {
    write(m, first, size, get(m, w.d()));
    write(m, second, size, get(m, w.d() + 1));
  }
  set(m, w.m(), low);
  set(m, w.m() + 1, high);
}

u64 modified(Word w, u64 old, u64 operand) {
  const unsigned bits = bits_of(access_size(w));
  switch (w.field(12, 4)) {
    case 0:
      return old + operand;
    case 1:
      return old & ~operand;
    case 2:
      return old ^ operand;
    case 3:
      return old | operand;
    case 4:
      return std::max(sign_extend(old, bits), sign_extend(operand, bits));
    case 5:
      return std::min(sign_extend(old, bits), sign_extend(operand, bits));
    case 6:
      return std::max(old, operand & ones(bits));
    case 7:
      return std::min(old, operand & ones(bits));
    default:
      return operand;
  }
}

void modify(Machine& m, Word w) {
  const u64 old = read(m, base(m, w), access_size(w));
  write(m, base(m, w), access_size(w), modified(w, old, get(m, w.m())));
  set(m, w.d(), old);
}

// Structures: memory holds one lane of each of up to four registers in turn.

void step_past(Machine& m, Word w, u64 end) {
  if (w.bit(23)) base(m, w) = w.m() == kStack ? end : base(m, w) + get(m, w.m());
}

void transfer_lane(Machine& m, Word w, unsigned member, unsigned size, unsigned index, u64& at) {
  if (w.bit(22)) {
    set_lane(m.cpu.arm.v[(w.d() + member) % 32], size, index, read(m, at, size));
  } else {
    write(m, at, size, lane(m, w.d() + member, size, index));
  }
  at += 1U << size;
}

constexpr unsigned registers_of(Word w) {
  constexpr u8 kByOpcode[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
  return kByOpcode[w.field(12, 4)];
}

void whole_registers(Machine& m, Word w) {
  u64 at = base(m, w);
  for (unsigned member = 0; member < registers_of(w); ++member, at += 8U << is_full(w)) {
    transfer_vector(m, (w.d() + member) % 32, at, 3 + is_full(w), w.bit(22));
  }
  step_past(m, w, at);
}

void interleaved(Machine& m, Word w) {
  const unsigned size = w.field(10, 2);
  u64 at = base(m, w);
  for (unsigned index = 0; index < lanes_of(w, size); ++index) {
    for (unsigned member = 0; member < registers_of(w); ++member) {
      transfer_lane(m, w, member, size, index, at);
      if (w.bit(22) && !is_full(w)) set_lane(m.cpu.arm.v[(w.d() + member) % 32], 3, 1, 0);
    }
  }
  step_past(m, w, at);
}

constexpr unsigned members_of(Word w) { return (w.bit(13) << 1 | w.bit(21)) + 1; }

void one_structure(Machine& m, Word w) {
  const unsigned size = w.bit(15) ? 2 + w.bit(10) : w.bit(14);
  const unsigned index = (is_full(w) << 3 | w.field(10, 3)) >> size;
  u64 at = base(m, w);
  for (unsigned member = 0; member < members_of(w); ++member) {
    transfer_lane(m, w, member, size, index, at);
  }
  step_past(m, w, at);
}

void replicate(Machine& m, Word w) {
  const unsigned size = w.field(10, 2);
  u64 at = base(m, w);
  for (unsigned member = 0; member < members_of(w); ++member, at += 1U << size) {
    const u64 value = read(m, at, size);
    Vector filled{};
    for (unsigned index = 0; index < lanes_of(w, size); ++index)
      set_lane(filled, size, index, value);
    m.cpu.arm.v[(w.d() + member) % 32] = filled;
  }
  step_past(m, w, at);
}

bool is_single(Word w) {
  if (!w.bit(23)) return true;
  return is_vector(w) ? access_size(w) == 0 : access_size(w) + w.bit(22) < 3;
}
bool is_literal(Word w) { return w.field(30, 2) != 3; }
bool is_pair(Word w) {
  const bool loads_signed = w.field(30, 2) == 1 && !is_vector(w);
  return w.field(30, 2) != 3 && (!loads_signed || (w.bit(22) && w.field(23, 2) != 0));
}
bool has_step_or_none(Word w) { return w.bit(23) || w.m() == 0; }
bool is_whole(Word w) { return has_step_or_none(w) && registers_of(w) != 0; }
bool is_interleaved(Word w) { return is_whole(w) && has_room(w, w.field(10, 2)); }

constexpr Form kForms[] = {
    {"11 111 0 01 01 iiiiiiiiiiii nnnnn ttttt", run<load_pointer>},
    {"11 111 0 01 00 iiiiiiiiiiii nnnnn ttttt", run<store_pointer>},
    {"oo 101 v 0 mm l iiiiiii uuuuu nnnnn ttttt", run<pair>, is_pair},
    {"zz 111 v 01 oo iiiiiiiiiiii nnnnn ttttt", run<at_scaled_offset>, is_single},
    {"zz 111 v 00 oo 0 iiiiiiiii 00 nnnnn ttttt", run<at_offset>, is_single},
    {"zz 111 v 00 oo 0 iiiiiiiii p1 nnnnn ttttt", run<with_step>, is_single},
    {"zz 111 v 00 oo 1 mmmmm x1x s 10 nnnnn ttttt", run<at_index>, is_single},
    {"oo 011 v 00 iiiiiiiiiiiiiiiiiii ttttt", run<load_literal>, is_literal},
    // Prefetches.
    {"11 111 0 01 10 iiiiiiiiiiii nnnnn ttttt", run<nothing>},
    {"11 111 0 00 10 0 iiiiiiiii 00 nnnnn ttttt", run<nothing>},
    {"11 111 0 00 10 1 mmmmm x1x s 10 nnnnn ttttt", run<nothing>},
    {"11 011 0 00 iiiiiiiiiiiiiiiiiii ttttt", run<nothing>},
    // Atomics.
    {"zz 001000 1 1 0 11111 1 11111 nnnnn ttttt", run<load_ordered>},
    {"zz 001000 1 0 0 11111 1 11111 nnnnn ttttt", run<store_ordered>},
    {"zz 111000 1 0 1 11111 1100 00 nnnnn ttttt", run<load_ordered>},
    {"zz 011001 oo 0 iiiiiiiii 00 nnnnn ttttt", run<at_offset>, is_single},
    {"zz 001000 0 l 0 sssss o 11111 nnnnn ttttt", run<exclusive>},
    {"1z 001000 0 l 1 sssss o uuuuu nnnnn ttttt", run<exclusive>},
    {"zz 001000 1 a 1 sssss r 11111 nnnnn ttttt", run<compare_and_swap>},
    {"0z 001000 0 a 1 ssss0 r 11111 nnnnn tttt0", run<compare_and_swap_pair>},
    {"zz 111000 a r 1 sssss 0ooo 00 nnnnn ttttt", run<modify>},
    {"zz 111000 a r 1 sssss 1000 00 nnnnn ttttt", run<modify>},
    // Structures.
    {"0q 001100 p l 0 mmmmm oo1o zz nnnnn ttttt", run<whole_registers>, is_whole},
    {"0q 001100 p l 0 mmmmm oo00 zz nnnnn ttttt", run<interleaved>, is_interleaved},
    {"0q 001101 p l r mmmmm 00o i ii nnnnn ttttt", run<one_structure>, has_step_or_none},
    {"0q 001101 p l r mmmmm 01o i i0 nnnnn ttttt", run<one_structure>, has_step_or_none},
    {"0q 001101 p l r mmmmm 10o i 00 nnnnn ttttt", run<one_structure>, has_step_or_none},
    {"0q 001101 p l r mmmmm 10o 0 01 nnnnn ttttt", run<one_structure>, has_step_or_none},
    {"0q 001101 p 1 r mmmmm 11o 0 zz nnnnn ttttt", run<replicate>, has_step_or_none},
};

}  // namespace

Handler transfer_handler(Word w) { return find_form(kForms, w); }

}  // namespace startup::aarch64
