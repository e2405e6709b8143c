"""What would mend a fault, apart from the installer that must do it.

A distribution is named by its metadata folder, which tells two copies of one name apart.
"""

from typing import NamedTuple


class Reinstall(NamedTuple):
    """The same release, for this interpreter. An editable or local project is built again."""

    metadata: str
    compiler_flag: str = ""  # that such a build needs


class ReinstallOwner(NamedTuple):
    """The conda or system package that has this file, and that is no Python distribution."""

    path: str


class CondaDependencies(NamedTuple):
    """What the conda package that has this file depends on, and is not installed."""

    path: str


class Require(NamedTuple):
    """`user` needs another distribution to be installed, in a release that `specifier` admits."""

    user: str
    name: str
    specifier: str = ""


class Realign(NamedTuple):
    """`user` was built or written for another release of `provider`, and does not say which."""

    user: str
    provider: str


class OtherRelease(NamedTuple):
    """This release cannot work with this Python or system."""

    metadata: str
    newer: bool


class KeepOne(NamedTuple):
    """Distributions that own the same files: the others go, and this one is installed again."""

    metadata: str
    others: tuple[str, ...]


class Uninstall(NamedTuple):
    """A copy that hides another."""

    metadata: str


class SystemLibraries(NamedTuple):
    """Libraries that no wheel brings. A name is a soname, or what find_library was given."""

    user: str
    names: tuple[str, ...]


class NewerLibrary(NamedTuple):
    """A library of conda's or the system's lacks these symbol versions, or symbols."""

    user: str
    path: str
    versions: tuple[str, ...]


class MoveAside(NamedTuple):
    """A file or folder that no distribution owns, and that hides one that is wanted."""

    path: str


class SetVariable(NamedTuple):
    name: str
    value: str | None  # None: unset it


Remedy = (
    Reinstall
    | ReinstallOwner
    | CondaDependencies
    | Require
    | Realign
    | OtherRelease
    | KeepOne
    | Uninstall
    | SystemLibraries
    | NewerLibrary
    | MoveAside
    | SetVariable
)
