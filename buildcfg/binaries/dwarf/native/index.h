// What one pass over every unit learns: where each type, function and variable is defined.
#pragma once

#include <string>
#include <unordered_set>

#include "units.h"

namespace buildcfg::dwarf {

// The attributes that identify an entry.
struct Outline {
  const Unit* unit = nullptr;
  uint16_t tag = 0;
  Value name, linkage_name, low_pc, ranges, location, file;
  Id completes = 0;  // its declaration or abstract instance, or the type unit that it stands for
  Value type;
  uint64_t size = 0, line = 0;
  bool is_external = false;
};

class Index {
 public:
  struct Placed {
    Id id = 0;
    uint64_t address = 0;  // 0: unknown
  };

  Index(const Units& units, std::vector<std::string> symbols,
        const std::vector<uint64_t>& addresses);

  Placed symbol_named(Bytes name) const;
  Id symbol_at(uint64_t address) const;

  // The enclosing namespaces and classes, then its own name. An unnamed one is empty.
  std::vector<Bytes> path_of(Id id) const;
  // Of the definitions of one type, which most units repeat, these give only the first.
  std::vector<Id> types_named(const std::vector<Bytes>& path) const;
  std::vector<Id> types_in(const std::unordered_set<Bytes>& file_names);

  // `folder` is the unit's own, which the other two may be relative to.
  FileName file_of(Id id, Bytes& folder);

 private:
  // A namespace, class or enumeration, or the typedef that names one.
  // Offsets are within the unit.
  struct Scope {
    uint32_t start, end, parent;
    bool defines_type;
  };
  struct Definition {
    Id id;
    uint64_t size, line;
  };

  Outline outline_of(Id id) const;
  Outline read_outline(Walker& walker, const Abbreviation& entry) const;
  void walk(const Unit& unit, std::vector<Scope>& scopes);
  bool names_a_type(const Outline& alias) const;
  void note_symbol(Id id, const Outline& entry);
  void note_types(const Unit& unit, const std::vector<Scope>& scopes);
  Id parent_of(Id id) const;

  const Units& units_;
  std::vector<std::string> symbols_;
  std::unordered_map<Bytes, Placed> by_name_;
  std::unordered_map<uint64_t, Id> by_address_;
  std::vector<std::vector<Scope>> scopes_;                       // for each unit, by start
  std::unordered_map<uint64_t, std::vector<Definition>> types_;  // by the hash of the path
  std::unordered_map<const Unit*, std::vector<FileName>> files_;
};

}  // namespace buildcfg::dwarf
