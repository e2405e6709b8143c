"""Undefined references at link time: proven from the link's inputs if they exist, else guessed."""

import os
from collections.abc import Iterator

from buildcfg.checks.causes.wording import describe_difference
from buildcfg.elf.linkables import Offer, offered
from buildcfg.logs.named_files import NamedFiles
from buildcfg.logs.rules import Hit
from buildcfg.logs.symbols import Guess, guess
from buildcfg.names import Name, parse, parse_printed, readable
from buildcfg.names.dialects import shorten
from buildcfg.names.differences import Kind, c_spellings, compare
from buildcfg.report import Finding, Severity
from buildcfg.report.wording import count, listing

_MOST_NAMES = 200

_Verdict = tuple[Guess, str]  # with the file that proves it, if one does


def explain_references(hits: list[Hit], files: NamedFiles) -> Iterator[tuple[Hit, Finding]]:
    first_hits: dict[str, Hit] = {}
    for hit in hits:
        first_hits.setdefault(hit.values["symbol"], hit)
    names = {parse_printed(text): hit for text, hit in list(first_hits.items())[:_MOST_NAMES]}
    keywords = {name.keyword for name in names}
    keywords |= {other for name in names if not name.is_cxx for other in c_spellings(name.text)}
    offers = {path: offered(path, keywords) for path in files.link_inputs()}

    groups: dict[_Verdict, list[Name]] = {}
    details = {}
    for name, hit in names.items():
        if proven := _prove(name, offers):
            verdict, details[name] = proven
        else:
            fallback = Guess(hit.rule.code, "nothing in the link defines it", hit.fix)
            verdict = (guess(name, at_link_time=True) or fallback, "")
        groups.setdefault(verdict, []).append(name)
    for ((code, reason, fix), path), group in groups.items():
        first = group[0]
        evidence = [details[first]] if path else ["judged from the name alone, not from the files"]
        if others := [name.qualified for name in group[1:]]:
            evidence.append(f"also: {count(len(others), 'symbol')} likewise: {listing(others, 8)}")
        summary = f"{readable(first.text)} is undefined: {reason}"
        symbols = tuple(name.mangled or name.text for name in group)
        paths = (path,) if path else ()
        yield (
            names[first],
            Finding(code, Severity.ERROR, summary, paths, symbols, tuple(evidence), fix),
        )


def _prove(wanted: Name, offers: dict[str, Offer]) -> tuple[_Verdict, str] | None:
    text = shorten(wanted.text)
    near = []
    for path, offer in offers.items():
        file = os.path.basename(path)
        for found in map(parse, offer.visible):
            if shorten(found.text) == text:
                reason = (
                    f"{file} has it, but the linker had already passed that file, or never read it"
                )
                cure = f"put {file} on the link line, after the files that use it"
                return (Guess("undefined-symbol", reason, (cure,)), path), f"found: in {path}"
            if difference := compare(wanted, found):
                near.append((difference, path, found))
        if any(shorten(parse(name).text) == text for name in offer.hidden):
            cure = 'remove static, or mark it __attribute__((visibility("default")))'
            reason = f"{file} defines it, but does not export it"
            return (Guess("undefined-symbol", reason, (cure,)), path), f"found: local to {path}"
    if not near:
        return None
    difference, path, found = min(near, key=lambda match: match[0].kind)
    if difference.kind is Kind.NESTED_LINKAGE:
        return None
    file = os.path.basename(path)
    code, reason, fix = describe_difference(
        difference, f"the caller and {file}", "the caller", file
    )
    return (Guess(code, reason, tuple(fix)), path), f"found: {readable(found.mangled)} in {path}"
