"""One `change` or `tiles` job from inputs to files, for the command line, Python and batches."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from adraster.errors import AdrasterError
from adraster.kernels.backend import using
from adraster.options import ChangeOptions, Options, TilesOptions
from adraster.pipeline.examples import open_marks, protect_verdicts, with_marks
from adraster.pipeline.fitting import fit_model
from adraster.pipeline.inputs import input_files, open_inputs
from adraster.pipeline.job import Job
from adraster.pipeline.layers import check_region_pixels, reserve_space, write_layers
from adraster.pipeline.progress import REPORT, Progress
from adraster.pipeline.registration import registered
from adraster.pipeline.saved import check_scene, open_model
from adraster.pipeline.scoring import score_blocks
from adraster.pipeline.workers.base import Workers
from adraster.pipeline.workers.device import choose_devices
from adraster.places.regions import Regions
from adraster.raster.outputs.staging import Outputs
from adraster.raster.outputs.vectors import check_polygon_path, write_polygons
from adraster.raster.scene import Scene
from adraster.scoring.model import Model


def run_job(
    sources: Sequence[Any],
    output: Any,
    options: ChangeOptions | TilesOptions,
    workers: Workers,
    progress: Progress,
    tags: dict[str, str] | None = None,
) -> Job:
    """Fit or load the model and write what is asked for. Without an output nothing is scored."""
    saved = open_model(options) if options.model else None
    scene = open_inputs(sources, options, saved)
    check_outputs(scene, output, options)
    scene, marks = open_marks(scene, options)
    paths = [path for path in (output, *options.outputs) if path]
    with Outputs(paths, inputs=input_files(scene, options), overwrite=options.overwrite) as outputs:
        reserve_space(scene.grid, output, options, outputs)
        protect_verdicts(scene, marks, options)
        if saved:
            check_scene(saved, options.model, scene, workers)
        scene = registered(scene, _largest_offset(options, saved), workers, progress)
        scene = with_marks(scene, marks, workers) if marks else scene
        method = saved.method if saved else options.settings.method
        devices = choose_devices(scene, method, options, workers)
        with using(devices.fitting):
            model = saved or fit_model(scene, options, workers, progress)
        ran_on = f"{devices.description} ({workers.description})"
        job = Job(scene, model, options, devices.scoring, ran_on, tags or {}, marks)
        if options.save_model:
            from adraster.scoring.model_file import save_model

            save_model(model, outputs.staged(options.save_model))
        if output:
            blocks = score_blocks(job, workers, progress, job.finder if job.needs_regions else None)
            write_layers(job, blocks, output, outputs, progress)
        if job.regions:
            write_regions(job, job.regions, output, outputs, workers, progress)
        scene.verify()
    job.written = list(map(str, paths))
    return job


def _largest_offset(options: Options, saved: Model | None) -> int:
    if saved and (saved.as_stored or "shift" not in options.given):
        return 0 if saved.as_stored else int(saved.settings.get("shift", 0))
    return options.largest_offset


def check_outputs(scene: Scene, output: Any, options: Options) -> None:
    if not output and (options.flags or options.wants_regions or options.json):
        raise AdrasterError("Flags, regions and reports come from the layer; give an output too.")
    for path in filter(None, (output, options.flags, getattr(options, "onset", None))):
        if Path(path).suffix.lower() not in (".tif", ".tiff"):
            raise AdrasterError(f"{path} would be a GeoTIFF; end its name with .tif.")
    if options.regions:
        check_polygon_path(options.regions, scene.grid)
    if options.false_alarm_rate and (options.wants_regions or options.json):
        check_region_pixels(scene.grid.size * options.false_alarm_rate)


def write_regions(
    job: Job, regions: Regions, output: Any, outputs: Outputs, workers: Workers, progress: Progress
) -> None:
    options = job.options
    if options.json:
        outputs.staged(options.json).write_text(json.dumps(job.as_dict(regions), indent=1) + "\n")
    if options.regions:
        from adraster.places.table import table_of

        path = outputs.staged(options.regions)
        write_polygons(path, *table_of(regions, job.marks), job.scene.grid.crs)
    if options.report:
        from adraster.report.job_page import write_report

        progress(REPORT, 0)
        layer, page = outputs.staged(output), outputs.staged(options.report)
        write_report(page, job, regions, layer, workers)
