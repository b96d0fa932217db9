"""Tests that combine p-values."""

from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from soric.core import combiners
from soric.core.arrays import Data, Floats
from soric.core.catalog import Procedure
from soric.core.checks import Alternative, check_choice
from soric.core.docstrings import documented
from soric.core.family import FamilySize, Missing
from soric.core.randomness import Seed
from soric.core.scales import Scale
from soric.core.statements import InputError, Note, option
from soric.core.tails import log_normal_sf
from soric.global_tests import entries
from soric.global_tests.driver import (
    POOLED,
    SHARED,
    Calibration,
    Draws,
    GlobalTest,
    Independent,
    run_test,
)
from soric.global_tests.evidence import Evidence, check_pvalues

Dependence: TypeAlias = Literal["positive", "independent"]


def _check_ones(evidence: Evidence, *, refuse_with_zero: bool = True) -> tuple[Note, ...]:
    """Name a p-value of 1, which these tests turn into an infinite term."""
    family = evidence.family
    filled = Note("filled_ones", "Tests counted as p = 1 force the combined p-value to 1.")
    notes = (filled,) * (evidence.n_filled > 0)
    if family.largest < 1:
        return notes
    family = evidence.flat_family
    counts = True if evidence.weights is None else evidence.weights > 0
    ones, zeros = (evidence.values == 0) & counts, (evidence.values == -np.inf) & counts
    if not ones.any():
        return notes
    clash = zeros & family.spread(family.totals(ones) > 0)
    if refuse_with_zero and clash.any():
        zero = int(clash.argmax())
        same = ones if family.codes is None else ones & (family.codes == family.codes[zero])
        raise InputError(
            "p",
            f"{evidence.name_of(zero)} is 0 and {evidence.name_of(int(same.argmax()))} is 1, "
            "which give this test infinite terms of both signs. Pass the unrounded values "
            f"with {option('scale', 'log')}, or use Fisher's or Simes' test.",
        )
    more = f" (as are {ones.sum() - 1:,} more)" if ones.sum() > 1 else ""
    sentence = (
        f"{evidence.name_of(int(ones.argmax()))} is 1{more}, which forces its family's combined "
        "p-value to 1 whatever the others are. Fisher's and Simes' tests have no such weakness."
    )
    return (*notes, Note("ones", sentence))


def _stouffer_given_corr(score: Floats, corr: Floats, weights: combiners.Weights) -> Floats:
    w = np.ones(len(corr)) if weights is None else weights
    inflation = (w @ corr @ w) / (w @ w)
    if inflation < 1e-9:
        raise InputError(
            "corr", "Under corr the weighted z-scores cancel exactly, so Stouffer's sum is 0."
        )
    return log_normal_sf(score / np.sqrt(inflation))  # type: ignore[no-any-return]


def _guard(textbook: Floats, log_p: Floats, weights: combiners.Weights) -> Floats:
    logs = combiners.towards_simes(textbook, log_p, weights)
    # One p-value of 1 silences a Cauchy mean, and no continuous test gives it.
    if (silenced := textbook == 0).any():
        logs[silenced] = -combiners.simes.score(log_p, weights)[silenced]
    return logs


def _heavy_tailed(
    entry: Procedure,
    method: combiners.Method,
    evidence: Evidence,
    how: Calibration,
    alpha: float,
    dependence: Dependence,
) -> GlobalTest:
    check_choice(dependence, "dependence", ("positive", "independent"))
    if dependence == "independent" or how.is_given or how.n_draws is not None:
        plain = replace(entry.form(dependence="independent"), assumptions=entries.INDEPENDENT)
        notes = _check_ones(evidence) if method is combiners.cauchy else ()
        how = replace(how, dependence="independent") if dependence == "independent" else how
        return run_test(plain, method, evidence, how, alpha, notes=notes)
    return run_test(entry, method, evidence, how, alpha, guard=_guard)


@documented(entries.BONFERRONI, SHARED)
def bonferroni(
    p: Data, *, weights: Data = None,
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """The Bonferroni global test: m times the smallest p-value, under any dependence.

    With `weights`, rescaled to mean 1, the statistic is the smallest p / weight.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.bonferroni([0.01, 0.04, 0.3])
        >>> round(found.pvalue, 4)
        0.03
    """
    evidence = check_pvalues(p, weights, m, by, scale, missing, axis)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng)
    return run_test(entries.BONFERRONI, combiners.bonferroni, evidence, how, alpha)


@documented(entries.TIPPETT, SHARED)
def tippett(
    p: Data, *,
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """Tippett's minimum p-value test: 1 - (1 - smallest p)^m, exact for independent tests.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.tippett([0.01, 0.04, 0.3])
        >>> round(found.pvalue, 4)
        0.0297
    """
    evidence = check_pvalues(p, None, m, by, scale, missing, axis)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng)
    return run_test(entries.TIPPETT, combiners.tippett, evidence, how, alpha)


@documented(entries.SIMES, SHARED)
def simes(
    p: Data, *, weights: Data = None,
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """Simes' test: the smallest m p(i) / i. It rejects when Benjamini-Hochberg finds anything.

    With `weights`, i / m becomes the share of the weight that the i smallest p-values hold.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.simes([0.01, 0.04, 0.3])
        >>> round(found.pvalue, 4)
        0.03
    """
    evidence = check_pvalues(p, weights, m, by, scale, missing, axis)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng)
    return run_test(entries.SIMES, combiners.simes, evidence, how, alpha)


@documented(entries.FISHER, POOLED)
def fisher(
    p: Data, *, dependence: Independent = None,
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """Fisher's combination test: -2 sum(log p) against chi-square on 2m degrees of freedom.

    It needs independence. For correlated tests give `corr` or `null`, or use `brown`.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.fisher([0.01, 0.04, 0.3])
        >>> round(found.pvalue, 4)
        0.0061
    """
    evidence = check_pvalues(p, None, m, by, scale, missing, axis, lift=False)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng, dependence, pooled=True)
    return run_test(entries.FISHER, combiners.fisher, evidence, how, alpha)


@documented(entries.PEARSON, POOLED)
def pearson(
    p: Data, *, against: Literal["small", "large"] = "small", dependence: Independent = None,
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """Pearson's test, on sum(log(1 - p)).

    With `against="small"`, SciPy's orientation, the statistic is 2 sum(log(1 - p)), and the
    test rejects when all the p-values are small. With `against="large"` the statistic changes
    sign and the test rejects for p-values near 1, as when one-sided effects point the wrong way.

    Args:
        against: "small" or "large", the p-values that speak against the null hypothesis.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.pearson([0.01, 0.04, 0.3])
        >>> round(found.pvalue, 4)
        0.0083
    """
    evidence = check_pvalues(p, None, m, by, scale, missing, axis, lift=False)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng, dependence, pooled=True)
    if check_choice(against, "against", ("small", "large")) == "small":
        notes = _check_ones(evidence, refuse_with_zero=False)
        return run_test(entries.PEARSON, combiners.pearson, evidence, how, alpha, notes=notes)
    if evidence.n_filled:
        raise InputError(
            "against", f"With {option('against', 'large')}, absent tests cannot count as p = 1."
        )
    return run_test(
        entries.PEARSON,
        combiners.pearson_upper,
        evidence,
        replace(how, dependence="independent"),  # Simes' test looks the other way.
        alpha,
        assumptions=entries.UNIFORM,
        against=against,
    )


@documented(entries.STOUFFER, POOLED)
def stouffer(
    p: Data, *, weights: Data = None, dependence: Independent = None,
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """Stouffer's test: the weighted sum of normal scores, for effects of one sign.

    The usual `weights` are the square roots of the sample sizes. With `corr` and one-sided
    p-values the p-value is exact without simulation (Strube 1985).

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.stouffer([0.01, 0.04, 0.3])
        >>> round(found.pvalue, 4)
        0.0039
    """
    evidence = check_pvalues(p, weights, m, by, scale, missing, axis, lift=False)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng, dependence, pooled=True)
    method = combiners.stouffer
    if how.alternative in ("greater", "less"):
        method = replace(method, tail_given_corr=_stouffer_given_corr)
    notes = _check_ones(evidence)
    return run_test(entries.STOUFFER, method, evidence, how, alpha, notes=notes)


@documented(entries.CAUCHY, SHARED)
def cauchy(
    p: Data, *, weights: Data = None, dependence: Dependence = "positive",
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """The Cauchy combination test (ACAT): the weighted mean of 1 / tan(pi p).

    The textbook p-value is exact for independent tests, but correlation takes its level from
    0.05 to 0.09 and more. So by default it is raised to Simes' p-value, though by no more than
    the factor 1 + log(m) / log(1 / p), which nears 1 at small p. A family that holds a p-value
    of 1, which would silence the mean, gets Simes' p-value.

    Args:
        dependence: "independent" gives the textbook p-value. With `corr`, `null` or `n_draws`
            the textbook statistic is calibrated by simulation instead.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> round(global_tests.cauchy([0.01, 0.04, 0.3]).pvalue, 4)
        0.03
        >>> round(global_tests.cauchy([0.01, 0.04, 0.3], dependence="independent").pvalue, 4)
        0.0236
    """
    evidence = check_pvalues(p, weights, m, by, scale, missing, axis)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng)
    return _heavy_tailed(entries.CAUCHY, combiners.cauchy, evidence, how, alpha, dependence)


@documented(entries.HARMONIC_MEAN, SHARED)
def harmonic_mean(
    p: Data, *, weights: Data = None, dependence: Dependence = "positive",
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """The harmonic mean p-value, referred to its Landau limit law.

    The mean itself is not a p-value. `merge(p, method="harmonic")` makes it one under any
    dependence. The Landau law is that of independent tests, so by default the p-value is raised
    towards Simes', as that of `cauchy` is.

    Args:
        dependence: "independent" gives the Landau p-value itself.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.harmonic_mean([0.01, 0.04, 0.3], dependence="independent")
        >>> round(found.pvalue, 4)
        0.0262
    """
    evidence = check_pvalues(p, weights, m, by, scale, missing, axis)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng)
    return _heavy_tailed(
        entries.HARMONIC_MEAN, combiners.harmonic_mean, evidence, how, alpha, dependence
    )


@documented(entries.MERGE, SHARED)
def merge(
    p: Data, *, method: Literal["hommel", "harmonic", "geometric", "median",
    "arithmetic"] = "hommel",
    alpha: float = 0.05, m: FamilySize = None, by: Data = None, scale: Scale = "p",
    missing: Missing = "omit", axis: int | None = None, corr: Data = None,
    alternative: Alternative | None = None, null: Draws = None, n_draws: int | None = None,
    rng: Seed = None, n_jobs: int | None = None,
) -> GlobalTest:  # fmt: skip
    """P-value merging: an average, enlarged so that it is valid under any dependence.

    Choose `method` before looking. From few strong effects to many weak ones:

    - "hommel": Simes' p-value times 1 + 1/2 + ... + 1/m.
    - "harmonic": the harmonic mean times a factor a little above log m.
    - "geometric": the geometric mean times e.
    - "median": about twice the median (Rüger's rule at rank m // 2 + 1).
    - "arithmetic": twice the mean.

    Args:
        method: The kind of average.

    Returns:
        The `statistic` and its `pvalue`, for each family.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.merge([0.01, 0.04, 0.3])
        >>> round(found.pvalue, 4)
        0.055
    """
    merger = combiners.MERGERS[check_choice(method, "method", combiners.MERGERS)]
    evidence = check_pvalues(p, None, m, by, scale, missing, axis)
    how = Calibration(corr, null, alternative, n_draws, n_jobs, rng)
    return run_test(entries.MERGE, merger, evidence, how, alpha, average=method)
