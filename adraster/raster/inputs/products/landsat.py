"""Landsat 4 to 9, Collection 2, after the USGS data format control books and product guides."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from adraster.raster.inputs.dates import day_of_text
from adraster.raster.inputs.folders import Member, natural
from adraster.raster.inputs.products.product import (
    Band,
    Product,
    Units,
    acquisition,
    label,
    masks_among,
)
from adraster.raster.inputs.roles import MSS, OLI, TM
from adraster.raster.inputs.source import Acquisition

_FILE = re.compile(r"(L[COTEM]0[4-9]_L[12][A-Z]{2}_\d{6}_\d{8}_\d{8}_02_(?:T1|T2|RT))_(.+)")
_BAND = re.compile(r"(?i)(?:S[RT]_)?((B\d+)(?:_VCID_\d)?)\.tiff?")
_LEVEL_2 = {"_SR_B": (2.75e-5, -0.2), "_ST_B": (0.00341802, 149.0)}


def find(members: list[Member]) -> Iterator[Acquisition]:
    scenes = defaultdict(dict)  # type: dict[str, dict[str, Member]]
    for member in members:
        if found := _FILE.fullmatch(member.name):
            scenes[found[1]][found[2]] = member
    for scene, files in scenes.items():
        if bands := {end: m for end, m in files.items() if m.picked and _BAND.fullmatch(end)}:
            name = label(next(iter(bands.values())), scene)
            yield acquisition(name, day_of_text(scene), partial(_describe, scene, bands, files))


def level_2_units(file: str) -> Units | None:
    """They are the same for every scene."""
    return next((u for part, u in _LEVEL_2.items() if part in file and _FILE.match(file)), None)


def _describe(scene: str, bands: dict[str, Member], files: dict[str, Member]) -> Product:
    satellite = int(scene[3])
    roles = MSS if scene[1] == "M" else OLI if satellite >= 8 else TM
    metadata = [files[end] for end in ("MTL.txt", "MTL.xml", "MTL.json") if end in files][:1]
    text = "".join(m.content().decode("latin-1") for m in metadata if scene[6] == "1")
    listed = []
    for end, member in bands.items():
        name, number = _BAND.findall(end)[0]
        units = level_2_units(member.name) or _level_1_units(text, number[1:])
        listed.append(Band(name, member.location, roles.get(number.lower(), ""), units, 0))
    return Product(
        f"Landsat {satellite} Level {scene[6]}",
        sorted(listed, key=lambda band: natural(band.name)),
        masks_among(list(files.values()), "QA_PIXEL"),
        [member.location.file for member in metadata],
    )


def _level_1_units(metadata: str, number: str) -> Units | None:
    """To reflectance at the top of the atmosphere, before any correction for the sun's height."""
    scale, offset = (
        re.search(rf'REFLECTANCE_{key}_BAND_{number}["\s=:>]+([-+]?\d[-+.\deE]*)', metadata)
        for key in ("MULT", "ADD")
    )
    return (float(scale[1]), float(offset[1])) if scale and offset else None
