"""Efron's local false discovery rate, from the density of all the tests."""

import math
from typing import Literal

import numpy as np

from soric.core import stepwise
from soric.core.arrays import Data, Floats
from soric.core.checks import check_alpha, check_choice, check_count
from soric.core.docstrings import documented
from soric.core.family import Family, Missing, check_family
from soric.core.inputs import as_floats
from soric.core.labels import row_labels
from soric.core.scales import Scale, from_log
from soric.core.statements import Assumption, InputError, Note
from soric.fdr import entries, null_fraction
from soric.fdr import lfdr_densities as densities
from soric.fdr.adapt_masking import looks_cut
from soric.fdr.covariates import (
    counted_tests,
)
from soric.fdr.lfdr import (
    FEWEST_TESTS,
    LocalDiscoveries,
    check_pi0,
    decide_by_lfdr,
    need_tests,
    nothing_claimed,
)
from soric.fdr.lfdr_densities import NoFit, Null
from soric.fdr.lfdr_entries import STANDARD_NORMAL

FEWEST_FOR_NULL = 1000
_THEORETICAL = Null(0.0, 1.0, 1.0)
_EFFECT = 3  # A z-score beyond this counts towards its side's weight.
_HALF_MEAN, _HALF_SD, _DEVIATIONS = 0.7979, 0.6028, 2  # Of a standard normal score's size.


@documented(entries.LOCAL_FDR)
def local_fdr(
    z: Data = None,
    *,
    p: Data = None,
    null: Literal["theoretical", "mle", "central_matching"] = "theoretical",
    pi0: float | None = None,
    df: int | None = None,
    dependence: Literal["independent"] | None = None,
    alpha: float = 0.05,
    scale: Scale = "p",
    missing: Missing = "omit",
) -> LocalDiscoveries:
    """Efron's local false discovery rate, under a theoretical or an empirical null.

    Estimate each test's chance of being null, and reject the most whose mean is `alpha`.

    The density of z-scores is a log-spline; that of p-values, a kernel estimate on their normal
    scores. Below 200 tests (1,000 for an empirical null) nothing is claimed. Z-scores piled at a
    cap get the rate of the whole tail beyond it. An empirical null leaves out a pile at 0, and
    claims nothing where a tenth of the remaining scores equal the median.

    Args:
        z: Z-scores. Give these or `p`.
        p: P-values, whose null is uniform.
        null: For z-scores: "theoretical" is N(0, 1); "mle" fits a normal law to the central
            scores; "central_matching" fits one to the centre of the density. Both assume that
            nine tests in ten or more are null. With either, `rejected` and `adjusted` allow for
            the error in the fit, so they are stricter than `lfdr` alone would be.
        pi0: The share of nulls, if it is not to be estimated.
        df: The spline's degrees of freedom: by default 7, or below 1,000 tests 4, since more
            would follow chance extremes.
        dependence: Noise that tests share looks like weak effects to the theoretical null. So by
            default a discovery must also pass `qvalue`, with `z` weighted by its sign.
            "independent" decides by the mean local fdr alone. `lfdr` is the same either way.
        alpha: The bound on the discoveries' mean local fdr.
        scale: The scale of `p`.

    Returns:
        Each test's local fdr in `lfdr`, and the decisions in `rejected`.

    Examples:
        >>> import numpy as np
        >>> import soric
        >>> rng = np.random.default_rng(0)
        >>> z = rng.standard_normal(2000) + 3 * (np.arange(2000) < 200)
        >>> soric.fdr.local_fdr(z).n_rejected
        131
    """
    alpha, pi0 = check_alpha(alpha), check_pi0(pi0)
    check_choice(null, "null", ("theoretical", "mle", "central_matching"))
    if dependence is not None:
        check_choice(dependence, "dependence", ("independent",))
    guarded = dependence is None and null == "theoretical"
    if (z is None) == (p is None):
        raise InputError("z", "Give either z-scores, or p-values as p=.")
    if z is not None:
        df = None if df is None else check_count(df, "df", least=3, most=30)
        return _from_z(z, null, pi0, df, alpha, scale, missing, guarded=guarded)
    if null != "theoretical":
        raise InputError("null", f"null={null!r} needs signed z-scores, not p-values.")
    family, rows, log_p = counted_tests(p, scale, missing)
    lfdr = np.ones(len(family.values))
    notes: tuple[Note, ...] = ()
    try:
        need_tests(len(log_p), FEWEST_TESTS, "a density")
        if pi0 is None:
            pi0 = 1.0 if looks_cut(log_p) else null_fraction.pi0(log_p, method="fixed", scale="log")
        lfdr[rows] = densities.lfdr_of_p(log_p, pi0)
    except NoFit as reason:
        notes = nothing_claimed(reason)
    guarantee = entries.LOCAL_FDR.guarantee(alpha)
    uniform = Assumption("uniform_pvalues", "Null p-values are uniform.")
    guarantee = guarantee.replacing(STANDARD_NORMAL, uniform)
    return decide_by_lfdr(
        entries.LOCAL_FDR,
        family,
        lfdr,
        alpha,
        guard=family.values if guarded else None,
        pi0=pi0,
        notes=notes,
        guarantee=guarantee,
    )


def _by_side(family: Family, z: Floats) -> Floats:
    """The two-sided p-values, weighted towards the side that has the effects.

    Shared noise would pick a side too. It shows in the other side, which must look standard normal.
    """
    above, below = (1 + np.count_nonzero(side > _EFFECT) for side in (z, -z))
    quiet = np.abs(z.compress(z < 0 if above > below else z > 0))
    if abs(np.sum(quiet - _HALF_MEAN)) >= _DEVIATIONS * _HALF_SD * math.sqrt(len(quiet)):
        return family.values
    weights = np.where(z > 0, above, below) * (2 / (above + below))
    return np.minimum(stepwise.divide_by_weights(family, weights), family.level(1))


def _from_z(
    z: Data,
    null: str,
    pi0: float | None,
    df: int | None,
    alpha: float,
    scale: Scale,
    missing: Missing,
    *,
    guarded: bool,
) -> LocalDiscoveries:
    from scipy.special import log_ndtr

    scores = as_floats(z, "z", allow_missing=missing != "raise", allow_infinite=True)
    present = ~np.isnan(scores)
    seen = scores[present]
    if len(seen) >= 20 and seen.min() >= 0:
        hint = "For p-values, write p=." if seen.max() <= 1 else "Keep their signs, or give p=."
        raise InputError("z", f"z has no negative value, so these are not z-scores. {hint}")
    df = df or (7 if len(seen) >= FEWEST_FOR_NULL else 4)
    (lfdr, cautious), fitted = np.ones((2, len(scores))), _THEORETICAL
    notes: tuple[Note, ...] = ()
    zeros = np.flatnonzero(scores == 0)
    if excess := 0 if null == "theoretical" else densities.excess_zeros(seen):
        present[zeros[:excess]] = False
        seen = scores[present]
        notes = (
            Note(
                "pile_at_zero",
                f"A pile of {excess:,} z-scores at 0 would narrow the null, and was not fitted.",
            ),
        )
    try:
        need_tests(len(seen), FEWEST_TESTS, "a density")
        need_tests(len(seen), 0 if null == "theoretical" else FEWEST_FOR_NULL, "the null")
        lfdr[present], cautious[present], fitted = densities.lfdr_of_z(seen, null, df, pi0)
    except NoFit as reason:
        notes += nothing_claimed(reason)
    if excess:
        lfdr[zeros] = cautious[zeros] = 1
    if null != "theoretical" and fitted.pi0 < 0.8:
        notes += (
            Note(
                "few_nulls",
                f"Only {fitted.pi0:.0%} of the tests look null, too few to trust this null.",
            ),
        )
    if null == "theoretical" and pi0 is None and fitted.pi0 < 0.8:
        notes += (
            Note(
                "few_nulls",
                f"Only {fitted.pi0:.0%} of the tests look standard normal. Unless the rest can "
                "be real, the null is wider or off centre; null='mle' estimates it.",
            ),
        )
    if null == "central_matching":
        notes += (
            Note(
                "central_matching",
                "Central matching tends to make `lfdr` too small, so "
                "discoveries must pass under null='mle' too.",
            ),
        )
    log_p = np.minimum(log_ndtr(-np.abs(scores - fitted.mean) / fitted.sd) + np.log(2), 0)
    family = check_family(from_log(log_p, scale), scale=scale, missing=missing, name="z")
    family.labels = row_labels(z)
    guarantee = entries.LOCAL_FDR.guarantee(alpha)
    if null != "theoretical":
        centre = Assumption(
            "empirical_null",
            "Null z-scores are normal, and nearly all the central z-scores are null.",
        )
        guarantee = guarantee.replacing(STANDARD_NORMAL, centre)
    return decide_by_lfdr(
        entries.LOCAL_FDR,
        family,
        lfdr,
        alpha,
        cautious,
        guard=_by_side(family, scores) if guarded else None,
        guarantee=guarantee,
        notes=notes,
        options={"null": null, "df": df},
        z=scores.copy(),
        pi0=fitted.pi0,
        null_mean=fitted.mean,
        null_sd=fitted.sd,
    )
