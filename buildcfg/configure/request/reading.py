"""Reads the request. The command line overrides profiles, which override the environment."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from buildcfg.base.errors import BuildcfgError
from buildcfg.configure.request.catalogue import CUDA, DependencyCatalogue
from buildcfg.configure.request.flags import FlagReader, split_arguments
from buildcfg.configure.request.model import WINDOWS_HOST, ConfigureRequest
from buildcfg.configure.request.profiles import Profile, read_profile
from buildcfg.configure.request.project import FILE_NAME, Project
from buildcfg.configure.request.settings import (
    FLAG_VARIABLES,
    VARIABLES,
    Setting,
    SettingSource,
)
from buildcfg.configure.request.warnings import AbsentFolder, IdleFlag, RequestWarning

_ARCHITECTURE = re.compile(r"(?:sm_?|compute_)?(\d{1,2})\.?(\d)([af]?)(\+ptx)?", re.IGNORECASE)


def source_folder(words: Sequence[str], working_folder: Path, default: Path | None) -> Path:
    """--srcdir, or `default`, or the nearest folder from here upwards that has a buildcfg.toml."""
    named = [value for name, value, _ in split_arguments(words) if name == "--srcdir" and value]
    if named:
        return (working_folder / Path(named[-1]).expanduser()).resolve()
    upwards = (working_folder, *working_folder.parents)
    return default or next((f for f in upwards if (f / FILE_NAME).is_file()), working_folder)


def read_request(
    project: Project,
    words: Sequence[str],
    environment: Mapping[str, str],
    working_folder: Path,
    program: Sequence[str],
) -> ConfigureRequest:
    reader = FlagReader(project, working_folder)
    inherited = [
        f"{name}={' '.join(value.splitlines())}"
        for name in VARIABLES
        if (value := environment.get(name))
    ]
    typed = reader.read(words, SettingSource.COMMAND_LINE)
    profiles = [
        read_profile(setting.value, project.folder, working_folder)
        for setting in typed
        if setting.key.startswith("toolchain ")
    ]
    from_environment = reader.read(inherited, SettingSource.ENVIRONMENT)
    settings: dict[str, Setting] = {}
    for setting in (*from_environment, *_profile_settings(profiles, reader), *typed):
        settings.pop(setting.key, None)  # so that the order is that of the winners
        settings[setting.key] = setting
    warnings = _warnings(project, reader, settings)
    request = ConfigureRequest(
        project, settings, tuple(program), working_folder, tuple(profiles), tuple(warnings)
    )
    architectures(request)  # for its errors
    is_linux = re.fullmatch(r"\w+(-\w+)?-linux-gnu\w*", request.host)
    if request.host and not is_linux and not request.for_windows:
        raise BuildcfgError(
            f"--host={request.host}: expected Linux with glibc, as in --host=aarch64-linux-gnu, "
            f"or {WINDOWS_HOST} for Windows"
        )
    return request


def _warnings(
    project: Project, reader: FlagReader, settings: Mapping[str, Setting]
) -> list[RequestWarning]:
    warnings: list[RequestWarning] = [*reader.idle]
    checking = settings["option-checking"].value if "option-checking" in settings else "yes"
    if checking == "fatal" and reader.unknown:
        raise BuildcfgError(reader.unknown[0].message("is unknown"))
    if checking == "yes":
        warnings += reader.unknown
    warnings += [
        AbsentFolder(setting.value)
        for key, setting in settings.items()
        if key.startswith("add ") and setting.is_typed and not Path(setting.value).is_dir()
    ]
    warnings += [
        IdleFlag(f"--{key}", f"this project does not use {name}")
        for key, name in _dependencies_by_flag(project.catalogue).items()
        if key in settings and name not in project.dependencies
    ]
    return warnings


def _dependencies_by_flag(catalogue: DependencyCatalogue) -> dict[str, str]:
    """The keys of flags that tune one dependency, and which one."""
    variants = {f.key: catalogue.dependency_of(f.provider) for f in catalogue.variant_flags}
    return {"cuda-arch": CUDA, "cuda-version": CUDA, **variants}


def _profile_settings(profiles: Sequence[Profile], reader: FlagReader) -> list[Setting]:
    """Profiles combine: flags for the compiler add up, and for the rest the later one wins."""
    settings: dict[str, Setting] = {}
    for profile in profiles:
        for setting in reader.read_profile(profile):
            key = setting.key
            if key.startswith("toolchain "):
                raise BuildcfgError(f"{profile.path}: flags: a profile cannot name another")
            if key in FLAG_VARIABLES and key in settings:
                value = f"{settings[key].value} {setting.value}"
                names = (*settings[key].profiles, profile.name)
                setting = replace(setting, value=value, words=(f"{key}={value}",), profiles=names)
            settings[key] = setting
    return list(settings.values())


def architectures(request: ConfigureRequest) -> tuple[str, ...]:
    """--cuda-arch as nvcc spells it ("86", "90a"), or ("native",); empty if it was not given."""
    text = request.value("cuda-arch")
    if text.lower() == "native":
        return ("native",)
    found = []
    for word in re.findall(r"[^\s,;]+", text):
        if not (match := _ARCHITECTURE.fullmatch(word)):
            raise BuildcfgError(
                f"--cuda-arch={text}: {word} is not a GPU architecture; "
                "write a list such as 75,86 (or sm_86, or 8.6), or native"
            )
        found.append("".join(match.group(1, 2, 3)).lower())
    return tuple(dict.fromkeys(found))


def ptx_architectures(request: ConfigureRequest) -> tuple[str, ...]:
    """Those with +PTX, less any suffix: PTX is meant for later GPUs, and that of 90a suits none."""
    matches = _ARCHITECTURE.finditer(request.value("cuda-arch"))
    return tuple(match[1] + match[2] for match in matches if match[4])
