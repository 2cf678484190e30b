"""Streaming a scene's scores into its layer, and its regions into the mask of flags."""

import zlib
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import date
from typing import Any

import numpy as np

from adraster._version import __version__
from adraster.errors import AdrasterError
from adraster.options import Options
from adraster.pipeline.job import Job
from adraster.pipeline.progress import REGIONS, Progress
from adraster.places.events import FIRST_CHANGED, Onsets
from adraster.places.pieces import Pieces
from adraster.places.regions import Regions
from adraster.raster.gdal.handles import GDAL_ERRORS
from adraster.raster.gdal.tags import add_tags
from adraster.raster.grid import Box, Grid
from adraster.raster.outputs.staging import Outputs
from adraster.raster.outputs.writer import LayerWriter, layer_bytes

_NO_FLAG = 255
MAX_REGION_PIXELS = 20_000_000


def layer_tags(job: Job) -> dict[str, str]:
    model, options = job.model, job.options
    meaning = f"s marks the top 10^-s of {job.population}"
    tags = {"version": __version__, "command": model.command, **model.settings}
    tags |= {
        "false_alarm_rate": str(options.rate),
        "flags": "places" if job.finds_places else "threshold",
        "level": f"{job.level:.7g}",
        "population": job.population,
        "values": "the method's uncalibrated statistic" if options.raw else meaning,
        "measured_up_to": f"{model.scale.measured_up_to:.2f}",
    }
    for name, image in zip(
        ("", "after_"), job.scene.images[:1] + job.scene.images[1:][-1:], strict=False
    ):
        tags |= {f"{name}input": image.name, f"{name}bands": ",".join(image.band_names)}
    return {f"adraster_{name}": value for name, value in tags.items()} | job.extra_tags


def answer_tags(job: Job) -> dict[str, str]:
    count = {"adraster_places": str(job.regions.count)} if job.regions else {}
    return {"adraster_answer": job.answer, **count}


def reserve_space(grid: Grid, output: Any, options: Options, outputs: Outputs) -> None:
    for path, dtype in ((output, "float32"), (options.flags, "uint8")):
        if path:
            outputs.require_space(path, layer_bytes(grid, dtype))


def write_layers(
    job: Job,
    blocks: Iterable[tuple[Box, np.ndarray, Pieces | None]],
    output: Any,
    outputs: Outputs,
    progress: Progress,
) -> None:
    """Write the blocks of scores, and any flags. The job gets its regions."""
    scene, model, options = job.scene, job.model, job.options
    tags, finder = layer_tags(job), job.finder
    wanted = job.needs_regions
    parts, gaps = [], {}
    with ExitStack() as stack:

        def writer(path: Any, dtype: str, nodata: float, description: str) -> LayerWriter:
            layer = LayerWriter(
                outputs, path, scene.grid, dtype=dtype, nodata=nodata, tags=tags,
                description=description,
            )  # fmt: skip
            return stack.enter_context(layer)

        layer = writer(output, "float32", np.nan, "statistic" if options.raw else "anomaly score")
        flags = options.flags and writer(options.flags, "uint8", _NO_FLAG, job.operating_point)
        for box, block, found in blocks:
            layer.write(box, block)
            invalid = np.isnan(block)
            if finder.level is not None:
                above = (model.calibrated(block) if options.raw else block) >= finder.level
                job.flagged += int(np.count_nonzero(above))
                check_region_pixels(job.flagged if wanted else 0)
                if flags:
                    flags.write(box, np.where(invalid, np.uint8(_NO_FLAG), above))
            elif flags:
                # Whether a piece is part of a place shows only when all chunks are in.
                gaps[box] = zlib.compress(np.packbits(invalid).data, 1) if invalid.any() else b""
            if found:
                parts.append(found)
        if not job.valid:
            raise AdrasterError("No pixel is valid in every input; check nodata, masks and bounds.")
        if wanted:
            progress(REGIONS, 0)
            job.regions = regions = finder.regions(scene, model, parts)
            job.flagged = regions.pixels if job.finds_places else job.flagged
            for box, packed in gaps.items():
                flags.write(box, _flags(regions, box, packed))
    try:
        add_tags(str(outputs.staged(output)), answer_tags(job))
    except GDAL_ERRORS:
        raise AdrasterError(
            f"Cannot finish {output}; free some space or write elsewhere."
        ) from None


def write_onsets(job: Job, onsets: Onsets, path: Any, outputs: Outputs) -> None:
    tags, grid = layer_tags(job) | answer_tags(job), job.scene.grid
    tags["adraster_values"] = "YYYYMMDD of the first date that shows a change; 0 for none"
    if len(days := np.unique(onsets.runs[:, FIRST_CHANGED]).tolist()):
        tags["adraster_onsets"] = " ".join(f"{date.fromordinal(day):%Y%m%d}" for day in days)
    how: dict[str, Any] = {"dtype": "int32", "nodata": 0, "tags": tags, "description": "onset"}
    with LayerWriter(outputs, path, grid, **how) as layer:
        for _, box in grid.box.cells(1024, 1024):
            layer.write(box, onsets(box))


def _flags(regions: Regions, box: Box, gaps: bytes) -> np.ndarray:
    block = np.zeros(box.shape, np.uint8)
    if gaps:
        invalid = np.unpackbits(np.frombuffer(zlib.decompress(gaps), np.uint8), count=block.size)
        block += _NO_FLAG * invalid.reshape(box.shape)
    block[regions.pixels_in(box)] = 1
    return block


def check_region_pixels(count: float) -> None:
    if count > MAX_REGION_PIXELS:
        raise AdrasterError(
            f"Regions are limited to {MAX_REGION_PIXELS:,} flagged pixels; "
            "lower --false-alarm-rate, or use --bounds."
        )
