// A vector register as a row of lanes. A lane's `size` is from 0, for a byte, to 3.
#pragma once

#include "forms.h"

namespace startup::aarch64 {

constexpr unsigned bits_of(unsigned size) { return 8U << size; }

// An index past the end wraps round, so no encoding can reach outside the register.
inline u64 lane(const Machine& m, unsigned number, unsigned size, unsigned index) {
  u64 value = 0;
  std::memcpy(&value, &m.cpu.arm.v[number % 32][(index << size) % 16], 1U << size);
  return value;
}

inline void set_lane(Vector& vector, unsigned size, unsigned index, u64 value) {
  std::memcpy(&vector[(index << size) % 16], &value, 1U << size);
}

constexpr bool is_scalar(Word w) { return w.bit(28); }
// The manual's Q: all 128 bits, or for a form that widens or narrows, the upper half.
constexpr bool is_full(Word w) { return w.bit(30); }
constexpr unsigned size_of(Word w) { return w.field(22, 2); }
constexpr unsigned lanes_of(Word w, unsigned size) {
  return is_scalar(w) ? 1 : (is_full(w) ? 16 : 8) >> size;
}

// Sets the first `count` lanes of the destination, and clears the rest.
template <class Compute>
void fill(Machine& m, Word w, unsigned size, unsigned count, Compute compute) {
  Vector filled{};
  for (unsigned index = 0; index < count; ++index) set_lane(filled, size, index, compute(index));
  m.cpu.arm.v[w.d()] = filled;
}

template <class Compute>
void fill(Machine& m, Word w, unsigned size, Compute compute) {
  fill(m, w, size, lanes_of(w, size), compute);
}

// The first of the narrow lanes that a widening form reads, or that a narrowing form writes.
constexpr unsigned half_of(Word w, unsigned size) { return is_full(w) ? 8 >> size : 0; }

template <class Compute>
void fill_half(Machine& m, Word w, unsigned size, Compute compute) {
  const unsigned first = half_of(w, size);
  fill(m, w, size, first + (8 >> size), [&](unsigned index) -> u64 {
    return index < first ? lane(m, w.d(), size, index) : compute(index - first);
  });
}

// Of both sources laid end to end.
inline u64 lane_of_both(const Machine& m, Word w, unsigned size, unsigned index) {
  const unsigned count = lanes_of(w, size);
  return lane(m, index < count ? w.n() : w.m(), size, index % count);
}

// The one lane that a multiplication "by element" takes.
inline u64 chosen_lane(const Machine& m, Word w, unsigned size) {
  const unsigned index = (w.bit(11) << 2 | w.field(20, 2)) >> (size - 1);
  return lane(m, size == 1 ? w.m() % 16 : w.m(), size, index);
}

// A shift's count shares a field with its lanes' size, which the highest bit that is set gives.
inline unsigned size_of_shift(Word w) { return (3 - leading_zeros(w.field(19, 4), 4)) & 3; }
inline unsigned right_shift_of(Word w) { return 2 * bits_of(size_of_shift(w)) - w.field(16, 7); }

// A vector of one 64-bit lane does not exist, and a scalar form has Q set.
constexpr bool has_room(Word w, unsigned size) { return is_full(w) || (!is_scalar(w) && size < 3); }

// The eight-bit constant of fmov, as a float of that size.
u64 expand_float(unsigned constant, unsigned size);

}  // namespace startup::aarch64
