"""Many dates of one place as one scene."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

from adraster.errors import AdrasterError
from adraster.raster.gdal.handles import at_once
from adraster.raster.image import placed
from adraster.raster.inputs.acquisitions import acquisitions, of_files
from adraster.raster.inputs.bands import runs_of
from adraster.raster.inputs.dates import days_of_name
from adraster.raster.inputs.opening import Reading, open_tiles
from adraster.raster.inputs.roles import plain
from adraster.raster.inputs.source import Acquisition, Choice, Opened, listing
from adraster.raster.placement import NoOverlapError
from adraster.raster.scene import Scene

LEAST_DATES, MAX_DATES, MAX_BANDS = 5, 2000, 32
# Of the dates before --since. More would add little, since a pixel's usual mean forgets too.
HISTORY_DATES = 40

Days = dict[date, list[Acquisition]]


def by_day(sources: Sequence[Any]) -> Days:
    """The acquisitions of each day, in order whatever that of the sources."""
    found = [each for one in sources for each in acquisitions(one, by_day=True, in_tasks=True)]
    files = sorted({each.file for each in found if each.file}, key=lambda file: file.name)
    found = [each for each in found if not each.file] + of_files("the files", files, by_day=True)
    days: Days = defaultdict(list)
    for each in sorted(found, key=lambda each: each.name):
        days[_day(each)].append(each)
    if not LEAST_DATES <= len(days) <= MAX_DATES:
        remedy = "for two, use `adraster change`" if len(days) < LEAST_DATES else "give fewer"
        raise AdrasterError(
            f"A series has {LEAST_DATES} to {MAX_DATES:,} dates, and this has {len(days):,}; "
            f"{remedy}."
        )
    return dict(sorted(days.items()))


def _day(image: Acquisition) -> date:
    if day := image.day or image.open(Choice(with_quality=False))[0].day:
        return day
    days = days_of_name(image.name)
    problem = f"may be of {' or '.join(map(str, days))}" if days else "has no date"
    raise AdrasterError(
        f"{image.name} {problem}; put its one date into its name, as YYYY-MM-DD or YYYYMMDD."
    )


def recent(days: Days, since: date | None) -> Days:
    """The days from `since` on, and as many before as they need."""
    earlier = [day for day in days if since and day < since]
    first = earlier[-HISTORY_DATES:][0] if earlier else min(days)
    return {day: own for day, own in days.items() if day >= first}


def open_series(
    days: Days, wanted: Days, reading: Reading, frame: Callable[[list[Opened]], Scene]
) -> tuple[Scene, list[date]]:
    """The `wanted` days on the scene that `frame` makes of the first, and those that miss it."""
    first = min(days)
    every = {first: days[first]} | wanted
    opened = dict(
        zip(every, at_once(partial(open_tiles, reading=reading), every.values()), strict=True)
    )
    _keep_common_bands(list(opened.values()))
    scene = frame(opened[first])
    images, elsewhere = [], []
    for day in wanted:
        try:
            image = placed(opened[day], scene.whole, scene.images[0].name, reading.classes)
        except NoOverlapError:
            elsewhere.append(day)
        else:
            images.append(replace(image, day=day))
    tiles = [tile for day in wanted for tile in opened[day]]
    return replace(
        scene,
        images=tuple(images) or scene.images,
        files=tuple(dict.fromkeys([*scene.files, *(f for tile in tiles for f in tile.files)])),
        versions=(*scene.versions, *(version for tile in tiles for version in tile.versions)),
    ), elsewhere


def _keep_common_bands(dates: list[list[Opened]]) -> None:
    """By colour among sensors, else by name, and by position where bands have no names."""
    firsts = [tiles[0] for tiles in dates]
    names = [[plain(name) for name in tile.band_names] for tile in firsts]
    roles = [tile.roles for tile in firsts]
    if any(own != names[0] or shown != roles[0] for own, shown in zip(names, roles, strict=True)):
        by_colour = [[r if own.count(r) == 1 else "" for r in own] for own in roles]
        keys = by_colour if all(map(any, by_colour)) else names
        common = [key for key in keys[0] if key and all(key in own for own in keys)]
        numbered = any(own[0].isdecimal() or len(own) == 1 for own in names)
        if not numbered and common:
            for tiles, own in zip(dates, keys, strict=True):
                for tile in tiles:
                    chosen = runs_of(tile.sources, [own.index(key) for key in common])
                    tile.sources = [source for _, source in chosen]
            firsts[0].notes.append(f"All dates have {listing(common)}, so those were compared.")
        elif odd := [tile for tile in firsts if tile.count != firsts[0].count or not numbered][-1:]:
            raise AdrasterError(
                f"{firsts[0].name} has the bands {listing(firsts[0].band_names)}, but "
                f"{odd[0].name} has {listing(odd[0].band_names)}; pick the same with --bands."
            )
    if firsts[0].count > MAX_BANDS:
        raise AdrasterError(f"A series takes up to {MAX_BANDS} bands; choose some with --bands.")
