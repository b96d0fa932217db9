"""How much further a t statistic must reach where a group may have missed a long tail.

Such a group has a mean and a variance that are both too low. It still shows an abrupt short end
and some skew, and the other groups may show more. A logistic model turns these signs into the
chance that an allowance is needed, and a second gives its size.

The weights were fitted for power on simulations of the laws that `skew.COVERED` names, and
`python -m tools.skew_weights` checks or refits them. An outcome with just two values hides no tail,
and needs no more than its largest possible variance.
"""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from soric.core import skew
from soric.core.arrays import Floats, Ints

Named: TypeAlias = dict[str, Floats]
Weights: TypeAlias = dict[str, dict[str, float]]

# Each term of `Leans` is a weighted sum of products of `signs`.
WEIGHTS: Weights = {
    "odds": {
        "one": -5.81,
        "tiny": 3.0,
        "smaller": 12.11,
        "many": -5.72,
        "many * control": 7.0,
        "many * arm * dwarfed": 6.5,
        "many * arm * stark": 3.0,
        "many * arm * bystander": 2.5,
        "crowd * arm": 1.3,
        "crowd * arm * small": 4.5,
        "crowd * tiny * tiny * narrow": 3.0,
        "arm * narrow": 5.04,
        "large * arm * narrow": -1.2,
        "skewed": 8.13,
        "abrupt": 0.67,
        "tapering": 0.15,
        "others": 6.01,
    },
    "steepness": {"one": 7.32, "many": 2.51},
    "size": {
        "one": -2.71,
        "log_n": -0.92,
        "many * tiny": -0.63,
        "smaller": 6.18,
        "many * arm * dwarfed": 0.55,
        "wider": 2.14,
        "smaller * wider": -14.03,
        "beside": 0.31,
        "others": -0.06,
    },
    "floor": {"one": 0.9, "many": 0.35},
    "growth": {"settled": 2.55, "many * control * large": 0.65},
    "seen": {"one": 1.221174, "many": -1.5},
    # Among many tiny groups one shows almost no variance, and its allowance must still count.
    "reach": {"log_ratio": 1.0, "arm * log_narrow": 1.0},
}

_MOST = 8  # The largest allowance for one group, in critical values.
_MILD = 0.16  # An L-skewness that large groups bear.
_WHOLE_LEVEL = 2000  # From 1 over this allowance on, one tail can take all of a two-sided level.
_OUTLYING = 3  # The usual variance is at most this many times the median one.


@dataclass(frozen=True)
class Leans:
    """The allowance's terms. Axes, as far as needed: the side; the pair's group; pair; feature.

    Attributes:
        odds: The log odds that a group needs an allowance, at a level of 0.05.
        steepness: How fast they rise at smaller levels.
        size: The logit of the allowance, as a share of the largest.
        growth: How fast that rises at smaller levels.
        seen: The allowance for the skew in plain sight, which alone lasts in large groups.
        reach: How much of a group's allowance reaches the difference.
        ceiling: The most that the difference can need.
        floor: The least rarity that counts, so that levels above 0.05 keep an allowance.
    """

    odds: Floats
    steepness: Floats
    size: Floats
    growth: Floats
    seen: Floats
    reach: Floats
    ceiling: Floats
    floor: Floats

    @classmethod
    def of(cls, shown: Named, sums: Named) -> "Leans":
        """From the `signs`, and the sums that `weighed` makes of them."""
        from scipy.special import expit

        seen, reach = shown["plain"] * np.exp(sums["seen"]), expit(sums["reach"]) ** 0.25
        # No allowance may fall at smaller levels, or stretching could not be undone.
        steepness, growth = np.maximum(sums["steepness"], 0), np.maximum(sums["growth"], 0)
        limits = shown["ceiling"], sums["floor"]
        return cls(sums["odds"], steepness, sums["size"], growth, seen, reach, *limits)

    def toward(self, errors: Any) -> "Leans":
        """The terms for errors of these signs, without the first axis."""
        return Leans(**on_side(vars(self), errors))

    def _allowance(self, rarity: Any) -> Floats:
        from scipy.special import expit

        rarity = np.maximum(rarity, self.floor)
        hidden = expit(self.odds + self.steepness * np.log(rarity))
        hidden *= _MOST * expit(self.size + self.growth * (1 - 1 / rarity))
        both = (self.reach * (hidden + self.seen * np.sqrt(rarity))).sum(axis=0)
        return np.minimum(both, self.ceiling)  # type: ignore[no-any-return]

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


def on_side(named: Named, errors: Any) -> Named:
    """Of each array that has two sides, the one for errors of these signs."""
    return {k: np.where(errors > 0, x[0], x[1]) if x.ndim == 4 else x for k, x in named.items()}


def _by_side(each: Floats, pairs: Ints) -> Floats:
    """A difference is too high if the subtracted group misses a right tail, or the other a left."""
    return np.stack([each[:, pairs[0]], each[::-1, pairs[1]]], axis=1)


def _largest_variance(groups: list[Floats]) -> Floats:
    """By row, the variance of an even split if the outcome has just two values; else infinity."""
    values = np.concatenate(groups, axis=1)
    low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
    binary = ((values == low) | (values == high)).all(axis=1) & (len(groups) > 1)
    return np.where(binary, (high - low)[:, 0] ** 2 / 4, np.inf)


def signs(groups: list[Floats], variances: Floats, pairs: Ints) -> Named:
    """What groups with a row per feature show, on the axes of `Leans`.

    `pairs` holds the subtracted groups, then the others. One group is compared with a constant,
    which its `pairs` call group 1.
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
    control = (np.bincount(pairs.ravel()) == pairs.shape[1])[pairs, None]
    n, narrow = sizes[pairs], narrow[pairs]
    parts, smaller = variances[pairs] / n, 0.5 - n / n.sum(axis=0)
    widest = _largest_variance(groups) * (1 / (n - 1)).sum(axis=0) / parts.sum(axis=0)
    logs = np.log(np.maximum(parts, 1e-300))
    return {
        "one": np.array(1.0),
        "many": np.array(max(2 - 4 / count, 0)),  # From 0 for two groups up to 2.
        "crowd": np.array(max(1 - 4 / count, 0)),  # From five groups on, many can miss a tail.
        "control": 1.0 * control,  # Its comparisons err together, like one.
        "arm": 1.0 - control,
        "tiny": 5 / n,
        "log_n": np.log(n / 10),
        "large": np.log(np.clip(n / 10, 1, 50)),
        "settled": n / (n + 10),
        "smaller": smaller,  # Than its partner in the pair.
        "small": np.maximum(2 * smaller, 0),
        "dwarfed": np.maximum(2 * smaller, 0) ** 4,
        "bystander": 1 - n.max(axis=0) / sizes.max(),  # A larger group sets what looks narrow.
        "wider": parts / parts.sum(axis=0) - 0.5,  # Than its partner.
        "log_ratio": logs - logs[::-1],
        "log_narrow": narrow,  # Against most groups.
        "narrow": np.minimum(narrow, 1),
        "beside": np.minimum(narrow[::-1], 3),  # Its partner is narrow.
        "stark": np.clip(narrow[::-1] - 1.5, 0, 1.5),  # Far narrower.
        "skewed": ratio * np.sqrt(n),  # On the side where a missed tail would give this error.
        "abrupt": np.arcsinh(own),
        "tapering": np.minimum(own, 0),
        "others": others,  # The other groups end abruptly.
        "plain": np.maximum(ratio - _MILD, 0) / np.sqrt(n),
        "ceiling": np.maximum(np.sqrt(widest) - 1, 0),
    }


def product(shown: Named, names: str, weight: float = 1.0) -> Any:
    """The signs that a key of `WEIGHTS` names, multiplied."""
    return math.prod((shown[name] for name in names.split(" * ")), start=weight)


def weighed(shown: Named, weights: Weights) -> Named:
    """Each term's weighted sum."""
    return {
        term: np.asarray(sum(product(shown, *each) for each in row.items()))
        for term, row in weights.items()
    }


def alone(shown: Named) -> Named:
    """The signs for a difference that has the whole level, with no others to leave it some."""
    return shown | {"many": np.array(0.0), "crowd": np.array(0.0)}


def leans(shown: Named) -> Leans:
    """The allowance that these `signs` call for."""
    return Leans.of(shown, weighed(shown, WEIGHTS))
