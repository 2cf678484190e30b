"""The dual of the hinge-loss SVM without offset, solved along a path of lambdas.

With coefficients b = label * alpha, it maximises b'y - b'Kb/2 inside a box. The gradient is the
residual y - Kb. Each round picks a working set small enough for the cache, improves it by greedy
steps in two coordinates, and only then reads the changed rows of K to update every residual.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from adraster.kernels.compiler import kernel
from adraster.kernels.lanes import (
    LANES,
    aligned_zeros,
    at_least,
    at_most,
    best_position,
    full,
    inline,
    keep_best,
    load,
    repeat,
    store,
)

_WORKING_SET = 384
# A round ends when a step gains this share of what its first one did, or after so many steps.
_DIMINISHED = 0.02
_STEPS = 4 * _WORKING_SET
# Bounds the work where float32 cannot reach the tolerance.
_ROUNDS = 1000
# The diagonal of K is 1; a little more keeps the step between duplicate points finite.
_DIAGONAL = np.float32(1.000001)


def solve_hinge(
    matrix: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    lambdas: Sequence[float],
    tolerance: float = 0.01,
) -> np.ndarray:
    """Coefficients (lambdas, n) of the f that minimises lambda |f|^2 + sum(costs * hinge loss).

    The matrix is a float32 kernel matrix with ones on its diagonal, and labels are -1 or 1. Each
    objective is within the relative tolerance of its optimum, as the duality gap proves. Every
    solution starts from the one before, which is quickest when the lambdas descend.
    """
    labels = labels.astype(np.float64)
    # Rows: coefficients, their lower bounds and their upper bounds, at first for lambda = 1/2.
    box = costs * np.stack([np.zeros_like(labels), labels.clip(max=0), labels.clip(min=0)])
    coefficients, lower, upper = box
    residuals = labels.copy()
    urgency = np.empty(len(labels), np.float32)
    block = aligned_zeros(_WORKING_SET**2).reshape(_WORKING_SET, -1)
    state = aligned_zeros(3 * _WORKING_SET).reshape(3, -1)
    fetched = np.empty(_WORKING_SET, bool)
    left_out = max(len(labels) - _WORKING_SET, 0)
    chosen = np.empty(0, np.intp)

    solutions = np.empty((len(lambdas), len(labels)))
    for step, (previous, current) in enumerate(zip([0.5, *lambdas], lambdas, strict=False)):
        # Scaling the solution with its box keeps most coefficients on their bounds, for free.
        box *= previous / current
        residuals = labels - (labels - residuals) * (previous / current)
        for _ in range(_ROUNDS):
            gap, objective = _assess(labels, box, residuals, urgency)
            if gap <= tolerance * objective:
                break
            # Free coefficients stay, as they must make up for the newcomers' moves.
            held = coefficients[chosen]
            free = chosen[(held > lower[chosen]) & (held < upper[chosen])]
            urgency[free[np.argsort(urgency[free])[-_WORKING_SET // 2 :]]] = np.inf
            chosen = np.sort(np.argpartition(urgency, left_out)[left_out:])
            _improve(matrix, chosen.astype(np.uint32), box, residuals, block, *state, fetched)
        solutions[step] = coefficients
    return solutions


@kernel
def _assess(
    labels: np.ndarray, box: np.ndarray, residuals: np.ndarray, urgency: np.ndarray
) -> tuple[float, float]:
    """The duality gap and the objective, both over 2 lambda; and each coordinate's urge to move."""
    gap = objective = 0.0
    for i in range(len(labels)):
        coefficient, lower, upper, residual = box[0, i], box[1, i], box[2, i], residuals[i]
        loss = max(lower * residual, upper * residual)
        gap += loss - coefficient * residual
        objective += loss + 0.5 * coefficient * (labels[i] - residual)
        rise = residual if coefficient < upper else -np.inf
        fall = -residual if coefficient > lower else -np.inf
        urgency[i] = max(rise, fall)
    return gap, objective


@inline
def _gain(step: Any, slope: Any) -> Any:
    return step * (slope - full(0.5) * step)


@inline
def _best_partner(
    i: int, block: np.ndarray, slopes: np.ndarray, down: np.ndarray, up: np.ndarray
) -> int:
    """The coordinate that gains most in a joint step with i."""
    best = full(0)
    slope_i, down_i, up_i = repeat(slopes, i), repeat(down, i), repeat(up, i)
    for at in range(0, _WORKING_SET, LANES):
        k = load(block, i * _WORKING_SET + at)
        slope = load(slopes, at)
        step = (slope - k * slope_i) / (full(_DIAGONAL) - k * k)
        step = at_most(at_least(step, load(down, at)), load(up, at))
        rest = slope_i - k * step
        step_i = at_most(at_least(rest, down_i), up_i)
        best = keep_best(best, _gain(step, slope) + _gain(step_i, rest), at)
    return best_position(best)


@inline
def _fetch(
    i: int, matrix: np.ndarray, chosen: np.ndarray, block: np.ndarray, fetched: np.ndarray
) -> None:
    """Gather a row of the working set's own matrix when it is first needed."""
    if not fetched[i]:
        fetched[i] = True
        row = chosen[i]
        for column in range(len(chosen)):
            block[i, column] = matrix[row, chosen[column]]


@kernel
def _improve(
    matrix: np.ndarray,
    chosen: np.ndarray,
    box: np.ndarray,
    residuals: np.ndarray,
    block: np.ndarray,
    slopes: np.ndarray,
    down: np.ndarray,
    up: np.ndarray,
    fetched: np.ndarray,
) -> None:
    """One round on the chosen coordinates. Down and up hold the room that each has left."""
    for at in range(len(chosen)):
        index = chosen[at]
        slopes[at] = residuals[index]
        down[at] = box[1, index] - box[0, index]
        up[at] = box[2, index] - box[0, index]
        fetched[at] = False

    i = j = 0
    step_i = step_j = enough = np.float32(0)
    for count in range(_STEPS):
        best = full(0)
        for at in range(0, _WORKING_SET, LANES):
            slope = load(slopes, at) - full(step_i) * load(block, i * _WORKING_SET + at)
            slope = slope - full(step_j) * load(block, j * _WORKING_SET + at)
            store(slopes, at, slope)
            step = at_most(at_least(slope, load(down, at)), load(up, at))
            best = keep_best(best, _gain(step, slope), at)
        i = best_position(best)
        step_i = min(max(slopes[i], down[i]), up[i])
        if step_i * slopes[i] <= enough:
            break
        if count == 0:
            enough = np.float32(_DIMINISHED * step_i * slopes[i])
        _fetch(i, matrix, chosen, block, fetched)
        j = _best_partner(i, block, slopes, down, up)
        step_j = np.float32(0)
        if j != i and j < len(chosen):
            # Clipping in turn, j then i then j, finds the optimum of the two inside their box.
            k = block[i, j]
            step_j = min(max((slopes[j] - k * slopes[i]) / (_DIAGONAL - k * k), down[j]), up[j])
            step_i = min(max(slopes[i] - k * step_j, down[i]), up[i])
            step_j = min(max(slopes[j] - k * step_i, down[j]), up[j])
            _fetch(j, matrix, chosen, block, fetched)
            down[j] -= step_j
            up[j] -= step_j
        down[i] -= step_i
        up[i] -= step_i

    # The moved coordinates and their changes are packed into the front of chosen and slopes.
    moved = 0
    for at in range(len(chosen)):
        if fetched[at]:
            index = chosen[at]
            # Measured from the nearer bound, so that a coefficient on it is exactly on it.
            new = box[2, index] - up[at] if up[at] < -down[at] else box[1, index] - down[at]
            chosen[moved], slopes[moved] = index, new - box[0, index]
            box[0, index] = new
            moved += 1
    _subtract_rows(residuals, matrix, chosen, slopes, moved)


@inline
def _subtract_rows(
    residuals: np.ndarray, matrix: np.ndarray, rows: np.ndarray, factors: np.ndarray, count: int
) -> None:
    for at in range(0, count - 3, 4):
        a, b, c, d = rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
        p, q, r, s = factors[at], factors[at + 1], factors[at + 2], factors[at + 3]
        for i in range(len(residuals)):
            residuals[i] -= (
                p * matrix[a, i] + q * matrix[b, i] + r * matrix[c, i] + s * matrix[d, i]
            )
    for at in range(count & ~3, count):
        a, p = rows[at], factors[at]
        for i in range(len(residuals)):
            residuals[i] -= p * matrix[a, i]
