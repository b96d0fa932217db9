"""Whether the density dips between two groups, which one population of any shape does not do.

The selective test takes the rows as normal. In one skewed or long-tailed population it finds
"clusters": the tail, against the rest. But there the density only falls on the way out.
"""

import math
from typing import Literal

import numpy as np

from soric.core.arrays import Floats
from soric.core.design import standardise
from soric.core.randomness import stream
from soric.core.tails import log_gamma_cdf
from soric.core.units import common_unit
from soric.selective.separation import Separation

_REACH = 0.75  # The share of a group, from the valley outwards, over which its density rises.
_FEWEST_ROWS = 5  # A smaller group could be outliers that leave no other trace.
_SUSPECT = 1.5  # The z-score of skew or kurtosis from which the rows do not pass as normal.
# Likewise for short tails. A flat population's halves lie too far apart, and barely show it.
_FLAT = 0.1
_AXES = 5  # The longest axes, among which a bend is looked for. More would dilute it.


def _bend(residuals: Floats) -> float:
    """The z-score of Mardia's (1970) skewness, which sees a curved cloud of symmetric columns."""
    axes, lengths, _ = np.linalg.svd(residuals, full_matrices=False)
    axes = axes[:, lengths > 1e-7 * lengths[0]][:, :_AXES]
    n, width = axes.shape
    moments = np.array([(axes * each[:, None]).T @ axes for each in axes.T])
    df = math.comb(width + 2, 3)
    return float(n * n * np.sum(moments**2) / 6 - df) / math.sqrt(2 * df)


def _lean(groups: list[Floats], residuals: Floats) -> float:
    """The z-score of the skew towards the smaller group, which many other columns would hide."""
    small, large = (rows.mean(axis=0) for rows in sorted(groups, key=len))
    along = residuals @ ((small - large) / common_unit(small - large))
    return float(np.mean(standardise(along[:, None]) ** 3)) * math.sqrt(len(along) / 6)


def _shape(gap: Separation) -> Literal["normal", "flat", "odd"]:
    """How the groups look: "odd" if one is small, or with skew, a bend, long tails or ties."""
    groups = [gap.X[gap.labels == each] for each in gap.pair]
    if min(map(len, groups)) < _FEWEST_ROWS:
        return "odd"
    residuals = np.vstack([rows - rows.mean(axis=0) for rows in groups])
    scores = standardise(residuals[:, np.ptp(np.vstack(groups), axis=0) > 0])
    (n, width), ties = scores.shape, np.diff(np.sort(scores, axis=0), axis=0) == 0
    if not width or ties.mean(axis=0).max() > 0.5:
        return "odd"
    skew = (np.mean(np.mean(scores**3, axis=0) ** 2) * n / 6 - 1) * math.sqrt(width / 2)
    kurtosis = (np.mean(scores**4) - 3 * (n - 1) / (n + 1)) * math.sqrt(n * width / 24)
    residuals /= common_unit(residuals)
    if max(skew, kurtosis, _lean(groups, residuals), _bend(residuals)) >= _SUSPECT:
        return "odd"
    return "flat" if kurtosis < -_FLAT else "normal"


def valley_log_pvalue(gap: Separation) -> float:
    """Evidence that the density along the gap rises from the boundary into both groups.

    None is needed where the rows pass as normal.
    """
    first, second = (gap.labels == each for each in gap.pair)
    if min(first.sum(), second.sum()) < 2:
        return 0.0
    if (shape := _shape(gap)) == "normal":
        return -math.inf
    rows = _unrounded(gap.X / common_unit(gap.X))
    a, b = rows[first], rows[second]
    along = np.sort(np.concatenate([_projected(a, b), -_projected(b, a)]))
    rises = _rise(along[len(b) - 1 :]), _rise(-along[len(b) :: -1])
    if shape == "odd":
        return max(rises)
    # A flat population rises on neither side, so the two pool their evidence (Fisher). But the
    # boundary went to a chance gap, and is charged, on each side, for every place it could take.
    pooled, places = max(sum(rises), -1e300), len(along) - 2 * _FEWEST_ROWS + 1
    return min(pooled + math.log1p(-pooled) + math.log(2 * places), 0.0)


def _unrounded(rows: Floats) -> Floats:
    """Each value spread over its column's smallest step, so that rounding leaves no valleys."""
    steps = np.diff(np.sort(rows, axis=0), axis=0)
    tied = (steps == 0).any(axis=0) & steps.any(axis=0)
    step = np.where(tied, np.where(steps > 0, steps, np.inf).min(axis=0), 0)
    spread: Floats = rows + step * (stream(0).random(rows.shape) - 0.5)
    return spread


def _projected(own: Floats, other: Floats) -> Floats:
    """Each row's place along a gap that is measured without it. With it, any split has a valley."""
    gaps = (own.sum(axis=0) - own) / (len(own) - 1) - other.mean(axis=0)
    larger = own if len(own) > len(other) else other
    origin = larger.mean(axis=0) if len(own) != len(other) else (own + other).mean(axis=0) / 2
    places = np.einsum("ij,ij->i", own - origin, gaps)
    found: Floats = places / np.maximum(np.linalg.norm(gaps, axis=1), 1e-300)
    return found


def _rise(points: Floats) -> float:
    """The log p-value that rising `points` come from a density that does not increase.

    At worst it is flat. The inner points are then uniform between the ends, and the sum of
    their negative logarithms is a gamma variable.
    """
    last = max(2, math.ceil(_REACH * (len(points) - 1)))
    distances = points[1 : last + 1] - points[0]
    if distances[0] <= 0:
        return 0.0
    return float(log_gamma_cdf(np.log(distances[-1] / distances[:-1]).sum(), last - 1))
