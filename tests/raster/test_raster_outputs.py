"""Layers are written exactly, and outputs appear whole or not at all."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from affine import Affine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rasterio.crs import CRS
from rasterio.rpc import RPC
from scenes import open_scene

from adraster.errors import AdrasterError
from adraster.raster.gdal.handles import open_dataset
from adraster.raster.grid import Box, ControlPoint, Grid
from adraster.raster.outputs import writer
from adraster.raster.outputs.staging import Outputs
from adraster.raster.outputs.writer import LayerWriter, read_overview

SCORES = {"dtype": "float32", "nodata": np.nan, "tags": {"method": "<é>"}, "description": "score"}
UTM = CRS.from_epsg(32633)


def write(path, grid, blocks, **options):
    with (
        Outputs([path], inputs=[], overwrite=True) as outputs,
        LayerWriter(outputs, path, grid, **SCORES | options) as layer,
    ):
        for box, block in blocks:
            layer.write(box, block)


def pooled(values):
    values = np.pad(values, [(0, n % 2) for n in values.shape], constant_values=np.nan)
    return np.fmax.reduce([values[i::2, j::2] for i in (0, 1) for j in (0, 1)])


@settings(
    derandomize=True,
    max_examples=15,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    shape=st.tuples(st.sampled_from([1, 255, 513, 700]), st.sampled_from([3, 256, 257, 1031])),
    chunk=st.tuples(st.integers(30, 600), st.integers(30, 1100)),
    flags=st.booleans(),
    big=st.booleans(),
)
def test_any_boxes_give_the_layer_and_its_maxima(tmp_path, monkeypatch, shape, chunk, flags, big):
    monkeypatch.setattr(writer, "CLASSIC_TIFF_BYTES", 0 if big else 1 << 31)
    rng, grid, path = np.random.default_rng(0), Grid(*shape), tmp_path / "out.tif"
    values = (rng.random(shape) < 0.01 if flags else rng.normal(size=shape)).astype("float32")
    values[rng.random(shape) < 0.3] = np.nan
    boxes = [Box(*box) for box in rng.permutation([b for _, b in grid.box.cells(*chunk)]).tolist()]
    values[boxes.pop().slices] = np.nan  # never written
    stored = np.nan_to_num(values, nan=255).astype("uint8") if flags else values
    options = {"dtype": "uint8", "nodata": 255} if flags else {}
    write(path, grid, [(box, stored[box.slices]) for box in boxes], **options)

    assert path.read_bytes()[:3] == (b"II+" if big else b"II*")
    while True:
        np.testing.assert_array_equal(read_overview(path, max(values.shape)), values)
        if max(values.shape) < 100:
            break
        values = pooled(values)


ONE = [1.0] + [0.0] * 19
RPCS = RPC(0, 1, 45, 1, ONE, ONE, 10, 20, 15, 1, ONE, ONE, 30, 40, err_bias=1.0, err_rand=1.0)
GRIDS = [
    Grid(600, 300),
    Grid(600, 300, Affine(9, 2, 500_000, 2, -9, 5_000_000), UTM),
    Grid(600, 300, Affine(30, 0, 1000, 0, 30, 2000)),
    Grid(600, 300, gcps=(ControlPoint(0, 0, 1, 2), ControlPoint(5, 9, 3, 4, 7)), gcp_crs=UTM),
    Grid(600, 300, rpcs=RPCS),
]


@pytest.mark.parametrize("grid", GRIDS)
def test_the_file_keeps_its_place_and_tags(tmp_path, grid):
    path = tmp_path / "é 田.tif"
    grid = grid.cropped(Box(0 if grid == GRIDS[0] else 4, 0, 600, 300))
    write(path, grid, [(grid.box, np.ones(grid.shape, "float32"))])
    assert open_scene([path]).grid == grid and list(tmp_path.iterdir()) == [path]
    with open_dataset(str(path)) as layer:
        assert layer.tags()["method"] == "<é>" and layer.descriptions == ("score",)
        assert layer.overviews(1) == [2, 4] and np.isnan(layer.nodata)
        assert layer.profile["tiled"] and layer.profile["compress"] == "deflate"


def test_cropping_moves_control_points_and_rpcs():
    grid = replace(GRIDS[3], rpcs=RPCS).cropped(Box(2, 3, 9, 9))
    assert grid.gcps[1][:2] == (3, 6) and (grid.rpcs.line_off, grid.rpcs.samp_off) == (8, 27)
    assert not grid.georeferenced


def test_bad_outputs_are_refused_before_any_work(tmp_path):
    image, old, new = (tmp_path / name for name in ("in.tif", "old.tif", "new.tif"))
    image.write_text("input")
    old.write_text("result")
    (tmp_path / "soft.tif").symlink_to(image)
    (tmp_path / "hard.tif").hardlink_to(image)
    before = set(tmp_path.iterdir())
    cases = [
        ([new, old], False, "--overwrite"),
        ([image], True, "is an input"),
        # wine only pretends to make a symbolic link.
        *[([tmp_path / "soft.tif"], True, "is an input")] * (tmp_path / "soft.tif").exists(),
        ([tmp_path / "hard.tif"], True, "is an input"),
        ([new, f"{tmp_path}/./new.tif"], True, "two outputs"),
        ([tmp_path], True, "is a folder"),
        ([tmp_path / "missing" / "new.tif"], True, "does not exist"),
        ([tmp_path / ("n" * 300)], True, "Cannot write"),
        (["s3://bucket/new.tif"], True, "local file"),
    ]
    for paths, overwrite, reason in cases:
        with pytest.raises(AdrasterError, match=reason):
            Outputs(paths, inputs=[image], overwrite=overwrite).__enter__()
        assert set(tmp_path.iterdir()) == before


def test_a_layer_too_large_for_the_disk_is_refused(tmp_path):
    with pytest.raises(AdrasterError, match="MB free"):
        write(tmp_path / "out.tif", Grid(10**9, 10**9), [])
    assert not list(tmp_path.iterdir())


def test_sidecars_go_with_a_replaced_output_but_not_after_an_interruption(tmp_path):
    path = tmp_path / "out.tif"
    old = {path.with_name(n) for n in ("out.tif", "out.tif.ovr", "out.tif.aux.xml", "out.tfw")}
    mask = tmp_path / "out.tif.msk"
    for file in (*old, mask):
        file.write_text("old")
    with pytest.raises(KeyboardInterrupt), Outputs([path], inputs=[], overwrite=True) as outputs:
        outputs.staged(path).write_text("half")
        outputs.staged(path).with_name("notes").write_text("half")
        raise KeyboardInterrupt
    assert set(tmp_path.iterdir()) == {*old, mask} and path.read_text() == "old"

    with Outputs([path], inputs=[mask], overwrite=True) as outputs:
        outputs.staged(path).write_text("new")
    assert set(tmp_path.iterdir()) == {path, mask} and path.read_text() == "new"


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    path = tmp_path / "out.tif"
    with pytest.raises(AdrasterError), Outputs([path], inputs=[], overwrite=False) as outputs:
        outputs.staged(path).write_text("ours")
        path.write_text("theirs")
    assert path.read_text() == "theirs"


def test_the_leftovers_of_a_killed_run_are_swept(tmp_path):
    path = tmp_path / "out[1].tif"
    killed = (
        "import os, sys; from adraster.raster.outputs.staging import Outputs; "
        "Outputs(sys.argv[1:], inputs=[], overwrite=False).__enter__(); os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", killed, path])
    (left,) = tmp_path.iterdir()
    assert left.name.startswith(".out[1].tif.partial-")
    write(path, Grid(2, 2), [])
    assert list(tmp_path.iterdir()) == [path]


FULL_DISK = """
import resource, sys
from pathlib import Path
import numpy as np, pyogrio, shapely
from adraster.errors import AdrasterError
from adraster.raster.grid import Grid
from adraster.raster.outputs.staging import Outputs
from adraster.raster.outputs.vectors import write_polygons
from adraster.raster.outputs.writer import LayerWriter
from rasterio.crs import CRS

def run(path):
    with Outputs([path], inputs=[], overwrite=True) as outputs:
        if path.suffix != ".tif":
            shapes = shapely.to_wkb([shapely.box(n, 0, n + 1, 1) for n in range(80)])
            return write_polygons(outputs.staged(path), shapes, {}, CRS.from_epsg(4326))
        grid, options = Grid(600, 600), dict(nodata=np.nan, tags={"a": "b"}, description="")
        with LayerWriter(outputs, path, grid, dtype="float32", **options) as layer:
            layer.write(grid.box, np.random.default_rng(0).random(grid.shape, "float32"))

unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
for path in map(Path, sys.argv[1:]):
    run(path)
    whole = path.read_bytes()
    for limit in (0, 100, 300, len(whole) // 2, len(whole) - 20):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, unlimited[1]))
        try:
            run(path)
        except AdrasterError as error:
            print("refused" if path.read_bytes() == whole and "space" in str(error) else error)
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
"""


def test_a_full_disk_is_an_error_and_spares_the_older_result(tmp_path):
    pytest.importorskip("resource")
    paths = [tmp_path / name for name in ("out.tif", "out.gpkg", "out.geojson")]
    done = subprocess.run([sys.executable, "-c", FULL_DISK, *paths], capture_output=True, text=True)
    assert done.stdout.split("\n") == ["refused"] * 15 + [""], done.stderr
    assert set(tmp_path.iterdir()) == set(paths)
