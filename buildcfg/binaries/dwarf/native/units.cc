#include "units.h"

#include <algorithm>

namespace buildcfg::dwarf {
namespace {

constexpr size_t kMostAttributes = 256;
constexpr uint64_t kLargestUnit = 0xFFFFFFFF;
enum UnitType { kCompile = 1, kTypeUnit, kPartial, kSkeleton, kSplitCompile, kSplitType };

Abbreviation read_abbreviation(Cursor& cursor, uint64_t code, Encoding encoding) {
  Abbreviation entry;
  entry.code = code;
  entry.tag = static_cast<uint16_t>(cursor.unsigned_leb());
  entry.has_children = cursor.byte() != 0;
  while (true) {
    const auto attribute = static_cast<uint16_t>(cursor.unsigned_leb());
    const auto stored_as = static_cast<uint16_t>(cursor.unsigned_leb());
    if (attribute == 0 && stored_as == 0) break;
    if (entry.fields.size() == kMostAttributes) damaged("an entry has too many attributes");
    entry.fields.push_back({attribute, stored_as, static_cast<uint32_t>(cursor.position())});
    if (stored_as == form::kImplicitConst) cursor.signed_leb();
    const int size = size_of_form(stored_as, encoding);
    entry.size = size < 0 || entry.size < 0 ? -1 : entry.size + size;
    entry.is_declaration |= attribute == at::kDeclaration;
  }
  entry.fields.shrink_to_fit();
  return entry;
}

// The root's attributes say where the unit's share of each table starts.
void read_root(Unit& unit) {
  if (const Unit* skeleton = unit.part->skeleton; skeleton != nullptr) {
    unit.low_pc = skeleton->low_pc;
    unit.folder = skeleton->folder;
    if (unit.encoding.version >= 5) {  // a .dwo file has one of each table, after its header
      unit.string_offsets_base = uint64_t{2} * unit.encoding.offset_size;
      unit.range_lists_base = unit.string_offsets_base + 4;
    }
  }
  Walker walker(unit, unit.root);
  const Abbreviation* root = walker.next();
  if (root == nullptr) return;
  Value low_pc, folder, split_name;
  walker.read(*root, [&](uint16_t attribute, const Value& value) {
    switch (attribute) {
      case at::kStringOffsetsBase:
        unit.string_offsets_base = value.number;
        break;
      case at::kAddressBase:
      case at::kGnuAddressBase:
        unit.address_base = value.number;
        break;
      case at::kRangeListsBase:
        unit.range_lists_base = value.number;
        break;
      case at::kGnuRangesBase:
        unit.split_ranges_base = value.number;
        break;
      case at::kStatementList:
        unit.line_table = value.number;
        break;
      case at::kLanguage:
        unit.language = value.number;
        break;
      case at::kGnuDwoId:
        unit.split_id = value.number;
        break;
      case at::kLowPc:
        low_pc = value;
        break;
      case at::kCompilationFolder:
        folder = value;
        break;
      case at::kDwoName:
      case at::kGnuDwoName:
        split_name = value;
        break;
      default:
        break;
    }
  });
  if (low_pc) unit.low_pc = address_of(unit, low_pc);
  if (folder) unit.folder = string_of(unit, folder);
  if (unit.part->skeleton == nullptr) unit.split_name = string_of(unit, split_name);
}

}  // namespace

const Abbreviation* Walker::next() {
  const uint64_t code = cursor_.at_end() ? 0 : cursor_.unsigned_leb();
  if (code == 0) return nullptr;
  const std::vector<Abbreviation>& table = unit_->abbreviations->by_code;
  if (code <= table.size() && table[code - 1].code == code) return &table[code - 1];
  const auto found = std::partition_point(
      table.begin(), table.end(), [&](const Abbreviation& each) { return each.code < code; });
  if (found == table.end() || found->code != code) damaged("an entry has an unknown abbreviation");
  return &*found;
}

Value Walker::value_of(const Field& field) {
  if (field.form != form::kImplicitConst) return read_value(cursor_, field.form, unit_->encoding);
  Cursor constant(unit_->part->sections.abbreviations, field.constant_at);
  return {field.form, static_cast<uint64_t>(constant.signed_leb()), {}};
}

void Walker::skip_attributes(const Abbreviation& entry) {
  if (entry.size >= 0) {
    cursor_.take(static_cast<uint64_t>(entry.size));
    return;
  }
  for (const Field& field : entry.fields) read_value(cursor_, field.form, unit_->encoding);
}

void Walker::skip_children(const Abbreviation& entry) {
  for (uint64_t depth = entry.has_children ? 1 : 0; depth > 0;) {
    const Abbreviation* child = next();
    if (child == nullptr) {
      --depth;
      continue;
    }
    skip_attributes(*child);
    depth += child->has_children ? 1 : 0;
  }
}

void Units::add(const Sections& sections, Role role, Id skeleton) {
  const Unit* owner = role == Role::kSplit ? &units_[number_of(skeleton)] : nullptr;
  const Part& part =
      parts_.emplace_back(Part{sections, end_, role == Role::kMain ? supplement_ : nullptr, owner});
  if (role == Role::kSupplement) supplement_ = &part;
  abbreviation_budget_ += 8 * sections.abbreviations.size();
  add_units(part, sections.info, false);
  add_units(part, sections.types, true);
}

void Units::add_units(const Part& part, Bytes section, bool only_types) {
  for (Cursor whole(section); !whole.at_end();) {
    Unit unit;
    Encoding& encoding = unit.encoding;
    const uint64_t start = whole.position();
    const uint64_t length = whole.length(encoding.offset_size);
    const uint64_t after_length = whole.position() - start;
    if (length > section.size() - whole.position()) damaged("a unit is longer than its section");
    if (length > kLargestUnit - after_length) damaged("a unit is over the limit of 4 GiB");
    whole.take(length);
    if (length == 0) continue;  // padding
    unit.part = &part;
    unit.bytes = section.substr(start, after_length + length);
    unit.start = end_ + start;

    Cursor header(unit.bytes, after_length);
    const uint64_t version = header.fixed(2);
    if (version < 2 || version > 5) damaged("a unit is not of DWARF 2, 3, 4 or 5");
    encoding.version = static_cast<uint8_t>(version);
    int type = only_types ? kTypeUnit : kCompile;
    if (version == 5) {
      type = header.byte();
      encoding.address_size = header.byte();
    }
    const uint64_t abbreviations = header.fixed(encoding.offset_size);
    if (version < 5) encoding.address_size = header.byte();
    if (encoding.address_size != 8) damaged("a unit's addresses do not have 8 bytes");
    if (type == kSkeleton || type == kSplitCompile) unit.split_id = header.fixed(8);
    if (type == kTypeUnit || type == kSplitType) {
      const uint64_t signature = header.fixed(8);
      by_signature_.emplace(signature, unit.start + header.fixed(encoding.offset_size));
    }
    unit.root = unit.start + header.position();
    unit.abbreviations = &abbreviations_at(part, abbreviations, encoding);
    read_root(unit);
    if (unit.split_id != 0 && part.skeleton != nullptr &&
        unit.split_id != part.skeleton->split_id) {
      damaged("a .dwo file is from another build");
    }
    units_.push_back(unit);
  }
  end_ += section.size();
}

const Abbreviations& Units::abbreviations_at(const Part& part, uint64_t offset, Encoding encoding) {
  Cursor cursor(part.sections.abbreviations, offset);
  const auto [place, is_new] =
      abbreviations_.try_emplace({part.sections.abbreviations.data() + offset, encoding.version,
                                  encoding.offset_size, encoding.address_size});
  Abbreviations& table = place->second;
  if (!is_new) return table;
  while (const uint64_t code = cursor.at_end() ? 0 : cursor.unsigned_leb()) {
    for (const Field& field :
         table.by_code.emplace_back(read_abbreviation(cursor, code, encoding)).fields) {
      table.describes_types |= field.attribute == at::kType || field.attribute == at::kPrototyped;
    }
  }
  if (cursor.position() - offset > abbreviation_budget_) damaged("its abbreviations overlap");
  abbreviation_budget_ -= cursor.position() - offset;
  std::sort(
      table.by_code.begin(), table.by_code.end(),
      [](const Abbreviation& one, const Abbreviation& other) { return one.code < other.code; });
  return table;
}

size_t Units::number_of(Id id) const {
  const auto after = std::partition_point(units_.begin(), units_.end(),
                                          [&](const Unit& unit) { return unit.start <= id; });
  if (after == units_.begin() || id < (after - 1)->root ||
      id - (after - 1)->start >= (after - 1)->bytes.size()) {
    damaged("a reference points outside every unit");
  }
  return static_cast<size_t>(after - 1 - units_.begin());
}

Walker Units::open(Id id, const Abbreviation*& entry) const {
  Walker walker(units_[number_of(id)], id);
  entry = walker.next();
  if (entry == nullptr) damaged("a reference points at no entry");
  return walker;
}

Id Units::target_of(const Unit& unit, const Value& reference) const {
  if (meaning_of(reference.form) != Meaning::kReference) return 0;
  switch (reference.form) {
    case form::kRefAddr:
      return unit.part->start + reference.number;
    case form::kRefSup4:
    case form::kRefSup8:
    case form::kGnuRefAlt:
      if (unit.part->supplement == nullptr) damaged("it refers to a file that it does not name");
      return unit.part->supplement->start + reference.number;
    case form::kRefSig8: {
      const auto found = by_signature_.find(reference.number);
      if (found == by_signature_.end()) damaged("a type unit is missing");
      return found->second;
    }
    default:
      return unit.start + reference.number;
  }
}

}  // namespace buildcfg::dwarf
