"""What an area offers, whether it is a raster or polygons."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from dask.task_spec import Task

from adraster.raster.areas.rasters import open_raster_area
from adraster.raster.gdal.versions import Version
from adraster.raster.grid import Box, Grid
from adraster.raster.inputs.vectors import is_vector
from adraster.raster.layer import Graphs, Layer

ANY_OVERLAP = 1e-3
MOSTLY = 0.5


class Area(Protocol):
    @property
    def versions(self) -> tuple[Version, ...]:
        """Of the files that are read while the job runs."""

    def task(self, box: Box, graphs: Graphs) -> Task:
        """A task for the (rows, columns) flags of `box`."""

    def coverage(self, box: Box, cell: int) -> np.ndarray:
        """Which cells, counted from the corner of `box`, hold any of the area."""

    def with_layers(self, change: Callable[[Layer], Layer]) -> "Area":
        """The area with `change` applied to any raster behind it."""


def open_area(
    source: Any,
    values: Sequence[float],
    grid: Grid,
    reference: str,
    share: float,
    classes: tuple[str, ...] = (),
) -> tuple[Area, list[Path]]:
    """The area on `grid`, and the local files that it comes from.

    Of a maker's quality mask it is these `classes`, unless `values` are given.
    """
    if is_vector(source):
        from adraster.raster.areas.polygons import open_polygons

        return open_polygons(source, grid, reference)
    return open_raster_area(source, values, grid, reference, share, classes)
