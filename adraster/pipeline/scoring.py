"""Scoring a scene chunk by chunk: as a stream for the writer, or as a dask array."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import tee
from typing import Any

import numpy as np

from adraster.kernels.backend import using
from adraster.pipeline.job import Job
from adraster.pipeline.progress import SCORING, Progress
from adraster.pipeline.workers.allocator import reusing_freed_memory
from adraster.pipeline.workers.base import Workers
from adraster.raster.chunks import enlarged
from adraster.raster.grid import Box
from adraster.raster.scene import Patch, Scene
from adraster.scoring.model import Model
from adraster.scoring.stages import Block

# Looks at a chunk and its calibrated scores while its pixels are still at hand.
Inspect = Callable[[Patch, Model, Box, np.ndarray], Any]


def chunks(scene: Scene, side: int | None, workers: Workers) -> Iterator[Box]:
    """Row by row within upright panels, so that the margins of a chunk are still in the cache."""
    rows, cols = scene.chunk_shape(side)
    if side is None and not workers.local and scene.boxes_together == 1:
        rows, cols = enlarged((rows, cols), scene.images, scene.grid, 4 * workers.threads)
    for _, panel in scene.grid.box.cells(scene.grid.height, scene.panel_width(cols)):
        yield from (box for _, box in panel.cells(rows, cols))


def score_blocks(
    job: Job, workers: Workers, progress: Progress, inspect: Inspect | None
) -> Iterator[tuple[Box, np.ndarray, Any]]:
    """Each chunk's box, its block of the layer, and what `inspect` made of it on the worker."""
    scene, model = job.scene, workers.share(job.model)
    to_score, to_yield = tee(chunks(scene, job.options.chunk_size, workers))
    how = job.options.raw, job.device, inspect
    tasks = (
        scene.map(score_and_inspect, b.grown(job.model.halo), model, b, *how) for b in to_score
    )
    done, total = 0, scene.grid.height * scene.grid.width
    progress(SCORING, 0)
    for (block, found), box in zip(workers.map(tasks, scene.boxes_together), to_yield, strict=True):
        yield box, block, found
        done += block.size
        progress(SCORING, done / total)


def score_lazily(job: Job) -> Any:
    from adraster.raster.lazy import map_chunks

    scene, model = replace(job.scene, areas={}), job.model
    function = partial(_score_chunk, model, job.options.raw, job.device)
    chunk = scene.chunk_shape(job.options.chunk_size)
    return map_chunks(scene, function, chunk, model.halo, np.dtype(np.float32))


def _score_chunk(model: Model, raw: bool, device: str, patch: Patch, box: Box) -> np.ndarray:
    return score(patch, model, box, raw, device)


def score(patch: Patch, model: Model, box: Box, raw: bool, device: str = "cpu") -> np.ndarray:
    """The layer's values in `box`, from a patch of that box grown by the model's halo."""
    block = Block(patch.images, patch.valid, box.grown(model.halo)[:2])
    with using(device), reusing_freed_memory():
        return model.score(block, raw)


def score_and_inspect(
    patch: Patch, model: Model, box: Box, raw: bool, device: str, inspect: Inspect | None
) -> tuple[np.ndarray, Any]:
    block = score(patch, model, box, raw, device)
    return block, inspect and inspect(patch, model, box, model.calibrated(block) if raw else block)
