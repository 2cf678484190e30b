"""Scoring a block of one image: by pixel, or by overlapping tiles."""

from dataclasses import dataclass

import numpy as np

from adraster.detectors.gaussian import QuadraticModel
from adraster.detectors.tile_detectors import TileRbm
from adraster.detectors.tile_features import Components, TileFeatures
from adraster.kernels.backend import current_card
from adraster.kernels.tiles import spread
from adraster.pipeline.progress import FITTING, Progress, silent
from adraster.pipeline.tiles_partial import LEAST_SCORE, Inflation

# Tiles scored together. Their features stay in the cache, in rows that do not alias there.
_RUN = 15 * 64
# A GPU needs more at once, to repay its launches and transfers.
_GPU_RUN = 15 * _RUN
# A tile's score is capped, so that its reciprocal is an ordinary float32.
_MOST_SCORE = np.float32(1e20)
# A mean of fewer tiles strays farther, so it is lowered by up to this share.
_CAUTION = 0.25


@dataclass(frozen=True)
class PixelScorer:
    detector: QuadraticModel

    @property
    def halo(self) -> int:
        return 0

    def statistic(
        self, images: tuple[np.ndarray, ...], valid: np.ndarray, origin: tuple[int, int]
    ) -> np.ndarray:
        return self.detector.score(*images)


@dataclass(frozen=True)
class TileScorer:
    """Tiles lie half a tile apart, on a lattice that starts at the grid's corner.

    A pixel gets the harmonic mean of the tiles over it, weighted towards their middles. That mean
    is high only if all of them are, which keeps an object's outline tight.
    """

    components: Components
    features: TileFeatures
    detector: TileRbm | QuadraticModel
    inflation: Inflation

    @property
    def halo(self) -> int:
        return self.features.size - 1

    def statistic(
        self, images: tuple[np.ndarray, ...], valid: np.ndarray, origin: tuple[int, int]
    ) -> np.ndarray:
        return self.of_planes(self.components(images[0], valid), valid, origin)

    def of_planes(
        self,
        planes: np.ndarray,
        valid: np.ndarray,
        origin: tuple[int, int],
        progress: Progress = silent,
    ) -> np.ndarray:
        size, stride = self.features.size, self.features.size // 2
        tops, lefts = (
            np.arange(1 - size + (size - 1 - start) % stride, length, stride)
            for start, length in zip(origin, valid.shape, strict=True)
        )
        corners = np.reshape(np.meshgrid(tops, lefts, indexing="ij"), (2, -1))
        scores, coverage = np.empty((2, corners.shape[1]), np.float32)
        length = _GPU_RUN if current_card() else _RUN
        for start in range(0, len(scores), length):
            progress(FITTING, 0.8 + 0.2 * start / len(scores))
            run = np.s_[start : start + length]
            features, coverage[run] = self.features(planes, valid, corners[:, run])
            scores[run] = self.detector.score(features)

        # Whole tiles count most.
        weights = np.square(coverage)
        inflation = self.inflation(valid, corners, coverage, size)
        taps = _taps(size, stride)
        support, reciprocals = (
            spread(values.reshape(len(tops), -1), taps, stride, tops[0], lefts[0], *valid.shape)
            for values in (
                weights / inflation,
                weights / np.fmin(scores + LEAST_SCORE, _MOST_SCORE),
            )
        )
        with np.errstate(all="ignore"):  # an invalid pixel may have no tile at all
            return support / reciprocals * (1 - _CAUTION + _CAUTION * support)


def _taps(size: int, stride: int) -> np.ndarray:
    """A tile's weight along an axis, such that the tiles over any pixel weigh 1 together."""
    places = np.arange(size)
    taps = np.sin(np.pi * (places + 1) / (size + 1))
    return (taps / np.bincount(places % stride, taps)[places % stride]).astype(np.float32)
