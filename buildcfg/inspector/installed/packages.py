"""Which package put a file there: pip's RECORD, conda-meta, or dpkg's, rpm's or apk's records."""

import contextlib
import csv
import functools
import glob
import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from buildcfg.base.paths import under
from buildcfg.inspector.loader.files import Files

_APK_DATABASE = "/lib/apk/db/installed"
_RPM_DATABASES = ("/usr/lib/sysimage/rpm/rpmdb.sqlite", "/var/lib/rpm/rpmdb.sqlite")


class Package(NamedTuple):
    name: str
    version: str
    manager: str  # "pip", "conda", "dpkg", "rpm" or "apk"
    metadata: str = ""  # its .dist-info folder

    @property
    def is_from_distribution(self) -> bool:
        return self.manager in ("dpkg", "rpm", "apk")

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

    def system_listings(self) -> Iterator[tuple[str, Iterable[str]]]:
        """Each record of the system's packages, with the paths that it lists."""
        for record, listed in self._dpkg_records.items():
            yield record, os.fsdecode(listed).split("\n")
        if self._apk_owners:
            yield self._files.inside(_APK_DATABASE), self._apk_owners
        if self._rpm_database:
            with contextlib.suppress(ImportError):
                from buildcfg.inspector.installed.rpm import all_rpm_files

                yield self._rpm_database, all_rpm_files(self._rpm_database)

    def system_owner(self, real_path: str) -> Package | None:
        path = real_path.removeprefix(self._files.sysroot)
        if not path.startswith(("/usr/", "/lib", "/bin/", "/sbin/", "/opt/")):
            return None
        # Since /lib became a link to /usr/lib, a package may list either.
        spellings = [path, path.removeprefix("/usr")]
        by_apk = next(filter(None, map(self._apk_owners.get, spellings)), None)
        return by_apk or self._dpkg_owner(spellings) or self._rpm_owner(spellings)

    @functools.cached_property
    def _apk_owners(self) -> dict[str, Package]:
        """Each paragraph is a package: its name and version, then each folder before its files."""
        owners = {}
        for paragraph in self._text(self._files.inside(_APK_DATABASE)).split("\n\n"):
            fields = re.findall(r"^([PVFR]):(.*)", paragraph, re.MULTILINE)
            about, folder = dict(fields), ""
            package = Package(about.get("P", "?"), about.get("V", "?"), "apk")
            for key, value in fields:
                if key == "F":
                    folder = value
                elif key == "R":
                    owners[os.path.join("/", folder, value)] = package
        return owners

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
        for record, listed in self._dpkg_records.items():
            name = os.path.splitext(os.path.basename(record))[0].partition(":")[0]
            lists[name] = lists.get(name, b"\n") + listed
        return lists

    @functools.cached_property
    def _dpkg_records(self) -> dict[str, bytes]:
        """By the file that has it, each list of paths."""
        folder, read = glob.escape(self._files.inside("/var/lib/dpkg/info")), self._files.read_bytes
        records = {path: read(path) for path in sorted(glob.glob(f"{folder}/*.list"))}
        for path in self._distroless_records("*.md5sums"):
            records[path] = re.sub(rb"(?m)^\w+  (?:\./)?", b"/", read(path))
        return records

    def _distroless_records(self, pattern: str) -> list[str]:
        """Images with no dpkg keep each package's status and checksums in files of their own."""
        folder = glob.escape(self._files.inside("/var/lib/dpkg/status.d"))
        return sorted(glob.glob(f"{folder}/{pattern}"))

    @functools.cached_property
    def _dpkg_versions(self) -> dict[str, str]:
        others = (path for path in self._distroless_records("*") if not path.endswith(".md5sums"))
        status = "\n".join(map(self._text, (self._files.inside("/var/lib/dpkg/status"), *others)))
        return dict(re.findall(r"^Package: (.+)\n(?:.+\n)*?Version: (.+)", status, re.MULTILINE))

    def _text(self, path: str) -> str:
        return os.fsdecode(self._files.read_bytes(path))
