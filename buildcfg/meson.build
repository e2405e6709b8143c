python = import('python').find_installation(pure: false)
package_folder = python.get_install_dir() / 'buildcfg'

install_subdir(
  '.',
  install_dir: package_folder,
  install_tag: 'python-runtime',
  exclude_directories: ['__pycache__', 'elf/native', 'names/native', 'startup/native', 'watch/native'],
)
install_subdir(
  '../toolchains',
  install_dir: package_folder,
  install_tag: 'python-runtime',
  exclude_files: ['one-bit-sgd.toml'],  # dlcore's own
)

subdir('elf/native')
subdir('names/native')
subdir('startup/native')
subdir('watch/native')
