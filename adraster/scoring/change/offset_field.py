"""One smooth field of offsets from the matches of many windows.

The candidates are a constant, then local linear regressions with ever narrower bell-shaped weights.
Each is judged by how well it predicts a window that it has not seen, and the smoothest one that
does about as well as the best is taken.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adraster.scoring.change.matching import Match

# In pixels. An offset that is smaller everywhere costs less than correcting it would.
NEGLIGIBLE = 0.15
_NODES = 33
# The weights' width as a share of the scene, or None for a constant.
_WIDTHS = (None, 4.0, 0.4, 0.2, 0.1, 0.06, 0.035)
_LEAST_FOR_A_SLOPE = 5
# No match is trusted beyond this, in pixels, whatever its standard error.
_LEAST_ERROR = 0.03


@dataclass(frozen=True)
class OffsetField:
    # (2, rows, columns) of offsets, evenly spread from corner to corner of the scene.
    nodes: np.ndarray
    # By how many pixels it misses an unseen window.
    error: float

    @property
    def varies(self) -> bool:
        return self.nodes[0].size > 1

    @property
    def largest(self) -> float:
        """In pixels, leaving out the corners, which no window may speak for."""
        return float(np.quantile(np.hypot(*self.nodes), 0.95))

    @property
    def negligible(self) -> bool:
        """Whether the dates line up about as well as can be told."""
        return self.largest < NEGLIGIBLE + self.error < 3 * NEGLIGIBLE

    @property
    def certain(self) -> bool:
        """Whether correcting would clearly leave less of an offset than there is.

        A field that bends can follow chance, as between radar and optical images.
        """
        typical = np.sqrt(np.square(self.nodes).sum(axis=0).mean())
        return bool(typical > (3 if self.varies else 2) * self.error)


def fit_offsets(
    places: np.ndarray, matches: Sequence[Match], shape: tuple[int, int], side: int
) -> OffsetField:
    """`places` (n, 2) are the middles of the matched windows of `side` pixels."""
    offsets = np.array([match.offset for match in matches])
    weights = 1 / (np.array([match.error for match in matches]) ** 2 + _LEAST_ERROR**2)
    points = places / max(shape)
    widths = _WIDTHS if len(points) >= _LEAST_FOR_A_SLOPE else _WIDTHS[:1]
    if len(points) == 1:
        return OffsetField(offsets.reshape(2, 1, 1), matches[0].error)
    # A window that overlaps much of another shares its errors, and has next to no say about it.
    overlaps = np.clip(1 - np.abs(places[:, None] - places) / side, 0, 1).prod(axis=2)
    others = np.where(overlaps > 0.25, 1e-4, 1) - 1e-4 * np.eye(len(points))
    trials = [_trial(points, offsets, weights, others, width) for width in widths]
    best = min(error for error, _ in trials)
    chosen = next(n for n, (error, _) in enumerate(trials) if error <= 1.25 * best + _LEAST_ERROR)
    (error, weights), width = trials[chosen], widths[chosen]
    if width is None:
        return OffsetField(np.average(offsets, 0, weights).reshape(2, 1, 1), error)
    axes = (np.linspace(0, length / max(shape), _NODES) for length in shape)
    nodes = np.reshape(np.meshgrid(*axes, indexing="ij"), (2, -1)).T
    values = _predicted(nodes, points, offsets, weights[None], width)
    return OffsetField(values.T.reshape(2, _NODES, _NODES), error)


def _trial(
    points: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    others: np.ndarray,
    width: float | None,
) -> tuple[float, np.ndarray]:
    """The typical miss of a window that is left out, and weights that mute the false matches."""
    misses = np.hypot(*(offsets - np.median(offsets, axis=0)).T)
    for _ in range(3):
        trusted = weights / (1 + (misses / (4 * np.median(misses) + _LEAST_ERROR)) ** 4)
        misses = np.hypot(
            *(offsets - _predicted(points, points, offsets, trusted * others, width)).T
        )
    return float(np.quantile(misses, 0.7)), trusted


def _predicted(
    at: np.ndarray,
    points: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    width: float | None,
) -> np.ndarray:
    """`weights` has a row for each of the points `at`, or one for all."""
    if width is None:
        return weights @ offsets / weights.sum(axis=1, keepdims=True)
    steps = points - at[:, None]
    # A heavy tail lets distant windows speak for a gap, as over a sea.
    weights = weights / (1 + np.square(steps).sum(axis=2) / (3 * width**2)) ** 4
    weights /= weights.sum(axis=1, keepdims=True)
    design = np.concatenate([np.ones((*weights.shape, 1)), steps], axis=2)
    weighted = (design * weights[..., None]).transpose(0, 2, 1)
    # A slight ridge flattens a slope that the windows cannot tell, as when they lie in a line.
    ridge = np.diag([0, 1, 1]) * (0.05 * min(width, 0.4)) ** 2
    return np.linalg.solve(weighted @ design + ridge, weighted @ offsets)[:, 0]
