"""Scoring a scene chunk by chunk: as a stream for the writer, or as a dask array."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import tee
from typing import Any

import numpy as np

from adraster.pipeline.model import Model
from adraster.pipeline.progress import SCORING, Progress
from adraster.pipeline.sampling import scene_batch
from adraster.pipeline.workers import Workers
from adraster.raster.grid import Box
from adraster.raster.scene import Patch, Scene


@dataclass(frozen=True)
class Flagged:
    """The flagged pixels of a chunk: flat positions in its box, and their scores."""

    box: Box
    index: np.ndarray
    scores: np.ndarray


def chunks(scene: Scene, side: int | None) -> Iterator[Box]:
    """Row by row within upright panels, so that the margins of a chunk are still in the cache."""
    rows, cols = scene.chunk_shape(side)
    for _, panel in scene.grid.box.cells(scene.grid.height, scene.panel_width(cols)):
        yield from (box for _, box in panel.cells(rows, cols))


def score_blocks(
    scene: Scene, model: Model, raw: bool, side: int | None, workers: Workers, progress: Progress
) -> Iterator[tuple[Box, np.ndarray]]:
    shared, halo = workers.share(model), model.scorer.halo
    to_score, to_yield = tee(chunks(scene, side))
    tasks = (scene.map(score, box.grown(halo), shared, box, raw) for box in to_score)
    done, total = 0, scene.grid.height * scene.grid.width
    progress(SCORING, 0)
    for block, box in zip(workers.map(tasks, scene_batch(scene)), to_yield, strict=True):
        yield box, block
        done += block.size
        progress(SCORING, done / total)


def score_lazily(scene: Scene, model: Model, raw: bool, side: int | None) -> Any:
    import dask.array

    shared, halo = dask.delayed(model, traverse=False), model.scorer.halo
    rows: dict[int, list[Any]] = {}
    for _, box in scene.grid.box.cells(*scene.chunk_shape(side)):
        task = scene.map(score, box.grown(halo), shared, box, raw)
        rows.setdefault(box.top, []).append(dask.array.from_delayed(task, box.shape, np.float32))
    return dask.array.block(list(rows.values()))


def score(patch: Patch, model: Model, box: Box, raw: bool) -> np.ndarray:
    return model.score(patch, box, raw)
