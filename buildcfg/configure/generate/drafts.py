"""Configurations that the build system has set up, and that nothing refers to yet.

Each has a folder of its own, .buildcfg/<hash>, so a failure leaves the earlier one whole.
"""

import contextlib
import errno
import hashlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from buildcfg.base.commands import CommandLog, CommandRunner
from buildcfg.base.errors import BuildcfgError
from buildcfg.configure.backends.files import write_files
from buildcfg.configure.backends.installation import mirrored_folders
from buildcfg.configure.backends.interface import Backend, SetUp
from buildcfg.configure.backends.selection import backend_for, cmake_program
from buildcfg.configure.build_folder import PRIVATE_FOLDER
from buildcfg.configure.make.plan import PLAN_FILE, MakePlan, ninja_program, stamp
from buildcfg.configure.request.project import ProjectKind
from buildcfg.configure.request.settings import PREFIX_VARIABLES, TOOL_VARIABLES
from buildcfg.configure.solve.outcomes import Configuration


@dataclass(frozen=True)
class Draft:
    configuration: Configuration  # what the build system was told
    backend: Backend
    folder: Path
    plan: MakePlan
    set_up: SetUp


class Drafts:
    def __init__(self, log: CommandLog) -> None:
        self._runner = CommandRunner(log)
        self._drafts: dict[Path, Draft] = {}
        self._touched: dict[Path, Backend] = {}
        self._kept: Path | None = None

    def __bool__(self) -> bool:
        return bool(self._drafts)

    def of(self, configuration: Configuration) -> Draft:
        """Runs the project's configure, unless this run already has with the same files."""
        folder = folder_of(configuration)
        if folder not in self._drafts:
            self._drafts[folder] = self._set_up(configuration, folder)
        return self._drafts[folder]

    def keep(self, folder: Path) -> None:
        self._kept = folder

    def discard_others(self) -> None:
        for folder, backend in self._touched.items():
            if folder == self._kept:
                continue
            if not (folder / PLAN_FILE).exists():
                shutil.rmtree(folder, ignore_errors=True)
                continue
            earlier = MakePlan.read(folder)
            backend.set_up(earlier, folder, earlier.install_options, self._runner)

    def _set_up(self, configuration: Configuration, folder: Path) -> Draft:
        backend = backend_for(configuration.request)
        plan = _plan(configuration, backend, folder)
        earlier = earlier_plan(folder)
        set_up = None
        if earlier and list(earlier.install_options) == plan.install_options:
            set_up = backend.as_it_stands(plan, folder)
        else:
            self._touched[folder] = backend
        if not earlier:
            shutil.rmtree(folder, ignore_errors=True)
        if set_up is None:
            write_files(backend.files(configuration, folder))
            options = [*plan.install_options, *backend.options(configuration, folder)]
            set_up = backend.set_up(plan, folder, options, self._runner)
        no_space, result = os.strerror(errno.ENOSPC), set_up.result
        if not result.ok and no_space in result.stdout + result.stderr:
            raise BuildcfgError(f"{folder}: {no_space}")
        return Draft(configuration, backend, folder, plan, set_up)


@contextlib.contextmanager
def drafting(log: CommandLog) -> Iterator[Drafts]:
    """On leaving, every folder but the one that was kept is as it was before."""
    drafts = Drafts(log)
    try:
        yield drafts
    finally:
        drafts.discard_others()


def earlier_plan(folder: Path) -> MakePlan | None:
    try:
        return MakePlan.read(folder)
    except BuildcfgError:
        return None


def compilers(configuration: Configuration) -> list[Path]:
    """Ninja does not rebuild when one of these programs changes, so we track them."""
    programs = [configuration.toolchain.compiler.path]
    programs += map(Path, configuration.toolchain.c_compiler[:1])
    if configuration.cuda:
        programs.append(configuration.cuda.toolkit.nvcc)
    return programs


def folder_of(configuration: Configuration) -> Path:
    """Differs whenever an object file built under one could be wrong under the other."""
    request, anywhere = configuration.request, Path("/")
    backend = backend_for(request)
    variables = [name for name in TOOL_VARIABLES if name not in ("PATH", "LD_LIBRARY_PATH")]
    if request.project.kind is not ProjectKind.DECLARED:
        variables += PREFIX_VARIABLES  # the build system keeps what it has found through these
    ingredients = (
        backend.files(configuration, anywhere),
        backend.options(configuration, anywhere),
        # A later run can change such an option, but cannot withdraw it.
        [option.partition("=")[0] for option in backend.install_options(configuration, anywhere)],
        [request.project.folder, request.build_folder, ninja_program(), cmake_program(request)],
        [stamp(path) for path in compilers(configuration)],
        [request.value(name) for name in variables],
    )
    identity = hashlib.sha256(ascii(ingredients).encode()).hexdigest()[:12]
    return request.build_folder / PRIVATE_FOLDER / identity


def _plan(configuration: Configuration, backend: Backend, folder: Path) -> MakePlan:
    request = configuration.request
    return MakePlan(
        source_folder=str(request.project.folder),
        build_folder=str(request.build_folder),
        ninja=ninja_program(),
        pins={**request.pins, **backend.variables(configuration, folder)},
        inputs={},  # known once the choice is final
        published=mirrored_folders(request),
        memory_per_job=request.project.memory_per_job,
        kind=request.project.kind,
        cmake=cmake_program(request),
        install_options=backend.install_options(configuration, folder),
        host=request.host,
        dll_folders=list(map(str, configuration.dll_folders)),
    )
