#include "machine.h"

#include <algorithm>

namespace startup {
namespace {

constexpr int kDeepestCall = 32;
constexpr u64 kLongestBlock = 64;
constexpr u64 kStepsBetweenPauses = 100'000;
constexpr u64 kMostInstructions = 2'000'000;  // about 100 MB of decoded code

void unknown(Machine&, const Instruction& in) { throw Stop{kUnknownInstruction, in.immediate}; }
void jump(Machine& m, const Instruction& in) { m.cpu.pc = in.immediate; }

// A thread-local descriptor comes in the result's register, and holds the offset to return.
void read_descriptor(Machine& m, const Instruction&) {
  result(m) = m.memory.read<u64>(result(m) + 8);
}

void call_model(Machine& m, const Instruction& in) {
  m.charge(800);  // the host is slow, and a loop around it must still end soon
  const u64 answer = m.host.call_model(in.immediate);
  result(m) = answer;
}

Instruction synthetic(Handler handler, u64 address, u64 immediate = 0) {
  Instruction instruction;
  instruction.run = handler;
  instruction.next = address;
  instruction.immediate = immediate;
  return instruction;
}

}  // namespace

u64 Machine::call(u64 function, const std::vector<u64>& arguments) {
  if (depth_ >= kDeepestCall) throw Stop{kNestingLimit, function};
  struct Restore {
    Machine& machine;
    Registers saved;
    ~Restore() {
      if (machine.cpu.pc != kReturnToHost) machine.at_last_stop = machine.cpu;
      machine.cpu = saved;
      --machine.depth_;
    }
  } restore{*this, cpu};
  cpu.pc = function;
  processor.begin_call(*this, arguments, depth_++ > 0);
  run();
  return result(*this);
}

void Machine::run() {
  while (cpu.pc != kReturnToHost) {
    const u64 address = cpu.pc;
    Recent& recent = recent_[(address ^ address >> 13) % recent_.size()];
    if (recent.address != address) {
      const Block& block = block_at(address);
      recent = {address, block.data(), block.data() + block.size()};
    }
    const Instruction *next = recent.begin, *const end = recent.end;
    steps += end - next;
    if (steps > step_limit) throw Stop{kStepLimit, address};
    if (steps > next_pause_) {
      next_pause_ = steps + kStepsBetweenPauses;
      host.pause();
    }
    cpu.pc = end[-1].next;  // only a block's last instruction reads or changes it
    do {
      next->run(*this, *next);
    } while (++next != end);
  }
}

void Machine::charge(u64 bytes) {
  if (bytes / 16 > step_limit - std::min(steps, step_limit)) throw Stop{kStepLimit, cpu.pc};
  steps += bytes / 16;
}

const Machine::Block& Machine::block_at(u64 address) {
  const auto found = blocks_.find(address);
  if (found != blocks_.end()) return found->second;
  if (translated_ > kMostInstructions) throw Stop{kMemoryLimit, address};
  Block block = translate(address);
  translated_ += block.size();
  // A resolver that translating ran may have made this block, and be running it still.
  return blocks_.try_emplace(address, std::move(block)).first->second;
}

Machine::Block Machine::translate(u64 address) {
  const auto replaced = replacements_.find(address);
  if (replaced != replacements_.end()) {
    return {replaced->second, synthetic(processor.leaver(), address)};
  }
  if (address == Images::kDescriptorFunction) {
    return {synthetic(read_descriptor, address), synthetic(processor.leaver(), address)};
  }
  if (const auto stub = images.stub_at(address)) {
    return {synthetic(jump, address, follow_stub(*stub))};
  }
  if (memory.find(address) == nullptr) throw Stop{kBadAccess, address};
  std::array<Instruction, kLongestBlock> found;
  u64 count = 0;
  while (count < kLongestBlock) {
    std::optional<Instruction> instruction = decode_at(address);
    if (instruction && (accepts_vex || !instruction->has_vex)) {
      instruction->run = processor.handler_for(*instruction);
    }
    if (!instruction || instruction->run == nullptr) {
      found[count++] = synthetic(unknown, address, address);
      break;
    }
    found[count++] = *instruction;
    if (processor.ends_block(*instruction)) break;
    address = instruction->next;
  }
  return {found.begin(), found.begin() + count};
}

u64 Machine::follow_stub(const Stub& stub) {
  if (stub.resolver == 0) return images.bind_function(stub);
  // An indirect function's symbol is its resolver, so a replacement lies at that address.
  if (replacements_.count(stub.resolver)) return stub.resolver;
  return call(stub.resolver, processor.resolver_arguments(*this));
}

std::optional<Instruction> Machine::decode_at(u64 address) {
  const Page* page = memory.find(address);
  if (page == nullptr) return std::nullopt;
  const u8* bytes = page->bytes + address % kPageSize;
  const u64 here = rest_of_page(address);
  const Page* following = here < kLongestInstruction ? memory.find(address + here) : nullptr;
  if (following == nullptr) return processor.decode(bytes, here, address);
  std::array<u8, 2 * kLongestInstruction> joined{};
  std::memcpy(joined.data(), bytes, here);
  std::memcpy(joined.data() + here, following->bytes, kLongestInstruction);
  return processor.decode(joined.data(), kLongestInstruction, address);
}

void Machine::replace(u64 address, Handler handler, u64 model) {
  replacements_[address] = synthetic(handler ? handler : call_model, address, model);
}

Handler Machine::replacement_at(u64 address) const {
  const auto found = replacements_.find(address);
  return found == replacements_.end() ? nullptr : found->second.run;
}

}  // namespace startup
