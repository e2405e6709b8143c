// What the rest of the interpreter asks of a processor. Only x86/ and aarch64/ know registers and
// encodings.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "aarch64/registers.h"
#include "x86/decoder.h"
#include "x86/registers.h"

namespace startup {

// A machine uses those of one processor. Side by side, no handler needs a pointer to reach them.
struct Registers : X86Registers {
  u64 pc = 0;
  aarch64::Registers arm;
};

enum class Flow { kOnwards, kCall, kJump, kBranch, kEnd };

// What one instruction refers to. An address that it does not have, or that is not constant, is 0.
struct Meaning {
  u64 next;
  Flow flow = Flow::kOnwards;
  u64 target = 0;
  u64 slot = 0;   // that holds the target of an indirect call or jump
  u64 named = 0;  // the address of an operand
  bool takes_address = false;
  u64 second_argument = 0;  // the `next` of an instruction whose operand turns out to be passed so
};

constexpr u64 kMostMentions = 100'000;

class CodeReader {
 public:
  virtual ~CodeReader() = default;
  // A reader may learn from one instruction what later ones mean, so read them in their order.
  virtual std::optional<Meaning> read(u64 address) = 0;
  // If a PLT entry starts at `address`, its jump.
  virtual std::optional<Meaning> jump_of_entry(u64 address) = 0;
  // The ends of what may be instructions that name one of `targets`. Fast, but some are not.
  virtual void find_mentions(Span code, Span targets, std::vector<u64>& found) = 0;
};

// A processor, with one system's way to pass arguments and to keep the thread's record.
class Cpu {
 public:
  virtual ~Cpu() = default;

  // An instruction's fields. Nothing where the bytes run out, or cannot be decoded.
  virtual std::optional<Instruction> decode(const u8* bytes, u64 available, u64 address) const = 0;
  // The handler for an instruction, or null. It may adjust the fields to suit.
  virtual Handler handler_for(Instruction& instruction) const = 0;
  virtual bool ends_block(const Instruction& instruction) const = 0;
  virtual std::unique_ptr<CodeReader> reader(Machine& machine) const = 0;

  // Sets up a call that returns to kReturnToHost, on a new stack or below the present one.
  virtual void begin_call(Machine& machine, const std::vector<u64>& arguments,
                          bool is_nested) const = 0;
  // What the loader passes to the function that picks an indirect function.
  virtual std::vector<u64> resolver_arguments(Machine&) const { return {}; }

  // These are for a function's first instruction, and so for whatever stands in for the function.
  virtual u64 argument(Machine& machine, unsigned number) const = 0;
  virtual u64 return_address(Machine& machine) const = 0;
  virtual u64& result(Machine& machine) const = 0;
  virtual Handler leaver() const = 0;
};

// x86-64 under "System V" or "Windows". Null for any other name.
const Cpu* x86_cpu(const std::string& convention);

namespace aarch64 {
const Cpu& cpu();
}

// What Windows' unwinder needs of x86-64: the general registers, `pc`, and the vectors.
std::string save_registers(const Registers& registers);
// False if `saved` is not of that form.
bool restore_registers(Registers& registers, const std::string& saved);

}  // namespace startup
