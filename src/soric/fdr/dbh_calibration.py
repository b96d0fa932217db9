"""The integral behind dBH: what each test would add to the FDR if it were null.

Test i's statistic is moved through its null law while the part of the others that is
independent of it stays fixed. The integrand, 1{BH at level q_i rejects i} / Rhat_i, is a step
function with up to m^2 steps. On a cell of i's p-value, every other p-value lies between two
extremes, and BH is monotone, which bounds the integral on both sides. Cells are split until the
bounds settle the decision.
"""

from dataclasses import dataclass

import numpy as np

from soric.core.arrays import Bools, Floats, Ints
from soric.core.compiled import spans

_SLACK = 1e-10  # q_i is itself some p m / k, which must meet its cut-off despite rounding.
_PIECES = 4
_SCREENING_LEVEL = 4
_MOST_ROUNDS = 200
_BLOCK = 1 << 16


@dataclass(frozen=True)
class Statistics:
    """Correlated z or t statistics, turned so that large values are evidence."""

    values: Floats
    corr: Floats
    df: float | None
    sides: int

    def pvalues(self, extremity: Floats) -> Floats:
        """P-values of statistics, or if two-sided of their absolute values."""
        from scipy.special import ndtr, stdtr

        tail: Floats = ndtr(-extremity) if self.df is None else stdtr(self.df, -extremity)
        return self.sides * tail

    def extremity(self, p: Floats) -> Floats:
        """The inverse of `pvalues`."""
        from scipy.special import ndtri, stdtrit

        tail = np.clip(p / self.sides, 1e-300, 1 - 1e-15)
        found: Floats = -(ndtri(tail) if self.df is None else stdtrit(self.df, tail))
        return found

    def extremes(self, tests: Ints, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Every statistic's least and greatest extremity while a test's own runs low to high."""
        slopes, own = self.corr[tests], self.values[tests, None]
        rest = self.values - slopes * own
        points = [low[:, None], high[:, None]]
        if self.df is None:
            moved = [rest + slopes * x for x in points]
        else:
            rest /= np.hypot(np.sqrt(self.df), own)
            room = np.maximum(rest**2 - slopes**2, 1e-200)
            turning = -np.sign(rest) * slopes * np.sqrt(self.df / room)
            points.append(np.clip(turning, *points))
            moved = [rest * np.sqrt(self.df + x * x) + slopes * x for x in points]
        least, most = np.minimum.reduce(moved), np.maximum.reduce(moved)
        if self.sides == 1:
            return least, most
        return np.maximum(np.maximum(least, -most), 0), np.maximum(most, -least)


def _cell_bounds(
    statistics: Statistics, cells: Floats, tests: Ints, q: Floats, base: float
) -> Floats:
    """Lower and upper bounds (rows) on the integral over cells (sign, from p, to p; in rows)."""
    m = len(statistics.values)
    sign, start, stop = cells
    ends = sign * statistics.extremity(np.array([start, stop]))
    extremes = np.array(statistics.extremes(tests, ends.min(axis=0), ends.max(axis=0)))
    extremes[:, np.arange(len(tests)), tests] = -np.inf
    extremes.sort(axis=2)
    extremes, level, width = extremes[:, :, ::-1], np.maximum(q, base) * (1 + 1e-6), m
    counts = np.full(len(tests), m - 1)
    while True:  # No cut-off exceeds that of the count below the last, so few p-values matter.
        least = statistics.extremity(level * (counts + 1) / m)[:, None]
        counts = np.count_nonzero(extremes[1, :, :width] >= least, axis=1)
        width, before = max(1, int(counts.max())), width
        if width > 0.8 * before or width < 16:
            break
    extremes = extremes[:, :, :width]
    relevant = extremes >= least
    others = np.full(extremes.shape, np.inf)
    others[relevant] = statistics.pvalues(extremes[relevant]) * (m / (1 + _SLACK))
    ranks = np.arange(1, width + 1)

    def with_own(passed: Bools) -> Ints:
        return np.asarray(1 + (passed * ranks).max(axis=2))

    # BH at level c rejects the test when its p-value is at most c / m times the number that
    # BH would reject if that p-value were 0.
    reach = q * with_own(others <= q[:, None] * (ranks + 1)) / m
    if_rejected = with_own(others <= base * (ranks + 1))[::-1]
    if_not = with_own(others <= base * ranks)[::-1]
    rejected_to = np.clip(reach, start, stop)
    switch = np.clip(base * if_rejected / m, start, rejected_to)
    bounds: Floats = (switch - start) / if_rejected + (rejected_to - switch) / if_not
    return bounds / statistics.sides


def least_shares(
    statistics: Statistics, tests: Ints, q: Floats, alpha: float, gamma: float
) -> Floats:
    """Quick lower bounds on m g_i for `tests`, given every q-value. Most exceed `alpha`.

    The integral only grows with q_i, so a large one is lowered to where few p-values matter. One
    cell, just below the cut-off that BH has at that level, holds most of what is left.
    """
    m, levels = len(q), np.minimum(q[tests], _SCREENING_LEVEL * alpha)
    cutoffs = levels * (np.searchsorted(np.sort(q), levels, "right") + 1) / m
    cutoffs = np.minimum(cutoffs, levels)
    totals = np.zeros(len(tests))
    for sign in (1.0, -1.0)[: statistics.sides]:
        cells = np.array([np.full(len(tests), sign), cutoffs / 12, cutoffs])
        open_rows = np.flatnonzero(totals <= alpha * (1 + 10 * _SLACK))
        for block in spans(len(open_rows), 1 + _BLOCK // m):
            at = open_rows[block]
            bounds = _cell_bounds(statistics, cells[:, at], tests[at], levels[at], gamma * alpha)
            totals[at] += m * bounds[0]
    return totals


def calibrate(
    statistics: Statistics,
    tests: Ints,
    p: Floats,
    q: Floats,
    alpha: float,
    gamma: float,
    rtol: float | None,
) -> Floats:
    """Lower and upper bounds (rows) on m g_i for `tests`, with their p-values and q-values.

    Both lie on one side of `alpha`, or agree to nine digits; and to `rtol` if that is given.
    """
    m, count = len(statistics.values), len(tests)
    neglected = np.minimum(q, 1e-13 * alpha / m)
    edges = np.clip([0 * p, p / 8, p, q], neglected, q)
    signs = (1.0, -1.0)[: statistics.sides]
    fresh = np.hstack(
        [[np.full(count, sign), *edges[k : k + 2]] for sign in signs for k in range(3)]
    )
    owners = np.tile(np.arange(count), 3 * len(signs))
    owners, fresh = owners[fresh[2] > fresh[1]], fresh[:, fresh[2] > fresh[1]]
    cells, held_by = np.zeros((5, 0)), np.zeros(0, np.intp)
    totals = np.array([np.zeros(count), m * neglected])
    for _ in range(_MOST_ROUNDS):
        bounds = np.empty((2, len(owners)))
        for block in spans(len(owners), 1 + _BLOCK // m):
            mine = owners[block]
            bounds[:, block] = m * _cell_bounds(
                statistics, fresh[:, block], tests[mine], q[mine], gamma * alpha
            )
        totals += [np.bincount(owners, each, count) for each in bounds]
        cells, held_by = np.hstack([cells, np.vstack([fresh, bounds])]), np.append(held_by, owners)
        gap = totals[1] - totals[0]
        undecided = (totals[0] <= alpha * (1 + 10 * _SLACK)) & (totals[1] > alpha)
        unsettled = undecided if rtol is None else undecided | (gap > rtol * totals[0])
        unsettled &= gap > 10 * _SLACK * alpha
        live = unsettled[held_by] & (cells[4] > cells[3])
        if not live.any():
            break
        cells, held_by = cells[:, live], held_by[live]
        slack = cells[4] - cells[3]
        usual = np.bincount(held_by, slack)[held_by] / np.bincount(held_by)[held_by]
        split = slack >= usual / 2
        totals -= [np.bincount(held_by[split], each, count) for each in cells[3:, split]]
        fresh, owners = _pieces(cells[:3, split]), np.tile(held_by[split], _PIECES)
        cells, held_by = cells[:, ~split], held_by[~split]
    return totals


def _pieces(cells: Floats) -> Floats:
    """Each cell cut into parts that are equal in log p."""
    sign, start, stop = cells
    edges = start * (stop / start) ** np.linspace(0, 1, _PIECES + 1)[:, None]
    edges[-1] = stop
    return np.array([np.tile(sign, _PIECES), edges[:-1].ravel(), edges[1:].ravel()])
