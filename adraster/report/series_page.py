"""What the report of a series adds: a timeline, and for each place its strip and its curve."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import numpy as np

from adraster.kernels.runs import lengths, pixels_of
from adraster.pipeline.series.fitting import prepared
from adraster.pipeline.series.job import SeriesJob
from adraster.pipeline.workers.base import Here, Workers
from adraster.places.dated import DatedRegions
from adraster.places.events import FIRST_CHANGED
from adraster.places.words import area_text, counted
from adraster.raster.grid import Box
from adraster.raster.layer import call
from adraster.raster.scene import Scene
from adraster.report.pictures import Stretch
from adraster.report.views import View
from adraster.scoring.series.model import SeriesModel
from adraster.scoring.series.watch import History

# A curve is the mean of a place's pixels within this many of its peak.
_REACH = 8
_BEFORE, _AFTER = 2, 3
# Charts are drawn on this many units.
_WIDTH, _HEIGHT = 600, 80


def timeline_of(job: SeriesJob, regions: DatedRegions) -> dict[str, Any]:
    """The area that first showed a change on each date."""
    days, runs = _ordinals(job), regions.onsets.runs
    pixels = np.bincount(np.searchsorted(days, runs[:, FIRST_CHANGED]), lengths(runs), len(days))

    def size(count: float) -> str:
        area = count * regions.area / max(regions.pixels, 1)
        return area_text(area) if job.scene.grid.in_metres else counted(int(count), "pixel")

    heights = _HEIGHT * pixels / max(pixels.max(), 1)
    bars = zip(_across(days, days), heights, job.days, pixels, strict=True)
    return {
        "bars": [(x, max(round(h, 1), 1), f"{day}: {size(n)}") for x, h, day, n in bars if n],
        "looks": _across(days, days),
        "ticks": _ticks(days),
        "most": size(pixels.max()),
    }


def _ordinals(job: SeriesJob) -> np.ndarray:
    return np.array([day.toordinal() for day in job.days])


def _across(at: Any, days: np.ndarray) -> Any:
    return np.interp(at, days[[0, -1]], (8, _WIDTH - 8)).round(1).tolist()


def _ticks(days: np.ndarray) -> list[tuple[float, date]]:
    at = np.linspace(days[0], days[-1], 4).astype(int).tolist()
    return list(zip(_across(at, days), map(date.fromordinal, at), strict=True))


def stories(
    job: SeriesJob,
    regions: DatedRegions,
    boxes: list[Box],
    scores: list[np.ndarray],
    workers: Workers,
) -> Iterator[dict[str, Any]]:
    dates, model, days = workers.share(job.dates), workers.share(job.model), _ordinals(job)

    def task(n: int) -> Any:
        row, col = regions.objects.peak_positions[n].tolist()
        box, runs = Box(row, col, row + 1, col + 1).grown(_REACH + 2), regions.objects.runs
        rows, cols = pixels_of(
            runs[(regions.objects.owners == n) & (np.abs(runs[:, 0] - row) <= _REACH)]
        )
        near = np.abs(cols - col) <= _REACH
        pixels = np.ravel_multi_index((rows[near] - box.top, cols[near] - box.left), box.shape)
        onset, ordinary = int(regions.days.first_changed[n]), ~(scores[n] >= job.level)
        return call(_story, dates, model, box, pixels, onset, boxes[n], ordinary)

    for n, (curves, band, chips) in enumerate(workers.map(map(task, range(len(boxes))))):
        seen = ~np.isnan(curves[0])
        low, high = np.quantile(curves[:, seen], [0.02, 0.98])
        heights = np.interp(curves[:, seen], (low, high), (_HEIGHT - 4, 4)).round(1).tolist()
        observed, expected = (list(zip(_across(days[seen], days), h, strict=True)) for h in heights)
        name = job.scene.images[0].band_names[band]
        curve = {
            "observed": observed,
            "expected": expected,
            "onset": _across(regions.days.first_changed[n], days),
            "band": f"Band {name}" if name.isdecimal() else name,
            "range": f"{low:.4g} to {high:.4g}",
        }
        yield {"chips": chips, "curve": curve}


def _story(
    dates: tuple[Scene, ...],
    model: SeriesModel,
    box: Box,
    pixels: np.ndarray,
    onset: int,
    chip: Box,
    ordinary: np.ndarray,
) -> tuple[np.ndarray, int, dict[str, str]]:
    """What was seen and expected (2, dates) in the band that changed most, that band, and chips."""
    bands, days = dates[0].images[0].count, np.array([season.day for season in model.seasons])
    history, curves = History(model.watch, box.size, bands), np.full((2, len(dates), bands), np.nan)
    for n, (scene, season) in enumerate(zip(dates, model.seasons, strict=True)):
        patch = scene.read(box)
        values, clear = prepared(patch, model.logarithms, model.watch), patch.valid.take(pixels)
        if len(own := pixels[clear & history.known()[pixels]]):
            seen = values.reshape(bands, -1)[:, own]
            curves[:, n] = seen.mean(axis=1), history.expected(season, own).mean(axis=1)
        history.add([season], values, patch.valid)
    misses = (curves[0] - curves[1]) / [season.deviations + 1e-30 for season in model.seasons]
    clear = np.flatnonzero(~np.isnan(misses[:, 0]))
    before, after = clear[days[clear] < onset], clear[days[clear] >= onset]
    band = int(np.abs(misses[after[:_AFTER]].sum(axis=0)).argmax())
    chips = {}
    for n in dict.fromkeys([*before[-_BEFORE:], *after[:_AFTER], *after[-1:]]):
        (imagery,) = View.of(dates[n], dates[n].images[0]).chips([chip], Here())
        # Stretched on the ground around it, each date shows the change and not its season.
        around = (
            imagery[:, ordinary] if ordinary.mean() > 0.1 else imagery.reshape(len(imagery), -1)
        )
        chips[str(date.fromordinal(days[n]))] = Stretch.of(around).picture(imagery)
    return curves[..., band], band, chips
