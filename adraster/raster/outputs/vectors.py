"""Writing files of polygons."""

import io
import os
from pathlib import Path

import numpy as np
from rasterio.crs import CRS

from adraster.errors import AdrasterError
from adraster.raster.grid import Grid
from adraster.raster.inputs.vectors import quiet_pyogrio
from adraster.raster.outputs.staging import write_error

_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON"}


def check_polygon_path(path: str | os.PathLike[str], grid: Grid) -> None:
    """Refuse, before any work, a file of regions that could not be put in the right place."""
    suffix = Path(path).suffix.lower()
    if suffix not in _DRIVERS:
        raise AdrasterError(
            f"Regions cannot be written as {path}; end the name in .gpkg or .geojson."
        )
    if not grid.georeferenced and (grid.gcps or grid.rpcs):
        raise AdrasterError(
            "The image is placed only by control points or RPCs, so regions would have no true "
            "map position; warp it to a map grid first, or use --flags."
        )
    on_earth = grid.crs and (grid.crs.is_geographic or grid.crs.is_projected)
    if suffix == ".geojson" and not (grid.georeferenced and on_earth):
        raise AdrasterError(
            "GeoJSON holds longitudes and latitudes, which an image without a CRS cannot give; "
            "write the regions to a .gpkg file."
        )


def write_polygons(
    path: str | os.PathLike[str],
    outlines: np.ndarray,
    fields: dict[str, np.ndarray],
    crs: CRS | None,
    layer: str = "regions",
) -> None:
    """Write polygons as WKB, given in `crs`. GeoJSON is reprojected to WGS 84."""
    import pyogrio.raw

    driver = _DRIVERS[Path(path).suffix.lower()]
    # RFC 7946 makes GDAL reproject, orient the rings and cut at the antimeridian.
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "9"} if driver == "GeoJSON" else {}
    # GDAL does not report every failed write to a disk, so it writes to memory.
    buffer = io.BytesIO()
    with quiet_pyogrio():
        pyogrio.raw.write(
            buffer,
            outlines,
            [np.asarray(column) for column in fields.values()],
            list(fields),
            layer=layer,
            driver=driver,
            geometry_type="MultiPolygon",
            promote_to_multi=True,
            crs=crs.to_wkt() if crs else None,
            layer_options=options,
            # Older QGIS releases warn about later versions.
            dataset_options={"VERSION": "1.2"} if driver == "GPKG" else {},
        )
    try:
        Path(path).write_bytes(buffer.getbuffer())
    except OSError as error:
        raise write_error(Path(path).name, error) from None
