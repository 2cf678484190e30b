"""The floor of any change detector: decode both images once, and write one float32 layer.

python benchmarks/floor.py BEFORE AFTER OUT
"""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import rasterio
from rasterio.windows import Window, subdivide

LAYER = {
    "driver": "GTiff",
    "count": 1,
    "dtype": "float32",
    "tiled": True,
    "blockxsize": 512,
    "blockysize": 512,
    "compress": "deflate",
    "zlevel": 1,
    "predictor": 3,
    "bigtiff": "if_safer",
    "num_threads": "all_cpus",
}


def main(before: str, after: str, output: str) -> None:
    cores, turn = os.cpu_count() or 1, threading.Lock()
    with rasterio.open(before) as first:
        grid = {key: getattr(first, key) for key in ("width", "height", "crs", "transform")}
        block = np.maximum(first.block_shapes[0], 512)
    windows = iter(subdivide(Window(0, 0, grid["width"], grid["height"]), *block))

    def work(_: int) -> None:
        with rasterio.open(before) as earlier, rasterio.open(after) as later:
            for window in windows:
                x, y = earlier.read(window=window), later.read(window=window)
                # A quotient has as many significant bits to compress as a score.
                quotient = y[0] / (x[0] + np.float32(1))
                with turn:
                    layer.write(quotient, 1, window=window)

    with (
        rasterio.Env(GDAL_CACHEMAX=64 << 20),
        rasterio.open(output, "w", **grid, **LAYER) as layer,
        ThreadPoolExecutor(cores) as pool,
    ):
        list(pool.map(work, range(cores)))


if __name__ == "__main__":
    main(*sys.argv[1:])
