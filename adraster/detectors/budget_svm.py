"""A kernel machine with many training pairs on a fixed budget of centres.

It minimises lambda |f|^2 + mean of ln(1 + exp(-y f)) over the span of the centres' kernels. The
loss is a smooth hinge, whose optimum is the log-likelihood ratio of the classes; unlike the plain
hinge it ranks well at every false-alarm rate, and its values can be averaged over neighbours.
"""

from typing import Any

import numpy as np

from adraster.detectors.machine import KernelMachine
from adraster.kernels.current import arrays, current_card, to_host
from adraster.kernels.rbf import rbf_matrix

# sigma^2 times the mean squared radius of the real pairs.
_SHARPNESS = 0.5
_LAMBDA = 1e-5
# Wide kernels are nearly collinear; this keeps float32 rounding from reaching the weights.
_RIDGE = 2e-7
_NEWTON_STEPS = 30
_RUN = 2048


def fit_budget_svm(real: np.ndarray, scrambled: np.ndarray, budget: int) -> KernelMachine:
    """Both classes are (features, n), in random order; the first pairs become the centres."""
    sigma = float(np.sqrt(_SHARPNESS / np.square(real, dtype=float).sum(axis=0).mean()))
    # Classes alternate, so that any leading part is a fair subset.
    points = np.stack([real, scrambled], axis=2).reshape(len(real), -1)
    labels = np.tile(np.array([-1, 1], np.float32), real.shape[1])
    centres = np.ascontiguousarray(points[:, :budget].T)
    return KernelMachine(centres, solve_logistic(points, labels, centres, sigma), sigma)


def penalty_matrix(centres: np.ndarray, sigma: float, strength: float = _LAMBDA) -> np.ndarray:
    gram = to_host(rbf_matrix(centres.T, centres, sigma)).astype(float)
    return strength * gram + _RIDGE * np.eye(len(centres))


def solve_logistic(
    points: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray,
    sigma: float,
    strength: float = _LAMBDA,
    offsets: np.ndarray | None = None,
) -> np.ndarray:
    """The centres' weights, by Newton's method; an eighth of the pairs makes the long steps.

    `strength` is lambda, and `offsets` are added to f at the points.
    """
    penalty = penalty_matrix(centres, sigma, strength)
    offsets = np.zeros_like(labels) if offsets is None else offsets
    eighth = -(-len(labels) // (8 * _RUN)) * _RUN
    # Short runs stay in a CPU's cache; a GPU wants few launches.
    length = eighth if current_card() else _RUN
    starts = range(0, len(labels), length)
    runs = [rbf_matrix(points[:, start : start + length], centres, sigma) for start in starts]
    signs, priors = (
        [arrays().asarray(values[start : start + length]) for start in starts]
        for values in (labels, offsets)
    )
    few = eighth // length
    weights = _newton(runs[:few], signs[:few], priors[:few], penalty, np.zeros(len(centres)))
    return _newton(runs, signs, priors, penalty, weights).astype(np.float32)


def _newton(
    runs: list[Any], signs: list[Any], priors: list[Any], penalty: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The lists are on the device; the small system is solved on the host."""
    xp, count = arrays(), sum(map(len, signs))

    def evaluate(weights: np.ndarray) -> tuple[float, list[Any]]:
        single = xp.asarray(weights.astype(np.float32))
        parts = zip(runs, signs, priors, strict=True)
        losses = [xp.logaddexp(0, -y * (single @ run + prior)) for run, y, prior in parts]
        mean = float(sum(loss.sum(dtype=float) for loss in losses)) / count
        return mean + weights @ penalty @ weights, losses

    objective, losses = evaluate(weights)
    for _ in range(_NEWTON_STEPS):
        gradient, hessian = xp.asarray(2 * penalty @ weights), xp.asarray(2 * penalty)
        for run, y, loss in zip(runs, signs, losses, strict=True):
            wrong = -xp.expm1(-loss)
            weighted = run * xp.sqrt(wrong * (1 - wrong) + np.float32(1e-12))
            gradient -= run @ (y * wrong) / count
            hessian += weighted @ weighted.T / count
        gradient, hessian = to_host(gradient), to_host(hessian)
        # Rounding can push the least curvatures below zero, and the step would then lead uphill.
        hessian += np.finfo(np.float32).eps * np.trace(hessian) * np.eye(len(hessian))
        step = np.linalg.solve(hessian, gradient)
        if 0 <= step @ gradient < 1e-4 * objective:
            return weights - step
        for length in 0.5 ** np.arange(12):
            tried, losses = evaluate(weights - length * step)
            if tried < objective:
                break
        else:
            return weights
        weights, objective = weights - length * step, tried
    return weights
