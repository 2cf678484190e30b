"""Scoring a scene chunk by chunk: as a stream for the writer, or as a dask array."""

from collections.abc import Callable, Iterator
from itertools import tee
from typing import Any

import numpy as np

from adraster.kernels.backend import using
from adraster.pipeline.model import Model
from adraster.pipeline.progress import SCORING, Progress
from adraster.pipeline.summary import Summary
from adraster.pipeline.workers import Workers
from adraster.raster.chunks import enlarged
from adraster.raster.grid import Box
from adraster.raster.scene import Patch, Scene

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
    job: Summary, workers: Workers, progress: Progress, inspect: Inspect | None
) -> Iterator[tuple[Box, np.ndarray, Any]]:
    """Each chunk's box, its block of the layer, and what `inspect` made of it on the worker."""
    scene, model = job.scene, workers.share(job.model)
    to_score, to_yield = tee(chunks(scene, job.options.chunk_size, workers))
    tasks = (_task(score_and_inspect, job, model, box, inspect) for box in to_score)
    done, total = 0, scene.grid.height * scene.grid.width
    progress(SCORING, 0)
    for (block, found), box in zip(workers.map(tasks, scene.boxes_together), to_yield, strict=True):
        yield box, block, found
        done += block.size
        progress(SCORING, done / total)


def score_lazily(job: Summary) -> Any:
    import dask.array

    scene, model = job.scene, dask.delayed(job.model, traverse=False)
    rows: dict[int, list[Any]] = {}
    for _, box in scene.grid.box.cells(*scene.chunk_shape(job.options.chunk_size)):
        block = dask.array.from_delayed(_task(score, job, model, box), box.shape, np.float32)
        rows.setdefault(box.top, []).append(block)
    return dask.array.block(list(rows.values()))


def _task(function: Callable[..., Any], job: Summary, model: Any, box: Box, *more: Any) -> Any:
    grown = box.grown(job.model.scorer.halo)
    return job.scene.map(function, grown, model, box, job.options.raw, job.device, *more)


def score(patch: Patch, model: Model, box: Box, raw: bool, device: str) -> np.ndarray:
    with using(device):
        return model.score(patch, box, raw)


def score_and_inspect(
    patch: Patch, model: Model, box: Box, raw: bool, device: str, inspect: Inspect | None
) -> tuple[np.ndarray, Any]:
    block = score(patch, model, box, raw, device)
    return block, inspect and inspect(patch, model, box, model.calibrated(block) if raw else block)
