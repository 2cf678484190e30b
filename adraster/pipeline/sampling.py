"""The pixels that a model is fitted and calibrated on.

The sample depends on the seed and on pixel positions, never on chunks, file layout or workers.
It is all of a small scene. Of a large one it is windows spread over a lattice, each with a margin
for the neighbourhoods that scoring needs, stacked one below the other into a single tall image.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from adraster.errors import AdrasterError
from adraster.pipeline.progress import SAMPLING, Progress
from adraster.pipeline.workers import Workers
from adraster.raster.grid import Box
from adraster.raster.scene import Patch, Scene

MIN_PIXELS = 64
_WHOLE_PIXELS = 1_500_000
_CORE_PIXELS = 1 << 20
_MAX_PIXELS = 4_000_000
_MAX_BYTES = 192 << 20
_CORE = 48
# A window inside one such square touches one stored tile, whatever the file's layout.
_TILE = 256
_ROUNDS = 8


@dataclass(frozen=True)
class Sample:
    """Images (bands, h, w) and masks (h, w).

    Pixels in `core` are valid and have their whole neighbourhood. Those in `reference` also lie
    on the ground that the scores are relative to: the area in focus, or else the whole scene.
    """

    images: tuple[np.ndarray, ...]
    valid: np.ndarray
    core: np.ndarray
    reference: np.ndarray
    areas: dict[str, np.ndarray]
    whole: bool

    def with_reference(self, reference: np.ndarray) -> "Sample":
        return replace(self, reference=self.reference & reference)


def draw_sample(
    scene: Scene, halo: int, seed: int, workers: Workers, progress: Progress, focus: str = ""
) -> Sample:
    """Sample the scene, or the attached area named `focus`, with margins of `halo` pixels."""
    pixel_bytes = sum(image.count * image.dtype.itemsize for image in scene.images)
    room = min(_MAX_PIXELS, _MAX_BYTES // pixel_bytes)
    if math.prod(scene.grid.shape) <= min(room, _WHOLE_PIXELS):
        sample = _whole(scene, workers, progress, focus)
    else:
        sample = _windows(scene, halo, room, seed, workers, progress, focus)
    if (count := np.count_nonzero(sample.reference)) < MIN_PIXELS:
        where = f"in the --{focus} area" if focus else "to fit on"
        raise AdrasterError(
            f"Found {count or 'no'} valid pixels {where}, and at least {MIN_PIXELS} are needed; "
            "check nodata, masks and bounds, or give more ground."
        )
    return sample


def _whole(scene: Scene, workers: Workers, progress: Progress, focus: str) -> Sample:
    progress(SAMPLING, 0)
    (patch,) = workers.map([scene.map(_keep, scene.grid.box)])
    return _sample([patch], [np.ones(scene.grid.shape, bool)], focus, whole=True)


def _windows(
    scene: Scene, halo: int, room: int, seed: int, workers: Workers, progress: Progress, focus: str
) -> Sample:
    side = _CORE + 2 * halo
    wanted = max(4, min(_CORE_PIXELS // _CORE**2, room // side**2))
    rng = np.random.default_rng(seed)
    if focus:
        rounds = _covering(scene.coverage(focus, _CORE), wanted, rng)
    else:
        rounds = _lattices(scene.grid.shape, halo, wanted, rng)
    kept: list[tuple[float, Patch]] = []
    for corners in rounds:
        boxes = (Box(top, left, top + _CORE, left + _CORE).grown(halo) for top, left in corners)
        patches = workers.map((scene.map(_keep, box) for box in boxes), scene_batch(scene))
        for done, patch in enumerate(patches):
            progress(SAMPLING, done / len(corners))
            ground = patch.valid & patch.areas[focus] if focus else patch.valid
            if ground[halo : halo + _CORE, halo : halo + _CORE].any():
                kept.append((rng.random(), patch))
        # Each round covers the whole scene, so stopping between rounds favours no part of it.
        if len(kept) >= wanted // 2:
            break
    if not kept:
        return _sample([scene.read(Box(0, 0, 1, 1))], [np.zeros((1, 1), bool)], focus, whole=False)
    chosen = [patch for _, patch in sorted(kept, key=lambda entry: entry[0])[:wanted]]
    core = np.pad(np.ones((_CORE, _CORE), bool), halo)
    return _sample(chosen, [core] * len(chosen), focus, whole=False)


def scene_batch(scene: Scene) -> int:
    """How many boxes to compute together: boxes of a dask array share its chunks."""
    return 32 if any(layer.lazy for image in scene.images for layer in image.layers) else 1


def _lattices(
    shape: tuple[int, int], halo: int, wanted: int, rng: np.random.Generator
) -> Iterator[list[tuple[int, int]]]:
    """Corners on one jittered lattice after another. Windows share rows, which suits strips."""
    height, width = shape
    rows = int(np.clip(round(math.sqrt(wanted * height / width)), 1, -(-height // _CORE)))
    cols = int(np.clip(wanted // rows, 1, -(-width // _CORE)))
    for _ in range(_ROUNDS):
        tops = _spread(height, rows, halo, rng)
        yield [(top, left) for top in tops for left in _spread(width, cols, halo, rng)]


def _spread(length: int, count: int, halo: int, rng: np.random.Generator) -> list[int]:
    """A start in each of `count` equal parts of an axis."""
    part = length / count
    starts = (np.arange(count) * part + rng.random(count) * max(part - _CORE, 0)).astype(int)
    if part > _TILE > _CORE + 2 * halo:
        starts += np.clip(starts % _TILE, halo, _TILE - _CORE - halo) - starts % _TILE
    return starts.tolist()


def _covering(
    coverage: np.ndarray, wanted: int, rng: np.random.Generator
) -> Iterator[list[tuple[int, int]]]:
    """Corners of the cells that hold some of an area, evenly picked where there are too many."""
    cells = np.argwhere(coverage) * _CORE
    stride = max(1, -(-len(cells) // wanted))
    order = rng.random((-(-len(cells) // stride), stride)).argsort(axis=1)
    for turn in order.T[:_ROUNDS]:
        picks = np.arange(len(turn)) * stride + turn
        yield [(top, left) for top, left in cells[picks[picks < len(cells)]].tolist()]


def _keep(patch: Patch) -> Patch:
    return patch


def _sample(patches: list[Patch], cores: list[np.ndarray], focus: str, whole: bool) -> Sample:
    def stacked(parts: list[np.ndarray]) -> np.ndarray:
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-2)

    images = tuple(stacked(list(parts)) for parts in zip(*(p.images for p in patches), strict=True))
    valid = stacked([patch.valid for patch in patches])
    areas = {name: stacked([patch.areas[name] for patch in patches]) for name in patches[0].areas}
    core = valid & stacked(cores)
    return Sample(images, valid, core, core & areas[focus] if focus else core, areas, whole)


def least_suspect(suspicion: np.ndarray, candidates: np.ndarray, trim: float) -> np.ndarray:
    """Flat positions of the candidate pixels, less the share `trim` that is most suspect."""
    index = np.flatnonzero(candidates)
    values = suspicion.ravel()[index]
    return index[values <= np.quantile(values, 1 - trim)]


def thinned(candidates: np.ndarray, most: int) -> np.ndarray:
    """About `most` of the candidate pixels, at positions that do not depend on the others."""
    step = np.count_nonzero(candidates) // most
    if step < 2:
        return candidates
    rows, cols = (np.arange(length) for length in candidates.shape)
    # Sheared, so that no row, column or repeating pattern is favoured.
    return candidates & ((rows * rows % step)[:, None] == cols % step)
