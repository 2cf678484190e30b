"""Reduced pictures of a large image, from the overviews that its file holds."""

import math

import numpy as np
from rasterio.windows import Window

from adraster.raster.gdal.files import FileReader
from adraster.raster.gdal.handles import GDAL_ERRORS, open_dataset
from adraster.raster.grid import Box
from adraster.raster.layer import Layer
from adraster.raster.placement import Shift, Warp


def decoded_bytes(layer: Layer) -> float:
    """What reading costs for each pixel of the scene."""
    source, reader = layer.source, layer.source.reader
    cost: float = source.count * source.dtype.itemsize
    if isinstance(reader, FileReader):
        cost = max(cost, reader.stored_pixel_bytes) * (10 if reader.slow else 1)
    return cost * (
        max(4, math.prod(layer.placement.scale)) if isinstance(layer.placement, Warp) else 1
    )


def from_overviews(
    layer: Layer, crop: Box, shape: tuple[int, int], most_bytes: int
) -> np.ndarray | None:
    """The crop from a file's own overviews, if it lies on the scene's grid and has small ones."""
    reader, window = layer.source.reader, layer.window(crop)
    aligned = isinstance(layer.placement, Shift) and window and window.shape == crop.shape
    if not (aligned and window and isinstance(reader, FileReader)):
        return None
    bands = reader.indexes[: layer.source.count]
    try:
        with reader.settings.applied(), open_dataset(reader.location.path) as dataset:
            factor = max(dataset.overviews(bands[0]), default=1)
            cost = math.prod(crop.shape) * decoded_bytes(layer) / factor**2
            if factor == 1 or cost > most_bytes or layer.source.palette is not None:
                return None
            part = Window.from_slices(*window.slices)
            pixels = dataset.read(bands, window=part, out_shape=(len(bands), *shape))
    except GDAL_ERRORS:  # broken overviews must not cost the user a finished job
        return None
    return (np.abs(pixels) if pixels.dtype.kind == "c" else pixels).astype(np.float32)
