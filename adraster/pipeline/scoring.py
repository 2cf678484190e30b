"""Scoring a scene chunk by chunk: as a stream for the writer, or as a dask array."""

from collections.abc import Iterator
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
from adraster.places.pieces import Pieces
from adraster.places.regions import Finder
from adraster.raster.chunks import enlarged
from adraster.raster.grid import Box
from adraster.raster.scene import Patch, Scene
from adraster.scoring.model import Model
from adraster.scoring.stages import Block


def chunks(scene: Scene, side: int | None, workers: Workers) -> Iterator[Box]:
    """Row by row within upright panels, so that the margins of a chunk are still in the cache."""
    rows, cols = scene.chunk_shape(side)
    if side is None and not workers.local and scene.boxes_together == 1:
        rows, cols = enlarged((rows, cols), scene.images, scene.grid, 4 * workers.threads)
    for _, panel in scene.grid.box.cells(scene.grid.height, scene.panel_width(cols)):
        yield from (box for _, box in panel.cells(rows, cols))


def score_blocks(
    job: Job, workers: Workers, progress: Progress, finder: Finder | None
) -> Iterator[tuple[Box, np.ndarray, Pieces | None]]:
    """Each chunk's box, its block of the layer, and the pieces of regions in it."""
    scene, model = job.scene, workers.share(job.model)
    to_score, to_yield = tee(chunks(scene, job.options.chunk_size, workers))
    how = job.options.raw, job.device, finder
    tasks = (scene.map(_score_and_find, b.grown(job.model.halo), model, b, *how) for b in to_score)
    done, total = 0, scene.grid.size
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
    return score(patch, model, box, raw, device)[0]


def score(
    patch: Patch, model: Model, box: Box, raw: bool, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """The layer's values and the evidence in `box`, from a patch with the model's halo."""
    block = Block(patch.images, patch.valid, box.grown(model.halo)[:2])
    with using(device), reusing_freed_memory():
        return model.score(block, raw)


def _score_and_find(
    patch: Patch, model: Model, box: Box, raw: bool, device: str, finder: Finder | None
) -> tuple[np.ndarray, Pieces | None]:
    block, evidence = score(patch, model, box, raw, device)
    if finder is None:
        return block, None
    return block, finder(patch, model, box, model.calibrated(block) if raw else block, evidence)


def find_regions(job: Job, workers: Workers, progress: Progress) -> None:
    """Score the scene only to give the job its counts of pixels, and its regions."""
    valid, parts = 0, []
    for _, block, found in score_blocks(job, workers, progress, job.finder):
        valid += int(np.count_nonzero(~np.isnan(block)))
        parts += [found] if found else []
    job.scene.verify()
    job.valid, job.regions = valid, job.finder.regions(job.scene, job.model, parts)
    job.flagged = job.regions.pixels
