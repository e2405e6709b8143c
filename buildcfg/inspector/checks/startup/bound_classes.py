"""Python extensions share a table of C++ types, as with pybind11, where they must not or cannot."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from buildcfg.binaries.names import demangle
from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.checks.common.evidence import paths_of, route_to, short_names
from buildcfg.inspector.checks.common.runtimes import imports
from buildcfg.inspector.checks.startup import timeline
from buildcfg.inspector.loader import Load, LoadedObject
from buildcfg.report import Cause, Fault, Severity, Wording
from buildcfg.report.wording import listing

if TYPE_CHECKING:
    from buildcfg.inspector.startup.linux.binders import Binder, BindingModule


class BoundTwice(NamedTuple):
    binder: Binder
    registry: str
    first: LoadedObject
    second: LoadedObject
    classes: tuple[str, ...]

    def wording(self) -> Wording:
        binder, registry, first, second, classes = self
        earlier, later = short_names(first, second)
        message = binder.message.format(classes[0].partition("<")[0].rpartition("::")[2])
        evidence = [
            f"effect: the second import fails with a message like {message}",
            f"shared: both find one table of types in the interpreter, under the name {registry}",
            "unproven: the files do not show whether a binding is module-local or is skipped",
            route_to(first),
            route_to(second),
        ]
        fix = [
            "bind the class in one module, and import that module from the other",
            f"if the two never exchange such objects, add {binder.make_local} to either binding",
        ]
        summary = f"{earlier} and {later} both bind {listing(classes)} with {binder.name}"
        return Wording(summary, evidence, fix)


class BoundInOtherTable(NamedTuple):
    binder: Binder
    registries: tuple[str, str]  # of the add-on, and of the base
    add_on: LoadedObject
    base: LoadedObject
    classes: tuple[str, ...]
    derives: bool

    def wording(self) -> Wording:
        binder, (ours, theirs), add_on, base, classes, derives = self
        verb, effect = "uses", '"incompatible function arguments" or "Unregistered type"'
        if derives:
            verb, effect = "derives from", "ImportError: referenced unknown base type"
        later, earlier = short_names(add_on, base)
        return Wording(
            f"{later} {verb} {listing(classes)}, which {earlier} binds in another "
            f"{binder.name} registry",
            [
                f"registry: {ours} in {later}",
                f"registry: {theirs} in {earlier}",
                f"effect: {effect}",
                route_to(add_on),
                route_to(base),
            ],
            [
                f"build {later} with the {binder.name} release, compiler and C++ ABI of {earlier}, "
                "so that the registry's name is the same"
            ],
        )


def find(context: Context, load: Load) -> Iterator[Fault]:
    started = context.state(timeline)
    if not started.is_going:
        return
    for extension in (m for m in load.objects if imports(m.file, "PyCapsule_New")):
        # Imported late, since most processes have no extension.
        from buildcfg.inspector.startup.linux.binders import BINDERS, BindingModule, registry_of

        for binder in BINDERS:
            if registry := registry_of(extension.file, binder):
                module = BindingModule(started, extension, binder, registry)
                earlier = context.state(_modules)
                for other in (other for other in earlier if other.binder is binder):
                    yield from _compare(other, module)
                earlier.append(module)


def _modules(_: Context) -> list[BindingModule]:
    return []


def _compare(first: BindingModule, second: BindingModule) -> Iterator[Fault]:
    if first.registry == second.registry:
        if common := sorted(first.bound & second.bound):
            twice = BoundTwice(
                first.binder, first.registry, first.loaded, second.loaded, _classes(common)
            )
            yield _fault("duplicate-registration", twice, second, first, common)
        return
    for user, owner in ((second, first), (first, second)):
        bases = user.foreign_bases and user.foreign_bases & owner.bound
        shared = user.named & owner.named
        if unseen := sorted(bases or (shared and (shared & owner.bound) - user.bound)):
            registries, pair = (user.registry, owner.registry), (user.loaded, owner.loaded)
            cause = BoundInOtherTable(user.binder, registries, *pair, _classes(unseen), bool(bases))
            yield _fault("header-library-mismatch", cause, user, owner, unseen)


def _classes(types: list[str]) -> tuple[str, ...]:
    return tuple(demangle(f"_ZTS{name}").removeprefix("typeinfo name for ") for name in types)


def _fault(
    code: str, cause: Cause, user: BindingModule, other: BindingModule, types: list[str]
) -> Fault:
    symbols = tuple(f"_ZTI{name}" for name in types)
    paths = paths_of(user.loaded, other.loaded)
    return Fault(code, Severity.WARNING, cause, paths, symbols, _classes(types))


CHECK = Check(find, ("duplicate-registration", "header-library-mismatch"), Stage.STARTUP, rank=30)
