"""Visiting a large scene in windows that are spread evenly over it, or over one of its areas."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from adraster.pipeline.workers.base import Workers
from adraster.raster.grid import Box
from adraster.raster.patch import Patch
from adraster.raster.scene import Scene

# Windows keep inside such squares, so that each touches few stored tiles in any layout.
_TILE = 512
_ROUNDS = 4

Corners = list[tuple[int, int]]


@dataclass(frozen=True)
class Windows:
    """About `wanted` squares of `core` pixels, each read with a margin of `halo`."""

    core: int
    halo: int
    wanted: int
    focus: str = ""

    def visit(
        self,
        scene: Scene,
        rng: np.random.Generator,
        workers: Workers,
        progress: Callable[[float], None],
        function: Callable[..., Any],
        *args: Any,
    ) -> list[Any]:
        """`function(patch, box, ground, *args)` of the windows that hold any ground.

        `ground` marks the valid pixels of the core `box`, within the area in focus if there is one.
        """
        if self.focus:
            rounds = self._covering(scene.coverage(self.focus, self.core), rng)
        else:
            rounds = self._lattices(scene.grid.shape, rng)
        look = partial(self._look, function)
        kept = self._gather(scene, rounds, rng, workers, progress, look, args)
        if len(kept) < self.wanted // 2 and not self.focus:
            # Valid ground is scarce, and chance would miss most of it.
            rounds = self._covering(self._valid_cells(scene, workers, progress), rng)
            kept = self._gather(scene, rounds, rng, workers, progress, look, args)
        return kept

    def _gather(
        self,
        scene: Scene,
        rounds: Iterator[Corners],
        rng: np.random.Generator,
        workers: Workers,
        progress: Callable[[float], None],
        look: Callable[..., Any],
        args: tuple[Any, ...],
    ) -> list[Any]:
        kept: list[tuple[float, Any]] = []
        for corners in rounds:
            boxes = [Box(0, 0, self.core, self.core).moved(*corner) for corner in corners]
            tasks = (scene.map(look, b.grown(self.halo), b, *args) for b in boxes)
            for done, result in enumerate(workers.map(tasks, scene.boxes_together)):
                progress(done / len(boxes))
                if result is not None:
                    kept.append((rng.random(), result))
            # Each round covers the whole scene, so stopping between rounds favours no part of it.
            if len(kept) >= self.wanted // 2:
                break
        return [result for _, result in sorted(kept, key=lambda entry: entry[0])[: self.wanted]]

    def _look(self, function: Callable[..., Any], patch: Patch, box: Box, *args: Any) -> Any:
        ground = patch.valid & patch.areas[self.focus] if self.focus else patch.valid
        ground = ground[box.within(box.grown(self.halo))]
        return function(patch, box, ground, *args) if ground.any() else None

    def _valid_cells(
        self, scene: Scene, workers: Workers, progress: Callable[[float], None]
    ) -> np.ndarray:
        """Which squares of `core` pixels hold a valid one. This reads the whole scene."""
        rows, cols = (-(-side // self.core) * self.core for side in scene.chunk_shape())
        boxes = [cell for cell, _ in scene.grid.box.cells(rows, cols)]
        cells = np.zeros((boxes[-1].bottom // self.core, boxes[-1].right // self.core), bool)
        found = workers.map((scene.map(self._any_valid, b) for b in boxes), scene.boxes_together)
        for done, (box, part) in enumerate(zip(boxes, found, strict=True)):
            progress(done / len(boxes))
            cells[Box(*(edge // self.core for edge in box)).slices] = part
        return cells

    def _any_valid(self, patch: Patch) -> np.ndarray:
        by_cell = patch.valid.reshape(len(patch.valid) // self.core, self.core, -1, self.core)
        return np.asarray(by_cell.any(axis=(1, 3)))

    def _lattices(self, shape: tuple[int, int], rng: np.random.Generator) -> Iterator[Corners]:
        """One jittered lattice after another, from the top down, which suits files in strips."""
        height, width = shape
        # A row of the lattice keeps to one row of tiles, so the rows lie twice as densely.
        rows = round(2 * math.sqrt(self.wanted * height / width))
        if self.wanted <= (height // _TILE) * (width // _TILE):
            rows = min(rows, -(-height // _TILE))
        rows = int(np.clip(rows, 1, min(self.wanted, -(-height // self.core))))
        cols = int(np.clip(round(self.wanted / rows), 1, -(-width // self.core)))
        for _ in range(_ROUNDS):
            phase, *phases = rng.random(1 + rows)
            # Windows that shared their very rows would all meet a road, or all miss it.
            tops = np.column_stack([self._spread(height, rows, phase, rng) for _ in range(cols)])
            lefts = np.array([self._spread(width, cols, phase, rng) for phase in phases])
            yield sorted(zip(tops.ravel().tolist(), lefts.ravel().tolist(), strict=True))

    def _spread(
        self, length: int, count: int, phase: float, rng: np.random.Generator
    ) -> np.ndarray:
        """A start in each of `count` equal parts of an axis. `phase` chooses among their tiles."""
        tiles, play = -(-length // _TILE), _TILE - self.core - 2 * self.halo
        if tiles >= count and play >= 0:
            chosen = ((np.arange(count) + phase) * tiles / count).astype(int)
            return chosen * _TILE + self.halo + rng.integers(play + 1, size=count)
        part = length / count
        return (np.arange(count) * part + rng.random(count) * max(part - self.core, 0)).astype(int)

    def _covering(self, coverage: np.ndarray, rng: np.random.Generator) -> Iterator[Corners]:
        """The cells that hold some of an area, evenly picked where there are too many."""
        cells = np.argwhere(coverage) * self.core
        stride = max(1, -(-len(cells) // self.wanted))
        order = rng.random((-(-len(cells) // stride), stride)).argsort(axis=1)
        for turn in order.T[:_ROUNDS]:
            picks = np.arange(len(turn)) * stride + turn
            yield [(top, left) for top, left in cells[picks[picks < len(cells)]].tolist()]
