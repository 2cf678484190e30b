"""One `compare` job from inputs to figures, for the command line and Python."""

import json
from collections.abc import Sequence
from typing import Any

from adraster.errors import AdrasterError
from adraster.options import CompareOptions
from adraster.pipeline.evaluation import against_scrambled
from adraster.pipeline.inputs import open_inputs
from adraster.pipeline.progress import REPORT, Progress
from adraster.pipeline.registration import registered
from adraster.pipeline.truth import against_truth, with_truth
from adraster.pipeline.workers.base import Workers
from adraster.pipeline.workers.device import choose_devices
from adraster.raster.outputs.staging import Outputs
from adraster.report.figures import Comparison
from adraster.report.roc import Curve


def run_comparison(
    sources: Sequence[Any],
    output: Any,
    options: CompareOptions,
    workers: Workers,
    progress: Progress,
) -> Comparison:
    """Measure every change method on this pair, and write the page and JSON if asked to."""
    if output and not str(output).lower().endswith((".html", ".htm")):
        raise AdrasterError(f"{output} would be a web page; end its name with .html.")
    scene = open_inputs(sources, options)
    labelled = options.truth is not None
    if labelled:
        scene = with_truth(scene, options.truth)
    paths = [path for path in (output, *options.outputs) if path]
    with Outputs(paths, inputs=scene.files, overwrite=options.overwrite) as outputs:
        scene = registered(scene, options.largest_offset, workers, progress)
        evaluate = against_truth if labelled else against_scrambled
        # So few pixels are scored that a GPU is used only on request.
        device = "cpu"
        if options.device == "gpu":
            device = choose_devices(scene, options.settings.method, options, workers).scoring
        evaluation = evaluate(scene, options, device, workers, progress)
        scene.verify()
        progress(REPORT, 0)
        applied = evaluation.options
        comparison = Comparison(
            inputs=[image.name for image in scene.images],
            against="truth" if labelled else "scrambled",
            curves={method: Curve.of(*scores) for method, scores in evaluation.scores.items()},
            refusals=evaluation.refusals,
            false_alarm_rate=options.rate,
            f1=evaluation.f1,
            settings={
                "trim": applied.trim_setting,
                "context": applied.context,
                "shift": applied.largest_offset,
                "seed": applied.seed,
            },
            notes=[*scene.notes, *evaluation.notes],
        )
        if options.json:
            outputs.staged(options.json).write_text(json.dumps(comparison.as_dict()) + "\n")
        if output:
            from adraster.report.compare_page import write_comparison

            write_comparison(outputs.staged(output), comparison)
    comparison.written = list(map(str, paths))
    return comparison
