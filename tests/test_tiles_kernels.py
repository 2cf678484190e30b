import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from adraster.kernels.tiles import outlines, spread, tile_moments


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(2, 9), st.integers(1, 80), st.sampled_from([0.1, 0.7, 1]))
def test_moments_are_those_of_each_tiles_valid_pixels(size, count, share):
    rng = np.random.default_rng(count)
    planes, valid = rng.standard_normal((3, 12, 7), "float32"), rng.random((12, 7)) < share
    corners, lags = rng.integers(-size, 13, (2, count)), np.array([(0, 1), (1, -1), (size - 1, 0)])
    coverage, mean, variance, variogram = tile_moments(planes, valid, corners, size, lags, 2)
    padded = np.pad(
        np.where(valid, planes, np.nan),
        [(0, 0), (30, 30), (30, 30)],
        "constant",
        constant_values=np.nan,
    )
    for n, (top, left) in enumerate(corners.T + 30):
        tile = padded[:, top : top + size, left : left + size]
        pixels = tile[:, np.isfinite(tile[0])]
        assert np.isclose(coverage[n], pixels.shape[1] / size**2)
        if pixels.size:
            np.testing.assert_allclose(mean[:, n], pixels.mean(axis=1), atol=1e-5)
            np.testing.assert_allclose(variance[:, n], pixels.var(axis=1), atol=1e-5)
        for lag, (down, right) in enumerate(lags):
            wide = np.pad(tile[:2], [(0, 0), (0, size), (size, size)], constant_values=np.nan)
            steps = wide - np.roll(wide, (down, right), (1, 2))
            pairs = steps[:, np.isfinite(steps[0])]
            halves = (pairs**2).mean(axis=1) / 2 if pairs.size else variance[:2, n]
            np.testing.assert_allclose(variogram[:, lag, n], halves, atol=1e-5)


def test_spread_adds_each_tiles_window():
    rng = np.random.default_rng(0)
    values, taps = rng.random((6, 7), "float32"), rng.random(5, "float32")
    expected = np.zeros((20, 20))
    for (row, col), value in np.ndenumerate(values):
        expected[2 * row : 2 * row + 5, 2 * col : 2 * col + 5] += value * np.outer(taps, taps)
    result = spread(values, taps, 2, -3, -4, 9, 10)
    np.testing.assert_allclose(result, expected[3:12, 4:14], rtol=1e-5)


def test_outlines_count_holes_and_the_edge_of_the_block():
    valid = np.ones((9, 9), bool)
    valid[7, 7] = False
    tops, lefts = np.array([(0, 0), (-1, 0), (-1, -2), (5, 5), (20, 0)]).T.copy()
    assert outlines(valid, tops, lefts, 4).tolist() == [0, 4, 5, 4, 0]
