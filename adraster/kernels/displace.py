"""Moving an image by fractions of a pixel, with little loss of sharpness."""

import numpy as np

from adraster.kernels.compiler import kernel

# Pixels on either side of a position that Lanczos's window takes in.
REACH = 4
# Pixels a side of the cells that move as one.
CELL = 32


def displace(
    values: np.ndarray,
    valid: np.ndarray,
    offsets: np.ndarray,
    first: tuple[int, int],
    shape: tuple[int, int],
    phase: tuple[int, int] = (0, 0),
) -> tuple[np.ndarray, np.ndarray]:
    """out[p] = values[first + p + offset of p's cell], for an output of this `shape`.

    `offsets` is (2, cell rows, cell columns), and the output starts `phase` pixels into the first
    cell. The arrays must reach REACH pixels past every position. A pixel is valid if the nearest
    one is, and that one stands in for any invalid neighbour.
    """
    whole = np.rint(offsets)
    taps = np.arange(-REACH, REACH + 1) - (offsets - whole)[..., None]
    weights = np.sinc(taps) * np.sinc(taps / (REACH + 0.5))
    weights /= weights.sum(axis=-1, keepdims=True)
    dtype = np.promote_types(values.dtype, np.float32)
    out, covered = np.empty((len(values), *shape), dtype), np.empty(shape, bool)
    starts = whole.astype(np.intp) + np.reshape(first, (2, 1, 1))
    values, valid = np.ascontiguousarray(values, dtype), np.ascontiguousarray(valid)
    _cells(values, valid, starts, weights.astype(dtype), phase, out, covered)
    return out, covered


@kernel
def _cells(
    values: np.ndarray,
    valid: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    phase: tuple[int, int],
    out: np.ndarray,
    covered: np.ndarray,
) -> None:
    line, zero = np.empty(CELL + 2 * REACH, out.dtype), out.dtype.type(0)
    for row in range(out.shape[1]):
        i = (row + phase[0]) // CELL
        for j in range(starts.shape[2]):
            left = max(j * CELL - phase[1], 0)
            width = min((j + 1) * CELL - phase[1], out.shape[2]) - left
            y, x = row + starts[0, i, j], left + starts[1, i, j] - REACH
            usable = valid[y, x:]
            for n in range(width):
                covered[row, left + n] = usable[n + REACH]
            for band in range(len(values)):
                nearest, total = values[band, y, x:], out[band, row, left:]
                # Differences from the nearest pixel, so that a large mean costs no digits.
                for n in range(width + 2 * REACH):
                    line[n] = nearest[n]
                for tap in range(2 * REACH + 1):
                    other, known = values[band, y + tap - REACH, x:], valid[y + tap - REACH, x:]
                    weight = weights[0, i, j, tap]
                    for n in range(width + 2 * REACH):
                        step = other[n] - nearest[n]
                        line[n] += weight * (step if known[n] else zero)
                middle = line[REACH:]
                for n in range(width):
                    total[n] = middle[n]
                for tap in range(2 * REACH + 1):
                    other, known, weight = line[tap:], usable[tap:], weights[1, i, j, tap]
                    for n in range(width):
                        step = other[n] - middle[n]
                        total[n] += weight * (step if known[n] else zero)
