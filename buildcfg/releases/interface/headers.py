"""What a library's installed headers declare.

They are read as text, since compiling them would need the flags of every client. So each question
is about names, and errs towards "a client can use it".
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from buildcfg.base.errors import BuildcfgError
from buildcfg.binaries.names import Name
from buildcfg.binaries.names.differences import release_stem
from buildcfg.releases.conventions import HEADER_FILE

_LARGEST_HEADER = 64 << 20
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:\\.|[^"\\\n])*"?)', re.DOTALL)
_WORD = re.compile(r"[A-Za-z_]\w*")
_INCLUDE = re.compile(r'#[ \t]*include[ \t]*[<"]([^>"\n]+)')
# Macros and attributes may stand between the keyword and the name.
_DEFINITION = re.compile(
    r"\b(struct|class|union|enum)\b((?:[\w\s]|::|\([^;{}]{0,80}?\)|\[\[[^\]]{0,80}\]\]){1,200}?)"
    r"(?:<[^;{}]{0,400}>\s*)?(?::(?!:)[^;{}]{0,1000})?\{"
)
_MENTION = re.compile(r"\b(?:struct|class|union)\s+(?:[A-Z_0-9]+\s+(?=\w+\s*;))?(\w+)")
_MACRO = re.compile(r"#[ \t]*define[ \t]+(\w+)((?:\\\n|.)*)")
_MOST_MACRO_DEPTH = 3
_PASTED = re.compile(r"\b(\w{3,})\s*##"), re.compile(r"##\s*(\w{3,})")
_IN_A_CLASS = re.compile(r"[{};]|\b(?:public|protected|private)\s*:|\w+")


class _TypeBody(NamedTuple):
    keyword: str
    text: str  # of its file
    body: int  # where that starts
    is_final: bool


class PublicHeaders:
    def __init__(self, paths: Iterable[str], is_given: bool) -> None:
        """`is_given`: the user named them. Otherwise they were found, and may be just some."""
        self.is_given = is_given
        self.file_names: set[str] = set()
        self._included: set[str] = set()
        self._pasting: set[str] = set()
        self._texts: list[str] = []
        for path in paths:
            if os.path.getsize(path) > _LARGEST_HEADER:
                raise BuildcfgError(f"{path}: larger than a header's limit of 64 MiB")
            with open(path, encoding="latin-1") as file:
                text = _COMMENT_OR_STRING.sub(lambda found: found[1] or " ", file.read())
            self.file_names.add(os.path.basename(path))
            self._included.update(f"/{name.lstrip('./')}" for name in _INCLUDE.findall(text))
            if "##" in text:
                self._pasting.add(os.path.basename(path))
            self._texts.append(text)
        self._words = {word for text in self._texts for word in set(_WORD.findall(text))}

    @cached_property
    def _definitions(self) -> dict[str, list[_TypeBody]]:
        definitions: dict[str, list[_TypeBody]] = {}
        for text in self._texts:
            for found in _DEFINITION.finditer(text):
                words = _WORD.findall(found[2])
                is_function = found[2].rstrip().endswith(")")
                is_final = len(words) > 1 and words[-1].lower().endswith("final")
                definition = _TypeBody(found[1], text, found.end(), is_final)
                # Any of the words may be the name, and the others macros.
                for word in () if is_function else words:
                    definitions.setdefault(word, []).append(definition)
        return definitions

    @cached_property
    def _declared_types(self) -> set[str]:
        return {name for text in self._texts for name in _MENTION.findall(text)}

    def defines(self, type_name: str) -> bool:
        return type_name in self._definitions

    def only_declares(self, type_name: str) -> bool:
        return type_name in self._declared_types and not self.defines(type_name)

    def has_type(self, word: str, path: str) -> bool:
        """Whether clients get that file, and not a private one with the same name.

        `word` is the type's name or its first enumerator, if it has either.
        """
        name = os.path.basename(path)
        return name in self.file_names and (
            not word or word in self._words or name in self._pasting
        )

    def includes(self, path: str) -> bool:
        """A file that is not among them, and that clients must have from elsewhere."""
        is_other = os.path.basename(path) not in self.file_names
        return is_other and any(map(path.endswith, self._included))

    def is_final(self, type_name: str) -> bool:
        return self.defines(type_name) and all(d.is_final for d in self._definitions[type_name])

    def declares(self, name: Name) -> bool:
        if not name.is_cxx:
            # A macro may paste on a release's number, a width, or Fortran's underscore.
            stem = (release_stem(name.mangled) if self._pasting else None) or name.mangled.rstrip(
                "_"
            )
            return not self._words.isdisjoint((name.mangled, stem, f"{stem}_"))
        owner = name.owner[-1] if name.owner else ""
        if name.bare_path[-1].startswith("operator") and not self.defines(owner):
            return self._declares_operator(name)
        if name.keyword not in self._words or self.only_declares(owner):
            return False
        if self.defines(owner):
            return not self._is_out_of_reach(owner, name.bare_path[-1])
        # A macro may have pasted a release's number to the namespace.
        return not owner or owner in self._words or owner[-1].isdigit()

    def _declares_operator(self, name: Name) -> bool:
        """One outside a class has no name of its own, so its operands must tell."""
        operands = re.sub(r"\bstd::[\w:]+|\b\w+::", "", ", ".join(name.parameters or ()))
        words = _WORD.findall(operands)
        return any(map(self.defines, words)) and self._words.issuperset(words)

    def has_member(self, name: str) -> bool:
        starts, ends = self._pasted
        return name in self._words or name.startswith(starts) or name.endswith(ends)

    @cached_property
    def _pasted(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """What stands before ##, and after it. A short one is the macro's own parameter."""
        starts, ends = (
            {w for text in self._texts if "##" in text for w in side.findall(text)}
            for side in _PASTED
        )
        return tuple(starts), tuple(ends)

    def gives_result(self, function: str, result: str) -> bool:
        """C lets a function's definition disagree with its header, which is what clients saw."""
        declaration = re.compile(
            rf"(?:\bextern|[;}}])\s+{re.escape(result)}\s+{re.escape(function)}\s*\("
        )
        return any(function in text and declaration.search(text) for text in self._texts)

    def may_paste(self, name: Name) -> bool:
        """Whether a macro could make the name from two words, as in PREFIX(open)."""
        word = name.keyword
        halves = ((word[:cut], word[cut:]) for cut in range(1, min(len(word), 200)))
        return (
            bool(self._pasting)
            and word not in self._words
            and any(
                all(half in self._words or half.strip("_") in self._words for half in pair)
                for pair in halves
            )
        )

    @cached_property
    def extern_templates(self) -> list[set[str]]:
        """The words of each `extern template`, or of a statement whose macro stands for that."""
        keyword = re.compile(r"\bextern\s+template\b")
        texts = [text for text in self._texts if keyword.search(text)]
        macros = [macro for text in texts for macro in _MACRO.findall(text)]
        for _ in range(_MOST_MACRO_DEPTH if macros else 0):
            names = "".join(f"|\\b{name}\\b" for name, body in macros if keyword.search(body))
            keyword = re.compile(rf"\bextern\s+template\b{names}")
        statement = re.compile(rf"(?:{keyword.pattern})([^;#]{{1,1000}};)")
        found = (
            each for text in (self._texts if texts else ()) for each in statement.findall(text)
        )
        return [set(re.findall(r"\w+", each)) for each in found]

    def _is_out_of_reach(self, owner: str, method: str) -> bool:
        """A private function that is not virtual, and that no inline code mentions."""
        if not _WORD.fullmatch(method) or method == owner:
            return False
        definitions = self._definitions[owner]
        private = sum(
            end == ";" and method in words and words.isdisjoint(("virtual", "override", "final"))
            for definition in definitions
            for words, end in _private_statements(definition)
        )
        return 0 < private == self.mentions(owner, method)

    def mentions_only_once(self, owner: str, word: str) -> bool:
        return self.defines(owner) and self.mentions(owner, word) == 1

    def mentions(self, owner: str, word: str) -> int:
        """In the headers that define that class."""
        texts = {definition.text for definition in self._definitions[owner]}
        return sum(len(re.findall(rf"\b{re.escape(word)}\b", text)) for text in texts)

    def is_in_a_private_class(self, name: Name) -> bool:
        *_, outer, inner = ("", "", *name.owner)
        return any(
            end == "{" and inner in words and not words.isdisjoint(("class", "struct"))
            for definition in (self._definitions.get(outer, ()) if self.defines(inner) else ())
            for words, end in _private_statements(definition)
        )


def _private_statements(definition: _TypeBody) -> Iterator[tuple[set[str], str]]:
    """The words of each, and the semicolon or the brace that ends them."""
    is_private, depth = definition.keyword == "class", 1
    statement: set[str] = set()
    for found in _IN_A_CLASS.finditer(definition.text, definition.body):
        token = found[0]
        if depth == 1 and token.endswith(":"):
            is_private = token.startswith("private")
        elif depth == 1 and token in ";{" and is_private:
            yield statement, token
        depth += (token == "{") - (token == "}")
        if depth == 0:
            break
        statement = {*statement, token} if depth == 1 and _WORD.fullmatch(token) else set()


def given_headers(paths: Iterable[str]) -> PublicHeaders:
    found = []
    for path in paths:
        if not os.path.exists(path):
            raise BuildcfgError(f"--headers {path}: no such folder")
        files = [path] if os.path.isfile(path) else list(_headers_under(path, bare_names=True))
        if not files:
            raise BuildcfgError(f"--headers {path}: there is no header in it")
        found += files
    return PublicHeaders(found, is_given=True)


def shipped_headers(top: str | None) -> PublicHeaders | None:
    """Those in the `include` folders of an installed tree or a wheel."""
    if top is None:
        return None
    inside = re.compile(r"(^|/)(include|headers)/")
    found = [p for p in _headers_under(top, False) if inside.search(os.path.relpath(p, top))]
    return PublicHeaders(found, is_given=False) if found else None


def _headers_under(top: str, bare_names: bool) -> Iterator[str]:
    """`bare_names`: Qt's and Eigen's headers have no suffix."""
    seen = set()
    for folder, folders, names in os.walk(top, followlinks=bare_names):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = os.path.join(folder, name)
            if os.path.isfile(path) and (
                HEADER_FILE.search(name) or (bare_names and "." not in name and _is_text(path))
            ):
                yield path


def _is_text(path: str) -> bool:
    with open(path, "rb") as file:
        return b"\0" not in file.read(1024)
