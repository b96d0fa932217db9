"""Writing tables: by extension, whole or not at all, and never over the input."""

import contextlib
import csv
import io
import os
import re
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import polars as pl

from soric.atomic import StrPath, start_saving, whole_file
from soric.core.display import printable
from soric.core.statements import InputError, Note
from soric.tables.layout import ALIGNED, ONE_COLUMN
from soric.tables.lines import Lines, ahead
from soric.tables.reading import as_table, check_not_forked
from soric.tables.retyping import spreadsheet_cells, typed
from soric.tables.source import STANDARD_STREAM
from soric.tables.stores import is_remote, store_of
from soric.tables.table import Table

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t"}
_TYPED = (".parquet", ".pq", ".xlsx", ".arrow", ".feather")
_PACKED = re.compile(r"\.(gz|zst|bz2|xz)$", re.IGNORECASE)
_CELLS_PER_BLOCK = 2**20
_DECIMAL_COMMA = r"^[\s<-]*\d+,\d+(?:[eE][-+]?\d+)?\s*$"
_FRACTION = r"^(-?\d+)\.(\d+(?:e[-+]?\d+)?)$"
# A spreadsheet runs a cell that starts so, unless it is a number or a sign alone.
_FORMULA = r"^(?:[=@\t\r]|[-+].)"
_SIGNED_NUMBER = r"^[-+](?:[\d.,]+(?:[eE][-+]?\d+)?%?|inf)$"


def same_file(first: StrPath, second: StrPath) -> bool:
    """Whether two paths lead to one regular file. `"-"` is the file behind standard input."""
    if is_remote(first):
        return os.fspath(first) == os.fspath(second)
    try:
        other = os.fstat(sys.stdin.fileno()) if second == STANDARD_STREAM else os.stat(second)
        return os.path.isfile(first) and os.path.samestat(os.stat(first), other)
    except (OSError, ValueError):
        return False


def check_destination(destination: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Refuse a destination that is one of the `inputs`, or that cannot be a file."""
    if destination == STANDARD_STREAM:
        return
    path = Path(destination)
    if any(same_file(destination, source) for source in inputs):
        raise InputError(
            "output",
            f"{os.fspath(destination)} is an input, and inputs are never overwritten. "
            "Use another name.",
        )
    if is_remote(destination):
        return
    if path.is_dir():
        raise InputError("output", f"{path} is a folder. Give the name of a file to write.")
    if not path.parent.is_dir():
        raise InputError("output", f"Cannot write {path}: the folder {path.parent} does not exist.")


@contextlib.contextmanager
def replacing(destination: StrPath, *, inputs: Iterable[StrPath] = ()) -> Iterator[IO[bytes]]:
    """Open a binary stream whose content becomes `destination` only if the block ends well.

    Args:
        destination: A path, an address such as "s3://bucket/found.csv", or "-" for standard output.
        inputs: Files that must not be replaced.

    Returns:
        A context manager that gives the stream.

    Examples:
        >>> import os, soric
        >>> with soric.tables.replacing(os.devnull) as stream:
        ...     stream.write(b"whole")
        5
    """
    check_destination(destination, inputs)
    if destination == STANDARD_STREAM:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif is_remote(destination):
        with tempfile.TemporaryDirectory(prefix="soric-") as folder:
            with open(draft := os.path.join(folder, "draft"), "wb") as stream:
                yield stream
            with store_of(destination) as store:  # An upload appears only when it is complete.
                store.put_file(draft, os.fspath(destination))
    else:
        with whole_file(destination) as whole:
            yield whole


def fresh_names(existing: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """`wanted`, all with the suffix `_2` (or `_3`, ...) if any of them is taken."""
    taken = {name.casefold() for name in existing}
    wanted = list(wanted)
    names, copy = wanted, 1
    while any(name.casefold() in taken for name in names):
        copy += 1
        names = [f"{name}_{copy}" for name in wanted]
    return names


def renamed_note(names: Sequence[str]) -> Note:
    """The note on new columns that `fresh_names` had to rename."""
    listed = ", ".join(names)
    return Note("renamed", f"The table's own columns are all kept, so the new ones are {listed}.")


def as_frame(columns: pl.DataFrame | Mapping[str, Any]) -> pl.DataFrame:
    """Columns as a frame in which NaN is missing."""
    if not isinstance(columns, pl.DataFrame):
        columns = pl.DataFrame([_as_series(name, values) for name, values in columns.items()])
    return columns.with_columns(pl.col(pl.Float32, pl.Float64).fill_nan(None))


def _as_series(name: str, values: Any) -> pl.Series:
    holds_objects = not isinstance(values, pl.Series) and getattr(values, "dtype", None) == "O"
    return pl.Series(name, list(values) if holds_objects else values, strict=False)


def write_table(
    table: Any, columns: pl.DataFrame | Mapping[str, Any], destination: StrPath
) -> list[str]:
    """Write every row and cell of a table, followed by new columns.

    Args:
        table: A `Table`, or a pandas or Polars data frame.
        columns: The new columns. A name that the table has already gets a suffix.
        destination: A path or address, whose extension chooses the format; "-" is standard output.

    Returns:
        The names under which the new columns were written.

    Examples:
        >>> import os, polars as pl, soric
        >>> soric.tables.write_table(pl.DataFrame({"p": [0.1]}), {"p": [0.2]}, os.devnull)
        ['p_2']
    """
    table, added = as_table(table), as_frame(columns)
    if added.height != len(table):
        raise InputError(
            "columns", f"{added.height} new values do not fit a table of {len(table)} rows."
        )
    added.columns = names = fresh_names(table.columns, added.columns)
    target, header = Destination.of(destination, table), header_of(table, names)
    inputs = [STANDARD_STREAM] if table.path is None else [table.path, table.name]
    with replacing(destination, inputs=inputs) as out:
        if target.separator:
            target.write_text(out, table.cells, added, header)
            return names
        frame, retype = table.frame, spreadsheet_cells if target.suffix == ".xlsx" else typed
        frame = pl.DataFrame(map(retype, frame)) if table.from_text else frame
        target.write_typed(out, frame.hstack(added), [*header[: frame.width], *names])
    return names


def write_frame(
    columns: Any,
    destination: StrPath,
    *,
    inputs: Iterable[StrPath] = (),
    as_typed: Collection[str] = (),
) -> None:
    """Write a new table, in which no text starts a formula.

    Args:
        columns: A mapping from names to values, or a pandas or Polars data frame.
        destination: A path or address, whose extension chooses the format; "-" is standard output.
        inputs: Files that must not be replaced.
        as_typed: Columns of the user's own cells, which are written as they are.

    Returns:
        Nothing.

    Examples:
        >>> import os, soric
        >>> soric.tables.write_frame({"gene": ["A"], "p": [0.1]}, os.devnull)
    """
    check_not_forked()
    frame = as_frame(columns if isinstance(columns, Mapping) else as_table(columns).frame)
    target = Destination.of(destination)
    with replacing(destination, inputs=inputs) as stream:
        if not target.separator:
            return target.write_typed(stream, frame, frame.columns)
        header = [name if name in as_typed else _inert(name) for name in frame.columns]
        return target.write_text(stream, _inert_cells(frame, as_typed), pl.DataFrame(), header)


def header_of(table: Table, added: Sequence[str]) -> list[str]:
    """The table's header as typed, and the `added` names."""
    return [*(table.header if table.has_header else table.columns), *map(_inert, added)]


def inert(column: pl.Series) -> pl.Series:
    """Text of our own, with an apostrophe before what a spreadsheet would run as a formula."""
    text = column.cast(pl.String)
    runs = (text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)).fill_null(False)
    return ("'" + text).zip_with(runs, text).alias(column.name) if runs.any() else text


def _inert(name: str) -> str:
    return f"'{name}" if re.match(_FORMULA, name) and not re.match(_SIGNED_NUMBER, name) else name


def _inert_cells(frame: pl.DataFrame, as_typed: Collection[str] = ()) -> pl.DataFrame:
    texts = (c for c in frame if c.dtype in (pl.String, pl.Categorical, pl.Enum))
    return frame.with_columns(inert(column) for column in texts if column.name not in as_typed)


class _Pieces(list[bytes]):
    """A stream that keeps what it is given, and so spares `BytesIO`'s copies."""

    def write(self, data: bytes) -> int:
        self.append(data)
        return len(data)

    def flush(self) -> None:
        pass


@dataclass(frozen=True)
class Destination:
    """The one writer: of a whole table, or of one block of it.

    Attributes:
        suffix: The extension, compression aside.
        separator: Empty unless the format is delimited text.
        decimal_commas: Whether new numbers get them, as the table's own have.
    """

    path: str
    suffix: str
    separator: str = ""
    decimal_commas: bool = False
    is_folder: bool = False

    @classmethod
    def of(cls, destination: StrPath, table: Table | None = None) -> "Destination":
        """The format that a name asks for, and where it is silent that of the `table`."""
        path, name = os.fspath(destination), Path(destination).name.lower()
        suffix, own = Path(_PACKED.sub("", name)).suffix, ","
        if suffix in _TYPED and not _PACKED.search(name):
            return cls(path, suffix)
        is_known, commas = not suffix or suffix in _SEPARATORS, False
        if table is not None and table.separator is not None:
            own = {ONE_COLUMN: ",", " ": "\t", ALIGNED: "\t"}.get(table.separator, table.separator)
            commas = own == ";" and any(c.str.contains(_DECIMAL_COMMA).any() for c in table.head)
            like_input = table.path is not None and suffix in table.path.name.lower()
            is_known |= like_input and suffix not in (*_TYPED, ".vcf", ".xls", ".zip")
        if not is_known:
            raise InputError(
                "output",
                f"Cannot tell which format {path} should have. End its name with .csv, .tsv or "
                ".txt (each may be followed by .gz or .zst), .parquet, .arrow or .xlsx.",
            )
        # Spreadsheets in much of the world save, and expect, a .csv with semicolons.
        separator = own if (suffix, own) == (".csv", ";") else _SEPARATORS.get(suffix, own)
        return cls(path, suffix, separator, commas and separator == ";")

    @contextlib.contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except pl.exceptions.PolarsError as error:
            raise OSError(None, str(error).partition("\n")[0], self.path) from None

    def write_typed(
        self, stream: IO[bytes], rows: pl.DataFrame | pl.LazyFrame, header: Sequence[str], **to: Any
    ) -> None:
        """Write xlsx, Arrow, or Parquet with the options `to`."""
        with self._naming_failures():
            if self.suffix == ".xlsx":
                from soric.tables.workbook import write_workbook

                write_workbook(rows, header, stream)
            elif self.suffix in (".arrow", ".feather"):
                rows.lazy().sink_ipc(stream)
            else:  # Snappy, as Arrow and Spark write it.
                rows.lazy().sink_parquet(stream, compression="snappy", **to)

    def write_text(
        self,
        stream: IO[bytes],
        cells: pl.DataFrame | Lines,
        added: pl.DataFrame,
        header: Sequence[str] = (),
    ) -> None:
        """Write each row with its new cells. Compressed outputs may be joined end to end."""
        schema = {**cells.schema, **added.schema}
        if nested := [name for name, dtype in schema.items() if dtype.is_nested()]:
            raise InputError(
                "output", f"Column {nested[0]!r} holds lists or records. Write .parquet instead."
            )
        added = _inert_cells(added).rename(lambda name: ONE_COLUMN + name)
        if self.decimal_commas:
            text = pl.col(pl.Float32, pl.Float64, pl.String).cast(pl.String)
            added = added.with_columns(text.str.replace(_FRACTION, "${1},${2}"))
        # Unparsed lines pass through whole, if nothing needs quotes.
        special = rf'["\r\n\x{{{ord(self.separator):x}}}]'
        as_is = isinstance(cells, Lines) and cells.separator == self.separator
        as_is &= not any(c.str.contains(special).any() for c in added if c.dtype == pl.String)
        if isinstance(cells, Lines):
            parts: Iterable[tuple[int, Any]] = cells.parts(split=not as_is)
        else:
            size = max(1, _CELLS_PER_BLOCK // max(cells.width, 1))
            parts = ((at, partial(cells.slice, at, size)) for at in range(0, cells.height, size))
        style: Any = {"separator": self.separator, "quote_style": "never" if as_is else "necessary"}

        def formatted(part: tuple[int, Any]) -> list[bytes]:
            rows, pieces = part[1](), _Pieces()
            rows = rows.hstack(added.slice(part[0], rows.height).get_columns())
            rows.write_csv(pieces, include_header=False, **style)
            return pieces

        with self._packed(stream) as out, self._naming_failures():
            if header:  # Polars cannot write one whose names are blank or repeat.
                line = io.StringIO()
                csv.writer(line, delimiter=self.separator, lineterminator="\n").writerow(header)
                send(line.getvalue().encode(), out)
            for pieces in ahead(formatted, parts):
                for piece in [b"".join(pieces)] if out.isatty() else pieces:
                    send(piece, out)
                start_saving(stream)

    def _packed(self, stream: IO[bytes]) -> contextlib.AbstractContextManager[Any]:
        if (packed := _PACKED.search(self.path)) is None:
            return contextlib.nullcontext(stream)
        import xopen

        kind: Any = packed[1].lower()
        level = 2 if kind == "gz" else None
        return xopen.xopen(stream, "wb", compresslevel=level, threads=0, format=kind)


def send(text: bytes, stream: IO[bytes]) -> None:
    """Write text, with its control characters spelled out if the stream is a terminal."""
    if stream.isatty():
        text = re.sub(r"[^\t\n]+", lambda cell: printable(cell[0]), text.decode()).encode()
    stream.write(text)
