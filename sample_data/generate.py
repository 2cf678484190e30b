"""Make the sample pair: an invented river valley in spring and late summer, and its truth.

    python sample_data/generate.py [FOLDER]

Every land cover turns with the season in its own way, and the later image has another sun and a
bent sensor response, so no linear map takes one date to the other. Seven places really change.
"""

import sys
from pathlib import Path

import numpy as np
import rasterio
from scipy.ndimage import distance_transform_edt, gaussian_filter
from scipy.spatial import KDTree

SIDE = 384
BANDS = ("blue", "green", "red", "nir")
PROFILE = {
    "driver": "GTiff",
    "height": SIDE,
    "width": SIDE,
    "crs": "EPSG:32633",
    "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 5_200_000),
    "compress": "deflate",
    "predictor": 2,
}
# Reflectance times 10,000, in spring and in late summer.
COVERS = {
    "water": ((520, 600, 420, 260), (480, 640, 400, 300)),
    "forest": ((330, 560, 400, 2500), (260, 450, 270, 3500)),
    "meadow": ((450, 850, 600, 3600), (620, 950, 950, 2700)),
    "wheat": ((380, 760, 460, 4200), (950, 1350, 1750, 2800)),
    "maize": ((900, 1150, 1400, 2000), (360, 700, 420, 4400)),
    "built": ((1350, 1450, 1600, 1900), (1380, 1480, 1640, 1950)),
    "tiles": ((800, 950, 1650, 2100), (820, 970, 1700, 2150)),
}
WATER, FOREST, MEADOW, WHEAT, MAIZE, BUILT, TILES = range(len(COVERS))
# The cover that is lost, the one that replaces it, and the rows and columns of the place.
CHANGES = (
    (FOREST, WHEAT, 6, 8),
    (MAIZE, WATER, 5, 5),
    (MEADOW, BUILT, 4, 6),
    (WHEAT, WATER, 4, 4),
    (WATER, BUILT, 2, 5),
    (FOREST, TILES, 3, 3),
    (MAIZE, BUILT, 3, 3),
)


def terrain(rng: np.random.Generator, scale: float) -> np.ndarray:
    field = gaussian_filter(rng.standard_normal((SIDE, SIDE)), scale)
    return (field - field.mean()) / field.std()


def land_cover(rng: np.random.Generator, height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's cover, and the vigour of the parcel that it lies in."""
    rows, cols = np.indices((SIDE, SIDE))
    turned = np.column_stack([(rows + 0.3 * cols).ravel(), 1.6 * (cols - 0.3 * rows).ravel()])
    seeds = turned[rng.choice(len(turned), 420)]
    parcel = KDTree(seeds).query(turned, p=np.inf)[1].reshape(SIDE, SIDE)
    cover = rng.choice([MEADOW, WHEAT, MAIZE], len(seeds))[parcel]
    vigour = rng.standard_normal(len(seeds))[parcel]
    wooded = height + 0.2 * terrain(rng, 4) > 0.55
    cover[wooded], vigour[wooded] = FOREST, 1.5 * terrain(rng, 1)[wooded]

    town = np.hypot(rows - 250, cols - 130) + 9 * terrain(rng, 7) < 42
    houses = np.kron(rng.choice([BUILT, TILES, MEADOW], (SIDE // 2,) * 2), np.ones((2, 2), int))
    cover[town] = np.where((rows % 14 == 0) | (cols % 11 == 0), BUILT, houses)[town]
    from_river = np.abs(cols - 215 - 45 * np.sin(rows / 52) - 14 * np.sin(rows / 19))
    lake = np.hypot(rows - 85, (cols - 265) / 1.5) + 4 * terrain(rng, 8) < 24
    cover[from_river < 13] = MEADOW
    cover[(from_river < 5) | lake] = WATER
    cover[np.abs(rows - 285 + 0.25 * cols) < 0.8] = BUILT
    return cover, vigour


def changed(rng: np.random.Generator, cover: np.ndarray, valid: np.ndarray) -> np.ndarray:
    later = cover.copy()
    for lost, gained, rows, cols in CHANGES:
        room = distance_transform_edt(np.pad((cover == lost) & (later == cover) & valid, 1))
        top, left = rng.choice(np.argwhere(room > np.hypot(rows, cols) / 2)) - (rows / 2, cols / 2)
        later[int(top) : int(top) + rows, int(left) : int(left) + cols] = gained
    return later


def image(
    rng: np.random.Generator, cover: np.ndarray, vigour: np.ndarray, light: np.ndarray, date: int
) -> np.ndarray:
    spectra = np.array([seasons[date] for seasons in COVERS.values()], float)
    lushness = np.array([-0.04, -0.02, -0.07, 0.07])[:, None, None]
    bands = np.moveaxis(spectra[cover], -1, 0)
    bands *= np.where(cover == WATER, 1, light * (1 + lushness * (vigour + 0.4 * terrain(rng, 3))))
    bands = gaussian_filter(bands, (0, 0.55, 0.55))
    if date:
        bands = 150 + 2800 * (bands / 3000) ** 0.85
    return bands + rng.normal(0, 14, bands.shape)


def main(folder: Path) -> None:
    rng = np.random.default_rng(7)
    height = terrain(rng, 26)
    cover, vigour = land_cover(rng, height)
    rows, cols = np.indices(cover.shape)
    in_swath = cols < SIDE - 6 - 0.12 * rows
    later = changed(rng, cover, in_swath)
    south, east = np.gradient(height + 0.08 * terrain(rng, 5))
    dates = {
        "before": image(rng, cover, vigour, 1 - 1.6 * south - 0.8 * east, 0),
        "after": image(rng, later, vigour, 1 - 1.1 * south - 0.9 * east, 1) * in_swath,
    }
    for name, bands in dates.items():
        path = folder / f"{name}.tif"
        with rasterio.open(path, "w", count=4, dtype="uint16", nodata=0, **PROFILE) as file:
            file.write(bands.round().astype("uint16"))
            file.descriptions = BANDS
    path = folder / "truth.tif"
    with rasterio.open(path, "w", count=1, dtype="uint8", nodata=255, **PROFILE) as file:
        file.write(np.where(in_swath, later != cover, 255).astype("uint8"), 1)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
