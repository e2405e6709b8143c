#include "survey.h"

#include <algorithm>

namespace startup {
namespace {

constexpr int kLongestChain = 4;

// Where a call or jump goes, or 0.
u64 target_of(Machine& machine, const Meaning& meaning) {
  if (meaning.slot == 0) return meaning.target;
  const bool mapped = machine.memory.find(meaning.slot) && machine.memory.find(meaning.slot + 7);
  return mapped ? machine.memory.read<u64>(meaning.slot) : 0;
}

// Passes over PLT entries and stubs.
u64 destination(Machine& machine, CodeReader& reader, u64 address) {
  for (int hop = 0; hop < kLongestChain && !machine.replacement_at(address); ++hop) {
    if (const auto stub = machine.images.stub_at(address)) {
      if (stub->resolver != 0 || stub->symbol == 0) return stub->resolver;
      address = machine.images.bind_function(*stub);
      continue;
    }
    const auto jump = reader.jump_of_entry(address);
    if (!jump) break;
    address = target_of(machine, *jump);
  }
  return address;
}

class Surveyor {
 public:
  Surveyor(Machine& machine, u64 start, u64 end, u64 limit)
      : machine_(machine),
        reader_(machine.processor.reader(machine)),
        start_(start),
        end_(end),
        left_(limit) {}

  Survey run(u64 function, int depth) {
    enter(function, depth);
    while (!waiting_.empty()) {
      const auto [address, depth_left] = waiting_.front();
      waiting_.pop_front();
      walk(address, depth_left);
    }
    return std::move(found_);
  }

 private:
  bool is_new(u64 address) {
    return address >= start_ && address < end_ && seen_.insert(address).second;
  }

  void enter(u64 address, int depth) {
    auto [known, added] = destinations_.try_emplace(address);
    if (added) known->second = destination(machine_, *reader_, address);
    const u64 function = known->second;
    if (added) found_.functions.insert(function);
    if (depth >= 0 && !machine_.replacement_at(function) && is_new(function)) {
      waiting_.emplace_back(function, depth);
    }
  }

  // Linkers may put constants and code in one segment, so whatever is not text may be code.
  void refer_to(u64 address, int depth) {
    const Page* page = machine_.memory.find(address);
    if (page == nullptr || page->writable) return;
    std::string text;
    for (u64 at = address; page != nullptr && text.size() < kLongestString;) {
      const char letter = static_cast<char>(page->bytes[at % kPageSize]);
      if (letter == 0) break;
      text += letter;
      if (++at % kPageSize == 0) page = machine_.memory.find(at);
    }
    if (could_be_key(text)) {
      found_.strings.insert(text);
    } else if (depth >= 0 && is_new(address)) {
      waiting_.emplace_back(address, depth);
    }
  }

  void walk(u64 address, int depth) {
    for (; left_ > 0; --left_) {
      const auto in = reader_->read(address);
      if (!in || in->flow == Flow::kEnd) return;
      if (in->flow == Flow::kCall) {
        enter(target_of(machine_, *in), depth - 1);
      } else if (in->flow == Flow::kJump) {
        return enter(target_of(machine_, *in), in->slot ? depth - 1 : depth);
      } else if (in->flow == Flow::kBranch) {
        if (is_new(in->target)) waiting_.emplace_front(in->target, depth);
        if (!is_new(in->next)) return;
      } else if (in->takes_address) {
        refer_to(in->named, depth - 1);
      }
      address = in->next;
    }
  }

  Machine& machine_;
  std::unique_ptr<CodeReader> reader_;
  u64 start_, end_, left_;
  Survey found_;
  std::unordered_set<u64> seen_;
  std::unordered_map<u64, u64> destinations_;
  std::deque<std::pair<u64, int>> waiting_;
};

}  // namespace

Survey survey(Machine& machine, u64 function, u64 start, u64 end, int depth, u64 limit) {
  return Surveyor(machine, start, end, limit).run(function, depth);
}

std::vector<Operand> list_operands(Machine& machine, u64 start, u64 end) {
  std::vector<Operand> found;
  const auto reader = machine.processor.reader(machine);
  for (u64 address = start; address < end;) {
    const auto in = reader->read(address);
    if (!in) break;
    address = in->next;
    if (in->target != 0) {
      const auto kind = in->flow == Flow::kCall ? Operand::kCall : Operand::kJump;
      found.push_back({address, in->target, kind});
    } else if (in->named != 0) {
      found.push_back({address, in->named, Operand::kOther});
    }
    if (in->second_argument == 0) continue;
    const auto is_before = [](const Operand& operand, u64 next) { return operand.next < next; };
    const auto passed =
        std::lower_bound(found.begin(), found.end(), in->second_argument, is_before);
    if (passed != found.end()) passed->kind = Operand::kSecondArgument;
  }
  return found;
}

}  // namespace startup
