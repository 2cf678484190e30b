"""Fitting a change detector to a sample: trim, fit, weigh the context."""

from collections.abc import Callable

import numpy as np

from adraster.detectors.canonical import Canonical
from adraster.detectors.residuals import ResidualModel
from adraster.scoring.change import trimming
from adraster.scoring.change.context import (
    FieldAndSpot,
    HighestRank,
    ResidualEvidence,
    context_halo,
)
from adraster.scoring.change.detectors import Training
from adraster.scoring.sample import Sample, thinned
from adraster.scoring.settings import ChangeSettings
from adraster.scoring.stages import Block, Fit, PixelEvidence, Stage

_ENOUGH_PIXELS = 100_000


def sample_halo(settings: ChangeSettings) -> int:
    return max(context_halo(settings.context), trimming.RADIUS)


def fit_change(sample: Sample, settings: ChangeSettings, progress: Callable[[float], None]) -> Fit:
    block = Block(sample.images, sample.valid)
    few = np.flatnonzero(thinned(sample.reference, _ENOUGH_PIXELS))
    stages: list[Stage] = []

    def add(stage: Stage) -> None:
        nonlocal block
        stages.append(stage)
        block = stage(block)

    before, after = block.images
    ordinary = trimming.ordinary_pixels(
        sample,
        settings.trim,
        settings.seed,
        lambda done: progress(0.3 * done),
    )
    pair = Canonical.of(before, after, ordinary)
    training = Training(before, after, ordinary, np.flatnonzero(sample.core), pair)
    add(
        PixelEvidence(
            settings.method.fit(training, settings, lambda done: progress(0.3 + done / 2))
        )
    )
    progress(0.8)
    if settings.method.with_residuals:
        add(ResidualEvidence(ResidualModel.of(pair)))
    if settings.context or settings.method.with_residuals:
        add(FieldAndSpot.fit(settings.context, block, few))
        add(HighestRank.fit(block, sample.reference))
    surprise = pair.band_residuals()
    surprise /= np.sqrt(pair.variances(surprise))[:, None]
    return Fit(tuple(stages), block.planes[0], sample.reference, pair.moments.projection(surprise))
