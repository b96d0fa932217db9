"""The one step-up and step-down routine, for one family or many, of any size.

A procedure supplies a `Rule`, which turns sorted values into adjusted ones. Everything else
(families, missing values, scales, boundaries, the fast paths) is handled here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from soric.core.arrays import Bools, Floats
from soric.core.catalog import Procedure
from soric.core.compiled import in_threads, spans
from soric.core.discoveries import Discoveries
from soric.core.family import Family
from soric.core.guarantee import Guarantee
from soric.core.memory import fresh
from soric.core.ranking import through_ranks
from soric.core.scales import Scale, divide, from_log, level_on, multiply, rejection_limit
from soric.core.statements import Assumption, Note
from soric.core.steps import BLOCK, LARGE, Rule, Steps

SEPARATE_FAMILIES = Assumption(
    "separate_families", "The level holds within each family separately, not over all of them."
)

_FEWEST_SCREENED = 2000
_DEFER_FROM = 5000  # From here on, decisions and adjusted values wait until they are read.

_Found = TypeVar("_Found", bound=Discoveries)


def adjust_values(values: Floats, rule: Rule, m: Any = None, *, log: bool = False) -> Floats:
    """Adjusted values, capped at 1, of one family (1-D) or one per row (2-D), with no NaN.

    An infinite value is never rejected. `m` defaults to the number of values in a family.
    """
    values = values.astype(np.float64, copy=False)
    size = float(values.shape[-1]) if m is None else m
    if values.ndim == 2:
        if len(values) == 1:
            return adjust_values(values[0], rule, np.asarray(size).item(), log=log)[None]
        order = values.argsort(axis=1)
        order += np.arange(len(values))[:, None] * values.shape[1]  # Flat positions are quicker.
        ranked = values.take(order)
        rule(ranked, size, log)
        adjusted = np.empty(values.size)
        adjusted[order] = np.minimum(ranked, 0.0 if log else 1.0, out=ranked)
        return adjusted.reshape(values.shape)
    if not len(values):
        return np.empty(0)
    apply = partial(_apply, rule, size, log, 0.0 if log else 1.0)
    return through_ranks(values, apply)


def _apply(rule: Rule, m: float, log: bool, top: float, ascending: Floats) -> None:
    rule(ascending if type(rule) is Steps else ascending[None], m, log)
    if ascending.item(-1) > top:
        ascending[ascending.searchsorted(top) :] = top


def decide_values(
    values: Floats, rule: Rule, m: float, limit: float, *, log: bool = False
) -> Bools:
    """Which values of one family adjust to at most `limit`. Only those below it are sorted.

    The rule must have `prefix_decides`. NaN is never rejected.
    """
    if len(values) < LARGE:
        candidates = values.compress(values <= limit)
    else:
        blocks = [values[block] for block in spans(len(values), 4 * BLOCK)]
        cutoff = limit
        if isinstance(rule, Steps) and rule.combine is multiply:
            # No rank beyond this count can pass, so its critical value bounds them all.
            count = sum(in_threads(lambda v: np.count_nonzero(v <= limit), blocks))
            factor = np.max(rule.factor(np.array([max(count, 1.0)]), m)) * (1 - 1e-9)
            cutoff = limit - np.log(factor) if log else limit / factor
        parts = in_threads(lambda v: v.compress(v <= cutoff), blocks)
        if isinstance(rule, Steps) and _all_pass(parts, rule, m, limit, log):
            return values <= cutoff
        candidates = np.concatenate(parts)
    if len(candidates):
        candidates.sort()
        adjusted = candidates.copy()
        rule(adjusted[None], m, log)
        if count := adjusted.searchsorted(limit, "right"):
            return values <= float(candidates[count - 1])
    return np.zeros(len(values), dtype=bool)


def _all_pass(parts: list[Floats], rule: Steps, m: float, limit: float, log: bool) -> bool:
    """Whether the largest candidate alone settles them all, so that a pile need not be sorted."""
    if not (count := sum(map(len, parts))):
        return True
    largest = np.array([max(part.max(initial=-np.inf) for part in parts)])
    rank = np.array([count if rule.up else 1.0], dtype=np.float64)
    return bool(rule.combine(largest, rule.factor(rank, m), log=log).item() <= limit)


def adjust_family(family: Family, rule: Rule, values: Floats | None = None) -> Floats:
    """Flat adjusted values for every family, with NaN where the input was missing.

    `values` stands in for the family's own, as p / weight does.
    """
    values = family.values if values is None else values
    if family.codes is None and not family.n_missing:
        return adjust_values(values, rule, float(family.sizes[0]), log=family.log)
    adjusted = fresh(len(values))
    adjusted[:] = np.nan
    if family.codes is None:
        present = ~np.isnan(family.values)
        size = float(family.sizes[0])
        adjusted[present] = adjust_values(values[present], rule, size, log=family.log)
        return adjusted
    for positions, families in family.batches():
        sizes = family.sizes[families, None].astype(np.float64)
        for rows in spans(len(families), max(1, BLOCK // positions.shape[1])):
            where = positions[rows]
            adjusted[where] = adjust_values(values.take(where), rule, sizes[rows], log=family.log)
    return adjusted


def divide_by_weights(family: Family, weights: Floats) -> Floats:
    """p / weight on the family's working scale; infinite where the weight is 0."""
    return divide(family.values, weights, log=family.log)


def as_shown(scale: Scale, adjusted: Floats, rejected: Bools, alpha: float) -> Floats:
    """Adjusted values as the user sees them: one that met alpha only by tolerance is alpha."""
    if scale == "neglog10":
        adjusted = from_log(adjusted, "neglog10")
    level = level_on(scale, alpha)
    keep = np.maximum if scale == "neglog10" else np.minimum
    if len(adjusted) < LARGE:
        keep(adjusted, level, out=adjusted, where=rejected)
    else:
        blocks = spans(len(adjusted), 4 * BLOCK)
        in_threads(lambda b: keep(adjusted[b], level, out=adjusted[b], where=rejected[b]), blocks)
    return adjusted


def _adjust_plain(values: Floats, rule: Rule, m: float, alpha: float, limit: float) -> Floats:
    """`as_shown` of `adjust_values` for one family of plain p-values, none missing.

    While they are sorted, one search finds those that met alpha only by tolerance.
    """
    if not len(values):
        return np.empty(0)
    plateau = None
    if len(values) >= _FEWEST_SCREENED and type(rule) is Steps:
        plateau = rule.plateau(values, m)
    small, top = plateau if plateau and plateau[1] > limit else (None, 1.0)

    def apply(ascending: Floats) -> None:
        _apply(rule, m, False, top, ascending)
        count = ascending.searchsorted(limit, "right")
        if count and ascending.item(count - 1) > alpha:
            ascending[ascending.searchsorted(alpha) : count] = alpha

    if small is None:
        return through_ranks(values, apply)
    adjusted = fresh(len(values))
    adjusted[:] = top
    if len(small):
        adjusted[small] = through_ranks(values[small], apply)
    return adjusted


def _adjust_and_decide(
    family: Family, rule: Rule | Floats, values: Floats | None, alpha: float, limit: float
) -> tuple[Floats, Bools]:
    """The adjusted values and the decisions, as a result holds them."""
    ranked = family.values if values is None else values
    if family.codes is None and callable(rule) and not (family.log or family.n_missing):
        adjusted = _adjust_plain(ranked, rule, float(family.sizes.item()), alpha, limit)
        return adjusted, adjusted <= alpha
    adjusted = adjust_family(family, rule, values) if callable(rule) else rule
    rejected = adjusted <= limit
    return family.shaped(as_shown(family.scale, adjusted, rejected, alpha)), family.shaped(rejected)


@dataclass(slots=True)
class _Later:
    """One large family's results. Decisions alone need no order, and are free once it is known."""

    family: Family
    rule: Rule
    values: Floats | None
    alpha: float
    limit: float
    _decided: Bools | None = None

    def adjusted(self) -> Floats:
        found = _adjust_and_decide(self.family, self.rule, self.values, self.alpha, self.limit)
        self._decided = found[1]
        return found[0]

    def rejected(self) -> Bools:
        if self._decided is not None:
            return self._decided
        family = self.family
        ranked = family.values if self.values is None else self.values
        return decide_values(ranked, self.rule, float(family.m), self.limit, log=family.log)


def discover(
    procedure: Procedure,
    family: Family,
    rule: Rule | Floats,
    alpha: float,
    *,
    values: Floats | None = None,
    guarantee: Guarantee | None = None,
    notes: tuple[Note, ...] = (),
    result: type[_Found] = Discoveries,  # type: ignore[assignment]
    **fields: Any,
) -> _Found:
    """Test a checked family at level `alpha` and build the result.

    Args:
        procedure: The catalog entry.
        family: The checked p-values.
        rule: A rule, or flat adjusted values already computed on the working scale.
        alpha: The checked level.
        values: What the rule sorts in place of the family's own values.
        guarantee: The guarantee, where the call changes the entry's.
        notes: Added to the notes on the input.
        result: The result class.
        **fields: Its further fields.
    """
    limit = rejection_limit(alpha, family.tolerance, log=family.log)
    source: Floats | Callable[[], Floats]
    rejected: Any
    large = family.codes is None and len(family.values) >= _DEFER_FROM
    if large and callable(rule) and rule.prefix_decides:
        family.given.flags.writeable = False  # The results are yet to be computed from it.
        later = _Later(family, rule, values, alpha, limit)
        source, rejected = later.adjusted, later.rejected
    else:
        source, rejected = _adjust_and_decide(family, rule, values, alpha, limit)
    guarantee = guarantee or procedure.guarantee(alpha)
    if len(family.sizes) > 1:
        guarantee = guarantee.assuming(SEPARATE_FAMILIES)
    return result(
        procedure=procedure,
        guarantee=guarantee,
        alpha=alpha,
        notes=family.notes() + notes,
        labels=family.labels,
        rejected=rejected,
        m=family.m,
        n_missing=family.n_missing,
        scale=family.scale,
        p=family.given,
        by=None if family.names is None else family.spread(family.names),
        adjusted_source=source,
        **fields,
    )
