"""Runs in the engine's Python, never in QGIS's: `python -I launch.py JOB.json`.

It checks the engine's version, writes the job's views and hands over to the command line.
"""

from __future__ import annotations

import json
import math
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from warnings import catch_warnings
from xml.etree import ElementTree as xml


def write_view(
    path: str, name: str, source: str, options: dict, crs: str, flip: bool, bands: list[dict]
) -> None:
    """A VRT of `source` with the place and the nodata that its layer has in QGIS."""
    import rasterio.shutil
    from rasterio.enums import MaskFlags

    try:
        with catch_warnings(action="ignore"), rasterio.open(source, **options) as dataset:
            rasterio.shutil.copy(dataset, path, driver="VRT")
            masked = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
    except rasterio.RasterioIOError:
        sys.exit(f"Error: The engine cannot open the layer '{name}'; export it as a GeoTIFF.")
    tree = xml.parse(path)
    root = tree.getroot()
    if crs:
        _set_child(root, "SRS", crs)
    if flip:
        _set_child(root, "GeoTransform", "0,1,0,0,0,-1")
    # It would hide the masks of the bands, so each of those repeats it.
    _set_child(root, "MaskBand", None)
    for band, setting in zip(root.findall("VRTRasterBand"), bands, strict=False):
        ranges = setting["ranges"]
        if not setting["keep_own"]:
            _set_child(band, "NoDataValue", None)
        # As a nodata value it would tell the engine that a border of zeros is data.
        if ranges or masked:
            _add_mask(band, ranges, masked)
    tree.write(path, encoding="utf-8")


def _set_child(parent: xml.Element, tag: str, text: str | None) -> None:
    for old in parent.findall(tag):
        parent.remove(old)
    if text is not None:
        xml.SubElement(parent, tag).text = text


def _add_mask(band: xml.Element, ranges: list[list[float]], masked: bool) -> None:
    """A mask that is 0 inside the ranges, and where the file's own mask is."""
    pixels: Any = band.find("*[SourceFilename]")
    # GDAL looks values up at the precision of the band that receives them.
    mask = xml.SubElement(xml.SubElement(band, "MaskBand"), "VRTRasterBand", dataType="Float64")

    def paint(prefix: str, tag: str, text: str) -> None:
        source = xml.SubElement(mask, "ComplexSource")
        source.extend(pixels.findall("SourceFilename") + pixels.findall("OpenOptions"))
        _set_child(source, "SourceBand", prefix + pixels.findtext("SourceBand"))
        _set_child(source, tag, text)

    def shade(value: float) -> int:
        return 0 if any(low <= value <= high for low, high in ranges) else 255

    ends = [(math.nextafter(a, -math.inf), a, b, math.nextafter(b, math.inf)) for a, b in ranges]
    steps = sorted({0.0, *(value for end in ends for value in end if math.isfinite(value))})
    paint("", "LUT", ",".join(f"{value!r}:{shade(value)}" for value in steps))
    if masked:
        paint("mask,", "NODATA", "255")


def write_pictures(sources: list[str], series: bool, paths: list[str]) -> None:
    """What the review shows: each image, or the first and the last date of a series."""
    from adraster.raster.image import grid_of, placed
    from adraster.raster.inputs.opening import Reading, one_day, open_tiles
    from adraster.raster.series import by_day
    from adraster.report.true_colour import write_true_colour

    found = list(by_day(sources).values()) if series else list(map(one_day, sources))
    for own, path in zip([found[0], found[-1]], paths, strict=False):
        tiles = open_tiles(own, Reading(nodata=math.nan, classes=(), in_series=True))
        write_true_colour(placed(tiles, grid_of(tiles), "", ()), path)


def main() -> None:
    # On Windows the process that QGIS started is only a stub in front of this one.
    print(json.dumps({"pid": os.getpid()}), flush=True)
    job = json.loads(Path(sys.argv[1]).read_text())
    try:
        from adraster import __version__ as found
    except ImportError:
        found = ""
    if found != job["version"]:
        has = f"adraster {found}" if found else "no adraster"
        sys.exit(
            f"Error: {sys.executable} has {has} and the plugin needs {job['version']}; install "
            "that version there, or clear the engine's Python setting and set up the engine."
        )
    for view in job["views"]:
        write_view(**view)

    if job["pictures"]:
        # The job itself will say what is wrong with an input.
        with suppress(Exception):
            write_pictures(**job["pictures"])

    from adraster import cli

    sys.argv[1:] = job["arguments"]
    cli.main()


if __name__ == "__main__":
    main()
