"""Opening a saved model, and refusing a job or a scene that it does not suit."""

import math
from itertools import islice, product
from typing import Any

import numpy as np

from adraster.errors import AdrasterError
from adraster.options import Options, declared
from adraster.pipeline.workers.base import Workers
from adraster.raster.gdal.locations import is_remote
from adraster.raster.grid import Box
from adraster.raster.patch import Patch
from adraster.raster.placement import pixel_areas
from adraster.raster.scene import Scene
from adraster.scoring.model import Model
from adraster.scoring.provenance import (
    QUANTILES,
    Provenance,
    Typical,
    other_bands,
    other_pixel_size,
    other_values,
)
from adraster.scoring.sample import MIN_PIXELS
from adraster.specs import flag

_PROBE, _PROBES_A_SIDE = 96, 4


def open_model(options: Options) -> Model:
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
        agrees = spec.kind not in ("area", "marks") and str(
            getattr(options, name)
        ) == model.settings.get(name)
        # Each scene has its own offset to correct, except where a format 1 model does the matching.
        free = name == "shift" and not model.as_stored
        if spec.shapes_fit and name in options.given and not (agrees or free):
            raise AdrasterError(
                f"{path} is fitted already, so {flag(name)} cannot apply; leave out one of them."
            )
    return model


def check_scene(model: Model, path: Any, scene: Scene, workers: Workers) -> None:
    for fitted, image in zip(model.band_names, scene.images, strict=True):
        if other_bands(fitted, image.band_names):
            raise AdrasterError(
                f"{path} was fitted to {_listed(fitted)}, but {image.name} gives "
                f"{_listed(image.band_names)}; pick the same bands in the same order with --bands, "
                "or fit a new model."
            )
    own, fitted_to = provenance_of(scene, workers), model.provenance or _estimated(model)
    if other_pixel_size(fitted_to.pixel_size, own.pixel_size):
        raise AdrasterError(
            f"{path} was fitted to pixels of {fitted_to.pixel_size:.3g} m, but "
            f"{scene.images[0].name} has pixels of {own.pixel_size:.3g} m; resample it, "
            "or fit a new model."
        )
    for old, new, image in zip(fitted_to.typical, own.typical, scene.images, strict=False):
        if other_values(old, new, measured=model.provenance is not None):
            raise AdrasterError(
                f"{path} was fitted to typical values of {_range(old)}, but {image.name} has "
                f"{_range(new)}; give it the model's units, or the scale and offset that lead to "
                "them, or fit a new model."
            )


def provenance_of(scene: Scene, workers: Workers) -> Provenance:
    """From windows over the whole grid, since --bounds may well frame something unusual."""
    whole, grid = scene.uncropped(), scene.whole
    tops, lefts = (
        np.unique(
            ((np.arange(_PROBES_A_SIDE) + 0.5) * n / _PROBES_A_SIDE - _PROBE / 2)
            .clip(0)
            .astype(int)
        ).tolist()
        for n in grid.shape
    )
    boxes = (Box(0, 0, _PROBE, _PROBE).moved(*corner) for corner in product(tops, lefts))
    found = workers.map((whole.map(_some_pixels, box) for box in boxes), whole.boxes_together)
    images = [np.concatenate(parts, axis=1) for parts in zip(*found, strict=True)]
    enough = images[0].shape[1] >= MIN_PIXELS
    typical = tuple(
        tuple(map(tuple, np.quantile(pixels, QUANTILES, axis=1).T.tolist()))
        for pixels in images
        if enough
    )
    middle = (np.array([length / 2]) for length in grid.shape)
    return Provenance(
        math.sqrt(pixel_areas(grid, *middle)[0]) if grid.in_metres else 0.0,
        typical,
    )


def _some_pixels(patch: Patch) -> list[np.ndarray]:
    return [image[:, ::3, ::3][:, patch.valid[::3, ::3]].astype(float) for image in patch.images]


def _estimated(model: Model) -> Provenance:
    """Format 1 holds only each band's mean and deviation."""
    mean, scale = model.band_surprise.mean, model.band_surprise.scale
    deviation = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    rows = iter(map(tuple, (mean[:, None] + 2 * deviation[:, None] * [-1, 0, 1]).tolist()))
    return Provenance(0.0, tuple(tuple(islice(rows, len(names))) for names in model.band_names))


def _range(typical: Typical) -> str:
    low, _, high = np.median(typical, axis=0)
    return f"{low:.4g} to {high:.4g}"


def _listed(names: tuple[str, ...]) -> str:
    shown = names if len(names) <= 14 else (*names[:3], "...", names[-1])
    return f"{len(names)} band{'s' * (len(names) > 1)} ({', '.join(shown)})"
