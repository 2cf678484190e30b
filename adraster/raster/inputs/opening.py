"""From what the user names to the bands that they mean."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from adraster.errors import AdrasterError
from adraster.raster.gdal.locations import locate
from adraster.raster.grid import Grid
from adraster.raster.inputs.formats import open_file
from adraster.raster.inputs.invalid import with_invalid_found
from adraster.raster.inputs.source import Opened, Source, listing, nodata_values
from adraster.raster.inputs.stacks import combine_files, matching_files
from adraster.raster.inputs.survey import empty_bands

MAX_BANDS = 1000


def open_input(source: Any) -> Opened:
    """Every band of a path, a pattern or an xarray object."""
    if isinstance(source, str | os.PathLike):
        location = locate(source)
        if matches := matching_files(location):
            return combine_files(location.name, [open_file(match) for match in matches])
        return open_file(location)
    from adraster.raster.inputs.arrays import open_array

    return open_array(source)


def open_bands(
    source: Any, bands: Sequence[int | str] | None, nodata: float | None, physical: bool
) -> Opened:
    """The chosen bands of an input, with all that is known about its invalid pixels."""
    opened = open_input(source)
    if (count := len(bands) if bands else opened.count) > MAX_BANDS:
        raise AdrasterError(
            f"{opened.name} has {count:,} bands and the limit is {MAX_BANDS:,}; "
            "choose some with --bands."
        )
    if nodata is not None:
        opened.sources = [_with_nodata(part, nodata) for part in opened.sources]
    if bands:
        chosen = [_position(band, opened.band_names, opened.name) for band in bands]
    else:
        opened.unwanted["as they hold no data"] = empty_bands(opened.sources)
        chosen = _default_positions(opened)
    opened.sources = _select(opened.sources, chosen)
    if nodata is None or not np.isnan(nodata):
        found = [with_invalid_found(part, fill=nodata is None) for part in opened.sources]
        opened.sources = [part for part, _ in found]
        if fill := sorted({value for _, values in found for value in values}):
            opened.notes.append(
                f"{opened.name} has fill of {' and '.join(f'{value:g}' for value in fill)} that it "
                "does not declare, which is treated as nodata; --nodata nan keeps it."
            )
    if not physical:
        opened.sources = [part.as_stored() for part in opened.sources]
    return opened


def finest_grid(sources: Sequence[Source]) -> Grid:
    return min((part.grid for part in sources), key=lambda grid: abs(grid.transform.determinant))


def _default_positions(opened: Opened) -> list[int]:
    names = opened.band_names
    left_out: set[int] = set()
    for reason, positions in opened.unwanted.items():
        if positions := [n for n in positions if n not in left_out]:
            left_out.update(positions)
            shown = listing([names[n] for n in positions])
            opened.notes.append(f"Left out of {opened.name}, {reason}: {shown}.")
    if len(left_out) == len(names):
        raise AdrasterError(
            f"No band of {opened.name} looks like imagery; name the ones to use with --bands."
        )
    return [n for n in range(len(names)) if n not in left_out]


def _position(band: int | str, names: list[str], image: str) -> int:
    if isinstance(band, str) and not band.isdecimal():
        matches = [n for n, name in enumerate(names) if name == band] or [
            n for n, name in enumerate(names) if name.casefold() == band.casefold()
        ]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise AdrasterError(f"{image} has several bands named {band}; choose by number.")
    elif 1 <= int(band) <= len(names):
        return int(band) - 1
    named = [name for name in names if not name.isdecimal()]
    raise AdrasterError(
        f"{image} has no band {band}; give a number from 1 to {len(names)}"
        + (f" or one of {listing(named)}." if named else ".")
    )


def _select(sources: list[Source], chosen: list[int]) -> list[Source]:
    owners = [(n, band) for n, part in enumerate(sources) for band in range(part.count)]
    runs = groupby((owners[position] for position in chosen), key=lambda owner: owner[0])
    return [sources[n].select([band for _, band in run]) for n, run in runs]


def _with_nodata(source: Source, value: float) -> Source:
    dtype = source.reader.dtype
    return replace(source, nodata=tuple(nodata_values(dtype, value, *own) for own in source.nodata))
