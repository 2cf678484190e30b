"""Each layer of the package imports only from those below it."""

import re
from pathlib import Path

import pytest

import adraster

LAYERS = ["kernels", "detectors", "raster", "pipeline", "report"]
BASICS = {"errors", "options", "specs", "_version"}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_downwards(layer):
    allowed = {*LAYERS[: LAYERS.index(layer) + 1], *BASICS}
    for module in (Path(adraster.__file__).parent / layer).rglob("*.py"):
        imported = re.findall(
            r"^\s*(?:from|import) adraster\.(\w+)", module.read_text("utf-8"), re.M
        )
        assert set(imported) <= allowed, module
