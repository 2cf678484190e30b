"""STAC items, read with pystac: from a file, an address or memory."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urljoin

import pystac

from adraster.errors import AdrasterError
from adraster.raster.gdal.locations import Location, is_remote, locate
from adraster.raster.inputs.bands import NOT_IMAGERY_REASON
from adraster.raster.inputs.folders import natural
from adraster.raster.inputs.formats import open_file
from adraster.raster.inputs.products.landsat import level_2_units
from adraster.raster.inputs.products.product import Band, Product, Units, acquisition, mask_file
from adraster.raster.inputs.products.sentinel2 import units_at
from adraster.raster.inputs.quality import Legend, described, known_mask
from adraster.raster.inputs.roles import role_of_word
from adraster.raster.inputs.source import Acquisition
from adraster.raster.inputs.stacks import is_quality_name

_RASTER = re.compile(r"(?i)tiff|jp2|\.tif$")
_PICTURES = {"thumbnail", "overview", "visual"}
_BAND = re.compile(r"(?<![A-Za-z0-9])B\d[\dA]?(?:_VCID_\d)?(?![A-Za-z0-9])")
_ELSEWHERE = "as they are not on this disk, unlike the others"


def in_document(
    content: bytes, location: Location, picked: Collection[Path | None] | None = None
) -> list[Acquisition]:
    """Of an item or a collection of items. `picked` limits the files of their bands."""
    try:
        document = json.loads(content)
        entries = document.get("features", [document])
        # Assets are looked for beside the document, wherever its links say that it came from.
        items = [
            pystac.Item.from_dict(entry | {"links": []})
            for entry in entries
            if "stac_version" in entry and "assets" in entry
        ]
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        pystac.STACError,
        pystac.STACTypeError,
    ) as error:
        raise AdrasterError(
            f"Cannot read {location.name} as a STAC item ({type(error).__name__}); "
            "give an item or a collection of items, and check that it is whole."
        ) from None
    names = [location.name] if len(items) == 1 else [f"{i.id} in {location.name}" for i in items]
    return [
        found
        for item, name in zip(items, names, strict=True)
        for found in of_item(item, name, location, picked)
    ]


def of_item(
    item: pystac.Item,
    name: str = "",
    base: Location | None = None,
    picked: Collection[Path | None] | None = None,
) -> Iterator[Acquisition]:
    base = base or (locate(href) if (href := item.get_self_href()) else None)
    rasters = {
        key: (asset, _located(asset.href, base))
        for key, asset in item.assets.items()
        if _RASTER.search(asset.media_type or asset.href.partition("?")[0])
    }
    if picked is not None:
        rasters = {
            key: (asset, at)
            for key, (asset, at) in rasters.items()
            if at.file in picked or (at.file and _legend(key, asset, at)[0])
        }
        if not any(at.file in picked for _, at in rasters.values()):
            return
    time = item.datetime or item.common_metadata.start_datetime
    describe = partial(_describe, item, rasters, base.file if base else None)
    yield acquisition(name or f"the item {item.id}", time.date() if time else None, describe)


def _located(href: str, base: Location | None) -> Location:
    if base is None or is_remote(href):
        return locate(href)
    if base.file is None:  # a server has no say over this machine's files
        address = urljoin(base.path, href)
        return locate(
            address if is_remote(address) else urljoin(base.path, PurePosixPath(href).name)
        )
    return locate(href if "://" in href or href.startswith("/vsi") else base.file.parent / href)


def _describe(
    item: pystac.Item, rasters: dict[str, tuple[pystac.Asset, Location]], file: Path | None
) -> Product:
    data = {k: v for k, v in rasters.items() if not _PICTURES & {k, *(v[0].roles or ())}} or rasters
    if not data:
        raise AdrasterError(f"The item {item.id} lists no GeoTIFF or JPEG 2000 asset to read.")
    fields = {key: _band_fields(item, asset) for key, (asset, _) in data.items()}
    spectral = {
        key
        for key, own in fields.items()
        if any("common_name" in b or "center_wavelength" in b for b in own)
    }
    if (
        len(imagery := [k for k in data if not is_quality_name(k)]) == 1
        and len(fields[imagery[0]]) == 1
    ):
        names = open_file(data[imagery[0]][1]).band_names
        if len(names) > 1:  # the item is silent about its bands
            fields[imagery[0]] = [fields[imagery[0]][0] | {"name": name} for name in names]
    bands: dict[str, Band] = {}
    masks = []
    # Of two files with the same band, one on disk wins, then one of a single band, then a GeoTIFF.
    for key in sorted(
        data, key=lambda k: (not data[k][1].file, len(fields[k]), "jp2" in data[k][1].name[-4:])
    ):
        asset, location = data[key]
        mask, legend = _legend(key, asset, location)
        masks += [mask_file(location, mask, legend)] if mask else []
        other = mask or is_quality_name(key) or (spectral and key not in spectral)
        for n, own in enumerate(fields[key]):
            band = _band(item, key, location, own, n if len(fields[key]) > 1 else None)
            bands.setdefault(
                band.name.casefold(), replace(band, unwanted=NOT_IMAGERY_REASON * bool(other))
            )
    listed = list(bands.values())
    if any(band.location.file and not band.unwanted for band in listed):
        listed = [
            b if b.location.file or b.unwanted else replace(b, unwanted=_ELSEWHERE) for b in listed
        ]
    listed.sort(
        key=lambda b: (
            b.unwanted == NOT_IMAGERY_REASON,
            natural(b.name) if _BAND.fullmatch(b.name) else [],
        )
    )
    return Product("a STAC item", listed, masks[:1], [file], optical=bool(spectral))


def _band_fields(item: pystac.Item, asset: pystac.Asset) -> list[dict[str, Any]]:
    """Each band's fields without their prefixes, from wherever STAC 0.7 to 1.1 put them."""
    fields = asset.extra_fields
    lists = [fields.get(key) or [] for key in ("eo:bands", "raster:bands", "bands")]
    found = []
    for n in range(max(1, *map(len, lists))):
        merged = {key: value for key, value in fields.items() if key != "name"}
        for entry in (entries[n] for entries in lists if n < len(entries)):
            merged |= item.properties["eo:bands"][entry] if isinstance(entry, int) else entry
        found.append({key.rpartition(":")[2]: value for key, value in merged.items()})
    return found


def _band(
    item: pystac.Item, key: str, location: Location, fields: dict[str, Any], position: int | None
) -> Band:
    file, own = PurePosixPath(location.name).name, fields.get("name")
    if position is None:
        name = next(reversed(_BAND.findall(file)), "") or known_mask(file) or own or key
    else:
        name = own or f"{key}_{position + 1}"
    role = role_of_word(fields.get("common_name") or own or key)
    # Sentinel-2's coarse bands serve the correction for the atmosphere.
    if _baseline(item) is not None and name in ("B01", "B09"):
        role = "aerosol" if name == "B01" else "nir09"
    nodata = fields.get("nodata")
    units = _units(item, fields, file) if role or "scale" in fields else None
    aliases = (own or name, *([key] if position is None else []))
    if nodata is None and units and "scale" not in fields:
        nodata = 0
    return Band(
        name,
        location,
        role,
        units,
        None if nodata is None else float(nodata),
        position or 0,
        aliases,
    )


def _baseline(item: pystac.Item) -> float | None:
    text = item.properties.get("s2:processing_baseline")
    return float(text) if text else None


def _units(item: pystac.Item, fields: dict[str, Any], file: str) -> Units | None:
    if "scale" not in fields and "offset" not in fields:
        baseline = _baseline(item)
        return level_2_units(file) if baseline is None else units_at(baseline)
    # Earth Search took the offset out of these files, and still lists it.
    applied = item.properties.get("earthsearch:boa_offset_applied") and not file.endswith(".jp2")
    return fields.get("scale", 1), 0 if applied else fields.get("offset", 0)


def _legend(key: str, asset: pystac.Asset, location: Location) -> tuple[str, Legend]:
    """The name of a quality mask, with its legend unless that is a known one."""
    if known := known_mask(key) or known_mask(location.name):
        return known, ()
    own = asset.extra_fields
    fields = own | (own.get("raster:bands") or own.get("bands") or [{}])[0]
    meanings = [(_meaning(c), c["value"], -1) for c in fields.get("classification:classes", ())]
    for field in fields.get("classification:bitfields", ()):
        shift, length = field["offset"], field["length"]
        if length == 1 and _meaning(field):
            meanings.append((_meaning(field), 1 << shift, 1 << shift))
        elif "confidence" not in _meaning(field):
            bits = (1 << length) - 1 << shift
            meanings += [(_meaning(c), c["value"] << shift, bits) for c in field["classes"]]
    legend = described(meanings)
    return key * bool(legend), legend


def _meaning(entry: dict[str, Any]) -> str:
    return str(entry.get("name") or entry.get("description") or "")
