"""Reading files of features. pyogrio and shapely load only when one is used."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.crs import CRS

from adraster.errors import AdrasterError
from adraster.raster.gdal.handles import GDAL_ERRORS, Settings, open_dataset
from adraster.raster.gdal.locations import Location, locate

_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
_LAYER = "|layername="


def _split(source: str | os.PathLike[str]) -> tuple[Location, str | None]:
    path, _, layer = os.fspath(source).partition(_LAYER)
    return locate(path), layer or None


def _pyogrio_errors() -> tuple[type[Exception], ...]:
    from pyogrio.errors import DataLayerError, DataSourceError

    return DataLayerError, DataSourceError, OSError


def quiet_pyogrio() -> warnings.catch_warnings:
    """pyogrio repeats GDAL's warnings, which quote URLs whole."""
    return warnings.catch_warnings(action="ignore")


def is_vector(source: Any) -> bool:
    """Whether a source holds features rather than pixels."""
    if not isinstance(source, str | os.PathLike):
        return hasattr(source, "geom_type") or "geometry" in getattr(source, "columns", ())
    location, layer = _split(source)
    if layer:
        return True
    try:
        with Settings.capture().applied(), open_dataset(location.path):
            return False
    except GDAL_ERRORS:
        import pyogrio
    try:
        with quiet_pyogrio():
            return len(pyogrio.list_layers(location.path)) > 0
    except _pyogrio_errors():
        return False


@dataclass(frozen=True)
class Features:
    # Fit to print.
    name: str
    ids: np.ndarray
    shapes: np.ndarray
    columns: dict[str, np.ndarray]
    crs: CRS | None
    files: list[Path]
    # Whether the file holds nothing else.
    alone: bool


def read_features(source: Any, with_columns: bool = False) -> Features:
    import pyogrio.raw
    import shapely

    if not isinstance(source, str | os.PathLike):
        return _in_memory(source)
    location, layer = _split(source)
    name = location.name
    try:
        with quiet_pyogrio():
            tables = pyogrio.list_layers(location.path)
        layers = [str(found) for found, kind in tables if kind]
        if layer not in layers and (layer or len(layers) != 1):
            raise AdrasterError(
                f"{name} has the layers {', '.join(layers) or '(none with shapes)'}; "
                f"choose one as in '{name}{_LAYER}NAME'."
            )
        with quiet_pyogrio():
            meta, ids, shapes, values = pyogrio.raw.read(
                location.path,
                layer=layer or layers[0],
                columns=None if with_columns else [],
                force_2d=True,
                return_fids=True,
            )
    except _pyogrio_errors() as error:
        reason = location.explain(error)
        raise AdrasterError(f"Cannot read {name} ({reason}); check the file.") from None
    files = [location.file] if location.file else []
    files += [f for p in files for s in _SHAPEFILE_PARTS if (f := p.with_suffix(s)).exists()]
    crs = CRS.from_user_input(meta["crs"]) if meta["crs"] else None
    known = crs and (crs.is_geographic or crs.is_projected) and "Undefined" not in crs.wkt[:40]
    columns = dict(zip(meta["fields"], values, strict=True))
    shapes = shapely.from_wkb(shapes, on_invalid="ignore")
    return Features(name, ids, shapes, columns, crs if known else None, files, len(tables) == 1)


def _in_memory(source: Any) -> Features:
    """A GeoDataFrame or GeoSeries, or a geometry or table of them in the image's coordinates."""
    if not is_vector(source):
        raise AdrasterError(
            f"A {type(source).__name__} holds no shapes; give a file, a GeoDataFrame or a geometry."
        )
    shapes = np.array(getattr(source, "geometry", [source]), object)
    ids = np.asarray(getattr(source, "index", [1]))
    columns = {str(name): source[name].to_numpy() for name in getattr(source, "columns", ())}
    crs = getattr(source, "crs", None)
    crs = CRS.from_user_input(crs) if crs else None
    return Features(f"the {type(source).__name__}", ids, shapes, columns, crs, [], False)
