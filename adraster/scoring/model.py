"""A fitted job: all that is needed to score any block of any scene with these bands."""

from dataclasses import dataclass

import numpy as np

from adraster.detectors.projection import Projection
from adraster.scoring.bands import Logarithms
from adraster.scoring.calibration import Scale
from adraster.scoring.methods import METHODS, Method
from adraster.scoring.provenance import Provenance
from adraster.scoring.stages import Block, Stage, through


@dataclass(frozen=True)
class Model:
    command: str
    # The options that shaped the fit, as text, for the layer's tags.
    settings: dict[str, str]
    band_names: tuple[tuple[str, ...], ...]
    # They end in one plane: the statistic.
    stages: tuple[Stage, ...]
    scale: Scale
    band_surprise: Projection
    provenance: Provenance | None = None
    # Format 1 takes values as they are stored, and pixels where their files put them.
    as_stored: bool = False
    # Of a score. The last byte of a float32 would be noise, and a third of the file.
    significant_bits: int = 16

    @property
    def halo(self) -> int:
        return sum(stage.halo for stage in self.stages)

    @property
    def method(self) -> Method:
        return METHODS[self.settings["method"]]

    @property
    def logarithms(self) -> Logarithms | None:
        return next((stage for stage in self.stages if isinstance(stage, Logarithms)), None)

    def surprise(self, *images: np.ndarray) -> np.ndarray:
        """How far each band of the last image is from what was expected, in deviations."""
        return self.band_surprise(*(self.logarithms.of(images) if self.logarithms else images))

    def calibrated(self, statistic: np.ndarray) -> np.ndarray:
        scores = self.scale(statistic)
        bits = scores.view(np.int32)
        bits &= -1 << (24 - self.significant_bits)
        return scores

    def score(self, block: Block, raw: bool) -> np.ndarray:
        """The layer's values in the block less its margin of `halo` pixels."""
        inner = tuple(slice(self.halo, length - self.halo) for length in block.valid.shape)
        valid = block.valid[inner]
        if not valid.any():
            return np.full(valid.shape, np.nan, np.float32)
        values = through(self.stages, block).planes[0][inner]
        values = np.ascontiguousarray(values) if raw else self.calibrated(values)
        values[~valid] = np.nan
        return values
