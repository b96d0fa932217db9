"""One p-value for each group, and BH inside each group. All values are natural logs."""

import math
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from soric.core import combiners, steps, stepwise
from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import check_choice
from soric.core.family import Family
from soric.core.grouping import matrices
from soric.core.guarantee import ANY_DEPENDENCE, POSITIVE_DEPENDENCE, VALID_PVALUES
from soric.core.scales import to_log
from soric.core.statements import Assumption, InputError, Note, option
from soric.structured.entries import FIXED_GROUPS

Combine: TypeAlias = Literal["simes", "bonferroni", "reshaped", "fisher", "stouffer"]
Dependence: TypeAlias = Literal["independent", "positive", "any"]

# A combined value below some level is decided by the members below that level alone.
BY_SMALLEST = ("simes", "bonferroni", "reshaped")
_PER_ZERO = 2.0**20  # A weight of 0 counts as the least other one over this.
COMBINATIONS = (*BY_SMALLEST, "fisher", "stouffer")


class Evidence(NamedTuple):
    """The log p-values of some of a layer's groups."""

    groups: Ints
    log_p: Floats


def check_combination(
    combine: Combine | None, dependence: Dependence, choices: tuple[str, ...] = COMBINATIONS
) -> Combine:
    """The combination to use, which must be valid under `dependence`."""
    check_choice(dependence, "dependence", ("positive", "any", "independent"))
    if combine is None:
        return "reshaped" if dependence == "any" else "simes"
    check_choice(combine, "combine", choices)
    if dependence == "any" and combine not in ("bonferroni", "reshaped"):
        raise InputError(
            "combine",
            f"combine={combine!r} is not valid under any dependence; use 'bonferroni' or "
            "'reshaped'.",
        )
    return combine


def assumptions(combine: Combine, dependence: Dependence) -> tuple[Assumption, ...]:
    """What BH (or under any dependence, BY) on the groups' p-values needs."""
    if dependence == "any":
        return (VALID_PVALUES, ANY_DEPENDENCE, FIXED_GROUPS)
    if combine == "simes" or is_raised(combine, dependence == "independent"):
        return (VALID_PVALUES, POSITIVE_DEPENDENCE, FIXED_GROUPS)
    inside = "may depend in any way" if combine in BY_SMALLEST else "are independent"
    between = Assumption(
        "positive_groups", "The groups' p-values are independent or positively dependent (PRDS)."
    )
    return (
        VALID_PVALUES,
        Assumption("within_groups", f"Tests in one group {inside}."),
        between,
        FIXED_GROUPS,
    )


def leaf_evidence(family: Family, ceiling: float) -> Evidence:
    """The hypotheses whose log p-value is at most `ceiling`; with 0, all that count."""
    values = family.values
    if ceiling >= 0 and family.count_missing and family.n_missing:
        values = np.where(np.isnan(values), family.level(1), values)
    rows = np.flatnonzero(values <= (ceiling if family.log else math.exp(ceiling)))
    return Evidence(rows, values[rows] if family.log else to_log(values[rows], "p"))


def counted_leaves(family: Family) -> Ints | None:
    """The hypotheses that count towards their groups' sizes; None if all do."""
    if family.count_missing or not family.n_missing:
        return None
    return np.flatnonzero(~np.isnan(family.values))


def is_raised(combine: str, vouched: bool) -> bool:
    """Whether this is a sum that must be raised to Simes' p-value.

    BH reads sums so far in their tails that a correlation too faint to see can triple its FDR.
    """
    return combine not in BY_SMALLEST and not vouched


def raised_note(combine: str, vouch: str) -> Note:
    """The note on sums that were raised. `vouch` is the way to avoid that."""
    return Note(
        "correlated",
        f"Correlated tests would mislead {option('combine', combine)}, so its p-values are raised "
        f"towards Simes', which bears them. For tests known to be independent, {vouch} gives the "
        "textbook values and can find far more.",
    )


def sum_notes(combine: str, dependence: str) -> tuple[Note, ...]:
    """What `aggregate` did to the groups' p-values."""
    if is_raised(combine, dependence == "independent"):
        return (raised_note(combine, option("dependence", "independent")),)
    return ()


def aggregate(
    log_p: Floats,
    codes: Ints,
    sizes: Ints,
    combine: Combine,
    ceiling: float,
    *,
    vouched: bool = False,
) -> Evidence:
    """The groups whose combined log p-value is at most `ceiling`.

    For the combinations in `BY_SMALLEST`, members above `ceiling` may be left out of `log_p`:
    `sizes` still counts them.
    """
    combiner = combiners.COMBINERS["simes" if combine == "reshaped" else combine]
    combined = np.full(len(sizes), np.nan)
    for groups, positions in matrices(codes, np.bincount(codes)):
        shown = positions.shape[1]
        values = log_p[positions[:, 0]] if shown == 1 else combiner(log_p[positions])[1]
        if combine in BY_SMALLEST:
            factor = sizes[groups] / shown
            if combine == "reshaped":
                factor *= steps.harmonic(sizes[groups])
            values = np.minimum(values + np.log(factor), 0)
        elif not vouched:
            values = np.maximum(values, combiners.simes(log_p[positions])[1])
        combined[groups] = values
    kept = np.flatnonzero(combined <= ceiling)
    return Evidence(kept, combined[kept])


def adjust_within(log_p: Floats, codes: Ints, sizes: Ints, rule: steps.Rule) -> Floats:
    """Adjusted values inside each group. Members left out of `log_p` count as p = 1."""
    adjusted = np.empty(len(log_p))
    for groups, positions in matrices(codes, np.bincount(codes)):
        m = sizes[groups, None].astype(np.float64)
        adjusted[positions] = stepwise.adjust_values(log_p[positions], rule, m, log=True)
    return adjusted


def step_rule(dependence: Dependence) -> steps.Rule:
    """BH, or BY under any dependence."""
    return steps.BY if dependence == "any" else steps.BH


def weighted(family: Family, weights: Data, combine: Combine) -> tuple[Family, Floats | None]:
    """The family of p / weight, and the weights, in units of the least so that none exceeds 1.

    Combining those, and multiplying by the mean weight of a group and its siblings, gives the
    group's weighted Simes p-value over its own weight, with both scaled to mean 1.
    """
    if weights is None:
        return family, None
    if combine not in BY_SMALLEST:
        raise InputError("weights", f"combine={combine!r} takes no weights; use 'simes'.")
    given = family.check_weights(weights, None)
    units = np.maximum(given / given[given > 0].min(initial=1) * _PER_ZERO, 1)
    values = stepwise.divide_by_weights(family, units)
    values[(given == 0) & ~np.isnan(values)] = family.level(1)
    return replace(family, values=values), units


def mean_weights(weights: Floats, codes: Ints, counted: Ints | None, sizes: Ints) -> Floats:
    """The mean weight of each group's counted members; 1 where it has none."""
    rows = slice(None) if counted is None else counted
    return np.maximum(np.bincount(codes[rows], weights[rows], len(sizes)) / np.maximum(sizes, 1), 1)
