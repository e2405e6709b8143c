"""Which instances of its templates a library promised to provide.

A client emits its own copy of each instance that it uses, unless a header says `extern template`.
"""

import re
from functools import cached_property

from buildcfg.binaries.dwarf.spelling import tidied
from buildcfg.binaries.names import Name, parse
from buildcfg.releases.interface.exports import Exports, is_vague
from buildcfg.releases.interface.headers import PublicHeaders


class ExternTemplates:
    def __init__(self, headers: PublicHeaders | None, exports: Exports) -> None:
        self._headers, self._exports = headers, exports
        self._answers: dict[tuple[str, frozenset[str]], bool | None] = {}

    def covers(self, name: Name) -> bool | None:
        """None if a statement about its template has a typedef, which may mean this instance."""
        instance = _instance_of(name)
        if instance not in self._answers:
            self._answers[instance] = self._covers(*instance)
        return self._answers[instance]

    def _covers(self, template: str, arguments: frozenset[str]) -> bool | None:
        every = self._headers.extern_templates if self._headers and template else ()
        statements = [words for words in every if template in words]
        if any(arguments <= words for words in statements):
            return True
        are_explained = all(
            any(other <= words for other in self._instances.get(template, ()))
            for words in statements
        )
        return False if are_explained else None

    @cached_property
    def _instances(self) -> dict[str, set[frozenset[str]]]:
        instances: dict[str, set[frozenset[str]]] = {}
        for symbol in filter(is_vague, self._exports.symbols):
            template, arguments = _instance_of(parse(symbol.name))
            instances.setdefault(template, set()).add(arguments)
        return instances


def _instance_of(name: Name) -> tuple[str, frozenset[str]]:
    """The outermost template, and the words of its arguments without their namespaces."""
    template, _, arguments = next((part for part in name.path if "<" in part), "").partition("<")
    return template, frozenset(re.findall(r"\b\w+\b(?!::)", tidied(f"<{arguments}")))
