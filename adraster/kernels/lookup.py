"""A rising curve applied to every pixel."""

import numpy as np

from adraster.kernels.compiler import kernel

_CELLS = 4096


@kernel
def interpolate(
    values: np.ndarray, knots: np.ndarray, levels: np.ndarray, tail: np.float32
) -> np.ndarray:
    """Linear between knots, flat below the first, and log1p(excess / tail) higher past the last.

    All float32 and one-dimensional; knots rise strictly. NaN stays NaN.
    """
    last = len(knots) - 1
    lowest, highest = knots[0], knots[last]
    edges, slopes = np.full(last + 2, np.inf, np.float32), np.zeros(last + 1, np.float32)
    for k in range(last + 1):
        edges[k] = knots[k]
    for k in range(last):
        slopes[k] = (levels[k + 1] - levels[k]) / (knots[k + 1] - knots[k])
    # Equal cells remember a knot safely below them, which leaves hardly anything to search.
    per_unit = _CELLS / (np.float64(highest) - lowest) if last else 0.0
    below, k = np.zeros(_CELLS + 1, np.uint32), 0
    for cell in range(_CELLS + 1):
        while (np.float64(edges[k + 1]) - lowest) * per_unit < cell - 0.01:
            k += 1
        below[cell] = k
    out = np.empty(len(values), np.float32)
    for i in range(len(values)):
        value = values[i]
        if value <= highest:
            value = max(value, lowest)
            at = np.uint64(below[np.uint64((np.float64(value) - lowest) * per_unit)])
            while value >= edges[at + np.uint64(1)]:
                at += np.uint64(1)
            out[i] = levels[at] + slopes[at] * (value - edges[at])
        elif value > highest:
            out[i] = levels[last] + np.log1p((np.float64(value) - highest) / tail)
        else:
            out[i] = value
    return out
