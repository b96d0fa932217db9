"""Whether calibration scores, in their given order, behave as a time series.

Rows that are sorted, or in large groups, are as like their next neighbour as the few after it.
Rows in small groups are unrelated to those further off. A series fails on both counts.
"""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np

from soric.conformal import assumptions
from soric.core.arrays import Floats
from soric.core.checks import check_choice
from soric.core.guarantee import Guarantee
from soric.core.results import Result
from soric.core.statements import Note, option

_Found = TypeVar("_Found", bound=Result)

_FEWEST_ROWS, _MOST_ROWS = 60, 4096
_FEWEST_CHANGES = 20
_NEAR, _FAR = (2, 3, 4), range(14, 29)  # Lags. The far ones take in whole weeks and days.
_CLEAR = 2.3  # For each of two z-scores, which exchangeable scores pass independently.
_SMALL_GROUP = 6  # Groups with more rows on average have some that reach the far lags.
_WALK = 1.4  # Over the near lags a random walk goes 1.7 times as far as in a step, and noise 1.


def wanted(robust: bool) -> bool:
    """The checked `robust` option."""
    return bool(check_choice(robust, "robust", (False, True)))


def level(alpha: float, n: int, series: bool) -> float:
    """Half the level allows for errors that become twice as common (Cauchois et al. 2024)."""
    return max(alpha / 2, min(alpha, 1 / (n + 1))) if series else alpha


def guarantee(base: Guarantee) -> Guarantee:
    """`base`, a guarantee under exchangeability, for a series."""
    base = base.replacing(assumptions.ALL_EXCHANGEABLE).replacing(assumptions.EXCHANGEABLE)
    base = base.replacing(assumptions.INDEPENDENT_CALIBRATION)
    return assumptions.with_drift_term(base.assuming(assumptions.SERIES))


def note(losses: bool = False) -> Note:
    """What was done about a series of errors or `losses`, and the ways on."""
    done = (
        "losses behave as a time series, so each counts double to allow for drift."
        if losses
        else "errors behave as a time series, so half of alpha is kept for drift. "
        f"conformal.adaptive, or {option('adaptive', True)}, follows a series."
    )
    return Note(
        "series",
        f"The calibration {done} If the rows' order means nothing, give {option('robust', False)}.",
    )


def marked(found: _Found, series: bool, losses: bool = False) -> _Found:
    """`found`, with the guarantee and the note for a `series`."""
    if not series:
        return found
    return replace(found, guarantee=guarantee(found.guarantee), notes=(note(losses), *found.notes))


def loss_weight(losses: Floats, robust: bool) -> int:
    """What each loss counts for: 2, as in `level`, if the rows' totals are a series."""
    return 2 if wanted(robust) and is_series(losses[-_MOST_ROWS:].sum(axis=1), sparse=True) else 1


def is_series(scores: Floats, sparse: bool = False) -> bool:
    """Whether the ranks of the last few thousand `scores` depend on both near and far rows.

    `sparse` allows for ties among most rows, as of losses at 0. More sorted rows then pass too.
    """
    n = min(len(scores), _MOST_ROWS)
    if n < _FEWEST_ROWS:
        return False
    # Most calls end here, unranked: neighbours share a side of the median no more than by chance.
    high = scores[-n:] > np.partition(scores[-n:], n // 2)[n // 2]
    share = np.count_nonzero(high) / n
    if np.count_nonzero(high[1:] != high[:-1]) > 2 * share * (1 - share) * (n - math.sqrt(n)):
        return False
    _, places, counts = np.unique(scores[-n:], return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - (counts + n) / 2)[places]
    moves = {lag: ranks[lag:] - ranks[:-lag] for lag in (1, *_NEAR)}
    # Noise turns at two rows in three, and a random walk at one in two; a typed pattern seldom.
    changes = moves[1][moves[1] != 0] if sparse else moves[1]
    if 3 * np.count_nonzero(changes[1:] * changes[:-1] < 0) <= max(len(changes), _FEWEST_CHANGES):
        return False
    step, *near = (np.abs(each).sum() / len(each) for each in moves.values())
    rise = sum(near) / len(near) - step
    if rise < _CLEAR * math.sqrt(0.55 / n) * step:
        return False
    # Unrelated ranks lie n / 3 apart. In groups of mean size m, the rise is 2 / m of the way there.
    apart = (n**3 - np.sum(counts**3)) / (3 * n**2) if sparse else n / 3
    if rise < (apart - step) * 2 / _SMALL_GROUP:
        bends = {lag: each[lag:] - each[:-lag] for lag, each in moves.items()}
        return _walks(moves) and _walks(bends)

    total = float(ranks @ ranks)

    def correlations(lags: range) -> Floats:
        return np.array([ranks[lag:] @ ranks[:-lag] / total for lag in lags])

    # Bartlett's standard error, if the dependence ended after the near lags.
    se = (1 + 2 * correlations(range(1, _NEAR[-1] + 1)).clip(0).sum()) / math.sqrt(n * len(_FAR))
    return bool(correlations(_FAR).mean() > _CLEAR * se)


def _walks(differences: dict[int, Floats]) -> bool:
    """Whether typical differences grow with the lag. A trend's second ones do not."""
    step, *near = (np.median(np.abs(each)) for each in differences.values())
    return bool(sum(near) / len(near) > _WALK * step)
