"""Streams of tests as they really arrive: roughly sorted, censored or rounded."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from soric.audit.definition import Sample, scenario
from soric.audit.scenes.pvalues import permutation_shares
from soric.audit.scenes.streams import stream
from soric.core.arrays import Bools, Floats
from soric.core.checks import check_count


def _in_one_batch(rule: Callable[..., Any], sample: Sample, alpha: float, _: Generator) -> Any:
    return rule(alpha=alpha).test_many(*sample.args)


def _z_scores(
    rng: Generator, m: int, signals: float, null_shift: float = 0
) -> tuple[Floats, Bools]:
    real = rng.random(check_count(m, "m", most=10**7)) < signals
    return rng.standard_normal(m) + np.where(real, 3, null_shift), real


@scenario(apply=_in_one_batch)
def roughly_sorted_stream(
    rng: Generator, *, m: int = 300, signals: float = 0.05, noise: float = 1, moved: int = 0
) -> Sample:
    """One-sided tests sorted by z-score plus `noise`; or with only the best `moved` in front."""
    z, real = _z_scores(rng, m, signals)
    order = np.argsort(-z + noise * rng.standard_normal(m))
    if check_count(moved, "moved", least=0):
        order[moved:].sort()
    return Sample((ndtr(-z)[order],), real[order])


@scenario(apply=_in_one_batch)
def censored_stream(
    rng: Generator,
    *,
    m: int = 300,
    signals: float = 0,
    steps: Sequence[float] = (0.1, 1),
    exact: int = 0,
    decimals: int = 15,
) -> Sample:
    """P-values that are exact up to the first of `steps`, and beyond it rounded up to the next.

    Every `exact`-th test is reported as it is, or above 0.5 to some `decimals`.
    """
    z, real = _z_scores(rng, m, signals)
    p = ndtr(-z)
    shown = np.where(p > steps[0], np.take(steps, np.searchsorted(steps, p)), p)
    if check_count(exact, "exact", least=0):
        shown[::exact] = np.where(p > 0.5, p.round(check_count(decimals, "decimals")), p)[::exact]
    return Sample((shown,), real)


@scenario(apply=_in_one_batch)
def rounded_stream(
    rng: Generator, *, m: int = 500, signals: float = 0.2, null_shift: float = -2, decimals: int = 2
) -> Sample:
    """Conservative one-sided nulls, with the p-values above 0.5 rounded."""
    z, real = _z_scores(rng, m, signals, null_shift)
    p = ndtr(-z)
    return Sample((np.where(p > 0.5, p.round(decimals), p),), real)


@scenario(apply=_in_one_batch)
def all_or_nothing_stream(rng: Generator, *, m: int = 2, chance: float = 0.28) -> Sample:
    """Null e-values that are 1 / `chance` with that chance and otherwise 0."""
    e = (rng.random(check_count(m, "m", most=10**7)) < chance) / chance
    return Sample((e,), np.zeros(m, dtype=bool))


def _score_every_time(result: Any, real: Bools) -> tuple[float, float]:
    # Some set's bound is too high at some time just when the set of all nulls gets a positive one.
    power = result.at_least() / real.sum() if real.any() else np.nan
    return float(result.at_least(~real) > 0), power


@scenario(score=_score_every_time)
def counted_stream(
    rng: Generator, *, m: int = 200, signals: float = 0.2, shift: float = 3, rho: float = 0
) -> Sample:
    """Likelihood ratios in a stream, from which every set is picked at every time."""
    drawn = stream.draw(rng, m=m, signals=signals, shift=shift, rho=rho, evalues=True)
    return Sample(drawn.args[:1], drawn.truth)


@scenario(apply=_in_one_batch)
def stream_of_shares(rng: Generator, *, m: int = 50, draws: int = 1000) -> Sample:
    """A batch of null tests, each given as the share k / `draws` of permutations."""
    drawn: Sample = permutation_shares.draw(rng, m=m, draws=draws)
    return drawn
