"""The pixels that a model is fitted and calibrated on.

The sample depends on the seed and on pixel positions, never on chunks, file layout or workers.
It is all of a small scene. Of a large one it is windows spread over a lattice, each with a margin
for the neighbourhoods that scoring needs, stacked one below the other into a single tall image.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from adraster.errors import AdrasterError
from adraster.pipeline.progress import SAMPLING, Progress
from adraster.pipeline.windows import Windows
from adraster.pipeline.workers.base import Workers
from adraster.raster.chunks import bytes_per_pixel
from adraster.raster.grid import Box
from adraster.raster.patch import Patch
from adraster.raster.scene import Scene
from adraster.scoring.sample import MIN_PIXELS, Sample

_WHOLE_PIXELS = 1_500_000
_MAX_PIXELS = 4_000_000
_MAX_BYTES = 192 << 20
_WINDOWS = 128
_CORE, _WIDE_CORE, _LARGEST_CORE = 64, 112, 256


def ordinary_area(scene: Scene) -> str:
    """The attached area that scores are relative to, or "" for the whole scene."""
    return "normal" if "normal" in scene.areas else ""


def draw_sample(
    scene: Scene, halo: int, seed: int, workers: Workers, progress: Progress, focus: str = ""
) -> Sample:
    """Sample the scene, or the attached area named `focus`, with margins of `halo` pixels."""
    if scene.grid.size <= min(_room(scene), _WHOLE_PIXELS):
        sample = _whole(scene, workers, progress, focus)
    else:
        sample = _windows(scene, halo, seed, workers, progress, focus)
    if (count := np.count_nonzero(sample.reference)) < MIN_PIXELS:
        where = f"in the --{focus} area" if focus else "to fit on"
        cloudy = any(image.masking for image in scene.images)
        remedy = (
            "clouds were masked, so take a clearer date, or --mask-classes none"
            if cloudy
            else "check nodata, masks and bounds, or give more ground"
        )
        raise AdrasterError(
            f"Found {count or 'no'} valid pixels {where}, and at least {MIN_PIXELS} are needed; "
            f"{remedy}."
        )
    return sample


def sample_marks(
    scene: Scene, halo: int, seed: int, workers: Workers, progress: Progress
) -> Sample:
    """Windows on the area "marked", however little of it there is."""
    return _windows(scene, halo, seed, workers, progress, "marked")


def _whole(scene: Scene, workers: Workers, progress: Progress, focus: str) -> Sample:
    progress(SAMPLING, 0)
    (patch,) = workers.map([scene.map(_keep, scene.grid.box)])
    return _sample([patch], np.ones(scene.grid.shape, bool), focus, whole=True)


def _windows(
    scene: Scene, halo: int, seed: int, workers: Workers, progress: Progress, focus: str
) -> Sample:
    # A window's cost is decoding its tile, and more ground makes the fit depend less on the seed.
    roomy = _WINDOWS * (_WIDE_CORE + 2 * halo) ** 2 <= min(_room(scene), scene.grid.size // 4)
    core = _WIDE_CORE if roomy and not focus else _CORE
    wanted = max(4, min(_WINDOWS, _room(scene) // (core + 2 * halo) ** 2))
    patches = Windows(core, halo, wanted, focus).visit(
        scene, np.random.default_rng(seed), workers, partial(progress, SAMPLING), _keep
    )
    if not patches:
        return _sample([scene.read(Box(0, 0, 1, 1))], np.zeros((1, 1), bool), focus, whole=False)
    return _sample(patches, np.pad(np.ones((core, core), bool), halo), focus, whole=False)


def _room(scene: Scene) -> int:
    """How many pixels a sample may hold."""
    return min(_MAX_PIXELS, _MAX_BYTES // bytes_per_pixel(scene.images))


def calibration_windows(scene: Scene, sample: Sample, halo: int) -> Windows | None:
    """Where to measure the scale, unless the sample is much of the ground already.

    High scores come in clumps, of which a sample that fits in memory meets too few. These windows
    are larger, and only their scores are kept. Many bands make them fewer, since a window's main
    cost is decoding the tile that it lies in.
    """
    if sample.whole:
        return None
    focus = ordinary_area(scene)
    ground = scene.coverage(focus, _CORE).sum() * _CORE**2 if focus else scene.grid.size
    if ground <= 2 * _WINDOWS * _CORE**2:
        return None
    wanted = max(4, min(_WINDOWS, _room(scene) // (2 * _CORE**2)))
    pixels = max(ground / 4, min(ground / 2, _MAX_PIXELS))
    return Windows(min(_LARGEST_CORE, math.isqrt(int(pixels / wanted))), halo, wanted, focus)


def _keep(patch: Patch, *_: Any) -> Patch:
    return patch


def _sample(patches: list[Patch], core: np.ndarray, focus: str, whole: bool) -> Sample:
    def stacked(parts: list[np.ndarray]) -> np.ndarray:
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-2)

    images = tuple(stacked(list(parts)) for parts in zip(*(p.images for p in patches), strict=True))
    valid = stacked([patch.valid for patch in patches])
    areas = {name: stacked([patch.areas[name] for patch in patches]) for name in patches[0].areas}
    core = valid & stacked([core] * len(patches))
    return Sample(images, valid, core, core & areas[focus] if focus else core, areas, whole)
