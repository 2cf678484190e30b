"""Telling finished jobs from stale ones, by two tags that a batch leaves in each layer."""

import hashlib
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from adraster._version import __version__
from adraster.batch.table import Row
from adraster.options import Options
from adraster.pipeline.inputs import input_files, open_inputs
from adraster.raster.gdal.locations import is_remote
from adraster.raster.gdal.tags import read_tags
from adraster.raster.grid import Box

_JOB, _FILES = "adraster_batch_job", "adraster_batch_files"
_NO_EFFECT = ("device", "scheduler", "chunk_size", "overwrite", "given")


@dataclass(frozen=True)
class Stamp:
    tags: dict[str, str]
    finished: bool
    answer: str
    # Whether every output that exists came from an earlier run of this row.
    replaceable: bool


def stamp(row: Row, options: Options) -> Stamp:
    folder = Path(row.output).parent

    def named(path: Any) -> str:
        """Relative, so that moving the whole batch redoes nothing."""
        if is_remote(str(path)) or Path(path).absolute().anchor != folder.anchor:
            return str(path)
        return os.path.relpath(path, folder)

    scene = open_inputs(row.sources, options)
    read = input_files(scene, options)
    read += [Path(str(options.examples).partition("|")[0])] if options.examples else []
    statuses = {named(file): file.stat() for file in read if file.exists()}
    inputs: list[Any] = [(name, s.st_size, s.st_mtime_ns) for name, s in statuses.items()]
    if any(map(is_remote, row.sources)):
        # A remote file shows no date, but a replaced scene differs in its middle.
        middle = Box(0, 0, 64, 64).moved(scene.grid.height // 2, scene.grid.width // 2)
        patch = scene.read(middle)
        inputs += [scene.grid, *(image[:, patch.valid].tobytes() for image in patch.images)]
    files = set(row.files("area", "areas", "marks", "model", "output"))
    settings = {
        name: [named(v) if v in files else v for v in (value if type(value) is tuple else [value])]
        for name, value in asdict(options).items()
        if name not in _NO_EFFECT
    }
    job = _digest([__version__, list(map(named, row.sources)), inputs, settings])

    outputs = {_digest(named(path)): Path(path) for path in (row.output, *options.outputs)}
    earlier = read_tags(row.output)
    existing = {name for name, path in outputs.items() if path.exists()}
    return Stamp(
        {_JOB: job, _FILES: " ".join(outputs)},
        finished=earlier.get(_JOB) == job and len(existing) == len(outputs),
        answer=earlier.get("adraster_answer", ""),
        replaceable=existing <= set(earlier.get(_FILES, "").split()),
    )


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]
