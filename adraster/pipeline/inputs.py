"""Opening what a job's options name: the scene, and a saved model that fits it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from adraster.errors import AdrasterError
from adraster.options import Options
from adraster.raster.chunks import bytes_per_pixel
from adraster.raster.inputs.opening import Reading
from adraster.raster.scene import Scene, open_scene
from adraster.scoring.model import Model

# What scoring holds for a pixel beside its bands.
_WORKING_BYTES = 80
_MAX_CHUNK_BYTES = 4 << 30


def readings(options: Options, count: int) -> list[Reading]:
    """How to read each of a job's images."""
    for name, values in (("--nodata", options.nodata), ("--dates", options.dates)):
        if len(values) > count:
            raise AdrasterError(f"{name} takes one value, or one for each image.")
    bands = options.bands, getattr(options, "after_bands", None) or options.bands
    nodata, days = (options.nodata or (None,)) * 2, (options.dates or (None,)) * 2
    classes = tuple(kind for kind in options.mask_classes if kind != "none")
    return [Reading(bands[n], nodata[n], days[n], classes) for n in range(count)]


def open_inputs(sources: Sequence[Any], options: Options, saved: Model | None = None) -> Scene:
    how = readings(options, len(sources))
    if saved:
        pairs = zip(how, saved.band_names, strict=True)
        how = [replace(own, physical=not saved.as_stored, kept=names) for own, names in pairs]
    scene = open_scene(
        sources, how, bounds=options.bounds, masks=options.mask, mask_values=options.mask_values
    )
    first, last = scene.images[0], scene.images[-1]
    if first.day and last.day and first.day > last.day:
        scene = scene.with_notes(
            f"{first.name} is the later image, so gains and losses are the other way round."
        )
    return narrowed(scene, options)


def narrowed(scene: Scene, options: Options) -> Scene:
    """With the areas that the options name."""
    scene = scene if options.aoi is None else scene.within(options.aoi)
    rows, cols = (min(options.chunk_size or 0, length) for length in scene.grid.shape)
    if rows * cols * (bytes_per_pixel(scene.images) + _WORKING_BYTES) > _MAX_CHUNK_BYTES:
        raise AdrasterError(
            f"Chunks of {options.chunk_size} pixels of these bands would take over "
            f"{_MAX_CHUNK_BYTES >> 30} GB each; lower --chunk-size, or leave it out."
        )
    return scene if options.normal is None else scene.with_area("normal", options.normal)


def input_files(scene: Scene, options: Options) -> list[Path]:
    """Every local file that the job reads."""
    others = (options.model, getattr(options, "dissimilar", None))
    named = [os.fspath(path) for path in others if isinstance(path, str | os.PathLike)]
    return [*scene.files, *(Path(path.partition("|")[0]) for path in named)]
