"""Fitting what the whole scene did on each date, on a sample of its pixels.

The fit is by least trimmed squares, so a change on a third of the scene does not bend it. It starts
from the pixels that kept their rank in each band, and leaves out those that were already in doubt.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from adraster.scoring.sample import MIN_PIXELS
from adraster.scoring.series.watch import History, Season

_PIXELS = 4000
_KEPT, _STEPS, _READMITTED, _DOUBTED = 0.62, 3, 4.0, 0.3
_RIDGE = 1e-3
# A miss counts against the noise and this share of the variance between kinds of ground, so that a
# clean sensor does not make a place of every shade.
_CONTRAST = 0.12
_LEAST_CLEAR = 0.05
# A date is useless if the scene's pattern, where it has one, explains this little of the usual.
_PATTERNED, _USELESS, _ADAPTING = 0.4, 0.5, 0.06
_FIRST_DATES = 5


class Look(NamedTuple):
    """The sample on one day: smoothed values (bands, n), and where they are clear."""

    day: int
    values: np.ndarray
    clear: np.ndarray


def fit_seasons(looks: Iterable[Look], history: History, ground: int) -> Iterator[Season | str]:
    """For each look its season, or why it is useless. `history` follows the sample meanwhile.

    `ground` is how many of its pixels a clear date has.
    """
    looks, usual = iter(looks), None
    least = max(MIN_PIXELS, _LEAST_CLEAR * ground)
    while (known := history.known()).any() or (first := list(islice(looks, _FIRST_DATES))):
        if not known.any():
            looks = chain(first, looks)
        if (look := next(looks, None)) is None:
            return
        usable = look.clear
        shared = np.flatnonzero(usable & known if known.any() else usable)
        if len(shared) < (MIN_PIXELS if known.any() else least) or usable.sum() < least:
            yield "too little clear ground"
            continue
        index = shared[:: 1 + len(shared) // _PIXELS]
        values = look.values[:, index].astype(float)
        if not values.std(axis=1).any():
            yield "one value throughout"
            continue
        if known.any():
            everywhere = np.flatnonzero(known)
            scene = history.predictors(everywhere[:: 1 + len(everywhere) // _PIXELS])
            calm = history.ordinary_of_late()[index] > _DOUBTED
            season, explained = _season(look.day, history.predictors(index), values, calm, scene)
            useless = usual is not None and usual > _PATTERNED and explained < _USELESS * usual
            # A new pattern that stays, as snow does, ends by being usual.
            usual = explained if usual is None else usual + _ADAPTING * (explained - usual)
        else:
            season, likeness = _first_season(look.day, values), likenesses(first)
            useless = likeness.max() > _PATTERNED and likeness[0] < likeness.max() / 3
        if useless:
            yield "no likeness to the other dates"
            continue
        history.add([season], np.ascontiguousarray(look.values), look.clear)
        yield season


def likenesses(looks: Sequence[Look]) -> np.ndarray:
    """For each look, the highest squared correlation of a band with that of another."""
    found = np.zeros((len(looks), len(looks)))
    for n, look in enumerate(looks):
        for m, other in enumerate(looks[:n]):
            index = np.flatnonzero(look.clear & other.clear)
            if len(index) >= MIN_PIXELS:
                index = index[:: 1 + len(index) // _PIXELS]
                first, second = (_standardised(each.values[:, index]) for each in (look, other))
                found[n, m] = found[m, n] = np.square((first * second).mean(axis=1)).max()
    return np.asarray(found.max(axis=1))


def _standardised(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=1, dtype=float, keepdims=True)
    return np.asarray(centred * _inverse(centred.std(axis=1, keepdims=True)))


def _inverse(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def _spread(values: np.ndarray) -> np.ndarray:
    """Deviations that a wild pixel does not sway."""
    low, high = np.quantile(values, [0.005, 0.995], axis=1, keepdims=True)
    return np.asarray(values.clip(low, high).std(axis=1))


def _first_season(day: int, values: np.ndarray) -> Season:
    bands, gain = len(values), _inverse(_spread(values))
    units = np.array([gain, -gain * np.median(values, axis=1)])
    parts = np.zeros((bands, 2 * bands + 1)), np.zeros((bands, bands)), units, np.ones(bands)
    return Season(day, *(part.astype(np.float32) for part in parts))


def _season(
    day: int, past: np.ndarray, values: np.ndarray, calm: np.ndarray, scene: np.ndarray
) -> tuple[Season, float]:
    """And the bands' mean squared correlation with their recent past."""
    bands = len(values)
    calm = calm if calm.mean() > _DOUBTED else np.ones_like(calm)
    ridge = _RIDGE * np.diag([1.0] * 2 * bands + [0.0])

    def fitted(kept: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        own, count = past[:, kept], np.count_nonzero(kept)
        weights = np.linalg.solve(own @ own.T + count * ridge, own @ values[:, kept].T).T
        missed = values - weights @ past
        return weights, missed, missed[:, kept] @ missed[:, kept].T / count

    def ranked(planes: np.ndarray) -> np.ndarray:
        low, middle, high = np.quantile(planes[:, calm], [0.15, 0.5, 0.85], axis=1)[..., None]
        return np.asarray((planes - middle) * _inverse(high - low))

    distances = np.square(ranked(values) - ranked(past[:bands])).sum(axis=0)
    for _ in range(_STEPS):
        _, missed, noise = fitted(calm & (distances <= np.quantile(distances[calm], _KEPT)))
        distances = np.square(_whitener(noise, values) @ missed).sum(axis=0)
    kept = distances <= _READMITTED * np.quantile(distances[calm], _KEPT)
    weights, missed, noise = fitted(kept)
    total = noise + _CONTRAST * np.diag((values - missed).var(axis=1))

    # The gain and offset match the kept pixels to their past, and hold the scene's at 0 and 1.
    recent, own = scene[:bands], values[:, kept]
    target = (past[:bands, kept] - recent.mean(axis=1)[:, None]) * _inverse(recent.std(axis=1))[
        :, None
    ]
    gain = target.std(axis=1) * _inverse(own.std(axis=1))
    units = np.array([gain, target.mean(axis=1) - gain * own.mean(axis=1)])
    both = _standardised(own) * _standardised(past[:bands, kept])
    explained = np.square(both.mean(axis=1).clip(0))[own.std(axis=1) > 0].sum() / bands
    parts = weights, _whitener(total, values), units, np.sqrt(np.diag(total))
    return Season(day, *(np.ascontiguousarray(p, np.float32) for p in parts)), float(explained)


def _whitener(covariance: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Lower triangular. The floor keeps rounding from passing for a miss in a constant band."""
    floor = (
        1e-6 * np.diag(covariance)
        + np.square(1e-5 * np.median(np.abs(values[:, ::16]), axis=1))
        + 1e-30
    )
    return np.linalg.inv(np.linalg.cholesky(covariance + np.diag(floor)))
