"""Decoded blocks, shared by all threads, so that overlapping reads decode each block once.

Chunks are read with a margin. A block is therefore wanted first for its top rows, then whole, and
last for its bottom rows. Once its last pixel has been read, only those rows are worth keeping.
"""

import shutil
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import IO

import numpy as np

from adraster.raster.gdal.handles import IdleTimer
from adraster.raster.grid import Box

WAITING_BYTES = 144 << 20
SPENT_BYTES = 56 << 20
DISK_BYTES = 4 << 30
RIM_ROWS = 32

Held = tuple[Box, np.ndarray]


class _Shelf:
    """Arrays within a budget of bytes, least recently used first."""

    def __init__(self, budget: int) -> None:
        self._budget, self._size = budget, 0
        self._held: OrderedDict[Hashable, Held] = OrderedDict()

    def take(self, key: Hashable) -> Held | None:
        if held := self._held.pop(key, None):
            self._size -= held[1].nbytes
        return held

    def put(self, key: Hashable, held: Held) -> list[tuple[Hashable, Held]]:
        """Store, and return what had to go."""
        self.take(key)
        self._held[key] = held
        self._size += held[1].nbytes
        dropped = []
        while self._size > self._budget:
            dropped.append(self._held.popitem(last=False))
            self._size -= dropped[-1][1][1].nbytes
        return dropped


class _Ring:
    """Arrays in one nameless temporary file, which no crash can leave behind. The oldest go."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._extents: OrderedDict[Hashable, tuple[int, tuple[int, ...]]] = OrderedDict()
        self._head = self._capacity = 0
        self._lock = threading.Lock()

    def put(self, key: Hashable, block: np.ndarray) -> None:
        with self._lock, suppress(OSError):  # a full disk only costs another decoding
            if self._file is None:
                self._capacity = min(DISK_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 4)
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
            if block.nbytes > self._capacity:
                return
            start = self._head if self._head + block.nbytes <= self._capacity else 0
            end = start + block.nbytes
            # The oldest lie next in the file. On starting over, those behind the head go too.
            while self._extents:
                oldest = next(iter(self._extents.values()))[0]
                if not (start <= oldest < end or start < self._head <= oldest):
                    break
                self._extents.popitem(last=False)
            self._file.seek(start)
            self._file.write(block.data)
            self._file.flush()
            self._extents.pop(key, None)
            self._extents[key], self._head = (start, block.shape), end

    def copy(self, key: Hashable, cell: Box, part: Box, bands: slice, out: np.ndarray) -> bool:
        with self._lock:
            if self._file is None or key not in self._extents:
                return False
            block = np.memmap(self._file, out.dtype, "r", *self._extents[key])
            out[...] = block[bands, *part.within(cell)]
            return True

    def __contains__(self, key: Hashable) -> bool:
        return key in self._extents

    def clear(self) -> None:
        with self._lock, suppress(OSError):
            file, self._file, self._extents, self._head = self._file, None, OrderedDict(), 0
            if file is not None:
                file.close()


class BlockCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._decoding: dict[Hashable, threading.Event] = {}
        self._ring = _Ring()
        self._timer = IdleTimer(60, self.clear)
        self.clear()

    def clear(self) -> None:
        with self._lock:
            self._waiting, self._spent = _Shelf(WAITING_BYTES), _Shelf(SPENT_BYTES)
        self._ring.clear()

    def on_disk(self, source: Hashable, cell: Box) -> bool:
        return (source, cell) in self._ring

    def put_on_disk(self, source: Hashable, cell: Box, decode: Callable[[Box], np.ndarray]) -> None:
        self._timer.touch()
        if not self.on_disk(source, cell):
            self._ring.put((source, cell), decode(cell))

    def read(
        self,
        source: Hashable,
        cells: list[tuple[Box, Box]],
        decode: Callable[[Box], np.ndarray],
        window: Box,
        out: np.ndarray,
        on_disk: bool,
        bands: slice = slice(None),
    ) -> None:
        """Fill `out`, which holds `window`, from (cell, wanted part) pairs and `bands` of them.

        `on_disk` is for blocks too large for memory, or that are wanted again much later.
        """
        self._timer.touch()
        while cells:
            # Leave what another thread is decoding for last, rather than wait for it.
            busy = []
            for cell, part in cells:
                target = out[:, *part.within(window)]
                if event := self._copy((source, cell), cell, part, target, decode, on_disk, bands):
                    busy.append((event, cell, part))
            if busy:
                busy[0][0].wait()
            cells = [(cell, part) for _, cell, part in busy]

    def _copy(
        self,
        key: Hashable,
        cell: Box,
        part: Box,
        out: np.ndarray,
        decode: Callable[[Box], np.ndarray],
        on_disk: bool,
        bands: slice,
    ) -> threading.Event | None:
        """Copy `part` into `out`, or return the event of the thread that is decoding it."""
        spent = (part.bottom, part.right) == (cell.bottom, cell.right)
        with self._lock:
            if key in self._decoding:
                return self._decoding[key]
            held = self._find(key, part, spent)
            if held is None:
                self._decoding[key] = threading.Event()
        if held is None:
            try:
                if self._ring.copy(key, cell, part, bands, out):
                    return None
                held = cell, decode(cell)
                if on_disk:
                    self._ring.put(key, held[1])
                else:
                    with self._lock:
                        self._store(key, held, spent)
            finally:
                with self._lock:
                    self._decoding.pop(key).set()
        out[...] = held[1][bands, *part.within(held[0])]
        return None

    def _find(self, key: Hashable, part: Box, spent: bool) -> Held | None:
        earlier = self._spent.take(key)
        held = earlier or self._waiting.take(key)
        if held is None or held[0].intersection(part) != part:
            return None
        self._store(key, held, spent or earlier is not None)
        return held

    def _store(self, key: Hashable, held: Held, spent: bool) -> None:
        if not spent:
            self._waiting.put(key, held)
            return
        for old, (cell, block) in self._spent.put(key, held):
            if cell.shape[0] > 4 * RIM_ROWS:
                rim = cell._replace(top=cell.bottom - RIM_ROWS)
                self._waiting.put(old, (rim, block[:, -RIM_ROWS:].copy()))


BLOCKS = BlockCache()
