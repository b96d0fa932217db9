"""Reading delimited text whose layout is known."""

import io
import re

import polars as pl

from soric.core.display import counted
from soric.core.statements import InputError, option
from soric.tables.cells import COMMENT, FOOTNOTE, is_word, looks_numeric, starts_footnote
from soric.tables.columns import header_key, quoted, unique_names
from soric.tables.layout import ALIGNED, ALIGNED_FIELD, Layout, records
from soric.tables.lines import parse, whole_lines


def read_rows(data: bytes, layout: Layout, name: str, first: int) -> pl.DataFrame:
    """One row of text cells for each record of UTF-8 `data`, which starts at line `first`."""
    names = unique_names(layout.header)
    try:
        if layout.separator == ALIGNED:
            return _read_aligned(data, layout, names, name, first)
        if layout.padded_quotes:
            return _read_irregular(data, layout, names, name, first)
        frame = parse(data, layout.separator, dict.fromkeys(names, pl.String))
        return _without_short_rows(frame, data, layout, name, first)
    except pl.exceptions.NoDataError:
        return pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    except pl.exceptions.PolarsError:
        return _read_irregular(data, layout, names, name, first)


def _named_width(layout: Layout) -> int:
    """The number of columns, less the nameless ones that spare separators make at the end."""
    named = [place for place, typed in enumerate(layout.header) if typed.strip()]
    return 1 + max([*named, *layout.numeric[-1:]], default=0)


def _without_short_rows(
    frame: pl.DataFrame, data: bytes, layout: Layout, name: str, first: int
) -> pl.DataFrame:
    """The frame, once the rows that Polars padded with empty cells have passed the checks."""
    width = min(_named_width(layout), frame.width)
    if width == 1 or not frame.to_series(width - 1).has_nulls():
        return frame
    lines = whole_lines(data)
    if lines.height != frame.height:  # Some cell holds a line break.
        return _read_irregular(data, layout, frame.columns, name, first)
    line = pl.col("line")
    unquoted = line.str.replace_all(r'"[^"]*"', "")
    short = (
        lines.with_row_index("row")
        .filter(frame.to_series(width - 1).is_null())
        .select("row", count=unquoted.str.count_matches(layout.separator, literal=True) + 1)
        .filter(pl.col("count") < width)
    )
    rows = [
        (first + row, [cell or "" for cell in cells[:count]])
        for (row, count), cells in zip(short.rows(), frame[short["row"]].rows(), strict=True)
    ]
    _check_short_rows(rows, data, layout, name, first + frame.height - 1)
    return frame


def _check_short_rows(
    rows: list[tuple[int, list[str]]], data: bytes, layout: Layout, name: str, last_line: int
) -> None:
    """Refuse a row that ends early, unless it can only have left out text at its end.

    A field lost elsewhere would put another column's number in the place of the p-value.
    """
    width = _named_width(layout)
    header = header_key(layout.header)  # R's header is a field short, and may come again.
    rows = [(n, row) for n, row in rows if not _is_remark(row, width) and header_key(row) != header]
    for line, row in rows:
        shifted = any(place >= len(row) or is_word(row[place]) for place in layout.numeric)
        if line == last_line and not data.endswith(b"\n") and (shifted or len(rows) == 1):
            raise InputError(
                "ragged",
                f"{name}, line {line}: the file ends in the middle of a row, so it seems to be "
                "cut short. If it is whole, give that row all its fields.",
            )
        lone_label = len(row) == 1 and not any(map(looks_numeric, re.split(r"[\s,;|]", row[0])))
        if (shifted or not row[-1].strip()) and not lone_label:
            raise _uneven_row(name, line, len(row), width)


def _is_remark(row: list[str], width: int) -> bool:
    """Whether a short row is blank, a comment or a sentence, and so holds no result."""
    if not "".join(row).strip() or re.match(COMMENT, row[0]):
        return True
    if starts_footnote(row[0]):
        return True
    words = re.split(r"[\s;,|]+", row[0].strip())
    # A row typed with another separator has about as many words as the table has columns.
    mistyped = len(words) <= width and any(map(looks_numeric, words))
    if len(words) < width and re.fullmatch(r"[^\W\d_]+ \d+:?", row[0].strip()):  # "Table 2"
        mistyped = False
    return len(words) > 1 and not mistyped and not any(map(looks_numeric, row))


def split_aligned(line: pl.Expr, *, quotes: bool) -> pl.Expr:
    """Each line of aligned text as a list of its fields."""
    if not quotes:
        return line.str.extract_all(r"[^ \t]+")
    field = pl.element()
    inner = field.str.slice(1, field.str.len_chars() - 2).str.replace_all(r'["\\]"', '"')
    unquoted = pl.when(field.str.contains(r'^".*"$')).then(inner).otherwise(field)
    return line.str.extract_all(ALIGNED_FIELD).list.eval(unquoted)


def _read_aligned(
    data: bytes, layout: Layout, names: list[str], name: str, first: int
) -> pl.DataFrame:
    line = pl.col("line")
    lines = whole_lines(data).lazy()
    uncommented = pl.when(~line.str.contains(COMMENT)).then(line)
    fields = lines.select(split_aligned(uncommented, quotes=layout.quoted)).collect(
        engine="streaming"
    )
    counts = fields["line"].list.len()
    # With no separator to mark an empty cell, a short row cannot be matched to the columns.
    uneven = ((counts != len(names)) & (counts > 0)).arg_true()
    if len(uneven):
        faulty = uneven.filter(~lines.collect()["line"].gather(uneven).str.contains(FOOTNOTE))
        if len(faulty):
            raise _uneven_row(name, first + faulty[0], counts[faulty[0]], len(names))
        fields = fields.select(pl.when(line.list.len() == len(names)).then(line))
    return fields.select(
        line.list.get(index, null_on_oob=True).alias(column) for index, column in enumerate(names)
    )


def _uneven_row(name: str, line: int, found: int, expected: int) -> InputError:
    remedy = "Put quotes around a cell that contains the separator"
    if found < expected:
        remedy = "Check that none was lost, and write NA in an empty cell"
    return InputError(
        "ragged",
        f"{name}, line {line}: {counted(found, 'field')}, but the table has {expected} columns. "
        f"{remedy}, or give "
        f"{option('separator')} or {option('skip_rows')} to read it another way.",
    )


def _read_irregular(
    data: bytes, layout: Layout, names: list[str], name: str, first: int
) -> pl.DataFrame:
    """Read what Polars refuses (stray quotes, spare separators), or name the line at fault."""
    lines = io.StringIO(data.decode(), newline="\n").readlines()
    separator = " " if layout.separator == ALIGNED else layout.separator
    rows, short = [], []
    start, line, width = 0, first, _named_width(layout)
    for row, used, sound in records(lines, separator, padded=layout.padded_quotes):
        line = first + start
        # Tab-separated files seldom quote, so there a quote that opens nothing is the cell's own.
        if not sound and (separator != "\t" or len(row) != len(names)):
            raise InputError(
                "quote",
                f"{name}, line {line}: a quote is left open or misplaced, or a cell is too "
                f"long, in {quoted(lines[start].strip())}.",
            )
        rows.append(_fit(row, len(names), name, line))
        if len(row) < width:
            short.append((line, row))
        start = used
    _check_short_rows(short, data, layout, name, line)
    return pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String), orient="row")


def _fit(row: list[str], width: int, name: str, line: int) -> list[str | None]:
    if (
        len(row) != width
        and row
        and (re.match(COMMENT, row[0]) or (_is_remark(row, width) and row[0][:1] == "#"))
    ):
        row = []
    if len(row) > width and starts_footnote(row[0]) and not any(map(looks_numeric, row)):
        row = []
    if any(cell.strip() for cell in row[width:]):
        raise _uneven_row(name, line, len(row), width)
    return [cell or None for cell in row[:width]] + [None] * (width - len(row))
