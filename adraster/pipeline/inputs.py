"""Opening what a job's options name: the scene, and a saved model that fits it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from adraster.errors import AdrasterError
from adraster.options import Options, declared
from adraster.raster.chunks import bytes_per_pixel
from adraster.raster.gdal.locations import is_remote
from adraster.raster.scene import Scene, open_scene
from adraster.scoring.model import Model
from adraster.specs import flag

# What scoring holds for a pixel beside its bands.
_WORKING_BYTES = 80
_MAX_CHUNK_BYTES = 4 << 30


def open_inputs(sources: Sequence[Any], options: Options) -> Scene:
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
    )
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


def open_model(scene: Scene, options: Options) -> Model:
    from adraster.scoring.model_file import load_model

    if is_remote(str(options.model)):
        raise AdrasterError("--model must be a local file; download it first.")
    model, path = load_model(options.model), options.model
    if model.command != options.command:
        raise AdrasterError(
            f"{path} is a model for `{model.command}`, not `{options.command}`; "
            "use it with that command."
        )
    for name, (spec, _) in declared(options.command).items():
        agrees = spec.kind != "area" and str(getattr(options, name)) == model.settings.get(name)
        if spec.shapes_fit and name in options.given and not agrees:
            raise AdrasterError(
                f"{path} is fitted already, so {flag(name)} cannot apply; leave out one of them."
            )
    for fitted, image in zip(model.band_names, scene.images, strict=True):
        own = image.band_names
        # Sensors name their bands freely, but a shared name in another place is a mix-up.
        named = {name for name in fitted if not name.isdecimal()}
        moved = any(name in named and name != at for name, at in zip(own, fitted, strict=False))
        if len(fitted) != len(own) or moved:
            raise AdrasterError(
                f"{path} was fitted to {_listed(fitted)}, but {image.name} gives {_listed(own)}; "
                "pick the same bands in the same order with --bands, or fit a new model."
            )
    return model


def _listed(names: tuple[str, ...]) -> str:
    shown = names if len(names) <= 14 else (*names[:3], "...", names[-1])
    return f"{len(names)} band{'s' * (len(names) > 1)} ({', '.join(shown)})"
