"""Regridding as a mean over each pixel's footprint.

A footprint one source pixel wide is bilinear interpolation, and a wider one is an area average.
GDAL's warper derives its kernel and its approximations from the window asked for, so its result
for a pixel depends on the chunk. This one does not.
"""

import math

import numpy as np

from adraster.kernels.compiler import kernel

LATTICE = 16  # pixels between exactly transformed points; the rest are interpolated
_SNAP = 65536.0  # positions are rounded to this fraction of a pixel, so aligned edges stay exact


@kernel
def _position(nodes: np.ndarray, row: int, col: int, tear: float) -> float:
    i, j = row // LATTICE, col // LATTICE
    if max(abs(nodes[i, j] - nodes[i + 1, j + 1]), abs(nodes[i + 1, j] - nodes[i, j + 1])) > tear:
        return np.nan
    down, across = row % LATTICE / LATTICE, col % LATTICE / LATTICE
    upper = nodes[i, j] + across * (nodes[i, j + 1] - nodes[i, j])
    lower = nodes[i + 1, j] + across * (nodes[i + 1, j + 1] - nodes[i + 1, j])
    return np.rint((upper + down * (lower - upper)) * _SNAP) / _SNAP


@kernel
def footprint_means(
    values: np.ndarray,
    valid: np.ndarray,
    origin: tuple[int, int],
    node_rows: np.ndarray,
    node_cols: np.ndarray,
    start: tuple[int, int],
    footprint: tuple[float, float],
    tear: float,
    out: np.ndarray,
    covered: np.ndarray,
) -> None:
    bands, height, width = values.shape
    half_height = np.ceil(footprint[0] / 2 * _SNAP) / _SNAP
    half_width = np.ceil(footprint[1] / 2 * _SNAP) / _SNAP
    sums = np.empty(bands)
    for row in range(out.shape[1]):
        for col in range(out.shape[2]):
            v = _position(node_rows, row + start[0], col + start[1], tear) - origin[0]
            u = _position(node_cols, row + start[0], col + start[1], tear) - origin[1]
            if not (0 <= v < height and 0 <= u < width and valid[int(v), int(u)]):
                continue
            top, bottom = max(v - half_height, 0.0), min(v + half_height, height)
            left, right = max(u - half_width, 0.0), min(u + half_width, width)
            total = 0.0
            sums[:] = 0.0
            for i in range(int(top), math.ceil(bottom)):
                tall = min(bottom, i + 1) - max(top, i)
                for j in range(int(left), math.ceil(right)):
                    if valid[i, j]:
                        weight = tall * (min(right, j + 1) - max(left, j))
                        total += weight
                        for band in range(bands):
                            sums[band] += weight * values[band, i, j]
            covered[row, col] = True
            for band in range(bands):
                out[band, row, col] = sums[band] / total
