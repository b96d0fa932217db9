"""Welch's t for pairs of groups, with and without the allowance for skew."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from soric.core.arrays import Floats, Ints
from soric.fwer.comparisons import Pivot
from soric.fwer.leans import Leans, leans, signs

_LEAST = 1e-30  # A variance, for rows of length 1.


def degrees_of_freedom(shares: Floats, df: Floats) -> Floats:
    """Satterthwaite's, or fewer if the variances' upper 90% limits give fewer.

    The plain formula is too generous just when a small group's variance is low by chance. Groups
    of equal size lose nothing. Two or three rows nearly coincide far more often than a small level
    allows, so their limits are the 99% and 94% ones.
    """
    from scipy.special import chdtri

    confidence = 1 - np.minimum(df**2.5 / 100, 0.1)
    both = np.array([shares, shares * (df / chdtri(df, confidence))])
    return (both.sum(axis=1) ** 2 / (both**2 / df).sum(axis=1)).min(axis=0)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class WelchPivot(Pivot):
    """Each comparison's own t, carried to the normal scale, where the joint law is taken.

    Attributes:
        skewed: The allowance for skew, for one feature; None for normal groups.
        alone: The same where a comparison has the whole level; None if it has that already.
        side: 1 or -1 if only estimates that are too high, or too low, are tested; else 0.
    """

    skewed: Leans | None = None
    alone: Leans | None = None
    side: int = 0

    @property
    def joint_df(self) -> float:
        return np.inf

    def for_fewer(self) -> Pivot:
        return replace(self, skewed=self.alone, alone=None) if self.alone else self

    def _factor(self, toward: Leans, sides: Any) -> Floats:
        return np.where(sides == self.side, toward.one_sided_factor()[:, 0], 1)

    def scores(self, errors: Floats) -> Floats:
        from scipy.special import ndtri, stdtr

        sides, t, factor = np.sign(errors), np.abs(errors) / self.se, np.ones(1)
        if self.skewed:
            toward = self.skewed.toward(sides[:, None])
            t, factor = (
                toward.unstretched(t[:, None], self.df[:, None])[:, 0],
                self._factor(toward, sides),
            )
        return -sides * np.clip(ndtri(factor * stdtr(self.df, -t)), -38, 0)  # type: ignore[no-any-return]

    def error(self, score: float, sign: int) -> Floats:
        from scipy.special import ndtr, stdtrit

        # One-sided, all small errors have a score of 0, and the limit is at the least of them.
        turn, tail = 1 if score > 0 else -1, ndtr(-abs(score))
        if not self.skewed:
            return -turn * self.se * stdtrit(self.df, tail)  # type: ignore[no-any-return]
        toward = self.skewed.toward(sign * turn)
        t = -stdtrit(self.df, tail / self._factor(toward, sign * turn))
        return turn * self.se * toward.stretched(t[:, None], self.df[:, None])[:, 0]


def differences(groups: list[Floats], variances: Floats, pairs: Ints) -> tuple[Floats, ...]:
    """By pair and row: the difference of means, its standard error and degrees of freedom."""
    means = np.array([each.mean(axis=1) for each in groups])
    sizes = np.array([[each.shape[1]] for each in groups])
    if len(groups) == 1:
        return means, np.sqrt(variances / sizes), sizes - 1.0
    gaps, shares = means[pairs[1]] - means[pairs[0]], (variances / sizes)[pairs]
    return gaps, np.sqrt(shares.sum(axis=0)), degrees_of_freedom(shares, sizes[pairs] - 1)


def skewed_pvalues(groups: list[Floats], signed: bool) -> Floats:
    """For each row, a p-value for equal means, or for one group's mean of 0, that allows for skew.

    If `signed`, only a rise counts. Several groups take Bonferroni's correction over their pairs.
    """
    from scipy.special import stdtr

    variances = np.maximum([each.var(axis=1, ddof=1) for each in groups], _LEAST)
    pairs = np.array(np.triu_indices(len(groups), 1) if len(groups) > 1 else [[1], [0]])
    gaps, se, df = differences(groups, variances, pairs)
    toward = leans(signs(groups, variances, pairs)).toward(gaps)
    tails = stdtr(df, -toward.unstretched(np.abs(gaps) / se, df))
    p = np.where(gaps > 0, toward.one_sided_factor() * tails, 1 - tails) if signed else 2 * tails
    return np.minimum(len(p) * p.min(axis=0), 1)  # type: ignore[no-any-return]
