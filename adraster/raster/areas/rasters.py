"""A raster as an area on a grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from dask.task_spec import Task

from adraster.errors import AdrasterError
from adraster.raster.areas.classes import check_classes
from adraster.raster.gdal.versions import Version
from adraster.raster.grid import Box, Grid
from adraster.raster.inputs.opening import one_day
from adraster.raster.inputs.quality import LEGENDS, Classifier, bands_needed, known_mask
from adraster.raster.inputs.source import Choice
from adraster.raster.layer import Graphs, Layer, Pixels, run
from adraster.raster.placement import place

SCAN_SIDE = 2048


@dataclass(frozen=True, eq=False)
class RasterArea:
    layer: Layer
    share: float  # a pixel is inside when more than this share of it is flagged
    versions: tuple[Version, ...]

    def task(self, box: Box, graphs: Graphs) -> Task:
        return Task(None, _exceeds, self.layer.task(box, graphs), self.share)

    def with_layers(self, change: Callable[[Layer], Layer]) -> "RasterArea":
        layer = change(self.layer)
        same = layer.source is self.layer.source and layer.placement == self.layer.placement
        return self if same else replace(self, layer=layer)

    def coverage(self, box: Box, cell: int) -> np.ndarray:
        height, width = box.shape
        covered = np.zeros((-(-height // cell), -(-width // cell)), bool)
        in_strips = self.layer.source.reader.block_shape[1] == self.layer.source.grid.width
        shape = (max(1, SCAN_SIDE**2 // width), width) if in_strips else (SCAN_SIDE, SCAN_SIDE)
        for _, part in Box(0, 0, height, width).cells(*shape):
            inside = run(partial(self.task, part.moved(box.top, box.left)))
            if not inside.any():
                continue
            rows = np.arange(part.top, part.bottom) // cell
            cols = np.arange(part.left, part.right) // cell
            for axis, cells in ((1, cols), (0, rows)):
                starts = np.flatnonzero(np.diff(cells, prepend=-1))
                inside = np.logical_or.reduceat(inside, starts, axis)
            covered[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1] |= inside
        return covered


def _exceeds(pixels: Pixels, share: float) -> np.ndarray:
    flagged = pixels[0][0]
    return flagged.view(bool) if flagged.dtype == np.uint8 else flagged > share


def _classify(classes: tuple[float, ...], values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    # A class that is asked for counts even if it is the nodata value, as in Sentinel-2's SCL.
    return np.isin(values[0], classes) if classes else valid & values.any(axis=0)


def open_raster_area(
    source: Any,
    values: Sequence[float],
    grid: Grid,
    reference: str,
    share: float,
    classes: tuple[str, ...],
) -> tuple[RasterArea, list[Path]]:
    opened, *others = (tile for each in one_day(source) for tile in each.open(Choice()))
    if others:
        raise AdrasterError(f"{opened.name} is a mosaic; join its tiles with gdalbuildvrt first.")
    raster = opened.sources[0].as_classes()
    known = known_mask(raster.name) or known_mask(
        str(getattr(source, "name", "") or raster.band_names[0])
    )
    legend = LEGENDS[known] if known and classes and not len(values) else ()
    classify: Any = partial(_classify, tuple(values))
    if legend and raster.count >= bands_needed(legend):
        classify = Classifier(legend, classes)
    elif len(opened.sources) > 1 or (raster.count > 1 and (len(values) or raster.count != 3)):
        raise AdrasterError(
            f"{opened.name} has several bands, so it does not mark an area; give a one-band raster."
        )
    elif len(values):
        check_classes(raster, values, opened.name)
    layer = Layer(raster, place(raster.grid, grid, opened.name, reference), classify)
    return RasterArea(layer, share, tuple(opened.versions)), opened.files
