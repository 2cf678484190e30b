"""Tolerance of misregistration: each pixel meets the later pixel that its neighbourhood matches.

Letting every pixel pick its own best partner would also explain away small changes, and would
run the detector once for each offset. A neighbourhood's choice does neither.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from adraster.detectors.canonical import Canonical
from adraster.detectors.projection import Projection
from adraster.kernels.filters import local_mean

_PAIRS = 3
_SIGMA, _RADIUS = 5.0, 10
# Where the ground changed, no offset fits, and the best of them would only hide the change. So a
# place leaves the scene's usual offset only for one that cuts the mismatch to this share.
_CLEARLY_BETTER = 0.8

Offset = tuple[int, int]


@dataclass(frozen=True)
class Aligner:
    """`before` and `after` give leading canonical coordinates, which differ by about 1 in all."""

    shift: int
    before: Projection
    after: Projection
    usual: Offset = (0, 0)

    @classmethod
    def fit(
        cls, pair: Canonical, shift: int, before: np.ndarray, after: np.ndarray, valid: np.ndarray
    ) -> "Aligner":
        rho, moments = pair.rho[:_PAIRS], pair.moments
        weights = (rho / np.sqrt((rho**2 * np.maximum(2 - 2 * rho, 1e-3)).sum() + 1e-9))[:, None]
        dates = (pair.u, np.s_[: pair.before_bands]), (pair.v, np.s_[pair.before_bands :])
        u, v = (
            Projection(moments.mean[bands], moments.scale[bands], weights * rows[: len(rho), bands])
            for rows, bands in dates
        )
        aligner = cls(shift, u, v)
        means = {
            offset: mismatch.sum() / np.count_nonzero(both)
            for offset, mismatch, both in aligner._mismatches(before, after, valid)
            if both.any()
        }
        return replace(aligner, usual=min(means, key=means.__getitem__))

    def __call__(self, before: np.ndarray, after: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """The later image, moved onto the earlier one place by place."""
        least = np.full(valid.shape, np.inf, np.float32)
        moves = np.zeros(valid.shape, np.intp)
        for (down, right), mismatch, both in self._mismatches(before, after, valid):
            mismatch = local_mean(mismatch, None if both.all() else ~both, _SIGMA, _RADIUS)
            if (down, right) == self.usual:
                mismatch *= np.float32(_CLEARLY_BETTER)
            better = both & (mismatch < least)
            np.copyto(least, mismatch, where=better)
            np.copyto(moves, down * valid.shape[1] + right, where=better)
        sources = moves.ravel() + np.arange(moves.size)
        return after.reshape(len(after), -1).take(sources, axis=1).reshape(after.shape)

    def _mismatches(
        self, before: np.ndarray, after: np.ndarray, valid: np.ndarray
    ) -> Iterator[tuple[Offset, np.ndarray, np.ndarray]]:
        """Each offset, nearest first, with every pixel's mismatch and where both are valid."""
        (height, width), shift = valid.shape, self.shift
        u = np.where(valid, self.before(before), 0)
        v = np.pad(np.where(valid, self.after(after), 0), [(0, 0), (shift, shift), (shift, shift)])
        has_partner = np.pad(valid, shift)
        offsets = product(range(-shift, shift + 1), repeat=2)
        for down, right in sorted(offsets, key=lambda offset: math.hypot(*offset)):
            top, left = shift + down, shift + right
            there = np.s_[..., top : top + height, left : left + width]
            both = valid & has_partner[there]
            yield (down, right), np.log(1 + np.square(u - v[there]).sum(axis=0)) * both, both


def alignment_halo(shift: int) -> int:
    return shift + _RADIUS if shift else 0
