"""Memory that one allocator hands out reaches another's free."""

from collections.abc import Iterator
from typing import NamedTuple

from buildcfg.base.file_facts import file_fact
from buildcfg.base.knowledge import knowledge
from buildcfg.binaries.elf import ElfFile, Use
from buildcfg.binaries.elf.constants import RTLD_DEEPBIND
from buildcfg.binaries.names import readable
from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.common.evidence import paths_of, route_to
from buildcfg.inspector.checks.common.file_facts import per_file
from buildcfg.inspector.checks.common.interposition import is_runtime
from buildcfg.inspector.checks.common.runtimes import imports
from buildcfg.inspector.checks.startup import timeline
from buildcfg.inspector.loader import Load, LoadedObject
from buildcfg.report import Fault, Severity, Wording

_NEW, _DELETE, _SIZED_DELETE = "_Znwm", "_ZdlPv", "_ZdlPvm"
_NAMES = ("malloc", "free", _NEW, _DELETE, _SIZED_DELETE)
_SURVEY_DEPTH = 4


class Route(NamedTuple):
    """Where one file's calls of one function end."""

    user: LoadedObject
    name: str
    provider: LoadedObject
    heap: LoadedObject  # the provider, or the file whose malloc it only wraps

    def describe(self) -> str:
        return f"{self.user.name} gets {readable(self.name)} from {self.provider.name}"


class TwoAllocators(NamedTuple):
    one: Route
    other: Route
    own: LoadedObject  # the file with an allocator of its own

    def wording(self) -> Wording:
        one, other, own = self
        user = one.user.name
        has_lost_its_own = own is one.user and one.provider is not own
        second = (
            f"{user} has its own, and may have inlined it" if has_lost_its_own else other.describe()
        )
        fix = [f"or link {user} without that allocator, and leave the choice to the program"]
        if own is one.user:
            fix.append(
                f"or keep all of its calls inside: link {user} with -Wl,-Bsymbolic-functions"
            )
        is_allocator_library = own is not one.user
        return Wording(
            f"memory passes between the allocators of {own.name} and "
            f"{(other if one.heap is own else one).provider.name}",
            [
                one.describe(),
                second,
                route_to(own),
                "effect: free(): invalid pointer, or a crash, when one frees the other's memory",
            ],
            fix,
            [f"give the whole process that allocator: LD_PRELOAD={own.path}"]
            if is_allocator_library
            else [f"load {user} before anything that is opened with RTLD_GLOBAL"],
        )


class BypassedAllocator(NamedTuple):
    user: LoadedObject
    allocator: LoadedObject

    def wording(self) -> Wording:
        user, allocator = self.user.name, self.allocator.name
        return Wording(
            f"{user} is opened with RTLD_DEEPBIND, so it passes over the free of {allocator}",
            [
                route_to(self.user),
                route_to(self.allocator),
                "effect: free(): invalid pointer, when it frees what another library allocated",
            ],
            [f"or open {self.user.chain()[0].name} without RTLD_DEEPBIND"],
            [f"take {allocator} out of LD_PRELOAD"] if self.allocator.preloaded else [],
        )


def find(context: Context, load: Load) -> Iterator[Fault]:
    if not load.hostless:
        yield from _late_allocators(context, load)
        yield from _deep_binding(context, load)


def _deep_binding(context: Context, load: Load) -> Iterator[Fault]:
    """RTLD_DEEPBIND makes a file pass over an allocator that serves the rest of the process."""
    opened = context.state(timeline).result_of(load).opened
    deep = [(caller, call.name) for caller, call in opened if call.flags & RTLD_DEEPBIND]
    if not (deep or load.deep_bind):
        return
    process = context.process
    allocator = next((member for member in process.global_scope if member.file.find("free")), None)
    if allocator is None or allocator.file.soname == "libc.so.6" or allocator.is_loader:
        return
    loads = [process.fork().dlopen(name, caller=caller, deep_bind=True) for caller, name in deep]
    for each in (each for each in (load, *loads) if each.deep_bind and not each.failed):
        bypass = (m for m in each.objects if _providers(m).get("free") not in (None, allocator, m))
        if user := next(bypass, None):
            cause = BypassedAllocator(user, allocator)
            yield Fault("duplicate-runtime", Severity.WARNING, cause, paths_of(user, allocator))


def _late_allocators(context: Context, load: Load) -> Iterator[Fault]:
    rivals = [m for m in load.objects if _defines_allocator(m.file) and not is_runtime(m)]
    if not rivals:
        return
    heaps = _Heaps(context)
    for own in (member for member in rivals if heaps.has_own(member)):
        for user in (m for m in load.objects if m is own or own in m.dependencies):
            if mix := _mix(heaps, user, own):
                paths = paths_of(user, own, mix.one.provider, mix.other.provider)
                yield Fault("duplicate-runtime", Severity.WARNING, mix, paths, (mix.one.name,))
                break


def _mix(heaps: "_Heaps", user: LoadedObject, own: LoadedObject) -> TwoAllocators | None:
    routes = heaps.routes(user)
    frees = [routes[name] for name in (_DELETE, _SIZED_DELETE, "free") if name in routes]
    for free in frees:
        partner = "malloc" if free.name == "free" else _NEW
        # A file frees what it allocates, and what the libraries that it calls allocate for it.
        holders = (user, *(m for m in user.dependencies if m is not own))
        for allocate in filter(None, (heaps.routes(holder).get(partner) for holder in holders)):
            if allocate.heap is not free.heap and own in (allocate.heap, free.heap):
                return TwoAllocators(free, allocate, own)
    for allocates, releases in knowledge("symbols")["allocators"]["own_functions"].items():
        if "free" not in routes or routes["free"].heap is own or not own.file.find(allocates):
            continue
        if imports(user.file, allocates) and not any(imports(user.file, n) for n in releases):
            return TwoAllocators(routes["free"], Route(user, allocates, own, own), own)
    # An allocator library that nobody binds to is only idle. One that is linked in may be inlined.
    is_linked_in = user is own and (own.needed_by is None or not own.file.find("malloc"))
    lost = next((free for free in frees if free.heap is not own and own.file.find(free.name)), None)
    return TwoAllocators(lost, lost, own) if lost and is_linked_in else None


@per_file
def _defines_allocator(file: ElfFile) -> bool:
    return bool(file.find(_DELETE) or file.find("free"))


class _Heaps:
    def __init__(self, context: Context) -> None:
        self._timeline = context.state(timeline)

    def routes(self, user: LoadedObject) -> dict[str, Route]:
        return {
            name: Route(user, name, provider, self._heap_behind(provider, name))
            for name, provider in _providers(user).items()
        }

    def has_own(self, member: LoadedObject) -> bool:
        name = "free" if member.file.find("free") else _DELETE
        return self._heap_behind(member, name) is member

    def _heap_behind(self, provider: LoadedObject, name: str) -> LoadedObject:
        if provider.file.find("malloc") or not name.startswith("_Z"):
            return provider
        return self._wrapped_by(provider) or provider

    def _wrapped_by(self, provider: LoadedObject) -> LoadedObject | None:
        """The standard operators only call malloc and free."""
        wrapped = _providers(provider).get("free")
        if is_runtime(provider) or not self._timeline.is_going:
            return wrapped
        files = [each.file.identity for each in (provider, *provider.scope.objects)]
        is_wrapper = file_fact(files, "wraps free", lambda: self._calls_free(provider), 0)
        return wrapped if is_wrapper else None

    def _calls_free(self, provider: LoadedObject) -> bool:
        guest = self._timeline.guest
        image = guest and guest.layout.image_of(provider)
        if not (guest and image):
            return True
        reached, _ = guest.survey(image.address_of(_DELETE) or 0, None, _SURVEY_DEPTH)
        return not guest.state.deallocators.isdisjoint(reached)


def _providers(user: LoadedObject) -> dict[str, LoadedObject]:
    bindings = user.scope.bind(user, uses=Use.CALL | Use.ADDRESS)
    indices = _allocator_indices(user.file)
    return {
        indices[b.symbol_index]: b.provider
        for b in bindings
        if b.symbol_index in indices and b.provider
    }


@per_file
def _allocator_indices(file: ElfFile) -> dict[int, str]:
    table = file.symbols
    found = (
        i for name in _NAMES for d in (True, False) for i in table.indices(defined=d, prefix=name)
    )
    return {index: table[index].name for index in found if table[index].name in _NAMES}


CHECK = Check(find, ("duplicate-runtime",), Stage.STARTUP, rank=40)
