"""Evidence at several scales, for any change detector.

Two kinds of change need opposite treatment. A faint *field* shows when evidence is averaged over
its neighbourhood. A small *spot* shows when its surroundings' evidence is subtracted, which also
removes the broad false alarms of haze and tide. Each is ranked over the scene, and a pixel gets
the higher of its two ranks after the alarms have been shared out between them.
"""

from dataclasses import dataclass, replace

import numpy as np

from adraster.kernels.filters import blur
from adraster.pipeline.calibration import Scale

# Each channel's rank is bent from the first levels to the second. Spots are few by nature, so
# they stay out of the common alarms, and take about half of those at 1 in 1,000. The head of the
# ranking goes to fields, which are real changes far more often.
_SPOT_PRIORITY = (0.0, 2.5, 2.8, 5.0), (-1.0, 1.0, 3.0, 3.6)
_FIELD_PRIORITY = (3.0, 3.4), (3.0, 4.2)
# Weights beside the SVM's own evidence, which has 1.
_SPOT_ENERGY, _SPOT_MISMATCH, _FIELD_ROUGHNESS = 0.2, 0.3, 0.6
_CERTAIN = 2.75
_DETAIL_SIGMA = 0.85
# An edited copy leaves these logarithms no spread at all, and rounding must not pass for one.
_LEAST_SPREAD = 0.05


@dataclass(frozen=True)
class Unit:
    """Puts a plane's median at 0 and its 90th percentile at 1."""

    median: float
    spread: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Unit":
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
    deviations: tuple[float, ...]
    usual_ratio: float = 0.0

    @classmethod
    def fit(cls, details: list[np.ndarray], index: np.ndarray) -> "Texture":
        before, after = (detail.take(index) for detail in details)
        # A Gaussian's magnitude is below 1.645 deviations nine times in ten.
        deviations = np.quantile(np.abs([before, after, before - after]), 0.9, axis=1) / 1.645
        texture = cls(tuple(np.maximum(deviations, _LEAST_SPREAD).tolist()))
        return replace(texture, usual_ratio=float(np.median(texture._ratio(details).take(index))))

    def __call__(self, details: list[np.ndarray]) -> list[np.ndarray]:
        """How far the dates' detail disagrees, and how much rougher one date is than the other."""
        mismatch = np.square((details[0] - details[1]) * np.float32(1 / self.deviations[2]))
        return [np.log(1 + mismatch), np.abs(self._ratio(details) - np.float32(self.usual_ratio))]

    def _ratio(self, details: list[np.ndarray]) -> np.ndarray:
        before, after = (
            blur(np.square(detail), _DETAIL_SIGMA, 1) + np.float32(0.1 * deviation**2)
            for detail, deviation in zip(details, self.deviations, strict=False)
        )
        return np.log(before / after)


@dataclass(frozen=True)
class Channels:
    """Makes the field and spot images from a detector's planes.

    The planes are its statistic alone or, for the default SVM, its log-likelihood ratio with the
    three planes of a ResidualModel.
    """

    radius: int
    units: tuple[Unit, ...]
    texture: Texture | None

    @classmethod
    def fit(
        cls, radius: int, planes: list[np.ndarray], valid: np.ndarray, index: np.ndarray
    ) -> "Channels":
        """`index` holds flat positions of pixels that stand for the scene."""
        evidence, texture = planes[:2], None
        if radius and len(planes) > 1:
            details = _details(planes[2:], _invalid(valid))
            texture = Texture.fit(details, index)
            evidence += texture(details)
        return cls(radius, tuple(Unit.of(plane.take(index)) for plane in evidence), texture)

    def __call__(self, planes: list[np.ndarray], valid: np.ndarray) -> list[np.ndarray]:
        invalid = _invalid(valid)
        evidence = planes[:2]
        if self.texture:
            evidence += self.texture(_details(planes[2:], invalid))
        spot, *more = (unit(p, invalid) for unit, p in zip(self.units, evidence, strict=True))
        if not more:
            # Squared distances have long tails, and one wild pixel must not make a field.
            field = spot = np.copysign(np.log(1 + np.abs(spot)), spot)
        else:
            # Residuals are linear and cry wolf on rare covers; the SVM knows those, and mutes them.
            heeded = np.clip(spot + 0.5, np.float32(0.2), np.float32(1))
            field = spot + heeded * more[0]
        if self.texture:
            energy, mismatch, roughness = more
            field += heeded * mismatch + _FIELD_ROUGHNESS * roughness
            # Or averaging would let a large parcel that is a little odd outrank a small certainty.
            field += np.square(np.maximum(spot - _CERTAIN, 0))
            spot += _SPOT_ENERGY * energy + _SPOT_MISMATCH * blur(mismatch, 1, 1)
        if not self.radius:
            return [field, spot]
        # The texture took two pixels of the radius.
        reach, half = max(1, self.radius - 2), max(1, self.radius // 2)
        field = blur(field, self.radius / 8, -(-self.radius // 3)) + blur(field, reach / 2, reach)
        # Quiet surroundings do not make an ordinary pixel odd.
        return [field, spot - np.maximum(_local_mean(spot, invalid, max(1, half / 2), half), 0)]


@dataclass(frozen=True)
class Context:
    channels: Channels
    field: Scale
    spot: Scale

    @classmethod
    def fit(cls, channels: Channels, images: list[np.ndarray], reference: np.ndarray) -> "Context":
        """Rank the channels' `images` over the pixels in `reference`."""
        field, spot = (Scale.of(image[reference]) for image in images)
        return cls(channels, field.bent(*_FIELD_PRIORITY), spot.bent(*_SPOT_PRIORITY))

    def fuse(self, images: list[np.ndarray]) -> np.ndarray:
        return np.maximum(self.field(images[0]), self.spot(images[1]))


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


def _details(planes: list[np.ndarray], invalid: np.ndarray | None) -> list[np.ndarray]:
    planes = [_zeroed(plane, invalid) for plane in planes]
    return [_zeroed(p - _local_mean(p, invalid, _DETAIL_SIGMA, 1), invalid) for p in planes]
