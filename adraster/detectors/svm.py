"""Kernel machines that tell real pixel pairs from pairs scrambled across the scene.

After Steinwart, Theiler and Llamocca, "Using support vector machines for anomalous change
detection". The decision function rises with P(x) P(y) / P(x, y): it is high where each pixel is
ordinary alone but the two do not belong together. It learns whatever it is shown as real, so
changes must be kept out of that class, or it learns to hide them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from adraster.detectors.budget_svm import fit_budget_svm
from adraster.detectors.canonical import MAX_CORRELATION, Canonical
from adraster.detectors.machine import KernelMachine
from adraster.detectors.paper_svm import fit_paper_svm
from adraster.detectors.projection import Projection, select
from adraster.kernels.current import current_card, turn
from adraster.kernels.gpu.card import Card
from adraster.kernels.gpu.svm import FusedSvm
from adraster.kernels.pixels import compress

# Hyperspectral input is cut to this many canonical pairs; more found nothing more.
_PAIRS = 6
# The quantiles of ordinary ground between which a cascade passes to its full machine.
_DOUBTFUL = (0.82, 0.92)


@dataclass(frozen=True)
class SvmModel:
    """A kernel machine on canonical coordinates, with far points drawn in if `compressed`."""

    projection: Projection
    compressed: bool
    machine: KernelMachine

    def score(self, *images: np.ndarray) -> np.ndarray:
        if card := current_card():
            with card.turn():
                return self.fused(card, images)(images)

        def decide(points: np.ndarray) -> np.ndarray:
            return self.machine.decision(compress(points) if self.compressed else points)

        return self.projection.map(decide, images)

    def fused(self, card: Card, images: Sequence[np.ndarray]) -> FusedSvm:
        """All of `score` as one kernel, for images like these."""
        projection = self.projection.mean, self.projection.scale, self.projection.matrix
        machine = self.machine.centres, self.machine.weights, self.machine.sigma
        return FusedSvm(card, images, projection, self.compressed, machine)


@dataclass(frozen=True)
class Cascade:
    """A small machine judges every pixel, and the full one those that are not plainly ordinary.

    f = rough + w (full - rough), where w rises from 0 to 1 as rough goes from low to high.
    """

    rough: KernelMachine
    full: SvmModel
    low: float
    high: float

    @classmethod
    def of(cls, rough: SvmModel, full: SvmModel, *ordinary: np.ndarray) -> "Cascade":
        """Both have one projection. `ordinary` are some pixels of each image."""
        low, high = np.quantile(rough.score(*ordinary), _DOUBTFUL).tolist()
        return cls(rough.machine, full, low, max(high, low + 0.05))

    def score(self, *images: np.ndarray) -> np.ndarray:
        if current_card():  # which is done with every pixel sooner than it could pick some
            rough = replace(self.full, machine=self.rough).score(*images)
            return self._blended(rough, self.full.score(*images))

        def decide(points: np.ndarray) -> np.ndarray:
            points = compress(points) if self.full.compressed else points
            values = self.rough.decision(points)
            index = np.flatnonzero(values > np.float32(self.low))
            full = self.full.machine.decision(points.take(index, axis=1))
            values[index] = self._blended(values.take(index), full)
            return values

        return self.full.projection.map(decide, images)

    def _blended(self, rough: np.ndarray, full: np.ndarray) -> np.ndarray:
        weight = (rough - np.float32(self.low)) * np.float32(1 / (self.high - self.low))
        return np.asarray(rough + weight.clip(0, 1) * (full - rough))


@dataclass(frozen=True)
class SvmDetector:
    """`SvmDetector().fit(before, after).score(before, after)`.

    "budget" fits many pairs on a fixed number of centres; the other variants are the paper's.
    """

    variant: Literal["budget", "weighted", "equal", "least-squares"] = "budget"
    false_alarm_rate: float = 0.001
    seed: int = 0
    # The budget: kernel centres, and training pairs of each class.
    centres: int = 192
    pairs: int = 32_000

    def fit(
        self, before: np.ndarray, after: np.ndarray, ordinary: np.ndarray | None = None
    ) -> SvmModel:
        """Fit to arrays (bands, ...). Real pairs are those at the flat positions `ordinary`."""
        valid = np.arange(before[0].size)
        ordinary = valid if ordinary is None else ordinary
        pair = Canonical.of(before, after, ordinary)
        return self.fit_canonical(pair, before, after, ordinary, valid)

    def fit_canonical(
        self,
        pair: Canonical,
        before: np.ndarray,
        after: np.ndarray,
        ordinary: np.ndarray,
        valid: np.ndarray,
        progress: Callable[[float], None] | None = None,
    ) -> SvmModel:
        """The same, given the canonical analysis. Pixels at the positions `valid` are scrambled."""
        projection = _features(pair)
        rng = np.random.default_rng(self.seed)
        compressed = self.variant == "budget"
        # The order belongs to the positions, so a pixel more or less leaves the other draws alone.
        order = rng.permutation(before[0].size)
        waiting = order[np.isin(order, ordinary, kind="table")]

        def features(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
            points = projection(select(before, earlier), select(after, later))
            return compress(points) if compressed else points

        def draw(count: int) -> tuple[np.ndarray, np.ndarray]:
            nonlocal waiting
            real, waiting = np.resize(waiting, count), np.roll(waiting, -count)
            return features(real, real), features(*rng.choice(valid, (2, count)))

        with turn():
            if self.variant == "budget":
                machine = fit_budget_svm(*draw(self.pairs), self.centres)
            else:
                machine = fit_paper_svm(
                    self.variant, draw, false_alarm_rate=self.false_alarm_rate, progress=progress
                )
        return SvmModel(projection, compressed, machine)


def _features(pair: Canonical) -> Projection:
    """White coordinates: differences and sums of the leading pairs, then unpaired directions."""
    # A band that both dates share would alone separate the classes, and nothing else be learnt.
    differing = np.flatnonzero(pair.rho < MAX_CORRELATION)
    pairs = (differing if len(differing) else np.arange(len(pair.rho)))[:_PAIRS]
    unpaired = pair.unpaired
    by_loading = np.linalg.svd(unpaired @ pair.moments.covariance, full_matrices=False)[0].T
    unpaired = (by_loading @ unpaired)[: min(_PAIRS, 2 * (_PAIRS - len(pairs)))]
    return pair.moments.projection(pair.differences[pairs], pair.sums[pairs], unpaired)
