// DWARF is a list of units, each a tree of entries. An entry starts with the number of an
// abbreviation, which gives its tag and says how each of its attributes is stored.
//
// The units may lie in several files: the main one, a supplement in which dwz put what several
// files share, and a .dwo file for each unit of split DWARF. An entry is known by its Id, which
// is its offset as if all those files' units were laid end to end.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "cursor.h"
#include "numbers.h"

namespace buildcfg::dwarf {

using Id = uint64_t;  // 0: none

struct Sections {
  Bytes info, types, abbreviations, strings, line_strings, lines, string_offsets, addresses, ranges,
      range_lists;
};

struct Encoding {
  uint8_t version = 0, offset_size = 0, address_size = 0;
};

struct Field {
  uint16_t attribute, form;
  uint32_t constant_at;  // where the abbreviations hold the value of an implicit constant
};

struct Abbreviation {
  uint64_t code = 0;
  uint16_t tag = 0;
  bool has_children = false, is_declaration = false;
  int size = 0;  // of all its attributes; -1 if that varies
  std::vector<Field> fields;
};

struct Abbreviations {
  std::vector<Abbreviation> by_code;
  bool describes_types = false;  // -g1 gives functions with no types or parameters
};

struct Unit;

struct Part {
  Sections sections;
  Id start = 0;
  const Part* supplement = nullptr;
  const Unit* skeleton = nullptr;  // for a .dwo file, the unit of the main file that names it
};

struct Unit {
  const Part* part = nullptr;
  Bytes bytes;  // with the header
  Id start = 0, root = 0;
  Encoding encoding;
  const Abbreviations* abbreviations = nullptr;
  uint64_t string_offsets_base = 0, address_base = 0, range_lists_base = 0, split_ranges_base = 0;
  uint64_t low_pc = 0, language = 0, split_id = 0;
  std::optional<uint64_t> line_table;
  Bytes folder, split_name;
};

// An attribute as it is stored. `number` may be an offset or an index.
struct Value {
  uint16_t form = 0;  // 0: absent
  uint64_t number = 0;
  Bytes bytes;
  explicit operator bool() const { return form != 0; }
};

enum class Meaning { kNumber, kSigned, kString, kBlock, kReference };

int size_of_form(uint16_t form, Encoding encoding);  // -1 if it varies
Meaning meaning_of(uint16_t form);
Value read_value(Cursor& cursor, uint16_t form, Encoding encoding);
Bytes string_of(const Unit& unit, const Value& value);  // empty if it is no string
uint64_t address_at(const Unit& unit, uint64_t index);
uint64_t address_of(const Unit& unit, const Value& value);
uint64_t first_range(const Unit& unit, const Value& ranges);

// Goes through the entries of one unit in order.
class Walker {
 public:
  Walker(const Unit& unit, Id id) : unit_(&unit), cursor_(unit.bytes, id - unit.start) {}

  const Unit& unit() const { return *unit_; }
  Id position() const { return unit_->start + cursor_.position(); }

  // Null at the end of a list of children. Otherwise, read or skip the attributes next.
  const Abbreviation* next();

  template <typename Visit>
  void read(const Abbreviation& entry, Visit visit) {
    for (const Field& field : entry.fields) visit(field.attribute, value_of(field));
  }
  void skip_attributes(const Abbreviation& entry);
  void skip_children(const Abbreviation& entry);

 private:
  Value value_of(const Field& field);

  const Unit* unit_;
  Cursor cursor_;
};

class Units {
 public:
  enum class Role { kSupplement, kMain, kSplit };

  // A supplement comes before the main file, and the main file before its split units.
  void add(const Sections& sections, Role role, Id skeleton);

  const std::deque<Unit>& all() const { return units_; }
  size_t number_of(Id id) const;
  // Leaves `entry` pointing at its abbreviation, and the walker at its attributes.
  Walker open(Id id, const Abbreviation*& entry) const;
  Id target_of(const Unit& unit, const Value& reference) const;

 private:
  void add_units(const Part& part, Bytes section, bool only_types);
  const Abbreviations& abbreviations_at(const Part& part, uint64_t offset, Encoding encoding);

  std::deque<Part> parts_;
  std::deque<Unit> units_;
  std::map<std::tuple<const char*, uint8_t, uint8_t, uint8_t>, Abbreviations> abbreviations_;
  std::unordered_map<uint64_t, Id> by_signature_;
  const Part* supplement_ = nullptr;
  Id end_ = 0;
  uint64_t abbreviation_budget_ = 0;  // in bytes: tables that overlap could take quadratic time
};

struct FileName {
  Bytes folder, name;
};

// By the number that DW_AT_decl_file gives.
std::vector<FileName> read_file_names(const Unit& unit);

}  // namespace buildcfg::dwarf
