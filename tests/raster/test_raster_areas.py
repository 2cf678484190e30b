"""Masks and named areas, from rasters and from polygons."""

import json
import pickle

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from rasterio.warp import transform_geom
from scenes import open_scene

from adraster.errors import AdrasterError
from adraster.raster.grid import Box, ControlPoint, Grid
from adraster.raster.inputs.vectors import is_vector
from adraster.raster.outputs.vectors import check_polygon_path, write_polygons

FIELD = shapely.box(500_100, 4_999_500, 500_400, 4_999_800)
INSIDE = np.zeros((70, 90), bool)
INSIDE[20:50, 10:40] = True


def sized(size):
    return Affine(size, 0, 500_000, 0, -size, 5_000_000)


def test_masks_of_any_resolution_add_up(save, read, pixels):
    fine = np.zeros((140, 180), "uint8")
    fine[1, 1] = 1
    coarse = INSIDE[::2, ::2].astype("uint8")
    masks = [save("f.tif", fine, transform=sized(5)), save("c.tif", coarse, transform=sized(20))]
    expected = ~INSIDE
    expected[0, 0] = False
    assert (read(save("a.tif", pixels), masks=masks).valid == expected).all()


def test_mask_values_pick_classes_even_the_nodata_one(save, read, pixels):
    classes = (pixels[0] % 12).astype("uint8")
    image, mask = save("a.tif", pixels), save("scl.tif", classes, nodata=0)
    valid = read(image, masks=[mask], mask_values=[0, 8, 9]).valid
    assert (valid == ~np.isin(classes, [0, 8, 9])).all()
    with pytest.raises(AdrasterError, match="needs a raster"):
        read(image, mask_values=[8])


def test_nodata_and_ground_beyond_a_mask_are_not_masked(save, read, pixels):
    mask = save("m.tif", np.array([[1, 255]], "uint8"), nodata=255)
    assert np.argwhere(~read(save("a.tif", pixels), masks=[mask]).valid).tolist() == [[0, 0]]


@pytest.mark.parametrize("kind", ["raster", "gpkg", "shp", "geojson"])
def test_areas_and_their_coverage(save, save_shapes, pixels, kind):
    if kind == "raster":
        source = save("m.tif", INSIDE[::2, ::2].astype("uint8"), transform=sized(20))
    elif kind == "geojson":
        degrees = shapely.geometry.shape(transform_geom("EPSG:32633", "EPSG:4326", FIELD))
        source = save_shapes("m.geojson", [degrees], "EPSG:4326")
    else:
        source = save_shapes(f"m.{kind}", [FIELD])
    assert is_vector(source) == (kind != "raster")
    bounds = (500_050, 4_999_300, 500_900, 5_000_000)
    scene = open_scene([save("a.tif", pixels)], bounds=bounds).with_area("normal", source)
    assert source in scene.files
    assert (scene.read(scene.grid.box).areas["normal"] == INSIDE[:, 5:]).all()
    cells = INSIDE[:, 5:].reshape(14, 5, 17, 5).any(axis=(1, 3))
    assert (scene.coverage("normal", 5) == cells).all()
    assert scene.coverage("normal", 64).tolist() == [[True, False], [False, False]]


@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:4326"])
def test_a_polygon_of_the_whole_world(save, save_shapes, read, pixels, crs):
    transform = sized(10) if crs == "EPSG:32633" else Affine(1e-4, 0, 114, 0, -1e-4, 22)
    world = save_shapes("world.gpkg", [shapely.box(-180, -90, 180, 90)], "EPSG:4326")
    assert not read(save("a.tif", pixels, crs=crs, transform=transform), masks=[world]).valid.any()


def test_polygons_burn_alike_in_every_box_and_travel_in_pieces(save, save_shapes, pixels):
    # The diamond's edges run through pixel centres.
    diamond = shapely.Point(500_455, 4_999_655).buffer(300, quad_segs=1)
    rings = [shapely.Point(500_020 + 20 * n, 4_999_320).buffer(9, quad_segs=64) for n in range(40)]
    scene = open_scene([save("a.tif", pixels)], masks=[save_shapes("m.gpkg", [diamond, *rings])])
    whole = scene.read(scene.grid.box).valid
    assert 0.2 < 1 - whole.mean() < 0.4
    for _, box in scene.grid.box.cells(13, 17):
        assert (scene.read(box).valid == whole[box.slices]).all()
    assert len(pickle.dumps(scene.map(id, Box(0, 0, 30, 30)))) < 10_000


def test_layers_are_chosen_by_name(save, save_shapes, read, pixels):
    save_shapes("m.gpkg", [FIELD], layer="fields")
    path = save_shapes("m.gpkg", [FIELD.buffer(50)], layer="woods")
    image = save("a.tif", pixels)
    assert (read(image, masks=[f"{path}|layername=fields"]).valid == ~INSIDE).all()
    with pytest.raises(AdrasterError, match="fields, woods"):
        read(image, masks=[path])


def test_areas_that_cannot_be_meant_are_refused(save, save_shapes, read, pixels):
    image = save("a.tif", pixels)
    assert read(image, masks=[save_shapes("empty.gpkg", [])]).valid.all()
    degrees = save_shapes("degrees.geojson", [shapely.box(15, 45, 15.1, 45.1)], "EPSG:4326")
    cases = [
        (image, save_shapes("far.gpkg", [shapely.box(0, 0, 9, 9)]), "No polygon"),
        (image, save_shapes("dots.gpkg", [FIELD.centroid]), "buffer them"),
        (image, save("two.tif", pixels[:2]), "one-band"),
        (image, image.with_name("gone.gpkg"), "does not exist"),
        (save("bare.tif", pixels, crs=None, transform=None), degrees, "has no CRS"),
    ]
    for source, mask, reason in cases:
        with pytest.raises(AdrasterError, match=reason):
            read(source, masks=[mask])


@pytest.mark.parametrize("name", ["r.gpkg", "r.geojson"])
def test_written_polygons_land_on_their_pixels(save, read, pixels, tmp_path, name):
    image, path = save("a.tif", pixels), tmp_path / name
    crs = open_scene([image]).grid.crs
    write_polygons(
        path, shapely.to_wkb([FIELD]), {"rank": np.array([1]), "band": np.array(["=1+1"])}, crs
    )
    assert (read(image, masks=[path]).valid == ~INSIDE).all()
    assert [column[0] for column in pyogrio.raw.read(path)[3]] == [1, "=1+1"]
    if name == "r.geojson":
        ring = json.loads(path.read_text())["features"][0]["geometry"]["coordinates"][0][0]
        assert ring[0] == pytest.approx([15.0, 45.15], abs=0.01)
    write_polygons(path.with_stem("none"), np.empty(0, object), {"rank": np.array([], int)}, crs)
    assert pyogrio.read_info(path.with_stem("none"))["features"] == 0


def test_regions_that_would_be_misplaced_are_refused():
    check_polygon_path("r.gpkg", Grid(5, 5))
    cases = [
        ("r.shp", Grid(5, 5), "end the name"),
        ("r.geojson", Grid(5, 5, sized(10)), "without a CRS"),
        ("r.gpkg", Grid(5, 5, gcps=(ControlPoint(0, 0, 1, 1),)), "control points"),
    ]
    for path, grid, reason in cases:
        with pytest.raises(AdrasterError, match=reason):
            check_polygon_path(path, grid)
