// Advanced SIMD arithmetic on integers.
//
// An instruction is an operation on numbers, and a way to take those from lanes. The numbers have
// 128 bits, so an operation never overflows, and knows nothing of signs.
#include <algorithm>

#include "lanes.h"

namespace startup::aarch64 {
namespace {

struct Numbers {
  i128 a, b;
  i128 old;       // the destination's lane
  unsigned bits;  // of the result
  bool is_unsigned;
};
using Operation = i128 (*)(const Numbers&);
using N = const Numbers&;

constexpr bool is_unsigned(Word w) { return w.bit(29); }

i128 widened(u64 value, unsigned size, bool is_unsigned) {
  return is_unsigned ? i128{value} : i128{sign_extend(value, bits_of(size))};
}

i128 saturated(i128 value, unsigned bits, bool is_unsigned) {
  const i128 highest = ones(is_unsigned ? bits : bits - 1);
  return std::clamp(value, is_unsigned ? 0 : -highest - 1, highest);
}

i128 truth(bool value) { return -i128{value}; }

// A negative count shifts to the right.
i128 shifted(i128 value, int count, bool rounds) {
  if (count >= 0) return count < 64 ? static_cast<i128>(static_cast<u128>(value) << count) : 0;
  const int by = std::min(-count, 66);
  return (value + (i128{rounds} << (by - 1))) >> by;
}

i128 sum(N n) { return n.a + n.b; }
i128 difference(N n) { return n.a - n.b; }
i128 product(N n) { return n.a * n.b; }
i128 distance(N n) { return n.a > n.b ? n.a - n.b : n.b - n.a; }
i128 larger(N n) { return std::max(n.a, n.b); }
i128 smaller(N n) { return std::min(n.a, n.b); }
i128 rounded_mean(N n) { return (n.a + n.b + 1) >> 1; }
i128 greater(N n) { return truth(n.a > n.b); }
i128 at_least(N n) { return truth(n.a >= n.b); }
i128 less(N n) { return truth(n.a < n.b); }
i128 at_most(N n) { return truth(n.a <= n.b); }
i128 equal(N n) { return truth(n.a == n.b); }
i128 overlap(N n) { return truth((n.a & n.b) != 0); }
i128 negation(N n) { return -n.a; }
i128 zeros_on_top(N n) { return leading_zeros(n.a, n.bits); }
i128 signs_on_top(N n) { return leading_signs(n.a, n.bits); }
i128 shift(N n) { return shifted(n.a, static_cast<i8>(n.b), false); }
i128 rounding_shift(N n) { return shifted(n.a, static_cast<i8>(n.b), true); }
i128 inserting_shift(N n) {
  return (n.old & ~shifted(ones(n.bits), static_cast<i8>(n.b), false)) | shift(n);
}

template <Operation operation>
i128 halved(N n) {
  return operation(n) >> 1;
}
template <Operation operation>
i128 saturating(N n) {
  return saturated(operation(n), n.bits, n.is_unsigned);
}
template <Operation operation>
i128 added(N n) {
  return n.old + operation(n);
}
template <Operation operation>
i128 subtracted(N n) {
  return n.old - operation(n);
}

// The lanes of one instruction.
struct Reader {
  Machine& m;
  Word w;
  unsigned size;

  i128 number(u64 value) const { return widened(value, size, is_unsigned(w)); }
  i128 first(unsigned index) const { return number(lane(m, w.n(), size, index)); }
  i128 second(unsigned index) const {
    return number(w.bit(24) ? chosen_lane(m, w, size) : lane(m, w.m(), size, index));
  }
  // For a lane of the destination, which may be of another size.
  Numbers with(i128 a, i128 b, unsigned to_size, unsigned index) const {
    return {a, b, lane(m, w.d(), to_size, index), bits_of(to_size), is_unsigned(w)};
  }
};

template <Operation operation>
void each(Machine& m, Word w) {
  const Reader in{m, w, size_of(w)};
  fill(m, w, in.size,
       [&](unsigned i) { return operation(in.with(in.first(i), in.second(i), in.size, i)); });
}

// Those with one source are signed, whatever bit 29 says.
template <Operation operation>
void with_zero(Machine& m, Word w) {
  const Reader in{m, w, size_of(w)};
  fill(m, w, in.size, [&](unsigned i) {
    return operation(in.with(widened(lane(m, w.n(), in.size, i), in.size, false), 0, in.size, i));
  });
}

template <Operation operation>
void pairwise(Machine& m, Word w) {
  const Reader in{m, w, size_of(w)};
  const auto at = [&](unsigned index) { return in.number(lane_of_both(m, w, in.size, index)); };
  fill(m, w, in.size,
       [&](unsigned i) { return operation(in.with(at(2 * i), at(2 * i + 1), in.size, i)); });
}

template <Operation operation>
void pairwise_long(Machine& m, Word w) {
  const Reader in{m, w, size_of(w)};
  fill(m, w, in.size + 1, [&](unsigned i) {
    return operation(in.with(in.first(2 * i), in.first(2 * i + 1), in.size + 1, i));
  });
}

template <Operation operation, unsigned growth = 0>
void across(Machine& m, Word w) {
  const Reader in{m, w, size_of(w)};
  i128 total = in.first(0);
  for (unsigned i = 1; i < (8U << is_full(w)) >> in.size; ++i) {
    total = operation(in.with(total, in.first(i), in.size, 0));
  }
  fill(m, w, in.size + growth, 1, [&](unsigned) { return total; });
}

template <Operation operation, bool first_is_wide = false>
void widening(Machine& m, Word w) {
  const Reader in{m, w, size_of(w)}, wide{m, w, in.size + 1};
  fill(m, w, wide.size, 8 >> in.size, [&](unsigned i) {
    const unsigned from = half_of(w, in.size) + i;
    const i128 a = first_is_wide ? wide.first(i) : in.first(from);
    return operation(in.with(a, in.second(from), wide.size, i));
  });
}

template <Operation operation>
void high_halves(Machine& m, Word w) {
  const unsigned size = size_of(w);
  const Reader wide{m, w, size + 1};
  fill_half(m, w, size, [&](unsigned i) {
    const i128 whole = operation(wide.with(wide.first(i), wide.second(i), size, i));
    return shifted(whole, -static_cast<int>(bits_of(size)), w.bit(29));
  });
}

enum class Narrowing { kCut, kSaturate, kSignedToUnsigned };

void narrow(Machine& m, Word w, Narrowing how, unsigned size, int count, bool rounds) {
  const bool from_unsigned = is_unsigned(w) && how != Narrowing::kSignedToUnsigned;
  fill_half(m, w, size, [&](unsigned i) {
    const i128 whole = widened(lane(m, w.n(), size + 1, i), size + 1, from_unsigned);
    const i128 value = shifted(whole, -count, rounds);
    return how == Narrowing::kCut ? value : saturated(value, bits_of(size), is_unsigned(w));
  });
}

template <Narrowing how>
void narrowing(Machine& m, Word w) {
  narrow(m, w, how, size_of(w), 0, false);
}
template <Narrowing how>
void narrowing_shift(Machine& m, Word w) {
  narrow(m, w, how, size_of_shift(w), static_cast<int>(right_shift_of(w)), w.bit(11));
}

unsigned left_shift_of(Word w) { return w.field(16, 7) - bits_of(size_of_shift(w)); }

template <Operation operation, bool to_the_left = false>
void by_constant(Machine& m, Word w) {
  const Reader in{m, w, size_of_shift(w)};
  const i128 count = to_the_left ? i128{left_shift_of(w)} : -i128{right_shift_of(w)};
  fill(m, w, in.size,
       [&](unsigned i) { return operation(in.with(in.first(i), count, in.size, i)); });
}

void widen(Machine& m, Word w, unsigned size, unsigned count) {
  const Reader in{m, w, size};
  fill(m, w, size + 1, 8 >> size,
       [&](unsigned i) { return static_cast<u64>(in.first(half_of(w, size) + i)) << count; });
}
void widening_shift(Machine& m, Word w) { widen(m, w, size_of_shift(w), left_shift_of(w)); }
void to_high_halves(Machine& m, Word w) { widen(m, w, size_of(w), bits_of(size_of(w))); }

// Which sizes a form has. A scalar, marked by s in a pattern, is always of 64 bits here.
bool fits(Word w, unsigned size) { return has_room(w, size) && (!is_scalar(w) || size == 3); }
bool any_size(Word w) { return fits(w, size_of(w)); }
bool to_32(Word w) { return size_of(w) < 3; }
bool of_16_or_32(Word w) { return size_of(w) == 1 || size_of(w) == 2; }
bool four_or_more(Word w) { return size_of(w) < 2U + is_full(w); }
bool any_shift(Word w) { return w.field(19, 4) != 0 && fits(w, size_of_shift(w)); }
bool shift_to_32(Word w) { return w.field(19, 4) != 0 && size_of_shift(w) < 3; }

constexpr Form kForms[] = {
    {"0q0 s1110 zz 1 mmmmm 10000 1 nnnnn ddddd", run<each<sum>>, any_size},
    {"0q1 s1110 zz 1 mmmmm 10000 1 nnnnn ddddd", run<each<difference>>, any_size},
    {"0qu 01110 zz 1 mmmmm 00000 1 nnnnn ddddd", run<each<halved<sum>>>, to_32},
    {"0qu s1110 zz 1 mmmmm 00001 1 nnnnn ddddd", run<each<saturating<sum>>>, any_size},
    {"0qu 01110 zz 1 mmmmm 00010 1 nnnnn ddddd", run<each<rounded_mean>>, to_32},
    {"0qu 01110 zz 1 mmmmm 00100 1 nnnnn ddddd", run<each<halved<difference>>>, to_32},
    {"0qu s1110 zz 1 mmmmm 00101 1 nnnnn ddddd", run<each<saturating<difference>>>, any_size},
    {"0qu s1110 zz 1 mmmmm 00110 1 nnnnn ddddd", run<each<greater>>, any_size},
    {"0qu s1110 zz 1 mmmmm 00111 1 nnnnn ddddd", run<each<at_least>>, any_size},
    {"0qu s1110 zz 1 mmmmm 01000 1 nnnnn ddddd", run<each<shift>>, any_size},
    {"0qu s1110 zz 1 mmmmm 01010 1 nnnnn ddddd", run<each<rounding_shift>>, any_size},
    {"0qu 01110 zz 1 mmmmm 01100 1 nnnnn ddddd", run<each<larger>>, to_32},
    {"0qu 01110 zz 1 mmmmm 01101 1 nnnnn ddddd", run<each<smaller>>, to_32},
    {"0qu 01110 zz 1 mmmmm 01110 1 nnnnn ddddd", run<each<distance>>, to_32},
    {"0qu 01110 zz 1 mmmmm 01111 1 nnnnn ddddd", run<each<added<distance>>>, to_32},
    {"0q0 s1110 zz 1 mmmmm 10001 1 nnnnn ddddd", run<each<overlap>>, any_size},
    {"0q1 s1110 zz 1 mmmmm 10001 1 nnnnn ddddd", run<each<equal>>, any_size},
    {"0q0 01110 zz 1 mmmmm 10010 1 nnnnn ddddd", run<each<added<product>>>, to_32},
    {"0q1 01110 zz 1 mmmmm 10010 1 nnnnn ddddd", run<each<subtracted<product>>>, to_32},
    {"0q0 01110 zz 1 mmmmm 10011 1 nnnnn ddddd", run<each<product>>, to_32},
    {"0qu 01110 zz 1 mmmmm 10100 1 nnnnn ddddd", run<pairwise<larger>>, to_32},
    {"0qu 01110 zz 1 mmmmm 10101 1 nnnnn ddddd", run<pairwise<smaller>>, to_32},
    {"0q0 01110 zz 1 mmmmm 10111 1 nnnnn ddddd", run<pairwise<sum>>, any_size},
    // One source.
    {"0qu 01110 zz 10000 00010 10 nnnnn ddddd", run<pairwise_long<sum>>, to_32},
    {"0qu 01110 zz 10000 00110 10 nnnnn ddddd", run<pairwise_long<added<sum>>>, to_32},
    {"0q0 01110 zz 10000 00100 10 nnnnn ddddd", run<with_zero<signs_on_top>>, to_32},
    {"0q1 01110 zz 10000 00100 10 nnnnn ddddd", run<with_zero<zeros_on_top>>, to_32},
    {"0q0 s1110 zz 10000 01000 10 nnnnn ddddd", run<with_zero<greater>>, any_size},
    {"0q1 s1110 zz 10000 01000 10 nnnnn ddddd", run<with_zero<at_least>>, any_size},
    {"0q0 s1110 zz 10000 01001 10 nnnnn ddddd", run<with_zero<equal>>, any_size},
    {"0q1 s1110 zz 10000 01001 10 nnnnn ddddd", run<with_zero<at_most>>, any_size},
    {"0q0 s1110 zz 10000 01010 10 nnnnn ddddd", run<with_zero<less>>, any_size},
    {"0q0 s1110 zz 10000 01011 10 nnnnn ddddd", run<with_zero<distance>>, any_size},
    {"0q1 s1110 zz 10000 01011 10 nnnnn ddddd", run<with_zero<negation>>, any_size},
    {"0q0 01110 zz 10000 10010 10 nnnnn ddddd", run<narrowing<Narrowing::kCut>>, to_32},
    {"0q1 01110 zz 10000 10010 10 nnnnn ddddd", run<narrowing<Narrowing::kSignedToUnsigned>>,
     to_32},
    {"0qu 01110 zz 10000 10100 10 nnnnn ddddd", run<narrowing<Narrowing::kSaturate>>, to_32},
    {"0q1 01110 zz 10000 10011 10 nnnnn ddddd", run<to_high_halves>, to_32},
    {"0qu 01110 zz 11000 00011 10 nnnnn ddddd", run<across<sum, 1>>, four_or_more},
    {"0qu 01110 zz 11000 01010 10 nnnnn ddddd", run<across<larger>>, four_or_more},
    {"0qu 01110 zz 11000 11010 10 nnnnn ddddd", run<across<smaller>>, four_or_more},
    {"0q0 01110 zz 11000 11011 10 nnnnn ddddd", run<across<sum>>, four_or_more},
    {"010 11110 11 11000 11011 10 nnnnn ddddd", run<across<sum>>},
    // Lanes of two sizes.
    {"0qu 01110 zz 1 mmmmm 0000 00 nnnnn ddddd", run<widening<sum>>, to_32},
    {"0qu 01110 zz 1 mmmmm 0001 00 nnnnn ddddd", run<widening<sum, true>>, to_32},
    {"0qu 01110 zz 1 mmmmm 0010 00 nnnnn ddddd", run<widening<difference>>, to_32},
    {"0qu 01110 zz 1 mmmmm 0011 00 nnnnn ddddd", run<widening<difference, true>>, to_32},
    {"0qr 01110 zz 1 mmmmm 0100 00 nnnnn ddddd", run<high_halves<sum>>, to_32},
    {"0qu 01110 zz 1 mmmmm 0101 00 nnnnn ddddd", run<widening<added<distance>>>, to_32},
    {"0qr 01110 zz 1 mmmmm 0110 00 nnnnn ddddd", run<high_halves<difference>>, to_32},
    {"0qu 01110 zz 1 mmmmm 0111 00 nnnnn ddddd", run<widening<distance>>, to_32},
    {"0qu 01110 zz 1 mmmmm 1000 00 nnnnn ddddd", run<widening<added<product>>>, to_32},
    {"0qu 01110 zz 1 mmmmm 1010 00 nnnnn ddddd", run<widening<subtracted<product>>>, to_32},
    {"0qu 01110 zz 1 mmmmm 1100 00 nnnnn ddddd", run<widening<product>>, to_32},
    // By element.
    {"0q1 01111 zz ii mmmm 0000 i 0 nnnnn ddddd", run<each<added<product>>>, of_16_or_32},
    {"0q1 01111 zz ii mmmm 0100 i 0 nnnnn ddddd", run<each<subtracted<product>>>, of_16_or_32},
    {"0q0 01111 zz ii mmmm 1000 i 0 nnnnn ddddd", run<each<product>>, of_16_or_32},
    {"0qu 01111 zz ii mmmm 0010 i 0 nnnnn ddddd", run<widening<added<product>>>, of_16_or_32},
    {"0qu 01111 zz ii mmmm 0110 i 0 nnnnn ddddd", run<widening<subtracted<product>>>, of_16_or_32},
    {"0qu 01111 zz ii mmmm 1010 i 0 nnnnn ddddd", run<widening<product>>, of_16_or_32},
    // Shifts by a constant.
    {"0qu s11110 iiiiiii 00000 1 nnnnn ddddd", run<by_constant<shift>>, any_shift},
    {"0qu s11110 iiiiiii 00010 1 nnnnn ddddd", run<by_constant<added<shift>>>, any_shift},
    {"0qu s11110 iiiiiii 00100 1 nnnnn ddddd", run<by_constant<rounding_shift>>, any_shift},
    {"0qu s11110 iiiiiii 00110 1 nnnnn ddddd", run<by_constant<added<rounding_shift>>>, any_shift},
    {"0q1 s11110 iiiiiii 01000 1 nnnnn ddddd", run<by_constant<inserting_shift>>, any_shift},
    {"0q0 s11110 iiiiiii 01010 1 nnnnn ddddd", run<by_constant<shift, true>>, any_shift},
    {"0q1 s11110 iiiiiii 01010 1 nnnnn ddddd", run<by_constant<inserting_shift, true>>, any_shift},
    {"0q0 011110 iiiiiii 1000r 1 nnnnn ddddd", run<narrowing_shift<Narrowing::kCut>>, shift_to_32},
    {"0q1 011110 iiiiiii 1000r 1 nnnnn ddddd", run<narrowing_shift<Narrowing::kSignedToUnsigned>>,
     shift_to_32},
    {"0qu 011110 iiiiiii 1001r 1 nnnnn ddddd", run<narrowing_shift<Narrowing::kSaturate>>,
     shift_to_32},
    {"0qu 011110 iiiiiii 10100 1 nnnnn ddddd", run<widening_shift>, shift_to_32},
};

}  // namespace

Handler vector_integer_handler(Word w) { return find_form(kForms, w); }

}  // namespace startup::aarch64
