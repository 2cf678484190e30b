"""An xarray object gives what its file gives."""

import dask
import dask.array
import numpy as np
import pytest
import rioxarray
import xarray as xr
from affine import Affine
from rasterio.control import GroundControlPoint
from scenes import open_scene

from adraster.errors import AdrasterError
from adraster.raster.dataarrays import as_dataarray, open_image
from adraster.raster.grid import Box

pytestmark = pytest.mark.filterwarnings("ignore:::rioxarray")

FORMS = {
    "ours": lambda path: open_image(path, chunks=32),
    "unloaded": rioxarray.open_rasterio,
    "loaded": lambda path: rioxarray.open_rasterio(path).load(),
    "masked": lambda path: rioxarray.open_rasterio(
        path, masked=True, chunks={"band": 1, "y": 25, "x": 40}
    ),
    "bands last": lambda path: rioxarray.open_rasterio(path).transpose("x", "y", "band"),
    "dataset": lambda path: rioxarray.open_rasterio(path, band_as_variable=True, chunks=30),
    "loaded dataset": lambda path: rioxarray.open_rasterio(path, band_as_variable=True).load(),
}
ROTATED = Affine(9, 2, 500_000, 2, -9, 5_000_000)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("transform", [Affine(7, 0, 500_033, 0, -7, 4_999_980), ROTATED])
def test_same_as_the_file_when_regridded(save, pixels, form, transform):
    first = save("a.tif", pixels)
    pixels[:, 10:14, 20:30] = 9999
    second = save("b.tif", pixels, transform=transform, nodata=9999)
    files, arrays = open_scene([first, second]), open_scene(list(map(FORMS[form], [first, second])))
    assert arrays.grid == files.grid
    box = Box(-3, 5, 60, 99)
    expected, found = files.read(box), arrays.map(lambda patch: patch, box).compute()
    assert expected.valid.any() and (found.valid == expected.valid).all()
    for own, other in zip(found.images, expected.images, strict=True):
        assert own.flags.c_contiguous and (own == other)[:, found.valid].all()


def test_a_slice_lies_where_its_coordinates_say(save, read, pixels):
    path = save("a.tif", pixels)
    patch = read(path, open_image(path)[:, 10:30, 50:])
    assert patch.valid.sum() == 20 * 40
    assert (patch.images[0] == patch.images[1])[:, patch.valid].all()


def test_plain_coordinates_and_none(read, pixels):
    coords = {"lat": 40 + np.arange(70, dtype="f4") / 8, "lon": np.arange(90) / 8}
    plain = xr.DataArray(pixels[0], coords, ("lat", "lon"))
    assert open_scene([plain]).grid.transform[:6] == (0.125, 0, -0.0625, 0, 0.125, 39.9375)
    assert (read(plain, plain[::-1]).images[1] == pixels[0]).all()
    bare = xr.DataArray(pixels, dims=("band", "a", "b"))
    assert not open_scene([bare]).grid.georeferenced
    image = read(bare, bands=[[3, 1]]).images[0]
    assert (image == pixels[[2, 0]]).all()
    assert not np.shares_memory(read(bare).images[0], pixels)


def test_ambiguous_arrays_are_refused(pixels):
    uneven = {"y": np.arange(70) ** 2, "x": np.arange(90)}
    cases = [
        (xr.DataArray(pixels), "name those two y and x"),
        (xr.DataArray(pixels, dims=("time", "y", "x")), "several images"),
        (xr.DataArray(pixels[0], uneven, ("y", "x")), "evenly spaced"),
        (xr.Dataset(), "variables"),
    ]
    for array, reason in cases:
        with pytest.raises(AdrasterError, match=reason):
            open_scene([array])


def test_a_task_depends_only_on_the_chunks_it_needs(pixels):
    array = xr.DataArray(dask.array.from_array(pixels, (3, 10, 10)), dims=("band", "y", "x"))
    task = open_scene([array, array]).map(lambda patch: patch.images[1], Box(5, 5, 15, 15))
    assert sum(key[0] == array.data.name for key in task.dask) == 4
    assert (task.compute() == pixels[:, 5:15, 5:15]).all()


def test_open_image_is_lazy_and_nan_where_invalid(save, pixels):
    pixels[1, 4, 4] = 0
    path = save("a.tif", pixels, nodata=0)
    with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("computed early")):
        image = open_image(path, bands=[2, 3], chunks=(32, 64))
    assert image.dims == ("band", "y", "x") and image.data.chunksize == (2, 32, 64)
    assert image.rio.crs == "EPSG:32633" and image.rio.bounds() == (5e5, 4_999_300, 500_900, 5e6)
    assert np.argwhere(np.isnan(image.values)).tolist() == [[0, 4, 4], [1, 4, 4]]


POINTS = [GroundControlPoint(r, c, 10 * c, -10 * r) for r, c in [(0, 0), (0, 9), (9, 0)]]


@pytest.mark.parametrize(
    "place", [{}, {"transform": ROTATED}, {"transform": None, "gcps": POINTS}, {"transform": None}]
)
def test_a_result_keeps_its_grid(save, pixels, place, tmp_path):
    grid = open_scene([save("a.tif", pixels, **place)]).grid
    result = as_dataarray(dask.array.ones(grid.shape, dtype="f4"), grid, "score", {"method": "rx"})
    assert open_scene([result]).grid == grid and np.isnan(result.rio.nodata)
    result.rio.to_raster(tmp_path / "out.tif")
    assert open_scene([tmp_path / "out.tif"]).grid == grid
