"""One or two images, their masks and named areas, on one grid."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from adraster.errors import AdrasterError
from adraster.raster.areas.opening import ANY_OVERLAP, MOSTLY, Area, open_area
from adraster.raster.chunks import natural_chunk, panel_width
from adraster.raster.gdal.versions import Version
from adraster.raster.grid import Box, Grid
from adraster.raster.image import Image
from adraster.raster.inputs.opening import finest_grid, open_bands
from adraster.raster.inputs.source import Opened
from adraster.raster.inputs.vectors import is_vector
from adraster.raster.layer import Graphs, Layer, as_delayed, new_token, run
from adraster.raster.offsets import Offsets
from adraster.raster.placement import Shift, Warp, box_of_bounds, map_crs, place

if TYPE_CHECKING:  # shapely loads only for a job that needs it
    from adraster.raster.areas.polygons import PolygonArea

RIM = 4


@dataclass(frozen=True)
class Patch:
    """A box of a scene. The values under invalid pixels are arbitrary."""

    images: tuple[np.ndarray, ...]
    valid: np.ndarray
    areas: dict[str, np.ndarray]


@dataclass(frozen=True)
class Scene:
    grid: Grid
    images: tuple[Image, ...]
    notes: tuple[str, ...]
    files: tuple[Path, ...]
    # Everything is placed on the first image's whole grid, so that bounds change no value.
    whole: Grid = field(repr=False)
    crop: Box = field(repr=False)
    masks: tuple[Area, ...] = field(default=(), repr=False)
    areas: dict[str, Area] = field(default_factory=dict, repr=False)
    # Once the last image is moved, the part of the whole grid within its rim.
    within_rim: Box | None = field(default=None, repr=False)
    versions: tuple[Version, ...] = field(default=(), repr=False)
    # The mean rows and columns by which it was moved.
    offset: tuple[float, ...] = (0.0, 0.0)
    # Ground outside it is invalid, and is not read.
    aoi: "PolygonArea | None" = field(default=None, repr=False)

    @property
    def boxes_together(self) -> int:
        """How many boxes to compute at once: boxes of a dask array share its chunks."""
        return 32 if any(layer.lazy for image in self.images for layer in image.layers) else 1

    def chunk_shape(self, side: int | None = None) -> tuple[int, int]:
        """Rows and columns of a chunk: `side`, or else what suits the stored blocks."""
        return natural_chunk(self.images, self.grid) if side is None else (side, side)

    def panel_width(self, cols: int) -> int:
        """How far to go along a row of chunks `cols` wide before starting on the next row."""
        return panel_width(self.images, self.grid, cols)

    def with_area(self, name: str, source: Any, values: Sequence[float] = ()) -> "Scene":
        """Attach polygons, or a raster's nonzero pixels or those with one of `values`."""
        area, files = open_area(source, values, self.whole, self.images[0].name, MOSTLY)
        every_file = tuple(dict.fromkeys([*self.files, *files]))
        return replace(
            self,
            areas=self.areas | {name: area},
            files=every_file,
            versions=self.versions + area.versions,
        )

    def within(self, polygons: Any) -> "Scene":
        """The scene cropped to an area of interest."""
        from adraster.raster.areas.polygons import open_polygons

        if not is_vector(polygons):
            raise AdrasterError(
                "--aoi takes polygons; check the path, or give a raster of what to leave out "
                "as --mask."
            )
        aoi, files = open_polygons(polygons, self.whole, self.images[0].name)
        if (crop := aoi.hull(self.crop)) is None:
            raise AdrasterError("--aoi holds no pixel of the image; check it and any --bounds.")
        grid = self.whole.cropped(crop)
        return replace(self, grid=grid, crop=crop, aoi=aoi, files=(*self.files, *files))

    def with_layers(self, change: Callable[[Layer], Layer]) -> "Scene":
        """The scene with `change` applied to each of its rasters, always in the same order."""
        return replace(
            self,
            images=tuple(replace(i, layers=tuple(map(change, i.layers))) for i in self.images),
            masks=tuple(mask.with_layers(change) for mask in self.masks),
            areas={name: area.with_layers(change) for name, area in self.areas.items()},
        )

    def corrected(self, offsets: Offsets) -> "Scene":
        """The scene with its last image moved onto the ground of the first.

        That uncovers a rim. Up to RIM pixels of it repeat the nearest pixels that were compared,
        so that a slight offset does not frame every map with missing scores.
        """
        *others, last = self.images
        last = replace(last, layers=tuple(layer.corrected(offsets) for layer in last.layers))
        # A raster mask may belong to either date, so it holds in both places.
        moved = (m.with_layers(lambda layer: layer.corrected(offsets)) for m in self.masks)
        masks = *self.masks, *(mask for mask in moved if mask not in self.masks)
        down, right = offsets.nodes
        overhangs = np.rint(
            [-down[0].min(), -right[:, 0].min(), down[-1].max(), right[:, -1].max()]
        )
        top, left, bottom, right = (int(n) if 0 < n <= RIM else 0 for n in overhangs)
        inner = Box(top, left, self.whole.height - bottom, self.whole.width - right)
        offset = tuple(offsets.nodes.mean(axis=(1, 2)).tolist())
        return replace(self, images=(*others, last), masks=masks, within_rim=inner, offset=offset)

    def with_notes(self, *notes: str) -> "Scene":
        return replace(self, notes=(*self.notes, *notes))

    def uncropped(self) -> "Scene":
        return replace(self, grid=self.whole, crop=self.whole.box, areas={}, aoi=None)

    def verify(self) -> None:
        """Refuse to go on if an input has been replaced since it was opened."""
        for version in self.versions:
            version.verify()

    def reading(self, box: Box) -> Box:
        """The box of the whole grid that is read for a box of the scene."""
        box = box.moved(self.crop.top, self.crop.left)
        return box.grown(RIM) if self._meets_rim(box) else box

    def _meets_rim(self, box: Box) -> bool:
        inner = self.within_rim
        return inner is not None and box.intersection(inner) != box.intersection(self.whole.box)

    def coverage(self, name: str, cell: int) -> np.ndarray:
        """Which squares of `cell` pixels hold any of the named area."""
        return self.areas[name].coverage(self.crop, cell)

    def read(self, box: Box) -> Patch:
        return run(partial(self._task, box))

    def map(self, function: Callable[..., Any], box: Box, *args: Any) -> Delayed:
        """`function(patch, *args)`, lazily. Arguments may be Delayed or futures."""
        graphs: Graphs = []
        patch = self._task(box, graphs)
        graphs += [_graph_of(arg) for arg in args if isinstance(arg, Delayed)]
        arguments = [TaskRef(arg.key) if isinstance(arg, Delayed) else arg for arg in args]
        key = f"{getattr(function, '__name__', 'patch').strip('_<>')}-{new_token()}"
        return as_delayed(Task(key, function, patch, *arguments), graphs)

    def _task(self, box: Box, graphs: Graphs) -> Task:
        outer, box = self.reading(box), box.moved(self.crop.top, self.crop.left)
        if self.aoi and not self.aoi.touches(box):
            bands = [(image.count, image.dtype) for image in self.images]
            return Task(None, partial(_nothing, box.shape, bands, tuple(self.areas)))
        images = [image.task(outer, graphs) for image in self.images]
        areas = [area.task(outer, graphs) for area in (*self.areas.values(), *self.masks)]
        if self.aoi:
            areas.append(Task(None, np.logical_not, self.aoi.task(outer, graphs)))
        inside = self.whole.box if outer != box else self.crop
        patch = Task(
            None,
            _assemble,
            outer,
            outer.intersection(inside),
            len(images),
            tuple(self.areas),
            self.within_rim if outer != box else None,
            *images,
            *areas,
        )
        return patch if outer == box else Task(None, _trimmed, patch, outer, box, self.crop)


def _graph_of(value: Delayed) -> HighLevelGraph:
    graph = value.dask
    if isinstance(graph, HighLevelGraph):
        return graph
    return HighLevelGraph.from_collections(str(value.key), graph)


def _nothing(shape: tuple[int, int], bands: list[tuple[int, Any]], areas: tuple[str, ...]) -> Patch:
    images = tuple(np.zeros((count, *shape), dtype) for count, dtype in bands)
    return Patch(images, np.zeros(shape, bool), {name: np.zeros(shape, bool) for name in areas})


def _assemble(
    box: Box,
    inside: Box | None,
    count: int,
    names: tuple[str, ...],
    within_rim: Box | None,
    *parts: Any,
) -> Patch:
    images, areas, masks = (
        parts[:count],
        parts[count : count + len(names)],
        parts[count + len(names) :],
    )
    valid = _marked(inside, box)
    flags = {name: area & valid for name, area in zip(names, areas, strict=True)}
    for _, own in images[:-1]:
        valid &= own
    for mask in masks:
        valid &= ~mask
    values = tuple(np.ascontiguousarray(values) for values, _ in images)
    uncovered, valid = valid & ~images[-1][1], valid & images[-1][1]
    if within_rim and (inner := within_rim.intersection(box)):
        places, (across, along) = np.nonzero(uncovered), inner.within(box)
        nearest = (
            places[0].clip(across.start, across.stop - 1),
            places[1].clip(along.start, along.stop - 1),
        )
        for array in (*values, valid):
            array[..., places[0], places[1]] = array[..., nearest[0], nearest[1]]
    return Patch(values, valid, flags)


def _marked(part: Box | None, box: Box) -> np.ndarray:
    flags = np.zeros(box.shape, bool)
    if part:
        flags[part.within(box)] = True
    return flags


def _trimmed(patch: Patch, outer: Box, box: Box, crop: Box) -> Patch:
    inner, inside = box.within(outer), _marked(box.intersection(crop), box)
    images = tuple(np.ascontiguousarray(image[:, *inner]) for image in patch.images)
    areas = {name: area[inner] & inside for name, area in patch.areas.items()}
    return Patch(images, patch.valid[inner] & inside, areas)


def open_scene(
    sources: Sequence[Any],
    *,
    bands: Sequence[Sequence[int | str] | None] = (),
    bounds: tuple[float, float, float, float] | None = None,
    nodata: Sequence[float | None] = (),
    masks: Sequence[Any] = (),
    mask_values: Sequence[float] = (),
    physical: bool = True,
) -> Scene:
    """Open paths or xarray objects on the grid of the first, cropped to `bounds`.

    `bands` and `nodata` have one entry for each source, or none at all. Unless `physical` is off,
    values are read with their scale and offset.
    """
    unset = [None] * len(sources)
    inputs = [
        open_bands(*choice, physical)
        for choice in zip(sources, bands or unset, nodata or unset, strict=True)
    ]
    whole, reference = finest_grid(inputs[0].sources), inputs[0].name
    crop = whole.box if bounds is None else box_of_bounds(whole, bounds, reference)
    images = tuple(_placed(opened, whole, reference) for opened in inputs)
    files = [file for opened in inputs for file in opened.files]
    versions = [version for opened in inputs for version in opened.versions]

    if len(mask_values) and all(is_vector(mask) for mask in masks):
        raise AdrasterError("--mask-values needs a raster of classes; give one with --mask.")
    excluded = []
    for mask in masks:
        area, own = open_area(mask, mask_values, whole, reference, ANY_OVERLAP)
        excluded.append(area)
        files += own
        versions += area.versions
    notes = tuple(dict.fromkeys(note for opened in inputs for note in opened.notes))
    grid, unique = whole.cropped(crop), tuple(dict.fromkeys(files))
    return Scene(
        grid, images, notes, unique, whole, crop, tuple(excluded), versions=tuple(versions)
    )


def _placed(opened: Opened, grid: Grid, reference: str) -> Image:
    layers = [Layer(s, place(s.grid, grid, s.name, reference)) for s in opened.sources]
    for layer in layers:
        own, name = layer.source.grid, opened.name
        if isinstance(layer.placement, Warp):
            finer = math.prod(layer.placement.scale) > 1.01
            how = "averaged" if finer else "interpolated"
            what = name if len(layers) == 1 else f"Part of {name}"
            opened.notes.append(f"{what} was regridded ({how}) onto the grid of {reference}.")
        elif layer.placement != Shift() or own.shape != grid.shape:
            opened.notes.append(
                f"{name} has another extent and was aligned to the grid of {reference}; "
                "only the ground in both is scored."
            )
        if own.georeferenced != grid.georeferenced and not (own.gcps or grid.gcps):
            opened.notes.append(
                f"Only one of {reference} and {name} is georeferenced; "
                "they were matched pixel for pixel."
            )
        elif bool(map_crs(own)) != bool(map_crs(grid)):
            opened.notes.append(
                f"Only one of {reference} and {name} has a CRS; it was taken to hold for both."
            )
    return Image(opened.name, tuple(layers))
