python.extension_module(
  '_outline',
  ['module.cc', 'tokens.cc'],
  limited_api: '3.11',
  install: true,
  subdir: 'buildcfg/inspector/inputs/source',
)
