// Reads x86-64 code without running it. Each instruction holds the whole of any address.
#pragma once

#include "../machine.h"

namespace startup {

class X86Reader final : public CodeReader {
 public:
  explicit X86Reader(Machine& machine) : machine_(machine) {}

  std::optional<Meaning> read(u64 address) override;
  std::optional<Meaning> jump_of_entry(u64 address) override;
  void find_mentions(Span code, Span targets, std::vector<u64>& found) override;

 private:
  Machine& machine_;
};

}  // namespace startup
