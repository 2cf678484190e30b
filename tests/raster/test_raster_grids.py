"""Images on different grids are brought together, or refused."""

import pickle

import numpy as np
import pytest
from affine import Affine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rasterio import warp
from rasterio.control import GroundControlPoint
from scenes import open_scene

from adraster.errors import AdrasterError
from adraster.raster import layer
from adraster.raster.grid import Box

BARE = {"crs": None, "transform": None}


def at(east=0.0, south=0.0, size=10.0):
    return Affine(size, 0, 500_000 + east, 0, -size, 5_000_000 - south)


def corner_points(shift=0):
    corners = [(0, 0), (0, 90), (70, 0), (70, 90)]
    return [GroundControlPoint(r, c, 500_000 + 10 * (c + shift), 5e6 - 10 * r) for r, c in corners]


def test_origins_a_hair_apart_are_one_grid(save, pixels):
    scene = open_scene([save("a.tif", pixels), save("b.tif", pixels, transform=at(1e-8, 1e-8))])
    patch = scene.read(scene.grid.box)
    assert scene.notes == ()
    assert patch.images[1].dtype == "uint16" and (patch.images[1] == pixels).all()


def test_equal_shapes_three_pixels_apart_are_aligned(save, pixels):
    scene = open_scene([save("a.tif", pixels), save("b.tif", pixels, transform=at(east=30))])
    patch = scene.read(scene.grid.box)
    assert (patch.images[1][:, :, 3:] == pixels[:, :, :-3]).all()
    assert not patch.valid[:, :3].any() and patch.valid[:, 3:].all()
    assert "aligned" in scene.notes[0]


def test_a_finer_image_is_averaged(save, pixels, monkeypatch):
    monkeypatch.setattr(layer, "MAX_WINDOW_BYTES", 20_000)
    fine = np.random.default_rng(1).integers(1, 999, (2, 210, 270), dtype="uint16")
    scene = open_scene([save("a.tif", pixels), save("b.tif", fine, transform=at(size=10 / 3))])
    means = fine.reshape(2, 70, 3, 90, 3).mean(axis=(2, 4))
    np.testing.assert_allclose(scene.read(scene.grid.box).images[1], means, rtol=1e-6)
    assert "averaged" in scene.notes[0]


def test_a_coarser_image_is_interpolated_without_its_nodata(save, read, pixels):
    ramp = np.tile(np.arange(45, dtype="float32") * 20 + 10, (35, 1))
    ramp[10, 10] = -9999
    patch = read(save("a.tif", pixels), save("b.tif", ramp, transform=at(size=20), nodata=-9999))
    np.testing.assert_allclose(patch.images[1][0, 50, 1:-1], np.arange(1, 89) * 10 + 5)
    assert np.argwhere(~patch.valid).tolist() == [[20, 20], [20, 21], [21, 20], [21, 21]]
    assert patch.images[1][0][patch.valid].min() >= 10


@pytest.mark.parametrize(
    ("turn", "transform"),
    [
        (lambda a: a[:, ::-1], Affine(10, 0, 500_000, 0, 10, 4_999_300)),
        (lambda a: a.transpose(0, 2, 1), Affine(0, 10, 500_000, -10, 0, 5_000_000)),
    ],
)
def test_south_up_and_turned_images_come_back_exactly(save, read, pixels, turn, transform):
    patch = read(save("a.tif", pixels), save("b.tif", turn(pixels), transform=transform))
    assert patch.valid.all() and (patch.images[1] == pixels).all()


def test_another_crs_is_placed_to_a_hundredth_of_a_pixel(save, read, pixels):
    degrees = Affine(1e-4, 0, 14.999, 0, -1e-4, 45.155)
    rows, cols = np.mgrid[:100, :140] + 0.5
    x, y = warp.transform(4326, 32633, 14.999 + cols.ravel() / 1e4, 45.155 - rows.ravel() / 1e4)
    own_place = np.reshape([x, y], (2, 100, 140))
    patch = read(
        save("a.tif", pixels), save("b.tif", own_place, crs="EPSG:4326", transform=degrees)
    )
    rows, cols = np.mgrid[:70, :90] + 0.5
    assert patch.valid.all()
    expected = np.array([500_000 + 10 * cols, 5e6 - 10 * rows])
    assert np.abs(patch.images[1] - expected).max() < 1.0
    assert np.abs((patch.images[1] - expected).mean(axis=(1, 2))).max() < 0.1


def test_longitudes_from_0_to_360_and_the_seam(save, read, pixels):
    first = save("a.tif", pixels, crs="EPSG:4326", transform=Affine(0.5, 0, -20, 0, -0.5, 40))
    east = np.tile(np.arange(360, dtype="float32") + 0.5, (180, 1))
    world = save("b.tif", east, crs="EPSG:4326", transform=Affine(1, 0, 0, 0, -1, 90))
    patch = read(first, world)
    error = patch.images[1][0] - (np.arange(90) / 2 - 19.75) % 360
    assert patch.valid.mean() > 0.8 and np.abs(error[patch.valid]).max() < 0.3


def test_control_points_place_an_image(save, read, pixels):
    first = save("a.tif", pixels, transform=None, gcps=corner_points())
    moved = save("b.tif", pixels, transform=None, gcps=corner_points(shift=5))
    assert open_scene([first, first]).notes == ()
    assert (read(first, moved).images[1][:, :, 5:] == pixels[:, :, :-5]).all()


def test_bare_images_need_equal_sizes(save, read, pixels):
    bare = save("a.tif", pixels, **BARE)
    assert read(bare, bare).valid.all()
    assert "pixel for pixel" in open_scene([save("b.tif", pixels), bare]).notes[0]
    with pytest.raises(AdrasterError, match="no georeferencing"):
        open_scene([bare, save("c.tif", pixels[:, 1:], **BARE)])


@pytest.mark.parametrize("east", [900, 50_000])
def test_no_overlap_is_refused(save, pixels, east):
    with pytest.raises(AdrasterError, match="does not overlap"):
        open_scene([save("a.tif", pixels), save("b.tif", pixels, transform=at(east))])


def test_a_sliver_of_overlap_is_kept(save, read, pixels):
    patch = read(save("a.tif", pixels), save("b.tif", pixels, transform=at(890, 690)))
    assert np.argwhere(patch.valid).tolist() == [[69, 89]]


def test_bounds_crop_and_nothing_beyond_them_is_valid(save, pixels):
    path = save("a.tif", pixels)
    scene = open_scene([path], bounds=(500_100, 4_999_500, 500_400, 4_999_800))
    patch = scene.read(scene.grid.box.grown(2))
    assert scene.grid.transform == at(100, 200) and patch.valid.sum() == 30 * 30
    assert (patch.images[0][:, 2:-2, 2:-2] == pixels[:, 20:50, 10:40]).all()
    assert pickle.loads(pickle.dumps(scene.grid)) == scene.grid
    assert open_scene([save("b.tif", pixels, **BARE)], bounds=(5, 10, 25, 40)).crop == (
        10,
        5,
        40,
        25,
    )
    with pytest.raises(AdrasterError, match="within 500000 4999300 500900 5000000"):
        open_scene([path], bounds=(14, 45, 15, 46))


@settings(
    derandomize=True,
    max_examples=30,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    size=st.sampled_from([4.0, 10.0, 17.0]),
    lean=st.sampled_from([0.0, 1.5]),
    east=st.sampled_from([0.0, 5.0, -33.3]),
    top=st.integers(-9, 75),
    left=st.integers(-9, 95),
    side=st.integers(1, 40),
    tiled=st.booleans(),
)
def test_a_pixel_never_depends_on_the_box_or_the_layout(
    save, pixels, size, lean, east, top, left, side, tiled
):
    bordered = pixels.copy()
    bordered[:, :20, :40] = 0
    transform = Affine(size, lean, 500_000 + east, lean, -size, 5_000_000)
    layout = (
        {"tiled": True, "blockxsize": 16, "blockysize": 32} if tiled else {"interleave": "band"}
    )
    first, mask = save("a.tif", pixels), save("m.tif", pixels[0] // 3900, transform=transform)
    plain = open_scene([first, save("b.tif", bordered, transform=transform)], masks=[mask])
    other = open_scene(
        [first, save("c.tif", bordered, transform=transform, **layout)], masks=[mask]
    )
    outer, box = plain.grid.box.grown(50), Box(top, left, top + side, left + side)
    whole, part = plain.read(outer), other.read(box)
    assert (part.valid == whole.valid[box.within(outer)]).all()
    assert (part.images[1] == whole.images[1][:, *box.within(outer)])[:, part.valid].all()
