"""A product as a VRT of the bands to show, for programs that cannot open it as it is."""

from pathlib import Path
from xml.etree import ElementTree as xml

from rasterio.dtypes import dtype_rev, typename_fwd

from adraster.raster.gdal.files import FileReader
from adraster.raster.image import Image
from adraster.report.pictures import display_bands


def write_true_colour(image: Image, path: str) -> None:
    """Nothing is written for pixels that are not in local files that GDAL reads."""
    layers = image.select(display_bands(image.roles)).layers
    grid = layers[0].source.grid
    root = xml.Element("VRTDataset", rasterXSize=str(grid.width), rasterYSize=str(grid.height))
    xml.SubElement(root, "SRS").text = grid.crs.to_wkt() if grid.crs else ""
    xml.SubElement(root, "GeoTransform").text = ",".join(map(repr, grid.transform.to_gdal()))
    for source in (layer.source for layer in layers):
        if not isinstance(reader := source.reader, FileReader) or reader.remote:
            return
        for index, nodata in zip(reader.indexes, source.nodata, strict=False):
            band = xml.SubElement(
                root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[reader.dtype.name]]
            )
            for value in nodata[:1]:
                xml.SubElement(band, "NoDataValue").text = str(value)
            pixels = xml.SubElement(band, "SimpleSource")
            xml.SubElement(pixels, "SourceFilename").text = reader.location.path
            xml.SubElement(pixels, "SourceBand").text = str(index)
            for tag, own in (("SrcRect", source.grid), ("DstRect", grid)):
                xml.SubElement(
                    pixels, tag, xOff="0", yOff="0", xSize=str(own.width), ySize=str(own.height)
                )
    Path(path).write_bytes(xml.tostring(root))
