"""Masks as runs: int32 (n, 3) of row, first column and end column, in reading order.

Their size follows the length of an object's outline, not its area.
"""

import numpy as np

from adraster.kernels.compiler import kernel


def runs_of(mask: np.ndarray) -> np.ndarray:
    width = mask.shape[1] + 1
    changes = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    rows, starts = np.divmod(changes[::2], width)
    return np.column_stack([rows, starts, changes[1::2] % width]).astype(np.int32)


def lengths(runs: np.ndarray) -> np.ndarray:
    return runs[:, 2] - runs[:, 1]


def pixels_of(runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns."""
    counts = lengths(runs)
    skipped = np.cumsum(counts) - runs[:, 2]
    return np.repeat(runs[:, 0], counts), np.arange(counts.sum()) - np.repeat(skipped, counts)


def connected(runs: np.ndarray, corners: bool = True) -> np.ndarray:
    """A label for each run's object, numbered from 0 in reading order."""
    return _connected(np.ascontiguousarray(runs), int(corners))


@kernel
def _connected(runs: np.ndarray, reach: int) -> np.ndarray:
    count = len(runs)
    parents, above = np.arange(count), 0
    for run in range(count):
        row, start, end = runs[run]
        # A chunk's border may have cut a run in two.
        if run and runs[run - 1, 0] == row and runs[run - 1, 2] == start:
            _unite(parents, run - 1, run)
        while runs[above, 0] < row - 1 or (
            runs[above, 0] < row and runs[above, 2] + reach <= start
        ):
            above += 1
        other = above
        while runs[other, 0] < row and runs[other, 1] < end + reach:
            _unite(parents, other, run)
            other += 1
    return _numbered(parents)


@kernel
def connected_in_time(runs: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """The same for runs that may overlap. Two belong together only if their spans meet too."""
    count = len(runs)
    parents = np.arange(count)
    # The runs of this row and of the last that later ones may still touch.
    near, kept, above = np.empty(count, np.int64), 0, 0
    for run in range(count):
        row, start, end = runs[run]
        if run == 0 or runs[run - 1, 0] != row:
            kept = 0
            while runs[above, 0] < row - 1:
                above += 1
        while runs[above, 0] < row and runs[above, 1] <= end:
            near[kept] = above
            kept, above = kept + 1, above + 1
        earlier, kept = kept, 0
        for other in near[:earlier]:
            if runs[other, 2] >= start:
                near[kept] = other
                kept += 1
                meet = max(spans[run, 0], spans[other, 0]) <= min(spans[run, 1], spans[other, 1])
                if meet and runs[other, 1] <= end:
                    _unite(parents, other, run)
        near[kept] = run
        kept += 1
    return _numbered(parents)


@kernel
def _numbered(parents: np.ndarray) -> np.ndarray:
    # A parent comes before its children, and so has its label already.
    found = 0
    for run in range(len(parents)):
        if parents[run] == run:
            parents[run] = found
            found += 1
        else:
            parents[run] = parents[parents[run]]
    return parents


@kernel
def _unite(parents: np.ndarray, first: int, second: int) -> None:
    while parents[first] != first:
        parents[first] = parents[parents[first]]
        first = parents[first]
    while parents[second] != second:
        parents[second] = parents[parents[second]]
        second = parents[second]
    parents[max(first, second)] = min(first, second)


@kernel
def cycles(following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A permutation's members cycle by cycle, each from its lowest, and which begin a cycle."""
    order, begins = np.empty_like(following), np.zeros(len(following), np.bool_)
    seen, done = np.zeros(len(following), np.bool_), 0
    for first in range(len(following)):
        member = first
        while not seen[member]:
            seen[member], order[done], begins[done] = True, member, member == first
            member = following[member]
            done += 1
    return order, begins
