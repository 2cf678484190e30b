"""Fitting a detector of odd tiles to one image: choose the ground, draw tiles, trim, train."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adraster.detectors.canonical import Moments
from adraster.detectors.gaussian import QuadraticModel
from adraster.detectors.projection import select
from adraster.detectors.tile_detectors import OrdinaryTiles
from adraster.detectors.tile_features import Components, TileFeatures, coverage_of
from adraster.errors import AdrasterError
from adraster.scoring.model import Fit
from adraster.scoring.sample import MIN_PIXELS, Sample, least_suspect, thinned
from adraster.scoring.settings import TileSettings
from adraster.scoring.stages import Block, PixelEvidence, Stage
from adraster.scoring.tiles.cut_tiles import Inflation
from adraster.scoring.tiles.detectors import TileTraining
from adraster.scoring.tiles.lattice import ComponentPlanes, Softened, TileLattice
from adraster.scoring.tiles.oddness import Oddness, PixelOddness, Surroundings, tiles_rule

_TRIM_ROUNDS = 3
_ENOUGH_PIXELS = 25_000
_PAIRS = 5000
_LEAST_TILES = 32
_FAMILIAR_ONE_IN = 20


def sample_halo(settings: TileSettings) -> int:
    """Less than scoring needs, since the far surroundings barely move the fit."""
    return 0 if settings.method.by_pixel else max(settings.tile_size, 2 * Surroundings.radius)


def fit_tiles(
    sample: Sample,
    dissimilar: Sample | None,
    familiar: Sample | None,
    settings: TileSettings,
    progress: Callable[[float], None],
) -> Fit:
    """The RBM unlearns the reference pixels of `dissimilar`, and learns those of `familiar`."""
    sample, ground, centres = _divide(sample, settings)
    (image,), block = sample.images, Block(sample.images, sample.valid)
    pixels = centres if settings.method.by_pixel else _enough(image, centres)
    ordinary, moments = _ordinary_pixels(image, pixels, settings.trim, progress)
    surprise = moments.projection(np.eye(len(image)))
    progress(0.1)
    stages: list[Stage] = []

    def add(stage: Stage, *more: Any) -> None:
        nonlocal block
        stages.append(stage)
        block = stage(block, *more)

    few = thinned(centres, 4 * _ENOUGH_PIXELS)
    if settings.method.by_pixel:
        add(PixelEvidence(settings.method.fit(moments)))
        add(PixelOddness.fit(block, few))
    else:
        components, soften = Components.of(moments, image, ordinary), Softened()
        add(ComponentPlanes(components))
        margin = Surroundings.radius
        block = block.padded(margin)
        add(Surroundings.fit(settings.tile_size, block, np.pad(few, margin)))
        block = block.inset(margin)
        add(soften)
        unlike, alike = (
            other and replace(other, images=(soften.of(components(other.images[0], other.valid)),))
            for other in (dissimilar, familiar)
        )
        lattice = _fit_lattice(block.images[0], sample, ground, unlike, alike, settings, progress)
        add(lattice, lambda done: progress(0.8 + 0.2 * done))
        add(Oddness.fit(block, few))
    return Fit(tuple(stages), tiles_rule(settings.tile_size), block, sample.reference, surprise)


def _divide(sample: Sample, settings: TileSettings) -> tuple[Sample, np.ndarray, np.ndarray]:
    """The sample to calibrate on, the ground to fit on, and its pixels that have a full margin.

    A model scores the ground that it was fitted on too low. That would raise false alarms outside
    a small --normal area, so the area is shared out like a chessboard between fit and calibration.
    """
    ground = sample.valid & sample.areas.get("normal", True)
    if "yes" in sample.areas:
        ground &= ~sample.areas["yes"]
    count = np.count_nonzero(ground & sample.core)
    if count < MIN_PIXELS:
        raise AdrasterError(
            "What is marked as wanted covers the ordinary ground too; draw it smaller."
        )
    # Pixels this plentiful move a Mahalanobis distance by under a twentieth of its deviation.
    plenty = settings.method.by_pixel and count > 30 * len(sample.images[0]) ** 1.5
    if "normal" in sample.areas and not plenty:
        side = int(np.clip(math.sqrt(count) / 4, 2 * settings.reach, 8 * settings.reach))
        top, left = np.unravel_index(ground.argmax(), ground.shape)
        rows, cols = np.ogrid[-top : len(ground) - top, -left : ground.shape[1] - left]
        black = rows // side % 2 == cols // side % 2
        sample, ground = sample.with_reference(ground & ~black), ground & black
        if min(sample.reference.sum(), (ground & sample.core).sum()) < count / 4:
            raise _no_room(settings, sample)
    return sample, ground, ground & sample.core


def _no_room(settings: TileSettings, sample: Sample) -> AdrasterError:
    where = "The image has too little valid ground"
    if "normal" in sample.areas:
        where = "The --normal area has too little room"
    if settings.method.by_pixel:
        return AdrasterError(f"{where} to both fit and calibrate on; draw it larger.")
    return AdrasterError(
        f"{where} for tiles of {settings.tile_size} pixels; "
        "lower --tile-size, give more ground, or use --method rx."
    )


def _enough(image: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Some of the candidates, or all if that would miss the only thing on flat ground."""
    few = thinned(candidates, _ENOUGH_PIXELS)
    pixels = select(image, np.flatnonzero(few))
    return candidates if (pixels == pixels[:, :1]).all() else few


def _ordinary_pixels(
    image: np.ndarray, candidates: np.ndarray, trim: float, progress: Callable[[float], None]
) -> tuple[np.ndarray, Moments]:
    """Flat positions of the candidates less the farthest from the rest, and their moments."""
    few = _enough(image, candidates) if trim else candidates
    index = np.flatnonzero(few)
    moments = Moments.of([image], index)
    suspicion = np.zeros(candidates.shape, np.float32)
    for turn in range(1, _TRIM_ROUNDS + 1 if trim else 0):
        progress(0.02 * turn)
        judged = few if turn < _TRIM_ROUNDS else candidates
        rows = moments.whitener()
        pixels = select(image, np.flatnonzero(judged))
        suspicion[judged] = QuadraticModel.of(moments, rows).score(pixels)
        rest = least_suspect(suspicion, judged, trim)
        trimmed = Moments.of([image], rest)
        # Where only the suspects vary in some direction, trimming them would hide them.
        supported = min(len(rows), len(rest) // 10)
        if not trimmed.scale.any() or len(trimmed.whitener()) < supported:
            break
        index, moments = rest, trimmed
    return index, moments


@dataclass(frozen=True)
class _Draw:
    """Corners (2, n) of well-covered tiles. The first `pairs` adjoin the next `pairs`."""

    corners: np.ndarray
    pairs: int


def _draw_tiles(
    ground: np.ndarray, centres: np.ndarray, size: int, rng: np.random.Generator
) -> _Draw | None:
    meeting = _places(centres, size, rng)
    across = np.eye(2, dtype=int)[:, rng.integers(2, size=meeting.shape[1])]
    second = meeting - (1 - across) * (size // 2)
    corners = np.hstack([second - across * size, second])
    coverage = coverage_of(ground, corners, size)
    # Whole tiles if they are common, else the fullest.
    usable = coverage >= max(np.quantile(coverage, 0.8), 0.5)
    if np.count_nonzero(usable) < _LEAST_TILES:
        return None
    paired = np.logical_and(*np.split(usable, 2))
    both = np.tile(paired, 2)
    return _Draw(np.hstack([corners[:, both], corners[:, usable & ~both]]), int(paired.sum()))


def _places(mask: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Rows and columns (2, n) of random pixels of a mask; fewer if tiles there would repeat."""
    index = np.flatnonzero(mask)
    count = min(_PAIRS, len(index), max(_PAIRS // 10, 8 * len(index) // size**2))
    return np.array(np.unravel_index(rng.choice(index, count, replace=False), mask.shape))


def _fit_lattice(
    planes: np.ndarray,
    sample: Sample,
    ground: np.ndarray,
    dissimilar: Sample | None,
    familiar: Sample | None,
    settings: TileSettings,
    progress: Callable[[float], None],
) -> TileLattice:
    progress(0.15)
    size, rng, centres = (
        settings.tile_size,
        np.random.default_rng(settings.seed),
        ground & sample.core,
    )
    if not (draw := _draw_tiles(ground, centres, size, rng)):
        raise _no_room(settings, sample)
    features = TileFeatures.of(planes, ground, draw.corners, size)
    tiles = features(planes, ground, draw.corners)[0]
    progress(0.2)
    unlike = None if dissimilar is None else _tiles_of(dissimilar, features, rng)
    # Tiles half a tile apart are about as good as separate ones.
    independent = 4 * np.count_nonzero(centres) / size**2
    # What the user calls normal is not second-guessed.
    suspects = None if "normal" in sample.areas else unlike
    ordinary = OrdinaryTiles.of(tiles, independent, settings.trim, suspects)
    if familiar:
        extra = rng.choice(
            _tiles_of(familiar, features, rng), tiles.shape[1] // _FAMILIAR_ONE_IN, axis=1
        )
        ordinary = replace(ordinary, features=np.hstack([ordinary.features, extra]))
    training = TileTraining(
        ordinary,
        tiles[:, : draw.pairs] - tiles[:, draw.pairs : 2 * draw.pairs],
        features.groups,
        unlike,
    )
    detector = settings.method.fit(training, settings, lambda done: progress(0.3 + done / 2))
    inflation = Inflation.of(features, detector.score, planes, ground, draw.corners, rng)
    return TileLattice.of(features, detector, inflation)


def _tiles_of(sample: Sample, features: TileFeatures, rng: np.random.Generator) -> np.ndarray:
    """Features of tiles centred on the reference pixels, since a polygon may be a small object."""
    corners = _places(sample.reference, features.size, rng) - features.size // 2
    tiles, coverage = features(sample.images[0], sample.valid, corners)
    if coverage.max() < 0.5 and not sample.areas:
        raise AdrasterError(
            f"--dissimilar has no room for a tile of {features.size} pixels; "
            "give more of it, or lower --tile-size."
        )
    return tiles[:, coverage >= np.quantile(coverage, 0.8)]
