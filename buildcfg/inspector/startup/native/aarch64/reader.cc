#include "reader.h"

#include <algorithm>

#include "control.h"

namespace startup::aarch64 {
namespace {

constexpr Pattern kAddressOrPage = "p ii 10000 iiiiiiiiiiiiiiiiiii ddddd";
constexpr Pattern kAddOffset = "1 0 0 100010 0 iiiiiiiiiiii nnnnn ddddd";
constexpr Pattern kMove = "1 01 01010 00 0 mmmmm 000000 11111 ddddd";
constexpr Pattern kAtOffset = "zz 111 v 01 oo iiiiiiiiiiii nnnnn ttttt";
constexpr Pattern kLiteral = "oo 011 v 00 iiiiiiiiiiiiiiiiiii ttttt";
constexpr Pattern kPair = "oo 101 v 0 mm l iiiiiii uuuuu nnnnn ttttt";
constexpr Pattern kCompareIf = "s o 1 11010010 mmmmm cccc i 0 nnnnn 0 ffff";
constexpr unsigned kFirstPreserved = 19;
constexpr u64 kLongestEntry = 24;
constexpr u64 kMostTargets = 20'000;

// What an `add` or an access adds to its register.
u64 offset_of(Word w) {
  if (kAddOffset.matches(w)) return w.field(10, 12);
  return u64{w.field(10, 12)} << (w.bit(26) && w.bit(23) ? 4 : w.field(30, 2));
}

}  // namespace

u64 Reader::address_in(unsigned number) const {
  return number == kStack || held_[number].is_slot ? 0 : held_[number].value;
}

std::optional<Meaning> Reader::read(u64 address) {
  const auto in = machine_.decode_at(address);
  if (!in) return std::nullopt;
  if (address != falls_to_) {
    // Where no branch leads, as at an exception's landing pad, the last holdings are a fair guess.
    const auto known = at_target_.find(address);
    if (known != at_target_.end()) held_ = known->second;
  }
  const Word w = word_of(*in);
  Meaning meaning{in->next};
  if (returns_or_traps(w)) {
    meaning.flow = Flow::kEnd;
  } else if (is_relative_branch(w) || kBranchToRegister.matches(w)) {
    branch(w, meaning);
  } else if (w.bit(27) && !w.bit(25)) {
    transfer(w, meaning);
  } else {
    compute(w, meaning);
  }
  falls_to_ = meaning.flow == Flow::kEnd || meaning.flow == Flow::kJump ? 0 : meaning.next;
  return meaning;
}

void Reader::branch(Word w, Meaning& meaning) {
  if (kBranchToRegister.matches(w)) {
    meaning.flow = w.bit(21) ? Flow::kCall : Flow::kJump;
    meaning.target = address_in(w.n());  // a linker's veneer, for a call that is out of reach
    meaning.slot = held_[w.n()].is_slot ? held_[w.n()].value : 0;
  } else {
    meaning.flow = !kBranch.matches(w) ? Flow::kBranch : w.bit(31) ? Flow::kCall : Flow::kJump;
    meaning.target = branch_target(w);
  }
  if (meaning.flow == Flow::kCall) {
    meaning.second_argument = held_[1].origin;
    std::fill_n(held_.begin(), kFirstPreserved, Held{});
  } else if (meaning.target != 0) {
    if (at_target_.size() >= kMostTargets) at_target_.clear();
    at_target_.try_emplace(meaning.target, held_);
  }
}

void Reader::transfer(Word w, Meaning& meaning) {
  if (kLiteral.matches(w)) meaning.named = w.relative(5, 19);
  if (kAtOffset.matches(w) && address_in(w.n())) meaning.named = address_in(w.n()) + offset_of(w);
  if (w.bit(26)) return;
  const bool is_pair = kPair.matches(w);
  const bool loads = kLiteral.matches(w) || w.bit(22) || (w.bit(23) && !is_pair);
  for (const unsigned number : {w.d(), is_pair ? w.a() : w.d()}) {
    if (loads) {
      held_[number] = {meaning.named, true, meaning.named ? meaning.next : 0};
    } else {
      held_[number].origin = 0;
    }
  }
}

void Reader::compute(Word w, Meaning& meaning) {
  Held result;
  if (kAddressOrPage.matches(w) && w.bit(31)) {
    result.value = w.named_address();
  } else if (kAddressOrPage.matches(w) || (kAddOffset.matches(w) && address_in(w.n()))) {
    meaning.named = kAddOffset.matches(w) ? address_in(w.n()) + offset_of(w) : w.named_address();
    meaning.takes_address = true;
    result = {meaning.named, false, meaning.next};
  } else if (kMove.matches(w) && w.m() != kStack) {
    result = held_[w.m()];
  }
  const bool writes_general =
      w.field(26, 3) == 4 || (w.field(25, 3) == 5 && !kCompareIf.matches(w));
  if (writes_general) held_[w.d()] = result;
}

// Entries and veneers jump through x16 or x17, which the convention keeps for the linker.
std::optional<Meaning> Reader::jump_of_entry(u64 address) {
  Reader entry(machine_);
  for (u64 at = address; at - address < kLongestEntry; at += 4) {
    const auto in = machine_.decode_at(at);
    if (!in) break;
    const Word w = word_of(*in);
    const bool jumps = kBranchToRegister.matches(w);
    if (!kHint.matches(w) && (jumps ? w.n() : w.d()) / 2 != 8) break;
    const auto meaning = entry.read(at);
    if (meaning && meaning->flow == Flow::kJump && jumps) return meaning;
    if (!meaning || meaning->flow != Flow::kOnwards) break;
  }
  return std::nullopt;
}

// For speed, a register is taken to hold the page of the last `adrp` that named it.
void Reader::find_mentions(Span code, Span targets, std::vector<u64>& found) {
  std::array<u64, 32> pages{};
  const u64 first = round_up(code.address, 4), end = code.address + code.size;
  for (u64 at = first; at < end && found.size() < kMostMentions; at += 4) {
    const Word w{machine_.memory.read<u32>(at), at};
    u64 named = branch_target(w);
    if (kAddressOrPage.matches(w)) (w.bit(31) ? pages[w.d()] : named) = w.named_address();
    if (kAddOffset.matches(w) || kAtOffset.matches(w)) named = pages[w.n()] + offset_of(w);
    if (named - targets.address < targets.size) found.push_back(at + 4);
  }
}

}  // namespace startup::aarch64
