// Reads aarch64 code without running it.
//
// No instruction has room for an address. `adrp` puts a page into a register, and a later `add` or
// load supplies the rest, so the reader follows what each register holds.
#pragma once

#include "forms.h"

namespace startup::aarch64 {

class Reader final : public CodeReader {
 public:
  explicit Reader(Machine& machine) : machine_(machine) {}

  std::optional<Meaning> read(u64 address) override;
  std::optional<Meaning> jump_of_entry(u64 address) override;
  void find_mentions(Span code, Span targets, std::vector<u64>& found) override;

 private:
  struct Held {
    u64 value = 0;         // an address or a page, or 0 if it is unknown
    bool is_slot = false;  // the register holds what lies at `value`
    u64 origin = 0;        // the end of the instruction that named it, until it is stored
  };
  using Holdings = std::array<Held, 32>;

  void branch(Word w, Meaning& meaning);
  void transfer(Word w, Meaning& meaning);
  void compute(Word w, Meaning& meaning);
  u64 address_in(unsigned number) const;

  Machine& machine_;
  Holdings held_;
  u64 falls_to_ = 0;
  std::unordered_map<u64, Holdings> at_target_;  // of branches that have been read
};

}  // namespace startup::aarch64
