"""A table's columns as the features and the response of a regression."""

import re
from typing import Any

import numpy as np
import polars as pl

from soric.core.arrays import Array
from soric.core.statements import InputError, option
from soric.tables.cells import is_missing
from soric.tables.columns import listed, name_key
from soric.tables.producers import has_role
from soric.tables.table import Table

_DATE = re.compile(r"(?<![a-zA-Z])(?:date|DATE)(?![a-zA-Z])|Date(?![a-z])")
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_DAY = (
    r"^(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](?:\d\d?|[a-z]{3})[-/. ](?:\d{4}|\d\d))(?:[ t]\d|$)"
)
# A number, perhaps in accountants' brackets, with a currency, or with its minus sign last.
_AMOUNT = r"^[-+(<>\p{Sc}\s]*\d+(?:[.,]\d{3})*(?:[.,]\d+)?[-)\p{Sc}\s]*$"


def named_columns(table: Table, names: list[str] | None) -> list[str]:
    """Names given one by one, or joined by commas."""
    parts = [[name] if name in table.columns else name.split(",") for name in names or ()]
    return list(dict.fromkeys(table.column(part.strip()) for each in parts for part in each))


def _labels_rows(table: Table, name: str) -> bool:
    """Whether a column of numbers holds row numbers, ids or dates, by its name and its values."""
    typed = table.header[table.columns.index(name)] if table.has_header else name
    if _DATE.search(name):  # A spreadsheet's count of days, from 1927 on, or 20240131.
        return not (table.numbers(name) < 10_000).any()
    if not name_key(typed) or has_role(typed, "row name"):  # Rows may be dropped or sorted.
        values = table.numbers(name)
        return bool((values == values.round()).all()) and len(set(values)) == len(values)
    if name != table.columns[0] and not has_role(typed, "counter"):  # A later one may be a time.
        return False
    return bool((np.diff(table.numbers(name)) == 1).all())


def _kinds(table: Table, names: list[str]) -> dict[str, str]:
    """What each column's first cells are: numbers, amounts, flags, days, words or nothing.

    Amounts are meant as numbers, so leaving them out would hide their bad cells.
    """
    cell, numeric = pl.col("cell"), set(table.numeric_columns())
    tests = {"codes": cell.str.contains(r"^[a-z]+\d+$"), "amounts": cell.str.contains(_AMOUNT)}
    tests |= {"flags": cell.is_in(list(_TRUTHS)), "days": cell.str.contains(_DAY)}
    worded = (pl.String, pl.Boolean, pl.Categorical, pl.Enum)
    texts = (column for column in map(table.head.get_column, names) if column.dtype in worded)
    empty = pl.DataFrame(schema={"name": pl.String, "cell": pl.String})
    cells = pl.concat(
        [empty, *(pl.DataFrame({"name": c.name, "cell": table.stripped(c)}) for c in texts)]
    )
    present = cells.with_columns(cell.str.to_lowercase()).filter(~is_missing(cell))
    shares = present.group_by("name").agg(**{kind: test.mean() for kind, test in tests.items()})
    kinds = {name: "numbers" if name in numeric else "nothing" for name in names}
    for name, codes, amounts, flags, days in shares.rows():
        if name not in numeric or codes > 0.5:  # P12 reads as a p-value.
            words = "flags" if flags > 0.5 else "days" if days > 0.5 else "words"
            kinds[name] = "amounts" if amounts > 0.25 else words
    return kinds


def _flags(table: Table, name: str) -> Array:
    words = table.text(name).str.to_lowercase()
    values: Array = words.replace_strict(_TRUTHS, default=np.nan).to_numpy()
    table.refuse(name, np.isnan(values), "but its other cells are yes and no, or true and false.")
    return values


def _levels(table: Table, name: str, *, any_case: bool) -> pl.Series:
    cells = table.text(name)
    words = cells.str.to_lowercase()
    gaps = table.gaps(name) & (words != "none").to_numpy()  # "None" is a usual category.
    kept = pl.when(pl.Series(~gaps)).then(words if any_case else cells)
    return pl.select(kept).to_series().cast(pl.Categorical)


def read_features(
    table: Table,
    dropped: set[str],
    asked: list[str],
    held: list[str],
    levelled: list[str],
    *,
    mixed: bool,
) -> tuple[pl.DataFrame, list[str]]:
    """The features `asked` for, or else all but ids and dates; and a note on those left out.

    The `held` and `levelled` columns stay in any case, the latter as categories. Unless `mixed`,
    every cell must be a number or a flag.
    """
    if clash := dropped.intersection(held):
        problem = f"names {min(clash)!r}, which is the response or excluded"
        raise InputError("keep", f"{option('keep')} {problem}.")
    rest = [
        n for n in dict.fromkeys([*asked, *held] if asked else table.columns) if n not in dropped
    ]
    kinds = _kinds(table, rest)

    def usable(name: str) -> bool:
        if kinds[name] in ("numbers", "amounts"):
            return kinds[name] == "amounts" or not _labels_rows(table, name)
        is_worded = mixed and kinds[name] in ("flags", "words")
        return is_worded and 1 < table.series(name).n_unique() <= max(len(table) / 2, 3)

    def values(name: str) -> Any:
        if mixed and (name in levelled or kinds[name] not in ("numbers", "amounts")):
            return _levels(table, name, any_case=kinds[name] == "flags")
        if kinds[name] == "flags":
            return _flags(table, name)
        return table.numbers(name, missing="nan" if mixed else "raise", finite=True)

    names = [name for name in rest if asked or name in held + levelled or usable(name)]
    if not names:
        raise InputError("features", "There is no usable column besides the response.")
    unused = [name for name in rest if name not in names]
    reasons = "dates, ids or constants" if mixed else "text, dates or ids"
    note = f"Left out as {reasons}, and so not adjusted for: {listed(unused)}."
    return pl.DataFrame({name: values(name) for name in names}), [note] * bool(unused)


def read_response(table: Table, name: str, *, complete: bool) -> Any:
    """The response, as numbers or classes."""
    if name in table.numeric_columns():
        return table.numbers(name, missing="raise" if complete else "nan", finite=True)
    labels = _levels(table, name, any_case=True)
    table.refuse(name, complete and labels.is_null(), "but every row needs a response.")
    return labels
