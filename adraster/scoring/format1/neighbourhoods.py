"""Format 1's --shift: each pixel meets the later pixel that its neighbourhood matches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from adraster.detectors.projection import Projection, select
from adraster.kernels.filters import blur
from adraster.kernels.pixels import sum_squares
from adraster.scoring.stages import Block

Offset = tuple[int, int]


@dataclass(frozen=True)
class NeighbourhoodMatcher:
    """`before` and `after` give leading canonical coordinates, which differ by about 1 in all."""

    shift: int
    before: Projection
    after: Projection
    usual: Offset
    # Of the Gaussian neighbourhood.
    sigma: float
    radius: int
    # Where the ground changed, no offset fits, and the best of them would only hide the change. So
    # a place leaves the scene's usual offset only for one that cuts the mismatch to this share.
    clearly_better: float

    @property
    def halo(self) -> int:
        return self.shift + self.radius

    def __call__(self, block: Block) -> Block:
        """The pair, with the later image moved onto the earlier one place by place."""
        (before, after), valid = block.images, block.valid
        has_data = np.pad(valid, self.shift)
        least = np.full(valid.shape, np.inf, np.float32)
        steps, looks_back = np.zeros(valid.shape, np.int32), np.zeros(valid.shape, bool)
        for (down, right), mismatch, ahead in self._mismatches(before, after, valid):
            # Beyond the block counts as missing too, as it does around a scene.
            mismatch = blur(mismatch, self.sigma, self.radius)
            mismatch /= np.maximum(blur(ahead, self.sigma, self.radius), np.float32(1e-6))
            if (down, right) == self.usual:
                mismatch *= np.float32(self.clearly_better)
            # At an edge the partner is missing, and the later pixel looks back for its own.
            behind = valid & ~ahead & has_data[self._moved(valid.shape, -down, -right)]
            better = (ahead | behind) & (mismatch < least)
            np.copyto(least, mismatch, where=better)
            np.copyto(steps, down * valid.shape[1] + right, where=better)
            looks_back = looks_back & ~better | behind & better
        here = np.arange(valid.size).reshape(valid.shape)
        if looks_back.any():
            before = select(before, here - steps * looks_back)
        return replace(block, images=(before, select(after, here + steps * ~looks_back)))

    def _moved(self, shape: tuple[int, ...], down: int, right: int) -> tuple[Any, slice, slice]:
        """Where an offset leads in an array that is padded by the shift."""
        top, left = self.shift + down, self.shift + right
        return ..., slice(top, top + shape[0]), slice(left, left + shape[1])

    def _mismatches(
        self, before: np.ndarray, after: np.ndarray, valid: np.ndarray
    ) -> Iterator[tuple[Offset, np.ndarray, np.ndarray]]:
        """Each offset, nearest first, with every pixel's mismatch and where both are valid."""
        shift = self.shift
        u = np.where(valid, self.before(before), 0)
        v = np.pad(np.where(valid, self.after(after), 0), [(0, 0), (shift, shift), (shift, shift)])
        has_partner, ones = np.pad(valid, shift), np.ones((1, len(u)), np.float32)
        offsets = product(range(-shift, shift + 1), repeat=2)
        for down, right in sorted(offsets, key=lambda offset: math.hypot(*offset)):
            there = self._moved(valid.shape, down, right)
            both = valid & has_partner[there]
            squares = sum_squares((u - v[there]).reshape(len(u), -1), ones).reshape(valid.shape)
            yield (down, right), np.log(1 + squares) * both, both
