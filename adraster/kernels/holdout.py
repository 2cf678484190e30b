"""Hold-out detection rates of many kernel machines that share their centres and sigma."""

import numpy as np

from adraster.kernels.rbf import rbf_matrix

# A block of kernel values is small enough to be still in the cache for the product.
_CENTRES, _POINTS = 256, 2048


def detection_rates(
    real: np.ndarray,
    scrambled: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    sigma: float,
    false_alarm_rate: float,
) -> np.ndarray:
    """For each row of weights (machines, m), the share of the scrambled pairs (d, n) detected.

    Each machine's threshold is the lowest that flags at most false_alarm_rate of the real pairs.
    """
    used = weights.any(axis=0)
    centres, weights = centres[used], weights[:, used].astype(np.float32)
    rank = real.shape[1] - 1 - int(false_alarm_rate * real.shape[1])
    thresholds = np.partition(_scores(real, centres, weights, sigma), rank, axis=1)[:, rank, None]
    return (_scores(scrambled, centres, weights, sigma) > thresholds).mean(axis=1)


def _scores(
    points: np.ndarray, centres: np.ndarray, weights: np.ndarray, sigma: float
) -> np.ndarray:
    scores = np.zeros((len(weights), points.shape[1]), np.float32)
    for start in range(0, points.shape[1], _POINTS):
        span = slice(start, start + _POINTS)
        for first in range(0, len(centres), _CENTRES):
            group = slice(first, first + _CENTRES)
            scores[:, span] += weights[:, group] @ rbf_matrix(
                points[:, span], centres[group], sigma
            )
    return scores
