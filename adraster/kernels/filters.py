"""Smoothing of image planes."""

import numpy as np

from adraster.kernels.compiler import kernel


def blur(plane: np.ndarray, sigma: float, radius: int) -> np.ndarray:
    """Gaussian mean over a square of this radius; beyond the edges the plane counts as zero."""
    taps = np.exp(-0.5 * (np.arange(radius + 1) / sigma) ** 2)
    taps /= 2 * taps.sum() - taps[0]
    return _separable(np.ascontiguousarray(plane, np.float32), taps.astype(np.float32))


@kernel
def _separable(plane: np.ndarray, taps: np.ndarray) -> np.ndarray:
    height, width = plane.shape
    radius = len(taps) - 1
    out = np.empty((height, width), np.float32)
    zeros = np.zeros(width, np.float32)
    line = np.zeros(width + 2 * radius, np.float32)
    middle = line[radius:]
    for row in range(height):
        source, total, weight = plane[row], out[row], taps[0]
        for i in range(width):
            middle[i] = weight * source[i]
        for step in range(1, radius + 1):
            above = plane[row - step] if row >= step else zeros
            below = plane[row + step] if row + step < height else zeros
            weight = taps[step]
            for i in range(width):
                middle[i] += weight * (above[i] + below[i])
        weight = taps[0]
        for i in range(width):
            total[i] = weight * middle[i]
        for step in range(1, radius + 1):
            left, right, weight = line[radius - step :], line[radius + step :], taps[step]
            for i in range(width):
                total[i] += weight * (left[i] + right[i])
    return out
