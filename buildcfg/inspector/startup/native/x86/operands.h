// Reading and writing an instruction's operands, for the handlers.
#pragma once

#include <type_traits>

#include "../machine.h"

namespace startup {

using In = const Instruction&;

// The tables behind handler_for.
Handler integer_handler(Instruction& instruction);
Handler bit_handler(Instruction& instruction);
Handler vector_move_handler(Instruction& instruction);
Handler vector_integer_handler(Instruction& instruction);
Handler float_handler(Instruction& instruction);
Handler x87_handler(Instruction& instruction);

template <class T>
constexpr unsigned kBits = 8 * sizeof(T);

template <class T>
constexpr bool top_bit(T value) {
  return value >> (kBits<T> - 1) & 1;
}

template <class T>
constexpr i64 sign_extend(T value) {
  return static_cast<std::make_signed_t<T>>(value);
}

inline u64 address_of(const Machine& m, In in) {
  return m.cpu.general[in.base] + (m.cpu.general[in.index] << in.scale) + in.displacement;
}

// Without a REX prefix, byte registers 4 to 7 are ah, ch, dh and bh.
template <class T>
bool is_high_byte(In in, unsigned number) {
  return sizeof(T) == 1 && !in.has_rex && number >= 4;
}

template <class T>
T get(const Machine& m, In in, unsigned number) {
  if (is_high_byte<T>(in, number)) return static_cast<T>(m.cpu.general[number - 4] >> 8);
  return static_cast<T>(m.cpu.general[number]);
}

// Writing 32 bits clears the rest of a register; writing fewer keeps it.
template <class T>
void set(Machine& m, In in, unsigned number, T value) {
  if constexpr (sizeof(T) >= 4) {
    m.cpu.general[number] = value;
  } else if (is_high_byte<T>(in, number)) {
    m.cpu.general[number - 4] = (m.cpu.general[number - 4] & ~u64{0xFF00}) | u64{value} << 8;
  } else {
    m.cpu.general[number] = (m.cpu.general[number] >> kBits<T> << kBits<T>) | value;
  }
}

template <class T>
T get_rm(Machine& m, In in) {
  return in.in_memory ? m.memory.read<T>(address_of(m, in)) : get<T>(m, in, in.rm);
}

template <class T>
void set_rm(Machine& m, In in, T value) {
  if (in.in_memory) {
    m.memory.write<T>(address_of(m, in), value);
  } else {
    set<T>(m, in, in.rm, value);
  }
}

inline void push(Machine& m, u64 value) { m.memory.write(m.cpu.general[rsp] -= 8, value); }

inline u64 pop(Machine& m) {
  const u64 value = m.memory.read<u64>(m.cpu.general[rsp]);
  m.cpu.general[rsp] += 8;
  return value;
}

template <class T>
T set_flags(Machine& m, T result, bool carry = false, bool overflow = false) {
  m.cpu.flags = {carry, overflow, result == 0, top_bit(result), static_cast<u8>(result)};
  return result;
}

template <class T>
T add(Machine& m, T left, T right, bool carry = false) {
  const T sum = left + right + carry;
  return set_flags(m, sum, carry ? sum <= left : sum < left,
                   top_bit<T>((left ^ sum) & (right ^ sum)));
}

template <class T>
T subtract(Machine& m, T left, T right, bool borrow = false) {
  const T difference = left - right - borrow;
  return set_flags(m, difference, borrow ? left <= right : left < right,
                   top_bit<T>((left ^ right) & (left ^ difference)));
}

// The flags of a floating-point comparison; unordered sets all three.
template <class F>
void compare_floats(Machine& m, F left, F right) {
  const bool unordered = __builtin_isunordered(left, right);
  m.cpu.flags = {unordered || left < right, false, unordered || left == right, false, !unordered};
}

// `code` is the low four bits of a conditional opcode. An odd code is the opposite of the even.
inline bool condition(const Flags& flags, unsigned code) {
  const auto holds = [&]() -> bool {
    switch (code >> 1 & 7) {
      case 0:
        return flags.overflow;
      case 1:
        return flags.carry;
      case 2:
        return flags.zero;
      case 3:
        return flags.carry || flags.zero;
      case 4:
        return flags.sign;
      case 5:
        return !__builtin_parity(flags.parity_of);
      case 6:
        return flags.sign != flags.overflow;
      default:
        return flags.zero || flags.sign != flags.overflow;
    }
  };
  return holds() != (code & 1);
}

// An Operation is a struct whose `run<T>` is the handler for operands of type T.
template <class Operation>
Handler sized(unsigned size) {
  switch (size) {
    case 1:
      return Operation::template run<u8>;
    case 2:
      return Operation::template run<u16>;
    case 4:
      return Operation::template run<u32>;
    default:
      return Operation::template run<u64>;
  }
}

// Most opcodes come in pairs, of which the even one works on bytes.
inline unsigned paired_size(In in) { return in.opcode & 1 ? in.size : 1; }

template <class T>
T lane(const Vector& vector, unsigned index) {
  return load<T>(&vector[index * sizeof(T) % sizeof vector]);
}

template <class T>
void set_lane(Vector& vector, unsigned index, T value) {
  store(&vector[index * sizeof(T) % sizeof vector], value);
}

template <class T>
unsigned lanes(In in) {
  return in.vector_size / sizeof(T);
}

// The first source: VEX names it, and older encodings use the destination.
inline Vector first_source(const Machine& m, In in) { return m.cpu.vectors[in.vvvv]; }

// Only `size` bytes are read from memory.
inline Vector second_source(Machine& m, In in, unsigned size) {
  if (!in.in_memory) return m.cpu.vectors[in.rm];
  Vector value{};
  m.memory.read(address_of(m, in), value.data(), size);
  return value;
}

inline Vector second_source(Machine& m, In in) { return second_source(m, in, in.vector_size); }

// A 16-byte result clears the upper half under VEX, and keeps it otherwise.
inline void set_vector(Machine& m, In in, unsigned number, const Vector& value, unsigned size) {
  Vector& target = m.cpu.vectors[number];
  std::memmove(target.data(), value.data(), 16);
  if (size == 32) {
    std::memmove(&target[16], &value[16], 16);
  } else if (in.has_vex) {
    std::memset(&target[16], 0, 16);
  }
}

inline void set_result(Machine& m, In in, const Vector& value) {
  set_vector(m, in, in.reg, value, in.vector_size);
}

// For a switch over vector instructions, which a prefix and an opcode name together.
constexpr unsigned code(Prefix prefix, unsigned opcode) { return prefix << 12 | opcode; }

}  // namespace startup
