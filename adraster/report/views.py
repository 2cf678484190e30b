"""Reading a little of a scene again, to show it: chips, and a reduced backdrop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from adraster.pipeline.workers.base import Workers
from adraster.raster.grid import Box
from adraster.raster.image import Image
from adraster.raster.previews import decoded_bytes, from_overviews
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
        found = dict(zip(ordered, workers.map(tasks, self.scene.boxes_together), strict=True))
        return [found[box] for box in boxes]

    def backdrop(self, step: int, workers: Workers) -> np.ndarray | None:
        """Every `step`th pixel, or None if that would take decoding too much."""
        grid, layers = self.scene.grid, self.image.layers
        shape = -(-grid.height // step), -(-grid.width // step)
        if math.prod(grid.shape) * sum(map(decoded_bytes, layers)) > MAX_BACKDROP_BYTES:
            parts = [
                from_overviews(layer, self.scene.crop, shape, MAX_BACKDROP_BYTES)
                for layer in layers
            ]
            usable = [part for part in parts if part is not None]
            return np.concatenate(usable) if len(usable) == len(parts) else None
        reduced = np.empty((self.image.count, *shape), np.float32)
        boxes = [box for _, box in grid.box.cells(512, 512)]
        tasks = (self.scene.map(_imagery, b, -b.top % step, -b.left % step, step) for b in boxes)
        for box, part in zip(boxes, workers.map(tasks, self.scene.boxes_together), strict=True):
            reduced[:, *Box(*(-(-edge // step) for edge in box)).slices] = part
        return reduced


def _imagery(patch: Patch, top: int = 0, left: int = 0, step: int = 1) -> np.ndarray:
    kept = np.s_[..., top::step, left::step]
    return np.where(patch.valid[kept], patch.images[0][kept], np.nan).astype(np.float32)
