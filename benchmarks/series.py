"""Time `adraster series` beside reading its dates once, and beside COLD if pyxccd is installed.

python -m benchmarks.series FOLDER [--dates 24] [--side 2000]

The dates are made in FOLDER from the sample image: seasons, noise, masked clouds, a few changes.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import rasterio

SAMPLE = Path(__file__).parent.parent / "sample_data" / "before.tif"
FIRST, DAYS_APART, CROP = date(2022, 1, 1), 30, 40


def make_dates(folder: Path, count: int, side: int) -> None:
    with rasterio.open(SAMPLE) as source:
        small, profile = source.read().astype("float32"), source.profile
    ground = np.pad(small, [(0, 0), *((0, side - n) for n in small.shape[1:])], "symmetric")
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate"}
    profile |= layout | {"height": side, "width": side, "nodata": 0, "predictor": 2, "zlevel": 1}
    paths = [folder / f"{FIRST + timedelta(DAYS_APART * n)}.tif" for n in range(count)]
    folder.mkdir(parents=True, exist_ok=True)
    for n, path in enumerate(paths):
        rng = np.random.default_rng(n)
        if n % 6 == 5:
            top, left = rng.integers(side - 40, size=2)
            ground[:, top : top + 30, left : left + 30] = ground[::-1, :30, :30]
        if not path.exists():
            gain = 1 + 0.2 * np.sin(n / 2 + np.arange(4), dtype="float32")[:, None, None]
            image = (ground * gain + 30 * rng.standard_normal(ground.shape, "float32")).clip(1)
            top, left = rng.integers(side, size=2)
            image[:, top : top + side // 4, left : left + side // 4] = 0
            with rasterio.open(path, "w", **profile) as sink:
                sink.write(image.astype("uint16"))


def read_once(paths: list[Path]) -> None:
    def read(path: Path) -> None:
        with rasterio.open(path) as source:
            for _, window in source.block_windows():
                source.read(window=window)

    with rasterio.Env(GDAL_CACHEMAX=64 << 20), ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(read, paths))


def timed(*words: object) -> tuple[float, float]:
    """Seconds and peak gigabytes of a Python process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def cold_rate(paths: list[Path]) -> float:
    """Pixel-dates a second on a crop, as if it ran on every core without loss."""
    from pyxccd import cold_detect_flex

    cube = np.array([rasterio.open(p).read(window=((0, CROP),) * 2) for p in paths], np.int64)
    days = FIRST.toordinal() + DAYS_APART * np.arange(len(paths))
    start = time.perf_counter()
    for row, col in np.ndindex(CROP, CROP):
        own = cube[:, :, row, col].copy()
        cold_detect_flex(days, own, (own[:, 0] == 0) * 4, lam=20, conse=3)
    return (os.cpu_count() or 1) * len(paths) * CROP**2 / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dates", type=int, default=24)
    parser.add_argument("--side", type=int, default=2000)
    parser.add_argument("--only", choices=["make", "read"], help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.only == "make":
        make_dates(given.folder, given.dates, given.side)
    elif given.only == "read":
        read_once(sorted(given.folder.glob("2*.tif"))[: given.dates])
    else:
        compare(given)


def compare(given: argparse.Namespace) -> None:
    own = ["-m", "benchmarks.series", *sys.argv[1:], "--only"]
    timed(*own, "make")  # in a process of its own, whose memory the others do not inherit
    paths = sorted(given.folder.glob("2*.tif"))[: given.dates]
    outputs = ["-o", given.folder / "scores.tif", "--onset", given.folder / "onset.tif"]
    job = ["-m", "adraster", "series", *paths, *outputs, "--overwrite"]
    runs = [(timed(*own, "read")[0], *timed(*job)) for _ in range(3)]
    floor, seconds, memory = np.median(runs, axis=0)
    rate = given.dates * given.side**2 / seconds
    print(f"{seconds:.1f} s, {seconds / floor:.1f} times reading once, {memory:.2f} GB")
    print(f"{rate / 1e6:.1f} million pixel-dates a second")
    try:
        print(f"{rate / cold_rate(paths):.0f} times COLD's speed")
    except ImportError:
        print("COLD was not timed: install pyxccd.")


if __name__ == "__main__":
    main()
