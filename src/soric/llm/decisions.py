"""From paired differences to p-values, max-t adjustments and the intervals that agree with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from soric.core.arrays import Bools, Floats, Ints
from soric.core.checks import TOLERANCE
from soric.core.display import counted
from soric.core.max_statistic import stepdown_pvalues
from soric.core.montecarlo import monte_carlo_pvalue, tie_floor
from soric.core.statements import Assumption, Note, option
from soric.llm import entries
from soric.llm.joining import Task
from soric.llm.paired import Differences, Moments, allows_runs
from soric.llm.scale import scale_assumption
from soric.llm.sign_flips import count_flips

PairedTest: TypeAlias = Literal["bounded", "sign-flip", "t"]
TESTS: tuple[PairedTest, ...] = ("bounded", "sign-flip", "t")


@dataclass(frozen=True, eq=False)
class Evidence:
    """The tests of all cells.

    Attributes:
        p: Two-sided p-values.
        plain: The same without the allowances for rare items and for runs.
        joint: Max-t adjusted p-values, if asked for.
        maxima: The largest statistic under each draw of signs, in ascending order, likewise.
    """

    p: Floats
    plain: Floats
    joint: Floats | None = None
    maxima: Floats | None = None

    def levels(self, moments: Moments, alpha: float) -> Floats:
        """The level at which single-step max-t in effect tests each cell."""
        assert self.maxima is not None
        allowed = int(alpha * (len(self.maxima) + 1) * (1 + TOLERANCE))
        square = self.maxima[-allowed] ** 2 if allowed else np.inf
        return np.clip(moments.flipped_levels(square), alpha / len(self.p), alpha)


def needs_draws(moments: Moments, test: str, *, maximum: bool) -> bool:
    """Whether signs must be flipped at random."""
    return maximum or (test != "t" and not moments.signs_only.all())


def weigh(
    tasks: Sequence[Differences],
    moments: Moments,
    test: str,
    count: int,
    seed: int | None,
    *,
    maximum: bool,
    step_down: bool = False,
) -> Evidence:
    """Test every cell, with `count` sign flips if there is a `seed`.

    The "bounded" test also needs Gaffke's one-sided p-value to meet the two-sided level. Items
    too rare to have been drawn mislead a test in one direction only, so that is enough, and
    costs far less than halving the level.
    """
    scale = moments.scale
    observed = statistic = np.abs(moments.total) * scale
    floor, exact = np.zeros(len(scale)), moments.binary & ~moments.widened
    if test == "bounded" and (maximum or not exact.all()):
        floor = np.maximum(moments.t_pvalues(), moments.gaffke_pvalues())
        statistic = np.minimum(observed, np.sqrt(moments.flipped_square(floor)))
        if step_down:  # Flips of independent 0/1 scores need no allowance.
            statistic = np.where(exact, observed, statistic)
    alone: Ints = np.zeros(len(scale), np.intp)
    jointly: Ints = alone
    maxima: Floats = np.zeros(0)
    if seed is not None:
        stepped = statistic if maximum and step_down else None
        alone, jointly, maxima = count_flips(tasks, scale, observed, stepped, count, seed)
    # Where no draw reaches the statistic, Hoeffding's bound may go below the resolution. That
    # changes nothing at levels above the resolution, and below it the bound is valid alone.
    bound = np.where(alone == 0, 2 * np.exp(-(observed**2) / 2), 1.0)
    flipped = np.minimum(monte_carlo_pvalue(alone, count), bound)
    plain = np.where(moments.signs_only, moments.sign_pvalues(), flipped)
    plain = moments.t_pvalues() if test == "t" else plain
    p = np.where(exact, plain, np.maximum(plain, floor))
    if not maximum:
        return Evidence(p, plain)
    ordered = np.sort(maxima)
    if step_down:
        joint = stepdown_pvalues(statistic, jointly, count)
    else:
        joint = monte_carlo_pvalue(count - ordered.searchsorted(tie_floor(statistic)), count)
    return Evidence(p, plain, np.maximum(joint, p), ordered)


def agreeing(lower: Floats, upper: Floats, rejected: Bools) -> tuple[Floats, Floats, list[Note]]:
    """Intervals that leave out 0 exactly where the test rejects.

    Widening one, or showing none, keeps their guarantee.
    """
    unclear = rejected & (lower <= 0) & (upper >= 0)
    lower = np.where(unclear, np.nan, np.where(rejected, lower, np.minimum(lower, 0)))
    upper = np.where(unclear, np.nan, np.where(rejected, upper, np.maximum(upper, 0)))
    text = (
        f"No interval is given for {counted(int(unclear.sum()), 'real difference')} whose sign is "
        "clear, but for which limits that hold for all rows at once would reach 0."
    )
    return lower, upper, [Note("no_interval", text)] if unclear.any() else []


def paired_assumptions(
    differences: Sequence[Differences], test: str, tasks: Sequence[Task]
) -> tuple[Assumption, ...]:
    """What the paired tests need, for these data."""
    clustered = any(task.clusters is not None for task in tasks)
    gaps = any(np.isnan(task.values).any() for task in tasks)
    graded = not all(each.binary for each in differences)
    runs = [allows_runs(task, test) for task in tasks if task.clusters is None]
    return (
        *[entries.INDEPENDENT_CLUSTERS] * clustered,
        *[entries.RELATED_NEIGHBOURS] * any(runs),
        *[entries.INDEPENDENT_ITEMS] * (not all(runs)),
        *[entries.SYMMETRY] * (test == "sign-flip" and graded),
        *[scale_assumption({task.scale for task in tasks})] * (test == "bounded" and graded),
        *[entries.MISSING_AT_RANDOM] * gaps,
    )


def withheld(
    evidence: Evidence, moments: Moments, level: float, rejected: Bools
) -> tuple[Bools, list[Note]]:
    """The differences that the allowance for runs keeps from showing; a note on rare items'."""
    held = (evidence.plain <= level) & ~rejected
    by_runs = held & moments.widened
    if by_runs.any():
        by_runs &= moments.t_pvalues() > level
    count = np.count_nonzero(held & ~by_runs & (evidence.p > 2 * level))
    text = (
        f"{counted(int(count), 'clear difference')} on the items seen could be undone by rare "
        "items at the end of the scale, so more items are needed. If the scale is narrower, give "
        f"{option('bounds')}."
    )
    return by_runs, [Note("rare_items", text)] if count else []
