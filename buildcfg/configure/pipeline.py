"""Configure's steps, in order: request -> probe -> solve -> trial -> proof -> generate -> make."""

import contextlib
from collections.abc import Callable

from buildcfg.configure.build_folder import PRIVATE_FOLDER
from buildcfg.configure.generate import remembered
from buildcfg.configure.generate.drafts import drafting
from buildcfg.configure.generate.folder import opened_for_configure, write_folder
from buildcfg.configure.installing import PackageInstaller
from buildcfg.configure.probe.dependencies import catalogue
from buildcfg.configure.probe.prober import probing
from buildcfg.configure.refusal import ConfigureRefusal, refuse
from buildcfg.configure.request.invocation import Invocation
from buildcfg.configure.request.model import ConfigureRequest
from buildcfg.configure.request.narrowing import reject_unknown
from buildcfg.configure.rounds import Unsettled, settle, solver_for_ways_out
from buildcfg.configure.solve.outcomes import Configuration
from buildcfg.configure.solve.uninstalled_profiles import uninstalled_profiles

ConfigureOutcome = Configuration | ConfigureRefusal


def configure(invocation: Invocation, say: Callable[[str], None]) -> ConfigureOutcome:
    """`say` gets warnings and progress as they arise."""
    # 1. Request: the project, the environment, profiles and flags.
    request = invocation.request(invocation.project(catalogue()))
    reject_unknown(request)
    for warning in request.warnings:
        say(f"warning: {warning}")
    installer = PackageInstaller(request, say)
    installer.install_up_front(request.profiles)
    outcome = _attempt(request, invocation)
    # A missing compiler hides missing libraries, so --install-missing may take several rounds.
    while isinstance(outcome, ConfigureRefusal) and installer.install(outcome.missing_packages):
        outcome = _attempt(request, invocation)
    return outcome


def _attempt(request: ConfigureRequest, invocation: Invocation) -> ConfigureOutcome:
    scratch = request.build_folder / PRIVATE_FOLDER / "probes"
    # 2. Probe: finds and tries compilers and libraries, as the solver asks for them.
    with (
        opened_for_configure(request) as log,
        probing(request, scratch, log) as prober,
        drafting(log) as drafts,
    ):
        if conflict := uninstalled_profiles(request, prober):
            return refuse(request, conflict, log)
        # 3. Solve, 4. trial, and 5. proof that the project's own configure follows the choice.
        outcome = settle(request, prober, drafts)
        if isinstance(outcome, Unsettled):
            solver = solver_for_ways_out(outcome, prober, drafts)
            return refuse(outcome.request, outcome.conflict, log, solver)
        # 6. Generate: the Makefile and config.*.
        build_files = outcome.learned.files
        write_folder(outcome.configuration, outcome.folder, outcome.plan, build_files, invocation)
        drafts.keep(outcome.folder)
        if build_files:
            with contextlib.suppress(OSError):  # it is only a shortcut
                remembered.save(request, outcome.learned)
    # 7. Make: that Makefile calls `run_target` in make/targets.py, in a process of its own.
    return outcome.configuration
