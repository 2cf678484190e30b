"""Format 1's context: a field and a spot, each ranked over the scene, and the higher rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from adraster.kernels.filters import blur, local_mean
from adraster.scoring.calibration import Scale
from adraster.scoring.stages import Block


@dataclass(frozen=True)
class Standardiser:
    """Puts a plane's median at 0 and its 90th percentile at 1."""

    median: float
    spread: float

    def __call__(self, plane: np.ndarray, invalid: np.ndarray | None) -> np.ndarray:
        """Invalid pixels become 0: no evidence either way."""
        scaled = (plane - np.float32(self.median)) * np.float32(1 / self.spread)
        return _zeroed(scaled, invalid)


@dataclass(frozen=True)
class Texture:
    """Evidence from the dates' fine detail, which a tide or a season leaves alone."""

    # Of the detail of the earlier date, of the later date, and of their difference.
    deviations: tuple[float, ...]
    usual_ratio: float
    # Detail is what a blur of this width removes.
    sigma: float
    # Detail with less than this share of the usual variance counts as flat ground.
    flat_share: float

    def __call__(
        self, planes: Sequence[np.ndarray], invalid: np.ndarray | None
    ) -> list[np.ndarray]:
        """How far the dates' detail disagrees, and how much rougher one date is than the other."""
        details = self._details(planes, invalid)
        mismatch = np.square((details[0] - details[1]) * np.float32(1 / self.deviations[2]))
        return [np.log(1 + mismatch), np.abs(self._ratio(details) - np.float32(self.usual_ratio))]

    def _details(
        self, planes: Sequence[np.ndarray], invalid: np.ndarray | None
    ) -> list[np.ndarray]:
        planes = [_zeroed(plane, invalid) for plane in planes]
        return [_zeroed(p - local_mean(p, invalid, self.sigma, 1), invalid) for p in planes]

    def _ratio(self, details: list[np.ndarray]) -> np.ndarray:
        before, after = (
            blur(np.square(detail), self.sigma, 1) + np.float32(self.flat_share * deviation**2)
            for detail, deviation in zip(details, self.deviations, strict=False)
        )
        return np.log(before / after)


@dataclass(frozen=True)
class FieldAndSpot:
    """Makes the field and spot planes from a detector's statistic and any ResidualEvidence."""

    halo: int
    standardisers: tuple[Standardiser, ...]
    texture: Texture | None
    # Sigma and radius of the field's near and wide blurs and of a spot's surroundings, or nothing.
    blurs: tuple[tuple[float, int], ...]
    # Residuals are linear and cry wolf on rare covers. The SVM knows those, and mutes them to
    # clip(its own evidence + trust_offset, least_trust, 1).
    trust_offset: float
    least_trust: float
    # Weights beside the SVM's own evidence, which has 1.
    spot_energy: float
    spot_mismatch: float
    field_roughness: float
    mismatch_sigma: float
    # Evidence above this counts squared, or a large parcel that is a little odd would outrank it.
    certain: float

    def __call__(self, block: Block) -> Block:
        evidence, invalid = list(block.planes[:2]), block.invalid
        if self.texture:
            evidence += self.texture(block.planes[2:], invalid)
        spot, *more = (s(p, invalid) for s, p in zip(self.standardisers, evidence, strict=True))
        if not more:
            # Squared distances have long tails, and one wild pixel must not make a field.
            field = spot = np.copysign(np.log(1 + np.abs(spot)), spot)
        else:
            trust = np.clip(spot + self.trust_offset, np.float32(self.least_trust), np.float32(1))
            field = spot + trust * more[0]
        if self.texture:
            energy, mismatch, roughness = more
            field += trust * mismatch + self.field_roughness * roughness
            field += np.square(np.maximum(spot - self.certain, 0))
            mismatch = blur(mismatch, self.mismatch_sigma, 1)
            spot += self.spot_energy * energy + self.spot_mismatch * mismatch
        if not self.blurs:
            return block.with_planes(field, spot)
        near, wide, around = self.blurs
        # Quiet surroundings do not make an ordinary pixel odd.
        spot = spot - np.maximum(local_mean(spot, invalid, *around), 0)
        return block.with_planes(blur(field, *near) + blur(field, *wide), spot)


@dataclass(frozen=True)
class HighestRank:
    """Ranks each plane on its own scale, and keeps the highest."""

    scales: tuple[Scale, ...]
    halo: ClassVar[int] = 0

    def __call__(self, block: Block) -> Block:
        ranks = (scale(plane) for scale, plane in zip(self.scales, block.planes, strict=True))
        return block.with_planes(np.maximum(*ranks))


def _zeroed(plane: np.ndarray, invalid: np.ndarray | None) -> np.ndarray:
    return plane if invalid is None else np.where(invalid, np.float32(0), plane)
