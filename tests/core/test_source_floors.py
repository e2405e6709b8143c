"""The folders of src/ are floors: a file includes only its own folder and the floors below it."""

import graphlib
import re
from pathlib import Path, PurePosixPath

import pytest

pytestmark = pytest.mark.linux_only

SOURCES = Path(__file__).resolve().parents[2] / "src"

# From the top down. Folders that share a floor may not include each other.
FLOORS = [
    ["api"],
    ["train"],
    ["runtime", "readers"],
    ["formats"],
    ["formats/caffe", "formats/cntk", "formats/onnx"],
    ["passes"],
    ["ops"],
    ["ops/interface"],
    ["cpu", "cuda"],
    ["graph"],
    ["tensor"],
    ["base", "cli"],  # the command uses the library as any other program does, through dlcore.h
    ["include"],
]
DEPTH = {folder: depth for depth, floor in enumerate(FLOORS) for folder in floor}


def read_includes(root):
    """The project's files that each source includes, all as paths from `root`."""
    includes = {}
    for path in sorted(root.rglob("*")):
        if path.suffix not in (".h", ".cc", ".cu"):
            continue
        names = re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.M)
        searched = [path.parent, root, root / "include"]
        found = {(folder / name).resolve() for name in names for folder in searched}
        includes[str(path.relative_to(root))] = [
            str(header.relative_to(root)) for header in sorted(found) if header.is_file()
        ]
    return includes


def folder_of(path):
    return str(PurePosixPath(path).parent)


def wrong_includes(includes):
    return [
        f"{source} includes {header}"
        for source, headers in includes.items()
        for header in headers
        if folder_of(header) != folder_of(source)
        and (DEPTH[folder_of(header)] <= DEPTH[folder_of(source)] or folder_of(header) == "cli")
    ]


def find_cycle(includes):
    """A header and its source file count as one, so x.cc -> y.h with y.cc -> x.h is a cycle."""
    sorter = graphlib.TopologicalSorter()
    for source, headers in includes.items():
        unit, *used = (str(PurePosixPath(path).with_suffix("")) for path in [source, *headers])
        sorter.add(unit, *(name for name in used if name != unit))
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_every_folder_is_on_a_floor():
    assert {folder_of(source) for source in read_includes(SOURCES)} == DEPTH.keys()


def test_includes_only_go_down():
    assert wrong_includes(read_includes(SOURCES)) == []


def test_no_files_include_each_other():
    assert find_cycle(read_includes(SOURCES)) == []


def includes_of_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return read_includes(root.resolve())


@pytest.mark.parametrize(
    ("source", "written", "header"),
    [
        ("graph/a.cc", '"ops/b.h"', "ops/b.h"),
        ("graph/a.cc", '"../ops/b.h"', "ops/b.h"),
        ("cpu/a.h", "<cuda/b.h>", "cuda/b.h"),
        ("cli/a.cc", '"base/b.h"', "base/b.h"),
        ("api/a.cc", '"cli/b.h"', "cli/b.h"),
    ],
)
def test_a_wrong_include_is_found(tmp_path, source, written, header):
    includes = includes_of_tree(tmp_path, {source: f"#include {written}", header: ""})
    assert wrong_includes(includes) == [f"{source} includes {header}"]


def test_a_cycle_through_source_files_is_found(tmp_path):
    files = {"base/a.cc": '#include "base/b.h"', "base/b.cc": '#include "base/a.h"'}
    includes = includes_of_tree(tmp_path, files | {"base/a.h": "", "base/b.h": ""})
    assert set(find_cycle(includes)) == {"base/a", "base/b"}
