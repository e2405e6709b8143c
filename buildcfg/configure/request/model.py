"""The request: everything that the user and the project asked for, and who asked."""

import os
import platform
import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from buildcfg.configure.request.catalogue import CUDA
from buildcfg.configure.request.flags import split_words
from buildcfg.configure.request.profiles import Profile
from buildcfg.configure.request.project import Dependency, Project
from buildcfg.configure.request.settings import (
    PREFIX_VARIABLES,
    TOOL_VARIABLES,
    Setting,
    SettingSource,
)
from buildcfg.configure.request.warnings import RequestWarning

Edit = Mapping[str, str]  # a change to a request: key -> new value; an empty one withdraws it

WINDOWS_HOST = "x86_64-w64-mingw32"

_PATH_FLAG = re.compile(r"(-I|-L|-isystem|-idirafter|-iquote|--sysroot=)(.*)")


@dataclass(frozen=True)
class Need:
    """A dependency of the project, as this request wants it."""

    dependency: Dependency
    required: bool
    forbidden: bool
    keys: tuple[str, ...]  # the settings that made it so
    why_unavailable: str = ""  # set if it is forbidden by the target, whatever the flags say

    @property
    def name(self) -> str:
        return self.dependency.name


@dataclass(frozen=True)
class ConfigureRequest:
    project: Project
    settings: Mapping[str, Setting]
    program: tuple[str, ...]  # how the user started configure
    working_folder: Path
    profiles: tuple[Profile, ...] = ()
    warnings: tuple[RequestWarning, ...] = ()

    def value(self, key: str, default: str = "") -> str:
        return self.settings[key].value or default if key in self.settings else default

    def values(self, family: str) -> list[str]:
        """The values of a flag that may be repeated."""
        return [s.value for key, s in self.settings.items() if key.startswith(f"{family} ")]

    @property
    def definitions(self) -> dict[str, str]:
        """The -DNAME=VALUE flags, which go to the project's build system, by their keys."""
        return {key: s.value for key, s in self.settings.items() if key.startswith("-D")}

    def flags(self, *variables: str) -> tuple[str, ...]:
        """The words of those variables. Folders become absolute, as Meson builds elsewhere."""
        words = [word for name in variables for word in split_words(name, self.value(name))]
        for index, word in enumerate(words):
            if not (match := _PATH_FLAG.fullmatch(word)):
                continue
            if match[2]:
                words[index] = match[1] + str(self.working_folder / match[2])
            elif index + 1 < len(words):
                words[index + 1] = str(self.working_folder / words[index + 1])
        return tuple(words)

    def folder(self, name: str) -> Path | None:
        """The DIR of `--with-NAME=DIR`."""
        wish = self.value(f"with-{name}")
        return Path(wish) if os.path.isabs(wish) else None

    def demands(self, name: str) -> bool:
        return self.value(f"with-{name}", "auto") not in ("auto", "no")

    def forbids(self, name: str) -> bool:
        return self.value(f"with-{name}") == "no"

    def enabled(self, option: str) -> bool:
        default = "yes" if self.project.options[option].default else "no"
        return self.value(f"enable-{option}", default) == "yes"

    @property
    def build_folder(self) -> Path:
        return Path(self.value("with-build-top", str(self.working_folder)))

    @property
    def build_type(self) -> str:
        return self.value("with-buildtype", "release")

    @property
    def host(self) -> str:
        """The triple to cross compile for; empty for a native build."""
        host = self.value("host")
        return "" if host.split("-")[0] == platform.machine() and "linux" in host else host

    @property
    def for_windows(self) -> bool:
        return self.host == WINDOWS_HOST

    @property
    def cpu(self) -> str:
        return self.host.split("-")[0] or platform.machine()

    @property
    def pins(self) -> dict[str, str]:
        """The environment that every tool gets, at configure time and at make time."""
        names = (*TOOL_VARIABLES, *PREFIX_VARIABLES, "PYTHONPATH")
        return {name: self.value(name) for name in names if self.value(name)}

    @property
    def cuda_libraries(self) -> list[str]:
        """The project's dependencies that go with a CUDA toolkit."""
        known = self.project.catalogue.cuda_libraries
        return [name for name in known if name in self.project.dependencies]

    @property
    def needs(self) -> list[Need]:
        return [self.need(name) for name in self.project.dependencies]

    def need(self, name: str) -> Need:
        dependency = self.project.dependencies[name]
        alternatives = self.project.catalogue.alternatives(name)
        keys = [f"with-{each}" for each in (name, *alternatives) if self.demands(each)]
        keys += [
            f"enable-{option.name}"
            for option in self.project.options.values()
            if name in option.requires and self.enabled(option.name)
        ]
        own = dependency.on_windows if self.for_windows else ""
        required = (own == "required" if own else dependency.required) or bool(keys)
        if name == CUDA:
            users = [self.need(library) for library in self.cuda_libraries]
            keys += [key for user in users for key in user.keys]
            keys += filter(self.value, ("cuda-arch", "cuda-version"))
            required = required or bool(keys) or any(user.required for user in users)
        forbidden = self.forbids(name)
        if alternatives and not required:
            forbidden = forbidden or all(map(self.forbids, alternatives))
        why_not = self._why_unavailable(dependency)
        return Need(dependency, required, forbidden or bool(why_not), tuple(keys), why_not)

    def _why_unavailable(self, dependency: Dependency) -> str:
        if not self.for_windows:
            return ""
        if dependency.name == CUDA:
            return "nvcc builds for Windows only with MSVC"
        return "this project cannot use it on Windows" if dependency.on_windows == "no" else ""

    def edited(self, edit: Edit) -> "ConfigureRequest":
        """The request that the same command line makes after that change."""
        settings = dict(self.settings)
        for key, value in edit.items():
            old = settings.pop(key, None)
            # If the old argument made another setting too, that one now needs its own words.
            for other in list(settings.values()):
                if old and other.argument == old.argument:
                    settings[other.key] = self._as_typed(other.key, other.value)
            # A profile's or the environment's value can only be overridden, not removed.
            if value or (old and not old.is_typed):
                settings[key] = self._as_typed(key, value)
        return replace(self, settings=settings)

    def typed_words(self, without: Collection[str] = ()) -> list[str]:
        """The arguments that are in effect, less those that set the keys in `without`."""
        settings = (s for s in self.settings.values() if s.is_typed and s.key not in without)
        return [word for words in dict.fromkeys(s.words for s in settings) for word in words]

    def command_line(self) -> str:
        return " ".join(map(quote, [*self.program, *self.typed_words()]))

    def _as_typed(self, key: str, value: str) -> Setting:
        """The setting as the user would write it on the command line."""
        is_variant = any(key == flag.key for flag in self.project.catalogue.variant_flags)
        if key.startswith("with-") and not is_variant:
            name = key.removeprefix("with-")
            spellings = {"yes": f"--{key}", "no": f"--without-{name}", "": f"--{key}=auto"}
            word = spellings.get(value, f"--{key}={value}")
        elif key.startswith("enable-"):
            word = f"--{key}" if value == "yes" else f"--disable-{key.removeprefix('enable-')}"
        else:
            word = f"{key}={value}" if not key[0].islower() else f"--{key}={value}"
        return Setting(key, value, SettingSource.COMMAND_LINE, (word,))


def quote(word: str) -> str:
    """Quote for a shell as a person would: in NAME=VALUE, only the value."""
    name, equals, value = word.partition("=")
    if equals and re.fullmatch(r"[\w-]+", name):
        return f"{name}={quote(value) if value else ''}"
    return shlex.quote(word)
