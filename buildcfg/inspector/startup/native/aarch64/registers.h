// The state of one aarch64 thread.
#pragma once

#include <array>

#include "../basics.h"

namespace startup::aarch64 {

using Vector = std::array<u8, 16>;

constexpr unsigned kLink = 30, kStack = 31;

struct Registers {
  std::array<u64, 32> x{};  // the last is the stack pointer
  u32 flags = 0;            // N, Z, C and V, from bit 3 down
  u64 reserved = 0;         // the address of the last exclusive load, or 0
  u64 fpcr = 0, fpsr = 0;   // kept for code that reads them back; arithmetic ignores both
  std::array<Vector, 32> v{};
};

}  // namespace startup::aarch64
