"""Each kind of change, with a real client to say whether it breaks."""

import os
import tomllib
from pathlib import Path

import pytest
from release_support import build_client, build_release, diff, serious, text_of

CASES = {
    name: case | {"is_cxx": path.stem == "cxx"}
    for path in sorted(Path(__file__).with_name("cases").glob("*.toml"))
    for name, case in tomllib.loads(path.read_text()).items()
}
# The compiler and flags of the old release, then those of the new.
BUILDS = {"gcc": [("gcc", "-g -O2")] * 2}
if os.environ.get("BUILDCFG_TEST_EVERYTHING"):
    BUILDS |= {
        "clang": [("clang", "-g -O2")] * 2,
        "gcc-to-clang": [("gcc", "-gdwarf-4 -O0"), ("clang", "-gdwarf-5 -O2")],
        "clang-to-lto": [("clang", "-gdwarf-4 -O0"), ("gcc", "-g -O2 -flto")],
        "aarch64": [("aarch64-linux-gnu-gcc", "-g -O2")] * 2,
    }


def driver(compiler, case):
    return (
        compiler.replace("gcc", "g++").replace("clang", "clang++") if case["is_cxx"] else compiler
    )


@pytest.mark.parametrize(
    ("name", "build"),
    [(name, b) for name in CASES for b in BUILDS if CASES[name].get("not_with", "!") not in b],
)
def test_a_change(shop, name, build):
    case = CASES[name]
    for side, (compiler, flags) in zip(("old", "new"), BUILDS[build], strict=True):
        build_release(shop, side, case, driver(compiler, case), flags)
    is_arm = build == "aarch64"
    build_client(shop, case, driver("aarch64-linux-gnu-gcc" if is_arm else "gcc", case))
    client = "qemu-aarch64 -L /usr/aarch64-linux-gnu ./client" if is_arm else "./client"
    shop.sh(client, LD_LIBRARY_PATH="old")
    has_failed = shop.run(client, LD_LIBRARY_PATH="new").returncode != 0
    # With other compilers, a broken call may find the right value in its register by chance.
    assert has_failed == ("error" in case) or (build != "gcc" and not has_failed)

    options = {
        "headers": "old/include" if case.get("headers") else (),
        "used_by": "client" if case.get("used_by") else (),
    }
    severity = next((key for key in ("error", "warning") if key in case), None)
    found = serious(diff(**options))
    assert [f.severity for f in found] == [severity] * case.get("findings", bool(severity)), found
    assert not severity or any(all(w in text_of(f) for w in case[severity]) for f in found), found

    shop.sh(f"{'aarch64-linux-gnu-' * is_arm}strip old/liblib.so.1 new/liblib.so.1 client")
    report = diff(**options)
    assert any("debug information" in line for line in report.unchecked)
    if case.get("stripped"):
        assert any(all(w in text_of(f) for w in case["error"]) for f in report.errors), report
    assert "error" in case or not report.errors, report
