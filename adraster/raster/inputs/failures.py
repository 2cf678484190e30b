"""Saying why a file does not open, and what would help."""

from pathlib import Path

from adraster.errors import AdrasterError
from adraster.raster.gdal.locations import Location, is_remote

_CONVERT = "convert it to GeoTIFF with QGIS or gdal_translate"
_UNPACK = "unpack it first"
# By a file's first bytes or its suffix: what it is, and the remedy.
_FOREIGN = {
    (b"\x0e\x03\x13\x01", ""): (
        "HDF4",
        "convert it to GeoTIFF with QGIS, or to netCDF with h4tonccf",
    ),
    (b"CDF\x05", ""): ("netCDF in the CDF-5 format", "convert it with nccopy -k nc4"),
    (b"msid", ".sid"): ("MrSID", _CONVERT),
    (None, ".ecw"): ("ECW", _CONVERT),
    (b"\xff\x0a", ".jxl"): ("JPEG XL", _CONVERT),
    (b"7z\xbc\xaf", ""): ("a 7z archive", _UNPACK),
    (b"Rar!", ""): ("a RAR archive", _UNPACK),
    (b"\x1f\x8b", ""): ("packed with gzip", _UNPACK),
    (b"BZh", ""): ("packed with bzip2", _UNPACK),
    (b"<!doctype html", ""): ("a web page", "download the image again, after signing in"),
    (b"<html", ""): ("a web page", "download the image again, after signing in"),
    (None, ".shp"): ("a file of shapes", "give an image"),
    (None, ".geojson"): ("a file of shapes", "give an image"),
}
_RASTERS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\0\0\0\x0cjP", b"\x89PNG", b"\xff\xd8")


def first_bytes(location: Location) -> bytes:
    """Of a plain local file, or else none."""
    if location.file is None or location.path.startswith("/vsi") or not location.file.is_file():
        return b""
    try:
        with location.file.open("rb") as file:
            return file.read(16)
    except OSError as error:
        raise AdrasterError(f"Cannot read {location.name} ({error.strerror}).") from None


def cannot_open(location: Location, reason: str) -> AdrasterError:
    name, start = location.name, first_bytes(location)
    if location.file is not None and not location.file.exists():
        return AdrasterError(f"{name} does not exist; check the path.")
    for (magic, suffix), (kind, remedy) in _FOREIGN.items():
        by_content = magic and start.lower().startswith(magic.lower())
        if by_content or (suffix and Path(name).suffix.lower() == suffix):
            return AdrasterError(f"{name} is {kind}, which adraster cannot read; {remedy}.")
    if is_remote(location.path):
        remedy = "check the address and your access to it"
    elif "codec" in reason:
        remedy = "save it again with DEFLATE compression"
    elif "not recognized" in reason and len(start) > 8 and not start.startswith(_RASTERS):
        return AdrasterError(f"{name} is in no raster format that adraster knows; {_CONVERT}.")
    else:
        remedy = "check that it is whole"
    return AdrasterError(f"Cannot open {name} as a raster ({reason}); {remedy}.")
