"""What a file does not declare, judged from a few windows.

The windows depend on the image's size alone, so every layout of it gets the same verdict.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from adraster.raster.grid import Box
from adraster.raster.inputs.source import Reader, Source, clear_invalid, fetch_ahead

PROBE = 128


def _starts(length: int) -> list[int]:
    """The middle, then towards each end; aligned, so that a window is in one stored block."""
    starts = (int(length * share) // PROBE * PROBE for share in (0.5, 0.2, 0.8))
    return list(dict.fromkeys(starts))


def probes(reader: Reader, shape: tuple[int, int]) -> Iterator[np.ndarray]:
    """Up to nine windows of stored pixels."""
    height, width = shape
    corners = product(_starts(height), _starts(width))
    windows = [
        Box(top, left, min(top + PROBE, height), min(left + PROBE, width)) for top, left in corners
    ]
    yield np.asarray(reader.read(windows[0]))  # which mostly settles it
    fetch_ahead(reader, windows[1:])
    yield from (np.asarray(reader.read(window)) for window in windows[1:])


def is_transparency(reader: Reader, shape: tuple[int, int]) -> bool:
    """Whether the last band is mostly zero or one top value, as alpha is and imagery is not."""
    values = np.concatenate([window[-1].ravel() for window in probes(reader, shape)])
    opaque = values[values != 0]
    return not opaque.size or bool(np.mean(opaque == opaque.max()) > 0.6)


def holds_classes(source: Source) -> bool:
    """Whether a band has only a handful of values."""
    seen: set[float] = set()
    for window in probes(source.reader, source.grid.shape):
        seen.update(np.unique(window[0][np.isfinite(window[0])]).tolist())
        if len(seen) > 12:
            return False
    return True


def empty_bands(sources: Sequence[Source]) -> list[int]:
    """Bands that are invalid wherever one looks, and would take every pixel with them."""
    if sum(source.count for source in sources) == 1:
        return []
    seen = np.concatenate([_bands_with_data(source) for source in sources])
    return np.flatnonzero(~seen).tolist() if seen.any() else []


def _bands_with_data(source: Source) -> np.ndarray:
    if source.palette is not None or not (source.dtype.kind == "f" or any(source.nodata)):
        return np.ones(source.count, bool)
    seen = np.zeros(source.count, bool)
    for window in probes(source.reader, source.grid.shape):
        for n in np.flatnonzero(~seen):
            valid = np.ones(window.shape[1:], bool)
            clear_invalid(valid, window[n], source.nodata[n])
            seen[n] = valid.any()
        if seen.all():
            break
    return seen
