"""Each layer of the package imports only from those below it, and no modules form a cycle."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import adraster

ROOT = Path(adraster.__file__).parent
BASICS = {"errors", "_version"}
ON_ARRAYS = {*BASICS, "kernels", "detectors", "scoring"}
MAY_IMPORT = {
    "kernels": BASICS,
    "detectors": {*BASICS, "kernels"},
    "scoring": ON_ARRAYS,
    "raster": {*BASICS, "kernels"},
    "places": {*ON_ARRAYS, "raster"},
    "pipeline": {*ON_ARRAYS, "raster", "places", "options", "specs"},
    "report": {*ON_ARRAYS, "raster", "places", "options", "pipeline"},
}
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imports(source):
    """The package's modules that a source imports, within functions too."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            names += [name if name in MODULES else node.module for name in inner]
    return {name for name in names if name in MODULES}


def layer_of(module):
    return [*module.split("."), "the package's front"][1]


GRAPH = {module: imports(path.read_text("utf-8")) for module, path in MODULES.items()}


def test_every_form_of_import_is_seen():
    source = "import adraster.api\ndef f():\n    from adraster import cli, change"
    assert imports(source) == {"adraster.api", "adraster.cli", "adraster"}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_run_downwards(layer):
    modules = [module for module in GRAPH if layer_of(module) == layer]
    assert modules
    for module in modules:
        assert set(map(layer_of, GRAPH[module])) <= {layer, *MAY_IMPORT[layer]}, module


def test_there_is_no_cycle():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(GRAPH)


def test_the_layers_on_arrays_load_on_a_bare_host():
    modules = [module for module in MODULES if layer_of(module) in ON_ARRAYS]
    hidden = "import sys; sys.modules.update(dict.fromkeys(['rasterio', 'xarray', 'dask']))"
    subprocess.run([sys.executable, "-c", f"{hidden}; import {', '.join(modules)}"], check=True)
