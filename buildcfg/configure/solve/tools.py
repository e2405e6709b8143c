"""The programs around the compiler: a compiler cache, and an emulator for a cross build."""

from dataclasses import replace
from pathlib import Path

from buildcfg.configure.probe.packages import install_command
from buildcfg.configure.probe.prober import Prober
from buildcfg.configure.probe.results import Rejection
from buildcfg.configure.request.flags import LAUNCHERS, split_words
from buildcfg.configure.request.model import ConfigureRequest
from buildcfg.configure.solve.outcomes import Configuration, Conflict


def choose_launcher(request: ConfigureRequest, prober: Prober) -> Path | Rejection | None:
    """The one that --with-NAME asks for, or else the one that starts CXX."""
    for name in LAUNCHERS:
        if request.value(f"with-{name}", "no") == "no":
            continue
        place = request.folder(name)
        paths = [place, place / name, place / "bin" / name] if place else [Path(name)]
        if found := next(filter(None, (prober.program(request, str(p)) for p in paths)), None):
            return found
        if request.demands(name):
            return Rejection(
                "missing-dependency",
                name,
                f"{name} was not found {f'at {place}' if place else 'on PATH'}",
                advice=(install_command([name]),),
                keys=(f"with-{name}",),
                path=place,
                packages=(name,),
            )
    if not (name := prober.launcher_in_cxx(request)):
        return None
    return prober.program(request, name) or Rejection(
        "unusable-compiler",
        name,
        f"{name} was not found",
        keys=("CXX",),
        path=Path(name),
        packages=(name,) if name in LAUNCHERS else (),
    )


def named_emulator(request: ConfigureRequest, prober: Prober) -> tuple[str, ...] | Rejection:
    """The command of --with-emulator. Empty if there is none, or the build is native."""
    words = split_words("--with-emulator", request.value("with-emulator")) if request.host else ()
    if not words:
        return ()
    program, *arguments = words
    if path := prober.program(request, program):
        return str(path), *arguments
    reason = f"the emulator {program} was not found"
    return Rejection(
        "missing-dependency", program, reason, keys=("with-emulator",), path=Path(program)
    )


def with_emulator(configuration: Configuration, prober: Prober) -> Configuration | Conflict:
    request = configuration.request
    if not request.host:
        return configuration
    emulator = named_emulator(request, prober) or prober.emulator(request, configuration.toolchain)
    if isinstance(emulator, Rejection):
        return Conflict.of(emulator)
    if emulator:
        return replace(configuration, emulator=emulator)
    name = "wine" if request.for_windows else f"qemu-{request.cpu}"
    note = f"{name} is not on PATH, so `make check` cannot run what it builds"
    return replace(configuration, notes=(*configuration.notes, note))
