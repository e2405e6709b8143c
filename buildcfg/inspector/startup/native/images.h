// The files of a process, mapped and relocated a page at a time.
//
// The loader would relocate every page before any initialiser runs. Start-up code touches few of
// them, so here a page is relocated when first used, and a function is bound when first called.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "memory.h"

namespace startup {

struct Segment {
  u64 offset, address, file_size, memory_size;
  bool writable;
};

struct Relocation {
  u64 address;
  u32 type, symbol;
  u64 addend;
};

struct Image {
  const u8* file = nullptr;
  u64 file_size = 0;
  u64 base = 0;
  std::vector<Segment> segments;
  Span rela, plt_rela, relr;
  bool relocates_text = false;
  u64 thread_local_block = 0;
  // Only a PE file has these.
  u64 preferred_base = 0;
  Span base_relocations;
  std::vector<Span> import_slots;
  std::unordered_map<u64, std::vector<Span>> blocks;  // of base relocations, by page
  // Built on first need: by page, the relocations in the file and the addresses that RELR packs.
  bool indexed = false;
  std::unordered_map<u64, std::vector<const u8*>> relocations;
  std::unordered_map<u64, std::vector<u64>> packed;
};

struct Binding {
  u64 address = 0;  // 0: undefined. For a thread-local symbol, its address in the one thread
  u64 size = 0;
  bool indirect = false;  // STT_GNU_IFUNC: `address` is the function that picks the function
};

class SymbolLookup {
 public:
  virtual ~SymbolLookup() = default;
  // In a PE file, `symbol` is the address of an import's slot.
  virtual Binding bind(u32 image, u32 symbol, u32 relocation_type) = 0;
};

// What an address from kStubStart on stands for.
struct Stub {
  u32 image = 0, symbol = 0;
  u64 resolver = 0;  // not 0: an indirect function, else a symbol to bind
  u32 relocation_type = 0;
};

class Images : public PageSource {
 public:
  explicit Images(SymbolLookup& lookup) : lookup_(lookup) {}

  void add(Image image);
  void supply(Memory& memory, u64 start) override;
  std::optional<Stub> stub_at(u64 address) const;
  // The address that a call through this symbol's stub reaches.
  u64 bind_function(const Stub& stub);
  // The address of the function that the thread-local descriptors call.
  static constexpr u64 kDescriptorFunction = kStubStart;

 private:
  struct Owner {
    u64 end;
    u32 image;
  };

  void relocate(Memory& memory, u32 index, u64 start, PageBytes& bytes);
  void relocate_pe(u32 index, u64 start, PageBytes& bytes);
  void apply(Memory& memory, u32 index, const Relocation& relocation, u64 start, PageBytes& bytes);
  u64 address_of(const Binding& binding);
  u64 add_stub(const Stub& stub);

  SymbolLookup& lookup_;
  std::deque<Image> images_;
  std::map<u64, Owner> by_start_;
  std::vector<Stub> stubs_{Stub{}};  // the first is kDescriptorFunction
  std::unordered_map<u64, u64> stub_of_resolver_;
  int copy_depth_ = 0;
};

}  // namespace startup
