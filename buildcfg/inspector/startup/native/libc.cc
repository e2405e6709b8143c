// The libc functions that start-up code calls all the time, done at the host's speed.
// The rest is interpreted from its own file, or modelled in startup/linux/libc/ and
// startup/windows/.
#include <algorithm>
#include <string_view>

#include "machine.h"

namespace startup {
namespace {

constexpr u64 kNoLimit = ~u64{0};
constexpr u64 kOutOfMemory = 12;
constexpr u64 kMostStrings = 20'000;

void note_string(Machine& m, u64 address, u64 size) {
  if (size < kShortestString || m.strings.size() >= kMostStrings) return;
  std::array<char, kLongestString> bytes;
  const std::string_view text(bytes.data(), std::min(size, kLongestString));
  m.memory.read(address, bytes.data(), text.size());
  if (could_be_key(text)) m.strings.insert(std::string(text));
}

void note_match(Machine& m, u64 size) {
  if (size == 0) return;
  Match& match = m.matches[m.match_count++ % m.matches.size()];
  match.left = argument(m, 0);
  match.right = argument(m, 1);
  match.step = m.steps;
  match.size = std::min<u64>(size, match.text.size());
  m.memory.read(match.left, match.text.data(), match.size);
}

u64 compare(Machine& m, u64 limit, bool ends_at_zero) {
  const u64 left = argument(m, 0), right = argument(m, 1);
  for (u64 done = 0, part = 0; done < limit; done += part) {
    part = std::min({limit - done, rest_of_page(left + done), rest_of_page(right + done), u64{64}});
    m.charge(part);
    const u8* ours = m.memory.view(left + done, 1);
    const u8* theirs = m.memory.view(right + done, 1);
    for (u64 at = 0; at < part; ++at) {
      if (ours[at] != theirs[at]) return ours[at] - theirs[at];
      if (ends_at_zero && ours[at] == 0) {
        note_match(m, done + at);
        return 0;
      }
    }
  }
  if (!ends_at_zero) note_match(m, limit);  // a common prefix, as in getenv, is no key
  return 0;
}

u64 compare_bytes(Machine& m) { return compare(m, argument(m, 2), false); }
u64 compare_strings(Machine& m) { return compare(m, kNoLimit, true); }
u64 compare_prefixes(Machine& m) { return compare(m, argument(m, 2), true); }

u64 copy(Machine& m) {
  m.charge(argument(m, 2));
  note_string(m, argument(m, 1), argument(m, 2));
  m.memory.move(argument(m, 0), argument(m, 1), argument(m, 2));
  return argument(m, 0);
}

u64 copy_to_end(Machine& m) { return copy(m) + argument(m, 2); }

u64 fill(Machine& m) {
  m.charge(argument(m, 2));
  m.memory.fill(argument(m, 0), argument(m, 1), argument(m, 2));
  return argument(m, 0);
}

u64 measure(Machine& m) {
  const u64 length = m.memory.string_length(argument(m, 0), kNoLimit);
  m.charge(length);
  note_string(m, argument(m, 0), length);
  return length;
}

u64 allocate(Machine& m) { return m.heap.allocate(argument(m, 0)); }
u64 allocate_aligned(Machine& m) { return m.heap.allocate(argument(m, 1), argument(m, 0)); }
u64 allocate_pages(Machine& m) { return m.heap.allocate(argument(m, 0), kPageSize); }
u64 usable_size(Machine& m) { return argument(m, 0) ? m.heap.usable_size(argument(m, 0)) : 0; }

u64 reallocate(Machine& m) { return m.heap.reallocate(argument(m, 0), argument(m, 1)); }

u64 allocate_array(Machine& m) {
  u64 size = 0;
  if (__builtin_mul_overflow(argument(m, 0), argument(m, 1), &size)) return 0;
  m.charge(std::min(size, kMegabyte));
  return m.heap.allocate_zeroed(size);
}

u64 allocate_into(Machine& m) {
  const u64 block = m.heap.allocate(argument(m, 2), argument(m, 1));
  if (block == 0) return kOutOfMemory;
  m.memory.write(argument(m, 0), block);
  return 0;
}

u64 release(Machine& m) {
  m.heap.release(argument(m, 0));
  return 0;
}

// Windows' own heap functions, which take a heap and flags first.
constexpr u64 kZeroMemory = 8;

u64 allocate_size_first(Machine& m) { return m.heap.allocate(argument(m, 0), argument(m, 1)); }

u64 allocate_from_heap(Machine& m) {
  const u64 size = argument(m, 2);
  if (!(argument(m, 1) & kZeroMemory)) return m.heap.allocate(size);
  m.charge(std::min(size, kMegabyte));
  return m.heap.allocate_zeroed(size);
}

u64 reallocate_from_heap(Machine& m) { return m.heap.reallocate(argument(m, 2), argument(m, 3)); }
u64 size_in_heap(Machine& m) { return m.heap.usable_size(argument(m, 2)); }

u64 release_to_heap(Machine& m) {
  m.heap.release(argument(m, 2));
  return 1;
}

u64 thread_local_address(Machine& m) {
  return m.memory.read<u64>(argument(m, 0)) + m.memory.read<u64>(argument(m, 0) + 8);
}

template <u64 (*function)(Machine&)>
void returning(Machine& m, const Instruction&) {
  result(m) = function(m);
}

void answer_constant(Machine& m, const Instruction& in) { result(m) = in.immediate; }

constexpr std::pair<std::string_view, Handler> kFunctions[] = {
    {"HeapAlloc", returning<allocate_from_heap>},
    {"HeapFree", returning<release_to_heap>},
    {"HeapReAlloc", returning<reallocate_from_heap>},
    {"HeapSize", returning<size_in_heap>},
    {"_aligned_malloc", returning<allocate_size_first>},
    {"aligned_alloc", returning<allocate_aligned>},
    {"calloc", returning<allocate_array>},
    {"constant", answer_constant},
    {"free", returning<release>},
    {"malloc", returning<allocate>},
    {"malloc_usable_size", returning<usable_size>},
    {"memcmp", returning<compare_bytes>},
    {"memmove", returning<copy>},
    {"mempcpy", returning<copy_to_end>},
    {"memset", returning<fill>},
    {"posix_memalign", returning<allocate_into>},
    {"realloc", returning<reallocate>},
    {"strcmp", returning<compare_strings>},
    {"strlen", returning<measure>},
    {"strncmp", returning<compare_prefixes>},
    {"valloc", returning<allocate_pages>},
    {"__tls_get_addr", returning<thread_local_address>},
};

}  // namespace

Handler libc_handler(const std::string& name) {
  for (const auto& [known, handler] : kFunctions) {
    if (known == name) return handler;
  }
  return nullptr;
}

}  // namespace startup
