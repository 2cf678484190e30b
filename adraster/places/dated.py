"""The ranked events of a series: regions with dates."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np

from adraster.kernels.filters import local_max
from adraster.places.events import (
    Days,
    Onsets,
    days_of,
    events_of,
    footprints,
    joined_events,
)
from adraster.places.pieces import MEASURES, PIXELS, ROW, WEIGHT, Pieces
from adraster.places.regions import DATES, MARKS, Finder, Regions, marked
from adraster.raster.grid import Box
from adraster.raster.image import Image
from adraster.raster.placement import pixel_areas
from adraster.raster.scene import Scene
from adraster.scoring.model import Model
from adraster.scoring.series.learning import corrections
from adraster.scoring.series.model import SeriesModel
from adraster.scoring.series.watch import Changes

# With examples, candidates this far short of standing out may yet be places.
_PROMOTABLE = 1.5


@dataclass(frozen=True)
class DatedRegions(Regions):
    """After the answer come the provisional events, and then any weaker candidates."""

    provisional: int
    days: Days
    onsets: Onsets
    stand_out: np.ndarray

    @property
    def weaker(self) -> int:
        return min(super().weaker, max(0, super().weaker - self.provisional))

    @property
    def _compared(self) -> tuple[Image, ...]:
        """What was expected, and what was seen."""
        return self.scene.images[-1:] * 2

    @cached_property
    def columns(self) -> dict[str, Any]:
        columns, shown = dict(super().columns), slice(self.listed)
        columns["status"][self.count : self.count + self.provisional] = "provisional"
        columns["stand_out"] = self.stand_out[shown]
        for name, days in zip(DATES, self.days, strict=True):
            own = [date.fromordinal(day) if day else None for day in days[shown].tolist()]
            columns[name] = np.array(own, "datetime64[D]")
        return columns


@dataclass(frozen=True)
class EventFinder(Finder):
    learns: bool = False

    def pieces(
        self, changes: Changes, model: SeriesModel, box: Box, areas: dict[str, np.ndarray]
    ) -> Pieces | None:
        """Of the changes in `box` and the model's margin around it, which `areas` cover too."""
        outer = box.grown(model.halo)
        if self.level is None:
            changes = model.outlined(changes, outer.shape)
        rows, cols = np.divmod(changes.pixels, outer.shape[1]) + np.array(
            [[outer.top], [outer.left]]
        )
        inside = (rows >= box.top) & (rows < box.bottom) & (cols >= box.left) & (cols < box.right)
        if not inside.any():
            return None
        changes, rows, cols = changes.take(inside), rows[inside], cols[inside]
        marks = [np.zeros(len(rows))] * MARKS
        if self.learns:
            marks = [own.take(changes.pixels) for own in (areas["yes"], local_max(areas["no"], 1))]
        pieces = events_of(
            np.column_stack([rows, cols, cols + 1, *changes[2:5]]).astype(np.int32),
            model.calibrated(changes.statistic),
            model.watch.evidence(changes.statistic),
            [*marks, *changes.expected, *changes.observed, *model.surprises(changes)],
        )
        if self.top:
            return pieces
        wanted = pieces.stand_out(model.rule) >= self.enough - _PROMOTABLE * self.learns
        touched = pieces.sums[:, MEASURES][:, :MARKS].any(axis=1)
        return pieces.take(np.flatnonzero(wanted | touched | pieces.on_border(box)))

    def regions(self, scene: Scene, model: Model, parts: list[Pieces]) -> DatedRegions:
        bands = scene.images[0].count
        events = joined_events(parts, MARKS + 3 * bands)
        runs, owners = footprints(events)
        # A pixel that changed twice within one event counts once.
        pixels = np.bincount(owners, runs[:, 2] - runs[:, 1], len(events))
        sums = events.sums * (pixels / events.sums[:, PIXELS])[:, None]
        sums[:, PIXELS], sums[:, WEIGHT] = pixels, events.sums[:, WEIGHT]
        objects = replace(events, runs=runs, owners=owners, sums=sums)
        areas = pixels * pixel_areas(scene.grid, sums[:, ROW] / pixels, events.peak_positions[:, 1])

        days, merit = days_of(events), objects.stand_out(model.rule)
        yes, no = marked(objects)
        if self.learns:
            near = np.flatnonzero((merit >= self.enough - _PROMOTABLE) | yes | no)
            means = (sums[near, MEASURES][:, MARKS:] / pixels[near, None]).T
            merit[near] += corrections(
                means[:bands], means[-bands:], merit[near] - self.enough, yes[near], no[near]
            )
        strong = (merit >= self.enough) & ~no | yes
        confirmed = days.confirmed > 0
        kinds = np.where(strong, ~confirmed, 2)
        rank = merit if self.level is None else objects.peaks
        order = np.lexsort((days.first_changed, *objects.peak_positions.T[::-1], -rank, kinds))
        order = order[
            ((areas >= self.min_area * (1 - 1e-9)) & ~no & (strong | confirmed) | yes)[order]
        ]
        count, provisional = (int(np.count_nonzero(kinds[order] == kind)) for kind in (0, 1))
        order = order[: max(count + provisional, self.top or 0)]
        answer = events.take(order[:count]).runs
        return DatedRegions(
            scene,
            model,
            objects.take(order),
            areas[order],
            count,
            listed=min(len(order), self.top or len(order)),
            too_small=int(np.count_nonzero(kinds == 0)) - count,
            provisional=provisional,
            days=Days(*(own[order] for own in days)),
            onsets=Onsets(answer),
            stand_out=merit[order].round(2),
        )
