"""Regressions in which a few correlated features matter. `signals` counts them."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.random import Generator

from soric.audit.definition import Sample, scenario
from soric.audit.laws import noise
from soric.audit.scoring import score_rejections
from soric.core.arrays import Bools, Floats, Ints
from soric.core.checks import check_alpha, check_choice, check_count, check_number
from soric.core.design import standardise
from soric.knockoffs import Gaussian, HiddenMarkov, MarkovChain, Metropolis
from soric.knockoffs.discrete import pick


def _shape(n: int, p: int) -> tuple[int, int]:
    return check_count(n, "n", least=3, most=10**6), check_count(p, "p", most=10**5)


def _autoregressive(rng: Generator, n: int, p: int, rho: float) -> Floats:
    columns = rng.standard_normal(_shape(n, p)[::-1])
    columns[1:] *= np.sqrt(1 - _correlation(rho) ** 2)
    for j in range(1, len(columns)):
        columns[j] += rho * columns[j - 1]
    return columns.T


def _correlation(rho: float) -> float:
    return rho and check_alpha(rho, "rho")


@lru_cache(maxsize=4)
def _autoregressive_law(p: int, rho: float) -> Gaussian:
    return Gaussian(rho ** np.abs(np.subtract.outer(np.arange(p), np.arange(p))))


def _distort(X: Floats) -> Floats:
    """In turn, columns that are skewed, heavy-tailed, coarse and mostly zero."""
    shapes = (np.exp(X), np.sinh(X), np.round(X), X > 1)
    return np.asarray(np.choose(np.arange(X.shape[1]) % 4, shapes), np.float64)


def _real(rng: Generator, p: int, signals: int) -> Bools:
    return rng.permutation(p) < check_count(signals, "signals", least=0, most=p)


def _respond(
    rng: Generator, X: Floats, real: Bools, effect: float, response: str = "linear"
) -> Floats:
    signs = rng.choice([-1.0, 1.0], np.count_nonzero(real))
    y: Floats = check_number(effect, "effect") * X[:, real] @ signs + rng.standard_normal(len(X))
    if check_choice(response, "response", ("linear", "binary", "skewed")) == "binary":
        return (y > np.median(y)).astype(np.float64)
    return np.exp(y / (2 * y.std())) if response == "skewed" else y


@scenario()
def gaussian_features(
    rng: Generator,
    *,
    n: int = 100,
    p: int = 50,
    signals: int = 15,
    effect: float = 0.7,
    rho: float = 0.5,
    known: bool = True,
    response: str = "linear",
    group_size: int = 1,
) -> Sample:
    """A regression on Gaussian AR(1) features, whose covariance is given if `known`."""
    X, real = _autoregressive(rng, n, p, rho), _real(rng, p, signals)
    options: dict[str, Any] = {"sampler": _autoregressive_law(p, rho)} if known else {}
    y = _respond(rng, X, real, effect, response)
    if check_count(group_size, "group_size") > 1:
        options["groups"] = np.arange(p) // group_size
        real = np.bincount(options["groups"], real) > 0
    return Sample((X, y), real, options)


@scenario()
def public_features(
    rng: Generator, *, n: int = 4000, p: int = 30, signals: int = 12, response: str = "linear"
) -> Sample:
    """A regression on Gaussian AR(1) features, whose law and response's range are public."""
    X, real = _autoregressive(rng, n, p, 0.3), _real(rng, p, signals)
    reach = (signals + 1) ** 0.5
    bounds = {"binary": (0, 1), "skewed": (0.5, 2)}.get(response, (-reach, reach))
    covariance = 0.3 ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    options = {"covariance": covariance, "mean": 0, "bounds": bounds}
    return Sample((X, _respond(rng, X, real, 1, response)), real, options)


@scenario()
def heavy_tailed_chain(rng: Generator, *, n: int = 200, p: int = 40, signals: int = 14) -> Sample:
    """A regression on an AR(1) chain with t(4) steps, whose density is known."""
    from scipy import stats

    X, real = rng.standard_t(4, _shape(n, p)), _real(rng, p, signals)
    factors: dict[tuple[int, ...], Any] = {(0,): lambda x: -2.5 * np.log(4 + x**2)}
    for j in range(1, p):
        X[:, j] += X[:, j - 1] / 2
        factors[j - 1, j] = lambda last, x: factors[0,](x - last / 2)
    sampler = Metropolis(factors, stats.t(4))
    return Sample((X, _respond(rng, X, real, 0.4)), real, {"sampler": sampler})


@scenario()
def twinned_features(
    rng: Generator,
    *,
    n: int = 150,
    p: int = 100,
    signals: int = 15,
    effect: float = 0.6,
    rho: float = 0.9,
    shrinkage: float = 0,
) -> Sample:
    """Independent features of unknown law, but each that matters has two close null twins.

    A `shrinkage` above 0 weakens all the estimated correlations alike.
    """
    X = _autoregressive(rng, n, p, 0)
    size = 3 * check_count(signals, "signals", least=0, most=p // 3)
    shared = rng.standard_normal((n, signals)).repeat(3, axis=1)
    X[:, :size] = np.sqrt(_correlation(rho)) * shared + np.sqrt(1 - rho) * X[:, :size]
    real = np.isin(np.arange(p), np.arange(0, size, 3) + rng.integers(3, size=signals))
    sampler = Gaussian(shrinkage=shrinkage or None)
    return Sample((X, _respond(rng, X, real, effect)), real, {"sampler": sampler})


@scenario()
def shuffled_knockoffs(
    rng: Generator, *, n: int = 400, p: int = 100, signals: int = 12, rho: float = 0.8
) -> Sample:
    """Correlated features, with their shuffled rows passed off as knockoffs."""
    X, real = _autoregressive(rng, n, p, rho), _real(rng, p, signals)
    return Sample((X, _respond(rng, X, real, 1)), real, {"sampler": rng.permutation(X)})


@scenario()
def knockoff_pairs(
    rng: Generator,
    *,
    n: int = 200,
    p: int = 8,
    rho: float = 0.5,
    shuffled: float = 0.3,
    distorted: bool = False,
) -> Sample:
    """Gaussian features with their true knockoffs, or with chance `shuffled` their own rows.

    If `distorted`, both are made skewed, heavy-tailed, rounded or rare in the same way.
    """
    X = _autoregressive(rng, n, p, rho)
    fake = rng.random() < check_number(shuffled, "shuffled")
    knockoffs = rng.permutation(X) if fake else _autoregressive_law(p, rho).sample(X, rng=rng)
    if distorted:
        X, knockoffs = _distort(X), _distort(knockoffs)
    return Sample((X, knockoffs), fake)


@scenario()
def markov_features(
    rng: Generator, *, n: int = 100, p: int = 40, signals: int = 14, effect: float = 1
) -> Sample:
    """A regression on a three-state Markov chain that is known, and not reversible."""
    n, p = _shape(n, p)
    transitions = np.array([[0.6, 0.3, 0.1], [0.1, 0.6, 0.3], [0.3, 0.1, 0.6]])
    states: list[Ints] = [rng.integers(3, size=n)]
    for _ in range(p - 1):
        states.append(pick(transitions[states[-1]].T, rng))
    X, real = np.array(states, dtype=np.float64).T, _real(rng, p, signals)
    sampler = MarkovChain(np.full(3, 1 / 3), transitions)
    return Sample((X, _respond(rng, X, real, effect)), real, {"sampler": sampler})


def simulate_genotypes(
    rng: Generator, n: int, p: int, *, n_founders: int = 5, switch: float = 0.05
) -> tuple[Floats, HiddenMarkov]:
    """Allele counts of `n` people at `p` variants, and the model that they follow.

    Each haplotype is a mosaic of `n_founders` ancestral ones, and picks its ancestor afresh
    between neighbouring variants with probability `switch` (Scheet and Stephens 2006).
    """
    n, p = _shape(n, p)
    founders, switch = check_count(n_founders, "n_founders", least=2), check_alpha(switch, "switch")
    carries = rng.random((p, founders)).argsort(axis=1) < rng.integers(1, founders, (p, 1))
    frequency = np.where(carries, 0.95, 0.05)
    ancestor, counts = rng.integers(founders, size=(2, n)), np.empty((p, n), np.int8)
    for j in range(p):
        counts[j] = (rng.random((2, n)) < frequency[j, ancestor]).sum(axis=0)
        moving = rng.random((2, n)) < switch
        ancestor[moving] = rng.integers(founders, size=np.count_nonzero(moving))
    model = HiddenMarkov(
        np.full(founders, 1 / founders),
        (1 - switch) * np.eye(founders) + switch / founders,
        np.stack([1 - frequency, frequency], axis=2),
        ploidy=2,
    )
    return counts.T.astype(np.float64, order="C"), model


@scenario()
def genotypes(
    rng: Generator,
    *,
    n: int = 200,
    p: int = 50,
    signals: int = 15,
    effect: float = 0.6,
    known: bool = True,
    group_size: int = 1,
) -> Sample:
    """A trait of linked variants, whose hidden Markov model is `known` or else fitted."""
    X, model = simulate_genotypes(rng, n, p)
    real = _real(rng, p, signals)
    y = _respond(rng, standardise(X), real, effect)
    options: dict[str, Any] = {"sampler": model if known else HiddenMarkov.fit(X, rng=rng)}
    if check_count(group_size, "group_size") > 1:
        options["groups"] = np.arange(p) // group_size
        real = np.bincount(options["groups"], real) > 0
    return Sample((X, y), real, options)


def _score_layer(result: Any, truth: tuple[Bools, int]) -> tuple[float, float]:
    real, scored = truth
    layer = result.layers[check_choice(scored, "scored", (0, 1))]
    return score_rejections(layer.rejected, np.bincount(layer.codes, real) > 0, "FDR")


@scenario(score=_score_layer)
def layered_features(
    rng: Generator, *, n: int = 200, p: int = 80, signals: int = 32, scored: int = 0
) -> Sample:
    """A regression with features in pairs. It scores the features (0) or the pairs (1)."""
    X, real = _autoregressive(rng, n, p, 0.3), _real(rng, p, signals)
    args = (X, _respond(rng, X, real, 0.7), [None, np.arange(p) // 2])
    return Sample(args, (real, scored), {"sampler": _autoregressive_law(p, 0.3)})


@scenario(score=_score_layer)
def layered_statistics(
    rng: Generator,
    *,
    p: int = 400,
    signals: int = 30,
    shift: float = 4,
    scored: int = 0,
    law: str = "normal",
) -> Sample:
    """Knockoff statistics in groups of four, of which `signals` groups matter throughout."""
    groups = np.arange(_shape(3, p)[1]) // 4
    real = _real(rng, int(groups[-1]) + 1, signals)[groups]
    W = noise(rng, law, p) + check_number(shift, "shift") * real
    return Sample((W, [None, groups]), (real, scored))


def _regression(X: Floats, y: Floats, real: Bools, layered: bool) -> Sample:
    return Sample((X, y, [None, np.arange(len(real)) // 2]) if layered else (X, y), real)


@scenario()
def sized_features(
    rng: Generator, *, n: int = 500, p: int = 60, signals: int = 15, layered: bool = False
) -> Sample:
    """Log-normal features, and noise, that all grow with a size, as in accounts of firms."""
    size = rng.lognormal(0, 0.7, _shape(n, p)[0])
    X, real = size[:, None] * rng.lognormal(0, 0.5, (n, p)), _real(rng, p, signals)
    y = 0.8 * X[:, real].sum(axis=1) + 2 * size * rng.standard_normal(n)
    return _regression(X, y, real, layered)


@scenario()
def rare_features(rng: Generator, *, n: int = 60, p: int = 60) -> Sample:
    """One measurement that matters, among indicators of rare levels, with long-tailed noise."""
    X = 1.0 * (rng.random(_shape(n, p)) < 0.04)
    X[:, 0] = rng.standard_normal(n)
    return Sample((X, X[:, 0] + rng.standard_t(4, n)), np.arange(p) == 0)


@scenario()
def curved_features(
    rng: Generator,
    *,
    n: int = 400,
    p: int = 40,
    signals: int = 12,
    effect: float = 0.7,
    layered: bool = False,
) -> Sample:
    """Log-normal features in correlated blocks of four, whose logarithms have the effects."""
    shared = rng.standard_normal(_shape(n, p))[:, np.arange(p) // 4]
    logs, real = 0.8 * shared + 0.6 * rng.standard_normal((n, p)), _real(rng, p, signals)
    return _regression(np.exp(0.8 * logs), _respond(rng, logs, real, effect), real, layered)


@scenario()
def coarse_features(
    rng: Generator,
    *,
    n: int = 300,
    p: int = 40,
    signals: int = 12,
    effect: float = 0.4,
    response: str = "linear",
    layered: bool = False,
) -> Sample:
    """Skewed, heavy-tailed, rounded and rare features, with heavy-tailed noise."""
    X, real = _distort(_autoregressive(rng, n, p, 0.5)), _real(rng, p, signals)
    X[rng.integers(n, size=p), np.arange(p)] += 1  # So that none is constant.
    y = effect * standardise(X)[:, real] @ rng.choice([-1.0, 1.0], signals) + noise(rng, "t3", n)
    if check_choice(response, "response", ("linear", "binary")) == "binary":
        y = 1.0 * (y > np.quantile(y, 0.8))
    return _regression(X, y, real, layered)


@scenario()
def mixed_table(
    rng: Generator,
    *,
    n: int = 300,
    p: int = 12,
    signals: int = 3,
    effect: float = 0.3,
    law: str = "normal",
    response: str = "linear",
) -> Sample:
    """A table of correlated numbers, flags and text with rare levels, with some cells missing."""
    latent, real = _autoregressive(rng, n, p, 0.5), _real(rng, p, signals)
    table, effects = _distort(latent).astype(object), _distort(latent)
    for j in range(1, p, 3):
        levels = np.digitize(latent[:, j], (-2.3, -1.8, -0.5, 0.8, 2, 2.5))
        table[:, j], effects[:, j] = np.array(list("abcdefg"))[levels], rng.normal(size=7)[levels]
    gaps = rng.random(n) < 0.1
    table[gaps, 0], effects[gaps, 0] = None, effects[:, 0].mean()
    y = check_number(effect, "effect") * standardise(effects)[:, real].sum(axis=1)
    if check_choice(response, "response", ("linear", "binary", "classes", "count")) == "linear":
        y += noise(rng, law, n)
    elif response == "count":
        y = rng.poisson(np.exp(y.clip(max=3)) * rng.gamma(2, size=n))
    else:
        slopes = np.array([1, -1] if response == "binary" else [1.5, 0, -1.5])
        y = np.array(list("xyz"))[
            (np.outer(y, slopes) + rng.gumbel(size=(n, len(slopes)))).argmax(1)
        ]
    return Sample((table, y), real)


@scenario()
def summed_features(
    rng: Generator, *, n: int = 400, p: int = 6, blur: float = 0.3, link: str = "exp"
) -> Sample:
    """The mean is a curve of the sum of two columns, and a third, null one is nearly that sum."""
    X, errors = rng.standard_normal((n, check_count(p, "p", least=3))), rng.standard_normal(n)
    total = X[:, 0] + X[:, 1]
    X[:, 2] = total + check_number(blur, "blur") * X[:, 2]
    responses = {"exp": np.exp(0.5 * total + 0.3 * errors), "tanh": 3 * np.tanh(total) + errors}
    return Sample((X, responses[check_choice(link, "link", responses)]), np.arange(p) < 2)


@scenario()
def multiplied_features(rng: Generator, *, n: int = 400, p: int = 8, mean: float = 3.0) -> Sample:
    """The mean is the product of two columns, and a third, null one is nearly that product."""
    X = rng.normal(check_number(mean, "mean"), size=(n, check_count(p, "p", least=3)))
    product = X[:, 0] * X[:, 1]
    X[:, 2] = product + 0.5 * X[:, 2]
    return Sample((X, product + rng.standard_normal(n)), np.arange(p) < 2)


@scenario()
def serial_features(
    rng: Generator,
    *,
    n: int = 300,
    p: int = 8,
    signals: int = 2,
    rho: float = 0.8,
    run: int = 0,
    binary: bool = False,
) -> Sample:
    """Columns and noise that are autoregressive along the rows, or shared by each `run` of rows."""
    series, real = rng.standard_normal((n, p + 1)), _real(rng, p, signals)
    if run:
        series = 0.7 * (series + rng.standard_normal((n, p + 1))[np.arange(n) // run])
    for row in range(1, 1 if run else n):
        series[row] = rho * series[row - 1] + (1 - rho**2) ** 0.5 * series[row]
    y = 0.6 * series[:, :p] @ real + series[:, p]
    return Sample((series[:, :p], 1.0 * (y > 0) if binary else y), real)


@scenario()
def summary_statistics(
    rng: Generator,
    *,
    n: int = 1000,
    p: int = 60,
    signals: int = 5,
    effect: float = 0.3,
    panel: int = 0,
) -> Sample:
    """Marginal t statistics of linked variants, and the correlations in the sample or a `panel`."""
    everyone, real = (
        simulate_genotypes(rng, n + check_count(panel, "panel", least=0), p)[0],
        _real(rng, p, signals),
    )
    X = standardise(everyone[:n])
    r = standardise(_respond(rng, X, real, effect)) @ X / n
    corr = np.corrcoef((everyone[n:] if panel else X).T)
    return Sample((r * np.sqrt((n - 2) / (1 - r**2)), corr), real, {"n": n})
