// aarch64's calling convention, and the choice among its instruction tables.
#include <algorithm>

#include "control.h"
#include "reader.h"

namespace startup::aarch64 {
namespace {

constexpr unsigned kArgumentRegisters = 8;
constexpr u64 kPlainCapabilities = 3;  // HWCAP_FP and HWCAP_ASIMD
constexpr u64 kHasRecord = u64{1} << 62;

void leave_function(Machine& m, const Instruction&) { m.cpu.pc = get(m, kLink); }

// Bits 25 to 28 sort the instructions into classes.
Handler handler_of(Word w) {
  if (w.bit(27) && !w.bit(25)) return transfer_handler(w);
  if (w.field(25, 3) == 7) {
    for (const auto table : {vector_move_handler, float_handler}) {
      if (const Handler handler = table(w)) return handler;
    }
    return vector_integer_handler(w);
  }
  return w.field(26, 3) == 5 || w.field(25, 4) == 0 ? control_handler(w) : integer_handler(w);
}

class Aarch64 final : public Cpu {
 public:
  std::optional<Instruction> decode(const u8* bytes, u64 available, u64 address) const override {
    if (available < 4 || address % 4 != 0) return std::nullopt;
    Instruction instruction;
    instruction.immediate = load<u32>(bytes);
    instruction.next = address + 4;
    return instruction;
  }

  Handler handler_for(Instruction& in) const override { return handler_of(word_of(in)); }

  bool ends_block(const Instruction& in) const override {
    const Word w = word_of(in);
    return is_relative_branch(w) || kBranchToRegister.matches(w) || returns_or_traps(w);
  }

  void begin_call(Machine& m, const std::vector<u64>& arguments, bool is_nested) const override {
    auto& x = m.cpu.arm.x;
    x[kStack] = is_nested ? x[kStack] & ~u64{15} : kStackTop - kPageSize;
    x[kLink] = kReturnToHost;
    std::copy_n(arguments.begin(), std::min<u64>(arguments.size(), kArgumentRegisters), x.begin());
  }

  // glibc passes AT_HWCAP, and a record of its own size, AT_HWCAP and AT_HWCAP2.
  std::vector<u64> resolver_arguments(Machine& m) const override {
    const u64 record = kReturnToHost + kPageSize / 2;
    m.memory.write(record, std::array<u64, 3>{24, kPlainCapabilities, 0});
    return {kPlainCapabilities | kHasRecord, record};
  }

  u64 argument(Machine& m, unsigned number) const override {
    if (number < kArgumentRegisters) return get(m, number);
    return m.memory.read<u64>(or_stack(m, kStack) + u64{8} * (number - kArgumentRegisters));
  }

  u64 return_address(Machine& m) const override { return get(m, kLink); }
  u64& result(Machine& m) const override { return m.cpu.arm.x[0]; }
  Handler leaver() const override { return leave_function; }

  std::unique_ptr<CodeReader> reader(Machine& m) const override {
    return std::make_unique<Reader>(m);
  }
};

}  // namespace

const Cpu& cpu() {
  static const Aarch64 only;
  return only;
}

}  // namespace startup::aarch64
