"""Tolerance of misregistration: each pixel meets the later pixel that its neighbourhood matches.

Letting every pixel pick its own best partner would also explain away small changes, and would
run the detector once for each offset. A neighbourhood's choice does neither.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from adraster.detectors.canonical import Canonical
from adraster.detectors.projection import Projection
from adraster.kernels.filters import blur

_PAIRS = 3
_SIGMA, _RADIUS = 5.0, 10


@dataclass(frozen=True)
class Aligner:
    """The leading canonical coordinates of each date, scaled to differ by about 1 in all."""

    shift: int
    before: Projection
    after: Projection

    @classmethod
    def of(cls, pair: Canonical, shift: int) -> "Aligner":
        rho, moments = pair.rho[:_PAIRS], pair.moments
        weights = (rho / np.sqrt((rho**2 * np.maximum(2 - 2 * rho, 1e-3)).sum() + 1e-9))[:, None]
        dates = (pair.u, np.s_[: pair.before_bands]), (pair.v, np.s_[pair.before_bands :])
        before, after = (
            Projection(moments.mean[bands], moments.scale[bands], weights * rows[: len(rho), bands])
            for rows, bands in dates
        )
        return cls(shift, before, after)

    def __call__(self, before: np.ndarray, after: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """The later image, moved onto the earlier one place by place."""
        (height, width), shift = valid.shape, self.shift
        u = np.where(valid, self.before(before), 0)
        v = np.pad(np.where(valid, self.after(after), 0), [(0, 0), (shift, shift), (shift, shift)])
        has_partner = np.pad(valid, shift)
        least = np.full(valid.shape, np.inf, np.float32)
        moves = np.zeros(valid.shape, np.intp)
        offsets = product(range(-shift, shift + 1), repeat=2)
        for down, right in sorted(offsets, key=lambda offset: math.hypot(*offset)):
            top, left = shift + down, shift + right
            there = np.s_[..., top : top + height, left : left + width]
            both = valid & has_partner[there]
            mismatch = blur(np.log(1 + np.square(u - v[there]).sum(axis=0)) * both, _SIGMA, _RADIUS)
            if not both.all():
                mismatch /= np.maximum(1 - blur(~both, _SIGMA, _RADIUS), np.float32(1e-6))
            better = both & (mismatch < least)
            np.copyto(least, mismatch, where=better)
            np.copyto(moves, down * width + right, where=better)
        sources = moves.ravel() + np.arange(moves.size)
        return after.reshape(len(after), -1).take(sources, axis=1).reshape(after.shape)


def alignment_halo(shift: int) -> int:
    return shift + _RADIUS if shift else 0
