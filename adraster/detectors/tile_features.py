"""What a detector sees of a tile: its colour, its contrast and its pattern.

Bands become white principal components. Colour and contrast are each component's mean and standard
deviation in the tile. Pattern is the variogram of the first components: how much two pixels differ
at each offset, relative to the contrast. Unlike the pixels themselves, it stays the same when a
texture slides under the tile, so each kind of ground is one cluster, and tiles can be far apart.
"""

from dataclasses import dataclass, replace

import numpy as np

from adraster.detectors.canonical import Moments
from adraster.detectors.projection import Projection, select
from adraster.kernels.pixels import sum_squares
from adraster.kernels.tiles import tile_moments

# All offsets up to this length count; each doubling beyond it adds a ring twice as coarse.
_DENSE_REACH = 4
# In a smaller tile, a pattern divided by its contrast is mostly chance.
_LEAST_RELATIVE_SIZE = 5
# Variance below this share of the usual one counts as flat ground, not as a faint pattern.
_FLAT_SHARE, _LEAST_VARIANCE = 0.01, 1e-6


@dataclass(frozen=True)
class Components:
    """Turns an image (bands, h, w) into a few float32 planes that are 0 where it is invalid."""

    projection: Projection
    # Further components are mostly noise, and are pooled into one plane.
    kept: int = 8

    @classmethod
    def of(cls, moments: Moments, image: np.ndarray, ordinary: np.ndarray) -> "Components":
        rows = moments.whitener()
        # An eigenvector's sign is arbitrary. The skew fixes it, whatever the bands' gains.
        points = moments.projection(rows)(select(image, ordinary[:: 1 + len(ordinary) // 10_000]))
        signs = np.where((points * points * points).sum(axis=1) < 0, -1, 1)
        return cls(moments.projection(rows * signs[:, None]))

    def __call__(self, image: np.ndarray, valid: np.ndarray) -> np.ndarray:
        planes = self.projection.map(self._pooled, [image])
        if not valid.all():
            np.copyto(planes, 0, where=~valid)
        return planes

    def _pooled(self, points: np.ndarray) -> np.ndarray:
        if len(points) <= self.kept + 1:
            return points
        rest = points[self.kept :]
        weights = np.full((1, len(rest)), 1 / len(rest), np.float32)
        return np.vstack([points[: self.kept], np.sqrt(sum_squares(rest, weights))])


@dataclass(frozen=True)
class TileFeatures:
    size: int
    lags: np.ndarray
    # For each plane, the variance of a flat tile.
    floor: np.ndarray
    # Whether a pattern is divided by its tile's contrast.
    relative: bool
    # How many of the first planes have a pattern.
    patterned: int = 3

    @classmethod
    def of(
        cls, planes: np.ndarray, valid: np.ndarray, corners: np.ndarray, size: int
    ) -> "TileFeatures":
        """The features for ground like that in the tiles at these corners."""
        features = cls(size, _lags(size // 2), np.zeros(0), size >= _LEAST_RELATIVE_SIZE)
        variance = tile_moments(planes, valid, corners, size, features.lags, 0)[2]
        floor = np.maximum(_FLAT_SHARE * np.median(variance, axis=1), _LEAST_VARIANCE)
        return replace(features, floor=floor[:, None].astype(np.float32))

    @property
    def groups(self) -> list[int]:
        """How many features are of colour, of contrast and of each plane's pattern."""
        depth = len(self.floor)
        return [depth, depth, *[len(self.lags)] * min(depth, self.patterned)]

    def __call__(
        self, planes: np.ndarray, valid: np.ndarray, corners: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Features (d, n) of the tiles at `corners` (2, n), and their shares of valid pixels."""
        patterned = min(len(planes), self.patterned)
        coverage, mean, variance, variogram = tile_moments(
            planes, valid, corners, self.size, self.lags, patterned
        )
        variance += self.floor
        variogram += self.floor[:patterned, None]
        if self.relative:
            variogram /= variance[:patterned, None]
        features = np.vstack([mean, variance, *variogram])
        np.sqrt(features[len(mean) :], out=features[len(mean) :])
        return features, coverage


def coverage_of(valid: np.ndarray, corners: np.ndarray, size: int) -> np.ndarray:
    """The share of valid pixels in each of the tiles at these corners."""
    return tile_moments(np.zeros((0, 1, 1), np.float32), valid, corners, size, _lags(1), 0)[0]


def _lags(reach: int) -> np.ndarray:
    def disc(radius: int) -> list[tuple[int, int]]:
        square = [(i, j) for i in range(radius + 1) for j in range(-radius, radius + 1)]
        return [
            (i, j) for i, j in square if (i, j) > (0, 0) and i * i + j * j <= radius**2 + radius
        ]

    lags = disc(min(reach, _DENSE_REACH))
    ring = [lag for lag in disc(_DENSE_REACH) if lag not in disc(_DENSE_REACH // 2)]
    for step in (2**n for n in range(1, reach.bit_length())):
        lags += [(i * step, j * step) for i, j in ring if max(i, abs(j)) * step <= reach]
    return np.array(lags, np.intp)
