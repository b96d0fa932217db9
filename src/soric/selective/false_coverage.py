"""Intervals for selected estimates that control the false coverage rate."""

from typing import Any, ClassVar, Literal

import numpy as np

from soric import fdr
from soric.core import display
from soric.core.arrays import Array, Bools, Data, Floats, Ints, Labels
from soric.core.checks import (
    ALTERNATIVES,
    TOLERANCE,
    Alternative,
    check_alpha,
    check_choice,
    check_count,
    check_number,
    refuse,
)
from soric.core.discoveries import Discoveries
from soric.core.docstrings import documented
from soric.core.family import check_family
from soric.core.guarantee import ANY_DEPENDENCE
from soric.core.inputs import as_floats
from soric.core.labels import aligned, as_subset, same_labels
from soric.core.results import Intervals, result_type
from soric.core.statements import InputError, Note, option
from soric.selective import entries
from soric.selective.inputs import positive_each

_UNKNOWN_RULE = Note(
    "unknown_rule",
    "How the number selected responds to each estimate is unknown for this rule, so the "
    "intervals are Bonferroni's. State the rule (BH, a threshold or the top k) for shorter ones.",
)


@result_type
class SelectedIntervals(Intervals):
    """Intervals for the selected estimates, in input order.

    Attributes:
        m: The number of estimates that could have been selected.
        selected: True for each input row that has an interval.
        levels: The marginal error level at which each interval is built.
        n_missing: How many estimates were missing.
        zero_levels: For each estimate that could get an interval, the least `alpha` at which it
            would get one that leaves out zero. None where that takes a new run.

    Examples:
        >>> import soric
        >>> soric.selective.fcr([4.0, 0.3, -0.5, 1.0], 1).levels
        array([0.0125])
    """

    m: int
    selected: Bools
    levels: Floats
    n_missing: int = 0
    zero_levels: Floats | None = None

    plots: ClassVar[tuple[str, ...]] = ("basic.forest",)

    def claim(self) -> str:
        count = display.counted(self.lower.size, "interval")
        return f"{count} selected from {self.m:,}, with {self.guarantee.headline}."

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "m": self.m, "n_missing": self.n_missing}

    def columns(self) -> dict[str, Array]:
        return {**super().columns(), "level": self.levels}

    def at_level(self, alpha: float) -> str | None:
        if self.zero_levels is None:
            return None
        count = int(np.count_nonzero(self.zero_levels <= alpha * (1 + TOLERANCE)))
        return f"{display.counted(count, 'interval')} without zero"

    def leading_rows(self, count: int) -> Ints:
        assert self.estimate is not None and self.se is not None
        return display.smallest(-np.abs(self.estimate / self.se), count)


@documented(entries.FCR)
def fcr(
    estimates: Data,
    se: Data,
    selected: Any = None,
    *,
    threshold: float | None = None,
    top: int | None = None,
    on: Literal["z", "estimate"] = "z",
    alternative: Alternative = "two-sided",
    min_selected: Data = None,
    df: Data = None,
    dependence: Literal["independent", "any"] = "independent",
    m: int | None = None,
    alpha: float = 0.05,
) -> SelectedIntervals:
    """Benjamini-Yekutieli intervals, which control the false coverage rate of a selection.

    With R of m estimates selected, each gets its usual two-sided interval at level alpha R / m.
    Give at most one of `selected`, `threshold` and `top`. With none, BH at `alpha` selects.

    Args:
        estimates: All the estimates, selected or not. Missing ones are left out of m.
        se: Their standard errors, or one for all.
        selected: A `Discoveries` whose p-values came from these estimates; or a Boolean mask,
            positions, or a function from the z-scores to either. Where the rule is not known to
            keep R fixed as a selected estimate moves, R is taken as 1.
        threshold: Select where the statistic is at least this extreme.
        top: Select this many of the most extreme statistics.
        on: The statistic of `threshold` and `top`: estimate / se, or the estimate.
        alternative: Which direction counts as extreme when selecting.
        min_selected: For your own rule, the fewest selections possible as estimate i moves
            while staying selected: one number, or one per estimate.
        df: Degrees of freedom of `se`, one or one each, for t intervals.
        dependence: "any" divides the level by 1 + 1/2 + ... + 1/m, and then holds for every
            rule and every dependence. `top` holds under any dependence without that.
        m: The number of estimates made, if more than are given.
        alpha: The false coverage rate.

    Returns:
        An interval for each selected estimate.

    Examples:
        >>> import soric
        >>> soric.selective.fcr([4.0, 0.3, -0.5, 1.0], 1).lower.round(2)
        array([1.5])
    """
    from scipy.special import digamma, ndtri, stdtrit

    alpha = check_alpha(alpha)
    check_choice(dependence, "dependence", ("independent", "any"))
    check_choice(on, "on", ("z", "estimate"))
    check_choice(alternative, "alternative", ALTERNATIVES)
    labels = aligned(estimates=estimates, se=se, df=df, min_selected=min_selected)
    values = as_floats(estimates, "estimates", allow_missing=True)
    errors = positive_each(se, "se", values)
    freedom = None if df is None else positive_each(df, "df", values, infinite=True)
    z = values / errors if freedom is None else np.where(np.isnan(freedom), np.nan, values / errors)
    present = ~np.isnan(z)
    size = int(present.sum())
    if m is not None:
        size = check_count(m, "m", least=size)
    elif isinstance(selected, Discoveries):
        size = max(size, selected.m)

    if sum(rule is not None for rule in (selected, threshold, top)) > 1:
        raise InputError("selected", "Give only one of selected, threshold and top.")
    if min_selected is not None and (selected is None or dependence == "any"):
        raise InputError(
            "min_selected", "min_selected goes with your own `selected`, for independent estimates."
        )
    own_screen = selected is None and threshold is None and top is None
    if threshold is not None or top is not None:
        statistic = z if on == "z" else np.where(present, values, np.nan)
        mask, options = _by_size(statistic, alternative, threshold, top)
        options |= {"on": on, "alternative": alternative}
        stable = True
    else:
        if own_screen:
            select = fdr.by if dependence == "any" else fdr.bh
            selected = select(_pvalues(z, freedom, alternative), alpha=alpha, m=size)
        mask = _as_mask(selected, z, labels)
        rule = selected.procedure.name if isinstance(selected, Discoveries) else "given"
        options, stable = {"rule": rule}, rule != "given" and selected.procedure.stable
    refuse(mask & ~present, values, "estimates", "it is selected, but it or its se is missing.")

    rows = np.flatnonzero(mask)
    guarantee, notes = entries.FCR.guarantee(alpha), []
    counts = np.full(len(rows), float(len(rows)))
    any_dependence = guarantee.replacing(entries.INDEPENDENT_ESTIMATES, ANY_DEPENDENCE)
    if top is not None:  # R is fixed, so the expected misses, at most alpha R, settle it.
        guarantee = any_dependence
    elif dependence == "any":
        counts /= digamma(size + 1) + np.euler_gamma
        guarantee = any_dependence
    elif min_selected is not None:
        counts = positive_each(min_selected, "min_selected", values)[rows]
        if not (counts <= len(rows)).all():
            raise InputError(
                "min_selected", f"min_selected cannot exceed the {len(rows):,} that were selected."
            )
        guarantee = guarantee.assuming(entries.MIN_SELECTED)
    elif not stable:
        counts[:] = 1
        guarantee = any_dependence
        notes += [_UNKNOWN_RULE] * (len(rows) > 1)
    levels = alpha * counts / max(size, 1)
    critical = -ndtri(levels / 2) if freedom is None else -stdtrit(freedom[rows], levels / 2)

    n_missing = len(z) - int(present.sum())
    # The core words the notes on missing rows, and on a list that looks filtered already.
    declared = size if m is not None or size > present.sum() else None
    pvalues = _pvalues(z, freedom, "two-sided")
    notes += check_family(pvalues, declared).notes()
    zero_levels: Floats | None = alpha * pvalues[rows] / levels
    if own_screen:
        zero_levels = selected.adjusted if alternative == "two-sided" else None
    if not len(rows):
        notes.append(entries.NOTHING_SELECTED)
    return SelectedIntervals(
        procedure=entries.FCR,
        guarantee=guarantee,
        alpha=alpha,
        notes=tuple(notes),
        options=options | {"dependence": dependence},
        labels=None if labels is None else labels[rows],
        lower=values[rows] - critical * errors[rows],
        upper=values[rows] + critical * errors[rows],
        estimate=values[rows],
        se=errors[rows],
        indices=rows,
        m=size,
        selected=mask,
        levels=levels,
        n_missing=n_missing,
        zero_levels=zero_levels,
    )


def _extremity(statistic: Floats, alternative: str) -> Floats:
    if alternative == "two-sided":
        return np.abs(statistic)
    return statistic if alternative == "greater" else -statistic


def _pvalues(z: Floats, freedom: Floats | None, alternative: str) -> Floats:
    from scipy.special import ndtr, stdtr

    extremity = _extremity(z, alternative)
    tail: Floats = ndtr(-extremity) if freedom is None else stdtr(freedom, -extremity)
    return 2 * tail if alternative == "two-sided" else tail


def _by_size(
    statistic: Floats, alternative: str, threshold: float | None, top: int | None
) -> tuple[Bools, dict[str, Any]]:
    extremity = _extremity(statistic, alternative)
    if threshold is not None:
        threshold = check_number(threshold, "threshold")
        if alternative == "two-sided" and threshold < 0:
            raise InputError(
                "threshold",
                f"threshold is {threshold!r}; for a lower cut-off, "
                f"use {option('alternative', 'less')}.",
            )
        cut = -threshold if alternative == "less" else threshold
        return extremity >= cut - TOLERANCE * abs(cut), {"threshold": threshold}
    count = check_count(top, "top", most=int(np.count_nonzero(~np.isnan(statistic))))
    mask = np.zeros(len(statistic), dtype=bool)
    mask[display.smallest(-extremity, count)] = True
    return mask, {"top": count}


def _as_mask(selected: Any, z: Floats, labels: Labels) -> Bools:
    if isinstance(selected, Discoveries):
        same_labels(estimates=labels, selected=selected.labels)
        selected = selected.rejected
    elif callable(selected):
        selected, labels = selected(z.copy()), None
    mask = np.zeros(len(z), dtype=bool)
    mask[as_subset(selected, "selected", len(z), labels, "estimates")] = True
    return mask
