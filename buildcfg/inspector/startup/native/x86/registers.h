// The state of one x86-64 thread.
#pragma once

#include <array>

#include "../basics.h"

namespace startup {

struct Flags {
  bool carry = false, overflow = false, zero = false, sign = false;
  u8 parity_of = 0;  // the parity flag is set when this byte has an even number of bits
};

using Vector = std::array<u8, 32>;

struct X86Registers {
  std::array<u64, 17> general{};
  Flags flags;
  bool downwards = false;
  std::array<Vector, 16> vectors{};
  std::array<long double, 8> x87{};
  u8 x87_top = 0;
  u16 x87_control = 0x37F;
  u32 mxcsr = 0x1F80;
};

}  // namespace startup
