"""Finding a table's separator and header from its first lines."""

import csv
import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from soric.core.display import counted
from soric.core.statements import InputError, Note
from soric.tables.cells import looks_numeric
from soric.tables.columns import is_adjusted_name, is_pvalue_name
from soric.tables.dialect import Dialect
from soric.tables.header import (
    MAX_TITLE_ROWS,
    SAMPLE_COLUMNS,
    Row,
    Shape,
    doubtful_row,
    find_shape,
    n_filled,
)

# Two separators that are no single character: runs of blanks, and none at all.
ALIGNED = "aligned"
ONE_COLUMN = "\x1f"
ALIGNED_FIELD = r'"(?:[^"\\]|\\.|"")*"|[^ \t]+'

MAX_COLUMNS = 200_000
SAMPLE_ROWS = 120
_SAMPLE_BYTES = 2**20
_SEPARATORS = (ONE_COLUMN, "\t", ";", ",", "|", " ", ALIGNED)


@dataclasses.dataclass(frozen=True)
class Layout:
    """Where a table lies in a text.

    `header` holds the names as typed, with `""` for a column that has none. The rows start
    after `skip_lines` lines. `n_titles` counts the lines of text above the header.
    `padded_quotes` means spaces before opening quotes, which Polars cannot read. `numeric`
    holds the positions of the columns that start with numbers.
    """

    separator: str
    header: tuple[str, ...]
    has_header: bool
    skip_lines: int
    n_titles: int = 0
    quoted: bool = False
    padded_quotes: bool = False
    numeric: tuple[int, ...] = ()
    notes: tuple[Note, ...] = ()


def _unquote(cell: str) -> str:
    """A field of aligned text without its quotes."""
    if len(cell) < 2 or cell[0] != '"' or cell[-1] != '"':
        return cell
    return re.sub(r'["\\]"', '"', cell[1:-1])


def records(
    lines: Sequence[str], separator: str, *, padded: bool
) -> Iterator[tuple[list[str], int, bool]]:
    """Each record's cells, the number of lines used so far, and whether its quotes are sound.

    A line whose quotes are not is split at every separator, so it swallows no other line.
    """
    used = 0
    while used < len(lines):
        remaining = map(lines.__getitem__, range(used, len(lines)))
        reader = csv.reader(remaining, delimiter=separator, skipinitialspace=padded, strict=True)
        start = used
        try:
            for row in reader:
                used = start + reader.line_num
                yield row, used, True
        except csv.Error:
            used += 1
            yield lines[used - 1].rstrip("\r\n").split(separator), used, False


def _split_aligned(lines: Sequence[str]) -> list[list[str]]:
    """Fields between blanks. A line of words may be a header with spaces inside its names."""
    rows = [list(map(_unquote, re.findall(ALIGNED_FIELD, line))) for line in lines]
    numbered = [any(map(looks_numeric, row[:SAMPLE_COLUMNS])) for row in rows]
    widths = Counter(len(row) for row, has_number in zip(rows, numbered, strict=True) if has_number)
    for index, line in enumerate(lines[: MAX_TITLE_ROWS if widths else 0]):
        if not numbered[index] and '"' not in line:
            names = re.split(r"\s{2,}|\t", line.strip())
            fits = len(names) == widths.most_common(1)[0][0] > 1
            rows[index] = names if fits else re.findall(r"(?i)p val(?:ue)?s?\b|\S+", line)
    return rows


def _split(lines: Sequence[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Rows of cells, and the number of lines used up after each."""
    if separator in (" ", ALIGNED):
        lines = [line.removeprefix("# ") for line in lines]
    if separator == ALIGNED:
        return _split_aligned(lines), list(range(1, len(lines) + 1))
    found = list(records(lines, separator, padded=separator != " "))
    # A quoted empty cell is how writers mark a missing value in a single column.
    rows = [["NA"] if lines[used - 1] == '""' else row for row, used, _ in found]
    return rows, [used for _, used, _ in found]


def _has_padded_quotes(lines: Sequence[str], separator: str) -> bool:
    if separator in (" ", ALIGNED) or not any(' "' in line for line in lines):
        return False
    padded, plain = (
        [[cell.lstrip(" ") for cell in row] for row, _, _ in records(lines, separator, padded=flag)]
        for flag in (True, False)
    )
    return padded != plain


def _width(rows: Sequence[Row], separator: str) -> int | None:
    """The usual number of cells in a row, or None if the separator does not fit."""
    filled = [row for row in rows if n_filled(row)]
    if separator == ONE_COLUMN:
        return 1 if filled else None
    start = next((index for index, row in enumerate(filled) if len(row) > 1), len(filled))
    widths = Counter(len(row) for row in filled[start:] if len(row) > 1)
    if not widths or 2 * widths.total() < len(filled) - start:
        return None
    if any(looks_numeric(row[0]) for row in filled[:start]):
        return None
    # A tie goes to the later rows, since titles and a short header come first.
    numbered = Counter(
        len(row) for row in reversed(filled) if len(row) > 1 and any(map(looks_numeric, row[:200]))
    )
    first = len(filled[start])
    counts = numbered or widths
    width = max(counts, key=lambda size: counts[size] + 0.5 * (size == first))
    if separator == " ":
        body = filled[len(filled) // 2 :]
        if any(len(row) != width or "\t" in "".join(row) for row in body):
            return None
        if not all(map(any, zip(*body, strict=True))):
            return None
    return width


def _sample(text: bytes, skip_rows: int | None) -> tuple[list[str], int]:
    """The first lines after any `##` preamble, and how many lines precede them."""
    # The last of a run of comments stays, since it may be the header.
    preamble = re.match(rb"(?:(?:##|```)[^\n]*\n|#(?: [^\n]*|\r?)\n(?=#\s)|[ \t\r]*\n)*+", text)
    if skip_rows is not None:
        preamble = re.match(rb"(?:[^\n]*\n){0,%d}+" % skip_rows, text)
    start = preamble.end() if preamble else 0
    lines: list[str] = []
    position = start
    while position < len(text) and len(lines) < SAMPLE_ROWS:
        if len(lines) > 4 and position - start > _SAMPLE_BYTES:
            break
        end = text.find(b"\n", position)
        end = len(text) if end < 0 else end
        lines.append(text[position:end].decode(errors="replace").rstrip("\r"))
        position = end + 1
    return lines, text.count(b"\n", 0, start)


def sniff_layout(text: bytes, name: str, dialect: Dialect) -> Layout:
    """The layout of delimited text in UTF-8. Its first complete lines are enough.

    Each separator is tried. The best reading has a header above numbers, names a p-value
    column, does not split at spaces, and has the largest share of numeric columns.
    """
    lines, n_preamble = _sample(text, dialect.skip_rows)
    readings = []
    stated = dialect.separator
    tried = {None: _SEPARATORS, " ": (" ", ALIGNED)}.get(stated, (stated or "",))
    if stated and lines and stated not in "".join(lines) and re.fullmatch(r'"?\w+"?', lines[0]):
        tried = (ONE_COLUMN,)
    for separator in tried:
        if separator not in (ONE_COLUMN, ALIGNED) and not any(separator in line for line in lines):
            continue
        rows, ends = _split(lines, separator)
        if (width := _width(rows, separator)) is None:
            continue
        if width > MAX_COLUMNS:
            raise InputError(
                "too_large", f"{name} has more than {MAX_COLUMNS:,} columns, which is the limit."
            )
        shape = find_shape(rows, width, from_top=dialect.skip_rows is not None)
        if separator == "," and _splits_decimal_commas(rows, shape):
            shape = dataclasses.replace(shape, header=shape.header[1:])
        n_titles = sum(1 for row in rows[: shape.top] if n_filled(row))
        titles = Note("titles", f"Skipped {counted(n_titles, 'line')} of text above the table.")
        layout = Layout(
            separator,
            shape.header,
            shape.has_header,
            n_preamble + (ends[shape.first_row - 1] if shape.first_row else 0),
            n_titles,
            quoted=any('"' in line for line in lines),
            padded_quotes=_has_padded_quotes(lines, separator),
            numeric=shape.numeric,
            notes=(titles,) * bool(n_titles) + shape.notes,
        )
        doubt = shape.doubt and (n_preamble + ends[shape.doubt[0]], shape.doubt[1])
        readings.append((_merit(layout, shape, rows, width), layout, doubt))
    if not readings:
        fault = f"has no columns separated by {stated!r}" if stated and lines else "is empty"
        raise InputError("separator" if stated else "empty", f"{name} {fault}.")
    _, layout, doubt = max(readings, key=lambda reading: reading[0])
    if doubt:
        raise doubtful_row(f"{name}, line {doubt[0]}", *doubt)
    return layout


def _splits_decimal_commas(rows: Sequence[Row], shape: Shape) -> bool:
    """Whether the field taken for row names may come from an unquoted `0,05` instead."""
    short = shape.has_header and len(rows[shape.top]) < len(shape.header)
    cells = (cell for row in rows[shape.first_row :] for cell in row)
    return short and not any("." in cell and looks_numeric(cell) for cell in cells)


def _merit(layout: Layout, shape: Shape, rows: Sequence[Row], width: int) -> tuple[float, ...]:
    numeric = shape.numeric_share > 0
    names = [cell for cell in shape.header[-SAMPLE_COLUMNS:] if len(cell) < 40]
    named = any(is_pvalue_name(cell) or is_adjusted_name(cell) for cell in names)
    # "gene p" over "A 0,5" is no heading of one column beside row names.
    lone = [cell for cell in shape.header if cell]
    separators = r"[\s;,]" if width > 1 and not named else r"[\t;,]"
    unsplit = len(lone) == 1 and bool(re.search(separators, lone[0]))
    headed = shape.has_header and numeric and not unsplit
    body = [row for row in rows[shape.first_row :] if n_filled(row)]
    even = sum(len(row) == width for row in body) >= 0.9 * len(body)
    if layout.separator in ",;\t" and shape.has_header and not shape.top and len(body) > 1:
        # Under such a header, numbers with blanks between them are the text of one cell.
        exact = all(len(row) == width > 1 for row in [rows[0], *body])
        if exact and not any(map(looks_numeric, " ".join(names).split())):
            numeric = headed = True
    if layout.separator == ONE_COLUMN:
        rank = 4 if numeric and not unsplit else 1
    elif layout.separator in (" ", ALIGNED):
        # Words in a column of labels are no columns, unless they line up under a header.
        rank = 2 if numeric or (even and named) else 0
    else:
        rank = 4 if numeric or even else 0
    return numeric, headed, headed and named, rank, shape.numeric_share, even
