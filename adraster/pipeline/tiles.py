"""Fitting a detector of odd tiles to one image: choose the ground, draw tiles, trim, train."""

import math
from dataclasses import dataclass

import numpy as np

from adraster.detectors.canonical import Moments
from adraster.detectors.gaussian import QuadraticModel
from adraster.detectors.projection import Projection, select
from adraster.detectors.tile_detectors import OrdinaryTiles, TileRbm, TileRbmDetector
from adraster.detectors.tile_features import Components, TileFeatures, coverage_of
from adraster.errors import AdrasterError
from adraster.options import TilesOptions
from adraster.pipeline.progress import FITTING, Progress
from adraster.pipeline.sampling import (
    MIN_PIXELS,
    Sample,
    draw_sample,
    least_suspect,
    ordinary_area,
    thinned,
)
from adraster.pipeline.tiles_partial import Inflation
from adraster.pipeline.tiles_scorer import PixelScorer, TileScorer
from adraster.pipeline.workers import Workers
from adraster.raster.scene import Scene, is_vector, open_scene

_TRIM_ROUNDS = 3
_ENOUGH_PIXELS = 25_000
_PAIRS = 5000
_LEAST_TILES = 32


def fit_tiles(
    scene: Scene, options: TilesOptions, workers: Workers, progress: Progress
) -> tuple[Sample, PixelScorer | TileScorer, np.ndarray, Projection]:
    """The sample, the scorer, its statistic on the sample, and the surprise of each band."""
    scene, dissimilar = _sample_dissimilar(scene, options, workers, progress)
    halo = 0 if options.method == "rx" else options.tile_size
    focus = ordinary_area(scene)
    sample = draw_sample(scene, halo, options.seed, workers, progress, focus)
    sample, ground, centres = _divide(sample, options)
    (image,) = sample.images
    progress(FITTING, 0)
    pixels = centres if options.method == "rx" else _enough(image, centres)
    ordinary, moments = _ordinary_pixels(image, pixels, options.share_to_trim, progress)
    surprise = moments.projection(np.eye(len(image)))
    progress(FITTING, 0.1)
    if options.method == "rx":
        distance = QuadraticModel.of(moments, moments.whitener())
        return sample, PixelScorer(distance), distance.score(image), surprise

    components = Components.of(moments, image, ordinary)
    planes = components(image, sample.valid)
    scorer = _fit_scorer(components, planes, ground, centres, dissimilar, options, progress)
    return sample, scorer, scorer.of_planes(planes, sample.valid, (0, 0), progress), surprise


def _sample_dissimilar(
    scene: Scene, options: TilesOptions, workers: Workers, progress: Progress
) -> tuple[Scene, Sample | None]:
    """The scene, with any dissimilar polygons attached, and a sample of what is dissimilar."""
    if options.dissimilar is None:
        return scene, None
    if is_vector(options.dissimilar):
        scene = source = scene.with_area(focus := "dissimilar", options.dissimilar)
    else:
        focus = ""
        source = open_scene([options.dissimilar], bands=[options.bands], nodata=options.nodata)
        (own,), (other,) = scene.images, source.images
        if own.count != other.count:
            raise AdrasterError(
                f"--dissimilar takes imagery with the {own.count} band(s) of {own.name}, but "
                f"{other.name} gives {other.count}; give the same bands, or polygons on the scene."
            )
        if own.band_names != other.band_names and set(own.band_names) == set(other.band_names):
            raise AdrasterError(
                f"{other.name} has the bands of {own.name} in another order; "
                "pick them by name with --bands."
            )
    return scene, draw_sample(source, options.tile_size, options.seed, workers, progress, focus)


def _divide(sample: Sample, options: TilesOptions) -> tuple[Sample, np.ndarray, np.ndarray]:
    """The sample to calibrate on, the ground to fit on, and its pixels that have a full margin.

    A model scores the ground that it was fitted on too low. That would raise false alarms outside
    a small --normal area, so the area is shared out like a chessboard between fit and calibration.
    """
    ground = sample.valid & sample.areas.get("normal", True)
    if "dissimilar" in sample.areas:
        ground &= ~sample.areas["dissimilar"]
    count = np.count_nonzero(ground & sample.core)
    if count < MIN_PIXELS:
        raise AdrasterError("--dissimilar covers the ordinary ground too; draw it smaller.")
    # Pixels this plentiful move a Mahalanobis distance by under a twentieth of its deviation.
    plenty = options.method == "rx" and count > 30 * len(sample.images[0]) ** 1.5
    if "normal" in sample.areas and not plenty:
        size = 1 if options.method == "rx" else options.tile_size
        side = int(np.clip(math.sqrt(count) / 4, 2 * size, 8 * size))
        top, left = np.unravel_index(ground.argmax(), ground.shape)
        rows, cols = np.ogrid[-top : len(ground) - top, -left : ground.shape[1] - left]
        black = rows // side % 2 == cols // side % 2
        sample, ground = sample.with_reference(ground & ~black), ground & black
        if min(sample.reference.sum(), (ground & sample.core).sum()) < count / 4:
            raise _no_room(options)
    return sample, ground, ground & sample.core


def _no_room(options: TilesOptions) -> AdrasterError:
    where = "The image has too little valid ground"
    if options.normal is not None:
        where = "The --normal area has too little room"
    if options.method == "rx":
        return AdrasterError(f"{where} to both fit and calibrate on; draw it larger.")
    return AdrasterError(
        f"{where} for tiles of {options.tile_size} pixels; "
        "lower --tile-size, give more ground, or use --method rx."
    )


def _enough(image: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Some of the candidates, or all if that would miss the only thing on flat ground."""
    few = thinned(candidates, _ENOUGH_PIXELS)
    pixels = select(image, np.flatnonzero(few))
    return candidates if (pixels == pixels[:, :1]).all() else few


def _ordinary_pixels(
    image: np.ndarray, candidates: np.ndarray, trim: float, progress: Progress
) -> tuple[np.ndarray, Moments]:
    """Flat positions of the candidates less the farthest from the rest, and their moments."""
    few = _enough(image, candidates) if trim else candidates
    index = np.flatnonzero(few)
    moments = Moments.of([image], index)
    suspicion = np.zeros(candidates.shape, np.float32)
    for turn in range(1, _TRIM_ROUNDS + 1 if trim else 0):
        progress(FITTING, 0.02 * turn)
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
    ground: np.ndarray, centres: np.ndarray, options: TilesOptions, rng: np.random.Generator
) -> _Draw:
    size = options.tile_size
    meeting = _places(centres, size, rng)
    across = np.eye(2, dtype=int)[:, rng.integers(2, size=meeting.shape[1])]
    second = meeting - (1 - across) * (size // 2)
    corners = np.hstack([second - across * size, second])
    coverage = coverage_of(ground, corners, size)
    # Whole tiles if they are common, else the fullest.
    usable = coverage >= max(np.quantile(coverage, 0.8), 0.5)
    if np.count_nonzero(usable) < _LEAST_TILES:
        raise _no_room(options)
    paired = np.logical_and(*np.split(usable, 2))
    both = np.tile(paired, 2)
    return _Draw(np.hstack([corners[:, both], corners[:, usable & ~both]]), int(paired.sum()))


def _places(mask: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Rows and columns (2, n) of random pixels of a mask; fewer if tiles there would repeat."""
    index = np.flatnonzero(mask)
    count = min(_PAIRS, len(index), max(_PAIRS // 10, 8 * len(index) // size**2))
    return np.array(np.unravel_index(rng.choice(index, count, replace=False), mask.shape))


def _fit_scorer(
    components: Components,
    planes: np.ndarray,
    ground: np.ndarray,
    centres: np.ndarray,
    dissimilar: Sample | None,
    options: TilesOptions,
    progress: Progress,
) -> TileScorer:
    progress(FITTING, 0.15)
    size, rng = options.tile_size, np.random.default_rng(options.seed)
    draw = _draw_tiles(ground, centres, options, rng)
    features = TileFeatures.of(planes, ground, draw.corners, size)
    tiles = features(planes, ground, draw.corners)[0]
    progress(FITTING, 0.2)
    unlike = None if dissimilar is None else _tiles_of(dissimilar, components, features, rng)
    # Tiles half a tile apart are about as good as separate ones.
    independent = 4 * np.count_nonzero(centres) / size**2
    # What the user calls normal is not second-guessed.
    suspects = unlike if options.normal is None else None
    ordinary = OrdinaryTiles.of(tiles, independent, options.share_to_trim, suspects)
    detector: TileRbm | QuadraticModel = ordinary.mahalanobis()
    if options.method == "rbm":
        steps = tiles[:, : draw.pairs] - tiles[:, draw.pairs : 2 * draw.pairs]
        detector = TileRbmDetector(
            options.training, options.visible == "binary", options.gibbs_cycles, options.seed
        ).fit(
            ordinary, steps, features.groups, unlike, lambda done: progress(FITTING, 0.3 + done / 2)
        )
    inflation = Inflation.of(features, detector.score, planes, ground, draw.corners, rng)
    return TileScorer(components, features, detector, inflation)


def _tiles_of(
    sample: Sample, components: Components, features: TileFeatures, rng: np.random.Generator
) -> np.ndarray:
    """Features of tiles centred on the reference pixels, since a polygon may be a small object."""
    corners = _places(sample.reference, features.size, rng) - features.size // 2
    tiles, coverage = features(components(sample.images[0], sample.valid), sample.valid, corners)
    if coverage.max() < 0.5:
        raise AdrasterError(
            f"--dissimilar has no room for a tile of {features.size} pixels; "
            "give more of it, or lower --tile-size."
        )
    return tiles[:, coverage >= np.quantile(coverage, 0.8)]
