"""Chooses which of a giant library's initialisers to interpret.

PyTorch's start-up takes 650 million instructions, nearly all of them in a third of its
initialisers. Each initialiser of a giant gets a short trial. One that does not finish is set
aside, and taken up again only if it uses a string that another file may have claimed as a key.
An initialiser that can run twice claims nothing.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from buildcfg.startup.guest import Guest, Initialiser
from buildcfg.startup.layout import Image

GIANT_CODE_SIZE = 32 << 20
TRIAL_STEPS = 80_000
FULL_STEPS = 250_000_000

# A string that many initialisers use without clashing is not a key for any of them.
_MOST_USERS_OF_A_KEY = 2
_SURVEY_DEPTH, _CLAIM_DEPTH = 1, 3
# More than this are a shared table's, which the initialiser happened to be the first to need.
_MOST_OWN_STRINGS = 200


def is_giant(image: Image) -> bool:
    return image.code_size >= GIANT_CODE_SIZE


class Selection:
    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        # With the strings that each handled in its trial.
        self.set_aside: dict[Initialiser, frozenset[bytes]] = {}
        self._unsurveyed: list[Initialiser] = []
        self._users: defaultdict[bytes, list[Initialiser]] = defaultdict(list)
        self._unprobed: list[tuple[Initialiser, Sequence[bytes]]] = []
        self._claims: set[bytes] = set()
        self._more_set_aside = False

    def put_aside(self, initialiser: Initialiser, strings: Iterable[bytes]) -> None:
        self.set_aside[initialiser] = frozenset(strings)
        self._unsurveyed.append(initialiser)
        self._more_set_aside = True

    def note(self, initialiser: Initialiser, strings: Sequence[bytes]) -> None:
        """One outside the giants has returned, having handled these strings."""
        self._unprobed.append((initialiser, strings if len(strings) <= _MOST_OWN_STRINGS else ()))

    def choose(self) -> Iterator[tuple[Initialiser, int]]:
        """What has become worth running since the last call, and for how many steps."""
        if not self.set_aside:
            return
        new = {text for noted in self._unprobed for text in self._probe(*noted)}
        self._unprobed.clear()
        self._claims |= new
        wanted = self._claims if self._more_set_aside else new
        self._more_set_aside = False
        if not wanted:
            return
        self._survey()
        keys = [users for text in wanted if (users := self._users.get(text))]
        whole = {user for users in keys if len(users) <= _MOST_USERS_OF_A_KEY for user in users}
        for initialiser, opening in list(self.set_aside.items()):
            if initialiser in whole:
                yield initialiser, FULL_STEPS
            elif not opening.isdisjoint(wanted):
                # A name that many fill in is claimed by one, as its first act: repeat the trial.
                yield initialiser, TRIAL_STEPS

    def _probe(self, initialiser: Initialiser, strings: Sequence[bytes]) -> Iterable[bytes]:
        again = self._guest.rehearse(initialiser, FULL_STEPS)
        if not again.fatal:
            return ()
        _, constants = self._guest.survey(initialiser.address, initialiser.image, _CLAIM_DEPTH)
        return (*strings, *constants, *(os.fsencode(match.text) for match in again.matches))

    def _survey(self) -> None:
        for initialiser in self._unsurveyed:
            image = initialiser.image
            _, strings = self._guest.survey(initialiser.address, image, _SURVEY_DEPTH)
            for text in self.set_aside[initialiser].union(strings):
                self._users[text].append(initialiser)
        self._unsurveyed.clear()
