#include "reader.h"

#include <algorithm>

namespace startup {
namespace {

constexpr u16 kMove = 0x8B, kLoadAddress = 0x8D, kEndBranch = 0x11E;

Flow flow_of(const Instruction& in) {
  if (in.is_return() || in.is_trap()) return Flow::kEnd;
  if (in.is_call() || in.is_indirect_call()) return Flow::kCall;
  if (in.is_jump() || in.is_indirect_jump()) return Flow::kJump;
  return in.is_conditional_jump() ? Flow::kBranch : Flow::kOnwards;
}

Meaning meaning_of(const Instruction& in) {
  Meaning meaning{in.next, flow_of(in)};
  if (in.is_call() || in.is_jump() || in.is_conditional_jump()) meaning.target = in.branch_target();
  if (!in.rip_relative) return meaning;
  meaning.named = in.displacement;
  meaning.takes_address = in.opcode == kLoadAddress;
  if (in.is_indirect_call() || in.is_indirect_jump()) meaning.slot = in.displacement;
  if ((meaning.takes_address || in.opcode == kMove) && in.reg == rsi) {
    meaning.second_argument = in.next;
  }
  return meaning;
}

}  // namespace

std::optional<Meaning> X86Reader::read(u64 address) {
  const auto in = machine_.decode_at(address);
  return in ? std::optional(meaning_of(*in)) : std::nullopt;
}

std::optional<Meaning> X86Reader::jump_of_entry(u64 address) {
  auto first = machine_.decode_at(address);
  if (first && first->opcode == kEndBranch) first = machine_.decode_at(first->next);
  if (!first || !first->is_indirect_jump() || !first->rip_relative) return std::nullopt;
  return meaning_of(*first);
}

// Any four bytes may be a relative operand.
void X86Reader::find_mentions(Span code, Span targets, std::vector<u64>& found) {
  const u64 end = code.address + code.size;
  u32 last_four = 0;
  for (u64 next = code.address; next < end && found.size() < kMostMentions;) {
    const u64 size = std::min(end - next, rest_of_page(next));
    const u8* bytes = machine_.memory.view(next, size);
    for (u64 at = 0; at < size; ++at) {
      last_four = last_four >> 8 | u32{bytes[at]} << 24;
      const u64 named = ++next + static_cast<i32>(last_four);
      if (named - targets.address < targets.size) found.push_back(next);
    }
  }
}

}  // namespace startup
