"""Spells of misses along the rows, which make a measured coverage less certain."""

import math

import numpy as np

from soric.conformal.serial_checks import LAST
from soric.core.arrays import Bools, Floats
from soric.core.ranking import mid_ranks

_FEWEST_ROWS, _FEWEST_MISSES = 60, 20
_NEAR = (2, 3, 4)  # Lags.
_HINT, _CLEAR = 2.0, 2.3  # z-scores.
_SPELL = 10  # Rows.
_STRETCHES = 8
_SPELLS = 0.005  # The chance that independent events are taken to come in spells.


def _has_order(values: Floats) -> bool:
    """Whether neighbours or short spells share a side of the median."""
    n = len(values)
    high = values > np.partition(values, n // 2)[n // 2]
    share = np.count_nonzero(high) / n
    spread = share * (1 - share)
    spells = np.add.reduceat(high, np.arange(0, n, _SPELL))[: n // _SPELL] - share * _SPELL
    return bool(
        np.count_nonzero(high[1:] != high[:-1]) < 2 * spread * (n - _CLEAR * math.sqrt(n))
        or spells @ spells > spread * (n + _HINT * math.sqrt(2 * n * _SPELL))
    )


def _dependent(values: Floats) -> bool:
    """Whether neighbours are closer in rank than rows a few apart."""
    ranks = mid_ranks(values)
    step, *near = (np.abs(ranks[lag:] - ranks[:-lag]).mean() for lag in (1, *_NEAR))
    return bool(sum(near) / len(near) - step > _CLEAR * math.sqrt(0.55 / len(ranks)) * step)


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
    means = np.array([each.mean() for each in np.array_split(values, _STRETCHES)])
    return float(means.var(ddof=1) / _STRETCHES * len(values) / variance)


def spell_factor(events: Bools, errors: Floats | None, tail: float) -> float:
    """By how much spells raise the variance of the share of `events`; 1 if nothing shows any.

    The `errors` behind the events show spells sooner. The factor comes from stretches of rows, and
    allows for its own error at this `tail`.
    """
    from scipy.special import ndtri, stdtrit

    if len(events) < _FEWEST_ROWS:
        return 1.0
    last = None if errors is None else errors[LAST]
    if last is not None and not (_has_order(last) and _dependent(last)):
        last = None
    if last is None and not _in_spells(events):
        return 1.0
    factor = _between_stretches(events)
    # A few spells of misses, or none, say little of their variance; the errors' sizes say more.
    if last is not None and np.count_nonzero(~events) < _FEWEST_MISSES * max(factor, 1):
        factor = max(factor, _between_stretches(mid_ranks(np.abs(last))))
    return max(float(factor * (stdtrit(_STRETCHES - 1, tail) / ndtri(tail)) ** 2), 1.0)
