"""Format 1's evidence from how badly each date predicts the other."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from adraster.detectors.projection import Projection
from adraster.kernels.pixels import sum_squares
from adraster.scoring.stages import Block


@dataclass(frozen=True)
class ResidualModel:
    """The projection's first rows are the main pair; the rest square to the energy."""

    projection: Projection

    def planes(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """ln(1 + energy), where ordinary energy averages 1, then each date of the main pair."""
        weights = np.ones((1, len(self.projection.matrix) - 2), np.float32)

        def measure(points: np.ndarray) -> np.ndarray:
            return np.vstack([np.log(1 + sum_squares(points[2:], weights)), points[:2]])

        return self.projection.map(measure, (before, after))


@dataclass(frozen=True)
class ResidualEvidence:
    """Adds the energy of the prediction errors, and each date of the main canonical pair."""

    residuals: ResidualModel
    halo: ClassVar[int] = 0

    def __call__(self, block: Block) -> Block:
        return block.with_planes(*block.planes, *self.residuals.planes(*block.images))
