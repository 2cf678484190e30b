"""Undeclared fill: solid zeros around the imaged ground, told apart from dark pixels."""

import numpy as np

FILL_SIDE = 16
EDGE_RUN = 32
CORNER_RUN = 8


def _runs(flags: np.ndarray, length: int, combine: np.ufunc) -> np.ndarray:
    """Combine every run of `length` rows, a power of two; the result is length - 1 shorter."""
    step = 1
    while step < length:
        flags = combine(flags[step:], flags[:-step])
        step *= 2
    return flags


def solid_zeros(zero: np.ndarray) -> np.ndarray:
    """The zeros that lie in a whole square of zeros. Beyond the array, everything is zero.

    So a border one pixel wide is solid, and scattered dark pixels are not.
    """
    if not zero.any():
        return zero
    flags = np.pad(zero, FILL_SIDE - 1, constant_values=True)
    for combine in (np.logical_and, np.logical_or):
        flags = _runs(_runs(flags, FILL_SIDE, combine).T, FILL_SIDE, combine).T
    return flags


def has_long_run(zero: np.ndarray) -> bool:
    """Whether a line of pixels along an image's edge holds more zeros in a row than chance."""
    if len(zero) >= CORNER_RUN and (zero[:CORNER_RUN].all() or zero[-CORNER_RUN:].all()):
        return True
    return len(zero) >= EDGE_RUN and bool(_runs(zero, EDGE_RUN, np.logical_and).any())
