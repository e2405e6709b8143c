// What Microsoft's runtime does for a DLL, for files that clang builds without it.
using Constructor = void (*)();

#pragma section(".CRT$XCA", read)
#pragma section(".CRT$XCZ", read)
__declspec(allocate(".CRT$XCA")) Constructor first_constructor[] = {nullptr};
__declspec(allocate(".CRT$XCZ")) Constructor last_constructor[] = {nullptr};

extern "C" {
#ifdef WITH_UCRT
__declspec(dllimport) void _initterm(Constructor*, Constructor*);
#else
static void _initterm(Constructor* volatile next, Constructor* end) {
  for (; next != end; next = next + 1) {
    if (*next != nullptr) (*next)();
  }
}
#endif

int atexit(void (*)()) { return 0; }
const void* type_info_table[2] asm("??_7type_info@@6B@");

int _DllMainCRTStartup(void*, unsigned reason, void*) {
  if (reason == 1) _initterm(first_constructor, last_constructor);
  return 1;
}
}
