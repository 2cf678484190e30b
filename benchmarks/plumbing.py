"""Time the plumbing that adraster has of its own beside what GDAL, or doing without, would give.

python benchmarks/plumbing.py PAIR_FOLDER
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

import adraster
from adraster.raster.gdal.files import FileReader
from adraster.raster.grid import Box
from adraster.raster.outputs.staging import Outputs
from adraster.raster.outputs.writer import LayerWriter
from adraster.raster.scene import open_scene


def compare(title: str, ours: Callable[[], object], other: Callable[[], object]) -> None:
    costs = []
    for function in (ours, other):
        wall, processor = time.perf_counter(), time.process_time()
        function()
        costs.append(np.array([time.perf_counter() - wall, time.process_time() - processor]))
    wall, processor = costs[1] / costs[0]
    print(f"{title}: {wall:.1f} times as long, {processor:.1f} times the processor time")


def window(box: Box) -> Window:
    return Window.from_slices(*box.slices)


def writing(before: Path, after: Path, folder: Path) -> None:
    grid = open_scene([before]).grid
    boxes = [box for _, box in grid.box.cells(512, 512)]
    first = adraster.change(before, after, chunk_size=512)[:512, :512].values

    def ours() -> None:
        with (
            Outputs([path := folder / "ours.tif"], inputs=[], overwrite=True) as outputs,
            LayerWriter(
                outputs, path, grid, dtype="float32", nodata=np.nan, tags={}, description=""
            ) as layer,
        ):
            for box in boxes:
                layer.write(box, first[: box.shape[0], : box.shape[1]])

    def gdal() -> None:
        path, levels = folder / "gdal.tif", (max(grid.shape) // 256).bit_length()
        layout = {"tiled": True, "compress": "deflate", "predictor": 3, "sparse_ok": True}
        with rasterio.open(
            path, "w", "GTiff", grid.width, grid.height, 1, dtype="float32", **layout
        ) as file:
            file.build_overviews([2 << level for level in range(levels)])
        # The pooled values are left out, in GDAL's favour.
        for level in range(levels + 1):
            overview = {"overview_level": level - 1} if level else {}
            with (
                rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS"),
                rasterio.open(path, "r+", **overview) as file,
            ):
                for _, box in Box(0, 0, *file.shape).cells(512, 512):
                    file.write(first[: box.shape[0], : box.shape[1]], 1, window=window(box))

    compare("Writing a layer and its overviews through GDAL", ours, gdal)


def regridding(before: Path, after: Path, folder: Path) -> None:
    rasterio.shutil.copy(after, moved := folder / "moved.vrt", driver="VRT")
    with rasterio.open(moved, "r+") as file:
        a, b, c, d, e, f = file.transform[:6]
        file.transform = rasterio.Affine(a, b, c + a / 2, d, e, f + e / 2)
    scene = open_scene([before, moved])
    grid, (layer,) = scene.grid, scene.images[1].layers
    boxes = [box for _, box in grid.box.cells(512, 512)][:100]
    layer.read(Box(0, 0, 1, 1))  # compiles

    def gdal() -> None:
        target = {"transform": grid.transform, "height": grid.height, "width": grid.width}
        exact = {"tolerance": 1e-9, "XSCALE": 1, "YSCALE": 1, "resampling": Resampling.bilinear}
        with (
            rasterio.open(moved) as file,
            WarpedVRT(file, dtype="float32", **target, **exact) as vrt,
        ):
            for box in boxes:
                vrt.read(window=window(box))

    compare("Regridding through WarpedVRT", lambda: [layer.read(box) for box in boxes], gdal)


def waiting_on_disk(before: Path, after: Path, folder: Path) -> None:
    pair = [folder / f"{path.stem}.jp2" for path in (before, after)]
    for source, target in zip((before, after), pair, strict=True):
        rasterio.shutil.copy(source, target, driver="JP2OpenJPEG", reversible=True, quality=100)

    def job() -> None:
        adraster.change(*pair, folder / "out.tif", overwrite=True)

    def without() -> None:
        with mock.patch.object(FileReader, "on_disk", False):
            job()

    compare("A JPEG 2000 job with no blocks kept on disk", job, without)


if __name__ == "__main__":
    dates = [Path(sys.argv[1], f"{date}.tif").absolute() for date in ("before", "after")]
    with tempfile.TemporaryDirectory() as scratch:
        for measure in (writing, regridding, waiting_on_disk):
            measure(*dates, Path(scratch))
