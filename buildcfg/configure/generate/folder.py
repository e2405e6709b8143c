"""Writing the build folder so that a failure at any point leaves the earlier configuration whole.

Once a draft is complete, the few files at the top are written aside, and renamed into place
together.
"""

import contextlib
import os
import shutil
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from buildcfg.base.commands import CommandLog
from buildcfg.base.errors import BuildcfgError
from buildcfg.configure import last_failure
from buildcfg.configure.build_folder import (
    GENERATED_MARK,
    LOG_FILE,
    PRIVATE_FOLDER,
    check_ours,
    locked,
    unlink_compile_commands,
)
from buildcfg.configure.generate import scripts
from buildcfg.configure.generate.drafts import compilers, earlier_plan
from buildcfg.configure.generate.json_records import config_json
from buildcfg.configure.make import outputs
from buildcfg.configure.make.plan import INSPECTED, PLAN_FILE, MakePlan, stamp
from buildcfg.configure.probe.python_packages import DEFAULT_PYTHON
from buildcfg.configure.proof.deviations import chosen_libraries
from buildcfg.configure.request.invocation import Invocation
from buildcfg.configure.request.model import ConfigureRequest
from buildcfg.configure.request.project import FILE_NAME, ProjectKind
from buildcfg.configure.request.unsafe_paths import why_unusable_for_project
from buildcfg.configure.solve.outcomes import Configuration

_CONFIGURATIONS_KEPT = 3  # so that going back to a recent one rebuilds nothing


@contextlib.contextmanager
def opened_for_configure(request: ConfigureRequest) -> Iterator[CommandLog]:
    """Check the source and build folders, lock the build folder, and start its config.log."""
    source, top = request.project.folder, request.build_folder
    for folder in (source, top):
        if reason := why_unusable_for_project(folder):
            raise BuildcfgError(reason)
        if request.project.kind is ProjectKind.CMAKE and ";" in str(folder):
            raise BuildcfgError(f"{folder}: CMake cannot handle the ; in this path")
    if request.project.kind is ProjectKind.DECLARED and not (source / "meson.build").is_file():
        raise BuildcfgError(f"{source} has no meson.build; `buildcfg init` writes one")
    check_ours(top)
    with locked(top):
        last_failure.forget(top)
        log = CommandLog(top / LOG_FILE)
        log.write(f"{GENERATED_MARK}\n$ {request.command_line()}")
        yield log


def write_folder(
    configuration: Configuration,
    folder: Path,
    plan: MakePlan,
    build_files: Sequence[Path],
    invocation: Invocation,
) -> None:
    """Makes `folder` the current configuration. A change to `build_files` repeats configure."""
    request = configuration.request
    top = request.build_folder
    name = str(folder.relative_to(top))
    plan = replace(
        plan,
        inputs={str(path): stamp(path) for path in (*_inputs(configuration), *build_files)},
        chosen=chosen_libraries(configuration),
        wheel_folder=str(request.project.wheel_folder or ""),
        python=request.value("python", DEFAULT_PYTHON),
    )
    earlier = earlier_plan(folder)
    installs_alike = earlier and earlier.install_options == plan.install_options
    if not _is_current(top, name) or not installs_alike:
        (folder / INSPECTED).unlink(missing_ok=True)  # bin/ and lib/ are from another build
        outputs.forget_staged(folder)
    _replace_together(
        {
            folder / scripts.MAKE_SCRIPT: scripts.make_script(plan, sys.executable),
            folder / PLAN_FILE: plan.to_json(),
            top / "config.json": config_json(configuration, name),
            top / "config.status": scripts.config_status(request, invocation),
            top / "Makefile": scripts.makefile(name),
        },
        top / PRIVATE_FOLDER,
    )
    if not os.path.lexists(link := unlink_compile_commands(top)):
        link.symlink_to(f"{name}/build/{link.name}")
    _remove_old_configurations(folder)


def _remove_old_configurations(current: Path) -> None:
    plans = sorted(current.parent.glob(f"*/{PLAN_FILE}"), key=lambda path: path.stat().st_mtime)
    for old in plans[:-_CONFIGURATIONS_KEPT]:
        if old.parent != current:
            old.unlink()
            shutil.rmtree(old.parent, ignore_errors=True)


def _inputs(configuration: Configuration) -> list[Path]:
    request = configuration.request
    inputs = [path for path in [request.project.folder / FILE_NAME] if path.exists()]
    inputs += [*(profile.path for profile in request.profiles), *compilers(configuration)]
    inputs += (Path(file) for matched in configuration.matched for file in matched.files)
    for library in configuration.libraries.values():
        candidate = library.candidate
        inputs += filter(None, (candidate.header, *candidate.files[:3]))
        inputs += candidate.programs.values()
    return inputs


def _is_current(top: Path, name: str) -> bool:
    makefile = top / "Makefile"
    return makefile.exists() and name in makefile.read_text(encoding="utf-8")


def _replace_together(files: Mapping[Path, str], scratch: Path) -> None:
    """A full disk stops this before the first rename, and a signal waits until after the last."""
    drafts = {path: scratch / f"{path.name}.new" for path in files}
    try:
        for path, text in files.items():
            drafts[path].write_text(text, encoding="utf-8")
            if text.startswith("#!"):
                drafts[path].chmod(0o755)
        held = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
        before = signal.pthread_sigmask(signal.SIG_BLOCK, held)
        try:
            for path, draft in drafts.items():
                draft.replace(path)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
