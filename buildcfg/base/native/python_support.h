// The boundary between the extension's C++ and Python's limited API.
#pragma once

#include <Python.h>

#include <memory>
#include <new>
#include <stdexcept>
#include <string_view>

namespace buildcfg {

// Thrown when a call into Python has already set the exception.
struct PythonError {};

struct Release {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};
using Owned = std::unique_ptr<PyObject, Release>;

inline Owned own(PyObject* object) {
  if (object == nullptr) throw PythonError{};
  return Owned(object);
}

inline void succeed(int status) {
  if (status == 0) throw PythonError{};
}

inline std::string_view bytes_of(PyObject* object) {
  char* data = nullptr;
  Py_ssize_t size = 0;
  if (PyBytes_AsStringAndSize(object, &data, &size) != 0) throw PythonError{};
  return {data, static_cast<size_t>(size)};
}

// As `as_text` in host.py.
inline PyObject* text(std::string_view bytes) {
  const char* start = bytes.empty() ? "" : bytes.data();
  const auto size = static_cast<Py_ssize_t>(bytes.size());
#ifdef _WIN32
  return PyUnicode_DecodeUTF8(start, size, "surrogateescape");
#else
  return PyUnicode_DecodeFSDefaultAndSize(start, size);
#endif
}

class List {
 public:
  void add(PyObject* item) {
    if (PyList_Append(list_.get(), own(item).get()) != 0) throw PythonError{};
  }
  PyObject* release() { return list_.release(); }

 private:
  Owned list_ = own(PyList_New(0));
};

// Wraps a function so that no C++ exception reaches the interpreter.
template <PyObject* (*Function)(PyObject*)>
PyObject* guarded(PyObject* /*module*/, PyObject* arguments) {
  try {
    return Function(arguments);
  } catch (const PythonError&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  } catch (const std::exception& problem) {
    PyErr_SetString(PyExc_ValueError, problem.what());
    return nullptr;
  }
}

// Python holds a T through a capsule named T::kName.
template <typename T>
T& unwrap(PyObject* capsule) {
  void* pointer = PyCapsule_GetPointer(capsule, T::kName);
  if (pointer == nullptr) throw PythonError{};
  return *static_cast<T*>(pointer);
}

template <typename T>
PyObject* wrap(T* value) {
  PyObject* capsule = PyCapsule_New(value, T::kName, [](PyObject* dying) {
    delete static_cast<T*>(PyCapsule_GetPointer(dying, T::kName));
  });
  if (capsule == nullptr) delete value;
  return capsule;
}

class Buffer {
 public:
  explicit Buffer(PyObject* object) {
    if (PyObject_GetBuffer(object, &view_, PyBUF_SIMPLE) != 0) throw PythonError{};
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view_); }

  void* address() const { return view_.buf; }
  std::string_view bytes() const {
    return {static_cast<const char*>(view_.buf), static_cast<size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

}  // namespace buildcfg
