"""The Gaussian kernel exp(-sigma^2 |a - b|^2) between many points and some centres, in float32.

Points are feature-major, (features, count). Each vector lane holds one point and runs the same
instructions, so a point's result does not depend on its place in the array or on its neighbours.
Coordinates are scaled so that the kernel is 2^t. Values below 2^-50 are exactly 0, which keeps
slow denormal numbers out of these loops and out of products of their results.
"""

from typing import Any

import numpy as np

from adraster.kernels.centres import DOT_PRODUCT_LIMIT, LOWEST_EXPONENT, scaled_centres
from adraster.kernels.compiler import kernel
from adraster.kernels.current import current_card
from adraster.kernels.gpu.svm import kernel_matrix
from adraster.kernels.lanes import (
    LANES,
    aligned_zeros,
    at_least,
    full,
    inline,
    load,
    low_bits_as_exponent,
    multiply_add,
    repeat,
    store,
)

# 2^x on [-1/2, 1/2] within 1e-7 relative, and exact at 0; lowest power first.
_POLYNOMIAL = (1.0, 0.693146978, 0.240222421, 0.0555073374, 0.00967151281, 0.00132647272)
# Adding this to a small float32 rounds it to an integer, which lands in the lowest bits.
_ROUNDER = 1.5 * 2**23
# Centres handled together, so that a load of points serves several and latencies overlap.
_GROUP = 4
# A centre's row of the table: floor, rounder, the polynomial times its weight, its coordinates.
_COORDINATES = 2 + len(_POLYNOMIAL)
# Points that stay in the cache while rbf_matrix passes over the centres.
_MATRIX_BLOCK = 2048


def rbf_sum(
    points: np.ndarray, centres: np.ndarray, weights: np.ndarray, sigma: float
) -> np.ndarray:
    """The sum over centres (m, d) of weight times kernel value, for each of the points (d, n)."""
    padded, scaled, scale = _prepare(points, centres, sigma)
    weights = np.asarray(weights)
    norms = np.square(scaled, dtype=np.float64).sum(axis=1)
    near = norms <= DOT_PRODUCT_LIMIT
    near_table = _table(2 * scaled[near], weights[near], -norms[near])
    far_table = _table(scaled[~near], weights[~near], 0.0)
    sums = np.empty(padded.shape[1], np.float32)
    _sum(padded, scale, near_table, far_table, aligned_zeros(len(padded) * LANES), sums)
    return sums[: points.shape[1]]


def rbf_matrix(points: Any, centres: np.ndarray, sigma: float) -> Any:
    """The kernel values (m, n) between centres (m, d) and points (d, n), on the current device."""
    if card := current_card():
        return kernel_matrix(card, points, centres, sigma)
    padded, scaled, scale = _prepare(points, centres, sigma)
    table = _table(scaled, np.ones(len(scaled)), 0.0)
    matrix = np.empty((len(table), padded.shape[1]), np.float32)
    _matrix(padded, scale, table, aligned_zeros(len(padded) * _MATRIX_BLOCK), matrix)
    return np.ascontiguousarray(matrix[: len(scaled), : points.shape[1]])


def _prepare(
    points: np.ndarray, centres: np.ndarray, sigma: float
) -> tuple[np.ndarray, np.ndarray, np.float32]:
    """At least LANES contiguous points, the scaled centres, and the scale."""
    features, count = points.shape
    if count < LANES:
        points = np.pad(points, ((0, 0), (0, LANES - count)))
    points = np.ascontiguousarray(points, np.float32).view()
    points.flags.writeable = False  # Otherwise numba compiles once for each kind of array.
    return points, *scaled_centres(centres, sigma, features)


def _table(coordinates: np.ndarray, weights: np.ndarray, offsets: np.ndarray | float) -> np.ndarray:
    """Rows with which _add_term gives weight * 2^(t + offset), padded to whole groups.

    The offset's whole part goes into the rounder and the rest into the weight, so it costs nothing.
    """
    count, features = coordinates.shape
    whole = np.rint(offsets)
    # The exponent bits are counted from the floor, so that they are all zero there.
    weights = weights * np.exp2(offsets - whole + 127 + LOWEST_EXPONENT)
    table = np.zeros((count + -count % _GROUP, _COORDINATES + features), np.float32)
    table[:count, 0] = LOWEST_EXPONENT - whole
    table[:count, 1] = _ROUNDER - LOWEST_EXPONENT + whole
    table[:count, 2:_COORDINATES] = np.outer(weights, _POLYNOMIAL)
    table[:count, _COORDINATES:] = coordinates
    table[count:] = table[count - 1 : count]
    table[count:, 2:_COORDINATES] = 0
    return table


@inline
def _add_term(total: Any, exponent: Any, table: np.ndarray, row: int) -> Any:
    exponent = at_least(exponent, repeat(table, row))
    rounder = repeat(table, row + 1)
    rounded = exponent + rounder
    fraction = exponent - (rounded - rounder)
    value = repeat(table, row + _COORDINATES - 1)
    for column in range(_COORDINATES - 2, 1, -1):
        value = multiply_add(value, fraction, repeat(table, row + column))
    return multiply_add(value, low_bits_as_exponent(rounded), total)


@inline
def _stage(points: np.ndarray, start: int, scale: float, tile: np.ndarray, at: int) -> Any:
    """Copy LANES scaled points into the aligned tile; return minus their squared norms."""
    features, count = points.shape
    exponent = full(0)
    for feature in range(features):
        point = load(points, feature * count + start) * full(scale)
        store(tile, at + feature * LANES, point)
        exponent = exponent - point * point
    return exponent


@inline
def _dot_products(start: Any, tile: np.ndarray, table: np.ndarray, row: int) -> Any:
    """Start plus the dot product of the staged points with each of a group of centres."""
    width = table.shape[1]
    # The first feature is taken apart, which saves copying start into every accumulator.
    point, column = load(tile, 0), row + _COORDINATES
    a = multiply_add(point, repeat(table, column), start)
    b = multiply_add(point, repeat(table, column + width), start)
    c = multiply_add(point, repeat(table, column + 2 * width), start)
    d = multiply_add(point, repeat(table, column + 3 * width), start)
    for feature in range(1, width - _COORDINATES):
        point = load(tile, feature * LANES)
        column = row + _COORDINATES + feature
        a = multiply_add(point, repeat(table, column), a)
        b = multiply_add(point, repeat(table, column + width), b)
        c = multiply_add(point, repeat(table, column + 2 * width), c)
        d = multiply_add(point, repeat(table, column + 3 * width), d)
    return a, b, c, d


@inline
def _differences(tile: np.ndarray, at: int, table: np.ndarray, row: int) -> Any:
    """Minus the squared distance of the staged points from each of a group of centres."""
    width = table.shape[1]
    a = b = c = d = full(0)
    for feature in range(width - _COORDINATES):
        point = load(tile, at + feature * LANES)
        column = row + _COORDINATES + feature
        step = point - repeat(table, column)
        a = a - step * step
        step = point - repeat(table, column + width)
        b = b - step * step
        step = point - repeat(table, column + 2 * width)
        c = c - step * step
        step = point - repeat(table, column + 3 * width)
        d = d - step * step
    return a, b, c, d


@inline
def _add_group(total: Any, exponents: Any, table: np.ndarray, row: int) -> Any:
    width = table.shape[1]
    total = _add_term(total, exponents[0], table, row)
    total = _add_term(total, exponents[1], table, row + width)
    total = _add_term(total, exponents[2], table, row + 2 * width)
    return _add_term(total, exponents[3], table, row + 3 * width)


@kernel
def _sum(
    points: np.ndarray,
    scale: float,
    near: np.ndarray,
    far: np.ndarray,
    tile: np.ndarray,
    sums: np.ndarray,
) -> None:
    count = points.shape[1]
    width = near.shape[1]
    for first in range(0, count, LANES):
        # The last vector overlaps the one before it, in place of a scalar remainder loop.
        start = first if first + LANES <= count else count - LANES
        exponent = _stage(points, start, scale, tile, 0)
        total = full(0)
        for row in range(0, near.size, _GROUP * width):
            total = _add_group(total, _dot_products(exponent, tile, near, row), near, row)
        for row in range(0, far.size, _GROUP * width):
            total = _add_group(total, _differences(tile, 0, far, row), far, row)
        store(sums, start, total)


@kernel
def _matrix(
    points: np.ndarray, scale: float, table: np.ndarray, tile: np.ndarray, matrix: np.ndarray
) -> None:
    features, count = points.shape
    centres, width = table.shape
    zero = full(0)
    for block in range(0, count, _MATRIX_BLOCK):
        size = _MATRIX_BLOCK if block + _MATRIX_BLOCK <= count else count - block
        for offset in range(0, size, LANES):
            start = block + offset if offset + LANES <= size else count - LANES
            _stage(points, start, scale, tile, offset * features)
        for centre in range(0, centres, _GROUP):
            row = centre * width
            for offset in range(0, size, LANES):
                start = block + offset if offset + LANES <= size else count - LANES
                a, b, c, d = _differences(tile, offset * features, table, row)
                at = centre * count + start
                store(matrix, at, _add_term(zero, a, table, row))
                store(matrix, at + count, _add_term(zero, b, table, row + width))
                store(matrix, at + 2 * count, _add_term(zero, c, table, row + 2 * width))
                store(matrix, at + 3 * count, _add_term(zero, d, table, row + 3 * width))
