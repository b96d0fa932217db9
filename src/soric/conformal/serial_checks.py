"""Patterns in the ranks of calibration scores along their rows.

Rows that are sorted, or in large groups, are as like their next neighbour as the few after it.
Rows in small groups are unrelated to those further off, and a random split leaves no cycle.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from soric.core.arrays import Bools, Floats
from soric.core.ranking import mid_ranks

Sides: TypeAlias = tuple[Floats, Floats]  # Responses and their predictions.

LAST = slice(-4096, None)  # The rows that are read.
_FEWEST_ROWS, _FEWEST_CHANGES = 60, 20
_NEAR, _FAR = (2, 3, 4), range(14, 29)  # Lags. The far ones take in whole weeks and days.
_CLEAR = 2.3  # For each of two z-scores, which exchangeable scores pass independently.
_CYCLE, _SURE = 3.0, 3.7  # For the best of many lags, and for a z-score that decides alone.
_SMALL_GROUP = 6  # Groups with more rows on average have some that reach the far lags.
_WALK = 1.3  # Over the near lags a random walk goes 1.7 times as far as in a step, and noise 1.
_TREND = 0.25  # The ranks' correlation with the row number.
_STRETCHES, _WANDER = 8, 0.2  # The share of the ranks' variance that lies between the stretches.
_REPEATS = 0.25  # The share of responses equal to the one before, in sorted or grouped rows.
_SPELLS = 0.005  # The chance that independent events are taken to come in spells.


class Patterns(NamedTuple):
    """Whether scores resemble their neighbours, are a series, rise, and are a series that moves."""

    runs: bool = False
    series: bool = False
    grows: bool = False
    drifts: bool = False


class _Ranks:
    """Centred ranks in the order of their rows."""

    def __init__(self, values: Floats) -> None:
        self.n, self.ranks = len(values), mid_ranks(values) - 0.5
        self.variance = float(self.ranks @ self.ranks) / self.n
        self.moves = {lag: self._moves(lag) for lag in (1, *_NEAR)}
        self.step, *near = (np.abs(each).sum() / len(each) for each in self.moves.values())
        self.rise = sum(near) / len(near) - self.step
        # Whether neighbours are closer than rows a few apart.
        self.dependent = bool(self.rise > _CLEAR * math.sqrt(0.55 / self.n) * self.step)

    def _moves(self, lag: int) -> Floats:
        return self.ranks[lag:] - self.ranks[:-lag]

    def noisy(self, sparse: bool) -> bool:
        """Whether the ranks turn often enough not to be a sorted or typed pattern.

        Noise turns at two rows in three, a random walk at one in two and a smooth series at one in
        five. So does a short typed cycle, but that has few distinct values.
        """
        changes = self.moves[1][self.moves[1] != 0] if sparse else self.moves[1]
        turns = np.count_nonzero(changes[1:] * changes[:-1] < 0)
        if 3 * turns > max(len(changes), _FEWEST_CHANGES):
            return True
        return bool(7 * turns > self.n and 3 * len(np.unique(self.ranks)) > self.n)

    def runs(self) -> bool:
        """Whether neighbours correlate. Ties skew the z-score, as in Cornish and Fisher (1938)."""
        scaled, root = self.ranks / math.sqrt(self.variance), math.sqrt(self.n)
        skew = (scaled**2 @ scaled / self.n) ** 2 / root
        return bool(scaled[1:] @ scaled[:-1] / root > _SURE + skew * (_SURE**2 - 1) / 6)

    def walks(self) -> bool:
        """Whether typical differences grow with the lag. A trend's second ones do not."""
        bends = {lag: each[lag:] - each[:-lag] for lag, each in self.moves.items()}
        sizes = ([np.median(np.abs(d)) for d in each.values()] for each in (self.moves, bends))
        return all(sum(near) / len(near) > _WALK * step for step, *near in sizes)

    def reaches_far(self, sparse: bool) -> bool:
        """Whether the dependence goes beyond what groups of rows would give."""
        # Unrelated ranks lie 1 / 3 apart. In groups of mean size m, the rise is 2 / m of the way.
        apart = 4 * self.variance if sparse else 1 / 3
        if self.rise < (apart - self.step) * 2 / _SMALL_GROUP:
            return self.walks()
        near, far = (
            np.array([self.ranks[lag:] @ self.ranks[:-lag] for lag in lags]) / self.n
            for lags in ((1, *_NEAR), _FAR)
        )
        # Bartlett's standard error, if the dependence ended after the near lags.
        se = (self.variance + 2 * near.clip(0).sum()) / math.sqrt(self.n * len(_FAR))
        return bool(far.mean() > _CLEAR * se)

    def cycles(self) -> bool:
        """Whether rows some lag apart, such as a week, are closer than at the lags on each side."""
        squares = [self._moves(lag) ** 2 for lag in range(2, _FAR[-1] + 3)]
        means = np.array([each.mean() for each in squares])
        pairs = (means[1:] + means[:-1]) / 2
        se = np.mean([each.std() for each in squares]) / math.sqrt(self.n)
        return bool((np.minimum(pairs[:-3], pairs[3:]) - means[2:-2]).max() > _CYCLE * se)

    def grows(self) -> bool:
        """Whether the ranks rise with the row number, clearly and by enough to matter."""
        trend = self.ranks @ np.arange(self.n) * math.sqrt(12 / self.variance) / self.n**2
        return bool(trend > max(_TREND, _SURE / math.sqrt(self.n)))

    def wanders(self) -> bool:
        """Whether long stretches of rows differ much in their mean rank."""
        between = np.mean([each.mean() ** 2 for each in np.array_split(self.ranks, _STRETCHES)])
        return bool(between > self.variance * max(_WANDER, _SURE * _STRETCHES / self.n))


def _has_order(values: Floats, z: float) -> bool:
    """A quick screen: neighbours share a side of the median, or the later half lies above it."""
    n = len(values)
    high = values > np.partition(values, n // 2)[n // 2]
    share = np.count_nonzero(high) / n
    spread = share * (1 - share)
    return bool(
        np.count_nonzero(high[1:] != high[:-1]) < 2 * spread * (n - z * math.sqrt(n))
        or np.count_nonzero(high[n // 2 :]) - share * n / 2 > _CLEAR * math.sqrt(spread * n / 4)
    )


def patterns(scores: Floats, sides: Sides | None = None, sparse: bool = False) -> Patterns:
    """The patterns in the last `scores`. `sparse` allows for ties among most, as of losses at 0.

    `sides` give the errors their signs, which show dependence better, and the responses, whose
    cycle a good model takes out of its errors. Responses that repeat from row to row are sorted or
    grouped, which moves the errors' level without any drift.
    """
    scores = scores[LAST]
    # Halves cannot overflow, and rank alike.
    signed = None if sides is None else sides[0][LAST] / 2 - sides[1][LAST] / 2
    if len(scores) < _FEWEST_ROWS:
        return Patterns()
    # Most calls end here, unranked.
    if not (_has_order(scores, 1) or (signed is not None and _has_order(signed, _CLEAR))):
        return Patterns()
    sizes = _Ranks(scores)
    if not sizes.noisy(sparse):
        return Patterns()
    errors = sizes if signed is None else _Ranks(signed)
    series = sizes.dependent and sizes.reaches_far(sparse)
    if errors.dependent and not series:
        series = errors.cycles() or (sides is not None and _Ranks(sides[0][LAST]).cycles())
    grows = sizes.grows()
    drifts = (grows or sizes.wanders()) and (series or (errors.dependent and errors.walks()))
    if drifts and sides is not None:
        responses = sides[0][LAST]
        drifts = bool(np.mean(responses[1:] == responses[:-1]) < _REPEATS)
    return Patterns(sizes.runs() or errors.runs(), series, grows, drifts)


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
    means = [each.mean() for each in np.array_split(values, _STRETCHES)]
    return float(np.var(means, ddof=1) / _STRETCHES * len(values) / variance)


def spell_factor(events: Bools, errors: Floats | None, tail: float) -> float:
    """By how much spells raise the variance of the share of `events`; 1 if nothing shows any.

    The `errors` behind the events show spells sooner. The factor comes from stretches of rows, and
    allows for its own error at this `tail`.
    """
    from scipy.special import ndtri, stdtrit

    if len(events) < _FEWEST_ROWS:
        return 1.0
    last = None if errors is None else errors[LAST]
    if last is not None and not (_has_order(last, _CLEAR) and _Ranks(last).dependent):
        last = None
    if last is None and not _in_spells(events):
        return 1.0
    factor = _between_stretches(events)
    # A few spells of misses, or none, say little of their variance; the errors' sizes say more.
    if last is not None and np.count_nonzero(~events) < _FEWEST_CHANGES * max(factor, 1):
        factor = max(factor, _between_stretches(mid_ranks(np.abs(last))))
    return max(float(factor * (stdtrit(_STRETCHES - 1, tail) / ndtri(tail)) ** 2), 1.0)
