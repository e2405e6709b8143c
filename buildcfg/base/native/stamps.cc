// buildcfg.base._stamps: the status of tens of thousands of files, without an object for each.
#include "python_support.h"
// Python.h must come first.
#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "file_system.h"

namespace buildcfg {
namespace {

constexpr int kDeepest = 200;

// Tells states of files apart. It need not resist someone who can write those files anyway.
class Stamp {
 public:
  void add_path(const std::string& path) {
    const Status status = status_of(path);
    add(status);
    if (status.kind == Status::Kind::kFolder && path.back() == '/') {
      newest_ = std::max(newest_, status.changed);
      for (const std::string& name : names_in(Folder(path))) add(name);
    }
  }

  void add_tree(const std::string& path) {
    const Status status = status_of(path);
    add(status);
    add_below(path, status, 0);
  }

  PyObject* result() const {
    return Py_BuildValue("KL", static_cast<unsigned long long>(digest_),
                         static_cast<long long>(newest_));
  }

 private:
  // Python writes bytecode whenever it likes.
  static std::vector<std::string> names_in(const Folder& folder) {
    std::vector<std::string> names = folder.names();
    names.erase(std::remove(names.begin(), names.end(), "__pycache__"), names.end());
    return names;
  }

  void add_below(const std::string& path, const Status& status, int depth) {
    if (status.kind != Status::Kind::kFolder || depth > kDeepest) return;
    if (!walked_.emplace(status.device, status.inode).second) return;  // links can form a loop
    newest_ = std::max(newest_, status.changed);
    const Folder folder(path);
    for (const std::string& name : names_in(folder)) {
      const Status entry = folder.status_of(name.c_str());
      add(name);
      add(entry);
      if (entry.kind == Status::Kind::kFolder) {
        add_below(std::string(path).append("/").append(name), entry, depth + 1);
      }
    }
    mix(0);
  }

  void add(const Status& status) {
    mix(static_cast<std::uint64_t>(status.kind));
    mix(status.device);
    mix(status.inode);
    mix(status.permissions);
    if (status.kind != Status::Kind::kFile) return;
    for (const std::int64_t number : {status.size, status.written, status.changed}) {
      mix(static_cast<std::uint64_t>(number));
    }
    newest_ = std::max(newest_, status.changed);
  }

  void add(const std::string& name) {
    for (const char letter : name) mix(static_cast<unsigned char>(letter));
    mix(0);
  }

  // Each step is one-to-one, so a change in a single number always shows.
  void mix(std::uint64_t number) {
    digest_ = (digest_ ^ number) * 0x9E3779B97F4A7C15U + 1;
    digest_ ^= digest_ >> 32;
  }

  std::uint64_t digest_ = 0;
  std::int64_t newest_ = 0;
  std::set<std::pair<std::uint64_t, std::uint64_t>> walked_;
};

std::string path_in(PyObject* text) {
  if (text == nullptr) throw PythonError{};
  return std::string(bytes_of(own(PyUnicode_EncodeFSDefault(text)).get()));
}

std::string path_at(PyObject* list, Py_ssize_t index) {
  return path_in(PyList_GetItem(list, index));
}

PyObject* change_time(PyObject* arguments) {
  return PyLong_FromLongLong(status_of(path_in(PyTuple_GetItem(arguments, 0))).changed);
}

PyObject* stamp(PyObject* arguments) {
  PyObject *trees = nullptr, *paths = nullptr;
  succeed(PyArg_ParseTuple(arguments, "O!O!", &PyList_Type, &trees, &PyList_Type, &paths));
  Stamp stamp;
  for (Py_ssize_t i = 0; i < PyList_Size(trees); ++i) stamp.add_tree(path_at(trees, i));
  for (Py_ssize_t i = 0; i < PyList_Size(paths); ++i) stamp.add_path(path_at(paths, i));
  return stamp.result();
}

PyObject* untouched_sizes(PyObject* arguments) {
  constexpr std::uint64_t kReadableByAll = 0444;
  PyObject* paths = nullptr;
  long long written = 0, changed = 0;
  succeed(PyArg_ParseTuple(arguments, "O!LL", &PyList_Type, &paths, &written, &changed));
  List sizes;
  std::string parent;
  std::optional<Folder> folder;
  for (Py_ssize_t i = 0; i < PyList_Size(paths); ++i) {
    const std::string path = path_at(paths, i);
    const size_t start = path.find_last_of(kSeparators) + 1;
    if (!folder || path.compare(0, start, parent) != 0) {
      parent = path.substr(0, start);
      folder.emplace(parent);
    }
    const Status status = folder->status_of(path.c_str() + start);
    const bool is_untouched = status.kind == Status::Kind::kFile &&
                              (status.permissions & kReadableByAll) == kReadableByAll &&
                              status.written <= written &&
                              (status.changed <= changed || status.links > 1);
    sizes.add(PyLong_FromLongLong(is_untouched ? status.size : -1));
  }
  return sizes.release();
}

PyMethodDef methods[] = {{"stamp", guarded<stamp>, METH_VARARGS, nullptr},
                         {"change_time", guarded<change_time>, METH_VARARGS, nullptr},
                         {"untouched_sizes", guarded<untouched_sizes>, METH_VARARGS, nullptr},
                         {nullptr, nullptr, 0, nullptr}};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_stamps", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace
}  // namespace buildcfg

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python fixes this name.
PyMODINIT_FUNC PyInit__stamps() { return PyModuleDef_Init(&buildcfg::definition); }
