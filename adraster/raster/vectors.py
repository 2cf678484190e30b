"""Reading and writing files of polygons. pyogrio and shapely load only when one is used."""

import io
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.crs import CRS

from adraster.errors import AdrasterError
from adraster.raster.grid import Grid
from adraster.raster.handles import GDAL_ERRORS, Settings, open_dataset
from adraster.raster.locations import Location, locate
from adraster.raster.outputs import write_error

_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON"}
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
_LAYER = "|layername="


def _split(source: str | os.PathLike[str]) -> tuple[Location, str | None]:
    path, _, layer = os.fspath(source).partition(_LAYER)
    return locate(path), layer or None


def _pyogrio_errors() -> tuple[type[Exception], ...]:
    from pyogrio.errors import DataLayerError, DataSourceError

    return DataLayerError, DataSourceError, OSError


def _quiet() -> warnings.catch_warnings:
    """pyogrio repeats GDAL's warnings, which quote URLs whole."""
    return warnings.catch_warnings(action="ignore")


def is_vector(source: Any) -> bool:
    """Whether a source holds features rather than pixels."""
    if not isinstance(source, str | os.PathLike):
        return False
    location, layer = _split(source)
    if layer:
        return True
    try:
        with Settings.capture().applied(), open_dataset(location.path):
            return False
    except GDAL_ERRORS:
        import pyogrio
    try:
        with _quiet():
            return len(pyogrio.list_layers(location.path)) > 0
    except _pyogrio_errors():
        return False


def read_polygons(source: Any) -> tuple[str, np.ndarray, CRS | None, list[Path]]:
    """The printable name, the polygons, their CRS and the local files of a vector source."""
    import pyogrio.raw
    import shapely

    location, layer = _split(source)
    name = location.name
    try:
        with _quiet():
            layers = [str(found) for found, kind in pyogrio.list_layers(location.path) if kind]
        if layer not in layers and (layer or len(layers) != 1):
            raise AdrasterError(
                f"{name} has the layers {', '.join(layers) or '(none with shapes)'}; "
                f"choose one as in '{name}{_LAYER}NAME'."
            )
        with _quiet():
            meta, _, shapes, _ = pyogrio.raw.read(
                location.path, layer=layer or layers[0], columns=[], force_2d=True
            )
    except _pyogrio_errors() as error:
        reason = location.explain(error)
        raise AdrasterError(f"Cannot read {name} ({reason}); check the file.") from None
    parts = shapely.get_parts(shapely.get_parts(shapely.from_wkb(shapes, on_invalid="ignore")))
    parts = parts[~shapely.is_empty(parts)]
    if (shapely.get_dimensions(parts) < 2).any():
        raise AdrasterError(f"{name} holds points or lines, which have no area; buffer them first.")
    files = [location.file] if location.file else []
    files += [f for p in files for s in _SHAPEFILE_PARTS if (f := p.with_suffix(s)).exists()]
    crs = CRS.from_user_input(meta["crs"]) if meta["crs"] else None
    known = crs and (crs.is_geographic or crs.is_projected) and "Undefined" not in crs.wkt[:40]
    return name, parts, crs if known else None, files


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
    geometries: Sequence[Any],
    fields: dict[str, np.ndarray],
    crs: CRS | None,
    layer: str = "regions",
) -> None:
    """Write shapely polygons, given in `crs`. GeoJSON is reprojected to WGS 84."""
    import pyogrio.raw
    import shapely

    driver = _DRIVERS[Path(path).suffix.lower()]
    shapes = np.array(geometries, dtype=object)
    # RFC 7946 makes GDAL reproject, orient the rings and cut at the antimeridian.
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "9"} if driver == "GeoJSON" else {}
    # GDAL does not report every failed write to a disk, so it writes to memory.
    buffer = io.BytesIO()
    with _quiet():
        pyogrio.raw.write(
            buffer,
            shapely.to_wkb(shapes),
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
        Path(path).write_bytes(buffer.getvalue())
    except OSError as error:
        raise write_error(Path(path).name, error) from None
