"""plan.json: what configure leaves for make. Make must also read those of earlier releases."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from buildcfg.base.errors import BuildcfgError
from buildcfg.configure.make.chosen import ChosenLibrary
from buildcfg.configure.probe.windows import wine_variables
from buildcfg.configure.request.model import WINDOWS_HOST
from buildcfg.configure.request.project import ProjectKind
from buildcfg.configure.request.settings import pinned_environment

SCHEMA = 1
PLAN_FILE = "plan.json"  # written last, so it also marks a folder as complete
INSPECTED = "inspected"  # exists while bin/ and lib/ hold this build, and it has no errors
TARGETS = (
    *("all", "check", "test", "install", "install-strip", "uninstall"),
    *("wheel", "clean", "distclean"),
)


@dataclass(frozen=True)
class MakePlan:
    source_folder: str
    build_folder: str
    ninja: str
    pins: Mapping[str, str]  # the environment that configure saw
    inputs: Mapping[str, str]  # path -> stamp; a change means configuring again
    published: Mapping[str, str]  # "bin" and "lib" -> the installed folders that they mirror
    memory_per_job: int | None
    # A plan from an earlier release has none of these.
    kind: str = ProjectKind.DECLARED
    cmake: str = ""
    install_options: Sequence[str] = ()  # what the build system was last told about --prefix
    chosen: Sequence[ChosenLibrary] = ()
    wheel_folder: str = ""  # has the pyproject.toml; empty if the project has no wheel
    python: str = ""  # the interpreter that the wheel is for
    host: str = ""  # the triple of a cross build
    dll_folders: Sequence[str] = ()  # of the DLLs that a build for Windows needs

    @property
    def library_folder(self) -> Path:
        """The build folder's lib/, whatever --libdir has made its name."""
        return Path(self.build_folder, list(self.published)[-1])

    @property
    def for_windows(self) -> bool:
        return self.host == WINDOWS_HOST

    def environment(self) -> dict[str, str]:
        pinned = pinned_environment(os.environ, {**self.pins, "NINJA": self.ninja})
        return pinned | (wine_variables(self.dll_folders, pinned) if self.for_windows else {})

    def changed_inputs(self) -> list[str]:
        return [path for path, known in self.inputs.items() if stamp(Path(path)) != known]

    def to_json(self) -> str:
        return json.dumps({"schema": SCHEMA, **asdict(self)}, indent=2) + "\n"

    @staticmethod
    def read(folder: Path) -> "MakePlan":
        try:
            fields = json.loads((folder / PLAN_FILE).read_text(encoding="utf-8"))
            if fields.pop("schema") == SCHEMA:
                chosen = [ChosenLibrary(**each) for each in fields.pop("chosen", ())]
                return MakePlan(**fields, chosen=chosen)
        except (OSError, ValueError, KeyError, TypeError):
            pass
        raise BuildcfgError(f"{folder} is damaged or from another buildcfg; run ./config.status")


def stamp(path: Path) -> str:
    """Size and date, as `stat -c '%s %.9Y'` prints them.

    Stamps are compared for equality, because an upgraded package can have files with older dates.
    """
    try:
        status = path.stat()
    except OSError:
        return "absent"
    return "{} {}.{:09}".format(status.st_size, *divmod(status.st_mtime_ns, 10**9))


def meson_command() -> list[str]:
    return [sys.executable, "-P", "-m", "mesonbuild.mesonmain"]


def ninja_program() -> str:
    import ninja

    return os.path.join(ninja.BIN_DIR, "ninja")
