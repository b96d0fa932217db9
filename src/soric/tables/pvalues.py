"""A table's p-values: their column, their scale, and the rows that belong to the family."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from soric.core import reporting
from soric.core.arrays import Array, Bools
from soric.core.checks import TOLERANCE, check_choice
from soric.core.display import counted
from soric.core.rounding import SURE, Grid, Rounding
from soric.core.scales import Scale, level_on
from soric.core.statements import InputError, Note
from soric.tables import cells, tested
from soric.tables.columns import FileScale, is_adjusted_name, quoted
from soric.tables.evidence import SCALE_WORDS, Bounds, CellValues, read_cells
from soric.tables.producers import producer_of
from soric.tables.reading import as_table
from soric.tables.table import Table

WEIGHT_RULE = "but each test needs a finite weight of at least 0."


@dataclass(frozen=True, eq=False)
class PValues:
    """The p-values of a table.

    Attributes:
        values: One for each row of the family, on `scale`; NaN where missing.
        scale: The scale of `values`, to pass on as `scale=`. It is `"neglog10"` also for
            plain p-values when any lies below the range of floats.
        column: The column that they came from.
        file_scale: The scale on which the file has them.
        rows: The family's rows, or None if it has all rows of the table.
        n_rows: The number of rows of the table.
        notes: What the user should know about the choices made.

    Examples:
        >>> import soric
        >>> soric.tables.find_pvalues(soric.datasets.path("golub")).description
        "column 'p', read as p"
    """

    values: NDArray[np.floating[Any]]
    scale: Scale
    column: str
    file_scale: FileScale
    rows: NDArray[np.intp] | None
    n_rows: int
    notes: tuple[Note, ...]

    @property
    def description(self) -> str:
        """The column and its scale, in words."""
        return f"column {quoted(self.column)}, read as {SCALE_WORDS[self.file_scale]}"

    @property
    def is_tested(self) -> Bools:
        """Which rows of the table hold one of the p-values."""
        rows = np.zeros(self.n_rows, dtype=bool)
        present = ~np.isnan(self.values)
        rows[present if self.rows is None else self.rows[present]] = True
        return rows

    def plain(self) -> NDArray[np.floating[Any]]:
        """The values as plain p-values, for procedures with no `scale=`."""
        if self.scale == "p":
            return self.values
        with np.errstate(under="ignore"):
            p = np.exp(self.values) if self.scale == "log" else np.power(10.0, -self.values)
        return np.asarray(p)

    def select(self, per_row: NDArray[Any]) -> NDArray[Any]:
        """The family's part of `per_row`, which has an entry for every row of the table."""
        return per_row if self.rows is None else per_row[self.rows]

    def spread(self, per_value: NDArray[Any]) -> NDArray[Any]:
        """`per_value` with an entry for every row: NaN or False in the rows set aside."""
        if self.rows is None:
            return per_value
        per_row = np.full(self.n_rows, False if per_value.dtype == bool else np.nan)
        per_row[self.rows] = per_value
        return per_row


@dataclass
class Tally:
    """What some rows show about the reading that they need.

    Attributes:
        n_rows: The rows in the family, missing ones included.
        n_aside: The rows of another test.
        decimals: How many decimals the p-values need.
        grid: What they show of rounding, where that is not left to the procedure.
        least_bound: The least of the upper bounds, such as `<0.001`.
        below_floats: Whether a p-value is too small for the scale in use.
        tests: The labels of tests seen.
        skipped: The notes on lines that are no rows, such as titles and footnotes.
    """

    n_rows: int = 0
    n_aside: int = 0
    n_missing: int = 0
    n_zeros: int = 0
    decimals: int = 0
    grid: Grid = field(default_factory=Grid)
    least_bound: float = math.inf
    below_floats: bool = False
    bounds: dict[str, Bounds] = field(default_factory=dict)
    tests: list[str] = field(default_factory=list)
    skipped: tuple[Note, ...] = ()

    def add(self, other: "Tally", test: str | None) -> None:
        """Count the `other` rows too. `test` is the label that the user asked for."""
        self.n_rows += other.n_rows
        self.n_aside += other.n_aside
        self.n_missing += other.n_missing
        self.n_zeros += other.n_zeros
        self.decimals = max(self.decimals, other.decimals)
        self.grid += other.grid
        self.least_bound = min(self.least_bound, other.least_bound)
        self.below_floats |= other.below_floats
        for reading, bounds in other.bounds.items():
            known = self.bounds.get(reading, bounds._replace(n_cells=0))
            self.bounds[reading] = known._replace(n_cells=known.n_cells + bounds.n_cells)
        self.tests = tested.telling_labels(self.tests + other.tests, test)
        self.skipped = tuple(dict.fromkeys(self.skipped + other.skipped))


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The choices that hold for every block of a family. The first rows suggest them.

    Attributes:
        first: The name of the first file.
        columns: Its columns.
        column: The name of the p-values, which in a VCF is no column of its own.
        asked: The column as the user gave it.
        file_scale: The scale in the files.
        scale: The scale of the values.
        asked_test: The label of the family's rows, as the user gave it.
        test: That label as `test_column` has it; None for all rows.
        zero: What a p-value of 0 is read as.
        beside_bounds: The rounding of the other cells, where the least are written as `<0.001`.
        exact: Whether values that look rounded are to stand.
    """

    first: str
    columns: tuple[str, ...]
    column: str
    asked: str | None
    file_scale: FileScale
    scale: Scale
    test_column: str | None
    asked_test: str | None
    test: str | None
    zero: float = 0.0
    beside_bounds: Rounding | None = None
    exact: bool = False

    @staticmethod
    def suggested(
        table: Table, read: CellValues, asked: str | None, test: str | None, all_rows: bool
    ) -> dict[str, Any]:
        """The fields that a table, and the cells `read` from it, suggest."""
        label, test_column = test, tested.find_test_column(table, test, all_rows)
        if test_column is not None and test is None:
            labels = tested.distinct_labels(table, test_column, None)
            label = tested.chosen_label(table.columns, labels, None, table.name)
        return {
            "first": table.name,
            "columns": tuple(table.columns),
            "asked": asked,
            "column": read.column,
            "file_scale": read.file_scale,
            "scale": read.scale,
            "test_column": test_column,
            "asked_test": test,
            "test": label,
        }

    def apply(self, table: Table, read: CellValues) -> tuple[Array, Bools | None, Tally]:
        """A block's values, with NaN in rows set aside; the others (None for all); its tally."""
        values, in_family = read.values, None
        tally = Tally(len(table), skipped=table.notes, below_floats=read.scale != self.scale == "p")
        tally.bounds = {each.reading: each for each in read.bounds}
        if read.scale == "p" != self.scale:  # Another block holds a p-value below the floats.
            with np.errstate(divide="ignore"):
                values = 0.0 - np.log10(values)
        if self.test_column is not None:
            tally.tests = tested.distinct_labels(table, self.test_column, self.asked_test)
        if self.test_column is not None and self.test is not None:
            in_family = tested.has_label(table, self.test_column, self.test)
            values = np.where(in_family, values, np.nan)
            tally.n_rows = int(np.count_nonzero(in_family))
            tally.n_aside = len(table) - tally.n_rows
        tally.n_missing = int(np.count_nonzero(np.isnan(values))) - tally.n_aside
        zeros = values == reporting.zero_on(self.scale)
        tally.n_zeros = int(np.count_nonzero(zeros))
        tolerance = max(float(np.finfo(values.dtype).eps), TOLERANCE)
        tally.decimals = reporting.decimals_needed(values, self.scale, tolerance)
        if read.below is not None:
            bounded = read.below if in_family is None else read.below & in_family
            tally.least_bound = float(read.values[bounded].min(initial=math.inf))
        if self.beside_bounds:
            raised = self.beside_bounds.applied(values, self.scale)
            values = raised if read.below is None else np.where(read.below, values, raised)
        if self.zero and tally.n_zeros:
            values = np.where(zeros, level_on(self.scale, self.zero), values)
        return values, in_family, tally

    def revised(self, tally: Tally) -> Self:
        """This reading if all rows confirm it, and otherwise the next to try."""
        if tally.below_floats:
            return replace(self, scale="neglog10")
        if self.test_column is not None:
            label = tested.chosen_label(self.columns, tally.tests, self.asked_test, self.first)
            if label != self.test:
                return replace(self, test=label)
        if self.exact:
            return self
        count, steps = tally.n_rows - tally.n_missing, 10**tally.decimals
        # As numbers, such bounds would pass for the floor of a permutation test, or be raised too.
        is_long_and_rounded = count >= SURE and tally.decimals < reporting.UNROUNDED
        if is_long_and_rounded and math.isclose(tally.least_bound * steps, 1):
            rounding = Grid(steps, least=0, count=count).rounding(count)
            if rounding != self.beside_bounds:
                return replace(self, beside_bounds=rounding)
        zero = reporting.zero_bound(tally.decimals, count)
        return replace(self, zero=zero) if tally.n_zeros and zero != self.zero else self

    def notes(self, tally: Tally) -> tuple[Note, ...]:
        """What the user should know about how the rows were read."""
        notes = list(tally.skipped)
        producer = producer_of(self.columns)
        if is_adjusted_name(self.column) and self.column not in producer.p:
            note = f"Column {quoted(self.column)} looks adjusted already; use raw p-values."
            notes.append(Note("adjusted_already", note))
        if producer.note:
            notes.append(Note("producer", producer.note))
        for each in tally.bounds.values():
            count = counted(each.n_cells, "p-value is a bound", "p-values are bounds")
            note = f"{count}, such as {quoted(each.example)}. Each is read as {each.reading}"
            notes.append(Note("bounds", f"{note}, which is conservative."))
        if self.beside_bounds:
            note = f"The other p-values {self.beside_bounds.reading}"
            notes.append(Note("rounded", note))
        if self.test_column is not None and self.test is not None and tally.n_aside:
            notes.append(
                tested.set_aside_note(tally.n_aside, self.test_column, self.test, tally.tests)
            )
        if tally.n_zeros:
            notes.append(reporting.zero_note(tally.n_zeros, self.zero))
        return tuple(notes)


def find_pvalues(
    table: Any,
    column: str | None = None,
    scale: FileScale | None = None,
    *,
    test: str | None = None,
    all_rows: bool = False,
    exact: bool = False,
) -> PValues:
    """Find and read a table's raw p-values. An adjusted column is never chosen unasked.

    Args:
        table: A `Table`, a pandas or Polars data frame, or a path.
        column: The column's name or position; by default it is found by its name.
        scale: The column's scale; by default its name tells.
        test: The value of a `TEST` column whose rows form the family. By default the
            covariate rows of PLINK and REGENIE are set aside.
        all_rows: Keep all rows in the family, whatever their `TEST`.
        exact: Keep a `0` even among values that look rounded, for use with `soric.Exact`.

    Returns:
        The `values` and `scale` to pass to `soric.adjust`, and where they came from.

    Examples:
        >>> import polars as pl, soric
        >>> found = soric.tables.find_pvalues(pl.DataFrame({"id": [1, 2], "LOG10P": [3.0, 0.2]}))
        >>> found.scale, found.values
        ('neglog10', array([3. , 0.2]))
    """
    table = as_table(table)
    check_choice(scale, "scale", (None, *SCALE_WORDS))
    read = read_cells(table, column, scale)
    reading = Reading(**Reading.suggested(table, read, column, test, all_rows), exact=exact)
    while True:
        values, in_family, tally = reading.apply(table, read)
        if (revised := reading.revised(tally)) is reading:
            break
        reading = revised
    rows = None if in_family is None else np.flatnonzero(in_family)
    held = np.require(values, requirements="W") if rows is None else values[rows]
    notes = reading.notes(tally)
    return PValues(held, read.scale, read.column, read.file_scale, rows, len(table), notes)


def adjusted_columns(
    pvalues: PValues, adjusted: NDArray[np.floating[Any]] | None, rejected: NDArray[np.bool_]
) -> dict[str, Any]:
    """Turn a result into the columns to add to its table.

    Args:
        pvalues: What `find_pvalues` returned.
        adjusted: The adjusted values on `pvalues.scale`, or None if the method has none.
        rejected: The decisions.

    Returns:
        `p_adjusted` (`neglog10_p_adjusted` for a file on that scale) and `rejected`, with an entry
        for every row. If a value is too small for a float, `p_adjusted` is text such as `3e-400`
        and `neglog10_p_adjusted` stands beside it.

    Examples:
        >>> import soric
        >>> p = soric.tables.find_pvalues(soric.datasets.path("golub"))
        >>> found = soric.adjust(p.values, scale=p.scale)
        >>> list(soric.tables.adjusted_columns(p, found.adjusted, found.rejected))
        ['p_adjusted', 'rejected']
    """
    spread = None if adjusted is None else pvalues.spread(adjusted)
    return verdict_columns(spread, pvalues.spread(rejected), pvalues.scale, pvalues.file_scale)


def verdict_columns(
    adjusted: Array | None,
    rejected: Bools,
    scale: Scale,
    file_scale: FileScale,
    any_tiny: bool = False,
) -> dict[str, Any]:
    """`adjusted_columns` for one block. `any_tiny` says that others hold a value below floats."""
    columns: dict[str, Any] = {}
    if adjusted is not None and scale == "p":
        columns["p_adjusted"] = adjusted
    elif adjusted is not None and file_scale == "neglog10":
        columns["neglog10_p_adjusted"] = adjusted + 0.0
    elif adjusted is not None:
        logs = adjusted.astype(np.float64)
        neglog10 = 0.0 - logs / math.log(10) if scale == "log" else logs + 0.0
        tiny = np.isfinite(neglog10) & (neglog10 > -math.log10(cells.SMALLEST_NORMAL))
        any_tiny = any_tiny or bool(tiny.any())
        text = pl.DataFrame({"p": neglog10}).select(cells.pvalue_text(pl.col("p"))).to_series()
        columns["p_adjusted"] = text if any_tiny else text.cast(pl.Float64)
        if any_tiny or file_scale == "p":
            columns["neglog10_p_adjusted"] = neglog10
    return columns | {"rejected": rejected}


def read_weights(table: Table, column: str, is_tested: Bools) -> NDArray[np.float64]:
    """A column of weights. A row that is not tested needs none, and gets 1 if it has none."""
    weights = table.numbers(column)
    weights[np.isnan(weights) & ~is_tested] = 1.0
    unfit = is_tested & ~((weights >= 0) & (weights < np.inf))
    table.refuse(column, unfit, WEIGHT_RULE)
    return weights


def check_present(table: Table, column: str, gaps: Bools, asker: str) -> None:
    """Refuse the first of the `gaps` in a column, by its line."""
    if gaps.any():
        place = table.where(int(gaps.argmax()))
        raise InputError(
            "missing", f"{place}: {quoted(column)} is missing, which {asker} does not allow."
        )
