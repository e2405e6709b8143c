"""Reading the traits of everything that a request matches."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf.constants import STB_GLOBAL
from buildcfg.binaries.elf.fatbin import cuda_modules
from buildcfg.binaries.names.cxx_abi import StandardLibrary, libstdcxx_offering
from buildcfg.binaries.python_extensions import is_extension
from buildcfg.configure.match.cxx_interface import read_abi
from buildcfg.configure.match.model import (
    BindingTrait,
    BlasTrait,
    CudaTrait,
    GpuCodeTrait,
    LibstdcxxTrait,
    Matched,
    OpenMpTrait,
    ProtobufTrait,
)
from buildcfg.configure.match.targets import MatchTarget, file_target, find_target, package_target
from buildcfg.configure.probe.dependencies import recipes_for
from buildcfg.configure.probe.python_packages import PackagedLibrary, interpreter
from buildcfg.configure.probe.runner import ProbeRunner
from buildcfg.configure.request.facts import facts
from buildcfg.configure.request.model import ConfigureRequest
from buildcfg.inspector.checks.common.runtimes import imports
from buildcfg.inspector.inputs.modules import Module
from buildcfg.inspector.loader import LoadedObject


def read_matches(runner: ProbeRunner, request: ConfigureRequest) -> tuple[Matched, ...]:
    """One for each `--match`, and for each required library that lives in a Python package.

    Raises BuildcfgError for a `--match` that names nothing usable.
    """
    if request.value("python"):
        interpreter(runner, request)  # for its errors
    found: dict[str, Matched] = {}
    for matched in (*_packaged(runner, request), *_named(runner, request)):
        first = found.setdefault(matched.path, replace(matched, keys=()))
        found[matched.path] = replace(first, keys=(*first.keys, *matched.keys))
    return tuple(found.values())


def _named(runner: ProbeRunner, request: ConfigureRequest) -> Iterator[Matched]:
    def read(word: str) -> Matched:
        return _read(find_target(runner, request, word))

    for key, setting in request.settings.items():
        if key.startswith("match ") and setting.value:
            question = ("match", setting.value, request.value("python"))
            yield replace(runner.once(question, partial(read, setting.value)), keys=(key,))


def _packaged(runner: ProbeRunner, request: ConfigureRequest) -> Iterator[Matched]:
    for need in request.needs:
        recipe = recipes_for(need.dependency)[0] if need.required and not need.forbidden else None
        if isinstance(recipe, PackagedLibrary) and (home := recipe.home(runner, request)):
            question = ("match", home, request.value("python"))
            matched = runner.once(question, partial(_read_packaged, runner, request, recipe))
            yield replace(matched, keys=need.keys, least_standard=recipe.least_standard(home))


def _read_packaged(
    runner: ProbeRunner, request: ConfigureRequest, recipe: PackagedLibrary
) -> Matched:
    home = recipe.home(runner, request)
    assert home is not None
    if (home / "__init__.py").exists() and (python := interpreter(runner, request)):
        module = Module(recipe.name, str(home / "__init__.py"), (str(home),))
        return _read(package_target(request, python, recipe.name, [module]))
    # Without Python, the last of its libraries brings the others.
    whole = file_target(runner, request, str(home / f"lib/lib{recipe.libraries[-1]}.so"))
    return _read(replace(whole, name=recipe.name, path=str(home), named=None))


def _read(target: MatchTarget) -> Matched:
    process, members, own = target.process, target.members, target.own
    binding = _pybind11(own)
    reachable = _reachable(target)
    return Matched(
        name=target.name,
        path=target.path,
        keys=(),
        python=target.python.executable if target.python else None,
        machine=process.program.file.machine,
        process=process,
        abi=read_abi(target, binding),
        libstdcxx=_libstdcxx(target),
        cuda=_cuda(members),
        gpu_code=_gpu_code([target.named] if target.named else own),
        openmp=tuple(_openmp(members)),
        blas=_blas(reachable),
        protobuf=_protobuf(reachable),
        pybind11=binding,
    )


def _reachable(target: MatchTarget) -> list[LoadedObject]:
    """The files whose names new code would see: the global scope, and whatever it might link.

    What only an extension module needs stays in that module's own scope.
    """
    linkable = [target.named] if target.named else target.own
    queue = [*target.process.global_scope, *(m for m in linkable if not is_extension(m.file))]
    for member in queue:
        queue += [each for each in member.dependencies if each not in queue]
    return queue


def _libstdcxx(target: MatchTarget) -> LibstdcxxTrait | None:
    for member in target.members:
        if member.file.soname != StandardLibrary.LIBSTDCXX.soname:
            continue
        # A plain library has no say in this: the program that we link may bring a newer one.
        if target.process.hostless and member.from_system:
            return None
        newest = libstdcxx_offering(member.file.defined_versions).newest_version
        return LibstdcxxTrait(newest, member.path) if newest else None
    return None


def _cuda(members: Sequence[LoadedObject]) -> CudaTrait | None:
    """None too if it has parts for several releases, since it then chooses as it runs."""
    found = [
        CudaTrait(int(match[1]), name, member.path, provider.path if provider else None)
        for member in members
        for name in member.file.needed
        if (match := re.fullmatch(facts("match")["cuda"]["soname"], name))
        for provider in [member.providers.get(name)]
    ]
    return found[0] if len({each.major for each in found}) == 1 else None


def _gpu_code(members: Sequence[LoadedObject]) -> GpuCodeTrait | None:
    by_file = {}
    for member in members:
        with contextlib.suppress(ValueError):  # code that we cannot read constrains nothing
            by_file[member.path] = cuda_modules(member.file.data, member.file.sections)
    modules = [module for each in by_file.values() for module in each]
    if not modules:
        return None
    # A few kernels are often built for one more chip, which the rest reach through an older one.
    counts = Counter(number for module in modules for number in {i.architecture for i in module})
    usual = sorted(number for number, count in counts.items() if 2 * count >= max(counts.values()))
    largest = max(by_file, key=lambda path: len(by_file[path]))
    return GpuCodeTrait(frozenset().union(*modules), tuple(usual), largest)


def _openmp(members: Sequence[LoadedObject]) -> Iterator[OpenMpTrait]:
    for runtime in members:
        soname = runtime.file.soname or runtime.name
        if re.fullmatch(facts("runtimes")["openmp"]["soname"], soname):
            # conda's libgomp.so.1 can be a link to LLVM's runtime, which then has both names.
            aliases = {n for m in members for n, each in m.providers.items() if each is runtime}
            is_gnu = not runtime.file.find(knowledge("symbols")["openmp"]["llvm_export"])
            yield OpenMpTrait(frozenset({soname, *aliases}), is_gnu, runtime.path)


def _blas(members: Sequence[LoadedObject]) -> BlasTrait | None:
    """A BLAS with names of its own, as in NumPy's wheels, can meet no other."""
    known = facts("match")["blas"]
    definers = [member for member in members if member.file.find(known["export"])]
    if not definers:
        return None
    # Debian's libblas64.so.3 only forwards to the OpenBLAS that has the mark.
    first = definers[0]
    is_wide = re.search(knowledge("symbols")["blas"]["wide_names"], first.name) or any(
        member.file.constant(known["wide-mark"].encode()) is not None
        for member in definers
        if member is first or member in first.dependencies
    )
    return BlasTrait(64 if is_wide else 32, first.path)


def _protobuf(members: Sequence[LoadedObject]) -> ProtobufTrait | None:
    prefix = facts("match")["protobuf"]["export-prefix"]
    holder = next(
        (m for m in members if m.file.symbols.indices(prefix=prefix, bindings=(STB_GLOBAL,))), None
    )
    return ProtobufTrait(holder.file.soname or holder.name, holder.path) if holder else None


def _pybind11(members: Sequence[LoadedObject]) -> BindingTrait | None:
    """The tag that most of its modules have."""
    prefix = knowledge("binders")["pybind11"]["registry_prefix"].encode()
    paths: dict[str, list[str]] = {}
    for member in members:
        if imports(member.file, "PyCapsule_New") and (at := member.file.constant(prefix)):
            tag = member.file.read(at + len(prefix) - 1, 256).partition(b"\0")[0]
            paths.setdefault(tag.decode(errors="replace").rstrip("_"), []).append(member.path)
    usual = max(paths, key=lambda tag: len(paths[tag]), default=None)
    return BindingTrait(usual, paths[usual][0]) if usual else None
