#include "memory.h"

#include <algorithm>

namespace startup {
namespace {

bool is_anonymous(u64 start) {
  return (start >= kHeapStart && start < kHeapEnd) ||
         (start >= kThreadPointer - kThreadLocalRoom &&
          start < kThreadPointer + kThreadLocalRoom) ||
         (start >= kStackTop - kStackRoom && start < kStackTop) || start == kReturnToHost;
}

}  // namespace

PageBytes* Memory::allocate() {
  if (!spare_.empty()) {
    PageBytes* bytes = spare_.back();
    spare_.pop_back();
    return bytes;
  }
  if (storage_.size() >= page_limit_) throw Stop{kMemoryLimit, 0};
  return &storage_.emplace_back();
}

void Memory::add_borrowed(u64 start, const u8* bytes) { pages_[start] = Page{bytes}; }

PageBytes& Memory::add_zeroed(u64 start, bool writable) {
  PageBytes* bytes = allocate();
  bytes->fill(0);
  pages_[start] = Page{bytes->data(), bytes, writable};
  return *bytes;
}

void Memory::make_writable(u64 address) {
  Page* page = lookup(page_of(address));
  if (page == nullptr) throw Stop{kBadAccess, address};
  if (page->own == nullptr) {
    page->own = allocate();
    std::memcpy(page->own->data(), page->bytes, kPageSize);
    page->bytes = page->own->data();
    readable_[slot(address)] = {};
  }
  page->writable = true;
}

Page* Memory::lookup(u64 start) {
  auto found = pages_.find(start);
  if (found != pages_.end()) return &found->second;
  if (is_anonymous(start)) {
    add_zeroed(start, true);
  } else {
    files_.supply(*this, start);
  }
  found = pages_.find(start);
  return found == pages_.end() ? nullptr : &found->second;
}

const Page* Memory::find(u64 address) { return lookup(page_of(address)); }

bool Memory::record(const Page& page, u64 address, u64 size, Use use) {
  if (!tracing_ || !page.writable || address >= kHeapStart) return false;
  for (u64 word = address & ~u64{7}; word < address + size; word += 8) traced_[word] |= use;
  return true;
}

const u8* Memory::view(u64 address, u64 size) {
  auto& entry = readable_[slot(address)];
  if (entry.start == page_of(address)) return entry.bytes + address % kPageSize;
  const Page* page = find(address);
  if (page == nullptr) throw Stop{kBadAccess, address};
  if (!record(*page, address, size, kRead)) entry = {page_of(address), page->bytes};
  return page->bytes + address % kPageSize;
}

u8* Memory::view_for_writing(u64 address, u64 size) {
  const u64 start = page_of(address);
  auto& entry = writable_[slot(address)];
  if (entry.start == start) return entry.bytes + address % kPageSize;
  Page* page = lookup(start);
  if (page == nullptr || !page->writable) throw Stop{kBadAccess, address};
  if (!page->journalled) {
    PageBytes* before = allocate();
    *before = *page->own;
    journal_.push_back({page, start, before});
    page->journalled = true;
  }
  if (!record(*page, address, size, kWritten)) entry = {start, page->own->data()};
  return page->own->data() + address % kPageSize;
}

void Memory::read(u64 address, void* out, u64 size) {
  for (u64 done = 0, part = 0; done < size; done += part) {
    part = std::min(size - done, rest_of_page(address + done));
    std::memcpy(static_cast<u8*>(out) + done, view(address + done, part), part);
  }
}

void Memory::write(u64 address, const void* from, u64 size) {
  for (u64 done = 0, part = 0; done < size; done += part) {
    part = std::min(size - done, rest_of_page(address + done));
    std::memcpy(view_for_writing(address + done, part), static_cast<const u8*>(from) + done, part);
  }
}

void Memory::move(u64 to, u64 from, u64 size) {
  const bool backwards = to - from < size;
  for (u64 left = size, part = 0; left > 0; left -= part) {
    u64 offset = size - left;
    if (backwards) {
      part = std::min({left, (to + left - 1) % kPageSize + 1, (from + left - 1) % kPageSize + 1});
      offset = left - part;
    } else {
      part = std::min({left, rest_of_page(to + offset), rest_of_page(from + offset)});
    }
    const u8* source = view(from + offset, part);
    std::memmove(view_for_writing(to + offset, part), source, part);
  }
}

void Memory::fill(u64 address, u8 value, u64 size) {
  for (u64 done = 0, part = 0; done < size; done += part) {
    part = std::min(size - done, rest_of_page(address + done));
    std::memset(view_for_writing(address + done, part), value, part);
  }
}

u64 Memory::string_length(u64 address, u64 limit) {
  for (u64 done = 0, part = 0; done < limit; done += part) {
    part = std::min(limit - done, rest_of_page(address + done));
    const u8* bytes = view(address + done, 1);
    if (const void* end = std::memchr(bytes, 0, part)) {
      return done + (static_cast<const u8*>(end) - bytes);
    }
  }
  return limit;
}

std::string Memory::string(u64 address, u64 limit) {
  std::string text(string_length(address, limit), '\0');
  read(address, text.data(), text.size());
  return text;
}

void Memory::commit() {
  for (const Saved& saved : journal_) {
    saved.page->journalled = false;
    writable_[slot(saved.start)] = {};
    spare_.push_back(saved.before);
  }
  journal_.clear();
}

void Memory::roll_back() {
  for (const Saved& saved : journal_) *saved.page->own = *saved.before;
  commit();
}

void Memory::trace(bool on) {
  tracing_ = on;
  traced_.clear();
  readable_.fill({});
  writable_.fill({});
}

}  // namespace startup
