"""Noticing that an input was replaced while it was being read."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from rasterio.windows import Window

from adraster.errors import AdrasterError
from adraster.raster.gdal import web
from adraster.raster.gdal.fetching import FETCHER
from adraster.raster.gdal.handles import GDAL_ERRORS, Settings, open_dataset
from adraster.raster.gdal.locations import Location, is_remote

# GIS programs rewrite these while they only look at a file.
_INCIDENTAL = (".aux.xml", ".ovr")


@dataclass(frozen=True)
class Version:
    """What a file was like when it was opened."""

    location: Location
    settings: Settings
    # The process that looked. Another may have its own copy of a file, with another date.
    process: int
    marks: dict[str, Any]

    @classmethod
    def of(cls, location: Location, settings: Settings) -> "Version":
        return cls(location, settings, os.getpid(), _marks(location, settings))

    def verify(self) -> None:
        """What cannot be looked at now proves nothing: reading reports a file that is gone."""
        now = _marks(self.location, self.settings) if self.marks else {}
        if self.process != os.getpid():
            now.pop("written", None)
        if any(self.marks.get(key, value) != value for key, value in now.items()):
            raise replaced(self.location)


def replaced(location: Location) -> AdrasterError:
    return AdrasterError(
        f"{location.name} is no longer the file that was opened; run the job again once it has "
        "stopped changing, and every worker sees the same one."
    )


def versions_of(locations: Iterable[Location], settings: Settings) -> list[Version]:
    distinct = {location.file or location.name: location for location in locations}
    return [
        Version.of(at, settings) for at in distinct.values() if not at.name.endswith(_INCIDENTAL)
    ]


def _marks(location: Location, settings: Settings) -> dict[str, Any]:
    if location.file is not None:
        with suppress(OSError):
            if location.file.is_file():
                status = location.file.stat()
                return {"size": status.st_size, "written": (status.st_mtime_ns, status.st_ino)}
        return {}
    if not is_remote(location.path):
        return {}
    tag = web.answer(location.path).etag
    # Without an ETag, a date in whole seconds is too coarse to rely on.
    return {"etag": tag} if tag else FETCHER.run(partial(_contents, location, settings))


def _contents(location: Location, settings: Settings) -> dict[str, Any]:
    """For a store that only GDAL can sign in to: the pixels in the middle, and where blocks lie."""
    with suppress(*GDAL_ERRORS), settings.applied(), open_dataset(location.path) as dataset:
        if dataset.count:
            (height, width), (rows, cols) = dataset.shape, dataset.block_shapes[0]
            last = f"{(width - 1) // cols}_{(height - 1) // rows}"
            layout = [
                dataset.get_tag_item(f"BLOCK_{key}_{last}", "TIFF", dataset.count)
                for key in ("OFFSET", "SIZE")
            ]
            # From a block's corner, so that one block is fetched and not four.
            left, top = width // 2 // cols * cols, height // 2 // rows * rows
            middle = dataset.read(1, window=Window(left, top, min(cols, 512), min(rows, 512)))
            return {"layout": (dataset.shape, *layout), "middle": hashlib.sha256(middle).digest()}
    return {}
