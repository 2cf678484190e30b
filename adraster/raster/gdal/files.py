"""The recipe for reading bands of one file, in any process."""

import math
import threading
import time
from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from rasterio.windows import Window

from adraster.errors import AdrasterError
from adraster.raster.gdal import web
from adraster.raster.gdal.cache import BLOCKS
from adraster.raster.gdal.fetching import FETCHER, result_of
from adraster.raster.gdal.handles import GDAL_ERRORS, HANDLES, Settings
from adraster.raster.gdal.locations import Location
from adraster.raster.gdal.versions import Version, replaced
from adraster.raster.grid import Box

HUGE_BLOCK_BYTES = 16 << 20
STRIP_RUN_BYTES = 4 << 20
# GDAL tries again after some statuses, but not after a response that was cut short.
_PAUSES = (0, 0.2, 1.0)

# GDAL holds a block twice more while it decodes it, so huge ones take turns.
_one_huge_block = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class StoredReader:
    """Reads through the cache of blocks, inside a task."""

    location: Location
    token: str  # new for each opening by the user, so that nothing cached is shared with another
    shape: tuple[int, int]
    indexes: tuple[int, ...]
    dtype: np.dtype
    block_shape: tuple[int, int]
    stored_pixel_bytes: int  # what is decoded for one pixel, wanted or not
    slow: bool = False  # decoding costs far more than a trip to the disk
    compressed: bool = True
    revisited: bool = False  # blocks will be wanted again when memory no longer holds them

    def select(self, positions: Sequence[int]) -> Self:
        return replace(self, indexes=tuple(self.indexes[n] for n in positions))

    @property
    def pixel_bytes(self) -> int:
        return len(self.indexes) * self.dtype.itemsize

    @property
    def on_disk(self) -> bool:
        """Whether decoded blocks wait in a temporary file rather than in memory."""
        huge = math.prod(self.cell_shape) * self.pixel_bytes > HUGE_BLOCK_BYTES
        return self.slow or self.revisited or self.remote or huge

    @property
    def cell_shape(self) -> tuple[int, int]:
        """The run of whole blocks that is decoded and cached as one."""
        rows, cols = self.block_shape
        if cols < self.shape[1]:
            side = 512 if self.remote else 256  # fewer requests
            return rows * max(1, side // rows), cols * max(1, side // cols)
        row_bytes = cols * self.pixel_bytes
        return rows * max(1, min(32, STRIP_RUN_BYTES // row_bytes) // rows), cols

    @property
    def remote(self) -> bool:
        return False

    def read(self, window: Box) -> np.ndarray:
        out = np.empty((len(self.indexes), *window.shape), self.dtype)
        for future in self.fetch(window):
            result_of(future)
        BLOCKS.read(
            self._key, self._cells(window), self._decode, window, out, self.on_disk, self._wanted
        )
        return out

    def fetch(self, window: Box) -> list[Future[None]]:
        """Start to fetch the remote blocks of a window, all at once."""
        if not self.remote or FETCHER.serving:
            return []
        key = self._key
        return [
            FETCHER.start((key, cell), partial(BLOCKS.put_on_disk, key, cell, self._decode))
            for cell, _ in self._cells(window)
            if not BLOCKS.on_disk(key, cell)
        ]

    def _cells(self, window: Box) -> list[tuple[Box, Box]]:
        height, width = self.shape
        return [
            (cell._replace(bottom=min(cell.bottom, height), right=min(cell.right, width)), part)
            for cell, part in window.cells(*self.cell_shape)
        ]

    @property
    def _key(self) -> Hashable:
        return self.token, self.indexes

    @property
    def _wanted(self) -> slice:
        """Which planes of a decoded cell are the bands."""
        return slice(None)

    def _decode(self, cell: Box) -> np.ndarray:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class FileReader(StoredReader):
    """For whatever GDAL opens."""

    settings: Settings
    version: Version | None  # of a local file
    masks: bool = False  # read GDAL's mask of the bands in their place
    far: bool = False  # it is on a server, or is a VRT whose members are

    @property
    def remote(self) -> bool:
        return self.far

    @property
    def _key(self) -> Hashable:
        return self.token, self.indexes, self.masks

    def _decode(self, cell: Box) -> np.ndarray:
        place = [0, 1]  # in the file
        for pause in _PAUSES if self.remote else (0,):
            if pause:
                time.sleep(pause)
            try:
                return self._decode_once(cell, place)
            except GDAL_ERRORS as error:
                reason = self.location.explain(error)
        # Raised out here, so that no chained error carries a signed URL into a log.
        if self.location.file is not None and not self.location.file.exists():
            raise AdrasterError(
                f"{self.location.file} cannot be seen from the machine that reads it; "
                "put it where every worker finds it under that path, or give a URL."
            )
        if problem := web.answer(self.location.path, *place).problem:
            raise AdrasterError(
                f"Cannot read {self.location.name} ({problem}); "
                "try again later, or check your access to it."
            )
        raise AdrasterError(
            f"Cannot read {self.location.name} near row {cell.top}, column {cell.left} ({reason}); "
            "check that the file is complete and within reach of every worker."
        )

    def _decode_once(self, cell: Box, place: list[int]) -> np.ndarray:
        huge = math.prod(self.block_shape) * self.stored_pixel_bytes > HUGE_BLOCK_BYTES
        with (
            _one_huge_block if huge else nullcontext(),
            self.settings.applied(),
            HANDLES.lend(self.token, self.location, keep=not huge) as dataset,
        ):
            if dataset.shape != self.shape or dataset.count < max(self.indexes):
                raise replaced(self.location)
            if self.version:
                self.version.verify()
            read = dataset.read_masks if self.masks else dataset.read
            try:
                block = read(self.indexes, window=Window.from_slices(*cell.slices))
            except GDAL_ERRORS:
                rows, cols = self.block_shape
                names = (
                    f"BLOCK_{key}_{cell.left // cols}_{cell.top // rows}"
                    for key in ("OFFSET", "SIZE")
                )
                place[:] = (
                    int(dataset.get_tag_item(name, "TIFF", self.indexes[0]) or 1) for name in names
                )
                raise
            return block.astype(self.dtype, copy=False)
