// The machine as the Python type Emulator. _interpreter.pyi documents it.
#include <Python.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <memory>
#include <new>

#include "../../../base/native/python_support.h"
#include "survey.h"

namespace startup {
namespace {

using buildcfg::own;
using buildcfg::Owned;
using buildcfg::PythonError;
using buildcfg::succeed;

constexpr u64 kLargestRead = 64 * kMegabyte;

PyObject* stop_type = nullptr;

u64 to_word(PyObject* number) {
  const u64 word = PyLong_AsUnsignedLongLongMask(number);
  succeed(!PyErr_Occurred());
  return word;
}

// Python's format "K" takes this type, which is not u64 on Linux.
using Word = unsigned long long;

template <class Items, class Convert>
PyObject* to_list(const Items& items, Convert convert) {
  buildcfg::List list;
  for (const auto& item : items) list.add(convert(item));
  return list.release();
}

// The machine, with the Python objects that it depends on.
class Guest : public Host {
 public:
  Guest(const Cpu& processor, u64 memory_limit) : machine(*this, processor, memory_limit) {}

  Binding bind(u32 image, u32 symbol, u32 type) override {
    const u64 key = u64{image} << 44 | u64{type & 0xFFF} << 32 | symbol;
    const auto known = bindings_.find(key);
    if (known != bindings_.end()) return known->second;
    const Owned answer = own(PyObject_CallMethod(host(), "bind", "III", image, symbol, type));
    Word address = 0, size = 0;
    int indirect = 0;
    succeed(PyArg_ParseTuple(answer.get(), "KKp", &address, &size, &indirect));
    return bindings_[key] = Binding{address, size, indirect != 0};
  }

  u64 call_model(u64 model) override {
    std::array<u64, 6> arguments{};
    for (unsigned n = 0; n < arguments.size(); ++n) arguments[n] = argument(machine, n);
    return ask("call_model", model, arguments);
  }

  u64 system_call(u64 number, const std::array<u64, 6>& arguments) override {
    return ask("system_call", number, arguments);
  }

  std::array<u32, 4> cpuid(u32 leaf, u32 subleaf) override {
    const Owned answer = own(PyObject_CallMethod(host(), "cpuid", "II", leaf, subleaf));
    std::array<u32, 4> words{};
    succeed(PyArg_ParseTuple(answer.get(), "IIII", &words[0], &words[1], &words[2], &words[3]));
    return words;
  }

  void pause() override { PyEval_RestoreThread(PyEval_SaveThread()); }

  Machine machine;
  Owned weak_host;  // the host owns the machine, so a strong reference would be a cycle
  std::deque<buildcfg::Buffer> files;

 private:
  // Borrowed: only the host's own methods reach the machine, so it outlives the call.
  PyObject* host() const { return own(PyObject_CallNoArgs(weak_host.get())).get(); }

  u64 ask(const char* method, Word which, const std::array<u64, 6>& arguments) {
    std::array<Word, 6> a{};
    std::copy(arguments.begin(), arguments.end(), a.begin());
    return to_word(own(PyObject_CallMethod(host(), method, "K(KKKKKK)", which, a[0], a[1], a[2],
                                           a[3], a[4], a[5]))
                       .get());
  }

  std::unordered_map<u64, Binding> bindings_;
};

struct MachineObject {
  PyObject head;
  Guest* guest;
};

template <class... Targets>
void parse(PyObject* arguments, const char* format, Targets*... targets) {
  succeed(PyArg_ParseTuple(arguments, format, targets...));
}

template <class Visit>
void for_each_item(PyObject* tuple, Visit visit) {
  const Py_ssize_t count = PyTuple_Size(tuple);
  succeed(count >= 0);
  for (Py_ssize_t n = 0; n < count; ++n) visit(PyTuple_GetItem(tuple, n));
}

PyObject* none() { return Py_BuildValue(""); }
PyObject* number(u64 value) { return PyLong_FromUnsignedLongLong(value); }
PyObject* bytes(const std::string& text) {
  return PyBytes_FromStringAndSize(text.data(), static_cast<Py_ssize_t>(text.size()));
}

Image image_of(Guest& guest, PyObject* data, u64 base, PyObject* segments) {
  Image image;
  for_each_item(segments, [&](PyObject* segment) {
    std::array<Word, 4> s{};
    int writable = 0;
    parse(segment, "KKKKp", &s[0], &s[1], &s[2], &s[3], &writable);
    image.segments.push_back({s[0], s[1], s[2], s[3], writable != 0});
  });
  const buildcfg::Buffer& file = guest.files.emplace_back(data);
  image.file = static_cast<const u8*>(file.address());
  image.file_size = file.bytes().size();
  image.base = base;
  return image;
}

PyObject* map_file(Guest& guest, PyObject* arguments) {
  PyObject *data = nullptr, *segments = nullptr;
  Word base = 0, block = 0;
  std::array<Word, 6> t{};
  int relocates_text = 0;
  parse(arguments, "OKO(KK)(KK)(KK)pK", &data, &base, &segments, &t[0], &t[1], &t[2], &t[3], &t[4],
        &t[5], &relocates_text, &block);
  Image image = image_of(guest, data, base, segments);
  image.rela = {t[0], t[1]};
  image.plt_rela = {t[2], t[3]};
  image.relr = {t[4], t[5]};
  image.relocates_text = relocates_text != 0;
  image.thread_local_block = block;
  guest.machine.images.add(std::move(image));
  return none();
}

PyObject* map_pe_file(Guest& guest, PyObject* arguments) {
  PyObject *data = nullptr, *segments = nullptr, *slots = nullptr;
  Word base = 0, preferred_base = 0, address = 0, size = 0;
  parse(arguments, "OKOK(KK)O", &data, &base, &segments, &preferred_base, &address, &size, &slots);
  Image image = image_of(guest, data, base, segments);
  image.preferred_base = preferred_base;
  image.base_relocations = {address, size};
  for_each_item(slots, [&](PyObject* span) {
    parse(span, "KK", &address, &size);
    image.import_slots.push_back({address, size});
  });
  guest.machine.images.add(std::move(image));
  return none();
}

PyObject* make_writable(Guest& guest, PyObject* arguments) {
  Word address = 0;
  parse(arguments, "K", &address);
  guest.machine.memory.make_writable(address);
  return none();
}

PyObject* replace_natively(Guest& guest, PyObject* arguments) {
  Word address = 0, constant = 0;
  const char* name = nullptr;
  parse(arguments, "Ks|K", &address, &name, &constant);
  const Handler handler = libc_handler(name);
  if (handler == nullptr) return PyErr_Format(PyExc_KeyError, "%s", name);
  guest.machine.replace(address, handler, constant);
  return none();
}

PyObject* replace_by_model(Guest& guest, PyObject* arguments) {
  Word address = 0, model = 0;
  parse(arguments, "KK", &address, &model);
  guest.machine.replace(address, nullptr, model);
  return none();
}

PyObject* begin(Guest& guest, PyObject* arguments) {
  Machine& machine = guest.machine;
  Word steps = 0;
  parse(arguments, "KI", &steps, &machine.heap.owner);
  machine.step_limit = machine.steps + steps;
  machine.match_count = 0;
  machine.strings = {};
  return none();
}

PyObject* extend(Guest& guest, PyObject* arguments) {
  Word steps = 0;
  parse(arguments, "K", &steps);
  guest.machine.step_limit += steps;
  return none();
}

PyObject* call(Guest& guest, PyObject* arguments) {
  Word function = 0;
  PyObject* tuple = nullptr;
  parse(arguments, "KO", &function, &tuple);
  std::vector<u64> words;
  for_each_item(tuple, [&](PyObject* word) { words.push_back(to_word(word)); });
  return number(guest.machine.call(function, words));
}

PyObject* refuse_vex(Guest& guest, PyObject*) {
  guest.machine.accepts_vex = false;
  return none();
}

PyObject* commit(Guest& guest, PyObject*) {
  guest.machine.memory.commit();
  guest.machine.heap.commit();
  return none();
}

PyObject* roll_back(Guest& guest, PyObject*) {
  guest.machine.memory.roll_back();
  guest.machine.heap.roll_back();
  return none();
}

PyObject* read(Guest& guest, PyObject* arguments) {
  Word address = 0, size = 0;
  parse(arguments, "KK", &address, &size);
  if (size > kLargestRead) throw Stop{kMemoryLimit, address};
  std::string data(size, '\0');
  guest.machine.memory.read(address, data.data(), size);
  return bytes(data);
}

PyObject* read_string(Guest& guest, PyObject* arguments) {
  Word address = 0, limit = 0;
  parse(arguments, "KK", &address, &limit);
  return bytes(guest.machine.memory.string(address, limit));
}

PyObject* write(Guest& guest, PyObject* arguments) {
  Word address = 0;
  PyObject* data = nullptr;
  parse(arguments, "KS", &address, &data);
  guest.machine.memory.write(address, PyBytes_AsString(data), PyBytes_Size(data));
  return none();
}

PyObject* allocate(Guest& guest, PyObject* arguments) {
  Word size = 0, alignment = 0;
  parse(arguments, "KK", &size, &alignment);
  return number(guest.machine.heap.allocate(size, alignment));
}

PyObject* heap_owner(Guest& guest, PyObject* arguments) {
  Word address = 0;
  parse(arguments, "K", &address);
  return number(guest.machine.heap.owner_of(address));
}

PyObject* block_size(Guest& guest, PyObject* arguments) {
  Word address = 0;
  parse(arguments, "K", &address);
  return number(guest.machine.heap.usable_size(address));
}

PyObject* steps(Guest& guest, PyObject*) { return number(guest.machine.steps); }
PyObject* releases(Guest& guest, PyObject*) { return number(guest.machine.heap.releases); }
PyObject* stopped_at(Guest& guest, PyObject*) { return number(guest.machine.at_last_stop.pc); }

PyObject* caller(Guest& guest, PyObject*) {
  return number(guest.machine.processor.return_address(guest.machine));
}

PyObject* nth_argument(Guest& guest, PyObject* arguments) {
  unsigned n = 0;
  parse(arguments, "I", &n);
  return number(argument(guest.machine, n));
}

PyObject* registers(Guest& guest, PyObject*) { return bytes(save_registers(guest.machine.cpu)); }

PyObject* registers_at_stop(Guest& guest, PyObject*) {
  return bytes(save_registers(guest.machine.at_last_stop));
}

PyObject* set_registers(Guest& guest, PyObject* arguments) {
  PyObject* data = nullptr;
  parse(arguments, "S", &data);
  const std::string saved(PyBytes_AsString(data), PyBytes_Size(data));
  if (restore_registers(guest.machine.cpu, saved)) return none();
  return PyErr_Format(PyExc_ValueError, "these are not saved registers");
}

PyObject* charge(Guest& guest, PyObject* arguments) {
  Word size = 0;
  parse(arguments, "K", &size);
  guest.machine.charge(size);
  return none();
}

PyObject* matches(Guest& guest, PyObject*) {
  const Machine& machine = guest.machine;
  std::vector<const Match*> latest;
  for (u64 n = machine.match_count; n > 0 && latest.size() < machine.matches.size(); --n) {
    latest.push_back(&machine.matches[(n - 1) % machine.matches.size()]);
  }
  return to_list(latest, [](const Match* match) {
    return Py_BuildValue("NKKK", bytes({match->text.data(), match->size}), Word{match->left},
                         Word{match->right}, Word{match->step});
  });
}

PyObject* strings(Guest& guest, PyObject*) { return to_list(guest.machine.strings, bytes); }

PyObject* trace(Guest& guest, PyObject* arguments) {
  int on = 0;
  parse(arguments, "p", &on);
  PyObject* uses = to_list(guest.machine.memory.traced(), [](const auto& use) {
    return Py_BuildValue("KN", Word{use.first}, PyBool_FromLong(use.second & kWritten));
  });
  guest.machine.memory.trace(on != 0);
  return uses;
}

PyObject* survey_code(Guest& guest, PyObject* arguments) {
  Word function = 0, start = 0, end = 0, limit = 0;
  int depth = 0;
  parse(arguments, "KKKiK", &function, &start, &end, &depth, &limit);
  const Survey found = survey(guest.machine, function, start, end, depth, limit);
  const Owned functions = own(to_list(found.functions, number));
  const Owned strings = own(to_list(found.strings, bytes));
  return PyTuple_Pack(2, functions.get(), strings.get());
}

PyObject* mentions(Guest& guest, PyObject* arguments) {
  Word start = 0, end = 0, low = 0, high = 0;
  parse(arguments, "KKKK", &start, &end, &low, &high);
  std::vector<u64> found;
  if (start < end && low < high) {
    Machine& machine = guest.machine;
    machine.processor.reader(machine)->find_mentions({start, end - start}, {low, high - low},
                                                     found);
  }
  return to_list(found, number);
}

PyObject* operands(Guest& guest, PyObject* arguments) {
  Word start = 0, end = 0;
  parse(arguments, "KK", &start, &end);
  return to_list(list_operands(guest.machine, start, end), [](const Operand& operand) {
    return Py_BuildValue("KKi", Word{operand.next}, Word{operand.target},
                         static_cast<int>(operand.kind));
  });
}

// The one place where C++ exceptions become Python's.
template <class Body>
PyObject* guarded(Body body) {
  try {
    return body();
  } catch (const Stop& stop) {
    const Owned details(Py_BuildValue("sK", stop.reason, Word{stop.address}));
    if (details) PyErr_SetObject(stop_type, details.get());
    return nullptr;
  } catch (const PythonError&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

template <PyObject* (*function)(Guest&, PyObject*)>
constexpr PyMethodDef method(const char* name) noexcept {
  const PyCFunction entry = [](PyObject* self, PyObject* arguments) {
    Guest& guest = *reinterpret_cast<MachineObject*>(self)->guest;
    return guarded([&] { return function(guest, arguments); });
  };
  return {name, entry, METH_VARARGS, nullptr};
}

PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject*) {
  return guarded([&] {
    PyObject* host = nullptr;
    Word memory_limit = 0;
    const char* name = nullptr;
    parse(arguments, "OsK", &host, &name, &memory_limit);
    const Cpu* processor = std::string_view(name) == "AAPCS64" ? &aarch64::cpu() : x86_cpu(name);
    if (processor == nullptr) return PyErr_Format(PyExc_KeyError, "%s", name);
    auto guest = std::make_unique<Guest>(*processor, memory_limit);
    guest->weak_host = own(PyWeakref_NewRef(host, nullptr));
    Owned self = own(PyType_GenericAlloc(type, 0));
    reinterpret_cast<MachineObject*>(self.get())->guest = guest.release();
    return self.release();
  });
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  delete reinterpret_cast<MachineObject*>(self)->guest;
  PyObject_Free(self);
  Py_DecRef(reinterpret_cast<PyObject*>(type));
}

PyMethodDef methods[] = {
    method<map_file>("map_file"),
    method<map_pe_file>("map_pe_file"),
    method<make_writable>("make_writable"),
    method<replace_natively>("replace_natively"),
    method<replace_by_model>("replace_by_model"),
    method<begin>("begin"),
    method<extend>("extend"),
    method<call>("call"),
    method<refuse_vex>("refuse_vex"),
    method<commit>("commit"),
    method<roll_back>("roll_back"),
    method<read>("read"),
    method<read_string>("read_string"),
    method<write>("write"),
    method<allocate>("allocate"),
    method<heap_owner>("heap_owner"),
    method<block_size>("block_size"),
    method<steps>("steps"),
    method<releases>("releases"),
    method<stopped_at>("stopped_at"),
    method<caller>("caller"),
    method<nth_argument>("argument"),
    method<registers>("registers"),
    method<registers_at_stop>("registers_at_stop"),
    method<set_registers>("set_registers"),
    method<charge>("charge"),
    method<matches>("matches"),
    method<strings>("strings"),
    method<mentions>("mentions"),
    method<operands>("operands"),
    method<trace>("trace"),
    method<survey_code>("survey"),
    {},
};

PyObject* real_cpuid(PyObject*, PyObject* arguments) {
  return guarded([&] {
    unsigned leaf = 0, subleaf = 0;
    parse(arguments, "II", &leaf, &subleaf);
    std::array<unsigned, 4> words{};
#ifdef __x86_64__
    __get_cpuid_count(leaf, subleaf, &words[0], &words[1], &words[2], &words[3]);
#endif
    return Py_BuildValue("IIII", words[0], words[1], words[2], words[3]);
  });
}

PyMethodDef functions[] = {{"real_cpuid", real_cpuid, METH_VARARGS, nullptr}, {}};

PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(create)},
                       {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                       {Py_tp_methods, methods},
                       {}};
PyType_Spec specification = {"buildcfg.inspector.startup._interpreter.Emulator",
                             sizeof(MachineObject), 0, Py_TPFLAGS_DEFAULT, slots};
PyModuleDef definition = {PyModuleDef_HEAD_INIT,
                          "_interpreter",
                          nullptr,
                          -1,
                          functions,
                          nullptr,
                          nullptr,
                          nullptr,
                          nullptr};

PyObject* create_module() {
  Owned module = own(PyModule_Create(&definition));
  const auto add = [&](const char* name, PyObject* value) {
    succeed(PyModule_AddObjectRef(module.get(), name, own(value).get()) == 0);
  };
  stop_type = PyErr_NewException("buildcfg.inspector.startup._interpreter.Stop", nullptr, nullptr);
  add("Stop", stop_type);
  add("Emulator", PyType_FromSpec(&specification));
  add("FIRST_IMAGE", number(kFirstImage));
  add("HEAP_START", number(kHeapStart));
  add("THREAD_POINTER", number(kThreadPointer));
  add("THREAD_LOCAL_ROOM", number(kThreadLocalRoom));
  add("STACK_TOP", number(kStackTop));
  add("RETURN_TO_HOST", number(kReturnToHost));
  return module.release();
}

}  // namespace
}  // namespace startup

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python derives the name from the module's
PyMODINIT_FUNC PyInit__interpreter() { return startup::guarded(startup::create_module); }
