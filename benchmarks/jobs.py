"""Whole jobs as whole processes, fit included, beside the floor and Orfeo ToolBox (POSIX only).

    python benchmarks/jobs.py PAIR_FOLDER                  # every job
    python benchmarks/jobs.py PAIR_FOLDER svm tiles        # some of them
    python benchmarks/jobs.py PAIR_FOLDER svm --workers 1 2

With --workers, each job also runs on a local cluster of that many one-thread worker processes.
"""

import argparse
import csv
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil

_CHANGE = "{python} -m adraster change {before} {after} -o out.tif --overwrite"
_TILES = "{python} -m adraster tiles {before} -o out.tif --overwrite"
_XARRAY = (
    "import sys, adraster;"
    "print(adraster.change(*map(adraster.open_image, sys.argv[1:])).max().values)"
)
_GAUSSIAN = ("chronochrome", "covariance-equalization", "hyperbolic", "ec-hyperbolic")
JOBS = {
    "floor": "{python} {here}/floor.py {before} {after} floor.tif",
    "imports": "{python} -c 'import rasterio, xarray, dask.array, numba'",
    "help": "{python} -m adraster --help",
    "orfeo": "otbcli_MultivariateAlterationDetector -in1 {before} -in2 {after} -out mad.tif float",
    "svm": _CHANGE,
    **{name: f"{_CHANGE} --method {name}" for name in (*_GAUSSIAN, "svm-weighted")},
    "unaligned": f"{_CHANGE} --shift 0",
    "regions": f"{_CHANGE} --flags flags.tif --regions regions.gpkg",
    "threshold": f"{_CHANGE} --flags flags.tif --regions regions.gpkg --false-alarm-rate 0.05",
    "examples": f"{_CHANGE} --examples marks.gpkg",
    "report": f"{_CHANGE} --report report.html",
    "save-model": f"{_CHANGE} --save-model model.adraster",
    "model": f"{_CHANGE} --model model.adraster",
    "mask": f"{_CHANGE} --mask classes.tif --mask-values 3",
    "regrid": _CHANGE.replace("{after}", "moved.vrt"),
    "batch-of-4": "{python} -m adraster batch jobs.csv",
    "compare": "{python} -m adraster compare {before} {after} -o compare.html --overwrite",
    "xarray": f"{{python}} -c '{_XARRAY}' {{before}} {{after}}",
    "tiles": _TILES,
    **{name: f"{_TILES} --method {name}" for name in ("rx", "tile-rx")},
}


def prepare(before: Path, after: Path, folder: Path) -> None:
    """A coarse mask, the later image half a pixel off its grid, marks, and a table of jobs."""
    import pyogrio.raw
    import shapely

    with rasterio.open(before) as image:
        a, b, c, d, e, f = image.transform[:6]
        classes = (np.indices((image.height // 2, image.width // 2)) // 40).sum(axis=0) % 8
        coarse = {"crs": image.crs, "transform": rasterio.Affine(2 * a, 2 * b, c, 2 * d, 2 * e, f)}
    size = {"height": len(classes), "width": classes.shape[1], "count": 1, "dtype": "uint8"}
    with rasterio.open(folder / "classes.tif", "w", compress="deflate", **size, **coarse) as mask:
        mask.write(classes.astype("uint8"), 1)
    rasterio.shutil.copy(after, folder / "moved.vrt", driver="VRT")
    with rasterio.open(folder / "moved.vrt", "r+") as moved:
        moved.transform = rasterio.Affine(a, b, c + a / 2, d, e, f + e / 2)
    corners = np.random.default_rng(0).random((2, 20)) * [[size["width"]], [size["height"]]] * 2
    points = shapely.to_wkb(shapely.points(c + a * corners[0], f + e * corners[1]))
    place = {"geometry_type": "Point", "crs": coarse["crs"] and coarse["crs"].to_wkt()}
    pyogrio.raw.write(folder / "marks.gpkg", points, [np.arange(20) % 2], ["verdict"], **place)
    with (folder / "jobs.csv").open("w", newline="") as table:
        rows = [(before, after, f"batch/{job}.tif") for job in range(4)]
        csv.writer(table).writerows([("before", "after", "output"), *rows])


def measure(words: list[str], folder: str, repeats: int) -> tuple[float, float]:
    """The shortest time in seconds, and that run's peak memory in GB."""
    runs = []
    for _ in range(repeats):
        shutil.rmtree(Path(folder, "batch"), ignore_errors=True)  # or its jobs are skipped
        start = time.perf_counter()
        process = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            sys.exit(f"failed: {shlex.join(words)}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        runs.append((time.perf_counter() - start, peak / 1e9))
    return min(runs)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pair", type=Path, help="a folder with before.tif and after.tif")
    parser.add_argument("jobs", nargs="*", help=", ".join(JOBS))
    parser.add_argument("--suffix", default=".tif", help="of the two images")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--workers", type=int, nargs="+", default=[])
    arguments = parser.parse_args()
    paths = {date: arguments.pair / (date + arguments.suffix) for date in ("before", "after")}
    paths |= {"python": Path(sys.executable), "here": Path(__file__).parent}
    quoted = {name: shlex.quote(str(path.absolute())) for name, path in paths.items()}
    names = dict.fromkeys(["floor", *(arguments.jobs or JOBS)])
    commands = {name: shlex.split(JOBS[name].format(**quoted)) for name in names}

    print("| Job | Seconds | Times the floor | Peak GB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as elsewhere:  # so that this process stays small
            dates = (paths[date].absolute() for date in ("before", "after"))
            elsewhere.submit(prepare, *dates, Path(folder)).result()
        seconds: dict[str, float] = {}

        def report(name: str, words: list[str]) -> None:
            seconds[name], peak = measure(words, folder, arguments.repeats)
            ratio = seconds[name] / seconds["floor"]
            print(f"| {name} | {seconds[name]:.2f} | {ratio:.1f} | {peak:.2f} |", flush=True)

        for name, words in commands.items():
            if shutil.which(words[0]):
                report(name, words)
        for count in arguments.workers:
            from distributed import LocalCluster

            with LocalCluster(
                n_workers=count, threads_per_worker=1, dashboard_address="127.0.0.1:0"
            ) as cluster:
                for name, words in commands.items():
                    if "--overwrite" in words:
                        on_cluster = [*words, "--scheduler", cluster.scheduler_address]
                        report(f"{name}, {count} workers", on_cluster)
    # Last, since a child's peak memory starts from what this process has loaded.
    from timing import describe_machine

    print(describe_machine())


if __name__ == "__main__":
    main()
