// The list of source files that heads a unit's line table.
#include "units.h"

namespace buildcfg::dwarf {
namespace {

struct Row {
  Bytes path;
  uint64_t folder = 0;
};

// DWARF 5 describes the columns of each list before its rows.
std::vector<Row> read_rows(Cursor& cursor, const Unit& unit, Encoding encoding) {
  constexpr uint64_t kPath = 1, kFolder = 2;
  std::vector<std::pair<uint64_t, uint16_t>> columns(cursor.byte());
  for (auto& [content, stored_as] : columns) {
    content = cursor.unsigned_leb();
    stored_as = static_cast<uint16_t>(cursor.unsigned_leb());
  }
  std::vector<Row> rows;
  for (uint64_t left = cursor.unsigned_leb(); left > 0; --left) {
    const uint64_t start = cursor.position();
    Row& row = rows.emplace_back();
    for (const auto& [content, stored_as] : columns) {
      const Value value = read_value(cursor, stored_as, encoding);
      if (content == kPath) row.path = string_of(unit, value);
      if (content == kFolder) row.folder = value.number;
    }
    if (cursor.position() == start) damaged("a list of files has empty rows");
  }
  return rows;
}

// Before DWARF 5 the lists count from 1.
std::vector<Row> read_old_rows(Cursor& cursor, bool are_files) {
  std::vector<Row> rows(1);
  for (Bytes path = cursor.string(); !path.empty(); path = cursor.string()) {
    rows.push_back({path, are_files ? cursor.unsigned_leb() : 0});
    for (int unused = are_files ? 2 : 0; unused > 0; --unused) cursor.unsigned_leb();
  }
  return rows;
}

}  // namespace

std::vector<FileName> read_file_names(const Unit& unit) {
  const Unit* skeleton = unit.part->skeleton;
  const Unit& home = !unit.line_table && skeleton != nullptr ? *skeleton : unit;
  if (!home.line_table || home.part->sections.lines.empty()) return {};
  Cursor whole(home.part->sections.lines, *home.line_table);
  Encoding encoding = home.encoding;
  Cursor cursor(whole.take(whole.length(encoding.offset_size)));
  const uint64_t version = cursor.fixed(2);
  if (version < 2 || version > 5) damaged("a line table is not of DWARF 2, 3, 4 or 5");
  // What lies between is for reading the lines themselves.
  cursor.take((version == 5 ? 2 : 0) + encoding.offset_size + (version >= 4 ? 5 : 4));
  cursor.take(cursor.byte() - uint64_t{1});

  const auto read = [&](bool are_files) {
    return version == 5 ? read_rows(cursor, home, encoding) : read_old_rows(cursor, are_files);
  };
  const std::vector<Row> folders = read(false);
  std::vector<FileName> files;
  for (const Row& row : read(true)) {
    files.push_back({row.folder < folders.size() ? folders[row.folder].path : Bytes(), row.path});
  }
  return files;
}

}  // namespace buildcfg::dwarf
