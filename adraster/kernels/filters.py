"""Means and extremes over the neighbourhoods of a plane."""

import numpy as np

from adraster.kernels.compiler import kernel


def blur(plane: np.ndarray, sigma: float, radius: int) -> np.ndarray:
    """Gaussian mean over a square of this radius; beyond the edges the plane counts as zero."""
    taps = np.exp(-0.5 * (np.arange(radius + 1) / sigma) ** 2)
    taps /= 2 * taps.sum() - taps[0]
    return _separable(np.ascontiguousarray(plane, np.float32), taps.astype(np.float32))


def local_mean(
    plane: np.ndarray, invalid: np.ndarray | None, sigma: float, radius: int
) -> np.ndarray:
    """The Gaussian mean of the valid neighbours. The plane is 0 where it is invalid."""
    mean = blur(plane, sigma, radius)
    if invalid is not None:
        # This divisor is exactly 1 away from invalid pixels, as in a chunk that has none.
        mean /= np.maximum(1 - blur(invalid, sigma, radius), np.float32(1e-6))
    return mean


def local_max(plane: np.ndarray, radius: int) -> np.ndarray:
    """The highest value within a square of this radius. The plane holds no NaN."""
    return _separable_max(np.ascontiguousarray(plane, np.float32), radius)


@kernel
def _separable_max(plane: np.ndarray, radius: int) -> np.ndarray:
    height, width = plane.shape
    out = np.empty((height, width), np.float32)
    line = np.full(width + 2 * radius, -np.inf, np.float32)
    middle = line[radius:]
    for row in range(height):
        source, highest = plane[row], out[row]
        for i in range(width):
            middle[i] = source[i]
        for step in range(1, radius + 1):
            above, below = plane[max(row - step, 0)], plane[min(row + step, height - 1)]
            for i in range(width):
                middle[i] = _higher(middle[i], _higher(above[i], below[i]))
        for i in range(width):
            highest[i] = middle[i]
        for step in range(1, radius + 1):
            left, right = line[radius - step :], line[radius + step :]
            for i in range(width):
                highest[i] = _higher(highest[i], _higher(left[i], right[i]))
    return out


@kernel
def _higher(first: float, second: float) -> float:
    return first if first > second else second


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
