"""The folder tree is the architecture: a folder includes only the folders below it."""

import re

import pytest

LAYERS = ["base", "plan", "survey", "boot", "link", "agent", "launch", "channel", "datatype", "engine",
          "coll", "rma", "io", "doctor", "cmd"]
INCLUDE = re.compile(r'^#include ["<]([^">]+)[">]', re.MULTILINE)


def includes(folder):
    files = [path for path in folder.rglob("*") if path.suffix in (".cpp", ".hpp")]
    return [(path, name) for path in files for name in INCLUDE.findall(path.read_text())]


def strays(folder, allowed):
    forbidden = {*LAYERS, "mpi", "mpi.h", "plugins", "testsuite", ".."} - set(allowed)
    return [f"{path}: {name}" for path, name in includes(folder) if name.split("/")[0] in forbidden]


def test_every_folder_of_the_runtime_has_a_place_in_the_order(source):
    assert {path.name for path in (source / "src").glob("[a-z]*/") if path.is_dir()} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_runtime_folder_includes_only_lower_ones_and_never_mpi(source, layer):
    assert strays(source / "src" / layer, LAYERS[: LAYERS.index(layer) + 1]) == []


def test_the_plugins_include_only_base_plan_and_boot(source):
    assert strays(source / "plugins", ["base", "plan", "boot", "plugins"]) == []
