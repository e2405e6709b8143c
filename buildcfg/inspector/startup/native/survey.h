// Reads code without running it: what a function and the functions near it refer to.
#pragma once

#include <set>

#include "machine.h"

namespace startup {

struct Survey {
  std::set<u64> functions;  // called or jumped to, with PLT entries followed to their ends
  std::unordered_set<std::string> strings;  // constants, cut to kLongestString
};

// Follows every branch, and goes `depth` deep into functions that are called or whose address is
// taken. It reads only code from `start` to `end`, and at most `limit` instructions.
Survey survey(Machine& machine, u64 function, u64 start, u64 end, int depth, u64 limit);

struct Operand {
  u64 next;  // the address after the instruction
  u64 target;
  enum Kind { kOther, kCall, kJump, kSecondArgument } kind;
};

// The addresses that the instructions from `start` to `end` name.
std::vector<Operand> list_operands(Machine& machine, u64 start, u64 end);

}  // namespace startup
