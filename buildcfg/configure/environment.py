"""`buildcfg env`: configure's choice, for a build that someone else drives."""

import contextlib
import hashlib
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from buildcfg.base.commands import CommandLog
from buildcfg.base.user_cache import cache_folder
from buildcfg.configure import last_failure
from buildcfg.configure.backends.cmake_files import TOOLCHAIN_FILE, toolchain_file
from buildcfg.configure.backends.files import write_files
from buildcfg.configure.backends.meson_files import machine_file
from buildcfg.configure.backends.steering import Steering
from buildcfg.configure.backends.variables import build_variables
from buildcfg.configure.build_folder import LOG_FILE, MACHINE_FILE, PRIVATE_FOLDER
from buildcfg.configure.choosing import choose
from buildcfg.configure.installing import PackageInstaller
from buildcfg.configure.probe.dependencies import catalogue
from buildcfg.configure.probe.prober import Prober, probing
from buildcfg.configure.refusal import ConfigureRefusal, refuse
from buildcfg.configure.request.invocation import Invocation
from buildcfg.configure.request.model import ConfigureRequest
from buildcfg.configure.request.narrowing import narrowed, reject_unknown
from buildcfg.configure.request.project import ProjectKind, open_project
from buildcfg.configure.request.reading import read_request
from buildcfg.configure.request.settings import Setting, SettingSource
from buildcfg.configure.solve.outcomes import Configuration, Conflict
from buildcfg.configure.solve.uninstalled_profiles import uninstalled_profiles

_BUILD_TOP = "with-build-top"


@dataclass(frozen=True)
class BuildEnvironment:
    configuration: Configuration
    folder: Path  # holds the view, and the files for CMake and Meson
    variables: Mapping[str, str]
    cmake_toolchain: str
    meson_machine_file: str


def choose_environment(
    invocation: Invocation, say: Callable[[str], None]
) -> BuildEnvironment | ConfigureRefusal:
    project = open_project(invocation.source_folder, catalogue(), ProjectKind.UNKNOWN)
    words, folder = invocation.arguments, invocation.working_folder
    request = read_request(project, words, invocation.environment, folder, ["buildcfg", "env"])
    reject_unknown(request)
    for warning in request.warnings:
        say(f"warning: {warning}")
    installer = PackageInstaller(request, say)
    with _with_build_folder(narrowed(request, {})) as request:
        outcome = _attempt(request)
        while isinstance(outcome, ConfigureRefusal) and installer.install(outcome.missing_packages):
            outcome = _attempt(request)
    return outcome if isinstance(outcome, ConfigureRefusal) else _write(outcome)


@contextlib.contextmanager
def _with_build_folder(request: ConfigureRequest) -> Iterator[ConfigureRequest]:
    """The probes need a folder. Unless the user names one, nothing is left behind."""
    if request.value(_BUILD_TOP):
        yield request
        return
    with tempfile.TemporaryDirectory(prefix="buildcfg-") as folder:
        setting = Setting(_BUILD_TOP, folder, SettingSource.ENVIRONMENT, ())
        yield replace(request, settings={**request.settings, _BUILD_TOP: setting})


def _attempt(request: ConfigureRequest) -> Configuration | ConfigureRefusal:
    private = request.build_folder / PRIVATE_FOLDER
    private.mkdir(parents=True, exist_ok=True)
    last_failure.forget(request.build_folder)
    log = CommandLog(request.build_folder / LOG_FILE)
    with probing(request, private / "probes", log) as prober:
        if conflict := uninstalled_profiles(request, prober):
            return refuse(request, conflict, log)
        outcome = choose(request, prober)
        if isinstance(outcome, Conflict):
            return refuse(request, outcome, log, partial(_choose_again, prober=prober))
        return outcome


def _choose_again(request: ConfigureRequest, prober: Prober) -> Configuration | Conflict:
    return choose(narrowed(request, {}), prober)


def _write(configuration: Configuration) -> BuildEnvironment:
    """The printed variables may be used much later, so their files go in the user's cache."""
    identity = hashlib.sha256(ascii(_files(configuration, Path("/"))).encode()).hexdigest()[:12]
    folder = Path(cache_folder("env")).absolute() / identity
    files = _files(configuration, folder)
    write_files(files)
    variables = build_variables(Steering(configuration, folder), folder / TOOLCHAIN_FILE)
    return BuildEnvironment(
        configuration,
        folder,
        variables,
        files[folder / TOOLCHAIN_FILE],
        files[folder / MACHINE_FILE],
    )


def _files(configuration: Configuration, folder: Path) -> dict[Path, str]:
    steering = Steering(configuration, folder)
    return steering.view_files() | {
        folder / TOOLCHAIN_FILE: toolchain_file(steering),
        folder / MACHINE_FILE: machine_file(configuration, steering),
    }
