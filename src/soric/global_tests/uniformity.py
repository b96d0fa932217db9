"""Tests of the p-values' fit to the uniform law."""

from dataclasses import replace

import numpy as np

from soric.core.arrays import Data
from soric.core.catalog import Procedure
from soric.core.checks import Alternative, check_choice, check_count
from soric.core.combiners import Method
from soric.core.docstrings import documented
from soric.core.family import FamilySize, Missing
from soric.core.randomness import Seed
from soric.core.scales import Scale
from soric.core.statements import InputError, Note, option
from soric.global_tests import ecdf, entries
from soric.global_tests.driver import POOLED, Calibration, Draws, GlobalTest, Independent, run_test
from soric.global_tests.evidence import Evidence, check_pvalues


def _misfit(
    entry: Procedure,
    method: Method,
    above: Method,
    one_sided: bool | None,
    evidence: Evidence,
    how: Calibration,
    alpha: float,
) -> GlobalTest:
    if one_sided is None or check_choice(one_sided, "one_sided", (True, False)):
        return run_test(entry, above, evidence, how, alpha)
    remedy = option("one_sided", True)
    if evidence.n_filled:
        raise InputError(
            "one_sided", f"Absent tests cannot count as p = 1 in a two-sided fit; use {remedy}."
        )
    result = run_test(
        entry, method, evidence, how, alpha, assumptions=entries.UNIFORM, one_sided=False
    )
    family = evidence.flat_family
    if np.isinf(result.statistic).any() and (ones := evidence.values == 0).any():
        note = (
            f"{evidence.name_of(int(ones.argmax()))} is 1, which alone makes its family's "
            f"statistic infinite. {remedy} looks only for an excess of small p-values."
        )
        return replace(result, notes=(*result.notes, Note("ones", note)))
    mostly_large = family.totals(np.nan_to_num(np.exp(evidence.values) - 0.5)) > 0
    if (np.ravel(result.rejected) & mostly_large).any():
        note = (
            "The p-values that were rejected lean towards 1, as conservative or discrete tests "
            f"do without any effect. {remedy} looks only for an excess of small ones."
        )
        return replace(result, notes=(*result.notes, Note("leaning", note)))
    return result


def scan(
    entry: Procedure,
    kind: ecdf.Scan,
    evidence: Evidence,
    how: Calibration,
    alpha: float,
    min_rank: int,
    max_rank: int | None,
) -> GlobalTest:
    """Run a statistic that scans a range of ranks."""
    largest = int(evidence.family.sizes.max())
    min_rank = check_count(min_rank, "min_rank", most=largest)
    if max_rank is not None:
        max_rank = check_count(max_rank, "max_rank", least=min_rank)
    method = kind.over(min_rank, max_rank)
    result = run_test(
        entry,
        method,
        evidence,
        how,
        alpha,
        min_rank=None if min_rank == 1 else min_rank,
        max_rank=max_rank,
    )
    too_many = method.ranks_read and method.ranks_read(largest) - min_rank >= ecdf.MOST_EXACT_RANKS
    if not how.is_given and how.n_draws is None and (too_many or not kind.exact):
        note = f"A p-value below {ecdf.BOUND_BELOW:g} is an upper bound, found without simulation."
        if not np.any(result.pvalue < ecdf.BOUND_BELOW * (1 - 1e-9)):  # Not a simulation's floor.
            if result.seed is not None or not np.any(result.pvalue < 1):
                return result
            note = "The p-value is an upper bound within 1%, found without simulation."
        return replace(result, notes=(*result.notes, Note("upper_bound", note)))
    return result


@documented(entries.KS, POOLED)
def ks(
    p: Data, *, one_sided: bool = True, dependence: Independent = None,
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """The Kolmogorov-Smirnov test, on the largest i / m - p(i). Exact at every size.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.ks([0.01, 0.02, 0.04, 0.1, 0.15, 0.3, 0.5, 0.8])
        >>> round(found.pvalue, 4)
        0.0176
    """
    evidence = check_pvalues(p, None, m, by, scale, missing, axis, lift=False)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng, dependence, pooled=True)
    return _misfit(entries.KS, ecdf.two_sided_ks, ecdf.ks, one_sided, evidence, how, alpha)


@documented(entries.CRAMER_VON_MISES, POOLED)
def cramer_von_mises(
    p: Data, *, one_sided: bool = True, dependence: Independent = None,
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """The Cramér-von Mises test: m times the integral of (F(t) - t)^2, F the empirical law.

    By default only the part with F(t) above t counts, and the p-value is a close upper bound.
    From 8 p-values on it rests on the approximation of Csörgő and Faraway (1996); below that it is
    simulated. Far in the tail, at every size, a saddlepoint approximation takes over.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.cramer_von_mises([0.01, 0.02, 0.04, 0.1, 0.15, 0.3, 0.5, 0.8])
        >>> round(found.pvalue, 4)
        0.0066
    """
    methods = ecdf.cramer_von_mises, ecdf.cramer_von_mises_above
    evidence = check_pvalues(p, None, m, by, scale, missing, axis, lift=False)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng, dependence, pooled=True)
    return _misfit(entries.CRAMER_VON_MISES, *methods, one_sided, evidence, how, alpha)


@documented(entries.ANDERSON_DARLING, POOLED)
def anderson_darling(
    p: Data, *, one_sided: bool = True, dependence: Independent = None,
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """The Anderson-Darling test: the Cramér-von Mises integral with weight 1 / (t (1 - t)).

    By default only the part with F(t) above t counts, and the p-value is a close upper bound.
    From 8 p-values on it rests on the approximation of Marsaglia and Marsaglia (2004); below that
    it is simulated. Far in the tail, at every size, a large-deviation formula takes over.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.anderson_darling([0.01, 0.02, 0.04, 0.1, 0.15, 0.3, 0.5, 0.8])
        >>> round(found.pvalue, 4)
        0.0028
    """
    methods = ecdf.anderson_darling, ecdf.anderson_darling_above
    evidence = check_pvalues(p, None, m, by, scale, missing, axis, lift=False)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng, dependence, pooled=True)
    return _misfit(entries.ANDERSON_DARLING, *methods, one_sided, evidence, how, alpha)


@documented(entries.HIGHER_CRITICISM, POOLED)
def higher_criticism(
    p: Data, *, min_rank: int = 1, max_rank: int | None = None, dependence: Independent = None,
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """Higher criticism: the largest sqrt(m) (i / m - p(i)) / sqrt(p(i) (1 - p(i))), or 0.

    The ranks i run from `min_rank` to `max_rank`, by default m // 2. Up to 20,000 ranks the
    p-value is exact. Beyond that it is an upper bound where one is close, and otherwise simulated,
    over at most a million ranks unless you state `n_draws`. The asymptotic cut-off is never used.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.higher_criticism([0.01, 0.02, 0.04, 0.1, 0.15, 0.3, 0.5, 0.8])
        >>> round(found.pvalue, 4)
        0.0456
    """
    entry = entries.HIGHER_CRITICISM
    evidence = check_pvalues(p, None, m, by, scale, missing, axis, lift=False)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng, dependence, pooled=True)
    return scan(entry, ecdf.HIGHER_CRITICISM, evidence, how, alpha, min_rank, max_rank)


@documented(entries.BERK_JONES, POOLED)
def berk_jones(
    p: Data, *, min_rank: int = 1, max_rank: int | None = None, dependence: Independent = None,
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """The Berk-Jones test: the largest m KL(i / m, p(i)) among ranks with p(i) < i / m.

    It weighs the ranks more evenly than `higher_criticism`, whose ranks and p-value it shares.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.berk_jones([0.01, 0.02, 0.04, 0.1, 0.15, 0.3, 0.5, 0.8])
        >>> round(found.pvalue, 4)
        0.0116
    """
    entry = entries.BERK_JONES
    evidence = check_pvalues(p, None, m, by, scale, missing, axis, lift=False)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng, dependence, pooled=True)
    return scan(entry, ecdf.BERK_JONES, evidence, how, alpha, min_rank, max_rank)


@documented(entries.AVERAGE_LIKELIHOOD_RATIO, POOLED)
def average_likelihood_ratio(
    p: Data, *, min_rank: int = 1, max_rank: int | None = None, dependence: Independent = None,
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """The average likelihood ratio test: the mean, with weights 1 / i, of Berk and Jones's ratios.

    The p-value is simulated.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> p = [0.01, 0.02, 0.04, 0.1, 0.15, 0.3, 0.5, 0.8]
        >>> found = global_tests.average_likelihood_ratio(p, rng=0)
        >>> round(found.pvalue, 4)
        0.0121
    """
    entry = entries.AVERAGE_LIKELIHOOD_RATIO
    evidence = check_pvalues(p, None, m, by, scale, missing, axis, lift=False)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng, dependence, pooled=True)
    return scan(entry, ecdf.AVERAGE_LIKELIHOOD_RATIO, evidence, how, alpha, min_rank, max_rank)
