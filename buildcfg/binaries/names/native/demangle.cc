// buildcfg.binaries.names._demangle: the C++ runtime's demangler, with a bound on its output.
//
// A mangled name may refer back to its own parts, so 300 characters can stand for terabytes.
#include "../../../base/native/python_support.h"
// Python.h must come first.
#include <cxxabi.h>

#include <csetjmp>
#include <cstdlib>
#include <cstring>

#ifdef HAVE_DEMANGLE_CALLBACK
// NOLINTNEXTLINE(bugprone-reserved-identifier): libsupc++ fixes this name.
extern "C" int __gcclibcxx_demangle_callback(const char*, void (*)(const char*, size_t, void*),
                                             void*);
#endif

namespace {

#ifdef HAVE_DEMANGLE_CALLBACK

struct Output {
  char text[1 << 16];
  size_t size;
  std::jmp_buf too_long;
};

void append(const char* piece, size_t size, void* opaque) {
  auto* output = static_cast<Output*>(opaque);
  // This form of the demangler keeps all its state on the stack, so leaving it loses nothing.
  if (size > sizeof(output->text) - output->size) std::longjmp(output->too_long, 1);
  std::memcpy(output->text + output->size, piece, size);
  output->size += size;
}

PyObject* readable(const char* mangled) {
  Output output;
  output.size = 0;
  if (setjmp(output.too_long) != 0) Py_RETURN_NONE;
  if (__gcclibcxx_demangle_callback(mangled, append, &output) != 0) Py_RETURN_NONE;
  return buildcfg::text({output.text, output.size});
}

#else

// Without a way to stop the demangler, refuse names with enough back-references to explode.
PyObject* readable(const char* mangled) {
  constexpr int kMostBackReferences = 30;
  int references = 0;
  for (const char* at = mangled; (at = std::strpbrk(at, "ST")) != nullptr; ++at) {
    if (at[1 + std::strspn(at + 1, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")] == '_') ++references;
  }
  if (references > kMostBackReferences) Py_RETURN_NONE;
  char* text = abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr);
  if (text == nullptr) Py_RETURN_NONE;
  PyObject* result = buildcfg::text(text);
  std::free(text);
  return result;
}

#endif

PyObject* demangle(PyObject* /*module*/, PyObject* name) {
  const char* mangled = PyBytes_AsString(name);
  return mangled == nullptr ? nullptr : readable(mangled);
}

PyMethodDef methods[] = {{"demangle", demangle, METH_O, nullptr}, {nullptr, nullptr, 0, nullptr}};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_demangle", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python fixes this name.
PyMODINIT_FUNC PyInit__demangle() { return PyModuleDef_Init(&definition); }
