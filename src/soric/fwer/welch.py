"""Welch's t for pairs of groups, with and without the allowance for skew."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from soric.core import skew
from soric.core.arrays import Floats, Ints
from soric.fwer.comparisons import Pivot

# Fitted together with the constants of `skew`.
_RAISED = 26  # How far, in supported leans, a standard error may rise towards the pooled one.
_LOWERED = 1.38  # Over the largest n, how far it may fall towards it, among three groups or more.
_FEW = 8  # That only makes up for Welch's caution, which fades faster beyond this size.
_EASING = 2.3  # A power of 2 / groups.
_LEAST = 1e-30  # A variance, for rows of length 1.


def degrees_of_freedom(shares: Floats, df: Floats) -> Floats:
    """Satterthwaite's, or fewer if the variances' upper 90% limits give fewer.

    The plain formula is too generous just when a small group's variance is low by chance. Groups
    of equal size lose nothing.
    """
    from scipy.special import chdtri

    both = np.array([shares, shares * (df / chdtri(df, 0.9))])
    return (both.sum(axis=1) ** 2 / (both**2 / df).sum(axis=1)).min(axis=0)  # type: ignore[no-any-return]


def _by_sign(errors: Any, both: Floats) -> Floats:
    return np.where(errors > 0, both[0], both[1])  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Allowance:
    """What skew does to differences. Axes: too high or too low; the pair; the feature.

    Attributes:
        df: The degrees of freedom, which have no first axis.
        se: The standard errors, with each group's moved towards the pooled one.
        own_se: The same where a difference has the whole level, so that none is moved down.
        leans: Each difference's lean, where it has the whole level.
        eased: Its lean among all the comparisons, where a group that is in only some of them has
            only a part of the level for its long tail.
    """

    df: Floats
    se: Floats
    own_se: Floats
    leans: Floats
    eased: Floats


def allowance(groups: list[Floats], variances: Floats, pairs: Ints) -> Allowance:
    """For groups with a row per feature. `pairs` holds the subtracted groups, then the others."""
    count, sizes = len(groups), np.array([each.shape[1] for each in groups])[:, None]
    # A difference is too high if the subtracted group misses a right tail, or the other a left.
    leans, support = (
        np.stack([each[:, pairs[0]], each[::-1, pairs[1]]], axis=1) for each in skew.leans(groups)
    )
    n, pooled = sizes[pairs], (variances * (sizes - 1)).sum(axis=0) / (sizes - 1).sum()
    shares = variances[pairs] / n
    lowered = (count > 2) * _LOWERED / sizes.max() * min(1, _FEW / sizes.max())
    least = shares / (1 + lowered) ** 2
    most = shares * (1 + _RAISED * support * leans) ** 2
    leans = leans * skew.weight(shares / shares.sum(axis=0), support, n)
    in_all = np.bincount(pairs.ravel(), minlength=count) == pairs.shape[1]
    # Of many groups, many can be wide at once. Against a control they all lean the same way.
    crowded = (1 - 3 / count) * (1 if in_all.any() else 0.5)
    easing = np.where(in_all, 1, max((2 / count) ** _EASING, crowded))[pairs, None]
    return Allowance(
        degrees_of_freedom(shares, n - 1),
        np.sqrt(np.clip(pooled / n, least, most).sum(axis=1)),
        np.sqrt(np.clip(pooled / n, shares, most).sum(axis=1)),
        leans.sum(axis=1),
        (leans * easing).sum(axis=1),
    )


@dataclass(frozen=True)
class WelchPivot(Pivot):
    """Each comparison's own t, carried to the normal scale, where the joint law is taken.

    Attributes:
        skewed: The allowance for skew, for one feature; None for normal groups.
        side: 1 or -1 if only estimates that are too high, or too low, are tested; else 0.
    """

    skewed: Allowance | None = None
    side: int = 0

    @property
    def joint_df(self) -> float:
        return np.inf

    def for_fewer(self) -> Pivot:
        if (skewed := self.skewed) is None or len(self.df) == 1:
            return self
        return replace(self, skewed=replace(skewed, se=skewed.own_se, eased=skewed.leans))

    def _for_errors(self, signs: Any) -> tuple[Floats, Floats, Any]:
        """The standard errors, leans and factors on the tail, for errors of these signs."""
        if self.skewed is None:
            return self.se, np.zeros(len(self.df)), 1
        se, lean = (_by_sign(signs, x[..., 0]) for x in (self.skewed.se, self.skewed.eased))
        return se, lean, skew.one_sided_factor(lean * (signs == self.side))

    def scores(self, errors: Floats) -> Floats:
        from scipy.special import ndtri, stdtr

        signs = np.sign(errors)
        se, lean, factor = self._for_errors(signs)
        tail = factor * stdtr(self.df, -skew.unstretched(np.abs(errors) / se, self.df, lean))
        return -signs * np.clip(ndtri(tail), -38, 0)  # type: ignore[no-any-return]

    def error(self, score: float, sign: int) -> Floats:
        from scipy.special import ndtr, stdtrit

        turn = 1 if score >= 0 else -1
        se, lean, factor = self._for_errors(sign * turn)
        t = -stdtrit(self.df, ndtr(-abs(score)) / factor)
        return turn * se * skew.stretched(t, self.df, lean)


def skewed_pvalues(groups: list[Floats], signed: bool) -> Floats:
    """For each row, a p-value for equal means, or for one group's mean of 0, that allows for skew.

    If `signed`, only a rise counts. Several groups take Bonferroni's correction over their pairs.
    """
    from scipy.special import stdtr

    means = np.array([each.mean(axis=1) for each in groups])
    variances = np.array([each.var(axis=1, ddof=1) for each in groups])
    if len(groups) == 1:
        n = groups[0].shape[1]
        gaps, df, se = means, np.array(n - 1.0), np.sqrt(np.maximum(variances, _LEAST) / n)
        lean = _by_sign(gaps, skew.leans(groups)[0][::-1])
    else:
        pairs = np.array(np.triu_indices(len(groups), 1))
        found = allowance(groups, np.maximum(variances, _LEAST), pairs)
        gaps, df = means[pairs[1]] - means[pairs[0]], found.df
        se, lean = _by_sign(gaps, found.se), _by_sign(gaps, found.eased)
    tails = stdtr(df, -skew.unstretched(np.abs(gaps) / se, df, lean))
    p = np.where(gaps > 0, skew.one_sided_factor(lean) * tails, 1 - tails) if signed else 2 * tails
    return np.minimum(len(p) * p.min(axis=0), 1)  # type: ignore[no-any-return]
