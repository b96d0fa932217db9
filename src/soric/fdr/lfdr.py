"""Local false discovery rates: each test's posterior chance of being null, under a fitted model."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from soric.core import stepwise
from soric.core.arrays import Array, Data, Floats
from soric.core.catalog import Procedure
from soric.core.checks import check_alpha, check_number, refuse
from soric.core.discoveries import Discoveries
from soric.core.docstrings import documented
from soric.core.family import Family, Missing, check_family
from soric.core.inputs import as_floats
from soric.core.results import result_type
from soric.core.scales import to_log
from soric.core.statements import InputError, Note
from soric.fdr import entries
from soric.fdr.covariates import (
    Covariate,
)
from soric.fdr.level_lambda import QValues
from soric.fdr.lfdr_densities import NoFit

FEWEST_TESTS = 200


@result_type
class LocalDiscoveries(Discoveries):
    """Discoveries by local fdr. `adjusted` is the mean `lfdr` of the tests as good or better.

    `local_fdr` raises it to allow for shared noise, or for the error in an empirical null. With
    covariates and dependent tests it is the adjusted p-value of a weighted BH.

    Attributes:
        lfdr: Each test's chance of being null, given its evidence.
        pi0: The share of nulls; with covariates, each test's prior chance of being one.
        z: The z-scores, where there were any.
        null_mean: The mean of the null z-scores.
        null_sd: Their standard deviation.
        covariates: The checked covariates, where there were any.

    Examples:
        >>> import soric
        >>> soric.fdr.lfdr_step_up([0.01, 0.03, 0.8]).adjusted
        array([0.01, 0.02, 0.28])
    """

    lfdr: Floats
    pi0: Any = None
    z: Floats | None = None
    null_mean: float | None = None
    null_sd: float | None = None
    covariates: tuple[Covariate, ...] = ()

    plots: ClassVar[tuple[str, ...]] = (
        "empirical_bayes.rates",
        "covariates.boundary",
        "discoveries.histogram",
        "discoveries.levels",
    )

    def at_level(self, alpha: float) -> str | None:
        tuned = self.options.get("dependence") == "positive"
        return None if tuned else super().at_level(alpha)

    def summary(self) -> dict[str, Any]:
        fitted = {"pi0": self.pi0, "null_mean": self.null_mean, "null_sd": self.null_sd}
        return super().summary() | {k: v for k, v in fitted.items() if isinstance(v, float)}

    def columns(self) -> dict[str, Array]:
        scores = {} if self.z is None else {"z": self.z}
        prior = {"pi0": self.pi0} if self.covariates else {}
        return {**scores, **super().columns(), "lfdr": self.lfdr, **prior}


@dataclass(frozen=True)
class _RunningMean:
    """The mean of the values so far. Tied values go in together."""

    prefix_decides: ClassVar[bool] = False

    def __call__(self, ascending: Floats, m: Any, log: bool) -> None:
        rates = ascending[0]
        means = np.maximum.accumulate(np.cumsum(rates) / np.arange(1, len(rates) + 1))
        ends = np.append(np.flatnonzero(rates[1:] != rates[:-1]), len(rates) - 1)
        rates[:] = means[ends].repeat(np.diff(ends, prepend=-1))


def decide_by_lfdr(
    entry: Procedure,
    family: Family,
    lfdr: Floats,
    alpha: float,
    cautious: Floats | None = None,
    log_adjusted: Floats | None = None,
    *,
    guard: Floats | None = None,
    **fields: Any,
) -> LocalDiscoveries:
    """The average-lfdr rule on `cautious`, or else `lfdr`, with one entry per input.

    No adjusted value is below the q-value of `guard`, p-values on the family's working scale.
    """
    present = ~np.isnan(family.values)
    lfdr = np.where(present, lfdr, np.nan)
    adjusted = lfdr.copy()
    if log_adjusted is None:
        rates = (lfdr if cautious is None else cautious)[present]
        adjusted[present] = stepwise.adjust_values(rates, _RunningMean())
        adjusted = to_log(adjusted, "p") if family.log else adjusted
        if guard is not None:
            adjusted = np.maximum(adjusted, stepwise.adjust_family(family, QValues(), guard))
    else:  # Another rule has decided.
        adjusted[present] = (log_adjusted if family.log else np.exp(log_adjusted))[present]
    return stepwise.discover(
        entry, family, adjusted, alpha, result=LocalDiscoveries, lfdr=lfdr, **fields
    )


@documented(entries.LFDR_STEP_UP)
def lfdr_step_up(lfdr: Data, *, alpha: float = 0.05, missing: Missing = "omit") -> LocalDiscoveries:
    """Control the false discovery rate by Sun and Cai's step-up rule on local fdrs.

    Reject the most tests whose mean local fdr is at most `alpha`.

    Args:
        lfdr: Posterior probabilities of the null, from any model.
        alpha: The bound on the posterior expected share of false discoveries.

    Returns:
        Each test's local fdr in `lfdr`, and the decisions in `rejected`.

    Examples:
        >>> import soric
        >>> soric.fdr.lfdr_step_up([0.01, 0.02, 0.1, 0.7]).rejected
        array([ True,  True,  True, False])
    """
    rates = as_floats(lfdr, "lfdr", allow_missing=True)
    refuse((rates < 0) | (rates > 1), rates, "lfdr", "probabilities lie in [0, 1].")
    family = check_family(lfdr, missing=missing, name="lfdr")
    family.largest = 1.0  # Leaving out large rates does not bias the mean of the rest.
    found = decide_by_lfdr(entries.LFDR_STEP_UP, family, family.values, check_alpha(alpha))
    return replace(found, p=None)


def need_tests(count: int, fewest: int, what: str) -> None:
    """Raise `NoFit` if there are too few tests to estimate `what`."""
    if count < fewest:
        raise NoFit(f"Estimating {what} needs {fewest:,} tests, not {count:,}.")


def nothing_claimed(reason: NoFit) -> tuple[Note, ...]:
    """The note on a model that could not be fitted."""
    return (Note("no_fit", f"{reason} Every lfdr is reported as 1; bh needs no model."),)


def check_pi0(pi0: float | None) -> float | None:
    """A null fraction in (0, 1], or None."""
    if pi0 is not None and check_number(pi0, "pi0", positive=True) > 1:
        raise InputError("pi0", f"pi0 is {pi0!r}; it must be above 0 and at most 1.")
    return None if pi0 is None else float(pi0)
