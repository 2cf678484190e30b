"""How the table of methods fits each kind of detector for one image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adraster.detectors.canonical import Moments
from adraster.detectors.gaussian import QuadraticModel
from adraster.detectors.tile_detectors import OrdinaryTiles, TileRbm, TileRbmDetector
from adraster.scoring.settings import TileSettings


@dataclass(frozen=True)
class TileTraining:
    ordinary: OrdinaryTiles
    # Differences between the features of adjacent tiles.
    steps: np.ndarray
    # As in TileFeatures.
    groups: Sequence[int]
    dissimilar: np.ndarray | None


def fit_rbm(
    _: str, tiles: TileTraining, settings: TileSettings, progress: Callable[[float], None]
) -> TileRbm:
    rbm = TileRbmDetector(settings.training, settings.binary, settings.gibbs_cycles, settings.seed)
    return rbm.fit(tiles.ordinary, tiles.steps, tiles.groups, tiles.dissimilar, progress)


def fit_tile_distance(_: str, tiles: TileTraining, *__: Any) -> QuadraticModel:
    return tiles.ordinary.mahalanobis()


def fit_pixel_distance(_: str, moments: Moments) -> QuadraticModel:
    return QuadraticModel.of(moments, moments.whitener())
