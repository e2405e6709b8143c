python = import('python').find_installation(pure: false)
package_folder = python.get_install_dir() / 'buildcfg'
native_folders = [
  'base/native',
  'binaries/elf/native',
  'binaries/names/native',
  'inspector/inputs/source/native',
  'inspector/startup/native',
  'watch/native',
]

install_subdir(
  '.',
  install_dir: package_folder,
  install_tag: 'python-runtime',
  exclude_directories: ['__pycache__', native_folders],
)
install_subdir(
  '../toolchains',
  install_dir: package_folder,
  install_tag: 'python-runtime',
  exclude_files: ['one-bit-sgd.toml'],  # dlcore's own
)

foreach folder : native_folders
  subdir(folder)
endforeach
