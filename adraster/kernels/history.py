"""Taking dates into every pixel's history. scoring/series/watch.py has the equations.

Pixels go in runs. A run's state is one flat array of planes, so that all of it stays in the cache,
and the compiler can see that its planes do not overlap.
"""

from typing import NamedTuple

import numpy as np

from adraster.kernels.compiler import kernel

RUN = 256
# Planes of one number. The days, the lengths and the cosines are those of the last clear looks.
(
    LOOKS, SCATTER, CALM, HIGHEST, BEST, LAST_ORDINARY, FIRST_CHANGED, CONFIRMED,
    DAY_4, DAY_3, DAY_2, DAY_1, LENGTH_3, LENGTH_2, LENGTH_1, COS_32, COS_31, COS_21, SCALARS,
) = range(19)  # fmt: skip
# Planes of one number for each band follow, in these groups.
RECENT, USUAL, WAY_3, WAY_2, WAY_1, EXPECTED, OBSERVED, GROUPS = range(8)
# Planes of scratch.
_ENERGY, _RARITY, _DOT_3, _DOT_2, _DOT_1, _UNIT, _TRUST, _FAST, _SLOW, _NOW, _FROM, _TO = range(12)
_ZERO, _ONE, _TWO, _TINY = (np.float32(n) for n in (0, 1, 2, 1e-6))


class Rule(NamedTuple):
    """All float32; Watch says what they mean."""

    fast: np.float32
    slow: np.float32
    absorb: np.float32
    doubt: np.float32
    scatter_rate: np.float32
    scatter_cap: np.float32
    least_scatter: np.float32
    rarity: np.float32
    youth: np.float32
    weakest: np.float32
    second_weakest: np.float32
    three_looks: np.float32
    three_looks_days: np.float32
    edge: np.float32
    reported: np.float32
    since: np.float32


def new_state(pixels: int, bands: int) -> np.ndarray:
    return np.zeros((-(-pixels // RUN), (SCALARS + GROUPS * bands) * RUN), np.float32)


@kernel
def advance(
    state: np.ndarray,
    values: np.ndarray,
    clear: np.ndarray,
    weights: np.ndarray,
    whitener: np.ndarray,
    units: np.ndarray,
    days: np.ndarray,
    rule: Rule,
    ended: np.ndarray,
) -> int:
    """Take in some dates: `values` (dates, bands, n), which are 0 unless `clear` (dates, n).

    For each, `weights` (bands, 2 bands + 1) predict them, and `units` (2, bands) standardise them.
    Changes that are over go into the rows of `ended`, as `_write_change` has them, and are counted.
    """
    _, bands, count = values.shape
    seen, own = np.zeros(RUN, np.float32), np.zeros(12 * RUN, np.float32)
    observed, expected = np.zeros((bands, RUN), np.float32), np.zeros((bands, RUN), np.float32)
    missed, white = np.zeros((bands, RUN), np.float32), np.zeros((bands, RUN), np.float32)
    done = 0
    for run in range(len(state)):
        s, first = state[run], run * RUN
        width = min(RUN, count - first)
        for n, day in enumerate(days):
            _fill(seen, clear[n, first : first + width])
            for b in range(bands):
                _fill(observed[b], values[n, b, first : first + width])
            _predict(s, weights[n], observed, seen, expected, missed)
            _whiten(s, whitener[n], missed, white, own)
            if _judge(s, own, seen, np.float32(bands), day, rule):
                done = _note_changes(s, own, seen, first, expected, observed, day, ended, done)
            for b in range(bands):
                _remember(s, b, bands, own, seen, observed[b], expected[b], white[b], units[n])
            for i in range(RUN):
                s[LOOKS * RUN + i] += seen[i]
    return done


@kernel
def _plane(s: np.ndarray, group: int, band: int, bands: int) -> np.ndarray:
    start = (SCALARS + group * bands + band) * RUN
    return s[start : start + RUN]


@kernel
def _fill(target: np.ndarray, source: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]
    target[len(source) :] = 0


@kernel
def _predict(
    s: np.ndarray,
    weights: np.ndarray,
    observed: np.ndarray,
    seen: np.ndarray,
    expected: np.ndarray,
    missed: np.ndarray,
) -> None:
    bands = len(weights)
    for b in range(bands):
        total, values, miss = expected[b], observed[b], missed[b]
        total[:] = weights[b, -1]
        for other in range(bands):
            recent, usual = _plane(s, RECENT, other, bands), _plane(s, USUAL, other, bands)
            first, second = weights[b, other], weights[b, bands + other]
            for i in range(RUN):
                total[i] += first * recent[i] + second * usual[i]
        for i in range(RUN):
            miss[i] = (values[i] - total[i]) * seen[i]


@kernel
def _whiten(
    s: np.ndarray, whitener: np.ndarray, missed: np.ndarray, white: np.ndarray, own: np.ndarray
) -> None:
    bands = len(whitener)
    own[: _UNIT * RUN] = 0
    for b in range(bands):
        total = white[b]
        total[:] = 0
        for other in range(b + 1):
            weight, miss = whitener[b, other], missed[other]
            for i in range(RUN):
                total[i] += weight * miss[i]
        usual = _plane(s, USUAL, b, bands)
        for i in range(RUN):
            total[i] = min(max(total[i], np.float32(-1e4)), np.float32(1e4))
            own[_ENERGY * RUN + i] += total[i] * total[i]
            own[_RARITY * RUN + i] += usual[i] * usual[i]
        for age in range(3):
            way, dots = _plane(s, WAY_3 + age, b, bands), own[(_DOT_3 + age) * RUN :]
            for i in range(RUN):
                dots[i] += total[i] * way[i]


@kernel
def _judge(
    s: np.ndarray, own: np.ndarray, seen: np.ndarray, bands: float, day: float, rule: Rule
) -> int:
    """The statistic of the last looks, and how far to believe this one. Counts pixels of note."""
    each, unit, noteworthy = _ONE / bands, np.sqrt(_TWO / bands), 0
    for i in range(RUN):
        looks, scatter, here = s[LOOKS * RUN + i], s[SCATTER * RUN + i], seen[i] > 0
        energy, norm = own[_ENERGY * RUN + i] * each, np.sqrt(own[_ENERGY * RUN + i])
        floor = rule.least_scatter + rule.rarity * own[_RARITY * RUN + i] * each
        variance = max(scatter, floor) * (_ONE + rule.youth / max(looks * looks, _ONE))
        inverse = _ONE / (norm + _TINY) if looks > 1 else _ZERO
        l0 = norm * unit / np.sqrt(variance) if looks > 1 else _ZERO
        l3, l2, l1 = s[LENGTH_3 * RUN + i], s[LENGTH_2 * RUN + i], s[LENGTH_1 * RUN + i]
        c32, c31, c21 = s[COS_32 * RUN + i], s[COS_31 * RUN + i], s[COS_21 * RUN + i]
        c30, c20 = own[_DOT_3 * RUN + i] * inverse, own[_DOT_2 * RUN + i] * inverse
        c10 = own[_DOT_1 * RUN + i] * inverse
        d4, d3 = s[DAY_4 * RUN + i], s[DAY_3 * RUN + i]
        d2, d1 = s[DAY_2 * RUN + i], s[DAY_1 * RUN + i]

        a2, a1, a0 = _ONE + c21 + c20, _ONE + c21 + c10, _ONE + c20 + c10
        mean, least = (l2 * a2 + l1 * a1 + l0 * a0) / np.float32(3), min(l2 * a2, l1 * a1, l0 * a0)
        three = min(mean, rule.second_weakest * least) / np.sqrt(max(a2 + a1 + a0, _TINY))
        three = rule.three_looks * three if day - d2 >= rule.three_looks_days else _ZERO
        a3, a2, a1, a0 = _ONE + c32 + c31 + c30, a2 + c32, a1 + c31, a0 + c30
        p3, p2, p1, p0 = l3 * a3, l2 * a2, l1 * a1, l0 * a0
        mean, least = (p3 + p2 + p1 + p0) / np.float32(4), min(p3, p2, p1, p0)
        second = min(max(p3, p2), max(p1, p0), max(min(p3, p2), min(p1, p0)))
        four = min(mean, rule.weakest * least, rule.second_weakest * second)
        four /= np.sqrt(max(a3 + a2 + a1 + a0, _TINY))
        now = max(four, three) if here else _ZERO
        # An ordinary look may lean the same way by chance, just before a strong change.
        from_first = (four > rule.reported or four >= three) and rule.weakest * p3 >= min(
            p2, p1, p0
        )
        began = d3 if from_first else d2
        own[_FROM * RUN + i] = d4 if from_first else d3
        own[_TO * RUN + i] = began
        own[_NOW * RUN + i] = now if now > rule.reported else _ZERO
        noteworthy += (now > rule.reported) | (s[BEST * RUN + i] > 0)
        highest = s[HIGHEST * RUN + i]
        s[HIGHEST * RUN + i] = max(highest, now) if began >= rule.since else highest

        changed, young = now > rule.edge, looks < 3
        strange = energy / (variance * rule.doubt * rule.doubt)
        calm = _ONE / (_ONE + strange * strange)
        mean_rate = _ONE / (looks + _ONE)
        own[_UNIT * RUN + i] = inverse
        own[_TRUST * RUN + i] = (min(_ONE, _TWO * now / (l0 + _TINY)) if changed else calm) * seen[
            i
        ]
        own[_FAST * RUN + i] = _ZERO if young else max(rule.fast, mean_rate)
        slow = rule.absorb if changed else max(rule.slow, mean_rate)
        own[_SLOW * RUN + i] = _ZERO if young else slow * (_ONE + seen[i]) / _TWO
        capped = min(energy, rule.scatter_cap * max(scatter, _ONE))
        rate = _ZERO if changed else calm * max(rule.scatter_rate, _ONE / (looks + _TWO))
        learnt = (
            (min(scatter, capped) + _ONE) / _TWO if young else scatter + rate * (capped - scatter)
        )
        learnt = max(energy, _ONE) if looks < 2 else learnt
        s[SCATTER * RUN + i] = learnt if here else scatter
        s[CALM * RUN + i] = (calm if looks > 0 else _ONE) if here else s[CALM * RUN + i]
        s[LENGTH_3 * RUN + i] = l2 if here else l3
        s[LENGTH_2 * RUN + i] = l1 if here else l2
        s[LENGTH_1 * RUN + i] = l0 if here else l1
        s[COS_32 * RUN + i] = c21 if here else c32
        s[COS_31 * RUN + i] = c20 if here else c31
        s[COS_21 * RUN + i] = c10 if here else c21
        s[DAY_4 * RUN + i] = d3 if here else d4
        s[DAY_3 * RUN + i] = d2 if here else d3
        s[DAY_2 * RUN + i] = d1 if here else d2
        s[DAY_1 * RUN + i] = day if here else d1
    return noteworthy


@kernel
def _note_changes(
    s: np.ndarray,
    own: np.ndarray,
    seen: np.ndarray,
    first: int,
    expected: np.ndarray,
    observed: np.ndarray,
    day: float,
    ended: np.ndarray,
    done: int,
) -> int:
    bands = len(expected)
    for i in range(RUN):
        now, best = own[_NOW * RUN + i], s[BEST * RUN + i]
        if now > 0 and best == 0:
            s[LAST_ORDINARY * RUN + i] = own[_FROM * RUN + i]
            s[FIRST_CHANGED * RUN + i] = own[_TO * RUN + i]
            s[CONFIRMED * RUN + i] = day
            for b in range(bands):
                s[(SCALARS + EXPECTED * bands + b) * RUN + i] = expected[b, i]
                s[(SCALARS + OBSERVED * bands + b) * RUN + i] = observed[b, i]
        if now > 0:
            s[BEST * RUN + i] = max(now, best)
        elif best > 0 and seen[i] > 0:
            _write_change(s, i, first, bands, ended[done])
            s[BEST * RUN + i] = 0
            done += 1
    return done


@kernel
def _write_change(s: np.ndarray, i: int, first: int, bands: int, row: np.ndarray) -> None:
    """The pixel's position, the planes BEST to CONFIRMED, then EXPECTED and OBSERVED."""
    row[0] = first + i
    for n in range(4):
        row[1 + n] = s[(BEST + n) * RUN + i]
    for n in range(2 * bands):
        row[5 + n] = s[(SCALARS + EXPECTED * bands + n) * RUN + i]


@kernel
def _remember(
    s: np.ndarray,
    band: int,
    bands: int,
    own: np.ndarray,
    seen: np.ndarray,
    observed: np.ndarray,
    expected: np.ndarray,
    white: np.ndarray,
    units: np.ndarray,
) -> None:
    third, second = _plane(s, WAY_3, band, bands), _plane(s, WAY_2, band, bands)
    first = _plane(s, WAY_1, band, bands)
    for i in range(RUN):
        here, hidden = seen[i], _ONE - seen[i]
        third[i] = here * second[i] + hidden * third[i]
        second[i] = here * first[i] + hidden * second[i]
        first[i] = white[i] * own[_UNIT * RUN + i] + hidden * first[i]
    recent, usual = _plane(s, RECENT, band, bands), _plane(s, USUAL, band, bands)
    gain, offset, young = units[0, band], units[1, band], 0
    for i in range(RUN):
        believed = expected[i] + own[_TRUST * RUN + i] * (observed[i] - expected[i])
        believed = believed * gain + offset
        recent[i] += own[_FAST * RUN + i] * (believed - recent[i])
        usual[i] += own[_SLOW * RUN + i] * (believed - usual[i])
    for i in range(RUN):
        young += (s[LOOKS * RUN + i] < 3) & (seen[i] > 0)
    for i in range(RUN if young else 0):
        looks, value = s[LOOKS * RUN + i], observed[i] * gain + offset
        if seen[i] > 0 and looks < 2:
            recent[i], usual[i] = value, (usual[i] * looks + value) / (looks + _ONE)
        elif seen[i] > 0 and looks == 2:  # the median of the first three looks forgets a cloud
            low, high = recent[i], _TWO * usual[i] - recent[i]
            recent[i] = usual[i] = min(max(value, min(low, high)), max(low, high))
