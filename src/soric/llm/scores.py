"""Item-level scores from arrays, mappings, frames and files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from soric.core import edges
from soric.core.arrays import Data
from soric.core.checks import check_choice, check_length
from soric.core.docstrings import documented
from soric.core.inputs import as_floats, as_groups
from soric.core.labels import aligned, column_labels, row_labels
from soric.core.statements import InputError
from soric.llm.joining import Scores, Task, join, named
from soric.llm.runs import read_cluster
from soric.llm.scale import score_bounds

_ONLY_TASK = "all"
READING = {
    "models": "The names of an array's columns; for any other input, the models to keep.",
    "metric": "The metric, scorer or score column, for the tasks that have it.",
    "filter": "The harness's answer filter, for the tasks that have it.",
    "cluster": "What marks items that share a passage: a column, a field of the harness's `doc`\n"
    "or of Inspect's `metadata`, one label per item, or such labels by task. With none\n"
    'given, runs of related items are allowed for; "none" says that the items are independent.',
    "domains": "Each task's domain, for TreeBH, unless a table has a `domain` column.",
    "bounds": "The least and greatest possible score. By default 0 to 1, 5, 10 or 100 where a\n"
    "task's scores fit that, and else from 0 or the lowest score to the highest. A long tail\n"
    "moves such an end out, as it does that of log-probabilities.",
    "lower_is_better": "True for a loss, or the names of the tasks that have one. The harness's\n"
    "results files say so themselves.",
}


def _are_paths(data: Any) -> bool:
    listed = data if isinstance(data, list | tuple) else [data]
    return bool(listed) and all(isinstance(each, str | os.PathLike) for each in listed)


@documented(shared=READING)
def load_scores(
    scores: Any,
    *,
    models: Sequence[str] | None = None,
    metric: str | None = None,
    filter: str | None = None,
    cluster: Data = None,
    domains: Mapping[str, str] | None = None,
    bounds: Data = None,
    lower_is_better: bool | Sequence[str] = False,
    match: Literal["content", "id"] = "content",
    item: str | None = None,
    sheet: str | None = None,
) -> Scores:
    """Read item-level scores and join them on item id. `compare` and `ranks` call this.

    Args:
        scores: Paths to lm-evaluation-harness sample logs, Inspect logs, score tables or folders
            of logs; a dict from model name to paths; a wide or long frame; an array of items by
            models, or of tasks by items by models; a dict from model to scores; or a dict from
            task to such an array or dict. NaN is missing.
        match: "content" pairs items of logs only where the question is the same too; "id"
            trusts the ids, as when prompts were reworded.
        item: The column of item ids, where its name does not tell.
        sheet: The sheet of a workbook.

    Returns:
        A matrix of items by models for each task, with notes on what was left out.

    Examples:
        >>> from soric import llm
        >>> llm.load_scores({"a": [1, 0, 1], "b": [0, 0, 1]}).models
        ('a', 'b')
    """
    check_choice(match, "match", ("content", "id"))
    cluster, independent = read_cluster(cluster)
    field = cluster if isinstance(cluster, str) else None
    options: dict[str, Any] = {"cluster": field, "item": item, "metric": metric, "sheet": sheet}
    sources: list[tuple[str | None, Any]] = []
    if isinstance(scores, Mapping) and scores and all(map(_are_paths, scores.values())):
        for name, paths in scores.items():
            listed = paths if isinstance(paths, list | tuple) else [paths]
            sources += [(None if name is None else str(name), path) for path in listed]
    elif _are_paths(scores):
        sources = [(None, p) for p in (scores if isinstance(scores, list | tuple) else [scores])]
    elif column_labels(scores) is not None:
        sources = [(None, scores)]
        if cluster is not None and field is None:
            aligned(scores=scores, cluster=cluster)
            codes, cluster = as_groups(cluster, "cluster")[0], None
            check_length(codes, "cluster", len(scores), "scores")
            options["row_clusters"] = codes
    if sources:
        read = edges.find("tables", "evaluations.read_runs")
        runs, notes = read(sources, vouched=models is not None or bounds is not None, **options)
        for run in runs if match == "id" else ():
            run.fingerprints = []
        if models is not None:
            wanted = _known(models, list(dict.fromkeys(run.model for run in runs)))
            runs = [run for name in wanted for run in runs if run.model == name]
        found = join(runs, notes, metric=metric, filter=filter)
    elif given := [k for k, v in (options | {"filter": filter}).items() if v is not None]:
        raise InputError(
            "scores", f"{given[0]} names a column or field, so it needs files or a frame."
        )
    else:
        _check_cluster_labels(scores, cluster)
        found = _in_memory(scores, models)
    if cluster is not None and field is None:
        found = _with_clusters(found, cluster)
    if domains is not None:
        if not isinstance(domains, Mapping):
            raise InputError(
                "domains", "domains must be a dict from each task's name to its domain."
            )
        lookup = {str(task): str(domain) for task, domain in domains.items()}
        tasks = (replace(t, domain=lookup.get(t.name, t.domain)) for t in found.tasks)
        found = replace(found, tasks=tuple(tasks))
    names = [task.name for task in found.tasks]
    if isinstance(lower_is_better, bool | np.bool_):
        losses = names if lower_is_better else []
    else:
        losses = _known(lower_is_better, names, "task")
    if bounds is not None:
        bounds = score_bounds(bounds, {f"task {t.name!r}": t.values for t in found.tasks})
    scaled = (
        replace(
            t,
            clusters=None if independent else t.clusters,
            independent=independent or t.independent,
            bounds=bounds or t.bounds,
            lower_is_better=t.lower_is_better or t.name in losses,
        )
        for t in found.tasks
    )
    return replace(found, tasks=tuple(scaled))


def _check_cluster_labels(scores: Any, cluster: Data) -> None:
    """Clusters go with rows by position, so labelled ones must agree with every labelled column."""
    if isinstance(scores, Mapping):
        for name, part in scores.items():
            own = cluster.get(name) if isinstance(cluster, Mapping) else cluster
            _check_cluster_labels(part, own)
    else:
        aligned(scores=scores, cluster=cluster)


def _known(wanted: Sequence[str], models: Sequence[str], what: str = "model") -> list[str]:
    names = [wanted] if isinstance(wanted, str) else wanted
    return list(dict.fromkeys(models[position_of(name, models, what)] for name in names))


def position_of(name: Any, names: Sequence[str], what: str) -> int:
    """Where a model or task is among `names`, in any letter case."""
    exact = [i for i, each in enumerate(names) if each == str(name)]
    loose = [i for i, each in enumerate(names) if each.casefold() == str(name).casefold()]
    if len(exact or loose) != 1:
        raise InputError(what, f"There is no {what} {name!r}. There are: {named(names)}.")
    return (exact or loose)[0]


def _in_memory(scores: Any, models: Sequence[str] | None) -> Scores:
    if isinstance(scores, Scores):
        found = scores
    else:
        if isinstance(scores, Mapping):
            nested = any(isinstance(v, Mapping) or np.ndim(v) == 2 for v in scores.values())
            by_task = scores if nested else {_ONLY_TASK: scores}
        else:
            values = as_floats(scores, "scores", ndim=None, allow_missing=True)
            by_task = dict(enumerate(values)) if values.ndim == 3 else {_ONLY_TASK: values}
        parts = {str(task): _columns(data, models, str(task)) for task, data in by_task.items()}
        names = tuple(dict.fromkeys(model for part in parts.values() for model in part))
        tasks = []
        for task, part in parts.items():
            absent = np.full(max(map(len, part.values()), default=0), np.nan)
            tasks.append(Task(task, np.array([part.get(name, absent) for name in names]).T))
        found = Scores(names, tuple(tasks))
    if models is None:
        return found
    kept = _known(models, found.models)
    columns = [found.models.index(name) for name in kept]
    narrowed = tuple(replace(task, values=task.values[:, columns]) for task in found.tasks)
    return replace(found, models=tuple(kept), tasks=narrowed)


def _columns(data: Any, models: Sequence[str] | None, task: str) -> dict[str, Any]:
    """One task's scores by model, all of one length."""
    where = "scores" if task == _ONLY_TASK else f"scores[{task!r}]"
    if not isinstance(data, Mapping):
        values = as_floats(data, where, ndim=None, allow_missing=True)
        if values.ndim != 2:
            raise InputError(
                "scores", f"{where} has shape {values.shape}; it must be items by models."
            )
        names = column_labels(data)
        if names is None:
            names = range(values.shape[1]) if models is None else models
        if len(set(map(str, names))) != values.shape[1]:
            raise InputError(
                "models", f"{where} has {values.shape[1]} columns; each needs its own name."
            )
        return dict(zip(map(str, names), values.T, strict=True))
    series = {model: column for model, column in data.items() if row_labels(column) is not None}
    indexes = [column.index for column in series.values()]
    if len(series) < len(data):
        aligned(**{f"{where}[{model!r}]": column for model, column in series.items()})
    elif not all(index.equals(indexes[0]) for index in indexes):
        if not all(index.is_unique for index in indexes):
            raise InputError("scores", f"{where} has repeated index labels; ids must be unique.")
        shared = indexes[0].append(indexes[1:]).unique()
        data = {model: column.reindex(shared) for model, column in data.items()}
    columns = {
        str(model): as_floats(column, f"{where}[{model!r}]", allow_missing=True)
        for model, column in data.items()
    }
    first = next(iter(columns), "")
    for model, column in columns.items():
        check_length(column, f"{where}[{model!r}]", len(columns[first]), repr(first))
    return columns


def _with_clusters(scores: Scores, cluster: Any) -> Scores:
    names = [task.name for task in scores.tasks]
    if any(task.items is not None for task in scores.tasks):
        raise InputError(
            "cluster", "Items are joined by id here, so cluster must name a column or field."
        )
    if not isinstance(cluster, Mapping):
        cluster = dict.fromkeys(names, cluster)
    tasks = list(scores.tasks)
    for name, labels in cluster.items():
        place = position_of(name, names, "task")
        codes = as_groups(labels, "cluster")[0]
        check_length(codes, "cluster", len(tasks[place].values), f"task {name!r}")
        tasks[place] = replace(tasks[place], clusters=codes)
    return replace(scores, tasks=tuple(tasks))
