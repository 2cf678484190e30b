"""A source seen on the scene's grid, and the dask task that reads a box of it.

Tasks nest without becoming tasks of their own, and dask does not look inside their plain
arguments. Only the slices of a dask array add anything to the graph.
"""

import os
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from adraster.kernels.resample import LATTICE, footprint_means
from adraster.raster.gdal.files import StoredReader
from adraster.raster.grid import Box
from adraster.raster.inputs.source import Source
from adraster.raster.offsets import Glide, Offsets
from adraster.raster.placement import Shift, Warp, corrected

MAX_WINDOW_BYTES = 48 << 20

# Not uuid4, whose system call gives up the GIL and then waits for it among busy threads.
_tokens = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_tokens.seed)

Pixels = tuple[np.ndarray, np.ndarray]  # (bands, rows, columns) and where they are valid
Graphs = list[HighLevelGraph]


@dataclass(frozen=True)
class _Slice:
    """Stands in for an array in a task, which is handed only its slice."""

    dtype: np.dtype
    stored: np.ndarray | None

    def read(self, window: Box) -> np.ndarray | None:
        return self.stored


@dataclass(frozen=True)
class Layer:
    source: Source
    placement: Shift | Glide | Warp = Shift()  # noqa: RUF009
    # For a mask: turns pixels into flags. The layer then holds the share of each pixel flagged.
    classify: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    # How many of the source's pixels around it decide a flag.
    reach: int = 0

    @property
    def dtype(self) -> np.dtype:
        own = np.dtype("uint8") if self.classify else self.source.dtype
        return own if isinstance(self.placement, Shift) else np.promote_types(own, np.float32)

    @property
    def lazy(self) -> bool:
        """Whether the pixels come from an array, not from a file that the task can open."""
        return not isinstance(self.source.reader, StoredReader)

    def corrected(self, offsets: Offsets) -> "Layer":
        assert not isinstance(self.placement, Glide)
        return replace(self, placement=corrected(self.placement, offsets, bool(self.classify)))

    def window(self, box: Box) -> Box | None:
        window = self.placement.window(box)
        whole = self.source.grid.box
        return (
            window and window.intersection(whole) and window.grown(self.reach).intersection(whole)
        )

    def task(self, box: Box, graphs: Graphs) -> Task:
        """A task for `read(box)`. The graphs that it depends on are added to `graphs`."""
        if not self.lazy:
            return Task(None, self.read, box)
        window = self.window(box)
        stored = window and self.source.reader.read(self.source.needs(window))
        if dask.is_dask_collection(stored):
            whole = stored.rechunk(-1)  # type: ignore[union-attr]
            key = (whole.name, 0, 0, 0)
            graphs.append(whole.dask.cull({key}))
            stored = TaskRef(key)
        return Task(None, self._detached.read, box, stored)

    @cached_property
    def _detached(self) -> "Layer":
        return self.holding(None)

    def holding(self, stored: np.ndarray | None) -> "Layer":
        """This layer with one slice in its array's place: the one that the next read needs."""
        reader: Any = _Slice(self.source.reader.dtype, stored)
        return replace(self, source=replace(self.source, reader=reader))

    def read(self, box: Box, stored: np.ndarray | None = None) -> Pixels:
        source, window = self.source, self.window(box)
        if window is None:
            count = 1 if self.classify else source.count
            return np.zeros((count, *box.shape), self.dtype), np.zeros(box.shape, bool)
        if stored is not None:
            stored = np.array(stored, order="C")  # the caller may write into what it gets
        elif self._too_large(window, box):
            return self._read_halves(box)
        else:
            stored = source.reader.read(source.needs(window))
        values, valid = source.interpret(stored, window)
        if self.classify:
            values, valid = self.classify(values, valid)[None].view("uint8"), np.ones_like(valid)
        if self.reach:
            outer, window = window, replace(self, reach=0).window(box) or window
            values, valid = values[:, *window.within(outer)], valid[window.within(outer)]
        if isinstance(self.placement, Shift):
            return padded(
                (values, valid), window, box.moved(self.placement.rows, self.placement.cols)
            )
        if isinstance(self.placement, Glide):
            return self.placement.apply(
                *padded((values, valid), window, self.placement.window(box)), box
            )
        if self.classify and not values.any():
            return np.zeros((1, *box.shape), self.dtype), np.ones(box.shape, bool)
        rows, cols = self.placement.scale
        footprint = (rows, cols) if self.classify else (max(rows, 1.0), max(cols, 1.0))
        return _resampled(values, valid, window, self.placement, box, footprint)

    def _too_large(self, window: Box, box: Box) -> bool:
        """A much finer source is averaged in pieces."""
        size = window.shape[0] * window.shape[1] * self.source.count * self.source.dtype.itemsize
        return isinstance(self.placement, Warp) and size > MAX_WINDOW_BYTES and max(box.shape) > 16

    def _read_halves(self, box: Box) -> Pixels:
        height, width = box.shape
        if height >= width:
            axis, middle = -2, box.top + height // 2
            halves = box._replace(bottom=middle), box._replace(top=middle)
        else:
            axis, middle = -1, box.left + width // 2
            halves = box._replace(right=middle), box._replace(left=middle)
        values, valid = zip(*map(self.read, halves), strict=True)
        return np.concatenate(values, axis), np.concatenate(valid, axis)


def padded(pixels: Pixels, inner: Box, outer: Box) -> Pixels:
    """Pixels of `inner` as those of `outer`, invalid in the rest."""
    if inner == outer:
        return pixels
    values = np.zeros((len(pixels[0]), *outer.shape), pixels[0].dtype)
    valid = np.zeros(outer.shape, bool)
    values[:, *inner.within(outer)], valid[inner.within(outer)] = pixels
    return values, valid


def new_token() -> str:
    return f"{_tokens.getrandbits(128):032x}"


def as_delayed(task: Task, graphs: Graphs) -> Delayed:
    # One layer of its own: dask merges layers by name, and two slices of one array leave
    # different tasks in layers of the same name.
    tasks = {key: node for graph in graphs for key, node in graph.items()} | {task.key: task}
    name = str(task.key)
    return Delayed(name, HighLevelGraph({name: tasks}, {name: set()}))


def call(function: Callable[..., Any], *args: Any) -> Delayed:
    """Like dask.delayed, which would take dataclasses apart. Arguments may be futures."""
    return as_delayed(Task(f"call-{new_token()}", function, *args), [])


def run(build: Callable[[Graphs], Task]) -> Any:
    """Evaluate a task now: in this thread, unless it depends on a dask array."""
    graphs: Graphs = []
    task = build(graphs)
    if not graphs:
        return task()
    return as_delayed(Task(f"read-{new_token()}", _identity, task), graphs).compute()


def _identity(value: Any) -> Any:
    return value


def _resampled(
    values: np.ndarray,
    valid: np.ndarray,
    window: Box,
    warp: Warp,
    box: Box,
    footprint: tuple[float, float],
) -> tuple[np.ndarray, np.ndarray]:
    """Means of the valid `values`, which hold `window`, for the pixels of `box`.

    A pixel is valid when the source is valid under its centre.
    """
    span, cols, rows = warp.nodes(box)
    out = np.zeros((len(values), *box.shape), np.promote_types(values.dtype, np.float32))
    covered = np.zeros(box.shape, bool)
    start = box.top - span.top * LATTICE, box.left - span.left * LATTICE
    values, valid = np.ascontiguousarray(values), np.ascontiguousarray(valid)
    footprint_means(
        values, valid, window[:2], rows, cols, start, footprint, warp.tear, out, covered
    )
    return out, covered
