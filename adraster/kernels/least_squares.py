"""The least-squares SVM without offset, solved for many lambdas at the price of one."""

from collections.abc import Sequence

import numpy as np

_MOST_STEPS = 600


def solve_least_squares(
    matrix: np.ndarray, labels: np.ndarray, lambdas: Sequence[float], tolerance: float = 1e-3
) -> np.ndarray:
    """Coefficients (lambdas, n) of the f that minimises lambda |f|^2 + mean((labels - f)^2).

    They solve (K + n lambda I) b = labels, to the given relative residual. Shifting K leaves its
    Krylov space as it is, so one Lanczos run serves every lambda.
    """
    matrix = matrix.astype(np.float64)  # Products in float32 are off by 1% at a lambda of 1e-6.
    shifts = len(labels) * np.asarray(lambdas)
    length = np.linalg.norm(labels)
    steps = min(_MOST_STEPS, len(labels))
    basis = np.empty((steps + 1, len(labels)))
    basis[0] = labels / length
    diagonal, beside = [], [0.0]
    pivots = residuals = np.ones_like(shifts)
    for step in range(steps):
        known = basis[: step + 1]
        vector = matrix @ basis[step]
        diagonal.append(float(vector @ basis[step]))
        for _ in range(2):  # One pass leaves too much of the known directions.
            vector -= (known @ vector) @ known
        pivots = diagonal[-1] + shifts - beside[-1] ** 2 / pivots
        beside.append(float(np.linalg.norm(vector)))
        residuals = residuals * beside[-1] / np.abs(pivots)
        if residuals.max() <= tolerance:
            break
        basis[step + 1] = vector / beside[-1]
    values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside[1:-1], -1))
    return length * (vectors[0] / (values + shifts[:, None])) @ vectors.T @ basis[: len(values)]
