"""From the chunks' evidence to the ranked regions of a scene."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from adraster.detectors.projection import select
from adraster.kernels.filters import local_max
from adraster.kernels.runs import pixels_of
from adraster.places.pieces import MEASURES, PIXELS, ROW, SCORE, Pieces, joined, pieces_of
from adraster.places.words import band_labels, plain_words
from adraster.raster.grid import Box, apply
from adraster.raster.image import Image
from adraster.raster.patch import Patch
from adraster.raster.placement import pixel_areas
from adraster.raster.scene import Scene
from adraster.scoring.model import Model

COLUMNS = (
    *("rank", "peak_score", "mean_score", "area", "pixels", "bands", "peak_x", "peak_y"),
    *("stand_out", "status", "description", "verdict"),
)
DATES = ("last_ordinary", "first_changed", "confirmed")
# The first measures of a piece count its pixels that were marked yes, and those beside a no.
MARKS = 2
# What is left around a no goes with it, unless it has this many pixels for each one beside it.
_REMNANT = 20


def marked(objects: Pieces) -> tuple[np.ndarray, np.ndarray]:
    """Which objects the analyst wants, and which they do not."""
    yes, beside_no = objects.sums[:, MEASURES].T[:MARKS]
    return yes > 0, (yes == 0) & (objects.sums[:, PIXELS] < _REMNANT * beside_no)


@dataclass(frozen=True)
class Finder:
    """Looks for places that stand out `enough`, or else for all that scores `level` or more."""

    level: float | None
    enough: float
    min_area: float = 0.0
    top: int | None = None

    def __call__(
        self, patch: Patch, model: Model, box: Box, scores: np.ndarray, evidence: np.ndarray
    ) -> Pieces | None:
        """The pieces of a chunk that may matter. The patch has the model's margin."""
        inner = box.within(box.grown(model.halo))
        mask = self.mask(scores, evidence)
        yes = beside_no = np.zeros_like(mask)
        if "yes" in patch.areas and model.rule and self.level is None:
            yes, no = (patch.areas[name] & patch.valid for name in ("yes", "no"))
            yes, beside_no = yes[inner], local_max(no, 1)[inner] > 0
            mask = mask & ~no[inner] | yes
            evidence = np.maximum(evidence, yes * np.float32(model.rule.edge))
        if not mask.any():
            return None
        index = np.flatnonzero(np.pad(mask, model.halo))
        bands = tuple(select(image, index) for image in patch.images)
        bands = model.logarithms.of(bands) if model.logarithms else bands
        measures = [yes[mask], beside_no[mask], *(band for image in bands for band in image)]
        pieces = pieces_of(mask, box, scores, evidence, measures)
        if self.top:
            return pieces
        wanted = self.accepts(pieces, model) | marked(pieces)[0]
        return pieces.take(np.flatnonzero(wanted | pieces.on_border(box)))

    def mask(self, scores: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        return evidence > 0 if self.level is None else scores >= self.level

    def accepts(self, objects: Pieces, model: Model) -> np.ndarray:
        if self.level is None:
            return objects.stand_out(model.rule) >= self.enough
        return np.full(len(objects), True)

    def regions(self, scene: Scene, model: Model, parts: list[Pieces]) -> "Regions":
        objects = joined(parts, MARKS + sum(image.count for image in scene.images))
        pixels = objects.sums[:, PIXELS]
        middle = objects.sums[:, ROW] / pixels, objects.peak_positions[:, 1]
        areas = pixels * pixel_areas(scene.grid, *middle)
        yes, no = marked(objects)
        strong = self.accepts(objects, model) & ~no | yes
        merit = objects.stand_out(model.rule) if self.level is None else objects.peaks
        order = np.lexsort((*objects.peak_positions.T[::-1], -merit, ~strong))
        order = order[((areas >= self.min_area * (1 - 1e-9)) & ~no | yes)[order]]
        count = int(strong[order].sum())
        order = order[: max(count, self.top or 0)]
        listed = min(len(order), self.top or count)
        too_small = int(strong.sum()) - count
        return Regions(scene, model, objects.take(order), areas[order], count, listed, too_small)


@dataclass(frozen=True)
class Regions:
    """Objects by rank. The first `count` are the answer, and weaker candidates may follow."""

    scene: Scene
    model: Model
    objects: Pieces
    areas: np.ndarray
    count: int
    # How many of them --top keeps for the list, and how many --min-area dropped.
    listed: int
    too_small: int

    @property
    def weaker(self) -> int:
        """How many candidates are listed; below 0, how many of the answer are not."""
        return self.listed - self.count

    @property
    def area(self) -> float:
        return float(self.areas[: self.count].sum())

    @property
    def pixels(self) -> int:
        return int(self.objects.sums[: self.count, PIXELS].sum())

    def pixels_in(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns, within the box, of the answer's pixels there."""
        rows = slice(*np.searchsorted(self._rows, (box.top, box.bottom)))
        runs = self.objects.runs[rows][self.objects.owners[rows] < self.count]
        runs = runs - np.array([box.top, box.left, box.left])
        runs[:, 1:] = runs[:, 1:].clip(0, box.shape[1])
        return pixels_of(runs)

    def coverage(self, cell: int) -> np.ndarray:
        """Which squares of `cell` pixels hold any of the answer."""
        runs = self.objects.runs[self.objects.owners < self.count]
        covered = np.zeros([-(-length // cell) for length in self.scene.grid.shape], bool)
        covered[pixels_of((runs + np.array([0, 0, cell - 1])) // cell)] = True
        return covered

    @cached_property
    def _rows(self) -> np.ndarray:
        return self.objects.runs[:, 0].astype(np.int64)

    def outlines(self, index: np.ndarray) -> np.ndarray:
        """Of these regions, in pixel coordinates."""
        from adraster.places.outlines import outlines_of

        chosen = self.objects.take(index)
        return outlines_of(chosen.runs, chosen.owners)

    @property
    def _compared(self) -> tuple[Image, ...]:
        """The images whose bands the pieces measured."""
        return self.scene.images

    @cached_property
    def columns(self) -> dict[str, Any]:
        """Of the listed regions."""
        listed, images = self.objects.take(np.arange(self.listed)), self._compared
        sums, ranks = listed.sums, np.arange(1, self.listed + 1)
        splits = np.cumsum([image.count for image in images])
        *means, rest = np.split(sums[:, MEASURES].T[MARKS:] / sums[:, PIXELS], splits)
        # Pieces may bring their own surprises, after the bands.
        surprises = (
            rest if len(rest) else self.model.band_surprise(*means) if self.listed else means[-1]
        )
        rows, cols = listed.peak_positions.T
        peak_x, peak_y = apply(self.scene.grid.transform, cols + 0.5, rows + 0.5)
        logarithms = self.model.logarithms
        values = logarithms.undone(means) if logarithms else means
        return {
            "rank": ranks,
            "peak_score": listed.peaks.astype(float),
            "mean_score": sums[:, SCORE] / sums[:, PIXELS],
            "area": self.areas[: self.listed],
            "pixels": sums[:, PIXELS].astype(np.int64),
            "bands": band_labels(surprises, images[-1].band_names),
            "peak_x": peak_x,
            "peak_y": peak_y,
            "stand_out": listed.stand_out(self.model.rule),
            "status": np.where(ranks <= self.count, "place", "candidate").astype(object),
            "description": plain_words(surprises, values, images),
            "verdict": np.where(marked(listed)[0], "yes", "").astype(object),
        }
