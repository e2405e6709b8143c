"""The native outline of Python source, beside Python's own parser."""

import ast
import os
import random
from pathlib import Path

import pytest

from buildcfg.inspector.inputs.source import outline as o

STANDARD = sorted(Path(os.__file__).parent.glob("*.py"))


def by_python(statements):
    for node in statements:
        if isinstance(node, ast.Import | ast.ImportFrom):
            source = "." * node.level + (node.module or "") if hasattr(node, "level") else None
            yield node.lineno, source, [(alias.name, alias.asname) for alias in node.names]
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.lineno, "defines", node.name
        elif not isinstance(node, ast.expr):
            yield from by_python(ast.iter_child_nodes(node))


def by_us(statements):
    for each in statements:
        if each.kind in (o.IMPORT, o.FROM):
            yield each.line, each.callee, each.names
        elif each.kind in (o.DEF, o.CLASS):
            yield each.line, "defines", each.names
        else:
            yield from by_us(each.body or ())


def outline_of(tmp_path, text):
    (tmp_path / "source.py").write_bytes(text)
    return o.Outline(str(tmp_path / "source.py"))


def test_the_standard_library_reads_as_python_reads_it():
    assert len(STANDARD) > 100
    for path in STANDARD[::3]:
        outline = o.Outline(str(path))
        assert outline.is_whole
        assert list(by_us(outline.statements)) == list(by_python(ast.parse(outline.text).body)), (
            path
        )


@pytest.mark.parametrize(
    "line",
    [
        'x = f"{a["k"]} {f"{b:{w}}"} {{"',
        'x = t"{a!r:>3}"',
        "type Pair[T] = tuple[T, T]",
        "def first[T](x: T) -> T: return x",
        "try: pass\nexcept A, B: pass",
        'x = rb"\\"" "#" \\\n  "("',
    ],
)
def test_the_syntax_of_later_releases(tmp_path, line):
    outline = outline_of(tmp_path, f"{line}\nimport after\n".encode())
    assert outline.is_whole
    assert outline.statements[-1].names == [("after", None)]


@pytest.mark.parametrize("text", ["x = (1,", "x = '''a", "if x:", "def f():\n", "from a", "a\0"])
def test_a_file_that_is_cut_short(tmp_path, text):
    assert not outline_of(tmp_path, text.encode()).is_whole


def test_the_limit_of_nesting(tmp_path):
    with pytest.raises(SyntaxError, match="indentation"):
        outline_of(tmp_path, b"".join(b" " * depth + b"if x:\n" for depth in range(5000)))


@pytest.mark.fuzz
def test_damaged_source_gives_statements_that_lie_inside_it(tmp_path):
    chance = random.Random(16)
    pieces = [*b"()[]{}:;,.=*@\\#'\"\n\r\t \0\xff"], b"import from as def class async f if".split()
    for path in chance.sample(STANDARD, 60):
        text = bytearray(path.read_bytes()[: chance.randrange(1, 6000)] or b" ")
        for _ in range(chance.randrange(300)):
            piece = bytes([chance.choice(pieces[0])]) + chance.choice([b"", *pieces[1]])
            text[(at := chance.randrange(len(text))) : at + 1] = piece
        outline = outline_of(tmp_path, bytes(text))
        for each in outline.statements:
            assert 0 <= each.start <= each.end <= len(text)
            if each.kind == o.DEF:
                assert all(inner.end <= each.body[1] for inner in outline.body_of(each))
