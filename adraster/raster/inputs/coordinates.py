"""Where an xarray object lies, in space and in time, by the CF conventions and by common custom."""

import json
from collections.abc import Hashable
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import rioxarray
import xarray as xr
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC

from adraster.errors import AdrasterError
from adraster.raster.gdal.handles import allow_bare_images
from adraster.raster.grid import Grid, make_grid
from adraster.raster.inputs.dates import day_of_text

_Y_NAMES = ("y", "lat", "latitude", "northing", "row", "rows", "line", "lines", "height")
_X_NAMES = (
    "x",
    "lon",
    "longitude",
    "easting",
    "col",
    "cols",
    "column",
    "sample",
    "samples",
    "width",
)
_TIME_NAMES = ("time", "t", "date")
_BAND_NAMES = ("band", "bands", "channel", "wavelength", "variable", *_TIME_NAMES)
_DEGREES = {"latitude": ("lat", "degrees_north"), "longitude": ("lon", "degrees_east")}
# Where writers leave a CRS, in a scalar coordinate or an attribute.
_CRS_KEYS = ("crs_wkt", "spatial_ref", "crs", "_CRS", "epsg", "proj:code", "proj:epsg", "proj:wkt2")
_CONTROL_POINTS_A_SIDE = 8


def spatial_dims(array: xr.DataArray) -> tuple[Hashable, Hashable]:
    by_name = {str(dim).lower(): dim for dim in array.dims}
    y, x = ([by_name[n] for n in names if n in by_name] for names in (_Y_NAMES, _X_NAMES))
    if y and x:
        return y[0], x[0]
    try:
        return array.rio.y_dim, array.rio.x_dim
    except rioxarray.exceptions.MissingSpatialDimensionError:
        others = [dim for dim in array.dims if str(dim).lower() not in _BAND_NAMES]
    if len(others) != 2:
        raise AdrasterError(
            f"The dimensions {array.dims} do not show which are rows and columns; "
            "name those two y and x."
        )
    return others[0], others[1]


def time_of(data: xr.DataArray | xr.Dataset) -> tuple[Hashable | None, list[date | None]]:
    """The dimension of time, if there is one, and the day of each step."""

    def is_time(name: Hashable) -> bool:
        return str(name).lower() in _TIME_NAMES or data[name].dtype.kind == "M"

    scalars = [name for name, values in data.coords.items() if not values.ndim]
    if (name := next(filter(is_time, [*data.dims, *scalars]), None)) is None:
        texts = (data.attrs.get(key, "") for key in ("time_coverage_start", "datetime"))
        return None, [day_of_text(" ".join(map(str, texts)))]
    days = [day_of_text(str(value)[:10]) for value in np.ravel(data[name].values)]
    return name if name in data.dims else None, days


def degrees(name: Hashable, variable: Any) -> str:
    """ "latitude" or "longitude" for a variable that holds them, or else nothing."""
    words = {str(name).lower(), *(str(variable.attrs.get(k)) for k in ("standard_name", "units"))}
    return next((axis for axis, others in _DEGREES.items() if words & {axis, *others}), "")


def grid_of(array: xr.DataArray, y: Hashable, x: Hashable, name: str) -> Grid:
    allow_bare_images()
    rio = array.rio
    mapping = array.coords[rio.grid_mapping].attrs if rio.grid_mapping in array.coords else {}
    transform = Affine.identity()
    if "GeoTransform" in mapping:
        transform = Affine.from_gdal(*map(float, mapping["GeoTransform"].split()))
    elif "transform" in array.attrs:
        transform = Affine(*array.attrs["transform"][:6])
    # Slicing leaves the stored transform behind, so coordinates win where they disagree.
    if x in array.coords and y in array.coords and not (transform.b or transform.d):
        across, down = array[x].values, array[y].values
        if "GeoTransform" not in mapping and _at_corners(array, y, x):
            across, down = (
                axis + (axis[1] - axis[0] if len(axis) > 1 else size) / 2
                for axis, size in ((across, transform.a), (down, transform.e))
            )
        a, c = _axis(across, transform.a, transform.c, name)
        e, f = _axis(down, transform.e, transform.f, name)
        transform = Affine(a, 0, c, 0, e, f)
    elif "xc" in array.coords and "yc" in array.coords and min(array.sizes[y], array.sizes[x]) > 1:
        xc, yc = (array[key].transpose(y, x)[:2, :2].values for key in ("xc", "yc"))
        rows = [(v[0, 1] - v[0, 0], v[1, 0] - v[0, 0], v[0, 0]) for v in (xc, yc)]
        found = [
            n for across, down, first in rows for n in (across, down, first - (across + down) / 2)
        ]
        if not np.allclose(
            found, transform[:6], rtol=0, atol=1e-6 * abs(transform.determinant) ** 0.5
        ):
            transform = Affine(*found)
    rpcs = RPC(**json.loads(mapping["rpcs"])) if "rpcs" in mapping else None
    shape, crs = (array.sizes[y], array.sizes[x]), _crs(array, y, x)
    gcps = rio.get_gcps() if "gcps" in mapping else ()
    if transform == Affine.identity() and not gcps and (swath := _swath(array, y, x)):
        return swath
    return make_grid(shape, transform, crs, gcps, crs, rpcs)


def _axis(centres: np.ndarray, step: float, edge: float, name: str) -> tuple[float, float]:
    """Pixel size and first edge along one axis; the stored pair if the coordinates fit it."""
    if centres.dtype.kind not in "uif":
        return step, edge
    index = np.arange(len(centres))
    if np.array_equal(centres, index) and (step, edge) == (1, 0):
        return step, edge  # plain pixel numbers
    rounding = 2 * float(np.spacing(np.abs(centres).max())) if centres.dtype.kind == "f" else 0.0
    centres = centres.astype(float)
    if np.abs(edge + step * (index + 0.5) - centres).max() <= rounding + 1e-6 * abs(step):
        return step, edge
    if len(centres) > 1:
        step = (centres[-1] - centres[0]) / (len(centres) - 1)
    if not step or np.abs(centres[0] + step * index - centres).max() > rounding + 0.05 * abs(step):
        raise AdrasterError(
            f"The coordinates of {name} are not evenly spaced; interpolate it to a regular grid."
        )
    return float(step), float(centres[0] - step / 2)


def _crs(array: xr.DataArray, y: Hashable, x: Hashable) -> CRS | None:
    scalars = {name: values for name, values in array.coords.items() if not values.ndim}
    mappings = [
        n
        for n, v in scalars.items()
        if {"crs_wkt", "spatial_ref", "grid_mapping_name"} & set(v.attrs)
    ]
    if mappings and array.rio.grid_mapping not in scalars:
        array = array.rio.write_grid_mapping(str(mappings[0]))
    with suppress(ValueError, TypeError):
        if crs := array.rio.crs:
            return crs
    found = array.attrs | {str(name): values.item() for name, values in scalars.items()}
    for value in (found[key] for key in _CRS_KEYS if found.get(key)):
        with suppress(ValueError, TypeError, KeyError):
            return CRS.from_user_input(value["wkt"] if isinstance(value, dict) else value)
    in_degrees = all(dim in array.coords and degrees(dim, array[dim]) for dim in (y, x))
    return CRS.from_epsg(4326) if in_degrees else None


def _at_corners(array: xr.DataArray, y: Hashable, x: Hashable) -> bool:
    """Whether coordinates name the corners of pixels, as stackstac's do by default."""
    if "transform" in array.attrs:
        a, _, c, _, e, f = array.attrs["transform"][:6]
    elif "epsg" in array.coords and min(array.sizes[y], array.sizes[x]) > 1:
        # Arithmetic drops the attributes. Its grids begin at multiples of their pixel size.
        (a, e), c, f = (np.diff(array[dim].values[:2])[0] for dim in (x, y)), 0, 0
    else:
        return False
    steps = [(array[dim].values - edge) / size for dim, edge, size in ((x, c, a), (y, f, e))]
    return all(np.allclose(n, np.rint(n[0]) + np.arange(len(n)), rtol=0, atol=1e-3) for n in steps)


def _swath(array: xr.DataArray, y: Hashable, x: Hashable) -> Grid | None:
    """The grid that a latitude and a longitude for each pixel describe."""
    planes = {degrees(n, v): v for n, v in array.coords.items() if set(v.dims) == {y, x}}
    if not {"latitude", "longitude"} <= planes.keys():
        return None
    shape = array.sizes[y], array.sizes[x]
    picks = [np.unique(np.linspace(0, n - 1, _CONTROL_POINTS_A_SIDE).astype(int)) for n in shape]
    lon, lat = (
        planes[axis].isel({y: picks[0], x: picks[1]}).transpose(y, x).values.ravel().astype(float)
        for axis in ("longitude", "latitude")
    )
    known = (np.abs(lat) <= 90) & (np.abs(lon) <= 360)
    if known.sum() < 6:
        return None
    rows, cols = (axis.ravel()[known] + 0.5 for axis in np.meshgrid(*picks, indexing="ij"))
    pixels = np.column_stack([cols, rows, np.ones_like(rows)])
    ground = np.column_stack([np.unwrap(lon[known], period=360), lat[known]])
    fit, crs = np.linalg.lstsq(pixels, ground)[0], CRS.from_epsg(4326)
    if np.abs(pixels @ fit - ground).max() < 0.1 * abs(np.linalg.det(fit[:2])) ** 0.5:
        return make_grid(shape, Affine(*np.where(np.abs(fit.T) < 1e-9, 0, fit.T).ravel()), crs)
    points = [GroundControlPoint(r, c, *at) for r, c, at in zip(rows, cols, ground, strict=True)]
    return make_grid(shape, Affine.identity(), None, points, crs)
