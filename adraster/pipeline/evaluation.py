"""Every change method's scores on changed and unchanged pixels, here on scrambled pairs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np

from adraster.detectors.projection import select
from adraster.errors import AdrasterError
from adraster.kernels.backend import using
from adraster.options import ChangeOptions
from adraster.pipeline.fitting import as_model, sample_pair
from adraster.pipeline.progress import FITTING, SCORING, Progress
from adraster.pipeline.workers.base import Workers
from adraster.raster.scene import Scene
from adraster.scoring.bands import Logarithms
from adraster.scoring.change.fitting import fit_change
from adraster.scoring.methods import CHANGE_METHODS
from adraster.scoring.model import Model
from adraster.scoring.sample import MIN_PIXELS, Sample
from adraster.scoring.stages import Block, through


@dataclass(frozen=True)
class Evaluation:
    # For each method that ran, its scores on the changed and on the unchanged pixels.
    scores: dict[str, tuple[np.ndarray, ...]]
    # For each that did not, the reason.
    refusals: dict[str, str]
    # The options as they were applied.
    options: ChangeOptions
    notes: list[str]
    # Of each method's flags, where there is a truth.
    f1: dict[str, float]


def against_scrambled(
    scene: Scene, options: ChangeOptions, device: str, workers: Workers, progress: Progress
) -> Evaluation:
    """Fit on half of the sample. On the other half, tell real pairs from scrambled ones.

    A scrambled pixel has no neighbourhood, so context is switched off.
    """
    options = replace(options, context=0)
    sample, _ = sample_pair(scene, options, workers, progress)
    held_out = held_out_blocks(sample)
    training = replace(sample, core=sample.core & ~held_out, reference=sample.reference & ~held_out)
    real = np.flatnonzero(sample.reference & held_out)
    if min(len(real), int(training.reference.sum())) < MIN_PIXELS:
        raise AdrasterError(
            "There are too few valid pixels to hold half of them out of the fit; "
            "give more ground, or --truth."
        )
    models, refusals = fit_all(training, None, scene.grid.size, options, device, workers, progress)

    real = np.random.default_rng(options.seed).permutation(real)
    before, after = (select(image, real)[:, None] for image in sample.images)
    pairs = workers.share((before, after))
    tasks = (_task(_pair_scores, pairs, model, device) for model in models.values())
    scores = dict(zip(models, _reported(workers.map(tasks), SCORING, progress), strict=True))
    notes = [
        "Scrambled pixels have no neighbourhood, so every method ran per pixel, without context; "
        "give --truth to judge that.",
        "Real changes on the held-out ground count as false alarms here.",
    ]
    return Evaluation(scores, refusals, options, notes, {})


def held_out_blocks(sample: Sample) -> np.ndarray:
    """The black squares of a chessboard: neighbours are too alike to hold out single pixels."""
    height, width = sample.valid.shape
    side = int(np.clip(math.sqrt(np.count_nonzero(sample.reference)) / 6, 4, 64))
    if not sample.whole:
        side = width  # square windows, one below the other
    return (np.arange(height)[:, None] // side + np.arange(width) // side) % 2 == 1


def _pair_scores(
    pairs: tuple[np.ndarray, ...], model: Model, device: str
) -> tuple[np.ndarray, ...]:
    """Scrambled, then real. In random order, each pixel meets the next and so never itself."""
    before, after = pairs
    valid = np.ones(before.shape[1:], bool)
    with using(device):
        return tuple(
            through(model.stages, Block((before, later), valid)).planes[0].ravel()
            for later in (np.roll(after, 1, axis=-1), after)
        )


def fit_all(
    sample: Sample,
    logarithms: Logarithms | None,
    size: int,
    options: ChangeOptions,
    device: str,
    workers: Workers,
    progress: Progress,
) -> tuple[dict[str, Model], dict[str, str]]:
    shared = workers.share(sample)
    each = (replace(options, method=method) for method in CHANGE_METHODS)
    results = workers.map(_task(_fit, shared, logarithms, size, own, device) for own in each)
    fits = dict(zip(CHANGE_METHODS, _reported(results, FITTING, progress), strict=True))
    models = {method: fit for method, fit in fits.items() if isinstance(fit, Model)}
    if not models:
        raise AdrasterError(fits[CHANGE_METHODS[0]])
    return models, {method: fit for method, fit in fits.items() if isinstance(fit, str)}


def _fit(
    sample: Sample, logarithms: Logarithms | None, size: int, options: ChangeOptions, device: str
) -> Model | str:
    """The model, or why this method cannot run."""
    try:
        with using(device):
            fit = fit_change(sample, options.settings, lambda done: None)
    except AdrasterError as error:
        return str(error)
    return as_model(fit, logarithms, (), size, options)


def _task(function: Callable[..., Any], *values: Any) -> Any:
    """A lazy call whose arguments dask does not take apart."""
    return dask.delayed(function)(*(dask.delayed(value, traverse=False) for value in values))


def _reported(results: Iterator[Any], stage: str, progress: Progress) -> Iterator[Any]:
    """The results of one task a method, with progress."""
    progress(stage, 0)
    for done, result in enumerate(results, 1):
        progress(stage, done / len(CHANGE_METHODS))
        yield result
