"""The allowance that a t test of means makes for skew.

A skewed group that misses its long tail has a mean and a variance that are both too low, and shows
little skew. So the other groups speak for it: it is allowed a tail as far as they make one likely.
Its own skew counts too, mostly where it is large or holds most of the variance.

The constants give the most power that still held the level in simulations of the laws that
`COVERED` names, in one to twelve groups of 3 to 600.
"""

import math
from typing import Any

import numpy as np

from soric.core.arrays import Floats

COVERED = (
    "Small groups have nearly one shape, no more skewed than a log-normal law with sigma 1. If it "
    "is skewed, their spreads are within a factor of 3 and the level is 0.025 or more."
)
_SIDES = np.array([1.0, -1.0])[:, None, None]  # A long tail to the right, and to the left.
_TRUST, _DOUBT = 2.4, 0.053  # The log likelihood ratio's weight, and what each value takes from it.
_HIDDEN, _HIDDEN_ALONE = 9.1, 9.9  # Over n^2, the L-skewness that a group may hide.
_DAMPING = 3.6  # Added to sizes, since tiny groups' L-skewness is mostly noise.
_MOST_ODDS = 0.48  # Of the L-skewness, unless a skewness above 3 shows a rarer tail.
_LASTING = 0.205  # A lean falls as 1 / n + _LASTING / sqrt(n).
_HALF_SMALL = 18  # So many values are half few and half many.
_UNSUPPORTED = 6  # The power of its share by which a lean without support counts.
_STRETCH, _POWER = 3.1, 1.25
_WHOLE_LEVEL = 1500  # From 1 over this lean on, one tail can take all of a two-sided level.


def l_skewness(rows: Floats) -> tuple[Floats, float]:
    """Each row's L-skewness (Hosking 1990), or 0 if constant; and its normal-law variance."""
    n = rows.shape[1]
    x, below = np.sort(rows, axis=1), np.arange(n) / (n - 1)
    x = x - x[:, :1]
    second = x @ (2 * below - 1)
    third = x @ (6 * below * (np.arange(n) - 1) / (n - 2) - 6 * below + 1)
    return third / np.where(second > 0, second, 1), 0.1866 / n + 0.8 / n**2


def _evidence(centred: Floats) -> Floats:
    """By side and row, the log likelihood ratio of an exponential law to a normal one.

    Free of location and scale, it depends only on how many standard deviations the mean lies from
    the extreme on the short side (Uthoff 1970). That end is abrupt even where the tail is missed.
    """
    n, length = centred.shape[1], np.linalg.norm(centred, axis=1)
    reach = np.where(length > 0, [-centred.min(axis=1), centred.max(axis=1)], 1)
    ratio = np.where(length > 0, length, 1) * math.sqrt(math.pi) / (n * reach)
    constant = math.lgamma(n - 1) - math.lgamma((n - 1) / 2) + math.log(4 / n) / 2
    return np.where(length > 0, constant + (n - 1) * np.log(ratio), 0)


def leans(groups: list[Floats], *, alike: bool = False) -> tuple[Floats, Floats]:
    """By side, group and row: how much long tail to allow for, and its support from 0 to 1.

    The support comes from the other groups. Rows that are `alike` in shape are taken as one.
    """
    sizes = np.array([each.shape[1] for each in groups], dtype=np.float64)[:, None]
    ratios, moments = np.zeros((2, len(groups), len(groups[0])))
    evidence = np.zeros((2, *ratios.shape))
    for group, rows in enumerate(groups):
        if rows.shape[1] > 2:
            centred = rows - rows[:, :1]  # A constant row becomes exactly 0.
            centred -= centred.mean(axis=1, keepdims=True)
            squares = centred * centred
            cubes = np.maximum(squares.mean(axis=1) ** 1.5, 1e-300)
            moments[group] = np.vecdot(squares, centred) / rows.shape[1] / cubes
            ratios[group], evidence[:, group] = l_skewness(rows)[0], _evidence(centred)
    count = ratios.shape[1] if alike else 1
    if alike:
        ratios, moments = (each.mean(axis=1, keepdims=True) for each in (ratios, moments))
        evidence = evidence.sum(axis=2, keepdims=True)
    doubt = _DOUBT * (count * (sizes.sum() - sizes) + _DAMPING)
    log_odds = _TRUST * (evidence.sum(axis=1, keepdims=True) - evidence - doubt)
    support = np.exp(log_odds - np.logaddexp(0, np.logaddexp(*log_odds)))
    if len(groups) == 1:
        found = _SIDES * ratios + _HIDDEN_ALONE / sizes**2
    else:
        own = count * np.maximum(sizes - 2, 0)
        sums = _SIDES * ratios * own
        others = (sums.sum(axis=1, keepdims=True) - sums) / (own.sum() - own + _HALF_SMALL)
        found = np.maximum(sums / (own + _DAMPING), others) + support * _HIDDEN / count / sizes**2
    found = np.clip(found, 0, 0.99)
    odds = np.minimum(found / (1 - found), _MOST_ODDS * np.maximum(np.abs(moments) / 3, 1))
    return odds * (1 / (sizes + _DAMPING) + _LASTING / np.sqrt(sizes)), support


def weight(share: Floats, support: Floats, n: Any) -> Floats:
    """How much of a group's lean reaches a difference, of whose variance it has this share.

    A small skewed group may be much wider than it looks, so its share then matters little.
    """
    small = _HALF_SMALL / (n + _HALF_SMALL)
    if_small = support * np.sqrt(share) + (1 - support) * share**_UNSUPPORTED
    return small * if_small + (1 - small) * share**2  # type: ignore[no-any-return]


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
