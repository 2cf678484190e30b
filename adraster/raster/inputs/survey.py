"""What a file does not declare, judged from a few windows.

The windows depend on the image's size alone, so every layout of it gets the same verdict.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from adraster.raster.grid import Box
from adraster.raster.inputs.fill import has_long_run
from adraster.raster.inputs.source import Reader, Source, clear_invalid

PROBE = 128
WHOLE_EDGES = 2048  # up to this side, all of each edge is searched for fill


def _starts(length: int) -> list[int]:
    """The middle, then towards each end; aligned, so that a window is in one stored block."""
    starts = (int(length * share) // PROBE * PROBE for share in (0.5, 0.2, 0.8))
    return list(dict.fromkeys(starts))


def probes(reader: Reader, shape: tuple[int, int]) -> Iterator[np.ndarray]:
    """Up to nine windows of stored pixels."""
    height, width = shape
    for top in _starts(height):
        for left in _starts(width):
            window = Box(top, left, min(top + PROBE, height), min(left + PROBE, width))
            yield np.asarray(reader.read(window))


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


def with_fill_found(sources: Sequence[Source]) -> list[Source] | None:
    """The sources with solid zeros made invalid, if every band has an undeclared zero border."""
    undeclared = [not all(0 in values for values in source.nodata) for source in sources]
    if not any(undeclared) or _is_mask(sources):
        return None
    suspects = [source for source, unknown in zip(sources, undeclared, strict=True) if unknown]
    if not all(_has_zero_border(source) for source in suspects):
        return None
    # A file of nothing but zeros among others is a dead band, not fill.
    alive = [len(sources) == 1 or _has_nonzero(source) for source in sources]
    return [
        replace(source, fill=unknown and (own or not any(alive)))
        for source, unknown, own in zip(sources, undeclared, alive, strict=True)
    ]


def _is_mask(sources: Sequence[Source]) -> bool:
    """One band of bytes that only says yes or no: its zeros are answers."""
    first = sources[0]
    if len(sources) > 1 or first.count > 1 or first.dtype != np.uint8:
        return False
    return all(np.isin(w, (0, 1, 255)).all() for w in probes(first.reader, first.grid.shape))


def _has_nonzero(source: Source) -> bool:
    return any(window.any() for window in probes(source.reader, source.grid.shape))


def _has_zero_border(source: Source) -> bool:
    for line in _edge_lines(*source.grid.shape):
        values, valid = source.interpret(np.asarray(source.reader.read(line)), line)
        if has_long_run((valid & ~values.any(axis=0)).ravel()):
            return True
    return False


def _edge_lines(height: int, width: int) -> Iterator[Box]:
    """Fill around a convex footprint reaches a corner, so a large image is not read all round."""

    def spans(length: int) -> list[tuple[int, int]]:
        if length <= WHOLE_EDGES:
            return [(0, length)]
        middle = length // 2 // PROBE * PROBE
        return [(0, PROBE), (length - PROBE, length), (middle, middle + PROBE)]

    for row in (0, height - 1):
        yield from (Box(row, start, row + 1, stop) for start, stop in spans(width))
    for col in (0, width - 1):
        yield from (Box(start, col, stop, col + 1) for start, stop in spans(height))
