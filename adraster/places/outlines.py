"""Polygons from runs, in a time that follows their outlines' length and not their area.

A run has a left side, walked downwards, and a right side, walked upwards. On each line between
two rows, the ends of those sides pair up from left to right, and the pairs close into rings.
"""

import numpy as np
import shapely

from adraster.kernels.runs import connected, cycles


def outlines_of(runs: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """A valid multipolygon in pixel coordinates for each of the owners 0, 1, ..."""
    if not len(runs):
        return np.empty(0, object)
    # Owners may overlap, so each gets lines of its own, below those of the last.
    order = np.lexsort((runs[:, 1], runs[:, 0], owners))
    runs, owners = runs[order], owners[order]
    steps = np.where(np.diff(owners, prepend=-1), 2, np.diff(runs[:, 0], prepend=0).clip(max=2))
    continues = (steps == 0) & (runs[:, 1] == np.roll(runs[:, 2], 1))
    ends = runs[~np.append(continues[1:], False), 2]
    runs, owners = np.column_stack([runs[~continues, :2], ends]), owners[~continues]
    lines = steps[~continues].cumsum(dtype=np.int32)
    # Parts that meet only at a corner stay apart, to be valid.
    parts = connected(np.column_stack([lines, runs[:, 1:]]), corners=False)
    order = np.lexsort((parts, owners))
    runs, parts, owners = runs[order], parts[order], owners[order]

    # Side 2n is the left one of run n. Ends 2s and 2s + 1 are where side s is entered and left.
    x = np.repeat(runs[:, 1:].ravel(), 2)
    y = (runs[:, :1] + np.array([0, 1, 1, 0], np.int32)).ravel()
    # Left sides go first, which joins a part where it touches itself, so that no ring does.
    is_right = np.tile([False, False, True, True], len(runs))
    pairs = np.lexsort((is_right, x, y, np.repeat(parts, 4))).reshape(-1, 2)
    left, entered = np.where(pairs[:, :1] % 2, pairs, pairs[:, ::-1]).T
    following = np.empty(len(pairs), np.int64)
    following[left // 2] = entered // 2
    # A part's first side lies on its shell, so the shell comes before the holes.
    sides, begins = cycles(following)

    turns = x[2 * sides] != x[2 * following[sides]]
    corners = np.column_stack([2 * sides + 1, 2 * following[sides]])[turns].ravel()
    ring_of_corner = np.repeat((np.cumsum(begins) - 1)[turns], 2)
    rings = shapely.linearrings(x[corners], y[corners], indices=ring_of_corner)
    first_runs = sides[begins] // 2
    is_shell = np.diff(parts[first_runs], prepend=-1) != 0
    polygons = shapely.polygons(rings, indices=np.cumsum(is_shell) - 1)
    return np.asarray(shapely.multipolygons(polygons, indices=owners[first_runs][is_shell]))
