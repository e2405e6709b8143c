"""Finds cells that cannot work on any machine. It probes nothing, so all machines agree."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from buildcfg.base.errors import BuildcfgError
from buildcfg.binaries.names.cxx_abi import library_from_flags
from buildcfg.configure.probe.cuda import newest_host
from buildcfg.configure.probe.results import numbers
from buildcfg.configure.request.catalogue import CUDA
from buildcfg.configure.request.facts import facts
from buildcfg.configure.request.flags import LAUNCHERS, FlagReader
from buildcfg.configure.request.model import ConfigureRequest
from buildcfg.configure.request.profiles import Profile
from buildcfg.configure.request.project import FILE_NAME, Project, ProjectKind, in_range
from buildcfg.configure.request.reading import architectures, read_request
from buildcfg.configure.request.settings import FLAG_VARIABLES, Setting
from buildcfg.configure.solve.contradictions import contradictions
from buildcfg.matrix.cells import Cell
from buildcfg.matrix.definition import Matrix


def dropped_cells(matrix: Matrix, cells: Sequence[Cell]) -> dict[str, str]:
    """The name of each cell that is not worth running, and why."""
    judges: dict[ProjectKind, _CellJudge] = {}
    dropped = {}
    for cell in cells:
        project = matrix.project_of(cell)
        if project.kind not in judges:
            judges[project.kind] = _CellJudge(matrix, project)
        if why := cell.excluded or judges[project.kind].objection(cell):
            dropped[cell.name] = why
    return dropped


class _CellJudge:
    """Thousands of cells share a few profiles, so it reads each once, and remembers each answer."""

    def __init__(self, matrix: Matrix, project: Project) -> None:
        self._project = project
        try:
            self._common = read_request(project, matrix.flags, {}, project.folder, ())
        except BuildcfgError as problem:
            raise BuildcfgError(f"{matrix.path}: flags: {problem}") from None
        self._settings: dict[str, list[Setting]] = {}
        self._topics = list(_topics(project))
        self._answers: dict[Hashable, str] = {}

    def objection(self, cell: Cell) -> str:
        """Empty if there is none."""
        settings: dict[str, Setting] = {}
        disagreements = []
        for profile in cell.profiles:
            for setting in self._settings_of(profile):
                earlier = settings.get(setting.key)
                if earlier and setting.key in FLAG_VARIABLES:
                    setting = replace(setting, value=f"{earlier.value} {setting.value}")
                elif earlier and earlier.value != setting.value:
                    # The later profile would win, and the cell would not test what its name says.
                    disagreements.append(f"{_says(earlier)}, and {_says(setting)}")
                settings[setting.key] = setting
        request = replace(self._common, settings=settings | dict(self._common.settings))
        return (
            self._contradiction(request)
            or next(chain(disagreements, _wrong_target(request, cell)), "")
            or self._wrong_version(request, cell)
        )

    def _settings_of(self, profile: Profile) -> list[Setting]:
        if profile.name not in self._settings:
            project = self._project
            flags = [f"--toolchain={profile.name}"]
            read_request(project, flags, {}, project.folder, ())  # for its errors
            self._settings[profile.name] = FlagReader(project, project.folder).read_profile(profile)
        return self._settings[profile.name]

    def _contradiction(self, request: ConfigureRequest) -> str:
        settings = request.settings
        for number, (project, keys) in enumerate(self._topics):
            question = (number, *[(key, settings[key].words) for key in keys if key in settings])
            if question not in self._answers:
                own = {key: settings[key] for key in keys if key in settings}
                found = contradictions(replace(request, project=project, settings=own))
                self._answers[question] = next((each.reason for each in found), "")
            if answer := self._answers[question]:
                return answer
        return ""

    def _wrong_version(self, request: ConfigureRequest, cell: Cell) -> str:
        compiler = next((profile.compiler for profile in cell.profiles if profile.compiler), "")
        cuda = next((profile.cuda for profile in cell.profiles if profile.cuda), "")
        question = (compiler, cuda, *map(request.value, ("host", "CXXFLAGS", "cuda-arch")))
        if question not in self._answers:
            self._answers[question] = next(_wrong_versions(request, compiler, cuda), "")
        return self._answers[question]


def _topics(project: Project) -> Iterator[tuple[Project, list[str]]]:
    """Parts of the project, each with the keys of the settings that bear on it.

    Only flags about one dependency can contradict each other, and each such group of flags has far
    fewer combinations than the matrix has cells.
    """
    catalogue = project.catalogue
    with_cuda = (CUDA, *catalogue.cuda_libraries)
    groups: dict[str, list[str]] = {}
    for name in project.dependencies:
        groups.setdefault(CUDA if name in with_cuda else name, []).append(name)
    for topic, names in groups.items():
        libraries = [each for name in names for each in (name, *catalogue.alternatives(name))]
        keys = ["host", *(f"with-{library}" for library in libraries)]
        keys += [flag.key for flag in catalogue.variant_flags if flag.provider in libraries]
        keys += [f"enable-{o.name}" for o in project.options.values() if {*o.requires} & {*names}]
        keys += ["cuda-arch", "cuda-version"] if topic == CUDA else []
        yield replace(project, dependencies={n: project.dependencies[n] for n in names}), keys
    yield replace(project, dependencies={}), [f"with-{name}" for name in LAUNCHERS]


def _says(setting: Setting) -> str:
    return f"{setting.profiles[0]} says {' '.join(setting.words)}"


def _wrong_target(request: ConfigureRequest, cell: Cell) -> Iterator[str]:
    if host := request.value("host"):
        yield from (
            f"{p.name} cannot cross compile for {host}" for p in cell.profiles if p.native_only
        )


def _wrong_versions(request: ConfigureRequest, compiler: str, cuda: str) -> Iterator[str]:
    project, known = request.project, facts("cuda")
    family, _, version = compiler.partition(" ")
    wanted = project.compiler_ranges.get(family, "")
    # Only the major release is known, so a range such as ">=12.2" must not rule it out.
    if version and not any(in_range(f"{version}.{minor}", wanted) for minor in range(10)):
        yield f"{compiler} is outside the range that {FILE_NAME} allows: {wanted}"
    if not cuda or CUDA not in project.dependencies:
        return
    if not in_range(cuda, wanted := project.dependencies[CUDA].version):
        yield f"CUDA {cuda} is outside the range that {FILE_NAME} allows: {wanted}"
    newest = newest_host(cuda, family)
    if version and newest and int(version) > newest:
        yield f"CUDA {cuda} accepts {family} up to {newest}, not {version}"
    rejected = known["rejected-standard-library"].get(request.cpu)
    if rejected and library_from_flags(request.flags("CXXFLAGS")) == rejected["library"]:
        yield f"nvcc does not accept {rejected['library']} on {rejected['cpu-family']}"
    low, high = known["architectures"].get(cuda, (0, 999))
    for name in architectures(request):
        if name != "native" and not low <= numbers(name)[0] <= high:
            yield f"CUDA {cuda} builds for sm_{low} to sm_{high}, not sm_{name}"
