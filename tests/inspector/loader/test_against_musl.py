"""Our load order and bindings equal musl's. `ci/check musl` runs 200 graphs on each release."""

import os
import platform
import re
import shutil
from pathlib import Path

import pytest
from musl_graphs import Builder, Observed, Tools, observe

from buildcfg.inspector.loader import Process

pytestmark = pytest.mark.musls

GRAPHS = int(os.environ.get("BUILDCFG_TEST_MUSL_GRAPHS", "10"))
# Debian's packages, each release unpacked in a folder of its own.
ROOTS = sorted(Path(top).iterdir()) if (top := os.environ.get("BUILDCFG_MUSLS")) else [Path("/")]


def predict(graph):
    process = Process(str(graph.program), graph.environment)
    predictions = [describe(process, process.loads[0])]
    for name in graph.opens if not predictions[0].failed else ():
        load = process.dlopen(name.lstrip("+"), global_scope=name.startswith("+"))
        predictions.append(describe(process, load))
    return predictions


def describe(process, load):
    if load.failed:
        return Observed(failed=True)
    libraries = [m for m in load.initialisation_order if m is not process.program]
    libraries = [member for member in libraries if not member.is_loader]
    return Observed(
        initialised=[os.path.realpath(member.path) for member in libraries],
        bindings={
            (os.path.realpath(user.path), os.path.realpath(b.provider.path), b.wanted.name)
            for user in libraries
            for b in process.bindings(user)
            if re.fullmatch(r"[fv]\d", b.wanted.name) and b.provider is not user
        },
    )


def musl_folders(processor, holding):
    folders = (
        root / lib / f"{processor}-linux-musl" for root in ROOTS for lib in ("lib", "usr/lib")
    )
    return list(dict.fromkeys(f.resolve() for f in folders if (f / holding).is_file()))


@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_library_graph(seed, processor, tmp_path):
    start_files = musl_folders(processor, "crt1.o")
    if not start_files:
        pytest.skip(f"no musl for {processor} is installed; `ci/check musl` fetches it")
    emulator = () if processor == platform.machine() else (shutil.which(f"qemu-{processor}"),)
    tools = Tools(processor, f"{processor}-linux-gnu-gcc", start_files[-1], emulator)
    graph = Builder(seed, tmp_path, tools).build()
    for folder in musl_folders(processor, "libc.so"):
        graph.loader.unlink(missing_ok=True)
        graph.loader.symlink_to(folder / "libc.so")
        assert predict(graph) == observe(graph, tools), folder
