"""Evidence from each pixel's neighbourhood, for any change detector.

Two kinds of change need opposite treatment. A faint *field* shows when the pixels' evidence e is
averaged. A small *spot* shows when its surroundings' evidence is subtracted:

    field = clarity * (near_share * near(e) + (1 - near_share) * wide(e) - usual_field)
    spot  = e - wide(e) - usual_spot
"""

from dataclasses import dataclass

import numpy as np

from adraster.kernels.filters import local_mean
from adraster.scoring.place_rule import PlaceRule
from adraster.scoring.stages import Block

# The radius at which averaging has tamed the noise of single pixels.
_CALM_RADIUS = 12
# Fields of real ground spread by at least this. Where they spread less, a fainter one stands out.
_REAL_SPREAD, _MOST_CLARITY = 0.11, 2.5


@dataclass(frozen=True)
class Context:
    """The evidence becomes max(field, spot), and the statistic

        max(field, gain * (spot - lead), certain + gain * (field - certain)).

    The gain lets the rarest spots score above faint fields without making places of them all, and
    lets certain fields keep pace.
    """

    # Sigma and radius of the near and the wide mean, or nothing to judge pixels alone.
    blurs: tuple[tuple[float, int], ...]
    usual_field: float = 0.0
    usual_spot: float = 0.0
    clarity: float = 1.0
    near_share: float = 0.6
    gain: float = 7.0
    lead: float = 0.45
    certain: float = 4.2

    @classmethod
    def fit(cls, radius: int, block: Block, ordinary: np.ndarray) -> "Context":
        """`ordinary` is a mask. Fields are measured from its median, spots from its top 1%."""
        blurs = (radius / 11, -(-radius // 4)), (radius / 3, context_halo(radius))
        context = cls(blurs if radius else ())
        field, spot = (plane[ordinary] for plane in context._channels(block))
        low, middle, high = np.quantile(field, [0.16, 0.5, 0.99])
        # The less is averaged, the more a field is as noisy as a spot.
        usual = middle + (high - middle) * max(0, 1 - radius / _CALM_RADIUS)
        clarity = max(1, _REAL_SPREAD / max(middle - low, _REAL_SPREAD / _MOST_CLARITY))
        return cls(context.blurs, float(usual), float(np.quantile(spot, 0.99)), float(clarity))

    @property
    def halo(self) -> int:
        return self.blurs[-1][1] if self.blurs else 0

    def __call__(self, block: Block) -> Block:
        field, spot = self._channels(block)
        field = np.float32(self.clarity) * (field - np.float32(self.usual_field))
        spot = spot - np.float32(self.usual_spot)
        if not self.blurs:
            return block.with_planes(block.planes[0], field)
        steep = np.maximum(spot - self.lead, field - self.certain * (1 - 1 / self.gain))
        statistic = np.maximum(field, np.float32(self.gain) * steep)
        return block.with_planes(statistic, np.maximum(field, spot))

    def _channels(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        evidence, invalid = block.zeroed(block.planes[1]), block.invalid
        if not self.blurs:
            return evidence, evidence
        near, wide = (local_mean(evidence, invalid, *blur) for blur in self.blurs)
        return wide + np.float32(self.near_share) * (near - wide), evidence - wide


def context_halo(radius: int) -> int:
    """The wide mean's reach. Its weights are negligible over the last sixth of the radius."""
    return radius - radius // 6


def change_rule(radius: int) -> PlaceRule:
    return PlaceRule(
        edge=1.4, share=0.52, slack=0.55, radius=radius // 2, bridge=radius // 6, least=4.0
    )
