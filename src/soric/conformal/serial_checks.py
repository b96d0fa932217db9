"""How the ranks of calibration scores move along their rows.

Everything is read from one cosine transform (Müller and Watson 2008). Its first term is a trend,
the first few are a wandering level, and exchangeable rows spread their variance evenly over all.
"""

import math
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from soric.core.arrays import Array, Floats, Ints
from soric.core.ranking import mid_ranks

Sides: TypeAlias = tuple[Floats, Floats]  # Responses and their predictions.

_MOST_ROWS, _RUN = 4096, 8  # The rows that are read, and how many of them lie together.
LAST = slice(-_MOST_ROWS, None)
_SMALLEST_GROUP = 5
_SEASONS = (4, 7, 12)  # Quarters, days and months.
_UNTIED = 0.98  # The variance of ranks, over that without ties.
_SLOW = 8  # The terms that make up a wandering level.


class Course(NamedTuple):
    """What rows in some order show. The first four are z-scores, small for exchangeable rows.

    Attributes:
        errors: That the errors, their sizes, or the chances that those are made of vary slowly.
        others: That the responses or predictions do.
        growth: That the sizes grow.
        echo: That the sizes repeat with the calendar, or predictions follow the last response.
        rise: How far the sizes move from the first row to the last, in standard deviations of
            their rank scores. That is about the log hazard ratio.
        lean: How far the signed errors move, either way.
        noise: The standard error of the rise, as the faster terms suggest.
        wandering: The share of the errors' variance in a wandering level, beyond chance.
        n: The number of rows.
    """

    errors: float
    others: float
    growth: float
    echo: float
    rise: float
    lean: float
    noise: float
    wandering: float
    n: int


@lru_cache(8)
def sampled(n: int) -> Ints | slice:
    """The rows to read out of `n`: all, or a short run from each of many equal stretches.

    The runs are placed irregularly, so that no cycle passes for a slow change.
    """
    if n <= _MOST_ROWS:
        return slice(None)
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


def _related(first: Floats, second: Floats) -> float:
    """The z-score of the correlation of centred values, from its likelihood ratio."""
    r = float(first @ second) / math.sqrt((first @ first) * (second @ second) + 1e-100)
    return math.copysign(math.sqrt((3 - len(first)) * math.log1p(-min(r * r, 0.999))), r)


def _echo(ranks: Floats, sided: bool) -> float:
    """The z-score that sizes repeat with a season, or that predictions follow the last response."""
    sizes, n = ranks[0], ranks.shape[1]
    # Among many ties, a few rows that happen to lie a season apart would pass for a cycle.
    seasons = _SEASONS if 12 * (sizes @ sizes) > _UNTIED * n else ()
    found = [_related(sizes[:-lag], sizes[lag:]) for lag in seasons if 2 * lag <= n]
    return max([abs(_related(ranks[2, :-1], ranks[3, 1:])) if sided else 0.0, *found])


def signed_errors(sides: Sides) -> Floats:
    """The responses less their predictions; infinite where that overflows."""
    with np.errstate(over="ignore"):
        return sides[0] - sides[1]


def course(
    scores: Floats, sides: Sides | None, chances: Floats | None, groups: Ints | None
) -> Course:
    """The course of `scores`, compared within their `groups`.

    `sides` give the errors their signs. They, or a classifier's `chances` of one class, can show an
    order while the errors' trend is too faint to be told from chance.
    """
    n, given = len(scores), [scores]
    if sides is not None:
        given += [signed_errors(sides), *sides]
    errors = min(len(given), 2)  # Their sizes, then their signed values.
    if chances is not None:
        given.append(chances)
    ranks = np.array([_ranks(each, groups) for each in given])
    echo = _echo(ranks - 0.5, sides is not None)
    # A growing spread shows most in the largest errors, hence Savage's (1956) scores.
    ranks[0] = -np.log(1 + 0.5 / n - ranks[0])
    terms, z = _cosines(ranks)
    growth = -float(terms[0, 0])
    # What short runs or groups put into each slow term shows in the next ones too.
    power = terms[:errors] ** 2
    faster = power[:, _SLOW : 3 * _SLOW]
    noise = faster.sum(axis=1) / max(faster.shape[1], 1)
    slow = power[:, :_SLOW].sum(axis=1) - 2 * _SLOW * noise
    return Course(
        errors=float(z[:2].max()),
        others=float(z[2:].max(initial=0)),
        growth=growth * math.sqrt(n),
        echo=echo,
        rise=math.sqrt(12) * growth,
        lean=0.0 if sides is None else math.sqrt(12) * abs(float(terms[1, 0])),
        noise=math.sqrt(12 * noise[0]),
        wandering=float(slow.max()) - (_SLOW + 1) / n,
        n=n,
    )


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
