// Floating point, on scalars and on vectors.
#include <functional>

#include "real.h"

namespace startup::aarch64 {
namespace {

// Operations. `old` is the addend of a fused multiplication.

using Operation = u64 (*)(Real a, Real b, Real old);

template <class Operator>
u64 arithmetic(Real a, Real b, Real) {
  return surviving_nan({a, b}).value_or(encode(Operator()(a.value(), b.value()), a.size));
}
constexpr Operation sum = arithmetic<std::plus<>>, difference = arithmetic<std::minus<>>;
constexpr Operation product = arithmetic<std::multiplies<>>, quotient = arithmetic<std::divides<>>;

u64 distance(Real a, Real b, Real old) { return Real{difference(a, b, old), a.size}.magnitude(); }
u64 negated_product(Real a, Real b, Real old) { return product(a, b, old) ^ a.sign_bit(); }

template <bool largest>
u64 extreme(Real a, Real b, Real) {
  if (const auto nan = surviving_nan({a, b})) return *nan;
  if (a.value() == b.value()) return largest ? a.bits & b.bits : a.bits | b.bits;  // +0 > -0
  return (a.value() > b.value()) == largest ? a.bits : b.bits;
}

template <bool largest>
u64 extreme_number(Real a, Real b, Real old) {
  if (a.is_quiet_nan() && !b.is_nan()) return b.bits;
  return b.is_quiet_nan() && !a.is_nan() ? a.bits : extreme<largest>(a, b, old);
}

u64 fused(Real a, Real b, Real old) {
  const double x = a.value(), y = b.value(), z = old.value();
  if (old.is_quiet_nan() && !a.is_nan() && !b.is_nan() && std::isnan(x * y)) {
    return encode(NAN, a.size);
  }
  const auto single = [](double value) { return static_cast<float>(value); };
  const double value = a.size == 2 ? std::fma(single(x), single(y), single(z)) : std::fma(x, y, z);
  return surviving_nan({old, a, b}).value_or(encode(value, a.size));
}
u64 fused_negative(Real a, Real b, Real old) { return fused(-a, b, old); }

template <class Relation>
u64 relation(Real a, Real b, Real) {
  return -u64{Relation()(a.value(), b.value())};
}
template <class Relation>
u64 absolute_relation(Real a, Real b, Real) {
  return -u64{Relation()(std::fabs(a.value()), std::fabs(b.value()))};
}

u64 same(Real a, Real, Real) { return a.bits; }
u64 absolute(Real a, Real, Real) { return a.magnitude(); }
u64 negation(Real a, Real, Real) { return (-a).bits; }
u64 root(Real a, Real, Real) {
  return surviving_nan({a}).value_or(encode(std::sqrt(a.value()), a.size));
}
template <Rounding rounding>
u64 rounded(Real a, Real, Real) {
  return surviving_nan({a}).value_or(encode(whole(a.value(), rounding), a.size));
}

// Operands. The forms on scalars have a type field, which can also say 16 bits.

constexpr unsigned size_of_type(unsigned type) { return type == 3 ? 1 : 2 + type % 2; }
constexpr bool has_type(Word w) { return is_scalar(w) && !w.bit(30); }
constexpr unsigned real_size(Word w) {
  return has_type(w) ? size_of_type(size_of(w)) : 2 + w.bit(22);
}

Real real(Machine& m, Word w, unsigned number, unsigned index = 0) {
  return {lane(m, number, real_size(w), index), real_size(w)};
}

void give(Machine& m, Word w, u64 bits) {
  fill(m, w, real_size(w), 1, [&](unsigned) { return bits; });
}

template <Operation operation>
void each(Machine& m, Word w) {
  const unsigned size = real_size(w);
  fill(m, w, size, [&](unsigned i) {
    const Real b = w.bit(24) ? Real{chosen_lane(m, w, size), size} : real(m, w, w.m(), i);
    return operation(real(m, w, w.n(), i), b, real(m, w, w.d(), i));
  });
}

template <Operation operation>
void with_zero(Machine& m, Word w) {
  const Real zero{0, real_size(w)};
  fill(m, w, zero.size, [&](unsigned i) { return operation(real(m, w, w.n(), i), zero, zero); });
}

template <Operation operation>
void pairwise(Machine& m, Word w) {
  const unsigned size = real_size(w);
  const auto at = [&](unsigned index) { return Real{lane_of_both(m, w, size, index), size}; };
  fill(m, w, size, [&](unsigned i) { return operation(at(2 * i), at(2 * i + 1), at(0)); });
}

// Of two lanes for a scalar form, and otherwise of four.
template <Operation operation>
void across(Machine& m, Word w) {
  const auto join = [](Real a, Real b) { return Real{operation(a, b, a), a.size}; };
  const auto pair = [&](unsigned i) {
    return join(real(m, w, w.n(), i), real(m, w, w.n(), i + 1));
  };
  give(m, w, (is_scalar(w) ? pair(0) : join(pair(0), pair(2))).bits);
}

void multiply_add(Machine& m, Word w) {
  const Real a = real(m, w, w.n()), addend = real(m, w, w.a());
  give(m, w,
       fused(w.bit(21) != w.bit(15) ? -a : a, real(m, w, w.m()), w.bit(21) ? -addend : addend));
}

void set_flags(Machine& m, double a, double b) {
  m.cpu.arm.flags = a == b ? 0b0110 : a < b ? 0b1000 : a > b ? 0b0010 : 0b0011;
}
void compare(Machine& m, Word w) {
  set_flags(m, real(m, w, w.n()).value(), w.bit(3) ? 0 : real(m, w, w.m()).value());
}
void compare_if(Machine& m, Word w) {
  if (holds(m, w.field(12, 4))) {
    set_flags(m, real(m, w, w.n()).value(), real(m, w, w.m()).value());
  } else {
    m.cpu.arm.flags = w.field(0, 4);
  }
}

void select(Machine& m, Word w) {
  give(m, w, real(m, w, holds(m, w.field(12, 4)) ? w.n() : w.m()).bits);
}
void move_constant(Machine& m, Word w) { give(m, w, expand_float(w.field(13, 8), real_size(w))); }

// Conversions.

void resize(Machine& m, Word w) {
  const unsigned size = size_of_type(w.field(15, 2));
  fill(m, w, size, [&](unsigned) { return converted(real(m, w, w.n()), size); });
}
void narrow(Machine& m, Word w) {
  const unsigned size = real_size(w) - 1;
  fill_half(m, w, size, [&](unsigned i) { return converted(real(m, w, w.n(), i), size); });
}
void widen(Machine& m, Word w) {
  const unsigned size = real_size(w) - 1;
  fill(m, w, size + 1, 8 >> size, [&](unsigned i) {
    return converted({lane(m, w.n(), size, half_of(w, size) + i), size}, size + 1);
  });
}

Fixed general_integer(Word w) {
  return {w.width(), w.bit(16), w.bit(21) ? 0 : 64 - static_cast<int>(w.field(10, 6))};
}
void to_general(Machine& m, Word w) {
  const unsigned rounding = w.bit(18) ? unsigned{kAwayFromZero} : w.field(19, 2);
  set(m, w.d(), general_integer(w).from(real(m, w, w.n()), rounding));
}
void from_general(Machine& m, Word w) {
  give(m, w, general_integer(w).to_real(get(m, w.n()), real_size(w)));
}

void bits_to_general(Machine& m, Word w) { set(m, w.d(), real(m, w, w.n()).bits); }
void bits_from_general(Machine& m, Word w) { give(m, w, get(m, w.n())); }
void top_to_general(Machine& m, Word w) { set(m, w.d(), lane(m, w.n(), 3, 1)); }
void top_from_general(Machine& m, Word w) { set_lane(m.cpu.arm.v[w.d()], 3, 1, get(m, w.n())); }

// Those with bit 24 have a fraction, whose length is written as a shift is.
Fixed lane_integer(Word w) {
  return {bits_of(real_size(w)), w.bit(29), w.bit(24) ? static_cast<int>(right_shift_of(w)) : 0};
}
template <Rounding rounding>
void to_integers(Machine& m, Word w) {
  fill(m, w, real_size(w),
       [&](unsigned i) { return lane_integer(w).from(real(m, w, w.n(), i), rounding); });
}
void from_integers(Machine& m, Word w) {
  fill(m, w, real_size(w), [&](unsigned i) {
    return lane_integer(w).to_real(real(m, w, w.n(), i).bits, real_size(w));
  });
}

bool typed(Word w) { return size_of(w) != 2; }
bool resizes(Word w) { return typed(w) && w.field(15, 2) != 2 && w.field(15, 2) != size_of(w); }
bool point_fits(Word w) { return typed(w) && (w.bit(31) || w.bit(15)); }
bool same_width(Word w) { return size_of(w) == 3 || size_of(w) == w.bit(31); }
bool sized(Word w) { return has_room(w, real_size(w)); }
bool by_element(Word w) { return sized(w) && w.field(21, 2) != 3; }
bool reduces(Word w) { return is_scalar(w) || !w.bit(22); }
bool has_point(Word w) { return sized(w) && w.field(21, 2) != 0; }

constexpr Form kForms[] = {
    {"00011110 tt 1 0000 00 10000 nnnnn ddddd", run<with_zero<same>>, typed},
    {"00011110 tt 1 0000 01 10000 nnnnn ddddd", run<with_zero<absolute>>, typed},
    {"00011110 tt 1 0000 10 10000 nnnnn ddddd", run<with_zero<negation>>, typed},
    {"00011110 tt 1 0000 11 10000 nnnnn ddddd", run<with_zero<root>>, typed},
    {"00011110 tt 1 0001 uu 10000 nnnnn ddddd", run<resize>, resizes},
    {"00011110 tt 1 001 000 10000 nnnnn ddddd", run<with_zero<rounded<kToEven>>>, typed},
    {"00011110 tt 1 001 001 10000 nnnnn ddddd", run<with_zero<rounded<kUpwards>>>, typed},
    {"00011110 tt 1 001 010 10000 nnnnn ddddd", run<with_zero<rounded<kDownwards>>>, typed},
    {"00011110 tt 1 001 011 10000 nnnnn ddddd", run<with_zero<rounded<kToZero>>>, typed},
    {"00011110 tt 1 001 100 10000 nnnnn ddddd", run<with_zero<rounded<kAwayFromZero>>>, typed},
    {"00011110 tt 1 001 11x 10000 nnnnn ddddd", run<with_zero<rounded<kToEven>>>, typed},
    {"00011110 tt 1 mmmmm 0000 10 nnnnn ddddd", run<each<product>>, typed},
    {"00011110 tt 1 mmmmm 0001 10 nnnnn ddddd", run<each<quotient>>, typed},
    {"00011110 tt 1 mmmmm 0010 10 nnnnn ddddd", run<each<sum>>, typed},
    {"00011110 tt 1 mmmmm 0011 10 nnnnn ddddd", run<each<difference>>, typed},
    {"00011110 tt 1 mmmmm 0100 10 nnnnn ddddd", run<each<extreme<true>>>, typed},
    {"00011110 tt 1 mmmmm 0101 10 nnnnn ddddd", run<each<extreme<false>>>, typed},
    {"00011110 tt 1 mmmmm 0110 10 nnnnn ddddd", run<each<extreme_number<true>>>, typed},
    {"00011110 tt 1 mmmmm 0111 10 nnnnn ddddd", run<each<extreme_number<false>>>, typed},
    {"00011110 tt 1 mmmmm 1000 10 nnnnn ddddd", run<each<negated_product>>, typed},
    {"00011111 0t o mmmmm o aaaaa nnnnn ddddd", run<multiply_add>},
    {"00011110 tt 1 mmmmm 00 1000 nnnnn ez000", run<compare>, typed},
    {"00011110 tt 1 mmmmm cccc 01 nnnnn effff", run<compare_if>, typed},
    {"00011110 tt 1 mmmmm cccc 11 nnnnn ddddd", run<select>, typed},
    {"00011110 tt 1 iiiiiiii 100 00000 ddddd", run<move_constant>, typed},
    // To and from the general registers.
    {"s0011110 tt 1 rr 00u 000000 nnnnn ddddd", run<to_general>, typed},
    {"s0011110 tt 1 00 10u 000000 nnnnn ddddd", run<to_general>, typed},
    {"s0011110 tt 0 11 00u pppppp nnnnn ddddd", run<to_general>, point_fits},
    {"s0011110 tt 1 00 01u 000000 nnnnn ddddd", run<from_general>, typed},
    {"s0011110 tt 0 00 01u pppppp nnnnn ddddd", run<from_general>, point_fits},
    {"s0011110 tt 1 00 110 000000 nnnnn ddddd", run<bits_to_general>, same_width},
    {"s0011110 tt 1 00 111 000000 nnnnn ddddd", run<bits_from_general>, same_width},
    {"10011110 10 1 01 110 000000 nnnnn ddddd", run<top_to_general>},
    {"10011110 10 1 01 111 000000 nnnnn ddddd", run<top_from_general>},
    // Advanced SIMD, with two sources.
    {"0q0 01110 0z 1 mmmmm 11000 1 nnnnn ddddd", run<each<extreme_number<true>>>, sized},
    {"0q0 01110 1z 1 mmmmm 11000 1 nnnnn ddddd", run<each<extreme_number<false>>>, sized},
    {"0q0 01110 0z 1 mmmmm 11001 1 nnnnn ddddd", run<each<fused>>, sized},
    {"0q0 01110 1z 1 mmmmm 11001 1 nnnnn ddddd", run<each<fused_negative>>, sized},
    {"0q0 01110 0z 1 mmmmm 11010 1 nnnnn ddddd", run<each<sum>>, sized},
    {"0q0 01110 1z 1 mmmmm 11010 1 nnnnn ddddd", run<each<difference>>, sized},
    {"0q1 s1110 1z 1 mmmmm 11010 1 nnnnn ddddd", run<each<distance>>, sized},
    {"0q1 01110 0z 1 mmmmm 11011 1 nnnnn ddddd", run<each<product>>, sized},
    {"0q0 s1110 0z 1 mmmmm 11100 1 nnnnn ddddd", run<each<relation<std::equal_to<>>>>, sized},
    {"0q1 s1110 0z 1 mmmmm 11100 1 nnnnn ddddd", run<each<relation<std::greater_equal<>>>>, sized},
    {"0q1 s1110 1z 1 mmmmm 11100 1 nnnnn ddddd", run<each<relation<std::greater<>>>>, sized},
    {"0q1 s1110 0z 1 mmmmm 11101 1 nnnnn ddddd", run<each<absolute_relation<std::greater_equal<>>>>,
     sized},
    {"0q1 s1110 1z 1 mmmmm 11101 1 nnnnn ddddd", run<each<absolute_relation<std::greater<>>>>,
     sized},
    {"0q0 01110 0z 1 mmmmm 11110 1 nnnnn ddddd", run<each<extreme<true>>>, sized},
    {"0q0 01110 1z 1 mmmmm 11110 1 nnnnn ddddd", run<each<extreme<false>>>, sized},
    {"0q1 01110 0z 1 mmmmm 11111 1 nnnnn ddddd", run<each<quotient>>, sized},
    {"0q1 01110 0z 1 mmmmm 11000 1 nnnnn ddddd", run<pairwise<extreme_number<true>>>, sized},
    {"0q1 01110 1z 1 mmmmm 11000 1 nnnnn ddddd", run<pairwise<extreme_number<false>>>, sized},
    {"0q1 01110 0z 1 mmmmm 11010 1 nnnnn ddddd", run<pairwise<sum>>, sized},
    {"0q1 01110 0z 1 mmmmm 11110 1 nnnnn ddddd", run<pairwise<extreme<true>>>, sized},
    {"0q1 01110 1z 1 mmmmm 11110 1 nnnnn ddddd", run<pairwise<extreme<false>>>, sized},
    {"0q0 s1111 1z i mmmmm 0001 i 0 nnnnn ddddd", run<each<fused>>, by_element},
    {"0q0 s1111 1z i mmmmm 0101 i 0 nnnnn ddddd", run<each<fused_negative>>, by_element},
    {"0q0 s1111 1z i mmmmm 1001 i 0 nnnnn ddddd", run<each<product>>, by_element},
    // With one.
    {"0q0 s1110 1z 10000 01100 10 nnnnn ddddd", run<with_zero<relation<std::greater<>>>>, sized},
    {"0q1 s1110 1z 10000 01100 10 nnnnn ddddd", run<with_zero<relation<std::greater_equal<>>>>,
     sized},
    {"0q0 s1110 1z 10000 01101 10 nnnnn ddddd", run<with_zero<relation<std::equal_to<>>>>, sized},
    {"0q1 s1110 1z 10000 01101 10 nnnnn ddddd", run<with_zero<relation<std::less_equal<>>>>, sized},
    {"0q0 s1110 1z 10000 01110 10 nnnnn ddddd", run<with_zero<relation<std::less<>>>>, sized},
    {"0q0 01110 1z 10000 01111 10 nnnnn ddddd", run<with_zero<absolute>>, sized},
    {"0q1 01110 1z 10000 01111 10 nnnnn ddddd", run<with_zero<negation>>, sized},
    {"0q1 01110 1z 10000 11111 10 nnnnn ddddd", run<with_zero<root>>, sized},
    {"0q0 01110 0z 10000 11000 10 nnnnn ddddd", run<with_zero<rounded<kToEven>>>, sized},
    {"0q0 01110 1z 10000 11000 10 nnnnn ddddd", run<with_zero<rounded<kUpwards>>>, sized},
    {"0q0 01110 0z 10000 11001 10 nnnnn ddddd", run<with_zero<rounded<kDownwards>>>, sized},
    {"0q0 01110 1z 10000 11001 10 nnnnn ddddd", run<with_zero<rounded<kToZero>>>, sized},
    {"0q1 01110 0z 10000 11000 10 nnnnn ddddd", run<with_zero<rounded<kAwayFromZero>>>, sized},
    {"0q1 01110 xz 10000 11001 10 nnnnn ddddd", run<with_zero<rounded<kToEven>>>, sized},
    {"0q0 01110 0z 10000 10110 10 nnnnn ddddd", run<narrow>},
    {"0q0 01110 0z 10000 10111 10 nnnnn ddddd", run<widen>},
    {"0qu s1110 0z 10000 11010 10 nnnnn ddddd", run<to_integers<kToEven>>, sized},
    {"0qu s1110 1z 10000 11010 10 nnnnn ddddd", run<to_integers<kUpwards>>, sized},
    {"0qu s1110 0z 10000 11011 10 nnnnn ddddd", run<to_integers<kDownwards>>, sized},
    {"0qu s1110 1z 10000 11011 10 nnnnn ddddd", run<to_integers<kToZero>>, sized},
    {"0qu s1110 0z 10000 11100 10 nnnnn ddddd", run<to_integers<kAwayFromZero>>, sized},
    {"0qu s1110 0z 10000 11101 10 nnnnn ddddd", run<from_integers>, sized},
    {"0qu s1111 0z iiiiii 11111 1 nnnnn ddddd", run<to_integers<kToZero>>, has_point},
    {"0qu s1111 0z iiiiii 11100 1 nnnnn ddddd", run<from_integers>, has_point},
    {"011 11110 0z 11000 01101 10 nnnnn ddddd", run<across<sum>>},
    {"011 s1110 0z 11000 01100 10 nnnnn ddddd", run<across<extreme_number<true>>>, reduces},
    {"011 s1110 1z 11000 01100 10 nnnnn ddddd", run<across<extreme_number<false>>>, reduces},
    {"011 s1110 0z 11000 01111 10 nnnnn ddddd", run<across<extreme<true>>>, reduces},
    {"011 s1110 1z 11000 01111 10 nnnnn ddddd", run<across<extreme<false>>>, reduces},
};

}  // namespace

u64 expand_float(unsigned constant, unsigned size) {
  const int exponent = static_cast<int>((constant >> 4 & 7) ^ 4) - 7;
  return encode(std::ldexp(constant & 128 ? -1.0 : 1.0, exponent) * (16 + constant % 16), size);
}

Handler float_handler(Word w) { return find_form(kForms, w); }

}  // namespace startup::aarch64
