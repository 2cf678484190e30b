"""The one writer: blocks in, a tiled GeoTIFF with maximum-pooled overviews out."""

import os
import struct
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from types import TracebackType
from typing import Any

import numpy as np
import rasterio

from adraster.errors import AdrasterError
from adraster.raster.gdal.handles import GDAL_ERRORS, open_dataset
from adraster.raster.grid import Box, Grid
from adraster.raster.outputs.staging import Outputs, PathLike, write_error
from adraster.raster.outputs.tiff import TILE, TileFile, encode

CLASSIC_TIFF_BYTES = 4_000_000_000
TILES_A_BATCH = 4


def _levels(grid: Grid) -> list[tuple[int, int]]:
    shapes = [grid.shape]
    while max(shape := shapes[-1]) > TILE:
        shapes.append((-(-shape[0] // 2), -(-shape[1] // 2)))
    return shapes


def layer_bytes(grid: Grid, dtype: str) -> int:
    """Uncompressed, with overviews."""
    return sum(height * width for height, width in _levels(grid)) * np.dtype(dtype).itemsize


@dataclass
class _OpenTile:
    pixels: np.ndarray
    lacking: int


class LayerWriter:
    """Takes disjoint boxes in any order from one thread, and compresses them on others.

    A tile is held only until it is complete, and is then pooled into the next overview.
    """

    def __init__(
        self,
        outputs: Outputs,
        path: PathLike,
        grid: Grid,
        *,
        dtype: str,
        nodata: float | None,
        tags: dict[str, str],
        description: str,
    ) -> None:
        self._outputs, self._path, self._grid = outputs, path, grid
        self._dtype, self._nodata = np.dtype(dtype), nodata
        self._tags, self._description = tags, description
        self._shapes = _levels(grid)
        self._open: list[dict[tuple[int, int], _OpenTile]] = [{} for _ in self._shapes]
        self._batch: list[tuple[int, int, int, np.ndarray]] = []
        self._in_flight: deque[Future[None]] = deque()
        self._threads = min(8, os.cpu_count() or 1)

    def __enter__(self) -> "LayerWriter":
        size = layer_bytes(self._grid, self._dtype.name)
        self._outputs.require_space(self._path, size)
        try:
            self._create(big=size > CLASSIC_TIFF_BYTES)
            self._file = TileFile(self._outputs.staged(self._path), self._shapes)
        except (*GDAL_ERRORS, struct.error):
            raise AdrasterError(
                f"Cannot create {self._path}; free some space or write elsewhere."
            ) from None
        self._pool = ThreadPoolExecutor(self._threads, "adraster-writer")
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self._finish()
        except OSError as failure:
            raise write_error(self._path, failure) from None
        finally:
            self._pool.shutdown(cancel_futures=True)
            with suppress(OSError):  # a finished file is flushed already
                self._file.close()

    def write(self, box: Box, block: np.ndarray) -> None:
        if block.shape != box.shape or box.intersection(self._grid.box) != box:
            raise ValueError(f"a block of shape {block.shape} does not fit {box}")
        try:
            self._add(0, box, block)
        except OSError as failure:
            raise write_error(self._path, failure) from None

    def _create(self, big: bool) -> None:
        """Let GDAL write the tags and the georeferencing, and no tile."""
        grid = self._grid
        place: dict[str, Any] = {"crs": grid.crs, "rpcs": grid.rpcs}
        if grid.georeferenced:
            place["transform"] = grid.transform
        elif grid.gcps:
            place |= {"gcps": grid.rasterio_gcps, "crs": grid.gcp_crs or rasterio.CRS()}
        with open_dataset(
            str(self._outputs.staged(self._path)), "w", driver="GTiff", count=1,
            height=grid.height, width=grid.width, dtype=self._dtype, nodata=self._nodata,
            tiled=True, blockxsize=TILE, blockysize=TILE, sparse_ok=True, endianness="little",
            compress="deflate", predictor=3 if self._dtype.kind == "f" else 1,
            bigtiff="yes" if big else "no", **place,
        ) as dataset:  # fmt: skip
            dataset.update_tags(**self._tags)
            dataset.set_band_description(1, self._description)

    def _blank(self) -> np.ndarray:
        return np.full((TILE, TILE), self._nodata or 0, self._dtype)

    def _add(self, level: int, box: Box, block: np.ndarray) -> None:
        height, width = self._shapes[level]
        for cell, part in box.cells(TILE, TILE):
            key = cell.top // TILE, cell.left // TILE
            if part == cell:
                self._complete(level, key, block[part.within(box)].astype(self._dtype, order="C"))
                continue
            if key not in self._open[level]:
                size = min(TILE, height - cell.top) * min(TILE, width - cell.left)
                self._open[level][key] = _OpenTile(self._blank(), size)
            tile = self._open[level][key]
            tile.pixels[part.within(cell)] = block[part.within(box)]
            tile.lacking -= part.shape[0] * part.shape[1]
            if tile.lacking <= 0:
                self._complete(level, key, self._open[level].pop(key).pixels)

    def _complete(self, level: int, key: tuple[int, int], pixels: np.ndarray) -> None:
        self._batch.append((level, *key, pixels))
        if len(self._batch) == TILES_A_BATCH:
            self._submit(backlog=4 * self._threads)
        if level + 1 < len(self._shapes):
            height, width = self._shapes[level + 1]
            top, left = key[0] * TILE // 2, key[1] * TILE // 2
            box = Box(top, left, min(top + TILE // 2, height), min(left + TILE // 2, width))
            pooled = _pool(pixels, self._nodata)
            self._add(level + 1, box, pooled[: box.shape[0], : box.shape[1]])

    def _submit(self, backlog: int) -> None:
        self._in_flight.append(self._pool.submit(self._store, self._batch))
        self._batch = []
        while len(self._in_flight) > backlog:
            self._in_flight.popleft().result()

    def _store(self, batch: list[tuple[int, int, int, np.ndarray]]) -> None:
        for level, row, col, pixels in batch:
            self._file.add(level, row, col, encode(pixels))

    def _finish(self) -> None:
        for level, tiles in enumerate(self._open):
            while tiles:
                key, tile = tiles.popitem()
                self._complete(level, key, tile.pixels)
        self._submit(backlog=0)
        blank = encode(self._blank())
        for level in range(len(self._shapes)):
            for row, col in self._file.missing(level):
                self._file.add(level, row, col, blank)
        self._file.finish()


def _pool(pixels: np.ndarray, nodata: float | None) -> np.ndarray:
    """The largest valid value of each two by two."""
    if nodata is not None and not np.isnan(nodata):
        pooled = _pool(np.where(pixels == nodata, np.float32("nan"), pixels), None)
        return np.where(np.isnan(pooled), nodata, pooled).astype(pixels.dtype)
    rows = np.fmax(pixels[::2], pixels[1::2])
    return np.fmax(rows[:, ::2], rows[:, 1::2])


def read_overview(path: PathLike, max_side: int) -> np.ndarray:
    """The finest level of a layer with no side over `max_side`, as float32 with NaN."""
    with open_dataset(os.fspath(path)) as dataset:
        side, levels = max(dataset.shape), len(dataset.overviews(1))
    level = 0
    while side > max_side and level < levels:
        side, level = -(-side // 2), level + 1
    options = {"overview_level": level - 1} if level else {}
    with open_dataset(os.fspath(path), **options) as dataset:
        pixels = dataset.read(1, masked=True).astype("float32").filled(np.nan)
    while max(pixels.shape) > max_side:
        even = [(0, length % 2) for length in pixels.shape]
        pixels = _pool(np.pad(pixels, even, constant_values=np.nan), None)
    return pixels
