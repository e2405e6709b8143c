"""The repeated key, where no comparison was seen: MSVC often compares text inline."""

import re
from collections.abc import Sequence

from buildcfg.inspector.startup.control import Clash
from buildcfg.inspector.startup.keys import message_of
from buildcfg.inspector.startup.windows.layout import PeModule

_WORD = re.compile(r"\w(?:[\w.:/-]*\w)?", re.ASCII)
_MOST_CANDIDATES = 100


def key_in_both(clash: Clash[PeModule, PeModule], named: Sequence[bytes]) -> str | None:
    """A text that both modules hold. The failing code used `named`, the likeliest first."""
    pair = (clash.first, clash.second)
    holder = None if clash.registry in pair else clash.registry
    said = _WORD.findall(message_of(clash.outcome))[:_MOST_CANDIDATES]
    texts = (text.decode("latin-1") for text in named)
    used = [text for text in texts if len(text) > 1 and _WORD.fullmatch(text)][:_MOST_CANDIDATES]
    # A word of the message itself is in the registry's file, or is no whole string.
    only_said = (word for word in said if not (holder and _place(holder, word)))
    candidates = (*(word for word in said if word in used), *only_said)
    # The address of a whole string shows where it starts, so it need not follow a zero.
    whole = (word for word in candidates if word in used or _place(clash.second, word))
    return next((word for word in (*whole, *used) if _holds(clash.first, word)), None)


def _place(module: PeModule, text: str) -> int:
    """Of a string of its own, narrow or wide. 0 if there is none."""
    file = module.loaded.file
    starts = (s.address for s in file.sections if file.read(s.address, len(text) + 1) == _c(text))
    forms = (b"\0" + _c(text), f"\0{text}\0".encode("utf-16-le"))
    return next(starts, 0) or next(filter(None, map(file.constant, forms)), 0)


def _holds(module: PeModule, text: str) -> bool:
    return bool(module.loaded.file.constant(_c(text)) or _place(module, text))


def _c(text: str) -> bytes:
    return f"{text}\0".encode()
