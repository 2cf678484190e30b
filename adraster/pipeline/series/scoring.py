"""Following each chunk of a scene through its dates."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, tee

import numpy as np

from adraster.kernels.history import GROUPS, SCALARS
from adraster.pipeline.job import Job
from adraster.pipeline.progress import SCORING, Progress
from adraster.pipeline.series.fitting import prepared
from adraster.pipeline.workers.allocator import reusing_freed_memory
from adraster.pipeline.workers.base import Workers
from adraster.places.dated import EventFinder
from adraster.places.pieces import Pieces
from adraster.raster.grid import Box
from adraster.raster.layer import call
from adraster.raster.scene import Scene
from adraster.scoring.series.model import SeriesModel
from adraster.scoring.series.watch import History

_STATE_BYTES = 48 << 20
_LARGEST_SIDE, _DATES_AT_ONCE = 2048, 6
# Chunks start this far before the stored blocks, so that their margins reach into one neighbour
# and not two.
_LEAD = 12


@dataclass(frozen=True)
class Follower:
    dates: tuple[Scene, ...]
    model: SeriesModel
    finder: EventFinder

    def __call__(self, box: Box) -> tuple[np.ndarray, Pieces | None, np.ndarray]:
        """The scores, the pieces of events, and the pixel-dates with data and those masked."""
        model, outer = self.model, box.grown(self.model.halo)
        inner, masked = box.within(outer), np.zeros(2, np.int64)
        if not self.dates[0].holds_any(box):
            return np.full(box.shape, np.nan, np.float32), None, masked
        with reusing_freed_memory():
            bands = self.dates[0].images[0].count
            history = History(model.watch, outer.size, bands)
            values = np.empty((_DATES_AT_ONCE, bands, *outer.shape), np.float32)
            clear = np.empty((_DATES_AT_ONCE, *outer.shape), bool)
            for first in range(0, len(self.dates), _DATES_AT_ONCE):
                batch = slice(first, first + _DATES_AT_ONCE)
                for scene in self.dates[first : first + 2 * _DATES_AT_ONCE]:
                    scene.fetch_ahead(outer)
                for n, scene in enumerate(self.dates[batch]):
                    patch = scene.read(outer)
                    masked += [np.count_nonzero(p[inner]) for p in patch.masked.get(0, ())] or 0
                    values[n], clear[n] = (
                        prepared(patch, model.logarithms, model.watch),
                        patch.valid,
                    )
                history.add(model.seasons[batch], values[: n + 1], clear[: n + 1])
        highest = history.highest().reshape(outer.shape)[inner]
        pieces = self.finder.pieces(history.changes(), model, box, patch.areas)
        return (
            np.where(np.isnan(highest), np.float32("nan"), model.calibrated(highest)),
            pieces,
            masked,
        )


def follow_chunks(
    job: Job, follower: Follower, workers: Workers, progress: Progress
) -> Iterator[tuple[Box, np.ndarray, Pieces | None]]:
    shared, (to_score, to_yield) = (
        workers.share(follower),
        tee(_chunks(job.scene, job.options.chunk_size)),
    )
    tasks = (call(Follower.__call__, shared, box) for box in to_score)
    done = 0
    progress(SCORING, 0)
    for (block, found, masked), box in zip(workers.map(tasks), to_yield, strict=True):
        job.valid += block.size - int(np.count_nonzero(np.isnan(block)))
        job.masked[0] = job.masked.get(0, 0) + masked
        yield box, block, found
        done += block.size
        progress(SCORING, done / job.scene.grid.size)


def _chunks(scene: Scene, side: int | None) -> Iterator[Box]:
    rows, cols = scene.only(scene.images[0]).chunk_shape(side and min(side, _LARGEST_SIDE))
    while (
        side is None and rows * cols * 4 * (SCALARS + GROUPS * scene.images[0].count) > _STATE_BYTES
    ):
        rows, cols = (-(-rows // 2), cols) if rows >= 64 else (rows, -(-cols // 2))

    def spans(length: int, step: int) -> list[tuple[int, int]]:
        lead = _LEAD if step > 8 * _LEAD else 0
        return list(pairwise([0, *range(step - lead, length - lead, step), length]))

    across, panel = spans(scene.grid.width, cols), -(-scene.panel_width(cols) // cols)
    for first in range(0, len(across), panel):
        for top, bottom in spans(scene.grid.height, rows):
            yield from (
                Box(top, left, bottom, right) for left, right in across[first : first + panel]
            )
