"""Linear maps of pixels. Unlike BLAS, they give a pixel the same bits wherever it sits."""

import numpy as np

from adraster.kernels.compiler import kernel

# Standardised bands are clipped here, so that their squares stay finite in float32.
LIMIT = np.float32(1e7)
_RUN = 256


@kernel
def project(centred: np.ndarray, scale: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """matrix @ clip(centred * scale), for float32 pixels (bands, n)."""
    bands, count = centred.shape
    rows = len(matrix)
    padded = (bands + 3) // 4 * 4
    weights = np.zeros((rows, padded), np.float32)
    for row in range(rows):
        for band in range(bands):
            weights[row, band] = matrix[row, band]
    run = np.zeros((padded, _RUN), np.float32)
    out = np.zeros((rows, count), np.float32)
    for start in range(0, count, _RUN):
        width = min(_RUN, count - start)
        for band in range(bands):
            source, target, factor = centred[band, start:], run[band], scale[band]
            for i in range(width):
                value = source[i] * factor
                value = LIMIT if value > LIMIT else value
                target[i] = -LIMIT if value < -LIMIT else value
        for band in range(0, padded, 4):
            a, b, c, d = run[band], run[band + 1], run[band + 2], run[band + 3]
            for row in range(rows):
                total, w = out[row, start:], weights[row, band:]
                wa, wb, wc, wd = w[0], w[1], w[2], w[3]
                for i in range(width):
                    total[i] = total[i] + wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
    return out


@kernel
def sum_squares(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """weights @ points**2, for float32 points (d, n) and weights (sums, d)."""
    out = np.zeros((len(weights), points.shape[1]), np.float32)
    for index in range(len(weights)):
        total = out[index]
        for row in range(len(points)):
            weight, values = weights[index, row], points[row]
            if weight != 0:
                for i in range(len(total)):
                    total[i] += weight * values[i] * values[i]
    return out


@kernel
def centre(
    pixels: np.ndarray, start: int, offset: np.ndarray, rest: np.ndarray, out: np.ndarray
) -> None:
    """out = pixels[:, start:] - offset - rest, rounded to its type after the first subtraction."""
    for band in range(len(out)):
        source, target, first, second = pixels[band, start:], out[band], offset[band], rest[band]
        for i in range(len(target)):
            target[i] = source[i] - first
            target[i] -= second


@kernel
def compress(points: np.ndarray) -> np.ndarray:
    """x / (1 + mean x^2)^(1/4), in float32: it turns a far point's radius into its square root."""
    features, count = points.shape
    out, shrink = np.empty((features, count), np.float32), np.zeros(count, np.float32)
    for values in points:
        for i in range(count):
            shrink[i] += values[i] * values[i]
    one, each = np.float32(1), np.float32(1 / features)
    for i in range(count):
        shrink[i] = one / np.sqrt(np.sqrt(one + each * shrink[i]))
    for row in range(features):
        source, target = points[row], out[row]
        for i in range(count):
            target[i] = source[i] * shrink[i]
    return out
