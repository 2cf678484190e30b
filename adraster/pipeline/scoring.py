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
from adraster.raster.patch import Patch
from adraster.raster.scene import Scene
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
    """Each chunk's box, its block of the layer, and the pieces of regions in it.

    The job gets its counts of valid and of masked pixels.
    """
    scene, model = job.scene, workers.share(job.model)
    to_score, to_yield = tee(chunks(scene, job.options.chunk_size, workers))
    how = job.options.raw, job.device, finder
    tasks = (scene.map(_score_and_find, b.grown(job.model.halo), model, b, *how) for b in to_score)
    done, total = 0, scene.grid.size
    progress(SCORING, 0)
    results = workers.map(tasks, scene.boxes_together)
    for (block, found, masked), box in zip(results, to_yield, strict=True):
        job.valid += block.size - int(np.count_nonzero(np.isnan(block)))
        for n, counts in masked.items():
            job.masked[n] = job.masked.get(n, 0) + counts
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
) -> tuple[np.ndarray, Pieces | None, dict[int, np.ndarray]]:
    block, evidence = score(patch, model, box, raw, device)
    inner = box.within(box.grown(model.halo))
    masked = {
        n: np.array([np.count_nonzero(p[inner]) for p in own]) for n, own in patch.masked.items()
    }
    if finder is None:
        return block, None, masked
    scores = model.calibrated(block) if raw else block
    return block, finder(patch, model, box, scores, evidence), masked


def find_regions(job: Job, workers: Workers, progress: Progress) -> None:
    """Score the scene only to give the job its counts of pixels, and its regions."""
    job.valid, job.masked = 0, {}
    parts = [found for _, _, found in score_blocks(job, workers, progress, job.finder) if found]
    job.scene.verify()
    job.regions = job.finder.regions(job.scene, job.model, parts)
    job.flagged = job.regions.pixels
