"""Reading and writing xlsx workbooks."""

import io
import itertools
import math
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import IO, Any

import polars as pl

from soric.core.statements import InputError, Note, option
from soric.tables.columns import listed, pvalue_candidates, quoted, unique_names
from soric.tables.dialect import Dialect
from soric.tables.header import Shape, doubtful_row, find_shape
from soric.tables.layout import SAMPLE_ROWS
from soric.tables.source import check_expansion
from soric.tables.table import Table

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767
MAX_CELLS = 50_000_000
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, SyntaxError, TypeError)


def read_workbook(data: bytes, name: str, dialect: Dialect) -> Table:
    """The table on the sheet that was asked for, or on the only one that can be meant."""
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles and extensions.
            book, sheet = _Workbook(data, name), dialect.sheet
            chosen = _choose_sheet(book, name) if sheet is None else _named_sheet(book, name, sheet)
            grid = book.cells(chosen)
    except _DAMAGE:
        raise InputError(
            "damaged",
            f"{name} cannot be opened as an xlsx workbook: it is damaged, protected by a password, "
            "or in another format such as xls. Save it as xlsx or CSV.",
        ) from None
    start, shape = _locate(grid, dialect.skip_rows)
    if shape is None:
        raise InputError("empty", f"{name}: sheet {quoted(chosen)} is empty.")
    if shape.doubt:
        row = start + shape.doubt[0] + 1
        raise doubtful_row(f"{name}, row {row}", row, shape.doubt[1])
    frame = grid.slice(start + shape.first_row)
    frame.columns = unique_names(shape.header)
    first = start + shape.first_row + 1
    notes = (Note("sheet", f"Read sheet {quoted(chosen)}."),) * (len(book.sheet_names) > 1)
    lines = range(first, first + frame.height)
    return Table(
        frame, shape.header, name, lines, has_header=shape.has_header, notes=notes + shape.notes
    )


class _Workbook:
    def __init__(self, data: bytes, name: str) -> None:
        self._data, self._name = data, name
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        check_expansion(len(data), sum(part.file_size for part in parts), name)
        self._formulas = self._load(data_only=False)
        self.sheet_names: list[str] = [sheet.title for sheet in self._formulas.worksheets]

    def _load(self, *, data_only: bool) -> Any:
        import openpyxl

        book = openpyxl.load_workbook(io.BytesIO(self._data), read_only=True, data_only=data_only)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some writers state them wrongly, which would lose rows.
        return book

    @cached_property
    def _values(self) -> Any:
        return self._load(data_only=True)

    def first_rows(self, sheet: str) -> pl.DataFrame:
        """The top of a sheet as text."""
        return _grid(list(itertools.islice(self._values[sheet].values, 2 * SAMPLE_ROWS)))

    def cells(self, sheet: str) -> pl.DataFrame:
        """Every cell of a sheet as text, from A1."""
        rows, formulas, width = [], [], 0
        for cells in self._formulas[sheet].iter_rows():
            rows.append([cell.value for cell in cells])
            while rows[-1] and rows[-1][-1] is None:
                rows[-1].pop()
            formulas += [(cell.row, cell.column) for cell in cells if cell.data_type == "f"]
            width = max(width, len(rows[-1]))
            if rows[-1] and width * len(rows) > MAX_CELLS:
                raise InputError(
                    "too_large",
                    f"{self._name}: sheet {quoted(sheet)} spans more than {MAX_CELLS:,} cells, "
                    "which is the limit. Delete stray cells far from the table, or save it as CSV.",
                )
        if formulas:
            self._fill_in(sheet, rows, formulas)
        while rows and not rows[-1]:
            rows.pop()
        return _grid(rows)

    def _fill_in(self, sheet: str, rows: list[list[Any]], formulas: list[tuple[int, int]]) -> None:
        """Put the saved values in place of the formulas. Scripts save none, or else 0."""
        saved = list(self._values[sheet].iter_rows())
        cells = [saved[row - 1][column - 1] for row, column in formulas]
        scripted = self._values.calculation.fullCalcOnLoad and all(c.value == 0 for c in cells)
        for cell in cells:
            if scripted or (cell.value is None and cell.data_type not in ("s", "str")):
                raise InputError(
                    "cell",
                    f"{self._name}: cell {cell.coordinate} of sheet {quoted(sheet)} holds a "
                    "formula that was never calculated. Open the file in a spreadsheet, "
                    "recalculate it and save it.",
                )
            rows[cell.row - 1][cell.column - 1] = cell.value


def _as_text(value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return None if value is None else str(value).lower() if type(value) is bool else str(value)


def _grid(rows: Sequence[Sequence[Any]]) -> pl.DataFrame:
    columns = enumerate(itertools.zip_longest(*rows))
    return pl.DataFrame(
        pl.Series(str(at), map(_as_text, cells), pl.String) for at, cells in columns
    )


def _locate(grid: pl.DataFrame, skip_rows: int | None = None) -> tuple[int, Shape | None]:
    """The first row that is not blank, and the shape of the table from there."""
    if grid.is_empty():
        return 0, None
    filled = grid.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series().arg_true()
    filled = filled.filter(filled >= (skip_rows or 0))
    if not len(filled):
        return 0, None
    rows = [[cell or "" for cell in row] for row in grid.slice(filled[0], SAMPLE_ROWS).rows()]
    return filled[0], find_shape(rows, grid.width, from_top=skip_rows is not None)


def _named_sheet(book: _Workbook, name: str, wanted: str) -> str:
    sheets = book.sheet_names
    for sheet in sheets:
        if sheet.strip().casefold() == wanted.strip().casefold():
            return sheet
    if wanted.isdecimal() and 1 <= int(wanted) <= len(sheets):
        return sheets[int(wanted) - 1]
    raise InputError(
        "sheet", f"{name} has no sheet {quoted(wanted)}. Its sheets are {listed(sheets)}."
    )


def _choose_sheet(book: _Workbook, name: str) -> str:
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    located = {s: _locate(book.first_rows(s))[1] for s in book.sheet_names}
    shapes = {sheet: shape for sheet, shape in located.items() if shape is not None}
    numeric = [sheet for sheet, shape in shapes.items() if shape.numeric_share]
    tested = [sheet for sheet in numeric if pvalue_candidates(shapes[sheet].header)]
    likely = tested or numeric or list(shapes) or book.sheet_names[:1]
    if len(likely) != 1:
        raise InputError(
            "sheet",
            f"{name} has several sheets that could be meant: {listed(likely)}. "
            f"Choose one with {option('sheet')}.",
        )
    return likely[0]


def write_workbook(
    rows: pl.DataFrame | pl.LazyFrame, header: Sequence[str], stream: IO[bytes]
) -> None:
    """Write one sheet. Text is stored as text, so a cell like `=A1` never runs."""
    from xlsxwriter.exceptions import XlsxFileError

    frame = rows if isinstance(rows, pl.DataFrame) else rows.head(MAX_ROWS).collect()
    _check_fits(frame, header)
    try:
        _fill_workbook(frame, header, packed := io.BytesIO())
    except XlsxFileError as error:
        raise OSError(str(error)) from None
    stream.write(packed.getbuffer())


def _fill_workbook(frame: pl.DataFrame, header: Sequence[str], stream: IO[bytes]) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(stream, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        bold = book.add_format({"bold": True})
        for column, name in enumerate(header):
            sheet.set_column(column, column, min(max(len(name) + 2, 12), 40))
            _write_text(sheet, 0, column, name, bold)
        for row, values in enumerate(frame.iter_rows(), 1):
            for column, value in enumerate(values):
                if isinstance(value, bool):
                    sheet.write_boolean(row, column, value)
                elif _is_spreadsheet_number(value):
                    sheet.write_number(row, column, value)
                elif value is not None and value == value:
                    _write_text(sheet, row, column, str(value))


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> None:
    # XlsxWriter copies a string of this form into the sheet as markup, unescaped.
    if text.startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)


def _is_spreadsheet_number(value: object) -> bool:
    """Whether a spreadsheet can hold the value: it has 15 digits, and no subnormal floats."""
    if isinstance(value, float):
        return value == 0 or (math.isfinite(value) and abs(value) > 1e-307)
    return isinstance(value, int) and abs(value) < 10**15


def _check_fits(frame: pl.DataFrame, header: Sequence[str]) -> None:
    remedy = "Write .csv or .parquet instead."
    if frame.height >= MAX_ROWS or frame.width > MAX_COLUMNS:
        raise InputError(
            "too_large",
            f"An xlsx sheet holds {MAX_ROWS - 1:,} rows and {MAX_COLUMNS:,} columns, and this "
            f"table does not fit. {remedy}",
        )
    for name, column in zip(header, frame, strict=True):
        too_long = (
            column.dtype == pl.String and (column.str.len_chars() > MAX_CELL_CHARACTERS).any()
        )
        if too_long or len(name) > MAX_CELL_CHARACTERS:
            raise InputError(
                "too_large",
                f"An xlsx cell holds {MAX_CELL_CHARACTERS:,} characters, and one in column "
                f"{quoted(name)} has more. {remedy}",
            )
