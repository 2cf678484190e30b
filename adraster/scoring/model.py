"""A fitted job: all that is needed to score any block of any scene with these bands."""

from dataclasses import dataclass

import numpy as np

from adraster.detectors.projection import Projection
from adraster.scoring.bands import Logarithms
from adraster.scoring.calibration import Scale
from adraster.scoring.methods import METHODS, Method
from adraster.scoring.place_rule import PlaceRule
from adraster.scoring.provenance import Provenance
from adraster.scoring.stages import Block, Stage


@dataclass(frozen=True)
class Fit:
    """What fitting to a sample gives."""

    stages: tuple[Stage, ...]
    rule: PlaceRule
    # The stages' result on the sample, and the pixels of it that scores are relative to.
    result: Block
    reference: np.ndarray
    # One row for each band of the last image: how far it is from what was expected, in deviations.
    band_surprise: Projection


@dataclass(frozen=True)
class Model:
    command: str
    # The options that shaped the fit, as text, for the layer's tags.
    settings: dict[str, str]
    band_names: tuple[tuple[str, ...], ...]
    # They end in the statistic and, with a PlaceRule as the last of them, in the evidence too.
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

    @property
    def rule(self) -> PlaceRule | None:
        return last if isinstance(last := self.stages[-1], PlaceRule) else None

    def calibrated(self, statistic: np.ndarray) -> np.ndarray:
        scores = self.scale(statistic)
        bits = scores.view(np.int32)
        bits &= -1 << (24 - self.significant_bits)
        return scores

    def score(self, block: Block, raw: bool) -> tuple[np.ndarray, np.ndarray]:
        """The layer's values, and the candidates' evidence, in the block less its `halo`."""
        valid = block.inset(self.halo).valid
        nothing = np.zeros(valid.shape, np.float32)
        if not valid.any():
            return np.full(valid.shape, np.nan, np.float32), nothing
        for stage in self.stages:
            block = stage(block).inset(stage.halo)
        statistic, evidence, *_ = *block.planes, nothing
        values = np.array(statistic) if raw else self.calibrated(statistic)
        values[~valid] = np.nan
        return values, evidence
