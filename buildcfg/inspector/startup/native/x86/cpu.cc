// The calling conventions of x86-64, and the choice among its instruction tables.
#include <algorithm>

#include "operands.h"
#include "reader.h"

namespace startup {
namespace {

struct Convention {
  std::array<Register, 6> arguments;
  unsigned in_registers;
  u64 home_room;     // that a caller leaves above the return address, for the callee to use
  u64 red_zone;      // below the stack pointer, which a function may still be using
  u8 thread_prefix;  // of the segment that starts at kThreadPointer
};

constexpr u8 kFs = 0x64, kGs = 0x65;
constexpr Convention kSystemV{{rdi, rsi, rdx, rcx, r8, r9}, 6, 0, 128, kFs};
constexpr Convention kWindows{{rcx, rdx, r8, r9}, 4, 32, 0, kGs};

struct SavedRegisters {
  std::array<u64, 16> general;
  u64 rip;
  std::array<std::array<u8, 16>, 16> vectors;
};

void leave_function(Machine& m, In) { m.cpu.pc = pop(m); }

class X86 final : public Cpu {
 public:
  explicit X86(const Convention& convention) : convention_(convention) {}

  std::optional<Instruction> decode(const u8* bytes, u64 available, u64 address) const override {
    return startup::decode(bytes, available, address, convention_.thread_prefix);
  }

  Handler handler_for(Instruction& instruction) const override {
    for (const auto table : {integer_handler, bit_handler, vector_move_handler,
                             vector_integer_handler, float_handler, x87_handler}) {
      if (const Handler handler = table(instruction)) return handler;
    }
    return nullptr;
  }

  bool ends_block(In in) const override {
    return in.is_conditional_jump() || in.is_jump() || in.is_call() || in.is_indirect_call() ||
           in.is_indirect_jump() || in.is_return() || in.is_trap() || in.opcode == 0xE3;
  }

  std::unique_ptr<CodeReader> reader(Machine& m) const override {
    return std::make_unique<X86Reader>(m);
  }

  void begin_call(Machine& m, const std::vector<u64>& arguments, bool is_nested) const override {
    u64& stack = m.cpu.general[rsp];
    stack = is_nested ? (stack - convention_.red_zone) & ~u64{15} : kStackTop - kPageSize;
    stack -= convention_.home_room;
    for (std::size_t n = 0; n < std::min<u64>(arguments.size(), convention_.in_registers); ++n) {
      m.cpu.general[convention_.arguments[n]] = arguments[n];
    }
    push(m, kReturnToHost);
  }

  u64 argument(Machine& m, unsigned number) const override {
    if (number < convention_.in_registers) return m.cpu.general[convention_.arguments[number]];
    const u64 on_stack = m.cpu.general[rsp] + 8 + convention_.home_room;
    return m.memory.read<u64>(on_stack + u64{8} * (number - convention_.in_registers));
  }

  u64 return_address(Machine& m) const override { return m.memory.read<u64>(m.cpu.general[rsp]); }
  u64& result(Machine& m) const override { return m.cpu.general[rax]; }
  Handler leaver() const override { return leave_function; }

 private:
  Convention convention_;
};

}  // namespace

const Cpu* x86_cpu(const std::string& convention) {
  static const X86 system_v(kSystemV), windows(kWindows);
  return convention == "System V" ? &system_v : convention == "Windows" ? &windows : nullptr;
}

std::string save_registers(const Registers& registers) {
  SavedRegisters saved{};
  std::copy_n(registers.general.begin(), saved.general.size(), saved.general.begin());
  saved.rip = registers.pc;
  for (std::size_t n = 0; n < saved.vectors.size(); ++n) {
    std::copy_n(registers.vectors[n].begin(), 16, saved.vectors[n].begin());
  }
  std::string bytes(sizeof saved, '\0');
  store(bytes.data(), saved);
  return bytes;
}

bool restore_registers(Registers& registers, const std::string& bytes) {
  if (bytes.size() != sizeof(SavedRegisters)) return false;
  const auto saved = load<SavedRegisters>(bytes.data());
  std::copy(saved.general.begin(), saved.general.end(), registers.general.begin());
  registers.pc = saved.rip;
  for (std::size_t n = 0; n < saved.vectors.size(); ++n) {
    std::copy_n(saved.vectors[n].begin(), 16, registers.vectors[n].begin());
  }
  return true;
}

}  // namespace startup
