"""Hommel's procedure, in linear time after sorting (Meijer, Krebs and Goeman 2019)."""

import math
from typing import Any, ClassVar

import numpy as np

from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import check_alpha
from soric.core.compiled import kernel, repays_compiling
from soric.core.discoveries import Discoveries
from soric.core.docstrings import documented
from soric.core.family import Family, FamilySize, Missing, check_family
from soric.core.memory import fresh
from soric.core.ranking import count_below, through_ranks
from soric.core.scales import Scale, multiply
from soric.core.stepwise import discover
from soric.fwer import entries

_PYTHON_STEP = 50  # One point of a hull in Python takes as long as a pass over so many values.
_FEWEST_THINNED = 200
_STRIDE = 16


@kernel
def _find_corners(ranks: Any, heights: Any, log: bool, corners: Any) -> int:
    """Each row's lower convex hull, padded with its last point. Returns the longest's length."""
    longest = 0
    for row in range(len(heights)):
        p, hull, top = heights[row], corners[row], 0
        for c in range(len(ranks)):
            while top >= 2:
                a, b = hull[top - 2], hull[top - 1]
                low, middle, high = p[a], p[b], p[c]
                if log and high > -np.inf:  # Only ratios matter, so work relative to the largest.
                    low, middle, high = math.exp(low - high), math.exp(middle - high), 1.0
                before, after = ranks[b] - ranks[a], ranks[c] - ranks[b]
                if low != high and (middle - low) * after < (high - middle) * before:
                    break
                top -= 1
            hull[top] = c
            top += 1
        for rest in range(top, len(ranks)):
            hull[rest] = len(ranks) - 1
        longest = max(longest, top)
    return longest


def _possible_corners(p: Floats, log: bool) -> Ints:
    """The places of sorted values, less most of those that lie above their lower hull."""
    least = 0.0
    if log:
        p, least = np.exp(p), 1e-280  # Nothing is judged from values that may have underflowed.
    if len(p) < _STRIDE**3:
        places = np.arange(len(p))
    else:
        # No corner lies above the hull of a sample, nor in a stretch that starts above its end.
        sample = p[::_STRIDE].copy()
        known = _possible_corners(sample, False)
        line = known * _STRIDE, sample[known]
        ends = np.interp(np.arange(_STRIDE, len(p), _STRIDE, dtype=np.float64), *line)
        starts = np.flatnonzero(sample[:-1] <= np.maximum(ends, least)) * _STRIDE
        places = (starts[:, None] + np.arange(_STRIDE)).ravel()
        places = places.compress(p[places] <= np.maximum(np.interp(places, *line), least))
        places = np.append(places, np.arange(line[0][-1], len(p)))
    while (count := len(places)) >= _FEWEST_THINNED:
        heights = p[places]
        slopes = (heights[1:] - heights[:-1]) / (places[1:] - places[:-1])
        kept = heights < least
        kept[1:-1] |= slopes[:-1] < slopes[1:]
        kept[0] = kept[-1] = True
        places = places.compress(kept)
        if len(places) > 0.9 * count:
            break
    return places


class _Hull:
    """The lower convex hull of the points (rank, p-value) of each row of sorted values.

    Simes' p-value with the d smallest left out is m - d times the slope of the tangent from (d, 0).
    """

    def __init__(self, ascending: Floats, log: bool) -> None:
        rows, self.count = ascending.shape
        places = _possible_corners(ascending[0], log) if rows == 1 else np.arange(self.count)
        self.log, ranks, ascending = log, places + 1, ascending.take(places, 1)
        corners: Any = np.empty(ascending.shape, np.intp)
        if ascending.size >= _FEWEST_THINNED and repays_compiling(_PYTHON_STEP * ascending.size):
            longest = _find_corners(ranks, ascending, log, corners)
        else:
            corners = corners.tolist()
            longest = _find_corners.python(ranks.tolist(), ascending.tolist(), log, corners)
        corners = np.asarray(corners)[:, :longest]
        self._rows = np.arange(rows)[:, None]
        self.ranks, self.heights = ranks[corners], ascending[self._rows, corners]
        # Each edge's slope, and where its line meets the axis. Padding comes last in both.
        runs, ends = self.ranks[:, 1:] - self.ranks[:, :-1], self.heights[:, 1:]
        rises = np.fmax(1 - self._ratio(self.heights[:, :-1], ends), 0)
        self.slopes = np.where(runs, multiply(ends, rises / runs, log=log), np.inf)
        self.roots = np.where(runs, self.ranks[:, 1:] - runs / rises, np.inf)

    def _ratio(self, above: Floats, below: Floats) -> Floats:
        return np.exp(above - below) if self.log else above / below

    def adjust(self, p: Floats, m: Any) -> None:
        """Overwrite rows of sorted values with their adjusted ones.

        A test is rejected once the level reaches both (m - d) p and Simes' p-value without the
        d - 1 smallest, which clears every larger set. The best d is where the tangent of slope p
        meets the axis.
        """
        at = self._rows, count_below(self.slopes, p, inclusive=False)
        root = self.ranks[at] - self._ratio(self.heights[at], p)
        dropped = np.fmin(np.ceil(np.fmax(root, 0)), self.count - 1)
        fewer = dropped - 1
        at = self._rows, count_below(self.roots, fewer, inclusive=True)
        simes = multiply(self.heights[at], (m - fewer) / (self.ranks[at] - fewer), log=self.log)
        own = multiply(p, m - dropped, log=self.log)
        np.fmax.accumulate(np.maximum(own, simes, out=own, where=dropped > 0), 1, None, p)


class _Hommel:
    prefix_decides: ClassVar[bool] = False

    @np.errstate(all="ignore")
    def __call__(self, ascending: Floats, m: Any, log: bool) -> None:
        _Hull(ascending, log).adjust(ascending, m)


@np.errstate(all="ignore")
def _adjust_one(family: Family) -> Floats:
    """One large family. Most values adjust to the same one, and need no place in the order."""
    values, log, m = family.values, family.log, float(family.m)
    adjusted = fresh(len(values))
    adjusted[:] = values
    adjusted.sort()
    hull = _Hull(adjusted[None, : len(values) - family.n_missing], log)
    cutoff: Any
    if m == hull.count:  # Beyond this, the tangent from d - 1 touches the largest p-value.
        top, cutoff = hull.heights[0, -1], multiply(hull.slopes[0, -1], 2.0, log=log)
    else:
        top, cutoff = family.level(1.0), family.level(1 / (m - hull.count + 1))
    adjusted[:] = top
    if len(small := np.flatnonzero(values < cutoff)):
        found = through_ranks(values[small], lambda ascending: hull.adjust(ascending[None], m))
        adjusted[small] = np.minimum(found, top)
    if family.n_missing:
        adjusted[np.isnan(values)] = np.nan
    return adjusted


@documented(entries.HOMMEL)
def hommel(
    p: Data,
    *,
    alpha: float = 0.05,
    m: FamilySize = None,
    by: Data = None,
    scale: Scale = "p",
    missing: Missing = "omit",
    axis: int | None = None,
) -> Discoveries:
    """Hommel's procedure, which controls the FWER under positive dependence.

    Closed testing with Simes' test for every intersection, in O(m log m) time.

    It rejects everything that Hochberg's procedure does.

    Returns:
        The decisions `rejected` and the `adjusted` p-values, in the order of `p`.

    Examples:
        >>> from soric import fwer
        >>> fwer.hommel([0.01, 0.02, 0.03, 0.2]).adjusted.round(4)
        array([0.04 , 0.045, 0.06 , 0.2  ])
    """
    family = check_family(p, m, by, scale, missing, axis)
    large = family.codes is None and family.observed[0] >= 1000
    rule = _adjust_one(family) if large else _Hommel()
    return discover(entries.HOMMEL, family, rule, check_alpha(alpha))
