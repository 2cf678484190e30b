"""What a few marks add, on the pairs and by the figures of places.py.

points  ten "yes" points on labelled changes and ten "no" points on unchanged ground that scores
        high, with the pixels around them left out of the judging
loop    the first ten regions get their verdicts from the labels. Judged are the share of new
        sites among the next ten and the AUC on unmarked ground, without a second round and with
        one. Pairs count only if ten more regions are listed and a site is left to find.
"""

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from places import CORNERS, band, figures, hits, kind_means, product, script
from rasterio.features import shapes
from scipy import ndimage

import adraster


def with_marks(folder: Path, marks: np.ndarray, **options: Any) -> tuple[np.ndarray, np.ndarray]:
    """`marks` is an image with 1 for yes and 2 for no."""
    with rasterio.open(folder / "before.tif") as image:
        found, crs = list(shapes(marks, marks > 0, transform=image.transform)), image.crs
    outlines = shapely.to_wkb([shapely.geometry.shape(shape) for shape, _ in found])
    verdicts = np.array([int(value == 1) for _, value in found])
    with tempfile.TemporaryDirectory() as scratch:
        path, place = Path(scratch, "marks.gpkg"), {"crs": crs.to_wkt() if crs else None}
        pyogrio.raw.write(path, outlines, [verdicts], ["verdict"], geometry_type="Polygon", **place)
        return product(folder, examples=path, **options)


def points(folder: Path, truth: np.ndarray) -> dict[str, float]:
    rng, suspicion = np.random.default_rng(0), script(folder)[0]
    clear = (truth == 0) & ~ndimage.binary_dilation(truth == 1, iterations=3)
    inner = ndimage.binary_erosion(truth == 1)
    areas = inner, clear & (suspicion > np.quantile(suspicion[clear], 0.95))
    marks = np.zeros(truth.shape, np.uint8)
    for value, area in enumerate(areas, 1):
        marks.flat[rng.choice(np.flatnonzero(area), 10)] = value
    unseen = np.where(ndimage.binary_dilation(marks > 0, CORNERS, 3), 255, truth)
    return figures(with_marks(folder, ndimage.maximum_filter(marks, 3)), unseen)


def loop(folder: Path, truth: np.ndarray) -> dict[str, float]:
    sites, _ = ndimage.label(ndimage.binary_dilation(truth == 1, CORNERS, 2), CORNERS)
    started = time.perf_counter()
    first = product(folder, top=60)
    plain, labelled, ranks = time.perf_counter() - started, truth <= 1, first[1]
    marks = np.zeros(truth.shape, np.uint8)
    for rank in range(1, 11):
        if (under := sites[(ranks == rank) & labelled]).size:
            marks[ranks == rank] = 1 if np.mean(under > 0) >= 0.25 else 2
    left = np.where(np.isin(sites, sites[marks == 1]), 0, sites)
    if ranks.max() < 20 or not (left.any() and marks.any()):
        return {}
    started = time.perf_counter()
    second = with_marks(folder, marks, top=70)
    result = {"Time": (time.perf_counter() - started) / plain}
    unseen = np.where(ndimage.binary_dilation(marks > 0, CORNERS, 3), 255, truth)
    for name, (scores, found) in (("without", first), ("with", second)):
        unmarked = np.where(np.isin(found, found[marks > 0]), 0, found)
        result[f"Sites {name}"] = sum(islice(hits(unmarked, left, labelled), 10)) / 10
        result[f"AUC {name}"] = adraster.roc_curve(np.nan_to_num(scores), unseen).auc
    return result


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pairs", nargs="+", type=Path)
    parser.add_argument("--trials", nargs="+", default=["points", "loop"])
    arguments = parser.parse_args()
    truths = {folder: band(folder / "truth.tif")[0] for folder in arguments.pairs}
    for trial in (trial for trial in (points, loop) if trial.__name__ in arguments.trials):
        rows = {
            folder: trial(folder, truth) for folder, truth in truths.items() if (truth == 1).any()
        }
        print(f"{trial.__name__}, {sum(map(bool, rows.values()))} pairs")
        for name in dict.fromkeys(name for row in rows.values() for name in row):
            means = kind_means(rows, name)
            by_kind = ", ".join(f"{kind} {mean:.2f}" for kind, mean in means.items())
            print(f"  {name:14}{np.mean(list(means.values())):.3f}  ({by_kind})", flush=True)


if __name__ == "__main__":
    main()
