// Moves, arithmetic and control flow on the general registers.
#include "operands.h"

namespace startup {
namespace {

enum Arithmetic : u8 { kAdd, kOr, kAdc, kSbb, kAnd, kSub, kXor, kCmp, kTest };
enum Form : u8 { kToRm, kToRegister, kImmediate };

template <Arithmetic operation, Form form>
struct Compute {
  template <class T>
  static T apply(Machine& m, T left, T right) {
    if constexpr (operation == kAdd) return add(m, left, right);
    if constexpr (operation == kAdc) return add(m, left, right, m.cpu.flags.carry);
    if constexpr (operation == kSbb) return subtract(m, left, right, m.cpu.flags.carry);
    if constexpr (operation == kSub || operation == kCmp) return subtract(m, left, right);
    if constexpr (operation == kOr) return set_flags<T>(m, left | right);
    if constexpr (operation == kXor) return set_flags<T>(m, left ^ right);
    return set_flags<T>(m, left & right);
  }

  template <class T>
  static void run(Machine& m, In in) {
    constexpr bool keeps = operation != kCmp && operation != kTest;
    const T rm = get_rm<T>(m, in);
    const T other = form == kImmediate ? static_cast<T>(in.immediate) : get<T>(m, in, in.reg);
    const T result = form == kToRegister ? apply(m, other, rm) : apply(m, rm, other);
    if constexpr (keeps && form == kToRegister) set(m, in, in.reg, result);
    if constexpr (keeps && form != kToRegister) set_rm(m, in, result);
  }
};

template <Form form>
Handler arithmetic(unsigned operation, unsigned size) {
  constexpr std::array<Handler (*)(unsigned), 8> kOperations{
      sized<Compute<kAdd, form>>, sized<Compute<kOr, form>>,  sized<Compute<kAdc, form>>,
      sized<Compute<kSbb, form>>, sized<Compute<kAnd, form>>, sized<Compute<kSub, form>>,
      sized<Compute<kXor, form>>, sized<Compute<kCmp, form>>};
  return kOperations[operation](size);
}

template <Form form>
struct Move {
  template <class T>
  static void run(Machine& m, In in) {
    if constexpr (form == kToRm) set_rm(m, in, get<T>(m, in, in.reg));
    if constexpr (form == kToRegister) set(m, in, in.reg, get_rm<T>(m, in));
    if constexpr (form == kImmediate) set_rm(m, in, static_cast<T>(in.immediate));
  }
};

template <class From>
struct Extend {
  template <class T>
  static void run(Machine& m, In in) {
    const auto value = get_rm<std::make_unsigned_t<From>>(m, in);
    set<T>(m, in, in.reg, static_cast<T>(std::is_signed_v<From> ? sign_extend(value) : value));
  }
};

struct LoadAddress {
  template <class T>
  static void run(Machine& m, In in) {
    set(m, in, in.reg, static_cast<T>(address_of(m, in)));
  }
};

struct MoveIf {
  template <class T>
  static void run(Machine& m, In in) {
    const T value = get_rm<T>(m, in);
    set(m, in, in.reg, condition(m.cpu.flags, in.opcode) ? value : get<T>(m, in, in.reg));
  }
};

struct Exchange {
  template <class T>
  static void run(Machine& m, In in) {
    const T old = get_rm<T>(m, in);
    set_rm(m, in, get<T>(m, in, in.reg));
    set(m, in, in.reg, old);
  }
};

struct ExchangeAndAdd {
  template <class T>
  static void run(Machine& m, In in) {
    const T old = get_rm<T>(m, in);
    const T sum = add(m, old, get<T>(m, in, in.reg));
    if (!in.in_memory) set(m, in, in.reg, old);
    set_rm(m, in, sum);
    if (in.in_memory) set(m, in, in.reg, old);
  }
};

struct CompareAndExchange {
  template <class T>
  static void run(Machine& m, In in) {
    const T old = get_rm<T>(m, in);
    if (subtract(m, get<T>(m, in, rax), old) == 0) {
      set_rm(m, in, get<T>(m, in, in.reg));
    } else {
      set(m, in, rax, old);
    }
  }
};

struct CompareAndExchangePair {
  template <class T>
  static void run(Machine& m, In in) {
    using Pair = std::array<T, 2>;
    const u64 address = address_of(m, in);
    const auto old = m.memory.read<Pair>(address);
    m.cpu.flags.zero = old == Pair{get<T>(m, in, rax), get<T>(m, in, rdx)};
    if (m.cpu.flags.zero) {
      m.memory.write(address, Pair{get<T>(m, in, rbx), get<T>(m, in, rcx)});
    } else {
      set(m, in, rax, old[0]);
      set(m, in, rdx, old[1]);
    }
  }
};

struct Step {  // inc and dec, which keep the carry
  template <class T>
  static void run(Machine& m, In in) {
    const bool carry = m.cpu.flags.carry;
    const T value = get_rm<T>(m, in);
    set_rm(m, in, in.group() == 0 ? add<T>(m, value, 1) : subtract<T>(m, value, 1));
    m.cpu.flags.carry = carry;
  }
};

struct Negate {  // not and neg
  template <class T>
  static void run(Machine& m, In in) {
    const T value = get_rm<T>(m, in);
    set_rm<T>(m, in, in.group() == 2 ? ~value : subtract<T>(m, 0, value));
  }
};

__extension__ using u128 = unsigned __int128;
__extension__ using i128 = __int128;

// A double-width value lies in dx:ax, or for bytes in ax alone.
template <class T>
void set_halves(Machine& m, In in, T high, T low) {
  if constexpr (sizeof(T) == 1) {
    set<u16>(m, in, rax, high << 8 | low);
  } else {
    set(m, in, rax, low);
    set(m, in, rdx, high);
  }
}

struct MultiplyWide {
  template <class T>
  static void run(Machine& m, In in) {
    const T left = get<T>(m, in, rax), right = get_rm<T>(m, in);
    const bool is_signed = in.group() == 5;
    const u128 product =
        is_signed ? i128{sign_extend(left)} * sign_extend(right) : u128{left} * right;
    const T low = static_cast<T>(product);
    set_halves(m, in, static_cast<T>(product >> kBits<T>), low);
    const bool lost = product != (is_signed ? static_cast<u128>(sign_extend(low)) : low);
    set_flags(m, low, lost, lost);
  }
};

struct Divide {
  template <class T>
  static void run(Machine& m, In in) {
    const T divisor = get_rm<T>(m, in);
    const T high = static_cast<T>(sizeof(T) == 1 ? m.cpu.general[rax] >> 8 : m.cpu.general[rdx]);
    const T low = get<T>(m, in, rax);
    // Dividing magnitudes spares the host a signed overflow.
    const bool is_signed = in.group() == 7;
    const bool negative = is_signed && top_bit(high), by_negative = is_signed && top_bit(divisor);
    const u128 dividend =
        (negative ? static_cast<u128>(sign_extend(high)) : high) << kBits<T> | low;
    const u128 above = negative ? -dividend : dividend;
    const T below = by_negative ? -divisor : divisor;
    if (below == 0) throw Stop{kTrap, in.next};
    const u128 quotient = above / below, remainder = above % below;
    const bool flips = negative != by_negative;
    if (quotient >= (u128{1} << (kBits<T> - is_signed)) + flips) throw Stop{kTrap, in.next};
    set_halves(m, in, static_cast<T>(negative ? -remainder : remainder),
               static_cast<T>(flips ? -quotient : quotient));
  }
};

template <Form form>
struct Multiply {
  template <class T>
  static void run(Machine& m, In in) {
    const T other = form == kImmediate ? static_cast<T>(in.immediate) : get<T>(m, in, in.reg);
    const i128 product = i128{sign_extend(get_rm<T>(m, in))} * sign_extend(other);
    const T low = static_cast<T>(product);
    const bool lost = product != sign_extend(low);
    set(m, in, in.reg, set_flags(m, low, lost, lost));
  }
};

struct WidenAccumulator {  // cbw, cwde, cdqe
  template <class T>
  static void run(Machine& m, In in) {
    constexpr unsigned unused = 64 - kBits<T> / 2;
    set(m, in, rax, static_cast<T>(static_cast<i64>(m.cpu.general[rax] << unused) >> unused));
  }
};

struct SpreadSign {  // cwd, cdq, cqo
  template <class T>
  static void run(Machine& m, In in) {
    set<T>(m, in, rdx, top_bit(get<T>(m, in, rax)) ? ~T{0} : 0);
  }
};

struct StringOperation {  // movs, cmps, stos, lods and scas, with their repeat prefixes
  template <class T>
  static void run(Machine& m, In in) {
    auto& r = m.cpu.general;
    const u64 stride = m.cpu.downwards ? -sizeof(T) : sizeof(T);
    const auto next = [&](Register pointer) { return (r[pointer] += stride) - stride; };
    const unsigned kind = in.opcode & ~1;
    const bool repeats = in.prefix == kF3 || in.prefix == kF2;
    while (!repeats || r[rcx] != 0) {
      const bool reads = kind == 0xA4 || kind == 0xA6 || kind == 0xAC;
      const T value = reads ? m.memory.read<T>(next(rsi)) : get<T>(m, in, rax);
      const bool compares = kind == 0xA6 || kind == 0xAE;
      if (compares) {
        subtract(m, value, m.memory.read<T>(next(rdi)));
      } else if (kind == 0xAC) {
        set(m, in, rax, value);
      } else {
        m.memory.write(next(rdi), value);
      }
      if (!repeats) return;
      m.charge(16);
      --r[rcx];
      if (compares && m.cpu.flags.zero != (in.prefix == kF3)) return;
    }
  }
};

void nothing(Machine&, In) {}
void trap(Machine&, In in) { throw Stop{kTrap, in.next}; }
void set_if(Machine& m, In in) { set_rm<u8>(m, in, condition(m.cpu.flags, in.opcode)); }
void push_rm(Machine& m, In in) { push(m, get_rm<u64>(m, in)); }
void push_register(Machine& m, In in) { push(m, m.cpu.general[in.reg]); }
void push_immediate(Machine& m, In in) { push(m, in.immediate); }
void pop_rm(Machine& m, In in) { set_rm(m, in, pop(m)); }
void pop_register(Machine& m, In in) { set(m, in, in.reg, pop(m)); }
void jump(Machine& m, In in) { m.cpu.pc = in.branch_target(); }
void jump_to_rm(Machine& m, In in) { m.cpu.pc = get_rm<u64>(m, in); }

template <unsigned code>
void jump_if(Machine& m, In in) {
  if (condition(m.cpu.flags, code)) jump(m, in);
}

constexpr std::array<Handler, 16> kJumpIf{jump_if<0>,  jump_if<1>,  jump_if<2>,  jump_if<3>,
                                          jump_if<4>,  jump_if<5>,  jump_if<6>,  jump_if<7>,
                                          jump_if<8>,  jump_if<9>,  jump_if<10>, jump_if<11>,
                                          jump_if<12>, jump_if<13>, jump_if<14>, jump_if<15>};

void jump_if_no_count(Machine& m, In in) {
  if (m.cpu.general[rcx] == 0) jump(m, in);
}

void call(Machine& m, In in) {
  push(m, in.next);
  jump(m, in);
}

void call_rm(Machine& m, In in) {
  jump_to_rm(m, in);
  push(m, in.next);
}

void return_to_caller(Machine& m, In in) {
  m.cpu.pc = pop(m);
  m.cpu.general[rsp] += static_cast<u16>(in.immediate);
}

void leave(Machine& m, In) {
  m.cpu.general[rsp] = m.cpu.general[rbp];
  m.cpu.general[rbp] = pop(m);
}

void set_carry(Machine& m, In in) {  // cmc, clc, stc
  m.cpu.flags.carry = in.opcode == 0xF5 ? !m.cpu.flags.carry : in.opcode & 1;
}

void set_direction(Machine& m, In in) { m.cpu.downwards = in.opcode & 1; }

void system_call(Machine& m, In) {
  m.charge(800);
  auto& r = m.cpu.general;
  r[rax] = m.host.system_call(r[rax], {r[rdi], r[rsi], r[rdx], r[r10], r[r8], r[r9]});
}

void cpuid(Machine& m, In in) {
  m.charge(800);
  const auto answer = m.host.cpuid(get<u32>(m, in, rax), get<u32>(m, in, rcx));
  constexpr std::array<Register, 4> kOrder{rax, rbx, rcx, rdx};
  for (unsigned n = 0; n < kOrder.size(); ++n) set(m, in, kOrder[n], answer[n]);
}

void read_clock(Machine& m, In in) { set_halves<u32>(m, in, m.steps >> 32, m.steps); }

// Linux enables the kinds of register that leaf 0xD lists. x87 and SSE are always there.
void read_enabled_state(Machine& m, In in) {
  m.charge(800);
  set_halves<u32>(m, in, 0, m.host.cpuid(0xD, 0)[0] | 3);
}

bool is_fence(In in) { return !in.in_memory && in.prefix == kNoPrefix && in.group() >= 5; }

Handler unary_group(In in) {
  const unsigned size = paired_size(in);
  if (in.group() < 2) return sized<Compute<kTest, kImmediate>>(size);
  if (in.group() < 4) return sized<Negate>(size);
  return in.group() < 6 ? sized<MultiplyWide>(size) : sized<Divide>(size);
}

Handler step_group(In in) {
  if (in.group() < 2) return sized<Step>(paired_size(in));
  if (in.is_indirect_call()) return call_rm;
  if (in.is_indirect_jump()) return jump_to_rm;
  return in.opcode == 0xFF && in.group() == 6 ? push_rm : nullptr;
}

// Opcodes that come in runs of eight or sixteen, with a register or a condition in the low bits.
Handler by_range(Instruction& in) {
  const unsigned opcode = in.opcode;
  if (opcode < 0x40) {
    if (opcode % 8 >= 4) return arithmetic<kImmediate>(opcode / 8, paired_size(in));
    return (opcode & 2 ? arithmetic<kToRegister> : arithmetic<kToRm>)(opcode / 8, paired_size(in));
  }
  if (in.is_conditional_jump()) return kJumpIf[opcode % 16];
  if (opcode >> 4 == 0x05) return opcode < 0x58 ? push_register : pop_register;
  if (opcode >> 4 == 0x14) return sized<MoveIf>(in.size);
  if (opcode >> 4 == 0x19) return set_if;
  if (opcode >> 3 == 0x90 >> 3) return in.reg == rax ? nothing : sized<Exchange>(in.size);
  if (opcode >> 3 == 0x118 >> 3) return nothing;  // prefetches, long nops, endbr64
  if (opcode >> 4 == 0x0B) {
    in.rm = in.reg;
    return sized<Move<kImmediate>>(opcode < 0xB8 ? 1 : in.size);
  }
  if ((opcode >= 0xA4 && opcode <= 0xA7) || (opcode >= 0xAA && opcode <= 0xAF)) {
    return sized<StringOperation>(paired_size(in));
  }
  return nullptr;
}

}  // namespace

// Where an encoding implies the accumulator, `rm` is left at 0, which is rax.
Handler integer_handler(Instruction& in) {
  if (in.has_vex) return nullptr;
  const unsigned paired = paired_size(in);
  // clang-format off
  switch (in.opcode) {
    case 0x63: return sized<Extend<i32>>(in.size);
    case 0x68: case 0x6A: return push_immediate;
    case 0x69: case 0x6B: return sized<Multiply<kImmediate>>(in.size);
    case 0x80: case 0x81: case 0x83: return arithmetic<kImmediate>(in.group(), paired);
    case 0x84: case 0x85: return sized<Compute<kTest, kToRm>>(paired);
    case 0x86: case 0x87: return sized<Exchange>(paired);
    case 0x88: case 0x89: return sized<Move<kToRm>>(paired);
    case 0x8A: case 0x8B: return sized<Move<kToRegister>>(paired);
    case 0x8D: return sized<LoadAddress>(in.size);
    case 0x8F: return in.group() == 0 ? pop_rm : nullptr;
    case 0x98: return sized<WidenAccumulator>(in.size);
    case 0x99: return sized<SpreadSign>(in.size);
    case 0x9B: case 0x10D: return nothing;  // fwait, prefetchw
    case 0xA0: case 0xA1: return sized<Move<kToRegister>>(paired);
    case 0xA2: case 0xA3: return sized<Move<kToRm>>(paired);
    case 0xA8: case 0xA9: return sized<Compute<kTest, kImmediate>>(paired);
    case 0xC2: case 0xC3: return return_to_caller;
    case 0xC6: case 0xC7: return in.group() == 0 ? sized<Move<kImmediate>>(paired) : nullptr;
    case 0xC9: return leave;
    case 0xCC: case 0xF4: case 0x10B: return trap;
    case 0xCD: return in.is_trap() ? trap : nullptr;
    case 0xE3: return jump_if_no_count;
    case 0xE8: return call;
    case 0xE9: case 0xEB: return jump;
    case 0xF5: case 0xF8: case 0xF9: return set_carry;
    case 0xF6: case 0xF7: return unary_group(in);
    case 0xFC: case 0xFD: return set_direction;
    case 0xFE: case 0xFF: return step_group(in);
    case 0x101: return !in.in_memory && in.reg == 2 && in.rm == 0 ? read_enabled_state : nullptr;
    case 0x105: return system_call;
    case 0x131: return read_clock;
    case 0x1A2: return cpuid;
    case 0x1AE: return is_fence(in) ? nothing : nullptr;
    case 0x1AF: return sized<Multiply<kToRegister>>(in.size);
    case 0x1B0: case 0x1B1: return sized<CompareAndExchange>(paired);
    case 0x1B6: return sized<Extend<u8>>(in.size);
    case 0x1B7: return sized<Extend<u16>>(in.size);
    case 0x1BE: return sized<Extend<i8>>(in.size);
    case 0x1BF: return sized<Extend<i16>>(in.size);
    case 0x1C0: case 0x1C1: return sized<ExchangeAndAdd>(paired);
    case 0x1C3: return sized<Move<kToRm>>(in.size);  // movnti
    case 0x1C7:
      return in.group() == 1 ? sized<CompareAndExchangePair>(in.size == 8 ? 8 : 4) : nullptr;
    default: return by_range(in);
  }
  // clang-format on
}

}  // namespace startup
