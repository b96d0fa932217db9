"""Tests with covariates, from a known mixture, or with a known correlation matrix."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit, ndtr, ndtri, stdtr

from soric.audit.definition import Sample, scenario
from soric.audit.scenes.pvalues import ar1, block_noise, checked_size, within
from soric.core.arrays import Bools, Floats
from soric.core.checks import check_count, check_number

_MOST_CORRELATED = 2000


def _mixture(rng: Generator, m: int, signals: float, shift: float) -> tuple[Floats, Bools]:
    real = rng.random(checked_size(m)) < within(signals, "signals")
    return rng.standard_normal(m) + check_number(shift, "shift") * real, real


@scenario()
def two_groups(
    rng: Generator,
    *,
    m: int = 2000,
    signals: float = 0.08,
    shift: float = 3,
    mean: float = 0,
    sd: float = 1,
    as_p: bool = False,
) -> Sample:
    """Z-scores from a mixture whose null is N(mean, sd^2); with `as_p`, one-sided p-values."""
    scores, real = _mixture(rng, m, signals, shift)
    z = check_number(mean, "mean") + check_number(sd, "sd", positive=True) * scores
    return Sample((), real, {"p": ndtr(-z)}) if as_p else Sample((z,), real)


@scenario()
def oracle_lfdr(
    rng: Generator, *, m: int = 300, signals: float = 0.2, shift: float = 3, step: float = 0
) -> Sample:
    """The true local fdrs of a normal mixture, whose scores are rounded down to any `step`."""
    z, real = _mixture(rng, m, signals, shift)
    odds = signals * np.exp(np.minimum(shift * z - shift**2 / 2, 700))
    if check_number(step, "step"):
        low = np.floor(z / step) * step
        odds = signals * (ndtr(shift - low) - ndtr(shift - low - step))
        odds /= np.maximum(ndtr(-low) - ndtr(-low - step), 1e-300)
    return Sample(((1 - signals) / (1 - signals + odds),), real)


def _score_region(result: Any, rate: float) -> tuple[float, float]:
    return float(not result.lower[0] <= rate <= result.upper[0]), float(result.upper[0] < 0.5)


@scenario(score=_score_region, power_name="share of upper limits below 1/2")
def tail_region(
    rng: Generator,
    *,
    m: int = 1000,
    signals: float = 0.1,
    shift: float = 3,
    cut: float = 2.5,
    as_p: bool = False,
    block: int = 1,
    rho: float = 0,
) -> Sample:
    """A normal mixture, and the true share of nulls among its z-scores above `cut`."""
    z, real = _mixture(rng, m, signals, shift)
    if rho:
        z = block_noise(rng, m, block, rho) + shift * real
    nulls = (1 - signals) * ndtr(-check_number(cut, "cut"))
    rate = nulls / (nulls + signals * ndtr(shift - cut))
    if as_p:
        return Sample((ndtr(-z), float(ndtr(-cut))), rate)
    return Sample((z, (cut, math.inf)), rate, {"pi0": 1 - signals})


@scenario()
def with_covariate(
    rng: Generator,
    *,
    m: int = 1000,
    signals: float = 0.1,
    shift: float = 2.5,
    slope: float = 8,
    gain: float = 0,
    categories: int = 0,
    pile: float = 0,
    null_shift: float = 0,
) -> Sample:
    """Independent tests whose covariate predicts which are real (`slope`) or how strong (`gain`).

    A share `pile` of the nulls has p = 1, and a negative `null_shift` makes all conservative.
    """
    x = rng.random(checked_size(m))
    trend = expit(check_number(slope, "slope") * (x - 0.9))
    real = rng.random(m) < within(signals, "signals") * trend / trend.mean()
    effects = check_number(shift, "shift") + check_number(gain, "gain") * (2 * x - 1)
    means = np.where(real, effects, check_number(null_shift, "null_shift"))
    p = ndtr(-rng.standard_normal(m) - means)
    p[~real & (rng.random(m) < within(pile, "pile"))] = 1
    if check_count(categories, "categories", least=0, most=1000):
        return Sample((p, (x * categories).astype(int).astype(str)), real)
    return Sample((p, x), real)


@scenario()
def leaky_covariate(rng: Generator, *, m: int = 1000, rho: float = 0.9) -> Sample:
    """Null tests whose covariate is correlated with the statistic, as an effect estimate is."""
    z, noise = rng.standard_normal((2, checked_size(m)))
    covariate = within(rho, "rho") * z + math.sqrt(1 - rho**2) * noise
    return Sample((ndtr(-z), covariate), np.zeros(m, dtype=bool))


@scenario()
def known_correlation(
    rng: Generator,
    *,
    m: int = 12,
    signals: float = 0.25,
    shift: float = 3,
    rho: float = -0.8,
    df: int = 0,
) -> Sample:
    """Z statistics (t, given `df`) whose correlation is rho to the power of their distance."""
    places = np.arange(check_count(m, "m", most=_MOST_CORRELATED))
    drawn = ar1.draw(rng, m=m, signals=signals, shift=0, rho=rho)
    z = check_number(shift, "shift") * drawn.truth - ndtri(drawn.args[0])
    corr = float(rho) ** np.abs(places[:, None] - places)
    if not check_count(df, "df", least=0):
        return Sample((z, corr), drawn.truth)
    return Sample((z / math.sqrt(rng.chisquare(df) / df), corr), drawn.truth, {"df": df})


@scenario()
def covariate_by_block(
    rng: Generator,
    *,
    m: int = 5000,
    size: int = 100,
    rho: float = 0.6,
    signals: float = 0,
    shift: float = 3,
    two_sided: bool = False,
    tell: bool = False,
) -> Sample:
    """Tests correlated in blocks, which mostly set the covariate. `tell` passes the blocks."""
    noise, blocks = block_noise(rng, m, size, rho), np.arange(m) // size
    x = rng.random(blocks[-1] + 1)[blocks] + 0.02 * rng.standard_normal(m)
    trend = expit(8 * (x - 0.9))
    real = rng.random(m) < within(signals, "signals") * trend / trend.mean()
    z = noise + check_number(shift, "shift") * real
    p = 2 * ndtr(-np.abs(z)) if two_sided else ndtr(-z)
    return Sample((p, x), real, {"blocks": blocks} if tell else {})


@scenario()
def shared_noise(
    rng: Generator, *, m: int = 2000, signals: float = 0.1, shift: float = 3, rho: float = 0.3
) -> Sample:
    """Two-sided tests that all load on two hidden factors, as the genes of one experiment do."""
    x = rng.random(checked_size(m))
    real = rng.random(m) < within(signals, "signals") * 2 * x
    loadings = rng.standard_normal((m, 2)) * math.sqrt(within(rho, "rho") / (2 - 2 * rho))
    noise = loadings @ rng.standard_normal(2) + rng.standard_normal(m)
    z = noise / np.sqrt(1 + (loadings**2).sum(axis=1)) + check_number(shift, "shift") * real
    return Sample((2 * ndtr(-np.abs(z)), x), real)


@scenario()
def standard_error(
    rng: Generator,
    *,
    m: int = 5000,
    n: int = 3,
    signals: float = 0.1,
    shift: float = 2,
    spread: float = 0.3,
) -> Sample:
    """T tests of `n` against `n` whose covariate is their own estimated standard error.

    The true standard errors are log-normal with this `spread`, and effects have the size `shift`.
    """
    noise, real = _mixture(rng, m, signals, 0)
    df = 2 * check_count(n, "n", least=2) - 2
    sd = rng.lognormal(0, check_number(spread, "spread"), m)
    se = sd * np.sqrt(rng.chisquare(df, m) / df)
    t = (noise * sd + check_number(shift, "shift") * real) / se
    return Sample((2 * stdtr(df, -np.abs(t)), se), real)


@scenario()
def fold_change(rng: Generator, *, m: int = 2000, spread: float = 0.7) -> Sample:
    """Null two-sided tests whose covariate is the estimate, with log-normal standard errors."""
    z = rng.standard_normal(checked_size(m))
    estimates = z * rng.lognormal(0, check_number(spread, "spread", positive=True), m)
    return Sample((2 * ndtr(-np.abs(z)), estimates), np.zeros(m, dtype=bool))


@scenario()
def runs(
    rng: Generator,
    *,
    m: int = 1000,
    signals: float = 0.1,
    length: int = 20,
    shift: float = 2,
    rho: float = 0,
    block: int | None = None,
) -> Sample:
    """Ordered z-scores with effects in runs of one `length`, and AR(1) or `block` noise."""
    starts = rng.random(-(-checked_size(m) // checked_size(length))) < within(signals, "signals")
    real = np.repeat(starts, length)[:m]
    if block is None:
        noise = -ndtri(ar1.draw(rng, m=m, signals=0, rho=rho).args[0])
    else:
        shared = rng.standard_normal(m)[np.arange(m) // checked_size(block)]
        noise = np.sqrt(within(rho, "rho")) * shared + np.sqrt(1 - rho) * rng.standard_normal(m)
    return Sample((noise + check_number(shift, "shift") * real,), real)
