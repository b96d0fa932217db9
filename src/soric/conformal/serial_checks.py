"""Patterns in the ranks of calibration scores along their rows."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from soric.core.arrays import Bools, Floats, Ints
from soric.core.ranking import mid_ranks

Sides: TypeAlias = tuple[Floats, Floats]  # Responses and their predictions.

LAST = slice(-4096, None)  # The rows that are read.
_FEWEST_ROWS, _FEWEST_CHANGES = 60, 20
_NEAR, _SPELL = (2, 3, 4), 10  # Lags, and the rows in a spell of large errors.
_HINT, _CLEAR, _GROWTH, _STRONG, _SURE = 2.0, 2.3, 2.6, 3.0, 3.7  # z-scores.
# Neighbours' rank correlation in a noisy random walk, and in its sizes. A short one reaches less.
_PERSISTENT, _PERSISTENT_SIZES = 0.92, 0.7
_TREND = 0.15  # The ranks' correlation with the row number.
_STRETCHES = 8
# Shares of the ranks' variance between the stretches: a shift, a walk under noise, a plain walk.
_WANDER, _NOISY_WALK, _WALK = 0.2, 0.3, 0.5
_SLOW = 0.75  # The part of neighbours' correlation that the stretches explain, in a noisy walk.
_REPEATS = 0.25  # The share of responses equal to the one before, in sorted or grouped rows.
_SPELLS = 0.005  # The chance that independent events are taken to come in spells.


class Patterns(NamedTuple):
    """Whether scores depend on their order, their level shifts along it, and that persists."""

    series: bool = False
    shifts: bool = False
    drifts: bool = False


def _stretch_means(values: Floats | Bools) -> Floats:
    return np.array([each.mean() for each in np.array_split(values, _STRETCHES)])


def _trend(values: Floats) -> float:
    """The z-score of the correlation with the row number."""
    n, centred = len(values), values - values.mean()
    return float(centred @ np.arange(n)) * math.sqrt(12 / (centred @ centred or 1)) / n


class _Ranks:
    """Centred ranks in the order of their rows."""

    def __init__(self, values: Floats) -> None:
        self.n, self.ranks = len(values), mid_ranks(values) - 0.5
        self.variance = float(self.ranks @ self.ranks) / self.n

    def _moves(self, lag: int) -> Floats:
        return self.ranks[lag:] - self.ranks[:-lag]

    def dependent(self) -> bool:
        """Whether neighbours are closer than rows a few apart."""
        step, *near = (np.abs(self._moves(lag)).mean() for lag in (1, *_NEAR))
        return bool(sum(near) / len(near) - step > _CLEAR * math.sqrt(0.55 / self.n) * step)

    def noisy(self, sparse: bool = False) -> bool:
        """Whether the ranks turn often enough not to be a sorted or typed pattern.

        Noise turns at two rows in three, a random walk at one in two and a smooth series at one in
        five. So does a short typed cycle, but that has few distinct values.
        """
        changes = self._moves(1)
        changes = changes[changes != 0] if sparse else changes
        turns = np.count_nonzero(changes[1:] * changes[:-1] < 0)
        if 3 * turns > max(len(changes), _FEWEST_CHANGES):
            return True
        return bool(7 * turns > len(changes) and len(np.unique(self.ranks)) > _FEWEST_CHANGES)

    def correlated(self, reach: int, z: float) -> bool:
        """Whether rows up to `reach` apart correlate by a z-score above `z`.

        Ties and overlapping pairs skew it, which is allowed for as in Cornish and Fisher (1938).
        """
        if not self.variance:
            return False
        scaled, root = self.ranks / math.sqrt(self.variance), math.sqrt(self.n * reach)
        total = sum(scaled[lag:] @ scaled[:-lag] for lag in range(1, reach + 1))
        skew = ((scaled**2 @ scaled / self.n) ** 2 + 3 * (reach - 1)) / root
        return bool((total + reach) / root > z + skew * (z**2 - 1) / 6)

    def _neighbours(self) -> float:
        return float(self.ranks[1:] @ self.ranks[:-1]) / self.n / (self.variance or 1)

    def persists(self, least: float) -> bool:
        """Whether each row nearly repeats the last, as in a random walk."""
        return self._neighbours() > min(least, 1 - 1.5 / math.sqrt(self.n))

    def grows(self, z: float, least: float = 0.0) -> bool:
        """Whether the scores correlate with the row number, above `least` and a z-score of `z`.

        A growing spread shows most in the largest, so the ranks become Savage's (1956) scores.
        """
        return _trend(-np.log(0.5 + 0.5 / self.n - self.ranks)) > max(z, least * math.sqrt(self.n))

    def wanders(self, least: float) -> bool:
        """Whether long stretches of rows differ by over the share `least` of the variance."""
        between = np.mean(_stretch_means(self.ranks) ** 2)
        return bool(between > self.variance * max(least, _SURE * _STRETCHES / self.n))

    def walks(self) -> bool:
        """Whether a slow level is most of what neighbours share, as in a walk under noise."""
        return self.wanders(max(_NOISY_WALK, _SLOW * self._neighbours()))


def _has_order(values: Floats) -> bool:
    """A quick screen: neighbours or short spells share a side of the median."""
    n = len(values)
    high = values > np.partition(values, n // 2)[n // 2]
    share = np.count_nonzero(high) / n
    spread = share * (1 - share)
    spells = np.add.reduceat(high, np.arange(0, n, _SPELL))[: n // _SPELL] - share * _SPELL
    return bool(
        np.count_nonzero(high[1:] != high[:-1]) < 2 * spread * (n - _CLEAR * math.sqrt(n))
        or spells @ spells > spread * (n + _HINT * math.sqrt(2 * n * _SPELL))
    )


def _has_growth(scores: Floats) -> bool:
    """A quick screen: the largest fifth come late."""
    k = 4 * len(scores) // 5
    return _trend(1.0 * (scores > np.partition(scores, k)[k])) > _HINT


def patterns(scores: Floats, sides: Sides | None = None, sparse: bool = False) -> Patterns:
    """The patterns in the last `scores`. `sparse` allows for ties among most, as of losses at 0.

    `sides` give the errors their signs, which show dependence better, and the responses. Where
    those are in order, a hint of order in the errors is enough. Responses that repeat from row to
    row are sorted or grouped, which moves the errors' level without any drift.
    """
    scores = scores[LAST]
    if len(scores) < _FEWEST_ROWS:
        return Patterns()
    y = None if sides is None else sides[0][LAST]
    # Halves cannot overflow, and rank alike.
    signed = None if sides is None else sides[0][LAST] / 2 - sides[1][LAST] / 2
    # Most calls end here, unranked.
    given = (each for each in (scores, signed, y) if each is not None)
    if not (_has_growth(scores) or any(map(_has_order, given))):
        return Patterns()
    sizes = _Ranks(scores)
    if not sizes.noisy(sparse):
        return Patterns()
    errors = sizes if signed is None else _Ranks(signed)
    responses = None if y is None else _Ranks(y)
    runs = errors.correlated(1, _SURE)
    spells = sizes.correlated(1, _SURE) or sizes.correlated(_SPELL, _STRONG)
    series = runs or spells or sizes.grows(_GROWTH)
    if not series and responses is not None and responses.correlated(1, _STRONG):
        hints = (errors, 1), (errors, _NEAR[-1]), (sizes, _SPELL)
        series = sizes.grows(_HINT) or any(each.correlated(reach, _HINT) for each, reach in hints)
    moves = sizes.grows(_STRONG, _TREND) or sizes.wanders(_WANDER)
    if responses is None:
        persists = sizes.persists(_PERSISTENT_SIZES)
    else:
        persists = runs and any(e.persists(_PERSISTENT) and e.noisy() for e in (errors, responses))
    walks = series and errors.walks() and (responses is None or responses.noisy())
    repeats = y is not None and np.mean(y[1:] == y[:-1]) >= _REPEATS
    drifts = not repeats and (walks or (persists and (moves or errors.wanders(_WALK))))
    return Patterns(series or moves, moves or persists, drifts)


def within_classes(scores: Floats, classes: Ints) -> Floats:
    """`scores`, ranked within each class if the rows are sorted by class, which is no drift."""
    starts = np.flatnonzero(classes[1:] != classes[:-1]) + 1
    if len(starts) >= np.count_nonzero(np.bincount(classes)):
        return scores
    return np.concatenate([mid_ranks(each) for each in np.split(scores, starts)])


def _in_spells(events: Bools) -> bool:
    """Whether the rarer outcome has more close pairs than chance would give."""
    from scipy.special import pdtrc

    n = len(events)
    rare = events if 2 * np.count_nonzero(events) <= n else ~events
    count, lags = np.count_nonzero(rare), (1, *_NEAR)
    pairs = sum(np.count_nonzero(rare[lag:] & rare[:-lag]) for lag in lags)
    # Given their number, close pairs vary like a Poisson count, less as the events get common.
    expected, spread = len(lags) * count * (count - 1) / n, (1 - count / n) ** 2
    return bool(pairs > expected and pdtrc(pairs / spread - 1, expected / spread) < _SPELLS)


def _between_stretches(values: Floats | Bools) -> float:
    """The variance of the mean as stretches of rows show it, over that for independent rows."""
    if not (variance := values.var()):
        return 0.0
    return float(_stretch_means(values).var(ddof=1) / _STRETCHES * len(values) / variance)


def spell_factor(events: Bools, errors: Floats | None, tail: float) -> float:
    """By how much spells raise the variance of the share of `events`; 1 if nothing shows any.

    The `errors` behind the events show spells sooner. The factor comes from stretches of rows, and
    allows for its own error at this `tail`.
    """
    from scipy.special import ndtri, stdtrit

    if len(events) < _FEWEST_ROWS:
        return 1.0
    last = None if errors is None else errors[LAST]
    if last is not None and not (_has_order(last) and _Ranks(last).dependent()):
        last = None
    if last is None and not _in_spells(events):
        return 1.0
    factor = _between_stretches(events)
    # A few spells of misses, or none, say little of their variance; the errors' sizes say more.
    if last is not None and np.count_nonzero(~events) < _FEWEST_CHANGES * max(factor, 1):
        factor = max(factor, _between_stretches(mid_ranks(np.abs(last))))
    return max(float(factor * (stdtrit(_STRETCHES - 1, tail) / ndtri(tail)) ** 2), 1.0)
