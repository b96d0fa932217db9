"""A table's families of tests (groups of rows, contrasts, matrices) and their side information."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from soric.core.arrays import Array
from soric.core.display import counted
from soric.core.family import Missing, is_pairwise
from soric.core.scales import SCALES, from_log, to_log
from soric.core.standard_errors import WHY_UNFIT, names_standard_error
from soric.core.statements import Declined, InputError, Note, option
from soric.tables.clutter import lone_label_notes
from soric.tables.columns import FileScale, name_key, quoted
from soric.tables.pvalues import PValues, check_present, find_pvalues, read_weights
from soric.tables.table import Table
from soric.tables.writing import inert


def read_family(
    table: Table,
    column: str | None,
    scale: FileScale | None,
    by: str | None,
    missing: Missing,
    *,
    test: str | None = None,
    all_rows: bool = False,
    exact: bool = False,
) -> tuple[PValues, Array | None]:
    """A column's p-values and, with the column `by`, the family of each."""
    all_rows |= by is not None and by.casefold() == "test" and test is None
    pvalues = find_pvalues(table, column, scale, test=test, all_rows=all_rows, exact=exact)
    labels = None
    notes = lone_label_notes(table) if missing == "count" and by is None else []
    if by is not None:
        table.distinct([by], option("by"), [pvalues.column])
        labels = pvalues.select(table.groups(by))
        gaps = labels == ""
        check_present(table, by, pvalues.spread(gaps) & pvalues.is_tested, option("by"))
        if count := int(gaps.sum()):
            note = f"Set aside {counted(count, 'row')} with no p-value and no {quoted(by)}."
            rows, notes = pvalues.select(np.arange(len(table))), [Note("set_aside", note)]
            pvalues = replace(pvalues, values=pvalues.values[~gaps], rows=rows[~gaps])
            labels = labels[~gaps]
    if missing == "raise":
        gaps = pvalues.spread(np.isnan(pvalues.values))
        check_present(table, pvalues.column, gaps, option("missing", "raise"))
    return replace(pvalues, notes=(*pvalues.notes, *notes)), labels


def weights_of(table: Table, pvalues: PValues, column: str) -> Array:
    """The weight of each p-value."""
    (column,) = table.distinct([column], option("weights"), [pvalues.column])
    return pvalues.select(read_weights(table, column, pvalues.is_tested))


def covariates_of(
    table: Table, pvalues: PValues, covariates: Sequence[str], categories: Sequence[str]
) -> dict[str, Array]:
    """Each covariate's values. It is numeric if it is mostly numbers, and no category."""
    names = table.distinct([*covariates, *categories], option("covariates"), [pvalues.column])
    if errors := [name for name in names if names_standard_error(name)]:
        raise Declined(
            "leaky_covariate",
            f"Column {quoted(errors[0])} is a standard error. {WHY_UNFIT}",
        )
    numeric = set(names[: len(covariates)]).intersection(table.numeric_columns() if names else ())
    read = {name: (Table.numbers if name in numeric else _labels)(table, name) for name in names}
    return {name: pvalues.select(values) for name, values in read.items()}


def layers_of(table: Table, pvalues: PValues, layers: Sequence[str]) -> dict[str, Array]:
    """Each layer's labels. The method itself says whether a test may lack one."""
    columns = {}
    for name in table.distinct(layers, option("layers"), [pvalues.column]):
        is_needed = (table.gaps(name) & pvalues.is_tested).any()
        columns[name] = pvalues.select(_labels(table, name, None if is_needed else ""))
    return columns


def _labels(table: Table, column: str, gap: str | None = None) -> Array:
    return np.where(table.gaps(column), np.array(gap, object), table.labels(column))


def on_one_scale(columns: Sequence[PValues], kept: Sequence[str] = SCALES) -> list[PValues]:
    """The p-values of several columns, all as -log10 p unless they share a scale that is `kept`."""
    if len({each.scale for each in columns}) == 1 and columns[0].scale in kept:
        return list(columns)
    return [
        replace(
            each,
            values=from_log(to_log(each.values.astype(np.float64), each.scale), "neglog10"),
            scale="neglog10",
        )
        for each in columns
    ]


def stacked(columns: Sequence[PValues]) -> PValues:
    """The p-values of several columns on one scale, end to end."""
    if len(columns) == 1:
        return columns[0]
    return replace(
        columns[0],
        values=np.concatenate([each.values for each in columns]),
        rows=np.concatenate([each.select(np.arange(each.n_rows)) for each in columns]),
        notes=tuple(dict.fromkeys(note for each in columns for note in each.notes)),
    )


def as_pairs(table: Table) -> Table:
    """A matrix of pairwise p-values as a table with a row for each pair; any other as it is.

    The matrix is symmetric or has one triangle filled. R leaves out its first row and last column.
    """
    names = table.columns[1:]
    if len(table) != len(names) or len(names) < 2 or not table.has_header:
        return table
    labels = table.labels(table.columns[0]).tolist()
    across, down = list(map(name_key, names)), list(map(name_key, labels))
    if across != down and across[1:] != down[:-1]:
        return table
    text = np.array([table.labels(name) for name in names]).T
    gaps = np.column_stack([table.gaps(name) for name in names])
    rows, columns = np.tril_indices(len(names), -(across == down))
    if across == down and not gaps[columns, rows].all():
        if not gaps[rows, columns].all() and not _is_symmetric(table, text):
            raise InputError(
                "matrix",
                f"{table.name} is a matrix of pairs whose two triangles differ. Keep only the one "
                "with the raw p-values, or give a table with a row for each test.",
            )
        rows, columns = np.triu_indices(len(names), 1)
    frame = pl.DataFrame(
        {
            "pair": [f"{labels[i]} vs {names[j]}" for i, j in zip(rows, columns, strict=True)],
            "p": text[rows, columns].tolist(),
        }
    )
    note = Note(
        "matrix", "Read a matrix of pairs: each pair is one test, and one row of the output."
    )
    return replace(
        table,
        cells=frame.with_columns(inert(frame["pair"])),
        header=("pair", "p"),
        lines=pl.Series(table.lines).gather(rows),
        from_text=True,
        notes=(*table.notes, note),
    )


def _is_symmetric(table: Table, text: Array) -> bool:
    return bool((text == text.T).all()) or is_pairwise(table.matrix(table.columns[1:]))
