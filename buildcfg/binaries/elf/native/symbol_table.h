// One ELF file's symbols, hash table and relocations, read in place.
//
// Nothing in the file is trusted. Every read goes through `read` or `name`, which give zeros or
// an empty name outside the file, and every walk has a bound.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "elf_format.h"

namespace buildcfg {

// What a relocation wants from a symbol. Mirrored by `Use` in symbols.py.
enum Use : uint8_t {
  kAddress = 1,
  kCall = 2,
  kCopy = 4,
  kDynamicTls = 8,
  kStaticTls = 16,
  kTlsDescriptor = 32,
};

// 0 for a relocation that looks nothing up.
uint8_t use_of_relocation(uint16_t machine, uint32_t type);

uint32_t gnu_hash(std::string_view name);

struct Span {
  uint64_t offset = 0;
  uint64_t size = 0;
};

// File offsets; 0 means that the file has no such table.
struct Layout {
  uint16_t machine = 0;
  bool symbolic = false;
  Span symbols;  // the size may be 0: the hash table then gives the count
  Span strings;
  uint64_t gnu_hash = 0;
  uint64_t sysv_hash = 0;
  uint64_t version_indices = 0;
  Span relocations;
  Span call_relocations;
  std::vector<std::string> versions;  // by version index; empty for "no version"
  std::vector<bool> exact_versions;   // needs that an unversioned definition cannot meet
};

struct Reference {
  uint32_t symbol;
  uint8_t use;
  mutable uint32_t hash = 0;  // of its name; 0 until the first lookup
};

// What the loader asks each object in a scope.
struct Query {
  std::string_view name;
  uint32_t hash;
  const std::string* version;  // null: any
  bool exact_version;
  bool skip_plt_entries;
};

class SymbolTable {
 public:
  // Throws std::invalid_argument, naming the damage.
  SymbolTable(std::string_view file, Layout layout);

  uint32_t count() const { return count_; }
  bool symbolic() const { return layout_.symbolic; }
  Elf64_Sym symbol(uint32_t index) const;
  std::string_view name(const Elf64_Sym& symbol) const;
  uint16_t version_index(uint32_t index) const;
  const std::vector<Reference>& references() const { return references_; }

  Query query(const Reference& reference) const;
  // The definition that glibc would accept from this file.
  std::optional<uint32_t> match(const Query& query) const;
  // The one that musl would accept, which knows neither versions nor IFUNC.
  std::optional<uint32_t> match_by_name(const Query& query) const;
  // Every hashed symbol of that name, whatever its version.
  std::vector<uint32_t> find(std::string_view name) const;
  // The GNU hash of each symbol that a lookup can reach. Bit 0 is not meaningful.
  std::vector<uint32_t> hashes() const;

 private:
  template <typename T>
  T read(uint64_t table, uint64_t index = 0) const {
    T value{};
    if (table <= file_.size() && index < (file_.size() - table) / sizeof(T)) {
      std::memcpy(&value, file_.data() + table + index * sizeof(T), sizeof(T));
    }
    return value;
  }

  // Calls `visit` with each index on the name's hash chain until it returns true.
  template <typename Visit>
  void walk_chain(std::string_view name, uint32_t hash, Visit visit) const;

  void require(uint64_t offset, uint64_t size, const char* what) const;
  void read_gnu_hash();
  void read_sysv_hash();
  void read_references();
  const std::string* version_name(uint16_t version_index) const;

  std::string_view file_;
  Layout layout_;
  uint32_t count_ = 0;
  uint32_t hashed_end_ = 0;
  uint32_t first_hashed_ = 0;
  uint32_t bucket_count_ = 0;
  uint32_t bloom_words_ = 0;
  uint32_t bloom_shift_ = 0;
  uint64_t bloom_ = 0;
  uint64_t buckets_ = 0;
  uint64_t chains_ = 0;
  std::vector<Reference> references_;
};

}  // namespace buildcfg
