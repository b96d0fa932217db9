"""Regressions as real data have them: skewed columns, uneven noise, a mean not quite linear."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from soric.audit import laws
from soric.audit.definition import Sample, Scenario
from soric.audit.scenes.selection import autoregressive_design, best_submodel, projection_targets
from soric.audit.scoring import score_rejections
from soric.core.arrays import Floats
from soric.core.checks import check_choice
from soric.core.design import standardise
from soric.core.lasso import Family, mean_response


class _Truth(NamedTuple):
    X: Floats
    mean: Floats
    coef: Floats
    watched: int | None


def _design(rng: np.random.Generator, n: int, p: int, rho: float, columns: str) -> Floats:
    check_choice(columns, "columns", ("normal", "log-normal", "rare", "blocks"))
    if columns == "blocks":
        shared = rng.standard_normal((n, p))[:, np.arange(p) // 5]
        return math.sqrt(rho) * shared + math.sqrt(1 - rho) * rng.standard_normal((n, p))
    X = autoregressive_design(rng, n, p, rho)
    if columns == "rare":
        return (np.quantile(X, 0.95, axis=0) < X) / math.sqrt(0.05 * 0.95)
    return np.exp(X) / math.sqrt(math.e**2 - math.e) if columns == "log-normal" else X


def _linked(rng: np.random.Generator, rows: Floats, memory: float, run: int) -> Floats:
    """Independent rows made autoregressive, or made to share half their variance in each run."""
    if run:
        rows = math.sqrt(0.5) * (rows + rng.permutation(rows)[np.arange(len(rows)) // run])
    for row in range(1, len(rows) if memory else 1):
        rows[row] = memory * rows[row - 1] + math.sqrt(1 - memory**2) * rows[row]
    return rows


def _draw(
    rng: np.random.Generator,
    *,
    n: int = 100,
    p: int = 10,
    signals: int = 2,
    effect: float = 0.8,
    alternate: bool = False,
    rho: float = 0.3,
    columns: str = "normal",
    law: str = "normal",
    spread: str = "even",
    curve: float = 0.0,
    family: Family = "gaussian",
    size: float | None = None,
    watched: int | None = None,
    ordered: float = 0.0,
    memory: float = 0.0,
    run: int = 0,
) -> Sample:
    """A regression with ordinary faults. Only the `watched` first columns count, if given.

    `spread` is "even", or follows "column" 0 or the "mean". `curve` adds a square of column 0.
    `size` makes Poisson counts negative binomial. The rows are sorted by a score that has
    correlation `ordered` with y. Columns and noise are autoregressive along the rows with
    correlation `memory`, or alike within each `run` of rows.
    """
    X = _linked(rng, _design(rng, n, p, rho, columns), memory, run)
    coef = effect * (np.arange(p) < signals) * (-1.0 if alternate else 1.0) ** np.arange(p)
    mean = mean_response(X @ coef + curve * (X[:, 0] ** 2 - 1), family)
    y: Any
    if family == "gaussian":
        spreads: dict[str, Any] = {
            "even": 1,
            "column": 0.3 + np.abs(X[:, 0]),
            "mean": np.exp(standardise(mean) / 2),
        }
        noise = _linked(rng, laws.noise(rng, law, n), memory, run)
        y = mean + spreads[check_choice(spread, "spread", spreads)] * noise
    elif family == "binomial" and (memory or run):
        y = (ndtr(_linked(rng, rng.standard_normal(n), memory, run)) < mean).astype(np.intp)
    elif family == "binomial":
        y = rng.binomial(1, mean)
    else:
        y = rng.poisson(mean if size is None else mean * rng.gamma(size, 1 / size, n))
    if ordered:
        jitter = math.sqrt(1 - ordered**2) * rng.standard_normal(n)
        order = np.argsort(ordered * standardise(y.astype(np.float64)) + jitter)
        X, y, mean = X[order], y[order], mean[order]
    options = {} if family == "gaussian" else {"family": family}
    return Sample((X, y), _Truth(X, mean, coef, watched), options)


def _score(result: Any, truth: _Truth, targets: Floats) -> tuple[float, float]:
    """The share of watched intervals that miss, and of signals whose interval leaves out zero."""
    missed = ~((result.lower <= targets) & (targets <= result.upper))
    missed = missed[result.indices < (truth.watched or len(truth.coef))]
    found = ((result.lower > 0) | (result.upper < 0)) & (truth.coef[result.indices] != 0)
    summarise = np.any if result.guarantee.error_rate == "simultaneous coverage" else np.mean
    error = float(summarise(missed)) if len(missed) else math.nan
    return error, found.sum() / np.count_nonzero(truth.coef) if truth.coef.any() else math.nan


def _score_coefficients(result: Any, truth: _Truth) -> tuple[float, float]:
    if hasattr(result, "rejected"):
        return score_rejections(result.rejected, truth.coef != 0, "FWER")
    return _score(result, truth, truth.coef[result.indices])


def _score_projections(result: Any, truth: _Truth) -> tuple[float, float]:
    return _score(result, truth, projection_targets(result, truth.X, truth.mean))


def _with_best_submodel(procedure: Any, sample: Sample, alpha: float, rng: Any) -> Any:
    return procedure(*sample.args, best_submodel(*sample.args), alpha=alpha, rng=rng)


def _in_batches(procedure: Any, sample: Sample, alpha: float, rng: Any) -> Any:
    stream = procedure(alpha=alpha, **sample.options)
    for batch in zip(*(np.array_split(each, 4) for each in sample.args), strict=True):
        stream.update(*batch)
    return stream.intervals()


streamed_rows = Scenario("streamed_rows", _draw, _in_batches, _score_coefficients)
ordinary_coefficients = Scenario("ordinary_coefficients", _draw, score=_score_coefficients)
ordinary_selection = Scenario("ordinary_selection", _draw, score=_score_projections)
ordinary_hunt = Scenario("ordinary_hunt", _draw, _with_best_submodel, _score_projections)
