"""From what the user names to the images in it: their days, and how to open them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from adraster.errors import AdrasterError
from adraster.raster.gdal.locations import Location, is_remote, locate
from adraster.raster.gdal.web import fetch
from adraster.raster.inputs.dates import day_of_name
from adraster.raster.inputs.failures import first_bytes
from adraster.raster.inputs.folders import (
    Member,
    beside,
    is_archive,
    matching,
    may_be_raster,
    members_of,
    natural,
    on_disk,
)
from adraster.raster.inputs.formats import open_file
from adraster.raster.inputs.products import hls, landsat, planet, sentinel2, snap
from adraster.raster.inputs.quality import known_mask
from adraster.raster.inputs.source import Acquisition, Choice, Opened
from adraster.raster.inputs.stacks import MAX_FILES, combine_files

_CUBE = re.compile(r"(?i)^(?:NETCDF|HDF5|ZARR):|\.zarr(?:\.zip$|[/\\]|$)")
_STAC = re.compile(r"(?i)\.(?:geo)?json$|^https?://.*/(?:items(?:/[^/]+)?|search)$")
# What stands before these in a name of metadata also begins the names of the product's files.
_METADATA = re.compile(
    r"(.+?)(?:_MTL\.(?:txt|xml|json)|\.cmr\.xml|_[13]B_\w+\.xml|_metadata\.json)"
)
# How GDAL, and so QGIS, names the bands of one resolution, and their order there.
_RESOLUTION = re.compile(r"SENTINEL2_L(?:1C|2A):(.+):([126]0m):EPSG_\d+")
_GDAL_ORDER = {"10m": "B4 B3 B2 B8", "20m": "B5 B6 B7 B8A B11 B12", "60m": "B1 B9 B10"}
_IMAGES = (".tif", ".tiff", ".jp2", ".img", ".vrt")


def acquisitions(source: Any, by_day: bool = False, in_tasks: bool = False) -> list[Acquisition]:
    """`by_day` takes plain files with several days in their names for several images.

    `in_tasks`, a dask array is computed inside the tasks that read it.
    """
    if isinstance(source, str | os.PathLike):
        return _at(locate(source), by_day)
    if hasattr(source, "assets") or hasattr(source, "extra_fields"):
        from adraster.raster.inputs.products.stac import of_item

        return [found for item in getattr(source, "items", [source]) for found in of_item(item)]
    from adraster.raster.inputs.arrays import in_array

    return in_array(source, in_tasks)


def _at(location: Location, by_day: bool) -> list[Acquisition]:
    if part := _RESOLUTION.fullmatch(location.name):
        return _one_resolution(part[1], _GDAL_ORDER[part[2]].split())
    if (matches := matching(location)) is not None:
        return _in_pattern(location.name, matches, by_day)
    if _is_cube(location):
        from adraster.raster.inputs.cubes import in_store

        return in_store(location, by_day)
    plain = location.file is not None and location.path == str(location.file)
    path = Path(location.name).expanduser()
    if plain and (path.is_dir() or is_archive(path)):
        return _in_folder(location, members_of(path), by_day)
    if _STAC.search(location.name) and (is_remote(location.path) or path.is_file()):
        content = on_disk(path).content() if plain else fetch(location)
        if b"stac_version" in content and b"stacta" not in content.lower():
            from adraster.raster.inputs.products.stac import in_document

            if found := in_document(content, location):
                return found
            raise AdrasterError(f"{location.name} holds no STAC item; give the file of an item.")
    if plain and path.is_file() and (found := _of_metadata(path)):
        return found
    return [of_file(location)]


def _is_cube(location: Location) -> bool:
    if location.file is None:
        return bool(_CUBE.search(location.name)) or location.name.endswith((".nc", ".nc4", ".h5"))
    stored = any((location.file / name).exists() for name in (".zgroup", "zarr.json"))
    marked = first_bytes(location).startswith((b"CDF\x01", b"CDF\x02", b"\x89HDF"))
    # GDAL knows the layout of a bathymetric grid.
    cube = stored or marked or _CUBE.search(location.name)
    return bool(cube) and location.file.exists() and location.file.suffix != ".bag"


def _products(members: list[Member]) -> list[Acquisition]:
    found = [each for kind in (landsat, hls, planet, snap) for each in kind.find(members)]
    # An item knows more of Sentinel-2's band files than their names do.
    return found + ((not found and list(_items(members))) or list(sentinel2.find(members)))


def _items(members: list[Member]) -> Iterator[Acquisition]:
    """Those whose assets are among the picked files."""
    picked = {member.location.file for member in members if member.picked}
    for member in members:
        if member.name.endswith(".json") and not member.location.path.startswith("/vsi"):
            with suppress(AdrasterError):
                if b"stac_version" in (content := member.content()):
                    from adraster.raster.inputs.products.stac import in_document

                    yield from in_document(content, member.location, picked)


def _of_metadata(path: Path) -> list[Acquisition]:
    """The product that a file of metadata describes, or that an image with its mask is."""
    if sentinel2.METADATA.fullmatch(path.name):
        folder = path.parent.parent.parent if path.parent.parent.name == "GRANULE" else path.parent
        found = _products(members_of(folder))
    elif named := _METADATA.fullmatch(path.name):
        own = [file for file in path.parent.iterdir() if file.name.startswith(named[1])]
        found = _products(beside(own))
    elif path.suffix == ".dim":
        return list(snap.find([on_disk(path), *members_of(path.with_suffix(".data"))]))
    else:
        return list(planet.find(beside([path]))) if planet.FILE.fullmatch(path.name) else []
    if not found and path.name != "manifest.safe":  # GDAL reads Sentinel-1's
        raise AdrasterError(f"No band of {path} lies beside it; keep the product's files together.")
    return found


def _one_resolution(metadata: str, names: list[str]) -> list[Acquisition]:
    def of_these(found: Acquisition, choice: Choice) -> list[Opened]:
        numbers = (int(b) if str(b).isdecimal() else b for b in choice.bands or ())
        bands = [names[b - 1] if isinstance(b, int) and b <= len(names) else b for b in numbers]
        return found.open(choice._replace(bands=bands or [n for n in names if n != "B10"]))

    whole = _at(locate(locate(metadata).file or metadata), by_day=False)
    return [replace(found, open=partial(of_these, found)) for found in whole]


def _in_folder(location: Location, members: list[Member], by_day: bool) -> list[Acquisition]:
    if found := _products(members):
        return found
    with suppress(AdrasterError):  # a format that is a folder, such as Sentinel-1's or ArcGIS's
        opened = open_file(location)
        return [Acquisition(location.name, day_of_name(location.name), lambda _: [opened])]
    rasters = [member for member in members if member.path.suffix.lower() in _IMAGES]
    # Folders beside the images hold masks, previews and the like.
    depth = min((len(member.path.parts) for member in rasters), default=0)
    files = [member.location for member in rasters if len(member.path.parts) == depth]
    archives = [
        m.location for m in members if m.location.file and is_archive(Path(m.location.path))
    ]
    if archives and not files:
        return [found for archive in archives for found in _at(archive, by_day)]
    if all(known_mask(file.name) for file in files):
        raise AdrasterError(
            f"{location.name} holds no image; check that the product's bands are in it."
        )
    return of_files(location.name, sorted(files, key=lambda f: natural(Path(f.name).name)), by_day)


def _in_pattern(pattern: str, matches: list[Path], by_day: bool) -> list[Acquisition]:
    files = [path for path in matches if path.is_file() and may_be_raster(path.name)]
    plain = [f for f in files if not (is_archive(f) or f.suffix in (".dim", ".nc"))]
    if not plain and (
        wholes := files or [p for p in matches if p.is_dir() or _STAC.search(p.name)]
    ):
        if by_day or len(wholes) == 1 or not all(path.suffix == ".nc" for path in wholes):
            return [found for path in wholes for found in _at(locate(path), by_day)]
        return of_files(pattern, list(map(locate, wholes)), by_day)
    if not plain:
        raise AdrasterError(f"{pattern} matches no raster files; check it, or give their folder.")
    found = _products(beside(plain)) if len(plain) > 1 else []
    return found or of_files(pattern, [on_disk(path).location for path in plain], by_day)


def of_file(file: Location) -> Acquisition:
    return Acquisition(file.name, day_of_name(file.name), lambda _: [open_file(file)], file)


def of_files(name: str, files: list[Location], by_day: bool) -> list[Acquisition]:
    """Plain files as the bands and tiles of one image, or of one for each day."""
    days: dict[date | Location | None, list[Location]] = defaultdict(list)
    for file in files:
        days[(day_of_name(file.name) or file) if by_day else None].append(file)

    def opened(label: str, own: list[Location], choice: Choice) -> list[Opened]:
        if len(own) > MAX_FILES:
            raise AdrasterError(
                f"{label} matches {len(own):,} raster files and the limit is {MAX_FILES:,}; "
                "give the files of one image."
            )
        parts = [_at(f, False)[0].open(choice)[0] if _is_cube(f) else open_file(f) for f in own]
        # Two passes of one day merge like tiles.
        passes = by_day and all(part.count > 1 and not known_mask(part.name) for part in parts)
        return parts if passes else combine_files(label, parts)

    found = []
    for day, own in days.items():
        named, label = {day_of_name(file.name) for file in own}, f"{name} of {day}" if day else name
        several = Acquisition(
            label, named.pop() if len(named) == 1 else None, partial(opened, label, own)
        )
        found.append(of_file(own[0]) if by_day and len(own) == 1 else several)
    return found
