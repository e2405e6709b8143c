"""Which modules a distribution provides, by the names of its files."""

import os
import re
from collections.abc import Iterable, Iterator

from buildcfg.base.paths import slashed, under
from buildcfg.environments.inventory.distributions import normalised
from buildcfg.environments.inventory.metadata import DamagedMetadata, read

# An extension may be tagged for any Python. With no tag, libNAME.so is a library.
_MODULE_FILE = re.compile(r"(\w+)\.(?:pyc?|[\w-]+\.so|(?:[\w-]+\.)?pyd)|(?!lib)(\w+)\.so")
_DECLARES_A_NAMESPACE = re.compile(r"\b(extend_path|declare_namespace)\(")
_CODE = re.compile(r"^\s*[^#\s]", re.MULTILINE)
_DEEPEST_NAMESPACE = 4
# What careless packaging leaves beside a package.
_STRAYS = frozenset({
    "bench", "benchmark", "benchmarks", "bin", "build", "ci", "conftest", "demo", "demos", "dist",
    "doc", "docs", "example", "examples", "include", "noxfile", "sample", "samples", "script",
    "scripts", "setup", "share", "src", "test", "testing", "tests", "third_party", "tools",
    "tutorials", "venv", "versioneer",
})  # fmt: skip


def modules_among(paths: Iterable[str], folder: str, distribution: str) -> list[str]:
    """The modules that those of `paths` provide which lie in `folder`, an entry of sys.path."""
    start = len(folder) + 1
    inside = under(folder)
    endings = (".py", ".so", ".pyc", ".pyd")
    names = [
        slashed(path[start:])
        for path in paths
        if path.endswith(endings) and path.startswith(inside)
    ]
    return list(_modules(names, folder, (), normalised(distribution)))


def modules_on_disk(folder: str, top_levels: Iterable[str], distribution: str) -> list[str]:
    """The same where nothing lists the files. `top_levels` are names of modules in `folder`."""
    wanted = set(top_levels)
    entries = (under(folder, name) for name in listing(folder) if name.partition(".")[0] in wanted)
    return modules_among((p for e in entries for p in _upper_files(e, 0)), folder, distribution)


def listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _upper_files(path: str, depth: int) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
    elif depth <= _DEEPEST_NAMESPACE and os.path.basename(path).isidentifier():
        names = listing(path)
        if "__init__.py" in names and not _stands_for_a_namespace(path):
            yield under(path, "__init__.py")
        else:
            for name in names:
                yield from _upper_files(under(path, name), depth + 1)


def _modules(names: list[str], folder: str, parents: tuple[str, ...], key: str) -> Iterator[str]:
    below: dict[str, list[str]] = {}
    files = set()
    for name in names:
        first, slash, rest = name.partition("/")
        if slash:
            below.setdefault(first, []).append(rest)
        elif module := _module_of(name):
            files.add(module)
    for name in sorted(files | below.keys()):
        if not name.isidentifier() or name.startswith("__") or name.endswith("__mypyc"):
            continue
        if is_stray(name, key):
            continue
        if name in files or _is_package(below[name], f"{folder}/{name}", key):
            yield ".".join((*parents, name))
        elif len(parents) < _DEEPEST_NAMESPACE:
            yield from _modules(below[name], f"{folder}/{name}", (*parents, name), key)


def is_stray(name: str, key: str) -> bool:
    """`key` is the normalised name of the distribution, which may really be called so."""
    is_suspect = name in _STRAYS or name.startswith("test_")
    return is_suspect and normalised(name) not in (key, key.rpartition("-")[2])


def _module_of(file_name: str) -> str | None:
    match = _MODULE_FILE.fullmatch(file_name)
    return match and (match[1] or match[2])


def _is_package(names: list[str], folder: str, key: str) -> bool:
    """Before PEP 420, each portion of a namespace brought its own copy of a token __init__.py."""
    direct = [name for name in names if "/" not in name]
    if not any(name.startswith("__init__.") for name in direct):
        return False
    is_named_as_a_portion = key.startswith(normalised(os.path.basename(folder)) + "-")
    if not is_named_as_a_portion or len(names) == 1 or len(direct) > 2:
        return True
    return not (_stands_for_a_namespace(folder) and "__init__.py" in direct)


def _stands_for_a_namespace(folder: str) -> bool:
    try:
        text = read(f"{folder}/__init__.py")
    except DamagedMetadata:
        return False
    if text is None:
        return False
    return not _CODE.search(text) or (len(text) < 1000 and bool(_DECLARES_A_NAMESPACE.search(text)))
