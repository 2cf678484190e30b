"""Finding the invalid values that a file does not declare: fill, and numbers that measure nothing.

A small image is looked at whole. Of a large one, a lattice of windows that takes in its corners and
sides shows what to expect, and each area of fill is then judged by its own edge as it is read.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from adraster.raster.grid import Box
from adraster.raster.inputs.fill import Fill, holding, in_runs
from adraster.raster.inputs.source import Source, fetch_ahead, nodata_values
from adraster.raster.inputs.survey import PROBE

_WHOLE_BYTES = 32 << 20
_WINDOWS_A_SIDE = 4
# These may be fill anywhere. Any other value has to reach the image's edge.
_CUSTOMARY = (0, 32767, 65535)
# No measurement fades into these, so where the data lie far above one, each pixel of it is fill.
_SENTINELS = (-999, -9999, -10000, -32767, -32768, -99999)
_EDGE_RUN, _CORNER_RUN = 32, 8
# An edge is judged in squares of this side, where it has enough pixels to say anything.
_PIECE, _LEAST_EDGE = 64, 20
# The abrupt share of an edge is over 0.75 for fill, even in speckle, and under 0.5 for clipping.
_FADING, _ABRUPT = 0.45, 0.7
# A value this many times the usual size measures nothing. Radar's brightest targets reach 1e5.
_ABSURD = 1e7


@dataclass(frozen=True)
class _Look:
    box: Box
    stored: np.ndarray
    valid: np.ndarray


def with_invalid_found(source: Source, fill: bool) -> tuple[Source, list[float]]:
    """The source with rules for what it does not declare, and the values of fill that were seen."""
    stored = source.reader.dtype
    wide = stored.kind in "fc" or stored.itemsize > 2
    if source.palette is not None or stored.kind == "b" or not (fill or wide):
        return source, []
    whole = source.grid.size * source.count * stored.itemsize <= _WHOLE_BYTES
    looks = list(_looks(source, whole))
    ground = _ground(looks)
    if ground.shape[1] <= 12:  # classes, whose every value is an answer, or nothing at all
        return source, []
    middle = np.median(ground, axis=1)
    if wide:
        source = replace(
            source, largest=_ABSURD * float(np.median(np.abs(ground), axis=1).max()) or math.inf
        )
    if not fill:
        return source, []

    lowest = np.quantile(ground, 0.01)
    sentinels = nodata_values(
        stored, *(v for v in _SENTINELS if v < lowest - 2 * (middle.max() - lowest))
    )
    seen = [
        v
        for v in sentinels
        if any((look.valid & (look.stored == v).any(axis=0)).any() for look in looks)
    ]
    rules = []
    for value in _candidates(source, looks, ground, sentinels):
        rule = Fill(value, float(np.abs(middle - value).sum()) / 2)
        if found := _judged(rule, looks, whole):
            rules.append(found)
            seen += [value] * any(found.pixels(look.stored, look.valid).any() for look in looks)
    return replace(
        source, sentinels=tuple(v for v in sentinels if v in seen or not whole), fills=tuple(rules)
    ), seen


def _looks(source: Source, whole: bool) -> Iterator[_Look]:
    def starts(length: int) -> list[int]:
        inner = np.linspace(0, length, _WINDOWS_A_SIDE)[:-1] // PROBE * PROBE
        return sorted({*inner.astype(int).tolist(), max(0, length - PROBE)})

    grid = source.grid
    boxes = (
        Box(top, left, min(top + PROBE, grid.height), min(left + PROBE, grid.width))
        for top, left in product(*map(starts, grid.shape))
    )
    windows = [grid.box] if whole else list(boxes)
    fetch_ahead(source.reader, windows)
    for box in windows:
        yield _Look(box, *source.declared(np.asarray(source.reader.read(box)), box))


def _ground(looks: list[_Look]) -> np.ndarray:
    """Some pixels (bands, n) from outside flat areas, or none if the image holds classes."""
    parts = []
    for look in looks:
        pixels = look.stored.reshape(len(look.stored), -1)
        # The same as its neighbour, a pixel tells nothing new.
        index = np.flatnonzero(look.valid.ravel()[1:] & (pixels[0, 1:] != pixels[0, :-1])) + 1
        parts.append(pixels[:, index[:: 1 + len(index) * len(looks) // 8000]])
    ground = np.concatenate(parts, axis=1).astype(float)
    return ground if len(np.unique(ground)) > 12 else ground[:, :0]


def _candidates(
    source: Source, looks: list[_Look], ground: np.ndarray, sentinels: tuple[float, ...]
) -> list[float]:
    (height, width), along_edge = source.grid.shape, set()
    for look in looks:
        top, left, bottom, right = look.box
        sides = (
            (top == 0, np.s_[..., 0, :]),
            (bottom == height, np.s_[..., -1, :]),
            (left == 0, np.s_[..., 0]),
            (right == width, np.s_[..., -1]),
        )
        for on_edge, line in sides:
            if on_edge:
                along_edge |= _long_runs(look.stored[line], look.valid[line])
    # In one band, a value among the others is flat ground, as a lake is in a terrain model.
    low, high = np.quantile(ground, [0.01, 0.99])
    values = {v for v in along_edge if source.count > 1 or not low < v < high}
    values |= set(nodata_values(source.reader.dtype, *_CUSTOMARY))
    # A file that names its nodata has said that its zeros are data.
    known = {*sentinels, *source.nodata[0], *([0] if source.declares else [])}
    if source.reader.dtype.kind in "iu":
        values = {v for v in values if v <= np.iinfo(source.reader.dtype).max}
    return sorted(values - known)


def _long_runs(line: np.ndarray, valid: np.ndarray) -> set[float]:
    """The values that all bands hold for longer than chance along an edge, or at its ends."""
    values = np.where(valid & (line == line[0]).all(axis=0), line[0], np.nan)
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    lengths = np.diff(starts, append=len(values))
    needed = np.full(len(starts), _EDGE_RUN)
    needed[[0, -1]] = _CORNER_RUN
    return set(line[0, starts[lengths >= needed]].tolist())


def _judged(rule: Fill, looks: list[_Look], whole: bool) -> Fill | None:
    """The rule that suits what the looks show of its value, or None if it is never fill."""
    shares: list[float] = []
    sides = specks = 0.0
    for look in looks:
        flat = holding(look.stored, rule.value)
        if not (solid := in_runs(flat & look.valid)).any():
            continue
        edge, abrupt = rule.edge(look.stored, flat, solid, look.valid)
        sides, specks = sides + edge.sum(), specks + (flat & look.valid & ~solid).sum()
        for _, part in Box(0, 0, *flat.shape).cells(_PIECE, _PIECE):
            if (length := edge[part.slices].sum()) >= _LEAST_EDGE:
                shares.append(abrupt[part.slices].sum() / length)
    abrupt_pieces, fading = (
        sum(share > _ABRUPT for share in shares),
        sum(share < _FADING for share in shares),
    )
    if looks[0].stored.dtype.kind == "f" and any(shares) and specks < sides / 100:
        # Floats that were clipped leave specks. Radar power comes near zero, but never onto it.
        return rule
    if whole and not abrupt_pieces:
        return None
    if not shares:
        return replace(rule, least_abrupt=_FADING)
    if abrupt_pieces and not fading:
        return replace(rule, least_abrupt=0 if whole else _FADING / 2)
    # Where the value is seen to be data too, an area has to prove that it is fill.
    return replace(rule, least_abrupt=_ABRUPT, deep=abrupt_pieces > len(shares) / 5)
