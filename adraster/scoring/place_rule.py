"""What makes a place: where its edge is, how far it stands out, and how far is enough.

Evidence e is absolute: the natural logarithm of how many times stronger a signal is than on
ordinary ground. It is not a rank, so a quiet scene has none, and a flood has it throughout.
"""

import math
from dataclasses import dataclass

import numpy as np

from adraster.kernels.filters import local_max
from adraster.kernels.runs import connected, lengths, runs_of
from adraster.scoring.stages import Block


@dataclass(frozen=True)
class PlaceRule:
    """As the last stage, it sets the evidence (the second plane) to 0 outside all candidates.

    A candidate is a connected area in which e >= max(edge, share * highest - slack), where the
    highest e is that within `radius`. The share keeps the blur around a strong object out of its
    outline, and the slack keeps a faint and uneven one whole. Gaps of up to twice `bridge` pixels
    are closed, so that a dull part does not cut an object in two.
    """

    edge: float
    share: float
    slack: float
    radius: int
    bridge: int
    # A place stands out by this much in a scene of up to `small_scene` pixels, and by `growth` more
    # for each factor of ten beyond, where chance has more room.
    least: float
    growth: float = 0.4
    small_scene: int = 250_000
    # An object much larger than this is a kind of ground, and gains no more from its size.
    object_pixels: float | None = None

    @property
    def halo(self) -> int:
        return self.radius + 2 * self.bridge

    def __call__(self, block: Block) -> Block:
        statistic, evidence = block.planes
        evidence = np.where(block.valid & (evidence >= self.edge), evidence, np.float32(0))
        share, slack, highest = np.float32(self.share), np.float32(self.slack), evidence.max()
        if share * highest - slack > self.edge:
            evidence *= evidence >= share * local_max(evidence, self.radius) - slack
        if highest and self.bridge:
            closed = -local_max(-local_max(evidence, self.bridge), self.bridge)
            evidence = block.zeroed(np.maximum(evidence, np.minimum(closed, np.float32(self.edge))))
        return block.with_planes(statistic, evidence)

    @staticmethod
    def weights(evidence: np.ndarray) -> np.ndarray:
        return np.exp(2 * evidence.astype(float))

    def stand_out(self, weight: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """ln sqrt(sum of exp(2 e)), which is e + ln sqrt(n) for n pixels of equal evidence.

        That is the signal-to-noise ratio of a filter matched to the object, as a logarithm.
        """
        return np.round(np.log(weight / (1 + pixels / (self.object_pixels or math.inf))) / 2, 2)

    def enough(self, scene_pixels: int) -> float:
        return round(
            self.least + self.growth * max(0, math.log10(scene_pixels / self.small_scene)), 2
        )

    def places(self, evidence: np.ndarray, scene_pixels: int) -> np.ndarray:
        """The mask of the places in this stage's result."""
        mask = evidence > 0
        owners = labels_of(mask)
        weight = np.bincount(owners, self.weights(evidence[mask]))
        mask[mask] = (self.stand_out(weight, np.bincount(owners)) >= self.enough(scene_pixels))[
            owners
        ]
        return mask


def labels_of(mask: np.ndarray) -> np.ndarray:
    """The object of each pixel of a mask, in reading order. Touching at a corner is enough."""
    runs = runs_of(mask)
    return np.repeat(connected(runs), lengths(runs))
