"""The modules that an extension imports as it starts, which only its strings show."""

import re

from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.binary import Binary
from buildcfg.inspector.inputs.steps import Likelihood

_LONGEST_NAME = 200


def imports_of(file: Binary) -> list[tuple[str, Likelihood]]:
    found = []
    for sign in knowledge("imports")["extension_imports"]["signs"]:
        if "symbol" in sign and not file.wants(sign["symbol"]):
            continue
        if (address := file.constant(sign["text"].encode() + b"\0")) is None:
            continue
        name = sign.get("module") or _string_around(file, address)
        if not file.offers(f"PyInit_{name.rpartition('.')[2]}"):
            found.append((name, Likelihood.SURE if sign.get("always") else Likelihood.CONDITIONAL))
    return found


def _string_around(file: Binary, address: int) -> str:
    offset = file.offset_of(address) or 0
    start = re.split(rb"[^\w.]", file.data[max(0, offset - _LONGEST_NAME) : offset])[-1]
    return (start + file.data[offset : file.data.find(b"\0", offset)]).decode()
