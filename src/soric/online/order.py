"""Refusing a batch of tests whose order follows their results."""

import math

import numpy as np

from soric.core.arrays import Floats
from soric.core.statements import Declined, option

_FEWEST = 8  # Fewer values are in order too often by chance.
_MOST = 2000
_DEVIATIONS = 4.2
_CROWD = 20  # Uniform values have more within thrice their least with a chance of (2/3)^20.


def _trend(p: Floats) -> float:
    """The size of Spearman's correlation with position, or 0 if chance could explain it.

    Distance from the middle counts too: a sort by a signed effect puts small p-values at both ends.
    """
    p = p[:: len(p) // _MOST + 1]
    _, codes, counts = np.unique(p, return_inverse=True, return_counts=True)
    if len(counts) < _FEWEST:
        return 0.0
    midranks = (np.cumsum(counts) - counts / 2)[codes]
    ranks, places = midranks - len(p) / 2, np.arange(len(p)) - (len(p) - 1) / 2
    rho = max(
        abs(float(ranks @ shape)) / math.sqrt((ranks @ ranks) * (shape @ shape))
        for shape in (places, np.abs(places) - np.abs(places).mean())
    )
    return rho * (rho > math.tanh(_DEVIATIONS * math.sqrt(1.06 / (len(p) - counts.max() - 2))))


def _runs_one_way(p: Floats) -> bool:
    """Whether most steps go one way, as when each day's tests are sorted."""
    ups, downs = np.count_nonzero(p[1:] > p[:-1]), np.count_nonzero(p[1:] < p[:-1])
    moves = ups + downs
    return bool(abs(ups - downs) > max(0.3 * moves, _DEVIATIONS * math.sqrt((moves + 2) / 3)))


def _split_at_a_cutoff(p: Floats) -> bool:
    """Whether just the values below some cutoff come first, as after a sort by significance.

    Strong effects may all come first, but then the least of the rest is in no crowd.
    """
    leading = int(np.append(p[:-1] > 0.2, True).argmax())  # No cutoff is above 0.2.
    after = np.append(p[1:leading], p[leading:].min())[:leading]
    highest, lowest = np.maximum.accumulate(p[:leading]), np.minimum.accumulate(after[::-1])[::-1]
    cuts = np.flatnonzero(highest < lowest)
    if not len(cuts) or cuts[-1] < 2:
        return False
    rest = p[cuts[-1] + 1 :]
    return len(np.unique(rest[rest <= 3 * rest.min()])) > _CROWD


def refuse_sorted(p: Floats) -> None:
    """Decline p-values that are sorted, wholly, roughly, in runs or by significance.

    Promising tests may rightly come first. That puts the small p-values in front but leaves the
    large ones in no order, so only among those does a mild trend count.
    """
    if len(p) < _FEWEST:
        return
    if (
        _runs_one_way(p)
        or _trend(p.compress(p > 0.05)) > 0.15
        or _trend(p) > 0.9
        or _split_at_a_cutoff(p)
    ):
        raise Declined(
            "sorted",
            "The tests are sorted by their results, or nearly, which voids the guarantee of every "
            "online rule. Put them in the order in which they were made, or adjust them as one "
            f"family. If the order was fixed before the data, give {option('check_order', False)}.",
        )
