"""Masks as runs give the objects and outlines that SciPy and GDAL give."""

import numpy as np
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.features import rasterize
from scipy import ndimage

from adraster.kernels.filters import local_max
from adraster.places.outlines import outlines_of
from adraster.places.pieces import PIXELS, joined, pieces_of
from adraster.raster.grid import Box

QUICK = settings(derandomize=True, deadline=None, max_examples=60)
SIDES = st.integers(1, 40)


@QUICK
@given(SIDES, SIDES, SIDES, SIDES, st.floats(0.05, 0.95))
def test_any_mask_in_any_chunks_gives_whole_valid_outlines(height, width, rows, cols, density):
    rng = np.random.default_rng(height * width)
    mask, scores = rng.random((height, width)) < density, rng.random((height, width), "f4")
    parts = []
    for _, box in Box(0, 0, height, width).cells(rows, cols):
        if (own := mask[box.slices]).any():
            planes = scores[box.slices], scores[box.slices]
            parts.append(pieces_of(own, box, *planes, np.empty((0, own.sum()))))
    objects = joined(parts[::-1], 0)
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    assert len(objects) == count
    if count:
        outlines = outlines_of(objects.runs, objects.owners)
        assert shapely.is_valid(outlines).all()
        drawn = rasterize(zip(outlines, range(1, count + 1), strict=True), mask.shape)
        np.testing.assert_array_equal(drawn, labels)
        np.testing.assert_array_equal(shapely.area(outlines), objects.sums[:, PIXELS])
        np.testing.assert_array_equal(
            objects.peaks, ndimage.maximum(scores, labels, range(1, count + 1))
        )
        np.testing.assert_array_equal(scores[*objects.peak_positions.T], objects.peaks)


@QUICK
@given(SIDES, SIDES, st.integers(0, 20))
def test_the_local_maximum_is_scipys(height, width, radius):
    plane = np.random.default_rng(radius).standard_normal((height, width), "f4")
    expected = ndimage.maximum_filter(plane, 2 * radius + 1, mode="nearest")
    np.testing.assert_array_equal(local_max(plane, radius), expected)
