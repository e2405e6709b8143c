// Arithmetic and logic on the general registers.
#include "forms.h"

namespace startup::aarch64 {
namespace {

u64 cut(Word w, u64 value) { return w.bit(31) ? value : static_cast<u32>(value); }
void give(Machine& m, Word w, u64 value) { set(m, w.d(), cut(w, value)); }

u32 sign_and_zero(Word w, u64 value) {
  return (value >> (w.width() - 1) & 1) << 3 | (cut(w, value) == 0) << 2;
}

u32 flags_of_sum(Word w, u64 left, u64 right, u64 sum) {
  const unsigned top = w.width() - 1;
  const u64 carries = (left & right) | ((left | right) & ~sum);
  const u64 overflows = (left ^ sum) & (right ^ sum);
  return sign_and_zero(w, sum) | (carries >> top & 1) << 1 | (overflows >> top & 1);
}

// Bit 30 makes it a subtraction, and bit 29 sets the flags.
u64 add(Machine& m, Word w, u64 left, u64 right, bool carry) {
  if (w.bit(30)) right = ~right;
  const u64 sum = left + right + carry;
  if (w.bit(29)) m.cpu.arm.flags = flags_of_sum(w, left, right, sum);
  return cut(w, sum);
}

void give_or_stack(Machine& m, Word w, u64 value, bool sets_flags) {
  if (!sets_flags || w.d() != kStack) or_stack(m, w.d()) = value;
}

void add_to_pointer(Machine& m, Word w, u64 right) {
  give_or_stack(m, w, add(m, w, or_stack(m, w.n()), right, w.bit(30)), w.bit(29));
}

u64 shift(Word w, u64 value, unsigned kind, unsigned by) {
  switch (kind) {
    case 0:
      return value << by;
    case 1:
      return cut(w, value) >> by;
    case 2:
      return sign_extend(value, w.width()) >> by;
    default:
      return rotate_right(cut(w, value), by, w.width());
  }
}

u64 shifted(Machine& m, Word w) { return shift(w, get(m, w.m()), w.field(22, 2), w.field(10, 6)); }

void add_immediate(Machine& m, Word w) {
  add_to_pointer(m, w, u64{w.field(10, 12)} << 12 * w.bit(22));
}
void add_extended(Machine& m, Word w) {
  add_to_pointer(m, w, extend(get(m, w.m()), w.field(13, 3)) << w.field(10, 3));
}
void add_shifted(Machine& m, Word w) {
  set(m, w.d(), add(m, w, get(m, w.n()), shifted(m, w), w.bit(30)));
}
void add_with_carry(Machine& m, Word w) {
  set(m, w.d(), add(m, w, get(m, w.n()), get(m, w.m()), m.cpu.arm.flags & 2));
}

void compare_if(Machine& m, Word w) {
  if (holds(m, w.field(12, 4))) {
    add(m, w, get(m, w.n()), w.bit(11) ? w.m() : get(m, w.m()), w.bit(30));
  } else {
    m.cpu.arm.flags = w.field(0, 4);
  }
}

u64 logic(Machine& m, Word w, u64 right) {
  const u64 left = get(m, w.n());
  const unsigned kind = w.field(29, 2);
  const u64 value = cut(w, kind == 1 ? left | right : kind == 2 ? left ^ right : left & right);
  if (kind == 3) m.cpu.arm.flags = sign_and_zero(w, value);
  return value;
}

// A logical immediate is a rotated run of ones, repeated every 2, 4, ... or 64 bits.
unsigned period_of(Word w) {
  return 64 >> leading_zeros(w.bit(22) << 6 | (w.field(10, 6) ^ 63), 7);
}

bool is_bit_mask(Word w) {
  const unsigned period = period_of(w);
  return period > 1 && period <= w.width() && (w.field(10, 6) + 1) % period != 0;
}

void logic_immediate(Machine& m, Word w) {
  const unsigned period = period_of(w), last = period - 1;
  u64 mask = rotate_right(ones((w.field(10, 6) & last) + 1), w.field(16, 6) & last, period);
  for (unsigned filled = period; filled < 64; filled *= 2) mask |= mask << filled;
  give_or_stack(m, w, logic(m, w, mask), w.field(29, 2) == 3);
}

void logic_shifted(Machine& m, Word w) {
  set(m, w.d(), logic(m, w, w.bit(21) ? ~shifted(m, w) : shifted(m, w)));
}

void move_register(Machine& m, Word w) { give(m, w, get(m, w.m())); }
void take_address(Machine& m, Word w) { set(m, w.d(), w.named_address()); }

void move_wide(Machine& m, Word w) {
  const unsigned at = 16 * w.field(21, 2), kind = w.field(29, 2);
  const u64 value = u64{w.field(5, 16)} << at;
  give(m, w, kind == 0 ? ~value : kind == 2 ? value : (get(m, w.d()) & ~(ones(16) << at)) | value);
}

// The shifts by a constant and the extensions are all spellings of this.
void move_bit_field(Machine& m, Word w) {
  const unsigned rotation = w.field(16, 6), top = w.field(10, 6);
  const bool extracts = top >= rotation;
  const unsigned size = extracts ? top - rotation + 1 : top + 1;
  const unsigned at = extracts ? 0 : w.width() - rotation;
  const u64 field = get(m, w.n()) >> (extracts ? rotation : 0) & ones(size);
  switch (w.field(29, 2)) {
    case 0:
      return give(m, w, static_cast<u64>(sign_extend(field, size)) << at);
    case 1:
      return give(m, w, (get(m, w.d()) & ~(ones(size) << at)) | field << at);
    default:
      return give(m, w, field << at);
  }
}

void extract(Machine& m, Word w) {
  give(m, w, (u128{get(m, w.n())} << w.width() | cut(w, get(m, w.m()))) >> w.field(10, 6));
}

void select(Machine& m, Word w) {
  const u64 other = w.bit(30) ? ~get(m, w.m()) : get(m, w.m());
  give(m, w, holds(m, w.field(12, 4)) ? get(m, w.n()) : other + w.bit(10));
}

void shift_by_register(Machine& m, Word w) {
  give(m, w, shift(w, get(m, w.n()), w.field(10, 2), get(m, w.m()) & (w.width() - 1)));
}

// No division traps: by zero it gives zero.
void divide(Machine& m, Word w) {
  const u64 above = cut(w, get(m, w.n())), below = cut(w, get(m, w.m()));
  if (below == 0) return give(m, w, 0);
  if (!w.bit(10)) return give(m, w, above / below);
  const i64 by = sign_extend(below, w.width());
  give(m, w, by == -1 ? -above : sign_extend(above, w.width()) / by);
}

void accumulate(Machine& m, Word w, u64 product) {
  give(m, w, get(m, w.a()) + (w.bit(15) ? -product : product));
}
void multiply(Machine& m, Word w) { accumulate(m, w, get(m, w.n()) * get(m, w.m())); }
void multiply_long(Machine& m, Word w) {
  const unsigned option = w.bit(23) ? 2 : 6;
  accumulate(m, w, extend(get(m, w.n()), option) * extend(get(m, w.m()), option));
}
void multiply_high(Machine& m, Word w) {
  const auto wide = [&](u64 value) -> u128 {
    return w.bit(23) ? i128{value} : i128{static_cast<i64>(value)};
  };
  give(m, w, wide(get(m, w.n())) * wide(get(m, w.m())) >> 64);
}

void reverse(Machine& m, Word w) { give(m, w, reverse_bits(get(m, w.n()), w.width())); }

void reverse_bytes(Machine& m, Word w) {
  const unsigned last = (1U << w.field(10, 2)) - 1;
  u64 value = 0;
  for (unsigned at = 0; at < 8; ++at) value |= (get(m, w.n()) >> 8 * at & 0xFF) << 8 * (at ^ last);
  give(m, w, value);
}

void count_leading(Machine& m, Word w) {
  give(m, w, (w.bit(10) ? leading_signs : leading_zeros)(get(m, w.n()), w.width()));
}

void checksum(Machine& m, Word w) {
  const u32 polynomial = w.bit(12) ? 0x82F63B78 : 0xEDB88320;
  u32 sum = get(m, w.n());
  for (unsigned at = 0; at < 8U << w.field(10, 2); ++at) {
    sum = sum >> 1 ^ ((sum ^ get(m, w.m()) >> at) & 1 ? polynomial : 0);
  }
  set(m, w.d(), sum);
}

bool shift_fits(Word w) { return w.field(10, 6) < w.width(); }
bool shifts_to_add(Word w) { return shift_fits(w) && w.field(22, 2) != 3; }
bool extends_to_add(Word w) { return w.field(10, 3) <= 4; }
bool is_wide_move(Word w) { return w.field(29, 2) != 1 && 16 * w.field(21, 2) < w.width(); }
bool is_extraction(Word w) { return w.bit(31) == w.bit(22) && shift_fits(w); }
bool is_bit_field(Word w) {
  return is_extraction(w) && w.field(16, 6) < w.width() && w.field(29, 2) != 3;
}
bool bytes_fit(Word w) { return 8U << w.field(10, 2) <= w.width(); }
bool is_checksum(Word w) { return w.bit(31) == (w.field(10, 2) == 3); }

constexpr Form kForms[] = {
    {"s 01 01010 00 0 mmmmm 000000 11111 ddddd", run<move_register>},
    {"s o f 100010 h iiiiiiiiiiii nnnnn ddddd", run<add_immediate>},
    {"p ii 10000 iiiiiiiiiiiiiiiiiii ddddd", run<take_address>},
    {"s oo 100101 hh iiiiiiiiiiiiiiii ddddd", run<move_wide>, is_wide_move},
    {"s o f 01011 hh 0 mmmmm iiiiii nnnnn ddddd", run<add_shifted>, shifts_to_add},
    {"s o f 01011 00 1 mmmmm xxx iii nnnnn ddddd", run<add_extended>, extends_to_add},
    {"s oo 100100 N rrrrrr iiiiii nnnnn ddddd", run<logic_immediate>, is_bit_mask},
    {"s oo 01010 hh N mmmmm iiiiii nnnnn ddddd", run<logic_shifted>, shift_fits},
    {"s oo 100110 N rrrrrr iiiiii nnnnn ddddd", run<move_bit_field>, is_bit_field},
    {"s 00 100111 N 0 mmmmm iiiiii nnnnn ddddd", run<extract>, is_extraction},
    {"s o f 11010000 mmmmm 000000 nnnnn ddddd", run<add_with_carry>},
    {"s o 1 11010010 mmmmm cccc i 0 nnnnn 0 ffff", run<compare_if>},
    {"s o 0 11010100 mmmmm cccc 0 o nnnnn ddddd", run<select>},
    {"s 00 11010110 mmmmm 00001 o nnnnn ddddd", run<divide>},
    {"s 00 11010110 mmmmm 0010 hh nnnnn ddddd", run<shift_by_register>},
    {"s 00 11010110 mmmmm 010 c zz nnnnn ddddd", run<checksum>, is_checksum},
    {"s 10 11010110 00000 000000 nnnnn ddddd", run<reverse>},
    {"s 10 11010110 00000 0000 zz nnnnn ddddd", run<reverse_bytes>, bytes_fit},
    {"s 10 11010110 00000 00010 o nnnnn ddddd", run<count_leading>},
    // pacia and its kin: with no signing, as for the hints, a pointer stays as it is.
    {"1 10 11010110 00001 000 ooo nnnnn ddddd", run<nothing>},
    {"s 00 11011 000 mmmmm o aaaaa nnnnn ddddd", run<multiply>},
    {"1 00 11011 u01 mmmmm o aaaaa nnnnn ddddd", run<multiply_long>},
    {"1 00 11011 u10 mmmmm 0 11111 nnnnn ddddd", run<multiply_high>},
};

}  // namespace

Handler integer_handler(Word w) { return find_form(kForms, w); }

}  // namespace startup::aarch64
