"""The questions that the solver may ask about this machine."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from buildcfg.base.commands import CommandLog, CommandRunner
from buildcfg.base.errors import BuildcfgError
from buildcfg.configure.probe import compilers, cuda
from buildcfg.configure.probe.cache.store import open_store
from buildcfg.configure.probe.dependencies import recipes_for
from buildcfg.configure.probe.installations import ProbeContext
from buildcfg.configure.probe.libraries import try_all
from buildcfg.configure.probe.packages import how_to_get
from buildcfg.configure.probe.recipe import Recipe
from buildcfg.configure.probe.results import Compiler, Library, Rejection, Toolchain, Toolkit
from buildcfg.configure.probe.runner import ProbeRunner
from buildcfg.configure.request.catalogue import CUDA
from buildcfg.configure.request.model import ConfigureRequest
from buildcfg.configure.request.project import Dependency

T = TypeVar("T")
R = TypeVar("R")

_NVCC = "bin/nvcc"
_DEFAULT_SECONDS = 120  # for one command


class Prober:
    def __init__(self, runner: ProbeRunner) -> None:
        self.runner = runner

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return self.runner.each(function, items)

    def program(self, request: ConfigureRequest, name: str) -> Path | None:
        return compilers.locate(request, name)

    def named_compiler(
        self, request: ConfigureRequest, variable: str
    ) -> Compiler | Rejection | None:
        return compilers.named_compiler(request, variable)

    def launcher_in_cxx(self, request: ConfigureRequest) -> str:
        return compilers.command_words(request, "CXX")[1]

    def compilers(self, request: ConfigureRequest) -> list[Compiler]:
        return compilers.find_compilers(self.runner, request)

    def identify(
        self, request: ConfigureRequest, compiler: Compiler, added: tuple[str, ...] = ()
    ) -> Toolchain | Rejection:
        return compilers.identify(self.runner, request, compiler, added)

    def verify(self, request: ConfigureRequest, toolchain: Toolchain) -> Toolchain | Rejection:
        return compilers.verify(self.runner, request, toolchain)

    def emulator(self, request: ConfigureRequest, toolchain: Toolchain) -> tuple[str, ...]:
        """Wine, or qemu-user with the folder that holds the target's loader if that is not /."""
        if request.for_windows:
            wine = self.program(request, "wine") or self.program(request, "wine64")
            return (str(wine),) if wine else ()
        names = (f"qemu-{request.cpu}", f"qemu-{request.cpu}-static")
        qemu = next(filter(None, (self.program(request, name) for name in names)), None)
        if qemu is None:
            return ()
        if Path("/lib", toolchain.multiarch, "libc.so.6").exists():
            return (str(qemu),)
        question = [str(toolchain.compiler.path), *toolchain.compile_flags]
        libc = self.runner.run([*question, "-print-file-name=libc.so.6"]).stdout.strip()
        return str(qemu), "-L", str(Path(libc).resolve().parent.parent)

    def toolkits(self, request: ConfigureRequest) -> list[Toolkit | Rejection]:
        found = cuda.find_toolkits(self.runner, request)
        return found or [_no_toolkit(request)]

    def check_host(
        self, request: ConfigureRequest, toolkit: Toolkit, toolchain: Toolchain
    ) -> Rejection | None:
        return cuda.check_host(self.runner, request, toolkit, toolchain)

    def native_architectures(self, request: ConfigureRequest, toolkit: Toolkit) -> tuple[str, ...]:
        return cuda.native_architectures(self.runner, request, toolkit)

    def driver_release(self, request: ConfigureRequest) -> tuple[int, ...]:
        return () if request.host else cuda.driver_release(self.runner)

    def libraries(
        self,
        request: ConfigureRequest,
        dependency: Dependency,
        toolchain: Toolchain,
        toolkit: Toolkit | None = None,
    ) -> Iterator[Library | Rejection]:
        """Every installation, best first. If there is none, a Rejection says what was sought."""
        context = ProbeContext(self.runner, request, toolchain, toolkit)
        recipes = allowed_recipes(request, dependency)
        found_any = False
        for recipe in recipes:
            for outcome in try_all(context, recipe):
                found_any = True
                yield outcome
        if found_any or not recipes:
            return
        absent = wrong_folder(request, dependency) or _not_found(request, dependency)
        sees_system = request.for_windows or Path("/usr/include") in toolchain.include_folders
        yield absent if sees_system or absent.keys or toolkit else _outside_sysroot(absent)


@contextlib.contextmanager
def probing(request: ConfigureRequest, scratch: Path, log: CommandLog) -> Iterator[Prober]:
    """On leaving, ends any probe that is still running and removes the scratch folder."""
    store = open_store(os.environ, recheck=bool(request.value("recheck")))
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    commands = CommandRunner(log)
    try:
        yield Prober(ProbeRunner(scratch, commands, request.pins, _time_limit(), store))
    finally:
        commands.stop()
        shutil.rmtree(scratch, ignore_errors=True)
        if store:
            store.trim()


def _time_limit() -> float:
    text = os.environ.get("BUILDCFG_PROBE_SECONDS") or str(_DEFAULT_SECONDS)
    if not text.isdecimal() or not 0 < int(text) <= 86400:
        raise BuildcfgError(f"BUILDCFG_PROBE_SECONDS={text}: expected a whole number of seconds")
    return int(text)


def allowed_recipes(request: ConfigureRequest, dependency: Dependency) -> list[Recipe]:
    """Of a dependency's providers, those that the flags leave to choose from."""
    recipes = recipes_for(dependency)
    if not request.project.catalogue.alternatives(dependency.name):
        return recipes
    return (
        [each for each in recipes if each.variant_flag and request.value(each.variant_flag.key)]
        or [each for each in recipes if request.demands(each.name)]
        or [r for r in recipes if dependency.allows(r.name) and not request.forbids(r.name)]
    )


def recipe_to_install(request: ConfigureRequest, dependency: Dependency) -> Recipe:
    """Of several providers, the last is the one that every system has a package for."""
    return allowed_recipes(request, dependency)[-1]


def _outside_sysroot(absent: Rejection) -> Rejection:
    return replace(
        absent,
        evidence=(*absent.evidence, "this compiler has its own sysroot, and cannot use /usr"),
        keys=("CXX",),
        advice=("install it where the compiler came from, such as its conda environment",),
    )


def _no_toolkit(request: ConfigureRequest) -> Rejection:
    dependency = Dependency(CUDA)
    return wrong_folder(request, dependency, _NVCC) or _not_found(request, dependency, _NVCC)


def _title_and_files(recipes: Sequence[Recipe]) -> tuple[str, str]:
    return " or ".join(r.title for r in recipes), " or ".join(r.sought for r in recipes)


def wrong_folder(
    request: ConfigureRequest, dependency: Dependency, sought: str = ""
) -> Rejection | None:
    """The rejection for finding nothing in the DIR of `--with-X=DIR`, if that was given."""
    recipes = allowed_recipes(request, dependency)
    title, files = _title_and_files(recipes)
    for name in (*(recipe.name for recipe in recipes), dependency.name):
        if folder := request.folder(name):
            problem = f"has no {sought or files}" if folder.is_dir() else "is not a folder"
            reason = f"--with-{name} names {folder}, which {problem}"
            return Rejection(
                "missing-dependency", title, reason, keys=(f"with-{name}",), path=folder
            )
    return None


def _not_found(request: ConfigureRequest, dependency: Dependency, sought: str = "") -> Rejection:
    title, files = _title_and_files(allowed_recipes(request, dependency))
    recipe = recipe_to_install(request, dependency)
    return Rejection(
        "missing-dependency",
        title,
        f"{title} was not found",
        (f"sought: {sought or files}",),
        advice=how_to_get(request, recipe.name, recipe.packages),
    )
