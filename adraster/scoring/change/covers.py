"""Telling a land cover that turns with the season in its own way from ground that changed.

A linear fit suspects both. But a cover is known by its earlier date: nearly all ground that looked
like it is suspect too, whereas a fire took only some of the forest. That is also true of a marsh
that was flooded whole. So a cover must recur elsewhere, as a crop does, or show the same detail on
both dates, as a town does.
"""

import numpy as np

from adraster.detectors.canonical import Canonical, Moments
from adraster.detectors.projection import select
from adraster.scoring.place_rule import labels_of

_PIXELS, _NEIGHBOURS, _COMPONENTS = 3000, 8, 4
# A pixel is of a cover if this share of its look-alikes is suspect, and an area if it has this
# share of such pixels. The cover recurs if this share of their look-alikes lies elsewhere.
_ALL_ALIKE, _VOTES, _RECURRING = 0.8, 0.12, 0.5
# A crop covers at least this share of a scene.
_COMMON = 0.025
# The first canonical correlation of the steps between neighbouring pixels.
_SAME_DETAIL, _LEAST_STEPS = 0.7, 40


def own_covers(
    before: np.ndarray, after: np.ndarray, suspect: np.ndarray, few: np.ndarray
) -> np.ndarray:
    """The connected suspect areas that are such covers. `few` stands for the scene."""
    areas = np.zeros(suspect.shape, np.intp)
    areas[suspect] = labels_of(suspect) + 1
    known, asked = (at[:: 1 + len(at) // _PIXELS] for at in (few, few[suspect.take(few)]))
    if not len(asked):
        return np.zeros_like(suspect)
    alike = areas.take(_look_alikes(before, asked, known))
    own, count = areas.take(asked), areas.max() + 1
    typical = (alike > 0).mean(axis=1) > _ALL_ALIKE
    votes = np.bincount(own, typical, count)
    at_home = np.bincount(own, typical * (alike == own[:, None]).mean(axis=1), count)
    # The larger an area, the more of its pixels find their look-alikes in it by chance.
    shares = np.bincount(areas.take(few), minlength=count) / len(few)
    covers = votes > (_VOTES + 2 * shares) * np.bincount(own, minlength=count)
    recurring = covers & (at_home < (1 - _RECURRING) * votes)
    # Three ships that all sailed are not a crop.
    recurring &= votes[recurring].sum() / len(asked) * shares[1:].sum() > _COMMON
    for area in np.flatnonzero(covers & ~recurring):
        at = asked[typical & (own == area)]
        # Where a ship has sailed, the later date is plain sea.
        covers[area] = _same_detail(before, after, at) and (
            suspect.take(_look_alikes(after, at, known)).mean() > _ALL_ALIKE / 2
        )
    return covers[areas]


def _look_alikes(image: np.ndarray, asked: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each of the pixels `asked`, the nearest of the pixels `known`."""
    moments = Moments.of([image], known)
    white = moments.projection(moments.whitener()[:_COMPONENTS])
    points, queries = (white(select(image, at)) for at in (known, asked))
    distances = np.square(points).sum(axis=0) - 2 * queries.T @ points
    return known[np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]]


def _same_detail(before: np.ndarray, after: np.ndarray, at: np.ndarray) -> bool:
    if len(at) < _LEAST_STEPS:
        return False
    earlier, later = (select(a, at - 1) - select(a, at).astype(float) for a in (before, after))
    if not all(steps.std(axis=1).any() for steps in (earlier, later)):
        return False
    # Directions alone, or the object's own edge would outvote its inside.
    earlier, later = (a / (np.linalg.norm(a, axis=0) + 1e-30) for a in (earlier, later))
    return bool(Canonical.of(earlier, later).rho[0] > _SAME_DETAIL)
