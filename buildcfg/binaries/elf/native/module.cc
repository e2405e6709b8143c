// buildcfg.binaries.elf._native: the table walks that are too slow in Python. See _native.pyi.
#include "../../../base/native/python_support.h"
// Python.h must come first.
#ifndef _WIN32
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <csignal>
#include <string>
#include <unordered_set>
#include <utility>

#include "scope.h"
#include "symbol_table.h"

namespace buildcfg {
namespace {

struct TableHandle {
  static constexpr const char* kName = "buildcfg.Table";
  TableHandle(PyObject* data, Layout layout)
      : buffer(data), table(buffer.bytes(), std::move(layout)) {}
  Buffer buffer;
  SymbolTable table;
};

struct ScopeHandle {
  static constexpr const char* kName = "buildcfg.Scope";
  Owned tables;  // keeps them alive
  Scope scope;
};

const SymbolTable& table_of(PyObject* capsule) { return unwrap<TableHandle>(capsule).table; }
Scope& scope_of(PyObject* capsule) { return unwrap<ScopeHandle>(capsule).scope; }

#ifndef _WIN32

PyObject* map_over(PyObject* arguments) {
  PyObject* mapping = nullptr;
  int descriptor = -1;
  succeed(PyArg_ParseTuple(arguments, "Oi", &mapping, &descriptor));
  const Buffer buffer(mapping);
  if (mmap(buffer.address(), buffer.bytes().size(), PROT_READ, MAP_PRIVATE | MAP_FIXED, descriptor,
           0) == MAP_FAILED) {
    return PyErr_SetFromErrno(PyExc_OSError);
  }
  Py_RETURN_NONE;
}

// The kernel sends SIGBUS for a mapped page that is now beyond the end of its file.
PyObject* survive_truncation(PyObject* /*arguments*/) {
  static const auto page_size = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  struct sigaction action = {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int number, siginfo_t* fault, void* /*context*/) {
    auto* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(fault->si_addr) & -page_size);
    constexpr int kZeros = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (fault->si_code != BUS_ADRERR ||
        mmap(page, page_size, PROT_READ, kZeros, -1, 0) == MAP_FAILED) {
      signal(number, SIG_DFL);
      raise(number);
    }
  };
  sigaction(SIGBUS, &action, nullptr);
  Py_RETURN_NONE;
}

#endif

PyObject* open_table(PyObject* arguments) {
  PyObject* data = nullptr;
  PyObject* versions = nullptr;
  int symbolic = 0;
  Layout at;
  static_assert(sizeof(uint64_t) == sizeof(unsigned long long));
  succeed(PyArg_ParseTuple(
      arguments, "OHp(KK)(KK)KKK(KK)(KK)O!", &data, &at.machine, &symbolic, &at.symbols.offset,
      &at.symbols.size, &at.strings.offset, &at.strings.size, &at.gnu_hash, &at.sysv_hash,
      &at.version_indices, &at.relocations.offset, &at.relocations.size,
      &at.call_relocations.offset, &at.call_relocations.size, &PyList_Type, &versions));
  at.symbolic = symbolic != 0;
  for (Py_ssize_t index = 0; index < PyList_Size(versions); ++index) {
    PyObject* name = nullptr;
    int exact = 0;
    succeed(PyArg_ParseTuple(PyList_GetItem(versions, index), "Sp", &name, &exact));
    at.versions.emplace_back(bytes_of(name));
    at.exact_versions.push_back(exact != 0);
  }
  return wrap(new TableHandle(data, std::move(at)));
}

PyObject* open_scope(PyObject* arguments) {
  PyObject* capsules = nullptr;
  PyObject* earlier = nullptr;
  Py_ssize_t known = 0;
  int is_musls = 0;
  succeed(
      PyArg_ParseTuple(arguments, "O!p|On", &PyTuple_Type, &capsules, &is_musls, &earlier, &known));
  std::vector<const SymbolTable*> tables;
  for (Py_ssize_t index = known; index < PyTuple_Size(capsules); ++index) {
    tables.push_back(&table_of(PyTuple_GetItem(capsules, index)));
  }
  Scope scope = earlier != nullptr ? Scope(scope_of(earlier), tables)
                                   : Scope(std::move(tables), is_musls != 0);
  return wrap(new ScopeHandle{own(Py_NewRef(capsules)), std::move(scope)});
}

PyObject* relocation_use(PyObject* arguments) {
  uint16_t machine = 0;
  unsigned type = 0;
  succeed(PyArg_ParseTuple(arguments, "HI", &machine, &type));
  return PyLong_FromLong(use_of_relocation(machine, type));
}

PyObject* symbol(PyObject* arguments) {
  PyObject* capsule = nullptr;
  unsigned index = 0;
  succeed(PyArg_ParseTuple(arguments, "OI", &capsule, &index));
  const SymbolTable& table = table_of(capsule);
  const Elf64_Sym entry = table.symbol(index);
  return Py_BuildValue("NKKiiiii", text(table.name(entry)), entry.st_value, entry.st_size,
                       ELF64_ST_BIND(entry.st_info), ELF64_ST_TYPE(entry.st_info),
                       ELF64_ST_VISIBILITY(entry.st_other), entry.st_shndx,
                       table.version_index(index));
}

PyObject* find(PyObject* arguments) {
  PyObject* capsule = nullptr;
  PyObject* name = nullptr;
  succeed(PyArg_ParseTuple(arguments, "OS", &capsule, &name));
  List indices;
  for (const uint32_t index : table_of(capsule).find(bytes_of(name))) {
    indices.add(PyLong_FromUnsignedLong(index));
  }
  return indices.release();
}

template <typename Predicate>
PyObject* indices_where(const SymbolTable& table, Predicate wanted) {
  List indices;
  for (uint32_t index = 1; index < table.count(); ++index) {
    if (wanted(table.symbol(index))) indices.add(PyLong_FromUnsignedLong(index));
  }
  return indices.release();
}

PyObject* select_symbols(PyObject* arguments) {
  PyObject* capsule = nullptr;
  PyObject* prefix_bytes = nullptr;
  PyObject* part_bytes = nullptr;
  int defined = 0;
  unsigned types = 0;
  unsigned bindings = 0;
  uint64_t lowest = 0;
  uint64_t highest = 0;
  succeed(PyArg_ParseTuple(arguments, "OpIISS(KK)", &capsule, &defined, &types, &bindings,
                           &prefix_bytes, &part_bytes, &lowest, &highest));
  const SymbolTable& table = table_of(capsule);
  const std::string_view prefix = bytes_of(prefix_bytes);
  const std::string_view part = bytes_of(part_bytes);
  return indices_where(table, [&](const Elf64_Sym& entry) {
    if ((entry.st_shndx != SHN_UNDEF) != (defined != 0) || entry.st_value < lowest ||
        entry.st_value > highest || (types >> ELF64_ST_TYPE(entry.st_info) & 1U) == 0 ||
        (bindings >> ELF64_ST_BIND(entry.st_info) & 1U) == 0) {
      return false;
    }
    const std::string_view name = table.name(entry);
    return name.substr(0, prefix.size()) == prefix && name.find(part) != std::string_view::npos;
  });
}

// A mangled name spells each identifier after its length. Digits that end one part can run into
// the next length, so every tail of a run of digits is tried.
bool mentions(std::string_view name, const std::unordered_set<std::string_view>& words) {
  constexpr size_t kLongestLength = 1000;
  const auto is_digit = [&](size_t at) { return name[at] >= '0' && name[at] <= '9'; };
  for (size_t start = 1; start < name.size(); ++start) {
    if (is_digit(start) || !is_digit(start - 1)) continue;
    size_t length = 0;
    size_t weight = 1;
    for (size_t digit = start; digit > 0 && is_digit(digit - 1) && weight < kLongestLength;
         weight *= 10) {
      length += weight * static_cast<size_t>(name[--digit] - '0');
      if (words.count(name.substr(start, length)) != 0) return true;
    }
  }
  return words.count(name) != 0;
}

PyObject* mentioning(PyObject* arguments) {
  PyObject* capsule = nullptr;
  PyObject* wanted = nullptr;
  succeed(PyArg_ParseTuple(arguments, "OO!", &capsule, &PyList_Type, &wanted));
  const SymbolTable& table = table_of(capsule);
  std::unordered_set<std::string_view> words;
  for (Py_ssize_t index = 0; index < PyList_Size(wanted); ++index) {
    words.insert(bytes_of(PyList_GetItem(wanted, index)));
  }
  return indices_where(table, [&](const Elf64_Sym& entry) {
    return entry.st_shndx != SHN_UNDEF && mentions(table.name(entry), words);
  });
}

PyObject* resolve(PyObject* arguments) {
  PyObject* scope = nullptr;
  PyObject* user = nullptr;
  unsigned index = 0;
  uint8_t use = 0;
  succeed(PyArg_ParseTuple(arguments, "OOIb", &scope, &user, &index, &use));
  const SymbolTable& table = table_of(user);
  const Reference reference{index, use};
  const auto found = scope_of(scope).resolve(table, reference);
  if (!found) Py_RETURN_NONE;
  return Py_BuildValue("iI", found->position, found->symbol);
}

// Mirrored by `Outcome` in symbols.py.
enum Outcome : uint8_t { kUnresolved = 1, kAbsentWeak = 2, kOwn = 4, kForeign = 8, kUnique = 16 };

unsigned outcome_of(const Scope& scope, const SymbolTable& user, const Reference& reference,
                    const std::optional<Definition>& found) {
  if (!found) {
    const Elf64_Sym wanted = user.symbol(reference.symbol);
    const bool weak = ELF64_ST_BIND(wanted.st_info) == STB_WEAK &&
                      (wanted.st_shndx == SHN_UNDEF || !scope.is_musls());
    return weak ? kAbsentWeak : kUnresolved;
  }
  const bool unique = ELF64_ST_BIND(found->table->symbol(found->symbol).st_info) == STB_GNU_UNIQUE;
  return unique && !scope.is_musls() ? kUnique : found->table == &user ? kOwn : kForeign;
}

// Whether `expected` would have answered the reference from another file than `found`.
bool displaces(const std::optional<Definition>& found, Scope& expected, const SymbolTable& user,
               const Reference& reference) {
  const auto intended = expected.resolve(user, reference);
  return found && intended && intended->table != found->table;
}

PyObject* bind(PyObject* arguments) {
  PyObject* scope_capsule = nullptr;
  PyObject* user = nullptr;
  PyObject* expected = nullptr;
  unsigned uses = 0;
  unsigned outcomes = 0;
  succeed(PyArg_ParseTuple(arguments, "OOIIO", &scope_capsule, &user, &uses, &outcomes, &expected));
  Scope& scope = scope_of(scope_capsule);
  const SymbolTable& table = table_of(user);
  List bindings;
  for (const Reference& reference : table.references()) {
    if ((reference.use & uses) == 0) continue;
    // Most references of a C++ library are to its own definitions, which glibc cannot miss.
    const bool is_own = reference.use != kCopy && table.symbol(reference.symbol).st_shndx != 0;
    if (outcomes == kUnresolved && is_own && !scope.is_musls()) continue;
    const auto found = scope.resolve(table, reference);
    if ((outcome_of(scope, table, reference, found) & outcomes) == 0) continue;
    if (expected != Py_None && !displaces(found, scope_of(expected), table, reference)) continue;
    bindings.add(found ? Py_BuildValue("Ii(iI)", reference.symbol, reference.use, found->position,
                                       found->symbol)
                       : Py_BuildValue("IiO", reference.symbol, reference.use, Py_None));
  }
  return bindings.release();
}

PyMethodDef methods[] = {
#ifndef _WIN32
    {"map_over", guarded<map_over>, METH_VARARGS, nullptr},
    {"survive_truncation", guarded<survive_truncation>, METH_NOARGS, nullptr},
#endif
    {"open_table", guarded<open_table>, METH_VARARGS, nullptr},
    {"open_scope", guarded<open_scope>, METH_VARARGS, nullptr},
    {"relocation_use", guarded<relocation_use>, METH_VARARGS, nullptr},
    {"symbol", guarded<symbol>, METH_VARARGS, nullptr},
    {"find", guarded<find>, METH_VARARGS, nullptr},
    {"select", guarded<select_symbols>, METH_VARARGS, nullptr},
    {"mentioning", guarded<mentioning>, METH_VARARGS, nullptr},
    {"resolve", guarded<resolve>, METH_VARARGS, nullptr},
    {"bind", guarded<bind>, METH_VARARGS, nullptr},
    {nullptr, nullptr, 0, nullptr},
};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_native", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace
}  // namespace buildcfg

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python fixes this name.
PyMODINIT_FUNC PyInit__native() { return PyModuleDef_Init(&buildcfg::definition); }
