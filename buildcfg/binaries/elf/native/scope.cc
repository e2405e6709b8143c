#include "scope.h"

#include <utility>

namespace buildcfg {
namespace {

constexpr uint64_t kQuestionsPerIndexedSymbol = 4;

}  // namespace

Scope::Scope(std::vector<const SymbolTable*> tables, bool is_musls)
    : tables_(std::move(tables)), is_musls_(is_musls) {
  for (const SymbolTable* table : tables_) symbols_ += table->count();
}

Scope::Scope(Scope& earlier, const std::vector<const SymbolTable*>& more)
    : tables_(earlier.tables_),
      is_musls_(earlier.is_musls_),
      index_(std::exchange(earlier.index_, {})),
      tables_indexed_(std::exchange(earlier.tables_indexed_, 0)),
      symbols_(earlier.symbols_),
      symbols_indexed_(std::exchange(earlier.symbols_indexed_, 0)),
      tables_asked_(std::exchange(earlier.tables_asked_, 0)) {
  tables_.insert(tables_.end(), more.begin(), more.end());
  for (const SymbolTable* table : more) symbols_ += table->count();
}

std::optional<Definition> Scope::resolve(const SymbolTable& user, const Reference& reference) {
  const Elf64_Sym symbol = user.symbol(reference.symbol);
  const unsigned visibility = ELF64_ST_VISIBILITY(symbol.st_other);
  const Definition own{Definition::kUser, &user, reference.symbol};
  if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL || visibility == STV_HIDDEN ||
      visibility == STV_INTERNAL) {
    return own;
  }

  Query query = user.query(reference);
  // A copy relocation asks for the original of the program's own variable.
  const std::optional<Definition> found = search(user, query, reference.use == kCopy);
  if (!found || is_musls_ || visibility != STV_PROTECTED) return found;

  // Nothing replaces a protected symbol, but a program's PLT entry may still be its address.
  query.skip_plt_entries = true;
  const std::optional<Definition> rival = search(user, query, false);
  return rival && rival->table != &user ? own : found;
}

std::optional<Definition> Scope::search(const SymbolTable& user, const Query& query,
                                        bool skip_user) {
  if (user.symbolic() && !skip_user && !is_musls_) {
    if (const auto symbol = user.match(query)) return Definition{Definition::kUser, &user, *symbol};
  }
  if (tables_indexed_ < tables_.size() &&
      tables_asked_ > kQuestionsPerIndexedSymbol * (symbols_ - symbols_indexed_)) {
    extend_index();
  }
  size_t position = 0;
  if (!index_.empty()) {
    const Slot& slot = slot_for(query.hash);
    position = slot.hash == 0 ? tables_indexed_ : slot.position;
  }
  for (; position < tables_.size(); ++position) {
    const SymbolTable* table = tables_[position];
    ++tables_asked_;
    if (skip_user && table == &user) continue;
    if (const auto symbol = is_musls_ ? table->match_by_name(query) : table->match(query)) {
      return Definition{static_cast<int32_t>(position), table, *symbol};
    }
  }
  return std::nullopt;
}

void Scope::extend_index() {
  size_t size = 2;
  while (size < 2 * symbols_) size *= 2;
  if (size > index_.size()) {
    index_.assign(size, {});
    tables_indexed_ = 0;
  }
  for (uint32_t position = tables_indexed_; position < tables_.size(); ++position) {
    for (const uint32_t hash : tables_[position]->hashes()) {
      Slot& slot = slot_for(hash);
      if (slot.hash == 0) slot = {hash | 1, position};
    }
  }
  tables_indexed_ = static_cast<uint32_t>(tables_.size());
  symbols_indexed_ = symbols_;
  tables_asked_ = 0;
}

Scope::Slot& Scope::slot_for(uint32_t hash) {
  hash |= 1;
  // Names that differ in their last letter have neighbouring hashes, so spread them.
  for (size_t place = hash * uint64_t{0x9e3779b97f4a7c15} >> 32;; ++place) {
    Slot& slot = index_[place & (index_.size() - 1)];
    if (slot.hash == 0 || slot.hash == hash) return slot;
  }
}

}  // namespace buildcfg
