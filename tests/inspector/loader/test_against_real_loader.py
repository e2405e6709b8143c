"""Our load order and bindings equal the real loader's. `ci/check graphs` runs 1,000 graphs.

`ci/check glibcs` runs 200 for each of the other loaders.
"""

import os
import platform
import re

import pytest
from glibcs import each_of
from library_graphs import Observed, build, observe

from buildcfg.inspector.loader import Process

pytestmark = pytest.mark.random_graphs

GRAPHS = int(os.environ.get("BUILDCFG_TEST_GRAPHS", "50"))
GRAPHS_FOR_OTHERS = int(os.environ.get("BUILDCFG_TEST_OTHER_GRAPHS", "8"))
CYCLES_THROUGH_A_ROOT = (79, 758)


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

    silent = (process.program, process.object_at(process.system.interpreter_path))

    def real(member):
        return os.path.realpath(member.path)

    return Observed(
        scope=[real(member) for member in load.objects] if load.is_startup else [],
        initialised=[real(m) for m in load.initialisation_order if m not in silent],
        bindings={
            (real(user), real(binding.provider), binding.wanted.name)
            for user in load.objects
            for binding in process.bindings(user)
            if re.fullmatch(r"[fv]\d", binding.wanted.name)
        },
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the graphs are x86-64 assembly")
@pytest.mark.parametrize("seed", sorted({*range(GRAPHS), *CYCLES_THROUGH_A_ROOT}))
def test_random_library_graph(seed, tmp_path):
    graph = build(seed, tmp_path)
    assert predict(graph) == observe(graph)


@pytest.mark.glibcs
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the loaders are for an x86-64 machine")
@pytest.mark.parametrize("seed", range(GRAPHS_FOR_OTHERS))
@pytest.mark.parametrize("glibc", each_of("2.28", "2.31", "2.36", "2.41", "2.36-arm"))
def test_random_graph_under_another_loader(glibc, seed, tmp_path):
    graph = build(seed, tmp_path, glibc)
    assert predict(graph) == observe(graph)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the graphs are x86-64 assembly")
@pytest.mark.parametrize("seed", range(GRAPHS_FOR_OTHERS))
def test_the_tunable_brings_back_the_old_sort(seed, tmp_path):
    graph = build(seed, tmp_path)
    graph.environment["GLIBC_TUNABLES"] = "glibc.rtld.dynamic_sort=1"
    assert predict(graph) == observe(graph)
