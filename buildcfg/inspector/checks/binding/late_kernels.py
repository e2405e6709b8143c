"""A library opens its kernels when first used, and they expect to find it in the global scope.

That works for a program that links the library. Under a plugin or a Python extension the library
is in a local scope, where a file that is opened later cannot see it.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import ElfFile, Symbol
from buildcfg.binaries.elf.constants import STB_GLOBAL
from buildcfg.binaries.names import readable
from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.common.evidence import paths_of, route_to
from buildcfg.inspector.checks.common.interposition import is_runtime
from buildcfg.inspector.checks.common.runtimes import imports
from buildcfg.inspector.loader import Load, LoadedObject
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

_SHARED_START = len("libfft")
_MOST_SIBLINGS = 64


class KernelsCannotSee(NamedTuple):
    root: LoadedObject
    opener: LoadedObject
    kernels: list[str]
    wanted: list[Symbol]  # by the first
    layers: list[LoadedObject]  # which define those

    def wording(self) -> Wording:
        root, opener, kernels, wanted, layers = self
        fix = [
            f"or open {root.name} with RTLD_GLOBAL",
            f"or link the kernels with {listing(layer.name for layer in layers)}",
        ]
        single = knowledge("libraries")["single_libraries"]["by_core"].get(
            opener.name.split(".")[0]
        )
        if single:
            fix.insert(0, f"link {root.name} with {single} alone, which opens the layers globally")
        return Wording(
            f"{opener.name} opens kernels such as {os.path.basename(kernels[0])} later, and they "
            f"cannot see it in the local scope of {root.name}",
            [
                f"wanted: {listing((readable(s.name) for s in wanted), most=3)} by {kernels[0]}, "
                "which does not link what defines them",
                route_to(opener),
                "effect: the first call that needs a kernel fails, with the library's own message",
            ],
            fix,
            [f"put it in the global scope: LD_PRELOAD={':'.join(layer.path for layer in layers)}"],
        )


def find(context: Context, load: Load) -> Iterator[Fault]:
    if load.is_startup or load.global_scope or load.root is None:
        return
    for opener in load.objects:
        if opener is load.root or is_runtime(opener) or not imports(opener.file, "dlopen"):
            continue
        stem = opener.name[:_SHARED_START]
        layers = [m for m in load.objects if m.name.startswith(stem) and m is not load.root]
        blind = {
            path: wanted
            for path, file in _unloaded_siblings(context, opener)
            if (wanted := _out_of_sight(context, file, layers))
            and opener.file.constant(os.path.basename(path).partition(".")[0].encode())
        }
        if blind:
            wanted = next(iter(blind.values()))
            cause = KernelsCannotSee(load.root, opener, list(blind), wanted, layers)
            paths = (*paths_of(load.root, opener), next(iter(blind)))
            names = tuple(symbol.name for symbol in wanted)
            yield Fault("undefined-symbol", Severity.WARNING, cause, paths, names)


def _unloaded_siblings(context: Context, opener: LoadedObject) -> Iterator[tuple[str, ElfFile]]:
    """Files in its folder whose names start as its own does."""
    files = context.process.machine.files
    try:
        names = os.listdir(files.openable(opener.origin))
    except OSError:
        return
    alike = sorted(n for n in names if n.startswith(opener.name[:_SHARED_START]) and ".so" in n)
    for path in (os.path.join(opener.origin, name) for name in alike[:_MOST_SIBLINGS]):
        if (file := files.try_open(path)) and not context.process.object_at(path):
            yield path, file


def _out_of_sight(context: Context, kernel: ElfFile, layers: list[LoadedObject]) -> list[Symbol]:
    """What the kernel takes from the layers, if it links nothing that could lead there."""
    if any(name.startswith(layers[0].name[:_SHARED_START]) for name in kernel.needed):
        return []
    wanted = kernel.symbols.select(defined=False, bindings=[STB_GLOBAL])
    scope = context.process.global_scope
    unseen = [s for s in wanted if not any(member.file.exports(s) for member in scope)]
    # If it needs more than is loaded, it is a layer, which the opener will arrange for itself.
    if not all(any(member.file.exports(s) for member in layers[0].scope.objects) for s in unseen):
        return []
    return [symbol for symbol in unseen if any(m.file.exports(symbol) for m in layers)]


CHECK = Check(find, ("undefined-symbol",), Stage.BINDING, rank=45)
