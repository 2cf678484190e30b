"""From a scene to a calibrated model, for either command."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from adraster.detectors.canonical import MAX_CORRELATION, Canonical
from adraster.detectors.gaussian import QuadraticModel
from adraster.errors import AdrasterError
from adraster.options import ChangeOptions, Options, TilesOptions, declared
from adraster.pipeline import change
from adraster.pipeline.calibration import Scale
from adraster.pipeline.model import Model, Scorer
from adraster.pipeline.progress import CALIBRATING, FITTING, Progress
from adraster.pipeline.sampling import (
    Sample,
    calibration_windows,
    draw_sample,
    ordinary_area,
    thinned,
)
from adraster.pipeline.scoring import chunks
from adraster.pipeline.workers import Workers
from adraster.raster.grid import Box
from adraster.raster.scene import Patch, Scene


def fit_model(scene: Scene, options: Options, workers: Workers, progress: Progress) -> Model:
    scorer: Scorer
    if isinstance(options, ChangeOptions):
        sample = sample_pair(scene, options, workers, progress)
        progress(FITTING, 0)
        scorer, statistic, surprise = change.fit_scorer(sample, options, progress)
    else:
        from adraster.pipeline.tiles import fit_tiles

        assert isinstance(options, TilesOptions)
        sample, scorer, statistic, surprise = fit_tiles(scene, options, workers, progress)
    model = Model(
        options.command,
        dict(_settings(options)),
        tuple(image.band_names for image in scene.images),
        scorer,
        Scale.of(statistic[sample.reference]),
        surprise,
    )
    windows = calibration_windows(scene, sample, scorer.halo)
    del sample, statistic  # up to 200 MB
    if windows:
        rng, report = np.random.default_rng([options.seed, 1]), partial(progress, CALIBRATING)
        if found := windows.visit(scene, rng, workers, report, _statistics, workers.share(model)):
            return replace(model, scale=Scale.of(np.concatenate(found)))
    return model


def _statistics(patch: Patch, box: Box, ground: np.ndarray, model: Model) -> np.ndarray:
    return model.score(patch, box, raw=True)[ground]


def sample_pair(
    scene: Scene, options: ChangeOptions, workers: Workers, progress: Progress
) -> Sample:
    focus = ordinary_area(scene)
    sample = draw_sample(scene, change.sample_halo(options), options.seed, workers, progress, focus)
    _refuse_copies(scene, sample, workers)
    return sample


def _settings(options: Options) -> Iterator[tuple[str, str]]:
    for name, (spec, _) in declared(options.command).items():
        value: Any = options.share_to_trim if name == "trim" else getattr(options, name)
        if spec.shapes_fit and value is not None:
            # Not the area's path: it may hold a secret, and means nothing on another machine.
            yield name, "given" if spec.kind == "area" else str(value)


def _refuse_copies(scene: Scene, sample: Sample, workers: Workers) -> None:
    """Refuse a pair that agrees everywhere but for gain and offset: only rounding would score."""
    before, after = sample.images
    pair = Canonical.of(before, after, np.flatnonzero(thinned(sample.core, 10_000)))
    if pair.rho.min() < MAX_CORRELATION or len(pair.unpaired):
        return
    # The sample may have missed an edited patch, so look on until something differs.
    error = workers.share(QuadraticModel.of(pair.moments, pair.band_residuals()))
    tasks = (scene.map(_differs, box, error) for box in chunks(scene, None, workers))
    if not any(workers.map(tasks, scene.boxes_together)):
        first, second = (image.name for image in scene.images)
        raise AdrasterError(
            f"{first} and {second} are identical, apart from any gain and offset; "
            "give images of two different dates."
        )


def _differs(patch: Patch, error: QuadraticModel) -> bool:
    return bool((error.score(*patch.images)[patch.valid] > 1e-5).any())
