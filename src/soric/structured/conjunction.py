"""Effects that are present in at least r of several studies."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from soric.core import combiners, reporting, stepwise
from soric.core.arrays import Array, Bools, Data, Floats, Ints
from soric.core.checks import check_alpha, check_choice, check_count, refuse
from soric.core.discoveries import Discoveries
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.family import Family, Missing, check_family
from soric.core.guarantee import VALID_PVALUES, Guarantee
from soric.core.inputs import as_floats
from soric.core.labels import aligned, column_labels, row_labels, same_labels
from soric.core.results import Test, result_type
from soric.core.scales import Scale, from_log, log1mexp, to_log
from soric.core.statements import Assumption, InputError, Note, option
from soric.structured import cross_screening, entries
from soric.structured.aggregation import refuse_correlated, step_rule

Combine: TypeAlias = Literal["bonferroni", "simes", "fisher", "stouffer"]

Dependence: TypeAlias = Literal["positive", "any"]

_INDEPENDENT = Assumption("independent_studies", "The studies are independent.")
_BETWEEN_STUDIES = {
    "bonferroni": entries.ANY_STUDIES,
    "simes": Assumption(
        "positive_studies", "The studies are independent or positively dependent (PRDS)."
    ),
    "fisher": _INDEPENDENT,
    "stouffer": _INDEPENDENT,
}
# A two-sided conjunction does not rise with each p-value, so their PRDS would not carry over.
_POSITIVE_CONJUNCTIONS = Assumption(
    "positive_conjunctions",
    "The features' conjunction p-values are independent or positively dependent (PRDS).",
)
_TWO_SIDED = Assumption("two_sided", "The p-values are two-sided, with equal tails.")
_INDEPENDENT_FEATURES = Assumption("independent_features", "Each study's features are independent.")
_WEAK_FEATURES = Assumption(
    "weak_dependence", "The features are many, and independent or only weakly dependent."
)
_IGNORABLE = Assumption(
    "ignorable_missing", "Whether a study's p-value is missing does not depend on its size."
)


def _log_matrix(family: Family, axis: int) -> Floats:
    """Log p-values with the studies along the last axis; NaN where one is left out."""
    logs = np.moveaxis(to_log(family.given, family.scale), axis, -1)
    return np.where(np.isnan(logs), 0.0, logs) if family.count_missing else logs


def _conjoin(log_p: Floats, r: int, combine: Combine) -> tuple[Floats, Floats]:
    """For each row, combine all but its r - 1 smallest values. NaN if it has fewer than r."""
    ascending = np.sort(log_p, axis=1)
    held = np.count_nonzero(~np.isnan(ascending), axis=1)
    statistic, combined = np.full((2, len(held)), np.nan)
    for size in r + np.flatnonzero(np.bincount(held)[r:]):
        rows = np.flatnonzero(held == size)
        statistic[rows], combined[rows] = combiners.COMBINERS[combine](
            ascending[rows, r - 1 : size]
        )
    return statistic, combined


def _check_independent(family: Family, axis: int, combine: Combine) -> None:
    """Decline a sum over studies that the features seen in all of them show to be correlated."""
    if _BETWEEN_STUDIES[combine] is _INDEPENDENT:
        logs = np.moveaxis(to_log(family.given, family.scale), axis, -1)
        logs = logs.reshape(-1, logs.shape[-1])
        refuse_correlated([logs[~np.isnan(logs).any(axis=1)]], combine, option("independent", True))


def _check_r(r: int, studies: int) -> int:
    if (r := check_count(r, "r")) > studies:
        held = counted(studies, "study", "studies")
        raise InputError("r", f"r is {r}, but there are p-values from only {held}.")
    return r


def _assumed(family: Family, combine: Combine) -> tuple[Assumption, ...]:
    omitted = family.n_missing and not family.count_missing
    return (VALID_PVALUES, _BETWEEN_STUDIES[combine], *([_IGNORABLE] if omitted else []))


def _conditioned(guarantee: Guarantee, *, vouched: bool) -> Guarantee:
    presumed = guarantee.assumes(_INDEPENDENT) and not vouched
    return guarantee.if_independent() if presumed else guarantee


def _missing_notes(family: Family) -> tuple[Note, ...]:
    fate = "taken as p = 1" if family.count_missing else "left out"
    return (
        (Note("missing", f"{counted(family.n_missing, 'missing value')}: {fate}."),)
        if family.n_missing
        else ()
    )


@documented(entries.PARTIAL_CONJUNCTION)
def partial_conjunction(
    p: Data,
    *,
    r: int = 2,
    combine: Combine = "bonferroni",
    independent: bool = False,
    alpha: float = 0.05,
    scale: Scale = "p",
    missing: Missing = "omit",
    axis: int | None = None,
) -> Test:
    """The partial conjunction test: are at least `r` of the hypotheses false?

    The r - 1 smallest p-values are dropped and the rest are combined.

    Args:
        p: One p-value per study. With `axis`, an array of separate tests.
        r: How many studies must show an effect. With 1 this is a global test.
        combine: "bonferroni" holds under any dependence, "simes" under positive dependence,
            and "fisher" and "stouffer" for independent studies.
        independent: Vouches for that. Otherwise those two decline many tests that show their
            studies to be correlated.
        missing: "omit" leaves a study out, "count" takes it as p = 1, "raise" refuses it. With
            fewer than `r` studies left, the p-value is 1.
        axis: The axis along which the studies lie.

    Returns:
        The test, with its `pvalue`.

    Examples:
        >>> import soric
        >>> round(soric.structured.partial_conjunction([0.001, 0.02, 0.3], r=2).pvalue, 3)
        0.04
    """
    alpha = check_alpha(alpha)
    check_choice(combine, "combine", _BETWEEN_STUDIES)
    family = check_family(p, scale=scale, missing=missing, axis=axis)
    logs = _log_matrix(family, axis or 0)
    r = _check_r(r, logs.shape[-1])
    if not independent:
        _check_independent(family, axis or 0, combine)
    statistic, combined = _conjoin(logs.reshape(-1, logs.shape[-1]), r, combine)
    notes = _missing_notes(family)
    if short := int(np.count_nonzero(np.isnan(combined))):
        notes += (
            Note("few_studies", f"{counted(short, 'test')} with fewer than {r} studies got p = 1."),
        )
    shape = logs.shape[:-1]
    combined = np.where(np.isnan(combined), 0.0, combined)
    entry = entries.PARTIAL_CONJUNCTION
    guarantee = replace(entry.guarantee(alpha), assumptions=_assumed(family, combine))
    return Test(
        procedure=entry,
        guarantee=_conditioned(guarantee, vouched=independent),
        alpha=alpha,
        notes=notes,
        options={"r": r, "combine": combine},
        labels=(row_labels if axis in (1, -1) else column_labels)(p) if len(shape) == 1 else None,
        statistic=statistic.reshape(shape) if shape else statistic.item(),
        log_pvalue=combined.reshape(shape) if shape else combined.item(),
    )


@result_type
class Replicated(Discoveries):
    """Features that replicate. `p` holds their partial conjunction p-values.

    Attributes:
        r: How many studies had to show an effect.
        study_p: The studies' own p-values, features by studies.
        studies: The studies' names, where the input had them.
        n_studies: In how many studies each feature was observed.
        direction: With `effects`, the sign that replicates; 0 where nothing is claimed.

    Examples:
        >>> import soric
        >>> P = [[1e-5, 1e-4], [1e-6, 0.6], [0.4, 0.3]]
        >>> soric.structured.replicability(P).n_studies
        array([2, 2, 2])
    """

    r: int
    study_p: Floats
    studies: Array | None
    n_studies: Ints
    direction: Ints | None

    # No histogram: conjunction p-values are far from uniform by design.
    plots: ClassVar[tuple[str, ...]] = ("structured.studies", "discoveries.levels")

    def claim(self) -> str:
        way = "in either direction" if self.direction is None else "in one direction"
        found = (
            f"An effect {way} in at least {self.r} of {self.study_p.shape[1]} studies for "
            f"{self.n_rejected:,} of {counted(self.m, 'feature')}, with {self.guarantee}"
        )
        return f"{self.guarantee.qualified(found)}."

    def at_level(self, alpha: float) -> str | None:
        return None if self.options.get("screening") == "r-values" else super().at_level(alpha)

    def columns(self) -> dict[str, Array]:
        signs = {} if self.direction is None else {"direction": self.direction}
        return {"n_studies": self.n_studies, **super().columns(), **signs}


@documented(entries.REPLICABILITY)
def replicability(
    P: Data,
    *,
    r: int = 2,
    combine: Combine = "bonferroni",
    effects: Data = None,
    independent: bool = False,
    dependence: Dependence = "positive",
    alpha: float = 0.05,
    m: int | None = None,
    scale: Scale = "p",
    missing: Missing = "omit",
) -> Replicated:
    """Replicability analysis: find the features with an effect in at least `r` studies.

    Why this holds under PRDS: a null feature's p-value is at least the combination of n - r + 1
    null ones, and the count of discoveries never rises with a p-value. Bonferroni's and Simes's
    combinations split into BH's own terms for those nulls. For Fisher's and Stouffer's sums over
    independent studies, each term rises in law with the sum (Efron 1965), so PRDS carries over.

    Args:
        P: P-values, with features in rows and studies in columns.
        r: How many studies must show an effect.
        combine: As for `partial_conjunction`.
        effects: Signed effects in the shape of `P`, whose p-values must then be two-sided. A
            feature then replicates only if `r` studies agree in sign. Without them, opposite
            effects count too.
        independent: Whether the studies share no subjects. They then screen each other's
            features, which finds far more: two by Bogomolov and Heller's r-values, which hold at
            this `alpha` alone, and more by AdaFilter, whose guarantee is asymptotic.
        dependence: Between features: "positive" (BH) or "any" (BY).
        alpha: The level of the FDR.
        m: The number of features tested, where `P` holds only some, such as one study's hits.
        missing: "omit" judges a feature by the studies that have it, and leaves it out of `m`
            if they are fewer than `r`. Where a study may have dropped a feature for its large
            p-value, use "count", which takes it as p = 1.

    Returns:
        A decision and an adjusted p-value for each feature.

    Examples:
        >>> import soric
        >>> P = [[1e-5, 1e-4], [1e-6, 0.6], [0.4, 0.3]]
        >>> soric.structured.replicability(P).rejected
        array([ True, False, False])
    """
    alpha = check_alpha(alpha)
    check_choice(combine, "combine", _BETWEEN_STUDIES)
    check_choice(dependence, "dependence", ("positive", "any"))
    studies = check_family(P, scale=scale, missing=missing, axis=0, name="P")
    if studies.given.ndim != 2:
        raise InputError("P", "P must be a matrix, with features in rows and studies in columns.")
    studies.labels = row_labels(P)
    logs = _log_matrix(studies, 1)
    r = _check_r(r, logs.shape[1])
    if not independent:
        _check_independent(studies, 1, combine)
    assumed = _assumed(studies, combine)
    sides = [logs]
    if effects is not None:
        aligned(P=P, effects=effects)
        studied, signed = column_labels(P), column_labels(effects)
        if studied is not None and signed is not None and set(studied) == set(signed):
            same_labels(P=studied, effects=signed)  # Other names, as beta_1 by p_1, go in order.
        sides = _one_sided(logs, effects, np.isnan(studies.given))
        assumed += (_TWO_SIDED,)
    conjunctions = np.array([_conjoin(side, r, combine)[1] for side in sides])
    combined = np.minimum(conjunctions.min(axis=0) + math.log(len(sides)), 0)
    # Conjunction p-values are far from uniform, so only the studies' own can show a cut list.
    tested = int(np.count_nonzero(~np.isnan(combined)))
    family = check_family(
        from_log(combined, scale), tested if m is None else m, scale=scale, lift=False
    )
    family.tolerance, family.labels = studies.tolerance, studies.labels
    notes = _missing_notes(studies)
    if m is None:
        notes += _filtered_notes(studies, ~np.isnan(combined))
    if family.n_missing:
        short = counted(family.n_missing, "feature")
        notes += (Note("few_studies", f"{short} in fewer than {r} studies: not tested."),)
    positive = entries.POSITIVE_FEATURES if effects is None else _POSITIVE_CONJUNCTIONS
    between = entries.ANY_FEATURES if dependence == "any" else positive
    guarantee = replace(entries.REPLICABILITY.guarantee(alpha), assumptions=(*assumed, between))
    options: dict[str, Any] = {"r": r, "combine": combine, "dependence": dependence}
    rule: Any = step_rule(dependence)
    if independent and (screening := _screening(logs.shape[1], r, combine, dependence, family)):
        adjusted, guarantee = _screened(sides, screening, r, guarantee, dependence)
        best = np.where(np.isnan(combined), np.nan, adjusted.min(axis=0))
        rule, options = best if family.log else np.exp(best), {**options, "screening": screening}
    found = stepwise.discover(
        entries.REPLICABILITY,
        family,
        rule,
        alpha,
        guarantee=_conditioned(guarantee, vouched=independent),
        result=Replicated,
        options=options,
        r=r,
        study_p=studies.given,
        studies=None if (names := column_labels(P)) is None else np.asarray(names),
        n_studies=np.count_nonzero(~np.isnan(studies.given), axis=1),
        direction=None,
    )
    signs = np.where(conjunctions[0] <= conjunctions[-1], 1, -1) * found.rejected
    return replace(found, notes=notes, direction=None if effects is None else signs)


def _screening(count: int, r: int, combine: Combine, dependence: Dependence, family: Family) -> str:
    """The screening rule for independent studies; none where only BH on conjunctions is valid."""
    if family.m > family.observed.sum():
        raise InputError(
            "m",
            "Screening counts each study's small p-values, so it needs every feature that has "
            f"one, and no {option('m')}.",
        )
    if count == r == 2:
        return "r-values"
    return "adafilter" if r > 1 and combine == "bonferroni" and dependence != "any" else ""


def _screened(
    sides: list[Floats], screening: str, r: int, guarantee: Guarantee, dependence: Dependence
) -> tuple[Floats, Guarantee]:
    guarantee = guarantee.replacing(entries.ANY_STUDIES, _INDEPENDENT)
    within = _INDEPENDENT_FEATURES if screening == "r-values" else _WEAK_FEATURES
    for positive in (entries.POSITIVE_FEATURES, _POSITIVE_CONJUNCTIONS):
        guarantee = guarantee.replacing(positive, within)
    if screening == "adafilter":
        return cross_screening.adafilter(sides, r), guarantee.assuming(kind="asymptotic")
    reshaped = dependence == "any"
    return cross_screening.two_studies(sides, guarantee.level, any_dependence=reshaped), guarantee


def _filtered_notes(studies: Family, tested: Bools) -> tuple[Note, ...]:
    """Decline features that were picked by one study's p-values, as hits sent for follow-up are."""
    notes = [each for each in studies.notes() if each.key != "missing"]
    for column in to_log(studies.given[tested], studies.scale).T:
        seen = column[~np.isnan(column)]
        # Many gaps that count as p = 1 are the rows that a cut dropped.
        restored = studies.count_missing and len(seen) < 0.9 * len(column)
        if not restored and seen.max(initial=-np.inf) <= math.log(reporting.HIGHEST_CUT):
            notes += reporting.check_whole(reporting.UpperEnd.of(seen), len(seen))
    return tuple({each.key: each for each in reversed(notes)}.values())


def _one_sided(logs: Floats, effects: Data, absent: Array) -> list[Floats]:
    """The log p-values for a positive effect, and those for a negative one."""
    signed = as_floats(effects, "effects", ndim=2, allow_missing=True, allow_infinite=True)
    if signed.shape != logs.shape:
        raise InputError(
            "effects", f"effects has shape {signed.shape}, but P has shape {logs.shape}."
        )
    refuse(np.isnan(signed) & ~absent, signed, "effects", "every p-value needs its effect.")
    along = logs - math.log(2)
    against = np.where(absent, logs, log1mexp(along))
    return [np.where((sign * signed > 0) & ~absent, along, against) for sign in (1, -1)]
