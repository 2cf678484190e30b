"""Every change method's scores and flags on labelled ground."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from adraster.errors import AdrasterError
from adraster.options import ChangeOptions
from adraster.pipeline.evaluation import Evaluation, fit_all
from adraster.pipeline.fitting import sample_pair
from adraster.pipeline.job import finder_for
from adraster.pipeline.progress import SCORING, Progress
from adraster.pipeline.scoring import score
from adraster.pipeline.workers.base import Workers
from adraster.places.pieces import MEASURES, Pieces, joined, pieces_of
from adraster.places.regions import Finder
from adraster.raster.areas.rasters import RasterArea
from adraster.raster.grid import Box
from adraster.raster.patch import Patch
from adraster.raster.scene import Scene
from adraster.scoring.model import Model

_CLASSES = ("changed", "unchanged")
# Up to this size a scene is scored whole. Of a larger one, each class gets half as much.
_SCORED_PIXELS = 4_200_000
_CELL = 96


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
    boxes, weights = _labelled_boxes(scene, options.seed)
    for name in _CLASSES:
        _require(name, any(name in classes for classes in boxes.values()))
    blind = replace(scene, areas={k: v for k, v in scene.areas.items() if k not in _CLASSES})
    sample, logarithms = sample_pair(blind, options, workers, progress)
    models, refusals = fit_all(
        sample, logarithms, scene.grid.size, options, device, workers, progress
    )

    shared, halo = workers.share(models), max(m.halo for m in models.values())
    finders = [finder_for(model, scene, options) for model in models.values()]
    look = partial(_labelled_scores, finders, halo, device)
    tasks = (
        scene.map(look, box.grown(halo), shared, box, classes) for box, classes in boxes.items()
    )
    parts, pieces = [], []
    for done, (part, found) in enumerate(workers.map(tasks, scene.boxes_together)):
        progress(SCORING, done / len(boxes))
        parts.append(part)
        pieces.append(found)
    by_class = [np.concatenate(columns, axis=1) for columns in zip(*parts, strict=True)]
    for name, columns in zip(_CLASSES, by_class, strict=True):
        _require(name, columns.size > 0)
    notes = [] if max(weights) == 1 else [
        "The labelled ground is too large to score whole, so the figures are estimates from "
        "windows drawn at random over each class."
    ]  # fmt: skip
    scores = dict(zip(models, zip(*by_class, strict=True), strict=True))
    changed = weights[0] * by_class[0].shape[1]
    f1 = {}
    for n, (method, model) in enumerate(models.items()):
        objects = joined([found[n] for found in pieces if found[n]], len(_CLASSES))
        flagged = objects.sums[finders[n].accepts(objects, model), MEASURES]
        hits, false_alarms = flagged.sum(axis=0) * weights
        f1[method] = float(2 * hits / (changed + hits + false_alarms))
    return Evaluation(scores, refusals, options, notes, f1)


def _require(name: str, found: bool) -> None:
    if not found:
        raise AdrasterError(
            f"--truth marks no valid pixel as {name}; check masks and bounds, and that a raster "
            "has 1 for changed and 0 for unchanged, with neither as its nodata value."
        )


def _labelled_boxes(scene: Scene, seed: int) -> tuple[dict[Box, list[str]], list[float]]:
    """The boxes to score with their classes, and how many pixels one of each class stands for.

    Each class draws its own boxes, or ground beside changes would swamp the unchanged class.
    """
    grid = scene.grid
    if grid.size <= _SCORED_PIXELS:
        return {box: list(_CLASSES) for _, box in grid.box.cells(384, 384)}, [1, 1]
    rng, most = np.random.default_rng(seed), _SCORED_PIXELS // 2 // _CELL**2
    boxes: dict[Box, list[str]] = {}
    weights = []
    for name in _CLASSES:
        everywhere = np.ones([-(-length // _CELL) for length in grid.shape], bool)
        corners = _CELL * np.argwhere(
            scene.coverage(name, _CELL) if name in scene.areas else everywhere
        )
        weights.append(max(1.0, len(corners) / most))
        for top, left in rng.permutation(corners)[:most].tolist():
            box = Box(top, left, min(top + _CELL, grid.height), min(left + _CELL, grid.width))
            boxes.setdefault(box, []).append(name)
    return dict(sorted(boxes.items())), weights


def _labelled_scores(
    finders: list[Finder],
    halo: int,
    device: str,
    patch: Patch,
    models: dict[str, Model],
    box: Box,
    classes: list[str],
) -> tuple[list[np.ndarray], list[Any]]:
    """For each class an array (methods, pixels), and for each method the pieces of its flags."""
    outer = box.grown(halo)
    labels = {"unchanged": ~patch.areas["changed"]} | patch.areas
    inner = box.within(outer)
    wanted = np.array(
        [(labels[name] & patch.valid)[inner] & (name in classes) for name in _CLASSES]
    )
    scores = np.empty((len(models), *box.shape), np.float32)
    pieces: list[Pieces | None] = []
    for layer, model, finder in zip(scores, models.values(), finders, strict=True):
        own = box.grown(model.halo).within(outer)
        images = tuple(np.ascontiguousarray(image[:, *own]) for image in patch.images)
        layer[:], evidence = score(Patch(images, patch.valid[own], {}), model, box, False, device)
        mask = finder.mask(layer, evidence)
        pieces.append(
            pieces_of(mask, box, layer, evidence, wanted[:, mask]) if mask.any() else None
        )
    return [scores[:, pixels] for pixels in wanted], pieces
