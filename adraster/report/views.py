"""Reading a little of a scene again, to show it: chips, and a reduced backdrop."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from adraster.pipeline.workers.base import Workers
from adraster.raster.grid import Box
from adraster.raster.image import Image
from adraster.raster.patch import Patch
from adraster.raster.previews import decoded_bytes, from_overviews
from adraster.raster.scene import Scene
from adraster.report.pictures import display_bands

# The most that is decoded for a backdrop.
MAX_BACKDROP_BYTES = 256 << 20
_LARGEST_CHIP = _CELL = 512


@dataclass(frozen=True)
class View:
    """One image of a scene, cut down to the bands that are shown, and with no masks."""

    scene: Scene

    @classmethod
    def of(cls, scene: Scene, image: Image) -> "View":
        images = (image.select(display_bands(image.roles)).unmasked(),)
        return cls(replace(scene, images=images, masks=(), areas={}))

    @property
    def image(self) -> Image:
        return self.scene.images[0]

    def chips(self, boxes: Sequence[Box], workers: Workers) -> list[np.ndarray]:
        return read_chips(self.scene, boxes, workers.map)

    def backdrop(self, step: int, workers: Workers) -> np.ndarray | None:
        """Every `step`th pixel, or None if that would take decoding too much."""
        grid, layers = self.scene.grid, self.image.layers
        shape = -(-grid.height // step), -(-grid.width // step)
        if grid.size * sum(map(decoded_bytes, layers)) > MAX_BACKDROP_BYTES:
            parts = [
                from_overviews(layer, self.scene.crop, shape, MAX_BACKDROP_BYTES)
                for layer in layers
            ]
            usable = [part for part in parts if part is not None]
            return np.concatenate(usable) if len(usable) == len(parts) else None
        return read_chips(self.scene, [grid.box], workers.map, [step])[0]


def chip_step(box: Box) -> int:
    """A chip shows every so many pixels of its box."""
    return -(-max(box.shape) // _LARGEST_CHIP)


def read_chips(
    scene: Scene,
    boxes: Sequence[Box],
    compute: Callable[[Iterator[Any], int], Iterator[Any]],
    steps: Sequence[int] = (),
) -> list[np.ndarray]:
    """float32 with NaN for no data. However the boxes overlap, no pixel is read twice."""
    steps = steps or list(map(chip_step, boxes))
    chips, wanted = [], defaultdict(list)
    for n, (box, step) in enumerate(zip(boxes, steps, strict=True)):
        shape = (-(-length // step) for length in box.shape)
        chips.append(np.full((scene.images[0].count, *shape), np.nan, np.float32))
        for cell, part in box.cells(_CELL, _CELL):
            top, left = (
                part.top + (box.top - part.top) % step,
                part.left + (box.left - part.left) % step,
            )
            if top < part.bottom and left < part.right:
                wanted[cell].append((n, Box(top, left, part.bottom, part.right), step))
    # From top to bottom, so that chips share the strips that they decode.
    cells = [wanted[cell] for cell in sorted(wanted)]

    def task(parts: list[tuple[int, Box, int]]) -> Any:
        tops, lefts, bottoms, rights = zip(*(part for _, part, _ in parts), strict=True)
        hull = Box(min(tops), min(lefts), max(bottoms), max(rights))
        return scene.map(partial(_imagery, hull, parts), hull)

    for parts, found in zip(cells, compute(map(task, cells), scene.boxes_together), strict=True):
        for (n, part, step), pixels in zip(parts, found, strict=True):
            top, left = (part.top - boxes[n].top) // step, (part.left - boxes[n].left) // step
            chips[n][:, top : top + pixels.shape[1], left : left + pixels.shape[2]] = pixels
    return chips


def _imagery(hull: Box, parts: list[tuple[int, Box, int]], patch: Patch) -> list[np.ndarray]:
    cuts = ([slice(s.start, s.stop, step) for s in part.within(hull)] for _, part, step in parts)
    return [np.where(patch.valid[*cut], patch.images[0][:, *cut], np.nan) for cut in cuts]
