// What the rest of the interpreter asks of a processor. Only x86/ knows registers and encodings.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "x86/decoder.h"
#include "x86/registers.h"

namespace startup {

// How one system passes arguments, and where it keeps the thread's record.
struct Convention;
// "System V" or "Windows". Null for any other name.
const Convention* convention_named(const std::string& name);

// An instruction's fields. Nothing where the bytes run out, or cannot be decoded.
std::optional<Instruction> decode(const Convention& convention, const u8* bytes, u64 available,
                                  u64 address);
// The handler for an instruction, or null. It may adjust the fields to suit.
Handler handler_for(Instruction& instruction);
bool ends_block(const Instruction& instruction);

// Sets up a call that returns to kReturnToHost, on a new stack or below the present one.
void begin_call(Machine& machine, const std::vector<u64>& arguments, bool is_nested);

// These are for a function's first instruction, and so for whatever stands in for the function.
u64 argument(Machine& machine, unsigned number);
u64 return_address(Machine& machine);
u64& result(Machine& machine);
void leave_function(Machine& machine, const Instruction&);
// A thread-local descriptor's function returns the offset that lies beside it.
void read_descriptor(Machine& machine, const Instruction&);

// What an unwinder needs: the general registers, the next instruction's address, and the vectors.
std::string save_registers(const Registers& registers);
// False if `saved` is not of that form.
bool restore_registers(Registers& registers, const std::string& saved);

}  // namespace startup
