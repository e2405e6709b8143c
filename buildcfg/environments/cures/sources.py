"""Where a distribution came from, and so where it can be had again."""

import re

from buildcfg.environments.cures.companions import companions_of
from buildcfg.environments.cures.shell import is_package_name
from buildcfg.environments.cures.specifiers import parsed_version
from buildcfg.environments.inventory.distributions import Distribution, Installer
from buildcfg.inspector.installed.python import Interpreter


def is_a_project(distribution: Distribution) -> bool:
    """It was built from a folder, a repository or an archive of sources."""
    origin = distribution.origin
    return origin is not None and not re.search(r"\.whl(#.*)?$", origin.location)


def is_its_own_folder(distribution: Distribution) -> bool:
    """easy_install and `setup.py develop` put a folder on sys.path for each distribution."""
    is_developed = distribution.is_editable and distribution.metadata.endswith(".egg-info")
    return is_developed or distribution.site.endswith(".egg")


def was_compiled_here(distribution: Distribution) -> bool:
    """An index takes no wheel that is tagged plain "linux"."""
    if distribution.installer not in (Installer.PIP, Installer.UV):
        return False
    version = parsed_version(distribution.version)
    # Some projects rename their wheels for the index, and leave the old tag inside.
    is_vendor_build = (version and version.local) or companions_of(distribution.key)
    is_plain = any("-linux_" in tag for tag in distribution.tags)
    return is_a_project(distribution) or (is_plain and not (is_vendor_build or distribution.origin))


def may_be_on_an_index(distribution: Distribution) -> bool:
    """A private project's name may be a stranger's there."""
    if not is_package_name(distribution.name) or not parsed_version(distribution.version):
        return False
    if distribution.origin is None:
        return True
    is_portable = any("manylinux" in tag or "musllinux" in tag for tag in distribution.tags)
    return is_portable and not is_a_project(distribution)


def python_of(distribution: Distribution) -> tuple[int, ...] | None:
    """The release of CPython that its wheel is for. None: it suits several, or does not say."""
    found = {re.match(r"cp(\d)(\d+)-cp\d", tag) for tag in distribution.tags}
    releases = {(int(match[1]), int(match[2])) for match in found if match}
    return releases.pop() if len(releases) == 1 and None not in found else None


def may_predate(distribution: Distribution, python: Interpreter) -> bool:
    """Its wheel is from an index and for an older Python, so its release may have none for this."""
    built_for = python_of(distribution)
    is_fetched = may_be_on_an_index(distribution) and not was_compiled_here(distribution)
    return is_fetched and built_for is not None and built_for < python.version[:2]
