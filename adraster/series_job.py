"""One `series` job from inputs to files."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from adraster.jobs import check_outputs, write_regions
from adraster.options import SeriesOptions
from adraster.pipeline.examples import open_marks, protect_verdicts, with_marks
from adraster.pipeline.inputs import input_files, narrowed, readings
from adraster.pipeline.layers import reserve_space, write_layers, write_onsets
from adraster.pipeline.progress import Progress
from adraster.pipeline.series.fitting import fit_series
from adraster.pipeline.series.job import SeriesJob
from adraster.pipeline.series.scoring import Follower, follow_chunks
from adraster.pipeline.workers.base import Here, Workers
from adraster.places.dated import DatedRegions
from adraster.raster.inputs.source import Opened
from adraster.raster.outputs.staging import Outputs
from adraster.raster.scene import Scene, scene_of
from adraster.raster.series import by_day, open_series, recent


def run_series(
    sources: Sequence[Any],
    output: Any,
    options: SeriesOptions,
    workers: Workers,
    progress: Progress,
) -> SeriesJob:
    days, (reading,) = by_day(sources), readings(options, 1)

    def frame(first: list[Opened]) -> Scene:
        masks = options.mask, options.mask_values
        return narrowed(scene_of([first], [reading.classes], options.bounds, *masks), options)

    wanted = recent(days, options.since)
    scene, elsewhere = open_series(days, wanted, replace(reading, in_series=True), frame)
    check_outputs(scene, output, options)
    scene, marks = open_marks(scene, options)
    paths = [output, *options.outputs]
    with Outputs(paths, inputs=input_files(scene, options), overwrite=options.overwrite) as outputs:
        reserve_space(scene.grid, output, options, outputs)
        protect_verdicts(scene, marks, options)
        fitted = fit_series(scene, options, workers, progress)
        dates, scene = fitted.dates, scene.with_notes(*fitted.notes)
        if marks:
            shown = with_marks(scene.only(fitted.reference.unmasked()), marks, Here())
            scene = scene.with_notes(*shown.notes)
            dates = (*dates[:-1], replace(dates[-1], areas=shown.areas))
        skipped = dict.fromkeys(elsewhere, "lying elsewhere") | fitted.skipped
        ran_on = f"the CPU ({workers.description})"
        job = SeriesJob(
            scene,
            fitted.model,
            options,
            "cpu",
            ran_on,
            {},
            marks,
            dates=dates,
            skipped=skipped,
            clearest=fitted.reference.day,
        )
        blocks = follow_chunks(job, Follower(dates, fitted.model, job.finder), workers, progress)
        write_layers(job, blocks, output, outputs, progress)
        assert isinstance(job.regions, DatedRegions)
        if options.onset:
            write_onsets(job, job.regions.onsets, options.onset, outputs)
        write_regions(job, job.regions, output, outputs, workers, progress)
        scene.verify()
    job.written = list(map(str, paths))
    return job
