"""A model scores by passing a block of pixels through its stages, in order."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import numpy as np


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

    @property
    def invalid(self) -> np.ndarray | None:
        return None if self.valid.all() else ~self.valid

    def zeroed(self, plane: np.ndarray) -> np.ndarray:
        """The plane with 0 where the block is invalid."""
        return plane if self.valid.all() else np.where(self.valid, plane, np.float32(0))

    def inset(self, margin: int) -> "Block":
        rows, cols = (slice(margin, length - margin) for length in self.valid.shape)
        images, planes = (
            tuple(a[..., rows, cols] for a in part) for part in (self.images, self.planes)
        )
        top, left = self.origin
        return Block(images, self.valid[rows, cols], (top + margin, left + margin), planes)

    def padded(self, margin: int) -> "Block":
        """With invalid pixels around it, as a scene has when it is scored."""

        def pad(array: np.ndarray) -> np.ndarray:
            return np.pad(array, [(0, 0)] * (array.ndim - 2) + [(margin, margin)] * 2)

        images, planes = (tuple(map(pad, part)) for part in (self.images, self.planes))
        top, left = self.origin
        return Block(images, pad(self.valid), (top - margin, left - margin), planes)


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
