// Splits x86-64 machine code into fields. What an opcode means is left to the handlers.
#pragma once

#include <optional>

#include "../basics.h"

namespace startup {

class Machine;
struct Instruction;
using Handler = void (*)(Machine&, const Instruction&);

enum Register : u8 { rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, kAlwaysZero = 16 };

// The prefix that selects among vector instructions, in VEX's numbering.
enum Prefix : u8 { kNoPrefix, k66, kF3, kF2 };

// aarch64 uses only `run`, `next` and `immediate`.
struct Instruction {
  Handler run = nullptr;
  u64 next = 0;          // the address of the following instruction
  u64 displacement = 0;  // with the instruction pointer or the thread pointer already added
  u64 immediate = 0;     // sign-extended
  u16 opcode = 0;        // 0x0XX; 0x1XX after 0F; 0x2XX after 0F 38; 0x3XX after 0F 3A
  u8 base = kAlwaysZero, index = kAlwaysZero, scale = 0;
  u8 reg = 0;   // ModRM's register, or the one in the opcode
  u8 rm = 0;    // ModRM's other register, unless `in_memory`
  u8 vvvv = 0;  // VEX's extra register; otherwise equal to `reg`
  u8 size = 4;  // of an integer operand, in bytes
  u8 vector_size = 16;
  Prefix prefix = kNoPrefix;
  bool in_memory = false, has_rex = false, has_vex = false, rip_relative = false;

  // In a group of opcodes, ModRM's register field picks the operation.
  u8 group() const { return reg & 7; }
  u64 branch_target() const { return next + immediate; }
  bool is_conditional_jump() const { return opcode >> 4 == 0x07 || opcode >> 4 == 0x18; }
  bool is_jump() const { return opcode == 0xE9 || opcode == 0xEB; }
  bool is_call() const { return opcode == 0xE8; }
  bool is_indirect_call() const { return opcode == 0xFF && group() == 2; }
  bool is_indirect_jump() const { return opcode == 0xFF && group() == 4; }
  bool is_return() const { return opcode == 0xC2 || opcode == 0xC3; }
  bool is_fast_fail() const { return opcode == 0xCD && immediate == 0x29; }  // Windows' abort
  bool is_trap() const {
    return opcode == 0xCC || opcode == 0xF4 || opcode == 0x10B || is_fast_fail();
  }
};

constexpr u64 kLongestInstruction = 15;

// Nothing where the bytes run out, or for encodings outside legacy and VEX (such as AVX-512).
// Of the prefixes fs and gs, only `thread_prefix` is known.
std::optional<Instruction> decode(const u8* bytes, u64 available, u64 address, u8 thread_prefix);

}  // namespace startup
