"""Looks at a file once, and works out how to read it."""

from uuid import uuid4

import numpy as np

from adraster.raster.files import FileReader
from adraster.raster.grid import make_grid
from adraster.raster.handles import Settings, open_dataset
from adraster.raster.locations import Location
from adraster.raster.source import Opened, Source, nodata_values


def open_file(location: Location) -> Opened:
    settings = Settings.capture()
    with settings.applied(), open_dataset(location.path) as d:
        dtype = np.dtype(d.dtypes[0])
        reader = FileReader(
            location,
            settings,
            uuid4().hex,
            d.shape,
            d.indexes,
            dtype,
            d.block_shapes[0],
            dtype.itemsize * d.count,
        )
        grid = make_grid(d.shape, d.transform, d.crs, *d.gcps, d.rpcs)
        names = tuple(x or str(n) for n, x in enumerate(d.descriptions, 1))
        source = Source(
            location.name, grid, reader, names, tuple(nodata_values(dtype, v) for v in d.nodatavals)
        )
        return Opened(location.name, [source], [location.file] if location.file else [])
