"""The page of `--report`: an overview map, and chips of the top regions."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio.crs import CRS

from adraster.errors import AdrasterError
from adraster.pipeline.job import Job
from adraster.pipeline.series.job import SeriesJob
from adraster.pipeline.workers.base import Workers
from adraster.places.dated import DatedRegions
from adraster.places.regions import Regions
from adraster.places.words import area_text, counted
from adraster.raster.grid import Box, Grid
from adraster.raster.inputs.opening import Reading
from adraster.raster.outputs.writer import read_overview
from adraster.raster.placement import reproject_points
from adraster.raster.scene import open_scene
from adraster.report.overview import MAP_SIDE, overview_map
from adraster.report.pages import write_page
from adraster.report.pictures import RAMP, Stretch, ramp_limits, score_picture
from adraster.report.views import View, chip_step, read_chips

DEFAULT_CHIPS, MAX_CHIPS = 24, 100
_LEAST_CHIP = 40


def write_report(page: Path, job: Job, regions: Regions, layer: Path, workers: Workers) -> None:
    """`layer` is the finished score GeoTIFF."""
    scene, level = job.scene, job.level
    titles = ("Before", "After") if len(scene.images) == 2 else ("Image",)
    shown = [(scene, image) for image in scene.images]
    if isinstance(job, SeriesJob):
        titles, shown = (
            ("Image",),
            [(own, own.images[0]) for own in job.dates if own.images[0].day == job.clearest],
        )
    views = {title: View.of(*own) for title, own in zip(titles, shown, strict=True)}
    count = min(regions.listed, job.options.top or DEFAULT_CHIPS, MAX_CHIPS)
    outlines = regions.outlines(np.arange(count))
    boxes = [_chip_box(outline, scene.grid.shape) for outline in outlines]

    # Read here, not by the workers, which may not see the output's disk.
    written = open_scene([layer], [Reading(nodata=math.nan)])
    scores = [_calibrated(chip[0], job) for chip in read_chips(written, boxes, _compute_here)]
    places = [_place(regions, n, outlines[n], box) for n, box in enumerate(boxes)]
    timeline = None
    if isinstance(job, SeriesJob) and isinstance(regions, DatedRegions):
        from adraster.report.series_page import stories, timeline_of

        timeline = timeline_of(job, regions)
        for place, story in zip(places, stories(job, regions, boxes, scores, workers), strict=True):
            place |= story
    else:
        chips = {
            title: _chips(view, boxes, scores, level, workers) for title, view in views.items()
        }
        for n, place in enumerate(places):
            place["chips"] = {title: pictures[n] for title, pictures in chips.items()}
    for place, chip in zip(places, scores, strict=True):
        place["chips"]["Score"] = score_picture(chip, level)
    pooled = _calibrated(read_overview(layer, MAP_SIDE), job)
    middles = shapely.get_coordinates(shapely.point_on_surface(outlines))
    write_page(
        page,
        "job.html",
        job=job,
        views=views,
        level=level,
        legend=_legend(level),
        overview=overview_map(job, regions, list(views.values()), pooled, middles, workers),
        places=places,
        kept=regions.listed,
        timeline=timeline,
    )


def _compute_here(tasks: Iterator[Any], _: int) -> Iterator[Any]:
    return (task.compute(scheduler="sync") for task in tasks)


def _calibrated(values: np.ndarray, job: Job) -> np.ndarray:
    if not job.options.raw:
        return values
    return np.where(np.isnan(values), np.nan, job.model.calibrated(np.nan_to_num(values)))


def _chip_box(outline: Any, shape: tuple[int, int]) -> Box:
    """A square that holds the whole region and its surroundings, as far as the scene goes."""
    left, top, right, bottom = map(int, outline.bounds)
    extent = max(right - left, bottom - top)
    side = max(min(2 * extent, extent * 9 // 8 + 80, max(shape)), _LEAST_CHIP)
    top, left = (
        max(0, min(centre - side // 2, length - side))
        for centre, length in zip(((top + bottom) // 2, (left + right) // 2), shape, strict=True)
    )
    return Box(top, left, top + side, left + side)


def _chips(
    view: View, boxes: list[Box], scores: list[np.ndarray], level: float, workers: Workers
) -> list[str]:
    if not boxes:
        return []
    chips = view.chips(boxes, workers)
    # Unflagged ground sets the stretch, so that an anomaly cannot shift the colours around it.
    # Each chip has about the same say, whatever its size.
    ordinary = [
        chip[:, score < level][:, :: score.size // _LEAST_CHIP**2]
        for chip, score in zip(chips, scores, strict=True)
    ]
    return list(map(Stretch.of(np.concatenate(ordinary, axis=1)).picture, chips))


def _legend(level: float) -> dict[str, Any]:
    low, high = ramp_limits(level)
    whole = range(math.ceil(low - 1e-6), math.floor(high + 1e-6) + 1)
    scores = [score for score in whole if abs(score - level) > (high - low) / 5]
    ticks = [
        (100 * (score - low) / (high - low), f"{score:.3g}", _one_in(score))
        for score in sorted([level, *scores])
    ]
    return {"colours": ", ".join(RAMP), "ticks": ticks}


def _one_in(score: float) -> str:
    return f"{10**score:,.0f}" if score < 5.99 else f"{10**score:.0e}".replace("e+0", "e")


def _place(regions: Regions, n: int, visible: Any, box: Box) -> dict[str, Any]:
    grid = regions.scene.grid
    place = {name: column[n] for name, column in regions.columns.items()}
    row, col = regions.objects.peak_positions[n]
    if (step := chip_step(box)) > 1:  # detail finer than the chip's would only swell the page
        parts = shapely.get_rings(shapely.get_parts(visible))
        visible = shapely.simplify(shapely.polygons(parts[shapely.length(parts) > 8 * step]), step)
    if box.shape[0] == _LEAST_CHIP:  # a line on the very edge would hide a single pixel
        visible = visible.buffer(0.25, join_style="mitre")
    rings = shapely.get_rings(shapely.get_parts(visible))
    corners = (shapely.get_coordinates(ring) - (box.left, box.top) for ring in rings)
    return place | {
        "row": row,
        "col": col,
        "side": box.shape[0],
        "outline": "".join("M" + " ".join(f"{v:g}" for v in at.ravel().round(2)) for at in corners),
        "size": _size(grid, place["area"], place["pixels"]),
        "coordinates": _coordinates(grid, place["peak_x"], place["peak_y"]),
    }


def _size(grid: Grid, area: float, pixels: int) -> str:
    count = counted(pixels, "pixel")
    return f"{area_text(area)} ({count})" if grid.in_metres else count


def _coordinates(grid: Grid, x: float, y: float) -> list[str]:
    if not (grid.crs and grid.in_metres):
        return []
    found = []
    if not grid.crs.is_geographic:
        digits = max(0, math.ceil(-math.log10(abs(grid.transform.determinant)) / 2))
        found.append(f"x {x:.{digits}f}, y {y:.{digits}f}")
    try:
        (lon,), (lat,) = reproject_points(
            grid.crs, CRS.from_epsg(4326), np.array([x]), np.array([y])
        )
    except AdrasterError:  # a local grid, or another planet
        return found or [f"x {x:.6f}, y {y:.6f}"]
    return [
        f"{abs(lat):.6f}°{'S' if lat < 0 else 'N'} {abs(lon):.6f}°{'W' if lon < 0 else 'E'}",
        *found,
    ]
