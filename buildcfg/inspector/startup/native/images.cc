#include "images.h"

#include <algorithm>

#include "../../../binaries/elf/native/elf_format.h"

namespace startup {
namespace {

constexpr u64 kRelaSize = 24;
constexpr u64 kLargestCopy = 64 * kMegabyte;
constexpr int kDeepestCopy = 16;
constexpr int kWholeAddress = 10;  // the one kind of base relocation that x64 code has

// Null unless the whole span lies in the file.
const u8* file_bytes(const Image& image, Span span) {
  for (const Segment& segment : image.segments) {
    const u64 into = span.address - segment.address;
    if (into <= segment.file_size && span.size <= segment.file_size - into) {
      return image.file + segment.offset + into;
    }
  }
  return nullptr;
}

Relocation parse(const u8* entry) {
  return {load<u64>(entry), load<u32>(entry + 8), load<u32>(entry + 12), load<u64>(entry + 16)};
}

void index_rela(Image& image, Span span) {
  const u8* table = file_bytes(image, span);
  if (table == nullptr) return;
  u64 last_page = 1;
  std::vector<const u8*>* bucket = nullptr;
  for (u64 at = 0; at + kRelaSize <= span.size; at += kRelaSize) {
    const Relocation relocation = parse(table + at);
    const bool is_copy = relocation.type == R_X86_64_COPY || relocation.type == R_AARCH64_COPY;
    const bool is_pair =
        relocation.type == R_X86_64_TLSDESC || relocation.type == R_AARCH64_TLSDESC;
    // A copy's size is its symbol's, so it may reach any later page. They are kept under 1.
    const u64 page = is_copy ? 1 : page_of(relocation.address);
    if (bucket == nullptr || page != last_page) bucket = &image.relocations[page];
    last_page = page;
    bucket->push_back(table + at);
    const u64 width = is_pair ? 16 : 8;
    if (page != 1 && rest_of_page(relocation.address) < width) {
      image.relocations[page + kPageSize].push_back(table + at);
    }
  }
}

// RELR alternates an even word, which is an address, with odd words: bitmaps of the next 63 words.
void index_relr(Image& image) {
  const u8* table = file_bytes(image, image.relr);
  if (table == nullptr) return;
  u64 next = 0;
  for (u64 at = 0; at + 8 <= image.relr.size; at += 8) {
    const u64 word = load<u64>(table + at);
    if (word % 2 == 0) {
      image.packed[page_of(word)].push_back(word);
      next = word + 8;
      continue;
    }
    for (u64 bit = 1; bit < 64; ++bit, next += 8) {
      if (word >> bit & 1) image.packed[page_of(next)].push_back(next);
    }
  }
}

// A PE file's base relocations come in blocks: a page, the block's size, and two bytes for each.
void index_blocks(Image& image) {
  const Span whole = image.base_relocations;
  const u8* table = file_bytes(image, whole);
  for (u64 at = 0, size = 0; table != nullptr && at + 8 <= whole.size; at += size) {
    size = load<u32>(table + at + 4);
    if (size < 8 || size > whole.size - at) return;
    image.blocks[page_of(load<u32>(table + at))].push_back({whole.address + at, size});
  }
}

// The last word of one page's block may reach into the next page.
bool has_pe_patches(const Image& image, u64 page) {
  const auto covers = [&](Span slots) {
    return slots.address < page + kPageSize && page < slots.address + slots.size;
  };
  return image.blocks.count(page) || image.blocks.count(page - kPageSize) ||
         std::any_of(image.import_slots.begin(), image.import_slots.end(), covers);
}

// Writes the part of a word that falls in the page at `start`.
void patch(PageBytes& bytes, u64 start, u64 address, u64 value, u64 size = 8) {
  for (u64 byte = 0; byte < size; ++byte) {
    const u64 at = address + byte - start;
    if (at < kPageSize) bytes[at] = static_cast<u8>(value >> 8 * byte);
  }
}

}  // namespace

void Images::add(Image image) {
  u64 start = ~u64{0}, end = 0;
  for (Segment& segment : image.segments) {
    segment.offset = std::min(segment.offset, image.file_size);
    segment.file_size = std::min(segment.file_size, image.file_size - segment.offset);
    start = std::min(start, image.base + page_of(segment.address));
    end = std::max(end, image.base + segment.address + segment.memory_size);
  }
  index_blocks(image);
  by_start_[start] = {end, static_cast<u32>(images_.size())};
  images_.push_back(std::move(image));
}

void Images::supply(Memory& memory, u64 start) {
  auto owner = by_start_.upper_bound(start);
  if (owner == by_start_.begin() || start >= (--owner)->second.end) return;
  const u32 index = owner->second.image;
  const Image& image = images_[index];
  const u64 page = start - image.base;

  PageBytes* bytes = nullptr;
  const bool is_patched_pe = has_pe_patches(image, page);
  bool relocated = image.relocates_text || is_patched_pe;
  // As with mmap, the last segment that covers a page decides its protection.
  for (auto segment = image.segments.rbegin(); segment != image.segments.rend(); ++segment) {
    if (page < page_of(segment->address) || page >= segment->address + segment->memory_size) {
      continue;
    }
    const u64 first = std::max(page, segment->address);
    const u64 into = first - segment->address;
    const u64 in_file = into < segment->file_size ? segment->file_size - into : 0;
    const u64 size = std::min(in_file, rest_of_page(first));
    relocated |= segment->writable;
    if (bytes == nullptr && size == kPageSize && !relocated) {
      memory.add_borrowed(start, image.file + segment->offset + into);
      return;
    }
    if (bytes == nullptr) bytes = &memory.add_zeroed(start, segment->writable);
    if (size > 0) {
      std::memcpy(bytes->data() + first % kPageSize, image.file + segment->offset + into, size);
    }
  }
  if (bytes == nullptr || !relocated) return;
  is_patched_pe ? relocate_pe(index, page, *bytes) : relocate(memory, index, page, *bytes);
}

void Images::relocate_pe(u32 index, u64 start, PageBytes& bytes) {
  const Image& image = images_[index];
  for (const u64 page : {start - kPageSize, start}) {
    const auto found = image.blocks.find(page);
    if (found == image.blocks.end()) continue;
    for (const Span block : found->second) {
      const u8* entries = file_bytes(image, block);
      for (u64 at = 8; at + 2 <= block.size; at += 2) {
        const u16 entry = load<u16>(entries + at);
        const u64 address = u64{load<u32>(entries)} + entry % kPageSize;
        if (entry >> 12 != kWholeAddress || address + 8 <= start) continue;
        if (const u8* word = file_bytes(image, {address, 8})) {
          patch(bytes, start, address, load<u64>(word) - image.preferred_base + image.base);
        }
      }
    }
  }
  for (const Span slots : image.import_slots) {
    const u64 passed = start > slots.address ? (start - slots.address) / 8 * 8 : 0;
    const u64 end = std::min(slots.address + slots.size, start + kPageSize);
    for (u64 slot = slots.address + passed; slot < end; slot += 8) {
      patch(bytes, start, slot, lookup_.bind(index, slot, 0).address);
    }
  }
}

void Images::relocate(Memory& memory, u32 index, u64 start, PageBytes& bytes) {
  Image& image = images_[index];
  if (!image.indexed) {
    index_rela(image, image.rela);
    index_rela(image, image.plt_rela);
    index_relr(image);
    image.indexed = true;
  }
  for (const u64 address : image.packed[start]) {
    if (rest_of_page(address) < 8) continue;
    patch(bytes, start, address, load<u64>(&bytes[address - start]) + image.base);
  }
  for (const u64 page : {start, u64{1}}) {
    for (const u8* entry : image.relocations[page])
      apply(memory, index, parse(entry), start, bytes);
  }
}

void Images::apply(Memory& memory, u32 index, const Relocation& relocation, u64 start,
                   PageBytes& bytes) {
  const Image& image = images_[index];
  const auto bound = [&] { return lookup_.bind(index, relocation.symbol, relocation.type); };
  const auto thread_local_address = [&] {
    return (relocation.symbol ? bound().address : image.thread_local_block) + relocation.addend;
  };
  const auto set = [&](u64 value, u64 size = 8) {
    patch(bytes, start, relocation.address, value, size);
  };
  // The two processors' numbers do not overlap.
  switch (relocation.type) {
    case R_AARCH64_RELATIVE:
    case R_X86_64_RELATIVE:
      return set(image.base + relocation.addend);
    case R_AARCH64_JUMP_SLOT:
    case R_X86_64_JUMP_SLOT:
      return set(add_stub({index, relocation.symbol, 0, relocation.type}));
    case R_AARCH64_GLOB_DAT:
    case R_X86_64_GLOB_DAT:
    case R_AARCH64_ABS64:
    case R_X86_64_64:
      return set(address_of(bound()) + relocation.addend);
    case R_X86_64_32:
      return set(address_of(bound()) + relocation.addend, 4);
    case R_X86_64_PC32:
      return set(address_of(bound()) + relocation.addend - image.base - relocation.address, 4);
    case R_AARCH64_IRELATIVE:
    case R_X86_64_IRELATIVE:
      return set(address_of({image.base + relocation.addend, 0, true}));
    // There is one thread, so __tls_get_addr can simply add its two words. For a file's own
    // block the linker has already written the second.
    case R_AARCH64_TLS_DTPMOD:
    case R_X86_64_DTPMOD64:
      return set(relocation.symbol ? 0 : image.thread_local_block);
    case R_AARCH64_TLS_DTPREL:
    case R_X86_64_DTPOFF64:
      return set(relocation.symbol ? thread_local_address() : relocation.addend);
    case R_AARCH64_TLS_TPREL:
    case R_X86_64_TPOFF64:
      return set(thread_local_address() - kThreadPointer);
    case R_AARCH64_TLSDESC:
    case R_X86_64_TLSDESC:
      set(kDescriptorFunction);
      return patch(bytes, start, relocation.address + 8, thread_local_address() - kThreadPointer);
    case R_AARCH64_COPY:
    case R_X86_64_COPY: {
      if (relocation.address >= start + kPageSize || copy_depth_ >= kDeepestCopy) return;
      const Binding source = bound();
      const u64 end = relocation.address + std::min(source.size, kLargestCopy);
      ++copy_depth_;
      for (u64 at = std::max(start, relocation.address); at < std::min(end, start + kPageSize);
           ++at) {
        const u64 from = source.address + (at - relocation.address);
        if (const Page* page = memory.find(from)) bytes[at - start] = page->bytes[from % kPageSize];
      }
      --copy_depth_;
      return;
    }
    default:
      return;
  }
}

u64 Images::add_stub(const Stub& stub) {
  stubs_.push_back(stub);
  return kStubStart + (stubs_.size() - 1) * kStubSize;
}

u64 Images::address_of(const Binding& binding) {
  if (!binding.indirect) return binding.address;
  u64& stub = stub_of_resolver_[binding.address];
  if (stub == 0) stub = add_stub({0, 0, binding.address});
  return stub;
}

std::optional<Stub> Images::stub_at(u64 address) const {
  const u64 offset = address - kStubStart;
  if (offset % kStubSize != 0 || offset / kStubSize >= stubs_.size()) return std::nullopt;
  return stubs_[offset / kStubSize];
}

u64 Images::bind_function(const Stub& stub) {
  return address_of(lookup_.bind(stub.image, stub.symbol, stub.relocation_type));
}

}  // namespace startup
