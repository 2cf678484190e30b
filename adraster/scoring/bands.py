"""Bringing bands into the form that detectors expect: additive noise, and no wild pixel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from adraster.detectors.projection import select
from adraster.scoring.sample import MIN_PIXELS, Sample
from adraster.scoring.stages import Block

_PIXELS = 20_000
# The likelihood gain, in nats a pixel, that is more than chance.
_LEAST_GAIN = 0.002
# Dates whose gains differ this much are in other units.
_OTHER_UNITS = 0.25
# An image of three bands or more is optical if neighbours in any differ by less than this share.
_SMOOTH = 0.1
# Radar among its bands then shows by speckle: large steps, which no other band shares.
_SPECKLE, _SHARED_DETAIL = 0.25, 0.3


@dataclass(frozen=True)
class Logarithms:
    """Replaces a band x by ln max(x, floor), where its floor is above 0."""

    floors: tuple[tuple[float, ...], ...]
    halo: ClassVar[int] = 0

    def __call__(self, block: Block) -> Block:
        return replace(block, images=self.of(block.images))

    def of(self, images: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
        results = []
        for image, floors in zip(images, self.floors, strict=True):
            if any(floors):
                image = image.astype(np.promote_types(image.dtype, np.float32))
                for band in np.flatnonzero(floors):
                    np.log(np.maximum(image[band], floors[band]), out=image[band])
            results.append(image)
        return tuple(results)

    def undone(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        results = [image.copy() for image in images]
        for image, floors in zip(results, self.floors, strict=True):
            image[np.flatnonzero(floors)] = np.exp(image[np.flatnonzero(floors)])
        return results


def choose_logarithms(sample: Sample) -> Logarithms | None:
    """Logarithms for the bands whose noise grows with their value, as radar's does.

    Power, amplitude and decibels then differ only by a gain and an offset. The test is Box and
    Cox's, for Laplace steps d between neighbours. It tries the square root, which lies halfway to
    the logarithm and gains

        ln mean |d x| - ln mean |d 2 sqrt x| - mean ln sqrt x.

    Optical imagery keeps its values, whose zero is arbitrary.
    """
    index = np.flatnonzero((sample.core[:, :-1] & sample.valid[:, 1:]).ravel())
    index = index[:: 1 + len(index) // _PIXELS]
    index += index // max(1, sample.valid.shape[1] - 1)
    if len(index) < MIN_PIXELS:
        return None
    found = [
        _gains(*(select(image, at).astype(float) for at in (index, index + 1)))
        for image in sample.images
    ]
    gains, floors = [gain for gain, _ in found], [floor for _, floor in found]
    if len({len(gain) for gain in gains}) == 1:
        # The dates of one sensor decide together, unless one plainly has other units.
        alike = np.isfinite(gains).all(axis=0) & (
            np.ptp(np.nan_to_num(gains, neginf=0), axis=0) < _OTHER_UNITS
        )
        gains = [np.where(alike, np.mean(gains, axis=0), gain) for gain in gains]
    chosen = tuple(
        tuple(np.where(gain > _LEAST_GAIN, floor, 0).tolist())
        for gain, floor in zip(gains, floors, strict=True)
    )
    return Logarithms(chosen) if any(map(any, chosen)) else None


def _gains(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each band's gain and floor, from pixels (bands, n) and their neighbours."""
    gains, floors, roughness = (
        np.full(len(first), -np.inf),
        np.zeros(len(first)),
        np.zeros(len(first)),
    )
    steps = np.sign(second - first)
    for band, pair in enumerate(np.stack([first, second], axis=1)):
        positive = pair[:, (pair > 0).all(axis=0)]
        # Removing thermal noise leaves a few powers below zero, but decibels have many.
        if np.mean(pair < 0) > 0.05 or positive.size < pair.size / 4:
            continue
        low, high = np.quantile(positive, [0.001, 0.999])
        positive = positive.clip(low, high)
        logs = np.log(positive)
        if step := np.abs(np.diff(positive, axis=0)).mean():
            log_steps = np.abs(np.diff(logs, axis=0))
            root_step = np.abs(np.diff(2 * np.sqrt(positive), axis=0)).mean()
            gains[band] = np.log(step / root_step) - logs.mean() / 2
            # Where values were cut off at zero, so is their logarithm.
            floors[band], roughness[band] = (
                low if (pair <= 0).any() else low / 100,
                np.median(log_steps),
            )
    # The correlation of two Gaussians, from how often their signs agree.
    agreement = steps @ steps.T / np.maximum(np.abs(steps) @ np.abs(steps).T, 1)
    shared = np.sin(np.pi / 2 * (agreement - np.eye(len(first))).max(axis=1))
    if len(first) > 2 and roughness.min() < _SMOOTH:
        gains[(roughness < _SPECKLE) | (shared > _SHARED_DETAIL)] = -np.inf
    return gains, floors


def softened(values: np.ndarray, knee: float) -> np.ndarray:
    """x / (1 + (x / knee)^2)^(1/4), which draws far values in."""
    return values / np.sqrt(np.sqrt(1 + np.square(values / np.float32(knee))))


def tamed(sample: Sample, ranges: float) -> Sample:
    """The sample without pixels that lie this many times a band's range outside that range.

    The range leaves out the most extreme thousandth, and at least a handful, at either end.
    """
    index = np.flatnonzero(sample.valid)
    index = index[:: 1 + len(index) // _PIXELS]
    skipped = max(len(index) // 1000, min(32, len(index) // 20))
    tame = sample.valid.copy()
    for band in (band for image in sample.images for band in image):
        low, high = np.partition(band.take(index), [skipped, -1 - skipped])[
            [skipped, -1 - skipped]
        ].astype(float)
        if high > low:
            tame &= (band >= low - ranges * (high - low)) & (band <= high + ranges * (high - low))
    return replace(sample, valid=tame, core=sample.core & tame, reference=sample.reference & tame)
