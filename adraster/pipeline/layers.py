"""Streaming a scene's scores into its layer and its mask of flags."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from adraster._version import __version__
from adraster.errors import AdrasterError
from adraster.pipeline.job import Job
from adraster.pipeline.progress import Progress
from adraster.pipeline.scoring import Inspect, score_blocks
from adraster.pipeline.workers.base import Workers
from adraster.raster.outputs.staging import Outputs
from adraster.raster.outputs.writer import LayerWriter
from adraster.scoring.calibration import threshold

_NO_FLAG = 255
MAX_REGION_PIXELS = 20_000_000


def layer_tags(job: Job) -> dict[str, str]:
    model, options = job.model, job.options
    meaning = f"s marks the top 10^-s of {job.population}"
    tags = {"version": __version__, "command": model.command, **model.settings}
    tags |= {
        "false_alarm_rate": str(options.false_alarm_rate),
        "population": job.population,
        "values": "the method's uncalibrated statistic" if options.raw else meaning,
        "measured_up_to": f"{model.scale.measured_up_to:.2f}",
    }
    for name, image in zip(("", "after_"), job.scene.images, strict=False):
        tags |= {f"{name}input": image.name, f"{name}bands": ",".join(image.band_names)}
    return {f"adraster_{name}": value for name, value in tags.items()} | job.extra_tags


def write_layers(
    job: Job,
    output: Any,
    outputs: Outputs,
    workers: Workers,
    progress: Progress,
    inspect: Inspect | None,
) -> list[Any]:
    """Count pixels into the job, and return what `inspect` found in the chunks."""
    scene, model, options = job.scene, job.model, job.options
    tags, level = layer_tags(job), threshold(options.false_alarm_rate)
    findings = []
    with ExitStack() as stack:

        def writer(path: Any, dtype: str, nodata: float, description: str) -> LayerWriter:
            layer = LayerWriter(
                outputs, path, scene.grid, dtype=dtype, nodata=nodata, tags=tags,
                description=description,
            )  # fmt: skip
            return stack.enter_context(layer)

        layer = writer(output, "float32", np.nan, "statistic" if options.raw else "anomaly score")
        flags = options.flags and writer(options.flags, "uint8", _NO_FLAG, job.operating_point)
        for box, block, found in score_blocks(job, workers, progress, inspect):
            layer.write(box, block)
            scores = model.calibrated(block) if options.raw else block
            invalid, above = np.isnan(scores), scores >= level
            job.valid += block.size - int(np.count_nonzero(invalid))
            job.flagged += int(np.count_nonzero(above))
            if flags:
                flags.write(box, np.where(invalid, np.uint8(_NO_FLAG), above))
            if found:
                check_region_pixels(job.flagged)
                findings.append(found)
    if not job.valid:
        raise AdrasterError("No pixel is valid in every input; check nodata, masks and bounds.")
    return findings


def check_region_pixels(count: float) -> None:
    if count > MAX_REGION_PIXELS:
        raise AdrasterError(
            f"Regions are limited to {MAX_REGION_PIXELS:,} flagged pixels; "
            "lower --false-alarm-rate, or use --bounds."
        )
