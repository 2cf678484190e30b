"""From a change detector's statistic to absolute evidence for each pixel.

These stages end in two planes: the pixel's statistic, and its evidence.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from adraster.detectors.canonical import MAX_CORRELATION, Canonical
from adraster.detectors.gaussian import QuadraticModel
from adraster.scoring.stages import Block

_PAIRS = 6
# In an edited copy ordinary pixels do not differ at all, and rounding must not pass for a unit.
_LEAST_MEDIAN, _LEAST_SPREAD = 0.1, 0.05


def difference_energy(pair: Canonical) -> QuadraticModel:
    """D = sum of rho^2 d^2 / sum of rho^2, over the white differences d of the canonical pairs.

    Unlike an error of prediction, it is 0 for ground that is the same on both dates, however
    unusual. Pairs that hardly correlate are noise or season, and have little say.
    """
    same = pair.rho >= MAX_CORRELATION
    kept = np.concatenate([np.flatnonzero(part)[:_PAIRS] for part in (same, ~same)])
    weights = pair.rho[kept] ** 2 + 1e-6
    counted = weights if same.all() else weights[~same[kept]]
    return QuadraticModel.of(pair.moments, pair.differences[kept], weights / counted.sum())


def typical_energy(energies: np.ndarray) -> float:
    return max(float(np.median(energies)), _LEAST_MEDIAN)


@dataclass(frozen=True)
class OddsAndEnergy:
    """e = ln(1 + D / typical D) + weight * ln(1 + exp f), from the planes f and D.

    The SVM's f is the log-odds that the dates do not belong together. It knows how each kind of
    ground turns, but its kernels fade far from the data, where the energy D keeps growing.
    """

    typical: float
    weight: float = 0.5
    halo: ClassVar[int] = 0

    def __call__(self, block: Block) -> Block:
        odds, energy = (block.zeroed(plane) for plane in block.planes)
        evidence = np.log(1 + energy * np.float32(1 / self.typical))
        evidence += np.float32(self.weight) * np.log(1 + np.exp(np.minimum(odds, np.float32(80))))
        return block.with_planes(evidence, evidence)


@dataclass(frozen=True)
class Excess:
    """e = gain * sign(u) ln(1 + |u|), with u = (statistic - median) / spread.

    The spread reaches from the median to the 90th percentile of ordinary ground.
    """

    median: float
    spread: float
    gain: float = 1.5
    halo: ClassVar[int] = 0

    @classmethod
    def of(cls, ordinary: np.ndarray) -> "Excess":
        median, high = np.quantile(ordinary, [0.5, 0.9])
        return cls(float(median), max(float(high - median), _LEAST_SPREAD))

    def __call__(self, block: Block) -> Block:
        (statistic,) = block.planes
        excess = block.zeroed(statistic - np.float32(self.median)) * np.float32(1 / self.spread)
        evidence = np.copysign(np.log(1 + np.abs(excess)), excess) * np.float32(self.gain)
        return block.with_planes(statistic, evidence)
