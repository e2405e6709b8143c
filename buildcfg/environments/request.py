"""What to ask the doctor."""

from collections.abc import Mapping
from typing import NamedTuple

IMPORT_SECONDS = 120.0


class DoctorRequest(NamedTuple):
    variables: Mapping[str, str]  # of the modelled process, whole
    packages: tuple[str, ...] = ()  # names of distributions or of modules. Empty: all
    python: str | None = None  # None: that of the active environment
    online: bool = False
    confirm: bool = False
    timeout: float = IMPORT_SECONDS  # of each real import
    ignore: tuple[str, ...] = ()
