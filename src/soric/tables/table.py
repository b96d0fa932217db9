"""A table read from a file, and its columns as numbers or labels."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, SupportsInt

import numpy as np
import polars as pl
from numpy.typing import NDArray

from soric.core.grouping import coded
from soric.core.statements import InputError, Note
from soric.tables import cells
from soric.tables.columns import first_usual, listed, match_column, name_key, quoted, spelling_key
from soric.tables.lines import Lines
from soric.tables.producers import ROLES

_CELL = pl.col("cell")
_SAMPLE = 200
_YES, _NO = ["true", "yes", "1", "1.0", "t", "y"], ["false", "no", "0", "0.0", "f", "n", ""]


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a file, with every cell as typed.

    Attributes:
        cells: The cells, perhaps not yet parsed; `frame` gives them.
        header: The names as typed, which may be blank or repeat.
        name: What messages call the file.
        lines: Each row's line in the file, not counting line breaks inside cells.
        path: The file, or None for standard input.
        separator: The separator of delimited text, or None for other formats.
        from_text: False for Parquet, whose columns have types of their own.
        has_header: False for a bare list, whose columns are `column_1`, `column_2`, ...
        notes: What the user should know about how the file was read.
        totals: The last rows, if they were skipped as totals.
        in_utf8: The file's name and whether its letters beyond ASCII were UTF-8, if it has any.

    Examples:
        >>> import soric
        >>> table = soric.tables.read_table(soric.datasets.path("golub"))
        >>> table.role("label"), table.numbers("P").shape
        ('gene', (3051,))
    """

    cells: pl.DataFrame | Lines
    header: tuple[str, ...]
    name: str
    lines: pl.Series | range
    path: Path | None = None
    separator: str | None = None
    from_text: bool = True
    has_header: bool = True
    notes: tuple[Note, ...] = ()
    totals: "Table | None" = None
    in_utf8: frozenset[tuple[str, bool]] = frozenset()

    def __len__(self) -> int:
        return self.cells.height

    @property
    def frame(self) -> pl.DataFrame:
        """The cells under distinct names: text, except that Parquet and Arrow keep their types."""
        return self.cells.frame if isinstance(self.cells, Lines) else self.cells

    @property
    def is_unparsed(self) -> bool:
        """Whether the rows are held as their lines, one to each."""
        return isinstance(self.cells, Lines)

    @property
    def schema(self) -> dict[str, pl.DataType]:
        """Each column's type."""
        return dict(self.cells.schema)

    def take(self, rows: Any) -> pl.DataFrame:
        """The cells of the `rows` at these positions."""
        return self.cells[np.asarray(rows, np.intp)]

    @cached_property
    def head(self) -> pl.DataFrame:
        """The first rows, by which a column's kind is judged."""
        return self.take(np.arange(min(len(self), 1000)))

    @cached_property
    def columns(self) -> list[str]:
        """The columns' distinct names."""
        return self.cells.columns

    def column(self, name: str) -> str:
        """The column that the user means by `name`, in any letter case, or by position."""
        return match_column(self.columns, name, self.name)

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.columns)

    def _exact(self, name: str) -> str:
        return name if name in self._names else self.column(name)

    def find(self, usual: Iterable[str]) -> str | None:
        """The column with the earliest of the `usual` names, or None."""
        return first_usual(self.columns, usual, self.name)

    def role(self, role: str, name: str | None = None) -> str | None:
        """The column `name`; else one with a usual name of the `role`, such as "se"; or None."""
        return self.find(ROLES[role]) if name is None else self.column(name)

    def label_column(self, taken: Collection[str | None] = ()) -> str | None:
        """The column, of those not `taken`, that best names the rows."""
        names = [name for name in self.columns[:50] if name not in taken]
        by_key = {name_key(name): name for name in reversed(names)}
        usual = (by_key[key] for key in map(name_key, ROLES["label"]) if key in by_key)
        worded = (name for name in names if not _mostly_numbers(self.head[name]))
        return next(usual, None) or next(worded, None)

    def distinct(
        self, asked: Iterable[str], option: str, pvalues: Collection[str] = ()
    ) -> list[str]:
        """The columns `asked` for with `option`: none twice, and none of the `pvalues`."""
        names = [self.column(name) for name in asked]
        if not set(names).isdisjoint(pvalues):
            raise InputError("column", f"{option} cannot be the column of p-values.")
        if len(set(names)) < len(names):
            raise InputError("column", f"{option} names one column twice.")
        return names

    def choose(self, name: str | None, usual: str | Sequence[str], *, option: str) -> str:
        """The column `name`, else one with a `usual` name or role; else ask for `option`."""
        usual = ROLES[usual] if isinstance(usual, str) else usual
        if (found := self.find(usual) if name is None else self.column(name)) is None:
            raise InputError(
                "column",
                f"{self.name} has no column named like {quoted(usual[0])}. Its columns are "
                f"{listed(self.columns)}. Choose one with {option}.",
            )
        return found

    def series(self, name: str) -> pl.Series:
        """The cells of the column `name`."""
        return self.cells.get_column(self._exact(name))

    def plain_numbers(self, *names: str) -> NDArray[np.float64] | None:
        """The columns `names` as a matrix, where that needs no parsing of their cells as text."""
        return self.cells.floats(names) if isinstance(self.cells, Lines) else None

    def where(self, row: SupportsInt) -> str:
        """The place of a `row` (from 0) in its file, such as "results.csv, line 12"."""
        if self.separator is None or self.is_unparsed:
            return f"{self.name}, {'line' if self.separator else 'row'} {self.lines[int(row)]}"
        breaks = self.frame.head(int(row)).select(pl.col(pl.String).str.count_matches("\n").sum())
        inside_cells = sum(breaks.row(0)) if breaks.width else 0
        return f"{self.name}, line {self.lines[int(row)] + inside_cells}"

    def cell_error(self, column: pl.Series, row: SupportsInt, problem: str) -> InputError:
        """An error with the place and content of a `row` of `column`, and then `problem`."""
        cell = column[int(row)]
        content = "is empty" if cell is None else f"holds {quoted(cell)}"
        return InputError(
            "cell", f"{self.where(row)}: column {quoted(column.name)} {content}, {problem}"
        )

    def refuse(self, name: str, bad: Any, problem: str) -> None:
        """Raise `cell_error` with `problem` for the first `bad` row of the column `name`."""
        if (bad := np.asarray(bad)).any():
            raise self.cell_error(self.series(name), bad.argmax(), problem)

    def numbers(
        self, name: str, *, missing: Literal["nan", "raise"] = "nan", finite: bool = False
    ) -> NDArray[np.float64]:
        """The column `name` as floats, with NaN where a cell is missing.

        Decimal commas, grouped thousands and percentages are read. Any other cell raises an
        `InputError` with its line; so does a missing one if `missing` is "raise", and an infinite
        one with `finite`.
        """
        values = self.matrix([name], missing=missing)[:, 0]
        self.refuse(name, finite and np.isinf(values), "but it must be finite.")
        return values

    def matrix(
        self, names: Iterable[str], *, missing: Literal["nan", "raise"] = "nan"
    ) -> NDArray[np.float64]:
        """The columns `names` as one array, rows by columns. `missing` is as in `numbers`."""
        names = list(map(self._exact, names))
        if self._shows_decimal_commas or (values := self.plain_numbers(*names)) is None:
            cells = (self._ungrouped(self.series(name)) for name in names)
            parsed = [self.parse(each, suggest_missing=missing != "raise")[0] for each in cells]
            values = parsed[0][:, None] if len(names) == 1 else np.column_stack(parsed)
        if missing == "raise":
            for name, gaps in zip(names, np.isnan(values).T, strict=True):
                self.refuse(name, gaps, "but every row needs a number there.")
        return values

    @cached_property
    def _numeric(self) -> list[str]:
        return [column.name for column in self.head if _mostly_numbers(column)]

    def numeric_columns(self) -> list[str]:
        """The columns that are mostly numbers. `numbers` still reports a stray word in one."""
        return list(self._numeric)

    def text(self, name: str, *, missing: Literal["keep", "raise"] = "keep") -> pl.Series:
        """The column `name` as stripped text. With `missing` "keep", an empty cell gives ""."""
        text = self.stripped(self.series(name))
        self.refuse(name, missing == "raise" and text == "", "but every row needs a label there.")
        return text

    def labels(self, name: str, *, missing: Literal["keep", "raise"] = "keep") -> NDArray[Any]:
        """`text` of the column `name`, with `missing` likewise, as an array."""
        return as_array(self.text(name, missing=missing))

    def gaps(self, name: str) -> NDArray[np.bool_]:
        """Which cells of the column `name` are empty or a usual spelling of missing."""
        text = self._text(self.series(name)).to_frame("cell")
        return _evaluate(text, cells.is_missing(_CELL)).to_numpy()

    def groups(self, name: str) -> NDArray[Any]:
        """The labels in the column `name`. Two that differ only in case or spacing are refused."""
        text = self.text(name).str.normalize("NFC")
        spellings: dict[str, str] = {}
        for label in text.unique(maintain_order=True):
            if (first := spellings.setdefault(spelling_key(label), label)) != label:
                raise self.cell_error(
                    text,
                    text.index_of(label) or 0,
                    f"which differs from {quoted(first)} only in letter case, width or spacing. "
                    "Write them alike if they are one group, and otherwise rename one.",
                )
        return as_array(text)

    def flags(self, name: str) -> NDArray[np.bool_]:
        """The column `name` of true and false, yes and no, or 1 and 0. Empty is false."""
        words = self.text(name).str.to_lowercase()
        self.refuse(name, ~words.is_in(_YES + _NO), "not true or false.")
        return words.is_in(_YES).to_numpy()

    def stripped(self, column: pl.Series) -> pl.Series:
        """The cells of `column` as text without outer spaces; an empty cell gives ""."""
        return self._text(column).fill_null("").str.strip_chars()

    def parse(
        self, column: pl.Series, reader: pl.Expr | None = None, *, suggest_missing: bool = False
    ) -> tuple[NDArray[np.float64], pl.Series]:
        """The cells of `column` as floats, and those of the cells that were unusually spelled.

        `reader` turns a column `"cell"` of such text into p-values; with one, a comma
        is always a decimal mark. With `suggest_missing`, an error offers NA as a remedy.
        """
        none = pl.Series("cell", dtype=pl.String)
        if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
            return column.cast(pl.Float64).to_numpy(writable=True), none
        text = self._text(column).to_frame("cell")
        plain = _evaluate(text, _CELL.cast(pl.Float64, strict=False))
        values = plain.to_numpy(writable=True)
        if plain.null_count() == column.null_count():
            return values, none
        rest = text.with_row_index("row").filter(plain.is_null()).filter(~cells.is_missing(_CELL))
        decimal_comma = reader is not None or self._has_decimal_commas(column, rest)
        # Padding and decimal commas fill whole files, so they get a cheap pass of their own.
        tidy = _evaluate(rest, cells.tidy_number(_CELL, decimal_comma=decimal_comma))
        values[rest["row"].to_numpy()] = tidy.to_numpy()
        rest = rest.filter(tidy.is_null())
        if rest.is_empty():
            return values, none
        remedy = ", or write NA if the value is missing" if suggest_missing else ""
        if reader is not None:
            # NA is no remedy for "ns": it would shrink the family by its weakest tests.
            remedy = ", or write 1 for a test known only to be not significant"
        else:
            reader = cells.number(_CELL, decimal_comma=decimal_comma)
        parsed = _evaluate(rest, reader)
        if parsed.has_nulls():
            row = rest["row"][parsed.is_null().arg_true()[0]]
            raise self.cell_error(column, row, f"which is not a number. Correct it{remedy}.")
        values[rest["row"].to_numpy()] = parsed.to_numpy()
        return values, rest["cell"]

    @cached_property
    def _shows_decimal_commas(self) -> bool:
        texts = (each for each in self.head[:_SAMPLE, :_SAMPLE] if each.dtype == pl.String)
        pattern = r"^\s*[-+]?(?:0,\d+|[\d.]+,(?:\d{1,2}|\d{4,}))\s*$"
        return any(each.str.contains(pattern).any() for each in texts)

    def _ungrouped(self, column: pl.Series) -> pl.Series:
        """Among decimal commas, `2.858` is a number of thousands if its column shows that."""
        if column.dtype != pl.String or not self._shows_decimal_commas:
            return column
        pointed = column.str.contains(".", literal=True) & column.str.contains(r"\d")
        found = column.filter(pointed).to_frame("cell")
        grouped = cells.matches(_CELL, cells.GROUPED_WITH_POINTS)
        if found.is_empty() or not found.select(grouped.all()).item():
            return column
        if not found["cell"].str.contains(r"\..*[.,]").any():
            problem = (
                "whose point could mark decimals or thousands, since the table has decimal commas. "
                "Write it with a comma, or without the point."
            )
            raise self.cell_error(column, pointed.arg_true()[0], problem)
        return column.str.replace_all(".", "", literal=True)

    def _text(self, column: pl.Series) -> pl.Series:
        try:
            return column.cast(pl.String)
        except pl.exceptions.PolarsError:
            raise InputError(
                "column",
                f"{self.name}: column {quoted(column.name)} holds {column.dtype}, "
                "which is neither numbers nor text.",
            ) from None

    def _has_decimal_commas(self, column: pl.Series, unusual: pl.DataFrame) -> bool:
        commas = unusual.filter(_CELL.str.contains(",", literal=True))
        if not commas.select(cells.matches(_CELL, cells.GROUPED_WITH_COMMAS).all()).item():
            return True
        if commas.is_empty() or self._text(column).str.contains(r"\.|,.*,").any():
            return False
        if self.separator == ";":
            return True
        problem = "whose comma could mark decimals or thousands. Write it without the comma."
        raise self.cell_error(column, commas["row"][0], problem)


def as_array(text: pl.Series) -> NDArray[Any]:
    """Labels as an array. Where they repeat, the rows share one string of each."""
    if not text.head(1000).n_unique() < 500 < len(text):
        return text.to_numpy()
    codes, labels = coded(text)
    return labels.take(codes)


def one_spelling(text: pl.Series, notes: list[Note]) -> pl.Series:
    """Labels that differ only in letter case, spacing or Unicode form, in their commonest form."""
    counts = text.to_frame("label").group_by("label", maintain_order=True).len()
    usual: dict[str, str] = {}
    by_count = counts.sort("len", descending=True, maintain_order=True)["label"]
    spelled = {label: usual.setdefault(spelling_key(label), label) for label in by_count}
    spelled = {label: commonest for label, commonest in spelled.items() if label != commonest}
    notes += [Note("spelling", f"{quoted(a)} is read as {quoted(b)}.") for a, b in spelled.items()]
    return text.replace(spelled) if spelled else text


def _evaluate(frame: pl.DataFrame, expression: pl.Expr) -> pl.Series:
    # The streaming engine uses all cores, but takes a millisecond to start.
    engine: Any = "streaming" if frame.height > 50_000 else "in-memory"
    return frame.lazy().select(expression).collect(engine=engine).to_series()


def _mostly_numbers(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    if 2 * column.cast(pl.Float64, strict=False).null_count() < len(column):
        return True
    present = [cell for cell in column.drop_nulls() if not cells.looks_missing(cell)]
    return 2 * sum(cells.looks_numeric(c) or cells.looks_grouped(c) for c in present) > len(present)
