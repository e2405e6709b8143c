"""Symbol version names, and the releases that introduced them."""

import re

from buildcfg.base.knowledge import knowledge

_NUMBERED = re.compile(r"(.*?)_?v?(\d{1,9}(?:\.\d{1,9})*)")


def split_version(name: str) -> tuple[str, tuple[int, ...]]:
    """("GLIBCXX", (3, 4, 30)) for GLIBCXX_3.4.30. The numbers are empty for GLIBC_PRIVATE."""
    parts = _NUMBERED.fullmatch(knowledge("versions")["features"]["releases"].get(name, name))
    return (parts[1], tuple(map(int, parts[2].split(".")))) if parts else (name, ())


def newest_version_of_gcc(release: tuple[int, ...]) -> str | None:
    """The newest GLIBCXX in the libstdc++ of that GCC. None for one that the table lacks."""
    prefix = "GLIBCXX_3.4."
    table = knowledge("versions")["libstdcxx"]["first_gcc"][prefix]
    firsts = {int(number): tuple(map(int, gcc.split("."))) for number, gcc in table.items()}
    reached = [number for number, first in firsts.items() if first <= release]
    is_known = reached and release[0] <= max(firsts.values())[0]
    return f"{prefix}{max(reached)}" if is_known else None


def release_of(name: str) -> str | None:
    """The first release with this version, for the system's own libraries."""
    series, numbers = split_version(name)
    if series == "GLIBC" and numbers:
        return f"glibc {'.'.join(map(str, numbers))}"
    if series == "GCC" and numbers:
        return f"the libgcc of GCC {numbers[0] if numbers[0] > 4 else name.removeprefix('GCC_')}"
    for prefix, table in knowledge("versions")["libstdcxx"]["first_gcc"].items():
        if name.startswith(prefix) and numbers:
            releases = {int(number): gcc for number, gcc in table.items()}
            if numbers[-1] > max(releases):
                return f"a libstdc++ newer than that of GCC {releases[max(releases)]}"
            if numbers[-1] in releases:
                return f"the libstdc++ of GCC {releases[numbers[-1]]}"
    return None


def numbers_in(release: str) -> tuple[int, ...]:
    """(1, 26, 4) for "1.26.4". It takes any text, as a package's own version may be."""
    return tuple(map(int, re.findall(r"\d{1,9}", release)))
