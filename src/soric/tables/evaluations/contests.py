"""Tables that hold no scores of single items: arena votes, and published leaderboards."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from soric.core.arrays import Array, Floats
from soric.core.grouping import coded
from soric.core.statements import InputError, Note, option
from soric.llm.joining import named
from soric.tables.columns import listed, quoted
from soric.tables.evaluations.values import score_column
from soric.tables.producers import OUTCOMES, SIDES
from soric.tables.table import Table, as_array, one_spelling

_OWN_ERROR = re.compile(r"(.+?)[_ ](?:stderr|se|sem|standard_error)(,.*)?", re.I)


@dataclass(frozen=True, eq=False)
class Votes:
    """Pairwise votes. `columns` names those read, and `clusters` holds labels by column."""

    left: Array
    right: Array
    winner: Array
    clusters: dict[str, Array]
    columns: tuple[str, ...]
    notes: tuple[Note, ...]


@dataclass(frozen=True, eq=False)
class Leaderboard:
    """A score for each model, with standard errors or item counts. `columns` names each role's."""

    scores: dict[str, float]
    se: Floats | None
    n: Floats | None
    columns: dict[str, str]


def vote_columns(table: Table) -> tuple[str, ...]:
    """The columns of the two models and then of the outcome; empty if these are not votes."""
    flags = tuple(filter(None, map(table.find, zip(OUTCOMES))))
    outcome = flags if len(flags) == len(OUTCOMES) else tuple(filter(None, [table.role("winner")]))
    for sides in SIDES if outcome else ():
        left, right = map(table.find, zip(sides))
        if left and right:
            return (left, right) if sides[0] == "winner" else (left, right, *outcome)
    return ()


def read_votes(table: Table, clusters: list[str] | None) -> Votes:
    """The votes, clustered by the given columns; by default by a prompt or voter that recurs."""
    if not len(table):
        raise InputError("table", f"{table.name} has no rows.")
    columns, notes = vote_columns(table), list(table.notes)
    sides = pl.concat([table.text(name, missing="raise").alias("") for name in columns[:2]])
    left, right = as_array(one_spelling(sides, notes)).reshape(2, -1)
    if len(columns) == 3:
        winner = table.labels(columns[2], missing="raise")
    elif len(columns) == 2:
        winner = np.full(len(table), "left")
    else:
        flags = np.column_stack([score_column(table, name) for name in columns[2:]])
        bad = (np.sort(flags, axis=1) != [0, 0, 1]).any(axis=1)
        table.refuse(columns[2], bad, "but exactly one of the three outcomes must be 1.")
        winner = np.array(["left", "right", "tie"])[flags.argmax(axis=1)]
    if clusters is None:
        usual = filter(None, (table.role("prompt"), table.role("voter")))
        clusters = [name for name in usual if 1 < table.series(name).n_unique() < len(table)]
    labels = {table.column(n): coded(table.text(n, missing="raise"))[0] for n in clusters}
    return Votes(left, right, winner, labels, columns, tuple(notes))


def _name_column(table: Table) -> str | None:
    first = table.columns[0] if table.columns else None
    worded = first not in (None, *table.numeric_columns(), table.role("item"))
    return table.role("model") or (first if worded else None)


def is_leaderboard(table: Table) -> bool:
    """Whether each row is a model's mean score, with its standard error or number of items."""
    if not len(table) or table.role("item") or _name_column(table) is None:
        return False
    errors = table.role("se") or any(map(_OWN_ERROR.fullmatch, table.columns))
    return bool(
        errors or (table.role("n_items") and (table.role("model") or table.role("mean score")))
    )


def read_leaderboard(table: Table, metric: str | None, task: str | None) -> Leaderboard:
    """The scores in the column `metric`, for the rows of `task`."""
    names = _name_column(table)
    if names is None:
        raise InputError("table", f"{table.name} needs a column named model to be a leaderboard.")
    matches = filter(None, map(_OWN_ERROR.fullmatch, table.columns))
    errors = {table.find([each[1] + (each[2] or "")]): each[0] for each in matches}
    se, n = table.role("se"), table.role("n_items")
    roles = (names, se, n, *errors.values(), table.find(("rank",)))
    others = [name for name in table.numeric_columns() if name not in roles]
    own = [name for name in others if name in errors]
    score = table.column(metric) if metric else None if len(own) > 1 else table.role("mean score")
    if score is None and len(own or others) != 1:
        raise InputError(
            "metric",
            f"{table.name} is a leaderboard. Choose its column of scores from "
            f"{listed(others or table.columns)} with {option('metric')}.",
        )
    score = score or (own or others)[0]
    se, kept = errors.get(score, se), np.ones(len(table), bool)
    if (column := table.role("task")) not in (None, names):
        tasks = table.labels(str(column), missing="raise")
        kept = tasks == (tasks[0] if task is None else task)
        if not (kept.all() if task is None else kept.any()):
            offered = named(dict.fromkeys(tasks))
            raise InputError("task", f"Choose one of {offered} with {option('task')}.")
    models = table.labels(names, missing="raise")[kept].tolist()
    if len(set(models)) < len(models):
        twice = next(name for name in models if models.count(name) > 1)
        raise InputError("table", f"{table.name} has two rows for {quoted(twice)}.")

    def numbers(name: str | None) -> Floats | None:
        return None if name is None else table.numbers(name, missing="raise")[kept]

    means = dict(zip(models, table.numbers(score, missing="raise")[kept].tolist(), strict=True))
    used = {"models": names, "scores": score, "standard errors": se, "items": n}
    return Leaderboard(means, numbers(se), numbers(n), {k: v for k, v in used.items() if v})
