"""Evidence at several scales, for any change detector.

Two kinds of change need opposite treatment. A faint *field* shows when evidence is averaged over
its neighbourhood. A small *spot* shows when its surroundings' evidence is subtracted, which also
removes the broad false alarms of haze and tide. Each is ranked over the scene, and a pixel gets
the higher of its two ranks after the alarms have been shared out between them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from adraster.detectors.residuals import ResidualModel
from adraster.kernels.filters import blur
from adraster.scoring.calibration import Scale
from adraster.scoring.stages import Block

# Each channel's rank is moved from the first levels to the second. Spots are few by nature, so
# they stay out of the common alarms, and take about half of those at 1 in 1,000. The head of the
# ranking goes to fields, which are real changes far more often.
_SPOT_PRIORITY = (0.0, 2.5, 2.8, 5.0), (-1.0, 1.0, 3.0, 3.6)
_FIELD_PRIORITY = (3.0, 3.4), (3.0, 4.2)
# An edited copy leaves these logarithms no spread at all, and rounding must not pass for one.
_LEAST_SPREAD = 0.05


@dataclass(frozen=True)
class Standardiser:
    """Puts a plane's median at 0 and its 90th percentile at 1."""

    median: float
    spread: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Standardiser":
        median, high = np.quantile(values, [0.5, 0.9])
        return cls(float(median), max(float(high - median), _LEAST_SPREAD))

    def __call__(self, plane: np.ndarray, invalid: np.ndarray | None) -> np.ndarray:
        """Invalid pixels become 0: no evidence either way."""
        scaled = (plane - np.float32(self.median)) * np.float32(1 / self.spread)
        return _zeroed(scaled, invalid)


@dataclass(frozen=True)
class Texture:
    """Evidence from the dates' fine detail, which a tide or a season leaves alone."""

    # Of the detail of the earlier date, of the later date, and of their difference.
    deviations: tuple[float, ...] = ()
    usual_ratio: float = 0.0
    # Detail is what a blur of this width removes.
    sigma: float = 0.85
    # Detail with less than this share of the usual variance counts as flat ground.
    flat_share: float = 0.1

    @classmethod
    def fit(
        cls, planes: Sequence[np.ndarray], invalid: np.ndarray | None, index: np.ndarray
    ) -> "Texture":
        details = cls()._details(planes, invalid)
        before, after = (detail.take(index) for detail in details)
        # A Gaussian's magnitude is below 1.645 deviations nine times in ten.
        deviations = np.quantile(np.abs([before, after, before - after]), 0.9, axis=1) / 1.645
        texture = cls(tuple(np.maximum(deviations, _LEAST_SPREAD).tolist()))
        return replace(texture, usual_ratio=float(np.median(texture._ratio(details).take(index))))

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
        return [_zeroed(p - _local_mean(p, invalid, self.sigma, 1), invalid) for p in planes]

    def _ratio(self, details: list[np.ndarray]) -> np.ndarray:
        before, after = (
            blur(np.square(detail), self.sigma, 1) + np.float32(self.flat_share * deviation**2)
            for detail, deviation in zip(details, self.deviations, strict=False)
        )
        return np.log(before / after)


@dataclass(frozen=True)
class ResidualEvidence:
    """Adds the energy of the prediction errors, and each date of the main canonical pair."""

    residuals: ResidualModel
    halo: ClassVar[int] = 0

    def __call__(self, block: Block) -> Block:
        return block.with_planes(*block.planes, *self.residuals.planes(*block.images))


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
    trust_offset: float = 0.5
    least_trust: float = 0.2
    # Weights beside the SVM's own evidence, which has 1.
    spot_energy: float = 0.2
    spot_mismatch: float = 0.3
    field_roughness: float = 0.6
    mismatch_sigma: float = 1.0
    # Evidence above this counts squared, or a large parcel that is a little odd would outrank it.
    certain: float = 2.75

    @classmethod
    def fit(cls, radius: int, block: Block, index: np.ndarray) -> "FieldAndSpot":
        """`index` holds flat positions of pixels that stand for the scene."""
        evidence, texture, invalid = list(block.planes[:2]), None, _invalid(block.valid)
        if radius and len(block.planes) > 1:
            texture = Texture.fit(block.planes[2:], invalid, index)
            evidence += texture(block.planes[2:], invalid)
        standardisers = tuple(Standardiser.of(plane.take(index)) for plane in evidence)
        # The texture takes two pixels of the radius.
        reach, half = max(1, radius - 2), max(1, radius // 2)
        blurs = (radius / 8, -(-radius // 3)), (reach / 2, reach), (max(1, half / 2), half)
        return cls(context_halo(radius), standardisers, texture, blurs if radius else ())

    def __call__(self, block: Block) -> Block:
        evidence, invalid = list(block.planes[:2]), _invalid(block.valid)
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
        spot = spot - np.maximum(_local_mean(spot, invalid, *around), 0)
        return block.with_planes(blur(field, *near) + blur(field, *wide), spot)


@dataclass(frozen=True)
class HighestRank:
    """Ranks each plane on its own scale, and keeps the highest."""

    scales: tuple[Scale, ...]
    halo: ClassVar[int] = 0

    @classmethod
    def fit(cls, block: Block, reference: np.ndarray) -> "HighestRank":
        field, spot = (Scale.of(plane[reference]) for plane in block.planes)
        return cls(
            (field.with_levels_moved(*_FIELD_PRIORITY), spot.with_levels_moved(*_SPOT_PRIORITY))
        )

    def __call__(self, block: Block) -> Block:
        ranks = (scale(plane) for scale, plane in zip(self.scales, block.planes, strict=True))
        return block.with_planes(np.maximum(*ranks))


def context_halo(radius: int) -> int:
    return max(radius, 4) if radius else 0


def _invalid(valid: np.ndarray) -> np.ndarray | None:
    return None if valid.all() else ~valid


def _zeroed(plane: np.ndarray, invalid: np.ndarray | None) -> np.ndarray:
    return plane if invalid is None else np.where(invalid, np.float32(0), plane)


def _local_mean(
    plane: np.ndarray, invalid: np.ndarray | None, sigma: float, radius: int
) -> np.ndarray:
    """The mean of the valid neighbours. The plane is 0 where it is invalid."""
    mean = blur(plane, sigma, radius)
    if invalid is not None:
        # This divisor is exactly 1 away from invalid pixels, as in a chunk that has none.
        mean /= np.maximum(1 - blur(invalid, sigma, radius), np.float32(1e-6))
    return mean
