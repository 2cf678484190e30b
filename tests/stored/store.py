"""Store models and their layers with a released adraster, for later releases to reproduce.

    python tests/stored/store.py FOLDER

Run it with that release installed. The inputs are drawn once and kept, so that no change to numpy's
random numbers or to the sample data can move them.
"""

import json
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
from scipy.ndimage import gaussian_filter

INPUTS = Path(__file__).parent / "inputs"
SHAPE = 72, 88

# The inputs, then the options. A word that names an input becomes its path.
JOBS = {
    "svm": "change before after",
    "svm-per-pixel": "change before after --context 0",
    "svm-narrow": "change before after --context 1 --trim 0",
    "svm-many-bands": "change many-before many-after",
    "svm-unequal-bands": "change before after --bands 2 --after-bands 1-3",
    "svm-shift": "change before moved --shift 2",
    "svm-normal": "change before after --normal normal",
    "svm-weighted": "change before after --method svm-weighted --bands 1,4",
    "svm-equal": "change before after --method svm-equal --bands 1,4 --context 0",
    "svm-least-squares": "change before after --method svm-least-squares --bands 4",
    "chronochrome-wide": "change before moved --method chronochrome --shift 1 --context 30",
    "chronochrome-reverse": "change before after --method chronochrome-reverse --context 0",
    "equalization": "change many-before many-after --method covariance-equalization",
    "unrotated": "change before after --method covariance-equalization-unrotated",
    "hyperbolic": "change before after --method hyperbolic --context 5",
    "ec-hyperbolic": "change before after --method ec-hyperbolic",
    "rbm": "tiles after",
    "rbm-many-bands": "tiles many-after --tile-size 3",
    "rbm-dissimilar": "tiles after --dissimilar stripes --tile-size 5",
    "rbm-normal": "tiles after --normal normal --tile-size 4 --gibbs-cycles 2",
    "rbm-binary": "tiles after --visible binary --training plain --bands 1,2 --tile-size 6",
    "tile-rx": "tiles after --method tile-rx --tile-size 12 --bands 4",
    "rx": "tiles many-after --method rx",
}


def write(name, image, **profile):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 52e5)}
    count, height, width = image.shape
    with rasterio.open(
        INPUTS / f"{name}.tif", "w", "GTiff", width, height, count, dtype=image.dtype,
        compress="deflate", predictor=2, **place, **profile,
    ) as file:  # fmt: skip
        file.write(image)
        if image.dtype == "uint16":
            file.scales, file.offsets = [1e-4] * count, [-0.1] * count


def draw_inputs():
    rng = np.random.default_rng(0)
    ground = gaussian_filter(rng.standard_normal((12, *SHAPE)), (0, 1.2, 1.2))
    ground /= ground.std()
    ground[:, 50:66, 4:24] = 0.3 + 0.01 * ground[:, 50:66, 4:24]  # flat
    later = ground.copy()
    later[:, 10:24, 50:70] += rng.normal(0, 0.7, (12, 1, 1))  # a field
    later[:, 40:43, 30:33] = 3 * ground[:, 5:8, 5:8]  # a spot
    later[:, 52:62, 60:72] *= 1 + 0.8 * (-1) ** np.arange(12)  # a texture
    rows, cols = np.indices(SHAPE)
    holes = (rows + cols < 14) | (abs(rows - 34) < 3) & (cols > 70) | (cols > 84)
    holes |= (rng.random(SHAPE) < 0.3) & (rows < 12) & (abs(cols - 32) < 8)

    def image(ground, mix, noise, top):
        values = np.tensordot(mix, ground, 1) / np.sqrt(mix.shape[1])
        return np.clip(top * (0.3 + 0.05 * rng.normal(values, noise) + 0.004 * values**2), 1, top)

    for prefix, bands, depth, dtype, top in (
        ("", 4, 4, "uint16", 9999),
        ("many-", 28, 12, "u1", 255),
    ):
        mix = rng.standard_normal((bands, depth))
        noise = 0.05 * rng.standard_t(4, SHAPE) ** 2 + 0.05
        before = image(ground[:depth], mix, noise, top).astype(dtype)
        after = image(later[:depth], mix + rng.normal(0, 0.2, mix.shape), noise, top).astype(dtype)
        write(f"{prefix}before", before, nodata=0)
        write(f"{prefix}after", after * ~holes, nodata=0)
        if not prefix:
            moved = np.where(rows < 44, np.roll(after, (1, -1), (1, 2)), np.roll(after, 1, 2))
            write("moved", moved * ~holes, nodata=0)
            write("stripes", (after + 600 * (cols % 3 == 0)).astype(dtype)[:, 20:44, 20:44])
    write("normal", ((rows > 26) | (cols < 46)).astype("uint8")[None])


def store(folder):
    folder.mkdir(exist_ok=True)
    records = {}
    for name, job in JOBS.items():
        command, *words = job.split()
        paths = [path if (path := INPUTS / f"{word}.tif").exists() else word for word in words]
        with tempfile.TemporaryDirectory() as scratch:
            regions = Path(scratch, "regions.gpkg")
            outputs = "-o", folder / f"{name}.tif", "--save-model", folder / f"{name}.adraster"
            outputs += "--regions", regions, "--overwrite"
            # Relative, since a layer records the names of its inputs.
            inputs = [path.name if isinstance(path, Path) else path for path in paths]
            line = [sys.executable, "-m", "adraster", command, *inputs, *outputs]
            subprocess.run(line, cwd=INPUTS, check=True)
            _, _, _, (pixels, bands) = pyogrio.raw.read(regions, columns=["pixels", "bands"])
        options = dict(pairwise(words))
        records[name] = {
            "command": command,
            "inputs": inputs[: 2 if command == "change" else 1],
            "bands": options.get("--bands"),
            "after_bands": options.get("--after-bands"),
            "regions": [f"{count}: {text}" for count, text in zip(pixels, bands, strict=True)],
        }
    (folder / "jobs.json").write_text(json.dumps(records, indent=1) + "\n")


if __name__ == "__main__":
    if not any(INPUTS.glob("*.tif")):
        draw_inputs()
    store(Path(sys.argv[1]).absolute())
