"""JSON and the scores inside it."""

import hashlib
import io
import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from soric.core.arrays import Floats
from soric.core.grouping import coded
from soric.core.statements import InputError
from soric.tables.cells import is_missing, looks_missing
from soric.tables.table import Table

# Inspect's grades: correct, partly correct, incorrect and no answer.
_GRADES = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0}
TRUTH_WORDS = dict.fromkeys(("true", "yes", "correct", "pass", "t", "y", "1"), 1.0) | dict.fromkeys(
    ("false", "no", "incorrect", "fail", "f", "n", "0"), 0.0
)
_WORDS = TRUTH_WORDS | _GRADES


def parse_json(text: str | bytes, where: str) -> Any:
    """One JSON document, or an error that says where it is."""
    try:
        return json.loads(text)
    except RecursionError:
        raise InputError("json", f"{where} is nested too deeply to be a log.") from None
    except ValueError as error:
        raise InputError(
            "json", f"{where} is not valid JSON ({error}). Was it cut short?"
        ) from None


def json_lines(text: str, name: str) -> Iterator[tuple[str, Any]]:
    """Each line's place and content. Unicode's other line breaks belong to the texts inside."""
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            where = f"{name}, line {number}"
            yield where, parse_json(line, where)


def as_score(value: Any) -> float | None:
    """A logged value as a number, NaN if it is missing, or None if it is no single score."""
    if value is None:
        return math.nan
    if isinstance(value, str) and value.strip().casefold() in _WORDS:
        return _WORDS[value.strip().casefold()]
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return None if math.isinf(number) else number


def item_id(value: Any, where: str) -> str:
    """A logged id as text."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int):
        raise InputError("log", f"{where} has no item id.")
    return str(value)


def digest(text: str) -> str:
    """A short fingerprint of an item's content."""
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def field_label(record: Any, path: str) -> str | None:
    """The text of a field such as "passage" or "source.id", or None if it is absent."""
    for key in [path] if isinstance(record, dict) and path in record else path.split("."):
        record = record.get(key) if isinstance(record, dict) else None
    return None if record in (None, "") else str(record)


def item_ids(table: Table, column: str) -> pl.Series:
    """Ids without the ".0" that they gain by passing through a column of floats."""
    return table.text(column, missing="raise").str.replace(r"^(\d+)\.0$", "$1")


def has_words(table: Table, column: str) -> bool:
    """Whether most of a column is words such as true and false, or grades."""
    if table.series(column).dtype.is_numeric() or table.series(column).dtype.is_nested():
        return False
    counts = table.text(column).alias("cell").value_counts().filter(~is_missing(pl.col("cell")))
    worded = counts.filter(pl.col("cell").str.to_lowercase().is_in(list(_WORDS)))
    is_most = 2 * worded["count"].sum() > counts["count"].sum()
    return is_most and not all(map(str.isdigit, worded["cell"]))


def score_column(table: Table, column: str) -> Floats:
    """A column of numbers or of such words, with NaN where a cell is missing."""
    if has_words(table, column):
        codes, cells = coded(table.text(column))
        read = (math.nan if looks_missing(cell) else as_score(cell) for cell in cells)
        scores = np.array([math.inf if score is None else score for score in read])[codes]
    else:
        scores = table.numbers(column)
    table.refuse(column, np.isinf(scores), "which is not a score.")
    return scores
