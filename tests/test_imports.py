"""The import rule. It sees imports inside functions and for type checking too."""

from graphlib import TopologicalSorter

import grimp
import pytest

FOLDERS = ("models", "connectors", "streams", "app")


@pytest.fixture(scope="module")
def imports():
    graph = grimp.build_graph("samehand", cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def layer(module):
    folder = f"{module}.app".split(".")[1]
    return FOLDERS.index(folder if folder in FOLDERS else "app")


def test_each_folder_imports_only_those_before_it(imports):
    assert {layer(module) for module in imports} == {0, 1, 2, 3}
    pairs = [(module, other) for module, others in imports.items() for other in others]
    assert [pair for pair in pairs if layer(pair[0]) < layer(pair[1])] == []


def test_no_modules_import_each_other_in_a_cycle(imports):
    assert len([*TopologicalSorter(imports).static_order()]) == len(imports)
