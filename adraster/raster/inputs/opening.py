"""From what the user names to the bands that they mean, with all that is invalid in them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from adraster.errors import AdrasterError
from adraster.raster.gdal.locations import locate
from adraster.raster.inputs.acquisitions import acquisitions
from adraster.raster.inputs.bands import (
    NOT_GROUND_REASON,
    NOT_IMAGERY_REASON,
    Offer,
    check_count,
    runs_of,
)
from adraster.raster.inputs.invalid import with_invalid_found
from adraster.raster.inputs.quality import CLOUDS, LEGENDS, bands_needed, known_mask
from adraster.raster.inputs.roles import NOT_GROUND, role_of_word, roles_of_names
from adraster.raster.inputs.source import (
    Acquisition,
    Choice,
    Opened,
    Quality,
    Source,
    listing,
    nodata_values,
    revisited,
)
from adraster.raster.inputs.survey import empty_bands


@dataclass(frozen=True)
class Reading:
    """How to read an image."""

    bands: Sequence[int | str] | None = None
    nodata: float | None = None
    # Which to take of an input that holds several.
    day: date | None = None
    # What its own quality mask is to leave out.
    classes: tuple[str, ...] = CLOUDS
    # Whether values are read with their scale and offset.
    physical: bool = True
    # The names of bands that stay in, though they are left out by default.
    kept: Sequence[str] = ()
    # Whether it is one date of many, which are visited twice and must open quickly.
    in_series: bool = False


def one_day(source: Any, day: date | None = None) -> list[Acquisition]:
    """The tiles of the one image that a source means."""
    found = acquisitions(source, by_day=day is not None)
    days = sorted({each.day for each in found if each.day})
    name = locate(source).name if isinstance(source, str | os.PathLike) else "The input"
    if len(found) > 1 and any(each.day is None for each in found):
        raise AdrasterError(
            f"{name} holds several images, and not all have a date; "
            f"give one, such as {found[0].name}."
        )
    if len(days) > 1 and day not in days:
        problem = f"has no image of {day}" if day else f"holds {len(days)} dates"
        nearest = sorted(sorted(days, key=lambda own: abs(own - (day or days[0])))[:12])
        raise AdrasterError(
            f"{name} {problem}; choose with --dates, one for each image, "
            f"among {listing(list(map(str, nearest)))}{' and others' * (len(days) > 12)}."
        )
    return [each for each in found if len(days) < 2 or each.day == day]


def open_tiles(found: Sequence[Acquisition], reading: Reading) -> list[Opened]:
    """The chosen bands of each tile of one image."""
    choice = Choice(reading.bands, reading.kept, bool(reading.classes))
    tiles = []
    for each in found:
        for tile in each.open(choice):
            tile.day = tile.day or each.day
            tiles.append(tile)
            if reading.in_series:
                tile.sources = list(map(revisited, tile.sources))
                tile.quality = [q._replace(source=revisited(q.source)) for q in tile.quality]
    chosen = None
    for tile in tiles:
        if reading.nodata is not None:
            tile.sources = [_with_nodata(part, reading.nodata) for part in tile.sources]
        if not tile.product:
            _describe_bands(tile)
            if chosen is None:
                chosen, count = _chosen(tile, choice, reading), tile.count
            elif tile.count != count:
                raise _unlike(tiles)
            tile.sources = [source for _, source in runs_of(tile.sources, chosen)]
        if tile.count != tiles[0].count:
            raise _unlike(tiles)
        _find_invalid(tile, reading.nodata, trusted=tile.product or reading.in_series)
        if not reading.physical:
            tile.sources = [part.as_stored() for part in tile.sources]
    return tiles


def _unlike(tiles: list[Opened]) -> AdrasterError:
    return AdrasterError(
        f"The tiles of {tiles[0].name} differ in their bands, so they make no mosaic; "
        "give the files of one image."
    )


def _describe_bands(opened: Opened) -> None:
    """Roles and quality masks, from the names of bands that no product describes."""
    names, start = opened.band_names, 0
    roles = [own or named for own, named in zip(opened.roles, roles_of_names(names), strict=True)]
    for n, source in enumerate(opened.sources):
        opened.sources[n] = replace(source, roles=tuple(roles[start : start + source.count]))
        start += source.count
    masks = [n for n, name in enumerate(names) if known_mask(name)]
    others = [n for n, name in enumerate(names) if role_of_word(name) in NOT_GROUND]
    if len(masks) + len(others) >= len(names):
        return
    opened.unwanted[NOT_IMAGERY_REASON] = [*opened.unwanted.get(NOT_IMAGERY_REASON, ()), *masks]
    opened.unwanted[NOT_GROUND_REASON] = others
    for n in masks:
        name, ((_, source),) = known_mask(names[n]), runs_of(opened.sources, [n])
        if bands_needed(LEGENDS[name]) == 1 and all(name != own.name for own in opened.quality):
            opened.quality.append(Quality(name, source.as_classes(), LEGENDS[name]))


def _chosen(opened: Opened, choice: Choice, reading: Reading) -> list[int]:
    unwanted = {reason: sorted(set(positions)) for reason, positions in opened.unwanted.items()}
    if not choice.bands:
        check_count(opened.name, opened.count)
        unwanted["as they hold no data"] = [] if reading.in_series else empty_bands(opened.sources)
    aliases = [(role,) for role in opened.roles]
    return Offer(opened.name, opened.band_names, aliases, unwanted).chosen(choice, opened.notes)


def _find_invalid(opened: Opened, nodata: float | None, trusted: bool) -> None:
    """`trusted`, bands that declare their nodata are not searched."""
    if nodata is not None and np.isnan(nodata):
        return
    found = [
        (part, []) if trusted and part.declares else with_invalid_found(part, nodata is None)
        for part in opened.sources
    ]
    opened.sources = [part for part, _ in found]
    if fill := sorted({value for _, values in found for value in values}):
        opened.notes.append(
            f"{opened.name} has fill of {' and '.join(f'{value:g}' for value in fill)} that it "
            "does not declare, which is treated as nodata; --nodata nan keeps it."
        )


def _with_nodata(source: Source, value: float) -> Source:
    dtype = source.reader.dtype
    return replace(source, nodata=tuple(nodata_values(dtype, value, *own) for own in source.nodata))
