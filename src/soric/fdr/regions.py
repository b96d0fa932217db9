"""The false discovery rate of a rejection region that was fixed in advance."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from soric.core.arrays import Bools, Data, Floats
from soric.core.catalog import Procedure
from soric.core.checks import check_alpha, check_choice, check_number, refuse
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.family import Missing
from soric.core.inputs import as_floats
from soric.core.results import Intervals, result_type
from soric.core.scales import Scale, reachable
from soric.core.statements import Assumption, InputError, Note
from soric.fdr import entries
from soric.fdr.covariates import counted_tests
from soric.fdr.lfdr import check_pi0
from soric.fdr.lfdr_entries import MIXTURE_IN_RUNS

_NULL_GRID = (-12.0, 12.0, 480_001)
_STRETCHES, _MEDIAN_SQUARE = 12, 0.455  # The second is that of a standard normal.
_MARGIN = 1.3  # For the error of a variance from so few stretches; set by simulation.
_FROM_BULK = 0.3  # The part of the bulk's design effect that covers a tail, likewise.
_INDEPENDENT_DRAWS = Assumption(
    "mixture", "The tests are drawn independently from one mixture of nulls and effects."
)


@result_type
class RegionFdr(Intervals):
    """The chance that a test in a region is null, as one interval.

    Attributes:
        inside: Which tests lie in the region.
        expected_nulls: How many nulls are expected there.
        pi0: The share of nulls, as given or estimated.
        cv: The estimate's coefficient of variation among independent tests. Its relative bias is
            about cv^2.

    Examples:
        >>> import soric
        >>> soric.fdr.bayes_fdr([3.5, 4.1, 0.2, -1.0], (3, 9)).n_inside
        2
    """

    inside: Bools
    expected_nulls: float
    pi0: float
    cv: float

    @property
    def fdr(self) -> float:
        """The estimate, as a number."""
        assert self.estimate is not None
        return float(self.estimate[0])

    @property
    def n_inside(self) -> int:
        """The number of tests in the region."""
        return int(np.count_nonzero(self.inside))

    def claim(self) -> str:
        return (
            f"The region holds {counted(self.n_inside, 'test')}. The chance that a test there is "
            f"null is estimated at {self.fdr:.3g}; the interval is {self.lower[0]:.3g} to "
            f"{self.upper[0]:.3g}, with {self.guarantee.headline}."
        )

    def summary(self) -> dict[str, Any]:
        names = ("fdr", "n_inside", "expected_nulls", "pi0", "cv")
        return {name: getattr(self, name) for name in names}


def _design_effect(hit: Bools, miss: Bools) -> float:
    """How many times the binomial variance the share of hits has, where neighbours are alike.

    It is read from the median gap between adjacent stretches of rows, which neither sorting nor a
    run of effects moves much.
    """
    if not ((length := len(hit) // _STRETCHES) and hit.any() and miss.any()):
        return 1.0
    share = np.count_nonzero(hit) / np.count_nonzero(hit | miss)
    sums = np.append(0, np.cumsum((1 - share) * hit - share * miss))
    gaps = sums[2 * length :] - 2 * sums[length:-length] + sums[: -2 * length]
    variance = np.median(gaps[:: 1 + length // 100] ** 2) / _MEDIAN_SQUARE * len(hit) / (2 * length)
    return max(float(_MARGIN * variance / (np.count_nonzero(hit) * (1 - share))), 1.0)


def _chance_limits(
    hit: Bools, miss: Bools, values: Floats, tail: float, dependence: str | None
) -> Floats:
    """Clopper and Pearson's limits, each of which errs with chance `tail`.

    Correlated tests count for fewer, as in Korn and Graubard (1998). A few long blocks may all
    miss the region by chance, but still show in which `values` are above their median.
    """
    from scipy.special import betaincinv

    independent = check_choice(dependence, "dependence", (None, "independent"))
    effect = 1.0
    if not independent and len(values):
        high = values > np.partition(values, len(values) // 2)[len(values) // 2]
        effect = max(_design_effect(hit, miss), _FROM_BULK * _design_effect(high, ~high))
    hits, misses = np.count_nonzero(hit) / effect, np.count_nonzero(miss) / effect
    lower = betaincinv(hits, misses + 1, tail) if hits else 0.0
    upper = betaincinv(hits + 1, misses, 1 - tail) if misses else 1.0
    return np.array([lower, upper])


def _region_result(
    entry: Procedure,
    alpha: float,
    estimate: float,
    limits: Floats,
    dependence: str | None,
    **fields: Any,
) -> RegionFdr:
    empty = not fields["inside"].any()
    estimate = 1.0 if empty else min(estimate, 1.0)
    guarantee = replace(entry.guarantee(alpha), condition="only neighbouring tests are correlated")
    if dependence:
        guarantee = guarantee.replacing(MIXTURE_IN_RUNS, _INDEPENDENT_DRAWS).if_independent()
        fields["options"] |= {"dependence": dependence}
    return RegionFdr(
        procedure=entry,
        guarantee=guarantee,
        alpha=alpha,
        notes=(Note("empty_region", "No test lies in the region, so the estimate is 1."),)
        if empty
        else (),
        estimate=np.array([estimate]),
        se=np.array([estimate * fields["cv"] if math.isfinite(fields["cv"]) else math.inf]),
        lower=np.minimum(limits[:1], 1),
        upper=np.minimum(limits[1:], 1),
        **fields,
    )


def _over(numerator: Any, denominators: Floats) -> Floats:
    """Quotients, infinite where the denominator is 0."""
    quotients = np.full(2, np.inf)
    np.divide(numerator, denominators, out=quotients, where=denominators > 0)
    return quotients


@documented(entries.BAYES_FDR)
def bayes_fdr(
    z: Data,
    region: Callable[[Floats], Data] | Data,
    *,
    pi0: float = 1.0,
    null_mean: float = 0.0,
    null_sd: float = 1.0,
    alpha: float = 0.05,
    dependence: Literal["independent"] | None = None,
) -> RegionFdr:
    """Efron's empirical Bayes estimate of the false discovery rate of a fixed region.

    Estimate P(null | z in region) as the nulls expected there over the tests seen there.

    The rate is pi0 P0(region) / P(region). Only the denominator is unknown, and the count in the
    region is binomial with that chance, so Clopper and Pearson's limits for it carry over.

    Args:
        z: Z-scores. Missing ones are left out.
        region: An interval (low, high) with its ends, which may be infinite; a list of them;
            or a function that says which of an array of z-scores lie in the region.
        pi0: The share of nulls. The default, 1, only bounds it, so the lower limit is then 0.
        null_mean: The mean of the null z-scores.
        null_sd: Their standard deviation.
        alpha: One minus the interval's coverage.
        dependence: By default the limits allow for correlated neighbours, so keep related tests
            together. "independent" gives the exact binomial limits.

    Returns:
        The estimate in `fdr`, with its interval in `lower` and `upper`.

    Examples:
        >>> import numpy as np
        >>> import soric
        >>> rng = np.random.default_rng(0)
        >>> z = rng.standard_normal(2000) + 3 * (np.arange(2000) < 200)
        >>> round(soric.fdr.bayes_fdr(z, (3, np.inf)).fdr, 3)
        0.026
    """
    alpha, share = check_alpha(alpha), check_pi0(pi0) or 1.0
    mean, sd = check_number(null_mean, "null_mean"), check_number(null_sd, "null_sd", positive=True)
    scores = as_floats(z, "z", allow_missing=True, allow_infinite=True)
    present = ~np.isnan(scores)
    if callable(region):
        inside = _members(region, scores) & present
        edges = np.linspace(*_NULL_GRID)
        held = _members(region, mean + sd * (edges[1:] + edges[:-1]) / 2)
        null_mass = _normal_mass(edges[:-1][held], edges[1:][held])
    else:
        lows, highs = _disjoint(region)
        last = np.searchsorted(lows, scores, "right") - 1
        inside = (last >= 0) & (scores <= highs[last])
        null_mass = _normal_mass((lows - mean) / sd, (highs - mean) / sd)
    m, count = int(np.count_nonzero(present)), int(np.count_nonzero(inside))
    known = share < 1
    hit = inside[present]
    chances = _chance_limits(hit, ~hit, scores[present], alpha / 2 if known else alpha, dependence)
    lower, upper = _over(share * null_mass, chances[::-1])
    return _region_result(
        entries.BAYES_FDR,
        alpha,
        m * share * null_mass / max(count, 1),
        np.array([lower if known else 0.0, upper]),
        dependence,
        options={"pi0": share, "null_mean": mean, "null_sd": sd},
        inside=inside,
        expected_nulls=m * share * null_mass,
        pi0=share,
        cv=math.sqrt((1 - count / m) / count) if count else math.inf,
    )


def _members(region: Callable[[Floats], Data], scores: Floats) -> Bools:
    inside = np.asarray(region(scores.copy()))
    if inside.dtype != bool or inside.shape != scores.shape:
        raise InputError(
            "region", "region must return True or False for each z-score that it is given."
        )
    return inside


def _disjoint(region: Data) -> tuple[Floats, Floats]:
    """The starts and ends of the union of some intervals."""
    ends = np.atleast_2d(as_floats(region, "region", ndim=None, allow_infinite=True))
    if ends.ndim != 2 or ends.shape[1] != 2 or not len(ends):
        raise InputError(
            "region", "region must be (low, high), a list of such pairs, or a function."
        )
    refuse(ends > ends[:, 1:], ends, "region", "an interval cannot start above its end.")
    ends = ends[np.argsort(ends[:, 0])]
    reached = np.maximum.accumulate(ends[:, 1])
    opens = np.append(True, ends[1:, 0] > reached[:-1])
    return ends[opens, 0], reached[np.roll(opens, -1)]


def _normal_mass(lows: Floats, highs: Floats) -> float:
    from scipy.special import ndtr

    return float(np.where(lows > 0, ndtr(-lows) - ndtr(-highs), ndtr(highs) - ndtr(lows)).sum())


@documented(entries.PFDR)
def pfdr(
    p: Data,
    threshold: float,
    *,
    lambda_: float = 0.5,
    alpha: float = 0.05,
    dependence: Literal["independent"] | None = None,
    scale: Scale = "p",
    missing: Missing = "omit",
) -> RegionFdr:
    """Estimate the positive FDR, E[V / R | R > 0], of rejecting every p <= `threshold`.

    This is Storey's estimate. For one value per test, use `qvalue(p, pfdr=True)`.

    The rate is at most threshold / (1 - lambda_) times P(p > lambda_) / P(p <= threshold). Given
    their sum the two counts are binomial with those odds, so Clopper and Pearson's upper limit
    carries over. Weak effects look like nulls, so the lower limit is 0.

    Args:
        threshold: The cut-off, as a plain p-value.
        lambda_: P-values above it estimate the share of nulls.
        alpha: One minus the interval's coverage.
        dependence: By default the limits allow for correlated neighbours, so keep related tests
            together. "independent" gives the exact binomial limits.

    Returns:
        The estimate in `fdr`, with its upper limit in `upper`.

    Examples:
        >>> import numpy as np
        >>> import soric
        >>> from scipy.stats import norm
        >>> rng = np.random.default_rng(0)
        >>> z = rng.standard_normal(2000) + 3 * (np.arange(2000) < 200)
        >>> round(soric.fdr.pfdr(norm.sf(z), 0.01).fdr, 3)
        0.108
    """
    alpha, threshold = check_alpha(alpha), check_alpha(threshold, "threshold")
    if check_alpha(lambda_, "lambda_") < threshold:
        raise InputError(
            "threshold", f"threshold is {threshold!r}; it cannot exceed lambda_, {lambda_!r}."
        )
    family, rows, log_p = counted_tests(p, scale, missing)
    inside = np.zeros(len(family.values), dtype=bool)
    inside[rows] = small = log_p <= reachable(threshold, family.tolerance, log=True)
    m, count = max(len(log_p), 1), int(np.count_nonzero(inside))
    above = log_p > reachable(lambda_, family.tolerance, log=True)
    large = int(np.count_nonzero(above))
    share = min(1.0, large / (m * (1 - lambda_))) or 1.0
    any_rejected = -math.expm1(m * math.log1p(-threshold))
    chances = _chance_limits(above, small, log_p, alpha, dependence)
    upper = _over(chances, 1 - chances)[1] * threshold / (1 - lambda_)
    found = _region_result(
        entries.PFDR,
        alpha,
        m * share * threshold / (max(count, 1) * any_rejected),
        np.array([0.0, upper if large else 1.0]),  # The list may have been cut at small p.
        dependence,
        options={"threshold": threshold, "lambda_": lambda_},
        inside=inside,
        expected_nulls=m * share * threshold,
        pi0=share,
        cv=math.sqrt(1 / count + 1 / large) if count and large else math.inf,
    )
    notes = family.notes() + found.notes
    if count and found.fdr > found.upper[0]:
        notes += (
            Note(
                "strict_cutoff",
                "At so strict a cut-off Storey's estimate errs far upwards; the upper limit is the "
                "better guide.",
            ),
        )
    return replace(found, notes=notes)
