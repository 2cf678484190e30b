"""Fills an empty tiled TIFF, made by GDAL, with compressed tiles and overviews.

GDAL can attach overviews that it did not compute only by copying the whole file. Appending the
tiles and their directories here takes one pass and no scratch space, stops at once when
interrupted, and reports a full disk like any other Python write.
"""

import struct
import threading
from pathlib import Path

import numpy as np

try:  # zlib's format, several times as fast on noisy scores
    from isal import isal_zlib as zlib
except ImportError:  # it has no wheel for some processors
    import zlib  # type: ignore[no-redef]

TILE = 256

_SUBFILE_TYPE, _WIDTH, _HEIGHT, _OFFSETS, _BYTE_COUNTS = 254, 256, 257, 324, 325
# Sample format, compression, predictor, tile size and nodata: an overview repeats these.
_SHARED_TAGS = {258, 259, 262, 277, 284, 317, 322, 323, 339, 42113}
_LONG, _LONG8 = 4, 16
_REDUCED_IMAGE = 1

Entries = dict[int, tuple[int, int, int]]  # tag: type, count, and the value or its offset


def encode(tile: np.ndarray) -> bytes:
    """DEFLATE. Floats first get predictor 3: a row's bytes by significance, differenced."""
    if tile.dtype.kind == "f":
        planes = tile.astype("<f4", copy=False).view("uint8").reshape(TILE, TILE, 4)
        rows = np.ascontiguousarray(planes.transpose(0, 2, 1)[:, ::-1]).reshape(TILE, -1)
        tile = np.empty_like(rows)
        tile[:, 0] = rows[:, 0]
        np.subtract(rows[:, 1:], rows[:, :-1], out=tile[:, 1:])
    return zlib.compress(tile.data, 1)


class TileFile:
    """`shapes` are those of the image and of each overview. The file must be little-endian."""

    def __init__(self, path: Path, shapes: list[tuple[int, int]]) -> None:
        self._shapes = shapes
        counts = [(-(-height // TILE), -(-width // TILE)) for height, width in shapes]
        self._offsets = [np.zeros(count, "<u8") for count in counts]
        self._sizes = [np.zeros(count, "<u4") for count in counts]
        self._lock = threading.Lock()
        self._file = path.open("r+b")
        self._big = self._file.read(4) == b"II+\0"
        self._pointer = struct.Struct("<Q" if self._big else "<I")
        self._count = struct.Struct("<Q" if self._big else "<H")
        self._entry = struct.Struct("<HHQQ" if self._big else "<HHII")
        self._file.seek(self._pointer.size)  # the header's pointer follows as many bytes
        self._file.seek(self._unpack(self._pointer)[0])
        entries = [self._unpack(self._entry) for _ in range(self._unpack(self._count)[0])]
        self._entries: Entries = {tag: (kind, count, value) for tag, kind, count, value in entries}
        self._file.seek(0, 2)

    def add(self, level: int, row: int, col: int, encoded: bytes) -> None:
        with self._lock:
            self._offsets[level][row, col] = self._append(encoded)
            self._sizes[level][row, col] = len(encoded)

    def missing(self, level: int) -> list[list[int]]:
        return np.argwhere(self._sizes[level] == 0).tolist()

    def finish(self) -> None:
        """Write the directories, smallest overview first, and point the header at them."""
        following = 0
        for level, (height, width) in reversed(list(enumerate(self._shapes))):
            entries = dict(self._entries)
            if level:
                entries = {tag: entries[tag] for tag in _SHARED_TAGS & entries.keys()}
                for tag, value in {
                    _SUBFILE_TYPE: _REDUCED_IMAGE,
                    _WIDTH: width,
                    _HEIGHT: height,
                }.items():
                    entries[tag] = _LONG, 1, value
            entries[_OFFSETS] = self._array(self._offsets[level].astype(self._pointer.format))
            entries[_BYTE_COUNTS] = self._array(self._sizes[level].astype(self._pointer.format))
            body = b"".join(self._entry.pack(tag, *entries[tag]) for tag in sorted(entries))
            following = self._append(
                self._count.pack(len(entries)) + body + self._pointer.pack(following)
            )
        self._file.seek(self._pointer.size)
        self._file.write(self._pointer.pack(following))
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def _unpack(self, layout: struct.Struct) -> tuple[int, ...]:
        return layout.unpack(self._file.read(layout.size))

    def _array(self, values: np.ndarray) -> tuple[int, int, int]:
        value = values.item() if values.size == 1 else self._append(values.tobytes())
        return _LONG8 if self._big else _LONG, values.size, value

    def _append(self, data: bytes) -> int:
        if self._file.tell() % 2:  # TIFF wants even offsets
            self._file.write(b"\0")
        offset = self._file.tell()
        self._file.write(data)
        return offset
