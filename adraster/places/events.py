"""From the changes of single pixels to events: whole places, each with its dates.

Two pixels belong to one event if they touch, and so do the spans of time in which they changed. So
a felling that takes weeks is one event, and ground that changes twice is in two.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np

from adraster.kernels.runs import connected_in_time, pixels_of
from adraster.places.pieces import Pieces, merged, summed
from adraster.raster.grid import Box
from adraster.scoring.place_rule import PlaceRule

# The columns of dated runs. Days count as date.toordinal does, and 0 has confirmed nothing.
ROW, START, END, LAST_ORDINARY, FIRST_CHANGED, CONFIRMED = range(6)
# An event begins when this share of it has, which neither a stray pixel nor a cloud decides.
_BEGUN = 0.2


class Days(NamedTuple):
    last_ordinary: np.ndarray
    first_changed: np.ndarray
    confirmed: np.ndarray


def events_of(
    dated: np.ndarray, scores: np.ndarray, evidence: np.ndarray, measures: Sequence[np.ndarray]
) -> Pieces:
    """From a chunk's changes, as dated runs of one pixel. The pieces' runs are dated too."""
    order = np.lexsort((dated[:, START], *dated[:, LAST_ORDINARY:].T, dated[:, ROW]))
    dated, scores = dated[order], scores[order]
    goes_on = (dated[1:, START] == dated[:-1, END]) & (
        np.delete(dated[1:] == dated[:-1], [START, END], axis=1).all(axis=1)
    )
    starts = np.flatnonzero(np.append(True, ~goes_on))
    runs = dated[starts]
    runs[:, END] = dated[np.append(starts[1:], len(dated)) - 1, END]
    weights, own = PlaceRule.weights(evidence[order]), (values[order] for values in measures)
    return summed(runs, _labels(runs), scores, weights, own)


def joined_events(parts: Sequence[Pieces], measures: int) -> Pieces:
    return merged(parts, measures, _labels, CONFIRMED + 1)


def _labels(runs: np.ndarray) -> np.ndarray:
    order = np.lexsort((runs[:, START], runs[:, ROW]))
    labels = np.empty(len(runs), np.int32)
    # Provisional changes are set apart in time from all confirmed ones.
    spans = runs[order, LAST_ORDINARY:CONFIRMED] + (runs[order, CONFIRMED:] == 0) * (1 << 24)
    labels[order] = connected_in_time(runs[order, :LAST_ORDINARY], spans)
    return labels


def days_of(events: Pieces) -> Days:
    runs, owners = events.runs, events.owners
    lengths = runs[:, END] - runs[:, START]

    def quantile(column: int, share: float) -> np.ndarray:
        """For each event, the run at this quantile of its pixels."""
        order = np.lexsort((runs[:, LAST_ORDINARY], runs[:, column], owners))
        sizes = np.bincount(owners, lengths, len(events))
        return np.asarray(
            order[np.searchsorted(lengths[order].cumsum(), sizes.cumsum() - (1 - share) * sizes)]
        )

    first = runs[quantile(FIRST_CHANGED, _BEGUN), FIRST_CHANGED]
    before = np.zeros(len(events), np.int32)
    then = runs[:, FIRST_CHANGED] == first[owners]
    np.maximum.at(before, owners[then], runs[then, LAST_ORDINARY])
    return Days(before, first, runs[quantile(CONFIRMED, _BEGUN), CONFIRMED])


def footprints(events: Pieces) -> tuple[np.ndarray, np.ndarray]:
    """Plain runs in reading order, with their events. No two of one event overlap."""
    order = np.lexsort((events.runs[:, START], events.runs[:, ROW], events.owners))
    runs, owners = events.runs[order, :LAST_ORDINARY].astype(np.int64), events.owners[order]
    line = (
        np.cumsum((np.diff(runs[:, ROW], prepend=-1) != 0) | (np.diff(owners, prepend=-1) != 0))
        << 32
    )
    reached = np.maximum.accumulate(line + runs[:, END])
    starts = np.flatnonzero(line + runs[:, START] > np.append(-1, reached[:-1]))
    runs, owners = runs[starts], owners[starts]
    runs[:, END] = np.maximum.reduceat(reached, starts) - line[starts] if len(starts) else 0
    order = np.lexsort((runs[:, START], runs[:, ROW]))
    return runs[order].astype(np.int32), owners[order]


@dataclass(frozen=True)
class Onsets:
    """Dated runs by row, as a map of the first day that shows a change."""

    runs: np.ndarray

    def __call__(self, box: Box) -> np.ndarray:
        """int32 YYYYMMDD, and 0 where there is none."""
        runs = self.runs[slice(*np.searchsorted(self.runs[:, ROW], (box.top, box.bottom)))]
        runs = runs[np.argsort(-runs[:, FIRST_CHANGED], kind="stable")]
        own = runs[:, :LAST_ORDINARY] - np.array([box.top, box.left, box.left])
        own[:, 1:] = own[:, 1:].clip(0, box.shape[1])
        days, positions = np.unique(runs[:, FIRST_CHANGED], return_inverse=True)
        numbers = np.array([f"{date.fromordinal(day):%Y%m%d}" for day in days.tolist()], np.int32)
        block = np.zeros(box.shape, np.int32)
        # Of two changes of a pixel, the earlier is written last.
        block[pixels_of(own)] = np.repeat(numbers[positions], own[:, END] - own[:, START])
        return block
