"""Tiles that an edge or nodata cuts.

Fewer pixels give noisier features, and so higher scores. How much higher depends on the ground and
on the shape of the cut, so it is measured by cutting ordinary tiles.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from adraster.detectors.tile_features import TileFeatures
from adraster.kernels.tiles import outlines

# Added to each tile's score, which is 0 on flat ground, before anything is divided by it.
LEAST_SCORE = 0.01
_CUT_PIXELS = 1 << 15
_COVERAGES = np.array([0, 1 / 8, 1 / 4, 1 / 2, 5 / 8, 3 / 4, 7 / 8, 15 / 16, 63 / 64])
_QUANTILES = 0.5, 0.9, 0.99


@dataclass(frozen=True)
class Inflation:
    """How many times higher an ordinary tile scores when only a share of it is valid."""

    coverages: np.ndarray
    # A row each for a cut along the grid, any other cut, and scattered holes.
    factors: np.ndarray

    @classmethod
    def of(
        cls,
        features: TileFeatures,
        score: Callable[[np.ndarray], np.ndarray],
        planes: np.ndarray,
        valid: np.ndarray,
        corners: np.ndarray,
        rng: np.random.Generator,
    ) -> "Inflation":
        """Measure it on some of the ordinary tiles at `corners`."""
        size, area = features.size, features.size**2
        corners = rng.permutation(corners, axis=1)[:, : max(64, _CUT_PIXELS // area)]
        count = corners.shape[1]
        rows, cols = (
            (corner[:, None] + np.arange(size)).clip(0, length - 1)
            for corner, length in zip(corners, valid.shape, strict=True)
        )
        # The tiles, one below the other.
        rows, cols = rows.reshape(-1, 1), np.repeat(cols, size, axis=0)
        strip, own = np.ascontiguousarray(planes[:, rows, cols]), valid[rows, cols]
        stacked = np.stack([np.arange(count) * size, np.zeros(count, int)])

        def levels(mask: np.ndarray) -> np.ndarray:
            tiles = features(strip, own & mask.reshape(own.shape), stacked)[0]
            return np.quantile(score(tiles) + LEAST_SCORE, _QUANTILES)

        # Each order ranks a tile's pixels from the last to go missing to the first.
        down, right = np.indices((size, size))
        cuts = [down, right]
        for across in (right, size - 1 - right):
            cuts += [np.minimum(down, across), np.maximum(down, across), down + across]
        orders = [np.tile(cut.argsort(None, "stable").argsort(), (count, 1)) for cut in cuts]
        orders.append(rng.permuted(orders[0], axis=1))
        kept, whole = np.unique((_COVERAGES * area).astype(int).clip(1)), levels(own)
        ratios = [[1, *((levels(order < n) / whole).max() for n in kept[::-1])] for order in orders]
        # No tile is trusted more for having fewer pixels or a rougher cut.
        factors = np.maximum.accumulate(np.maximum.accumulate(ratios, axis=1), axis=0)
        return cls(np.append(kept / area, 1), factors[[1, -2, -1], ::-1].copy())

    def __call__(
        self, valid: np.ndarray, corners: np.ndarray, coverage: np.ndarray, size: int
    ) -> np.ndarray:
        """The factor of each of these tiles."""
        (cut,) = np.nonzero((coverage > 0) & (coverage < 1))
        tops, lefts = np.ascontiguousarray(corners[:, cut])
        outline, share = (
            outlines(np.require(valid, None, ["C", "W"]), tops, lefts, size),
            coverage[cut],
        )
        # An outline longer than the pixels on either side of it goes round specks.
        count = np.rint(share * size**2)
        specks = outline > np.minimum(count, size**2 - count).clip(max=2 * size)
        shape = np.where(specks, 2, (outline != size) | (count % size != 0))
        inflation = np.ones_like(coverage)
        inflation[cut] = np.choose(
            shape, [np.interp(share, self.coverages, f) for f in self.factors]
        )
        return inflation
