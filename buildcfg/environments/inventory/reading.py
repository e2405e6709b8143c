"""Finds the distributions in the folders of sys.path, and who installed each."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from buildcfg.base.knowledge import knowledge
from buildcfg.base.paths import under
from buildcfg.environments.inventory import metadata as files_of
from buildcfg.environments.inventory.distributions import (
    CondaPackage,
    Distribution,
    Installer,
    Origin,
    RecordedFile,
)
from buildcfg.environments.inventory.editable_modules import editable_modules
from buildcfg.environments.inventory.metadata import UNRECORDED, DamagedMetadata
from buildcfg.environments.inventory.provided_modules import (
    listing,
    modules_among,
    modules_on_disk,
)
from buildcfg.environments.inventory.spelling import as_on_disk
from buildcfg.inspector.installed.packages import Packages
from buildcfg.inspector.installed.python import Interpreter
from buildcfg.inspector.loader.files import Files

_METADATA = (".dist-info", ".egg-info")
_SYSTEM_FOLDERS = ("/usr/lib/", "/usr/lib64/", "/usr/share/")


class DistributionReader:
    def __init__(self, python: Interpreter, conda_packages: Sequence[CondaPackage]) -> None:
        self._python = python
        self._conda_packages = conda_packages
        self._system = Packages(Files())
        self._linked = {  # by `setup.py develop`
            os.path.normpath(os.path.join(folder, target))
            for folder in python.package_folders
            for name in listing(folder)
            if name.endswith(".egg-link")
            for target in _lines_if_sound(f"{folder}/{name}")[:1]
        }

    def distributions_in(self, site: str) -> list[Distribution]:
        if site.endswith(".egg"):
            return [self._read(site, under(site, "EGG-INFO"), None)] if os.path.exists(site) else []
        conda = {package: _metadata_listed(package, site) for package in self._conda_in(site)}
        owners = {metadata: package for package, listed in conda.items() for metadata in listed}
        found: dict[tuple[str, ...], Distribution] = {}
        for metadata in self._metadata_in(site):
            each = self._read(site, metadata, owners.get(metadata))
            # Debian and conda ship some packages with both kinds of metadata.
            owner = each.conda.name if each.conda else each.system_package
            found.setdefault((each.key, owner or metadata), each)
        distributions = list(found.values())
        distributions += _known_only_to_conda(site, conda, distributions)
        return sorted(distributions, key=lambda each: each.key)

    def _conda_in(self, site: str) -> list[CondaPackage]:
        inside = under(site)
        if os.path.basename(site) != "site-packages":
            return []
        return [p for p in self._conda_packages if any(f.startswith(inside) for f in p.files)]

    def _metadata_in(self, site: str) -> list[str]:
        """Each .dist-info, then each .egg-info. pip leaves ~NAME when it is interrupted."""
        names = [name for name in listing(site) if name.endswith(_METADATA) and name[0] not in "~."]
        paths = [under(site, name) for name in sorted(names, key=lambda n: n.endswith(".egg-info"))]
        if site.endswith("-packages") or site in self._linked:
            return paths
        # Building a project leaves an .egg-info among its sources, which installs nothing.
        return [
            path
            for path in paths
            if path.endswith(".dist-info") or os.path.exists(f"{path}/installed-files.txt")
        ]

    def _read(self, site: str, metadata: str, conda: CondaPackage | None) -> Distribution:
        named = site if os.path.basename(metadata) == "EGG-INFO" else metadata
        each = Distribution(*_name_and_version(named), Installer.PIP, site, metadata)
        # Each step is tried, so that the files of a damaged one still have an owner.
        with _noting_damage(each):
            _read_headers(each)
        with _noting_damage(each):
            self._read_installer(each, conda)
        with _noting_damage(each):
            self._read_files(each)
        with _noting_damage(each):
            self._read_modules(each)
        return each

    def _read_installer(self, each: Distribution, conda: CondaPackage | None) -> None:
        said = files_of.read(path := under(each.metadata, "INSTALLER")) or ""
        installer = said.strip().lower()
        # pip may have put the same release in the place of conda's.
        if conda and (
            installer not in ("pip", "uv") or conda.files.get(path, UNRECORDED).size == len(said)
        ):
            each.installer, each.conda = Installer.CONDA, conda
        elif installer == "conda":
            each.installer = Installer.CONDA
            for package in self._conda_packages:
                if package.problem and package.version == each.version:
                    raise DamagedMetadata(package.problem)
        elif each.site.startswith(_SYSTEM_FOLDERS) and (
            (owner := self._system.system_owner(each.metadata)) or installer not in ("pip", "uv")
        ):
            each.installer, each.system_package = Installer.SYSTEM, owner and owner.name
        elif each.site in self._linked and each.metadata.endswith(".egg-info"):
            each.origin = Origin(_project_above(each.site), is_editable=True)
        else:
            each.installer = Installer.UV if installer == "uv" else Installer.PIP
            each.origin = files_of.origin_of(each.metadata)

    def _read_files(self, each: Distribution) -> None:
        if each.conda:
            each.files = each.conda.files
        elif each.system_package:
            each.files = self._system_files(each)
        elif each.installer in (Installer.PIP, Installer.UV):
            each.files = self._recorded_files(each)
            if not each.files and os.path.exists(f"{each.metadata}/INSTALLER"):
                raise DamagedMetadata(f"{each.metadata} has no RECORD")
        else:  # its packager changed the files after RECORD was written
            recorded = self._recorded_files(each)
            each.files = {path: UNRECORDED for path in recorded if os.path.lexists(path)}

    def _recorded_files(self, each: Distribution) -> dict[str, RecordedFile]:
        is_windows = self._python.is_for_windows
        files = files_of.recorded_files(each.metadata, each.site, is_windows)
        return as_on_disk(files, each.site) if is_windows else files

    def _system_files(self, each: Distribution) -> dict[str, RecordedFile]:
        """Those in its folder of sys.path. Container images leave out manuals and the like."""
        listed = self._system.listed_with(each.metadata)
        paths = [path for path in listed if path.startswith(under(each.site))]
        tops = files_of.lines_of(f"{each.metadata}/top_level.txt")
        if tops and sum(path.endswith(_METADATA) for path in paths) > 1:
            own = tuple(f"{each.site}/{top}{end}" for top in tops for end in "/.")
            paths = [path for path in paths if path.startswith((*own, each.metadata))]
        folders = {os.path.dirname(path) for path in paths}
        return {p: UNRECORDED for p in paths if p not in folders and not files_of.is_bytecode(p)}

    def _read_modules(self, each: Distribution) -> None:
        if each.is_editable:
            modules = editable_modules(self._python, each)
        else:
            known = (
                knowledge("distributions")["main-modules"].get(each.key)
                if self._python.is_for_windows
                else None
            )
            modules = known or modules_among(each.files, each.site, each.name)
            if not modules and (not each.files or each.system_package):
                tops = files_of.lines_of(f"{each.metadata}/top_level.txt")
                guesses = [each.name, each.key.replace("-", "_")]
                modules = modules_on_disk(each.site, tops or guesses, each.name)
        each.modules = tuple(modules)


@contextlib.contextmanager
def _noting_damage(each: Distribution) -> Iterator[None]:
    try:
        yield
    except DamagedMetadata as damage:
        each.problem = each.problem or str(damage)


def _name_and_version(metadata: str) -> tuple[str, str]:
    """As far as the folder's name tells."""
    name, _, rest = os.path.splitext(os.path.basename(metadata))[0].partition("-")
    return name, rest.partition("-")[0]


def _read_headers(each: Distribution) -> None:
    if os.path.isfile(each.site):
        raise DamagedMetadata(f"{each.site} is a zip archive, which is not read")
    is_wheel = each.metadata.endswith(".dist-info")
    path = under(each.metadata, "METADATA" if is_wheel else "PKG-INFO")
    if not os.path.isdir(each.metadata):  # distutils wrote the .egg-info as one file
        path = each.metadata
    if (text := files_of.read(path)) is None:
        raise DamagedMetadata(f"{path} is missing")
    headers = files_of.headers_of(text)
    name, version = headers.get("name", [""])[0], headers.get("version", [""])[0]
    if not (name and version):
        raise DamagedMetadata(f"{path} is damaged: it has no {'Version' if name else 'Name'}")
    each.name, each.version = name, version
    each.requires_python = headers.get("requires-python", [""])[0]
    each.requirements = tuple(headers.get("requires-dist", ()))
    if is_wheel:
        wheel = files_of.headers_of(files_of.read(f"{each.metadata}/WHEEL") or "")
        each.tags = tuple(wheel.get("tag", ()))
    elif not each.requirements:
        each.requirements = tuple(files_of.egg_requirements(each.metadata))


def _metadata_listed(package: CondaPackage, site: str) -> list[str]:
    inside = under(site)
    tops = {
        path[len(inside) :].partition(os.sep)[0]
        for path in package.files
        if "-info" in path and path.startswith(inside)
    }
    return sorted(inside + top for top in tops if top.endswith(_METADATA))


def _known_only_to_conda(
    site: str, conda: dict[CondaPackage, list[str]], found: list[Distribution]
) -> Iterator[Distribution]:
    """Packages that bring modules and no metadata, or whose metadata has gone."""
    described = {each.conda for each in found}
    from_pip = [each for each in found if each.conda is None]
    for package, listed in conda.items():
        if package in described:
            continue
        name = _name_and_version(listed[0])[0] if listed else package.name
        each = Distribution(name, package.version, Installer.CONDA, site, package.record)
        each.files, each.conda = package.files, package
        each.modules = tuple(modules_among(package.files, site, name))
        # When pip replaces a package, conda's record stays behind.
        is_replaced = listed and any(
            other.key == each.key or set(other.modules) & set(each.modules) for other in from_pip
        )
        if each.modules and not is_replaced:
            yield each


def _project_above(folder: str) -> str:
    parent = os.path.dirname(folder)
    is_below = not os.path.exists(f"{folder}/setup.py") and os.path.exists(f"{parent}/setup.py")
    return parent if is_below else folder


def _lines_if_sound(path: str) -> list[str]:
    try:
        return files_of.lines_of(path)
    except DamagedMetadata:
        return []
