"""Storey's procedure with lambda at the level, which bears noise that the tests share.

Such noise moves the middle of the p-values as many weak effects would, and a null fraction read
there is least just when false discoveries are most. Blanchard and Roquain (2009) found that
lambda = alpha holds under positive correlation.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from soric.core.arrays import Floats, Ints
from soric.core.compiled import spans
from soric.core.ranking import count_below
from soric.core.scales import at_least_one, multiply

HIGHEST_LAMBDA = 0.5
_BLOCK = 1 << 13  # Small enough to stay in the cache.


def least_levels(ascending: Floats, m: Any, log: bool, *, pfdr: bool = False) -> Floats:
    """For each sorted value, the least level a at which it may be the threshold.

    That is the least a >= p with a (1 - a) >= (1 + #{p > a}) p / rank. The left side rises with a
    and the right side falls, so a search finds the count and a quadratic gives a.
    """
    count = ascending.shape[1]
    highest = math.log(HIGHEST_LAMBDA) if log else HIGHEST_LAMBDA
    n_low = np.count_nonzero(ascending <= highest, axis=1, keepdims=True)
    lambdas = np.minimum(ascending[:, : max(n_low.max(), 1)], highest)
    reached = 1 - (np.exp(lambdas) if log else lambdas)
    reached /= m + 1 - np.arange(lambdas.shape[1])  # Just short of each value.
    reached = multiply(lambdas, reached, log=log)

    least = np.empty(ascending.shape)
    for part in spans(count, _BLOCK):
        p, places = ascending[:, part], np.arange(*part.indices(count))
        wanted = multiply(given_a_discovery(p, m, log) if pfdr else p, 1 / (places + 1), log=log)
        below = np.minimum(_count_below(reached, wanted), n_low)
        wanted = multiply(wanted, m + 1 - below, log=log)
        root = np.sqrt(np.maximum(0.25 - (np.exp(wanted) if log else wanted), 0))
        wanted = multiply(wanted, 1 / (0.5 + root), log=log)
        last = np.maximum(below - 1, places)
        passed = ascending.take(last) if len(p) == 1 else np.take_along_axis(ascending, last, 1)
        np.maximum(wanted, passed, out=least[:, part])
    return least


def _count_below(ascending: Floats, limits: Floats) -> Ints:
    if len(ascending) > 1:
        return count_below(ascending, limits, inclusive=False)
    # Neighbouring limits are close, so a short stretch holds all their answers.
    first, end = ascending[0].searchsorted([limits.min(), limits.max()])
    return first + count_below(ascending[:, first:end], limits, inclusive=False)  # type: ignore[no-any-return]


def given_a_discovery(p: Floats, m: Any, log: bool) -> Floats:
    """The ratio p / (1 - (1 - p)^m), which rises with p from 1 / m."""
    chance = at_least_one(p, m, log=log)
    with np.errstate(invalid="ignore"):
        if log:
            return np.where(p == -np.inf, -np.log(m), p - chance)
        return np.where(p == 0, 1 / m, p / chance)


@dataclass(frozen=True)
class QValues:
    """The least level at which each test is rejected, with lambda at that level."""

    pfdr: bool = False
    prefix_decides: ClassVar[bool] = True

    def __call__(self, ascending: Floats, m: Any, log: bool) -> None:
        levels = least_levels(ascending, m, log, pfdr=self.pfdr)
        np.minimum.accumulate(levels[:, ::-1], axis=1, out=ascending[:, ::-1])
