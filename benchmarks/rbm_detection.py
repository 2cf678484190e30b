"""What training gives the RBM, and where it leads tile-rx: areas under the ROC curve.

The first three scenes are drawn here. With --data, a folder whose cubes/*/ hold image.tif and
truth.tif and whose labelled/*/ hold before.tif and after.tif, real images are measured too.
"""

import argparse
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import rasterio
import xarray as xr
from scipy.ndimage import gaussian_filter
from scipy.stats import rankdata

import adraster
from adraster.detectors import tile_detectors

SIDE = 480
Rng = np.random.Generator


@dataclass(frozen=True)
class Case:
    image: np.ndarray
    truth: np.ndarray
    tile_size: int = 8
    dissimilar: np.ndarray | None = None


def grain(rng: Rng, sigma: float, bands: int = 3) -> np.ndarray:
    noise = gaussian_filter(rng.standard_normal((bands, SIDE, SIDE)), (0, sigma, sigma))
    return noise / noise.std()


def waves(shape: tuple[int, ...], angle: float, period: float) -> np.ndarray:
    rows, cols = np.indices(shape)
    return np.sin(2 * np.pi * (rows * np.cos(angle) + cols * np.sin(angle)) / period)


def squares(rng: Rng, count: int, side: int, shape: tuple[int, ...]) -> list[Any]:
    corners = rng.integers(0, np.subtract(shape, side), (count, 2))
    return [np.s_[..., top : top + side, left : left + side] for top, left in corners]


def planted(rng: Rng, ground: np.ndarray, odd: np.ndarray, count: int, side: int) -> Case:
    truth = np.zeros((SIDE, SIDE), bool)
    for square in squares(rng, count, side, truth.shape):
        truth[square] = True
    return Case(np.where(truth, odd, ground), truth)


def halves(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where(np.arange(SIDE) < SIDE // 2, first, second)


def plaid(rng: Rng) -> Case:
    """Fields ploughed one way or the other, and patches ploughed both ways."""
    one, other = (waves((SIDE, SIDE), angle, 5) for angle in (0, np.pi / 2))
    case = planted(rng, halves(one, other), (one + other) / 2**0.5, 6, 24)
    return replace(case, image=case.image + 0.2 * grain(rng, 0))


def between(rng: Rng) -> Case:
    """Dark smooth ground, bright rough ground, and patches halfway between them."""
    dark, bright = 0.5 * grain(rng, 1) - 3, grain(rng, 0) + 3
    return planted(rng, halves(dark, bright), (dark + bright) / 2, 6, 24)


def common(rng: Rng) -> Case:
    """Faint furrows on a fifth of the scene, too common to be odd, and an example of them."""
    furrows = 0.7 * waves((SIDE, SIDE), 0.5, 5)
    ground = grain(rng, 0.7)
    case = planted(rng, ground, ground + furrows, 14, 60)
    return replace(case, dissimilar=(grain(rng, 0.7) + furrows)[:, :64, :64])


def striped(rng: Rng, image: np.ndarray) -> Case:
    """Squares of a real image whose own pixels are sorted into stripes."""
    image, truth = image.copy(), np.zeros(image.shape[1:], bool)
    for square in squares(rng, truth.size // 12_000, 16, truth.shape):
        pixels = image[square].reshape(len(image), -1)
        places = waves((16, 16), rng.uniform(0, np.pi), rng.uniform(3, 6)).argsort(axis=None)
        pixels[:, places] = pixels[:, pixels.sum(axis=0).argsort()]
        image[square], truth[square] = pixels.reshape(-1, 16, 16), True
    return Case(image, truth)


def read(path: Path) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as file:
        return file.read()


def cases(data: Path | None, rng: Rng) -> Iterator[tuple[str, Case]]:
    yield from ((make.__name__, make(rng)) for make in (plaid, between, common))
    for folder in sorted(data.glob("cubes/*")) if data else ():
        yield folder.name, Case(read(folder / "image.tif"), read(folder / "truth.tif")[0] == 1, 3)
    for path in sorted(data.glob("labelled/*/after.tif")) if data else ():
        yield f"stripes in {path.parent.name}", striped(rng, read(path))


def area(case: Case, seed: int, untrained: bool = False, **given: Any) -> float:
    with patch.object(tile_detectors, "_UPDATES", 0) if untrained else nullcontext():
        layer = adraster.tiles(
            labelled(case.image), tile_size=case.tile_size, seed=seed, raw=True, **given
        )
    scores = layer.values
    ranks = rankdata(scores)[case.truth.ravel()]
    return (ranks.mean() - (len(ranks) + 1) / 2) / (scores.size - len(ranks))


def labelled(image: np.ndarray) -> xr.DataArray:
    return xr.DataArray(image, dims=("band", "y", "x"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    args = parser.parse_args()
    variants: dict[str, dict[str, Any]] = {
        "rx": {"method": "rx"},
        "tile-rx": {"method": "tile-rx"},
        "untrained": {"untrained": True},
        "rbm": {},
        "persistent": {"training": "persistent"},
        "plain": {"training": "plain"},
        "binary": {"visible": "binary"},
    }
    rows: dict[str, list[list[float]]] = {}
    for seed in args.seeds:
        for name, case in cases(args.data, np.random.default_rng(seed)):
            row = [area(case, seed, **given) for given in variants.values()]
            rows.setdefault(name, []).append(row)
            if case.dissimilar is not None:
                told = {"dissimilar": labelled(case.dissimilar)}
                row = [area(case, seed, untrained, **told) for untrained in (True, False)]
                rows.setdefault(f"{name}, --dissimilar", []).append([np.nan, np.nan, *row])
    print(" " * 26, *(f"{name:>10}" for name in variants))
    for name, values in rows.items():
        print(f"{name:26}", *(f"{mean:10.3f}" for mean in np.mean(values, axis=0)))


if __name__ == "__main__":
    main()
