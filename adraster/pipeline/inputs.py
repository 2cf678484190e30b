"""Opening what a job's options name: the scene, and a saved model that fits it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from adraster.errors import AdrasterError
from adraster.options import Options
from adraster.raster.chunks import bytes_per_pixel
from adraster.raster.scene import Scene, open_scene

# What scoring holds for a pixel beside its bands.
_WORKING_BYTES = 80
_MAX_CHUNK_BYTES = 4 << 30


def open_inputs(sources: Sequence[Any], options: Options, physical: bool = True) -> Scene:
    if len(options.nodata) > len(sources):
        raise AdrasterError("--nodata takes one value, or one for each image.")
    bands = [options.bands, getattr(options, "after_bands", None) or options.bands]
    scene = open_scene(
        sources,
        bands=bands[: len(sources)],
        bounds=options.bounds,
        nodata=(options.nodata * 2)[: len(sources)],
        masks=options.mask,
        mask_values=options.mask_values,
        physical=physical,
    )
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
