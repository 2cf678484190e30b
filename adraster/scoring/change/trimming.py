"""Finding the ordinary ground of a pair, so that real changes stay out of the fit.

1. A linear fit starts on the calm half of the scene, drops the areas that it explains worst, and is
   repeated until they settle. It is too stiff to learn a flood, however large.
2. It also drops land covers that turn with the season in their own way. Those come back.
3. Small SVMs on what is left decide: only areas with strong evidence somewhere stay out.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from adraster.detectors.canonical import Canonical
from adraster.detectors.svm import SvmDetector
from adraster.kernels.filters import local_mean
from adraster.scoring.change.covers import own_covers
from adraster.scoring.change.evidence import OddsAndEnergy, difference_energy, typical_energy
from adraster.scoring.change.start import calm_ground
from adraster.scoring.place_rule import labels_of
from adraster.scoring.sample import MIN_PIXELS, Sample, least_suspect, thinned
from adraster.scoring.stages import Block

RADIUS = 6
_SIGMA = 2.0
_ENOUGH_PIXELS = 20_000
_LINEAR_ROUNDS, _SVM_ROUNDS = 10, 2
_CENTRES, _PAIRS_PER_CLASS = 96, 8000
# Evidence above the ordinary median that makes a pixel suspect, and an area of suspects changed.
_SUSPECT, _CHANGED = 1.0, 3.0


def ordinary_pixels(
    sample: Sample, trim: float | None, seed: int, progress: Callable[[float], None]
) -> np.ndarray:
    """The reference pixels less the changed areas, or less the most suspect share `trim`."""
    if trim == 0:
        return sample.reference
    # Neighbourhoods can be judged from every other row and column.
    step = 2 if np.count_nonzero(sample.reference[::2, ::2]) > 100 * MIN_PIXELS else 1
    before, after, valid, reference = (
        np.ascontiguousarray(array[..., ::step, ::step])
        for array in (*sample.images, sample.valid, sample.reference)
    )
    few = np.flatnonzero(thinned(reference, _ENOUGH_PIXELS))
    scout = _Scout(Block((before, after), valid), few, step, seed)

    calm = calm_ground(sample, np.random.default_rng(seed))[::step, ::step]
    suspect = scout.linear_suspects(~calm)
    progress(0.3)
    suspect &= ~own_covers(before, after, suspect, few)
    for done in range(_SVM_ROUNDS):
        progress(0.6 + 0.2 * done)
        evidence = scout.evidence(scout.others(suspect))
        # Where most of a scene changed, its quieter half is the best there is.
        suspect = valid & (evidence > max(_SUSPECT, np.median(evidence.take(few))))
        labels = labels_of(suspect)
        suspect[suspect] = (np.bincount(labels, evidence[suspect] > _CHANGED) > 0)[labels]
        suspect &= ~own_covers(before, after, suspect, few)

    height, width = sample.valid.shape
    suspicion = evidence if trim else suspect
    suspicion = suspicion.repeat(step, axis=0).repeat(step, axis=1)[:height, :width]
    if not trim:
        return sample.reference & ~suspicion
    ordinary = np.zeros_like(sample.reference)
    ordinary.flat[least_suspect(suspicion, sample.reference, trim)] = True
    return ordinary


@dataclass(frozen=True)
class _Scout:
    block: Block
    # Flat positions of the pixels that stand for the scene.
    few: np.ndarray
    step: int
    seed: int

    def others(self, suspect: np.ndarray) -> np.ndarray:
        return self.few[~suspect.take(self.few)]

    def linear_suspects(self, suspect: np.ndarray) -> np.ndarray:
        before, after = self.block.images
        for _ in range(_LINEAR_ROUNDS):
            ordinary = self.others(suspect)
            energy = self._energy(Canonical.of(before, after, ordinary))
            evidence = self._smoothed(np.log(1 + energy / typical_energy(energy.take(ordinary))))
            # Alone, the energy has two thirds of the weight of the full evidence.
            limit = _limit(evidence.take(self.few), _SUSPECT / 1.5)
            earlier, suspect = suspect, self.block.valid & (evidence > limit)
            if np.mean(earlier.take(self.few) != suspect.take(self.few)) < 0.002:
                break
        return suspect

    def evidence(self, ordinary: np.ndarray) -> np.ndarray:
        """Smoothed, and 0 at the median of these pixels."""
        before, after = self.block.images
        pair = Canonical.of(before, after, ordinary)
        svm = SvmDetector(seed=self.seed, centres=_CENTRES, pairs=_PAIRS_PER_CLASS)
        odds = svm.fit_canonical(pair, before, after, ordinary, self.few).score(before, after)
        energy = self._energy(pair)
        combine = OddsAndEnergy(typical_energy(energy.take(ordinary)))
        evidence = self._smoothed(combine(self.block.with_planes(odds, energy)).planes[1])
        return evidence - np.median(evidence.take(ordinary))

    def _energy(self, pair: Canonical) -> np.ndarray:
        return self.block.zeroed(difference_energy(pair).score(*self.block.images))

    def _smoothed(self, plane: np.ndarray) -> np.ndarray:
        radius = RADIUS // self.step
        block = Block((), self.block.valid, planes=(self.block.zeroed(plane),)).padded(radius)
        mean = local_mean(block.planes[0], block.invalid, _SIGMA / self.step, radius)
        return np.ascontiguousarray(block.with_planes(mean).inset(radius).planes[0])


def _limit(evidence: np.ndarray, most: float) -> float:
    """Three lower half-spreads, or `most`, above the median of what lies below the limit."""
    ordered = np.sort(evidence)
    count = len(ordered)
    for _ in range(10):
        low, middle = ordered[[int(0.16 * count), count // 2]]
        limit = max(middle + min(3 * (middle - low), most), ordered[len(ordered) // 2])
        count = int(np.searchsorted(ordered, limit, "right"))
    return float(limit)
