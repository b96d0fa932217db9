"""Tests built for a known null law: Brown's correction, and any statistic of the user's."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval

from soric.core import combiners
from soric.core.arrays import Data, Floats
from soric.core.checks import Alternative
from soric.core.docstrings import documented
from soric.core.family import FamilySize, Missing
from soric.core.inputs import as_floats
from soric.core.randomness import Seed
from soric.core.scales import Scale, from_log
from soric.core.statements import InputError
from soric.core.tails import log_gamma_sf
from soric.global_tests import entries
from soric.global_tests.driver import SHARED, Calibration, Draws, GlobalTest, run_test
from soric.global_tests.evidence import check_pvalues, log_pvalues

_DEGREE = 60


@cache
def _covariance_series(alternative: Alternative) -> Floats:
    """Cov(-2 log p, -2 log q) as a power series in the correlation of their z-scores.

    By Mehler's formula the coefficients are the squared Hermite coefficients of -2 log p.
    """
    nodes, weights = np.polynomial.legendre.leggauss(200)
    half = 7 * (nodes + 1)  # Each half-line on its own: a two-sided p-value has a kink at 0.
    z = np.concatenate([-half, half])
    density = np.tile(7 * weights, 2) * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    weighted = -2 * log_pvalues(z, alternative) * density
    series = np.zeros(_DEGREE + 1)
    previous, hermite = np.ones_like(z), z
    for k in range(1, _DEGREE):
        series[k] = (weighted @ hermite) ** 2
        previous, hermite = hermite, (z * hermite - math.sqrt(k) * previous) / math.sqrt(k + 1)
    series[-1] = 4 - series.sum()  # The rest of the variance.
    return series


def _tail_scale(corr: Floats, alternative: Alternative) -> float:
    """The scale of the exponential tail that the strongest shared factor gives Fisher's sum.

    Far out -2 log p is z^2, so that is twice the largest eigenvalue. Nearer in, where a faint
    factor acts, a two-sided term grows as 1.4 z^2.
    """
    two_sided = alternative == "two-sided"
    top = float(np.linalg.eigvalsh(corr if two_sided else np.maximum(corr, 0))[-1])
    return 2 * (top + two_sided * 0.4 * (top - 1) * (1 - top / len(corr)))


def _brown_tail(
    alternative: Alternative, robust: bool, score: Floats, corr: Floats, weights: combiners.Weights
) -> Any:
    series = _covariance_series(alternative)
    variance = sum(polyval(row, series).sum() for row in np.array_split(corr, len(corr) // 64 + 1))
    mean = 2 * len(corr)
    textbook = log_gamma_sf(score * mean / variance, mean**2 / variance)
    if not robust:
        return textbook
    scale = _tail_scale(corr, alternative)
    shape = variance / scale**2
    shifted = log_gamma_sf(np.maximum((score - mean) / scale + shape, 0), shape)
    return np.maximum(textbook, shifted)  # The law with the longer tail has the thinner shoulder.


@documented(entries.BROWN, SHARED)
def brown(
    p: Data,
    corr: Data,
    *,
    alternative: Alternative,
    robust: bool = True,
    alpha: float = 0.05,
    by: Data = None,
    scale: Scale = "p",
    missing: Missing = "omit",
    axis: int | None = None,
) -> GlobalTest:
    """Brown's method: Fisher's statistic against a gamma law fitted to its moments under `corr`.

    That law's tail is too short, so by default the p-value is at least that of a shifted gamma
    law with the same moments and the tail of the strongest shared factor. It is quick, and errs
    on the safe side far in the tail; `fisher(p, corr=...)` is exact.

    Args:
        corr: The correlation matrix of the z-scores, not of the p-values.
        alternative: "two-sided", or "greater" or "less" for one-sided p-values.
        robust: False gives Brown's own p-value.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.brown([0.01, 0.04], [[1, 0.5], [0.5, 1]], alternative="greater")
        >>> round(found.pvalue, 4)
        0.0107
    """
    if corr is None:
        raise InputError("corr", "brown needs corr, the correlations of the z-scores.")
    evidence = check_pvalues(p, None, None, by, scale, missing, axis, lift=False)
    how = Calibration(corr, None, alternative)
    method = replace(combiners.fisher, tail_given_corr=partial(_brown_tail, alternative, robust))
    options: dict[str, Any] = {"alternative": alternative, "robust": None if robust else False}
    result = run_test(entries.BROWN, method, evidence, how, alpha, **options)
    return replace(result, guarantee=result.guarantee.assuming(entries.TWO_MOMENTS))


@documented(entries.CALIBRATE, SHARED)
def calibrate(
    p: Data, statistic: Callable[[Floats], Any], *, vectorized: bool = False,
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """A Monte Carlo test with your own statistic, under `corr`, `null` or else independence.

    Args:
        statistic: A function from one family's p-values, on the input's `scale`, to a number
            that grows with the evidence.
        vectorized: Whether `statistic` takes a matrix and returns one number per row.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.calibrate([0.01, 0.04], lambda p: -p.max(), rng=0)
        >>> round(found.pvalue, 4)
        0.002
    """
    if not callable(statistic):
        raise InputError(
            "statistic", f"statistic is {statistic!r}; give a function of the p-values."
        )
    evidence = check_pvalues(p, None, m, by, scale, missing, axis, lift=False)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng)

    def score(log_p: Floats, weights: combiners.Weights) -> Floats:
        rows = from_log(log_p.copy(), evidence.family.scale)
        found = statistic(rows) if vectorized else [statistic(row) for row in rows]
        scores = as_floats(found, "statistic(p)", ndim=None, allow_infinite=True)
        if scores.shape != (len(rows),):
            raise InputError(
                "statistic", "statistic must return one number for each family of p-values."
            )
        return scores

    method = combiners.Method(score, combiners.no_formula)
    return run_test(entries.CALIBRATE, method, evidence, how, alpha)
