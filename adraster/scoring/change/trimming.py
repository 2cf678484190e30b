"""Finding the ordinary ground of a pair, so that real changes stay out of the fit.

Suspicion is averaged over neighbourhoods. That removes real changes, which hang together, and
keeps the scattered tails of the noise, which a detector has to know. A small SVM has the main
say: a linear test alone would throw out every rare land cover that turns with the season in its
own way, and an unchanged town among fields would then top the map.
"""

from collections.abc import Callable

import numpy as np

from adraster.detectors.canonical import Canonical
from adraster.detectors.gaussian import QuadraticModel
from adraster.detectors.svm import SvmDetector
from adraster.kernels.filters import blur
from adraster.scoring.change.context import Standardiser
from adraster.scoring.sample import MIN_PIXELS, Sample, least_suspect, thinned

RADIUS = 6
_SIGMA = 2.0
# The first machine sees everything and must be fine enough to learn the rare covers.
_CENTRES_BY_ROUND = (160, 64, 64)
_PAIRS_PER_CLASS = 8000
_LINEAR_PAIRS = 8
_ENOUGH_PIXELS = 20_000


def ordinary_pixels(
    sample: Sample, trim: float, seed: int, progress: Callable[[float], None]
) -> np.ndarray:
    """Flat positions of the reference pixels, less the most suspect share `trim`."""
    if not trim:
        return np.flatnonzero(sample.reference)
    # Neighbourhoods can be judged from every other row and column.
    step = 2 if np.count_nonzero(sample.reference[::2, ::2]) > 100 * MIN_PIXELS else 1
    before, after, valid, reference = (
        np.ascontiguousarray(array[..., ::step, ::step])
        for array in (*sample.images, sample.valid, sample.reference)
    )
    few = thinned(reference, _ENOUGH_PIXELS)
    candidates = ordinary = np.flatnonzero(few)

    def smoothed(evidence: np.ndarray) -> np.ndarray:
        evidence = np.where(valid, evidence - np.median(evidence.take(candidates)), np.float32(0))
        evidence = blur(evidence, _SIGMA / step, RADIUS // step)
        return Standardiser.of(evidence.take(candidates))(evidence, None)

    for done, centres in enumerate(_CENTRES_BY_ROUND, start=1):
        pair = Canonical.of(before, after, ordinary)
        scout = SvmDetector(seed=seed, centres=centres, pairs=_PAIRS_PER_CLASS)
        svm = scout.fit_canonical(pair, before, after, ordinary, candidates)
        linear = np.log(0.5 + _linear_test(pair).score(before, after))
        suspicion = 2 * smoothed(svm.score(before, after)) + smoothed(linear)
        ordinary = least_suspect(suspicion, few, trim)
        progress(done / len(_CENTRES_BY_ROUND))
    height, width = sample.valid.shape
    suspicion = suspicion.repeat(step, axis=0).repeat(step, axis=1)[:height, :width]
    return least_suspect(suspicion, sample.reference, trim)


def _linear_test(pair: Canonical) -> QuadraticModel:
    """The MAD chi-square, in which pairs that hardly correlate have little say."""
    weights = pair.rho[:_LINEAR_PAIRS] ** 2 + 1e-9
    differences = pair.differences[:_LINEAR_PAIRS]
    return QuadraticModel.of(pair.moments, differences, weights / weights.sum())
