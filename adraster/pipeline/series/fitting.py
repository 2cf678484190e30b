"""From a scene of many dates to its model, in one pass over a sample of each date."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed

from adraster.detectors.projection import Projection
from adraster.errors import AdrasterError
from adraster.options import SeriesOptions
from adraster.pipeline.progress import FITTING, SAMPLING, Progress, silent
from adraster.pipeline.registration import measured
from adraster.pipeline.windows import Windows
from adraster.pipeline.workers.base import Here, Workers
from adraster.raster.gdal.fetching import is_fetching_ahead
from adraster.raster.grid import Box
from adraster.raster.image import Image
from adraster.raster.layer import call
from adraster.raster.offsets import Offsets
from adraster.raster.patch import Patch
from adraster.raster.scene import Scene
from adraster.raster.series import LEAST_DATES
from adraster.scoring.bands import Logarithms, choose_logarithms
from adraster.scoring.calibration import Scale, threshold
from adraster.scoring.sample import MIN_PIXELS, Sample
from adraster.scoring.series.model import RULE, SeriesModel
from adraster.scoring.series.seasons import Look, fit_seasons, likenesses
from adraster.scoring.series.watch import History, Watch

_WINDOWS, _CORE = 24, 56
_WHOLE_PIXELS = 2 * _WINDOWS * _CORE**2
# The dates among which the one is chosen that all are aligned with, and the windows that start it.
_CANDIDATES, _MATCHES = 7, 4


@dataclass(frozen=True)
class Fitted:
    model: SeriesModel
    # A scene for each season, aligned.
    dates: tuple[Scene, ...]
    # The clearest date, which the others were aligned with.
    reference: Image
    skipped: dict[date, str]
    notes: tuple[str, ...]


def prepared(patch: Patch, logarithms: Logarithms | None, watch: Watch) -> np.ndarray:
    (image,) = Logarithms(logarithms.floors[:1]).of(patch.images) if logarithms else patch.images
    return watch.smoothed(image, patch.valid)


def fit_series(
    scene: Scene, options: SeriesOptions, workers: Workers, progress: Progress
) -> Fitted:
    watch = Watch(since=options.since.toordinal() if options.since else 0)
    boxes = _windows(scene, options.seed, progress)

    def look(image: Image, *how: Any) -> Delayed:
        if is_fetching_ahead():
            for box in boxes:
                scene.only(image).fetch_ahead(box)
        return call(partial(_look, scene.only(), boxes, watch), image, *how)

    spread = scene.images[:: -(-len(scene.images) // _CANDIDATES)]
    candidates = list(workers.map(map(look, spread)))
    merits = likenesses([own for own, _ in candidates]) * [
        own.clear.mean() for own, _ in candidates
    ]
    reference = spread[int(np.argmax(merits))]
    patch = _stacked(scene.only(reference), boxes, 0)
    logarithms = choose_logarithms(
        Sample(patch.images, patch.valid, patch.valid, patch.valid, {}, whole=False)
    )
    ground = np.logical_or.reduce([own.clear for own, _ in candidates])

    moves: list[Offsets | None] = []

    def looks() -> Iterator[Look]:
        tasks = (look(image, logarithms, reference, options.shift) for image in scene.images)
        for own, offsets in workers.map(tasks):
            progress(FITTING, len(moves) / len(scene.images))
            moves.append(offsets)
            yield own

    bands = reference.count
    history = History(replace(watch, since=0), len(ground), bands)
    results = list(fit_seasons(looks(), history, int(ground.sum())))
    dates, seasons, skipped = [], [], {}
    for image, result, offsets in zip(scene.images, results, moves, strict=True):
        assert image.day
        if isinstance(result, str):
            skipped[image.day] = result
        else:
            dates.append(scene.only(image).corrected(offsets) if offsets else scene.only(image))
            seasons.append(result)
    if len(seasons) < LEAST_DATES:
        raise AdrasterError(
            f"Only {len(seasons)} of {len(results)} dates can be used, and a series needs "
            f"{LEAST_DATES}; the others have {' or '.join(sorted(set(skipped.values())))}."
        )
    scale = _scale(history, watch, (len(ground) // boxes[0].shape[1], boxes[0].shape[1]), scene)
    if options.false_alarm_rate:
        watch = replace(watch, reported=scale.statistic_at(threshold(options.false_alarm_rate)))
    model = SeriesModel(
        command="series",
        settings={"method": "history", "shift": str(options.shift), "seed": str(options.seed)}
        | ({"since": str(options.since)} if options.since else {}),
        band_names=(reference.band_names,) * 2,
        stages=(*filter(None, [logarithms and Logarithms(logarithms.floors * 2)]), RULE),
        scale=scale,
        band_surprise=Projection(np.zeros(0), np.zeros(0), np.zeros((0, 0))),
        watch=watch,
        seasons=tuple(seasons),
    )
    return Fitted(model, tuple(dates), reference, skipped, tuple(_notes(dates, reference)))


def _notes(dates: list[Scene], reference: Image) -> Iterator[str]:
    if moved := [math.hypot(*own.offset) for own in dates if own.within_rim]:
        yield (
            f"{len(moved)} of the dates were moved onto that of {reference.day}, "
            f"by up to {max(moved):.1f} pixels."
        )


def _windows(scene: Scene, seed: int, progress: Progress) -> list[Box]:
    """The same for every date, and wherever one of a few has data."""
    if scene.grid.size <= _WHOLE_PIXELS:
        return [scene.grid.box]
    windows, report = Windows(_CORE, 2, _WINDOWS), partial(progress, SAMPLING)
    best: list[Box] = []
    for image in scene.images[:: -(-len(scene.images) // _CANDIDATES)]:
        rng = np.random.default_rng(seed)
        found = windows.visit(scene.only(image.unmasked()), rng, Here(), report, _box)
        if len(best := max(best, found, key=len)) >= 0.9 * _WINDOWS:
            break
    return sorted(best) or [Box(0, 0, _CORE, _CORE)]


def _box(patch: Patch, box: Box, ground: np.ndarray) -> Box:
    return box


def _stacked(scene: Scene, boxes: list[Box], margin: int) -> Patch:
    patches = [scene.read(box.grown(margin)) for box in boxes]
    image = np.concatenate([patch.images[0] for patch in patches], axis=1)
    return Patch((image,), np.concatenate([patch.valid for patch in patches]), {})


def _look(
    frame: Scene,
    boxes: list[Box],
    watch: Watch,
    image: Image,
    logarithms: Logarithms | None = None,
    reference: Image | None = None,
    shift: int = 0,
) -> tuple[Look, Offsets | None]:
    """One date's sample, once it is aligned with the reference."""
    own, offsets, margin = frame.only(image), None, watch.smoothing[1]
    for box in boxes:
        own.fetch_ahead(box)
    if reference and shift and image.day != reference.day:
        offsets = measured(frame.only(reference, image), shift, Here(), silent, _MATCHES)[1]
    patch = _stacked(own.corrected(offsets) if offsets else own, boxes, margin)

    def cores(planes: np.ndarray) -> np.ndarray:
        windows = planes.reshape(len(planes), len(boxes), -1, planes.shape[-1])
        return windows[..., margin:-margin, margin:-margin].reshape(len(planes), -1)

    assert image.day
    values, (clear,) = cores(prepared(patch, logarithms, watch)), cores(patch.valid[None])
    return Look(image.day.toordinal(), values, clear), offsets


def _scale(history: History, watch: Watch, shape: tuple[int, int], scene: Scene) -> Scale:
    """Of each pixel's highest statistic, outside places."""
    highest = history.highest().reshape(shape)
    judged = ~np.isnan(highest)
    if np.count_nonzero(judged) < MIN_PIXELS:
        raise AdrasterError("Hardly a pixel is clear on three dates; give more or clearer dates.")
    ordinary = judged & ~RULE.places(watch.evidence(np.nan_to_num(highest)), scene.grid.size)
    return Scale.of(highest[ordinary if np.count_nonzero(ordinary) >= MIN_PIXELS else judged])
