"""The dlopen calls that each --dlopen or --import stands for."""

from collections.abc import Mapping, Set
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from buildcfg.inspector.inputs.request import Dlopen, Import
from buildcfg.inspector.loader.rules import Opened, Opener


class Likelihood(IntEnum):
    """Whether an import makes a call, and fails if that does. The surest comes first."""

    SURE = auto()
    CONDITIONAL = auto()  # under a test that we cannot decide
    OPTIONAL = auto()  # the source catches its failure
    TRIAL = auto()  # the library lies in the package's folder, and nothing shows that it is opened


class Folder(Enum):
    ADDED = auto()  # by os.add_dll_directory
    ASSUMED = auto()  # the source adds some folder or opens some DLL, and it may be this one


class Call(NamedTuple):
    library: str
    flags: int = 0
    likelihood: Likelihood = Likelihood.SURE
    module: str | None = None  # the extension module that it is imported as
    is_own: bool = False  # it lies in the package that was named
    folder: Folder | None = None  # if set, `library` is a folder for later calls to search

    @property
    def trial(self) -> bool:
        return self.likelihood is Likelihood.TRIAL

    def make(self, process: Opener[Opened]) -> Opened:
        if self.folder:
            return process.add_folder(self.library, is_assumed=self.folder is Folder.ASSUMED)
        return process.open(self.library, self.flags, as_module=self.module is not None)


class AbsentModule(NamedTuple):
    name: str
    likelihood: Likelihood
    for_other_pythons: tuple[str, ...]  # extension files that stand where it should be


class Step(NamedTuple):
    source: Dlopen | Import
    calls: tuple[Call, ...]
    unchecked: tuple[str, ...] = ()
    absent: tuple[AbsentModule, ...] = ()
    # Trials that are made after every step, since the import itself cannot be making them.
    last_calls: tuple[Call, ...] = ()
    # The source files that it runs, each with the lines whose calls of dlopen were followed.
    sources: Mapping[str, Set[int]] = {}
    runs_nothing: bool = False  # a namespace package: only a folder, with no code to open anything

    @property
    def label(self) -> str:
        return self.source.module if isinstance(self.source, Import) else self.source.library
