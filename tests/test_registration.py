"""Offsets between the dates are measured, and corrected where the images are placed."""

import re

import numpy as np
import pyogrio.raw
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import (
    AFTER,
    BEFORE,
    PLACE,
    TRUTH,
    labelled,
    open_scene,
    random_pair,
    read,
    write,
    write_pair,
)
from scipy import ndimage

import adraster
from adraster.detectors.gaussian import GaussianDetector
from adraster.pipeline.progress import silent
from adraster.pipeline.registration import registered
from adraster.pipeline.workers.choice import open_workers
from adraster.raster.grid import Box
from adraster.raster.offsets import Offsets
from adraster.scoring.change.matching import match

QUICK = settings(derandomize=True, deadline=None, max_examples=12)


def moved(image, down, right, order=5):
    return np.array(
        [
            ndimage.shift(band.astype("f4"), (down, right), order=order, mode="mirror")
            for band in image
        ]
    )


def aligned(*sources, **options):
    with open_workers() as workers:
        return registered(open_scene(sources, **options), 32, workers, silent)


@QUICK
@given(st.floats(-30, 30), st.floats(-30, 30), st.sampled_from([(1, 1), (3, 3), (2, 5)]))
def test_an_offset_is_measured_to_a_tenth_of_a_pixel_whatever_the_contrast(down, right, bands):
    before, after = random_pair(shape=(220, 220), bands=bands)
    inner = np.s_[:, 30:190, 30:190]
    found = match(before[inner], -moved(after, down, right)[inner], np.ones((160, 160), bool), 36)
    np.testing.assert_allclose(found.offset, (down, right), atol=0.1)


@pytest.fixture(scope="module")
def sample():
    """The sample pair inside its swath, and the share of its changes that a result finds."""
    before, after, truth = (read(path)[..., :330] for path in (BEFORE, AFTER, TRUTH))

    def found(later):
        scores = np.nan_to_num(adraster.change(labelled(before), labelled(later)).values)
        return np.mean(scores[truth == 1] > np.quantile(scores[truth == 0], 0.99))

    return after, found, found(after)


@pytest.mark.parametrize(
    ("down", "right", "order"),
    [(0.5, 0.5, 5), (0.5, 0, 3), (0, -0.5, 1), (1, 0, 0), (-7.3, 16.4, 5)],
)
def test_a_moved_image_gives_the_changes_of_an_aligned_one(sample, down, right, order):
    after, found, when_aligned = sample
    assert found(moved(after, down, right, order)) >= 0.95 * when_aligned > 0.9


def test_an_aligned_pair_is_untouched_and_so_is_one_that_nothing_matches():
    before, after = random_pair(shape=(200, 200))
    speckle = np.random.default_rng(1).gamma(4, size=after.shape) * ndimage.gaussian_filter(
        after, (0, 6, 6)
    )
    for later, note in ((after, "line up"), (speckle, "with confidence")):
        options = {"method": "chronochrome", "trim": 0}
        result = adraster.change(labelled(before), labelled(later), **options)
        assert note in result.attrs["adraster_notes"]
        np.testing.assert_array_equal(
            result, adraster.change(labelled(before), labelled(later), shift=0, **options)
        )


def test_an_offset_that_varies_over_a_large_scene_is_followed():
    before, after = random_pair(shape=(2100, 2000), bands=(1, 1))
    rows, cols = np.indices(before.shape[1:], "f4")
    down, right = 3 + 4 * cols / 2000, 1.5 * np.sin(rows / 350)
    later = ndimage.map_coordinates(after[0], (rows - down, cols - right), mode="mirror")
    scene = aligned(labelled(before), labelled(later[None]))
    offsets = (
        scene.images[1].layers[0].placement.offsets.at(*(np.arange(0, n, 50) for n in rows.shape))
    )
    errors = np.hypot(*(offsets - np.array([down, right])[:, ::50, ::50]))
    assert np.quantile(errors, 0.9) < 0.1
    assert re.search(
        r"lay (4\.9|5\.\d) pixels too low .* on average, and up to \d", scene.notes[-1]
    )


@pytest.mark.parametrize("error", [(0.5, 0.5), (3, -2), (0.3, 5.6)])
def test_wrong_georeferencing_is_undone_without_resampling(tmp_path, error):
    before, after = random_pair(shape=(200, 200))
    wrong = PLACE["transform"] @ rasterio.Affine.translation(*error)
    scene = aligned(
        write(tmp_path / "a.tif", before), write(tmp_path / "b.tif", after, transform=wrong)
    )
    patch = scene.read(scene.grid.box)
    assert patch.valid.all()
    np.testing.assert_array_equal(patch.images[1], after)


def test_a_coarser_image_is_corrected_as_it_is_regridded(tmp_path):
    before, after = (
        ndimage.gaussian_filter(a, (0, 1, 1)) for a in random_pair(shape=(300, 300), noise=0.02)
    )
    coarse = moved(after, 2.6, -3.2).reshape(3, 150, 2, 150, 2).mean(axis=(2, 4))
    grid = PLACE["transform"] @ rasterio.Affine.scale(2)
    scene = aligned(
        write(tmp_path / "a.tif", before), write(tmp_path / "b.tif", coarse, transform=grid)
    )
    inner = Box(20, 20, 280, 280)
    assert (
        np.corrcoef(scene.read(inner).images[1].ravel(), after[:, *inner.slices].ravel())[0, 1]
        > 0.97
    )


def test_regions_read_the_same_bands_as_on_an_aligned_pair(tmp_path):
    before, after = random_pair(shape=(160, 160))
    after[1, 70:74, 70:74] -= 400
    labels = []
    for later in (after, moved(after, 2, -2, 0)):
        pair = write_pair(tmp_path, (before, later))
        adraster.change(*pair, tmp_path / "o.tif", regions=tmp_path / "r.gpkg", overwrite=True)
        labels.append(
            pyogrio.raw.read(tmp_path / "r.gpkg", columns=["bands"])[3][0][0].split(",")[0]
        )
    assert labels[0][:6] == labels[1][:6] == "band 2"
    assert float(labels[1][6:]) == pytest.approx(float(labels[0][6:]), rel=0.1)


def test_only_a_wide_rim_is_left_without_scores():
    before, after = random_pair(shape=(160, 160))
    result = adraster.change(
        labelled(before), labelled(moved(after, -2.4, 9)), method="chronochrome"
    ).values
    assert np.isfinite(result[:, :151]).all()
    assert np.isnan(result[:, 151:]).all()


def test_a_raster_mask_holds_for_either_date():
    before, after = random_pair(shape=(160, 160))
    cloud = np.zeros((1, 160, 160), "uint8")
    cloud[:, 60:80, 60:80] = 1
    later = np.where(cloud, 5000 + after, moved(after, 6, 0, 0))
    scene = aligned(labelled(before), labelled(later), masks=[labelled(cloud)])
    patch = scene.read(scene.grid.box)
    assert patch.images[1][:, patch.valid].max() < 4000
    assert not patch.valid[60:80, 60:80].any()


@QUICK
@given(st.integers(1, 70), st.integers(1, 70), st.booleans())
def test_a_moved_pixel_is_the_same_from_every_box(rows, cols, lazy):
    images = random_pair(shape=(75, 90))
    images[1][:, 30:36, 40:70] = np.nan
    scene = open_scene([labelled(a).chunk(37) if lazy else labelled(a) for a in images])
    nodes = np.random.default_rng(rows).uniform(-0.6, 0.6, (2, 3, 3)) + np.reshape(
        [-2, 2.5], (2, 1, 1)
    )
    scene = scene.corrected(Offsets(scene.grid.box, nodes))
    whole = scene.read(scene.grid.box)
    boxes = [box for _, box in scene.grid.box.cells(rows, cols)]
    for box in boxes[:: 1 + len(boxes) // 20] + boxes[-1:]:
        patch = scene.read(box)
        np.testing.assert_array_equal(patch.valid, whole.valid[box.slices])
        for own, all_of_it in zip(patch.images, whole.images, strict=True):
            np.testing.assert_array_equal(
                own[:, patch.valid], all_of_it[:, *box.slices][:, patch.valid]
            )


def test_the_published_statistic_is_neither_aligned_nor_rescaled():
    before, after = (np.exp(a[:1] / 100) for a in random_pair())
    after = moved(after, 1, 0, 0)
    published = adraster.change(
        labelled(before), labelled(after), method="chronochrome", trim=0, context=0, raw=True
    )
    expected = GaussianDetector("chronochrome").fit(before, after).score(before, after)
    np.testing.assert_allclose(published, expected, rtol=1e-3, atol=1e-4)


def test_a_saved_model_measures_each_scenes_own_offset(tmp_path):
    before, after = random_pair(shape=(160, 160))
    fitted = adraster.change(labelled(before), labelled(after), save_model=tmp_path / "m.adraster")
    applied = adraster.change(
        labelled(before), labelled(moved(after, 5, 0, 0)), model=tmp_path / "m.adraster"
    )
    np.testing.assert_array_equal(applied[:100], fitted[:100])
