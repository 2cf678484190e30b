"""Learning from marked events how far the others stand out for this analyst.

As for a pair, a kernel machine corrects the odds, which here are those of a whole event. It judges
by what the ground was expected to look like, and by the way that it turned.
"""

import numpy as np

from adraster.detectors.budget_svm import solve_logistic
from adraster.detectors.machine import KernelMachine

_LAMBDA, _SHARPNESS, _CENTRES = 0.01, 2.0, 96
# How many of the points are marked yes, marked no, and unmarked.
_YES, _NO, _REST = 512, 512, 384
# The cosine above which an unmarked event turned as a yes did.
_SAME_WAY = 0.8


def corrections(
    expected: np.ndarray, surprises: np.ndarray, odds: np.ndarray, yes: np.ndarray, no: np.ndarray
) -> np.ndarray:
    """What to add to each event's log-odds. The first two are (bands, events)."""
    if not (yes | no).any():
        return np.zeros(len(odds))
    looks = expected - np.median(expected, axis=1, keepdims=True)
    looks = np.tanh(looks / np.maximum(2 * looks.std(axis=1, keepdims=True), 1e-30))
    ways = surprises / np.maximum(np.linalg.norm(surprises, axis=0), 1e-30)
    points = np.vstack([looks / len(looks) ** 0.5, ways]).astype(np.float32)
    # Beside a yes, what is like no yes loses ground. Beside only noes, it keeps its own.
    rest = ~(yes | no) & (yes.any() | (odds > 0))
    rest &= ~(ways[:, yes].T @ ways > _SAME_WAY).any(axis=0)
    groups = (yes, _YES, 1), (no, _NO, -1), (rest, _REST, -1 if yes.any() else 1)
    rng = np.random.default_rng(0)
    drawn = [
        (event, label)
        for mask, count, label in groups
        if mask.any()
        for event in rng.choice(np.flatnonzero(mask), count)
    ]
    index, labels = rng.permutation(drawn).T
    centres, sigma = np.unique(points[:, index[:_CENTRES]].T, axis=0), _SHARPNESS**0.5
    priors = odds[index].clip(-2, 2).astype(np.float32)
    weights = solve_logistic(
        points[:, index], labels.astype(np.float32), centres, sigma, _LAMBDA, priors
    )
    return KernelMachine(centres, weights, sigma).decision(points)
