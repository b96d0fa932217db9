"""Runs of related items, such as questions on one passage, that no cluster label marks.

A few long runs can double a variance and hardly show, so no test decides whether there are any.
Whittle's likelihood weighs independent items against runs of each length and strength, and the
variance is the average, by those weights, of what each would read from the cosine waves. The
constants were set by simulation, so that runs of up to a twelfth of the rows, at their worst length
and strength, give a level of 0.05. Runs that did not show make up more of the error at lower
levels, so p-values below that one follow a heavier tail where runs are in doubt.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr, ndtri, stdtr, stdtrit

from soric.core.arrays import Bools, Data, Floats, Ints
from soric.core.guarantee import Guarantee
from soric.core.statements import Note, option
from soric.core.waves import cosine_waves, t_margin
from soric.llm.entries import INDEPENDENT_ITEMS, RELATED_NEIGHBOURS

_FEWEST_ROWS, _BANDS = 20, 28
_FEWEST_RUNS, _LONGEST_RUN = 12, 40
_FEWEST_PLAIN, _PLAIN_EXCESS = 7, 4  # Fewer runs count too, if they add so many plain variances.
# Where so many rows have a log Bayes factor this low, the rest of a long task is not read.
_FIRST_ROWS, _UNLIKELY, _RULED_OUT = 2**12, -1.5, -30.0
_TOPICS, _TOPIC_ODDS = (200, 400, 1000), 0.1  # The claim is made in their shares.
# The prior chance that runs sway one of many columns and not all; among two it is half of that.
_ONE_COLUMN, _FEW_COLUMNS = 0.56, 2
_MOST_COLUMNS = 32  # That are compared with each other.
_MOST_BORROWED = 20  # Degrees of freedom from other columns, which may differ in their runs.
# The shares of tasks that may have runs, and their prior chances. One task has odds of 3 to 1.
_SHARES, _SHARE_CHANCES = np.array([0.55, 0.995]), np.array([0.55, 0.45])
_IGNORED, _CLEAR = 1.7, 32  # Odds of runs: up to the first they count for nothing.
# Given runs, the prior alone makes a task's inflation about the first, and shrinks what the data
# add by about the second.
_READ_WITHOUT, _SHRUNK = 1.17, 2
_LEVEL = 0.05  # That the variance is set for.
_DOUBT, _TAIL = (0.5, 8), 3.5  # The odds at which the tail sets in and is half gone; its weight.
_MOST_HIDDEN = 1.5  # The far tail divides z by no more, so that plain leads keep tiny p-values.


class Runs(NamedTuple):
    """How to read the variance of a total along rows that may come in runs.

    Attributes:
        weights: One for each cosine wave's square.
        df: The degrees of freedom of their sum.
        inflation: That sum over the plain variance, in the series that showed the runs.
        clear: Whether there is little doubt of the runs.
        tail: One over the degrees of freedom of the far tail, for runs that did not show.
    """

    weights: Floats
    df: float
    inflation: float
    clear: bool
    tail: float

    def waves(self, series: Floats) -> Floats:
        """Terms whose squares add up to the variance of each column's total."""
        return cosine_waves(series).T * np.sqrt(self.weights)


class _Spectra(NamedTuple):
    """The candidates for the rows' spectrum, over bands of waves. Those with no runs come first.

    Attributes:
        sizes: The waves in each band.
        inverse: One over each spectrum.
        log_prior: With the part of the likelihood that needs no data in `log_scale`.
        log_scale: That part.
        weights: The weights on squared waves that give each one's variance of a row.
        inverse_df: One over their degrees of freedom.
        plain: How many have no runs.
    """

    sizes: Ints
    inverse: Floats
    log_prior: Floats
    log_scale: Floats
    weights: Floats
    inverse_df: Floats
    plain: int


@lru_cache(maxsize=64)
def _spectra(n: int) -> _Spectra:
    """Independent noise, plus runs of random lengths, plus topics."""
    edges = np.unique(np.geomspace(1, n, _BANDS).round().astype(np.intp))
    sizes, sine = np.diff(edges), np.sin(np.pi * (edges[1:] + edges[:-1] - 1) / (4 * n)) ** 2
    longest, longer = (min(_LONGEST_RUN, n / count) for count in (_FEWEST_RUNS, _FEWEST_PLAIN))
    lengths, excesses = np.geomspace(2.5, max(longest, 2.5), 5), 2.0 ** np.arange(-1, 9)
    runs = [(1, 0), *((a, b) for a in lengths for b in excesses if b <= 8 * a)]
    runs += [(longer, b) for b in excesses if _PLAIN_EXCESS <= b <= 8 * longer]
    topics = [(1, 0), *((a, b) for a in _TOPICS for b in (3, 12, 48, 192) if 3 * a <= n)]
    (length, excess), (stretch, height) = np.array(runs).T[..., None], np.array(topics).T[..., None]
    shape = 1 / (1 + (length**2 - 1) * sine)
    own = (1 + excess * shape)[:, None]
    spectra = own + height / (1 + stretch**2 * sine / 6) ** 2
    weights = (shape[:, None] * own / spectra) ** 2
    inverse_df = weights**2 @ sizes / (weights @ sizes) ** 2
    weights *= ((1 + excess) * t_margin(1 / inverse_df) / (weights * spectra @ sizes))[..., None]
    favour = length[1:] ** 2 / excess[1:]  # Long, faint runs are the hardest to rule out.
    faint = 1 / height[1:].clip(12) ** 2  # Else strong runs would pass for topics.
    priors = np.outer(
        np.append(1, favour / favour.sum()), np.append(1, _TOPIC_ODDS * faint / faint.sum())
    )
    spectra, weights = spectra.reshape(-1, len(sizes)), weights.reshape(-1, len(sizes))
    logs = np.log(priors).ravel(), -np.log(spectra) @ sizes / 2
    return _Spectra(sizes, 1 / spectra, *logs, weights, inverse_df.ravel(), len(topics))


def _sorted(scores: Floats) -> bool:
    """Whether the rows were sorted by a score, or typed or tiled from a few patterns.

    Neighbours are then alike, whether or not the items are independent.
    """
    columns = np.ascontiguousarray(scores.T)
    steps = np.diff(np.vstack([columns, columns.mean(axis=0), columns[0] - columns[-1]]))
    if ((steps > 0).any(axis=1) != (steps < 0).any(axis=1)).any():
        return True
    changes = np.append(True, steps.any(axis=0))
    if 2 * np.count_nonzero(changes) > len(scores):  # Among many models, every row is new.
        return False
    starts = scores[changes]
    return bool(np.isin(starts, (0, 1)).all()) and len(np.unique(starts, axis=0)) == len(starts)


class _Evidence(NamedTuple):
    """The log Bayes factor for runs, and what to use if there are any. `weights` go by band."""

    log_factor: float = -math.inf
    weights: Floats = np.zeros(0)
    inverse_df: float = 0.0
    inflation: float = 1.0


def _evidence(series: Floats) -> _Evidence:
    n = len(series)
    if n < _FEWEST_ROWS:
        return _Evidence()
    if n > 2 * _FIRST_ROWS and _evidence(series[:_FIRST_ROWS]).log_factor < _UNLIKELY:
        return _Evidence(_RULED_OUT)
    spectra, waves = _spectra(n), cosine_waves(series)
    power = np.add.reduceat(waves**2, spectra.sizes.cumsum() - spectra.sizes)
    totals = power.sum(axis=0)
    varied = np.flatnonzero(totals > 1e-20 * np.einsum("ij,ij->", series, series))
    if not len(varied):
        return _Evidence()
    power, some = power[:, varied] / totals[varied], varied[:_MOST_COLUMNS]
    unit = waves[:, some] / np.sqrt(totals[some])
    width = len(some) ** 2 / np.square(unit.T @ unit).sum()  # Columns that go together count less.
    misfit, runs = spectra.inverse @ power, slice(spectra.plain, None)
    together = width * (spectra.log_scale - (n - 1) / 2 * np.log(misfit.mean(axis=1)))
    alone = spectra.log_scale[:, None] - (n - 1) / 2 * np.log(misfit)
    top = alone.max(axis=1)
    top += np.log(np.exp(alone - top[:, None]).mean(axis=1))
    one = _ONE_COLUMN * width / (width + _FEW_COLUMNS)
    logs = np.array([together, top]) + np.log([[1 - one], [one]])
    logs += spectra.log_prior
    without, highest = np.logaddexp.reduce(logs[:, : spectra.plain], None), logs[:, runs].max()
    chances = np.exp(logs[:, runs] - highest)
    log_factor, chances = highest + math.log(chances.sum()) - without, chances / chances.sum()
    # Runs that sway all columns are partly read from the others, which adds degrees of freedom.
    weights, inverse_df = spectra.weights[runs], spectra.inverse_df[runs]
    gain = np.minimum(width - 1, _MOST_BORROWED * inverse_df)
    own = chances[0] / (1 + gain) + chances[1]
    ratios = weights @ power.mean(axis=1)
    borrowed, inflation = (chances.sum(axis=0) - own) @ ratios, chances.sum(axis=0) @ ratios
    return _Evidence(log_factor, own @ weights + borrowed, own @ inverse_df, (n - 1) * inflation)


def _odds(log_factors: Floats) -> Floats:
    """Each task's odds of runs. The more tasks seem to have them, the likelier in each."""
    with_runs, without = log_factors[:, None] + np.log(_SHARES), np.log1p(-_SHARES)
    logs = np.logaddexp(with_runs, without)[np.isfinite(log_factors)].sum(axis=0)
    shares, odds = _SHARE_CHANCES * np.exp(logs - logs.max()), (with_runs - without).clip(-50, 50)
    return expit(odds) @ shares / (expit(-odds) @ shares)  # type: ignore[no-any-return]


def _faint_inflations(evidence: Sequence[_Evidence], doubtful: Bools) -> Floats:
    """For each task, the inflation by runs too faint to show in one, read from all in doubt."""
    pool = [each for each, doubt in zip(evidence, doubtful, strict=True) if doubt]
    if len(pool) < 2:
        return np.ones(len(evidence))
    mean = np.mean([each.inflation / t_margin(1 / each.inverse_df) for each in pool])
    excess = _SHRUNK * max(mean - _READ_WITHOUT, 0) * (1 - 1 / len(pool))
    return np.where(doubtful, 1 + excess, 1)


def find_runs(series: Sequence[Floats], scores: Sequence[Floats]) -> list[Runs | None]:
    """The allowance for runs in each task's `series`, made from its `scores`; None for none."""
    evidence = [_evidence(each) for each in series]
    log_factors = np.array([each.log_factor for each in evidence])
    odds = _odds(log_factors)
    # Sorted rows matter only where they would be taken for runs.
    if ordered := [i for i in np.flatnonzero(odds > _IGNORED).tolist() if _sorted(scores[i])]:
        log_factors[ordered] = -np.inf
        odds = _odds(log_factors)
    shares = 1 - (_IGNORED / odds.clip(_IGNORED)) ** 3
    floors = _faint_inflations(evidence, (log_factors > _RULED_OUT) & (odds <= _CLEAR))
    doubts = (1 - _DOUBT[0] / odds.clip(_DOUBT[0])) / (1 + odds / _DOUBT[1])
    found: list[Runs | None] = [None] * len(series)
    for task in np.flatnonzero((doubts > 0) | (floors > 1)).tolist():
        n, own, share = len(series[task]), evidence[task], shares[task]
        rest = (1 - share) * floors[task]
        weights = (rest / (n - 1) + share * own.weights).repeat(_spectra(n).sizes)
        df = 1 / ((1 - share) / (n - 1) + share * own.inverse_df)
        inflation = rest + share * own.inflation
        tail = _TAIL * doubts[task] * own.inverse_df
        found[task] = Runs(n * weights, df, inflation, bool(odds[task] > _CLEAR), tail)
    return found


def _far_tail(tail: float | Floats, tests: int) -> tuple[Floats, Floats]:
    """Its degrees of freedom, and the scale at which it meets the normal at each test's level."""
    df, half = 1 / np.maximum(tail, 1e-9), _LEVEL / tests / 2
    return df, stdtrit(df, half) / ndtri(half)


def stricter(level: float | Floats, tail: float | Floats, tests: int = 1) -> Floats:
    """The level to ask of Student's t for a true `level`, in one of so many `tests`."""
    if not np.any(tail):
        return np.asarray(level)
    df, scale = _far_tail(tail, tests)
    z = np.fmax(stdtrit(df, level / 2) / scale, ndtri(level / 2) * _MOST_HIDDEN)
    return np.where(tail > 0, np.clip(2 * ndtr(z), 1e-100, level), level)


def true_level(level: float | Floats, tail: float | Floats, tests: int = 1) -> Floats:
    """The inverse of `stricter`, which turns Student's p-value into one that holds."""
    if not np.any(tail):
        return np.asarray(level)
    df, scale = _far_tail(tail, tests)
    z = ndtri(level / 2)
    heavy = 2 * np.minimum(stdtr(df, z * scale), ndtr(z / _MOST_HIDDEN))
    return np.where(tail > 0, np.maximum(level, heavy), level)


def read_cluster(cluster: Data) -> tuple[Data, bool]:
    """What marks clusters, if anything, and whether "none" said that the items are independent."""
    independent = isinstance(cluster, str) and cluster == "none"
    return None if independent else cluster, independent


def for_these_subjects(guarantee: Guarantee) -> Guarantee:
    """The guarantee, with its condition if long runs count as the benchmark's own subjects."""
    if not guarantee.assumes(RELATED_NEIGHBOURS):
        return guarantee
    return replace(guarantee, condition="new items have the same mix of subjects")


def in_runs(guarantee: Guarantee) -> Guarantee:
    """A guarantee for independent items, restated for items that may come in runs."""
    return for_these_subjects(guarantee.replacing(INDEPENDENT_ITEMS, RELATED_NEIGHBOURS))


def runs_note(items: str = "items") -> Note:
    """What was done about such runs, and how to do better."""
    return Note(
        "runs",
        f"Neighbouring {items} look alike, or are too few to rule that out, so the errors allow "
        f"for runs of related ones. Name what they share with {option('cluster')}, or give "
        f"{option('cluster', 'none')} if they are independent.",
    )
