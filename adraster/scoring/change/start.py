"""A first guess at a pair's ordinary ground that holds even if a third of the scene changed.

A fit to all pixels bends towards so large a change, and may never let go of it. But a change hangs
together, so some parts of the scene are free of it. As in Rousseeuw's minimum covariance
determinant, fits start from several parts, and each moves to the blocks that it explains best. The
winner divides the scene into the two parts that are easiest to predict, and has the dates of its
own part most tightly bound. It has the least

    share * errors(inside) + (1 - share) * errors(outside) + sum of ln(1 - rho^2) inside.

Either half alone is misled: the errors by a river that it can leave out, and the correlations rho
by a change that follows one land cover.

Blocks are large, so that a crop that grows all over the scene cannot be left out as a whole.
"""

import math

import numpy as np

from adraster.detectors.canonical import Canonical
from adraster.detectors.projection import select
from adraster.errors import AdrasterError
from adraster.scoring.change.evidence import difference_energy
from adraster.scoring.sample import Sample, thinned

_PIXELS, _BLOCKS, _MOST_BANDS = 10_000, 100, 16
_KEPT = 0.55
# How many blocks each start has.
_STARTS = (1, 4, 9) * 4
_STEPS, _FINALISTS = 2, 3


def calm_ground(sample: Sample, rng: np.random.Generator) -> np.ndarray:
    """The mask of the blocks, over half of the ground, that one linear fit explains best."""
    height, width = sample.valid.shape
    # The sample of a large scene is square windows, one below the other.
    side = math.isqrt(np.count_nonzero(sample.reference) // _BLOCKS) + 1 if sample.whole else width
    blocks = np.arange(height)[:, None] // side * width + np.arange(width) // side
    index = np.flatnonzero(thinned(sample.reference, _PIXELS))
    names, owners, sizes = np.unique(blocks.take(index), return_inverse=True, return_counts=True)
    if len(names) < max(_STARTS) or sizes.max() > len(index) / 4:
        return sample.reference
    before, after = (select(a[:: -(-len(a) // _MOST_BANDS)], index) for a in sample.images)

    def improved(chosen: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            pair = Canonical.of(before, after, np.flatnonzero(chosen[owners]))
            for _ in range(_STEPS):
                energy = difference_energy(pair).score(before, after)
                order = np.argsort(np.bincount(owners, np.log(1 + energy)) / sizes)
                chosen = np.zeros(len(names), bool)
                chosen[order[: 1 + np.searchsorted(sizes[order].cumsum(), _KEPT * len(index))]] = (
                    True
                )
                pair = Canonical.of(before, after, np.flatnonzero(chosen[owners]))
            rest = Canonical.of(before, after, np.flatnonzero(~chosen[owners]))
        except AdrasterError:  # flat ground
            return math.inf, np.ones(len(names), bool)
        errors = _KEPT * _errors(pair) + (1 - _KEPT) * _errors(rest)
        return errors + float(np.log(1 - pair.rho**2).sum()), chosen

    places = np.column_stack(np.divmod(names, width))
    starts = [np.ones(len(names), bool)]
    for count, middle in zip(_STARTS, rng.choice(places, len(_STARTS)), strict=True):
        starts.append(np.square(places - middle).sum(axis=1).argsort().argsort() < count)
    fits = sorted(map(improved, starts), key=lambda fit: fit[0])[:_FINALISTS]
    _, best = min((improved(chosen) for _, chosen in fits), key=lambda fit: fit[0])
    return np.isin(blocks, names[best], kind="table")


def _errors(pair: Canonical) -> float:
    """ln det(x | y) + ln det(y | x) = ln det(x) + ln det(y) + 2 sum of ln(1 - rho^2)."""
    moments, split = pair.moments, pair.before_bands
    scales = np.where(moments.scale > 0, moments.scale, 1)
    covariance = moments.covariance + 1e-9 * np.eye(len(scales))
    own = (np.linalg.slogdet(covariance[part, part])[1] for part in (np.s_[:split], np.s_[split:]))
    return float(sum(own) - 2 * np.log(scales).sum() + 2 * np.log(1 - pair.rho**2).sum())
