"""The offset between two dates in one window.

A season changes every colour, and may turn a contrast around, but it leaves edges where they are.
So each date is reduced to a few white planes of fine detail, u and v. The match at an offset s is

    R(s) = sum over i, j of corr(u_i(p), v_j(p + s))^2,

the summed squares of their canonical correlations. No linear mixing of either date's planes alters
it. FFTs give the best whole s, and Lucas and Kanade's iteration the fraction.
"""

from dataclasses import dataclass

import numpy as np

from adraster.detectors.projection import select
from adraster.kernels.displace import CELL, REACH, displace
from adraster.kernels.filters import blur

_MOST_BANDS = 16
_PLANES = 3
# Detail lies between these blurs. The finest is aliased, and coarse shapes are the season's.
_FINE, _COARSE = (0.6, 2), (1.5, 4)
# A match is this many times as strong as the best one elsewhere.
_CLEAR_LEAD = 3.0
# Unrelated windows, and radar against optical, correlate less than this.
_LEAST_CORRELATION = 0.3
_LEAST_PIXELS = 500


@dataclass(frozen=True)
class Match:
    # Rows and columns from a point of the earlier image to the same ground in the later one.
    offset: np.ndarray
    # The standard error in the least certain direction.
    error: float


def match(before: np.ndarray, after: np.ndarray, valid: np.ndarray, reach: int) -> Match | None:
    """The offset of up to `reach` pixels, or None if none stands out."""
    if np.count_nonzero(valid) < _LEAST_PIXELS:
        return None
    u, v = _detail(before, valid), _detail(after, valid)
    whole = _best_whole_offset(u, v, valid, reach) if len(u) and len(v) else None
    return None if whole is None else _refined(u, v, valid, whole)


def _detail(image: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """White planes that are 0 where the image is invalid."""
    bands = image[:: -(-len(image) // _MOST_BANDS)]
    index = np.flatnonzero(valid)
    ordered = np.sort(select(bands, index[:: len(index) // _LEAST_PIXELS | 1]), axis=1).astype(
        float
    )
    low, middle, high = (ordered[:, int(share * ordered.shape[1])] for share in (0.1, 0.5, 0.9))
    fine, coarse = (
        1 / (blur(valid, sigma, radius) + np.float32(1e-9)) * valid
        for sigma, radius in (_FINE, _COARSE)
    )
    planes = []
    for n in np.flatnonzero(high > low):
        with np.errstate(all="ignore"):
            band = ((bands[n] - middle[n]) / (high[n] - low[n])).astype(np.float32)
            # Glints and bright radar targets must not outvote the rest of the window.
            band = np.where(valid, band / np.sqrt(1 + np.abs(band)), np.float32(0))
        planes.append(blur(band, *_FINE) * fine - blur(band, *_COARSE) * coarse)
    if not planes:
        return np.empty((0, *valid.shape), np.float32)
    detail = np.array(planes)
    # Nor must a cloud's edge.
    energy = blur(np.square(detail).sum(axis=0), 3, 6)
    detail /= np.sqrt(energy + np.median(energy.take(index[::7])) + np.float32(1e-12))
    flat = detail.reshape(len(detail), -1)
    variances, axes = np.linalg.eigh(flat @ flat.T / np.float32(len(index)))
    kept = np.flatnonzero(variances > 1e-3 * variances[-1])[-_PLANES:]
    return np.tensordot((axes[:, kept] / np.sqrt(variances[kept])).T, detail, 1)


def _best_whole_offset(
    u: np.ndarray, v: np.ndarray, valid: np.ndarray, reach: int
) -> np.ndarray | None:
    reaches = [min(reach, length // 3) for length in valid.shape]
    padded = [
        -(-(length + far) // 32) * 32 for length, far in zip(valid.shape, reaches, strict=True)
    ]
    offsets = np.ix_(*(np.arange(-far, far + 1) for far in reaches))
    first, second, mask = (np.fft.rfft2(a, padded) for a in (u, v, valid.astype(np.float32)))
    products = np.fft.irfft2(first.conj()[:, None] * second, padded)[:, :, offsets[0], offsets[1]]
    shared = np.fft.irfft2(mask.conj() * mask, padded)[offsets]
    # Times the shared pixels, so that chance is as high at every offset.
    strength = np.square(products).sum(axis=(0, 1)) / np.maximum(shared, _LEAST_PIXELS)
    peak = np.array(np.unravel_index(strength.argmax(), strength.shape))
    best = strength.max()
    # The detail's own ringing reaches this far.
    strength[tuple(slice(max(at - 3, 0), at + 4) for at in peak)] = 0
    return peak - reaches if best > _CLEAR_LEAD * strength.max() else None


def _refined(u: np.ndarray, v: np.ndarray, valid: np.ndarray, whole: np.ndarray) -> Match | None:
    """Newton's steps towards the peak of sum w corr(a, b), over the canonical pairs (a, b).

    The slope is (a grad b - b grad a) / 2 and the curvature grad a . grad b, in which neither
    date's noise has a part. A pair's weight is w = rho / (1 - rho^2).
    """
    margin = int(np.abs(whole).max()) + REACH + 2
    v, has_data = np.pad(v, [(0, 0), (margin,) * 2, (margin,) * 2]), np.pad(valid, margin)
    cells = np.ones([2, *(-(-length // CELL) for length in valid.shape)])
    # Detail beside missing pixels is distorted.
    there = has_data[
        *(slice(margin + by, margin + by + n) for by, n in zip(whole, valid.shape, strict=True))
    ]
    both = blur(valid & there, 2, 2) > 0.999
    if (count := np.count_nonzero(both)) < _LEAST_PIXELS:
        return None
    first, offset = _with_slopes(u) * both.ravel(), whole.astype(float)
    for _ in range(8):
        moved, _ = displace(
            v, has_data, cells * offset[:, None, None], (margin, margin), valid.shape
        )
        moments = (first @ _with_slopes(moved).T / count).reshape(3, len(u), 3, len(v))
        left, rho, right = np.linalg.svd(moments[0, :, 0], full_matrices=False)
        rho = np.minimum(rho, 0.995)
        weighted = np.einsum("ik,aibj,kj,k->ab", left, moments, right, rho / (1 - rho**2))
        curvature = (weighted[1:, 1:] + weighted[1:, 1:].T) / 2
        if rho[0] < _LEAST_CORRELATION / 2 or np.linalg.eigvalsh(curvature)[0] <= 0:
            return None
        # Central differences understate a slope, and so overstate the step.
        step = 0.8 * np.linalg.solve(curvature, (weighted[0, 1:] - weighted[1:, 0]) / 2)
        offset += step
        if np.abs(offset - whole).max() > 1.4:
            return None
        if np.abs(step).max() < 0.03:
            break
    # Detail is correlated over about ten pixels.
    error = np.sqrt(10 / count / np.linalg.eigvalsh(curvature)[0])
    return Match(offset, float(error)) if rho[0] >= _LEAST_CORRELATION else None


def _with_slopes(planes: np.ndarray) -> np.ndarray:
    """The planes, then their slopes down and across, a row each."""
    return np.reshape([planes, *np.gradient(planes, axis=(1, 2))], (3 * len(planes), -1))
