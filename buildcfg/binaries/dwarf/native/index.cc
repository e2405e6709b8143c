#include "index.h"

#include <algorithm>
#include <utility>

namespace buildcfg::dwarf {
namespace {

constexpr uint32_t kNoParent = 0xFFFFFFFF;
constexpr size_t kMostNesting = 256;
constexpr int kLongestChain = 8;

bool is_type(uint16_t kind) {
  return kind == tag::kStructure || kind == tag::kClass || kind == tag::kUnion ||
         kind == tag::kEnumeration;
}

uint64_t extended(uint64_t hash, Bytes name) {
  return (hash ^ std::hash<Bytes>()(name)) * 0x9E3779B97F4A7C15 + (hash >> 29);
}

uint64_t hash_of(const std::vector<Bytes>& path) {
  uint64_t hash = 0;
  for (const Bytes name : path) hash = extended(hash, name);
  return hash;
}

uint64_t address_in(const Outline& entry) {
  constexpr uint8_t kAddress = 0x03, kIndex = 0xA1, kGnuIndex = 0xFB;
  if (entry.low_pc) return address_of(*entry.unit, entry.low_pc);
  if (entry.ranges) return first_range(*entry.unit, entry.ranges);
  if (entry.location.bytes.empty()) return 0;
  Cursor cursor(entry.location.bytes);
  const uint8_t operation = cursor.byte();
  uint64_t address = 0;
  if (operation == kAddress) address = cursor.fixed(8);
  if (operation == kIndex || operation == kGnuIndex) {
    address = address_at(*entry.unit, cursor.unsigned_leb());
  }
  return cursor.at_end() ? address : 0;
}

}  // namespace

Index::Index(const Units& units, std::vector<std::string> symbols,
             const std::vector<uint64_t>& addresses)
    : units_(units), symbols_(std::move(symbols)) {
  for (const std::string& name : symbols_) by_name_[name];
  for (const uint64_t address : addresses) by_address_[address];
  for (const Unit& unit : units.all()) walk(unit, scopes_.emplace_back());
  // Only now, since a class may be declared in a later unit than the one that defines it.
  for (size_t number = 0; number < scopes_.size(); ++number) {
    note_types(units.all()[number], scopes_[number]);
  }
}

Outline Index::read_outline(Walker& walker, const Abbreviation& entry) const {
  Outline outline;
  outline.unit = &walker.unit();
  outline.tag = entry.tag;
  walker.read(entry, [&](uint16_t attribute, const Value& value) {
    switch (attribute) {
      case at::kName:
        outline.name = value;
        break;
      case at::kLinkageName:
      case at::kMipsLinkageName:
        outline.linkage_name = value;
        break;
      case at::kLowPc:
        outline.low_pc = value;
        break;
      case at::kRanges:
        outline.ranges = value;
        break;
      case at::kLocation:
        outline.location = value;
        break;
      case at::kDeclFile:
        outline.file = value;
        break;
      case at::kType:
        outline.type = value;
        break;
      case at::kByteSize:
        outline.size = value.number;
        break;
      case at::kDeclLine:
        outline.line = value.number;
        break;
      case at::kExternal:
        outline.is_external = value.number != 0;
        break;
      case at::kSpecification:
      case at::kAbstractOrigin:
      case at::kSignature:
        outline.completes = units_.target_of(walker.unit(), value);
        break;
      default:
        break;
    }
  });
  return outline;
}

Outline Index::outline_of(Id id) const {
  const Abbreviation* entry = nullptr;
  Walker walker = units_.open(id, entry);
  return read_outline(walker, *entry);
}

void Index::walk(const Unit& unit, std::vector<Scope>& scopes) {
  Walker walker(unit, unit.root);
  const Abbreviation* root = walker.next();
  if (root == nullptr || !root->has_children || unit.language == kAssembler) return;
  walker.skip_attributes(*root);
  const auto offset = [&] { return static_cast<uint32_t>(walker.position() - unit.start); };
  std::vector<uint32_t> open;
  while (true) {
    const uint32_t start = offset();
    const Abbreviation* entry = walker.next();
    if (entry == nullptr && open.empty()) break;
    if (entry == nullptr) {
      scopes[open.back()].end = offset();
      open.pop_back();
      continue;
    }
    const uint16_t kind = entry->tag;
    bool defines_type = is_type(kind) && !entry->is_declaration;
    if (kind == tag::kTypedef && open.empty()) {
      defines_type = names_a_type(read_outline(walker, *entry));
    } else if ((kind == tag::kSubprogram || kind == tag::kVariable) && !entry->is_declaration) {
      note_symbol(unit.start + start, read_outline(walker, *entry));
    } else {
      walker.skip_attributes(*entry);
    }
    const bool is_scope = is_type(kind) || kind == tag::kNamespace || kind == tag::kModule;
    if (defines_type || (is_scope && entry->has_children)) {
      scopes.push_back({start, offset(), open.empty() ? kNoParent : open.back(), defines_type});
      if (entry->has_children) open.push_back(static_cast<uint32_t>(scopes.size() - 1));
      if (open.size() > kMostNesting) damaged("its scopes nest more than 256 deep");
    } else {
      walker.skip_children(*entry);
    }
  }
  // Only padding may follow. Otherwise a damaged byte would silently hide the rest of the unit.
  if (unit.bytes.find_first_not_of('\0', offset()) != Bytes::npos) damaged("a unit ends early");
  scopes.shrink_to_fit();
}

// C's `typedef struct { ... } name`.
bool Index::names_a_type(const Outline& alias) const {
  const Id id = units_.target_of(*alias.unit, alias.type);
  if (id == 0) return false;
  const Outline target = outline_of(id);
  return is_type(target.tag) && !target.name && target.completes == 0;
}

void Index::note_symbol(Id id, const Outline& entry) {
  Outline link = entry;
  Bytes name, linkage_name;
  bool is_external = false;
  for (int step = 0; step < kLongestChain; ++step) {
    if (name.empty()) name = string_of(*link.unit, link.name);
    if (linkage_name.empty()) linkage_name = string_of(*link.unit, link.linkage_name);
    is_external |= link.is_external;
    if (link.completes == 0) break;
    link = outline_of(link.completes);
  }
  if (!link.unit->abbreviations->describes_types) return;

  const uint64_t address = address_in(entry);
  const auto at_address = address == 0 ? by_address_.end() : by_address_.find(address);
  if (at_address != by_address_.end() && at_address->second == 0) at_address->second = id;
  const auto named = by_name_.find(linkage_name.empty() ? name : linkage_name);
  if (is_external && named != by_name_.end()) {
    // A copy that the optimiser specialised has the same name, at an address that is not exported.
    const bool is_better = at_address != by_address_.end() && named->second.address == 0;
    if (named->second.id == 0 || is_better) named->second = {id, is_better ? address : 0};
  }
}

void Index::note_types(const Unit& unit, const std::vector<Scope>& scopes) {
  std::vector<uint64_t> hashes;
  for (const Scope& scope : scopes) {
    const Id id = unit.start + scope.start;
    const Outline entry = outline_of(id);
    const uint64_t outer = scope.parent == kNoParent ? 0 : hashes[scope.parent];
    const Bytes name = string_of(unit, entry.name);
    hashes.push_back(entry.completes != 0 ? hash_of(path_of(id)) : extended(outer, name));
    const bool is_named = !name.empty() || entry.completes != 0;
    if (!scope.defines_type || !(is_named || entry.tag == tag::kEnumeration)) continue;
    if (entry.size == 0 && entry.completes != 0) continue;  // it stands for a type unit

    uint64_t key = hashes.back();
    if (!is_named) {  // an enumeration, which its first enumerator tells from the others
      const Abbreviation* kind = nullptr;
      Walker walker = units_.open(id, kind);
      walker.skip_attributes(*kind);
      const Abbreviation* first = kind->has_children ? walker.next() : nullptr;
      if (first != nullptr) key = extended(key, string_of(unit, read_outline(walker, *first).name));
    }
    std::vector<Definition>& known = types_[key];
    const bool is_repeated = std::any_of(known.begin(), known.end(), [&](const Definition& each) {
      return each.size == entry.size && each.line == entry.line;
    });
    if (!is_repeated && known.size() < kMostNesting) known.push_back({id, entry.size, entry.line});
  }
}

Index::Placed Index::symbol_named(Bytes name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? Placed() : found->second;
}

Id Index::symbol_at(uint64_t address) const {
  const auto found = by_address_.find(address);
  return found == by_address_.end() ? 0 : found->second;
}

Id Index::parent_of(Id id) const {
  const size_t number = units_.number_of(id);
  const Id start = units_.all()[number].start;
  const std::vector<Scope>& scopes = scopes_[number];
  const auto after = std::partition_point(
      scopes.begin(), scopes.end(), [&](const Scope& scope) { return start + scope.start < id; });
  auto at = after == scopes.begin() ? kNoParent : static_cast<uint32_t>(after - 1 - scopes.begin());
  while (at != kNoParent && start + scopes[at].end <= id) at = scopes[at].parent;
  return at == kNoParent ? 0 : start + scopes[at].start;
}

std::vector<Bytes> Index::path_of(Id id) const {
  std::vector<Bytes> path;
  for (size_t step = 0; id != 0; ++step) {
    if (step > 2 * kMostNesting) damaged("an entry lies inside itself");
    const Outline entry = outline_of(id);
    if (entry.completes == 0) path.push_back(string_of(*entry.unit, entry.name));
    id = entry.completes != 0 ? entry.completes : parent_of(id);
  }
  std::reverse(path.begin(), path.end());
  return path;
}

std::vector<Id> Index::types_named(const std::vector<Bytes>& path) const {
  std::vector<Id> ids;
  if (const auto found = types_.find(hash_of(path)); found != types_.end()) {
    for (const Definition& each : found->second) ids.push_back(each.id);
  }
  return ids;
}

std::vector<Id> Index::types_in(const std::unordered_set<Bytes>& file_names) {
  std::vector<Id> ids;
  for (const auto& [key, definitions] : types_) {
    for (const Definition& each : definitions) {
      Bytes folder;
      const Bytes name = file_of(each.id, folder).name;
      if (file_names.count(name.substr(name.rfind('/') + 1)) != 0) ids.push_back(each.id);
    }
  }
  std::sort(ids.begin(), ids.end());
  return ids;
}

FileName Index::file_of(Id id, Bytes& folder) {
  Outline entry = outline_of(id);
  for (int step = 0; !entry.file && entry.completes != 0 && step < kLongestChain; ++step) {
    entry = outline_of(entry.completes);
  }
  if (!entry.file) return {};
  auto files = files_.find(entry.unit);
  if (files == files_.end()) files = files_.emplace(entry.unit, read_file_names(*entry.unit)).first;
  folder = entry.unit->folder;
  return entry.file.number < files->second.size() ? files->second[entry.file.number] : FileName();
}

}  // namespace buildcfg::dwarf
