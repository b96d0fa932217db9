"""Which rows were tested: those of PLINK's covariates or Cuffdiff's NOTEST are set aside."""

from collections.abc import Iterable, Sequence

import numpy as np

from soric.core.arrays import Bools, Ints
from soric.core.display import counted
from soric.core.statements import InputError, Note, option
from soric.tables.columns import listed, match_column, name_key, quoted, spelling_key
from soric.tables.producers import MAIN_EFFECTS, RIVAL_TESTS, has_role, producer_of
from soric.tables.table import Table

_MOST_LABELS = 1000


def find_test_column(table: Table, test: str | None, all_rows: bool = False) -> str | None:
    """The column that labels the tests, which must exist if the user asked for a `test`."""
    if all_rows and test is not None:
        raise InputError("test", f"Give either {option('test')} or {option('all_rows', True)}.")
    if all_rows:
        return None
    if tested := producer_of(table.columns).tested:
        return match_column(table.columns, tested[0], table.name)
    name = next((name for name in table.columns if name.casefold() == "test"), None)
    if test is not None and name is None:
        raise InputError("test", f"{table.name} has no TEST column. Leave out {option('test')}.")
    return None if name is None or table.head[name].dtype.is_nested() else name


def distinct_labels(table: Table, column: str, test: str | None) -> list[str]:
    """The labels in a column, as far as `chosen_label` needs them."""
    return telling_labels(table.stripped(table.series(column).unique(maintain_order=True)), test)


def telling_labels(labels: Iterable[str], test: str | None) -> list[str]:
    """A bounded number of distinct labels, from which `chosen_label` chooses the same."""
    decisive = {*MAIN_EFFECTS, *RIVAL_TESTS, (test or "").upper()}
    distinct = enumerate(dict.fromkeys(labels))
    return [label for at, label in distinct if at < _MOST_LABELS or label.upper() in decisive]


def chosen_label(
    columns: Sequence[str], labels: list[str], test: str | None, source: str
) -> str | None:
    """Which of the distinct `labels` marks the family; None for all rows."""
    by_key = {label.upper(): label for label in labels}
    if test is not None:
        if test.upper() not in by_key:
            raise InputError("test", f"{source} has no TEST {quoted(test)}, only {listed(labels)}.")
        return by_key[test.upper()] if len(labels) > 1 else None
    if tested := producer_of(columns).tested:
        return by_key.get(tested[1], tested[1]) if by_key.keys() - {tested[1]} else None
    # A column that merely is named so sets no rows aside.
    is_genetic = "ADD" in labels or any(has_role(name, "genetic") for name in columns)
    if len(labels) < 2 or not is_genetic:
        return None
    if by_key.keys() & RIVAL_TESTS:
        raise InputError(
            "test",
            f"{source} has several tests of each variant: {listed(labels)}. "
            f"Choose one with {option('test')}, or give {option('all_rows', True)}.",
        )
    return next((by_key[effect] for effect in MAIN_EFFECTS if effect in by_key), None)


def has_label(table: Table, column: str, label: str) -> Bools:
    """Which rows have the label, in any letter case, width or punctuation."""
    cells, key = table.text(column), name_key(spelling_key(label))
    spellings = [each for each in cells.unique() if name_key(spelling_key(each)) == key]
    return cells.is_in(spellings).to_numpy()


def set_aside_note(n_rows: int, column: str, chosen: str, labels: list[str]) -> Note:
    """The note on the rows that have another label."""
    others = listed([label for label in labels if name_key(label) != name_key(chosen)])
    return Note(
        "set_aside",
        f"Set aside {counted(n_rows, 'row')} whose {column} is not {quoted(chosen)} ({others}). "
        f"{option('test')} or {option('all_rows', True)} changes that.",
    )


def tested_rows(table: Table, test: str | None, all_rows: bool) -> tuple[Ints, tuple[Note, ...]]:
    """The positions of the family's rows, and a note if others are set aside."""
    if (name := find_test_column(table, test, all_rows)) is not None:
        labels = distinct_labels(table, name, test)
        if (chosen := chosen_label(table.columns, labels, test, table.name)) is not None:
            rows = np.flatnonzero(has_label(table, name, chosen))
            return rows, (set_aside_note(len(table) - len(rows), name, chosen, labels),)
    return np.arange(len(table)), ()
