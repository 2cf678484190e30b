"""SNAP's BEAM-DIMAP: a .dim file that describes ENVI bands in a folder beside it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

from adraster.errors import AdrasterError
from adraster.raster.inputs.bands import NOT_IMAGERY_REASON
from adraster.raster.inputs.dates import day_of_name
from adraster.raster.inputs.folders import Member
from adraster.raster.inputs.products.product import Band, Product, acquisition, mask_file, xml_of
from adraster.raster.inputs.quality import known_mask
from adraster.raster.inputs.roles import roles_of_names, roles_of_wavelengths
from adraster.raster.inputs.source import Acquisition, units_of
from adraster.raster.inputs.stacks import is_quality_name

_GEOMETRY = re.compile(r"(?i)angle|elevation|latitude|longitude|zenith|azimuth|layover|flags")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")


def find(members: list[Member]) -> Iterator[Acquisition]:
    for member in members:
        if not (member.picked and member.name.endswith(".dim")):
            continue
        document = xml_of(member)
        files = document.findall(".//Data_File/DATA_FILE_PATH")
        # SPOT's DIMAP has TIFF files instead, and GDAL reads it.
        if any(file.get("href", "").endswith(".hdr") for file in files):
            day = day_of_name(str(member.path))
            with suppress(ValueError):
                first, month, year = document.findtext(".//PRODUCT_SCENE_RASTER_START_TIME", "")[
                    :11
                ].split("-")
                day = datetime(int(year), _MONTHS.index(month) + 1, int(first)).date()
            describe = partial(_describe, member, document, members)
            yield acquisition(member.location.name, day, describe)


def _describe(header: Member, document: Element, members: list[Member]) -> Product:
    known = {info.findtext("BAND_INDEX"): info for info in document.iter("Spectral_Band_Info")}
    paths, listed = {member.path: member for member in members}, []
    for entry in document.iter("Data_File"):
        href = PurePosixPath(next(entry.iter("DATA_FILE_PATH")).get("href", "")).with_suffix(".img")
        # A renamed product keeps the old folder's name in its header.
        places = header.path.parent / href, header.path.with_suffix(".data") / href.name
        if not (file := paths.get(places[0]) or paths.get(places[1])):
            raise AdrasterError(
                f"{header.location.name} needs {href}, which is missing; "
                "keep its .data folder beside it."
            )
        info = known.get(entry.findtext("BAND_INDEX"), Element(""))
        listed.append((info.findtext("BAND_NAME") or href.stem, file.location, info))
    lengths = [float(info.findtext("BAND_WAVELEN") or 0) for _, _, info in listed]
    by_name, by_length = (
        roles_of_names([name for name, _, _ in listed]),
        roles_of_wavelengths(lengths),
    )
    bands = []
    for (name, location, info), length, role in zip(
        listed, lengths, by_name if any(by_name) else by_length, strict=True
    ):
        other = is_quality_name(name) or _GEOMETRY.search(name) or (any(lengths) and not length)
        scale, offset = info.findtext("SCALING_FACTOR", "1"), info.findtext("SCALING_OFFSET", "0")
        has_nodata = info.findtext("NO_DATA_VALUE_USED") == "true"
        nodata = float(info.findtext("NO_DATA_VALUE", "0")) if has_nodata else None
        units, reason = units_of(float(scale), float(offset)), NOT_IMAGERY_REASON * bool(other)
        bands.append(Band(name, location, role, units, nodata, unwanted=reason))
    masks = [mask_file(b.location, known_mask(b.name)) for b in bands if known_mask(b.name)]
    return Product("a SNAP product", bands, masks, [header.location.file], optical=any(lengths))
