"""The rows of a file of regions: the listed regions, then marks that no region stands for."""

from typing import Any

import numpy as np
import shapely

from adraster.places.regions import Regions
from adraster.raster.areas.marks import Marks
from adraster.raster.grid import apply

# Outlines are traced this many runs at a time, since a shape takes several times its WKB's room.
_RUNS = 200_000
_BLANKS = {"O": "", "f": np.nan, "i": 0, "M": "NaT"}


def table_of(regions: Regions, marks: Marks | None) -> tuple[np.ndarray, dict[str, Any]]:
    """The outlines on the map as WKB, and the columns."""
    scene, columns, listed = regions.scene, regions.columns, np.arange(regions.listed)

    def on_map(shapes: np.ndarray) -> np.ndarray:
        moved = shapely.transform(
            shapes, lambda at: np.column_stack(apply(scene.grid.transform, *at.T))
        )
        return np.asarray(shapely.to_wkb(moved))

    batches = np.bincount(regions.objects.owners)[listed].cumsum() // _RUNS
    parts = np.split(listed, np.flatnonzero(np.diff(batches)) + 1)
    outlines = np.concatenate([on_map(regions.outlines(part)) for part in parts])
    if marks is None:
        return outlines, columns
    shapes = shapely.transform(marks.shapes, lambda at: at - (scene.crop.left, scene.crop.top))
    wanted = shapely.STRtree(regions.outlines(listed[columns["verdict"] == "yes"]))
    shown = np.isin(np.arange(len(shapes)), wanted.query(shapes, "intersects")[0])
    rest = ~(shown & (marks.verdicts == "yes")) & ~shapely.is_empty(shapes)
    extra = {
        name: np.full(rest.sum(), _BLANKS[c.dtype.kind], c.dtype) for name, c in columns.items()
    }
    extra["rank"] = regions.listed + 1 + np.arange(rest.sum())
    extra["status"][:], extra["verdict"][:] = "mark", marks.verdicts[rest]
    columns = {name: np.append(column, extra[name]) for name, column in columns.items()}
    return np.append(outlines, on_map(shapes[rest])), columns
