"""Which package put a file there: pip's RECORD, conda-meta, dpkg's lists or rpm's database."""

import contextlib
import csv
import functools
import glob
import json
import os
import re
from typing import NamedTuple

from buildcfg.base.paths import under
from buildcfg.inspector.loader.files import Files

_RPM_DATABASES = ("/usr/lib/sysimage/rpm/rpmdb.sqlite", "/var/lib/rpm/rpmdb.sqlite")


class Package(NamedTuple):
    name: str
    version: str
    manager: str  # "pip", "conda", "dpkg" or "rpm"
    metadata: str = ""  # its .dist-info folder

    @property
    def is_from_distribution(self) -> bool:
        return self.manager in ("dpkg", "rpm")

    def __str__(self) -> str:
        return f"{self.name} {self.version} ({self.manager})"


class Packages:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._listed_in = functools.cache(self._read_folder)
        self.owner = functools.cache(self._owner)

    def pythons_of(self, package: Package) -> list[str]:
        """The releases that its wheel is tagged for; none if it suits any, or does not say."""
        tags = self._headers(package, "WHEEL", "Tag")
        found = [re.match(r"cp(\d)(\d+)-cp\d", tag) for tag in tags]
        return [f"{each[1]}.{each[2]}" for each in found if each] if all(found) else []

    def unmet_constraint(self, user: Package, provider: Package) -> str | None:
        """What `user` requires of `provider`, as in "==2.1.0", if the installed one is not that."""
        from packaging.requirements import Requirement
        from packaging.utils import canonicalize_name

        for line in self._headers(user, "METADATA", "Requires-Dist"):
            with contextlib.suppress(ValueError):  # a damaged record only costs us the advice
                wanted = Requirement(line)
                if (
                    canonicalize_name(wanted.name) == canonicalize_name(provider.name)
                    and not wanted.marker
                    and not wanted.specifier.contains(provider.version, prereleases=True)
                ):
                    return str(wanted.specifier)
        return None

    def _headers(self, package: Package, file: str, name: str) -> list[str]:
        from email.parser import HeaderParser

        text = self._text(f"{package.metadata}/{file}") if package.metadata else ""
        return list(map(str, HeaderParser().parsestr(text).get_all(name, ())))

    def _owner(self, path: str) -> Package | None:
        try:
            spellings = list(dict.fromkeys([path, self._files.real_path(path)]))
        except OSError:
            return None
        for spelling in spellings:
            folder = spelling
            while os.path.basename(folder := os.path.dirname(folder)):
                if package := self._listed_in(folder).get(spelling):
                    return package
        return self.system_owner(spellings[-1])

    def lists(self, path: str) -> bool:
        """Whether a package installed that very name, and not only the file that it links to."""
        folder = path
        while os.path.basename(folder := os.path.dirname(folder)):
            if path in self._listed_in(folder):
                return True
        return self.system_owner(path) is not None

    def _read_folder(self, folder: str) -> dict[str, Package]:
        """The files that the package records in `folder` name, without Python's own sources."""
        owners: dict[str, Package] = {}
        for record in sorted(glob.glob(f"{glob.escape(folder)}/*.dist-info/RECORD")):
            stem = os.path.basename(os.path.dirname(record)).removesuffix(".dist-info")
            name, _, version = stem.partition("-")
            installer = self._text(record.removesuffix("RECORD") + "INSTALLER").strip()
            manager = "conda" if installer == "conda" else "pip"
            package = Package(name, version, manager, os.path.dirname(record))
            lines = (
                line
                for line in self._text(record).splitlines()
                if ".py" not in line or ".so" in line or ".pyd" in line
            )
            try:
                owners |= {
                    os.path.normpath(f"{folder}/{r[0]}"): package for r in csv.reader(lines) if r
                }
            except csv.Error:
                continue  # a damaged record only costs us the package's name
        for record in sorted(glob.glob(f"{glob.escape(folder)}/conda-meta/*.json")):
            try:
                about = json.loads(self._text(record))
                package = Package(str(about["name"]), str(about["version"]), "conda")
                owners |= {under(folder, member): package for member in about["files"]}
            except (ValueError, KeyError, TypeError, RecursionError):
                continue
        return owners

    def listed_with(self, path: str) -> list[str]:
        """The files and folders of the dpkg or rpm package that lists `path`."""
        if owner := self._dpkg_owner([path]):
            return os.fsdecode(self._dpkg_lists[owner.name]).strip("\n").split("\n")
        if self._rpm_owner([path]) and self._rpm_database:
            from buildcfg.inspector.installed.rpm import rpm_files

            return rpm_files(self._rpm_database, path)
        return []

    def system_owner(self, real_path: str) -> Package | None:
        path = real_path.removeprefix(self._files.sysroot)
        if not path.startswith(("/usr/", "/lib", "/bin/", "/sbin/", "/opt/")):
            return None
        # Since /lib became a link to /usr/lib, a package may list either.
        spellings = [path, path.removeprefix("/usr")]
        return self._dpkg_owner(spellings) or self._rpm_owner(spellings)

    def _rpm_owner(self, spellings: list[str]) -> Package | None:
        if self._rpm_database is None:
            return None
        try:
            from buildcfg.inspector.installed.rpm import rpm_owner
        except ImportError:  # a Python built without SQLite
            return None
        found = rpm_owner(self._rpm_database, spellings)
        return Package(*found, "rpm") if found else None

    @functools.cached_property
    def _rpm_database(self) -> str | None:
        for name in _RPM_DATABASES:
            with contextlib.suppress(OSError):
                if os.path.isfile(path := self._files.openable(self._files.inside(name))):
                    return path
        return None

    def _dpkg_owner(self, spellings: list[str]) -> Package | None:
        lines = {b"\n" + os.fsencode(spelling) + b"\n" for spelling in spellings}
        for name, listed in self._dpkg_lists.items():
            if any(line in listed for line in lines):
                return Package(name, self._dpkg_versions.get(name, "?"), "dpkg")
        return None

    @functools.cached_property
    def _dpkg_lists(self) -> dict[str, bytes]:
        lists: dict[str, bytes] = {}
        folder = glob.escape(self._files.inside("/var/lib/dpkg/info"))
        for path in sorted(glob.glob(f"{folder}/*.list")):
            name = os.path.basename(path).removesuffix(".list").partition(":")[0]
            lists[name] = lists.get(name, b"\n") + self._files.read_bytes(path)
        return lists

    @functools.cached_property
    def _dpkg_versions(self) -> dict[str, str]:
        status = self._text(self._files.inside("/var/lib/dpkg/status"))
        return dict(re.findall(r"^Package: (.+)\n(?:.+\n)*?Version: (.+)", status, re.MULTILINE))

    def _text(self, path: str) -> str:
        return os.fsdecode(self._files.read_bytes(path))
