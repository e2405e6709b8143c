// buildcfg.binaries.dwarf._reader: decoding and indexing DWARF. See _reader.pyi.
#include "../../../base/native/python_support.h"
// Python.h must come first.
#include <algorithm>

#include "index.h"

namespace buildcfg::dwarf {
namespace {

struct Reader {
  static constexpr const char* kName = "buildcfg.DwarfReader";
  std::deque<Buffer> buffers;
  Units units;
  std::optional<Index> index;
};

// Lets the other release be read meanwhile.
class WithoutLock {
 public:
  WithoutLock() = default;
  WithoutLock(const WithoutLock&) = delete;
  WithoutLock& operator=(const WithoutLock&) = delete;
  ~WithoutLock() { PyEval_RestoreThread(state_); }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

using Number = unsigned long long;  // as "K" reads and writes

Index& index_of(PyObject* capsule) {
  std::optional<Index>& index = unwrap<Reader>(capsule).index;
  if (!index) throw std::logic_error("the units are not indexed yet");
  return *index;
}

template <typename Convert>
auto items_of(PyObject* list, Convert convert) {
  std::vector<decltype(convert(list))> items;
  for (Py_ssize_t at = 0; at < PyList_Size(list); ++at) {
    items.push_back(convert(PyList_GetItem(list, at)));
  }
  if (PyErr_Occurred() != nullptr) throw PythonError{};
  return items;
}

PyObject* list_of(const std::vector<Id>& ids) {
  List list;
  for (const Id id : ids) list.add(PyLong_FromUnsignedLongLong(id));
  return list.release();
}

PyObject* converted(const Units& units, const Unit& unit, const Value& value) {
  switch (meaning_of(value.form)) {
    case Meaning::kSigned:
      return PyLong_FromLongLong(static_cast<int64_t>(value.number));
    case Meaning::kString:
      return text(string_of(unit, value));
    case Meaning::kBlock:
      return PyBytes_FromStringAndSize(value.bytes.data(),
                                       static_cast<Py_ssize_t>(value.bytes.size()));
    case Meaning::kReference:
      return PyLong_FromUnsignedLongLong(units.target_of(unit, value));
    default:
      return PyLong_FromUnsignedLongLong(value.number);
  }
}

PyObject* read_entry(const Units& units, Walker& walker, const Abbreviation& entry, Id id) {
  Owned attributes = own(PyDict_New());
  walker.read(entry, [&](uint16_t attribute, const Value& value) {
    const bool links = attribute == at::kType || attribute == at::kSpecification ||
                       attribute == at::kAbstractOrigin || attribute == at::kSignature;
    // A reference elsewhere, as in the length of a variable array, must not pass for a number.
    if (links != (meaning_of(value.form) == Meaning::kReference)) return;
    const Owned key = own(PyLong_FromLong(attribute));
    const Owned item = own(converted(units, walker.unit(), value));
    if (PyDict_SetItem(attributes.get(), key.get(), item.get()) != 0) throw PythonError{};
  });
  return Py_BuildValue("KiO", Number{id}, entry.tag, attributes.get());
}

PyObject* open_reader(PyObject* /*arguments*/) { return wrap(new Reader); }

PyObject* add_file(PyObject* arguments) {
  PyObject *capsule = nullptr, *listed = nullptr;
  int role = 0;
  Number skeleton = 0;
  succeed(PyArg_ParseTuple(arguments, "OOiK", &capsule, &listed, &role, &skeleton));
  auto& reader = unwrap<Reader>(capsule);
  const auto s =
      items_of(listed, [&](PyObject* data) { return reader.buffers.emplace_back(data).bytes(); });
  if (s.size() != 10 || reader.index) throw std::logic_error("add ten sections, before indexing");
  reader.units.add({s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8], s[9]},
                   static_cast<Units::Role>(role), skeleton);
  Py_RETURN_NONE;
}

PyObject* skeletons(PyObject* arguments) {
  PyObject* capsule = nullptr;
  succeed(PyArg_ParseTuple(arguments, "O", &capsule));
  List found;
  for (const Unit& unit : unwrap<Reader>(capsule).units.all()) {
    if (unit.split_name.empty()) continue;
    found.add(Py_BuildValue("KKNN", Number{unit.root}, Number{unit.split_id}, text(unit.folder),
                            text(unit.split_name)));
  }
  return found.release();
}

PyObject* build_index(PyObject* arguments) {
  PyObject *capsule = nullptr, *names = nullptr, *places = nullptr;
  succeed(PyArg_ParseTuple(arguments, "OOO", &capsule, &names, &places));
  auto& reader = unwrap<Reader>(capsule);
  auto symbols = items_of(names, [](PyObject* name) { return std::string(bytes_of(name)); });
  const auto addresses =
      items_of(places, [](PyObject* place) { return uint64_t{PyLong_AsUnsignedLongLong(place)}; });
  {
    const WithoutLock unlocked;
    reader.index.emplace(reader.units, std::move(symbols), addresses);
  }
  Py_RETURN_NONE;
}

PyObject* find_symbol(PyObject* arguments) {
  PyObject *capsule = nullptr, *name = nullptr;
  Number address = 0;
  succeed(PyArg_ParseTuple(arguments, "OOK", &capsule, &name, &address));
  const Index& index = index_of(capsule);
  const Index::Placed named = index.symbol_named(bytes_of(name));
  return Py_BuildValue("KKK", Number{named.id}, Number{named.address},
                       Number{index.symbol_at(address)});
}

PyObject* entry(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Number id = 0;
  succeed(PyArg_ParseTuple(arguments, "OK", &capsule, &id));
  const Units& units = unwrap<Reader>(capsule).units;
  const Abbreviation* kind = nullptr;
  Walker walker = units.open(id, kind);
  return read_entry(units, walker, *kind, id);
}

PyObject* children(PyObject* arguments) {
  PyObject *capsule = nullptr, *listed = nullptr;
  Number id = 0;
  succeed(PyArg_ParseTuple(arguments, "OKO", &capsule, &id, &listed));
  const auto tags = items_of(listed, PyLong_AsLong);
  const Units& units = unwrap<Reader>(capsule).units;
  const Abbreviation* parent = nullptr;
  Walker walker = units.open(id, parent);
  walker.skip_attributes(*parent);
  List found;
  for (uint64_t depth = parent->has_children ? 1 : 0; depth > 0;) {
    const Id child = walker.position();
    const Abbreviation* kind = walker.next();
    if (kind == nullptr) {
      --depth;
    } else if (std::find(tags.begin(), tags.end(), kind->tag) != tags.end()) {
      found.add(read_entry(units, walker, *kind, child));
      walker.skip_children(*kind);
    } else {
      walker.skip_attributes(*kind);
      const bool is_pack = kind->tag == tag::kTemplatePack || kind->tag == tag::kParameterPack;
      if (is_pack && kind->has_children) ++depth;
      if (!is_pack) walker.skip_children(*kind);
    }
  }
  return found.release();
}

PyObject* path_of(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Number id = 0;
  succeed(PyArg_ParseTuple(arguments, "OK", &capsule, &id));
  List path;
  for (const Bytes name : index_of(capsule).path_of(id)) path.add(text(name));
  return path.release();
}

PyObject* file_of(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Number id = 0;
  succeed(PyArg_ParseTuple(arguments, "OK", &capsule, &id));
  Bytes folder;
  const FileName file = index_of(capsule).file_of(id, folder);
  return Py_BuildValue("NNN", text(folder), text(file.folder), text(file.name));
}

PyObject* types_named(PyObject* arguments) {
  PyObject *capsule = nullptr, *path = nullptr;
  succeed(PyArg_ParseTuple(arguments, "OO", &capsule, &path));
  return list_of(index_of(capsule).types_named(items_of(path, bytes_of)));
}

PyObject* types_in(PyObject* arguments) {
  PyObject *capsule = nullptr, *listed = nullptr;
  succeed(PyArg_ParseTuple(arguments, "OO", &capsule, &listed));
  const auto names = items_of(listed, bytes_of);
  return list_of(index_of(capsule).types_in({names.begin(), names.end()}));
}

PyMethodDef methods[] = {
    {"open_reader", guarded<open_reader>, METH_NOARGS, nullptr},
    {"add_file", guarded<add_file>, METH_VARARGS, nullptr},
    {"skeletons", guarded<skeletons>, METH_VARARGS, nullptr},
    {"build_index", guarded<build_index>, METH_VARARGS, nullptr},
    {"find_symbol", guarded<find_symbol>, METH_VARARGS, nullptr},
    {"entry", guarded<entry>, METH_VARARGS, nullptr},
    {"children", guarded<children>, METH_VARARGS, nullptr},
    {"path_of", guarded<path_of>, METH_VARARGS, nullptr},
    {"file_of", guarded<file_of>, METH_VARARGS, nullptr},
    {"types_named", guarded<types_named>, METH_VARARGS, nullptr},
    {"types_in", guarded<types_in>, METH_VARARGS, nullptr},
    {nullptr, nullptr, 0, nullptr},
};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_reader", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace
}  // namespace buildcfg::dwarf

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python fixes this name.
PyMODINIT_FUNC PyInit__reader() { return PyModuleDef_Init(&buildcfg::dwarf::definition); }
