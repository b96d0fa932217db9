"""The columns of a table of A/B tests: a row per user, or summaries with arms long or wide."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from soric.core.arrays import Floats
from soric.core.statements import InputError, Note, option
from soric.experiments import Ratio
from soric.experiments.frames import user_column
from soric.tables.columns import listed, name_key
from soric.tables.producers import ROLES
from soric.tables.table import Table, one_spelling

_LABELS = {"experiment": "experiment", "metric": "experiment metric", "day": "day"}
_LABELS |= {"arm": "experiment arm"}
_NUMBERS = ("n", "mean", "variance", "sd", "successes")
_CONTROL, _TREATED = ROLES["control"], ROLES["treated"]


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The user's names for the columns. In a wide table the plain ones are the treatment's.

    Attributes:
        experiment: The experiment's name.
        day: The day, or a user's time of arrival: a number or a date.
        arm: The arm.
        metric: With a row per user, a metric such as spend or orders/sessions; repeat it for
            more. With summaries, the column that names the metric.
        covariate: With a row per user, a column known beforehand (CUPED); repeat it for more.
        trials: The number of users.
        successes: The number who converted; repeat it for more metrics.
        mean: The metric's mean.
        variance: Its sample variance.
        sd: Its standard deviation, instead.
        control_trials: In a wide table, the control's users.
        control_successes: Its conversions.
        control_mean: Its mean.
        control_variance: Its variance.
        control_sd: Its standard deviation.
    """

    experiment: str | None = None
    day: str | None = None
    arm: str | None = None
    metric: tuple[str, ...] = ()
    covariate: tuple[str, ...] = ()
    trials: str | None = None
    successes: tuple[str, ...] = ()
    mean: str | None = None
    variance: str | None = None
    sd: str | None = None
    control_trials: str | None = None
    control_successes: tuple[str, ...] = ()
    control_mean: str | None = None
    control_variance: str | None = None
    control_sd: str | None = None


@dataclass
class Reading:
    """A table as `soric.experiments` takes it.

    Attributes:
        data: The columns.
        used: The file's columns by role.
        options: For a row per user, the arguments of `analyze` that name columns; else None.
        notes: What the user should know about how the table was read.
    """

    data: dict[str, Any] = field(default_factory=dict)
    used: dict[str, list[str]] = field(default_factory=dict)
    options: dict[str, Any] | None = None
    notes: list[Note] = field(default_factory=list)


def _labels(table: Table, column: str) -> pl.Series:
    """Labels in one spelling: "Cart" on one day and "cart" on the next are one."""
    return one_spelling(table.text(column, missing="raise"), [])


def _counts(table: Table, column: str) -> Floats:
    """Counts have no decimals, so "1,720" is thousands unless the file may have decimal commas."""
    if (plain := table.plain_numbers(column)) is not None and table.separator != ";":
        return plain[:, 0]
    cells = table.series(column)
    if cells.dtype == pl.String and table.separator != ";":
        grouped = cells.str.contains(r"^\s*\d{1,3}(,\d{3})+\s*$").fill_null(False)
        cells = cells.str.replace_all(",", "").zip_with(grouped, cells)
        return table.parse(cells)[0]
    return table.numbers(column)


def _values(table: Table, column: str) -> Floats:
    """A metric's numbers, which may be written as true and false."""
    if str(table.head[column][0]).lower() in ("true", "false"):
        words = table.text(column).str.to_lowercase()
        return table.parse(words.replace({"true": "1", "false": "0"}))[0]
    return table.numbers(column)


def _term(table: Table, typed: str) -> Any:
    """A column, or the ratio of two."""
    if typed.count("/") != 1 or any(name.casefold() == typed.casefold() for name in table.columns):
        return table.column(typed)
    return Ratio(*(table.column(part.strip()) for part in typed.split("/")))


def _read_units(table: Table, asked: Columns, roles: dict[str, str]) -> Reading:
    roles["arm"] = table.choose(asked.arm, "user's arm", option=_flag("arm"))
    metrics = [_term(table, typed) for typed in asked.metric]
    covariates = [_term(table, typed) for typed in asked.covariate]
    data: dict[str, Any] = {}
    for term in (*metrics, *covariates):
        is_ratio = isinstance(term, Ratio)
        for column in (term.numerator, term.denominator) if is_ratio else (term,):
            numeric = is_ratio or term in metrics or column in table.numeric_columns()
            data[column] = _values(table, column) if numeric else table.text(column)
    # A guessed column that was named as a metric, such as "time", is that metric.
    roles = {
        r: c for r, c in roles.items() if r != "metric" and (c not in data or getattr(asked, r))
    }
    for role, column in roles.items():
        dated = role == "day" and not table.from_text
        data[column] = table.series(column) if dated else _labels(table, column)
    if (ids := user_column(table.columns)) is not None:  # To see that no user repeats.
        data.setdefault(ids, table.series(ids))
    options = {"time" if role == "day" else role: column for role, column in roles.items()}
    used = {role: [column] for role, column in roles.items()}
    used |= {"metric": list(map(str, metrics)), "covariate": list(map(str, covariates))}
    return Reading(data, used, {**options, "metrics": metrics, "covariates": covariates or None})


def _flag(name: str) -> str:
    return option("trials" if name == "n" else name.replace("control_n", "control_trials"))


def _find(table: Table, asked: Columns, role: str, arms: Sequence[str], prefix: str) -> list[str]:
    """The columns with a numeric role, for one side of a wide table or, with no `arms`, a long."""
    given = getattr(asked, prefix + ("trials" if role == "n" else role))
    if given:
        return [table.column(name) for name in ([given] if isinstance(given, str) else given)]
    found = []
    for word in ROLES[role]:
        names = [name for arm in arms for name in (f"{arm}_{word}", f"{word}_{arm}")]
        if column := table.find(names or [word]):
            found.append(column)
    return found if role == "successes" else found[:1]


def _numeric_roles(table: Table, asked: Columns) -> dict[str, list[str]]:
    """The columns found for each numeric role, the control's with their prefix."""
    control = {f"control_{r}": _find(table, asked, r, _CONTROL, "control_") for r in _NUMBERS}
    if not control["control_n"]:
        return {role: _find(table, asked, role, (), "") for role in _NUMBERS}
    return {role: _find(table, asked, role, _TREATED, "") for role in _NUMBERS} | control


def _read_summaries(
    table: Table, asked: Columns, roles: dict[str, str], found: dict[str, list[str]]
) -> Reading:
    prefixes = ("", "control_") if "control_n" in found else ("",)
    spread = "sd" if asked.sd or (found["sd"] and not found["variance"]) else "variance"
    by_mean = not asked.successes and found["mean"] and (found[spread] or not found["successes"])
    numeric = ("n", "mean", spread) if by_mean else ("n", "successes")
    wanted = [prefix + role for prefix in prefixes for role in numeric]
    for role in wanted + ["arm"] * (len(prefixes) == 1):
        if not (found.get(role) or roles.get(role)):
            others = f", or {option('mean')} and {option('variance')}" * (role == "successes")
            raise InputError(
                role,
                f"{table.name} has no column for {_flag(role)}{others}. Its columns are "
                f"{listed(table.columns)}. For a row per user, give {option('metric')}.",
            )
    if len(asked.metric) > 1 or asked.covariate:
        raise InputError(
            "metric", f"Summaries take one {option('metric')} column, and no {option('covariate')}."
        )
    names = found[numeric[1]]
    if len({len(found[prefix + numeric[1]]) for prefix in prefixes}) > 1:
        both = f"{option('successes')} and {option('control_successes')}"
        raise InputError("successes", f"The two arms' columns of successes differ; give {both}.")
    # Several columns of successes are stacked, as metrics.
    data: dict[str, Any] = {
        role: pl.concat([_labels(table, column)] * len(names)) for role, column in roles.items()
    }
    for role in wanted:
        read = _counts if role.endswith(("_n", "successes")) or role == "n" else Table.numbers
        parts = [read(table, column) for column in found[role]]
        data[role] = np.concatenate(parts * (len(names) // len(parts)))
    if "metric" not in roles or len(names) > 1:
        sides = "|".join(_TREATED)
        bare = [re.sub(rf"(?i)^(?:{sides})[\W_]+|[\W_]+(?:{sides})$", "", n) for n in names]
        own = pl.Series(bare if len(prefixes) > 1 else names)[
            np.arange(len(names)).repeat(len(table))
        ]
        data["metric"] = data["metric"] + ": " + own if "metric" in roles else own
    used = {role: [column] for role, column in roles.items()} | {r: found[r] for r in wanted}
    taken = {name_key(column) for columns in used.values() for column in columns}
    spare = [name for name in table.numeric_columns() if name_key(name) not in taken]
    sentence = f"These columns of numbers were not used: {listed(spare)}."
    return Reading(data, used, None, [Note("unused_columns", sentence)] * bool(spare))


def read_experiments(table: Table, asked: Columns) -> Reading:
    """The columns that `asked` names, and for the other roles those with usual names."""
    if not len(table):
        raise InputError("file", f"{table.name} has no rows.")
    found = _numeric_roles(table, asked)
    named = any(getattr(asked, role) for role in ("trials", "successes", "mean", "control_trials"))
    summarised = bool(found["n"] and (found["successes"] or found["mean"]))
    if asked.metric and summarised and not (found["mean"] and (found["variance"] or found["sd"])):
        first = _term(table, asked.metric[0])
        summarised = not isinstance(first, Ratio) and first not in table.numeric_columns()
    is_units = asked.metric and not (named or summarised)
    roles = {}
    for role, usual in _LABELS.items():
        given = getattr(asked, role) if role != "metric" else (*asked.metric, None)[0]
        if role == "metric" and is_units:
            continue
        # In a table of users, "name" is more likely a user's.
        names = ROLES[usual][: -1 if is_units else None]
        column = table.column(given) if given else table.find(names)
        if column is not None:
            roles[role] = column
    if is_units:
        return _read_units(table, asked, roles)
    return _read_summaries(table, asked, roles, found)
