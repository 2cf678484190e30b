"""Bands on one grid, from a file or an array, and the rules that make a pixel invalid."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from adraster.raster.gdal.files import StoredReader
from adraster.raster.gdal.locations import Location
from adraster.raster.gdal.versions import Version
from adraster.raster.grid import Box, Grid
from adraster.raster.inputs.fill import MARGIN, Fill, holding
from adraster.raster.inputs.quality import Legend


class Reader(Protocol):
    @property
    def dtype(self) -> np.dtype: ...

    @property
    def block_shape(self) -> tuple[int, int]: ...

    def select(self, positions: Sequence[int]) -> "Reader": ...

    def read(self, window: Box) -> Any:
        """(bands, rows, columns) of a window inside the raster: a numpy or a dask array."""


@dataclass(frozen=True, repr=False, eq=False)
class ArrayReader:
    array: Any  # (bands, rows, columns), numpy or dask
    positions: tuple[int, ...] | None = None

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    @property
    def block_shape(self) -> tuple[int, int]:
        return getattr(self.array, "chunksize", (1, 512, 512))[1:]

    def select(self, positions: Sequence[int]) -> "ArrayReader":
        own = self.positions or range(len(self.array))
        chosen = tuple(own[n] for n in positions)
        return replace(self, positions=None if chosen == tuple(range(len(self.array))) else chosen)

    def read(self, window: Box) -> Any:
        part = self.array[:, *window.slices]
        return part if self.positions is None else part[list(self.positions)]


@dataclass(frozen=True)
class Source:
    name: str
    grid: Grid
    reader: Reader
    band_names: tuple[str, ...] = field(repr=False)
    nodata: tuple[tuple[float, ...], ...] = field(repr=False)  # for each band
    units: tuple[tuple[float, float], ...] = field(repr=False)  # each band's scale and offset
    declares: bool = False  # the file names a nodata value, if only NaN
    alpha: bool = False  # the reader has one more band, which is zero where invalid
    mask: Reader | None = None  # zero where invalid
    palette: np.ndarray | None = field(default=None, repr=False)  # (colours, entries)
    # What the file does not declare: values that are invalid in any band, areas of one value in
    # all bands, and the size beyond which a number measures nothing.
    sentinels: tuple[float, ...] = ()
    fills: tuple[Fill, ...] = ()
    largest: float = math.inf
    # What each band shows, where that is known.
    roles: tuple[str, ...] = ()

    @property
    def count(self) -> int:
        return len(self.band_names)

    @property
    def dtype(self) -> np.dtype:
        if self.palette is not None:
            return self.palette.dtype
        stored = self.reader.dtype
        if stored.kind in "iu" and self.scaled:
            return np.promote_types(stored, np.float32)
        if stored.kind in "cf":
            return np.promote_types(np.finfo(stored).dtype, np.float32)
        return np.dtype("uint8") if stored.kind == "b" else stored.newbyteorder("=")

    @property
    def band_roles(self) -> tuple[str, ...]:
        return self.roles or ("",) * self.count

    @property
    def scaled(self) -> bool:
        return self.palette is None and any(units != (1, 0) for units in self.units)

    def as_stored(self) -> "Source":
        return replace(self, units=((1, 0),) * len(self.units))

    def select(self, positions: Sequence[int]) -> "Source":
        names = tuple(self.band_names[n] for n in positions)
        own = replace(self, band_names=names, roles=tuple(self.band_roles[n] for n in positions))
        if self.palette is not None:
            return replace(own, palette=self.palette[list(positions)])
        reader = self.reader.select([*positions, self.count] if self.alpha else positions)
        nodata = tuple(self.nodata[n] for n in positions)
        units = tuple(self.units[n] for n in positions)
        return replace(own, reader=reader, nodata=nodata, units=units)

    def as_classes(self) -> "Source":
        """As stored, and with a palette's indices instead of its colours."""
        names = self.band_names[: len(self.units)]
        return replace(self.as_stored(), palette=None, band_names=names, roles=())

    def needs(self, window: Box) -> Box:
        """The stored pixels to read for `window`. A file is read again if fill needs a margin."""
        return window if isinstance(self.reader, StoredReader) else self._with_margin(window)

    def _with_margin(self, window: Box) -> Box:
        return self.grid.box.intersection(window.grown(MARGIN if self.fills else 0)) or window

    def declared(self, stored: np.ndarray, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """The real values of the bands in `box`, and where the file says that they are valid."""
        valid = np.ones(box.shape, bool)
        if self.alpha:
            stored, valid = stored[:-1], stored[-1] != 0
        if self.mask is not None:
            valid &= self.mask.read(box).all(axis=0)
        for band, values in zip(stored, self.nodata, strict=True):
            clear_invalid(valid, band, values)
        if self.palette is not None:
            return self.palette.take(stored[0], axis=1, mode="clip"), valid
        return np.abs(stored) if stored.dtype.kind == "c" else stored, valid

    def interpret(self, stored: np.ndarray, window: Box) -> tuple[np.ndarray, np.ndarray]:
        """Values in their units, and their validity, from the pixels of `needs(window)`."""
        outer = self.needs(window)
        values, valid = self.declared(stored, outer)
        if fills := [fill for fill in self.fills if holding(values, fill.value).any()]:
            if outer != (wide := self._with_margin(window)):
                outer, (values, valid) = wide, self.declared(self.reader.read(wide), wide)
            valid &= ~np.logical_or.reduce([fill.pixels(values, valid) for fill in fills])
        inner = window.within(outer)
        values, valid = values[:, *inner], valid[inner]
        if self.sentinels or self.largest < math.inf:
            self._clear_undeclared(values, valid)
        values = values.astype(self.dtype, copy=False)
        if self.scaled:
            scales, offsets = np.array(self.units).T[..., None, None]
            # The offset in counts is mostly whole, and adding it first then rounds nothing.
            with np.errstate(over="ignore"):
                values = (values + (offsets / scales).astype(self.dtype)) * scales.astype(
                    self.dtype
                )
        return values, valid

    def _clear_undeclared(self, values: np.ndarray, valid: np.ndarray) -> None:
        low, high = (float(extreme.reduce(values, axis=None)) for extreme in (np.fmin, np.fmax))
        for sentinel in self.sentinels:
            if low <= sentinel:
                valid &= (values != sentinel).all(axis=0)
        if max(-low, high) > self.largest:
            valid &= (np.abs(values, dtype=float) <= self.largest).all(axis=0)


def fetch_ahead(reader: Reader, windows: Iterable[Box]) -> None:
    if isinstance(reader, StoredReader):
        for window in windows:
            reader.fetch(window)


def revisited(source: Source) -> Source:
    """The source with its decoded blocks kept on disk."""
    stored = isinstance(source.reader, StoredReader)
    return replace(source, reader=replace(source.reader, revisited=True)) if stored else source  # type: ignore[type-var]


def clear_invalid(valid: np.ndarray, band: np.ndarray, nodata: Sequence[float]) -> None:
    if band.dtype.kind in "fc":
        valid &= np.isfinite(band)
    for value in nodata:
        valid &= band != value


def nodata_values(dtype: np.dtype, *declared: float | None) -> tuple[float, ...]:
    """The declared values that `dtype` can hold, as numbers that compare without a cast."""
    values = [float(v) for v in declared if v is not None and np.isfinite(v)]
    if dtype.kind not in "fc":
        held = np.iinfo(dtype if dtype.kind in "iu" else np.uint8)
        return tuple({int(v) for v in values if v.is_integer() and held.min <= v <= held.max})
    largest = float(np.finfo(dtype).max)
    # The ends of the float range are common fill, and are often declared with too few digits.
    ends = [float(np.copysign(largest, v)) for v in values if abs(abs(v) / largest - 1) < 1e-2]
    return tuple({v for v in values + ends if abs(v) <= largest})


class Quality(NamedTuple):
    """An image's own mask."""

    name: str
    source: Source
    legend: Legend


@dataclass
class Opened:
    """What one image turned out to hold."""

    name: str
    sources: list[Source]
    files: list[Path] = field(default_factory=list)
    versions: list[Version] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Positions among all bands that are left out unless asked for, under the reason why.
    unwanted: dict[str, list[int]] = field(default_factory=dict)
    quality: list[Quality] = field(default_factory=list)
    day: date | None = None
    # A product opens only the chosen bands, and declares all that is invalid in them.
    product: bool = False

    @property
    def count(self) -> int:
        return sum(source.count for source in self.sources)

    @property
    def band_names(self) -> list[str]:
        return [name for source in self.sources for name in source.band_names]

    @property
    def roles(self) -> list[str]:
        return [role for source in self.sources for role in source.band_roles]

    def rests_on(self, other: "Opened") -> None:
        self.files += other.files
        self.versions += other.versions


class Choice(NamedTuple):
    """What is wanted of an image."""

    bands: Sequence[int | str] | None = None
    # The names of bands that stay in, though they are left out by default.
    kept: Sequence[str] = ()
    with_quality: bool = True


@dataclass(frozen=True)
class Acquisition:
    """An image, or a tile of one, that is not opened yet."""

    name: str
    day: date | None
    # It gives several tiles if it turns out to be a mosaic.
    open: Callable[[Choice], list[Opened]]
    # If it is one plain file, which others of its day may join as bands or tiles.
    file: Location | None = None


def listing(names: Sequence[str], limit: int = 20) -> str:
    shown = ", ".join(names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"


def units_of(scale: Any, offset: Any) -> tuple[float, float]:
    """A band's scale and offset, or none where the file's make no sense."""
    usable = np.isfinite([scale, offset]).all() and scale != 0
    return (float(scale), float(offset)) if usable else (1, 0)
