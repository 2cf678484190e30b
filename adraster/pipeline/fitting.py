"""From a scene to a calibrated model, for either command."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from adraster.detectors.canonical import MAX_CORRELATION, Canonical
from adraster.detectors.gaussian import QuadraticModel
from adraster.detectors.projection import select
from adraster.errors import AdrasterError
from adraster.options import ChangeOptions, Options, TilesOptions, declared
from adraster.pipeline.examples import sample_dissimilar
from adraster.pipeline.progress import CALIBRATING, FITTING, Progress
from adraster.pipeline.sampling import calibration_windows, draw_sample, ordinary_area, sample_marks
from adraster.pipeline.saved import provenance_of
from adraster.pipeline.scoring import chunks, score
from adraster.pipeline.workers.base import Workers
from adraster.raster.grid import Box
from adraster.raster.image import Image
from adraster.raster.patch import Patch
from adraster.raster.scene import Scene
from adraster.scoring.bands import Logarithms, choose_logarithms, tamed
from adraster.scoring.calibration import Scale
from adraster.scoring.change.fitting import fit_change, sample_halo
from adraster.scoring.learning import learnt
from adraster.scoring.model import Fit, Model
from adraster.scoring.sample import MIN_PIXELS, Sample, thinned

# How far outside a band's range a pixel is left out of the fit, and of one that is as published.
_WILD_RANGES, _ABSURD_RANGES = 3, 100
_MARK_HALO = 24


def fit_model(
    scene: Scene, options: ChangeOptions | TilesOptions, workers: Workers, progress: Progress
) -> Model:
    fitting, size, scene = partial(progress, FITTING), scene.grid.size, scene.revisited()
    if isinstance(options, ChangeOptions):
        sample, logarithms = sample_pair(scene, options, workers, progress)
        shown = _shown(scene, sample, logarithms, options, workers, progress)
        fitting(0)
        fit = fit_change(sample, options.settings, fitting)
    else:
        from adraster.scoring.tiles import fitting as tiles

        dissimilar = sample_dissimilar(scene, options, workers, progress)
        halo = tiles.sample_halo(options.settings)
        sample = draw_sample(scene, halo, options.seed, workers, progress, ordinary_area(scene))
        sample, logarithms = _prepared(sample, options)
        shown = _shown(scene, sample, logarithms, options, workers, progress)
        fitting(0)
        yes, no = (
            _marked(shown, name) if options.learns_dissimilar else None for name in ("yes", "no")
        )
        dissimilar = dissimilar and _with_logarithms(dissimilar, logarithms)
        fit = tiles.fit_tiles(sample, dissimilar or yes, no, options.settings, fitting)
    if shown:
        fit = learnt(fit, sample, shown, size, options.seed)
    model = as_model(fit, logarithms, scene.images, size, options)
    if options.save_model:
        model = replace(model, provenance=provenance_of(scene, workers))
    windows = calibration_windows(scene, sample, model.halo)
    del sample, shown, fit  # up to 200 MB
    if windows:
        # The sample's seed leads to the sample's tiles, which are decoded already.
        rng, report = np.random.default_rng(options.seed), partial(progress, CALIBRATING)
        size = size if options.normal is None else 0
        found = windows.visit(scene, rng, workers, report, _statistics, workers.share(model), size)
        if sum(map(len, found)) >= MIN_PIXELS:
            return replace(model, scale=Scale.of(np.concatenate(found)))
    return model


def _prepared(sample: Sample, options: Options) -> tuple[Sample, Logarithms | None]:
    if options.as_published:
        return tamed(sample, _ABSURD_RANGES), None
    logarithms = choose_logarithms(sample)
    return tamed(_with_logarithms(sample, logarithms), _WILD_RANGES), logarithms


def _with_logarithms(sample: Sample, logarithms: Logarithms | None) -> Sample:
    return replace(sample, images=logarithms.of(sample.images)) if logarithms else sample


def _shown(
    scene: Scene,
    sample: Sample,
    logarithms: Logarithms | None,
    options: Options,
    workers: Workers,
    progress: Progress,
) -> Sample | None:
    """A sample that holds the marks, if there are any. The scene's own may have missed some."""
    if "marked" not in scene.areas:
        return None
    if sample.whole and sample.valid[sample.areas["marked"]].all():
        return sample
    shown = sample_marks(scene, _MARK_HALO, options.seed, workers, progress)
    return _with_logarithms(shown, logarithms)


def _marked(shown: Sample | None, verdict: str) -> Sample | None:
    if shown and (pixels := shown.core & shown.areas[verdict]).any():
        return replace(shown, reference=pixels)
    return None


def as_model(
    fit: Fit, logarithms: Logarithms | None, images: Sequence[Image], size: int, options: Options
) -> Model:
    names = tuple(image.band_names for image in images)
    stages = (*filter(None, [logarithms]), *fit.stages, fit.rule)
    ordinary, (statistic, evidence) = fit.reference, fit.rule(fit.result).planes
    if options.normal is None:
        rest = ordinary & ~fit.rule.places(evidence * ordinary, size)
        ordinary = rest if np.count_nonzero(rest) >= MIN_PIXELS else ordinary
    scale = Scale.of(statistic[ordinary])
    return Model(options.command, dict(_recorded(options)), names, stages, scale, fit.band_surprise)


def _statistics(patch: Patch, box: Box, ground: np.ndarray, model: Model, size: int) -> np.ndarray:
    """Of a window's ground, less what would be a place in a scene of this size, if one is given."""
    statistic, evidence = score(patch, model, box, raw=True)
    if model.rule and size:
        ground = ground & ~model.rule.places(evidence, size)
    return statistic[ground]


def sample_pair(
    scene: Scene, options: ChangeOptions, workers: Workers, progress: Progress
) -> tuple[Sample, Logarithms | None]:
    focus = ordinary_area(scene)
    sample = draw_sample(
        scene, sample_halo(options.settings), options.seed, workers, progress, focus
    )
    _refuse_copies(scene, sample, workers)
    return _prepared(sample, options)


def _recorded(options: Options) -> Iterator[tuple[str, str]]:
    for name, (spec, _) in declared(options.command).items():
        applied = {"trim": options.trim_setting, "shift": options.largest_offset}
        value: Any = applied.get(name, getattr(options, name))
        if spec.shapes_fit and value is not None:
            # Not the area's path: it may hold a secret, and means nothing on another machine.
            yield name, "given" if spec.kind in ("area", "marks") else str(value)


def _refuse_copies(scene: Scene, sample: Sample, workers: Workers) -> None:
    """Refuse a pair that agrees everywhere but for gain and offset: only rounding would score."""
    few = np.flatnonzero(thinned(sample.core, 10_000))
    before, after = images = tuple(select(image, few)[:, None] for image in sample.images)
    everywhere = np.ones((1, len(few)), bool)
    tame = tamed(Sample(images, everywhere, everywhere, everywhere, {}, True), _WILD_RANGES).valid
    pair = Canonical.of(before, after, np.flatnonzero(tame))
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
