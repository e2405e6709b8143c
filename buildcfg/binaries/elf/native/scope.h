// An ordered list of symbol tables, searched as the loader does: the first definition wins.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "symbol_table.h"

namespace buildcfg {

struct Definition {
  static constexpr int32_t kUser = -1;  // the file that holds the reference

  int32_t position;  // in the scope, or kUser
  const SymbolTable* table;
  uint32_t symbol;
};

class Scope {
 public:
  Scope(std::vector<const SymbolTable*> tables, bool is_musls);
  // The tables of `earlier`, and then more. It takes over the index of `earlier`.
  Scope(Scope& earlier, const std::vector<const SymbolTable*>& more);

  std::optional<Definition> resolve(const SymbolTable& user, const Reference& reference);
  bool is_musls() const { return is_musls_; }

 private:
  struct Slot {
    uint32_t hash = 0;  // with bit 0 set; 0 marks an empty slot
    uint32_t position = 0;
  };

  std::optional<Definition> search(const SymbolTable& user, const Query& query, bool skip_user);
  void extend_index();
  Slot& slot_for(uint32_t hash);

  std::vector<const SymbolTable*> tables_;
  bool is_musls_;  // otherwise glibc's rules hold
  // Asking each table in turn costs tables times references. Once that has cost as much as an
  // index would, one is built: for each hash, the first table that has it.
  std::vector<Slot> index_;
  uint32_t tables_indexed_ = 0;  // the first ones
  uint64_t symbols_ = 0, symbols_indexed_ = 0;
  uint64_t tables_asked_ = 0;  // since the index was last extended
};

}  // namespace buildcfg
