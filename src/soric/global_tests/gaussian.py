"""Global tests on z-scores."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from soric.core.arrays import Data, Floats
from soric.core.checks import ALTERNATIVES, Alternative, check_choice, check_count
from soric.core.combiners import Method
from soric.core.docstrings import documented
from soric.core.family import Missing
from soric.core.inputs import as_correlation, as_floats
from soric.core.randomness import Seed
from soric.core.statements import InputError
from soric.core.tails import log_chi2_sf, log_normal_sf
from soric.global_tests import ecdf, entries
from soric.global_tests.driver import (
    POOLED,
    SHARED,
    Calibration,
    Draws,
    GlobalTest,
    Independent,
    run_test,
)
from soric.global_tests.evidence import (
    Evidence,
    check_zscores,
    log_pvalues,
)
from soric.global_tests.uniformity import scan

_L2 = Method(lambda z, _: np.vecdot(z, z), log_chi2_sf)


def _maximum(alternative: Alternative) -> Method:
    check_choice(alternative, "alternative", ALTERNATIVES)
    orient: Any = {"two-sided": np.abs, "greater": np.positive, "less": np.negative}[alternative]
    sides = 2 if alternative == "two-sided" else 1
    return Method(
        lambda z, _: orient(z).max(axis=-1),
        lambda score, m: log_normal_sf(score) + math.log(sides * m),
    )


@documented(entries.MAXIMUM, SHARED)
def maximum(
    z: Data, *, alternative: Alternative = "two-sided",
    alpha: float = 0.05, by: Data = None, missing: Missing = "omit", axis: int | None = None,
    corr: Data = None, null: Draws = None, n_draws: int | None = None, rng: Seed = None,
    n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """The maximum test: the largest |z| (or z, or -z), with Bonferroni's bound.

    With `corr` or `null`, simulation recovers the power that the bound loses to dependence.

    Args:
        alternative: "two-sided", "greater" or "less".

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.maximum([2.8, -0.4, 1.1])
        >>> round(found.pvalue, 4)
        0.0153
    """
    evidence = check_zscores(z, by, missing, axis)
    how = Calibration(corr, null, None, n_draws, n_jobs, rng)
    method = _maximum(alternative)
    return run_test(entries.MAXIMUM, method, evidence, how, alpha, alternative=alternative)


@documented(entries.L2, POOLED)
def l2(
    z: Data, *, dependence: Independent = None,
    alpha: float = 0.05, by: Data = None, missing: Missing = "omit", axis: int | None = None,
    corr: Data = None, null: Draws = None, n_draws: int | None = None, rng: Seed = None,
    n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """The chi-square test: the sum of squared z-scores, for many weak effects.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.l2([2.8, -0.4, 1.1])
        >>> round(found.pvalue, 4)
        0.0266
    """
    how = Calibration(corr, null, None, n_draws, n_jobs, rng, dependence, pooled=True)
    return run_test(entries.L2, _L2, check_zscores(z, by, missing, axis), how, alpha)


def _whitener(z: Data, corr: Data, axis: int | None) -> tuple[Evidence, Floats]:
    """The checked z-scores, and the lower triangular U for which U corr U' is the identity."""
    from scipy.linalg import solve_triangular

    as_floats(z, "z", ndim=None)
    evidence = check_zscores(z, None, "raise", axis)
    matrix = as_correlation(corr, evidence.width, labels=evidence.test_labels)
    try:
        lower = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        lower = np.zeros_like(matrix)
    if lower.diagonal().min() < 1e-6:
        raise InputError("corr", "corr is singular; drop the z-scores that the others determine.")
    return evidence, solve_triangular(lower, np.eye(len(lower)), lower=True)


def _transformed(evidence: Evidence, matrix: Floats) -> Evidence:
    z = np.moveaxis(evidence.values.reshape(evidence.family.given.shape), evidence.axis, -1)
    return replace(evidence, held=np.moveaxis(z @ matrix.T, -1, evidence.axis).ravel())


@documented(entries.PRECISION_MAXIMUM, SHARED)
def precision_maximum(
    z: Data,
    corr: Data,
    *,
    alpha: float = 0.05,
    axis: int | None = None,
    n_draws: int | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> GlobalTest:
    """The precision-adjusted maximum test: the largest (G z)[j]^2 / G[j, j], G = inverse(`corr`).

    Each term is the likelihood ratio statistic for an effect at j alone, so correlation makes a
    sparse effect easier to see. The p-value is Bonferroni's bound, or simulated if `n_draws` is
    given.

    Args:
        corr: The known correlations of the z-scores.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.precision_maximum([2, -1], [[1, 0.5], [0.5, 1]])
        >>> round(found.pvalue, 4)
        0.0078
    """
    evidence, whitener = _whitener(z, corr, axis)
    precision = whitener.T @ whitener
    spread = np.sqrt(precision.diagonal())
    of_scores = None if n_draws is None else precision / np.outer(spread, spread)
    return run_test(
        entries.PRECISION_MAXIMUM,
        replace(_maximum("two-sided"), statistic=np.square),
        _transformed(evidence, precision / spread[:, None]),
        Calibration(of_scores, None, None, n_draws, n_jobs, rng),
        alpha,
    )


@documented(entries.INNOVATED_HC, SHARED)
def innovated_hc(
    z: Data,
    corr: Data,
    *,
    bandwidth: int = 1,
    alternative: Alternative = "two-sided",
    min_rank: int = 1,
    max_rank: int | None = None,
    alpha: float = 0.05,
    axis: int | None = None,
    n_draws: int | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> GlobalTest:
    """Higher criticism of z-scores whitened, in their given order, by the known `corr`.

    With `bandwidth=1` the innovations are independent and the p-value is exact. Whitening
    spreads an effect over the next few innovations; a larger `bandwidth`, such as log m, gathers
    it again, and the p-value is then simulated. For the ranks see `higher_criticism`.

    Args:
        corr: The known correlations of the z-scores.
        bandwidth: How many neighbouring innovations are gathered.
        alternative: "two-sided", "greater" or "less".

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.innovated_hc([2, -1], [[1, 0.5], [0.5, 1]])
        >>> round(found.pvalue, 4)
        0.0414
    """
    evidence, whitener = _whitener(z, corr, axis)
    bandwidth = min(check_count(bandwidth, "bandwidth"), evidence.width)
    how = Calibration(None, None, None, n_draws, n_jobs, rng)
    if bandwidth > 1:
        band = np.triu(whitener, 1 - bandwidth)
        band /= np.linalg.norm(band, axis=0)
        whitener, how = band.T @ whitener, replace(how, corr=band.T @ band, alternative=alternative)
    evidence = _transformed(evidence, whitener)
    evidence = replace(evidence, held=log_pvalues(evidence.values, alternative), is_z=False)
    entry = entries.INNOVATED_HC
    result = scan(entry, ecdf.HIGHER_CRITICISM, evidence, how, alpha, min_rank, max_rank)
    options = {"bandwidth": bandwidth, "alternative": alternative, **result.options}
    return replace(result, options=options)
