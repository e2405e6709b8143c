"""What protobuf's parser, given a schema, would say about a model."""

import contextlib
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from buildcfg.elf.header import Data
from buildcfg.schemas import embedded, wire
from buildcfg.schemas.embedded import Field, Message, Schema
from buildcfg.schemas.prototxt import Entry
from buildcfg.schemas.wire import WireError, WireField

_FIELDS_SAMPLED = 400
_USUAL_ROOTS = ("NetParameter", "ModelProto", "GraphDef")
_INTEGER = re.compile(r"-?(0[xX][0-9a-fA-F]+|\d+)")
_BOOLEAN = 8


class Misfit(NamedTuple):
    """One way of not fitting, wherever in the model it occurs."""

    message: str
    field: str
    problem: str  # completes "the binary's MESSAGE ..."
    fatal: bool = True  # otherwise the parser skips the field in silence


class _EnoughSeen(Exception):
    pass


@dataclass
class Fit:
    schema: Schema
    root: str
    limit: float = float("inf")
    known: int = 0
    unknown: int = 0
    misfits: dict[Misfit, list[str]] = field(default_factory=dict)  # with the places

    def walk(self, model: Data | list[Entry]) -> "Fit":
        root = self.schema.messages[self.root]
        with contextlib.suppress(_EnoughSeen):
            if isinstance(model, list):
                self._walk_text(model, root, "the top level")
            else:
                self._walk_binary(model, WireField(0, wire.BYTES, 0, 0, len(model)), root, "", 0)
        return self

    def _count(self, misfit: Misfit | None, place: str = "") -> None:
        if misfit:
            self.misfits.setdefault(misfit, []).append(place)
        self.unknown += bool(misfit)
        self.known += not misfit
        if self.known + self.unknown > self.limit:
            raise _EnoughSeen

    def _require(self, message: Message, present: Collection[str], place: str) -> None:
        for name in (f.name for f in message.by_name.values() if f.required):
            if name not in present:
                problem = f"requires {name}, which the model lacks"
                where = place + name if place.endswith(".") or not place else place
                self.misfits.setdefault(Misfit(message.name, name, problem), []).append(where)

    def _walk_text(self, entries: list[Entry], message: Message, place: str) -> None:
        seen: set[str] = set()
        for name, line, value in entries:
            declared = message.by_name.get(name)
            group = message.by_name.get(name.lower())
            if name.startswith("[") or (group and group.type == embedded.GROUP):
                continue  # extensions and groups are not judged
            problem = (
                self._text_problem(declared, value, name in seen)
                if declared
                else f"has no field {name}"
            )
            seen.add(name)
            self._count(Misfit(message.name, name, problem) if problem else None, f"line {line}")
            inner = self.schema.messages.get(declared.type_name) if declared else None
            if inner and isinstance(value, list):
                self._walk_text(value, inner, f"line {line}")
        self._require(message, seen, place)

    def _text_problem(self, declared: Field, value: str | list[Entry], again: bool) -> str | None:
        name = declared.name
        if again and not declared.repeated:
            return f"takes {name} only once"
        if isinstance(value, list) != (declared.type in (embedded.MESSAGE, embedded.GROUP)):
            return (
                f"takes {'a single value' if isinstance(value, list) else 'a message'} for {name}"
            )
        if isinstance(value, list):
            return None
        if declared.type == embedded.ENUM:
            values = self.schema.enums.get(declared.type_name)
            if _INTEGER.fullmatch(value) and declared.type_name in self.schema.open_enums:
                return None
            known = (
                values is None
                or value in values
                or value in map(str, values.values())
                or value[0] == "-"
            )
            return None if known else f"has no {name} called {value}"
        is_text = declared.type in (embedded.STRING, embedded.BYTES)
        is_integer = not is_text and declared.type not in (*embedded.FLOATS, _BOOLEAN)
        if is_text != (value[0] in "\"'") or (is_integer and not _INTEGER.fullmatch(value)):
            return f"has another type for {name}"
        return None

    def _walk_binary(
        self, data: Data, outer: WireField, message: Message, path: str, depth: int
    ) -> None:
        counts: dict[str, int] = {}
        try:
            for part in wire.fields(data, outer.start, outer.end):
                declared = message.by_number.get(part.number)
                misfit = self._binary_misfit(message, declared, part)
                self._count(misfit, path.rstrip(".") or "the top level")
                if declared is None or misfit:
                    continue
                index = counts[declared.name] = counts.get(declared.name, -1) + 1
                inner = self.schema.messages.get(declared.type_name)
                if inner and depth < wire.MOST_NESTING:
                    step = (
                        f"{declared.name}[{index}]." if declared.repeated else f"{declared.name}."
                    )
                    self._walk_binary(data, part, inner, path + step, depth + 1)
        except WireError:
            self._count(
                Misfit(message.name, "", "cannot be read from those bytes"), path.rstrip(".")
            )
        else:
            self._require(message, counts, path)

    def _binary_misfit(
        self, message: Message, declared: Field | None, part: WireField
    ) -> Misfit | None:
        if declared is None:
            problem = f"has no field {part.number}"
            return (
                None
                if message.extensible
                else Misfit(message.name, str(part.number), problem, fatal=False)
            )
        if declared.repeated and part.kind == wire.BYTES != declared.wire_kind:
            width = {wire.FIXED32: 4, wire.FIXED64: 8}.get(declared.wire_kind, 1)
            if (part.end - part.start) % width == 0:
                return None
            return Misfit(
                message.name, declared.name, f"has numbers in field {part.number}, {declared.name}"
            )
        if part.kind != declared.wire_kind:
            problem = f"has another type for field {part.number}, {declared.name}"
            return Misfit(message.name, declared.name, problem, fatal=False)
        closed = declared.type == embedded.ENUM and declared.type_name not in self.schema.open_enums
        if (
            closed
            and part.value
            not in self.schema.enums.get(declared.type_name, {"": part.value}).values()
        ):
            problem = f"has no {declared.name} numbered {part.value}"
            return Misfit(message.name, declared.name, problem, fatal=False)
        return None


def best_fit(schema: Schema, model: Data | list[Entry]) -> Fit | None:
    """A model does not name its own type, so take the message that explains most of its start."""
    samples = [Fit(schema, root, _FIELDS_SAMPLED).walk(model) for root in schema.roots]
    best = max(
        samples, key=lambda f: (f.known - f.unknown, f.root.endswith(_USUAL_ROOTS)), default=None
    )
    # Names seldom agree by chance, but field numbers do.
    least_ratio = 1 if isinstance(model, list) else 2
    if best is None or not best.known or best.known < least_ratio * best.unknown:
        return None
    return Fit(schema, best.root).walk(model)
