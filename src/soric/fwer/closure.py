"""Closed testing with any local test."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.catalog import lookup
from soric.core.checks import check_alpha, check_choice
from soric.core.discoveries import Discoveries
from soric.core.docstrings import documented
from soric.core.family import Family, Missing, check_family
from soric.core.guarantee import Guarantee
from soric.core.progress import track
from soric.core.results import Test, result_type
from soric.core.scales import Scale, to_log
from soric.core.statements import Assumption, InputError
from soric.core.stepwise import discover
from soric.fwer import entries
from soric.fwer.recycling import check_closure_size, members

MOST_WITH_SHORTCUT = 500
_OWN_TEST = Assumption(
    "own_test", "The local test is a valid test of every intersection of true null hypotheses."
)


@result_type
class ClosedDiscoveries(Discoveries):
    """Discoveries by closed testing.

    Attributes:
        blocking: For each hypothesis that is not rejected, the positions in an intersection
            that contains it and could not be rejected. None for the others.

    Examples:
        >>> from soric import fwer
        >>> fwer.closed_test([0.001, 0.03, 0.7], local="fisher").blocking
        (None, (1, 2), (2,))
    """

    blocking: tuple[tuple[int, ...] | None, ...]

    def columns(self) -> dict[str, Array]:
        names = range(len(self.blocking)) if self.labels is None else self.labels.tolist()
        shown = [" & ".join(str(names[k]) for k in each or ()) for each in self.blocking]
        return {**super().columns(), "blocked_by": np.array(shown, dtype=object)}


def check_list(p: Data, scale: Scale, missing: Missing) -> Family:
    """One family of p-values."""
    return check_family(p, scale=scale, missing=missing, whole=True, flat=True)


def filled(family: Family) -> Floats:
    """The values on the working scale, with p = 1 for a missing one."""
    return np.where(np.isnan(family.values), 0.0 if family.log else 1.0, family.values)


def hardest_intersections(local: Floats, m: int) -> tuple[Floats, list[Ints]]:
    """Each hypothesis's largest local value, and an intersection that has it.

    `local` is in the order of `recycling.members`. Among ties the earliest is chosen, so that no
    part of it ties too.
    """
    largest = np.empty(m)
    where: list[Ints] = []
    for node in range(m):
        holding = local.reshape(-1, 2, 1 << node)[:, 1]
        high, low = np.unravel_index(holding.argmax(), holding.shape)
        largest[node] = holding[high, low]
        code = (2 * high + 1 << node) + low
        where.append(np.flatnonzero(code >> np.arange(m) & 1))
    return largest, where


def _close_symmetric(
    test: Callable[[Floats], tuple[Floats, Floats]], log_p: Floats
) -> tuple[Floats, list[Ints]]:
    """Of each size, the hardest intersection joins a hypothesis to the largest other p-values."""
    m = len(log_p)
    order = np.argsort(log_p, kind="stable")
    ascending = log_p[order]
    largest, sizes = ascending.copy(), np.ones(m, dtype=np.intp)
    for size in track(range(2, m + 1), "Closing"):
        outside = m - size + 1
        rows = np.empty((outside, size))
        rows[:, 0], rows[:, 1:] = ascending[:outside], ascending[outside:]
        local = np.pad(test(rows)[1], (0, size - 1), mode="edge")
        sizes[local > largest + 1e-13] = size
        np.maximum(largest, local, out=largest)
    ranks = np.argsort(order)
    where: list[Ints] = [
        np.sort(order[np.r_[min(r, m - sizes[r]), m - sizes[r] + 1 : m]]) for r in ranks
    ]
    return largest[ranks], where


def _close_any(
    test: Callable[..., Any], given: Floats, positions: Ints, scale: Scale, base: Guarantee
) -> tuple[Floats, list[Ints], Guarantee]:
    m = len(given)
    check_closure_size(m)
    try:
        offered = inspect.signature(test).parameters.keys() & {"indices", "scale"}
    except ValueError:  # A built-in function, such as max.
        offered = set()
    local, guarantee = np.zeros(1 << m), base
    for code, inside in enumerate(track(members(m)[1:], "Closing", (1 << m) - 1), start=1):
        context = {"indices": positions[inside], "scale": scale}
        found = test(given[inside], **{name: context[name] for name in offered})
        if isinstance(found, Test):
            local[code] = found.log_pvalue
            guarantee = replace(found.guarantee, error_rate=base.error_rate, level=base.level)
        else:
            local[code] = _local_log(getattr(found, "pvalue", found), scale, positions[inside])
    return *hardest_intersections(local, m), guarantee


def _local_log(found: Any, scale: Scale, positions: Ints) -> float:
    is_number = np.ndim(found) == 0 and np.asarray(found).dtype.kind in "fiu"
    if not is_number or np.isnan(found) or (scale == "p" and found < 0):
        raise InputError(
            "local",
            f"local returned {found!r} for the intersection {positions.tolist()}; it must return "
            "one p-value.",
        )
    return min(float(to_log(np.array(float(found)), scale)), 0.0)


@documented(entries.CLOSED_TEST)
def closed_test(
    p: Data,
    *,
    local: str | Callable[..., Any] = "bonferroni",
    alpha: float = 0.05,
    scale: Scale = "p",
    missing: Missing = "omit",
) -> ClosedDiscoveries:
    """Closed testing, which controls the familywise error rate with any valid local test.

    Reject a hypothesis when a local test rejects every intersection that contains it.

    Args:
        p: P-values.
        local: The name of a global test, for up to 500 hypotheses: "bonferroni" (which gives
            Holm's procedure), "simes" (Hommel's), "hommel" (Simes' made valid under any
            dependence), "tippett", "fisher", "pearson", "stouffer", "cauchy" or "harmonic_mean".
            Or, for up to 20, a function from an intersection's p-values to a `Test` or a
            p-value, both on `scale`. If it has a parameter `indices`, it also gets their
            positions in `p`.
        alpha: The familywise error rate.
        scale: "p", "log" or "neglog10".
        missing: "omit", "count" (as p = 1) or "raise".

    Returns:
        The decisions, and for each hypothesis that stands an intersection `blocking` it.

    Examples:
        >>> from soric import fwer
        >>> fwer.closed_test([0.001, 0.03, 0.7], local="fisher").rejected
        array([ True, False, False])
    """
    alpha, family = check_alpha(alpha), check_list(p, scale, missing)
    absent = np.isnan(family.values)
    positions = np.flatnonzero(~absent | family.count_missing)
    guarantee = replace(entries.CLOSED_TEST.guarantee(alpha), assumptions=(_OWN_TEST,))
    if callable(local):
        given = np.where(absent, float(scale == "p"), family.given)[positions]
        logs, where, guarantee = _close_any(local, given, positions, scale, guarantee)
    else:
        from soric.core.combiners import COMBINERS, MERGERS

        tests = {**COMBINERS, "hommel": MERGERS["hommel"]}
        entry = lookup(
            f"global_tests.{check_choice(local, 'local', tests).replace('hommel', 'merge')}"
        )
        if len(positions) > MOST_WITH_SHORTCUT:
            raise InputError(
                "p",
                f"p has {len(positions):,} values; closed_test is limited to {MOST_WITH_SHORTCUT}. "
                "holm, hommel and true_discoveries close tests of any size.",
            )
        values = filled(family)[positions]
        logs, where = _close_symmetric(tests[local], values if family.log else to_log(values, "p"))
        guarantee = replace(guarantee, kind=entry.kind, assumptions=entry.assumptions)
        if entry.dependence == "independent":
            guarantee = guarantee.if_independent()

    adjusted = np.full(len(absent), np.nan)
    adjusted[positions] = logs if family.log else np.exp(logs)
    adjusted[absent] = np.nan
    options = {"local": getattr(local, "__name__", local)}
    result = discover(
        entries.CLOSED_TEST, family, adjusted, alpha, guarantee=guarantee,
        result=ClosedDiscoveries, blocking=(), options=options,
    )  # fmt: skip
    blocking: list[tuple[int, ...] | None] = [None] * len(absent)
    for position, inside in zip(positions, where, strict=True):
        if not result.rejected[position] and not absent[position]:
            blocking[position] = tuple(positions[inside].tolist())
    return replace(result, blocking=tuple(blocking))
