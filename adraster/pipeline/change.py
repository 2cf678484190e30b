"""Fitting a change detector to a sample: align, trim, fit, weigh the context, calibrate."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from adraster.detectors.canonical import Canonical
from adraster.detectors.gaussian import EllipticalModel, GaussianDetector, QuadraticModel
from adraster.detectors.projection import Projection
from adraster.detectors.residuals import ResidualModel
from adraster.detectors.svm import SvmDetector, SvmModel
from adraster.options import ChangeOptions
from adraster.pipeline import trimming
from adraster.pipeline.alignment import Aligner, alignment_halo
from adraster.pipeline.context import Channels, Context, context_halo
from adraster.pipeline.progress import FITTING, Progress
from adraster.pipeline.sampling import Sample, thinned

_ENOUGH_PIXELS = 100_000


@dataclass(frozen=True)
class ChangeScorer:
    detector: QuadraticModel | EllipticalModel | SvmModel
    aligner: Aligner | None
    residuals: ResidualModel | None = None
    context: Context | None = None

    @property
    def halo(self) -> int:
        radius = self.context.channels.radius if self.context else 0
        return context_halo(radius) + alignment_halo(self.aligner.shift if self.aligner else 0)

    def planes(self, before: np.ndarray, after: np.ndarray) -> list[np.ndarray]:
        more = self.residuals.planes(before, after) if self.residuals else ()
        return [self.detector.score(before, after), *more]

    def statistic(
        self, images: tuple[np.ndarray, ...], valid: np.ndarray, origin: tuple[int, int]
    ) -> np.ndarray:
        before, after = images
        if self.aligner:
            before, after = self.aligner(before, after, valid)
        planes = self.planes(before, after)
        if not self.context:
            return planes[0]
        return self.context.fuse(self.context.channels(planes, valid))


def sample_halo(options: ChangeOptions) -> int:
    return max(context_halo(options.context), trimming.RADIUS) + alignment_halo(options.shift)


def fit_scorer(
    sample: Sample, options: ChangeOptions, progress: Progress
) -> tuple[ChangeScorer, np.ndarray, Projection]:
    """The scorer, its statistic on the sample, and the surprise of each band."""
    before, after = earlier, later = sample.images
    few = thinned(sample.reference, _ENOUGH_PIXELS)
    aligner = None
    # The first alignment rests on a fit to the misregistered pair, so it is made twice.
    for _ in range(2 if options.shift else 0):
        pair = Canonical.of(before, after, np.flatnonzero(few))
        aligner = Aligner.fit(pair, options.shift, earlier, later, sample.valid)
        before, after = aligner(earlier, later, sample.valid)
    ordinary = trimming.ordinary_pixels(
        replace(sample, images=(before, after)),
        options.share_to_trim,
        options.seed,
        partial(_between, progress, 0, 0.3),
    )
    pair = Canonical.of(before, after, ordinary)

    if options.method.startswith("svm"):
        variant: Any = options.method.removeprefix("svm").removeprefix("-") or "budget"
        svm = SvmDetector(variant, options.false_alarm_rate, options.seed)
        valid = np.flatnonzero(sample.core)
        detector: Any = svm.fit_canonical(
            pair, before, after, ordinary, valid, partial(_between, progress, 0.3, 0.8)
        )
    else:
        detector = GaussianDetector(options.method).fit_canonical(pair, before, after, ordinary)
    progress(FITTING, 0.8)

    residuals = ResidualModel.of(pair) if options.method == "svm" else None
    scorer = ChangeScorer(detector, aligner, residuals)
    planes = scorer.planes(before, after)
    statistic = planes[0]
    if options.context or residuals:
        channels = Channels.fit(options.context, planes, sample.valid, np.flatnonzero(few))
        images = channels(planes, sample.valid)
        context = Context.fit(channels, images, sample.reference)
        scorer, statistic = replace(scorer, context=context), context.fuse(images)
    surprise = pair.band_residuals()
    surprise /= np.sqrt(pair.variances(surprise))[:, None]
    return scorer, statistic, pair.moments.projection(surprise)


def _between(progress: Progress, start: float, end: float, done: float) -> None:
    progress(FITTING, start + (end - start) * done)
