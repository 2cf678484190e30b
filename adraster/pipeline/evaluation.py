"""Every change method's scores on changed and unchanged pixels: labelled ones, or scrambled."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import numpy as np

from adraster.detectors.projection import select
from adraster.errors import AdrasterError
from adraster.kernels.backend import using
from adraster.options import ChangeOptions
from adraster.pipeline.fitting import as_model, sample_pair
from adraster.pipeline.progress import FITTING, SCORING, Progress
from adraster.pipeline.scoring import score
from adraster.pipeline.workers.base import Workers
from adraster.raster.areas.rasters import RasterArea
from adraster.raster.grid import Box
from adraster.raster.scene import Patch, Scene
from adraster.scoring.bands import Logarithms
from adraster.scoring.change.fitting import fit_change
from adraster.scoring.methods import CHANGE_METHODS
from adraster.scoring.model import Model
from adraster.scoring.sample import MIN_PIXELS, Sample
from adraster.scoring.stages import Block, through

_CLASSES = ("changed", "unchanged")
# Up to this size a scene is scored whole. Of a larger one, each class gets half as much.
_SCORED_PIXELS = 4_200_000
_CELL = 96


@dataclass(frozen=True)
class Evaluation:
    # For each method that ran, its scores on the changed and on the unchanged pixels.
    scores: dict[str, tuple[np.ndarray, ...]]
    # For each that did not, the reason.
    refusals: dict[str, str]
    # The options as they were applied.
    options: ChangeOptions
    notes: list[str]


def with_truth(scene: Scene, truth: Any) -> Scene:
    """Attach the area "changed" and, unless that is all the rest, the area "unchanged"."""
    scene = scene.with_area("changed", truth)
    area = scene.areas["changed"]
    if not isinstance(area, RasterArea):
        return scene

    def holding(label: int) -> RasterArea:
        return replace(area, layer=replace(area.layer, classify=partial(_holds, label)))

    def occurs(label: int) -> bool:
        # On the whole grid, so that --bounds cannot alter what a label means.
        return bool(holding(label).coverage(scene.whole.box, _CELL).any())

    name, changed, notes = area.layer.source.name, 1, scene.notes
    if not occurs(1):
        if not occurs(255):
            raise AdrasterError(
                f"{name} marks no change on this scene; label changed pixels 1 and unchanged "
                "ones 0, and make neither its nodata value."
            )
        changed, notes = 255, (*notes, f"{name} holds no 1, so 255 was read as changed.")
    labels = {"changed": holding(changed), "unchanged": holding(0)}
    return replace(scene, areas=scene.areas | labels, notes=notes)


def _holds(label: int, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    return valid & (values == label).all(axis=0)


def against_truth(
    scene: Scene, options: ChangeOptions, device: str, workers: Workers, progress: Progress
) -> Evaluation:
    """Fit as `change` does, blind to the labels, then score the labelled ground."""
    boxes, complete = _labelled_boxes(scene, options.seed)
    for name in _CLASSES:
        _require(name, any(name in classes for classes in boxes.values()))
    blind = replace(scene, areas={k: v for k, v in scene.areas.items() if k not in _CLASSES})
    sample, logarithms = sample_pair(blind, options, workers, progress)
    models, refusals = _fit_all(sample, logarithms, options, device, workers, progress)

    shared, halo = workers.share(models), max(m.halo for m in models.values())
    tasks = (
        scene.map(_labelled_scores, box.grown(halo), shared, box, halo, classes, device)
        for box, classes in boxes.items()
    )
    parts = []
    for done, part in enumerate(workers.map(tasks, scene.boxes_together)):
        progress(SCORING, done / len(boxes))
        parts.append(part)
    by_class = [np.concatenate(columns, axis=1) for columns in zip(*parts, strict=True)]
    for name, columns in zip(_CLASSES, by_class, strict=True):
        _require(name, columns.size > 0)
    notes = [] if complete else [
        "The labelled ground is too large to score whole, so the figures are estimates from "
        "windows drawn at random over each class."
    ]  # fmt: skip
    scores = dict(zip(models, zip(*by_class, strict=True), strict=True))
    return Evaluation(scores, refusals, options, notes)


def _require(name: str, found: bool) -> None:
    if not found:
        raise AdrasterError(
            f"--truth marks no valid pixel as {name}; check masks and bounds, and that a raster "
            "has 1 for changed and 0 for unchanged, with neither as its nodata value."
        )


def _labelled_boxes(scene: Scene, seed: int) -> tuple[dict[Box, list[str]], bool]:
    """The boxes to score with the classes that each stands for, and whether they hold all labels.

    Each class draws its own boxes, or ground beside changes would swamp the unchanged class.
    """
    grid = scene.grid
    if math.prod(grid.shape) <= _SCORED_PIXELS:
        return {box: list(_CLASSES) for _, box in grid.box.cells(384, 384)}, True
    rng, most = np.random.default_rng(seed), _SCORED_PIXELS // 2 // _CELL**2
    boxes: dict[Box, list[str]] = {}
    complete = True
    for name in _CLASSES:
        everywhere = np.ones([-(-length // _CELL) for length in grid.shape], bool)
        corners = _CELL * np.argwhere(
            scene.coverage(name, _CELL) if name in scene.areas else everywhere
        )
        complete &= len(corners) <= most
        for top, left in rng.permutation(corners)[:most].tolist():
            box = Box(top, left, min(top + _CELL, grid.height), min(left + _CELL, grid.width))
            boxes.setdefault(box, []).append(name)
    return dict(sorted(boxes.items())), complete


def _labelled_scores(
    patch: Patch, models: dict[str, Model], box: Box, halo: int, classes: list[str], device: str
) -> list[np.ndarray]:
    """For each class, an array (methods, pixels)."""
    outer = box.grown(halo)
    inner = box.within(outer)
    changed = patch.areas["changed"]
    labels = {"unchanged": ~changed} | patch.areas
    wanted = [(labels[name] & patch.valid)[inner] & (name in classes) for name in _CLASSES]
    scores = np.empty((len(models), *box.shape), np.float32)
    if any(pixels.any() for pixels in wanted):
        for layer, model in zip(scores, models.values(), strict=True):
            own = box.grown(model.halo).within(outer)
            images = tuple(np.ascontiguousarray(image[:, *own]) for image in patch.images)
            layer[:] = score(Patch(images, patch.valid[own], {}), model, box, False, device)
    return [scores[:, pixels] for pixels in wanted]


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
    models, refusals = _fit_all(training, None, options, device, workers, progress)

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
    return Evaluation(scores, refusals, options, notes)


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


def _fit_all(
    sample: Sample,
    logarithms: Logarithms | None,
    options: ChangeOptions,
    device: str,
    workers: Workers,
    progress: Progress,
) -> tuple[dict[str, Model], dict[str, str]]:
    shared = workers.share(sample)
    each = (replace(options, method=method) for method in CHANGE_METHODS)
    results = workers.map(_task(_fit, shared, logarithms, own, device) for own in each)
    fits = dict(zip(CHANGE_METHODS, _reported(results, FITTING, progress), strict=True))
    models = {method: fit for method, fit in fits.items() if isinstance(fit, Model)}
    if not models:
        raise AdrasterError(fits[CHANGE_METHODS[0]])
    return models, {method: fit for method, fit in fits.items() if isinstance(fit, str)}


def _fit(
    sample: Sample, logarithms: Logarithms | None, options: ChangeOptions, device: str
) -> Model | str:
    """The model, or why this method cannot run."""
    try:
        with using(device):
            fit = fit_change(sample, options.settings, lambda done: None)
    except AdrasterError as error:
        return str(error)
    return as_model(fit, logarithms, (), options)


def _task(function: Callable[..., Any], *values: Any) -> Any:
    """A lazy call whose arguments dask does not take apart."""
    return dask.delayed(function)(*(dask.delayed(value, traverse=False) for value in values))


def _reported(results: Iterator[Any], stage: str, progress: Progress) -> Iterator[Any]:
    """The results of one task a method, with progress."""
    progress(stage, 0)
    for done, result in enumerate(results, 1):
        progress(stage, done / len(CHANGE_METHODS))
        yield result
