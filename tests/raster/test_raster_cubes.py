"""netCDF, HDF5, Zarr and the cubes of stackstac and odc-stac lie where their makers meant."""

import pickle

import h5py
import numpy as np
import products
import pytest
import rioxarray  # noqa: F401
import xarray as xr
from products import CLOUD, at, ground
from scenes import open_scene, write_pair

import adraster
from adraster import AdrasterError
from adraster.raster.gdal.handles import HANDLES

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
PIXELS = ground(3).astype("int16")
X, Y = at(10).c + 5 + 10 * np.arange(96), at(10).f - 5 - 10 * np.arange(72)
DAYS = np.array(["2024-05-03T10", "2024-07-12T10", "2024-08-01T10"], "datetime64[ns]")
SAVERS = {
    "classic.nc": lambda data, path: data.to_netcdf(path, engine="scipy"),
    "four.nc": lambda data, path: data.to_netcdf(path, engine="h5netcdf"),
    "group.nc": lambda data, path: data.to_netcdf(path, engine="h5netcdf", group="science"),
    "two.zarr": lambda data, path: data.chunk(x=40).to_zarr(path, zarr_format=2),
    "three": lambda data, path: data.to_zarr(path, zarr_format=3),
}


def dataset(pixels=PIXELS):
    return xr.Dataset({f"B{n}": (("y", "x"), b) for n, b in enumerate(pixels, 1)}, {"y": Y, "x": X})


def assert_in_place(source, crs=32633, transform=at(10)):  # noqa: B008
    scene = open_scene([source])
    assert scene.grid.transform.almost_equals(transform, 1e-7)
    assert (scene.grid.crs and scene.grid.crs.to_epsg()) == crs
    np.testing.assert_array_equal(scene.read(scene.grid.box).images[0], PIXELS)
    return scene


def test_the_bands_of_a_zarr_store_come_in_the_order_of_their_names(tmp_path):
    data = dataset().rename(B3="B11").rio.write_crs(32633)
    data[["B11", "B2", "B1"]].to_zarr(tmp_path / "bands.zarr")
    assert_in_place(tmp_path / "bands.zarr")


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("layout", ["plain", "south first", "transposed", "one variable"])
def test_a_file_is_read_by_its_coordinates(tmp_path, name, layout):
    data = {
        "plain": dataset(),
        "south first": dataset().sortby("y"),
        "transposed": dataset().transpose("x", "y").expand_dims(time=DAYS[:1]),
        "one variable": dataset().to_array("band").transpose("y", "band", "x").to_dataset(name="v"),
    }[layout].rio.write_crs(32633)
    data["y_bnds"] = ("y", "two"), np.column_stack([data.y - 5, data.y + 5])
    data["lat"] = ("y", "x"), np.add.outer(Y, X) / 1e6, {"units": "degrees_north"}
    SAVERS[name](data, tmp_path / name)
    scene = pickle.loads(pickle.dumps(assert_in_place(tmp_path / name)))
    assert (scene.read(scene.grid.box.grown(-9)).images[0] == PIXELS[:, 9:-9, 9:-9]).all()


def test_a_remote_file(tmp_path, served):
    dataset().to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    assert_in_place(f"http://{served}/public/a.nc", None)


def test_a_crs_is_found_wherever_it_was_left(tmp_path):
    assert_in_place(dataset(), None)
    assert_in_place(dataset().assign_attrs(crs="EPSG:32633"))
    assert_in_place(dataset().assign_coords(epsg=32633))
    assert_in_place(dataset().rio.write_crs(32633).rename(spatial_ref="utm").drop_encoding())


def test_longitudes_and_latitudes(tmp_path):
    lon, lat = 15.005 + 0.01 * np.arange(96), 46.995 - 0.01 * np.arange(72)
    degrees = at(1).translation(15, 47) * at(1).scale(0.01, -0.01)
    data = dataset().rename(x="lon", y="lat").assign_coords(lon=lon, lat=lat)
    data.transpose("lon", "lat").expand_dims(time=DAYS[:1]).to_netcdf(tmp_path / "a.nc")
    assert_in_place(tmp_path / "a.nc", 4326, degrees)
    planes = dict(zip(("lon", "lat"), np.meshgrid(lon, lat), strict=True))
    swath = dataset().drop_vars(["x", "y"]).assign({k: (("y", "x"), v) for k, v in planes.items()})
    assert_in_place(swath, 4326, degrees)
    assert len(open_scene([swath.assign(lon=swath.lon + (swath.lat - 46) ** 2)]).grid.gcps) == 64


def test_packed_values_and_flags(tmp_path):
    meanings = {"flag_values": [1, 2], "flag_meanings": "no_cloud cloud_shadow"}
    data = dataset(PIXELS / 100).assign(state=(("y", "x"), products.classes(1, 2), meanings))
    data.B1[0, 0] = np.nan
    packing = {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -1}
    data.to_netcdf(tmp_path / "a.nc", encoding={f"B{n}": packing for n in (1, 2, 3)})
    scene = open_scene([tmp_path / "a.nc"])
    patch = scene.read(scene.grid.box)
    assert not patch.valid[0, 0] and not patch.valid[CLOUD].any() and patch.valid[1].all()
    np.testing.assert_allclose(patch.images[0][:, 1], PIXELS[:, 1] / 100, rtol=1e-6)


def test_hdf5_without_names_for_its_axes(tmp_path):
    for name, values in {"a.h5": PIXELS.transpose(1, 0, 2), "b.h5": np.ones((40, 50, 60))}.items():
        with h5py.File(tmp_path / name, "w") as file:
            file["scene/radiance"] = values
    assert_in_place(tmp_path / "a.h5", None, at(1).identity())
    with pytest.raises(AdrasterError, match=r"which of its axes .* interleave"):
        open_scene([tmp_path / "b.h5"])
    HANDLES.close_all()
    with h5py.File(tmp_path / "b.h5", "a") as file:
        file["scene/radiance"].attrs["interleave"] = "bil"
    assert open_scene([tmp_path / "b.h5"]).grid.shape == (40, 60)


@pytest.mark.parametrize("name", ["four.nc", "two.zarr"])
def test_the_dates_of_a_cube_are_picked(tmp_path, name):
    images = [PIXELS, PIXELS, PIXELS + ground(3, seed=1).astype("int16") // 9]
    cube = xr.concat(map(dataset, images), xr.DataArray(DAYS, dims="time")).rio.write_crs(32633)
    SAVERS[name](cube, path := tmp_path / name)
    expected = adraster.change(*write_pair(tmp_path, images[1:]))
    for source in (path, cube, cube.to_array("band")):
        assert adraster.change(source, source, dates=DAYS[1:]).equals(expected)
        with pytest.raises(AdrasterError, match=r"3 dates; choose with --dates.* 2024-08-01"):
            adraster.change(source, source)
    with pytest.raises(AdrasterError, match="no image of 2024-07-13"):
        adraster.tiles(path, dates="2024-07-13")
    kind = "NETCDF" if name == "four.nc" else "ZARR"
    assert "3 time steps" in open_scene([f'{kind}:"{path}":B2']).notes[0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("maker", ["stackstac", "centres", "no attributes", "odc-stac"])
def test_cubes_made_from_stac_items(tmp_path, maker):
    pixels = ground(4)
    items = [products.item(tmp_path / day, pixels, day) for day in ("2024-05-03", "2024-07-12")]
    if maker == "odc-stac":
        cube = pytest.importorskip("odc.stac").load(items, chunks={}, geobox=_geobox())
    else:
        how = {"xy_coords": "center"} if maker == "centres" else {}
        cube = pytest.importorskip("stackstac").stack(items, **how)
        cube = cube.drop_attrs() if maker == "no attributes" else cube
    scene = open_scene([cube.isel(time=1, x=slice(2, None))])
    image, patch = scene.images[0], scene.read(scene.grid.box)
    assert scene.grid.transform == at(10) * at(1).translation(2, 0)
    assert scene.grid.crs.to_epsg() == 32633 and str(image.day) == "2024-07-12"
    assert sorted(image.roles) == ["blue", "green", "nir", "red"]
    assert not patch.valid[CLOUD].any() and patch.valid[0].all()
    red = patch.images[0][image.roles.index("red")]
    assert np.corrcoef(red.ravel(), pixels[2, :, 2:].ravel())[0, 1] > 0.9999


def _geobox():
    from odc.geo.geobox import GeoBox

    return GeoBox((72, 96), at(10), "EPSG:32633")
