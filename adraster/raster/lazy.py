"""A function of each chunk of a scene, as one blockwise layer of a dask array."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import dask
import dask.array
import numpy as np
from dask.blockwise import BlockIndex, blockwise
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from adraster.raster.grid import Box
from adraster.raster.layer import Layer, new_token
from adraster.raster.patch import Patch
from adraster.raster.scene import Scene

Chunks = tuple[tuple[int, ...], tuple[int, ...]]


def map_chunks(
    scene: Scene,
    function: Callable[[Patch, Box], np.ndarray],
    chunk: tuple[int, int],
    halo: int,
    dtype: np.dtype,
    bands: tuple[int, ...] = (),
) -> dask.array.Array:
    """`function(patch, box)` gives an array (*bands, rows, columns); the patch has a margin."""
    chunks = dask.array.core.normalize_chunks(chunk, scene.grid.shape)
    slices: list[Any] = []

    def detached(layer: Layer) -> Layer:
        if not layer.lazy:
            return layer
        slices.append(_slices(layer, scene, chunks, halo))
        return layer.holding(None)

    # A task of its own, so that it travels to each worker once.
    job = dask.delayed(
        _ChunkJob(scene.with_layers(detached), function, chunks, halo), traverse=False
    )
    new_axes = {f"band{n}": length for n, length in enumerate(bands)}
    arguments = [(BlockIndex(tuple(map(len, chunks))), "ij"), *((part, "ij") for part in slices)]
    name = f"chunk-{new_token()}"
    layer = blockwise(
        _ChunkJob.__call__,
        name,
        (*new_axes, *"ij"),
        TaskRef(job.key),
        None,
        *(
            item
            for argument, axes in arguments
            for item in (getattr(argument, "name", argument), axes)
        ),
        numblocks={part.name: part.numblocks for part in slices},
        new_axes=new_axes,
    )
    graph = HighLevelGraph.from_collections(name, layer, [job, *slices])
    return dask.array.Array(graph, name, (*((n,) for n in bands), *chunks), dtype)


def _box(chunks: Chunks, row: int, col: int) -> Box:
    (heights, widths) = chunks
    return Box(0, 0, heights[row], widths[col]).moved(row * heights[0], col * widths[0])


@dataclass(frozen=True)
class _ChunkJob:
    scene: Scene
    function: Callable[[Patch, Box], np.ndarray]
    chunks: Chunks
    halo: int

    def __call__(self, index: tuple[int, int], *slices: np.ndarray | None) -> np.ndarray:
        box, waiting = _box(self.chunks, *index), iter(slices)
        scene = self.scene.with_layers(lambda own: own.holding(next(waiting)) if own.lazy else own)
        patch = scene.read(box.grown(self.halo))
        scene.verify()
        return self.function(patch, box)


def _slices(layer: Layer, scene: Scene, chunks: Chunks, halo: int) -> dask.array.Array:
    """For each chunk, the slice of the layer's array that it needs, or None."""
    source, name = layer.source, f"slice-{new_token()}"
    lazy = dask.is_dask_collection(source.reader.read(Box(0, 0, 1, 1)))
    array = source.reader.read(source.grid.box).rechunk({0: -1}) if lazy else None
    edges = [[0, *accumulate(sizes)] for sizes in array.chunks[1:]] if array is not None else []
    tasks: dict[Any, Any] = {}
    for index in np.ndindex(*map(len, chunks)):
        key = (name, *index)
        window = layer.window(scene.reading(_box(chunks, *index).grown(halo)))
        window = window and source.needs(window)
        if window is None or array is None:
            tasks[key] = DataNode(key, window and source.reader.read(window))
            continue
        rows, cols = (
            range(bisect_right(axis, part.start) - 1, bisect_left(axis, part.stop))
            for axis, part in zip(edges, window.slices, strict=True)
        )
        cells = [
            Box(edges[0][r], edges[1][c], edges[0][r + 1], edges[1][c + 1])
            for r in rows
            for c in cols
        ]
        blocks = [TaskRef((array.name, 0, r, c)) for r in rows for c in cols]
        tasks[key] = Task(key, partial(_joined, window, cells), *blocks)
    graph = HighLevelGraph.from_collections(name, tasks, [] if array is None else [array])
    return dask.array.Array(graph, name, chunks, object)


def _joined(window: Box, cells: list[Box], *blocks: np.ndarray) -> np.ndarray:
    out = np.empty((len(blocks[0]), *window.shape), blocks[0].dtype)
    for cell, block in zip(cells, blocks, strict=True):
        if part := cell.intersection(window):
            out[:, *part.within(window)] = block[:, *part.within(cell)]
    return out
