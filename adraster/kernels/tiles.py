"""From pixels to the moments of tiles, and from tiles' scores back to pixels.

Each vector lane holds one tile, so a tile gets the same bits wherever it sits.
"""

import numpy as np

from adraster.kernels.compiler import kernel
from adraster.kernels.lanes import (
    LANES,
    aligned_zeros,
    at_least,
    full,
    inline,
    load,
    multiply_add,
    store,
)


def tile_moments(
    planes: np.ndarray,
    valid: np.ndarray,
    corners: np.ndarray,
    size: int,
    lags: np.ndarray,
    patterned: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Moments of the valid pixels in the tiles whose first rows and columns are `corners` (2, n).

    They are the share of valid pixels (n), each plane's mean and variance (planes, n), and half
    the mean squared difference at each lag in the first planes (patterned, lags, n). A lag is
    (down, right), with down >= 0; one without a pair of pixels gets the variance, as if they were
    unrelated. Tiles may reach outside the planes.
    """
    count, depth = corners.shape[1], len(planes)
    out = np.empty((1 + 2 * depth + patterned * len(lags), count + -count % LANES), np.float32)
    mask, values = (aligned_zeros(size * size * LANES) for _ in range(2))
    tops, lefts = np.ascontiguousarray(corners, np.intp)
    _moments(
        planes, np.require(valid, None, ["C", "W"]), tops, lefts, size, lags, mask, values, out
    )
    mean, variance, variogram = np.split(out[1:, :count], [depth, 2 * depth])
    return out[0, :count], mean, variance, variogram.reshape(patterned, len(lags), count)


@kernel
def outlines(valid: np.ndarray, tops: np.ndarray, lefts: np.ndarray, size: int) -> np.ndarray:
    """For each tile, how many pairs of adjacent pixels in it are one valid and one not."""
    height, width = valid.shape
    lengths, tile = np.zeros(len(tops), np.intp), np.zeros((size, size), np.bool_)
    for n in range(len(tops)):
        for i in range(size):
            for j in range(size):
                row, col = tops[n] + i, lefts[n] + j
                tile[i, j] = 0 <= row < height and 0 <= col < width and valid[row, col]
                lengths[n] += i > 0 and tile[i, j] != tile[i - 1, j]
                lengths[n] += j > 0 and tile[i, j] != tile[i, j - 1]
    return lengths


@inline
def _stage(
    plane: np.ndarray, tops: np.ndarray, lefts: np.ndarray, size: int, staged: np.ndarray
) -> None:
    """Copy each tile into its lane, with 0 outside the plane."""
    height, width = plane.shape
    for lane in range(min(LANES, len(tops))):
        top, left = tops[lane], lefts[lane]
        inside = 0 <= top <= height - size and 0 <= left <= width - size
        for i in range(size):
            at = i * size * LANES + lane
            if inside:
                # Unsigned indices spare numba its test for negative ones.
                row = plane[np.uintp(top + i)]
                for j in range(size):
                    staged[np.uintp(at + j * LANES)] = row[np.uintp(left + j)]
            else:
                for j in range(size):
                    known = 0 <= top + i < height and 0 <= left + j < width
                    staged[at + j * LANES] = plane[top + i, left + j] if known else 0


@kernel
def _moments(
    planes: np.ndarray,
    valid: np.ndarray,
    tops: np.ndarray,
    lefts: np.ndarray,
    size: int,
    lags: np.ndarray,
    mask: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    depth, width, end, one = len(planes), out.shape[1], size * size * LANES, full(1)
    for first in range(0, width, LANES):
        _stage(valid, tops[first:], lefts[first:], size, mask)
        count = full(0)
        for at in range(0, end, LANES):
            count = count + load(mask, at)
        store(out, first, count / full(size * size))
        count = at_least(count, one)
        for plane in range(depth):
            _stage(planes[plane], tops[first:], lefts[first:], size, values)
            total = squares = full(0)
            for at in range(0, end, LANES):
                total = multiply_add(load(values, at), load(mask, at), total)
            mean = total / count
            for at in range(0, end, LANES):
                step = (load(values, at) - mean) * load(mask, at)
                squares = multiply_add(step, step, squares)
            store(out, (1 + plane) * width + first, mean)
            variance = squares / count
            store(out, (1 + depth + plane) * width + first, variance)
            row = 1 + 2 * depth + plane * len(lags)
            for lag in range(len(lags) if row < len(out) else 0):
                down, right = lags[lag, 0], lags[lag, 1]
                apart = (down * size + right) * LANES
                pairs = squares = full(0)
                for i in range(size - down):
                    for j in range(max(0, -right), min(size, size - right)):
                        at = (i * size + j) * LANES
                        both = load(mask, at) * load(mask, at + apart)
                        step = (load(values, at) - load(values, at + apart)) * both
                        squares, pairs = multiply_add(step, step, squares), pairs + both
                divisor = at_least(pairs, one)
                half = multiply_add(divisor - pairs, variance, squares * full(0.5))
                store(out, (row + lag) * width + first, half / divisor)


@kernel
def spread(
    values: np.ndarray, taps: np.ndarray, stride: int, top: int, left: int, height: int, width: int
) -> np.ndarray:
    """For each pixel, the sum of the values of the tiles over it, times its taps in those tiles.

    The tiles are `stride` apart, the first at (top, left).
    """
    out = np.zeros((height, width), np.float32)
    size = len(taps)
    line = np.empty(values.shape[1] * stride + size, np.float32)
    visible = line[-left:]
    for row in range(len(values)):
        line[:] = 0
        # From the last tap to the first, a pixel meets its tiles in the same order in any block.
        for j in range(size - 1, -1, -1):
            for col in range(values.shape[1]):
                line[np.uintp(col * stride + j)] += taps[j] * values[row, col]
        start = top + row * stride
        for i in range(max(0, -start), min(size, height - start)):
            total, tap = out[start + i], taps[i]
            for j in range(width):
                total[j] += tap * visible[j]
    return out
