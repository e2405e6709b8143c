"""The file that we pick for each import is the one that Wine loads. `ci/check windows` runs 300."""

import os

import pytest
from dll_graphs import Builder, observe

from buildcfg.inspector.loader.windows import WindowsProcess

pytestmark = pytest.mark.random_dlls

GRAPHS = int(os.environ.get("BUILDCFG_TEST_GRAPHS", "10"))
WINE_KEEPS_A_FAILED_LOADS_DLL = (128, 215)


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("parts"))


def predict(graph):
    folder = str(graph.folder / "current")
    process = WindowsProcess(str(graph.program), {"Path": graph.path}, working_folder=folder)
    predictions = [describe(process, process.loads[0])]
    for flags, name in graph.steps if predictions[0] is not None else ():
        if flags < 0:
            process.add_folder(process.system.local_path(name, folder))
        else:
            predictions.append(describe(process, process.dlopen(name, flags)))
    return predictions


def describe(process, load):
    if load.failed:
        return None
    started = []
    for user in load.initialisation_order:
        imports = ((dll.name, symbol) for dll in user.file.imports for symbol in dll.symbols)
        bound = (process.resolve(user, *each) for each in imports)
        providers = [each.provider for each in bound if each.export]
        started.append([member.path.lower() for member in (user, *providers)])
    return started


@pytest.mark.parametrize("seed", sorted({*range(GRAPHS), *WINE_KEEPS_A_FAILED_LOADS_DLL}))
def test_random_dll_graph(seed, builder, tmp_path):
    graph = builder.build(seed, tmp_path)
    observed, is_whole = observe(graph)
    predicted = predict(graph)
    if graph.has_forwarders:  # nothing says when a DLL starts that only a forwarder has brought
        observed, predicted = ([x and sorted(x) for x in each] for each in (observed, predicted))
    assert (predicted if is_whole else predicted[: len(observed)]) == observed
