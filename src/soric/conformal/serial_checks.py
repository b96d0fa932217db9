"""How the ranks of calibration scores move along their rows.

Everything is read from one cosine transform (Müller and Watson 2008). Its first term is a trend,
the first few are a wandering level, and exchangeable rows spread their variance evenly over all.
"""

import math
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from soric.conformal import deviances
from soric.conformal.serial_signs import Evidence, evidence
from soric.core.arrays import Array, Floats, Ints
from soric.core.ranking import mid_ranks

Sides: TypeAlias = tuple[Floats, Floats]  # Responses and their predictions.

_MOST_ROWS, _RUN = 4096, 12  # The rows that are read, and how many of them lie together.
LAST = slice(-_MOST_ROWS, None)
_SMALLEST_GROUP = 5
_SLOW = 8  # The terms that make up a wandering level.


class Course(NamedTuple):
    """What rows in some order show.

    Attributes:
        evidence: That they are in an order at all.
        errors: The z-score that the largest sizes, or the signed errors, vary slowly.
        rise: How far the sizes move from the first row to the last, in standard deviations of
            their rank scores. That is about the log hazard ratio.
        lean: How far the signed errors move, either way; without sides, the scores.
        noise: The standard error of the rise, as the faster terms suggest.
        wandering: The share of the errors' variance in a wandering level, beyond chance.
        n: The number of rows.
    """

    evidence: Evidence
    errors: float
    rise: float
    lean: float
    noise: float
    wandering: float
    n: int


@lru_cache(8)
def sampled(n: int) -> Ints | slice:
    """The rows to read out of `n`: all, or a short run from each of many equal stretches.

    The runs are placed irregularly, so that no cycle passes for a slow change. They start at
    multiples of their length, which keeps most short series in a stack whole.
    """
    if n <= _MOST_ROWS:
        return slice(None)
    edges = np.linspace(0, n // _RUN, _MOST_ROWS // _RUN + 1).astype(np.int64)
    starts = n % _RUN + _RUN * np.random.default_rng(0).integers(edges[:-1], edges[1:])
    return (starts[:, None] + np.arange(_RUN)).ravel()


@lru_cache(8)
def _frequencies(n: int) -> tuple[Array, Ints]:
    """The phases that turn a Fourier transform into a cosine one, and the sizes of the bands."""
    phases = math.sqrt(2 / n) * np.exp(-0.5j * np.pi / n * np.arange(1, n // 2 + 1))
    return phases, n >> np.arange(1, n.bit_length())


def _cosines(scores: Floats) -> tuple[Floats, Floats]:
    """For each row of `scores`: its slower cosine terms, and the deviance of their excess variance.

    The rows are centred and of unit length. The deviance is the largest over the slowest half of
    the terms, the slowest quarter and so on, as in Fan's (1996) adaptive Neyman test. A few
    outlying scores fill a wide band by chance, so those are left out for scores with long tails.
    """
    n = scores.shape[1]
    phases, bands = _frequencies(n)
    # Makhoul's (1980) order, which spares loading SciPy's transform.
    folded = np.concatenate([scores[:, ::2], scores[:, 1::2][:, ::-1]], axis=1)
    terms = (np.fft.rfft(folded)[:, 1:] * phases).real
    shares = np.cumsum(terms * terms, axis=1)[:, bands - 1]
    squares = scores * scores
    short_tailed = bands * (squares * squares).sum(axis=1, keepdims=True) <= 1
    return terms, (deviances.of_shares(shares, bands / (n - 1), n - 1) * short_tailed).max(axis=1)


def _standard(scores: Floats) -> Floats:
    """Each row of `scores`, centred and of unit length; 0 where it is constant."""
    scores = scores - scores.sum(axis=1, keepdims=True) / scores.shape[1]
    return np.asarray(scores / np.sqrt((scores * scores).sum(axis=1, keepdims=True) + 1e-20))


def _ranks(values: Floats, groups: Ints | None) -> Floats:
    """The mid-ranks of `values`, between 0 and 1, within each of the `groups`."""
    ranks = mid_ranks(values)
    if groups is None:
        return ranks
    sizes = np.bincount(groups)
    before = np.cumsum(sizes) - sizes
    return np.asarray((len(ranks) * mid_ranks(groups + ranks) - before[groups]) / sizes[groups])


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
    if chances is not None:
        given.append(chances)
    ranks = [_ranks(each, groups) for each in given]
    # A growing spread shows most in the largest errors, hence Savage's (1956) scores.
    scored = _standard(np.array([-np.log(1 + 0.5 / n - ranks[0]), *ranks]))
    errors = [0, 1 if sides is None else 2]  # Savage scores, and the signed errors or the scores.
    terms, slow = _cosines(scored)
    growth = -float(terms[0, 0])
    # What short runs or groups put into each slow term shows in the next ones too.
    power = terms[errors] ** 2
    faster = power[:, _SLOW : 3 * _SLOW]
    noise = faster.sum(axis=1) / max(faster.shape[1], 1)
    wandering = power[:, :_SLOW].sum(axis=1) - 2 * _SLOW * noise
    return Course(
        evidence=evidence(scored, slow.tolist(), growth, sides is not None),
        errors=math.sqrt(slow[0] if sides is None else slow[errors].max()),
        rise=math.sqrt(12) * growth,
        lean=math.sqrt(12) * abs(float(terms[errors[1], 0])),
        noise=math.sqrt(12 * noise[0]),
        wandering=float(wandering.max()) - (_SLOW + 1) / n,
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
