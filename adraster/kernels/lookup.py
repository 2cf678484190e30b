"""A rising curve applied to every pixel."""

import numpy as np

from adraster.kernels.compiler import kernel

MAX_KNOTS = 64
_RUN = 512


@kernel
def interpolate(
    values: np.ndarray, knots: np.ndarray, levels: np.ndarray, tail: np.float32
) -> np.ndarray:
    """Linear between knots, flat below the first, and log1p(excess / tail) higher past the last.

    All float32 and one-dimensional; knots rise strictly. NaN stays NaN.
    """
    last = len(knots) - 1
    edges = np.full(MAX_KNOTS, np.inf, np.float32)
    slopes = np.zeros(MAX_KNOTS, np.float32)
    for k in range(last + 1):
        edges[k] = knots[k]
    for k in range(last):
        slopes[k] = (levels[k + 1] - levels[k]) / (knots[k + 1] - knots[k])
    lowest, highest = knots[0], knots[last]
    out = np.empty(len(values), np.float32)
    found = np.empty(_RUN, np.uint32)
    for start in range(0, len(values), _RUN):
        run, result = values[start : start + _RUN], out[start : start + _RUN]
        # A binary search, one step for all pixels at a time: no branch, and no waiting for loads.
        for i in range(len(run)):
            found[i] = 0
        step = np.uint32(MAX_KNOTS // 2)
        while step:
            if step <= last:
                for i in range(len(run)):
                    found[i] += step * np.uint32(run[i] >= edges[found[i] + step])
            step = np.uint32(step // 2)
        for i in range(len(run)):
            value = run[i]
            if value > highest:
                result[i] = levels[last] + np.log1p((np.float64(value) - highest) / tail)
            else:
                at = found[i]
                value = lowest if value < lowest else value
                result[i] = levels[at] + slopes[at] * (value - edges[at])
    return out
