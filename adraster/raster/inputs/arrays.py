"""An xarray object as an input."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import xarray as xr

from adraster.errors import AdrasterError
from adraster.raster.gdal.locations import Location, locate
from adraster.raster.grid import Box
from adraster.raster.inputs.bands import NOT_IMAGERY_REASON
from adraster.raster.inputs.coordinates import degrees, grid_of, spatial_dims, time_of
from adraster.raster.inputs.cube_reader import cube_reader
from adraster.raster.inputs.quality import described
from adraster.raster.inputs.roles import role_of_word, roles_of_wavelengths
from adraster.raster.inputs.source import (
    Acquisition,
    ArrayReader,
    Opened,
    Quality,
    Reader,
    Source,
    listing,
    nodata_values,
    units_of,
)
from adraster.raster.inputs.stacks import combine

# Gives the reader of an array whose dimensions are bands, if any, rows and columns, in some order.
ReaderOf = Callable[[xr.DataArray, tuple[Hashable, ...]], Reader]
# Attributes of a Dataset that hold for each of its variables.
_SHARED = (
    "crs",
    "crs_wkt",
    "spatial_ref",
    "epsg",
    "proj:code",
    "proj:epsg",
    "proj:wkt2",
    "transform",
)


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


def in_array(data: Any, in_tasks: bool) -> list[Acquisition]:
    if not isinstance(data, xr.DataArray | xr.Dataset):
        raise AdrasterError(
            f"A {type(data).__name__} is not an image; "
            "give a path, a STAC item, or an xarray DataArray or Dataset."
        )
    origin = data.encoding.get("source")
    location = locate(origin) if isinstance(origin, str) else None
    label = location.name if location else getattr(data, "name", None)
    name = f"the array {label}" if label else "the array"
    return by_time(data, Location("", name, location.file if location else None), in_tasks)


def by_time(
    data: xr.DataArray | xr.Dataset, location: Location, in_tasks: bool
) -> list[Acquisition]:
    """An image for each step of time. `in_tasks`, what is not in memory joins no dask graph."""
    name, files, token = location.name, [location.file] if location.file else [], uuid4().hex
    if isinstance(data, xr.Dataset):
        data = rasters_of(data, name)
    time, days = time_of(data)
    if len(days) > 1 and None in days:
        raise AdrasterError(
            f"{name[0].upper()}{name[1:]} holds several images along {time}, without dates; "
            f"give it a coordinate of dates, or choose one, as with .isel({time}=0)."
        )

    def reader_of(n: int, array: xr.DataArray, dims: tuple[Hashable, ...]) -> Reader:
        whole = data if isinstance(data, xr.DataArray) else data[array.name]
        if in_tasks and (location.path or location.file or whole.chunks):
            return cube_reader(
                location, token, whole, dims, time if time in whole.dims else None, n
            )
        return _in_memory(array, dims)

    def step(n: int, own: str, _: Any) -> list[Opened]:
        return [_image(data.isel({time: n}) if time else data, own, files, partial(reader_of, n))]

    names = [f"{name} of {day}" if len(days) > 1 else name for day in days]
    return [Acquisition(names[n], day, partial(step, n, names[n])) for n, day in enumerate(days)]


def rasters_of(data: xr.Dataset, name: str) -> xr.Dataset:
    """The variables that hold pixels. What only places them becomes a coordinate."""
    data = data.set_coords([k for k, v in data.data_vars.items() if v.ndim == 0 or degrees(k, v)])
    time, _ = time_of(data)
    bounds = {variable.attrs.get("bounds") for variable in data.variables.values()}
    found = [
        key
        for key, value in data.data_vars.items()
        if len(set(value.dims) - {time}) >= 2
        and value.dtype.kind in "buifc"
        and not (key in bounds or str(key).endswith(("_bnds", "_bounds")))
    ]
    if not found:
        raise AdrasterError(f"None of the variables of {name} holds pixels; give an image.")
    # A terrain model beside a cube is no band of its dates.
    return data[[key for key in found if time in data[key].dims] or found]


def _image(
    data: xr.DataArray | xr.Dataset, name: str, files: list[Path], reader_of: ReaderOf
) -> Opened:
    if isinstance(data, xr.DataArray):
        return Opened(name, [_source(data, name, reader_of)], list(files))
    shared = {key: data.attrs[key] for key in _SHARED if key in data.attrs}
    variables = {
        str(key): _source(value.assign_attrs(shared | value.attrs), name, reader_of)
        for key, value in data.data_vars.items()
    }
    stacks = [key for key, source in variables.items() if source.count > 1]
    shapes = {source.grid.shape for source in variables.values() if not source.grid.georeferenced}
    if len(stacks) > 1 or (len(shapes) > 1 and not stacks):
        example = f", as in 'NETCDF:\"{name}\":{next(iter(variables))}'" if files else ""
        raise AdrasterError(
            f"The variables of {name} ({listing(list(variables))}) are not the bands of one "
            f"image; select those that are{example}."
        )
    if stacks:
        opened = Opened(name, [variables[stacks[0]]], list(files))
        others = [key for key in variables if key not in stacks]
        opened.sources += [replace(variables[key], band_names=(key,)) for key in others]
        opened.unwanted[NOT_IMAGERY_REASON] = list(range(opened.count - len(others), opened.count))
    else:
        parts = [Opened(name, [source], list(files)) for source in variables.values()]
        opened = combine(name, parts, list(variables))
        lengths = [data[key].attrs.get("wavelength", 0) for key in opened.band_names]
        for n, role in enumerate(roles_of_wavelengths([float(np.ravel(w)[0]) for w in lengths])):
            opened.sources[n] = replace(opened.sources[n], roles=(role,))
        if isinstance(opened.sources[0].reader, ArrayReader):
            runs = groupby(opened.sources, key=lambda source: (source.grid, source.reader.dtype))
            opened.sources = [_stacked(list(run)) for _, run in runs]
    for key, source in variables.items():
        if legend := described(_flags(data[key].attrs)):
            opened.quality.append(Quality(key, source.as_classes(), legend))
            opened.unwanted[NOT_IMAGERY_REASON].append(opened.band_names.index(key))
    return opened


def _flags(attrs: dict[Any, Any]) -> list[tuple[str, int, int]]:
    """CF's flag_meanings, each with its value and bits."""
    meanings = str(attrs.get("flag_meanings", "")).split()
    bits = np.ravel(attrs.get("flag_masks", [-1] * len(meanings)))
    return list(zip(meanings, np.ravel(attrs.get("flag_values", bits)), bits, strict=False))


def _stacked(bands: list[Source]) -> Source:
    return replace(
        bands[0],
        reader=StackReader(tuple(band.reader for band in bands)),
        band_names=tuple(band.band_names[0] for band in bands),
        nodata=tuple(band.nodata[0] for band in bands),
        units=tuple(band.units[0] for band in bands),
        declares=any(band.declares for band in bands),
        roles=tuple(band.band_roles[0] for band in bands),
    )


def _in_memory(array: xr.DataArray, dims: tuple[Hashable, ...]) -> Reader:
    if array.chunks is None and array.encoding.keys() & {"source", "preferred_chunks"}:
        # It comes from a file, and may not be loaded yet. A token spares hashing its values.
        array = array.chunk(dict.fromkeys(dims[-2:], 1024), token=uuid4().hex)
    pixels = array.transpose(*dims).data
    return ArrayReader(pixels if len(dims) == 3 else pixels[None])


def _source(array: xr.DataArray, name: str, reader_of: ReaderOf) -> Source:
    y, x = spatial_dims(array)
    single = [d for d in array.dims if d not in (y, x) and array.sizes[d] == 1]
    array = array.squeeze(single)
    extra = [dim for dim in array.dims if dim not in (y, x)]
    if len(extra) > 1:
        raise AdrasterError(
            f"{name[0].upper()}{name[1:]} has both {extra[0]} and {extra[1]} beside its rows and "
            "columns; choose along the one that is not its bands, as with .isel()."
        )
    if array.dtype.kind not in "buifc" or not array.size:
        raise AdrasterError(f"There are no numbers in {name}; give an array of pixel values.")
    reader, count = reader_of(array, (*extra, y, x)), array.sizes[extra[0]] if extra else 1

    declared = [array.attrs.get(key) for key in ("_FillValue", "missing_value", "nodata")]
    values = np.array([value for d in declared if d is not None for value in np.ravel(d)])
    if reader.dtype != array.dtype:  # netCDF-3 stores unsigned numbers as signed ones
        values = values.astype(array.dtype).astype(reader.dtype)
    nodata, names = nodata_values(reader.dtype, *values), _band_names(array, extra, count)
    declares = any(d is not None for d in (*declared, array.encoding.get("_FillValue")))
    grid, units = grid_of(array, y, x, name), _units(array.attrs, count)
    source = Source(name, grid, reader, names, (nodata,) * count, units, declares)
    return replace(source, roles=_roles(array, extra))


def _roles(array: xr.DataArray, extra: list[Hashable]) -> tuple[str, ...]:
    along = {name: c.values for name, c in array.coords.items() if extra and c.dims == (extra[0],)}
    if "common_name" in along:
        return tuple(role_of_word(str(word)) for word in along["common_name"])
    for name in ("wavelength", "wavelengths"):
        if name in along and along[name].dtype.kind in "uif":
            return roles_of_wavelengths(along[name].tolist())
    return ()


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
