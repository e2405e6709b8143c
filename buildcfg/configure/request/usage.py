"""The text of `configure --help`."""

from buildcfg.configure.request.catalogue import CUDA
from buildcfg.configure.request.profiles import profile_paths
from buildcfg.configure.request.project import Project, ProjectKind
from buildcfg.configure.request.settings import FLAG_VARIABLES, PROGRAM_VARIABLES

_TEXT = """\
usage: configure [FLAG]... [VARIABLE=VALUE]...

Finds a compiler and libraries that work together, and writes a Makefile in this folder.

dependencies:
  --with-X[=DIR]            require X, from DIR if given (also --X=yes)
  --without-X               do not use X (also --X=no); with neither, X is used if it works
{dependencies}\
  --add DIR                 search there too; may be repeated
  --install-missing         install missing required packages with apt
{particular}
what is installed already:
  --match=FILE|PACKAGE      build so as to load beside that library, program or Python package;
                            may be repeated
  --python=EXE              the interpreter for --match and `make wheel` (python3)
  --with-torch              --match=torch, with torch's include and library flags

build:
  --prefix=DIR              install there (/usr/local); also --bindir, --libdir and so on
  --with-buildtype=TYPE     release (the default), debug or noopt
  --toolchain=PROFILE       take flags from a file, or from a profile below; may be repeated
                            (also --profile)
  --host=TRIPLE             cross compile, as in --host=aarch64-linux-gnu or x86_64-w64-mingw32
  --with-emulator=COMMAND   runs cross-compiled tests (qemu-user or Wine)
  --with-ccache[=PATH]      cache compilations; likewise --with-sccache
  --with-code-coverage      instrument for gcov
  --srcdir=DIR              the folder with the project's meson.build or CMakeLists.txt
  --build-system=NAME       meson or cmake, if it has both (meson)
  --with-build-top=DIR      write the Makefile there instead of here
  -DNAME=VALUE              set one of the project's Meson or CMake options
  -q, --quiet               print only repairs, warnings and errors

variables, as arguments or from the environment:
  {programs}
  {flags}

profiles: {profiles}

exit status: 0 configured, 1 the request is impossible, 2 bad usage"""


def usage(project: Project) -> str:
    catalogue = project.catalogue
    dependencies = []
    for name, dependency in project.dependencies.items():
        meaning = "required" if dependency.required else "optional"
        if project.kind is not ProjectKind.DECLARED:
            meaning = "if the project looks for it"
        if alternatives := catalogue.alternatives(name):
            meaning += f"; X may also be {' or '.join(alternatives)}"
        dependencies.append((f"  X = {name}", meaning))
    particular = []
    for flag in catalogue.variant_flags:
        if catalogue.dependency_of(flag.provider) in project.dependencies:
            *others, last = flag.choices
            particular.append((f"--with-{flag.shorthand}[=DIR]", flag.shorthand_help))
            particular.append((f"--{flag.key}=KIND", f"{', '.join(others)} or {last}"))
    if CUDA in project.dependencies:
        particular.append(("--cuda-arch=LIST", "GPU architectures, such as 75,86, or native"))
        particular.append(("--cuda-version=RELEASE", "take only such a toolkit, as in 12 or 12.4"))
    for option in project.options.values():
        default = "yes" if option.default else "no"
        particular.append((f"--{option.name}=yes|no", f"{option.help} ({default})".strip()))
    return _TEXT.format(
        dependencies=_rows(dependencies),
        particular=_rows(particular),
        programs=" ".join(PROGRAM_VARIABLES),
        flags=" ".join(FLAG_VARIABLES),
        profiles=" ".join(profile_paths(project.folder)),
    )


def _rows(rows: list[tuple[str, str]]) -> str:
    return "".join(f"  {flag:25} {meaning}\n" for flag, meaning in rows)
