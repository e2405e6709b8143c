// The part of the x87 that compilers use for `long double`. Older libstdc++ sizes its hash tables
// with it, so a registry cannot be followed without.
#include <utility>

#include "operands.h"
#include "rounding.h"

namespace startup {
namespace {

using Real = long double;

constexpr int kBias = 16383 + 63;
constexpr u16 kSignBit = 0x8000, kInfiniteExponent = 0x7FFF;
constexpr u64 kLeadingBit = u64{1} << 63;

Real& st(Machine& m, unsigned n) { return m.cpu.x87[(m.cpu.x87_top + n) % 8]; }
void drop(Machine& m) { ++m.cpu.x87_top; }
unsigned rounding_mode(const Machine& m) { return m.cpu.x87_control >> 10 & 3; }

void push_real(Machine& m, Real value) {
  --m.cpu.x87_top;
  st(m, 0) = value;
}

// The host's long double need not have the x87's layout, so convert by arithmetic.
Real read_extended(Machine& m, u64 address) {
  const u64 digits = m.memory.read<u64>(address);
  const u16 top = m.memory.read<u16>(address + 8);
  const int exponent = top & kInfiniteExponent;
  const Real special = digits == kLeadingBit ? HUGE_VALL : std::nanl("");
  const Real size = exponent == kInfiniteExponent
                        ? special
                        : std::ldexp(static_cast<Real>(digits), (exponent ? exponent : 1) - kBias);
  return top & kSignBit ? -size : size;
}

void write_extended(Machine& m, u64 address, Real value) {
  u64 digits = std::isnan(value) ? kLeadingBit | kLeadingBit >> 1 : kLeadingBit;
  int exponent = kInfiniteExponent;
  if (std::isfinite(value)) {
    std::frexp(value, &exponent);
    exponent += kBias - 64;
    const bool tiny = exponent < 1 || value == 0;
    digits = static_cast<u64>(std::ldexp(std::fabs(value), kBias - (tiny ? 1 : exponent)));
    if (tiny) exponent = 0;
  }
  m.memory.write(address, digits);
  m.memory.write<u16>(address + 8, exponent | (std::signbit(value) ? kSignBit : 0));
}

template <class T>
Real read_real(Machine& m, In in) {
  if constexpr (std::is_same_v<T, Real>) {
    return read_extended(m, address_of(m, in));
  } else {
    return m.memory.read<T>(address_of(m, in));
  }
}

template <class T>
void load_real(Machine& m, In in) {
  push_real(m, read_real<T>(m, in));
}

template <class T, bool pops, bool truncates = false>
void store_real(Machine& m, In in) {
  const u64 address = address_of(m, in);
  if constexpr (std::is_same_v<T, Real>) {
    write_extended(m, address, st(m, 0));
  } else if constexpr (std::is_integral_v<T>) {
    m.memory.write(address, to_integer<T>(truncates ? kTowardsZero : rounding_mode(m), st(m, 0)));
  } else {
    m.memory.write(address, static_cast<T>(st(m, 0)));
  }
  if (pops) drop(m);
}

Real compute(In in, Real top, Real other) {
  // clang-format off
  switch (in.group()) {
    case 0: return top + other;
    case 1: return top * other;
    case 4: return top - other;
    case 5: return other - top;
    case 6: return top / other;
    case 7: return other / top;
    default: throw Stop{kUnknownInstruction, in.next};
  }
  // clang-format on
}

template <class T>
void compute_with_memory(Machine& m, In in) {
  st(m, 0) = compute(in, st(m, 0), read_real<T>(m, in));
}

void compute_on_stack(Machine& m, In in) {
  st(m, in.opcode == 0xD8 ? 0 : in.rm) = compute(in, st(m, 0), st(m, in.rm));
  if (in.opcode == 0xDE) drop(m);
}

void copy_up(Machine& m, In in) { push_real(m, st(m, in.rm)); }
void exchange(Machine& m, In in) { std::swap(st(m, 0), st(m, in.rm)); }

void copy_down(Machine& m, In in) {
  st(m, in.rm) = st(m, 0);
  if (in.group() == 3) drop(m);
}

void compare(Machine& m, In in) {
  compare_floats(m, st(m, 0), st(m, in.rm));
  if (in.opcode == 0xDF) drop(m);
}

void move_if(Machine& m, In in) {
  constexpr std::array<unsigned, 4> kConditions{2, 4, 6, 10};
  if (condition(m.cpu.flags, kConditions[in.group() % 4] | (in.opcode & 1))) {
    st(m, 0) = st(m, in.rm);
  }
}

void without_operand(Machine& m, In in) {
  Real& top = st(m, 0);
  // clang-format off
  switch (0xC0 | in.group() << 3 | in.rm) {
    case 0xE0: top = -top; break;
    case 0xE1: top = std::fabs(top); break;
    case 0xE8: push_real(m, 1); break;
    case 0xEE: push_real(m, 0); break;
    case 0xFA: top = std::sqrt(top); break;
    case 0xFC: top = round_by(rounding_mode(m), top); break;
    default: throw Stop{kUnknownInstruction, in.next};
  }
  // clang-format on
}

void load_control(Machine& m, In in) { m.cpu.x87_control = get_rm<u16>(m, in); }
void store_control(Machine& m, In in) { set_rm(m, in, m.cpu.x87_control); }
void store_status(Machine& m, In in) { set_rm<u16>(m, in, 0); }

void clear_exceptions(Machine&, In) {}  // none is ever recorded

void reset(Machine& m, In) {
  m.cpu.x87_top = 0;
  m.cpu.x87_control = Registers{}.x87_control;
}

// The saved environment starts with the control word; nothing else in it is modelled.
void store_environment(Machine& m, In in) {
  m.memory.write(address_of(m, in), std::array<u32, 7>{m.cpu.x87_control});
}

// clang-format off
// A case is the opcode followed by the digit that picks from its group.
Handler with_memory(In in) {
  switch (in.opcode << 4 | in.group()) {
    case 0xD90: return load_real<float>;
    case 0xD92: return store_real<float, false>;
    case 0xD93: return store_real<float, true>;
    case 0xD94: case 0xD95: return load_control;
    case 0xD96: return store_environment;
    case 0xD97: return store_control;
    case 0xDB0: return load_real<i32>;
    case 0xDB1: return store_real<i32, true, true>;
    case 0xDB2: return store_real<i32, false>;
    case 0xDB3: return store_real<i32, true>;
    case 0xDB5: return load_real<Real>;
    case 0xDB7: return store_real<Real, true>;
    case 0xDD0: return load_real<double>;
    case 0xDD1: return store_real<i64, true, true>;
    case 0xDD2: return store_real<double, false>;
    case 0xDD3: return store_real<double, true>;
    case 0xDD7: return store_status;
    case 0xDF0: return load_real<i16>;
    case 0xDF3: return store_real<i16, true>;
    case 0xDF5: return load_real<i64>;
    case 0xDF7: return store_real<i64, true>;
    default: break;
  }
  switch (in.opcode) {
    case 0xD8: return compute_with_memory<float>;
    case 0xDA: return compute_with_memory<i32>;
    case 0xDC: return compute_with_memory<double>;
    case 0xDE: return compute_with_memory<i16>;
    default: return nullptr;
  }
}

Handler on_stack(In in) {
  if (in.opcode == 0xD8 || in.opcode == 0xDC || in.opcode == 0xDE) return compute_on_stack;
  if ((in.opcode == 0xDA || in.opcode == 0xDB) && in.group() < 4) return move_if;
  switch (in.opcode << 4 | in.group()) {
    case 0xD90: return copy_up;
    case 0xD91: return exchange;
    case 0xD94: case 0xD95: case 0xD97: return without_operand;
    case 0xDB4: return in.rm == 3 ? reset : in.rm == 2 ? clear_exceptions : nullptr;
    case 0xDB5: case 0xDB6: case 0xDF5: case 0xDF6: return compare;
    case 0xDD2: case 0xDD3: return copy_down;
    case 0xDF4: return in.rm == rax ? store_status : nullptr;
    default: return nullptr;
  }
}
// clang-format on

}  // namespace

Handler x87_handler(Instruction& in) {
  if (in.opcode < 0xD8 || in.opcode > 0xDF) return nullptr;
  in.rm %= 8;
  return in.in_memory ? with_memory(in) : on_stack(in);
}

}  // namespace startup
