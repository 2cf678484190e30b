"""A result's places, for Python."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array
import numpy as np
import pandas as pd
import xarray as xr

from adraster.errors import AdrasterError
from adraster.pipeline.job import Job
from adraster.pipeline.progress import silent
from adraster.pipeline.scoring import find_regions
from adraster.pipeline.workers.choice import open_workers
from adraster.places.dated import DatedRegions
from adraster.places.events import Onsets
from adraster.raster.grid import Box

_KEY = "adraster_job"


@dataclass(frozen=True)
class Places:
    """`table` has the columns of a regions file, and shapely outlines in `crs` as "geometry"."""

    verdict: str
    count: int
    # Square metres, or pixels for an image without a CRS.
    area: float
    table: pd.DataFrame
    crs: Any

    def __len__(self) -> int:
        return self.count

    def __repr__(self) -> str:
        shown = self.table[["rank", "stand_out", "area", "description", "bands"]]
        shown = shown.join(self.table.filter(["first_changed"]))
        return "\n".join(
            [self.verdict, shown.to_string(index=False, max_rows=20)][: 1 + len(shown)]
        )

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        rows: list[dict[Any, Any]] = self.table.to_dict("records")
        features = [
            {
                "type": "Feature",
                "geometry": row.pop("geometry").__geo_interface__,
                "properties": row,
            }
            for row in rows
        ]
        return {"type": "FeatureCollection", "features": features}


@dataclass(frozen=True)
class _Link:
    """xarray copies and pickles an array's encoding. The job stays one, and stays here."""

    job: Job

    def __deepcopy__(self, _: Any) -> "_Link":
        return self

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return str, ()


def linked(scores: xr.DataArray, job: Job) -> xr.DataArray:
    scores.encoding[_KEY] = _Link(job)
    return scores


def with_onsets(scores: xr.DataArray, job: Job) -> xr.DataArray:
    """The scores of a series with the coordinate `onset`, which is painted when it is read."""
    assert isinstance(job.regions, DatedRegions)
    chunks = dask.array.core.normalize_chunks(2048, scores.shape)
    paint = partial(_painted, job.regions.onsets)
    onsets = dask.array.map_blocks(paint, chunks=chunks, meta=np.empty((0, 0), np.int32))
    dated = scores.assign_coords(onset=(scores.dims, onsets))
    dated.coords["onset"].encoding["grid_mapping"] = scores.rio.grid_mapping
    return dated


def _painted(onsets: Onsets, block_info: Any = None) -> np.ndarray:
    (top, bottom), (left, right) = block_info[None]["array-location"]
    return onsets(Box(top, left, bottom, right))


def find_places(scores: xr.DataArray) -> Places:
    """The answer of a verb: the ranked places, or that nothing stands out.

    A result that was not written to a file is scored once more for this.

    Parameters
    ----------
    scores
        What `change`, `tiles` or `series` returned. Their `top` and `min_area` apply.
    """
    link = getattr(scores, "encoding", {}).get(_KEY)
    if not isinstance(link, _Link) or scores.shape != link.job.scene.grid.shape:
        raise AdrasterError(
            "find_places takes the result of change or tiles as it was returned; "
            "for a part of the scene, give them bounds."
        )
    job = link.job
    if job.regions is None:
        with open_workers(job.options.scheduler) as workers:
            find_regions(job, workers, silent)
    assert job.regions is not None
    from shapely import from_wkb

    from adraster.places.table import table_of

    outlines, columns = table_of(job.regions, job.marks)
    table = pd.DataFrame(columns | {"geometry": from_wkb(outlines)})
    return Places(job.answer, job.regions.count, job.regions.area, table, job.scene.grid.crs)
