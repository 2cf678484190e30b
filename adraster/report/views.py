"""Reading a little of a scene again, to show it: chips, and a reduced backdrop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from rasterio.windows import Window

from adraster.pipeline.sampling import scene_batch
from adraster.pipeline.workers import Workers
from adraster.raster.files import FileReader
from adraster.raster.grid import Box
from adraster.raster.handles import GDAL_ERRORS, open_dataset
from adraster.raster.image import Image
from adraster.raster.layer import Layer
from adraster.raster.placement import Shift, Warp
from adraster.raster.scene import Patch, Scene
from adraster.report.pictures import display_bands

# The most that is decoded for a backdrop.
MAX_BACKDROP_BYTES = 256 << 20


@dataclass(frozen=True)
class View:
    """One image of a scene, cut down to the bands that are shown, and with no masks."""

    scene: Scene

    @classmethod
    def of(cls, scene: Scene, image: Image) -> "View":
        owners = [(n, b) for n, layer in enumerate(image.layers) for b in range(layer.source.count)]
        stored = np.result_type(*(layer.source.dtype for layer in image.layers))
        shown = [owners[position] for position in display_bands(image.band_names, stored)]
        layers = []
        for n, run in groupby(shown, key=lambda owner: owner[0]):
            source = image.layers[n].source.select([band for _, band in run])
            layers.append(replace(image.layers[n], source=source))
        images = (Image(image.name, tuple(layers)),)
        return cls(replace(scene, images=images, masks=(), areas={}))

    @property
    def image(self) -> Image:
        return self.scene.images[0]

    def chips(self, boxes: Sequence[Box], workers: Workers) -> list[np.ndarray]:
        # From top to bottom, so that chips share the strips that they decode.
        ordered = sorted(set(boxes))
        tasks = (self.scene.map(_imagery, box) for box in ordered)
        found = dict(zip(ordered, workers.map(tasks, scene_batch(self.scene)), strict=True))
        return [found[box] for box in boxes]

    def backdrop(self, step: int, workers: Workers) -> np.ndarray | None:
        """Every `step`th pixel, or None if that would take decoding too much."""
        grid, layers = self.scene.grid, self.image.layers
        shape = -(-grid.height // step), -(-grid.width // step)
        if math.prod(grid.shape) * sum(map(_decoded_bytes, layers)) > MAX_BACKDROP_BYTES:
            parts = [_from_overviews(layer, self.scene.crop, shape) for layer in layers]
            usable = [part for part in parts if part is not None]
            return np.concatenate(usable) if len(usable) == len(parts) else None
        reduced = np.empty((self.image.count, *shape), np.float32)
        boxes = [box for _, box in grid.box.cells(512, 512)]
        tasks = (self.scene.map(_imagery, b, -b.top % step, -b.left % step, step) for b in boxes)
        for box, part in zip(boxes, workers.map(tasks, scene_batch(self.scene)), strict=True):
            reduced[:, *Box(*(-(-edge // step) for edge in box)).slices] = part
        return reduced


def _imagery(patch: Patch, top: int = 0, left: int = 0, step: int = 1) -> np.ndarray:
    kept = np.s_[..., top::step, left::step]
    return np.where(patch.valid[kept], patch.images[0][kept], np.nan).astype(np.float32)


def _decoded_bytes(layer: Layer) -> float:
    """What reading costs for each pixel of the scene."""
    source, reader = layer.source, layer.source.reader
    cost: float = source.count * source.dtype.itemsize
    if isinstance(reader, FileReader):
        cost = max(cost, reader.stored_pixel_bytes) * (10 if reader.slow else 1)
    return cost * (
        max(4, math.prod(layer.placement.scale)) if isinstance(layer.placement, Warp) else 1
    )


def _from_overviews(layer: Layer, crop: Box, shape: tuple[int, int]) -> np.ndarray | None:
    """The crop from a file's own overviews, if it lies on the scene's grid and has small ones."""
    reader, window = layer.source.reader, layer.window(crop)
    aligned = isinstance(layer.placement, Shift) and window and window.shape == crop.shape
    if not (aligned and window and isinstance(reader, FileReader)):
        return None
    bands = reader.indexes[: layer.source.count]
    try:
        with reader.settings.applied(), open_dataset(reader.location.path) as dataset:
            factor = max(dataset.overviews(bands[0]), default=1)
            cost = math.prod(crop.shape) * _decoded_bytes(layer) / factor**2
            if factor == 1 or cost > MAX_BACKDROP_BYTES or layer.source.palette is not None:
                return None
            part = Window.from_slices(*window.slices)
            pixels = dataset.read(bands, window=part, out_shape=(len(bands), *shape))
    except GDAL_ERRORS:  # broken overviews must not cost the user a finished job
        return None
    return (np.abs(pixels) if pixels.dtype.kind == "c" else pixels).astype(np.float32)
