"""Scoring a block of one image: by pixel, or by overlapping tiles."""

from dataclasses import dataclass

import numpy as np

from adraster.detectors.gaussian import QuadraticModel
from adraster.detectors.tile_detectors import TileRbm
from adraster.detectors.tile_features import Components, TileFeatures
from adraster.kernels.tiles import spread
from adraster.pipeline.progress import FITTING, Progress, silent

# Tiles scored together. Their features stay in the cache, in rows that do not alias there.
_RUN = 15 * 64
# A tile's score is kept in this range, so that its reciprocal is an ordinary float32.
_LEAST, _MOST = np.float32(1e-2), np.float32(1e20)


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
    # How much higher an ordinary tile scores when only this share of its pixels is valid.
    coverages: np.ndarray
    inflations: np.ndarray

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
        for start in range(0, len(scores), _RUN):
            progress(FITTING, 0.8 + 0.2 * start / len(scores))
            run = np.s_[start : start + _RUN]
            features, coverage[run] = self.features(planes, valid, corners[:, run])
            scores[run] = self.detector.score(features)

        # Whole tiles decide wherever there are any.
        weights = np.square(np.square(coverage))
        inflation = np.interp(coverage, self.coverages, self.inflations).astype(np.float32)
        taps = np.sin(np.pi * np.arange(1, size + 1) / (size + 1)).astype(np.float32)
        total, reciprocals = (
            spread(values.reshape(len(tops), -1), taps, stride, tops[0], lefts[0], *valid.shape)
            for values in (weights / inflation, weights / np.fmin(scores + _LEAST, _MOST))
        )
        with np.errstate(all="ignore"):  # an invalid pixel may have no tile at all
            return np.divide(total, reciprocals, out=total)


def partial_inflation(
    features: TileFeatures,
    detector: TileRbm | QuadraticModel,
    planes: np.ndarray,
    valid: np.ndarray,
    corners: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """TileScorer's coverages and inflations, from cutting pixels out of these ordinary tiles.

    Fewer pixels give noisier features, by a factor that depends on the ground. The worst of
    straight cuts and scattered holes is taken, so that missing pixels raise no alarm.
    """
    size, count = features.size, corners.shape[1]
    rows, cols = (
        (corner[:, None] + np.arange(size)).clip(0, length - 1)
        for corner, length in zip(corners, valid.shape, strict=True)
    )
    # The tiles, one below the other.
    index = rows.reshape(-1, 1), np.repeat(cols, size, axis=0)
    strip, own = np.ascontiguousarray(planes[:, index[0], index[1]]), valid[index]
    stacked = np.stack([np.arange(count) * size, np.zeros(count, int)])

    def scores(mask: np.ndarray) -> np.ndarray:
        return detector.score(features(strip, own & mask, stacked)[0]) + _LEAST

    area = size * size
    in_rows = np.tile(np.arange(area).reshape(size, size), (count, 1, 1))
    scattered = rng.permuted(in_rows.reshape(count, area), axis=1)
    orders = [order.reshape(own.shape) for order in (in_rows, in_rows.swapaxes(1, 2), scattered)]
    shares = np.array([0, 1 / 8, 1 / 4, 1 / 2, 5 / 8, 3 / 4, 7 / 8, 15 / 16, 63 / 64])
    kept = np.unique((shares * area).astype(int).clip(1))
    levels = [0.5, 0.9]
    whole = np.quantile(scores(own), levels)
    ratios = [
        max((np.quantile(scores(order < pixels), levels) / whole).max() for order in orders)
        for pixels in kept
    ]
    return np.append(kept / area, 1), np.maximum.accumulate([1, *ratios[::-1]])[::-1].copy()
