"""Chooses which initialisers of a very large library (a "giant") to interpret.

PyTorch's start-up takes 650 million instructions, nearly all of them in a third of its
initialisers. So each initialiser of a giant first gets a small budget of steps. One that does not
finish is set aside, and is run in full only if it uses a string that another file registers as a
key. To learn those keys, we run each initialiser of the other files a second time: one that then
fails has registered something, and one that succeeds has not.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple
from weakref import WeakKeyDictionary

from buildcfg.base import host
from buildcfg.binaries.binary import Binary
from buildcfg.inspector.startup.guest import Guest, Initialiser
from buildcfg.inspector.startup.keys import printed_match
from buildcfg.inspector.startup.space import AnImage, MappedFile

GIANT_CODE_SIZE = 32 << 20
TRIAL_STEPS = 80_000
FULL_STEPS = 250_000_000

# A string that more initialisers than this use, without clashing, is not a key.
_MOST_USERS = 2
_SURVEY_DEPTH, _KEY_SURVEY_DEPTH = 1, 3
# An initialiser that handles more strings than this is filling a shared table, not adding keys.
_MOST_OWN_STRINGS = 200


def is_giant(image: MappedFile) -> bool:
    return image.code_size >= GIANT_CODE_SIZE


@dataclass
class _LongInitialiser:
    """What is known of an initialiser that did not finish its trial."""

    opening: frozenset[bytes]  # the strings that it handled there
    constants: list[bytes] | None = None  # None until it is surveyed


# By file and position. Kept across processes, since the programs of a folder often share a giant.
_KNOWN: WeakKeyDictionary[Binary, dict[int, _LongInitialiser]] = WeakKeyDictionary()


def _known_in(initialiser: Initialiser[AnImage]) -> dict[int, _LongInitialiser]:
    return _KNOWN.setdefault(initialiser.image.loaded.file, {})


class _RegisteredKeys(NamedTuple):
    keys: set[bytes]  # named in the error message of an initialiser's second run
    candidates: set[bytes]  # it stopped at its first key, so its other strings may be keys too


class InitialiserSelection(Generic[AnImage]):
    def __init__(self, guest: Guest[AnImage]) -> None:
        self._guest = guest
        self.set_aside: dict[Initialiser[AnImage], _LongInitialiser] = {}
        self._unsurveyed: list[Initialiser[AnImage]] = []
        self._users: defaultdict[bytes, list[Initialiser[AnImage]]] = defaultdict(list)
        self._unprobed: list[tuple[Initialiser[AnImage], Sequence[bytes]]] = []
        self._registered = _RegisteredKeys(set(), set())
        self._more_set_aside = False

    def is_known_to_be_long(self, initialiser: Initialiser[AnImage]) -> bool:
        return initialiser.position in _known_in(initialiser)

    def put_aside(self, initialiser: Initialiser[AnImage], strings: Iterable[bytes] = ()) -> None:
        long = _known_in(initialiser).setdefault(
            initialiser.position, _LongInitialiser(frozenset(strings))
        )
        self.set_aside[initialiser] = long
        self._unsurveyed.append(initialiser)
        self._more_set_aside = True

    def note(self, initialiser: Initialiser[AnImage], strings: Sequence[bytes]) -> None:
        """Record that an ordinary file's initialiser has returned, and the strings it used."""
        self._unprobed.append((initialiser, strings if len(strings) <= _MOST_OWN_STRINGS else ()))

    def choose(self) -> Iterator[tuple[Initialiser[AnImage], int]]:
        """What has become worth running since the last call, and for how many steps."""
        if not self.set_aside:
            return
        new = _RegisteredKeys(set(), set())
        while self._unprobed:
            self._probe(*self._unprobed.pop(), new)
        self._registered.keys.update(new.keys)
        self._registered.candidates.update(new.candidates)
        keys, candidates = self._registered if self._more_set_aside else new
        self._more_set_aside = False
        if not candidates:
            return
        self._survey()
        # Many initialisers may add to a namespace, but the one that creates it does so in its
        # first steps. Repeating the short trial is enough to find that one.
        for initialiser, long in list(self.set_aside.items()):
            if not long.opening.isdisjoint(candidates):
                yield initialiser, TRIAL_STEPS
        groups = (self._users.get(text, ()) for text in candidates)
        whole = {user for users in groups if len(users) <= _MOST_USERS for user in users}
        if keys:
            named = re.compile(rb"(%b)(?![\w:])" % b"|".join(map(re.escape, keys)))
            whole.update(
                u for text, users in self._users.items() if named.match(text) for u in users
            )
        yield from [(aside, FULL_STEPS) for aside in self.set_aside if aside in whole]

    def _probe(
        self,
        initialiser: Initialiser[AnImage],
        strings: Sequence[bytes],
        registered: _RegisteredKeys,
    ) -> None:
        again = self._guest.rehearse(initialiser, FULL_STEPS)
        if not again.fatal:
            return
        # A substring of another string was probably parsed out of it, and is no key itself.
        registered.candidates.update(
            s for s in strings if sum(s in other for other in strings) == 1
        )
        registered.candidates.update(
            self._guest.survey(initialiser.address, initialiser.image, _KEY_SURVEY_DEPTH)[1]
        )
        if key := printed_match(again, own_image=None):
            registered.keys.add(host.as_bytes(key.text))
        if key := key or next(iter(again.matches), None):
            registered.candidates.add(host.as_bytes(key.text))

    def _survey(self) -> None:
        for initialiser in self._unsurveyed:
            long, image = self.set_aside[initialiser], initialiser.image
            if long.constants is None:
                _, long.constants = self._guest.survey(initialiser.address, image, _SURVEY_DEPTH)
            for text in long.opening.union(long.constants):
                self._users[text].append(initialiser)
        self._unsurveyed.clear()
