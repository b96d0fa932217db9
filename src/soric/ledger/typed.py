"""Tests as users type them or keep them in a table. In a ledger, one text has one meaning."""

import math
import re
import unicodedata
from typing import Any

import numpy as np

from soric.core.statements import InputError
from soric.ledger import Decision, Ledger

_ROUNDED_ZERO = re.compile(r"0?\.(00+)")


def typed_pvalue(text: str) -> float:
    """A p-value by its text alone: 0.000 and <0.0005 are 0.0005, and only a bare 0 is 0."""
    text = unicodedata.normalize("NFKC", text).strip().lstrip("<= ")
    if rounded := _ROUNDED_ZERO.fullmatch(text):
        return float(f"0.5e-{len(rounded[1])}")
    underflows = (number := float(text)) == 0 and re.match(r"[0.]*[1-9]", text)
    return math.ulp(0) if underflows else number


def as_recorded(ledger: Ledger, ids: list[Any], texts: list[str], p: list[float]) -> list[float]:
    """The p-values, but a repeated zero as it stands: version 1 recorded 0 or a bound."""
    zeros = {
        str(name).strip()
        for name, text, value in zip(ids, texts, p, strict=True)
        if value <= math.ulp(0) or _ROUNDED_ZERO.fullmatch(text.strip())
    }
    bounds = {0.0, *(0.5 / 10**decimals for decimals in range(1, 9))}
    found = ledger.decisions(zeros) if zeros else []
    stored = {each.id: each.value for each in found if each.value in bounds and each.scale == "p"}
    return [stored.get(str(name).strip(), value) for name, value in zip(ids, p, strict=True)]


def _cell_pvalue(text: str, as_column: float) -> float:
    try:
        return typed_pvalue(text)
    except ValueError:  # Marked up in a way that only the table's reader knows.
        return as_column


def test_file(
    ledger: Ledger,
    file: str,
    id_column: str | None,
    column: str | None,
    scale: Any,
    sheet: str | None,
    check_order: bool,
) -> tuple[list[Decision], list[str]]:
    """Decide a table's tests in the order of its rows; and notes on how it was read."""
    from soric.tables import find_pvalues, read_table

    table = read_table(file, sheet=sheet)
    ids = table.labels(table.choose(id_column, "test_id", option="--id-column"), missing="raise")
    notes: list[str] = list(table.notes)
    if ledger.settings.get("method") == "elond":
        values = table.numbers(table.choose(column, "e", option="--column"))
    elif scale == "e":
        raise InputError("scale", "This ledger takes p-values; only elond takes e-values.")
    else:
        found = find_pvalues(table, column, scale)
        ids, values, scale = found.select(ids), np.asarray(found.values), found.scale
        notes += [note for note in found.notes if note.key != "zeros"]
        if found.file_scale == "p":
            # Rows added later must not change how the earlier ones are recorded.
            cells = found.select(table.labels(found.column)).tolist()
            texts = [str(cell).replace(",", ".") for cell in cells]
            p = list(map(_cell_pvalue, texts, found.plain().tolist()))
            p = as_recorded(ledger, ids.tolist(), texts, p)
            values, scale = np.where(np.isnan(values), np.nan, p), "p"
    present = ~np.isnan(values)
    if not present.all():
        notes.append(f"Rows with no value were not tested: {np.count_nonzero(~present):,}.")
    decisions = ledger.test_many(
        ids[present], values[present], scale=scale, check_order=check_order
    )
    return decisions, notes
