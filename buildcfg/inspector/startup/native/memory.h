// The guest's memory: pages made on first touch, and a journal that undoes writes.
// Every guest access comes through here, so no guest address is ever a host address.
#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "basics.h"

namespace startup {

using PageBytes = std::array<u8, kPageSize>;

struct Page {
  const u8* bytes = nullptr;  // in a mapped file, or `own`
  PageBytes* own = nullptr;   // null while the page is read straight from its file
  bool writable = false;
  bool journalled = false;
};

class Memory;

class PageSource {
 public:
  virtual ~PageSource() = default;
  // Adds the page at `start` to `memory`, if anything is mapped there.
  virtual void supply(Memory& memory, u64 start) = 0;
};

// How a word of a file's own data was used, as a set of bits.
enum Use : u8 { kRead = 1, kWritten = 2 };

class Memory {
 public:
  Memory(PageSource& files, u64 byte_limit) : files_(files), page_limit_(byte_limit / kPageSize) {}

  template <class T>
  T read(u64 address) {
    const auto& entry = readable_[slot(address)];
    // Comparing the last byte's page also sends an access across two pages down the slow path.
    if (entry.start == page_of(address + sizeof(T) - 1)) {
      return load<T>(entry.bytes + address % kPageSize);
    }
    T value;
    read(address, &value, sizeof value);
    return value;
  }

  template <class T>
  void write(u64 address, T value) {
    const auto& entry = writable_[slot(address)];
    if (entry.start == page_of(address + sizeof(T) - 1)) {
      store(entry.bytes + address % kPageSize, value);
    } else {
      write(address, &value, sizeof value);
    }
  }

  void read(u64 address, void* out, u64 size);
  void write(u64 address, const void* from, u64 size);
  void move(u64 to, u64 from, u64 size);
  void fill(u64 address, u8 value, u64 size);
  u64 string_length(u64 address, u64 limit);
  std::string string(u64 address, u64 limit);
  // `size` bytes, which must not pass the end of the page.
  const u8* view(u64 address, u64 size);
  // Null where nothing is mapped.
  const Page* find(u64 address);

  void add_borrowed(u64 start, const u8* bytes);
  PageBytes& add_zeroed(u64 start, bool writable);

  // For good: no roll-back undoes it.
  void make_writable(u64 address);

  void commit();
  void roll_back();

  // While tracing, each use of writable file data is recorded by 8-byte word.
  void trace(bool on);
  const std::unordered_map<u64, u8>& traced() const { return traced_; }

 private:
  static constexpr std::size_t kSlots = 1024;
  template <class Byte>
  struct Recent {
    u64 start = 1;  // no page starts at 1
    Byte* bytes = nullptr;
  };
  struct Saved {
    Page* page;
    u64 start;
    PageBytes* before;
  };

  static std::size_t slot(u64 address) { return address / kPageSize % kSlots; }
  Page* lookup(u64 start);
  u8* view_for_writing(u64 address, u64 size);
  bool record(const Page& page, u64 address, u64 size, Use use);
  PageBytes* allocate();

  PageSource& files_;
  u64 page_limit_;
  std::array<Recent<const u8>, kSlots> readable_;
  std::array<Recent<u8>, kSlots> writable_;
  std::unordered_map<u64, Page> pages_;
  std::deque<PageBytes> storage_;
  std::vector<PageBytes*> spare_;
  std::vector<Saved> journal_;
  bool tracing_ = false;
  std::unordered_map<u64, u8> traced_;
};

constexpr u64 rest_of_page(u64 address) { return kPageSize - address % kPageSize; }

}  // namespace startup
