"""Families of one-sided p-values. A share `signals` of the tests has its mean at `shift`."""

import math

import numpy as np
from numpy.random import Generator
from scipy.special import bdtrc, ndtr

from soric import fdr
from soric.audit.definition import Sample, scenario
from soric.core.arrays import Bools, Floats
from soric.core.checks import check_alpha, check_count, check_number
from soric.core.statements import InputError
from soric.core.steps import harmonic

_MOST_TESTS = 10**7


def checked_size(m: int) -> int:
    return check_count(m, "m", most=_MOST_TESTS)


def within(value: float, name: str, least: float = 0.0) -> float:
    if not least <= check_number(value, name) <= 1:
        raise InputError(name, f"{name} is {value!r}; it must lie between {least:g} and 1.")
    return value


def real_effects(rng: Generator, m: int, signals: float) -> Bools:
    """Which of `m` tests are real effects: a share `signals`, at random places."""
    return rng.permutation(checked_size(m)) < round(m * within(signals, "signals"))


def block_noise(rng: Generator, m: int, size: int, rho: float) -> Floats:
    """Standard normals with correlation `rho` inside consecutive blocks, and none between."""
    shared = rng.standard_normal(-(-checked_size(m) // checked_size(size)))[np.arange(m) // size]
    return math.sqrt(within(rho, "rho")) * shared + math.sqrt(1 - rho) * rng.standard_normal(m)


def _shifted(rng: Generator, noise: Floats, signals: float, shift: float) -> Sample:
    real = real_effects(rng, len(noise), signals)
    return Sample((ndtr(-noise - check_number(shift, "shift") * real),), real)


@scenario()
def independent(rng: Generator, *, m: int = 100, signals: float = 0.2, shift: float = 3) -> Sample:
    """Independent Gaussian tests."""
    return _shifted(rng, rng.standard_normal(checked_size(m)), signals, shift)


@scenario()
def equicorrelated(
    rng: Generator, *, m: int = 100, signals: float = 0.2, shift: float = 3, rho: float = 0.5
) -> Sample:
    """Gaussian tests with one positive correlation between every pair."""
    return _shifted(rng, block_noise(rng, m, m, rho), signals, shift)


@scenario()
def ar1(
    rng: Generator, *, m: int = 100, signals: float = 0.2, shift: float = 3, rho: float = 0.7
) -> Sample:
    """Gaussian tests whose correlation is rho to the power of their distance."""
    noise = rng.standard_normal(checked_size(m))
    noise[1:] *= math.sqrt(1 - within(rho, "rho", -1) ** 2)
    lag = 1
    while lag < m:  # The recursion x[i] += rho x[i - 1], unrolled by doubling.
        noise[lag:] += rho**lag * noise[:-lag]
        lag *= 2
    return _shifted(rng, noise, signals, shift)


@scenario()
def block(
    rng: Generator,
    *,
    m: int = 100,
    signals: float = 0.2,
    shift: float = 3,
    rho: float = 0.8,
    size: int = 10,
) -> Sample:
    """Gaussian tests, correlated within blocks and independent between them."""
    return _shifted(rng, block_noise(rng, m, size, rho), signals, shift)


@scenario()
def negative(
    rng: Generator, *, m: int = 100, signals: float = 0.2, shift: float = 3, rho: float = -0.9
) -> Sample:
    """Gaussian tests in negatively correlated pairs."""
    if not -1 <= check_number(rho, "rho") <= 0:
        raise InputError("rho", f"rho is {rho!r}; here it must lie between -1 and 0.")
    noise = block_noise(rng, m, 2, -rho)
    noise[1::2] *= -1
    return _shifted(rng, noise, signals, shift)


@scenario()
def discrete(
    rng: Generator, *, m: int = 100, signals: float = 0.2, trials: int = 20, chance: float = 0.85
) -> Sample:
    """Exact binomial tests of a fair coin, which give tied and conservative p-values."""
    real = real_effects(rng, m, signals)
    trials = check_count(trials, "trials")
    heads = rng.binomial(trials, np.where(real, within(chance, "chance"), 0.5))
    return Sample((np.where(heads > 0, bdtrc(np.maximum(heads - 1, 0), trials, 0.5), 1.0),), real)


@scenario()
def permutation_shares(rng: Generator, *, m: int = 100, draws: int = 1000) -> Sample:
    """Null p-values given as the share k / `draws` of permutations that beat the data."""
    draws = check_count(draws, "draws")
    return Sample((rng.integers(draws + 1, size=checked_size(m)) / draws,), np.zeros(m, dtype=bool))


@scenario()
def worst_case(rng: Generator, *, m: int = 10, level: float = 0.05) -> Sample:
    """Valid null p-values on which BH at `level` errs 1 + 1/2 + ... + 1/m times too often."""
    if check_alpha(level, "level") * harmonic(checked_size(m)) > 1:
        raise InputError(
            "level", f"level is {level!r}; it is too large for a worst case of {m} tests."
        )
    # With chance level / k, exactly k p-values fall in BH's k-th step.
    k = int(np.searchsorted(np.cumsum(level / np.arange(1, m + 1)), rng.random())) + 1
    p = rng.uniform(level, 1, m)
    if k <= m:
        p[rng.permutation(m)[:k]] = level * (k - rng.random()) / m
    return Sample((p,), np.zeros(m, dtype=bool))


@scenario()
def truncated(
    rng: Generator, *, m: int = 2000, signals: float = 0.2, shift: float = 3, cut: float = 0.5
) -> Sample:
    """Independent tests, of which only those with p below `cut` are handed over."""
    whole = independent.draw(rng, m=m, signals=signals, shift=shift)
    kept = whole.args[0] <= within(cut, "cut")
    return Sample((whole.args[0][kept],), whole.truth[kept])


@scenario()
def weighted(rng: Generator, *, m: int = 100, signals: float = 0.2, shift: float = 3) -> Sample:
    """Independent tests with prior weights that tend to be larger for real effects."""
    drawn = independent.draw(rng, m=m, signals=signals, shift=shift)
    return Sample(drawn.args, drawn.truth, {"weights": rng.gamma(2 + 4 * drawn.truth)})


@scenario()
def cutoff_curves(
    rng: Generator, *, m: int = 100, signals: float = 0.2, shift: float = 3
) -> Sample:
    """Independent tests, each with a cut-off curve that multiplies the odds by a prior weight."""
    drawn = weighted.draw(rng, m=m, signals=signals, shift=shift)
    odds = drawn.options["weights"] / 3
    curves = {
        "cutoffs": lambda t: odds * t / (1 - t + odds * t),
        "grid": np.geomspace(1e-5, 0.1, 60),
    }
    return Sample(drawn.args, drawn.truth, curves)


@scenario()
def z_scores(
    rng: Generator, *, m: int = 100, signals: float = 0.2, shift: float = 3, rho: float = 0
) -> Sample:
    """Gaussian z-scores themselves, with one correlation between every pair."""
    real = real_effects(rng, m, signals)
    return Sample((block_noise(rng, m, m, rho) + check_number(shift, "shift") * real,), real)


@scenario()
def small_counts(
    rng: Generator, *, m: int = 100, signals: float = 0.2, most: int = 15, chance: float = 0.9
) -> Sample:
    """Exact binomial tests of 1 to `most` tosses of a fair coin, with their supports."""
    real = real_effects(rng, m, signals)
    trials = rng.integers(1, check_count(most, "most", most=1000) + 1, m)
    tests = fdr.binomial(
        rng.binomial(trials, np.where(real, within(chance, "chance"), 0.5)), trials
    )
    return Sample((tests.pvalue, tests.supports), real)
