"""The verbs for Python. Options are those of the command line, with underscores for dashes."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from adraster.jobs import run_job
from adraster.options import make_options
from adraster.pipeline.layers import layer_tags
from adraster.pipeline.progress import silent
from adraster.pipeline.scoring import score_lazily
from adraster.pipeline.workers import open_workers
from adraster.raster.arrays import as_dataarray, open_image
from adraster.report.figures import Comparison
from adraster.report.roc import roc_curve

__all__ = ["change", "compare", "open_image", "roc_curve", "tiles"]


def change(before: Any, after: Any, output: Any = None, **options: Any) -> xr.DataArray:
    """Score the anomalous change between two images, given as paths or xarray objects.

    The model is fitted at once, on a sample. The result is a dask-backed (y, x) array on the grid
    of `before`, NaN where there is no valid data; a score s marks the top 10^-s of the scene.
    With `output` it is written there as a GeoTIFF, and the result reads that file.
    """
    return _scores("change", [before, after], output, options)


def tiles(image: Any, output: Any = None, **options: Any) -> xr.DataArray:
    """Score the tiles of one image that look like nothing else in it. See `change`."""
    return _scores("tiles", [image], output, options)


def compare(before: Any, after: Any, output: Any = None, **options: Any) -> Comparison:
    """ROC curves of all change methods on this scene; with `output`, as an HTML page too."""
    from adraster.comparison import run_comparison

    checked = make_options("compare", options)
    with open_workers(checked.scheduler) as workers:
        return run_comparison([before, after], output, checked, workers, silent)


def _scores(
    command: str, sources: Sequence[Any], output: Any, given: dict[str, Any]
) -> xr.DataArray:
    options = make_options(command, given)
    with open_workers(options.scheduler) as workers:
        summary = run_job(sources, output, options, workers, silent)
    # Naming the nodata value keeps a flat edge of zero scores from being taken for fill.
    scores = open_image(output, nodata=float("nan")).data[0] if output else score_lazily(summary)
    attrs = layer_tags(summary) | {"adraster_notes": " ".join(summary.scene.notes)}
    return as_dataarray(scores, summary.scene.grid, "score", attrs)
