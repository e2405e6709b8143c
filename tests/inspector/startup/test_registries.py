"""Hand-written registries, across compilers, options, keys and policies. A native run is the truth.

CI pairs each policy with some of the builds and keys. BUILDCFG_TEST_EVERYTHING=1 takes them all.
"""

import itertools

import pytest
from arm import ARM_PACKAGES
from startup_lab import EVERYTHING, ArmLab, Lab, names_of, require_avx2, text_of

X86_BUILDS = [
    "g++ -O0",
    "g++ -O2 -fvisibility=hidden",
    "g++ -O3 -march=haswell -fno-plt -fcf-protection",
    "g++ -Os -D_GLIBCXX_USE_CXX11_ABI=0 -Wl,-z,now,-z,pack-relative-relocs",
    "g++ -O2 -D_FORTIFY_SOURCE=2 -fstack-protector-all -static-libstdc++ -static-libgcc",
    "clang++ -O0 -stdlib=libc++ -fvisibility=hidden",
    "clang++ -O2 -fuse-ld=lld",
    "clang++ -O3 -march=haswell -stdlib=libc++ -fuse-ld=lld",
]
ARM_BUILDS = [
    "g++ -O0",
    "g++ -O2 -fvisibility=hidden -mbranch-protection=standard",
    "g++ -O3 -mcpu=neoverse-n1 -fno-plt",
    "g++ -Os -D_GLIBCXX_USE_CXX11_ABI=0 -mno-outline-atomics -Wl,-z,now",
    "g++ -O2 -D_FORTIFY_SOURCE=2 -fstack-protector-all -static-libstdc++ -static-libgcc",
    "clang++ -O2 -fuse-ld=lld -march=armv8.5-a -mbranch-protection=standard",
    # These need Debian's arm64 packages.
    "clang++ -O0 -stdlib=libc++ -fvisibility=hidden",
    "clang++ -O3 -stdlib=libc++ -fuse-ld=lld",
]
BUILDS = ARM_BUILDS if ARM_PACKAGES else X86_BUILDS
KEYS = {
    "literal": "ComputationNodeWithALongName",
    "brief": "Relu",
    "computed": "layer_42",
    "type_name": "11Convolution",
    "integer": "4711",
    "table": "pooling",
}
FATAL = ["throws", "exits", "prints_to_stdout", "asserts", "aborts_silently", "crashes"]
HARMLESS = ["interns", "warns", "checks_first", "catches", "guards"]


def cells(policies, each):
    if EVERYTHING:
        keys = itertools.cycle([*KEYS, "literal"])
        return [(p, b, next(keys)) for p in policies for b in BUILDS]
    builds, keys = itertools.cycle(BUILDS), itertools.cycle([*KEYS, "brief"])
    return [(p, next(builds), next(keys)) for p in policies for _ in range(each)]


def build_pair(folder, build, key, policy, flags="", kind=Lab):
    if "haswell" in build:
        require_avx2()
    lab = kind(folder)
    strip = "" if "-O0" in build and ARM_PACKAGES else "-s"
    lab.sh(f"""
        {build} {flags} -w -std=c++17 -fPIC -DKEY={key} -DPOLICY={policy} -c $S/registry.cc
        for name in core eval; do {build} {strip} -shared registry.o -o lib$name.so; done""")
    lab.link_program("core", "eval")
    return lab


@pytest.mark.parametrize(("policy", "build", "key"), cells(FATAL, 3))
def test_a_fatal_repeat_is_an_error(tmp_path, policy, build, key):
    expect_error(build_pair(tmp_path, build, key, policy), policy, key)


@pytest.mark.parametrize(
    ("policy", "build", "key"), list(zip(FATAL, ARM_BUILDS, KEYS, strict=False))
)
def test_a_fatal_repeat_on_aarch64(tmp_path, policy, build, key):
    expect_error(build_pair(tmp_path, build, key, policy, kind=ArmLab), policy, key)


def expect_error(lab, policy, key):
    native = lab.run()
    assert native.returncode != 0
    (finding,) = lab.findings()
    assert (finding.code, finding.severity) == ("duplicate-registration", "error")
    assert names_of(finding) == {"libcore.so", "libeval.so"}
    printed = [line.removeprefix("message: ") for line in finding.evidence if "message: " in line]
    assert bool(printed) == bool(native.stdout + native.stderr)
    assert all(line.split(": ")[-1] in native.stdout + native.stderr for line in printed)
    if policy in FATAL[:3]:
        assert KEYS[key] in text_of(finding)
    assert "Registry::insert" in text_of(finding)


@pytest.mark.parametrize(("policy", "build", "key"), cells(HARMLESS, 2))
def test_a_registry_that_only_looks_guilty_is_quiet(tmp_path, policy, build, key):
    expect_quiet(build_pair(tmp_path, build, key, policy))


def test_a_caught_exception_on_aarch64(tmp_path):
    expect_quiet(build_pair(tmp_path, ARM_BUILDS[1], "literal", "catches", kind=ArmLab))


def expect_quiet(lab):
    assert lab.run().returncode == 0
    report = lab.inspect()
    assert not lab.findings()
    assert not [line for line in report.unchecked if "abandoned" in line]


@pytest.mark.parametrize("build", ["g++ -O2", "clang++ -O2 -stdlib=libc++"])
def test_private_registries_do_not_meet(tmp_path, build):
    lab = build_pair(tmp_path, build, "literal", "throws", r"-DREGISTRY_VISIBILITY=\"hidden\"")
    assert lab.run().returncode == 0
    assert not lab.findings()


@pytest.mark.parametrize(("compiler", "shared"), [("g++", True), ("clang++", False)])
def test_only_unique_symbols_join_plugins_in_local_scopes(tmp_path, compiler, shared):
    lab = build_pair(tmp_path, f"{compiler} -O1", "literal", "throws")
    lab.sh("gcc $S/host.c -o host")
    plugins = [str(tmp_path / "libcore.so"), str(tmp_path / "libeval.so")]
    assert (lab.run("./host", *plugins).returncode != 0) == shared
    findings = lab.findings("host", dlopen=plugins)
    assert len(findings) == shared
    assert all("a unique symbol" in text_of(finding) for finding in findings)
