"""Models that a release stored give the layers and regions that it stored with them."""

import json
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
from scenes import AFTER, BEFORE, read

import adraster
from adraster.scoring.format1 import migration
from adraster.scoring.model_file import FORMAT

STORED = Path(__file__).parent / "stored"
JOBS = {
    record.parent / f"{name}.adraster": job
    for record in sorted(STORED.glob("*/jobs.json"))
    for name, job in json.loads(record.read_text()).items()
}
# Processors with other vector widths round differently.
TOLERANCE = 0.005


def named(path):
    return f"{path.parent.name}-{path.stem}"


def apply(model, job, *output, **options):
    options |= {name: job[name] for name in ("bands", "after_bands") if job[name]}
    sources = [STORED / "inputs" / name for name in job["inputs"]]
    return getattr(adraster, job["command"])(*sources, *output, model=model, **options).values


@pytest.mark.parametrize("path", JOBS, ids=named)
def test_a_stored_model_gives_its_stored_layer_and_regions(path, tmp_path):
    scores = apply(path, JOBS[path], tmp_path / "out.tif", regions=tmp_path / "regions.gpkg")
    np.testing.assert_allclose(scores, read(path.with_suffix(".tif")), atol=TOLERANCE)
    columns = pyogrio.raw.read(tmp_path / "regions.gpkg", columns=["pixels", "bands"])[3]
    regions = [f"{count}: {text}" for count, text in zip(*columns, strict=True)]
    assert regions == JOBS[path]["regions"]


@pytest.mark.parametrize("path", sorted(STORED.glob("format1-sample/*.adraster")), ids=named)
def test_a_stored_model_of_the_sample_pair_gives_its_layer_within_bounds(path):
    with rasterio.open(path.with_suffix(".tif")) as layer:
        bounds, command = layer.bounds, layer.tags()["adraster_command"]
    sources = (BEFORE, AFTER) if command == "change" else (AFTER,)
    scores = getattr(adraster, command)(*sources, model=path, bounds=bounds)
    np.testing.assert_allclose(scores, read(path.with_suffix(".tif")), atol=0.02)


@pytest.mark.parametrize("path", JOBS, ids=named)
def test_a_stored_model_scores_alike_when_saved_in_todays_format(path, tmp_path):
    scores = apply(path, JOBS[path], save_model=tmp_path / "again.adraster")
    assert header(tmp_path / "again.adraster")["format"] == FORMAT
    np.testing.assert_array_equal(apply(tmp_path / "again.adraster", JOBS[path]), scores)


def header(path):
    with np.load(path) as archive:
        return json.loads(archive["header"].item())


CONSTANTS = [(kind, key) for kind, values in migration._CONSTANTS.items() for key in values]


@pytest.mark.parametrize(("kind", "key"), CONSTANTS)
def test_some_stored_layer_notices_each_constant_of_format_1(kind, key, monkeypatch):
    value = migration._CONSTANTS[kind][key]
    changed = {"most_score": 1e3, "least_score": 0.1, "significant_bits": 8}
    nudged = value + 1 if isinstance(value, int) else value * 1.1
    monkeypatch.setitem(migration._CONSTANTS[kind], key, changed.get(key, nudged))

    def notices(path):
        try:
            error = np.abs(apply(path, JOBS[path]) - read(path.with_suffix(".tif")))
        except ValueError:  # the features no longer fit the detector
            return True
        return np.nanmax(error) > TOLERANCE

    assert any(notices(path) for path in JOBS if f'"{kind}"' in json.dumps(header(path)))


def test_a_format_1_model_keeps_its_plain_threshold(tmp_path):
    model, flags = next((STORED / "format1-sample").glob("*svm*.adraster")), tmp_path / "flags.tif"
    scores = adraster.change(BEFORE, AFTER, tmp_path / "o.tif", model=model, flags=flags)
    np.testing.assert_array_equal(read(flags) == 1, scores >= 3)
    assert adraster.find_places(scores).table.pixels.sum() == (scores >= 3).sum() > 0
