"""The SVM of Steinwart, Theiler and Llamocca, as published.

Real pairs are the class -1 and scrambled pairs the class +1. With a Gaussian kernel and no offset,
f minimises lambda |f|^2 + sum of c_i L(y_i, f(z_i)), where c_i is the weight of the pair's class
over that class's count. The settings are those that detect most scrambled hold-out pairs at the
wanted false-alarm rate. Real changes among the real pairs teach the machine to hide them, so the
caller should leave suspect ground out.

Reference: "Using support vector machines for anomalous change detection".
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from adraster.detectors.machine import KernelMachine
from adraster.kernels.current import arrays, to_host
from adraster.kernels.hinge import solve_hinge
from adraster.kernels.holdout import detection_rates
from adraster.kernels.least_squares import solve_least_squares
from adraster.kernels.rbf import rbf_matrix

Variant = Literal["weighted", "equal", "least-squares"]

# sigma^2 times the number of features, since squared distances of white points grow with it.
SHARPNESSES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0)
LAMBDAS = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6)
REAL_WEIGHTS = (0.5, 0.8, 0.95, 0.99)
# The threshold rests on the few highest real pairs; the detection rate is much less rare an event.
_REAL_PER_SCRAMBLED = 4


def fit_paper_svm(
    variant: Variant,
    draw: Callable[[int], tuple[np.ndarray, np.ndarray]],
    *,
    false_alarm_rate: float,
    training_pairs: int = 3000,
    holdout_pairs: int = 100_000,
    progress: Callable[[float], None] | None = None,
) -> KernelMachine:
    """Search sigma, lambda and, for "weighted", the class weight; return the best machine.

    draw(n) gives n real and n scrambled pairs, each (features, n), in roughly white coordinates.
    Half of the training pairs are real. The hold-out set has holdout_pairs real pairs and a quarter
    as many scrambled. Only the ranking by the result is meaningful: the caller sets the threshold.
    """
    per_class = training_pairs // 2
    points = np.hstack(draw(per_class))
    centres = np.ascontiguousarray(points.T)
    labels = np.repeat([-1.0, 1.0], per_class)
    real, scrambled = draw(holdout_pairs)
    real, scrambled = map(arrays().asarray, (real, scrambled[:, ::_REAL_PER_SCRAMBLED]))

    candidates = []
    for done, sharpness in enumerate(SHARPNESSES, start=1):
        sigma = (sharpness / len(points)) ** 0.5
        solutions = _solve(variant, to_host(rbf_matrix(points, centres, sigma)), labels)
        rates = detection_rates(real, scrambled, centres, solutions, sigma, false_alarm_rate)
        candidates.append((rates.max(), solutions[rates.argmax()].astype(np.float32), sigma))
        if progress:
            progress(done / len(SHARPNESSES))
    _, weights, sigma = max(candidates, key=lambda candidate: candidate[0])
    support = weights != 0
    return KernelMachine(centres[support], weights[support], sigma)


def class_costs(labels: np.ndarray, real_weight: float) -> np.ndarray:
    """Each pair's c_i."""
    real = labels < 0
    return np.where(real, real_weight / real.sum(), (1 - real_weight) / (~real).sum())


def _solve(variant: Variant, matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The coefficients of every setting that shares this kernel matrix, one a row."""
    if variant == "least-squares":
        return solve_least_squares(matrix, labels, LAMBDAS)
    real_weights = {"weighted": REAL_WEIGHTS, "equal": (0.5,)}[variant]
    return np.vstack(
        [solve_hinge(matrix, labels, class_costs(labels, w), LAMBDAS) for w in real_weights]
    )
