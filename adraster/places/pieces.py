"""The parts of regions that each chunk holds, and joining them whatever the chunks were."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from adraster.kernels.runs import connected, lengths, pixels_of, runs_of
from adraster.raster.grid import Box
from adraster.scoring.place_rule import PlaceRule

# The first columns of `Pieces.sums`.
PIXELS, WEIGHT, SCORE, ROW, MEASURES = 0, 1, 2, 3, np.s_[4:]


@dataclass(frozen=True)
class Pieces:
    # On the scene's grid, with the piece that each belongs to.
    runs: np.ndarray
    owners: np.ndarray
    # For each piece, sums over its pixels; its highest score, and that pixel's row and column.
    sums: np.ndarray
    peaks: np.ndarray
    peak_positions: np.ndarray

    def __len__(self) -> int:
        return len(self.sums)

    def take(self, index: np.ndarray) -> "Pieces":
        """These pieces, in this order."""
        places = np.full(len(self), -1, np.int32)
        places[index] = np.arange(len(index))
        owners = places[self.owners]
        kept = owners >= 0
        parts = self.sums[index], self.peaks[index], self.peak_positions[index]
        return Pieces(self.runs[kept], owners[kept], *parts)

    def stand_out(self, rule: PlaceRule | None) -> np.ndarray:
        if rule is None:
            return np.full(len(self), np.nan)
        return rule.stand_out(self.sums[:, WEIGHT], self.sums[:, PIXELS])

    def on_border(self, box: Box) -> np.ndarray:
        rows, starts, ends = self.runs.T[:3]
        touching = (rows == box.top) | (rows == box.bottom - 1)
        touching |= (starts == box.left) | (ends == box.right)
        return np.bincount(self.owners, touching, len(self)) > 0


def pieces_of(
    mask: np.ndarray,
    box: Box,
    scores: np.ndarray,
    evidence: np.ndarray,
    measures: Iterable[np.ndarray],
) -> Pieces:
    """The connected parts of a chunk's mask. `measures` of its pixels are summed too."""
    runs = runs_of(mask) + np.array([box.top, box.left, box.left], np.int32)
    return summed(runs, connected(runs), scores[mask], PlaceRule.weights(evidence[mask]), measures)


def summed(
    runs: np.ndarray,
    owners: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    measures: Iterable[np.ndarray],
) -> Pieces:
    """From the values of the runs' pixels."""
    (rows, cols), owners, counts = pixels_of(runs), owners.astype(np.int32), lengths(runs)
    starts = np.cumsum(counts) - counts
    by_run = (np.add.reduceat(v, starts, dtype=float) for v in (weights, scores, rows, *measures))
    sums = np.column_stack([np.bincount(owners, values) for values in (counts, *by_run)])

    peaks = np.full(len(sums), -np.inf, np.float32)
    np.maximum.at(peaks, owners, np.maximum.reduceat(scores, starts))
    owner_of_pixel = np.repeat(owners, counts)
    highest = np.flatnonzero(scores == peaks[owner_of_pixel])
    highest = highest[np.lexsort((cols[highest], rows[highest]))]
    first = highest[np.unique(owner_of_pixel[highest], return_index=True)[1]]
    return Pieces(runs, owners, sums, peaks, np.column_stack([rows[first], cols[first]]))


def joined(parts: Sequence[Pieces], measures: int) -> Pieces:
    """Whole objects. Pixels that touch, at a corner too, belong to one."""
    return merged(parts, measures, connected, 3)


def merged(
    parts: Sequence[Pieces],
    measures: int,
    labels_of: Callable[[np.ndarray], np.ndarray],
    width: int,
) -> Pieces:
    """`labels_of` tells which of the runs, of `width` columns, belong together."""
    none = Pieces(
        np.empty((0, width), np.int32),
        np.empty(0, np.int32),
        np.empty((0, MEASURES.start + measures)),
        np.empty(0, np.float32),
        np.empty((0, 2), int),
    )
    columns = zip(*(vars(part).values() for part in (none, *parts)), strict=True)
    runs, owners, sums, peaks, positions = map(np.concatenate, columns)
    earlier = np.cumsum([0, *map(len, parts)], dtype=np.int32)[:-1]
    owners += np.repeat(earlier, np.array([len(part.runs) for part in parts], int))
    order = np.lexsort((runs[:, 1], runs[:, 0]))
    runs, objects = runs[order], np.zeros(len(sums), np.int32)
    labels = labels_of(runs).astype(np.int32)
    objects[owners[order]] = labels

    totals = np.zeros((objects.max(initial=-1) + 1, sums.shape[1]))
    np.add.at(totals, objects, sums)
    # Equal peaks go by position, so that the choice never depends on the chunks.
    by_peak = np.lexsort((*positions.T[::-1], -peaks))
    best = by_peak[np.unique(objects[by_peak], return_index=True)[1]]
    return Pieces(runs, labels, totals, peaks[best], positions[best])
