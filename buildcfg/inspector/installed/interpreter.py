"""What is known of a Python interpreter: where it looks for modules, and which it accepts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from buildcfg.base.paths import slashed, under

if TYPE_CHECKING:
    from buildcfg.inspector.installed.redirects import Redirect


class Interpreter(NamedTuple):
    executable: str
    version: tuple[int, ...]
    path: tuple[str, ...]  # sys.path, made absolute
    suffixes: tuple[str, ...]  # of extension modules, the preferred first
    built_in: frozenset[str]
    base_prefix: str
    dlopen_flags: int
    prefix: str
    standard_library: tuple[str, ...]  # its folders on sys.path
    markers: Mapping[str, str]  # the variables of PEP 508
    redirects: tuple["Redirect", ...]  # the import hooks that we know, in the order they are asked
    hooks: Mapping[str, str]  # the .pth lines that run other code, each with its file
    # These two are for Windows, where a venv's python.exe only starts that of its base.
    base_executable: str | None = None  # None: it is the executable, or cannot be seen from here
    dll_folders: tuple[str, ...] = ()  # those that it adds to the search by itself
    unseen_release: str | None = None  # as in python311.dll, if its base cannot be seen

    @property
    def is_for_windows(self) -> bool:
        return self.markers.get("sys_platform") == "win32"

    @property
    def program(self) -> str:
        """The file that its process is made from."""
        return self.base_executable or self.executable

    @property
    def release(self) -> str:
        return ".".join(map(str, self.version[:2]))

    def is_standard(self, path: str) -> bool:
        """Whether the file belongs to the standard library."""
        is_inside = path.startswith(tuple(map(under, self.standard_library)))
        return is_inside and "-packages/" not in slashed(path)

    @property
    def package_folders(self) -> tuple[str, ...]:
        return tuple(folder for folder in self.path if folder not in self.standard_library)
