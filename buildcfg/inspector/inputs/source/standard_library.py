"""The part of the standard library with which modules ask where they are running."""

import glob
import os
from collections.abc import Callable, Mapping
from typing import Any

from buildcfg.binaries.elf import constants
from buildcfg.inspector.inputs.source.values import GAP, UNKNOWN, as_text, is_known
from buildcfg.inspector.installed.python import Interpreter

_FLAGS = {name: flag for name, flag in vars(constants).items() if name.startswith("RTLD_")}
# These change only how a path is spelt or held.
_SAME_PATH = {"str", "fspath", "abspath", "realpath", "normpath", "resolve", "absolute", "as_posix"}
_ON_TEXT = {
    *("startswith", "endswith", "lower", "upper", "strip", "lstrip", "rstrip"),
    *("split", "rsplit", "partition", "rpartition"),
}
_FILE_TESTS: dict[str, Callable[[str], bool]] = {
    "exists": os.path.exists,
    "isfile": os.path.isfile,
    "is_file": os.path.isfile,
    "isdir": os.path.isdir,
    "is_dir": os.path.isdir,
}


def folder_of(path: object) -> Any:
    return os.path.dirname(path) if isinstance(path, str) and is_known(path) else UNKNOWN


class KnownCalls:
    def __init__(self, python: Interpreter, variables: Mapping[str, str]) -> None:
        self.variables: dict[str, Any] = dict(variables)  # UNKNOWN once a module may have set it
        # The release of a module's package, for one whose own __version__ is computed.
        self.version_of: Callable[[Any], Any] = lambda run: UNKNOWN
        self.constants: dict[str, Any] = {
            "sys.platform": python.markers.get("sys_platform", "linux"),
            "os.name": python.markers.get("os_name", "posix"),
            "os.sep": "/",
            "os.path.sep": "/",
            "os.pardir": "..",
            "typing.TYPE_CHECKING": False,
            "sys.version_info": (*python.version, "final", 0),
            **{
                f"sys.version_info.{part}": number
                for part, number in zip(("major", "minor", "micro"), python.version, strict=False)
            },
            **{
                f"{home}.{name}": flag for home in ("os", "ctypes") for name, flag in _FLAGS.items()
            },
        }
        self._is_for_windows = python.is_for_windows
        if python.is_for_windows:
            self.constants |= dict.fromkeys(("sys.prefix", "sys.exec_prefix"), python.prefix)

    def call(self, dotted: str, arguments: list[Any]) -> Any:
        """A builtin goes by its bare name."""
        if self._is_for_windows and dotted.startswith(("os.path.", "pathlib.", "glob.")):
            arguments = [a.replace("\\", "/") if type(a) is str else a for a in arguments]
        match dotted, arguments:
            case "platform.system", []:
                return "Windows" if self._is_for_windows else "Linux"
            case "hasattr", [_, str(attribute)] if "dlopenflags" in attribute:
                return not self._is_for_windows
            case "hasattr", [_, "add_dll_directory"] if self._is_for_windows:
                return True
            case "os.getenv" | "os.environ.get", [str(key), *default] if is_known(key):
                return self.variables.get(key, next(iter(default), None))
            case "os.path.join" | "pathlib.Path", [_, *_]:
                return os.path.join(*map(as_text, arguments))
            case "os.path.dirname", [path]:
                return folder_of(path)
            case "glob.glob", [str(pattern)] if is_known(folder_of(pattern)):
                return self._matches(pattern)
            case "sorted" | "list" | "tuple", [tuple(items)] if is_known(items):
                return tuple(sorted(items)) if dotted == "sorted" else items
            case "len", [tuple(items)]:
                return len(items)
            case "bool", [value] if is_known(value):
                return bool(value)
            case _, [str(text)]:
                return self.method(text, dotted.rpartition(".")[2], [])
        return UNKNOWN

    def method(self, text: str, name: str, arguments: list[Any]) -> Any:
        """Of a text or a path, which the model does not tell apart."""
        if name in _SAME_PATH:
            return text
        if name == "joinpath":
            return os.path.join(text, *map(as_text, arguments))
        if name == "format" and text.count("{") == text.count("{}") == len(arguments):
            return text.format(*map(as_text, arguments))
        if not is_known((text, *arguments)):
            return UNKNOWN
        if name == "glob" and len(arguments) == 1:
            return self._matches(os.path.join(text, *arguments))
        if name in _FILE_TESTS and os.path.isabs(text):
            return _FILE_TESTS[name](text)
        result = getattr(text, name)(*arguments) if name in _ON_TEXT else UNKNOWN
        return tuple(result) if isinstance(result, list) else result

    def _matches(self, pattern: str) -> Any:
        folder = os.path.dirname(pattern)
        if not os.path.isabs(folder) or glob.escape(folder) != folder or GAP in pattern:
            return UNKNOWN
        return tuple(sorted(glob.glob(pattern)))
