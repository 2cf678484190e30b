"""Scenes and results as xarray objects."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import rioxarray  # noqa: F401  (gives arrays their `rio`)
import xarray as xr

from adraster.raster.gdal.locations import is_remote
from adraster.raster.grid import Box, Grid
from adraster.raster.inputs.opening import Reading
from adraster.raster.lazy import map_chunks
from adraster.raster.patch import Patch
from adraster.raster.scene import open_scene


def as_dataarray(data: Any, grid: Grid, name: str | None, attrs: dict[str, Any]) -> xr.DataArray:
    """Float (y, x) or (band, y, x) data, numpy or dask, with the grid's georeferencing."""
    transform, coords = grid.transform, {}
    if not (transform.b or transform.d):  # a rotated grid has no coordinate along each axis
        coords["y"] = transform.f + transform.e * (np.arange(grid.height) + 0.5)
        coords["x"] = transform.c + transform.a * (np.arange(grid.width) + 0.5)
    array = xr.DataArray(data, coords, ("band", "y", "x")[-data.ndim :], attrs=dict(attrs))
    array.name = name
    if grid.gcps:
        array.rio.write_gcps(grid.rasterio_gcps, grid.gcp_crs, inplace=True)
    else:
        if grid.crs:
            array.rio.write_crs(grid.crs, inplace=True)
        array.rio.write_transform(transform, inplace=True)
    if grid.rpcs:
        array[array.rio.grid_mapping].attrs["rpcs"] = json.dumps(grid.rpcs.to_dict())
    return array.rio.write_nodata(np.nan, inplace=True)


def open_image(
    path: str | os.PathLike[str],
    *,
    bands: Sequence[int | str] | None = None,
    nodata: float | None = None,
    chunks: int | tuple[int, int] | None = None,
) -> xr.DataArray:
    """Open an image as a dask-backed (band, y, x) array.

    Invalid pixels, and those that a product marks as cloud, are NaN in every band. Values are as
    stored; any scale and offset are in `attrs`, as rioxarray has them, where the verbs find them.

    Parameters
    ----------
    path
        A raster, a product, a STAC item, or a pattern such as "2024/*_B*.jp2".
    bands
        Bands to read, by number from 1 or by name. By default, all that hold imagery.
    nodata
        A value that marks missing pixels, beside any that the file declares.
    chunks
        A side, or (rows, columns). By default it follows the file's blocks.
    """
    scene = open_scene([path], [Reading(bands, nodata)])
    units = [pair for layer in scene.images[0].layers for pair in layer.source.units]
    scene = scene.with_layers(lambda layer: replace(layer, source=layer.source.as_stored()))
    image, grid = scene.images[0], scene.grid
    rows, cols = chunks if isinstance(chunks, tuple) else scene.chunk_shape(chunks)
    dtype = np.promote_types(image.dtype, np.float32)
    data = map_chunks(scene, partial(_with_nan, dtype), (rows, cols), 0, dtype, (image.count,))
    array = as_dataarray(data, grid, None, {"long_name": image.band_names} | _unit_attrs(units))
    if isinstance(path, str | os.PathLike):
        array.encoding["source"] = image.name if is_remote(image.name) else os.fspath(path)
    if any(image.roles):
        array.coords["common_name"] = "band", list(image.roles)
    if image.day:
        array.coords["time"] = np.datetime64(image.day, "ns")
    return array.assign_coords(band=np.arange(1, image.count + 1))


def _with_nan(dtype: np.dtype, patch: Patch, box: Box) -> np.ndarray:
    values = patch.images[0].astype(dtype, copy=False)
    values[:, ~patch.valid] = np.nan
    return values


def _unit_attrs(units: list[tuple[float, float]]) -> dict[str, Any]:
    if len(set(units)) > 1:
        return dict(zip(("scales", "offsets"), zip(*units, strict=True), strict=True))
    return (
        {}
        if units[0] == (1, 0)
        else dict(zip(("scale_factor", "add_offset"), units[0], strict=True))
    )
