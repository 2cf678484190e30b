"""What an analyst receives: the map of flags and the ranked list, beside a ten-line script.

Every folder holds before.tif, after.tif and truth.tif (1 changed, 0 unchanged, else unlabelled).
Folders with the same parent are one kind of pair, and the figures are means of the kinds' means.

  AUC     of the scores
  Map     F1 of the flags
  Sites   the share of the first ten regions, or of as many as there are sites, that each lie a
          quarter or more on a labelled site that no earlier region took
  Quiet   the share flagged on pairs without any labelled change
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.features import rasterize
from scipy import ndimage

import adraster
from adraster.detectors.gaussian import GaussianDetector

# Scores, and the rank of the region that each pixel lies in, or 0.
Result = tuple[np.ndarray, np.ndarray]
CORNERS = np.ones((3, 3))


def band(path: Path) -> np.ndarray:
    return adraster.open_image(path, nodata=np.nan).values


def product(folder: Path, **options: Any) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        pair = (folder / f"{date}.tif" for date in ("before", "after"))
        scores = adraster.change(*pair, Path(scratch, "scores.tif"), **options).load()
    table = adraster.find_places(scores).table
    table = table[table.status != "mark"]
    shapes = zip(table.geometry, table["rank"], strict=True)
    ranks = rasterize(shapes, scores.shape, transform=scores.rio.transform(), dtype="int32")
    return scores.values, ranks


def script(folder: Path) -> Result:
    """The MAD chi-square, a blur, Otsu's threshold, and regions by their summed score."""
    images = [adraster.open_image(folder / f"{date}.tif").values for date in ("before", "after")]
    valid = np.isfinite(np.concatenate(images)).all(axis=0)
    pixels, distance = [image[:, valid] for image in images], np.zeros(valid.shape)
    distance[valid] = GaussianDetector("covariance-equalization").fit(*pixels).score(*pixels) ** 0.5
    scores = ndimage.gaussian_filter(distance, 2)
    ordered = np.sort(scores[valid]).clip(max=np.quantile(scores, 0.999))
    below = np.arange(1, len(ordered))
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * below[::-1])
    labels, count = ndimage.label(valid & (scores > ordered[between.argmax()]), CORNERS)
    masses = ndimage.sum(scores, labels, np.arange(1, count + 1))
    return scores, np.append(0, 1 + (-masses).argsort().argsort())[labels]


def hits(ranks: np.ndarray, sites: np.ndarray, labelled: np.ndarray) -> Iterator[bool]:
    """For each region on labelled ground, in order, whether it is a new site."""
    taken = [0]
    for rank in range(1, ranks.max() + 1):
        if (under := sites[(ranks == rank) & (labelled | (sites > 0))]).size:
            fresh = under[~np.isin(under, taken)]
            yield (hit := bool(fresh.size) and np.mean(under > 0) >= 0.25)
            taken += [np.bincount(fresh).argmax()] if hit else []


def figures(result: Result, truth: np.ndarray) -> dict[str, float]:
    (scores, ranks), changed, labelled = result, truth == 1, (truth == 0) | (truth == 1)
    flagged = (ranks > 0) & labelled
    if not changed.any():
        return {"Quiet": flagged.sum() / labelled.sum()}
    sites, _ = ndimage.label(ndimage.binary_dilation(changed, CORNERS, 2), CORNERS)
    sizes = np.bincount(sites[changed])
    wanted = np.clip(np.count_nonzero(sizes >= max(4, sizes.max() / 200)), 1, 10)
    first = zip(range(wanted), hits(ranks, sites, labelled), strict=False)
    return {
        "AUC": adraster.roc_curve(np.nan_to_num(scores), truth).auc,
        "Map": 2 * (flagged & changed).sum() / (flagged.sum() + changed.sum()),
        "Sites": sum(hit for _, hit in first) / wanted,
    }


def kind_means(rows: dict[Path, dict[str, float]], name: str) -> dict[str, float]:
    kinds = defaultdict(list)
    for folder, row in rows.items():
        kinds[folder.parent.name] += [row[name]] if name in row else []
    return {kind: float(np.mean(values)) for kind, values in kinds.items() if values}


RECIPES: dict[str, Callable[[Path], Result]] = {
    "svm": product,
    "script": script,
    **{
        method: partial(product, method=method)
        for method in ("chronochrome", "covariance-equalization", "hyperbolic", "ec-hyperbolic")
    },
    "svm --trim 0": partial(product, trim=0),
    "svm --context 0": partial(product, context=0),
    "svm --shift 0": partial(product, shift=0),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pairs", nargs="+", type=Path)
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    arguments, names = parser.parse_args(), ("AUC", "Map", "Sites", "Quiet")
    print(f"| Recipe | {' | '.join(names)} | Map by kind |\n{'|---' * 6}|")
    for recipe in arguments.recipes:
        rows = {
            folder: figures(RECIPES[recipe](folder), band(folder / "truth.tif")[0])
            for folder in arguments.pairs
        }
        means = " | ".join(
            f"{np.mean([*kind_means(rows, n).values()] or np.nan):.3f}" for n in names
        )
        by_kind = (f"{kind} {mean:.2f}" for kind, mean in kind_means(rows, "Map").items())
        print(f"| {recipe} | {means} | {', '.join(by_kind)} |", flush=True)


if __name__ == "__main__":
    main()
