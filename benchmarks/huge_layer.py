"""Write a layer whose file passes 4 GB, and read its last tile back.

python benchmarks/huge_layer.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import rasterio

from adraster.raster.grid import Grid
from adraster.raster.outputs.staging import Outputs
from adraster.raster.outputs.writer import LayerWriter

SIDE, CHUNK = 34 * 1024, 1024


def main() -> None:
    path, grid = Path(sys.argv[1], "huge.tif"), Grid(SIDE, SIDE, rasterio.Affine.scale(2, -2))
    noise = np.random.default_rng(0).standard_normal((CHUNK, CHUNK), np.float32)
    how = {"dtype": "float32", "nodata": np.nan, "tags": {}, "description": "noise"}
    with (
        Outputs([path], inputs=[], overwrite=False) as outputs,
        LayerWriter(outputs, path, grid, **how) as layer,
    ):
        for _, box in grid.box.cells(CHUNK, CHUNK):
            layer.write(box, noise * (1 + box.top + box.left))
    with rasterio.open(path) as written:
        last = written.read(1, window=((SIDE - CHUNK, SIDE),) * 2)
        offset = int(
            written.get_tag_item(f"BLOCK_OFFSET_{SIDE // 256 - 1}_{SIDE // 256 - 1}", "TIFF", 1)
        )
    np.testing.assert_array_equal(last, noise * (1 + 2 * (SIDE - CHUNK)))
    print(f"The last tile of {path.stat().st_size / 1e9:.1f} GB, at byte {offset:,}, is right.")
    path.unlink()


if __name__ == "__main__":
    main()
