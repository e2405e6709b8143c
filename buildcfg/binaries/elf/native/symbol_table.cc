#include "symbol_table.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace buildcfg {
namespace {

constexpr uint16_t kHiddenVersion = 0x8000;
constexpr uint16_t kVersionMask = 0x7fff;
constexpr uint16_t kOldestVersion = 2;
constexpr uint64_t kLongestName = uint64_t{1} << 20;
constexpr uint64_t kMostSymbols = uint64_t{1} << 28;
// Linkers share the tails of names, so names may add up to more than their table, but not by much.
constexpr uint64_t kMostNameOverlap = 64;

constexpr unsigned kDefiningTypes = 1U << STT_NOTYPE | 1U << STT_OBJECT | 1U << STT_FUNC |
                                    1U << STT_COMMON | 1U << STT_TLS | 1U << STT_GNU_IFUNC;

uint32_t sysv_hash(std::string_view name) {
  uint32_t hash = 0;
  for (const unsigned char letter : name) {
    hash = (hash << 4) + letter;
    hash = (hash ^ (hash & 0xf0000000) >> 24) & 0x0fffffff;
  }
  return hash;
}

// An undefined function with a value is a program's PLT entry, which stands for the function's
// address everywhere. It answers a request for the address, but never a call.
bool defines(const Elf64_Sym& symbol, bool skip_plt_entries) {
  const unsigned type = ELF64_ST_TYPE(symbol.st_info);
  if (symbol.st_value == 0 && symbol.st_shndx != SHN_ABS && type != STT_TLS) return false;
  if (skip_plt_entries && symbol.st_shndx == SHN_UNDEF) return false;
  return (kDefiningTypes >> type & 1U) != 0;
}

uint8_t use_on_x86_64(uint32_t type) {
  switch (type) {
    case R_X86_64_NONE:
    case R_X86_64_RELATIVE:
    case R_X86_64_IRELATIVE:
      return 0;
    case R_X86_64_JUMP_SLOT:
      return kCall;
    case R_X86_64_COPY:
      return kCopy;
    case R_X86_64_DTPMOD64:
    case R_X86_64_DTPOFF64:
      return kDynamicTls;
    case R_X86_64_TPOFF64:
      return kStaticTls;
    case R_X86_64_TLSDESC:
      return kTlsDescriptor;
    default:
      return kAddress;
  }
}

uint8_t use_on_aarch64(uint32_t type) {
  switch (type) {
    case R_AARCH64_NONE:
    case R_AARCH64_RELATIVE:
    case R_AARCH64_IRELATIVE:
      return 0;
    case R_AARCH64_JUMP_SLOT:
      return kCall;
    case R_AARCH64_COPY:
      return kCopy;
    case R_AARCH64_TLS_DTPMOD:
    case R_AARCH64_TLS_DTPREL:
      return kDynamicTls;
    case R_AARCH64_TLS_TPREL:
      return kStaticTls;
    case R_AARCH64_TLSDESC:
      return kTlsDescriptor;
    default:
      return kAddress;
  }
}

}  // namespace

uint8_t use_of_relocation(uint16_t machine, uint32_t type) {
  return machine == EM_AARCH64 ? use_on_aarch64(type) : use_on_x86_64(type);
}

uint32_t gnu_hash(std::string_view name) {
  uint32_t hash = 5381;
  for (const unsigned char letter : name) hash = hash * 33 + letter;
  return hash;
}

SymbolTable::SymbolTable(std::string_view file, Layout layout)
    : file_(file), layout_(std::move(layout)) {
  require(layout_.strings.offset, layout_.strings.size, "string table");
  require(layout_.symbols.offset, layout_.symbols.size, "symbol table");
  layout_.exact_versions.resize(layout_.versions.size());
  count_ = std::min(layout_.symbols.size / sizeof(Elf64_Sym), kMostSymbols);
  if (layout_.gnu_hash != 0) {
    read_gnu_hash();
  } else if (layout_.sysv_hash != 0) {
    read_sysv_hash();
  }
  count_ = std::max(count_, hashed_end_);
  require(layout_.symbols.offset, count_ * sizeof(Elf64_Sym), "symbol table");
  read_references();
}

void SymbolTable::require(uint64_t offset, uint64_t size, const char* what) const {
  if (offset > file_.size() || size > file_.size() - offset) {
    throw std::invalid_argument(std::string("its ") + what + " runs past the end of the file");
  }
}

void SymbolTable::read_gnu_hash() {
  require(layout_.gnu_hash, 4 * sizeof(uint32_t), "hash table");
  bucket_count_ = read<uint32_t>(layout_.gnu_hash, 0);
  first_hashed_ = read<uint32_t>(layout_.gnu_hash, 1);
  bloom_words_ = read<uint32_t>(layout_.gnu_hash, 2);
  bloom_shift_ = read<uint32_t>(layout_.gnu_hash, 3) % 32;
  bloom_ = layout_.gnu_hash + 4 * sizeof(uint32_t);
  buckets_ = bloom_ + bloom_words_ * sizeof(uint64_t);
  chains_ = buckets_ + bucket_count_ * sizeof(uint32_t);
  require(bloom_, chains_ - bloom_, "hash table");
  if (bucket_count_ != 0 && (bloom_words_ == 0 || (bloom_words_ & (bloom_words_ - 1)) != 0)) {
    throw std::invalid_argument("its hash table's filter is not a power of two in size");
  }

  // The table stores no count: the symbols end where the last chain does.
  uint32_t last = 0;
  for (uint32_t bucket = 0; bucket < bucket_count_; ++bucket) {
    last = std::max(last, read<uint32_t>(buckets_, bucket));
  }
  hashed_end_ = first_hashed_;
  if (last == 0 || last < first_hashed_) return;
  for (;; ++last) {
    require(chains_, (uint64_t{last} - first_hashed_ + 1) * sizeof(uint32_t), "hash table");
    if (last >= kMostSymbols) throw std::invalid_argument("its hash table never ends");
    if ((read<uint32_t>(chains_, last - first_hashed_) & 1) != 0) break;
  }
  hashed_end_ = last + 1;
}

void SymbolTable::read_sysv_hash() {
  require(layout_.sysv_hash, 2 * sizeof(uint32_t), "hash table");
  bucket_count_ = read<uint32_t>(layout_.sysv_hash, 0);
  hashed_end_ = read<uint32_t>(layout_.sysv_hash, 1);
  buckets_ = layout_.sysv_hash + 2 * sizeof(uint32_t);
  chains_ = buckets_ + bucket_count_ * sizeof(uint32_t);
  require(buckets_, (uint64_t{bucket_count_} + hashed_end_) * sizeof(uint32_t), "hash table");
}

// The loader looks up only the symbols that a relocation uses, not every undefined one.
void SymbolTable::read_references() {
  std::vector<uint8_t> uses(count_);
  uint64_t name_budget = kMostNameOverlap * layout_.strings.size;
  for (const Span& table : {layout_.relocations, layout_.call_relocations}) {
    require(table.offset, table.size, "relocation table");
    for (uint64_t entry = 0; entry < table.size / sizeof(Elf64_Rela); ++entry) {
      const uint64_t info = read<Elf64_Rela>(table.offset, entry).r_info;
      const uint32_t index = ELF64_R_SYM(info);
      const uint8_t use = use_of_relocation(layout_.machine, ELF64_R_TYPE(info));
      if (use == 0) continue;
      if (index >= count_) {
        require(layout_.symbols.offset, (index + uint64_t{1}) * sizeof(Elf64_Sym), "symbol table");
        if (index >= kMostSymbols) throw std::invalid_argument("it has too many symbols");
        count_ = index + 1;
        uses.resize(count_);
      }
      if ((uses[index] & use) != 0) continue;
      uses[index] |= use;
      const std::string_view text = name(symbol(index));
      if (text.size() > name_budget) throw std::invalid_argument("its symbols' names overlap");
      name_budget -= text.size();
      references_.push_back({index, use});
    }
  }
}

Elf64_Sym SymbolTable::symbol(uint32_t index) const {
  return read<Elf64_Sym>(layout_.symbols.offset, index);
}

std::string_view SymbolTable::name(const Elf64_Sym& symbol) const {
  if (symbol.st_name >= layout_.strings.size) return {};
  const char* start = file_.data() + layout_.strings.offset + symbol.st_name;
  return {start, strnlen(start, std::min(layout_.strings.size - symbol.st_name, kLongestName))};
}

uint16_t SymbolTable::version_index(uint32_t index) const {
  return layout_.version_indices == 0 ? 0 : read<uint16_t>(layout_.version_indices, index);
}

const std::string* SymbolTable::version_name(uint16_t version_index) const {
  const size_t index = version_index & kVersionMask;
  const bool named = index < layout_.versions.size() && !layout_.versions[index].empty();
  return named ? &layout_.versions[index] : nullptr;
}

Query SymbolTable::query(const Reference& reference) const {
  const uint16_t index = version_index(reference.symbol);
  const std::string* version = version_name(index);
  const std::string_view text = name(symbol(reference.symbol));
  if (reference.hash == 0) reference.hash = gnu_hash(text);
  return {text, reference.hash, version,
          version != nullptr && layout_.exact_versions[index & kVersionMask],
          (reference.use & (kAddress | kCopy)) == 0};
}

template <typename Visit>
void SymbolTable::walk_chain(std::string_view name, uint32_t hash, Visit visit) const {
  if (bucket_count_ == 0) return;
  if (layout_.gnu_hash == 0) {
    uint32_t index = read<uint32_t>(buckets_, sysv_hash(name) % bucket_count_);
    for (uint32_t steps = 0; index != 0 && index < hashed_end_ && steps < hashed_end_; ++steps) {
      if (visit(index)) return;
      index = read<uint32_t>(chains_, index);
    }
    return;
  }
  const auto word = read<uint64_t>(bloom_, hash / 64 & (bloom_words_ - 1));
  if ((word >> hash % 64 & word >> (hash >> bloom_shift_) % 64 & 1) == 0) return;
  uint32_t index = read<uint32_t>(buckets_, hash % bucket_count_);
  if (index == 0 || index < first_hashed_) return;
  for (; index < hashed_end_; ++index) {
    const auto link = read<uint32_t>(chains_, index - first_hashed_);
    if ((link ^ hash) >> 1 == 0 && visit(index)) return;
    if ((link & 1) != 0) return;
  }
}

std::optional<uint32_t> SymbolTable::match(const Query& query) const {
  std::optional<uint32_t> found;
  uint32_t default_version = 0;
  unsigned default_versions = 0;
  walk_chain(query.name, query.hash, [&](uint32_t index) {
    const Elf64_Sym candidate = symbol(index);
    if (!defines(candidate, query.skip_plt_entries) || name(candidate) != query.name) return false;
    const uint16_t version = version_index(index);
    const bool hidden = (version & kHiddenVersion) != 0;
    if (query.version != nullptr && layout_.version_indices != 0) {
      // A definition with no version also serves, which is how LD_PRELOAD replaces malloc.
      const std::string* defined = version_name(version);
      if (defined != nullptr ? *defined != *query.version : hidden || query.exact_version) {
        return false;
      }
    } else if ((version & kVersionMask) > kOldestVersion) {
      // A caller from before the versions gets the oldest one, or else the only default.
      if (!hidden && default_versions++ == 0) default_version = index;
      return false;
    }
    found = index;
    return true;
  });
  if (!found && default_versions == 1) found = default_version;
  if (!found) return found;

  const Elf64_Sym definition = symbol(*found);
  const unsigned visibility = ELF64_ST_VISIBILITY(definition.st_other);
  const unsigned binding = ELF64_ST_BIND(definition.st_info);
  const bool exported = binding == STB_GLOBAL || binding == STB_WEAK || binding == STB_GNU_UNIQUE;
  return exported && visibility != STV_HIDDEN && visibility != STV_INTERNAL ? found : std::nullopt;
}

std::optional<uint32_t> SymbolTable::match_by_name(const Query& query) const {
  std::optional<uint32_t> found;
  walk_chain(query.name, query.hash, [&](uint32_t index) {
    if ((version_index(index) & kHiddenVersion) != 0 || name(symbol(index)) != query.name) {
      return false;
    }
    found = index;
    return true;
  });
  if (!found) return found;

  const Elf64_Sym definition = symbol(*found);
  const unsigned type = ELF64_ST_TYPE(definition.st_info);
  const bool has_address = definition.st_value != 0 || type == STT_TLS;
  const bool accepted = has_address && type != STT_GNU_IFUNC &&
                        defines(definition, query.skip_plt_entries || type == STT_TLS) &&
                        ELF64_ST_BIND(definition.st_info) != STB_LOCAL;
  return accepted ? found : std::nullopt;
}

std::vector<uint32_t> SymbolTable::find(std::string_view wanted) const {
  std::vector<uint32_t> indices;
  walk_chain(wanted, gnu_hash(wanted), [&](uint32_t index) {
    if (name(symbol(index)) == wanted) indices.push_back(index);
    return false;
  });
  return indices;
}

std::vector<uint32_t> SymbolTable::hashes() const {
  std::vector<uint32_t> hashes;
  for (uint32_t index = first_hashed_; index < hashed_end_; ++index) {
    hashes.push_back(layout_.gnu_hash != 0 ? read<uint32_t>(chains_, index - first_hashed_)
                                           : gnu_hash(name(symbol(index))));
  }
  return hashes;
}

}  // namespace buildcfg
