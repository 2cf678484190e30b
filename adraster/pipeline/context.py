"""Evidence at several scales, for any change detector.

Two kinds of change need opposite treatment. A faint *field* shows when evidence is averaged over
its neighbourhood. A small *spot* shows when its surroundings' evidence is subtracted, which also
removes the broad false alarms of haze and tide. Each is ranked over the scene, and a pixel gets
the higher of its two ranks after the alarms have been shared out between them.
"""

from dataclasses import dataclass

import numpy as np

from adraster.kernels.filters import blur, local_mean
from adraster.pipeline.calibration import Scale

# Each channel's rank is bent from the first levels to the second. Spots are few by nature, so
# they stay out of the common alarms, and take about half of those at 1 in 1,000. The head of the
# ranking goes to fields, which are real changes far more often.
_SPOT_PRIORITY = (0.0, 2.5, 2.8, 5.0), (-1.0, 1.0, 3.0, 3.6)
_FIELD_PRIORITY = (3.0, 3.4), (3.0, 4.2)
# What the residual's energy and its fine detail add to a spot; to a field they add in full.
_SPOT_ENERGY, _SPOT_DETAIL = 0.2, 0.3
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
class Channels:
    """Makes the field and spot images from a detector's planes.

    The planes are its statistic alone or, for the default SVM, its log-likelihood ratio with the
    two planes of a ResidualModel.
    """

    radius: int
    units: tuple[Unit, ...]
    detail_deviation: float

    @classmethod
    def fit(
        cls, radius: int, planes: list[np.ndarray], valid: np.ndarray, index: np.ndarray
    ) -> "Channels":
        """`index` holds flat positions of pixels that stand for the scene."""
        units, deviation = [Unit.of(plane.take(index)) for plane in planes[:2]], 1.0
        if radius and len(planes) > 1:
            detail = _detail(planes[2], _invalid(valid)).take(index)
            # A Gaussian's magnitude is below 1.645 deviations nine times in ten.
            deviation = max(float(np.quantile(np.abs(detail), 0.9)) / 1.645, _LEAST_SPREAD)
            units.append(Unit.of(_log_energy(detail, deviation)))
        return cls(radius, tuple(units), deviation)

    def __call__(self, planes: list[np.ndarray], valid: np.ndarray) -> list[np.ndarray]:
        invalid = _invalid(valid)
        field = spot = self.units[0](planes[0], invalid)
        if len(planes) == 1:
            # Squared distances have long tails, and one wild pixel must not make a field.
            field = spot = np.copysign(np.log(1 + np.abs(spot)), spot)
        else:
            energy = self.units[1](planes[1], invalid)
            # Residuals are linear and cry wolf on rare covers; the SVM knows those, and mutes them.
            heeded = np.clip(spot + 0.5, np.float32(0.2), np.float32(1))
            field = spot + heeded * energy
            if self.radius:
                detail = _log_energy(_detail(planes[2], invalid), self.detail_deviation)
                detail = self.units[2](detail, invalid)
                field += heeded * detail
                spot += _SPOT_ENERGY * energy + _SPOT_DETAIL * blur(detail, 1, 1)
        if not self.radius:
            return [field, spot]
        # The detail took one pixel of the radius.
        reach, half = max(1, self.radius - 1), max(1, self.radius // 2)
        field = blur(field, self.radius / 8, -(-self.radius // 3)) + blur(field, reach / 2.2, reach)
        # Quiet surroundings do not make an ordinary pixel odd.
        return [field, spot - np.maximum(local_mean(spot, invalid, max(1, half / 2), half), 0)]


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


def _detail(difference: np.ndarray, invalid: np.ndarray | None) -> np.ndarray:
    """Edges and texture that only one date has; a tide or a season leaves them alone."""
    difference = _zeroed(difference, invalid)
    return difference - local_mean(difference, invalid, 0.85, 1)


def _log_energy(values: np.ndarray, deviation: float) -> np.ndarray:
    return np.log(1 + np.square(values * np.float32(1 / deviation)))
