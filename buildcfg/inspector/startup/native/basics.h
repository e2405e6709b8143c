// What every part of the interpreter shares: integer names, the address map and the ways to stop.
#pragma once

#include <cstdint>
#include <cstring>

namespace startup {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "guest bytes are read as host integers");

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i8 = std::int8_t;
using i16 = std::int16_t;
using i32 = std::int32_t;
using i64 = std::int64_t;

constexpr u64 kPageSize = 4096;
constexpr u64 kMegabyte = u64{1} << 20;

// The guest's address space. Files lie below the heap: a fixed program where it asks, others above.
constexpr u64 kFirstImage = 0x1000'0000'0000;
constexpr u64 kHeapStart = 0x5000'0000'0000;
constexpr u64 kHeapEnd = kHeapStart + (u64{1} << 42);
// Thread-local blocks lie on one side of it, and libc's record on the other.
constexpr u64 kThreadPointer = 0x6000'0000'0000;
constexpr u64 kThreadLocalRoom = 256 * kMegabyte;
constexpr u64 kStackTop = 0x7000'0000'0000;
constexpr u64 kStackRoom = 8 * kMegabyte;
constexpr u64 kStubStart = 0x7800'0000'0000;  // addresses that stand for functions not yet bound
constexpr u64 kStubSize = 16;
constexpr u64 kReturnToHost = kStubStart - kPageSize;

struct Span {
  u64 address = 0, size = 0;
};

// Thrown to leave the interpreter. `reason` is a value of startup.outcome.Reason.
struct Stop {
  const char* reason;
  u64 address;
};

constexpr const char* kBadAccess = "bad memory access";
constexpr const char* kBadFree = "invalid free";
constexpr const char* kDoubleFree = "double free";
constexpr const char* kTrap = "trap";
constexpr const char* kUnknownInstruction = "unknown instruction";
constexpr const char* kStepLimit = "step limit";
constexpr const char* kMemoryLimit = "memory limit";
constexpr const char* kNestingLimit = "nesting limit";

template <class T>
T load(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class T>
void store(void* bytes, T value) {
  std::memcpy(bytes, &value, sizeof value);
}

constexpr u64 page_of(u64 address) { return address & ~(kPageSize - 1); }
constexpr u64 round_up(u64 value, u64 power_of_two) {
  return (value + power_of_two - 1) & ~(power_of_two - 1);
}

}  // namespace startup
