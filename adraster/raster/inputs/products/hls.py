"""NASA's Harmonized Landsat and Sentinel-2, after its user guide for version 2.0."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from adraster.raster.inputs.dates import day_of_text
from adraster.raster.inputs.folders import Member, natural
from adraster.raster.inputs.products.product import Band, Product, acquisition, label, masks_among
from adraster.raster.inputs.roles import MSI, OLI, plain
from adraster.raster.inputs.source import Acquisition

_FILE = re.compile(
    r"(HLS\.[LS]30\.T\w{5}\.\d{7}T\d{6}\.v2\.\d)\.(B\d[\dA]|Fmask)(?:\.subset)?\.tif"
)
_FILL = -9999


def find(members: list[Member]) -> Iterator[Acquisition]:
    granules: dict[str, dict[str, Member]] = defaultdict(dict)
    for member in members:
        if found := _FILE.fullmatch(member.name):
            granules[found[1]][found[2]] = member
    for granule, files in granules.items():
        if bands := sorted((b for b in files if files[b].picked and b != "Fmask"), key=natural):
            describe = partial(_describe, granule[4:7], bands, files)
            yield acquisition(label(files[bands[0]], granule), day_of_text(granule), describe)


def _describe(kind: str, names: list[str], files: dict[str, Member]) -> Product:
    bands = []
    for name in names:
        role = (MSI if kind == "S30" else OLI).get(plain(name), "")
        scale = 0.01 if role == "lwir" else 1e-4
        bands.append(Band(name, files[name].location, role, (scale, 0), _FILL))
    return Product(f"HLS {kind}", bands, masks_among(list(files.values()), "Fmask"))
