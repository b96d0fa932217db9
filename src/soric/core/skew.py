"""What a sample shows of its skew, for the t tests of means that allow for it."""

import math
from collections.abc import Callable

import numpy as np

from soric.core.arrays import Floats

COVERED = (
    "No small group is more skewed than a log-normal law with sigma 1. If one is nearly that "
    "skewed, or has only two rows, the spreads are within a factor of 3."
)
SIDES = np.array([1.0, -1.0])[:, None, None]  # A long tail to the right, and to the left.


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


def shape(rows: Floats) -> tuple[Floats, Floats]:
    """Each row's L-skewness, and by side its evidence of an abrupt end. Two values show neither."""
    if rows.shape[1] < 3:
        return np.zeros(len(rows)), np.zeros((2, len(rows)))
    centred = rows - rows[:, :1]  # A constant row becomes exactly 0.
    return l_skewness(rows)[0], _evidence(centred - centred.mean(axis=1, keepdims=True))


def unstretched(t: Floats, stretched: Callable[[Floats], Floats]) -> Floats:
    """The values that `stretched` takes to `t`. It multiplies by a factor that grows, from 1 up."""
    high = np.clip(t, 1e-100, 1e100)
    goal, low = high, high * high / stretched(high)
    if np.array_equal(low, high):
        return t
    for _ in range(21):
        middle = np.sqrt(low * high)
        short = stretched(middle) < goal
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    below, above = stretched(low), stretched(high)  # So near that a line between them will do.
    return low + (high - low) * (goal - below) / np.where(above > below, above - below, np.inf)
