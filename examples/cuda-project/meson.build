project('saxpy', 'cpp', 'cuda', meson_version: '>=1.4')

cuda = dependency('buildcfg-cuda', method: 'pkg-config')
blas = dependency('buildcfg-blas', method: 'pkg-config')
lzma = dependency('buildcfg-lzma', method: 'pkg-config', required: false)

saxpy = executable(
  'saxpy',
  'main.cc',
  'saxpy.cu',
  cpp_args: lzma.found() ? ['-DHAVE_LZMA'] : [],
  dependencies: [cuda, blas, lzma],
  install: true,
)
test('the kernel agrees with BLAS', saxpy)
