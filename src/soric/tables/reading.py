"""Reading a whole table, from a file of any supported format or from a data frame."""

import contextlib
import io
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import polars as pl

from soric.core.statements import InputError, option
from soric.tables.cells import looks_missing, looks_numeric
from soric.tables.clutter import used_columns, with_columns_at, without_clutter_rows, without_margin
from soric.tables.columns import unique_names
from soric.tables.dialect import Dialect, dialect_for
from soric.tables.layout import ONE_COLUMN
from soric.tables.source import STANDARD_STREAM, Content, check_expansion, opened
from soric.tables.table import Table
from soric.tables.text import read_delimited

Kind = Literal["text", "Parquet", "Arrow", "workbook"]

_first_reader: list[int] = []


def check_not_forked() -> None:
    """Fail at once where Polars would wait for ever on threads that a fork has left behind."""
    if not _first_reader:
        _first_reader.append(os.getpid())
    if _first_reader[0] != os.getpid():
        raise RuntimeError(
            "Tables cannot be read in a process that was forked after its parent had read one. "
            "Start the workers with multiprocessing.get_context('spawn') or 'forkserver'."
        )


def read_table(
    source: Any,
    *,
    sheet: str | None = None,
    separator: str | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
) -> Table:
    """Read delimited text, Parquet, Arrow or a workbook, compressed or not, whatever its name.

    Args:
        source: A path, an address such as "s3://bucket/scan.csv", "-" for standard input, or a
            pandas or Polars data frame.
        sheet: The sheet of a workbook, by name or position, if several could be the one meant.
        separator: The character between cells, "tab" or "space". By default the content tells.
        skip_rows: The number of lines above the header, likewise.
        encoding: The encoding of text. By default UTF-8, UTF-16 or Windows-1252.

    Returns:
        The table, with every cell as typed.

    Raises:
        InputError: The content is no table. The message names the cause and the line.
        OSError: The file cannot be read.

    Examples:
        >>> import soric
        >>> table = soric.tables.read_table(soric.datasets.path("golub"))
        >>> len(table), table.columns[-1]
        (3051, 'p')
    """
    check_not_forked()
    if not isinstance(source, str | os.PathLike):
        return as_table(source)
    with opened(source) as content:
        dialect = dialect_for(source, Dialect(sheet, separator, skip_rows, encoding))
        table = read_content(content, dialect)
    return replace(table, path=None if source == STANDARD_STREAM else Path(source))


def parse_table(text: bytes, name: str) -> Table:
    """The table in a text."""
    return read_content(Content(io.BytesIO(text), name), Dialect())


def as_table(data: Any) -> Table:
    """A table as it is; or that of a data frame, with a pandas index of labels as a column."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return read_table(data)
    check_not_forked()
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        return _typed_table(data.clone(), "The frame")
    if not hasattr(data, "iloc") or not hasattr(data, "columns"):
        raise InputError(
            "source", f"The table is a {type(data).__name__}; give a path or a data frame."
        )
    if any(data.index.names) or data.index.dtype.kind not in "iu":
        data = data.reset_index(allow_duplicates=True)
    header = [" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in data.columns]
    columns = [_from_pandas(data.iloc[:, place]) for place in range(len(header))]
    frame = pl.DataFrame(dict(zip(unique_names(header), columns, strict=True)))
    return replace(_typed_table(frame, "The frame"), header=tuple(header))


def _from_pandas(column: Any) -> pl.Series:
    if (values := column.to_numpy()).dtype.kind != "O":
        return pl.Series(values, nan_to_null=True)
    cells = [None if gap else cell for cell, gap in zip(values, column.isna(), strict=True)]
    if len({type(cell) for cell in cells if cell is not None}) > 1:  # As in 0.3 beside "<0.001".
        cells = [None if cell is None else str(cell) for cell in cells]
    return pl.Series(cells)


def _typed_table(frame: pl.DataFrame, name: str) -> Table:
    header = tuple(frame.columns)
    frame.columns = unique_names(header)
    return Table(frame, header, name, range(1, frame.height + 1), from_text=False)


def kind_of(head: bytes) -> Kind:
    """The format of the content that starts so."""
    if b"\0" in head[:4096]:  # Text may start with the same letters.
        if head.startswith(b"PAR1"):
            return "Parquet"
        if head.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
            return "Arrow"
    return "workbook" if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) else "text"


@contextlib.contextmanager
def naming_damage(name: str, kind: str = "Parquet") -> Iterator[None]:
    """Turn a failure of Polars into a message on the file."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        if re.search(r"rt64|u64-idx|bigidx", str(error)):
            raise InputError(
                "too_large",
                f"{name} has over 2^32 rows, which needs the 64-bit build of Polars. Install it "
                "with: pip install 'polars[rt64]'",
            ) from None
        raise InputError(
            "damaged", f"{name} is damaged or incomplete as a {kind} file ({reason})."
        ) from None


def read_content(content: Content, dialect: Dialect) -> Table:
    """All rows of an open file."""
    name, head = content.name, content.head()
    if (kind := kind_of(head)) == "workbook":
        from soric.tables.workbook import read_workbook

        table = without_clutter_rows(read_workbook(content.read(), name, dialect))
        return without_margin(with_columns_at(table, used_columns(table)))
    if dialect.sheet is not None:
        raise InputError(
            "sheet", f"{name} is not a workbook, so it has no sheets. Leave out {option('sheet')}."
        )
    if kind != "text":
        return _read_typed(content.read(), kind, content)
    table = read_delimited(content, head, dialect)
    table = with_columns_at(table, used_columns(table))
    return table if table.has_header else _as_column(table)


def _read_typed(data: bytes, kind: Kind, content: Content) -> Table:
    name, stream = content.name, io.BytesIO(data)
    with naming_damage(name, kind):
        if data.startswith(b"\xff"):
            return _typed_table(pl.read_ipc_stream(stream), name)
        scan = pl.scan_parquet(stream) if kind == "Parquet" else pl.scan_ipc(stream)
        n_cells = scan.select(pl.len()).collect().item() * len(scan.collect_schema())
        check_expansion(content.size, 8 * n_cells, name)
        return _typed_table(scan.collect(), name)


def _as_column(table: Table) -> Table:
    """Stand a list of numbers that was typed on one line upright."""
    if len(table) != 1:
        return table
    row = table.frame.row(0)
    if not all(looks_missing(cell or "") or looks_numeric(cell) for cell in row):
        return table
    frame = pl.DataFrame({"column_1": row}, schema={"column_1": pl.String})
    lines = pl.repeat(table.lines[0], len(row), eager=True)
    table = replace(table, cells=frame, header=("",), lines=lines, separator=ONE_COLUMN)
    return without_clutter_rows(table)
