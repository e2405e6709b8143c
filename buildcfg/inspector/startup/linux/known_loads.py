"""Remembers, between runs, the loads whose initialisers did nothing wrong.

Interpreted code sees no file system, network or real clock. So what it does follows from the files
of this load and of every load before it, their scopes, the variables and the processor.
"""

from buildcfg.base.fact_store import digest_of, open_store
from buildcfg.inspector.loader import Load, LoadedObject, Process
from buildcfg.inspector.startup._interpreter import real_cpuid
from buildcfg.inspector.startup.outcome import Question, Topic

Opened = list[tuple[LoadedObject, Question]]


class KnownLoads:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._store = open_store()
        model, _, *features = real_cpuid(1, 0)  # the second word tells which core we run on
        processor = (model, features, real_cpuid(7, 0))
        self._history = digest_of(processor)

    def next(self, load: Load) -> tuple[Opened, list[str]] | None:
        """The process goes on to `load`. Returns what `keep` was given for it in an earlier run."""
        if self._store is None or any(each.file.identity is None for each in load.objects):
            self._store = None
            return None
        scopes = dict.fromkeys(each.scope for each in load.objects)
        lists = (
            self._process.global_scope,
            load.initialisation_order,
            *(each.dependencies for each in load.objects),
            *(scope.objects for scope in scopes),
        )
        self._history = digest_of((
            self._history,
            sorted(self._process.variables.items()),  # a live process may change them
            [(each.path, each.name, each.file.identity) for each in load.objects],
            (load.is_startup, load.hostless, load.root and load.root.path),
            [[each.path for each in members] for members in lists],
        ))  # fmt: skip
        try:
            calls, unchecked = self._store.find(self._history)
        except KeyError:
            return None
        order = load.initialisation_order
        return [(order[at], Question(Topic.DLOPEN, *call)) for at, call in calls], unchecked

    def keep(self, load: Load, opened: Opened, unchecked: list[str]) -> None:
        if self._store:
            calls = [(load.initialisation_order.index(user), call[1:]) for user, call in opened]
            self._store.keep(self._history, (calls, unchecked))
