"""A fitted job: all that is needed to score any block of any scene with these bands."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from adraster.detectors.projection import Projection
from adraster.pipeline.calibration import Scale
from adraster.raster.grid import Box
from adraster.raster.scene import Patch

# A score keeps 16 significant bits. The last byte would be noise, and a third of the file.
_KEPT_BITS = np.uint32(0xFFFFFF00)


class Scorer(Protocol):
    @property
    def halo(self) -> int:
        """The margin of pixels that a block needs for its seams not to show."""

    def statistic(
        self, images: tuple[np.ndarray, ...], valid: np.ndarray, origin: tuple[int, int]
    ) -> np.ndarray:
        """A new float32 image, higher where odder, and finite on valid pixels.

        `origin` is the grid's row and column of the block's first pixel.
        """


@dataclass(frozen=True)
class Model:
    command: str
    # The options that shaped the fit, as text, for the layer's tags.
    settings: dict[str, str]
    band_names: tuple[tuple[str, ...], ...]
    scorer: Scorer
    scale: Scale
    # One row for each band of the last image: how far it is from what was expected, in deviations.
    band_surprise: Projection

    def calibrated(self, statistic: np.ndarray) -> np.ndarray:
        scores = self.scale(statistic)
        bits = scores.view(np.uint32)
        bits &= _KEPT_BITS
        return scores

    def score(self, patch: Patch, box: Box, raw: bool) -> np.ndarray:
        """The layer's values in `box`, from a patch of that box grown by the halo."""
        outer = box.grown(self.scorer.halo)
        inner = box.within(outer)
        valid = patch.valid[inner]
        if not valid.any():
            return np.full(box.shape, np.nan, np.float32)
        values = self.scorer.statistic(patch.images, patch.valid, (outer.top, outer.left))[inner]
        values = np.ascontiguousarray(values) if raw else self.calibrated(values)
        values[~valid] = np.nan
        return values
