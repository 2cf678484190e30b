"""What each method's scores find on labelled pairs, small changes above all.

Every folder holds before.tif, after.tif and truth.tif (1 changed, 0 unchanged, else unlabelled).

  auc       area under the ROC curve of the labelled changes
  labelled  share of labelled changes found when 1% of unchanged pixels are flagged
  planted   share of planted pixels found when 0.1% of unchanged pixels, and at most 2% of decoys,
            are flagged. A plant is a square of 1 to 3 pixels copied within one date, the earlier
            or the later by turns; a decoy is copied within both, so it has edges but no change.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy import ndimage, stats

import adraster

PUBLISHED = {"trim": 0, "context": 0, "raw": True}
GAUSSIAN = ("chronochrome", "covariance-equalization", "hyperbolic", "ec-hyperbolic")
SETTINGS: dict[str, dict[str, Any]] = {
    "svm (the default)": {},
    **{name: {"method": name} for name in (*GAUSSIAN, "svm-weighted")},
    **{
        f"{name}, as published": {"method": name} | PUBLISHED
        for name in (*GAUSSIAN, "svm-weighted")
    },
    "svm, later image moved": {"move": 1},
    "svm --shift 0, later image moved": {"move": 1, "shift": 0},
}
SPACING = 27


def with_plants(
    images: list[np.ndarray], unchanged: np.ndarray, seed: int
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The altered pair, the plants and the decoys, on a jittered lattice of unchanged ground."""
    rng, altered = np.random.default_rng(seed), [image.copy() for image in images]
    free = ndimage.binary_erosion(unchanged, np.ones((3, 3)), origin=-1)
    donors = np.argwhere(free)
    cells = (donors // SPACING) @ (free.shape[1], 1)
    shuffled = rng.permutation(len(donors))
    sites = donors[shuffled[np.unique(cells[shuffled], return_index=True)[1]]]
    plants, decoys = np.zeros_like(free), np.zeros_like(free)
    for turn, site in enumerate(sites):
        side = rng.integers(1, 4)
        to, source = (np.s_[..., r : r + side, c : c + side] for r, c in (site, rng.choice(donors)))
        dates = ([0], [0, 1], [1], [0, 1])[turn % 4]
        for date in dates:
            altered[date][to] = images[date][source]
        (plants if len(dates) == 1 else decoys)[to] = True
    return altered, plants, decoys & ~plants


def scores(images: list[np.ndarray], move: int = 0, **options: Any) -> np.ndarray:
    later = np.pad(images[1], [(0, 0), (0, 0), (move, 0)], "edge")[..., : images[1].shape[-1]]
    pair = (xr.DataArray(image, dims=("band", "y", "x")) for image in (images[0], later))
    return np.nan_to_num(adraster.change(*pair, **options).values)


def figures(folder: Path, seeds: int, options: dict[str, Any]) -> tuple[float, float, float]:
    *images, (truth,) = (
        adraster.open_image(folder / f"{name}.tif", nodata=np.nan).values
        for name in ("before", "after", "truth")
    )
    real = scores(images, **options)
    changed, unchanged = real[truth == 1], real[truth == 0]
    auc = stats.mannwhitneyu(changed, unchanged).statistic / changed.size / unchanged.size
    planted = []
    for seed in range(seeds):
        altered, plants, decoys = with_plants(images, truth == 0, seed)
        result = scores(altered, **options)
        quiet = (truth == 0) & ~ndimage.binary_dilation(plants, iterations=2)
        bar = max(np.quantile(result[quiet], 0.999), np.quantile(result[decoys], 0.98))
        planted.append(np.mean(result[plants] > bar))
    return auc, np.mean(changed > np.quantile(unchanged, 0.99)), np.mean(planted)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pairs", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=2, help="sets of plants to average over")
    arguments = parser.parse_args()
    print("| Setting | auc | labelled | planted | auc of each pair |\n|---|---|---|---|---|")
    for name, options in SETTINGS.items():
        rows = np.array([figures(pair, arguments.seeds, options) for pair in arguments.pairs])
        means = " | ".join(f"{mean:.3f}" for mean in rows.mean(axis=0))
        print(f"| {name} | {means} | {' '.join(f'{a:.2f}' for a in rows[:, 0])} |", flush=True)


if __name__ == "__main__":
    main()
