"""Simultaneous intervals for the ranks of models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np

from soric.core.adjust import adjust
from soric.core.arrays import Array, Bools, Data, Floats, Ints
from soric.core.checks import TOLERANCE, check_alpha, check_choice
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.guarantee import Guarantee
from soric.core.randomness import Seed, resolve_seed
from soric.core.results import Intervals, result_type
from soric.core.scales import reachable
from soric.core.statements import InputError, Note
from soric.llm import entries
from soric.llm.comparison import check_models
from soric.llm.decisions import TESTS, PairedTest, needs_draws, paired_assumptions, weigh, withheld
from soric.llm.joining import Scores, Task, named, unmatched_notes
from soric.llm.paired import Moments, paired
from soric.llm.runs import for_these_subjects, runs_note
from soric.llm.scores import READING, load_scores, position_of
from soric.llm.sign_flips import draw_count


@result_type
class Ranks(Intervals):
    """Ranks from 1, the best. `estimate` is the observed rank, and `labels` names the models.

    Attributes:
        mean: Each model's mean score; over several tasks, the mean of its task means.
        beats: `beats[a, b]` is True where model a is shown to be better than model b.
        adjusted: `adjusted[a, b]` is the smallest level at which that is shown.
        n_items: The items used: those that every model has. None for a published table.

    Examples:
        >>> from soric import llm
        >>> scores = {"new": [1] * 30 + [0] * 10, "old": [1] * 18 + [0] * 22}
        >>> llm.ranks(scores).could_be_best
        ('new',)
    """

    mean: Floats
    beats: Bools
    adjusted: Floats
    n_items: int | None

    plots: ClassVar[tuple[str, ...]] = ("llm.rank_intervals",)

    @property
    def could_be_best(self) -> tuple[str, ...]:
        """The models that no other is shown to beat, by observed rank. The guarantee covers it."""
        order = self.leading_rows(len(self.mean))
        return tuple(self.labels[order[self.lower[order] == 1]])

    def claim(self) -> str:
        best = self.could_be_best
        return (
            f"{len(best):,} of {len(self.mean):,} models could be the best ({named(best)}), "
            f"with {self.guarantee.headline}."
        )

    def summary(self) -> dict[str, Any]:
        return {"n_items": self.n_items, "could_be_best": self.could_be_best}

    def at_level(self, alpha: float) -> str | None:
        unbeaten = ~_shown(self.adjusted, alpha).any(axis=0)
        return f"{counted(int(unbeaten.sum()), 'model')} could be the best"

    def columns(self) -> dict[str, Array]:
        return {
            "mean": self.mean,
            "rank": np.asarray(self.estimate).astype(np.intp),
            "lower": self.lower.astype(np.intp),
            "upper": self.upper.astype(np.intp),
        }

    def leading_rows(self, count: int) -> Ints:
        return np.argsort(np.asarray(self.estimate), kind="stable")[:count]


def _shown(adjusted: Floats, alpha: float) -> Bools:
    return adjusted <= reachable(alpha, TOLERANCE, log=False)


def holm_order(p: Floats, lead: Floats) -> Floats:
    """Holm's adjustment of two-sided `p`, with both one-sided tests of each pair in the family.

    The directions in which `lead` is not positive count as p = 1.
    """
    halved = np.where((p < 1) & (lead != 0), p / 2, 1)
    return np.asarray(adjust(halved, "holm", m=2 * len(p)).adjusted)


def rank_fields(merit: Floats, adjusted: Floats, alpha: float) -> dict[str, Any]:
    """The fields of `Ranks`, from an adjusted p-value for each pair in the upper triangle."""
    count = len(merit)
    first, second = np.triu_indices(count, 1)
    square = np.ones((count, count))
    square[first, second] = square[second, first] = adjusted
    ahead = merit[:, None] - merit > TOLERANCE * np.abs(merit).max()
    square[~ahead] = 1
    beats = _shown(square, alpha)
    return {
        "alpha": alpha,
        "estimate": 1.0 + ahead.sum(axis=0),
        "lower": 1.0 + beats.sum(axis=0),
        "upper": float(count) - beats.sum(axis=1),
        "beats": beats,
        "adjusted": square,
    }


def _pooled(scores: Scores) -> tuple[Task, int, list[Note]]:
    """The items that all models have, weighted so that each task counts equally."""
    parts = [(task, np.isnan(task.values).sum(axis=1) == 0) for task in scores.tasks]
    used = [(task, rows) for task, rows in parts if rows.any()]
    notes = unmatched_notes(scores)
    if not used:
        raise InputError("scores", " ".join(["No item has a score from every model.", *notes]))
    if notes:
        notes.append(Note("pooled", "Ranks use only the items that every model has."))
    size = sum(rows.sum() for _, rows in used) / len(used)
    losses = [task.name for task, _ in used if task.lower_is_better]
    if mixed := 0 < len(losses) < len(used):
        notes.append(Note("negated", f"In the mean, {named(losses)} count with a minus sign."))
    signs = [-1 if mixed and task.lower_is_better else 1 for task, _ in used]
    signed = list(zip(signs, used, strict=True))
    values = np.concatenate([s * t.values[rows] * (size / rows.sum()) for s, (t, rows) in signed])
    ends = [sign * end for sign, (task, _) in signed for end in task.scale]
    clusters = None
    if any(task.clusters is not None for task, _ in used):
        codes, start = [], 0
        for task, rows in used:
            own = np.arange(len(rows)) if task.clusters is None else task.clusters
            codes.append(start + own[rows])
            start += len(rows)
        clusters = np.concatenate(codes)
    loss = len(losses) == len(used)
    pooled = Task("all", values, clusters, bounds=(min(ends), max(ends)), lower_is_better=loss)
    guessed = any(task.open_ended for task, _ in used)
    starts = np.cumsum([0, *(rows.sum() for _, rows in used[:-1])]).tolist()
    independent = used[0][0].independent
    pooled = replace(pooled, guessed=guessed, starts=tuple(starts), independent=independent)
    return pooled, len(used), notes


@documented(entries.RANKS, READING)
def ranks(
    scores: Any,
    *,
    task: str | None = None,
    correction: Literal["holm", "max-t"] = "holm",
    test: PairedTest = "bounded",
    bounds: Data = None,
    lower_is_better: bool | Sequence[str] = False,
    models: Sequence[str] | None = None,
    metric: str | None = None,
    filter: str | None = None,
    cluster: Data = None,
    n_draws: int | None = None,
    alpha: float = 0.05,
    rng: Seed = None,
) -> Ranks:
    """Simultaneous confidence intervals for ranks, and the models that could be best.

    Every ordered pair is tested with the familywise error controlled. A model's rank is then
    below all that beat it and above all that it beats. Ties and near-ties do no harm: tied
    models' intervals hold every rank that they share.

    Args:
        scores: Item-level scores, in any form that `compare` takes.
        task: Rank on this task alone. By default all tasks count equally.
        correction: "holm" holds under any dependence. "max-t" resamples items; it is a little
            sharper, and asymptotic.
        test: The test of each pair, as in `compare`.
        n_draws: Sign flips, where any are needed; by default 9,999 to 99,999.
        alpha: The chance that any interval misses.

    Returns:
        An interval of ranks for each model.

    Examples:
        >>> from soric import llm
        >>> scores = {"new": [1] * 30 + [0] * 10, "old": [1] * 18 + [0] * 22}
        >>> llm.ranks(scores).could_be_best
        ('new',)
    """
    alpha = check_alpha(alpha)
    maximum = check_choice(correction, "correction", ("holm", "max-t")) == "max-t"
    check_choice(test, "test", TESTS)
    table = load_scores(
        scores,
        models=models,
        metric=metric,
        filter=filter,
        cluster=cluster,
        bounds=bounds,
        lower_is_better=lower_is_better,
    )
    count = len(table.models)
    check_models(table, count * (count - 1) // 2)
    options: dict[str, Any] = {"correction": correction}
    if task is not None:
        chosen = table.tasks[position_of(task, [each.name for each in table.tasks], "task")]
        table, options["task"] = Scores(table.models, (chosen,), table.notes), chosen.name
    pooled, n_tasks, notes = _pooled(table)
    first, second = np.triu_indices(count, 1)
    differences = paired([(pooled, first, second)], test)
    moments = Moments.of(differences)
    n_draws = draw_count(n_draws, alpha if maximum else alpha / len(first), len(first))
    seed = None
    if needs_draws(moments, test, maximum=maximum):
        seed, options["n_draws"] = resolve_seed(rng), n_draws
    evidence = weigh(differences, moments, test, n_draws, seed, maximum=maximum)
    p = holm_order(evidence.p, moments.total) if evidence.joint is None else evidence.joint
    by_runs, rare = withheld(evidence, moments, alpha / len(p), _shown(p, alpha))
    related = differences[0].in_runs
    notes += [runs_note()] * bool(related or by_runs.any()) + rare
    mean = pooled.values.mean(axis=0)
    if n_tasks > 1:
        notes.append(
            Note(
                "pooled", f"Ranks are by the mean of {counted(n_tasks, 'task')}, equally weighted."
            )
        )
    exact = n_tasks == 1 and not maximum and test != "t" and moments.binary.all() and not related
    tasks = table.tasks
    if pooled.clusters is not None:  # The items of tasks without clusters became one each.
        tasks = tuple(replace(each, independent=True) for each in tasks)
    assumptions = paired_assumptions(differences, test, tasks)
    guarantee = Guarantee(
        entries.RANKS.error_rate,
        1 - alpha,
        "finite-sample" if exact else "asymptotic",
        (*assumptions, *[entries.INDEPENDENT_TASKS] * (n_tasks > 1)),
    )
    return Ranks(
        procedure=entries.RANKS,
        guarantee=for_these_subjects(guarantee),
        notes=(*table.notes, *notes),
        seed=seed,
        options=options,
        labels=np.array(table.models, dtype=object),
        mean=mean,
        n_items=len(pooled.values),
        **rank_fields(-mean if pooled.lower_is_better else mean, p, alpha),
    )
