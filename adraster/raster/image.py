"""One image's bands and its own quality mask, placed on a grid."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import reduce
from typing import NamedTuple

import numpy as np
from dask.task_spec import Task

from adraster.raster.grid import Box, Grid
from adraster.raster.inputs.bands import runs_of
from adraster.raster.inputs.quality import MARGIN_METRES, Classifier, margin_on
from adraster.raster.inputs.source import Opened, Source
from adraster.raster.layer import Graphs, Layer, Pixels
from adraster.raster.placement import NoOverlapError, Shift, Warp, footprint, map_crs, place

# A quality mask hides a pixel of which it flags this share. Its margin sees to the rest.
_HIDDEN_SHARE = 0.25


class Seen(NamedTuple):
    """(bands, rows, columns), where they hold data, and where the quality mask hides that."""

    values: np.ndarray
    valid: np.ndarray
    hidden: np.ndarray | None = None

    @property
    def clear(self) -> np.ndarray:
        return self.valid if self.hidden is None else self.valid & ~self.hidden


@dataclass(frozen=True)
class Image:
    name: str
    layers: tuple[Layer, ...]
    quality: tuple[Layer, ...] = ()
    # What the quality mask leaves out, in words.
    masking: str = ""
    day: date | None = None
    # The other tiles of a mosaic. Where they overlap, the first clear one shows.
    others: tuple["Image", ...] = ()

    @property
    def band_names(self) -> tuple[str, ...]:
        return tuple(name for layer in self.layers for name in layer.source.band_names)

    @property
    def roles(self) -> tuple[str, ...]:
        """Both near infrareds count as one."""
        roles = (role for layer in self.layers for role in layer.source.band_roles)
        return tuple("nir" if role == "nir08" else role for role in roles)

    @property
    def count(self) -> int:
        return sum(layer.source.count for layer in self.layers)

    @property
    def dtype(self) -> np.dtype:
        own = (layer.dtype for layer in self.layers)
        return np.result_type(*own, *(other.dtype for other in self.others))

    def with_layers(self, change: Callable[[Layer], Layer]) -> "Image":
        """The image with `change` applied to each of its rasters, always in the same order."""
        layers, quality = (tuple(map(change, own)) for own in (self.layers, self.quality))
        others = tuple(other.with_layers(change) for other in self.others)
        return replace(self, layers=layers, quality=quality, others=others)

    def select(self, positions: Sequence[int]) -> "Image":
        runs = runs_of([layer.source for layer in self.layers], positions)
        layers = tuple(replace(self.layers[n], source=source) for n, source in runs)
        return replace(self, layers=layers, others=tuple(o.select(positions) for o in self.others))

    def unmasked(self) -> "Image":
        return replace(self, quality=(), others=tuple(other.unmasked() for other in self.others))

    def task(self, box: Box, graphs: Graphs) -> Task:
        tiles = [self, *self.others]
        if self.others:
            tiles = [tile for tile in tiles if tile.layers[0].window(box)] or [self]
        dtype, tasks = self.dtype, []
        for tile in tiles:
            parts = (layer.task(box, graphs) for layer in (*tile.layers, *tile.quality))
            tasks.append(Task(None, _stack, dtype, len(tile.layers), *parts))
        return tasks[0] if len(tasks) == 1 else Task(None, _merge, *tasks)


def _stack(dtype: np.dtype, count: int, *parts: Pixels) -> Seen:
    bands, valids = zip(*parts[:count], strict=True)
    values = np.concatenate(bands, dtype=dtype) if count > 1 else bands[0].astype(dtype, copy=False)
    valid, flags = reduce(np.logical_and, valids), [p[0][0] > _HIDDEN_SHARE for p in parts[count:]]
    return Seen(values, valid, valid & reduce(np.logical_or, flags) if flags else None)


def _merge(first: Seen, *others: Seen) -> Seen:
    values, valid, clear = first.values, first.valid, first.clear
    for other in others:
        np.copyto(values, other.values, where=~clear & (other.clear | ~valid))
        valid, clear = valid | other.valid, clear | other.clear
    return Seen(values, valid, valid & ~clear)


def grid_of(tiles: Sequence[Opened]) -> Grid:
    """The first tile's finest pixels, over all tiles."""
    grid, *others = (_finest(tile.sources) for tile in tiles)
    boxes = [footprint(other, grid) for other in others if other.georeferenced]
    return grid.cropped(reduce(Box.union, boxes, grid.box)) if boxes else grid


def _finest(sources: Sequence[Source]) -> Grid:
    return min((part.grid for part in sources), key=lambda grid: abs(grid.transform.determinant))


def placed(tiles: Sequence[Opened], grid: Grid, reference: str, classes: tuple[str, ...]) -> Image:
    """The tiles as one image on the grid of `reference`. The first of them gets the notes."""
    images: list[Image] = []
    for tile in tiles:
        with suppress(*[NoOverlapError] * (bool(images) or tile is not tiles[-1])):
            images.append(_tile(tile, grid, reference, classes))
    first, *others = images
    tiles[0].notes += _notes(first, grid, reference, len(tiles))
    masking = next((image.masking for image in images if image.masking), "")
    return replace(first, name=tiles[0].name, masking=masking, others=tuple(others))


def _tile(opened: Opened, grid: Grid, reference: str, classes: tuple[str, ...]) -> Image:
    places: dict[Grid, Shift | Warp] = {}

    def layer(source: Source, classify: Classifier | None = None) -> Layer:
        if source.grid not in places:
            places[source.grid] = place(source.grid, grid, source.name, reference)
        return Layer(source, places[source.grid], classify, classify.margin if classify else 0)

    masks = opened.quality if classes else []
    quality = tuple(
        layer(q.source, Classifier(q.legend, classes, margin_on(q.source.grid))) for q in masks
    )
    kinds = [kind for kind in classes if any(c.kind == kind for q in masks for c in q.legend)]
    margin = f"{MARGIN_METRES} m" if grid.in_metres else "2 pixels"
    names = " and ".join(q.name for q in masks)
    masking = masks and f"{', '.join([*kinds, 'fill'])} in its {names}, with a margin of {margin}"
    return Image(opened.name, tuple(map(layer, opened.sources)), quality, masking or "", opened.day)


def _notes(image: Image, grid: Grid, reference: str, tiles: int) -> Iterator[str]:
    name = image.name
    if tiles > 1:
        yield f"{name} is a mosaic of {tiles} tiles."
    for layer in image.layers:
        own = layer.source.grid
        if isinstance(layer.placement, Warp):
            how = "averaged" if math.prod(layer.placement.scale) > 1.01 else "interpolated"
            what = name if len(image.layers) == 1 else f"Part of {name}"
            yield f"{what} was regridded ({how}) onto the grid of {reference}."
        elif tiles == 1 and (layer.placement != Shift() or own.shape != grid.shape):
            yield (
                f"{name} has another extent and was aligned to the grid of {reference}; "
                "only the ground in both is scored."
            )
        if own.georeferenced != grid.georeferenced and not (own.gcps or grid.gcps):
            yield (
                f"Only one of {reference} and {name} is georeferenced; "
                "they were matched pixel for pixel."
            )
        elif bool(map_crs(own)) != bool(map_crs(grid)):
            yield f"Only one of {reference} and {name} has a CRS; it was taken to hold for both."
