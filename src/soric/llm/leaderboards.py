"""Unpaired comparisons and ranks from a published leaderboard."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri, stdtrit

from soric.core.adjust import adjust
from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import check_alpha, check_choice, check_length, refuse
from soric.core.compiled import spans
from soric.core.docstrings import documented
from soric.core.inputs import as_floats
from soric.core.labels import aligned
from soric.core.statements import InputError, Note, option
from soric.llm import entries
from soric.llm.decisions import agreeing
from soric.llm.pairwise import PairwiseDifferences, interval_levels
from soric.llm.ranking import Ranks, holm_order, rank_fields
from soric.llm.scale import score_bounds
from soric.llm.scores import position_of

_MOST_MODELS = 2000
_Z = np.concatenate([np.arange(0, 6, 0.125), np.arange(6, 21)])
_UNPAIRED = Note(
    "unpaired",
    "These comparisons are unpaired. Scores for single items would pair them, and show more.",
)
_SHARED = {
    "scores": "Each model's published score: a dict, a pandas Series or a list.",
    "se": "Each score's standard error.",
    "n": "The number of items, for all models or for each. Without `se`, a score is taken to\n"
    "vary as much as a pass rate would, which is the most that it can.",
    "bounds": "The least and greatest score of one item. With `n` alone, by default 0 to 1, or\n"
    "0 to 100 where some score is above 10.",
    "lower_is_better": "Whether the score is a loss.",
}


@dataclass(frozen=True, eq=False)
class _Board:
    """Scores, with the distance to each one's lower and upper limit at every z in `_Z`."""

    names: Array
    scores: Floats
    se: Floats
    down: Floats
    up: Floats

    def reach(self, first: Ints, second: Ints) -> Floats:
        """How far below a difference its limits lie (Newcombe 1998)."""
        reach: Floats = np.hypot(self.down[first], self.up[second])
        return reach

    def pvalues(self, first: Ints, second: Ints) -> Floats:
        """The two-sided level at which each difference's interval reaches 0."""
        lead = self.scores[first] - self.scores[second]
        ahead, behind = np.where(lead > 0, [first, second], [second, first])
        z = np.empty(len(lead))
        for part in spans(len(lead), 2**14):
            reach, gap = self.reach(ahead[part], behind[part]), np.abs(lead[part])
            past = np.clip((reach < gap[:, None]).sum(axis=1), 1, len(_Z) - 1)
            before, after = (reach[np.arange(len(gap)), at] for at in (past - 1, past))
            share = np.clip((gap - before) / np.maximum(after - before, 1e-300), 0, 1)
            z[part] = _Z[past - 1] + share * (_Z[past] - _Z[past - 1])
        return np.asarray(2 * ndtr(-z))

    def margin(self, first: Ints, second: Ints, levels: Floats) -> Floats:
        """`reach` at each pair's own level; NaN where that is."""
        z = -ndtri(levels / 2)
        past = np.clip(_Z.searchsorted(z), 1, len(_Z) - 1)
        before, after = (
            np.hypot(self.down[first, i], self.up[second, i]) for i in (past - 1, past)
        )
        return before + (after - before) * (z - _Z[past - 1]) / (_Z[past] - _Z[past - 1])  # type: ignore[no-any-return]


def _per_model(data: Data, name: str, names: list[Any]) -> Floats:
    if isinstance(data, Mapping):
        if lost := [each for each in names if each not in data]:
            raise InputError(name, f"{name} has no entry for {lost[0]!r}.")
        data = [data[each] for each in names]
    values = as_floats(np.full(len(names), data) if np.ndim(data) == 0 else data, name)
    check_length(values, name, len(names), "scores")
    return values


def _pass_rate_limits(rate: Floats, n: Floats) -> Floats:
    """The distance down to Jeffreys' lower limit at each z."""
    passed = (rate * n)[:, None]
    limits = np.nan_to_num(betaincinv(passed + 0.5, n[:, None] - passed + 0.5, ndtr(-_Z)))
    return np.maximum.accumulate(np.maximum(rate[:, None] - limits, 0), axis=1)


def _board(scores: Data, se: Data, n: Data, bounds: Data) -> _Board:
    labels = aligned(scores=scores, se=se, n=n)
    if isinstance(scores, Mapping):
        if labels is not None:
            se, n = (each.to_dict() if hasattr(each, "iloc") else each for each in (se, n))
        labels, scores = list(scores), list(scores.values())
    values = as_floats(scores, "scores").copy()
    keys = list(range(len(values)) if labels is None else labels)
    names = np.array(list(map(str, keys)), dtype=object)
    if not 2 <= len(set(names)) == len(names) <= _MOST_MODELS:
        raise InputError("scores", f"Give 2 to {_MOST_MODELS:,} models, each with its own name.")
    if se is None and n is None:
        raise InputError("se", f"Scores alone show no order: give {option('n')} or errors.")
    sizes = np.full(len(values), 1e12) if n is None else _per_model(n, "n", keys)
    refuse(sizes < 2, sizes, "n", "a score needs at least two items.")
    if bounds is None and values.min() >= 0 and not 1 < values.max() <= 10 and values.max() <= 100:
        bounds = (0, 1 if values.max() <= 1 else 100)
    errors = None if se is None else _per_model(se, "se", keys)
    if errors is None or (bounds is not None and n is not None):
        low, high = score_bounds(bounds, {"scores": values})
        rate = np.clip((values - low) / (high - low), 0, 1)
        binomial = (high - low) * np.sqrt(rate * (1 - rate) / sizes)
        # A pass rate's own standard error fails near the ends of the scale.
        if errors is None or np.allclose(errors, binomial, rtol=0.1, atol=0):
            down, up = ((high - low) * _pass_rate_limits(each, sizes) for each in (rate, 1 - rate))
            return _Board(names, values, binomial, down, up)
    refuse(errors < 0, errors, "se", "a standard error cannot be negative.")
    if np.count_nonzero(errors == 0) > 1:  # One model may be the fixed reference of win rates.
        refuse(errors == 0, errors, "se", f"several scores cannot be exact. Give {option('n')}.")
    reach = errors[:, None] * np.abs(stdtrit(sizes[:, None] - 1, ndtr(-_Z)))
    return _Board(names, values, errors.copy(), reach, reach)


@documented(entries.COMPARE_FROM_SUMMARY, _SHARED)
def compare_from_summary(
    scores: Data,
    *,
    se: Data = None,
    n: Data = None,
    baseline: str | int | None = None,
    correction: Literal["holm", "bonferroni", "by", "bh"] = "holm",
    bounds: Data = None,
    lower_is_better: bool = False,
    alpha: float = 0.05,
) -> PairwiseDifferences:
    """Unpaired tests of which models differ, from published scores with n or standard errors.

    Args:
        baseline: Compare each model with this one. By default all pairs are compared.
        correction: "holm" or "bonferroni" for the FWER; "by" or "bh" for the FDR.

    Returns:
        A row for each pair of models, with Newcombe's interval for the difference.

    Examples:
        >>> from soric import llm
        >>> board = {"a": 0.81, "b": 0.79, "c": 0.62}
        >>> llm.compare_from_summary(board, n=500).rejected.tolist()
        [False, True, True]
    """
    alpha, board = check_alpha(alpha), _board(scores, se, n, bounds)
    check_choice(correction, "correction", ("holm", "bonferroni", "by", "bh"))
    count, options = len(board.names), {"correction": correction, "test": "unpaired"}
    first, second = np.triu_indices(count, 1)
    if baseline is not None:
        base = position_of(baseline, board.names.tolist(), "model")
        first, second = np.delete(np.arange(count), base), np.full(count - 1, base)
        options["baseline"] = board.names[base]
    lead = board.scores[first] - board.scores[second]
    found = adjust(board.pvalues(first, second), correction, alpha=alpha, m=len(lead))
    levels, coverage = interval_levels(found, lead)
    limits = lead - board.margin(first, second, levels), lead + board.margin(second, first, levels)
    lower, upper, notes = agreeing(*limits, found.rejected)
    winner = np.where((lead > 0) != lower_is_better, board.names[first], board.names[second])
    assumptions = (*entries.COMPARE_FROM_SUMMARY.assumptions, *found.guarantee.assumptions)
    return PairwiseDifferences(
        procedure=entries.COMPARE_FROM_SUMMARY,
        guarantee=replace(found.guarantee, kind="asymptotic", assumptions=assumptions),
        alpha=alpha,
        notes=(_UNPAIRED, *notes),
        options=options,
        rejected=found.rejected,
        adjusted_source=found.adjusted,
        p=found.p,
        m=found.m,
        task=np.full(found.m, "all", dtype=object),
        model=board.names[first],
        versus=board.names[second],
        difference=lead,
        se=np.hypot(board.se[first], board.se[second]),
        better=np.where(found.rejected, winner, np.array(None)),
        lower=lower,
        upper=upper,
        interval_guarantee=coverage,
    )


@documented(entries.RANKS_FROM_SUMMARY, _SHARED)
def ranks_from_summary(
    scores: Data,
    *,
    se: Data = None,
    n: Data = None,
    bounds: Data = None,
    lower_is_better: bool = False,
    alpha: float = 0.05,
) -> Ranks:
    """Simultaneous intervals for ranks, from published scores with n or standard errors.

    The tests are those of `compare_from_summary`, which are unpaired.

    Returns:
        An interval of ranks for each model, and the models that could be best.

    Examples:
        >>> from soric import llm
        >>> llm.ranks_from_summary({"a": 0.81, "b": 0.79, "c": 0.62}, n=500).could_be_best
        ('a', 'b')
    """
    alpha, board = check_alpha(alpha), _board(scores, se, n, bounds)
    first, second = np.triu_indices(len(board.names), 1)
    adjusted = holm_order(board.pvalues(first, second), board.scores[first] - board.scores[second])
    return Ranks(
        procedure=entries.RANKS_FROM_SUMMARY,
        guarantee=entries.RANKS_FROM_SUMMARY.guarantee(alpha),
        notes=(_UNPAIRED,),
        options={"test": "unpaired"},
        labels=board.names,
        mean=board.scores,
        n_items=None,
        **rank_fields(-board.scores if lower_is_better else board.scores, adjusted, alpha),
    )
