"""The Makefile's targets."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TextIO

from buildcfg.base import commands
from buildcfg.base.errors import BuildcfgError
from buildcfg.base.resources import usable_cpus
from buildcfg.binaries.elf import starts_like_elf
from buildcfg.binaries.names import spellings
from buildcfg.configure import last_failure
from buildcfg.configure.build_folder import (
    GENERATED_FILES,
    LOG_FILE,
    PRIVATE_FOLDER,
    locked,
    unlink_compile_commands,
)
from buildcfg.configure.last_failure import LastFailure
from buildcfg.configure.make import dlls, jobs, outputs, wheel
from buildcfg.configure.make.drivers import driver_for
from buildcfg.configure.make.plan import INSPECTED, MakePlan
from buildcfg.configure.probe.windows import search_path, wine_variables
from buildcfg.configure.request.project import ProjectKind
from buildcfg.inspector.inputs.request import InspectRequest
from buildcfg.report import Finding, Report
from buildcfg.report.policy import find_policy
from buildcfg.report.wording import listing


class MakeConsole(Protocol):
    """Where a target's messages go, as they arise."""

    @property
    def stream(self) -> TextIO:
        """Gets Ninja's output."""

    def say(self, message: str) -> None: ...

    def show_build_failure(self, findings: Sequence[Finding]) -> None: ...

    def show_inspection(self, report: Report) -> None: ...


def run_target(folder: Path, target: str, console: MakeConsole) -> int:
    """Returns the exit status. `folder` is one configuration's, .buildcfg/HASH."""
    top, plan = folder.parent.parent, MakePlan.read(folder)
    if os.path.realpath(plan.build_folder) != os.path.realpath(top):
        raise BuildcfgError(
            f"this folder was configured as {plan.build_folder}; run configure here"
        )
    if target not in ("uninstall", "clean", "distclean") and (changed := plan.changed_inputs()):
        console.say(f"configuring again, because {listing(changed)} changed")
        if status := commands.run_attached(["/bin/sh", str(top / "config.status")]):
            return status
        folder = top / json.loads((top / "config.json").read_bytes())["folder"]
        plan = MakePlan.read(folder)
    with locked(top):
        return 0 if _Targets(plan, folder, console).run(target) else 1


class _Targets:
    """Each step returns whether it succeeded."""

    def __init__(self, plan: MakePlan, folder: Path, console: MakeConsole) -> None:
        self._console = console
        self._plan = plan
        self._folder = folder
        self._top = Path(plan.build_folder)
        self._build = str(folder / "build")
        self._driver = driver_for(plan, folder)
        self._is_declared = plan.kind == ProjectKind.DECLARED
        self._makeflags = os.environ.get("MAKEFLAGS", "")
        destination = os.environ.get("DESTDIR")
        self._destination = os.path.abspath(destination) if destination else ""

    def run(self, target: str) -> bool:
        if target not in ("uninstall", "distclean") and not self._has_ninja_file():
            return False
        match target:
            case "all":
                return self._compile() and self._inspect(self._publish())
            case "check" | "test":
                return self._check()
            case "install" | "install-strip":
                return self._install(strip=target == "install-strip")
            case "uninstall":
                return self._uninstall()
            case "wheel":
                return self._wheel()
            case "clean":
                return self._clean()
        return self._distclean()

    def _has_ninja_file(self) -> bool:
        """Ninja deletes its own file when it is interrupted while that is being rewritten."""
        if os.path.exists(f"{self._build}/build.ninja"):
            return True
        self._console.say("an interrupted run left no build.ninja; writing it again")
        return self._run(self._driver.regenerate())

    def _compile(self, *targets: str) -> bool:
        (self._folder / INSPECTED).unlink(missing_ok=True)
        last_failure.forget(self._top)
        arguments = [*self._ninja_options(), *targets]
        requested, console = jobs.requested_jobs(self._makeflags), self._console
        if jobs.run_ninja(
            self._plan, self._folder, arguments, requested, console.say, console.stream
        ):
            return True
        from buildcfg.logs import explain_log

        report = explain_log(self._folder / "build" / jobs.BUILD_LOG)
        last_failure.save(self._top, LastFailure(report.errors))
        console.show_build_failure(report.findings)
        return False

    def _ninja_options(self) -> list[str]:
        options = []
        letters = self._makeflags.partition(" ")[0]  # make's one-letter flags come first, undashed
        if "k" in letters and not letters.startswith("-"):
            options.append("-k0")
        if "1" in (os.environ.get("V"), os.environ.get("VERBOSE")):
            options.append("-v")
        return options

    def _publish(self) -> list[Path]:
        if self._is_declared:
            outputs.stage(self._plan, self._folder)
        else:
            outputs.forget_staged(self._folder)
        published, in_the_way = outputs.publish(self._plan, self._folder)
        for path in in_the_way:
            self._console.say(f"{path} is not ours, and was left as it is")
        return published

    def _inspect(self, published: list[Path]) -> bool:
        binaries = sorted({str(path.resolve()) for path in published if _is_binary(path)})
        if binaries:
            from buildcfg.configure.make.loaded_choice import ignored_choices
            from buildcfg.inspector.pipeline import find_faults

            policy = find_policy(Path(self._plan.source_folder), spellings)
            environment = self._environment_as_installed(binaries)
            found = find_faults(InspectRequest(tuple(binaries), environment))
            whole = found.report()
            ignored = ignored_choices(self._plan.chosen, binaries, environment)
            report = policy.apply(replace(whole, findings=(*ignored, *whole.findings)))
            for note in (
                dlls.shipping_notes(binaries, environment) if self._plan.for_windows else ()
            ):
                self._console.say(note)
            # The build is the job here, so a static or foreign program is no failure.
            if found.undone and not report.findings:
                self._console.say(found.why_undone())
            else:
                self._console.show_inspection(report)
            if report.errors:
                last_failure.save(self._top, LastFailure(report.errors))
                return False
        (self._folder / INSPECTED).touch()
        return True

    def _environment_as_installed(self, binaries: Sequence[str]) -> dict[str, str]:
        if self._plan.for_windows:
            own_folders = dlls.folders_with_dlls(binaries)
            return {"PATH": search_path([*own_folders, *self._plan.dll_folders])}
        environment = {**os.environ, "LD_LIBRARY_PATH": "", **self._plan.pins}
        # Once installed in /usr, the project's libraries are found with no rpath.
        if self._is_declared and self._plan.published["bin"] == "/usr/bin":
            own = self._plan.library_folder
            environment["LD_LIBRARY_PATH"] = f"{own}:{environment['LD_LIBRARY_PATH']}".strip(":")
        return environment

    def _check(self) -> bool:
        processes = min(jobs.requested_jobs(self._makeflags) or usable_cpus(), usable_cpus())
        command = self._driver.test(processes)
        # A target that runs the tests may not say that it needs `all`.
        if not command and not self._compile():
            return False
        if not self._compile("all", *self._driver.test_targets()):
            return False
        published = self._publish()
        variables = {}
        if self._plan.for_windows:  # with no rpath, a test finds a DLL in another folder by PATH
            folders = dlls.folders_with_dlls(path for _, path in self._driver.products())
            variables = wine_variables(folders, self._plan.environment())
        passed = not command or self._run(command, **variables)
        # Inspect even after a failure: it explains a test that could not start.
        return self._inspect(published) and passed

    def _install(self, *, strip: bool) -> bool:
        if not self._is_fresh() and not self.run("all"):
            return False
        outputs.check_writable(self._plan, self._folder, self._destination)
        variables = {"DESTDIR": self._destination} if self._destination else {}
        return self._run(self._driver.install(strip=strip), **variables)

    def _is_fresh(self) -> bool:
        """Whether nothing needs building. Then `sudo make install` leaves no files of root's."""
        dry_run = commands.run([self._plan.ninja, "-C", self._build, "-n"])
        return (self._folder / INSPECTED).exists() and "no work to do" in dry_run.stdout

    def _uninstall(self) -> bool:
        if not outputs.is_staged(self._folder):
            if not self._is_fresh() and not self.run("all"):
                return False
            outputs.stage(self._plan, self._folder)
        for path in outputs.uninstall(self._folder, self._destination):
            self._console.say(f"removed {path}")
        return True

    def _wheel(self) -> bool:
        """A wheel with errors never reaches dist/."""
        from buildcfg.inspector.pipeline import run_inspection

        wheel.check_possible(self._plan)
        if not self._is_fresh() and not self.run("all"):
            return False
        if not (built := wheel.build_wheel(self._plan, self._folder)):
            return False
        environment = self._plan.environment() | {"LD_LIBRARY_PATH": ""}
        request = InspectRequest((str(built),), environment)
        policy = find_policy(Path(self._plan.source_folder), spellings)
        report = policy.apply(run_inspection(request))
        self._console.show_inspection(report)
        if not report.errors:
            self._console.say(f"wrote {os.path.relpath(wheel.publish_wheel(self._plan, built))}")
        return not report.errors

    def _clean(self) -> bool:
        (self._folder / INSPECTED).unlink(missing_ok=True)
        outputs.unpublish(self._top)
        shutil.rmtree(self._folder / outputs.STAGE, ignore_errors=True)
        return self._run([self._plan.ninja, "-C", self._build, "-t", "clean"])

    def _distclean(self) -> bool:
        outputs.unpublish(self._top)
        unlink_compile_commands(self._top)
        for name in (*GENERATED_FILES, LOG_FILE):
            (self._top / name).unlink(missing_ok=True)
        shutil.rmtree(self._top / PRIVATE_FOLDER)
        return True

    def _run(self, command: Sequence[str], **variables: str) -> bool:
        return commands.run_attached(command, env=self._plan.environment() | variables) == 0


def _is_binary(path: Path) -> bool:
    if not path.is_file() or path.suffix == ".o":
        return False
    return path.suffix in (".exe", ".dll", ".pyd") or starts_like_elf(path)
