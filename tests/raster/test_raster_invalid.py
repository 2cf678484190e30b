"""What a file does not declare: fill, and numbers that measure nothing."""

import numpy as np
import pytest
from scenes import open_scene
from scipy import ndimage

from adraster.errors import AdrasterError
from adraster.raster.dataarrays import open_image
from adraster.raster.inputs import invalid

SHAPE = 700, 640
ROWS, COLS = np.indices(SHAPE)
AREAS = {
    "border": (ROWS + COLS < 260) | (COLS > 600 - ROWS // 9),
    "hole": np.hypot(ROWS - 330, COLS - 300) < 60,
    "stripes": (ROWS + COLS / 7) % 33 < 1 + COLS / 100,
}
LOWEST = np.finfo("f4").min


@pytest.fixture(params=["whole", "in windows"], autouse=True)
def size(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(invalid, "_WHOLE_BYTES", 0)
        monkeypatch.setattr(invalid, "_WINDOWS_A_SIDE", 2)


def ground(bands, seed=0):
    """Values of about 40 to 200."""
    rng = np.random.default_rng(seed)
    land = ndimage.gaussian_filter(rng.standard_normal(SHAPE), 2)
    return np.clip(120 + 25 * land / land.std() + rng.normal(0, 5, (bands, *SHAPE)), 5, 250)


def speckled(image, looks):
    return image * np.random.default_rng(1).gamma(looks, 1 / looks, image.shape)


@pytest.mark.parametrize(
    ("area", "value", "dtype", "bands"),
    [
        ("border", -9999, "int16", 3),
        ("border", 65535, "uint16", 1),
        ("border", 255, "uint8", 3),
        ("border", 128, "uint8", 3),
        ("border", -3.4e38, "float32", 2),
        ("border", -1, "float32", 1),
        ("hole", 0, "uint8", 1),
        ("hole", 65535, "uint16", 3),
        ("hole", -9999, "float32", 1),
        ("hole", 9.96921e36, "float32", 1),
        ("stripes", 0, "uint8", 3),
        ("stripes", -32768, "int16", 1),
    ],
)
def test_fill_is_found(save, read, area, value, dtype, bands):
    image = np.where(AREAS[area], value, ground(bands)).astype(dtype)
    # A run that the image's edge cuts short may be missed.
    wrong = read(save("a.tif", image)).valid == AREAS[area]
    assert not wrong[5:-5, 5:-5].any()


@pytest.mark.parametrize("looks", [1, 4])
def test_zeros_around_speckle_are_fill(save, read, looks):
    image = speckled(ground(1), looks) * ~AREAS["border"]
    assert (read(save("a.tif", image.astype("f4"))).valid == ~AREAS["border"]).all()


def with_lake(image, lake, shore):
    depth = ndimage.gaussian_filter(1.0 - lake, shore)
    noise = np.random.default_rng(2).normal(0, 4, image.shape)
    return np.clip(image * depth - 6 + noise, 0, 255).astype("uint8")


@pytest.mark.parametrize("shore", [0.8, 6])
@pytest.mark.parametrize("area", ["border", "hole"])
@pytest.mark.parametrize("bands", [1, 3])
def test_water_that_clips_to_zero_and_roofs_that_saturate_are_data(save, read, area, shore, bands):
    image = with_lake(ground(bands), AREAS[area], shore)
    assert np.mean(~image[:, AREAS[area]].any(axis=0)) > 0.4
    assert read(save("dark.tif", image)).valid.all()
    assert read(save("bright.tif", 255 - image)).valid.all()


def test_fill_and_clipped_water_in_one_image_are_told_apart_from_any_box(save):
    image = with_lake(speckled(ground(1), 8), AREAS["hole"], 2) * ~AREAS["border"]
    scene = open_scene([save("a.tif", image)])
    valid = scene.read(scene.grid.box).valid
    assert not valid[AREAS["border"]].any()
    assert valid[~ndimage.binary_dilation(AREAS["border"], iterations=2)].all()
    np.testing.assert_array_equal(
        np.isfinite(open_image(save("b.tif", image), chunks=150)[0]), valid
    )


def test_zeros_are_data_where_a_file_names_another_nodata(save, read):
    image = (ground(3) * ~AREAS["border"]).astype("int16")
    assert read(save("a.tif", image, nodata=-9999)).valid.all()


def test_a_rounded_nodata_covers_the_end_of_the_float_range(save, read):
    image = np.where(AREAS["hole"], LOWEST, ground(1)).astype("f4")
    assert (
        read(save("a.tif", image, nodata=-3.4e38), nodata=[np.nan]).valid == ~AREAS["hole"]
    ).all()


def test_absurd_numbers_are_invalid_and_bright_targets_are_not(save, read):
    image = speckled(ground(2), 1).astype("f4")
    image[0, 301, 299], image[1, 350, 310], image[:, 320, 320] = 1e12, -1e30, 1e7
    assert np.argwhere(~read(save("a.tif", image)).valid).tolist() == [[301, 299], [350, 310]]


@pytest.mark.parametrize(
    ("name", "dtype", "held", "asked", "complaint"),
    [
        ("a_QA_PIXEL.TIF", "uint16", (1, 21824, 22280), (1, 3, 4), "not the numbers of bits"),
        ("clear.tif", "uint16", (21824,), (3,), "not the numbers of bits"),
        ("a.Fmask.tif", "uint8", (64, 66, 130), (1, 2, 3), "not the numbers of bits"),
        ("cloud.tif", "uint8", (0, 255), (1,), "such as 255"),
        ("T33_SCL_20m.tif", "uint8", (4, 5), (22280,), "from 0 to 11"),
        ("classes.tif", "uint8", (4, 5), (3.5, 300), "from 0 to 255"),
        ("T33_SCL_20m.tif", "uint8", (4, 5), (3, 8, 9, 10), None),
        ("a_QA_PIXEL.TIF", "uint16", (21824,), (22280, 1), None),
        ("clear.Fmask.tif", "uint8", (0, 1, 255), (2, 4), None),
        ("cover.tif", "uint8", (50, 80), (10,), None),
    ],
)
def test_classes_that_a_mask_cannot_hold_are_refused(
    save, pixels, name, dtype, held, asked, complaint
):
    mask = save(name, np.resize(np.array(held, dtype), pixels.shape[1:]))
    options = {"masks": [mask], "mask_values": asked}
    if complaint:
        with pytest.raises(AdrasterError, match=complaint):
            open_scene([save("a.tif", pixels)], **options)
    else:
        scene = open_scene([save("a.tif", pixels)], **options)
        assert scene.read(scene.grid.box).valid.all()
