"""The size of chunk that suits how the images are stored."""

from collections.abc import Sequence

from adraster.raster.grid import Grid
from adraster.raster.image import Image
from adraster.raster.placement import Shift

CHUNK_PIXELS = 1 << 20
CHUNK_BYTES = 32 << 20
MIN_STRIP_ROWS = 16


def natural_chunk(images: Sequence[Image], grid: Grid) -> tuple[int, int]:
    pixel_bytes = sum(image.count * image.dtype.itemsize for image in images)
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


def _in_strips(block_shape: tuple[int, int], grid: Grid) -> bool:
    return block_shape[1] == grid.width and block_shape[0] < grid.height


def _power_of_two(number: int) -> int:
    return 1 << (number.bit_length() - 1)
