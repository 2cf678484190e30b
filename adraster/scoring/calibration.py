"""The score scale: s says that a share 10^-s of the ordinary pixels score as high."""

from dataclasses import dataclass

import numpy as np

from adraster.kernels.lookup import interpolate

_KNOTS = 60
# The curve follows the sample up to this rank, but a rate needs more values above it to be trusted.
_TAIL_SAMPLES = 2
_TRUSTED_SAMPLES = 10


@dataclass(frozen=True)
class Scale:
    """A rising curve from a statistic to its score.

    Up to its last knot it follows the sample. Past that it goes on at the same slope and then
    flattens into a logarithm: there it still ranks, but is no longer a rate.
    """

    knots: np.ndarray
    levels: np.ndarray
    tail: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Scale":
        """The scale of these statistics of ordinary pixels."""
        ordered = np.sort(values.astype(np.float32, copy=False), axis=None)
        count = len(ordered)
        shares = np.geomspace(1, _TAIL_SAMPLES / count, _KNOTS)
        # The lowest scores get knots of their own, since most pixels have one.
        shares = np.concatenate([shares, [0.99, 0.95, 0.9, 0.75, 0.6]])
        knots = np.unique(ordered[(count * (1 - shares)).astype(int)])
        levels = np.log10(count / (count - np.searchsorted(ordered, knots)))
        decade = min(int(np.searchsorted(levels, levels[-1] - 1)), len(levels) - 2)
        if decade < 0:  # nearly all values are equal, and anything above them is new
            tail = 1e-3 * max(abs(float(knots[0])), 1)
        else:
            tail = float((knots[-1] - knots[decade]) / (levels[-1] - levels[decade]))
        return cls(knots, levels.astype(np.float32), tail)

    def __call__(self, statistic: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(statistic, np.float32).ravel()
        scores = interpolate(values, self.knots, self.levels, np.float32(self.tail))
        return scores.reshape(statistic.shape)

    def at(self, statistic: float) -> float:
        return float(self(np.array([statistic]))[0])

    def statistic_at(self, score: float) -> float:
        beyond = self.tail * np.expm1(max(0.0, score - float(self.levels[-1])))
        return float(np.interp(score, self.levels, self.knots) + beyond)

    @property
    def measured_up_to(self) -> float:
        return max(0.0, float(self.levels[-1] - np.log10(_TRUSTED_SAMPLES / _TAIL_SAMPLES)))


def threshold(false_alarm_rate: float) -> float:
    """Pixels that score this or more are flagged."""
    return float(-np.log10(false_alarm_rate))
