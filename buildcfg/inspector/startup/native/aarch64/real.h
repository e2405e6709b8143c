// A float of 16, 32 or 64 bits, with aarch64's rules for NaNs, which are not the host's.
//
// Arithmetic is done on doubles. For the basic operations, rounding twice changes nothing.
#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <optional>

#include "lanes.h"

namespace startup::aarch64 {

struct Real {
  u64 bits;
  unsigned size;  // from 1 to 3

  constexpr unsigned fraction_bits() const { return size == 1 ? 10 : size == 2 ? 23 : 52; }
  constexpr u64 sign_bit() const { return u64{1} << (bits_of(size) - 1); }
  constexpr u64 quiet_bit() const { return u64{1} << (fraction_bits() - 1); }
  constexpr u64 infinity() const { return (sign_bit() - 1) & ~ones(fraction_bits()); }
  constexpr u64 magnitude() const { return bits & ~sign_bit(); }
  constexpr bool is_nan() const { return magnitude() > infinity(); }
  constexpr bool is_quiet_nan() const { return is_nan() && (bits & quiet_bit()); }
  constexpr Real operator-() const { return {bits ^ sign_bit(), size}; }

  double value() const {
    if (size == 3) return load<double>(&bits);
    if (size == 2) return load<float>(&bits);
    const int exponent = static_cast<int>(magnitude() >> 10);
    const double fraction = static_cast<double>(bits % 1024 + (exponent ? 1024 : 0));
    const double finite = std::ldexp(fraction, std::max(exponent, 1) - 25);
    const double absolute = is_nan() ? NAN : magnitude() == infinity() ? INFINITY : finite;
    return bits & sign_bit() ? -absolute : absolute;
  }
};

// The nearest float of that size. An invalid operation's NaN is positive here.
inline u64 encode(double value, unsigned size) {
  const Real form{0, size};
  if (std::isnan(value)) return form.infinity() | form.quiet_bit();
  if (size == 3) return load<u64>(&value);
  if (size == 2) {
    const auto single = static_cast<float>(value);
    return load<u32>(&single);
  }
  const double absolute = std::min(std::fabs(value), 65536.0);
  const int exponent = std::max(std::ilogb(absolute), -14);
  const auto units = static_cast<u64>(std::nearbyint(std::ldexp(absolute, 10 - exponent)));
  return (std::signbit(value) ? form.sign_bit() : 0) | (units + u64{1024} * (exponent + 14));
}

// The first signalling NaN, made quiet, or else the first quiet one.
inline std::optional<u64> surviving_nan(std::initializer_list<Real> operands) {
  for (const bool quiet : {false, true}) {
    for (const Real each : operands) {
      if (each.is_nan() && each.is_quiet_nan() == quiet) return each.bits | each.quiet_bit();
    }
  }
  return std::nullopt;
}

inline u64 converted(Real from, unsigned size) {
  if (!from.is_nan()) return encode(from.value(), size);
  const Real to{0, size};
  const u64 payload = from.bits << (64 - from.fraction_bits()) >> (64 - to.fraction_bits());
  return encode(NAN, size) | payload | (from.bits & from.sign_bit() ? to.sign_bit() : 0);
}

// The first four are in the order of the instructions' fields.
enum Rounding : unsigned { kToEven, kUpwards, kDownwards, kToZero, kAwayFromZero };

inline double whole(double value, unsigned rounding) {
  switch (rounding) {
    case kUpwards:
      return std::ceil(value);
    case kDownwards:
      return std::floor(value);
    case kToZero:
      return std::trunc(value);
    case kAwayFromZero:
      return std::round(value);
    default:
      return std::nearbyint(value);
  }
}

// An integer, whose lowest `point` bits are a fraction.
struct Fixed {
  unsigned bits;
  bool is_unsigned;
  int point = 0;

  // What does not fit becomes the nearest that does, and a NaN zero.
  u64 from(Real real, unsigned rounding) const {
    if (real.is_nan()) return 0;
    const double value = whole(std::ldexp(real.value(), point), rounding);
    const i128 highest = ones(is_unsigned ? bits : bits - 1), lowest = is_unsigned ? 0 : ~highest;
    const auto wide = static_cast<i128>(std::clamp(value, -0x1p65, 0x1p65));
    return static_cast<u64>(std::clamp(wide, lowest, highest)) & ones(bits);
  }

  u64 to_real(u64 value, unsigned size) const {
    const i128 number = is_unsigned ? i128{value & ones(bits)} : i128{sign_extend(value, bits)};
    const double near = size == 2 ? static_cast<float>(number) : static_cast<double>(number);
    return encode(std::ldexp(near, -point), size);
  }
};

}  // namespace startup::aarch64
