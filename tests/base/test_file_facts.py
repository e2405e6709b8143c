"""The cache of what is learnt from files."""

import multiprocessing
import os
import random

import pytest
from virtual_environments import let_the_clock_tick

from buildcfg import BuildcfgError
from buildcfg.base import fact_store
from buildcfg.base._stamps import stamp
from buildcfg.base.file_facts import file_fact, identity_at


class Reader:
    def __init__(self, path):
        self.path, self.readings = path, 0
        path.write_text("old")
        let_the_clock_tick()

    def __call__(self, question="text"):
        return file_fact([identity_at(str(self.path))], question, self._read, least_seconds=0)

    def _read(self):
        self.readings += 1
        return self.path.read_text()


@pytest.fixture
def read(tmp_path, fact_cache):
    return Reader(tmp_path / "file")


def test_a_fact_is_learnt_once(read):
    assert (read(), read(), read.readings) == ("old", "old", 1)
    assert (read("another question"), read.readings) == ("old", 2)


@pytest.mark.parametrize("in_place", [True, False])
def test_a_file_with_the_same_size_and_date_is_another(read, in_place):
    read()
    before = read.path.stat()
    if not in_place:
        read.path.unlink()
    read.path.write_text("new")
    os.utime(read.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    let_the_clock_tick()
    assert read() == "new"


def test_changes_within_one_tick_of_the_clock(read):
    for number in range(100, 400):
        read.path.write_text(str(number))
        assert read() == str(number)


def test_another_version_of_ours_learns_again(read, monkeypatch):
    read()
    monkeypatch.setattr(fact_store, "_our_version", lambda: "edited")
    assert (read(), read.readings) == ("old", 2)


def test_a_damaged_entry_is_a_miss(read, fact_cache):
    read()
    (entry,) = fact_cache.iterdir()
    sound = entry.read_bytes()
    for at in range(len(sound)):
        for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 4]) + sound[at + 1 :]):
            entry.write_bytes(damaged)
            assert read() == "old"
    assert read.readings > len(sound)
    entry.unlink()
    os.mkfifo(entry)
    assert read() == "old"


def test_it_is_bounded(fact_cache, monkeypatch):
    monkeypatch.setattr(fact_store, "MOST_BYTES", 400_000)
    store = fact_store.open_store()
    for number in range(60):
        store.keep(number, random.Random(number).randbytes(20_000))
        assert sum(entry.stat().st_size for entry in fact_cache.iterdir()) <= 400_000
    assert len(list(fact_cache.iterdir())) > 10


def _write_and_read(seed):
    store = fact_store.open_store()
    for number in range(100):
        store.keep(number % 3, str(seed) * 50_000)
        assert len(set(store.find(number % 3))) == 1


def test_concurrent_workers(fact_cache):
    with multiprocessing.get_context("fork").Pool(3) as pool:
        pool.map(_write_and_read, range(3))
    assert len(list(fact_cache.iterdir())) == 3


def test_without_a_usable_folder(read, tmp_path, monkeypatch):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o777)
    for place in ("off", f"{read.path}/below a file", f"{tmp_path}/shared"):
        monkeypatch.setenv(fact_store.VARIABLE, place)
        assert (read(), read()) == ("old", "old")
    assert read.readings == 6
    monkeypatch.setenv(fact_store.VARIABLE, "relative")
    with pytest.raises(BuildcfgError, match="expected off, or the absolute path"):
        read()


@pytest.mark.parametrize(
    ("command", "shows"),
    [
        ("mkdir tree/a/__pycache__; touch tree/a/__pycache__/x.pyc listed/file beside", False),
        ("cp -p tree/a/file copy; cp -p copy tree/a/file", True),
        ("mv tree/a/file tree/a/other", True),
        ("mkdir tree/a/empty", True),
        ("chmod 700 tree/a", True),
        ("echo >> outside", True),
        ("touch listed/new", True),
        ("touch absent", True),
    ],
)
def test_what_a_stamp_covers(shop, command, shows):
    shop.sh("mkdir -p tree/a listed; touch tree/a/file listed/file outside")
    shop.sh("ln -s ../outside tree/link; ln -s .. tree/a/loop")
    before, _ = stamp(["tree"], ["listed/", "absent"])
    let_the_clock_tick()
    shop.sh(command)
    assert (stamp(["tree"], ["listed/", "absent"])[0] != before) == shows
