"""How far a judged mean may lie from the truth, over the draws of items and of families."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit, gammainc, gammaincc, logit, stdtrit

from soric.core.arrays import Floats
from soric.llm.rare_items import Side, level_reaching
from soric.llm.runs import stricter

_MOST_FAMILIES = 60  # More are given the quantile of this many, which is larger.
_DRAWS, _RESOLVED = 2**15, 0.005


def _abruptness(count: int, opposite: Floats) -> Floats:
    """The factor on one limit, where the sample reaches `opposite` sds on the other side.

    A long tail misleads the limit on its side when the sample has none of it. Such a sample ends
    abruptly on the other side, and the best invariant test for exponential values rests on that.
    From ten values on, using it would let one family that stands apart mislead the interval.
    """
    return np.asarray(np.maximum(opposite, count**-0.5) ** (-min(max(10 - count, 0), 4) / 5))


@cache
def _exponential_tail(count: int) -> tuple[Floats, Floats]:
    """Minus the log of P(|t| > x * abruptness), and log x, for `count` exponential values.

    Their sum is gamma, and independent of their shape. That has no closed law, so fixed draws
    give its quantiles, and below those its known power law does.
    """
    values = np.random.default_rng(0).standard_exponential((_DRAWS, count))
    mean, sd = values.mean(axis=1), values.std(axis=1, ddof=1)
    opposite = np.array([mean - values.min(axis=1), values.max(axis=1) - mean]) / sd
    edges = expit(np.linspace(-30, 10, 321))
    shares = (edges[1:] + edges[:-1]) / 2
    drawn = sd / mean * _abruptness(count, opposite)
    variation = np.quantile(drawn, np.maximum(shares, _RESOLVED), axis=1).T
    variation *= np.minimum(shares / _RESOLVED, 1) ** (1 / (count - 1))
    log_x = np.linspace(-4, 16, 401)
    low, high = np.exp(log_x)[:, None] * variation[:, None] / math.sqrt(count)
    chance = gammainc(count, count / (1 + low))
    chance += gammaincc(count, count / np.maximum(1 - high, 1e-9))
    tail = chance @ np.diff(edges)
    return -np.log(tail[tail > 1e-12]), log_x[tail > 1e-12]


def skewed_quantile(count: int, alpha: float | Floats, opposite: Floats) -> Floats:
    """The two-sided critical value of t that holds for normal values and for exponential ones.

    It is for the limit away from which the sample reaches `opposite` standard deviations.
    """
    surprise, log_x = _exponential_tail(min(count, _MOST_FAMILIES))
    tabled = np.minimum(-np.log(alpha), surprise[-1])  # Beyond the table, the same multiple of t.
    student = -stdtrit(count - 1, np.minimum(np.exp(-tabled), 0.98) / 2)
    ratio = np.exp(np.interp(tabled, surprise, log_x)) / student * _abruptness(count, opposite)
    quantile: Floats = -stdtrit(count - 1, alpha / 2) * np.maximum(ratio, 1)
    return quantile


@dataclass(frozen=True, eq=False)
class Spread:
    """The uncertainty of a judged mean.

    Attributes:
        estimate: The mean.
        se: Its standard error over items, and over families.
        df: The degrees of freedom of each.
        tail: One over those of the items' far tail, for runs that did not show.
        skewed: The part of the families' squared standard error that may come from a skewed law.
        opposite: How many standard deviations the families reach above and below their mean.
        sides: The items' mean scores, seen from each end of the scale.
        ends: The lowest and highest score that an unseen item might get.
        squeezed: Whether the families' means crowd together towards those ends.
    """

    estimate: float
    se: Floats
    df: Floats
    tail: float
    skewed: float
    opposite: Floats
    sides: Side
    ends: tuple[float, float]
    squeezed: bool

    def _reach(self, alpha: float | Floats) -> Floats:
        """The distances to the lower and the upper limit.

        Each of the two draws has its own limit, so their combination holds whichever dominates.
        That limit is the farther of its t limit and those that allow for skew.
        """
        width, levels = self.ends[1] - self.ends[0], (stricter(alpha, self.tail), alpha)
        quantiles = [-stdtrit(df, level / 2) for df, level in zip(self.df, levels, strict=True)]
        items, normal = quantiles[0] * self.se[0], quantiles[1] * self.se[1]
        wider = skewed_quantile(int(self.df[1]) + 1, alpha, self.opposite) ** 2 - quantiles[1] ** 2
        families = np.sqrt(normal**2 + np.maximum(wider, 0) * self.skewed)
        room = np.abs(self.estimate - np.array(self.ends)) / width
        if self.squeezed and 0 < room[0] < 1 and 0 < room[1] < 1:
            # On the logit scale, with Cox's term for the mean of a log-normal law.
            slope = 1 / (width * room[0] * room[1])
            skew = math.sqrt(1 + (self.df[1] + 1) ** 2 / self.df[1] * (slope * self.se[1]) ** 2 / 2)
            moved = expit(logit(room) - normal * slope * skew)
            families = np.maximum(families, width * (room - moved))
        reach: Floats = np.hypot(np.maximum(items, self.sides.reach(alpha / 2)), families)
        return reach

    def limits(self, alpha: float) -> tuple[float, float]:
        """The interval that misses with chance `alpha`."""
        lower, upper = np.clip(self.estimate + self._reach(alpha) * [-1, 1], *self.ends)
        return float(lower), float(upper)

    def pvalue(self, null: float) -> float:
        """The level at which the interval just reaches `null`."""
        return level_reaching(null, self.estimate, self._reach, self.ends)
