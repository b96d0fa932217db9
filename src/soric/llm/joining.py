"""Joining evaluation runs on item id, into one matrix of scores per task."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from soric.core.arrays import Floats, Ints
from soric.core.display import counted, printable
from soric.core.statements import InputError, Note, option
from soric.llm.scale import open_ended, usual_bounds

_USUAL_METRICS = ("score", "acc", "accuracy", "exact_match")
_MOST_NAMED = 5
_MOST_NOTES = 10


@dataclass(frozen=True, eq=False)
class Task:
    """One task's scores.

    Attributes:
        name: Its name.
        values: Items by models; NaN where a model has no score.
        clusters: A code for each item, shared by items that are not independent.
        domain: The group of tasks that it belongs to.
        items: Each item's id, where there were any.
        bounds: The least and greatest possible score, where they were given.
        lower_is_better: Whether the score is a loss.
        starts: The first row of each task that was pooled into this one.
        independent: Whether the items are known to be independent, however alike neighbours are.
    """

    name: str
    values: Floats
    clusters: Ints | None = None
    domain: str | None = None
    items: tuple[str, ...] | None = None
    bounds: tuple[float, float] | None = None
    lower_is_better: bool = False
    guessed: bool = False
    starts: tuple[int, ...] = (0,)
    independent: bool = False

    @property
    def scale(self) -> tuple[float, float]:
        """The given bounds, or else the usual ones for such scores."""
        return self.bounds or usual_bounds(self.values)

    @property
    def open_ended(self) -> bool:
        """Whether scores may pass the scale, which was not given but `guessed` from them."""
        return self.guessed if self.bounds else open_ended(self.values)


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """Item-level scores of several models on several tasks, ready for `compare` and `ranks`.

    Attributes:
        models: The models' names, in the order of each task's columns.
        tasks: The tasks.
        notes: What was chosen or left out while reading.

    Examples:
        >>> from soric import llm
        >>> llm.load_scores({"a": [1, 0, 1], "b": [0, 0, 1]})
        <Scores: 2 models, 1 task, 3 items>
    """

    models: tuple[str, ...]
    tasks: tuple[Task, ...]
    notes: tuple[Note, ...] = ()

    def __repr__(self) -> str:
        items = counted(sum(len(task.values) for task in self.tasks), "item")
        return (
            f"<Scores: {counted(len(self.models), 'model')}, "
            f"{counted(len(self.tasks), 'task')}, {items}>"
        )


@dataclass(eq=False)
class Run:
    """One model's scores on one task, under one metric and filter. The lists run in parallel.

    `epochs`, `clusters` and `fingerprints` (hashes of the items' content) may be empty. `reducer`
    names how an item's epochs were already made one score. `contents` are second hashes, for where
    every fingerprint differs. `started` is the log's time, as text that sorts.
    """

    model: str
    task: str
    source: str
    metric: str = ""
    filter: str = ""
    domain: str | None = None
    lower_is_better: bool = False
    reducer: str = ""
    started: str = ""
    finished: bool = True
    items: list[str] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    epochs: list[str] = field(default_factory=list)
    clusters: list[str | None] = field(default_factory=list)
    fingerprints: list[str | None] = field(default_factory=list)
    contents: list[str | None] = field(default_factory=list)


def named(names: Iterable[object]) -> str:
    """The first few names, for a message."""
    texts = [printable(str(name)[:60]) for name in names]
    more = f" and {len(texts) - _MOST_NAMED:,} more" if len(texts) > _MOST_NAMED else ""
    return ", ".join(texts[:_MOST_NAMED]) + more


def join(
    runs: Sequence[Run], notes: Sequence[Note] = (), *, metric: str | None, filter: str | None
) -> Scores:
    """Match items by id within each task, and average the epochs of each item."""
    for kind, wanted in (("metric", metric), ("filter", filter)):
        offered = dict.fromkeys(getattr(run, kind) for run in runs)
        if wanted is not None and wanted.casefold() not in map(str.casefold, offered):
            there = named(name for name in offered if name)
            hint = f"There are: {there}." if there else f"The scores name no {kind}; leave it out."
            raise InputError("metric", f"No task has the {kind} {wanted!r}. {hint}")
    models = tuple(dict.fromkeys(run.model for run in runs))
    by_task: dict[str, list[Run]] = {}
    for run in runs:
        by_task.setdefault(run.task, []).append(run)
    remarks: dict[Note, list[str]] = {}  # Each remark, and the tasks that it applies to.
    tasks = []
    for name, own in by_task.items():
        said: list[Note] = []
        tasks.append(_task(name, _one_variant(own, metric, filter, said), models, said))
        for remark in said:
            remarks.setdefault(remark, []).append(name)
    told = [Note(remark.key, f"{named(names)}: {remark}") for remark, names in remarks.items()]
    return Scores(models, tuple(tasks), (*notes, *told))


def _one_variant(
    runs: list[Run], metric: str | None, filter: str | None, said: list[Note]
) -> list[Run]:
    """The runs of one metric and filter, chosen without a look at the scores."""
    reach = Counter((metric, filter) for metric, filter, _ in _variants(runs))
    best = max(
        reach,
        key=lambda variant: (
            variant[0].casefold() == (metric or "").casefold() != "",
            variant[1].casefold() == (filter or "").casefold() != "",
            reach[variant],
            variant[0].casefold() in _USUAL_METRICS,
        ),
    )
    for place, (kind, wanted) in enumerate((("metric", metric), ("filter", filter))):
        others = dict.fromkeys(each[place] for each in reach if each[place] != best[place])
        if others and best[place].casefold() != (wanted or "").casefold():
            said.append(
                Note(
                    "variant",
                    f"the {kind} is {named([best[place]])}; {option(kind)} can choose "
                    f"{named(others)}.",
                )
            )
        elif kind == "metric" and wanted and best[0].casefold() != wanted.casefold():
            said.append(Note("variant", f"the only metric is {named([best[0] or 'the score'])}."))
    return [run for run in runs if (run.metric, run.filter) == best]


def _variants(runs: list[Run]) -> dict[tuple[str, str, str], None]:
    return dict.fromkeys((run.metric, run.filter, run.model) for run in runs)


def _refuse_repeats(runs: list[Run]) -> None:
    sources: dict[tuple[str, str], str] = {}
    for run in runs:
        for key in zip(run.items, run.epochs or [""] * len(run.items), strict=True):
            if key in sources:
                places = printable(" and ".join(dict.fromkeys([sources[key], run.source])))
                raise InputError(
                    "repeated_item",
                    f"{named([run.model])} has two scores for item {named([key[0]])} of "
                    f"{named([run.task])}, in {places}. "
                    "Give separate runs their own names (NAME=PATH, or a dict of paths), or mark "
                    "repeats in an epoch column.",
                )
            sources[key] = run.source


def _agreed(runs: list[Run], attribute: str) -> tuple[dict[str, str], list[str]]:
    """Each item's label, and the items that runs label differently."""
    labels: dict[str, str] = {}
    disputed = {
        item: None
        for run in runs
        for item, label in zip(run.items, getattr(run, attribute), strict=False)
        if label is not None and labels.setdefault(item, label) != label
    }
    return labels, list(disputed)


def _n_shared(runs: list[Run]) -> int:
    """How many items are in more than one run."""
    return sum(count > 1 for count in Counter(i for run in runs for i in set(run.items)).values())


def _ordered_items(runs: list[Run]) -> list[str]:
    """The items by id, so that the order of lines in a log cannot change a seeded result.

    Ids that are not numbered, as 7 or q7, may be hashes and would part related items. They keep
    the order on which all runs agree, if there is one.
    """
    listed = list(dict.fromkeys(item for run in runs for item in run.items))
    if len({item.rstrip("0123456789") for item in listed}) > 1:
        place = {item: row for row, item in enumerate(listed)}
        places = ([place[item] for item in dict.fromkeys(run.items)] for run in runs)
        if all(each == sorted(each) for each in places):
            return listed
    return sorted(listed, key=lambda item: (len(item), item))


def _task(name: str, runs: list[Run], models: tuple[str, ...], said: list[Note]) -> Task:
    items = _ordered_items(runs)
    row_of = {item: row for row, item in enumerate(items)}
    values = np.full((len(items), len(models)), np.nan)
    for column, model in enumerate(models):
        own = [run for run in runs if run.model == model]
        rows = np.array([row_of[item] for run in own for item in run.items], np.intp)
        scores = np.array([score for run in own for score in run.scores])
        if len(rows) and np.bincount(rows).max() > 1:
            _refuse_repeats(own)
            said.append(Note("epochs", "each item's epochs are averaged."))
        scored = ~np.isnan(scores)
        counts = np.bincount(rows[scored], minlength=len(items))
        totals = np.bincount(rows[scored], scores[scored], minlength=len(items))
        values[counts > 0, column] = totals[counts > 0] / counts[counts > 0]
    said[:] = dict.fromkeys(said)
    _, changed = _agreed(runs, "fingerprints")
    if changed and len(changed) == _n_shared(runs) and all(any(run.contents) for run in runs):
        _, changed = _agreed(runs, "contents")
    clusters, moved = _agreed(runs, "clusters")
    if changed:
        if len(changed) == _n_shared(runs):
            raise InputError(
                "different_items",
                f"{named([name])}: every shared item id has different content in different "
                "logs, so they cannot be paired. Were they run on different questions? If only the "
                f"wording differs, give {option('match', 'id')}.",
            )
        values[[row_of[item] for item in changed]] = np.nan
        said.append(
            Note(
                "changed_items",
                f"left out {counted(len(changed), 'item')} whose content differs between logs "
                f"({named(changed)}).",
            )
        )
    if moved := sorted(set(moved) - set(changed)):
        raise InputError(
            "cluster", f"{named([name])}: item {named(moved[:1])} is in two different clusters."
        )
    codes = None
    if clusters:
        code_of: dict[object, int] = {}
        keys = (clusters.get(item, row) for row, item in enumerate(items))
        codes = np.array([code_of.setdefault(key, len(code_of)) for key in keys])
        if loose := len(items) - len(clusters):
            said.append(
                Note(
                    "unclustered",
                    f"{counted(loose, 'item')} without a cluster count as independent.",
                )
            )
    domains = dict.fromkeys(run.domain for run in runs if run.domain)
    if len(domains) > 1:
        raise InputError(
            "domains", f"{named([name])} is in more than one domain: {named(domains)}."
        )
    if len(reducers := dict.fromkeys(run.reducer or "mean" for run in runs)) > 1:
        raise InputError(
            "reducer",
            f"{named([name])}: the logs reduce epochs in different ways ({named(reducers)}), so "
            "their scores measure different things.",
        )
    if runs[0].reducer:
        said.append(Note("epochs", f"each item's epochs are reduced by {named(reducers)}."))
    if loss := any(run.lower_is_better for run in runs):
        said.append(Note("lower_is_better", f"lower {named([runs[0].metric])} is better."))
    domain = next(iter(domains), None)
    return Task(name, values, codes, domain, tuple(items), lower_is_better=loss)


def unmatched_notes(scores: Scores) -> list[Note]:
    """Which models lack which items. `Task.values` has the whole picture."""
    notes = []
    for task in scores.tasks:
        gaps = np.isnan(task.values)
        rows = np.flatnonzero(~gaps.all(axis=1))
        absent = gaps[rows].all(axis=0)
        if absent.any():
            lacking = named(scores.models[column] for column in np.flatnonzero(absent))
            notes.append(f"{named([task.name])}: no scores for {lacking}.")
        for column in np.flatnonzero(gaps[rows].any(axis=0) & ~absent):
            lost = rows[gaps[rows, column]]
            ids = named(lost if task.items is None else (task.items[row] for row in lost))
            notes.append(
                f"{named([task.name])}: {named([scores.models[column]])} has no score for "
                f"{len(lost):,} of {counted(len(rows), 'item')} ({ids})."
            )
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"{len(notes) - _MOST_NOTES:,} more runs have unmatched items."]
    return [Note("unmatched", text) for text in notes]
