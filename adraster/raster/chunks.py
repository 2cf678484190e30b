"""The size of chunk that suits how the images are stored."""

import math
from collections.abc import Sequence

from adraster.raster.gdal.cache import DISK_BYTES, WAITING_BYTES
from adraster.raster.gdal.files import StoredReader
from adraster.raster.grid import Grid
from adraster.raster.image import Image
from adraster.raster.placement import Shift, Warp

CHUNK_PIXELS = 1 << 20
CHUNK_BYTES = 32 << 20
MIN_STRIP_ROWS = 16
MAX_PANEL = 16384


def bytes_per_pixel(images: Sequence[Image]) -> int:
    return sum(image.count * image.dtype.itemsize for image in images)


def natural_chunk(images: Sequence[Image], grid: Grid) -> tuple[int, int]:
    pixel_bytes = bytes_per_pixel(images)
    pixels = min(CHUNK_PIXELS, CHUNK_BYTES // pixel_bytes)
    layers = [layer for image in images for layer in image.layers]
    aligned = [layer for layer in layers if isinstance(layer.placement, Shift)]

    in_strips = any(
        not layer.lazy and _in_strips(layer.source.reader.block_shape, layer.source.grid)
        for layer in layers
    )
    if in_strips and grid.width > 1024:
        rows = _power_of_two(max(MIN_STRIP_ROWS, pixels // grid.width))
        # Rows too long for memory are cut into equal runs.
        runs = -(-rows * grid.width * pixel_bytes // (2 * CHUNK_BYTES))
        return min(rows, grid.height), -(-grid.width // runs)

    rows, cols = aligned[0].source.reader.block_shape
    if not aligned[0].lazy:
        rows, cols = (max(512, _power_of_two(side)) for side in (rows, cols))
    elif rows * cols < 256 * 256:
        rows, cols = (side * max(1, 512 // side) for side in (rows, cols))
    while rows * cols > pixels:
        rows, cols = (-(-rows // 2), cols) if rows >= cols else (rows, -(-cols // 2))
    return min(rows, grid.height), min(cols, grid.width)


def enlarged(
    chunk: tuple[int, int], images: Sequence[Image], grid: Grid, least_count: int
) -> tuple[int, int]:
    """A multiple of `chunk` for a cluster, where each worker decodes a margin's blocks anew."""
    (rows, cols), fair_share = chunk, grid.height * grid.width // least_count
    pixels = min(5 * CHUNK_PIXELS // 2, 2 * CHUNK_BYTES // bytes_per_pixel(images), fair_share)
    times = max(1, pixels // (rows * cols))
    if cols >= grid.width:
        return rows * times, cols
    return rows * math.isqrt(times), cols * math.isqrt(times)


def panel_width(images: Sequence[Image], grid: Grid, cols: int) -> int:
    """The widest run of whole chunks whose row of stored blocks stays in the cache."""
    column_bytes = 0.0
    for layer in (layer for image in images for layer in image.layers):
        reader = layer.source.reader
        if not isinstance(reader, StoredReader):
            continue
        if _in_strips(reader.block_shape, layer.source.grid):
            return grid.width  # a second panel would decode every strip again
        scale = layer.placement.scale[1] if isinstance(layer.placement, Warp) else 1
        room = DISK_BYTES / 3 / WAITING_BYTES if reader.on_disk else 1
        column_bytes += reader.cell_shape[0] * reader.pixel_bytes * scale / room
    fitting = int(0.75 * WAITING_BYTES / max(column_bytes, 1))
    return min(grid.width, max(1, min(fitting, MAX_PANEL) // cols) * cols)


def _in_strips(block_shape: tuple[int, int], grid: Grid) -> bool:
    return block_shape[1] == grid.width and block_shape[0] < grid.height


def _power_of_two(number: int) -> int:
    return 1 << (number.bit_length() - 1)
