"""Saved models: a NumPy archive that holds a JSON header and its arrays, and no pickle.

`KINDS` is the format. It names each stage and each part of one, and lists its keys in the order of
its class's fields, so classes, fields and modules can be renamed freely. A stored kind must go on
meaning what it meant: for other mathematics, add a kind.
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
from adraster.detectors.svm import Cascade, SvmModel
from adraster.detectors.tile_detectors import TileRbm
from adraster.detectors.tile_features import Components, TileFeatures
from adraster.errors import AdrasterError
from adraster.scoring.bands import Logarithms
from adraster.scoring.calibration import Scale
from adraster.scoring.change.context import Context
from adraster.scoring.change.evidence import Excess, OddsAndEnergy
from adraster.scoring.format1.context import FieldAndSpot, HighestRank, Standardiser, Texture
from adraster.scoring.format1.migration import migrated
from adraster.scoring.format1.neighbourhoods import NeighbourhoodMatcher
from adraster.scoring.format1.residuals import ResidualEvidence, ResidualModel
from adraster.scoring.learning import Learnt, Looks
from adraster.scoring.methods import METHODS
from adraster.scoring.model import Model
from adraster.scoring.place_rule import PlaceRule
from adraster.scoring.provenance import Provenance
from adraster.scoring.stages import PixelEvidence
from adraster.scoring.tiles.cut_tiles import Inflation
from adraster.scoring.tiles.lattice import ComponentPlanes, Softened, TileLattice
from adraster.scoring.tiles.oddness import Oddness, PixelOddness, Surroundings

FORMAT = 2
MAX_BYTES = 512 << 20

KINDS: dict[str, tuple[type, str]] = {
    "model": (
        Model,
        "command settings bands stages scale surprise provenance as_stored significant_bits",
    ),
    # Stages
    "logarithms": (Logarithms, "floors"),
    "pixel-evidence": (PixelEvidence, "detector"),
    "odds-and-energy": (OddsAndEnergy, "typical weight"),
    "excess": (Excess, "median spread gain"),
    "context": (Context, "blurs usual_field usual_spot clarity near_share gain lead certain"),
    "surroundings": (Surroundings, "units floor reach sigma radius"),
    "softened": (Softened, "knee"),
    "oddness": (Oddness, "usual_contrast usual_rarity usual_score rarity_weight most"),
    "pixel-oddness": (PixelOddness, "usual gain"),
    "learnt": (Learnt, "looks features machine most bias blur"),
    "place-rule": (
        PlaceRule,
        "edge share slack radius bridge least growth small_scene object_pixels",
    ),
    "component-planes": (ComponentPlanes, "components"),
    "tile-lattice": (
        TileLattice,
        "features detector inflation stride taps least_score most_score caution",
    ),
    # Stages that only format 1 models have
    "match-neighbourhoods": (
        NeighbourhoodMatcher,
        "shift before after usual sigma radius clearly_better",
    ),
    "residual-evidence": (ResidualEvidence, "residuals"),
    "field-and-spot": (
        FieldAndSpot,
        "halo standardisers texture blurs trust_offset least_trust spot_energy spot_mismatch "
        "field_roughness mismatch_sigma certain",
    ),
    "highest-rank": (HighestRank, "scales"),
    # Parts of stages
    "cascade": (Cascade, "rough full low high"),
    "components": (Components, "projection kept"),
    "elliptical": (EllipticalModel, "projection weights factors constant"),
    "inflation": (Inflation, "coverages factors"),
    "kernel-machine": (KernelMachine, "centres weights sigma"),
    "looks": (Looks, "components fine coarse wide knee flat"),
    "projection": (Projection, "mean scale matrix"),
    "provenance": (Provenance, "pixel_size typical"),
    "quadratic": (QuadraticModel, "projection weights"),
    "rbm": (Rbm, "weights visible_bias hidden_bias binary"),
    "residuals": (ResidualModel, "projection"),
    "scale": (Scale, "knots levels tail"),
    "standardiser": (Standardiser, "median spread"),
    "svm": (SvmModel, "projection compressed machine"),
    "texture": (Texture, "deviations usual_ratio sigma flat_share"),
    "tile-features": (TileFeatures, "size lags floor relative patterned"),
    "tile-rbm": (TileRbm, "visible rbm cycles emphasis"),
}
_NAMES = {kind: name for name, (kind, _) in KINDS.items()}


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
            tree = header["model"]
            model = _decode(migrated(tree) if header["format"] == 1 else tree, arrays)
            if not isinstance(model, Model) or model.settings["method"] not in METHODS:
                raise ValueError(path)
            return model
    except OSError as error:
        raise AdrasterError(f"Cannot read the model {path} ({error.strerror}).") from None
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError, MemoryError):
        raise AdrasterError(
            f"{path} is damaged or is not an adraster model; make one with --save-model."
        ) from None


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if is_dataclass(value):
        kind = _NAMES[type(value)]
        parts = (_encode(getattr(value, field.name), arrays) for field in fields(value))
        return {"kind": kind, **dict(zip(KINDS[kind][1].split(), parts, strict=True))}
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    return {"text": value} if isinstance(value, dict) else value


def _decode(tree: Any, arrays: Any) -> Any:
    match tree:
        case {"kind": name}:
            # Every key is required, so that no default of today's code reaches a stored model.
            kind, keys = KINDS[name]
            return kind(*(_decode(tree[key], arrays) for key in keys.split()))
        case {"array": name}:
            return arrays[name]
        case {"text": settings}:
            return settings
        case list():
            return tuple(_decode(item, arrays) for item in tree)
    return tree
