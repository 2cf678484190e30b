"""One or two images, their masks and named areas, on one grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from adraster.errors import AdrasterError
from adraster.raster.areas.opening import ANY_OVERLAP, MOSTLY, Area, open_area
from adraster.raster.chunks import bytes_per_pixel, natural_chunk, panel_width
from adraster.raster.gdal.cache import WAITING_BYTES
from adraster.raster.gdal.fetching import is_fetching_ahead
from adraster.raster.gdal.handles import at_once
from adraster.raster.gdal.versions import Version
from adraster.raster.grid import Box, Grid, check_size
from adraster.raster.image import Image, grid_of, placed
from adraster.raster.inputs.opening import Reading, one_day, open_tiles
from adraster.raster.inputs.quality import CLOUDS
from adraster.raster.inputs.source import Opened, fetch_ahead, revisited
from adraster.raster.inputs.vectors import is_vector
from adraster.raster.layer import Graphs, Layer, as_delayed, new_token, run
from adraster.raster.offsets import Offsets
from adraster.raster.patch import Patch, assemble, nothing, trimmed
from adraster.raster.placement import box_of_bounds

if TYPE_CHECKING:  # shapely loads only for a job that needs it
    from adraster.raster.areas.polygons import PolygonArea

RIM = 4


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
            images=tuple(image.with_layers(change) for image in self.images),
            masks=tuple(mask.with_layers(change) for mask in self.masks),
            areas={name: area.with_layers(change) for name, area in self.areas.items()},
        )

    def corrected(self, offsets: Offsets) -> "Scene":
        """The scene with its last image moved onto the ground of the first.

        That uncovers a rim. Up to RIM pixels of it repeat the nearest pixels that were compared,
        so that a slight offset does not frame every map with missing scores.
        """
        *others, last = self.images
        last = last.with_layers(lambda layer: layer.corrected(offsets))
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

    def revisited(self) -> "Scene":
        """For a first look at some of a large scene: what is decoded waits on disk for the rest."""

        def kept(layer: Layer) -> Layer:
            worthwhile = getattr(layer.source.reader, "compressed", False)
            return replace(layer, source=revisited(layer.source)) if worthwhile else layer

        fits = self.grid.size * bytes_per_pixel(self.images) <= WAITING_BYTES // 2
        return (
            self if fits else replace(self, images=tuple(i.with_layers(kept) for i in self.images))
        )

    def only(self, *images: Image) -> "Scene":
        """With these images, and none of the ballast that a task does not need."""
        return replace(self, images=images, notes=(), files=(), versions=())

    def with_notes(self, *notes: str) -> "Scene":
        return replace(self, notes=(*self.notes, *notes))

    def uncropped(self) -> "Scene":
        return replace(self, grid=self.whole, crop=self.whole.box, areas={}, aoi=None)

    def verify(self) -> None:
        """Refuse to go on if an input has been replaced since it was opened."""
        if len(self.versions) > 1 and self._remote:
            at_once(Version.verify, self.versions)
        else:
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

    def holds_any(self, box: Box) -> bool:
        """Whether the box touches the area of interest, if there is one."""
        return not self.aoi or self.aoi.touches(box.moved(self.crop.top, self.crop.left))

    @cached_property
    def _remote(self) -> list[Layer]:
        found: list[Layer] = []
        self.with_layers(lambda layer: found.append(layer) or layer)  # type: ignore[func-returns-value]
        return [layer for layer in found if getattr(layer.source.reader, "remote", False)]

    def fetch_ahead(self, box: Box) -> None:
        """Start to fetch all that is remote in a box."""
        if self._remote and self.holds_any(box):
            _fetch(self._remote, self.reading(box))

    def _task(self, box: Box, graphs: Graphs) -> Task:
        if not self.holds_any(box):
            bands = [(image.count, image.dtype) for image in self.images]
            return Task(None, partial(nothing, box.shape, bands, tuple(self.areas)))
        outer, box = self.reading(box), box.moved(self.crop.top, self.crop.left)
        if is_fetching_ahead():
            _fetch(self._remote, outer)
        images = [image.task(outer, graphs) for image in self.images]
        areas = [area.task(outer, graphs) for area in (*self.areas.values(), *self.masks)]
        if self.aoi:
            areas.append(Task(None, np.logical_not, self.aoi.task(outer, graphs)))
        inside = self.whole.box if outer != box else self.crop
        patch = Task(
            None,
            assemble,
            outer,
            outer.intersection(inside),
            len(images),
            tuple(self.areas),
            self.within_rim if outer != box else None,
            *images,
            *areas,
        )
        patch = patch if outer == box else Task(None, trimmed, patch, outer, box, self.crop)
        if not self._remote:
            return patch
        # On a cluster this is the first that the worker hears of them.
        return Task(None, _second, Task(None, partial(_fetch, self._remote, outer)), patch)


def _fetch(layers: list[Layer], box: Box) -> None:
    for layer in layers:
        fetch_ahead(layer.source.reader, filter(None, [layer.window(box)]))


def _second(_: None, patch: Patch) -> Patch:
    return patch


def _graph_of(value: Delayed) -> HighLevelGraph:
    graph = value.dask
    if isinstance(graph, HighLevelGraph):
        return graph
    return HighLevelGraph.from_collections(str(value.key), graph)


def open_scene(
    sources: Sequence[Any],
    readings: Sequence[Reading] = (),
    *,
    bounds: tuple[float, float, float, float] | None = None,
    masks: Sequence[Any] = (),
    mask_values: Sequence[float] = (),
) -> Scene:
    """Open images on the grid of the first, cropped to `bounds`. Each may have its reading."""
    readings = readings or [Reading()] * len(sources)
    pairs = zip(sources, readings, strict=True)
    inputs = at_once(lambda pair: open_tiles(one_day(pair[0], pair[1].day), pair[1]), pairs)
    classes = [reading.classes for reading in readings]
    return scene_of(inputs, classes, bounds, masks, mask_values)


def scene_of(
    inputs: Sequence[Sequence[Opened]],
    classes: Sequence[tuple[str, ...]],
    bounds: tuple[float, float, float, float] | None,
    masks: Sequence[Any],
    mask_values: Sequence[float],
) -> Scene:
    """From the tiles of each image, and what its quality mask is to leave out."""
    whole, reference = grid_of(inputs[0]), inputs[0][0].name
    check_size(reference, whole.shape)
    crop = whole.box if bounds is None else box_of_bounds(whole, bounds, reference)
    images = tuple(placed(t, whole, reference, c) for t, c in zip(inputs, classes, strict=True))
    files = [file for tiles in inputs for tile in tiles for file in tile.files]
    versions = [version for tiles in inputs for tile in tiles for version in tile.versions]

    if len(mask_values) and all(is_vector(mask) for mask in masks):
        raise AdrasterError("--mask-values needs a raster of classes; give one with --mask.")
    excluded = []
    for mask in masks:
        area, own = open_area(
            mask, mask_values, whole, reference, ANY_OVERLAP, classes[0] or CLOUDS
        )
        excluded.append(area)
        files += own
        versions += area.versions
    notes = tuple(dict.fromkeys(note for tiles in inputs for note in tiles[0].notes))
    grid, unique = whole.cropped(crop), tuple(dict.fromkeys(files))
    return Scene(
        grid, images, notes, unique, whole, crop, tuple(excluded), versions=tuple(versions)
    )
