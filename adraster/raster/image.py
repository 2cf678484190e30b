"""One input's bands, placed on a grid."""

from dataclasses import dataclass

import numpy as np
from dask.task_spec import Task

from adraster.raster.grid import Box
from adraster.raster.layer import Graphs, Layer, Pixels
from adraster.raster.roles import roles_of


@dataclass(frozen=True)
class Image:
    name: str
    layers: tuple[Layer, ...]

    @property
    def band_names(self) -> tuple[str, ...]:
        return tuple(name for layer in self.layers for name in layer.source.band_names)

    @property
    def roles(self) -> tuple[str, ...]:
        return roles_of(self.band_names)

    @property
    def count(self) -> int:
        return sum(layer.source.count for layer in self.layers)

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(*(layer.dtype for layer in self.layers))

    def task(self, box: Box, graphs: Graphs) -> Task:
        tasks = [layer.task(box, graphs) for layer in self.layers]
        return tasks[0] if len(tasks) == 1 else Task(None, _stack, self.dtype, *tasks)


def _stack(dtype: np.dtype, *parts: Pixels) -> Pixels:
    values, valid = zip(*parts, strict=True)
    return np.concatenate(values, dtype=dtype), np.logical_and.reduce(valid)
