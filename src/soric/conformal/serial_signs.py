"""The evidence that rows are in an order: a mean of likelihood ratios, one for each sign of it.

No sign is strong in a few rows, and a threshold for each would waste the false alarms on the rare
ones. The weights follow how much each sign tells of real series against their shuffles.
"""

import math
from typing import NamedTuple, TypeAlias

from soric.conformal import deviances
from soric.conformal.stacks import restarts, short_series
from soric.core.arrays import Floats

_Sign: TypeAlias = tuple[float, float]  # A prior weight and a deviance.

_SAVAGE, _SIZES, _SIGNED, _RESPONSES, _PREDICTIONS = range(5)  # The rows of `scored`.
_SEASONS = (4, 7, 12)  # Quarters, days and months.
_RARE = 0.1  # A prior weight, beside 1 for errors that persist and grow in a few rows.
# In more rows, persistence that matters is plain, so its weight passes to a faint trend.
_FEW_ROWS, _MOST_TREND = 30, 5.0
# Growth makes neighbours alike too, so a sum of two such deviances, or three, counts for less.
_OF_TWO, _OF_THREE = 0.7, 0.5
_STACKED = 4.0  # The least deviance at which to read the rows as a stack.
_PLAIN = 1000  # A deviance that settles the matter; far more would overflow.


class Evidence(NamedTuple):
    """Bayes factors against exchangeable rows.

    Attributes:
        order: That the rows are in any order.
        acyclic: The same without cycles, which two kinds of row in turn make too.
        errors: That the errors themselves depend on the order.
        length: The likeliest length of a stack of short series; 0 if the sizes suggest none.
    """

    order: float
    acyclic: float
    errors: float
    length: int


def _mean(signs: list[_Sign]) -> float:
    ratios = sum(weight * math.exp(min(deviance, _PLAIN) / 2) for weight, deviance in signs)
    return ratios / sum(weight for weight, _ in signs)


def _correlation(first: Floats, second: Floats) -> float:
    return float(first @ second) / math.sqrt((first @ first) * (second @ second) + 1e-100)


def evidence(scored: Floats, slow: list[float], growth: float, sided: bool) -> Evidence:
    """What the rows show.

    Args:
        scored: Centred rows of unit length. First the Savage scores and the ranks of the errors'
            sizes. If `sided`, the ranks of the errors, responses and predictions follow, and last
            those of any chances.
        slow: The deviance that each of those varies slowly.
        growth: The correlation of the Savage scores with time.
        sided: Whether there are responses and predictions.
    """
    sizes, n = scored[_SIZES], scored.shape[1]
    of_errors = (_SIGNED if sided else _SIZES) + 1  # So many rows come from the errors.
    squares, steps = scored * scored, scored[:, 1:] - scored[:, :-1]
    kurtoses = (n * (squares * squares).sum(axis=1)).tolist()

    def alike(r: float, row: int, lag: int = 0) -> float:
        return deviances.tempered(deviances.of_correlation(r, n - lag), kurtoses[row], n)

    # Von Neumann's (1941) ratio, which unlike an autocorrelation nears 1 in a short, smooth run.
    neighbours = (squares.sum(axis=1) - (steps * steps).sum(axis=1) / 2).tolist()
    persists = [alike(r, row) for row, r in enumerate(neighbours)]
    grows = deviances.of_correlation(growth, n)
    stack, length = short_series(sizes, scored[_SAVAGE])
    stack = deviances.tempered(stack, kurtoses[_SIZES], n)
    both = (_OF_THREE if sided else _OF_TWO) * (sum(persists[_SIZES:of_errors]) + grows)
    own = [(min(_FEW_ROWS / n, 1), both), (min(n / _FEW_ROWS, _MOST_TREND), grows)]
    own += [(_RARE, max(slow[:of_errors])), (1.5 * _RARE, stack)]

    seasons = (lag for lag in _SEASONS if 2 * lag <= n)
    seasonal = max(alike(_correlation(sizes[:-k], sizes[k:]), _SIZES, k) for k in seasons)
    cycles = [(_RARE, seasonal)]
    others: list[_Sign] = []
    if len(scored) > of_errors:  # The last row has the predictions or the chances.
        others += [(_RARE, persists[-1]), (_RARE / 2, max(slow[of_errors:]))]
    if sided:
        others += [(_RARE, restarts(steps[_PREDICTIONS]))]
        # A forecast follows the response before it.
        follows = abs(_correlation(scored[_RESPONSES, :-1], scored[_PREDICTIONS, 1:]))
        cycles += [(_RARE, alike(follows, _PREDICTIONS, 1))]
    return Evidence(
        order=_mean(own + others + cycles),
        acyclic=_mean(own + others),
        errors=_mean(own),
        length=length if stack > max(_STACKED, *persists[_SIZES:of_errors]) else 0,
    )
