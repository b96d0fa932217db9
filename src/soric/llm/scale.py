"""The lowest and highest score that an item could get."""

import numpy as np

from soric.core.arrays import Data, Floats
from soric.core.checks import refuse
from soric.core.inputs import check_bounds
from soric.core.statements import Assumption, InputError, option

_ROUNDING = 1e-6  # Single precision may put a top score just above the scale.
_USUAL_TOPS = (5.0, 10.0, 100.0)
_THIN = 2.5  # The highest score over the median, from which on a tail counts as long.
# The highest score shows that 1 is the top if it comes this near: so far for each item, and at
# most. A long tail seldom stops there, and the more items, the less it misleads when it does.
_NEAR_PER_ITEM, _NEAR = 0.005, 0.2


def score_bounds(bounds: Data, scores: dict[str, Floats]) -> tuple[float, float]:
    """The given `bounds`, checked against the named `scores`."""
    if bounds is None:
        raise InputError(
            "bounds", f"Give {option('bounds')}, the least and greatest score that is possible."
        )
    low, high = check_bounds(bounds)
    slack = _ROUNDING * (high - low)
    rule = f"it lies outside bounds=({low:g}, {high:g}), which must hold every possible score."
    for name, each in scores.items():
        refuse((each < low - slack) | (each > high + slack), each, name, rule)
    return low, high


def usual_bounds(scores: Floats) -> tuple[float, float]:
    """From 0 to 1, or to 5, 10 or 100 if the scores reach half of that; else to the farthest."""
    low, high = (float(end.reduce(scores, axis=None, initial=0.0)) for end in (np.fmin, np.fmax))
    if low < 0:
        return (low, high) if high > 0 else (-usual_bounds(-scores)[1], 0.0)
    tops = (top for top in _USUAL_TOPS if top / 2 <= high <= top)
    return 0.0, 1.0 if high <= 1 else next(tops, high)


def open_ended(scores: Floats) -> bool:
    """Whether the scores show no end of their scale: the farthest is not tied.

    Scores from 0 to 1 end at 1, unless none comes near it and some model's have a long tail.
    """
    sizes = np.abs(scores)
    farthest = np.fmax.reduce(sizes, axis=None, initial=0.0)
    if not farthest or np.count_nonzero(sizes == farthest) > 1:
        return False
    if farthest > 1 or (scores < 0).any():
        return True
    if 1 - farthest <= min(_NEAR_PER_ITEM * len(scores), _NEAR):
        return False
    low = np.count_nonzero(_THIN * scores < np.fmax.reduce(scores), axis=0)
    return bool(np.any(2 * low > np.count_nonzero(scores == scores, axis=0)))


def scale_assumption(scales: set[tuple[float, float]]) -> Assumption:
    """That no item scores beyond the scale, or beyond each task's."""
    low, high = min(each[0] for each in scales), max(each[1] for each in scales)
    whose = "The scale runs" if len(scales) == 1 else "Each task has its own scale, and they run"
    return Assumption("scale", f"{whose} from {low:g} to {high:g}.")
