"""Repeat a pair into a virtual mosaic of any size, which takes no room on disk."""

import xml.etree.ElementTree as ET
from itertools import product
from pathlib import Path

import rasterio
from rasterio.dtypes import dtype_rev, typename_fwd
from timing import pair_parser


def write_mosaic(source: Path, target: Path, side: int) -> None:
    with rasterio.open(source) as image:
        root = ET.Element("VRTDataset", rasterXSize=str(side), rasterYSize=str(side))
        ET.SubElement(root, "SRS").text = image.crs and image.crs.to_wkt()
        ET.SubElement(root, "GeoTransform").text = ",".join(map(str, image.transform.to_gdal()))
        size = {"xSize": str(image.width), "ySize": str(image.height)}
        for index, dtype in zip(image.indexes, image.dtypes, strict=True):
            band = ET.SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[dtype]])
            for top, left in product(range(0, side, image.height), range(0, side, image.width)):
                part = ET.SubElement(band, "SimpleSource")
                ET.SubElement(part, "SourceFilename").text = str(source.absolute())
                ET.SubElement(part, "SourceBand").text = str(index)
                ET.SubElement(part, "SrcRect", size, xOff="0", yOff="0")
                ET.SubElement(part, "DstRect", size, xOff=str(left), yOff=str(top))
    ET.ElementTree(root).write(target)


if __name__ == "__main__":
    parser = pair_parser(__doc__)
    parser.add_argument("out", type=Path, help="a folder for before.vrt and after.vrt")
    parser.add_argument("--side", type=int, default=100_000)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for date in ("before", "after"):
        write_mosaic(arguments.pair / f"{date}.tif", arguments.out / f"{date}.vrt", arguments.side)
