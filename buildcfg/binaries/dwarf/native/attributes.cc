// The forms in which an attribute is stored, and the tables that some of them point into.
#include "units.h"

namespace buildcfg::dwarf {
namespace {

uint64_t table_item(Bytes section, uint64_t base, uint64_t index, unsigned size) {
  if (index > section.size() || base > section.size()) damaged("an index lies outside its table");
  return Cursor(section, base + index * size).fixed(size);
}

uint64_t first_old_range(const Unit& unit, uint64_t offset) {
  const Unit& home = unit.part->skeleton != nullptr ? *unit.part->skeleton : unit;
  Cursor cursor(home.part->sections.ranges, offset + (&home == &unit ? 0 : home.split_ranges_base));
  const uint64_t start = cursor.fixed(8), end = cursor.fixed(8);
  return start == ~uint64_t{0} ? end + cursor.fixed(8) : home.low_pc + start;
}

}  // namespace

int size_of_form(uint16_t stored_as, Encoding encoding) {
  using namespace form;
  switch (stored_as) {
    case kFlagPresent:
    case kImplicitConst:
      return 0;
    case kData1:
    case kFlag:
    case kRef1:
    case kStrx1:
    case kAddrx1:
      return 1;
    case kData2:
    case kRef2:
    case kStrx2:
    case kAddrx2:
      return 2;
    case kStrx3:
    case kAddrx3:
      return 3;
    case kData4:
    case kRef4:
    case kRefSup4:
    case kStrx4:
    case kAddrx4:
      return 4;
    case kData8:
    case kRef8:
    case kRefSig8:
    case kRefSup8:
      return 8;
    case kAddr:
      return encoding.address_size;
    case kRefAddr:
      return encoding.version == 2 ? encoding.address_size : encoding.offset_size;
    case kStrp:
    case kSecOffset:
    case kStrpSup:
    case kLineStrp:
    case kGnuRefAlt:
    case kGnuStrpAlt:
      return encoding.offset_size;
    default:
      return -1;
  }
}

Meaning meaning_of(uint16_t stored_as) {
  using namespace form;
  switch (stored_as) {
    case kSdata:
    case kImplicitConst:
      return Meaning::kSigned;
    case kString:
    case kStrp:
    case kStrx:
    case kStrpSup:
    case kLineStrp:
    case kStrx1:
    case kStrx2:
    case kStrx3:
    case kStrx4:
    case kGnuStrIndex:
    case kGnuStrpAlt:
      return Meaning::kString;
    case kBlock:
    case kBlock1:
    case kBlock2:
    case kBlock4:
    case kExprloc:
    case kData16:
      return Meaning::kBlock;
    case kRefAddr:
    case kRef1:
    case kRef2:
    case kRef4:
    case kRef8:
    case kRefUdata:
    case kRefSup4:
    case kRefSup8:
    case kRefSig8:
    case kGnuRefAlt:
      return Meaning::kReference;
    default:
      return Meaning::kNumber;
  }
}

Value read_value(Cursor& cursor, uint16_t stored_as, Encoding encoding) {
  using namespace form;
  if (stored_as == kIndirect) stored_as = static_cast<uint16_t>(cursor.unsigned_leb());
  if (stored_as == kFlagPresent) return {stored_as, 1, {}};
  if (const int size = size_of_form(stored_as, encoding); size >= 0) {
    return {stored_as, cursor.fixed(static_cast<unsigned>(size)), {}};
  }
  switch (stored_as) {
    case kString:
      return {stored_as, 0, cursor.string()};
    case kSdata:
      return {stored_as, static_cast<uint64_t>(cursor.signed_leb()), {}};
    case kUdata:
    case kRefUdata:
    case kStrx:
    case kAddrx:
    case kLoclistx:
    case kRnglistx:
    case kGnuAddrIndex:
    case kGnuStrIndex:
      return {stored_as, cursor.unsigned_leb(), {}};
    case kBlock:
    case kExprloc:
      return {stored_as, 0, cursor.take(cursor.unsigned_leb())};
    case kBlock1:
      return {stored_as, 0, cursor.take(cursor.fixed(1))};
    case kBlock2:
      return {stored_as, 0, cursor.take(cursor.fixed(2))};
    case kBlock4:
      return {stored_as, 0, cursor.take(cursor.fixed(4))};
    case kData16:
      return {stored_as, 0, cursor.take(16)};
    default:
      damaged("an attribute has an unknown form");
  }
}

Bytes string_of(const Unit& unit, const Value& value) {
  if (meaning_of(value.form) != Meaning::kString) return {};
  const Sections& sections = unit.part->sections;
  switch (value.form) {
    case form::kString:
      return value.bytes;
    case form::kStrp:
      return Cursor(sections.strings, value.number).string();
    case form::kLineStrp:
      return Cursor(sections.line_strings, value.number).string();
    case form::kStrpSup:
    case form::kGnuStrpAlt:
      if (unit.part->supplement == nullptr) damaged("it refers to a file that it does not name");
      return Cursor(unit.part->supplement->sections.strings, value.number).string();
    default:
      return Cursor(sections.strings, table_item(sections.string_offsets, unit.string_offsets_base,
                                                 value.number, unit.encoding.offset_size))
          .string();
  }
}

uint64_t address_at(const Unit& unit, uint64_t index) {
  const Unit& home = unit.part->skeleton != nullptr ? *unit.part->skeleton : unit;
  return table_item(home.part->sections.addresses, home.address_base, index,
                    unit.encoding.address_size);
}

uint64_t address_of(const Unit& unit, const Value& value) {
  return value.form == form::kAddr ? value.number : address_at(unit, value.number);
}

// A function that the compiler cut into a hot and a cold part starts where its first range does.
uint64_t first_range(const Unit& unit, const Value& ranges) {
  if (unit.encoding.version < 5) return first_old_range(unit, ranges.number);
  const Bytes lists = unit.part->sections.range_lists;
  uint64_t offset = ranges.number;
  if (ranges.form == form::kRnglistx) {
    offset = unit.range_lists_base +
             table_item(lists, unit.range_lists_base, ranges.number, unit.encoding.offset_size);
  }
  enum Kind { kBaseIndex = 1, kIndices, kIndexAndLength, kOffsets, kBase, kEnds, kStartAndLength };
  Cursor cursor(lists, offset);
  uint64_t base = unit.low_pc;
  uint8_t kind = cursor.byte();
  if (kind == kBaseIndex || kind == kBase) {
    base = kind == kBase ? cursor.fixed(8) : address_at(unit, cursor.unsigned_leb());
    kind = cursor.byte();
  }
  if (kind == kIndices || kind == kIndexAndLength) return address_at(unit, cursor.unsigned_leb());
  if (kind == kOffsets) return base + cursor.unsigned_leb();
  return kind == kEnds || kind == kStartAndLength ? cursor.fixed(8) : 0;
}

}  // namespace buildcfg::dwarf
