"""Saved models: a NumPy archive that holds a JSON tree and its arrays, and no pickle.

The names in `_TYPES` and those classes' fields are the format. To change either, raise FORMAT and
migrate older trees on loading.
"""

import json
import os
import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from adraster._version import __version__
from adraster.detectors.gaussian import EllipticalModel, QuadraticModel
from adraster.detectors.machine import KernelMachine
from adraster.detectors.projection import Projection
from adraster.detectors.rbm import Rbm
from adraster.detectors.residuals import ResidualModel
from adraster.detectors.svm import SvmModel
from adraster.detectors.tile_detectors import TileRbm
from adraster.detectors.tile_features import Components, TileFeatures
from adraster.errors import AdrasterError
from adraster.pipeline.alignment import Aligner
from adraster.pipeline.calibration import Scale
from adraster.pipeline.change import ChangeScorer
from adraster.pipeline.context import Channels, Context, Texture, Unit
from adraster.pipeline.model import Model
from adraster.pipeline.tiles_partial import Inflation
from adraster.pipeline.tiles_scorer import PixelScorer, TileScorer

FORMAT = 1
MAX_BYTES = 512 << 20

_TYPES: dict[str, type] = {
    "aligner": Aligner,
    "change-scorer": ChangeScorer,
    "channels": Channels,
    "components": Components,
    "context": Context,
    "elliptical": EllipticalModel,
    "inflation": Inflation,
    "kernel-machine": KernelMachine,
    "model": Model,
    "pixel-scorer": PixelScorer,
    "projection": Projection,
    "quadratic": QuadraticModel,
    "rbm": Rbm,
    "residuals": ResidualModel,
    "scale": Scale,
    "svm": SvmModel,
    "texture": Texture,
    "tile-features": TileFeatures,
    "tile-rbm": TileRbm,
    "tile-scorer": TileScorer,
    "unit": Unit,
}
_NAMES = {kind: name for name, kind in _TYPES.items()}


def save_model(model: Model, path: Path) -> None:
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": __version__, "model": _encode(model, arrays)}
    with path.open("wb") as file:
        np.savez(file, header=json.dumps(header), **arrays)


def load_model(path: str | os.PathLike[str]) -> Model:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise AdrasterError(f"{path} is over the limit of {MAX_BYTES >> 20} MB for models.")
        with np.load(path, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].item())
            if header["format"] > FORMAT:
                raise AdrasterError(
                    f"{path} was saved by adraster {header['version']} in a newer format; "
                    "upgrade adraster to use it."
                )
            return _decode(header["model"], arrays)
    except OSError as error:
        raise AdrasterError(f"Cannot read the model {path} ({error.strerror}).") from None
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError, MemoryError):
        raise AdrasterError(
            f"{path} is damaged or is not an adraster model; make one with --save-model."
        ) from None


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if is_dataclass(value):
        # A field left out of comparisons says how to run the model, and is no part of it.
        parts = {
            f.name: _encode(getattr(value, f.name), arrays) for f in fields(value) if f.compare
        }
        return {"type": _NAMES[type(value)], "fields": parts}
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    return {"text": value} if isinstance(value, dict) else value


def _decode(tree: Any, arrays: Any) -> Any:
    match tree:
        case {"type": name, "fields": dict(parts)}:
            return _TYPES[name](**{key: _decode(part, arrays) for key, part in parts.items()})
        case {"array": name}:
            return arrays[name]
        case {"text": settings}:
            return settings
        case list():
            return tuple(_decode(item, arrays) for item in tree)
    return tree
