"""Small scenes and ways to run the product on them, for all tests."""

import subprocess
import sys
from itertools import zip_longest
from pathlib import Path

import numpy as np
import rasterio
import xarray as xr
from scipy.ndimage import gaussian_filter
from scipy.stats import rankdata

from adraster.raster import scene
from adraster.raster.inputs.opening import Reading

SAMPLE = Path(__file__).parent.parent / "sample_data"
BEFORE, AFTER, TRUTH = (SAMPLE / f"{name}.tif" for name in ("before", "after", "truth"))
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 5_200_000)}


def random_pair(seed=0, shape=(96, 120), bands=(3, 3), noise=0.15):
    """Two float32 images (bands, h, w) of the same smooth ground, with nothing changed."""
    rng = np.random.default_rng(seed)
    ground = gaussian_filter(rng.standard_normal((max(bands), *shape)), (0, 1, 1))
    ground /= ground.std()
    mixes = (np.eye(n, len(ground)) + 0.3 * rng.standard_normal((n, len(ground))) for n in bands)
    images = (np.tensordot(mix, ground, 1) for mix in mixes)
    return [(1000 + 100 * rng.normal(image, noise)).astype("float32") for image in images]


def open_scene(sources, bands=(), nodata=(), **options):
    """With each source's bands and nodata, if any."""
    readings = [Reading(*own) for _, *own in zip_longest(sources, bands, nodata)]
    return scene.open_scene(sources, readings, **options)


def labelled(image):
    return xr.DataArray(image, dims=("band", "y", "x"))


def write(path, image, **profile):
    image = image.reshape(-1, *image.shape[-2:])
    count, height, width = image.shape
    layout = {"count": count, "height": height, "width": width, "dtype": image.dtype}
    with rasterio.open(path, "w", **{"driver": "GTiff"} | layout | PLACE | profile) as file:
        file.write(image)
    return path


def write_pair(folder, images, **profile):
    names = ("before.tif", "after.tif")
    return [write(folder / n, image, **profile) for n, image in zip(names, images, strict=True)]


def read(path):
    with rasterio.open(path) as file:
        return file.read().squeeze()


def auc(scores, changed):
    ranks = rankdata(scores).reshape(scores.shape)[changed]
    return (ranks.mean() - (len(ranks) + 1) / 2) / (scores.size - len(ranks))


def command_line(*words):
    return [sys.executable, "-m", "adraster", *map(str, words)]


def run(*words, **how):
    return subprocess.run(command_line(*words), capture_output=True, text=True, timeout=300, **how)
