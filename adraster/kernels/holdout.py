"""Hold-out detection rates of many kernel machines that share their centres and sigma."""

from typing import Any

import numpy as np

from adraster.kernels.current import arrays, current_card, to_host
from adraster.kernels.rbf import rbf_matrix

# Centres and points of a block of kernel values. A CPU's is still in the cache for the product.
_CPU_BLOCK, _GPU_BLOCK = (256, 2048), (1024, 32_768)


def detection_rates(
    real: Any,
    scrambled: Any,
    centres: np.ndarray,
    weights: np.ndarray,
    sigma: float,
    false_alarm_rate: float,
) -> np.ndarray:
    """For each row of weights (machines, m), the share of the scrambled pairs (d, n) detected.

    Each machine's threshold is the lowest that flags at most false_alarm_rate of the real pairs.
    The pairs may already be on the device.
    """
    xp, used = arrays(), weights.any(axis=0)
    centres, weights = centres[used], xp.asarray(weights[:, used].astype(np.float32))
    # Ranked from the top, since CuPy selects a low rank but sorts everything for a high one.
    rank = int(false_alarm_rate * real.shape[1])
    negated = xp.partition(-_scores(real, centres, weights, sigma), rank, axis=1)
    detected = _scores(scrambled, centres, weights, sigma) > -negated[:, rank, None]
    return to_host(detected.mean(axis=1))


def _scores(points: Any, centres: np.ndarray, weights: Any, sigma: float) -> Any:
    rows, columns = _GPU_BLOCK if current_card() else _CPU_BLOCK
    scores = arrays().zeros((len(weights), points.shape[1]), np.float32)
    for start in range(0, points.shape[1], columns):
        span = slice(start, start + columns)
        part = scores[:, span]
        for first in range(0, len(centres), rows):
            group = slice(first, first + rows)
            part += weights[:, group] @ rbf_matrix(points[:, span], centres[group], sigma)
    return scores
