"""Windows files are built with MinGW or with clang for the MSVC target. Wine says what is true."""

import fcntl
import os
import shlex
import subprocess
from pathlib import Path

from workspace import Workspace

MINGW = "x86_64-w64-mingw32-gcc-posix"
MINGW_CXX = "x86_64-w64-mingw32-g++-posix"
MINGW_32 = "i686-w64-mingw32-gcc-posix"
# There are no headers or libraries for it: see `import_library`, and link with -noentry or -entry.
MSVC = "clang --target=x86_64-pc-windows-msvc -nostdlib -fuse-ld=lld"
MSVC_CXX = (
    "clang++ --target=x86_64-pc-windows-msvc -nostdlib -fuse-ld=lld -fno-exceptions -fno-rtti"
)

HOST = r"""
#include <stdio.h>
#include <windows.h>

/* Loads each DLL named, by its full path if it has a folder, and runs its `probe`. */
int main(int count, char** words) {
  for (char** word = words + 1; *word; ++word) {
    char path[1024];
    GetFullPathNameA(*word, sizeof path, path, NULL);
    HMODULE dll = LoadLibraryA(strchr(*word, '/') ? path : *word);
    if (!dll) return fprintf(stderr, "%s: error %lu\n", *word, GetLastError()), 1;
    int (*probe)(void) = (int (*)(void))GetProcAddress(dll, "probe");
    if (probe && probe()) return fputs("wrong result\n", stderr), 3;
  }
}
"""

# Wine has its own Visual C++ runtime, which would hide that Windows has none.
_OVERRIDES = (
    "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=;ucrtbase=b;"
    "vcruntime140,vcruntime140_1,vcomp140,concrt140,msvcp140,msvcp140_1,msvcp140_2,"
    "msvcp140_atomic_wait=n"
)
_SERVER_SECONDS = 20  # it stays so long after its last program, which saves a second on the next


def wine_variables(prefix=None):
    """Makes the prefix if need be. It takes a quarter of a minute, so later runs keep it."""
    prefix = Path(
        prefix or os.environ.get("WINEPREFIX") or Path(__file__).parents[2] / "build/wine"
    )
    variables = {
        "WINEPREFIX": str(prefix),
        "DISPLAY": "",
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": _OVERRIDES,
    }
    quietly = {"env": os.environ | variables, "stdin": subprocess.DEVNULL}
    quietly |= {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    prefix.mkdir(parents=True, exist_ok=True)
    with open(prefix / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # It fails if one is running. The services that a first program starts keep its output open.
        if subprocess.run(["wineserver", f"-p{_SERVER_SECONDS}"], **quietly).returncode == 0:
            subprocess.run(["wine", "winecfg", "-v", "win10"], **quietly, check=True)
    return variables | {"WINEDEBUG": "-all,err+module,warn+module"}


class WindowsWorkspace(Workspace):
    def program(self, path, source, flags="", compiler=MINGW):
        name = f"sources/{path.replace('/', '_')}.{'cc' if '++' in compiler else 'c'}"
        self.write(name, source)
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        self.sh(f"{compiler} -w -I. '{name}' -o '{path}' -L. {flags}")

    def library(self, path, source, flags="", compiler=MINGW):
        self.program(path, source, f"-shared {flags}", compiler)

    def host(self, path="host.exe", flags=""):
        self.program(path, HOST, flags)

    def import_library(self, dll, *exports):
        """For a DLL that need not exist. `exports` are lines of a .def file. Gives its path."""
        stem = dll.rpartition(".")[0]
        self.write(f"sources/{stem}.def", "\n".join(["EXPORTS", *exports]))
        self.sh(f"llvm-dlltool -m i386:x86-64 -D '{dll}' -d 'sources/{stem}.def' -l '{stem}.lib'")
        return f"{stem}.lib"

    def stub_dll(self, path, *exports, needs=()):
        """Its functions do nothing. `needs` are pairs of a DLL and a name to import from it."""
        source = "".join(f"__declspec(dllexport) void {name}(void) {{}}" for name in exports)
        libraries = [self.import_library(name, symbol) for name, symbol in needs]
        flags = "".join(f",-include:__imp_{symbol}" for _, symbol in needs)
        self.library(
            path, source, f"-Wl,-noentry,-implib:unused.a{flags} {' '.join(libraries)}", MSVC
        )

    def fake_python(self, folder):
        """A program that imports python311.dll, in a real installation's layout."""
        self.stub_dll(f"{folder}/python311.dll", "Py_Main")
        flags = (
            f"-Wl,-entry:start,-subsystem:console {self.import_library('python311.dll', 'Py_Main')}"
        )
        source = "void Py_Main(void); void start(void) { Py_Main(); }"
        self.program(f"{folder}/python.exe", source, flags, MSVC)
        for module in ("os", "ctypes", "pathlib", "glob"):
            self.write(f"{folder}/Lib/{module}.py", "def __getattr__(name): return globals()[name]")

    def copy_mingw_runtime(self, folder="."):
        for name in ("libstdc++-6", "libgcc_s_seh-1", "libwinpthread-1"):
            self.sh(f'cp "$({MINGW_CXX} -print-file-name={name}.dll)" {shlex.quote(folder)}')

    def wine(self, command, path=(), **env):
        """`path`: folders of this one, for PATH. Of the loader's warnings, only failures stay."""
        folders = ";".join(f"Z:{self.folder / folder}" for folder in path)
        done = self.run(f"wine {command} </dev/null", **wine_variables(), WINEPATH=folders, **env)
        lines = done.stdout.splitlines()
        kept = (line for line in lines if "warn:module" not in line or "No implementation" in line)
        done.stdout = "\n".join(kept)
        return done

    def wine_runs(self, command, path=(), **env):
        done = self.wine(command, path, **env)
        assert done.returncode == 0, done.stdout
        assert "No implementation" not in done.stdout
        return done.stdout

    def wine_fails(self, command, message="", path=(), **env):
        done = self.wine(command, path, **env)
        assert done.returncode != 0, done.stdout
        assert message in done.stdout, done.stdout
