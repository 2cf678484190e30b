"""Reading one date of an xarray variable inside a task, through the cache of blocks."""

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from adraster.errors import AdrasterError
from adraster.raster.gdal.files import StoredReader
from adraster.raster.gdal.locations import Location
from adraster.raster.grid import Box

_LARGEST_CELL_BYTES = 256 << 20


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CubeReader(StoredReader):
    # Not loaded: it travels as the recipe for its pixels.
    variable: xr.Variable
    # Those of bands, if any, rows and columns.
    dims: tuple[Hashable, ...]
    time: Hashable | None
    step: int
    # The steps of time that are stored together with this one, and so are decoded together.
    together: range

    @property
    def _key(self) -> Hashable:
        return self.token, self.indexes, self.together

    @property
    def _wanted(self) -> slice:
        first = self.together.index(self.step) * len(self.indexes)
        return slice(first, first + len(self.indexes))

    def _decode(self, cell: Box) -> np.ndarray:
        bands = [[n - 1 for n in self.indexes]] * (len(self.dims) - 2)
        picks: dict[Hashable, Any] = (
            {self.time: slice(self.together.start, self.together.stop)} if self.time else {}
        )
        picks |= dict(zip(self.dims, [*bands, *cell.slices], strict=True))
        try:
            part = self.variable.isel(dict.fromkeys(self.variable.dims, 0) | picks)
            block = part.compute(scheduler=_scheduler(part)).transpose(*picks).values
        except Exception as error:  # each codec and store fails in its own way
            reason = self.location.explain(error)
        else:
            block = block.reshape(len(self.together), -1, *cell.shape)
            block = np.broadcast_to(block, (len(block), len(self.indexes), *cell.shape))
            return np.ascontiguousarray(block, self.dtype).reshape(-1, *cell.shape)
        raise AdrasterError(
            f"Cannot read {self.location.name} near row {cell.top}, column {cell.left} ({reason}); "
            "check that it is whole, and within reach of every worker."
        )


def _scheduler(part: xr.Variable) -> str | None:
    """This very thread, unless a cluster holds the chunks."""
    distributed = sys.modules.get("distributed")
    return None if distributed and part.chunks and distributed.futures_of(part.data) else "sync"


def cube_reader(
    location: Location,
    token: str,
    array: xr.DataArray,
    dims: tuple[Hashable, ...],
    time: Hashable | None,
    step: int,
) -> CubeReader:
    chunks = {dim: max(sizes) for dim, sizes in array.chunksizes.items()}
    chunks, dtype = (
        chunks or array.encoding.get("preferred_chunks", {}),
        array.dtype.newbyteorder("="),
    )
    if str(array.attrs.get("_Unsigned")).lower() == "true" and dtype.kind == "i":
        dtype = np.dtype(f"u{dtype.itemsize}")
    count, height, width = (1, *(array.sizes[dim] for dim in dims))[-3:]
    by_rows = array.dims.index(dims[-1]) > array.dims.index(dims[-2])
    unchunked = (1, width) if by_rows else (256, 256)
    rows, cols = (
        min(chunks.get(dim, own), array.sizes[dim])
        for dim, own in zip(dims[-2:], unchunked, strict=True)
    )
    cell_bytes = max(rows, 256) * max(cols, 256) * count * dtype.itemsize
    steps = max(1, min(chunks.get(time, 1), _LARGEST_CELL_BYTES // cell_bytes))
    first = step // steps * steps
    return CubeReader(
        location=location,
        token=f"{token}/{array.name}",
        shape=(height, width),
        indexes=tuple(range(1, count + 1)),
        dtype=dtype,
        block_shape=(rows, cols),
        stored_pixel_bytes=steps * count * dtype.itemsize,
        revisited=steps > 1,
        variable=array.variable,
        dims=dims,
        time=time,
        step=step,
        together=range(first, min(first + steps, array.sizes.get(time, 1))),
    )
