"""Lines among the results that hold none: blanks, comments, headings, footnotes and totals.

A row with a valid p-value is never one of them.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from soric.core.arrays import Bools, Ints
from soric.core.display import counted
from soric.core.statements import Note
from soric.tables.cells import (
    COMMENT,
    is_missing,
    looks_missing,
    looks_numeric,
    number,
    starts_footnote,
)
from soric.tables.columns import header_key, pvalue_candidates, quoted, scale_of_name, unique_names
from soric.tables.header import is_units_row
from soric.tables.lines import whole_lines
from soric.tables.table import Table

_HEADINGS = Note("headings", "Skipped headings that stand between the rows.")
_TOTAL = re.compile(r"\s*(?:(?:grand )?totals?|sum):?\s*", re.IGNORECASE)
_SUMMARY = re.compile(rf"{_TOTAL.pattern}|\s*(?:mean|average|avg\.?|overall):?\s*", re.IGNORECASE)
_SAMPLE_ROWS = 100
_MAX_FOOTNOTES = 20


def without_clutter_rows(
    table: Table, text: bytes | None = None, n_titles: int = 0, *, at_top: bool = True
) -> Table:
    """The table without blank rows, comments, repeats of the header, and headings.

    `text` is what it was read from. The `n_titles` lines above the header may come again with it.
    """
    frame = table.frame
    clutter, repeats = _blanks_and_repeats(table)
    for row in np.flatnonzero(repeats[:-1]) + 1:
        clutter[row] |= is_units_row([cell or "" for cell in frame.row(int(row))])
    headings = _headings(table, clutter, repeats, text, n_titles, at_top)
    clutter[headings] = True
    if not clutter.any():
        return table
    keep = pl.Series(~clutter)
    return replace(
        table,
        cells=frame.filter(keep),
        lines=pl.Series(table.lines).filter(keep),
        notes=table.notes + (_HEADINGS,) * bool(len(headings)),
    )


def _blanks_and_repeats(table: Table) -> tuple[Bools, Bools]:
    """Which rows are blank, comments or the header again; and which are the last of these."""
    first = table.frame.to_series(0)
    name = next(filter(None, map(str.strip, table.header)), "")
    spellings = {table.header[0], name, name.lower(), name.upper(), name.capitalize()}
    # The first cell alone clears nearly every row, so a large table is not scanned whole.
    suspect = first.is_null() | (first < "$") | first.is_in(sorted(spellings))
    suspect |= first.str.starts_with("```") | first.str.starts_with("\ufeff")
    clutter, repeats = np.zeros((2, len(table)), dtype=bool)
    if len(rows := suspect.arg_true().to_numpy()):
        cells = table.frame[rows]
        if table.has_header:
            typed = cells.select(pl.concat_str(pl.all(), ignore_nulls=True)).to_series()
            key = typed.str.replace_all(r'[\s"\ufeff]', "").str.to_lowercase()
            repeats[rows] = (key == header_key(table.header)).to_numpy()
        clutter[rows] = _is_blank_or_comment(cells, table).to_numpy()
    return clutter | repeats, repeats


def _is_blank_or_comment(rows: pl.DataFrame, table: Table) -> pl.Series:
    others = rows[:, 1:] if rows.width > 1 else pl.DataFrame({"none": [""] * rows.height})
    joined = pl.concat_str(pl.all(), ignore_nulls=True)
    parts = others.select(typed=rows.to_series(0), rest=joined, last=pl.last())
    typed, rest, last = (pl.col(name).fill_null("") for name in parts.columns)
    first, rest = typed.str.strip_chars(), rest.str.replace_all(r"\s+", "")
    clutter = (first == "") & (rest == "")
    if rows.width == 1:
        # In a single column, a quoted empty cell is how writers mark a missing value.
        clutter &= pl.col("typed").ne_missing("")
    # A comment may contain the separator, but a row like "# of cases" has numbers or is full.
    comment = first.str.contains(COMMENT)
    clutter |= comment & (last == "") & ~rest.str.contains(r"\d")
    # The rule under the header of a Markdown table.
    clutter |= (first == "") & rest.str.contains(r"^:?---[-:]*$") & (table.separator == "|")
    return parts.select(clutter).to_series()


def _lone_labels(table: Table, clutter: Bools) -> Ints:
    """The rows that hold words in their first cell and nothing else."""
    frame = table.frame
    if frame.width < 2 or not table.from_text:
        return np.zeros(0, np.intp)
    rows = np.flatnonzero((frame.to_series(1) < "!").fill_null(True).to_numpy())
    rows = rows[
        (frame.to_series(-1).gather(rows) < "!").fill_null(True).to_numpy() & ~clutter[rows]
    ]
    if not len(rows):
        return np.zeros(0, np.intp)
    label = pl.first()
    rest = pl.concat_str(pl.exclude(frame.columns[0]), ignore_nulls=True).str.strip_chars()
    worded = label.str.contains(r"\p{L}") & label.cast(pl.Float64, strict=False).is_null()
    lone = frame[rows].select((rest == "") & worded & ~is_missing(label)).to_series()
    return np.asarray(rows[lone.fill_null(False).to_numpy()])


def lone_label_notes(table: Table) -> list[Note]:
    """The note on rows that may be headings, for a caller that counts them as tests."""
    if not len(rows := _lone_labels(table, np.zeros(len(table), dtype=bool))):
        return []
    note = (
        f"{counted(len(rows), 'row holds', 'rows hold')} only a label, such as "
        f"{quoted(table.frame[int(rows[0]), 0])} ({table.where(rows[0])}), and each counts as a "
        "test. If one is a heading, start it with '# '."
    )
    return [Note("lone_labels", note)]


def _headings(
    table: Table, clutter: Bools, repeats: Bools, text: bytes | None, n_titles: int, at_top: bool
) -> Ints:
    """The labels alone that something marks as headings. Any other is a test with no result."""
    # Where the first column holds the results, a word in it is an error.
    if pvalue_candidates(table.columns[:1]) or not len(rows := _lone_labels(table, clutter)):
        return np.zeros(0, np.intp)
    results = ~clutter
    results[rows] = False
    # What follows the last result is judged with the footnotes.
    rows = rows[rows < np.flatnonzero(results | repeats).max(initial=0)]
    labels = table.frame.to_series(0).gather(rows).str.strip_chars()
    marked = labels.str.ends_with(":")
    if text is not None and table.separator is not None and table.frame.width > 2:
        lines = whole_lines(text).to_series()
        bare = lines.filter(~lines.str.contains(table.separator, literal=True))
        marked |= labels.is_in(bare.str.strip_chars('" \t').implode())
    set_off = (rows > 0) & clutter[rows - 1] & ~repeats[rows - 1] & results[rows + 1]
    ends = np.flatnonzero(results | repeats)
    following = ends[ends.searchsorted(rows)]
    titles = repeats[following] & (following - rows <= n_titles)
    found = marked.to_numpy() | set_off | titles
    # The first section has the header above it, where the later ones have a blank line.
    if at_top and len(rows) and rows[0] == 0:
        found[0] |= set_off[rows < _SAMPLE_ROWS].any()
    found[found] = [not looks_numeric(label) for label in labels.filter(found)]
    return np.asarray(rows[found])


def _cells(table: Table, row: int) -> list[str]:
    return [cell or "" for cell in table.take([row]).row(0)]


def _first_rows(table: Table, count: int, note: Note) -> Table:
    kept = {"cells": table.frame[:count], "lines": table.lines[:count]}
    return replace(table, **kept, notes=(*table.notes, note))  # type: ignore[arg-type]


def without_margin(table: Table) -> Table:
    """The table without the footnotes and totals below it."""
    return _without_totals(_without_footnotes(table))


def _without_footnotes(table: Table) -> Table:
    """Drop the last rows from the first footnote on, if none of them holds a number."""
    first = max(len(table) - _MAX_FOOTNOTES, 0)
    tail = [[cell or "" for cell in row] for row in table.take(range(first, len(table))).rows()]
    numbered = (at for at in reversed(range(len(tail))) if any(map(looks_numeric, tail[at])))
    for row in range(first + next(numbered, len(tail)) + 1, len(table)):
        label, *rest = tail[row - first]
        set_off = table.lines[row] > table.lines[row - 1] + 1 or label.rstrip().endswith(".")
        # A sentence may contain the separator.
        is_sentence = rest and " " in label.strip() and all(len(c.split()) != 1 for c in rest)
        # A later row with a label and NA beside it is a test, so the table goes on.
        later = (cell for cells in tail[row - first :] for cell in cells[1:])
        if (starts_footnote(label) or (set_off and is_sentence)) and not any(
            cell.strip() and looks_missing(cell) for cell in later
        ):
            note = f"Skipped {counted(len(table) - row, 'line')} of text below the table."
            return _first_rows(table, row, Note("footnotes", note))
    return table


def _numbers(column: pl.Series) -> pl.Series:
    plain = column.cast(pl.Float64, strict=False)
    unusual = column.filter(plain.is_null()).to_frame("cell").select(number(pl.col("cell")))
    return pl.concat([plain, unusual.to_series()]).drop_nulls().drop_nans()


def _rounding(cell: str) -> float:
    """Half a unit of the cell's last digit, and a little more for ties."""
    if len(cell.strip()) == 1:  # A score of 0 or 1 would always pass for a rounded mean.
        return 1e-9
    decimals = re.search(r"[.,](\d+)", cell)
    return 0.501 * 10.0 ** -((len(decimals[1]) if decimals else 0) + 2 * ("%" in cell))


def _sums_up(column: pl.Series, end: int, *, or_means: bool) -> bool:
    """Whether each cell from `end` on is missing, or the sum or the mean of those above."""
    above = _numbers(column[:end])
    total, count = float(above.sum()), len(above)
    return all(
        looks_missing(cell or "")
        or (value is not None and math.isclose(total, value, rel_tol=1e-4))
        or (value is not None and or_means and abs(total - count * value) < count * _rounding(cell))
        for cell, value in column[end:]
        .to_frame("cell")
        .with_columns(n=number(pl.col("cell")))
        .rows()
    )


def _without_totals(table: Table) -> Table:
    """Drop the last rows if they are labelled as totals or means, and can be nothing else."""
    if len(table) < 3 or not _SUMMARY.fullmatch(_cells(table, len(table) - 1)[0]):
        return table
    frame, end = table.frame, len(table)
    evidence = pvalue_candidates(table.columns) or list(
        filter(None, map(table.role, ("e", "log_e")))
    )
    # Among p-values or standard errors, "Mean" or "Overall" names a test.
    means = not evidence and table.role("se") is None
    while end > 2 and (_SUMMARY if means else _TOTAL).fullmatch(frame[end - 1, 0] or ""):
        end -= 1
    filled = [c for c in frame[:, 1:] if not all(looks_missing(cell or "") for cell in c[end:])]
    if not filled:
        return table
    if any(
        not pvalue_candidates([column.name])
        or scale_of_name(column.name) != "p"
        or not (len(values := _numbers(column[end:])) and (values > 1).all())
        for column in filled
        if column.name in evidence
    ):
        note = f"The last row, {quoted(frame[-1, 0])}, counts as a test. If it is none, delete it."
        return replace(table, notes=(*table.notes, Note("total_is_test", note)))
    if not evidence and not all(_sums_up(column, end, or_means=means) for column in filled):
        return table
    note = f"Skipped {counted(len(table) - end, 'row')} with the columns' totals or means."
    totals = replace(table, cells=frame[end:], lines=table.lines[end:])
    return replace(_first_rows(table, end, Note("totals", note)), totals=totals)


def used_columns(table: Table) -> list[int]:
    """The positions of the columns that have a name or any content."""
    first = _cells(table, 0) if len(table) else [""] * len(table.header)
    return [
        index
        for index, (typed, name) in enumerate(zip(table.header, table.columns, strict=True))
        if typed.strip()
        or first[index].strip()
        or (table.series(name).str.strip_chars() != "").any()
    ] or [0]


def with_columns_at(table: Table, kept: Sequence[int]) -> Table:
    """The table with only the columns at these positions."""
    if len(kept) == len(table.header):
        return table
    frame, header = table.frame[:, list(kept)], tuple(table.header[index] for index in kept)
    frame.columns = unique_names(header)
    return replace(table, cells=frame, header=header)
