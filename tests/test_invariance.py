"""Chunks, file layout, gain, offset and the values under nodata never change a result."""

import functools

import dask
import numpy as np
import rioxarray
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import AFTER, BEFORE, TRUTH, labelled, random_pair, read, write_pair

import adraster

QUICK = settings(derandomize=True, deadline=None, max_examples=8)
SETTINGS = st.sampled_from([(), (("method", "ec-hyperbolic"), ("context", 30)), (("context", 1),)])


def holed_pair():
    before, after = random_pair(shape=(101, 143))
    before[:, 30:50, 60:90] = after[0, 70, :] = np.nan
    return before, after


@functools.cache
def clean(options=()):
    return adraster.change(*map(labelled, holed_pair()), **dict(options)).values


@QUICK
@given(st.integers(16, 130), SETTINGS)
def test_chunk_size(side, options):
    result = adraster.change(*map(labelled, holed_pair()), chunk_size=side, **dict(options))
    np.testing.assert_array_equal(result, clean(options))


@QUICK
@given(st.integers(20, 101), st.integers(20, 143), st.sampled_from([1, -1]))
def test_chunks_of_dask_input(rows, cols, bands):
    images = (labelled(a).chunk(band=bands, y=rows, x=cols) for a in holed_pair())
    np.testing.assert_array_equal(adraster.change(*images), clean())


@QUICK
@given(st.booleans(), st.sampled_from([16, 48, 256]), st.sampled_from(["band", "pixel"]))
def test_file_layout(tmp_path_factory, tiled, block, interleave):
    folder = tmp_path_factory.mktemp("layout")
    layout = {"tiled": tiled, "blockysize": block, "interleave": interleave}
    paths = write_pair(folder, holed_pair(), **layout, **{"blockxsize": block} if tiled else {})
    np.testing.assert_array_equal(adraster.change(*paths, folder / "out.tif"), clean())


@QUICK
@given(st.floats(1e-4, 1e3), st.floats(-1000, 1000), st.integers(0, 1))
def test_gain_and_offset(gain, offset, date):
    images = list(holed_pair())
    images[date] = (images[date].astype(float) + offset) * gain
    np.testing.assert_allclose(adraster.change(*map(labelled, images)), clean(), atol=0.02)


def test_sentinel_2s_offset_changes_no_bit():
    before, after = read(BEFORE)[..., :300], read(AFTER)[..., :300]
    plain, raised = (adraster.change(labelled(before), labelled(after + n)) for n in (0, 1000))
    np.testing.assert_array_equal(raised, plain)


def test_values_under_nodata():
    images = (labelled(np.nan_to_num(image, nan=-3e38)) for image in holed_pair())
    result = adraster.change(*images, nodata=-3e38)
    np.testing.assert_array_equal(result, clean())


def test_nodata_does_not_raise_its_neighbours():
    before, after = random_pair(shape=(300, 300))
    before[:, ::20] = before[:, :, ::20] = np.nan
    result = adraster.change(labelled(before), labelled(after)).values
    assert np.nanmean(result[1::20] >= 2) < 0.02


def test_the_sample_of_a_large_scene_ignores_layout_and_chunks(tmp_path):
    images = random_pair(shape=(1300, 1300), bands=(1, 1))
    options = {"method": "chronochrome"}
    from_arrays = adraster.change(*(labelled(a).chunk(400) for a in images), **options)
    adraster.change(*write_pair(tmp_path, images), tmp_path / "out.tif", chunk_size=333, **options)
    np.testing.assert_array_equal(read(tmp_path / "out.tif"), from_arrays)


def test_paths_and_xarray_agree_and_the_result_is_lazy_and_georeferenced():
    opened = [rioxarray.open_rasterio(path, chunks=200) for path in (BEFORE, AFTER)]
    result = adraster.change(*opened)
    assert dask.is_dask_collection(result)
    assert (result.rio.crs, result.rio.transform()) == (
        opened[0].rio.crs,
        opened[0].rio.transform(),
    )
    np.testing.assert_array_equal(result, adraster.change(BEFORE, AFTER))


def test_a_truth_mask_keeps_its_zeros_when_opened_as_an_image():
    labels = adraster.open_image(TRUTH).values[0]
    np.testing.assert_array_equal(np.nan_to_num(labels, nan=255), read(TRUTH))


def test_zero_scores_along_an_edge_are_read_back_as_scores(tmp_path):
    image = random_pair(bands=(1, 1))[0].round()
    image[:, :30] = np.round(image[:, 30:].mean())
    options = {"method": "rx", "trim": 0}
    lazy = adraster.tiles(labelled(image), **options).values
    assert (lazy[:30] == 0).all()
    np.testing.assert_array_equal(
        adraster.tiles(labelled(image), tmp_path / "o.tif", **options), lazy
    )
