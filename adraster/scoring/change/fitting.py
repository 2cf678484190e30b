"""Fitting a change detector to a sample: trim, fit, weigh the context."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from adraster.detectors.canonical import Canonical
from adraster.scoring.change import trimming
from adraster.scoring.change.context import Context, change_rule, context_halo
from adraster.scoring.change.detectors import Training
from adraster.scoring.change.evidence import (
    Excess,
    OddsAndEnergy,
    difference_energy,
    typical_energy,
)
from adraster.scoring.model import Fit
from adraster.scoring.sample import MIN_PIXELS, Sample, thinned
from adraster.scoring.settings import ChangeSettings
from adraster.scoring.stages import Block, PixelEvidence, Stage

_ENOUGH_PIXELS = 100_000


def sample_halo(settings: ChangeSettings) -> int:
    return max(context_halo(settings.context), trimming.RADIUS)


def fit_change(sample: Sample, settings: ChangeSettings, progress: Callable[[float], None]) -> Fit:
    block = Block(sample.images, sample.valid)
    stages: list[Stage] = []

    def add(stage: Stage) -> None:
        nonlocal block
        stages.append(stage)
        block = stage(block)

    before, after = block.images
    ordinary = trimming.ordinary_pixels(
        sample, settings.trim, settings.seed, lambda done: progress(0.3 * done)
    )
    if "yes" in sample.areas and np.count_nonzero(ordinary & ~sample.areas["yes"]) >= MIN_PIXELS:
        ordinary = ordinary & ~sample.areas["yes"]
    index, few = np.flatnonzero(ordinary), thinned(ordinary, _ENOUGH_PIXELS)
    pair = Canonical.of(before, after, index)
    training = Training(before, after, index, np.flatnonzero(sample.core), pair)
    detector = settings.method.fit(training, settings, lambda done: progress(0.3 + done / 2))
    add(PixelEvidence(detector))
    progress(0.8)
    if settings.method.with_energy:
        add(PixelEvidence(difference_energy(pair)))
        add(OddsAndEnergy(typical_energy(block.planes[1][few])))
    else:
        add(Excess.of(block.planes[0][few]))
    margin = context_halo(settings.context)
    block = replace(block, images=()).padded(margin)
    add(Context.fit(settings.context, block, np.pad(few, margin)))
    result = replace(block.inset(margin), images=sample.images)

    surprise = pair.band_residuals()
    surprise /= np.sqrt(pair.variances(surprise))[:, None]
    rule = change_rule(settings.context)
    return Fit(tuple(stages), rule, result, sample.reference, pair.moments.projection(surprise))
