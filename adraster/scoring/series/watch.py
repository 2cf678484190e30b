"""Following pixels through their dates, in memory that does not grow with the number of dates.

A pixel keeps a recent and a usual mean of its standardised looks. A date's Season predicts each
look y from them, and whitens the miss: u = W (y - A [recent, usual, 1]) / sqrt(scatter), where the
scatter is the pixel's own. Along the mean direction of its last four u, they reach p_1 to p_4, and

    s = min(mean p, weakest * least p, second_weakest * second least p) * sqrt(2 / bands).

So all four must point the same way, which a passing cloud does not. Three looks will do, at a
discount, if they span weeks. A change lasts for as long as s stays above the edge.

A look enters the means with the trust 1 / (1 + (|u|^2 / (bands doubt^2))^2). The prediction takes
the rest of its place, and all of a cloudy one's. A confirmed change is believed up to 2 s.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from adraster.kernels import history as planes
from adraster.kernels.filters import blur
from adraster.kernels.history import RUN, SCALARS, Rule, advance, new_state


@dataclass(frozen=True)
class Watch:
    """The constants were chosen on four real series with planted or labelled changes."""

    # Sigma and radius of the smoothing of each date.
    smoothing: tuple[float, int] = (1.0, 2)
    # The share of a look that enters the recent mean, the usual one, and that after a change.
    fast: float = 0.35
    slow: float = 0.04
    absorb: float = 0.3
    doubt: float = 1.7
    # The scatter follows |u|^2 at this rate, and takes a look for at most this many times itself.
    scatter_rate: float = 0.2
    scatter_cap: float = 6.0
    # It counts as at least least_scatter + rarity * mean usual^2, since rare ground is predicted
    # worst, and 1 + youth / looks^2 times that.
    least_scatter: float = 0.7
    rarity: float = 0.15
    youth: float = 10.0
    weakest: float = 3.0
    second_weakest: float = 1.5
    # What the last one, two and three looks count for, and the days that confirm three.
    discounts: tuple[float, float, float] = (0.4, 0.6, 0.75)
    three_looks_days: int = 40
    edge: float = 1.8
    # The s from which changes are reported, and the first day on which they may begin.
    reported: float = edge
    since: int = 0

    @property
    def rule(self) -> Rule:
        values = vars(self) | {"three_looks": self.discounts[2]}
        return Rule(*(np.float32(values[name]) for name in Rule._fields))

    def smoothed(self, image: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """float32, and 0 where invalid. Pixels within the radius of the edge are not final."""
        if valid.all():
            return np.array([blur(band, *self.smoothing) for band in image])
        weight = valid / np.maximum(1 - blur(~valid, *self.smoothing), np.float32(1e-6))
        return np.array([blur(np.where(valid, b, 0), *self.smoothing) * weight for b in image])

    def evidence(self, statistic: np.ndarray) -> np.ndarray:
        """e = ln sqrt(1 + s^2 - edge^2), for a PlaceRule."""
        return np.asarray(np.log1p(np.maximum(statistic**2 - self.reported**2, 0)) / 2)


class Season(NamedTuple):
    """What the scene as a whole did on one date. Arrays are float32."""

    day: int
    weights: np.ndarray
    whitener: np.ndarray
    # The gain and the offset (2, bands) that standardise the date, and its bands' usual misses.
    units: np.ndarray
    deviations: np.ndarray


class Changes(NamedTuple):
    """One entry for each change of a pixel. A provisional one was confirmed on day 0."""

    pixels: np.ndarray
    statistic: np.ndarray
    last_ordinary: np.ndarray
    first_changed: np.ndarray
    confirmed: np.ndarray
    # (bands, n) on the day that confirmed it, or on the last.
    expected: np.ndarray
    observed: np.ndarray

    def take(self, index: np.ndarray) -> "Changes":
        return Changes(*(column[..., index] for column in self))


class History:
    """Of a number of pixels, which must be below 2^24."""

    def __init__(self, watch: Watch, pixels: int, bands: int) -> None:
        self._watch, self._rule, self._pixels, self._bands = watch, watch.rule, pixels, bands
        self._state = new_state(pixels, bands)
        self._planes = self._state.reshape(len(self._state), -1, RUN)
        self._ended: list[np.ndarray] = []
        self._last: Season | None = None

    def plane(self, index: int) -> np.ndarray:
        return self._planes[:, index].reshape(-1)[: self._pixels]

    def _group(self, first: int, groups: int, pixels: np.ndarray) -> np.ndarray:
        start = SCALARS + first * self._bands
        return self._planes[pixels // RUN, start : start + groups * self._bands, pixels % RUN].T

    def predictors(self, pixels: np.ndarray) -> np.ndarray:
        """(2 bands + 1, n)"""
        return np.vstack([self._group(planes.RECENT, 2, pixels), np.ones(len(pixels))])

    def expected(self, season: Season, pixels: np.ndarray) -> np.ndarray:
        return np.asarray(season.weights @ self.predictors(pixels))

    def add(self, seasons: Sequence[Season], values: np.ndarray, clear: np.ndarray) -> None:
        """`values` (dates, bands, ...) are smoothed. Several dates share a trip through memory."""
        flat = values.reshape(len(seasons), self._bands, -1)
        days, *how, _ = (np.array(column, np.float32) for column in zip(*seasons, strict=True))
        # Only the rows that are written take up memory.
        rows = np.empty((self._pixels * -(-len(seasons) // 2), 5 + 2 * self._bands), np.float32)
        seen = clear.reshape(len(seasons), -1)
        rows = rows[: advance(self._state, flat, seen, *how, days, self._rule, rows)]
        self._ended.append(rows[rows[:, 3] >= self._watch.since])
        self._last = seasons[-1]

    def highest(self) -> np.ndarray:
        """The highest s of each pixel; NaN with too few looks to judge."""
        return np.where(self.plane(planes.LOOKS) > 2, self.plane(planes.HIGHEST), np.nan)

    def changes(self) -> Changes:
        lasting = np.flatnonzero(self.plane(planes.BEST))
        scalars = self._planes[lasting // RUN, planes.BEST : planes.CONFIRMED + 1, lasting % RUN]
        still = np.column_stack([lasting, scalars, self._group(planes.EXPECTED, 2, lasting).T])
        rows = np.vstack([*self._ended, still, self._provisional()], dtype=np.float32)
        columns = rows[rows[:, 3] >= self._watch.since].T
        pixels, *days = columns[[0, 2, 3, 4]].astype(np.int32)
        return Changes(pixels, columns[1], *days, *np.split(columns[5:], 2))  # type: ignore[call-arg]

    def _provisional(self) -> np.ndarray:
        """The longest run of last looks that would do, at its discount."""
        watch, plane = self._watch, self.plane
        pixels = np.flatnonzero(
            (plane(planes.LENGTH_1) > watch.reported) & (plane(planes.BEST) == 0)
        )
        rows = np.zeros((len(pixels), 5 + 2 * self._bands), np.float32)
        if self._last is None or not len(pixels):
            return rows
        own = self._planes[pixels // RUN, :SCALARS, pixels % RUN].T
        lengths = own[planes.LENGTH_3 : planes.LENGTH_1 + 1]
        ways = self._group(planes.WAY_3, 3, pixels).reshape(3, self._bands, -1)
        for looks, discount in enumerate(watch.discounts, 1):
            way = ways[-looks:].sum(axis=0)
            way /= np.linalg.norm(way, axis=0) + np.float32(1e-6)
            reach = lengths[-looks:] * (ways[-looks:] * way).sum(axis=1)
            # So few looks must agree closely, or an ordinary one would pass for the first.
            statistic = discount * reach.min(axis=0)
            found = statistic > watch.reported
            days = own[planes.DAY_1 - looks : planes.DAY_1 - looks + 2]
            rows[found, :4] = np.vstack([pixels, statistic, days]).T[found]
        expected = self.expected(self._last, pixels)
        white = ways[-1] * lengths[-1] * math.sqrt(self._bands / 2)
        missed = np.linalg.pinv(self._last.whitener) @ white
        rows[:, 5:] = np.vstack([expected, expected + missed]).T
        return rows[rows[:, 1] > 0]

    def ordinary_of_late(self) -> np.ndarray:
        """The trust that each pixel's last look had."""
        return self.plane(planes.CALM)

    def known(self) -> np.ndarray:
        return self.plane(planes.LOOKS) > 0
