// The patterns of the branches, for running code and for reading it.
#pragma once

#include "forms.h"

namespace startup::aarch64 {

constexpr Pattern kBranch = "l 00101 iiiiiiiiiiiiiiiiiiiiiiiiii";  // with l, a call
constexpr Pattern kBranchIf = "01010100 iiiiiiiiiiiiiiiiiii o cccc";
constexpr Pattern kBranchOnZero = "s 011010 o iiiiiiiiiiiiiiiiiii ttttt";
constexpr Pattern kBranchOnBit = "b 011011 o bbbbb iiiiiiiiiiiiii ttttt";
constexpr Pattern kBranchToRegister = "1101011 000 l 11111 000000 nnnnn 00000";
constexpr Pattern kReturn = "1101011 0010 11111 000000 nnnnn 00000";
constexpr Pattern kSignedReturn = "1101011 0010 11111 00001 k 11111 11111";
constexpr Pattern kHint = "1101010100 0 00 011 0010 hhhh hhh 11111";  // nop, bti, paciasp, ...
constexpr Pattern kBreakpoint = "11010100 001 iiiiiiiiiiiiiiii 00000";
constexpr Pattern kUndefined = "0000000000000000 iiiiiiiiiiiiiiii";

constexpr bool is_relative_branch(Word w) {
  return kBranch.matches(w) || kBranchIf.matches(w) || kBranchOnZero.matches(w) ||
         kBranchOnBit.matches(w);
}

// Where a branch with a constant offset leads, or 0 for any other instruction.
constexpr u64 branch_target(Word w) {
  if (kBranch.matches(w)) return w.relative(0, 26);
  if (kBranchIf.matches(w) || kBranchOnZero.matches(w)) return w.relative(5, 19);
  return kBranchOnBit.matches(w) ? w.relative(5, 14) : 0;
}

constexpr bool returns_or_traps(Word w) {
  return kReturn.matches(w) || kSignedReturn.matches(w) || kBreakpoint.matches(w) ||
         kUndefined.matches(w);
}

}  // namespace startup::aarch64
