"""A later run skips start-up code that was found uneventful, and reports the same."""

import pytest
from startup_lab import Lab
from virtual_environments import let_the_clock_tick

from buildcfg.inspector.startup.guest import Guest

REGISTRY = "g++ -w -O1 -std=c++17 -shared -fPIC -DPOLICY=throws $S/registry.cc"


@pytest.fixture
def interpreted(monkeypatch):
    files, initialise = [], Guest.initialise

    def watched(guest, initialiser, steps):
        files.append(initialiser.image.loaded.name)
        return initialise(guest, initialiser, steps)

    monkeypatch.setattr(Guest, "initialise", watched)
    return files


def test_known_loads_are_skipped_until_another_needs_them(tmp_path, fact_cache, interpreted):
    lab = Lab(tmp_path)
    lab.sh(f"{REGISTRY} -DKEY=literal -o libcore.so; cp libcore.so libeval.so")
    lab.link_program("core")
    let_the_clock_tick()
    first = lab.inspect()
    assert "libcore.so" in interpreted
    interpreted.clear()
    assert (lab.inspect(), interpreted) == (first, [])

    for _ in range(2):
        (finding,) = lab.findings(dlopen=[f"{tmp_path}/libeval.so"])
        assert finding.code == "duplicate-registration"


def test_other_variables_or_files_are_interpreted_again(tmp_path, fact_cache):
    lab = Lab(tmp_path)
    build = "gcc -w -shared -fPIC -include stdlib.h a.c -o new.so; cp -p new.so liba.so"
    source = '__attribute__((constructor)) void f() { if (getenv("%s")) abort(); }'
    lab.write("a.c", source % "ONE")
    lab.sh(build)
    lab.link_program("a")
    let_the_clock_tick()
    assert lab.inspect(env={"TWO": "1"}).findings == ()
    assert lab.inspect(env={"ONE": "1"}).findings != ()
    lab.write("a.c", source % "TWO")
    lab.sh(build)
    let_the_clock_tick()
    assert lab.inspect(env={"TWO": "1"}).findings != ()
