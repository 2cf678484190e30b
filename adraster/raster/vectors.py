"""Reading and writing files of polygons. pyogrio and shapely load only when one is used."""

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

_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON"}
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
_LAYER = "|layername="


def _split(source: str | os.PathLike[str]) -> tuple[Location, str | None]:
    path, _, layer = os.fspath(source).partition(_LAYER)
    return locate(path), layer or None


def _pyogrio_errors() -> tuple[type[Exception], ...]:
    from pyogrio.errors import DataLayerError, DataSourceError

    return DataLayerError, DataSourceError, OSError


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
        layers = [str(found) for found, kind in pyogrio.list_layers(location.path) if kind]
        if layer not in layers and (layer or len(layers) != 1):
            raise AdrasterError(
                f"{name} has the layers {', '.join(layers) or '(none with shapes)'}; "
                f"choose one as in '{name}{_LAYER}NAME'."
            )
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


def densified(geometries: np.ndarray) -> np.ndarray:
    """With extra vertices on long edges, which another projection bends."""
    import shapely

    if not len(geometries):
        return geometries
    left, bottom, right, top = shapely.total_bounds(geometries)
    step = max(right - left, top - bottom) / 256
    return shapely.segmentize(geometries, step) if step > 0 else geometries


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
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.raw.write(
                os.fspath(path),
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
        # GDAL does not report every failed write, so count what arrived.
        whole = pyogrio.read_info(path, force_feature_count=True)["features"] == len(shapes)
    except _pyogrio_errors():
        whole = False
    if not whole:
        raise AdrasterError(
            f"Cannot write all of {Path(path).name}; free some space or write elsewhere."
        )
