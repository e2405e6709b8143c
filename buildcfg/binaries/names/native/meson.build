# Only the static libsupc++ has the demangler's interruptible form, and not every system ships it.
supcxx = on_windows ? [] : ['-l:libsupc++.a', '-Wl,--exclude-libs,ALL']
interruptible = meson.get_compiler('cpp').links(
  '''extern "C" int __gcclibcxx_demangle_callback(const char*, void*, void*);
     int use() { return __gcclibcxx_demangle_callback("", nullptr, nullptr); }''',
  args: ['-fPIC', '-shared', '-Wl,--no-undefined', supcxx, static_runtimes],
  name: 'interruptible demangler',
)
python.extension_module(
  '_demangle',
  'demangle.cc',
  cpp_args: interruptible ? ['-DHAVE_DEMANGLE_CALLBACK'] : [],
  link_args: interruptible ? supcxx : [],
  limited_api: '3.11',
  install: true,
  subdir: 'buildcfg/binaries/names',
)
