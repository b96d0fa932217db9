"""Allowing for correlated tests where many families show that they are not independent.

Shared noise spreads the families' mean normal scores, and narrows the scores inside each. Both
are read off the quiet families, whose p-values lean towards 1, since effects seldom reach those.
One family shows nothing: its shared noise is just an effect that its tests share.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from soric.core import combiners
from soric.core.arrays import Floats, Ints
from soric.core.tails import log_normal_sf, normal_score

_SAMPLE, _FEWEST_SAMPLED = 50_000, 200  # Tests, and families.
_STEPS = 12_500  # A table of scores is far quicker than the normal quantile function.
_SQUARE_MEAN, _SQUARE_SD = 0.9205, 1.1131  # Of a standard normal score squared, capped at 4.
_CUT = 0.1  # Effects in single tests widen the scores, but few lie above it.
# Two-sided tests hide most of their correlation from the quiet side, above all from its spread.
_PER_SPREAD, _PER_NARROWING = 12, 2
_FAINT, _THIN = 1.3, 0.75
_SHOULDER = ndtri([0.05, 0.2])
_TAILS = np.array([0.5, 0.1, 0.01, 0.001])
_PLAIN = 2.5  # In standard errors.
_NO_EFFECT, _DEVIATIONS = 0.2, 2.5


@cache
def _score_table(cut: float) -> Floats:
    """The normal score of each step of p among those above `cut`; 0 below it."""
    below = round(cut * _STEPS)
    scores = ndtri((np.arange(_STEPS - below) + 0.5) / (_STEPS - below))
    return np.concatenate([np.zeros(below), scores, scores[-1:]]).astype(np.float32)


class _Scores(NamedTuple):
    """Each family's standardised sum of normal scores, and their scatter inside the quiet ones."""

    sums: Floats
    squares: float
    df: int

    @classmethod
    def above(cls, cut: float, steps: list[Ints]) -> "_Scores":
        """From the p-values above `cut`, which are uniform there, given as steps of the table."""
        sums, squares, df = [], 0.0, 0
        for block in steps:
            scores, ones = _score_table(cut).take(block), np.ones(block.shape[1], np.float32)
            sizes = (scores != 0) @ ones if cut else np.full(len(block), ones.sum())
            sums.append((scores @ ones / np.sqrt(np.maximum(sizes, 1))).astype(np.float64))
            quiet = (sums[-1] > 0).astype(np.float64)
            squares += float(quiet @ (np.square(scores) @ ones - np.square(sums[-1])))
            df += int(quiet @ (sizes - 1))
        return cls(np.concatenate(sums), squares, df)

    @property
    def narrowing(self) -> float:
        """The variance missing inside families: their correlation, if the tests are one-sided."""
        return 1 - self.squares / self.df if self.df else 0.0

    @property
    def error(self) -> float:
        """The standard error of `narrowing`."""
        return math.sqrt(2 / max(self.df, 1))


def _lacks_shoulder(sums: Floats) -> bool:
    """Whether few families nearly reject. Deflated scores thin those, and shared noise does not."""
    seen, mirrored = (
        np.count_nonzero((side > _SHOULDER[0]) & (side < _SHOULDER[1])) for side in (sums, -sums)
    )
    # Uniform p-values give 0.3 per quiet one. Strong shared noise gives fewer, on both sides.
    expected = _THIN * min(0.3 * np.count_nonzero(sums > 0), mirrored)
    return bool(seen < expected - math.sqrt(expected))


def _conservative(blocks: list[Floats]) -> bool:
    """Whether single p-values crowd 1, as those of discrete tests or contrary effects do.

    Dependence leaves each of them uniform. Small ones, where effects lie, are left out.
    """
    parts = []
    for p in blocks:
        shares = np.array([(p > 1 - tail).mean(axis=1) for tail in _TAILS])
        parts.append(shares - np.outer(_TAILS / (1 - _NO_EFFECT), (p > _NO_EFFECT).mean(axis=1)))
    excess = np.hstack(parts)
    variance = np.minimum(excess.var(axis=1), _TAILS * (1 - _TAILS))
    return bool((excess.mean(axis=1) > _DEVIATIONS * np.sqrt(variance / excess.shape[1])).any())


def sample(blocks: list[Floats]) -> list[Floats]:
    """As many of these rows as the check needs."""
    tests, families = sum(each.size for each in blocks), sum(map(len, blocks))
    return [each[:: 1 + min(tests // _SAMPLE, families // _FEWEST_SAMPLED)] for each in blocks]


def correlation_allowance(blocks: list[Floats], evidence: float = 2.0) -> float:
    """The correlation to allow for among these p-values, a family to a row.

    It is 0 unless the two signs together reach `evidence` standard errors.
    """
    if not (blocks := [p for p in blocks if p.shape[1] > 1]):
        return 0.0
    steps: list[Ints] = [(p * _STEPS).astype(np.intp) for p in blocks]
    whole = _Scores.above(0, steps)
    quiet = whole.sums[whole.sums > 0]
    spread = float(np.minimum(quiet**2, 4).mean()) / _SQUARE_MEAN if len(quiet) > 1 else 0.0
    if spread <= 1:
        return 0.0
    both = whole, _Scores.above(_CUT, steps)
    wider = (spread - 1) * _SQUARE_MEAN / _SQUARE_SD * math.sqrt(len(quiet))
    narrower = max(each.narrowing / each.error for each in both)
    if narrower <= 0 or wider + narrower < evidence * math.sqrt(2):
        return 0.0
    deflated = _lacks_shoulder(whole.sums)
    if deflated and spread < _FAINT:
        return 0.0
    # Contrary effects crowd 1 too, but do not narrow a family, so plain narrowing outweighs them.
    if (deflated or narrower < _PLAIN) and _conservative(blocks):
        return 0.0
    by_spread = _PER_SPREAD * (spread - 1) * len(quiet) / whole.df
    return min(by_spread, _PER_NARROWING * max(each.narrowing + each.error / 2 for each in both))


def allowed_for(correlation: float, textbook: Floats, log_p: Floats) -> Floats:
    """The families' log p-values with their normal scores shrunk, but not beyond Simes' p-value."""
    simes = combiners.simes(log_p)[1]
    if (kept := 1 - (log_p.shape[1] - 1) * correlation) > 0:
        simes = np.minimum(simes, log_normal_sf(normal_score(textbook) * math.sqrt(kept)))
    return np.maximum(textbook, simes)
