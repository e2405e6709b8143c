on_windows = host_machine.system() == 'windows'
if meson.get_compiler('cpp').get_define('__GNUC__') == ''
  error(
    'buildcfg needs 128-bit integers and the Itanium demangler, which MSVC lacks: install a',
    'wheel, or put MinGW-w64\'s g++ on PATH and set CXX=g++',
  )
endif
# Python does not look on PATH for an extension's DLLs, so MinGW's own are linked in.
static_runtimes = on_windows ? ['-static'] : []
add_project_link_arguments(static_runtimes, language: 'cpp')

python = import('python').find_installation(pure: false)
package_folder = python.get_install_dir() / 'buildcfg'
native_folders = [
  'base/native',
  'binaries/dwarf/native',
  'binaries/elf/native',
  'binaries/names/native',
  'inspector/inputs/source/native',
  'inspector/startup/native',
]
linux_folders = ['watch/native']

install_subdir(
  '.',
  install_dir: package_folder,
  install_tag: 'python-runtime',
  exclude_directories: ['__pycache__', native_folders, linux_folders],
)
install_subdir(
  '../toolchains',
  install_dir: package_folder,
  install_tag: 'python-runtime',
  exclude_files: ['one-bit-sgd.toml'],  # dlcore's own
)

foreach folder : native_folders + (on_windows ? [] : linux_folders)
  subdir(folder)
endforeach
