"""Sentinel-2 Levels 1C and 2A, as a SAFE or as band files, after ESA's product specification."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
from affine import Affine

from adraster.raster.grid import Grid
from adraster.raster.inputs.dates import day_of_name, day_of_text
from adraster.raster.inputs.folders import Member, natural
from adraster.raster.inputs.products.product import (
    Band,
    Product,
    Units,
    acquisition,
    mask_file,
    masks_among,
    xml_of,
)
from adraster.raster.inputs.quality import Code
from adraster.raster.inputs.roles import MSI, plain
from adraster.raster.inputs.source import Acquisition, ArrayReader, Opened, Quality, Source

_FILE = re.compile(
    r"(?!MSK_|HLS\.)(?P<before>.*?)(?<![A-Za-z0-9])(?P<band>B(?:0?[1-9]|1[0-2]|8A)|SCL)"
    r"(?:_(?P<metres>[126]0)m)?(?P<after>[^A-Za-z0-9].*)?\.(?i:jp2|tiff?)"
)
_SIGNS = re.compile(r"S2[A-D]_|MSIL[12]|(?i:sentinel.?2)|T\d\d[A-Z]{3}_\d{8}T")
METADATA = re.compile(r"MTD_MSIL(1C|2A)\.xml|MTD_TL\.xml|manifest\.safe|(granule_)?metadata\.xml")
# The order of the metadata's band_id.
_ORDER = sorted(MSI, key=natural)
_CLOUD_METRES = 60


def find(members: list[Member]) -> Iterator[Acquisition]:
    tiles: dict[tuple[PurePosixPath, str], list[tuple[int, str, Member]]] = defaultdict(list)
    for member in members:
        if found := _FILE.fullmatch(member.name):
            folder = member.path.parent
            metres = re.fullmatch(r"R(\d0)m", folder.name)
            folder = folder.parent if metres else folder
            key = folder, found["before"] + (found["after"] or "")
            tiles[key].append(
                (int(found["metres"] or (metres[1] if metres else 0)), found["band"], member)
            )
    for (folder, _), files in tiles.items():
        # Coarse to fine, so that the finest file of each band stays.
        ordered = sorted(files, key=lambda file: -file[0])
        bands = {band: m for _, band, m in ordered if m.picked and band != "SCL"}
        classes = [m for _, band, m in ordered if band == "SCL"][-1:]
        if not bands:
            continue
        first = next(iter(bands.values()))
        granule = folder.parent if folder.name == "IMG_DATA" else folder
        root = granule.parent.parent if granule.parent.name == "GRANULE" else granule
        around = [m for m in members if m.path.parent in (root, granule, granule / "QI_DATA")]
        metadata = [m for m in around if METADATA.fullmatch(m.name)]
        signs = _SIGNS.search(f"{root.name}/{first.name}") or any(
            m.name[:4] == "MTD_" for m in metadata
        )
        if classes or signs or "B8A" in bands:
            name = Path(first.location.name).parents[len(first.path.relative_to(root).parts) - 1]
            name = name.parent if name.parent.suffix.lower() == ".zip" else name
            several = sum(other == folder for other, _ in tiles) > 1
            name = name / _FILE.sub(r"\g<before>*\g<after>", first.name) if several else name
            describe = partial(_describe, root, bands, classes, around)
            yield acquisition(str(name), _day(root, first, metadata), describe)


def units_at(baseline: float) -> Units:
    """Since baseline 04.00, reflectance is (DN - 1000) / 10000."""
    return 1e-4, -0.1 if baseline >= 4 else 0.0


def _day(root: PurePosixPath, band: Member, metadata: list[Member]) -> date | None:
    if day := day_of_name(band.name):
        return day
    for member in (member for member in metadata if member.name.endswith(".xml")):
        document = xml_of(member)
        if time := document.findtext(".//PRODUCT_START_TIME") or document.findtext(
            ".//SENSING_TIME"
        ):
            return day_of_text(time)
    return day_of_name(str(root))


def _describe(
    root: PurePosixPath, files: dict[str, Member], classes: list[Member], around: list[Member]
) -> Product:
    headers = [m for m in around if m.name.startswith("MTD_MSIL") and m.name.endswith(".xml")][:1]
    baseline = re.search(r"_N(\d{4})(?!\d)", root.name)
    units = dict.fromkeys(_ORDER, units_at(int(baseline[1]) / 100)) if baseline else {}
    for document in map(xml_of, headers):
        scale = 1 / float(
            document.findtext(".//BOA_QUANTIFICATION_VALUE")
            or document.findtext(".//QUANTIFICATION_VALUE", "10000")
        )
        units = dict.fromkeys(_ORDER, (scale, 0.0))
        for entry in (*document.iter("BOA_ADD_OFFSET"), *document.iter("RADIO_ADD_OFFSET")):
            units[_ORDER[int(entry.attrib["band_id"])]] = scale, float(entry.text or 0) * scale
    bands = [
        Band(name, files[name].location, MSI[plain(name)], units.get(plain(name)), 0)
        for name in sorted(files, key=natural)
    ]
    masks = (
        [mask_file(member.location, "SCL") for member in classes]
        or masks_among(around, "MSK_CLASSI_B00")
        or [partial(_add_outlines, m) for m in around if m.name == "MSK_CLOUDS_B00.gml"]
    )
    level = re.search(r"MSI(L1C|L2A)", headers[0].name if headers else root.name)
    kind = f"Sentinel-2 {level[1]}" if level else "Sentinel-2"
    return Product(kind, bands, masks, [member.location.file for member in headers])


def _add_outlines(member: Member, opened: Opened) -> None:
    """Before baseline 04.00, clouds came as polygons around the pixels of a 60 m grid."""
    from rasterio.features import rasterize

    shapes = []
    for feature in xml_of(member).iterfind(".//{*}MaskFeature"):
        rings = [
            np.array((ring.text or "").split(), float).reshape(-1, int(ring.get("srsDimension", 2)))
            for ring in feature.iterfind(".//{*}posList")
        ]
        outline = {"type": "Polygon", "coordinates": [ring[:, :2].tolist() for ring in rings]}
        shapes.append((outline, 1 if feature.findtext("{*}maskType") == "OPAQUE" else 2))
    tile = opened.sources[0].grid
    size, _, left, _, _, top = tile.transform[:6]
    height, width = (int(np.ceil(length * size / _CLOUD_METRES)) for length in tile.shape)
    grid = Grid(height, width, Affine(_CLOUD_METRES, 0, left, 0, -_CLOUD_METRES, top), tile.crs)
    classes = np.zeros((1, height, width), np.uint8)
    if shapes:
        rasterize(shapes, out=classes[0], transform=grid.transform)
    source = Source(member.location.name, grid, ArrayReader(classes), ("clouds",), ((),), ((1, 0),))
    opened.quality.append(Quality("MSK_CLOUDS", source, (Code("cloud", 1), Code("cirrus", 2))))
