"""Scoring a block of one image by overlapping tiles."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from adraster.detectors.gaussian import QuadraticModel
from adraster.detectors.tile_detectors import TileRbm
from adraster.detectors.tile_features import Components, TileFeatures
from adraster.kernels.current import current_card
from adraster.kernels.tiles import spread
from adraster.scoring.bands import softened
from adraster.scoring.stages import Block
from adraster.scoring.tiles.cut_tiles import LEAST_SCORE, Inflation

# Tiles scored together. Their features stay in the cache, in rows that do not alias there.
_RUN = 15 * 64
# A GPU needs more at once, to repay its launches and transfers.
_GPU_RUN = 15 * _RUN


@dataclass(frozen=True)
class ComponentPlanes:
    """Replaces the image by its leading principal components."""

    components: Components
    halo: ClassVar[int] = 0

    def __call__(self, block: Block) -> Block:
        return replace(block, images=(self.components(block.images[0], block.valid),))


@dataclass(frozen=True)
class Softened:
    """Draws far values in.

    One glint would otherwise make all the tiles over it the oddest of the scene.
    """

    knee: float = 2.0
    halo: ClassVar[int] = 0

    def __call__(self, block: Block) -> Block:
        return replace(block, images=(self.of(block.images[0]),))

    def of(self, planes: np.ndarray) -> np.ndarray:
        return softened(planes, self.knee)


@dataclass(frozen=True)
class TileLattice:
    """Scores tiles that lie `stride` apart, on a lattice that starts at the grid's corner.

    A pixel gets the harmonic mean of the tiles over it, weighted towards their middles. That mean
    is high only if all of them are, which keeps an object's outline tight.
    """

    features: TileFeatures
    detector: TileRbm | QuadraticModel
    inflation: Inflation
    stride: int
    # A tile's weight along an axis.
    taps: tuple[float, ...]
    least_score: float = LEAST_SCORE
    # A tile's score is capped, so that its reciprocal is an ordinary float32.
    most_score: float = 1e20
    # A mean of fewer tiles strays farther, so it is lowered by up to this share.
    caution: float = 0.25

    @classmethod
    def of(
        cls, features: TileFeatures, detector: TileRbm | QuadraticModel, inflation: Inflation
    ) -> "TileLattice":
        size, stride = features.size, features.size // 2
        places = np.arange(size)
        taps = np.sin(np.pi * (places + 1) / (size + 1))
        # The tiles over any pixel weigh 1 together.
        taps /= np.bincount(places % stride, taps)[places % stride]
        return cls(features, detector, inflation, stride, tuple(taps.tolist()))

    @property
    def halo(self) -> int:
        return self.features.size - 1

    def __call__(
        self, block: Block, progress: Callable[[float], None] = lambda done: None
    ) -> Block:
        (planes,), valid, origin = block.images, np.ascontiguousarray(block.valid), block.origin
        size, stride, taps = self.features.size, self.stride, np.array(self.taps, np.float32)
        tops, lefts = (
            np.arange(1 - size + (size - 1 - start) % stride, length, stride)
            for start, length in zip(origin, valid.shape, strict=True)
        )
        corners = np.reshape(np.meshgrid(tops, lefts, indexing="ij"), (2, -1))
        scores, coverage = np.empty((2, corners.shape[1]), np.float32)
        length = _GPU_RUN if current_card() else _RUN
        for start in range(0, len(scores), length):
            progress(start / len(scores))
            run = np.s_[start : start + length]
            features, coverage[run] = self.features(planes, valid, corners[:, run])
            scores[run] = self.detector.score(features)

        # Whole tiles count most.
        weights = np.square(coverage)
        inflation = self.inflation(valid, corners, coverage, size)
        support, reciprocals = (
            spread(values.reshape(len(tops), -1), taps, stride, tops[0], lefts[0], *valid.shape)
            for values in (
                weights / inflation,
                weights / np.fmin(scores + self.least_score, self.most_score),
            )
        )
        with np.errstate(all="ignore"):  # an invalid pixel may have no tile at all
            return block.with_planes(
                *block.planes, support / reciprocals * (1 - self.caution + self.caution * support)
            )
