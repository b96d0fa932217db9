"""How the ranks of calibration scores move along their rows.

Everything is read from one cosine transform (Müller and Watson 2008). Its first term is a trend,
the first few are a wandering level, and exchangeable rows spread their variance evenly over all.
"""

import math
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from soric.conformal.typed import is_measured, is_sorted_sample
from soric.core.arrays import Array, Floats, Ints
from soric.core.ranking import mid_ranks

Sides: TypeAlias = tuple[Floats, Floats]  # Responses and their predictions.

_MOST_ROWS, _RUN = 4096, 8  # The rows that are read, and how many of them lie together.
LAST = slice(-_MOST_ROWS, None)
_FEWEST_ROWS, _FEWEST_DATED, _SMALLEST_GROUP = 12, 9, 5
# z-scores. Exchangeable rows pass one of the first two in about 1 call in 100, and the last hardly
# ever, since it ends the call.
_ORDERED, _GROWING, _SURE = 3.3, 2.6, 4.5
# A trend in the signed errors adds to the misses about half as much as one in their sizes.
_SIGNED = 0.5
# A classifier's scores vary most with how hard each row is, which hides part of their trend.
_DILUTED = 1.5
_STEEP = 1.35  # The trend of a spread that about triples.
_SLOW, _WANDERING = 8, 0.3  # The terms that make up a wandering level, and their share of variance.
_REPEATS = 0.25  # The share of responses equal to the one before, in sorted or grouped rows.
_ROUNDING = 1e-14  # Errors that differ by this share of the responses are the same.


class Course(NamedTuple):
    """What rows in some order show.

    Attributes:
        trend: How far the errors move from the first row to the last, in standard deviations of
            their rank scores. For their sizes, that is about the log hazard ratio.
        dependent: Whether the errors themselves are surely not exchangeable.
        drifts: Whether they grow too fast, or wander too far, for any fixed threshold.
    """

    trend: float
    dependent: bool
    drifts: bool


@lru_cache(8)
def sampled(n: int) -> Ints:
    """The rows to read out of `n`: all, or a short run from each of many equal stretches.

    The runs are placed irregularly, so that no cycle passes for a slow change.
    """
    if n <= _MOST_ROWS:
        return np.arange(n)
    edges = np.linspace(0, n, _MOST_ROWS // _RUN + 1).astype(np.int64)
    starts = np.random.default_rng(0).integers(edges[:-1], edges[1:] - _RUN + 1)
    return (starts[:, None] + np.arange(_RUN)).ravel()


@lru_cache(8)
def _frequencies(n: int) -> tuple[Array, Ints]:
    """The phases that turn a Fourier transform into a cosine one, and the sizes of the bands."""
    phases = math.sqrt(2 / n) * np.exp(-0.5j * np.pi / n * np.arange(1, n // 2 + 1))
    return phases, n >> np.arange(1, n.bit_length())


def _cosines(scores: Floats) -> tuple[Floats, Floats]:
    """For each row of `scores`: its slower cosine terms, and a z-score of their excess variance.

    The z-score is the largest over the slowest half of the terms, the slowest quarter and so on,
    as in Fan's (1996) adaptive Neyman test. A few outlying scores fill a wide band by chance, so
    those are left out for scores with long tails.
    """
    n = scores.shape[1]
    phases, bands = _frequencies(n)
    scores = scores - scores.sum(axis=1, keepdims=True) / n
    squares = scores * scores
    total = squares.sum(axis=1, keepdims=True) + 1e-100
    # Makhoul's (1980) order, which spares loading SciPy's transform.
    folded = np.concatenate([scores[:, ::2], scores[:, 1::2][:, ::-1]], axis=1)
    terms = (np.fft.rfft(folded)[:, 1:] * phases).real / np.sqrt(total)
    even = bands / (n - 1)
    shares = np.minimum(np.maximum(np.cumsum(terms * terms, axis=1)[:, bands - 1], even), 0.999)
    deviance = even * np.log(even / shares) + (1 - even) * np.log((1 - even) / (1 - shares))
    deviance *= bands * (squares * squares).sum(axis=1, keepdims=True) <= total * total
    return terms, np.sqrt((n - 1) * np.abs(deviance.max(axis=1)))


def _ranks(values: Floats, groups: Ints | None) -> Floats:
    """The mid-ranks of `values`, between 0 and 1, within each of the `groups`."""
    ranks = mid_ranks(values)
    if groups is None:
        return ranks
    sizes = np.bincount(groups)
    before = np.cumsum(sizes) - sizes
    return np.asarray((len(ranks) * mid_ranks(groups + ranks) - before[groups]) / sizes[groups])


def course(
    scores: Floats,
    sides: Sides | None = None,
    *,
    rows: Ints | None = None,
    groups: Ints | None = None,
    chances: Floats | None = None,
    dated: bool = False,
    sparse: bool = False,
) -> Course | None:
    """The course of `scores` along `rows`; None if nothing says that those are in any order.

    `sides` give the errors their signs. They, a classifier's `chances` of one class, and dates can
    show an order while the errors' trend is too faint to be told from chance. Rows are compared
    within their `groups`. `sparse` allows for ties among most scores.
    """
    rows = np.arange(len(scores)) if rows is None else rows
    # Gaps would make a formula's steps look noisy, so its signs are sought in adjacent rows.
    last, rows = rows[LAST], rows[sampled(len(rows))]
    given = [scores[rows]]
    if (n := len(given[0])) < (_FEWEST_DATED if dated else _FEWEST_ROWS):
        return None
    if sides is not None:
        y, predictions = sides[0][rows], sides[1][rows]
        given += [y / 2 - predictions / 2, y, predictions]  # Halves cannot overflow.
        if np.ptp(given[1] / 2) < _ROUNDING * np.abs(y).max():
            return None
    errors = min(len(given), 2)  # Their sizes, then their signed values.
    if chances is not None:
        given.append(chances[rows])
    ranks = np.array([_ranks(each, None if groups is None else groups[rows]) for each in given])
    # A growing spread shows most in the largest errors, hence Savage's (1956) scores.
    ranks[0] = -np.log(1 + 0.5 / n - ranks[0])
    terms, z = _cosines(ranks)
    growth = -float(terms[0, 0])
    # A classifier's scores are made of its chances, so an order in those is one in the errors.
    own = z[:errors] if chances is None else z
    dependent = bool(max(own.max(), growth * math.sqrt(n)) > _ORDERED)
    ordered = z.max() > _ORDERED or growth * math.sqrt(n) > _GROWING
    if not (dated or ordered):
        return None
    forecasts = None if sides is None else sides[1]
    if not (dated or is_measured(scores, forecasts, last, groups, sparse)):
        return None
    trend = max([growth, *_SIGNED * np.abs(terms[1:errors, 0])])
    # What short runs or groups put into each slow term shows in the next ones too.
    power = terms[:errors] ** 2
    faster = power[:, _SLOW : 3 * _SLOW]
    noise = faster.sum(axis=1) / max(faster.shape[1], 1)
    steep = trend > max(_STEEP / math.sqrt(12), _SURE * math.sqrt(noise[0]))
    slow = power[:, :_SLOW].sum(axis=1) - 2 * _SLOW * noise
    drifts = own.max() > _SURE and (steep or slow.max() > _WANDERING + (_SLOW + 1) / n)
    if drifts and sides is not None:
        # Sorted or grouped rows move the errors without any drift.
        unsorted = dated or (
            is_measured(sides[0], forecasts, last, groups) and not is_sorted_sample(sides[1][last])
        )
        drifts = unsorted and np.mean(y[1:] == y[:-1]) < _REPEATS
    trend = trend if chances is None else _DILUTED * trend
    return Course(math.sqrt(12) * float(trend), dependent, bool(drifts))


def _blocks(codes: Ints) -> Ints | None:
    """Where each code after the first begins, if the rows are sorted by their `codes`."""
    starts = np.flatnonzero(codes[1:] != codes[:-1]) + 1
    return starts if len(starts) < np.count_nonzero(np.bincount(codes)) else None


def within_classes(scores: Floats, classes: Ints) -> Floats:
    """`scores`, ranked within each class if the rows are sorted by class, which is no drift."""
    if (starts := _blocks(classes)) is None:
        return scores
    return np.concatenate([mid_ranks(each) for each in np.split(scores, starts)])


def side_by_side(groups: Ints, least: int = _SMALLEST_GROUP) -> Ints:
    """The rows of groups with at `least` so many. Groups given one after another are merged."""
    rows = np.flatnonzero(np.bincount(groups)[groups] >= least)
    if len(rows) and _blocks(groups[rows]) is not None:
        rows = rows[np.argsort(_ranks(rows.astype(float), groups[rows]), kind="stable")]
    return rows
