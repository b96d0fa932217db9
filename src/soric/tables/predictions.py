"""A table of predictions, with their true values, error scales, groups and weights."""

import re
from typing import Any

import numpy as np
import polars as pl

from soric.core.arrays import Array, Floats
from soric.core.statements import InputError, option
from soric.tables.columns import name_key
from soric.tables.producers import ROLES
from soric.tables.table import Table

_DATE_FORMS = ("%Y-%m-%d", "%m-%d-%Y", "%d-%m-%Y", "%Y-%m", "%d-%b-%Y", "%b-%d-%Y")


def group_name(label: Any) -> str:
    """A label as text. Programs save the group 2 as "2" or as "2.0"."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", str(label))


def read_predictions(
    table: Table, roles: dict[str, str | None]
) -> tuple[Floats, dict[str, Any], str]:
    """The predictions, the other per-row arguments, and which columns they came from."""
    names = {role: table.choose(name, role, option=option(role)) for role, name in roles.items()}
    read: dict[str, Any] = {
        role: table.numbers(name, missing="raise", finite=True)
        for role, name in names.items()
        if role != "group"
    }
    if "error_scale" in read:
        problem = "but it must be finite and positive."
        table.refuse(names["error_scale"], read["error_scale"] <= 0, problem)
    if "weights" in read:
        problem = "but it must be finite and not negative."
        table.refuse(names["weights"], read["weights"] < 0, problem)
    if "group" in names:
        cells = table.labels(names["group"], missing="raise").tolist()
        read["groups"] = list(map({cell: group_name(cell) for cell in set(cells)}.get, cells))
    columns = [read.pop(role) for role in ("prediction", "lower", "upper") if role in read]
    described = ", ".join(f"{role} {name!r}" for role, name in names.items())
    return np.column_stack(columns), read, described


def read_truth(
    table: Table, truth: str | None, predictions: Floats, *, complete: bool
) -> tuple[Floats, str]:
    """The true values, NaN where missing unless they must be `complete`, and their column."""
    truth = table.choose(truth, "truth", option=option("truth"))
    y = table.numbers(truth, missing="raise" if complete else "nan", finite=True)
    if len(y) and (predictions == y[:, None]).all():
        raise InputError(
            "truth",
            f"In {table.name} every prediction equals its true value. Check the columns, and "
            "that the model was not fitted on these rows.",
        )
    return y, f"truth {truth!r}"


def _days(cells: pl.Series, form: str) -> pl.Series:
    day = cells.cast(pl.String).str.extract(r"^\s*((?:\w+[-/., ]+){2}\d{1,4}|\d{4}-\d\d$)")
    return day.str.replace_all("[/., ]+", "-").str.to_date(form, strict=False)


def read_days(table: Table, column: str | None = None) -> tuple[Array, str] | tuple[None, None]:
    """Each row's day, and its `column`: by default one with a usual name, or the first of dates."""
    head, usual = table.head, set(ROLES["time"])
    names = table.columns[:50] if column is None else [table.column(column)]
    for name in sorted(names, key=lambda name: name_key(name) not in usual):
        if head[name].dtype not in (pl.String, pl.Date, pl.Datetime):
            continue
        if forms := [each for each in _DATE_FORMS if _days(head[name], each).count()]:
            # Of month first and day first, the one that reads more cells, then the steadier.
            readings = (_days(table.series(name), each) for each in forms)
            best = min(readings, key=lambda days: (days.null_count(), days.diff().abs().sum()))
            return best.to_numpy(), name
    return None, None


def read_series(
    table: Table, prediction: str | None, truth: str | None, *, needed: bool
) -> tuple[Floats, Floats, str]:
    """The predictions and true values over time, and which columns they came from."""
    # Rows that run backwards in time would let each interval see the future.
    days, name = read_days(table)
    if days is not None and name and name == table.role("time"):
        back = np.append(False, days[1:] < days[:-1])
        table.refuse(name, back, "but the rows must run from oldest to newest.")
    predictions, _, described = read_predictions(table, {"prediction": prediction})
    if not needed and not (table.find([truth]) if truth else table.role("truth")):
        return predictions[:, 0], np.full(len(table), np.nan), f"{described}, no true values"
    y, source = read_truth(table, truth, predictions, complete=False)
    return predictions[:, 0], y, f"{source}, {described}"
