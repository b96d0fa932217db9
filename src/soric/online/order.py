"""Refusing a batch of tests whose order follows their results."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from soric.core.arrays import Bools, Floats
from soric.core.statements import Declined, option

Trial: TypeAlias = Callable[[Floats], Bools]

_FEWEST = 8  # Fewer values are in order too often by chance.
_MOST = 2000
_DEVIATIONS = 4.2
_FEWER_DEVIATIONS = 2.3  # For an order that gains discoveries.
_FRONT = 32
_HIGHEST_CUTOFF = 0.2
_NEVER_BY_CHANCE = 5  # So many first values are also the smallest in under 1 fair batch in 250.
_CROWD, _DUE = 4, 10  # Where ten uniform values are due, four come 99 times in 100.
_UNFAIR = 1e-5


def _trend(p: Floats, *, suspect: bool = False) -> float:
    """The size of Spearman's correlation with position, or 0 if chance could explain it.

    Distance from the middle counts too: a sort by a signed effect puts small p-values at both ends.
    In a `suspect` order only a rise counts, and less evidence will do.
    """
    p = p[:: len(p) // _MOST + 1]
    _, codes, counts = np.unique(p, return_inverse=True, return_counts=True)
    if len(counts) < _FEWEST:
        return 0.0
    midranks = (np.cumsum(counts) - counts / 2)[codes]
    ranks, places = midranks - len(p) / 2, np.arange(len(p)) - (len(p) - 1) / 2
    rise, bend = (
        float(ranks @ shape) / math.sqrt((ranks @ ranks) * (shape @ shape))
        for shape in (places, np.abs(places) - np.abs(places).mean())
    )
    rho, needed = (rise, _FEWER_DEVIATIONS) if suspect else (max(abs(rise), abs(bend)), _DEVIATIONS)
    return rho * (rho > math.tanh(needed * math.sqrt(1.06 / (len(p) - counts.max() - 2))))


def _runs_one_way(p: Floats) -> bool:
    """Whether most steps go one way, as when each day's tests are sorted."""
    ups, downs = np.count_nonzero(p[1:] > p[:-1]), np.count_nonzero(p[1:] < p[:-1])
    moves = ups + downs
    return bool(abs(ups - downs) > max(0.3 * moves, _DEVIATIONS * math.sqrt((moves + 2) / 3)))


def _top_hits_first(p: Floats, alpha: float, fewest: int) -> bool:
    """Whether the first k values are the k smallest, and so weak that nulls should be among them.

    Real effects may all come first, but then the nulls behind them still reach down to 0.
    """
    leading = int(np.argmax(np.append(p[: len(p) // 2] > _HIGHEST_CUTOFF, True)))
    if leading < fewest or p[:leading].min() > p.min():
        return False
    ascending, cutoffs = np.sort(p), np.maximum.accumulate(p[:leading])
    k = np.arange(1, leading + 1)
    # Rounding may tie the last of them with a few of the rest.
    apart = (cutoffs == ascending[:leading]) & (ascending.searchsorted(cutoffs, "right") <= 1.5 * k)
    rest = len(p) - k
    # Conservative nulls stay away from 0 of themselves, and so do not crowd the cutoff.
    crowded = ascending.searchsorted(cutoffs + _DUE / rest, "right") - k >= _CROWD
    weak = rest * cutoffs > alpha * (2 * k - 1)
    return bool((apart & crowded & weak & (k >= fewest)).any())


def _least_chance(front: Floats) -> float:
    """The smallest of Fisher's combinations of the first k values, over k."""
    from scipy.special import gammaincc

    totals = -np.log(np.maximum(front, 1e-300)).cumsum()
    return float(gammaincc(np.arange(1, len(front) + 1), totals).min())


def _front_may_be_luck(p: Floats, alpha: float) -> bool:
    """Whether the front holds about the best of a batch that may be all null.

    Sorting can put nulls in any order that real effects come in. So only a test that ignores the
    order, here Simes', can show that a strong front is more than the nulls' own smallest values.
    """
    front, m = p[: min(_FRONT, len(p) // 2)], len(p)
    if front.min() > alpha or _least_chance(front) > math.sqrt(_UNFAIR):
        return False
    ascending = np.sort(p)
    if (ascending * m <= alpha * np.arange(1, m + 1)).any():
        return False
    return _least_chance(ascending.searchsorted(front, "right") / (m + 1)) < _UNFAIR


def _follows_results(p: Floats, alpha: float, trial: Trial | None) -> bool:
    """Whether the order shows more than a good guess at which tests are promising.

    Such a guess puts small p-values in front but leaves the large ones in no order, so only among
    those does a mild trend count. Weaker signs count only if the discoveries rest on the order.
    """
    large = p.compress(p > 0.05)
    if _runs_one_way(p) or _trend(large) > 0.15 or _trend(p) > 0.9:
        return True
    if trial is None:
        return _top_hits_first(p, alpha, _NEVER_BY_CHANCE)
    if not (
        _top_hits_first(p, alpha, 1)
        or _front_may_be_luck(p, alpha)
        or (_trend(large, suspect=True) > 0.15 and _trend(p, suspect=True) > 0)
    ):
        return False
    found = p[trial(p)]
    return bool(len(p) * found.max(initial=0) > alpha * len(found))  # BH's bound needs no order.


def refuse_sorted(p: Floats, alpha: float, trial: Trial | None = None) -> None:
    """Decline p-values that are sorted, wholly, roughly or in runs, or have their top hits first.

    `trial` tells which of them the rule would reject.
    """
    if len(p) >= _FEWEST and _follows_results(p, alpha, trial):
        raise Declined(
            "sorted",
            "The tests look sorted by their results, wholly or with the best moved to the front, "
            "which voids the guarantee of every online rule. Put them in the order in which they "
            "were made, or adjust them as one family. If the order was fixed before the data, "
            f"give {option('check_order', False)}.",
        )
