"""A model scores by passing a block of pixels through its stages, in order."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import numpy as np

from adraster.detectors.projection import Projection


@dataclass(frozen=True)
class Block:
    """Any number of images (bands, h, w) on one grid, and the evidence found in them so far."""

    images: tuple[np.ndarray, ...]
    valid: np.ndarray
    # The grid's row and column of the first pixel.
    origin: tuple[int, int] = (0, 0)
    # float32 (h, w), higher where odder, and finite on valid pixels.
    planes: tuple[np.ndarray, ...] = ()

    def with_planes(self, *planes: np.ndarray) -> "Block":
        return replace(self, planes=planes)


class Stage(Protocol):
    """A frozen dataclass whose fields are all the constants that it uses.

    Module constants may shape a fit but never a stage's result, or retuning them would change
    what saved models give.
    """

    @property
    def halo(self) -> int:
        """The margin of pixels that a block needs for its seams not to show."""

    def __call__(self, block: Block) -> Block: ...


class PixelDetector(Protocol):
    def score(self, *images: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class PixelEvidence:
    """Adds a detector's statistic of each pixel to the planes."""

    detector: PixelDetector
    halo: ClassVar[int] = 0

    def __call__(self, block: Block) -> Block:
        return block.with_planes(*block.planes, self.detector.score(*block.images))


def through(stages: Iterable[Stage], block: Block) -> Block:
    for stage in stages:
        block = stage(block)
    return block


@dataclass(frozen=True)
class Fit:
    """What fitting to a sample gives."""

    stages: tuple[Stage, ...]
    # The stages' result on the sample, and the pixels of it that scores are relative to.
    statistic: np.ndarray
    reference: np.ndarray
    # One row for each band of the last image: how far it is from what was expected, in deviations.
    band_surprise: Projection
