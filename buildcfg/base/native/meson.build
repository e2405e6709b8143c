python.extension_module(
  '_stamps',
  ['stamps.cc', on_windows ? 'file_system_windows.cc' : 'file_system_posix.cc'],
  limited_api: '3.11',
  install: true,
  subdir: 'buildcfg/base',
)
