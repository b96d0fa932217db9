"""Storey's procedure with lambda at the level, which bears noise that the tests share.

Such noise moves the middle of the p-values as many weak effects would, and a null fraction read
there is least just when false discoveries are most. Blanchard and Roquain (2009) found that
lambda = alpha holds under positive correlation.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from soric.core.arrays import Floats
from soric.core.ranking import count_below
from soric.core.scales import at_least_one

HIGHEST_LAMBDA = 0.5


def least_levels(ascending: Floats, m: Any, log: bool, *, pfdr: bool = False) -> Floats:
    """For each sorted value, the least level a at which it may be the threshold.

    That is the least a >= p with a (1 - a) >= (1 + #{p > a}) p / rank. The left side rises with a
    and the right side falls, so a search finds the count and a quadratic gives a.
    """
    ranks = np.arange(1.0, ascending.shape[1] + 1)
    p = np.exp(ascending) if log else ascending
    with np.errstate(divide="ignore", invalid="ignore"):
        log_p = ascending if log else np.log(ascending)
        wanted = log_p - np.log(ranks)
        if pfdr:  # At p = 0, p over the chance of a discovery is 1 / m.
            chance = at_least_one(log_p, m, log=True)
            wanted = np.where(log_p > -np.inf, wanted - chance, -np.log(m * ranks))
    lambdas = np.minimum(p, HIGHEST_LAMBDA)
    reached = np.minimum(log_p, math.log(HIGHEST_LAMBDA))
    reached += np.log((1 - lambdas) / (m + 2 - ranks))  # Just short of each value.
    below = count_below(reached, wanted, inclusive=False)
    below = np.minimum(below, np.count_nonzero(p <= HIGHEST_LAMBDA, axis=1, keepdims=True))
    wanted += np.log(m + 1 - below)
    wanted -= np.log(0.5 + np.sqrt(np.maximum(0.25 - np.exp(wanted), 0)))
    last = np.maximum(below - 1, np.arange(len(ranks)))
    least: Floats = wanted if log else np.exp(wanted)
    np.maximum(least, np.take_along_axis(ascending, last, 1), out=least)
    return least


@dataclass(frozen=True)
class QValues:
    """The least level at which each test is rejected, with lambda at that level."""

    pfdr: bool = False
    prefix_decides: ClassVar[bool] = True

    def __call__(self, ascending: Floats, m: Any, log: bool) -> None:
        levels = least_levels(ascending, m, log, pfdr=self.pfdr)
        ascending[:] = np.minimum.accumulate(levels[:, ::-1], axis=1)[:, ::-1]
