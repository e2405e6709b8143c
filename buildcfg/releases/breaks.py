"""A change as a fault, and the words for it."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from buildcfg.binaries.elf import Symbol
from buildcfg.releases.changes import AbiChange, AbiTopic, Edit, How, worst
from buildcfg.releases.interface.clients import Demand
from buildcfg.releases.libraries import Shipped
from buildcfg.releases.phrases import DOUBTS, PHRASES, respelling
from buildcfg.report import Fault, Severity, Wording
from buildcfg.report.wording import listing

_MOST_LINES = 6  # for one kind of edit; the rest are only named, and then counted
_LONGEST_LIST, _LONGEST_IN_A_HEADLINE = 500, 70


class Break(NamedTuple):
    change: AbiChange
    old: Shipped
    new: Shipped | None
    demands: Mapping[Symbol, Demand] | None

    @property
    def new_soname(self) -> str:
        """Empty if it has kept its own. No client of the old one loads the new file."""
        is_renamed = self.new and self.old.file.soname and self.old.name != self.new.name
        return self.new.name if self.new and is_renamed else ""

    @property
    def cause(self) -> Hashable:
        """One edit to a header shows in every library that includes it, and in every instance."""
        change = self.change
        if change.subject.topic is AbiTopic.LIBRARY:
            return change.subject, self.old.path, *change.edits
        if change.subject.topic not in (AbiTopic.TYPE, AbiTopic.TYPEDEF):
            return change.subject, frozenset(change.edits), bool(self.new_soname)
        edits = frozenset((edit.how, edit.part.partition("<")[0]) for edit in change.own_edits)
        return change.subject.key.partition("<")[0], change.place, edits, bool(self.new_soname)


def faults_for(breaks: Iterable[Break]) -> Iterator[Fault]:
    by_cause: dict[Hashable, list[Break]] = {}
    for each in breaks:
        by_cause.setdefault(each.cause, []).append(each)
    for cause, alike in by_cause.items():
        harm = worst(each.change.harm for each in alike) or Severity.NOTE
        first = next(each for each in alike if each.change.harm is harm)
        change = first.change
        symbols = dict.fromkeys(e.symbol for each in alike for e in each.change.edits if e.symbol)
        demands = (first.demands or {}).items()
        yield Fault(
            "abi-break",
            Severity.NOTE if first.new_soname else harm,
            AbiBreak(
                change,
                listing((each.old.name for each in alike), most=3),
                first.new_soname,
                [each.change.title for each in alike if each.change.title != change.title],
                [name for symbol, d in demands if symbol.name in symbols for name in d.clients],
            ),
            objects=tuple(dict.fromkeys((each.new or each.old).path for each in alike)),
            symbols=tuple(symbols),
            keys=_keys(change),
            subject=cause,
        )


def _keys(change: AbiChange) -> tuple[str, ...]:
    """A baseline accepts a finding only as far as these go, so a further change is a new one."""
    name = change.title.partition("(")[0]
    if change.subject.topic in (AbiTopic.TYPE, AbiTopic.TYPEDEF):
        name = change.title.partition(" ")[2]
    details = (f"{e.part} {e.after}".strip() for e in change.own_edits if not e.symbol or e.before)
    keys = [name, *(f"{name}: {detail}" if name else detail for detail in details if detail)]
    return tuple(filter(None, dict.fromkeys(keys)))


class AbiBreak(NamedTuple):
    change: AbiChange
    library: str
    new_soname: str
    other_instances: list[str]
    clients: list[str]

    def wording(self) -> Wording:
        change, edits = self.change, self.change.own_edits
        lead = _leading(change)
        phrase = PHRASES[lead.how]
        words = self._words(lead, [edit.part for edit in edits if edit.how is lead.how])
        headline, cure = phrase.headline.format(**words), phrase.cure.format(**words)
        if change.subject.spelling:
            headline, cure = respelling(change.subject.spelling)
        if change.subject.topic is AbiTopic.LIBRARY:
            return Wording(headline, [phrase.line.format(**words)], [cure] if cure else [])

        evidence = [*_lines(edits, ""), *self._effects(), *self._whereabouts()]
        if self.new_soname:
            evidence.append(f"the soname is now {self.new_soname}, so old programs do not load it")
            return Wording(f"{self.library}: {headline}", evidence)
        if change.harm is not Severity.ERROR:
            evidence += (DOUBTS[doubt] for doubt in dict.fromkeys(change.doubts))
        cures = [cure] if cure else []
        if change.harm is Severity.ERROR:
            cures.append("or, if the break is meant, give the library a new soname")
        return Wording(f"{self.library}: {headline}{_consequence(change, lead)}", evidence, cures)

    def _words(self, edit: Edit, parts: list[str]) -> dict[str, str]:
        several = len(set(parts)) > 1
        short = listing(map(_brief, parts), most=3)
        if len(short) > 2 * _LONGEST_IN_A_HEADLINE:
            short = listing(map(_brief, parts), most=2)
        return {
            "library": self.library,
            "title": _brief(self.change.title),
            "parts": short,
            "is": "are" if several else "is",
            "it": "them" if several else "it",
            "part": edit.part,
            "before": edit.before,
            "after": edit.after,
        }

    def _effects(self) -> Iterator[str]:
        by_holder: dict[str, list[Edit]] = {}
        effects = sorted(self.change.effects, key=lambda each: each[1].harm is not Severity.ERROR)
        for holder, edit in effects:
            by_holder.setdefault(holder.title, []).append(edit)
        lines: list[str] = []
        rest = []
        for title, edits in by_holder.items():
            if len(lines) < _MOST_LINES:
                lines += _lines([e for e in edits if e.harm] or edits[:1], f"so in {title}, ")
            else:
                rest.append(title)
        yield from lines
        if rest:
            yield f"it also changes {_named(rest)}"

    def _whereabouts(self) -> Iterator[str]:
        change = self.change
        if self.other_instances:
            yield f"the same in {_named(self.other_instances)}"
        if change.place:
            yield f"defined at {change.place}" + f", and known as {change.typedef}" * bool(
                change.typedef
            )
        if change.route and (steps := [step for step in change.route.steps() if step]):
            yield f"reached by {' -> '.join(steps)}"
            if others := [each for each in change.entry_points if each and each != steps[0]]:
                yield f"also by {listing(map(_brief, others))}"
        if self.clients:
            yield f"used by {listing(self.clients)}"


def _leading(change: AbiChange) -> Edit:
    """The edit that best explains the rest."""
    edits = change.own_edits
    harm = worst(edit.harm for edit in edits)
    return next(e for e in edits if e.harm in (None, harm) or PHRASES[e.how].explains)


def _consequence(change: AbiChange, lead: Edit) -> str:
    for how, verb in (
        (How.MEMBER_MOVED, "moves"),
        (How.VIRTUAL_MOVED, "moves"),
        (How.RENUMBERED, "renumbers"),
    ):
        parts = [edit.part for edit in change.own_edits if edit.how is how]
        if parts and lead.how is not how:
            return f", which {verb} {listing(map(_brief, parts), most=2)}"
    return ""


def _lines(edits: list[Edit], prefix: str) -> Iterator[str]:
    by_kind: dict[How, dict[str, str]] = {}
    for edit in edits:
        if line := PHRASES[edit.how].line:
            is_same = edit.before == edit.after and edit.because is not None
            text = ("{part} has changed with it" if is_same and edit.part else line).format(
                part=edit.part, before=edit.before, after=edit.after
            )
            if edit.part or not is_same:
                by_kind.setdefault(edit.how, {})[text] = edit.part
    for lines in by_kind.values():
        yield from (prefix + line for line in list(lines)[:_MOST_LINES])
        if rest := list(lines.values())[_MOST_LINES:]:
            yield f"{prefix}the same for {_named(rest)}"


def _named(parts: list[str]) -> str:
    fitting = sum(length <= _LONGEST_LIST for length in accumulate(map(len, parts)))
    return listing(parts, most=max(fitting, 2))


def _brief(name: str) -> str:
    """The evidence has the parameters."""
    head, bracket, _ = name.partition("(")
    return f"{head}(...)" if bracket and len(name) > _LONGEST_IN_A_HEADLINE else name
