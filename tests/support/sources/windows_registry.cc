// A registry for a DLL. KEEPS picks the container, and FAILS what a repeated key does.
#include <windows.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <unordered_map>

inline bool in_map(const char* key) {
  static std::map<std::string, int> keys;
  return !keys.emplace(key, 1).second;
}

inline bool in_locked_hash_map(const char* key) {
  static thread_local std::string scratch = "in use";
  static std::unordered_map<std::string, int> keys;
#ifdef _GLIBCXX_HAS_GTHREADS
  static std::mutex mutex;
  static std::once_flag once;
  std::call_once(once, [] { keys.reserve(100); });
  const std::lock_guard<std::mutex> lock(mutex);
#endif
  scratch = key;
  return !keys.emplace(scratch, 1).second;
}

inline bool in_wide_map(const char* key) {
  static std::map<std::wstring, int> keys;
  return !keys.emplace(std::wstring(key, key + std::strlen(key)), 1).second;
}

inline bool in_list(const char* key) {
  struct Node {
    const char* key;
    Node* next;
  };
  static Node* head;
  for (const Node* node = head; node != nullptr; node = node->next) {
    if (std::strcmp(node->key, key) == 0) return true;
  }
  head = new Node{key, head};
  return false;
}

inline void aborts(const char* key) {
  std::fprintf(stderr, "%s:%d: type %s is taken\n", "registry.cc", 12, key);
  std::abort();
}

inline void streams_and_exits(const char* key) {
  std::cerr << "duplicate type " << key << " (" << 1.5 << ")" << std::endl;
  std::exit(2);
}

inline void exits_process(const char* key) {
  char text[99];
  const int size = wsprintfA(text, "'%s' twice\n", key);
  DWORD written = 0;
  WriteFile(GetStdHandle(STD_ERROR_HANDLE), text, size, &written, nullptr);
  ExitProcess(5);
}

inline void throws(const char* key) {
  const std::string text = std::string("Attempted to register type '") + key + "' twice.";
  throw std::logic_error(text);
}

inline void fails_fast(const char*) { asm volatile("int $0x29" : : "c"(7)); }
inline void asserts(const char* key) { assert(key == nullptr); }
inline void crashes(const char*) { *static_cast<volatile int*>(nullptr) = 1; }
inline void only_warns(const char* key) { std::printf("%s is already registered\n", key); }

inline void catches(const char* key) {
  try {
    try {
      throws(key);
    } catch (...) {
      const std::string cleaned_up(99, 'x');
      throw;
    }
  } catch (const std::exception& error) {
    std::puts(error.what());
  }
}

extern "C" __declspec(dllexport) void add_type(const char* key) {
  if (KEEPS(key)) FAILS(key);
}
