"""Scenarios in which the data choose what is reported."""

import math
from typing import Any

import numpy as np

from soric.audit import laws
from soric.audit.definition import Sample, scenario
from soric.core import lasso
from soric.core.arrays import Floats, Ints


@scenario()
def screened_estimates(
    rng: np.random.Generator,
    *,
    m: int = 80,
    signals: int = 10,
    effect: float = 3.0,
    rho: float = 0.0,
    df: int | None = None,
) -> Sample:
    """Normal estimates with common correlation rho, and standard errors on `df` degrees."""
    truth = np.where(np.arange(m) < signals, effect, 0.0)
    noise = np.sqrt(rho) * rng.standard_normal() + np.sqrt(1 - rho) * rng.standard_normal(m)
    se = np.ones(m) if df is None else np.sqrt(rng.chisquare(df, m) / df)
    return Sample((truth + noise, se), truth, {"df": df})


def _score_largest(result: Any, truth: tuple[Floats, Ints]) -> tuple[float, float]:
    effects, top = truth
    lower, upper, effects = result.lower[top], result.upper[top], effects[top]
    signed = (lower * effects > 0) & (upper * effects > 0)
    power = float(signed[effects != 0].mean()) if effects.any() else math.nan
    return float(np.mean((effects < lower) | (upper < effects))), power


@scenario(score=_score_largest)
def largest_effects(
    rng: np.random.Generator,
    *,
    m: int = 500,
    share: float = 0.2,
    mean: float = 0.0,
    sd: float = 3.0,
    law: str = "normal",
    uneven: float = 0.0,
    exponent: float = 0.0,
    rho: float = 0.0,
    df: int | None = None,
) -> Sample:
    """A `share` of effects follow `law`. Only the 3% of estimates with the largest |z| count.

    The noise has correlation rho in blocks of ten, and its log level has the spread `uneven`.
    With an `exponent`, effects grow by that power of the level, and the largest estimates count.
    """
    effects = (mean + sd * laws.noise(rng, law, m)) * (rng.random(m) < share)
    own, shared = rng.standard_normal((2, m))
    se = rng.lognormal(0, uneven, m)
    effects *= se**exponent
    estimates = effects + se * (
        math.sqrt(1 - rho) * own + math.sqrt(rho) * shared[np.arange(m) // 10]
    )
    se *= 1 if df is None else np.sqrt(rng.chisquare(df, m) / df)
    top = np.argsort(-np.abs(estimates if exponent else estimates / se))[: math.ceil(0.03 * m)]
    return Sample((estimates, se), (effects, top), {"df": df})


def autoregressive_design(
    rng: np.random.Generator, n: int, p: int, rho: float, law: str = "normal"
) -> Floats:
    """Standardised columns with correlation rho^|i - j|."""
    columns = laws.noise(rng, law, (p, n))
    columns[1:] *= math.sqrt(1 - rho**2)
    for j in range(1, p):
        columns[j] += rho * columns[j - 1]
    return columns.T.copy()


def _regression(
    rng: np.random.Generator, n: int, p: int, signals: int, effect: float, rho: float
) -> tuple[Floats, Floats]:
    return autoregressive_design(rng, n, p, rho), np.where(np.arange(p) < signals, effect, 0.0)


@scenario()
def high_dimensional(
    rng: np.random.Generator,
    *,
    n: int = 60,
    p: int = 80,
    signals: int = 3,
    effect: float = 1.0,
    rho: float = 0.5,
    uneven: bool = False,
) -> Sample:
    """A sparse linear model with adjacent signals; if uneven, noise grows with column 0."""
    X, coef = _regression(rng, n, p, signals, effect, rho)
    noise = rng.standard_normal(n) * (X[:, 0] if uneven else 1)
    return Sample((X, X @ coef + noise), coef)


@scenario()
def high_dimensional_tests(
    rng: np.random.Generator, *, n: int = 50, p: int = 40, signals: int = 3, rho: float = 0.5
) -> Sample:
    """A sparse linear model whose nonzero coefficients are to be named."""
    X, coef = _regression(rng, n, p, signals, 1.0, rho)
    return Sample((X, X @ coef + rng.standard_normal(n)), coef != 0)


def projection_targets(result: Any, X: Floats, mean: Floats) -> Floats:
    """The coefficients of the mean's projection on the selected columns, with an intercept."""
    rows = getattr(result, "held_out", None)
    if rows is not None:
        X, mean = X[rows], mean[rows]
    columns = X[:, result.indices]
    if (family := result.options.get("family", "gaussian")) != "gaussian" and columns.size:
        return lasso.fit(columns, mean, 0, family=family).coef
    targets: Floats = np.linalg.lstsq(columns - columns.mean(axis=0), mean)[0]
    return targets


def _misses(result: Any, targets: Floats, coef: Floats) -> tuple[float, float]:
    """The share of intervals that miss, and of real signals whose interval leaves out zero."""
    missed = ~((result.lower <= targets) & (targets <= result.upper))
    found = ((result.lower > 0) | (result.upper < 0)) & (coef[result.indices] != 0)
    summarise = np.any if result.guarantee.error_rate == "simultaneous coverage" else np.mean
    error = float(summarise(missed)) if len(missed) else math.nan
    return error, found.sum() / np.count_nonzero(coef) if coef.any() else math.nan


def _score_projection(result: Any, truth: tuple[Floats, Floats]) -> tuple[float, float]:
    X, coef = truth
    return _misses(result, projection_targets(result, X, X @ coef), coef)


@scenario(score=_score_projection)
def selected_model(
    rng: np.random.Generator, *, n: int = 50, p: int = 10, signals: int = 2, effect: float = 0.8
) -> Sample:
    """A linear model from which columns are selected. The targets depend on the selection."""
    X, coef = _regression(rng, n, p, signals, effect, 0.3)
    return Sample((X, X @ coef + rng.standard_normal(n)), (X, coef))


@scenario(score=_score_projection)
def tuned_on_the_same_data(rng: np.random.Generator, *, n: int = 40, p: int = 20) -> Sample:
    """Pure noise, with a cross-validated penalty that is passed off as a fixed one."""
    X, coef = _regression(rng, n, p, 0, 0.0, 0.3)
    y = rng.standard_normal(n)
    penalty = lasso.cross_validate(X, y).penalty * (1 + 1e-6)
    return Sample((X, y), (X, coef), {"penalty": penalty, "sigma": 1.0})


def best_submodel(X: Floats, y: Floats) -> Ints:
    """Of all submodels, the one that holds the largest z-score."""
    design, p = X - X.mean(axis=0), X.shape[1]
    models = np.arange(1, 2**p)[:, None] >> np.arange(p) & 1
    # A column that a model leaves out gets a row of the identity, and a score of zero.
    grams = np.where(models[:, :, None] & models[:, None, :], design.T @ design, np.eye(p))
    usable = np.linalg.matrix_rank(grams) == p
    models, inverses = models[usable], np.linalg.inv(grams[usable])
    estimates = np.einsum("mij,mj->mi", inverses, models * (y @ design))
    best = (estimates**2 / np.einsum("mii->mi", inverses)).max(axis=1).argmax()
    return np.flatnonzero(models[best])


@scenario(score=_score_projection)
def hunted_model(
    rng: np.random.Generator, *, n: int = 20, p: int = 4, effect: float = 0.0
) -> Sample:
    """Of all submodels, the analyst reports the one that holds the largest z-score."""
    X, coef = _regression(rng, n, p, 1, effect, 0.7)
    y = X @ coef + rng.standard_normal(n)
    return Sample((X, y, best_submodel(X, y)), (X, coef))


def _score_glm(result: Any, truth: tuple[Floats, Floats, Any]) -> tuple[float, float]:
    X, coef, family = truth
    mean = lasso.mean_response(X @ coef, family)
    return _misses(result, projection_targets(result, X, mean), coef)


@scenario(score=_score_glm)
def selected_glm(
    rng: np.random.Generator,
    *,
    n: int = 200,
    p: int = 10,
    signals: int = 2,
    family: lasso.Family = "binomial",
) -> Sample:
    """A logistic or Poisson model from which columns are selected."""
    X, coef = _regression(rng, n, p, signals, 0.8 if family == "binomial" else 0.4, 0.3)
    mean = lasso.mean_response(X @ coef, family)
    y = rng.binomial(1, mean) if family == "binomial" else rng.poisson(mean)
    return Sample((X, y), (X, coef, family), {"family": family})


@scenario()
def winner(
    rng: np.random.Generator,
    *,
    m: int = 10,
    effect: float = 0.0,
    rho: float = 0.0,
    spread: float = 1.0,
) -> Sample:
    """The largest of m normal estimates is reported. The first has a real effect, and `spread`."""
    means, sds = effect * np.eye(m)[0], np.r_[spread, np.ones(m - 1)]
    y = means + sds * autoregressive_design(rng, 1, m, rho)[0]
    best, lags = np.eye(m)[y.argmax()], np.abs(np.subtract.outer(range(m), range(m)))
    noise = {"covariance": np.outer(sds, sds) * rho**lags}
    return Sample((y, np.eye(m) - best, np.zeros(m), best), means[[y.argmax()]], noise)


def _step(rng: np.random.Generator, n: int, gap: float, share: float) -> Floats:
    """Means that rise by `gap` for the last `share`, in every other data set, to show level too."""
    return gap * rng.integers(2) * (np.arange(n) >= n - round(share * n)).astype(np.float64)


@scenario()
def clustered_rows(
    rng: np.random.Generator,
    *,
    n: int = 24,
    d: int = 2,
    gap: float = 0.0,
    rho: float = 0.0,
    law: str = "normal",
    share: float = 0.5,
    scale: float = 1.0,
    curve: float = 0.0,
) -> Sample:
    """Rows with feature correlation rho; half the time, a `share` of them lie `gap` away.

    The last feature is `scale` times as wide, and takes on `curve` times the first one's square.
    """
    X, means = autoregressive_design(rng, n, d, rho, law), _step(rng, n, gap, share)
    X[:, -1] = scale * X[:, -1] + curve * X[:, 0] ** 2
    X[:, 0] += means
    return Sample((X,), means.any())


def _above_the_mean(x: Floats) -> Any:
    first = x.reshape(len(x), -1)[:, 0]
    return first > first.mean()


@scenario()
def split_at_the_mean(
    rng: np.random.Generator,
    *,
    n: int = 12,
    d: int = 1,
    gap: float = 0.0,
    rho: float = 0.0,
    law: str = "normal",
    scale: float = 1.0,
    curve: float = 0.0,
) -> Sample:
    """As clustered_rows, but split into the rows above and below the first feature's mean."""
    rows = clustered_rows.draw(rng, n=n, d=d, gap=gap, rho=rho, law=law, scale=scale, curve=curve)
    return Sample((*rows.args, _above_the_mean), rows.truth)


@scenario()
def shifted_series(
    rng: np.random.Generator,
    *,
    n: int = 40,
    gap: float = 0.0,
    share: float = 0.5,
    rho: float = 0.0,
    law: str = "normal",
    scale: float = 1.0,
    walk: float = 0.0,
) -> Sample:
    """A series whose last `share` is `scale` times as noisy and, half the time, `gap` higher.

    The noise holds a random walk with steps of `walk`.
    """
    means, noise = _step(rng, n, gap, share), autoregressive_design(rng, 1, n, rho, law)[0]
    noise[n - round(share * n) :] *= scale
    if walk:
        noise += walk * rng.standard_normal(n).cumsum()
    return Sample((means + noise,), means.any())


def _counts(rng: np.random.Generator, mean: Floats, size: float | None, depth: float) -> Any:
    mean = mean * rng.lognormal(0, depth, (len(mean), 1))
    return rng.poisson(mean if size is None else mean * rng.gamma(size, 1 / size, mean.shape))


def _score_each_test(result: Any, truth: None) -> tuple[float, float]:
    return float(np.mean(result.p <= result.alpha)), math.nan


@scenario(score=_score_each_test)
def count_noise(
    rng: np.random.Generator,
    *,
    n: int = 100,
    features: int = 20,
    mean: float = 5.0,
    size: float | None = 5.0,
    depth: float = 0.0,
) -> Sample:
    """Counts with no clusters, Poisson if size is None. The error is the share of small p."""
    return Sample((_counts(rng, np.full((n, features), mean), size, depth),), None)


@scenario()
def count_clusters(
    rng: np.random.Generator,
    *,
    n: int = 120,
    features: int = 40,
    markers: int = 8,
    fold: float = 3.0,
    size: float | None = 5.0,
    depth: float = 0.0,
) -> Sample:
    """Negative binomial counts in which half the rows have their markers raised."""
    mean = np.full((n, features), 5.0)
    mean[: n // 2, :markers] *= fold
    return Sample((_counts(rng, mean, size, depth),), np.arange(features) < markers)


@scenario()
def oversplit_counts(
    rng: np.random.Generator,
    *,
    n: int = 120,
    features: int = 30,
    markers: int = 6,
    fold: float = 5.0,
    depth: float = 0.0,
) -> Sample:
    """Two real clusters of counts. One is cut along its main axis, and its halves are compared."""
    mean = np.full((n, features), 5.0)
    mean[: n // 2, :markers] *= fold

    def cluster(counts: Floats) -> Any:
        logs = np.log1p(counts[: n // 2])
        logs -= logs.mean(axis=0)
        return np.append(logs @ np.linalg.eigh(logs.T @ logs)[1][:, -1] > 0, [2] * (n - n // 2))

    options = {"cluster": cluster, "pair": (0, 1)}
    return Sample((_counts(rng, mean, 5.0, depth),), np.zeros(features, dtype=bool), options)
