"""Configure's arguments -> Settings.

argparse cannot read this command line: flags come in open families (`--with-X`), an unknown
member of a family only warns, and NAME=VALUE words mix with them.
"""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.spelling import nearest, spelling_advice
from buildcfg.base.text import has_control
from buildcfg.configure.request.profiles import Profile
from buildcfg.configure.request.project import BUILD_FILES, Project
from buildcfg.configure.request.settings import (
    FLAG_VARIABLES,
    VARIABLE_ALIASES,
    VARIABLES,
    Setting,
    SettingSource,
)
from buildcfg.configure.request.warnings import IdleFlag, UnknownArgument

MESON_FOLDERS = (
    *("prefix", "bindir", "sbindir", "libexecdir", "libdir", "includedir", "datadir"),
    *("mandir", "infodir", "localedir", "sysconfdir", "localstatedir", "sharedstatedir"),
)
BUILD_TYPES = ("release", "debug", "noopt")
LAUNCHERS = ("ccache", "sccache")

# Each takes a value, after `=` or as the next word. Its key is its name without the dashes.
_VALUE_KEYS = (
    *(*MESON_FOLDERS, "exec-prefix", "datarootdir"),
    *("srcdir", "host", "build", "cuda-arch", "cuda-version", "toolchain", "add", "match"),
    *("with-buildtype", "with-build-top", "with-emulator", "build-system"),
)
_VALUE_FLAGS = tuple(f"--{key}" for key in _VALUE_KEYS)
_PATH_KEYS = ("srcdir", "with-build-top", "add", "prefix", "exec-prefix")
_SWITCHES = {
    "--install-missing": "install-missing",
    "--quiet": "quiet",
    "--silent": "quiet",
    "-q": "quiet",
    "--recheck": "recheck",
}
_ALIASES = {
    "--buildtype": "--with-buildtype",
    **{f"--enable-{name}": f"--with-{name}" for name in LAUNCHERS},
    **{f"--disable-{name}": f"--without-{name}" for name in LAUNCHERS},
}
# Packaging tools pass these to every configure script.
_AUTOCONF_FLAGS = (
    *("--docdir", "--htmldir", "--dvidir", "--pdfdir", "--psdir", "--oldincludedir", "--target"),
    *("--runstatedir", "--program-prefix", "--program-suffix", "--cache-file", "--config-cache"),
    "-C",
)
_PYTHON = "--python"
_PROFILE = "--profile"
_YES_OR_NO = {"yes": "yes", "true": "yes", "on": "yes", "no": "no", "false": "no", "off": "no"}


def split_arguments(
    words: Sequence[str], value_flags: Collection[str] = _VALUE_FLAGS
) -> Iterator[tuple[str, str | None, tuple[str, ...]]]:
    """Yield each argument's name, its value (None without one) and the words that spelt it."""
    remaining = list(reversed(words))
    while remaining:
        word = remaining.pop()
        name, equals, value = word.partition("=")
        following = remaining[-1] if remaining else None
        # A project may have a switch named --python, so that takes only a word that is no argument.
        is_program = name == _PYTHON and following and not re.match(r"-|\w+=", following)
        if equals or not (name in value_flags or is_program):
            yield name, value if equals else None, (word,)
        elif following is None or following.startswith("--"):
            raise BuildcfgError(f"{name} needs a value: {name}=VALUE")
        else:
            yield name, following, (word, remaining.pop())


class FlagReader:
    """Reads arguments for one project, and collects the warnings."""

    def __init__(self, project: Project, working_folder: Path) -> None:
        self._project = project
        self._working_folder = working_folder
        self._catalogue = catalogue = project.catalogue
        variant_flags = catalogue.variant_flags
        self._value_flags = [*_VALUE_FLAGS, *(f"--{flag.key}" for flag in variant_flags)]
        self._choices = {flag.key: flag.choices for flag in variant_flags}
        self._choices["with-buildtype"] = BUILD_TYPES
        self._choices["build-system"] = tuple(BUILD_FILES)
        self._shorthands = {flag.shorthand: flag for flag in variant_flags}
        self._aliases = _ALIASES | {
            alias: f"--with-{provider.name}"
            for provider in catalogue.providers.values()
            for alias in provider.flag_aliases
        }
        # A project may have a switch of its own by this name.
        if "profile" not in project.options and _PROFILE not in {
            *project.aliases,
            *project.ignored,
        }:
            self._value_flags.append(_PROFILE)
            self._aliases[_PROFILE] = "--toolchain"
        # Every X for which --with-X names a library.
        self._libraries = {
            *(*catalogue.dependencies, *catalogue.providers),
            *(*project.dependencies, *self._shorthands),
        }
        self._profile: Profile | None = None  # the one that is being read
        self.idle: list[IdleFlag] = []
        self.unknown: list[UnknownArgument] = []

    def read_profile(self, profile: Profile) -> list[Setting]:
        self._profile = profile
        try:
            settings = self.read(profile.arguments, SettingSource.PROFILE)
        except BuildcfgError as problem:
            raise BuildcfgError(f"{profile.path}: flags: {problem}") from None
        finally:
            self._profile = None
        return [replace(setting, profiles=(profile.name,)) for setting in settings]

    def read(self, words: Sequence[str], source: SettingSource) -> list[Setting]:
        settings = []
        for name, value, typed in split_arguments(words, self._value_flags):
            if has_control("".join(typed)):
                raise BuildcfgError(
                    f"{name}: make and Meson cannot handle the control character in {value!r}"
                )
            for key, meaning in self._interpret(name, value):
                settings.append(Setting(key, meaning, source, typed))
        return settings

    def _interpret(self, name: str, value: str | None) -> list[tuple[str, str]]:
        """The keys and values that one argument sets."""
        if name == _PYTHON and value and value.lower() not in (*_YES_OR_NO, "auto"):
            return [("python", self._path(value) if "/" in value else value)]
        if name in self._project.ignored:
            if _YES_OR_NO.get((value or "").lower()) != "no":
                self.idle.append(IdleFlag(name, self._project.ignored[name]))
            return []
        if name in self._project.aliases:
            name, equals, implied = self._project.aliases[name].partition("=")
            value = implied if equals else value
        name = self._aliases.get(name, name)
        if name in _SWITCHES and value is None:
            return [(_SWITCHES[name], "yes")]
        if name in self._value_flags:
            return [self._flag_with_value(name, value or "")]
        if name in _AUTOCONF_FLAGS:
            self.idle.append(IdleFlag(name, "Meson has no such setting"))
            return []
        if name.startswith("-D") and len(name) > 2 and value is not None:
            return [(name, value)]
        if name.isidentifier() and value is not None:
            return self._variable(name, value)
        return self._feature(name, value)

    def _flag_with_value(self, flag: str, value: str) -> tuple[str, str]:
        key = flag.removeprefix("--")
        if value and (choices := self._choices.get(key)):
            value = value.lower()
            if value not in choices:
                raise BuildcfgError(f"{flag}={value}: {spelling_advice(value, choices)}")
        if key == "cuda-version" and not re.fullmatch(r"(\d+(\.\d+)?)?", value):
            raise BuildcfgError(f"{flag}={value}: expected a release, such as 12 or 12.4")
        if key in _PATH_KEYS:
            if not value:
                raise BuildcfgError(f"{flag} needs a folder: {flag}=DIR")
            value = self._path(value)
        if key == "match":
            value = self._file_or_package(value)
        return (f"{key} {value}" if key in ("add", "toolchain", "match") else key), value

    def _file_or_package(self, value: str) -> str:
        """A file becomes an absolute path. A folder here that is named like a package is none."""
        if not value:
            raise BuildcfgError("--match needs a file or a Python package: --match=FILE|PACKAGE")
        return self._path(value) if "/" in value or os.path.isfile(self._path(value)) else value

    def _variable(self, name: str, value: str) -> list[tuple[str, str]]:
        if name not in VARIABLES:
            self._warn_unknown(name, VARIABLES)
            return []
        key = VARIABLE_ALIASES.get(name, name)
        if key in FLAG_VARIABLES:
            split_words(name, value)
        return [(key, value)]

    def _feature(self, flag: str, value: str | None) -> list[tuple[str, str]]:
        """`--with-X`, `--without-X`, `--enable-X`, `--disable-X`, and CNTK's `--X=yes`."""
        match = re.fullmatch(r"--(?:(with|without|enable|disable)-)?(.+)", flag)
        family, name = match.groups() if match else (None, "")
        if family in ("without", "disable"):
            if value is not None:
                raise BuildcfgError(f"{flag} takes no value")
            value = "no"
        if name == "option-checking" and family:
            return [(name, "fatal" if value == "fatal" else self._yes_or_no(flag, value))]
        if name in self._project.options:
            return [(f"enable-{name}", self._yes_or_no(flag, value))]
        if name == "code-coverage":
            return [(f"with-{name}", self._yes_or_no(flag, value))]
        if name in LAUNCHERS:
            return [(f"with-{name}", self._switch_or_folder(flag, value))]
        if value and self._provider_named(value) in self._catalogue.alternatives(name):
            return self._dependency(flag, value, "yes")  # as in --with-blas=mkl
        if name in self._libraries:
            is_switch = family != "with" and value != "auto"
            wish = (
                self._yes_or_no(flag, value) if is_switch else self._switch_or_folder(flag, value)
            )
            return self._dependency(flag, name, wish)
        if family:
            self._warn_unknown(flag, self._known_flags())
            return []
        if flag == _PYTHON:
            raise BuildcfgError(f"{flag} needs an interpreter: {flag}=EXE")
        advice = spelling_advice(flag, self._known_flags(), otherwise="--help lists the flags")
        kind = "flag" if flag.startswith("-") else "argument"
        raise BuildcfgError(f"unknown {kind} {flag}; {advice}")

    def _provider_named(self, name: str) -> str:
        return self._shorthands[name].provider if name in self._shorthands else name

    def _dependency(self, flag: str, name: str, wish: str) -> list[tuple[str, str]]:
        provider = self._provider_named(name)
        if self._catalogue.dependency_of(provider) not in self._project.dependencies:
            if wish == "yes" and self._catalogue.is_python_package(provider):
                return [(f"match {provider}", provider)]  # the project may find it by itself
            if wish != "no":
                self.idle.append(IdleFlag(flag, f"this project does not use {name}"))
            return []
        if name not in self._shorthands:
            return [(f"with-{name}", wish)]
        if wish == "no":
            return []
        variant = self._shorthands[name]
        return [(f"with-{provider}", wish), (variant.key, variant.shorthand_choice)]

    def _yes_or_no(self, flag: str, value: str | None) -> str:
        if value is not None and value.lower() not in _YES_OR_NO:
            raise BuildcfgError(f"{flag}={value}: expected yes or no")
        return _YES_OR_NO[(value or "yes").lower()]

    def _switch_or_folder(self, flag: str, value: str | None) -> str:
        if value == "":
            raise BuildcfgError(f"{flag}= names no folder; write {flag}=DIR, or {flag} to search")
        if value is None or value.lower() in _YES_OR_NO:
            return self._yes_or_no(flag, value)
        return "auto" if value in ("auto", "check") else self._path(value)

    def _path(self, value: str) -> str:
        # The shell leaves the ~ of --flag=~/x alone.
        return os.path.normpath(self._working_folder / os.path.expanduser(value))

    def _warn_unknown(self, name: str, known: Collection[str]) -> None:
        # Compare without the "--with-", which would make any two names look alike.
        family = re.sub(r"^(--\w+-)?.*", r"\1", name)
        stems = [each.removeprefix(family) for each in known if each.startswith(family)]
        stem = nearest(name.removeprefix(family), stems)
        path = self._profile.path if self._profile else None
        self.unknown.append(UnknownArgument(name, family + stem if stem else None, path))

    def _known_flags(self) -> list[str]:
        names = (*sorted(self._libraries), "code-coverage", *LAUNCHERS)
        return [
            *("--help", _PYTHON, *self._value_flags, *_SWITCHES, *self._project.aliases),
            *(f"--{family}{name}" for name in names for family in ("with-", "without-", "")),
            *(
                f"--{family}{name}"
                for name in self._project.options
                for family in ("enable-", "disable-", "")
            ),
        ]


def split_words(variable: str, value: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(value))
    except ValueError as problem:
        raise BuildcfgError(
            f"{variable}={value}: {str(problem).lower()}; the value is split as a shell would"
        ) from None
