"""The verbs for Python. Options are those of the command line, with underscores for dashes.

An option that is None is not given, which lets a saved model supply it.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from tempfile import TemporaryDirectory
from typing import Any, Never, Protocol

import pandas as pd
import xarray as xr

from adraster.answers import find_places, linked, with_onsets
from adraster.jobs import run_job
from adraster.options import MapCommand, make_options
from adraster.pipeline.job import Job
from adraster.pipeline.layers import answer_tags, layer_tags
from adraster.pipeline.progress import silent
from adraster.pipeline.scoring import score_lazily
from adraster.pipeline.workers.choice import open_workers
from adraster.raster.dataarrays import as_dataarray, open_image
from adraster.raster.outputs.staging import PathLike
from adraster.report.figures import Comparison
from adraster.report.roc import roc_curve

__all__ = ["change", "compare", "find_places", "open_image", "roc_curve", "series", "tiles"]


class Item(Protocol):
    """A pystac.Item or ItemCollection."""

    extra_fields: dict[str, Any]


Raster = PathLike | xr.DataArray | xr.Dataset | Item


class Shapes(Protocol):
    """A GeoDataFrame, a GeoSeries, or a shapely geometry in the first image's coordinates."""

    @property
    def __geo_interface__(self) -> Any: ...


# A raster, or polygons in a file or in memory.
Area = Raster | Shapes
Bands = Sequence[int | str] | int | str
Numbers = Sequence[float] | float | str
Day = date | str


def change(
    before: Raster,
    after: Raster,
    output: PathLike | None = None,
    *,
    method: str | None = None,
    context: int | None = None,
    shift: int | None = None,
    after_bands: Bands | None = None,
    false_alarm_rate: float | None = None,
    flags: PathLike | None = None,
    regions: PathLike | None = None,
    report: PathLike | None = None,
    json: PathLike | None = None,
    min_area: float | None = None,
    top: int | None = None,
    examples: PathLike | Shapes | pd.DataFrame | None = None,
    bands: Bands | None = None,
    bounds: Sequence[float] | None = None,
    aoi: Area | None = None,
    nodata: Numbers | None = None,
    mask: Area | Sequence[Area] | None = None,
    mask_values: Numbers | None = None,
    mask_classes: Sequence[str] | str | None = None,
    dates: Sequence[Day] | Day | None = None,
    normal: Area | None = None,
    trim: float | None = None,
    raw: bool = False,
    save_model: PathLike | None = None,
    model: PathLike | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    chunk_size: int | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    **unknown: Never,
) -> xr.DataArray:
    """Score the anomalous change between two images, given as paths or xarray objects.

    The model is fitted at once, on a sample. The result is a dask-backed (y, x) array on the grid
    of `before`, NaN where there is no valid data; a score s marks the top 10^-s of the scene's
    ordinary ground. With `output` it is written there as a GeoTIFF, and the result reads that file.
    `adraster.find_places(result)` gives the places that stand out.

    Parameters
    ----------
    before, after
        The earlier and the later image: files, products, patterns, STAC items or xarray objects.
    output
        A GeoTIFF to write the scores to. Flags, regions and a report need one.
    method
        Detector. One of "svm", "chronochrome", "chronochrome-reverse", "covariance-equalization",
        "covariance-equalization-unrotated", "hyperbolic", "ec-hyperbolic", "svm-weighted",
        "svm-equal", "svm-least-squares". By default "svm".
    context
        Radius in pixels of the neighbourhood that counts as evidence; 0 is per pixel. By default
        12.
    shift
        Look this many pixels far, and at least 32, for an offset between the dates, and correct it.
        0 leaves the images as they lie. By default 32.
    after_bands
        Bands of the later image, where they differ from the earlier one's.
    false_alarm_rate
        Flag every pixel that scores as high as this share of the ordinary ones, such as 0.001,
        instead of finding places.
    flags
        Write the places as a mask.
    regions
        Write the places as ranked polygons.
    report
        Write a page with pictures of the top places.
    json
        Write the answer and its figures as JSON.
    min_area
        Drop smaller places: square metres, or pixels for an image without a CRS. By default 0.
    top
        List this many regions at most, with weaker candidates if places are fewer.
    examples
        Points or polygons to learn from, whose column verdict says yes or no; without that column,
        all say yes.
    bands
        Bands to read, by number from 1 or by name. By default, all that hold imagery.
    bounds
        Read only (left, bottom, right, top), in the first image's coordinates.
    aoi
        Polygons to stay within; nothing outside them is scored.
    nodata
        The value that marks missing pixels; give two if the dates differ.
    mask
        Leave out these polygons, a quality mask's clouds, or another raster's nonzero pixels.
    mask_values
        Leave out only these classes of a mask raster, such as [3, 8, 9, 10].
    mask_classes
        What a product's quality mask leaves out, beside fill; none switches it off. Some of
        "cloud", "shadow", "cirrus", "snow", "water", "none". By default "cloud,shadow,cirrus".
    dates
        The day to take from a cube or collection, as YYYY-MM-DD; one for each image.
    normal
        Raster or polygons of ground known to be ordinary: fit and calibrate there.
    trim
        Share of the most suspect pixels left out of the fit; 0 fits on all. By default the changed
        areas for change, 0.05 for tiles, and 0 on known ordinary ground.
    raw
        Write the method's own statistic, uncalibrated.
    save_model
        Save the fitted model.
    model
        Apply a saved model, with its calibration, and fit nothing.
    device
        Where to compute. One of "auto", "cpu", "gpu". By default "auto".
    scheduler
        Run on a dask cluster: its address, tcp://host:port, or scheduler file.
    chunk_size
        Side in pixels of the pieces scored at once. By default it follows the file's layout.
    seed
        Seed of the sample and the fit. By default 0.
    overwrite
        Replace existing outputs.
    """
    return _scores("change", [before, after], output, _given(change, locals()))


def tiles(
    image: Raster,
    output: PathLike | None = None,
    *,
    method: str | None = None,
    tile_size: int | None = None,
    dissimilar: Area | None = None,
    training: str | None = None,
    visible: str | None = None,
    gibbs_cycles: int | None = None,
    false_alarm_rate: float | None = None,
    flags: PathLike | None = None,
    regions: PathLike | None = None,
    report: PathLike | None = None,
    json: PathLike | None = None,
    min_area: float | None = None,
    top: int | None = None,
    examples: PathLike | Shapes | pd.DataFrame | None = None,
    bands: Bands | None = None,
    bounds: Sequence[float] | None = None,
    aoi: Area | None = None,
    nodata: Numbers | None = None,
    mask: Area | Sequence[Area] | None = None,
    mask_values: Numbers | None = None,
    mask_classes: Sequence[str] | str | None = None,
    dates: Sequence[Day] | Day | None = None,
    normal: Area | None = None,
    trim: float | None = None,
    raw: bool = False,
    save_model: PathLike | None = None,
    model: PathLike | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    chunk_size: int | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    **unknown: Never,
) -> xr.DataArray:
    """Score the tiles of one image that look like nothing else in it.

    The result is as for `change`.

    Parameters
    ----------
    image
        A path, a pattern of one-band files, or an xarray object.
    output
        A GeoTIFF to write the scores to. Flags, regions and a report need one.
    method
        Detector. One of "rbm", "rx", "tile-rx". By default "rbm".
    tile_size
        Side of a tile in pixels. By default 8.
    dissimilar
        Imagery that the RBM should unlearn: a raster, or polygons on the scene.
    training
        The RBM's kind of contrastive divergence. One of "dissimilar", "persistent", "plain". By
        default "dissimilar".
    visible
        The RBM's visible units. One of "gaussian", "binary". By default "gaussian".
    gibbs_cycles
        The RBM's Gibbs cycles, in training and in scoring. By default 5.
    false_alarm_rate
        Flag every pixel that scores as high as this share of the ordinary ones, such as 0.001,
        instead of finding places.
    flags
        Write the places as a mask.
    regions
        Write the places as ranked polygons.
    report
        Write a page with pictures of the top places.
    json
        Write the answer and its figures as JSON.
    min_area
        Drop smaller places: square metres, or pixels for an image without a CRS. By default 0.
    top
        List this many regions at most, with weaker candidates if places are fewer.
    examples
        Points or polygons to learn from, whose column verdict says yes or no; without that column,
        all say yes.
    bands
        Bands to read, by number from 1 or by name. By default, all that hold imagery.
    bounds
        Read only (left, bottom, right, top), in the first image's coordinates.
    aoi
        Polygons to stay within; nothing outside them is scored.
    nodata
        The value that marks missing pixels; give two if the dates differ.
    mask
        Leave out these polygons, a quality mask's clouds, or another raster's nonzero pixels.
    mask_values
        Leave out only these classes of a mask raster, such as [3, 8, 9, 10].
    mask_classes
        What a product's quality mask leaves out, beside fill; none switches it off. Some of
        "cloud", "shadow", "cirrus", "snow", "water", "none". By default "cloud,shadow,cirrus".
    dates
        The day to take from a cube or collection, as YYYY-MM-DD; one for each image.
    normal
        Raster or polygons of ground known to be ordinary: fit and calibrate there.
    trim
        Share of the most suspect pixels left out of the fit; 0 fits on all. By default the changed
        areas for change, 0.05 for tiles, and 0 on known ordinary ground.
    raw
        Write the method's own statistic, uncalibrated.
    save_model
        Save the fitted model.
    model
        Apply a saved model, with its calibration, and fit nothing.
    device
        Where to compute. One of "auto", "cpu", "gpu". By default "auto".
    scheduler
        Run on a dask cluster: its address, tcp://host:port, or scheduler file.
    chunk_size
        Side in pixels of the pieces scored at once. By default it follows the file's layout.
    seed
        Seed of the sample and the fit. By default 0.
    overwrite
        Replace existing outputs.
    """
    return _scores("tiles", [image], output, _given(tiles, locals()))


def series(
    images: Raster | Iterable[Raster],
    output: PathLike | None = None,
    *,
    onset: PathLike | None = None,
    since: Day | None = None,
    shift: int | None = None,
    false_alarm_rate: float | None = None,
    flags: PathLike | None = None,
    regions: PathLike | None = None,
    report: PathLike | None = None,
    json: PathLike | None = None,
    min_area: float | None = None,
    top: int | None = None,
    examples: PathLike | Shapes | pd.DataFrame | None = None,
    bands: Bands | None = None,
    bounds: Sequence[float] | None = None,
    aoi: Area | None = None,
    nodata: Numbers | None = None,
    mask: Area | Sequence[Area] | None = None,
    mask_values: Numbers | None = None,
    mask_classes: Sequence[str] | str | None = None,
    scheduler: str | None = None,
    chunk_size: int | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    **unknown: Never,
) -> xr.DataArray:
    """Find and date the lasting changes in many dates of one place.

    The result holds each pixel's highest score. Its coordinate `onset` is the first date that shows
    a place, as YYYYMMDD, or 0; `adraster.find_places(result)` gives the places with their dates.

    Parameters
    ----------
    images
        Five dates or more: a cube with a time axis, STAC items, a pattern, or a list of images.
    output
        A GeoTIFF to write the scores to. Without one they are held in memory.
    onset
        Write the first date of each change, as YYYYMMDD.
    since
        Report only what began on this day or later; earlier dates are history.
    shift
        Look this many pixels far, and at least 32, for an offset between the dates, and correct it.
        0 leaves the images as they lie. By default 32.
    false_alarm_rate
        Flag every pixel that scores as high as this share of the ordinary ones, such as 0.001,
        instead of finding places.
    flags
        Write the places as a mask.
    regions
        Write the places as ranked polygons.
    report
        Write a page with pictures of the top places.
    json
        Write the answer and its figures as JSON.
    min_area
        Drop smaller places: square metres, or pixels for an image without a CRS. By default 0.
    top
        List this many regions at most, with weaker candidates if places are fewer.
    examples
        Points or polygons to learn from, whose column verdict says yes or no; without that column,
        all say yes.
    bands
        Bands to read, by number from 1 or by name. By default, all that hold imagery.
    bounds
        Read only (left, bottom, right, top), in the first image's coordinates.
    aoi
        Polygons to stay within; nothing outside them is scored.
    nodata
        The value that marks missing pixels; give two if the dates differ.
    mask
        Leave out these polygons, a quality mask's clouds, or another raster's nonzero pixels.
    mask_values
        Leave out only these classes of a mask raster, such as [3, 8, 9, 10].
    mask_classes
        What a product's quality mask leaves out, beside fill; none switches it off. Some of
        "cloud", "shadow", "cirrus", "snow", "water", "none". By default "cloud,shadow,cirrus".
    scheduler
        Run on a dask cluster: its address, tcp://host:port, or scheduler file.
    chunk_size
        Side in pixels of the pieces scored at once. By default it follows the file's layout.
    seed
        Seed of the sample and the fit. By default 0.
    overwrite
        Replace existing outputs.
    """
    checked = make_options("series", _given(series, locals()))

    from adraster.series_job import run_series

    one = isinstance(images, str | os.PathLike | xr.DataArray | xr.Dataset) or hasattr(
        images, "extra_fields"
    )
    sources: list[Any] = [images] if one else list(images)  # type: ignore[arg-type]
    with TemporaryDirectory() as scratch, open_workers(checked.scheduler) as workers:
        job = run_series(sources, output or f"{scratch}/scores.tif", checked, workers, silent)
        scores = _result(job, job.written[0])
        return with_onsets(scores if output else scores.load(scheduler="threads"), job)


def compare(
    before: Raster,
    after: Raster,
    output: PathLike | None = None,
    *,
    context: int | None = None,
    shift: int | None = None,
    after_bands: Bands | None = None,
    truth: Area | None = None,
    false_alarm_rate: float | None = None,
    json: PathLike | None = None,
    bands: Bands | None = None,
    bounds: Sequence[float] | None = None,
    aoi: Area | None = None,
    nodata: Numbers | None = None,
    mask: Area | Sequence[Area] | None = None,
    mask_values: Numbers | None = None,
    mask_classes: Sequence[str] | str | None = None,
    dates: Sequence[Day] | Day | None = None,
    normal: Area | None = None,
    trim: float | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    chunk_size: int | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    **unknown: Never,
) -> Comparison:
    """ROC curves of all change methods on this scene; with `output`, as an HTML page too.

    Parameters
    ----------
    before, after
        The earlier and the later image: files, products, patterns, STAC items or xarray objects.
    output
        An HTML page to write.
    context
        Radius in pixels of the neighbourhood that counts as evidence; 0 is per pixel. By default
        12.
    shift
        Look this many pixels far, and at least 32, for an offset between the dates, and correct it.
        0 leaves the images as they lie. By default 32.
    after_bands
        Bands of the later image, where they differ from the earlier one's.
    truth
        Known changes: polygons, or a raster with 1 for changed and 0 for unchanged.
    false_alarm_rate
        Flag every pixel that scores as high as this share of the ordinary ones, such as 0.001,
        instead of finding places.
    json
        Write the answer and its figures as JSON.
    bands
        Bands to read, by number from 1 or by name. By default, all that hold imagery.
    bounds
        Read only (left, bottom, right, top), in the first image's coordinates.
    aoi
        Polygons to stay within; nothing outside them is scored.
    nodata
        The value that marks missing pixels; give two if the dates differ.
    mask
        Leave out these polygons, a quality mask's clouds, or another raster's nonzero pixels.
    mask_values
        Leave out only these classes of a mask raster, such as [3, 8, 9, 10].
    mask_classes
        What a product's quality mask leaves out, beside fill; none switches it off. Some of
        "cloud", "shadow", "cirrus", "snow", "water", "none". By default "cloud,shadow,cirrus".
    dates
        The day to take from a cube or collection, as YYYY-MM-DD; one for each image.
    normal
        Raster or polygons of ground known to be ordinary: fit and calibrate there.
    trim
        Share of the most suspect pixels left out of the fit; 0 fits on all. By default the changed
        areas for change, 0.05 for tiles, and 0 on known ordinary ground.
    device
        Where to compute. One of "auto", "cpu", "gpu". By default "auto".
    scheduler
        Run on a dask cluster: its address, tcp://host:port, or scheduler file.
    chunk_size
        Side in pixels of the pieces scored at once. By default it follows the file's layout.
    seed
        Seed of the sample and the fit. By default 0.
    overwrite
        Replace existing outputs.
    """
    checked = make_options("compare", _given(compare, locals()))

    from adraster.comparison import run_comparison

    with open_workers(checked.scheduler) as workers:
        return run_comparison([before, after], output, checked, workers, silent)


def _given(verb: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The options among a verb's arguments, with any misspelt ones for the error to name."""
    return {name: arguments[name] for name in verb.__kwdefaults__ or ()} | arguments["unknown"]


def _scores(
    command: MapCommand, sources: Sequence[Any], output: Any, given: dict[str, Any]
) -> xr.DataArray:
    options = make_options(command, given)
    with open_workers(options.scheduler) as workers:
        return _result(run_job(sources, output, options, workers, silent), output)


def _result(job: Job, output: Any) -> xr.DataArray:
    # Naming the nodata value keeps a flat edge of zero scores from being taken for fill.
    scores = open_image(output, nodata=float("nan")).data[0] if output else score_lazily(job)
    attrs = layer_tags(job) | {"adraster_notes": " ".join(job.notes)}
    attrs |= answer_tags(job) if output else {}
    return linked(as_dataarray(scores, job.scene.grid, "score", attrs), job)
