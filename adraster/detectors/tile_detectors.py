"""Detectors of odd tiles, on their features (d, n): the Mahalanobis distance, and the RBM.

The Mahalanobis distance takes the scene for one cloud, so anything between its kinds of ground
passes as ordinary. The RBM measures in the smaller unit of how adjacent tiles differ. In that unit
the kinds of ground lie far apart, it learns each as a mode, and its Gibbs cycles carry a tile to
the nearest one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adraster.detectors.canonical import Moments
from adraster.detectors.gaussian import QuadraticModel
from adraster.detectors.projection import Projection
from adraster.detectors.rbm import Rbm, RbmTrainer, squared_lengths
from adraster.kernels.rbm import CPU, Loops, current_loops

_ROUNDS = 3
# Features are of order 1, and one that is constant on ordinary ground must still count.
_LEAST_DEVIATION = 1e-3
_LEAST_RIDGE = 1e-3
# This share of adjacent tiles is taken to straddle two kinds of ground.
_BORDER_SHARE = 0.1
_MOST_MAGNIFICATION = 10
# Adjacent tiles differ by this many of the visible units' deviations, which keeps modes apart.
_GAIN = 1.5
# Tiles this many deviations towards the dissimilar ones still count as ordinary.
_LEAST_BOUNDARY = 1.5
_UPDATES = 700


@dataclass(frozen=True)
class OrdinaryTiles:
    """The tiles to learn from, and coordinates in which they are white."""

    features: np.ndarray
    white: Projection
    # Features for each independent tile: how far chance distorts a covariance.
    scarcity: float

    @classmethod
    def of(
        cls, features: np.ndarray, independent: float, trim: float, unlike: np.ndarray | None = None
    ) -> "OrdinaryTiles":
        """Leave out the share `trim` that is oddest, and tiles that resemble those in `unlike`.

        Tiles overlap, and are worth only `independent` separate ones.
        """
        scarcity = len(features) / min(independent, features.shape[1])
        kept = cls(features, _whitening(features, scarcity), scarcity)
        # A common kind of ground comes away from the rest only little by little.
        for _ in range(2 * _ROUNDS if unlike is not None else _ROUNDS if trim else 0):
            points = _apply(kept.white, features)
            keep = np.ones(features.shape[1], bool)
            if unlike is not None:
                direction, distance = _line_to(_apply(kept.white, unlike))
                keep = direction @ points <= max(distance / 2, _LEAST_BOUNDARY)
            distances = np.square(points).sum(axis=0)
            keep &= distances <= np.quantile(distances[keep], 1 - trim)
            kept = cls(features[:, keep], _whitening(features[:, keep], scarcity), scarcity)
        return kept

    def mahalanobis(self) -> QuadraticModel:
        return QuadraticModel(self.white, np.ones(len(self.features), np.float32))

    def magnifier(self, steps: np.ndarray) -> np.ndarray:
        """From white coordinates to those in which `steps` between adjacent tiles are white."""
        if not steps.size:
            return np.eye(len(steps))
        kept = steps = (self.white.matrix * self.white.scale) @ steps / math.sqrt(2)
        # Chance alone shrinks the least variance of a sample to this (Marchenko and Pastur).
        chance = max(1 - math.sqrt(max(self.scarcity, len(steps) / steps.shape[1])), 1e-3) ** 2
        for _ in range(_ROUNDS):
            variances, axes = np.linalg.eigh(kept @ kept.T / kept.shape[1])
            variances = np.clip(variances / chance + self.scarcity**2, _MOST_MAGNIFICATION**-2, 1)
            matrix = axes / np.sqrt(variances) @ axes.T
            lengths = np.square(matrix @ steps).sum(axis=0)
            kept = steps[:, lengths <= np.quantile(lengths, 1 - _BORDER_SHARE)]
        return matrix


def _line_to(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The direction and distance of the middle of these points."""
    middle = np.median(points, axis=1)
    distance = max(float(np.linalg.norm(middle)), 1e-9)
    return middle / distance, distance


def _whitening(features: np.ndarray, scarcity: float) -> Projection:
    """Symmetric, so that no eigenvector's arbitrary sign reaches the RBM."""
    moments = Moments.of([features])
    scale = np.where(moments.scale > 0, moments.scale, np.inf).clip(max=1 / _LEAST_DEVIATION)
    variances, axes = np.linalg.eigh(moments.covariance)
    # A constant feature has no row in the covariance; its least deviation is its unit.
    variances += (moments.scale == 0) @ axes**2 + max(_LEAST_RIDGE, scarcity**2)
    return Projection(moments.mean, scale, axes / np.sqrt(variances) @ axes.T)


def _apply(projection: Projection, features: Any, binary: bool = False, loops: Loops = CPU) -> Any:
    matrix = loops.upload(projection.matrix * projection.scale)
    centred = loops.xp.asarray(features) - loops.upload(projection.mean[:, None])
    return loops.layer(matrix, centred, None, binary)


@dataclass(frozen=True)
class TileRbm:
    visible: Projection
    rbm: Rbm
    cycles: int
    # A row along which given dissimilar tiles miss their reconstructions. Such a miss counts more.
    emphasis: np.ndarray | None = None

    def miss(self, features: Any, loops: Loops = CPU) -> Any:
        points = _apply(self.visible, features, self.rbm.binary, loops)
        points -= self.rbm.reconstruct(points, self.cycles, loops=loops)
        return points

    def score(self, features: np.ndarray) -> np.ndarray:
        with current_loops() as loops:
            miss = self.miss(features, loops)
            error = squared_lengths(miss, loops)
            if self.emphasis is not None:
                along = loops.layer(loops.upload(self.emphasis), miss, None, False)[0]
                error += loops.xp.square(loops.xp.maximum(along, 0))
            return loops.to_numpy(error)

    def emphasising(self, dissimilar: np.ndarray) -> "TileRbm":
        """Unlearning only keeps the machine from drawing a tile; this makes the miss stand out.

        The weight lets that one direction vary about as much as all the others together.
        """
        direction, _ = _line_to(self.miss(dissimilar))
        return replace(self, emphasis=direction[None] * len(direction) ** 0.25)


@dataclass(frozen=True)
class TileRbmDetector:
    training: Any = "dissimilar"
    binary: bool = False
    cycles: int = 5
    seed: int = 0

    def fit(
        self,
        ordinary: OrdinaryTiles,
        steps: np.ndarray,
        groups: Sequence[int],
        dissimilar: np.ndarray | None = None,
        progress: Callable[[float], None] = lambda done: None,
    ) -> TileRbm:
        """`steps` are differences between adjacent tiles, and `groups` as in TileFeatures."""
        # Binary units see the logistic of a coordinate, which has no room for magnified ones.
        matrix = np.eye(len(steps)) if self.binary else ordinary.magnifier(steps)
        visible = replace(ordinary.white, matrix=_GAIN * matrix @ ordinary.white.matrix)
        batch, count = 64, ordinary.features.shape[1]
        trainer = RbmTrainer(
            hidden=64,
            binary=self.binary,
            training=self.training,
            cycles=self.cycles,
            batch=batch,
            rate=0.2 if self.binary else 0.02,
            epochs=math.ceil(_UPDATES / math.ceil(count / batch)),
            anneal=True,
            seed=self.seed,
        )
        positive = _apply(visible, ordinary.features, self.binary)
        negative = dissimilar
        if dissimilar is None and self.training == "dissimilar":
            negative = spliced(ordinary.features, groups, self.seed)
        if negative is not None:
            negative = _apply(visible, negative, self.binary)
        model = TileRbm(visible, trainer.fit(positive, negative, progress), self.cycles)
        return model if dissimilar is None else model.emphasising(dissimilar)


def spliced(features: np.ndarray, groups: Sequence[int], seed: int) -> np.ndarray:
    """Tiles that the scene lacks: the colour of one, the contrast of another, a third's pattern."""
    rng = np.random.default_rng(seed)
    parts = np.split(features, np.cumsum(groups)[:-1])
    return np.vstack([part[:, rng.permutation(features.shape[1])] for part in parts])
