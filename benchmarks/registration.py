"""How closely an offset that was put into real pairs is measured, beside AROSICS.

Each folder holds before.tif and after.tif on a map grid. A pair has an offset of its own, so the
error is that of the difference between the later image moved and as it is. AROSICS needs GDAL's
Python bindings: name a Python that has it, as from conda-forge, with --arosics.
"""

import argparse
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from scipy import ndimage

from adraster.pipeline.progress import silent
from adraster.pipeline.registration import registered
from adraster.pipeline.workers.choice import open_workers
from adraster.raster.scene import open_scene

MOVES = ((0, 0), (0.5, 0.5), (-1.3, 2.7), (6.6, -3.2), (-11.4, 15.8))
AROSICS = """
import sys, arosics
for later in sys.argv[2:]:
    try:
        found = arosics.COREG(sys.argv[1], later, max_shift=25, max_iter=10, q=True)
        found.calculate_spatial_shifts()
        print("offset", -found.y_shift_px, -found.x_shift_px)
    except Exception:
        print("offset nan nan")
"""


def ours(before: Path, laters: list[Path]) -> np.ndarray:
    with open_workers() as workers:
        scenes = [registered(open_scene([before, later]), 32, workers, silent) for later in laters]
    return np.array([[np.nan] * 2 if "confidence" in s.notes[-1] else s.offset for s in scenes])


def theirs(python: str, before: Path, laters: list[Path]) -> np.ndarray:
    done = subprocess.run([python, "-c", AROSICS, before, *laters], capture_output=True, check=True)
    lines = (line.split()[1:] for line in done.stdout.splitlines() if line.startswith(b"offset"))
    return np.array(list(lines), float)


def moved_copies(path: Path, folder: Path) -> list[Path]:
    with rasterio.open(path) as file:
        image, profile = file.read().astype("f4"), file.profile | {"dtype": "float32"}
    for n, move in enumerate(MOVES):
        with rasterio.open(folder / f"{n}.tif", "w", **profile) as file:
            file.write(np.array([ndimage.shift(band, move, mode="mirror") for band in image]))
    return [folder / f"{n}.tif" for n in range(len(MOVES))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="+", type=Path)
    parser.add_argument("--arosics", metavar="PYTHON")
    arguments = parser.parse_args()
    tools = {"adraster": ours}
    if arguments.arosics:
        tools["AROSICS"] = partial(theirs, arguments.arosics)
    errors: dict[str, list[float]] = {name: [] for name in tools}
    for pair in arguments.pairs:
        with tempfile.TemporaryDirectory() as scratch:
            laters = moved_copies(pair / "after.tif", Path(scratch))
            for name, measure in tools.items():
                found = measure(pair / "before.tif", laters)
                errors[name] += np.hypot(*(found - found[0] - MOVES)[1:].T).tolist()
    print("| Tool | Measured | Median error | Largest error |\n|---|---|---|---|")
    for name, own in errors.items():
        measured = f"{np.isfinite(own).sum()} of {len(own)}"
        print(f"| {name} | {measured} | {np.nanmedian(own):.3f} | {np.nanmax(own):.3f} |")


if __name__ == "__main__":
    main()
