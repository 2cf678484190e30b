"""The report's map: imagery, what was flagged over it, and the numbered regions."""

from typing import Any

import numpy as np

from adraster.pipeline.job import Job
from adraster.pipeline.workers.base import Workers
from adraster.places.regions import Regions
from adraster.report.pictures import Stretch, score_picture
from adraster.report.views import View

MAP_SIDE = 1024
# In a huge scene every cell has a pixel above a plain threshold, so only this share is painted.
_MOST_PAINTED = 0.03
# Where a number may stand beside its ring, in screen pixels, on a map about this large.
_SHOWN_SIDE = 640
_OFFSETS = np.array(
    [(14, -14), (-14, -14), (14, 14), (-14, 14), (20, 0), (-20, 0), (0, -19), (0, 19)]
)
_CLEAR = 22


def overview_map(
    job: Job,
    regions: Regions,
    views: list[View],
    scores: np.ndarray,
    middles: np.ndarray,
    workers: Workers,
) -> dict[str, Any]:
    """`scores` is the layer pooled to MAP_SIDE, and `middles` are the regions' columns and rows."""
    grid, level = job.scene.grid, job.level
    step = 1 << ((max(grid.shape) - 1) // MAP_SIDE).bit_length()
    backdrops = ((view, view.backdrop(step, workers)) for view in reversed(views))
    view, imagery = next((pair for pair in backdrops if pair[1] is not None), (None, None))
    shades = scores[None] if imagery is None else np.where(np.isnan(scores), np.nan, imagery)
    floor = level if step == 1 else max(level, float(np.nanquantile(scores, 1 - _MOST_PAINTED)))
    painted = regions.coverage(step) if job.finds_places else scores >= floor
    # Rows that run northwards, as in many netCDF files, would show a mirror image.
    flipped = grid.in_metres and grid.transform.e > 0
    size = step * np.array(scores.shape[::-1])
    places = middles / size
    if flipped:
        places[:, 1] = 1 - places[:, 1]
    offsets = _label_offsets(places, size * _SHOWN_SIDE / size.max())
    return {
        "image": view and view.image.name,
        "backdrop": Stretch.of(shades.reshape(len(shades), -1)).picture(shades),
        "scores": score_picture(np.where(painted, scores, np.nan), level),
        "floor": floor,
        "step": step,
        "aspect": float(size[0] / size[1]),
        "flipped": flipped,
        "has_gaps": np.isnan(scores).any(),
        "markers": np.hstack([(100 * places).round(2), offsets]).tolist(),
    }


def _label_offsets(places: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Put each number on the map, as clear as can be of the rings and of earlier numbers."""
    taken = rings = places * size
    for n, ring in enumerate(rings):
        spots = ring + _OFFSETS
        room = np.abs(spots[:, None] - np.delete(taken, n, axis=0)).max(axis=2)
        inside = ((spots > 8) & (spots < size - 8)).all(axis=1)
        taken = np.vstack([taken, spots[np.argmax(room.min(axis=1, initial=_CLEAR) * inside)]])
    return (taken[len(rings) :] - rings).round()
