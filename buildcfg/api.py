"""The Python API. It imports the inspector only when called, so that other commands start fast."""

import os
from collections.abc import Iterable, Mapping

from buildcfg.base.errors import BuildcfgError
from buildcfg.environments.request import IMPORT_SECONDS, DoctorRequest
from buildcfg.images.request import image_request
from buildcfg.inspector.inputs.request import Dlopen, Import, InspectRequest
from buildcfg.report import Report
from buildcfg.report.packages import EnvironmentReport

StrPath = str | os.PathLike[str]


def inspect(
    paths: StrPath | Iterable[StrPath] = (),
    *,
    loads: Dlopen | Import | Iterable[Dlopen | Import] = (),
    python: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    search: StrPath | Iterable[StrPath] = (),
    quick: bool = False,
    ignore: str | Iterable[str] = (),
    sysroot: StrPath | None = None,
    target: str | None = None,
    model: StrPath | None = None,
    gpu: str | Iterable[str] = (),
    image: StrPath | None = None,
    platform: str | None = None,
) -> Report:
    """Do what `buildcfg inspect` does, and return the report.

    `loads` happen in order after start-up, and `env` is added to this process's environment,
    or to that of the `image`.
    Raises BuildcfgError where the command would exit with status 2.
    """
    from buildcfg.inspector.pipeline import find_faults

    inside = image_request(image, platform)
    request = InspectRequest(
        paths=_strings(paths),
        loads=(loads,) if isinstance(loads, Dlopen | Import) else tuple(loads),
        python=os.fspath(python) if python else None,
        environment={**({} if inside else os.environ), **(env or {})},
        search=_strings(search),
        quick=quick,
        ignore=_strings(ignore),
        sysroot=os.fspath(sysroot) if sysroot else None,
        target=target,
        model=os.fspath(model) if model else None,
        gpus=_strings(gpu),
    )
    if inside:
        from buildcfg.images.child import in_child
        from buildcfg.images.inspection import inspect_image

        report, why_undone = in_child(inspect_image, inside, request)
    else:
        report, why_undone = find_faults(request).collected()
    if why_undone and not report.errors:
        raise BuildcfgError(why_undone)
    return report


def doctor(
    packages: str | Iterable[str] = (),
    *,
    python: StrPath | None = None,
    online: bool = False,
    confirm: bool = False,
    timeout: float = IMPORT_SECONDS,
    env: Mapping[str, str] | None = None,
    ignore: str | Iterable[str] = (),
    image: StrPath | None = None,
    platform: str | None = None,
) -> EnvironmentReport:
    """Do what `buildcfg doctor` does, and return the report.

    `env` is added to this process's environment, or to that of the `image`. Raises BuildcfgError
    where the command would exit with status 2.
    """
    from buildcfg.environments.pipeline import require_a_verdict, run_doctor

    inside = image_request(image, platform)
    request = DoctorRequest(
        variables={**({} if inside else os.environ), **(env or {})},
        packages=_strings(packages),
        python=None if python is None else os.fspath(python),
        online=online,
        confirm=confirm,
        timeout=timeout,
        ignore=_strings(ignore),
    )
    if inside:
        from buildcfg.images.child import in_child
        from buildcfg.images.doctor import examine_image

        report = in_child(examine_image, inside, request)
    else:
        report = run_doctor(request)
    require_a_verdict(report)
    return report


def diff(
    old: StrPath,
    new: StrPath,
    *,
    headers: StrPath | Iterable[StrPath] = (),
    used_by: StrPath | Iterable[StrPath] = (),
    debug_dir: StrPath | Iterable[StrPath] = (),
    require_dwarf: bool = False,
    ignore: str | Iterable[str] = (),
) -> Report:
    """Do what `buildcfg diff` does, and return the report.

    Raises BuildcfgError where the command would exit with status 2.
    """
    from buildcfg.releases.pipeline import find_breaks
    from buildcfg.releases.request import DiffRequest

    request = DiffRequest(
        os.fspath(old),
        os.fspath(new),
        headers=_strings(headers or ()),
        used_by=_strings(used_by or ()),
        debug_folders=_strings(debug_dir or ()),
        require_dwarf=require_dwarf,
        ignore=_strings(ignore),
    )
    found = find_breaks(request)
    report = found.report()
    if found.undone and not report.errors:
        raise BuildcfgError(found.why_undone())
    return report


def _strings(given: StrPath | Iterable[StrPath]) -> tuple[str, ...]:
    several = [given] if isinstance(given, str | os.PathLike) else given
    return tuple(os.fspath(one) for one in several)
