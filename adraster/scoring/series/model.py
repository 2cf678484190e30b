"""A fitted series: the season of each date, the scale of scores, and what makes a place."""

from dataclasses import dataclass

import numpy as np

from adraster.kernels.filters import local_max
from adraster.scoring.model import Model
from adraster.scoring.place_rule import PlaceRule
from adraster.scoring.series.watch import Changes, Season, Watch

# Here the share is that of the statistic itself.
RULE = PlaceRule(edge=Watch.edge, share=0.3, slack=0.0, radius=2, bridge=0, least=2.75)


@dataclass(frozen=True, kw_only=True)
class SeriesModel(Model):
    watch: Watch
    seasons: tuple[Season, ...]

    @property
    def halo(self) -> int:
        return self.watch.smoothing[1] + RULE.radius

    def surprises(self, changes: Changes) -> np.ndarray:
        """(bands, n): how many of its date's deviations each band lay from what was expected."""
        days = [season.day for season in self.seasons]
        dates = np.where(changes.confirmed, np.searchsorted(days, changes.confirmed), -1)
        deviations = np.array([season.deviations for season in self.seasons]).T[:, dates]
        return np.asarray((changes.observed - changes.expected) / np.maximum(deviations, 1e-30))

    @staticmethod
    def outlined(changes: Changes, shape: tuple[int, int]) -> Changes:
        """Without the blur around a strong change."""
        highest = np.zeros(shape, np.float32)
        np.maximum.at(highest.reshape(-1), changes.pixels, changes.statistic)
        nearby = local_max(highest, RULE.radius).take(changes.pixels)
        return changes.take(changes.statistic >= RULE.share * nearby)
