"""Paired comparisons of models over tasks, corrected for the whole table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from soric.core.adjust import adjust
from soric.core.arrays import Array, Bools, Data, Floats, Ints
from soric.core.checks import TOLERANCE, check_alpha, check_choice, check_number
from soric.core.discoveries import Discoveries
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.guarantee import Guarantee
from soric.core.randomness import Seed, resolve_seed
from soric.core.results import result_type
from soric.core.rounding import Checked
from soric.core.scales import reachable
from soric.core.statements import InputError, Note
from soric.llm import entries
from soric.llm.decisions import (
    TESTS,
    PairedTest,
    agreeing,
    needs_draws,
    paired_assumptions,
    weigh,
    withheld,
)
from soric.llm.joining import Scores, Task, named, unmatched_notes
from soric.llm.paired import Moments, paired
from soric.llm.pairwise import PairwiseDifferences, interval_levels, simultaneous
from soric.llm.planning import check_power, required_items
from soric.llm.runs import for_these_subjects, runs_note
from soric.llm.scores import READING, load_scores, position_of
from soric.llm.sign_flips import draw_count

Correction: TypeAlias = Literal["max-t", "single-step", "holm", "bh", "by", "tree"]
CORRECTIONS: tuple[Correction, ...] = ("max-t", "single-step", "holm", "bh", "by", "tree")

MOST_CELLS = 2 * 10**6
_FEW_UNITS = 10
_FEW_DIFFERENCES = 20


@result_type
class Comparison(PairwiseDifferences):
    """Differences between models on the items that both have, task by task.

    Attributes:
        moments: Counts and sums for each row, such as `wins`, `losses` and `n_units`.
        scores: The joined scores.

    Examples:
        >>> from soric import llm
        >>> llm.compare({"new": [1] * 30 + [0] * 10, "old": [1] * 18 + [0] * 22}).difference
        array([0.3])
    """

    moments: Moments
    scores: Scores

    @property
    def n_items(self) -> Ints:
        """The number of items that both have."""
        return self.moments.n_items

    def items_needed(self, gap: float, *, power: float = 0.8) -> Floats:
        """For each row, about how many items like these detect `gap` with this `power`."""
        gap = check_number(gap, "gap", positive=True)
        if gap > 1 and self.moments.binary.all():
            raise InputError(
                "gap", f"gap is {gap:g}, but scores are 0/1. For {gap:g}%, write {gap / 100:g}."
            )
        # Two imaginary disagreements keep the variance above 0 where none was seen.
        variance = (self.moments.scatter + 2 * self.moments.reach**2) / self.n_items
        level = self.alpha / self.m
        return required_items(gap, variance, self.moments.binary, level, check_power(power))

    def summary(self) -> dict[str, Any]:
        return {"models": self.scores.models} | super().summary()

    def columns(self) -> dict[str, Array]:
        own = list(super().columns().items())
        return dict([*own[:3], ("n_items", self.n_items), *own[3:]])


def check_models(scores: Scores, n_cells: int) -> None:
    """Refuse too few models to compare, or too many."""
    if len(scores.models) < 2:
        raise InputError(
            "models",
            f"A comparison needs two models, and there is only {named(scores.models) or 'none'}. "
            "Harness logs take their model's name from their folder; NAME=PATH, or a dict of "
            "paths, sets another.",
        )
    if n_cells > MOST_CELLS:
        raise InputError(
            "models",
            f"{len(scores.models):,} models give {n_cells:,} comparisons; the limit is "
            f"{MOST_CELLS:,}. Are the models in columns and the items in rows?",
        )


def _cells(scores: Scores, baseline: Any) -> list[tuple[Task, Ints, Ints]]:
    """For each task, the pairs of models that have items in common."""
    count = len(scores.models)
    n_pairs = count * (count - 1) // 2 if baseline is None else count - 1
    check_models(scores, n_pairs * len(scores.tasks))
    if baseline is None:
        first, second = np.triu_indices(count, 1)
    else:
        base = position_of(baseline, scores.models, "model")
        first, second = np.delete(np.arange(count), base), np.full(count - 1, base)
    cells = []
    for task in scores.tasks:
        present = (~np.isnan(task.values)).astype(np.float32)
        shared = present.T @ present[:, second[:1] if baseline is not None else slice(None)]
        met = shared[first, second if baseline is None else 0] > 0
        if met.any():
            cells.append((task, first[met], second[met]))
    if not cells:
        raise InputError(
            "scores",
            "No two models have an item in common, so nothing can be paired. "
            + " ".join(unmatched_notes(scores)),
        )
    return cells


@documented(entries.COMPARE, READING)
def compare(
    scores: Any,
    *,
    baseline: str | int | None = None,
    correction: Correction = "max-t",
    test: PairedTest = "bounded",
    bounds: Data = None,
    lower_is_better: bool | Sequence[str] = False,
    models: Sequence[str] | None = None,
    metric: str | None = None,
    filter: str | None = None,
    cluster: Data = None,
    domains: Mapping[str, str] | None = None,
    n_draws: int | None = None,
    alpha: float = 0.05,
    rng: Seed = None,
) -> Comparison:
    """Paired tests of which models differ on which tasks, corrected for the whole table.

    Args:
        scores: Paths to logs or tables, a frame, an array of items by models, or a dict by model
            or by task. See `load_scores`, whose result is accepted too.
        baseline: Compare each model with this one. By default all pairs are compared.
        correction: "max-t" resamples items to control the FWER, and "holm" does so under any
            dependence. "bh" and "by" control the FDR. "tree" is TreeBH, over domains, tasks
            and pairs. "max-t" gives way to "holm" where few items differ from a baseline.
            "single-step" is max-t without its step-down, so that every row has an interval.
        test: "sign-flip" is exact if differences are symmetric, and "t" is the paired t-test.
            "bounded" needs both, and that items too rare to have been drawn could not undo the
            difference. It alone allows for runs of related items that no `cluster` marks. For
            0/1 scores "sign-flip" is McNemar's test, and so is "bounded" but for that allowance.
            A cluster is one unit.
        n_draws: Sign flips; by default 9,999, or up to 99,999 where the level needs more.

    Returns:
        A row for each pair of models on each task, with an interval that agrees with its test.

    Examples:
        >>> from soric import llm
        >>> scores = {"new": [1] * 30 + [0] * 10, "old": [1] * 18 + [0] * 22}
        >>> llm.compare(scores).better.tolist()
        ['new']
    """
    alpha = check_alpha(alpha)
    check_choice(correction, "correction", CORRECTIONS)
    check_choice(test, "test", TESTS)
    table = load_scores(
        scores,
        models=models,
        metric=metric,
        filter=filter,
        cluster=cluster,
        domains=domains,
        bounds=bounds,
        lower_is_better=lower_is_better,
    )
    cells = _cells(table, baseline)
    tasks = [cell[0] for cell in cells]
    differences = paired(cells, test)
    moments = Moments.of(differences)
    notes = [*table.notes, *unmatched_notes(table), *_cautions(moments)]
    m = len(moments.total)
    stepped, resampled = correction != "single-step", correction in ("max-t", "single-step")
    if resampled and baseline is not None and len(cells) < m and _sparse(moments):
        correction, resampled = "holm" if stepped else "bonferroni", False  # type: ignore[assignment]
        text = (
            f"Some model differs from the baseline on fewer than {_FEW_DIFFERENCES} items or "
            f"clusters, where max-t can exceed its level, so {correction.title()}'s correction is "
            "used."
        )
        notes.append(Note("holm", text))
    n_draws = draw_count(n_draws, alpha if resampled else alpha / m, m)
    maximum = resampled and m > 1
    exact = test != "t" and moments.binary.all() and not any(d.in_runs for d in differences)
    options: dict[str, Any] = {"correction": correction, "test": "exact McNemar" if exact else test}
    if baseline is not None:
        options["baseline"] = table.models[cells[0][2][0]]
    seed = None
    if needs_draws(moments, test, maximum=maximum):
        seed, options["n_draws"] = resolve_seed(rng), n_draws
        if maximum and (n_draws + 1) * alpha < 1:
            notes.append(Note("few_draws", f"{n_draws:,} draws cannot reach {alpha:g}; use more."))
    evidence = weigh(differences, moments, test, n_draws, seed, maximum=maximum, step_down=stepped)
    rows = np.repeat(np.arange(len(cells)), [len(first) for _, first, _ in cells])
    adjusted = evidence.joint
    if adjusted is not None:
        rejected: Bools = adjusted <= reachable(alpha, TOLERANCE, log=False)
        shared = len(cells) < m  # Several cells of one task are flipped together.
        guarantee = Guarantee("FWER", alpha, "asymptotic" if shared else "finite-sample", ())
        guarantee = guarantee.assuming(*[entries.INDEPENDENT_TASKS] * (len(cells) > 1))
        levels, coverage = evidence.levels(moments, alpha), simultaneous(alpha)
    else:
        found = _corrected(evidence.p, "holm" if resampled else correction, alpha, tasks, rows)
        adjusted, rejected, guarantee = found.adjusted, found.rejected, found.guarantee
        levels, coverage = interval_levels(found, moments.difference)
    lower, upper, said = agreeing(*moments.intervals(levels, test, maximum=maximum), rejected)
    by_runs, rare = withheld(evidence, moments, alpha / m, rejected)
    noted = np.bincount(rows, by_runs) + [each.in_runs for each in differences]
    if runs := [tasks[row].name for row in np.flatnonzero(noted)]:
        notes.append(runs_note(f"items of {named(runs)}" if len(tasks) > 1 else "items"))
    notes += [*said, *rare]
    names = np.array(table.models, dtype=object)
    model, versus = (names[np.concatenate([cell[side] for cell in cells])] for side in (1, 2))
    losses = np.array([task.lower_is_better for task in tasks])[rows]
    assumptions = paired_assumptions(differences, test, tasks)
    guarantee = replace(guarantee, assumptions=(*assumptions, *guarantee.assumptions))
    guarantee = for_these_subjects(guarantee)
    return Comparison(
        procedure=entries.COMPARE,
        guarantee=guarantee
        if exact or test == "sign-flip"
        else guarantee.assuming(kind="asymptotic"),
        alpha=alpha,
        notes=tuple(notes),
        seed=seed,
        options=options,
        rejected=rejected,
        adjusted_source=adjusted,
        p=evidence.p,
        m=m,
        task=np.array([task.name for task in tasks], dtype=object)[rows],
        model=model,
        versus=versus,
        difference=moments.difference,
        se=moments.se,
        better=np.where(
            rejected, np.where((moments.total > 0) != losses, model, versus), np.array(None)
        ),
        lower=lower,
        upper=upper,
        interval_guarantee=coverage,
        moments=moments,
        scores=table,
    )


def _sparse(moments: Moments) -> bool:
    """Whether some pair ties on all but a few units.

    A baseline that happens to make none of the rare errors then beats every rival on every unit
    that differs, which sign flips take for far less likely than it is.
    """
    differing = moments.wins + moments.losses
    return bool(((differing < _FEW_DIFFERENCES) & (differing < moments.n_units)).any())


def _cautions(moments: Moments) -> list[Note]:
    notes = []
    if same := np.count_nonzero(moments.squares == 0):
        notes.append(
            Note(
                "no_difference",
                f"In {counted(int(same), 'comparison')} no difference was seen at all. That does "
                "not show that the models are equal.",
            )
        )
    if few := np.count_nonzero(moments.n_units < _FEW_UNITS):
        notes.append(
            Note(
                "few_units",
                f"Fewer than {_FEW_UNITS} independent items or clusters stand behind "
                f"{counted(int(few), 'comparison')}, too few to show much.",
            )
        )
    return notes


def _corrected(
    p: Floats, correction: str, alpha: float, tasks: Sequence[Task], rows: Ints
) -> Discoveries:
    if correction != "tree":
        return adjust(Checked(p), correction, alpha=alpha)
    from soric.structured import tree_bh

    layers: list[Array] = [rows]
    if any(task.domain for task in tasks):
        if lost := [task.name for task in tasks if not task.domain]:
            raise InputError("domains", f"These tasks have no domain: {named(lost)}.")
        layers.insert(0, np.array([task.domain for task in tasks], dtype=object)[rows])
    return tree_bh(p, layers, alpha=alpha)
