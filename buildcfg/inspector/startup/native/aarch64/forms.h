// How aarch64's instructions are told apart, and how handlers reach their operands.
//
// Every instruction is one 32-bit word. A table gives each form's pattern as Arm's manual draws it,
// from bit 31 down. The word travels in `Instruction::immediate`, and handlers cut their own
// fields.
#pragma once

#include "../machine.h"

namespace startup::aarch64 {

using i128 = __int128;
using u128 = unsigned __int128;

// `count` is from 1 to 64.
constexpr u64 ones(unsigned count) { return ~u64{0} >> (64 - count); }
constexpr i64 sign_extend(u64 value, unsigned bits) {
  return static_cast<i64>(value << (64 - bits)) >> (64 - bits);
}
constexpr u64 rotate_right(u64 value, unsigned by, unsigned bits) {
  return (value >> by | value << ((bits - by) & (bits - 1))) & ones(bits);
}

struct Word {
  u32 bits;
  u64 address;

  constexpr u32 field(unsigned lowest, unsigned count) const {
    return bits >> lowest & ones(count);
  }
  constexpr u64 signed_field(unsigned lowest, unsigned count) const {
    return sign_extend(field(lowest, count), count);
  }
  constexpr bool bit(unsigned number) const { return bits >> number & 1; }
  // The registers, by the letters that the manual gives them. Loads and stores call d "t".
  constexpr unsigned d() const { return field(0, 5); }
  constexpr unsigned n() const { return field(5, 5); }
  constexpr unsigned a() const { return field(10, 5); }
  constexpr unsigned m() const { return field(16, 5); }
  constexpr unsigned width() const { return bit(31) ? 64 : 32; }
  // Where an offset of so many bits, counted in instructions, leads.
  constexpr u64 relative(unsigned lowest, unsigned count) const {
    return address + (signed_field(lowest, count) << 2);
  }
  // What adr or adrp computes.
  constexpr u64 named_address() const {
    const u64 offset = signed_field(5, 19) << 2 | field(29, 2);
    return bit(31) ? page_of(address) + (offset << 12) : address + offset;
  }
};

// Ones and zeros must match, a space is for the eye, and any other letter is a bit of a field.
class Pattern {
 public:
  constexpr Pattern(const char* text) {
    for (; *text != 0; ++text) {
      if (*text == ' ') continue;
      mask_ = mask_ << 1 | (*text == '0' || *text == '1');
      bits_ = bits_ << 1 | (*text == '1');
    }
  }
  constexpr bool matches(Word w) const { return (w.bits & mask_) == bits_; }

 private:
  u32 mask_ = 0, bits_ = 0;
};

struct Form {
  Pattern pattern;
  Handler run;
  bool (*allows)(Word) = nullptr;  // for what a pattern cannot say. If not, the search goes on
};

inline Word word_of(const Instruction& in) { return {static_cast<u32>(in.immediate), in.next - 4}; }

template <void (*function)(Machine&, Word)>
void run(Machine& m, const Instruction& in) {
  function(m, word_of(in));
}

template <std::size_t count>
Handler find_form(const Form (&forms)[count], Word w) {
  for (const Form& form : forms) {
    if (form.pattern.matches(w) && (!form.allows || form.allows(w))) return form.run;
  }
  return nullptr;
}

// The tables. Each gives null for a word that it does not know.
Handler integer_handler(Word w);
Handler control_handler(Word w);
Handler transfer_handler(Word w);
Handler vector_move_handler(Word w);
Handler vector_integer_handler(Word w);
Handler float_handler(Word w);

inline void nothing(Machine&, Word) {}

// Register 31 is zero to most instructions, and the stack pointer to the rest.
inline u64 get(const Machine& m, unsigned number) {
  return number == kStack ? 0 : m.cpu.arm.x[number];
}
inline void set(Machine& m, unsigned number, u64 value) {
  if (number != kStack) m.cpu.arm.x[number] = value;
}
inline u64& or_stack(Machine& m, unsigned number) { return m.cpu.arm.x[number]; }

// Widens a register's low byte, half, word or all of it, as a three-bit `option` field says.
constexpr u64 extend(u64 value, unsigned option) {
  const unsigned bits = 8U << (option & 3);
  return option & 4 ? sign_extend(value, bits) : value & ones(bits);
}

inline bool holds(const Machine& m, unsigned condition) {
  // For each condition, a bit for each value of the flags.
  static constexpr u16 kTruth[16] = {0xF0F0, 0x0F0F, 0xCCCC, 0x3333, 0xFF00, 0x00FF,
                                     0xAAAA, 0x5555, 0x0C0C, 0xF3F3, 0xAA55, 0x55AA,
                                     0x0A05, 0xF5FA, 0xFFFF, 0xFFFF};
  return kTruth[condition] >> m.cpu.arm.flags & 1;
}

constexpr u64 reverse_bits(u64 value, unsigned bits) {
  u64 reversed = 0;
  for (unsigned at = 0; at < bits; ++at) reversed = reversed << 1 | (value >> at & 1);
  return reversed;
}

inline unsigned leading_zeros(u64 value, unsigned bits) {
  value &= ones(bits);
  return value == 0 ? bits : __builtin_clzll(value) - (64 - bits);
}

inline unsigned leading_signs(u64 value, unsigned bits) {
  return leading_zeros(value ^ value >> 1, bits - 1);
}

}  // namespace startup::aarch64
