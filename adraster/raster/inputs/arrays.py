"""An xarray object as an input."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any
from uuid import uuid4

import numpy as np
import rioxarray
import xarray as xr
from affine import Affine
from rasterio.rpc import RPC

from adraster.errors import AdrasterError
from adraster.raster.gdal.handles import allow_bare_images
from adraster.raster.gdal.locations import locate
from adraster.raster.grid import Box, Grid, make_grid
from adraster.raster.inputs.source import Opened, Reader, Source, nodata_values, units_of
from adraster.raster.inputs.stacks import combine

_Y_NAMES = ("y", "lat", "latitude", "northing", "row", "rows", "line")
_BAND_NAMES = ("band", "bands", "channel", "wavelength", "variable", "time")
_X_NAMES = ("x", "lon", "longitude", "easting", "col", "cols", "column", "sample")


@dataclass(frozen=True, repr=False, eq=False)
class ArrayReader:
    array: Any  # (bands, rows, columns), numpy or dask
    positions: tuple[int, ...] | None = None

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    @property
    def block_shape(self) -> tuple[int, int]:
        return getattr(self.array, "chunksize", (1, 512, 512))[1:]

    def select(self, positions: Sequence[int]) -> "ArrayReader":
        own = self.positions or range(len(self.array))
        chosen = tuple(own[n] for n in positions)
        return replace(self, positions=None if chosen == tuple(range(len(self.array))) else chosen)

    def read(self, window: Box) -> Any:
        part = self.array[:, *window.slices]
        return part if self.positions is None else part[list(self.positions)]


@dataclass(frozen=True, repr=False, eq=False)
class StackReader:
    """The variables of a Dataset as the bands of one array, without a copy of them."""

    bands: tuple[Reader, ...]

    @property
    def dtype(self) -> np.dtype:
        return self.bands[0].dtype

    @property
    def block_shape(self) -> tuple[int, int]:
        return self.bands[0].block_shape

    def select(self, positions: Sequence[int]) -> "StackReader":
        return StackReader(tuple(self.bands[n] for n in positions))

    def read(self, window: Box) -> Any:
        return np.concatenate([band.read(window) for band in self.bands])


def open_array(data: Any) -> Opened:
    if not isinstance(data, xr.DataArray | xr.Dataset):
        raise AdrasterError(
            f"A {type(data).__name__} is not an image; "
            "give a path, or an xarray DataArray or Dataset."
        )
    origin = data.encoding.get("source")
    location = locate(origin) if isinstance(origin, str) else None
    label = location.name if location else getattr(data, "name", None)
    name = f"the array {label}" if label else "the array"
    files = [location.file] if location and location.file else []
    if isinstance(data, xr.DataArray):
        return Opened(name, [_source(data, name)], files)
    # A grid mapping that is a data variable does not come along with the others.
    data = data.set_coords([key for key, value in data.data_vars.items() if value.ndim == 0])
    variables = {
        str(key): _source(value, name)
        for key, value in data.data_vars.items()
        if value.ndim >= 2 and not str(key).endswith(("_bnds", "_bounds"))
    }
    if len(variables) == 1 and (only := next(iter(variables.values()))).count > 1:
        return Opened(name, [only], files)
    if {source.count for source in variables.values()} != {1}:
        raise AdrasterError(
            "The Dataset's variables are not the two-dimensional bands of one image; "
            "select those that are."
        )
    parts = [Opened(name, [source], files) for source in variables.values()]
    opened = combine(name, parts, list(variables))
    runs = groupby(opened.sources, key=lambda source: (source.grid, source.reader.dtype))
    opened.sources = [_stacked(list(run)) for _, run in runs]
    return opened


def _stacked(bands: list[Source]) -> Source:
    return replace(
        bands[0],
        reader=StackReader(tuple(band.reader for band in bands)),
        band_names=tuple(band.band_names[0] for band in bands),
        nodata=tuple(band.nodata[0] for band in bands),
        units=tuple(band.units[0] for band in bands),
        declares=any(band.declares for band in bands),
    )


def _spatial_dims(array: xr.DataArray) -> tuple[Hashable, Hashable]:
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


def _source(array: xr.DataArray, name: str) -> Source:
    y, x = _spatial_dims(array)
    array = array.squeeze([d for d in array.dims if d not in (y, x) and array.sizes[d] == 1])
    extra = [dim for dim in array.dims if dim not in (y, x)]
    if len(extra) > 1 or extra == ["time"]:
        raise AdrasterError(
            f"{name[0].upper()}{name[1:]} holds several images along {extra[0]}; "
            f"choose one, as with .isel({extra[0]}=0)."
        )
    if array.dtype.kind not in "buifc" or not array.size:
        raise AdrasterError(f"There are no numbers in {name}; give an array of pixel values.")
    if array.chunks is None and array.encoding.keys() & {"source", "preferred_chunks"}:
        # It comes from a file, and may not be loaded yet. A token spares hashing its values.
        array = array.chunk({y: 1024, x: 1024}, token=uuid4().hex)
    pixels = array.transpose(*extra, y, x).data
    pixels = pixels if extra else pixels[None]

    declared = [array.attrs.get(key) for key in ("_FillValue", "missing_value", "nodata")]
    nodata = nodata_values(
        array.dtype, *(v for d in declared if d is not None for v in np.ravel(d))
    )
    names = _band_names(array, extra, len(pixels))
    declares = any(d is not None for d in (*declared, array.encoding.get("_FillValue")))
    grid, units = _grid(array, y, x, name), _units(array.attrs, len(names))
    return Source(name, grid, ArrayReader(pixels), names, (nodata,) * len(names), units, declares)


def _units(attrs: dict[Any, Any], count: int) -> tuple[tuple[float, float], ...]:
    """As rioxarray leaves them on values that it has not scaled: one pair, or one for each band."""
    scales, offsets = (
        own
        if len(own := np.ravel(attrs.get(each, ()))) == count
        else [attrs.get(one, plain)] * count
        for each, one, plain in (("scales", "scale_factor", 1), ("offsets", "add_offset", 0))
    )
    return tuple(map(units_of, scales, offsets))


def _band_names(array: xr.DataArray, extra: list[Hashable], count: int) -> tuple[str, ...]:
    labels = array[extra[0]].values if extra else np.array([1])
    if labels.dtype.kind in "OUST":
        return tuple(str(label) for label in labels)
    described = array.attrs.get("long_name")
    described = [described] if isinstance(described, str) else described
    # After bands were picked or reordered, the attribute no longer describes them.
    if described is None or len(described) != count or (np.diff(labels.astype(float)) < 0).any():
        described = [None] * count
    return tuple(str(text or n) for n, text in enumerate(described, 1))


def _grid(array: xr.DataArray, y: Hashable, x: Hashable, name: str) -> Grid:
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
        a, c = _axis(array[x].values, transform.a, transform.c, name)
        e, f = _axis(array[y].values, transform.e, transform.f, name)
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
    shape = array.sizes[y], array.sizes[x]
    return make_grid(shape, transform, rio.crs, rio.get_gcps() or (), rio.crs, rpcs)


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
