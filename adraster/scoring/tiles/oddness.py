"""Absolute evidence that a pixel of one image is odd. There are three ways to be so:

    e = ln(tile's score / usual score)  +  (contrast - usual)+  +  rarity_weight * (rarity - usual)+

The first is odd for the scene in colour or pattern, the second is odd for its surroundings, as a
ship is at sea and a roof in a town is not, and the third is a single pixel's colour.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from adraster.kernels.filters import local_max, local_mean
from adraster.scoring.place_rule import PlaceRule
from adraster.scoring.stages import Block
from adraster.scoring.tiles.cut_tiles import LEAST_SCORE

# The share of ordinary pixels that get nothing for their contrast or their rarity.
_USUAL = 0.92
# Flat ground has no detail at all, and rounding must not pass for a unit. Components are white.
_LEAST_DETAIL = 0.003
_LARGEST_REACH = 48


@dataclass(frozen=True)
class Surroundings:
    """Adds the planes of contrast and rarity, from white components x.

        detail   = ln(floor + sum of ((x - local mean of x) / unit)^2)
        contrast = detail - opening of (local mean of detail)
        rarity   = ln(1 + mean of x^2)

    The opening keeps whatever is wider than 2 * reach, so a coast or a town has no contrast.
    """

    # Each component's detail on quiet ground.
    units: tuple[float, ...]
    floor: float
    reach: int
    sigma: float = 3.0
    radius: int = 6

    @classmethod
    def fit(cls, tile_size: int, block: Block, ground: np.ndarray) -> "Surroundings":
        stage = cls((), 0, min(2 * tile_size, _LARGEST_REACH))
        details = np.abs([stage._detail(block, plane)[ground] for plane in block.images[0]])
        units = np.maximum(np.quantile(details, 0.25, axis=1), _LEAST_DETAIL)
        floor = np.quantile(np.square(details / units[:, None]).sum(axis=0), 0.25)
        return replace(stage, units=tuple(units.tolist()), floor=max(float(floor), 1.0))

    @property
    def halo(self) -> int:
        return 2 * (self.radius + self.reach)

    def __call__(self, block: Block) -> Block:
        (planes,), valid = block.images, block.valid
        energy, squares = np.full(valid.shape, self.floor, np.float32), np.zeros_like(planes[0])
        for plane, unit in zip(planes, self.units, strict=True):
            energy += np.square(self._detail(block, plane) * np.float32(1 / unit))
            squares += np.square(plane)
        detail = block.zeroed(np.log(energy))
        level = local_mean(detail, block.invalid, self.sigma, self.radius)
        for _ in range(2):
            level = local_max(np.where(valid, -level, -np.inf), self.reach)
        rarity = np.log(1 + squares * np.float32(1 / len(planes)))
        return block.with_planes(block.zeroed(detail - level), rarity)

    def _detail(self, block: Block, plane: np.ndarray) -> np.ndarray:
        return plane - local_mean(plane, block.invalid, self.sigma, self.radius)


@dataclass(frozen=True)
class Oddness:
    """Sums the planes of contrast, rarity and the tiles' score into statistic and evidence."""

    usual_contrast: float
    usual_rarity: float
    usual_score: float
    rarity_weight: float = 0.5
    # Evidence levels off towards this, so that an object outranks one blinding pixel.
    most: float = 6.5
    halo: ClassVar[int] = 0

    @classmethod
    def fit(cls, block: Block, ground: np.ndarray) -> "Oddness":
        contrast, rarity, score = (plane[ground] for plane in block.planes)
        usual = (float(np.quantile(plane, _USUAL)) for plane in (contrast, rarity))
        # On flat ground the median is next to nothing, and the faintest mark would be a place.
        return cls(next(usual), next(usual), max(float(np.median(score)), 100 * LEAST_SCORE))

    def __call__(self, block: Block) -> Block:
        contrast, rarity, score = block.planes
        evidence = np.log(
            np.where(block.valid, score, np.float32(1)) / np.float32(self.usual_score)
        )
        evidence += np.maximum(contrast - np.float32(self.usual_contrast), 0)
        evidence += self.rarity_weight * np.maximum(rarity - np.float32(self.usual_rarity), 0)
        most = np.float32(self.most)
        return block.with_planes(evidence, most * np.tanh(evidence / most))


@dataclass(frozen=True)
class PixelOddness:
    """For a pixel's squared distance q alone: e = gain * ln(q / usual), beside q itself."""

    usual: float
    gain: float = 1.5
    halo: ClassVar[int] = 0

    @classmethod
    def fit(cls, block: Block, ground: np.ndarray) -> "PixelOddness":
        return cls(max(float(np.quantile(block.planes[0][ground], _USUAL)), 1.0))

    def __call__(self, block: Block) -> Block:
        (distance,) = block.planes
        ratio = np.maximum(block.zeroed(distance) / np.float32(self.usual), 1)
        return block.with_planes(distance, np.float32(self.gain) * np.log(ratio))


def tiles_rule(tile_size: int) -> PlaceRule:
    return PlaceRule(
        edge=1.2,
        share=0.25,
        slack=0.0,
        radius=3,
        bridge=1,
        least=4.0,
        object_pixels=(4 * tile_size) ** 2,
    )
