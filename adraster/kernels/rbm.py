"""The hot loops of an RBM, in float32.

An element of a product is summed in the same order wherever it sits, so a tile's score does not
depend on its chunk. BLAS promises no such thing, and spends a small batch on repacking the weights.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from adraster.kernels.compiler import kernel
from adraster.kernels.current import current_card
from adraster.kernels.gpu.rbm import GpuLoops
from adraster.kernels.lanes import LANES, full, inline, load, multiply_add, repeat, store

_GROUP = 4


class CpuLoops:
    """The arithmetic that an RBM's rules are written in. GpuLoops is its twin."""

    xp: Any = np

    def upload(self, array: Any, dtype: Any = np.float32) -> Any:
        return np.ascontiguousarray(array, dtype)

    def to_numpy(self, array: Any) -> np.ndarray:
        return array

    def layer(self, left: Any, right: Any, bias: Any, binary: bool, rng: Any = None) -> Any:
        """Units whose input is left @ right + bias: sampled, or without `rng` as expected."""
        out = np.empty((len(left), right.shape[1]), np.float32)
        out[...] = 0 if bias is None else bias
        add_product(out, left, right)
        if binary:
            # The logistic function, in a form that cannot overflow.
            out *= 0.5
            np.tanh(out, out=out)
            out *= 0.5
            out += 0.5
        return out if rng is None else self.sampled(out, binary, rng)

    def add_product(self, out: Any, left: Any, right: Any) -> None:
        add_product(out, left, right)

    def sampled(self, expected: Any, binary: bool, rng: np.random.Generator) -> Any:
        if binary:
            return (rng.random(expected.shape, dtype=np.float32) < expected).astype(np.float32)
        return expected + rng.standard_normal(expected.shape, dtype=np.float32)

    def repeated(self, step: Callable[..., None]) -> Callable[..., None]:
        """A step that will be called often, on float32 arrays of fixed shapes and on numbers.

        A GPU replays its first call's operations, so it may only change arrays in place.
        """
        return step


Loops = CpuLoops | GpuLoops
CPU = CpuLoops()


@contextmanager
def current_loops() -> Iterator[Loops]:
    """The loops of this thread's device. Their arrays must not leave the context."""
    if card := current_card():
        with card.turn():
            yield GpuLoops(card)
    else:
        yield CPU


def add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """out += left @ right. The other two are copied unless they are in C order, as out must be."""
    left, right = (np.ascontiguousarray(matrix, np.float32) for matrix in (left, right))
    if out.shape != (len(left), right.shape[1]) or left.shape[1] != len(right):
        raise ValueError(f"Cannot add {left.shape} @ {right.shape} to {out.shape}")
    if out.shape[1] < LANES:
        wide = _widened(out)
        _add_product(wide, left, _widened(right))
        out[:] = wide[:, : out.shape[1]]
    else:
        _add_product(out, left, right)


def _widened(matrix: np.ndarray) -> np.ndarray:
    wide = np.zeros((len(matrix), LANES), np.float32)
    wide[:, : matrix.shape[1]] = matrix
    return wide


@inline
def _sums(left: np.ndarray, row: int, right: np.ndarray, start: int) -> Any:
    """LANES columns of the product for a group of rows. Rows past the end repeat the last."""
    last, depth = len(left) - 1, left.shape[1]
    first, second = row * depth, min(row + 1, last) * depth
    third, fourth = min(row + 2, last) * depth, min(row + 3, last) * depth
    a = b = c = d = full(0)
    for k in range(depth):
        values = load(right, k * right.shape[1] + start)
        a = multiply_add(values, repeat(left, first + k), a)
        b = multiply_add(values, repeat(left, second + k), b)
        c = multiply_add(values, repeat(left, third + k), c)
        d = multiply_add(values, repeat(left, fourth + k), d)
    return a, b, c, d


@inline
def _add(out: np.ndarray, row: int, start: int, keep: Any, sums: Any) -> None:
    if row < len(out):
        at = row * out.shape[1] + start
        store(out, at, multiply_add(keep, sums, load(out, at)))


@kernel
def _add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    rows, count = out.shape
    fresh = np.zeros(2 * LANES, np.float32)
    fresh[LANES:] = 1
    for first in range(0, count, LANES):
        # The last vector overlaps the one before it, and adds nothing where it does.
        start = min(first, count - LANES)
        keep = load(fresh, LANES - (first - start))
        for row in range(0, rows, _GROUP):
            a, b, c, d = _sums(left, row, right, start)
            _add(out, row, start, keep, a)
            _add(out, row + 1, start, keep, b)
            _add(out, row + 2, start, keep, c)
            _add(out, row + 3, start, keep, d)
