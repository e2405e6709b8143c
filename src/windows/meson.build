# What Visual Studio needs beside dlcore.dll: an import library, and a property sheet.
definitions = custom_target(
  input: '../include/dlcore.h',
  output: 'dlcore.def',
  command: [find_program('sed'), '-n', '-f', files('exports.sed'), '@INPUT@'],
  capture: true,
)

# LLVM's tool writes the short import members that Microsoft's own does. GNU's writes objects.
custom_target(
  input: definitions,
  output: 'dlcore.lib',
  command: [
    find_program('llvm-dlltool', 'x86_64-w64-mingw32-dlltool'),
    ['-m', 'i386:x86-64', '-d', '@INPUT@', '-l', '@OUTPUT@'],
  ],
  install: true,
  install_dir: get_option('libdir'),
)

# MSBuild reads %XX as that character. This hides what it, or XML, would otherwise act on.
escapes = {
  '%': '%25',
  '$': '%24',
  '@': '%40',
  ';': '%3B',
  '\'': '%27',
  '*': '%2A',
  '?': '%3F',
  '&': '%26',
  '<': '%3C',
  '>': '%3E',
  '/': '\\',
}
prefix = get_option('prefix')
folders = {}
foreach name : ['includedir', 'bindir']
  path = import('fs').relative_to(prefix / get_option(name), prefix / get_option('libdir'))
  foreach character, escaped : escapes
    path = path.replace(character, escaped)
  endforeach
  folders += {name: path}
endforeach
configure_file(
  input: 'dlcore.props.in',
  output: 'dlcore.props',
  configuration: folders,
  install_dir: get_option('libdir'),
)
