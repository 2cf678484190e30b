"""Bands on one grid, from a file or an array, and the rules that make a pixel invalid."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from adraster.raster.grid import Box, Grid
from adraster.raster.inputs.fill import FILL_SIDE, solid_zeros


class Reader(Protocol):
    @property
    def dtype(self) -> np.dtype: ...

    @property
    def block_shape(self) -> tuple[int, int]: ...

    def select(self, positions: Sequence[int]) -> "Reader": ...

    def read(self, window: Box) -> Any:
        """(bands, rows, columns) of a window inside the raster: a numpy or a dask array."""


@dataclass(frozen=True)
class Source:
    name: str
    grid: Grid
    reader: Reader
    band_names: tuple[str, ...] = field(repr=False)
    nodata: tuple[tuple[float, ...], ...] = field(repr=False)  # for each band
    alpha: bool = False  # the reader has one more band, which is zero where invalid
    mask: Reader | None = None  # zero where invalid
    palette: np.ndarray | None = field(default=None, repr=False)  # (colours, entries)
    fill: bool = False  # solid zeros are invalid

    @property
    def count(self) -> int:
        return len(self.band_names)

    @property
    def dtype(self) -> np.dtype:
        if self.palette is not None:
            return self.palette.dtype
        stored = self.reader.dtype
        if stored.kind in "cf":
            return np.promote_types(np.finfo(stored).dtype, np.float32)
        return np.dtype("uint8") if stored.kind == "b" else stored.newbyteorder("=")

    def select(self, positions: Sequence[int]) -> "Source":
        names = tuple(self.band_names[n] for n in positions)
        if self.palette is not None:
            return replace(self, band_names=names, palette=self.palette[list(positions)])
        reader = self.reader.select([*positions, self.count] if self.alpha else positions)
        nodata = tuple(self.nodata[n] for n in positions)
        return replace(self, reader=reader, band_names=names, nodata=nodata)

    def needs(self, window: Box) -> Box:
        """The stored pixels that decide `window`."""
        return self.grid.box.intersection(window.grown(FILL_SIDE - 1 if self.fill else 0)) or window

    def interpret(self, stored: np.ndarray, window: Box) -> tuple[np.ndarray, np.ndarray]:
        """Real values and their validity in `window`, from the pixels of `needs(window)`."""
        outer = self.needs(window)
        valid = np.ones(outer.shape, bool)
        if self.alpha:
            stored, valid = stored[:-1], stored[-1] != 0
        if self.mask is not None:
            valid &= self.mask.read(outer).all(axis=0)
        for band, values in zip(stored, self.nodata, strict=True):
            clear_invalid(valid, band, values)
        if self.palette is not None:
            stored = self.palette.take(stored[0], axis=1, mode="clip")
        elif stored.dtype.kind == "c":
            stored = np.abs(stored)
        if self.fill:
            valid &= ~solid_zeros(np.logical_not(stored.any(axis=0)))
        inner = window.within(outer)
        return stored[:, *inner].astype(self.dtype, copy=False), valid[inner]


def clear_invalid(valid: np.ndarray, band: np.ndarray, nodata: Sequence[float]) -> None:
    if band.dtype.kind in "fc":
        valid &= np.isfinite(band)
    for value in nodata:
        valid &= band != value


def nodata_values(dtype: np.dtype, *declared: float | None) -> tuple[float, ...]:
    """The declared values that `dtype` can hold, as numbers that compare without a cast."""
    values = [float(v) for v in declared if v is not None and np.isfinite(v)]
    if dtype.kind not in "fc":
        return tuple({int(v) for v in values if v.is_integer()})
    largest = float(np.finfo(dtype).max)
    # The ends of the float range are common fill, and are often declared with too few digits.
    ends = [float(np.copysign(largest, v)) for v in values if abs(abs(v) / largest - 1) < 1e-4]
    return tuple({v for v in values + ends if abs(v) <= largest})


@dataclass
class Opened:
    """What one input turned out to hold."""

    name: str
    sources: list[Source]
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Positions among all bands that are left out unless asked for, under the reason why.
    unwanted: dict[str, list[int]] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return sum(source.count for source in self.sources)

    @property
    def band_names(self) -> list[str]:
        return [name for source in self.sources for name in source.band_names]


def listing(names: Sequence[str], limit: int = 20) -> str:
    shown = ", ".join(names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"
