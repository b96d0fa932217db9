"""How much further a t statistic must reach where a group may have missed a long tail.

Such a group has a mean and a variance that are both too low. It still shows an abrupt short end
and some skew, and the other groups may show more. A logistic model turns these signs into the
chance that an allowance is needed, and a second gives its size.

The weights give the most power that held levels of 0.0002 to 0.3 in simulations of the laws that
`skew.COVERED` names, in 1 to 21 groups of 2 to 600. An outcome with just two values hides no tail,
and needs no more than its largest possible variance.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from soric.core import skew
from soric.core.arrays import Floats, Ints

_MOST = 8  # The largest allowance for one group, in critical values.
_MILD = 0.16  # An L-skewness that large groups bear.
_WHOLE_LEVEL = 2000  # From 1 over this allowance on, one tail can take all of a two-sided level.
_OUTLYING = 3  # The usual variance is at most this many times the median one.


@dataclass(frozen=True)
class Leans:
    """The allowance's terms. Axes: too high or too low; the pair's group; the pair; the feature.

    Attributes:
        odds: The log odds that a group needs an allowance, at a level of 0.05.
        steepness: How fast they rise at smaller levels.
        size: The logit of the allowance, as a share of the largest.
        growth: How fast that rises at smaller levels.
        seen: The allowance for the skew in plain sight, which alone lasts in large groups.
        reach: How much of a group's allowance reaches the difference.
        ceiling: The most that the difference can need, the same along the first two axes.
    """

    odds: Floats
    steepness: Floats
    size: Floats
    growth: Floats
    seen: Floats
    reach: Floats
    ceiling: Floats

    def toward(self, errors: Any) -> "Leans":
        """The terms for errors of these signs, without the first axis."""
        both = np.broadcast_arrays(*vars(self).values())
        return Leans(*(np.where(errors > 0, each[0], each[1]) for each in both))

    def _allowance(self, rarity: Any) -> Floats:
        from scipy.special import expit

        hidden = expit(self.odds + self.steepness * np.log(rarity))
        hidden *= _MOST * expit(self.size + self.growth * (1 - 1 / rarity))
        both = (self.reach * (hidden + self.seen * np.sqrt(rarity))).sum(axis=0)
        return np.minimum(both, self.ceiling[0])  # type: ignore[no-any-return]

    def stretched(self, t: Floats, df: Floats) -> Floats:
        """What the statistic must reach to be as rare as Student's `t`."""
        squared_score = df * np.log1p(t * t / df)
        return t * (1 + self._allowance((squared_score + 1.6) / 5.6))  # 1 at a score of 2.

    def unstretched(self, t: Floats, df: Floats) -> Floats:
        """The inverse of `stretched`."""
        return skew.unstretched(t, lambda each: self.stretched(each, df))

    def one_sided_factor(self) -> Floats:
        """From 1 to 2: what a one-sided p-value is multiplied by, with no short tail to make up."""
        return 2 ** np.minimum(_WHOLE_LEVEL * self._allowance(1), 1)


def _by_side(each: Floats, pairs: Ints) -> Floats:
    """A difference is too high if the subtracted group misses a right tail, or the other a left."""
    return np.stack([each[:, pairs[0]], each[::-1, pairs[1]]], axis=1)


def _largest_variance(groups: list[Floats]) -> Floats:
    """By row, the variance of an even split if the outcome has just two values; else infinity."""
    values = np.concatenate(groups, axis=1)
    low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
    binary = ((values == low) | (values == high)).all(axis=1) & (len(groups) > 1)
    return np.where(binary, (high - low)[:, 0] ** 2 / 4, np.inf)


def leans(groups: list[Floats], variances: Floats, pairs: Ints, *, alone: bool = False) -> Leans:
    """For groups with a row per feature. `pairs` holds the subtracted groups, then the others.

    One group is compared with a constant, which its `pairs` call group 1. A difference that is
    tested `alone` has the whole level, with no other comparisons to leave some of theirs.
    """
    count, sizes = len(groups), np.array([[each.shape[1]] for each in groups], dtype=np.float64)
    ratios, evidence = (np.stack(x, axis=-2) for x in zip(*map(skew.shape, groups), strict=True))
    others = np.arcsinh(np.maximum(evidence.sum(axis=1, keepdims=True) - evidence, 0))
    pooled = (variances * (sizes - 1)).sum(axis=0) / (sizes - 1).sum()
    usual = np.minimum(pooled, _OUTLYING * np.median(variances, axis=0))
    narrow = np.maximum(np.log(usual / variances), 0) * (count > 2)
    if count == 1:
        ratios, evidence, others, variances, narrow = (
            np.concatenate([each, 0 * each], axis=-2)
            for each in (ratios, evidence, others, variances, narrow)
        )
        sizes = np.append(sizes, [[1e12]], axis=0)
    ratio, own, others = (_by_side(x, pairs) for x in (skew.SIDES * ratios, evidence, others))
    in_all = (np.bincount(pairs.ravel()) == pairs.shape[1])[pairs, None]
    # A control's comparisons err together, like one, so it is judged as one of two groups.
    n, narrow, beside = sizes[pairs], narrow[pairs] * ~in_all, narrow[pairs[::-1]]
    parts = variances[pairs] / n
    widest = _largest_variance(groups) * (1 / (n - 1)).sum(axis=0) / parts.sum(axis=0)
    # Among many tiny groups one shows almost no variance, and its allowance must still count.
    raised = parts * np.exp(narrow)
    # Than the other group of the pair.
    smaller, wider = 0.5 - n / n.sum(axis=0), parts / parts.sum(axis=0) - 0.5
    many = 0 if alone or count < 3 else 2 - 4 / count
    dwarfed = np.maximum(2 * smaller, 0) ** 4 * many * ~in_all
    narrower = (5.04 - 1.2 * np.log(np.clip(n / 10, 1, 50))) * np.minimum(narrow, 1)
    shown = 8.13 * ratio * np.sqrt(n) + 0.67 * np.arcsinh(own) + 0.15 * np.minimum(own, 0)
    layout = 15 / n + 12.11 * smaller + narrower + 6.5 * dwarfed + (7 * in_all - 5.72) * many
    size = 2.14 * wider + (6.18 - 14.03 * wider) * smaller + 0.31 * np.minimum(beside, 3)
    return Leans(
        odds=shown + 6.01 * others + layout - 5.81,
        steepness=np.array(7.32 + 2.51 * many),
        size=size + 0.55 * dwarfed - 0.92 * np.log(n / 10) - 3.15 * many / n - 0.06 * others - 2.71,
        growth=2.55 * n / (n + 10),
        seen=np.maximum(ratio - _MILD, 0) * np.sqrt(11.5 / n) * np.exp(-1.5 * many),
        reach=(raised / (raised + parts[::-1])) ** 0.25,
        ceiling=np.maximum(np.sqrt(widest) - 1, 0),
    )
