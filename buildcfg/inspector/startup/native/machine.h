// One thread over a Memory. Code is decoded a block at a time into calls of handlers.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "cpu.h"
#include "heap.h"
#include "images.h"
#include "memory.h"

namespace startup {

// What the machine leaves to its owner. The guest has no other way out.
class Host : public SymbolLookup {
 public:
  virtual u64 call_model(u64 model) = 0;
  virtual u64 system_call(u64 number, const std::array<u64, 6>& arguments) = 0;
  // On aarch64, `leaf` is one of the registers that describe the processor.
  virtual std::array<u32, 4> cpuid(u32 leaf, u32 subleaf) = 0;
  virtual void pause() = 0;  // now and then in a long run, so that other threads get a turn
};

// Two strings that libc found equal. The last before a failure usually holds the repeated key.
struct Match {
  u64 left = 0, right = 0, step = 0;
  u8 size = 0;
  std::array<char, 255> text;
};

constexpr u64 kShortestString = 3, kLongestString = 96;

inline bool could_be_key(std::string_view text) {
  for (const char letter : text) {
    if (letter < ' ' || letter > '~') return false;
  }
  return text.size() >= kShortestString;
}

class Machine {
 public:
  Machine(Host& host, const Cpu& processor, u64 memory_limit)
      : host(host),
        processor(processor),
        images(host),
        memory(images, memory_limit),
        heap(memory) {}

  // Calls a guest function and returns its result. The registers are restored, whatever happens.
  u64 call(u64 function, const std::vector<u64>& arguments);
  // Replaces the function at `address`: by a handler, or if that is null by the host's `model`.
  // A handler finds `model` as its immediate operand.
  void replace(u64 address, Handler handler, u64 model);
  Handler replacement_at(u64 address) const;
  std::optional<Instruction> decode_at(u64 address);
  // Counts work that a single instruction or modelled function does on many bytes.
  void charge(u64 bytes);

  Host& host;
  const Cpu& processor;
  Images images;
  Memory memory;
  Heap heap;
  Registers cpu;
  u64 steps = 0, step_limit = 0;
  Registers at_last_stop;
  bool accepts_vex = true;  // if not, AVX and BMI instructions count as unknown
  std::array<Match, 256> matches;
  u64 match_count = 0;
  std::unordered_set<std::string> strings;  // that libc measured or copied, if they could be keys

 private:
  using Block = std::vector<Instruction>;
  struct Recent {
    u64 address = kReturnToHost;  // which is never looked up
    const Instruction *begin = nullptr, *end = nullptr;
  };

  void run();
  const Block& block_at(u64 address);
  Block translate(u64 address);
  u64 follow_stub(const Stub& stub);

  std::unordered_map<u64, Instruction> replacements_;
  std::unordered_map<u64, Block> blocks_;
  std::array<Recent, 8192> recent_;
  u64 translated_ = 0, next_pause_ = 0;
  int depth_ = 0;
};

inline u64 argument(Machine& m, unsigned number) { return m.processor.argument(m, number); }
inline u64& result(Machine& m) { return m.processor.result(m); }

// The handler that stands in for a libc function, or null.
Handler libc_handler(const std::string& name);

}  // namespace startup
