"""BH with an estimated null fraction: Storey's procedure and q-values."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from soric.core import steps, stepwise
from soric.core.arrays import Bools, Data, Floats
from soric.core.checks import check_alpha, check_choice
from soric.core.discoveries import Discoveries
from soric.core.docstrings import documented
from soric.core.family import Family, FamilySize, Missing, check_family
from soric.core.guarantee import Guarantee
from soric.core.results import result_type
from soric.core.scales import Scale, divide, from_log, multiply, reachable
from soric.core.statements import Assumption, InputError, Note, option
from soric.fdr import entries
from soric.fdr.level_lambda import HIGHEST_LAMBDA, QValues, given_a_discovery
from soric.fdr.null_fraction import ESTIMATORS, Estimator, check_lambdas, estimate_pi0

# Fewer tests cannot show whether the list was cut short.
_FEWEST_TESTS = 10
# A list is taken as cut short when so many uniform p-values would rarely end so low. Near 1 it
# takes more evidence, so that whole lists keep their estimate.
_CUT_CHANCE = 0.01
_CUT_BELOW = 0.95
_HOLE_CHANCE = 0.001
# Storey's procedure distrusts an empty tail in a family of this size.
_EMPTY_TAIL_TESTS = 50
_WORTH_A_NOTE = 0.95
_UNIFORM_UP_TO_CUT = Assumption(
    "uniform_up_to_cut", "Null p-values are uniform up to the largest one observed."
)


@result_type
class AdaptiveDiscoveries(Discoveries):
    """Discoveries from a procedure that estimates the null fraction.

    Attributes:
        pi0: The estimate as used, which may exceed 1. With separate families, an array of one
            each, in the order of their sorted labels.

    Examples:
        >>> import soric
        >>> soric.fdr.storey([0.001, 0.008, 0.02, 0.3, 0.8], lambda_=0.5).pi0
        0.8
    """

    pi0: Any

    def at_level(self, alpha: float) -> str | None:
        lambda_follows = np.array_equal(self.options.get("lambda_", 0), self.alpha)
        return None if lambda_follows else super().at_level(alpha)

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "pi0": self.pi0}


@documented(entries.STOREY)
def storey(
    p: Data,
    *,
    lambda_: float | None = None,
    alpha: float = 0.05,
    m: FamilySize = None,
    by: Data = None,
    scale: Scale = "p",
    missing: Missing = "omit",
    axis: int | None = None,
) -> AdaptiveDiscoveries:
    """Control the false discovery rate by Storey's adaptive procedure.

    BH at level alpha / pi0 among the p-values up to `lambda_`.

    pi0 is (1 + #{p > lambda}) / (m (1 - lambda)). It is not capped at 1, which would void the
    finite-sample guarantee. Tests counted in `m` but absent count as above lambda. A family of
    50 or more with nothing above lambda was probably filtered, and gets pi0 = 1.

    Args:
        lambda_: P-values above it estimate the null fraction, and adjust to 1. Fix it before
            seeing them. The default is `alpha`, up to 0.5, which bears tests that share noise, as
            genes do; `qvalue` gives the same decisions, with adjusted values for every level.
            The textbook 0.5 finds more weak effects, but needs independent tests.

    Returns:
        The decisions and adjusted p-values, with the estimated null fraction in `pi0`.

    Examples:
        >>> import soric
        >>> found = soric.fdr.storey([0.001, 0.008, 0.02, 0.3, 0.8])
        >>> round(found.pi0, 2), found.n_rejected
        (0.63, 3)
    """
    alpha = check_alpha(alpha)
    lambda_ = min(alpha, HIGHEST_LAMBDA) if lambda_ is None else check_alpha(lambda_, "lambda_")
    family = check_family(p, m, by, scale, missing, axis)
    eligible = family.values <= reachable(lambda_, family.tolerance, log=family.log)
    estimates, distrusted = storey_pi0(
        family.sizes - family.totals(eligible), family.sizes, lambda_
    )
    note = Note(
        "empty_tail",
        f"No p-value exceeds lambda = {lambda_:g}{_where(distrusted)}, so the null fraction "
        "cannot be estimated and was set to 1.",
    )
    guarantee = entries.STOREY.guarantee(alpha)
    return stepwise.discover(
        entries.STOREY,
        family,
        steps.BH,
        alpha,
        values=_scaled(family, family.values, estimates, eligible),
        guarantee=guarantee.if_independent() if lambda_ > alpha else guarantee,
        notes=(note,) if distrusted.any() else (),
        options={"lambda_": lambda_},
        result=AdaptiveDiscoveries,
        pi0=family.per_family(estimates),
    )


def _null_fraction(n_above: Any, m: Any, lambda_: float) -> Any:
    return (1 + n_above) / (np.maximum(m, 1) * (1 - lambda_))


def storey_pi0(n_above: Any, m: Any, lambda_: float) -> tuple[Any, Any]:
    """Storey's null fraction from the count above lambda, and whether an empty tail made it 1."""
    estimate = _null_fraction(n_above, m, lambda_)
    distrusted = np.equal(n_above, 0) & np.greater_equal(m, _EMPTY_TAIL_TESTS) & (estimate < 1)
    return np.where(distrusted, 1.0, estimate), distrusted


def _scaled(family: Family, p: Floats, estimates: Floats, eligible: Bools) -> Floats:
    """pi0 times p, or infinity for a p-value that may not be rejected."""
    scaled = multiply(p, family.spread(estimates), log=family.log)
    return np.where(eligible | np.isnan(scaled), scaled, np.inf)


def _where(chosen: Bools) -> str:
    return "" if len(chosen) == 1 else f" in {chosen.sum():,} of {len(chosen):,} families"


@documented(entries.QVALUE)
def qvalue(
    p: Data,
    *,
    pi0: Literal["auto"] | Estimator | float = "auto",
    lambda_: Data = None,
    pfdr: bool = False,
    alpha: float = 0.05,
    m: FamilySize = None,
    by: Data = None,
    scale: Scale = "p",
    missing: Missing = "omit",
    axis: int | None = None,
) -> AdaptiveDiscoveries:
    """Storey's q-values: BH's adjusted values times the estimated null fraction.

    By default each is the least level at which `storey` rejects the test, which bears tests that
    share noise, as genes do. A list that seems cut off at some p-value is judged on the range
    observed, unless `m` says that it is whole.

    Args:
        pi0: "auto", a known null fraction, or an estimator of `soric.fdr.pi0`, used as R would
            wherever it gives a positive estimate. "smoother" is R's default, and Storey and
            Tibshirani's. It finds more weak effects, but needs nearly independent tests.
        lambda_: That estimator's lambda or lambdas. Alone, one number means "fixed".
        pfdr: Estimate the positive FDR, which is conditional on making a discovery.

    Returns:
        The q-values in `adjusted`, the decisions in `rejected`, and the null fraction in `pi0`.
        By default that is the estimate at `alpha`.

    Examples:
        >>> import soric
        >>> soric.fdr.qvalue([0.001, 0.008, 0.02, 0.3, 0.8], pi0=0.5).adjusted.round(4)
        array([0.0025, 0.01  , 0.0167, 0.1875, 0.4   ])
    """
    alpha = check_alpha(alpha)
    family = check_family(p, m, by, scale, missing, axis)
    if pi0 == "auto" and lambda_ is not None:
        pi0 = "smoother" if np.ndim(lambda_) else "fixed"
    if not isinstance(pi0, str):
        plan = _known(family, pi0, lambda_, alpha)
    elif check_choice(pi0, "pi0", ("auto", *ESTIMATORS)) == "auto":
        plan = _at_own_levels(family, alpha)
    else:
        plan = _estimate(family, pi0, lambda_, alpha)
    guarantee, notes = plan.guarantee, plan.notes
    if plan.cut.any():
        guarantee = guarantee.assuming(_UNIFORM_UP_TO_CUT, kind="asymptotic")
        notes += (_cut_note(plan.cut),)
    if pfdr:
        guarantee = replace(guarantee, error_rate="pFDR").assuming(kind="asymptotic")
    rule, values = plan.ranking(family, pfdr=pfdr)
    return stepwise.discover(
        entries.QVALUE,
        family,
        rule,
        alpha,
        values=values,
        guarantee=guarantee,
        notes=notes,
        options={"pi0": pi0, "pfdr": pfdr} | ({} if lambda_ is None else {"lambda_": lambda_}),
        result=AdaptiveDiscoveries,
        pi0=family.per_family(plan.estimates),
    )


def _cut_note(cut: Bools) -> Note:
    return Note(
        "null_fraction",
        f"The list may have been cut off at its largest p-value{_where(cut)}: fell back on "
        "Storey's finite-sample estimator over the range observed. Giving the number of tests "
        f"made as {option('m')}, even if all are here, usually finds more.",
    )


@dataclass(frozen=True)
class _Plan:
    """How each family gets its q-values.

    Attributes:
        estimates: The null fraction.
        ceilings: The largest p-value that may be rejected with it. None to estimate it anew at
            each level.
        values: The p-values to rank.
        cut: Whether the list is judged on the range observed.
    """

    estimates: Floats
    ceilings: Floats | None
    values: Floats
    cut: Bools
    guarantee: Guarantee
    notes: tuple[Note, ...] = ()

    def ranking(self, family: Family, *, pfdr: bool) -> tuple[steps.Rule, Floats]:
        """The step rule, and what it sorts."""
        if self.ceilings is None:
            return QValues(pfdr), self.values
        values, logs = self.values, np.log(self.ceilings) + family.tolerance
        eligible = values <= family.spread(logs if family.log else np.exp(logs))
        if pfdr:
            sizes = family.spread(np.maximum(family.sizes, 1))
            values = given_a_discovery(values, sizes, family.log)
        return steps.BH, _scaled(family, values, self.estimates, eligible)


def _known(family: Family, pi0: float, lambda_: Data, alpha: float) -> _Plan:
    if lambda_ is not None:
        raise InputError(
            "lambda_", "lambda_= serves to estimate the null fraction, which pi0= already gives."
        )
    known = 1.0 if pi0 == 1 else check_alpha(pi0, "pi0 (if not 1)")
    guarantee = entries.BH.guarantee(alpha).assuming(
        Assumption(
            "known_null_fraction",
            f"At most a fraction {known:g} of the hypotheses are true nulls.",
        )
    )
    ones = np.ones(len(family.sizes))
    return _Plan(known * ones, ones, family.values, np.zeros(len(ones), bool), guarantee)


def _at_own_levels(family: Family, alpha: float) -> _Plan:
    """The default q-values."""
    largest, n_above, cut, _ = _Tail.of(family)
    m, top, lambda_ = family.sizes, np.where(cut, largest, 1.0), min(alpha, HIGHEST_LAMBDA)
    values = family.values
    if cut.any():
        values = divide(values, family.spread(top), log=family.log)
    n_below = family.totals(values <= reachable(lambda_, family.tolerance, log=family.log))
    estimates = _null_fraction(m - n_below, m, lambda_) / top
    # R's estimate is near this one, from the upper half, here raised by two standard errors.
    upper_half = 2 * (n_above + 2 * np.sqrt(n_above + 1)) / np.maximum(m, 1)
    note = Note(
        "smoother",
        f"R's qvalue would give smaller q-values here. {option('pi0', 'smoother')} "
        "reproduces them, but needs independent tests.",
    )
    notes = (note,) if (~cut & (upper_half < _WORTH_A_NOTE * estimates)).any() else ()
    guarantee = entries.QVALUE.guarantee(alpha)
    if alpha > HIGHEST_LAMBDA:
        guarantee = guarantee.assuming(kind="asymptotic")
    return _Plan(estimates, None, values, cut, guarantee, notes)


class _Tail(NamedTuple):
    """Per family, the largest p-value, the number above 1/2, and whether that shows a cut."""

    largest: Floats
    n_above: Floats
    cut: Bools
    few: Bools

    @classmethod
    def of(cls, family: Family) -> "_Tail":
        p = from_log(family.values, "p") if family.log else family.values
        m = family.sizes
        n_above = m - family.totals(p <= 0.5 * (1 + family.tolerance))
        largest = np.full(len(m), 1e-300)
        if family.codes is None:
            largest[0] = np.fmax.reduce(p, initial=1e-300)
        else:
            np.fmax.at(largest, family.codes, p)
        ends_early = np.where(
            largest < _CUT_BELOW, largest**m < _CUT_CHANCE, largest ** (2 * n_above) < _HOLE_CHANCE
        )
        few = (m < _FEWEST_TESTS) | (family.totals(p < family.spread(largest)) == 0)
        # A caller who gives m has said that nothing else was dropped.
        return cls(largest, n_above, ends_early & ~few & (not family.declared), few)


def _estimate(family: Family, estimator: str, lambda_: Data, alpha: float) -> _Plan:
    p = from_log(family.values, "p") if family.log else family.values
    m, (largest, _, cut, few) = family.sizes, _Tail.of(family)
    estimates = estimate_pi0(family, estimator, check_lambdas(estimator, lambda_))
    partial, failed = m > family.observed, estimates == 0
    plain = partial | (failed & few)
    failed &= ~plain
    cut = cut & failed

    # Given the largest p-value, the other nulls are uniform below it, and it is Storey's "+ 1".
    top = np.where(cut, largest, 1.0)
    upper_half = m - family.totals(p <= family.spread(top) / 2 * (1 + family.tolerance))
    fallback = _null_fraction(upper_half - cut, m, 0.5) / top
    as_bh = "fell back on a null fraction of 1, as in BH."
    notes = [
        Note("null_fraction", f"{reason}{_where(chosen)}: {remedy}")
        for chosen, reason, remedy in (
            (partial, "Some tests counted in m are absent", as_bh),
            (plain & ~partial & (m > 0), "Too few distinct p-values to estimate from", as_bh),
            (
                failed & ~cut,
                f"The {estimator} estimate of the null fraction is unreliable for so few "
                "(or so few large) p-values",
                "fell back on Storey's finite-sample estimator with lambda = 0.5.",
            ),
        )
        if chosen.any()
    ]
    guarantee = replace(
        entries.QVALUE.guarantee(alpha), kind="asymptotic", assumptions=entries.SMOOTHER_ASSUMPTIONS
    )
    if (failed | plain).all():
        guarantee = (entries.BH if plain.all() else entries.STOREY).guarantee(alpha)
    return _Plan(
        np.where(plain, 1.0, np.where(failed, fallback, estimates)),
        np.where(failed, top / 2, 1.0),
        family.values,
        cut,
        guarantee if plain.all() else guarantee.if_independent(),
        tuple(notes),
    )
