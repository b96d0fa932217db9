"""One p-value for each group, and BH inside each group. All values are natural logs."""

import math
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from soric.core import combiners, shared_noise, steps, stepwise
from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import check_choice
from soric.core.family import Family
from soric.core.grouping import matrices
from soric.core.guarantee import ANY_DEPENDENCE, POSITIVE_DEPENDENCE, VALID_PVALUES
from soric.core.scales import to_log
from soric.core.statements import Assumption, Declined, InputError, option
from soric.structured.entries import FIXED_GROUPS

Combine: TypeAlias = Literal["simes", "bonferroni", "reshaped", "fisher", "stouffer"]
Dependence: TypeAlias = Literal["independent", "positive", "any"]

# A combined value below some level is decided by the members below that level alone.
BY_SMALLEST = ("simes", "bonferroni", "reshaped")
_PER_ZERO = 2.0**20  # A weight of 0 counts as the least other one over this.
_PLAIN_CORRELATION = 2.75  # In standard errors. A refusal must be rare for independent tests.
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
    if combine == "simes":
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


def refuse_correlated(log_p: list[Floats], combine: str, vouch: str) -> None:
    """Decline to sum the tests in each row if the rows show them to be correlated.

    BH reads such sums far in their tails, where no allowance is sure. `vouch` is the way round.
    """
    some = [np.exp(each) for each in shared_noise.sample(log_p)]
    if shared_noise.correlation_allowance(some, _PLAIN_CORRELATION):
        raise Declined(
            "correlated",
            f"The tests that {option('combine', combine)} would sum look correlated, so noise "
            f"would pass for effects. {option('combine', 'simes')} bears that. If they are known "
            f"to be independent, give {vouch}.",
        )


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
    alike = list(matrices(codes, np.bincount(codes)))
    if combine not in BY_SMALLEST and not vouched:
        members = [log_p[positions] for _, positions in alike]
        refuse_correlated(members, combine, option("dependence", "independent"))
    for groups, positions in alike:
        shown = positions.shape[1]
        values = log_p[positions[:, 0]] if shown == 1 else combiner(log_p[positions])[1]
        if combine in BY_SMALLEST:
            factor = sizes[groups] / shown
            if combine == "reshaped":
                factor *= steps.harmonic(sizes[groups])
            values = np.minimum(values + np.log(factor), 0)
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
