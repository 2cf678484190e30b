"""ROC curves on plain arrays."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from adraster.errors import AdrasterError

# A rate that allows fewer false alarms than this would set its threshold by chance.
LEAST_FALSE_ALARMS = 10


@dataclass(frozen=True)
class Curve:
    """`found[k]` changed pixels score above all but k of the unchanged ones."""

    auc: float
    found: np.ndarray = field(repr=False)

    @classmethod
    def of(cls, changed: np.ndarray, unchanged: np.ndarray) -> "Curve":
        """The curve of the two classes' scores. A tie counts as half in the AUC."""
        changed, unchanged = np.sort(changed), np.sort(unchanged)
        above, not_below = (
            len(changed) - np.searchsorted(changed, unchanged, side) for side in ("right", "left")
        )
        auc = (above.mean() + not_below.mean()) / (2 * len(changed))
        found = np.append(above[::-1], len(changed))
        return cls(float(auc), found.astype(np.min_scalar_type(len(changed))))

    @property
    def positives(self) -> int:
        return int(self.found[-1])

    @property
    def negatives(self) -> int:
        return len(self.found) - 1

    @property
    def false_alarm_rates(self) -> np.ndarray:
        return np.arange(len(self.found)) / self.negatives

    @property
    def detection_rates(self) -> np.ndarray:
        return self.found / self.positives

    def detection(self, false_alarm_rate: float) -> float | None:
        """The share found within this rate, or None if there are too few negatives to tell."""
        allowed = min(math.floor(false_alarm_rate * self.negatives + 1e-6), self.negatives)
        return int(self.found[allowed]) / self.positives if allowed >= LEAST_FALSE_ALARMS else None

    def thinned(self, points: int = 240) -> tuple[np.ndarray, np.ndarray]:
        """False-alarm and detection rates, evenly spread over the supported logarithmic axis."""
        least = min(LEAST_FALSE_ALARMS, self.negatives)
        allowed = np.unique(np.geomspace(least, self.negatives, points).round().astype(int))
        return allowed / self.negatives, self.found[allowed] / self.positives


def roc_curve(scores: ArrayLike, truth: ArrayLike) -> Curve:
    """The ROC curve of `scores` against `truth`.

    Parameters
    ----------
    scores
        Higher where odder. NaN and masked entries are left out.
    truth
        Of the same shape: 1 where changed and 0 where unchanged. Other labels are left out.
    """
    left_out = np.ma.getmask(scores), np.ma.getmask(truth)
    scores, truth = np.asarray(scores), np.asarray(truth)
    if scores.shape != truth.shape:
        raise AdrasterError(
            f"The scores have the shape {scores.shape} and the truth {truth.shape}; "
            "give one label for each score."
        )
    known = ~(np.isnan(scores) | left_out[0] | left_out[1])
    changed, unchanged = (scores[known & (truth == label)] for label in (1, 0))
    if not (len(changed) and len(unchanged)):
        raise AdrasterError("A ROC curve needs both classes; label some scores 1 and some 0.")
    return Curve.of(changed, unchanged)
