"""netCDF, HDF5 and Zarr, opened by xarray, which knows their axes by name."""

import re
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import fsspec
import numpy as np
import xarray as xr

from adraster.errors import AdrasterError
from adraster.raster.gdal.handles import HANDLES, Settings
from adraster.raster.gdal.locations import Location, redact
from adraster.raster.gdal.versions import versions_of
from adraster.raster.inputs.arrays import by_time, rasters_of
from adraster.raster.inputs.coordinates import spatial_dims, time_of
from adraster.raster.inputs.dates import day_of_name
from adraster.raster.inputs.folders import natural
from adraster.raster.inputs.source import Acquisition, Choice, Opened, listing

# GDAL's name for one variable, which QGIS hands on, or a path that leads into a store.
_PARTS = (
    re.compile(r'(?i)(?:NETCDF|HDF5|ZARR):"(.+)"(?::(.*))?'),
    re.compile(r"(?i)(?:NETCDF|HDF5|ZARR):(.+):([^:\\]+)"),
    re.compile(r"(?i)(.+\.zarr)[/\\]([^?]*)"),
)
# No spectrometer has more bands than the second, and hardly a scene fewer rows than the first.
_FEW_BANDS, _MOST_BANDS = 20, 500


def in_store(location: Location, by_day: bool) -> list[Acquisition]:
    part = next(filter(None, (pattern.fullmatch(location.path) for pattern in _PARTS)), None)
    path, inner = (part[1], (part[2] or "").strip("/")) if part else (location.path, "")
    groups = _groups(path, location)
    if location.file and location.file.is_file() and location.file.suffix != ".zip":
        HANDLES.others += [group.close for group in groups.values()]
    data = _named(_chosen(groups, inner, location), location.name)
    time, days = time_of(data)
    notes = []
    dimensions = [variable.ndim for variable in data.data_vars.values() if variable.ndim > 1]
    if inner and time and dimensions == [3] and len(days) > 1 and not by_day:
        data = data.drop_vars([time], errors="ignore").rename({time: "band"})
        notes = [f"The bands of {location.name} are its {len(days)} time steps."]
    files = [location.file] if location.file else []
    versions = versions_of([location], Settings.capture().offline()) if files else []

    def opened(found: Acquisition, choice: Choice) -> list[Opened]:
        return [
            replace(o, versions=list(versions), notes=notes + o.notes) for o in found.open(choice)
        ]

    found = by_time(_north_up(data), location, in_tasks=True)
    return [replace(f, day=f.day or day_of_name(path), open=partial(opened, f)) for f in found]


def _groups(path: str, location: Location) -> dict[str, xr.Dataset]:
    address = re.sub(r"^/vsi(s3|gs|az)/", r"\1://", path.removeprefix("/vsicurl/"))
    how: dict[str, Any] = {"mask_and_scale": False, "decode_timedelta": False, "cache": False}
    try:
        # Conventions that do not concern pixels draw warnings.
        with warnings.catch_warnings(action="ignore"):
            if location.file is not None and location.file.name.endswith(".zip"):
                from zarr.storage import ZipStore

                return _zarr_groups(ZipStore(address), how)
            if ".zarr" in redact(address).lower()[-6:] or (
                location.file and location.file.is_dir()
            ):
                return _zarr_groups(address, how)
            source = address if location.file else fsspec.open(address).open()
            with fsspec.open(
                address if location.file is None else location.file.as_uri(), expand=False
            ) as file:
                classic = file.read(3) == b"CDF"
            if classic:
                return {"/": xr.open_dataset(source, engine="scipy", **how)}
            return xr.open_groups(source, engine="h5netcdf", phony_dims="sort", **how)
    except ImportError as error:
        problem = f"{error}; install that, or download the file"
    except Exception as error:  # each of these libraries fails in its own way
        reason = location.explain(error) or type(error).__name__
        remedy = "that it is whole" if location.file else "the address and your access to it"
        problem = f"{reason}; check {remedy}"
        if "dimension" in reason:
            problem = "its arrays do not name their dimensions; save it again with xarray"
    raise AdrasterError(f"Cannot open {location.name}: {problem}.")


def _zarr_groups(store: Any, how: dict[str, Any]) -> dict[str, xr.Dataset]:
    """Zarr keeps no order among variables, and lists them as they happen to be read."""
    groups = xr.open_groups(store, engine="zarr", **how)
    return {name: data[sorted(data.variables, key=natural)] for name, data in groups.items()}


def _chosen(groups: dict[str, xr.Dataset], inner: str, location: Location) -> xr.Dataset:
    """The variable or the group named `inner`, or else the one group that holds pixels."""
    groups = {name.strip("/"): data for name, data in groups.items()}
    root, (parent, _, variable) = groups.get("", xr.Dataset()), inner.rpartition("/")
    filled = [n for n, data in groups.items() if any(v.ndim > 1 for v in data.data_vars.values())]
    if variable in groups.get(parent, ()):
        data = groups[parent]
        data = data.drop_vars(
            [k for k, v in data.data_vars.items() if v.ndim > 1 and k != variable]
        )
    elif inner in filled or (not inner and len(filled) < 2):
        data = groups.get(inner if inner in filled else next(iter(filled), ""), root)
    else:
        names = (
            [f"{g}/{v}".strip("/") for g in filled for v in groups[g].data_vars]
            if inner
            else filled
        )
        whole = location.file or location.name
        raise AdrasterError(
            f"{whole} has {f'no {inner}' if inner else 'images in several groups'}; name one of "
            f"{listing(names)}, as in 'NETCDF:\"{whole}\":{next(iter(names), '')}'."
        )
    # A group inherits the coordinates and the attributes of the root.
    inherited = {
        k: v
        for k, v in root.variables.items()
        if k not in data and set(v.dims) <= set(data.dims) and v.ndim < 2
    }
    return data.assign_coords(inherited).assign_attrs(root.attrs | data.attrs)


def _named(data: xr.Dataset, name: str) -> xr.Dataset:
    """Plain HDF5 names no axes, so they are told apart where their lengths leave no doubt."""
    largest = max(data.data_vars.values(), key=lambda array: array.size, default=None)
    if largest is None or largest.ndim != 3 or not all("phony_dim" in str(d) for d in largest.dims):
        return data
    lengths, order = largest.shape, np.argsort(largest.shape)
    spectra = [
        v.size for k, v in data.variables.items() if v.ndim == 1 and "wave" in str(k).lower()
    ]
    interleave = str((data.attrs | largest.attrs).get("interleave", "")).lower()
    labels = [str(label).lower() for label in largest.attrs.get("DIMENSION_LABELS", ())]
    shortest, middle, longest = (lengths[n] for n in order)
    candidates = (
        [n for n, label in enumerate(labels) if label.startswith(("band", "wave"))]
        or [n for n, kind in enumerate(("bsq", "bil", "bip")) if kind == interleave]
        or [n for n, length in enumerate(lengths) if length in spectra]
        or [order[0]] * (shortest < middle and (shortest <= _FEW_BANDS or middle > _MOST_BANDS))
        or [n for n, length in enumerate(lengths) if lengths.count(length) == 1]
    )
    if len(candidates) != 1:
        raise AdrasterError(
            f"{name} does not say which of its axes of {shortest}, {middle} and {longest} holds "
            "the bands; give the dataset an attribute interleave of bsq, bil or bip."
        )
    dims = ["y", "x"]
    dims.insert(candidates[0], "band")
    variables = {largest.name: xr.Variable(dims, largest.variable._data, largest.attrs)}
    chunks = largest.encoding.get("chunksizes") or ()
    variables[largest.name].encoding["preferred_chunks"] = dict(zip(dims, chunks, strict=False))
    return xr.Dataset(variables, attrs=data.attrs)


def _north_up(data: xr.Dataset) -> xr.Dataset:
    """netCDF's rows mostly run northwards, and GDAL writes them so even without coordinates."""
    first = next(iter(rasters_of(data, "the file").data_vars.values()))
    y, _ = spatial_dims(first)
    if y in data.coords and data[y].dtype.kind in "uif":
        rows = data[y].values
        upwards = rows[-1] > rows[0] and not np.array_equal(
            rows - rows[0] % 1, np.arange(len(rows))
        )
    else:
        upwards = "GDAL" in data.attrs
    return data.isel({y: slice(None, None, -1)}) if upwards else data
