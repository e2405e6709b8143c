python.extension_module(
  '_reader',
  ['attributes.cc', 'file_names.cc', 'index.cc', 'module.cc', 'units.cc'],
  limited_api: '3.11',
  install: true,
  subdir: 'buildcfg/binaries/dwarf',
)
