"""The allowance that a t test of means makes for skew, with no check first.

A skewed sample that misses its long tail has a mean and a variance that are both too low, and
shows little skew. No test can be trusted to see it. So any lean towards the side that would inflate
an estimate counts, in proportion, and a small sample is always given some.

The constants give the most power that still held the level in simulations of the laws that
`COVERED` names, in two to ten groups of 3 to 600.
"""

from typing import Any

import numpy as np

from soric.core.arrays import Floats

COVERED = (
    "Small groups are no more skewed than a log-normal law with sigma 1, or than an exponential if "
    "they differ in shape; if skewed, their spreads are within a factor of 4."
)
DOMINANCE = 1.33  # A group's lean counts by this power of its share in the variance.
SIDES = np.array([1.0, -1.0])[:, None, None]  # A long tail to the right, and to the left.
_PRIOR = 0.45  # Added to the weighted sum of L-skewnesses, in which a group of n has weight n - 2.
_BORROWED, _HALF_BORROWED = 8, 2  # The other groups' most weight there; and where it is half.
_LEAST_WEIGHT = 7
_MOST_ODDS = 0.66  # Of the L-skewness, unless a skewness above 3 shows a rarer tail.
_LASTING = 0.06  # From 4 values on, a lean falls as 1 / n + _LASTING / sqrt(n).
_STRETCH, _POWER = 3.8, 1.25
_WHOLE_LEVEL = 800  # From 1 over this lean on, one tail can take all of a two-sided level.


def l_skewness(rows: Floats) -> tuple[Floats, float]:
    """Each row's L-skewness (Hosking 1990), or 0 if constant; and its normal-law variance."""
    n = rows.shape[1]
    x, below = np.sort(rows, axis=1), np.arange(n) / (n - 1)
    x = x - x[:, :1]
    second = x @ (2 * below - 1)
    third = x @ (6 * below * (np.arange(n) - 1) / (n - 2) - 6 * below + 1)
    return third / np.where(second > 0, second, 1), 0.1866 / n + 0.8 / n**2


def leans(groups: list[Floats], *, alike: bool = False) -> tuple[Floats, Floats]:
    """How much long tail to allow for, by side, group and row; and each row's mean L-skewness.

    Rows that are `alike` in shape are taken together, as one.
    """
    sizes = np.array([each.shape[1] for each in groups], dtype=np.float64)[:, None]
    ratios, moments = np.zeros((2, len(groups), len(groups[0])))
    for group, rows in enumerate(groups):
        if rows.shape[1] > 2:
            ratios[group], centred = l_skewness(rows)[0], rows - rows.mean(axis=1, keepdims=True)
            squares = centred * centred
            cubes = np.maximum(squares.mean(axis=1) ** 1.5, 1e-300)
            moments[group] = np.vecdot(squares, centred) / rows.shape[1] / cubes
    prior = _PRIOR
    if alike:
        prior /= ratios.shape[1]
        ratios, moments = (each.mean(axis=1, keepdims=True) for each in (ratios, moments))
    own = np.maximum(sizes - 2, 0)
    total, others = (own * ratios).sum(axis=0), own.sum() - own
    borrowed = _BORROWED / (others + _HALF_BORROWED)
    sums = own * ratios + borrowed * (total - own * ratios)
    # Tiny groups' L-skewness is mostly noise, so it is shrunk. One group alone cannot afford that.
    weights = np.maximum(own + borrowed * others, _LEAST_WEIGHT if len(groups) > 1 else 1)
    found = np.clip((SIDES * sums + prior) / weights, 0, 0.99)
    odds = np.minimum(found / (1 - found), _MOST_ODDS * np.maximum(np.abs(moments) / 3, 1))
    return odds * (1 / np.maximum(sizes, 4) + _LASTING / np.sqrt(sizes)), total / max(own.sum(), 1)


def stretched(t: Floats, df: Any, lean: Floats) -> Floats:
    """What a skewed statistic must reach to be as rare as Student's `t`.

    The factor grows with a power of the squared normal score, like a Cornish-Fisher term.
    """
    return t * (1 + _STRETCH * lean * (df * np.log1p(t * t / df)) ** _POWER)  # type: ignore[no-any-return]


def unstretched(t: Floats, df: Any, lean: Floats) -> Floats:
    """The inverse of `stretched`, by bisection of the logarithm."""
    if not lean.any():
        return t
    high = np.clip(t, 1e-100, 1e100)
    goal, low = high, high * high / stretched(high, df, lean)
    for _ in range(48):
        middle = np.sqrt(low * high)
        short = stretched(middle, df, lean) < goal
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return high


def one_sided_factor(lean: Floats) -> Floats:
    """From 1 to 2: what a one-sided p-value is multiplied by, with no short tail to make up."""
    return 2 ** np.minimum(_WHOLE_LEVEL * lean, 1)
