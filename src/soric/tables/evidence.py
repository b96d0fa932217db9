"""One block's cells as p-values: the column, its scale, and what each cell means."""

import re
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from soric.core.arrays import Bools
from soric.core.scales import Scale
from soric.core.statements import InputError, option
from soric.tables import cells
from soric.tables.columns import (
    FileScale,
    is_adjusted_name,
    is_pvalue_name,
    listed,
    name_key,
    one_pvalue_column,
    pvalue_candidates,
    quoted,
    scale_of_name,
)
from soric.tables.producers import producer_of
from soric.tables.table import Table

_CELL = pl.col("cell")
_SPOILT_NUMBER = re.compile(r"\d[.,]\d|^[#.<=]|^\d+[^\d\s]|^(?i:n\.?s\.?)$")
_ROW_NAMES = re.compile(r"column_1|unnamed: 0", re.IGNORECASE)
_ITS_BOUND = "its bound"
SCALE_WORDS = {"p": "p", "log": "ln p", "log10": "log10 p", "neglog10": "-log10 p"}


class Bounds(NamedTuple):
    """How many cells are written as a bound that is read as `reading`, and the first of them."""

    reading: str
    n_cells: int
    example: str


class CellValues(NamedTuple):
    """A column's cells as p-values; see `PValues`. `values` may be read-only.

    `below` has the rows written as upper bounds, if there are any.
    """

    column: str
    values: NDArray[np.floating[Any]]
    scale: Scale
    file_scale: FileScale
    bounds: tuple[Bounds, ...]
    below: Bools | None = None


def candidate_columns(table: Table) -> list[str]:
    """The columns that could hold the raw p-values, after the producer's rule if there is one."""
    by_key, producer = {name_key(n): n for n in table.columns}, producer_of(table.columns)
    ruled = [by_key[key] for key in map(name_key, producer.p or producer.either) if key in by_key]
    if ruled:
        return ruled[:1] if producer.p else ruled
    found = pvalue_candidates(table.columns)
    return [name for name in found if len(found) == 1 or _could_be_pvalues(table, name)] or found


def _could_be_pvalues(table: Table, name: str) -> bool:
    """Whether the first cells fit. Under a usual name, a few numbers are enough."""
    column = table.head[name]
    if column.dtype == pl.String:
        column = column.to_frame("cell").select(cells.pvalue(_CELL)).to_series()
    if not column.dtype.is_numeric() or not column.count():
        # A long run of missing values says nothing about the rest.
        return len(table) > len(column) and table.head[name].n_unique() == 1
    fitting = is_pvalue_name(name) or scale_of_name(name) != "p"
    return fitting or 2 * column.is_between(0, 1).sum() > column.count()


def read_cells(table: Table, column: str | None, scale: FileScale | None) -> CellValues:
    """Read and check the column that the user named, or else that its name points to."""
    series = _vcf_field(table, column)
    if series is not None:
        name = series.name
    else:
        name = _choose(table) if column is None else table.column(column)
    producer = producer_of(table.columns)
    ruled = producer.scale if name_key(name) in map(name_key, producer.p) else None
    stated = scale or ruled or scale_of_name(name)
    unusual = pl.Series(dtype=pl.String)
    plain = table.plain_numbers(name) if series is None else None
    values = None if plain is None else plain[:, 0]
    # How a 0 was typed matters, so that needs the text.
    if values is None or (stated == "p" and (values < cells.SMALLEST_NORMAL).any()):
        series = table.series(name) if series is None else series
        if series.dtype.is_float():
            values = series.to_numpy()  # Its type stays: it decides ties with a threshold.
        else:
            values, unusual = table.parse(series, cells.pvalue(_CELL) if stated == "p" else None)
    file_scale = _settle_scale(table, name, stated, values)
    if (fault := _out_of_range(values, file_scale)) is not None:
        raise table.cell_error(table.series(name) if series is None else series, *fault)
    _check_totals(table, name, file_scale)
    if file_scale == "log10":
        return CellValues(name, -values, "neglog10", file_scale, ())
    if file_scale != "p" or series is None or series.dtype != pl.String:
        return CellValues(name, values, file_scale, file_scale, ())
    bounds, rows = _bounds(unusual), np.flatnonzero(values == 0)
    typed = series.gather(rows).to_frame("cell").select(cells.typed_bound(_CELL)).to_numpy()[:, 0]
    if len(rounded := rows[typed > 0]):
        values[rows] = typed
        example = series[int(rounded[0])].strip()
        bounds += (Bounds("the most that rounds to it", len(rounded), example),)
    if (exact := _below_float_range(table, series, values)) is not None:
        return CellValues(name, exact, "neglog10", "p", bounds)
    below = None
    if any(each.reading == _ITS_BOUND for each in bounds):
        is_bound = cells.matches(_CELL, cells.UPPER_BOUND).fill_null(False)
        below = series.to_frame("cell").select(is_bound).to_series().to_numpy()
    return CellValues(name, values, "p", "p", bounds, below)


def _check_totals(table: Table, name: str, scale: FileScale) -> None:
    """Refuse to leave out a row of totals that has a p-value in the column now chosen."""
    if table.totals is not None and name in table.totals.columns:
        values = table.totals.numbers(name)
        if not np.isnan(values).all() and _out_of_range(values, scale) is None:
            problem = "so this row could be a test or a total. Delete it, or give it another label."
            raise table.totals.cell_error(table.totals.series(name), 0, problem)


def _choose(table: Table) -> str:
    names = table.columns
    found = candidate_columns(table)
    if table.has_header and len(found) == 1 and not len(table) and _SPOILT_NUMBER.search(found[0]):
        raise InputError("column", f"{table.name} is not a table: it has one line, and no header.")
    if not found:
        if table.has_header:
            rest = names[1:] if len(names) == 2 and _ROW_NAMES.fullmatch(names[0]) else names
        else:
            rest = names if len(names) == 1 else _columns_with_numbers(table)
        if len(rest) == 1 and not is_adjusted_name(rest[0]):
            if _SPOILT_NUMBER.search(rest[0]):
                raise InputError(
                    "column",
                    f"{table.name} starts with {quoted(rest[0])}, which is not a number. "
                    f"Correct it, or give {option('column', '1')} if it is the column's name.",
                )
            if rest[0] in table.numeric_columns() or not len(table) or not table.has_header:
                return rest[0]
    return one_pvalue_column(found, names, table.name)


def _columns_with_numbers(table: Table) -> list[str]:
    """The numeric columns, and those whose numbers something has spoilt, such as `(0.1`."""
    numeric = table.numeric_columns()
    spoilt = r"^\W*\d*\.\d+\W*$"
    head = table.head.head(100)
    return [c.name for c in head if c.name in numeric or c.str.contains(spoilt).any()]


def _vcf_field(table: Table, column: str | None) -> pl.Series | None:
    """GWAS-VCF's `LP`, which `FORMAT` locates within a study's colon-separated column."""
    names = table.columns
    if names[0].upper() != "#CHROM" or len(names) < 10 or names[8].upper() != "FORMAT":
        return None
    studies = [name for name in names[9:] if not re.match("(neglog10_)?p_adjusted|rejected", name)]
    if column is not None and column.upper() != "LP":
        studies = [name for name in studies if name == table.column(column)]
    if not studies:
        return None
    if len(studies) > 1:
        raise InputError(
            "column",
            f"{table.name} holds several studies: {listed(studies)}. "
            f"Choose one with {option('column')}.",
        )
    before = pl.col(names[8]).str.extract(r"^((?:[^:]*:)*?)LP(?::|$)")
    position = before.str.count_matches(":", literal=True)
    if len(table) and not table.frame.select(position.is_not_null().any()).item():
        raise InputError(
            "column", f"{table.name} is a VCF without p-values: no FORMAT has the key LP."
        )
    field = pl.col(studies[0]).str.split(":").list.get(position, null_on_oob=True)
    return table.frame.select(LP=field).to_series()


def _settle_scale(table: Table, name: str, stated: str, values: NDArray[np.float64]) -> FileScale:
    for known in ("p", "log", "log10", "neglog10"):
        if stated == known:
            return known
    if stated == "transformed":
        raise InputError(
            "scale",
            f"{table.name}: the name of column {quoted(name)} suggests something other than "
            "p-values, such as 1 - p or a signed value. Convert it to p-values or, if it has them "
            f"already, give {option('scale', 'p')} or {option('scale', 'neglog10')}.",
        )
    negative = np.count_nonzero(values < 0) > np.count_nonzero(values > 0)
    if stated == "either log10":
        return "log10" if negative else "neglog10"
    choices = f"{option('scale', 'neglog10')}, or {option('scale', 'p')} for plain p-values"
    if negative:
        choices = f"{option('scale', 'log')} (natural) or {option('scale', 'log10')}"
    raise InputError(
        "scale",
        f"{table.name}: the name of column {quoted(name)} does not say which logarithm it "
        f"holds. If it is that of p, give {choices}.",
    )


def _out_of_range(values: NDArray[np.float64], scale: FileScale) -> tuple[int, str] | None:
    """The first row that cannot be on this scale, and why."""
    least, most = {"p": (0, 1), "neglog10": (0, np.inf)}.get(scale, (-np.inf, 0))
    if np.fmin.reduce(values, initial=0) >= least and np.fmax.reduce(values, initial=0) <= most:
        return None
    row = int(((values < least) | (values > most)).argmax())
    if scale != "p":
        sign = "negative" if scale == "neglog10" else "positive"
        return row, f"but {SCALE_WORDS[scale]} is never {sign}. Check {option('scale')}."
    guess = "neglog10" if values[row] > 1 else "log"
    remedy = f"If the column is {SCALE_WORDS[guess]}, give {option('scale', guess)}."
    return row, f"but p-values lie in [0, 1]. {remedy}"


def _bounds(unusual: pl.Series) -> tuple[Bounds, ...]:
    if unusual.is_empty():
        return ()
    kinds = ((cells.UPPER_BOUND, _ITS_BOUND), (cells.LOWER_BOUND, "1"))
    return tuple(
        Bounds(reading, len(found), found[0].strip())
        for bound, reading in kinds
        if len(found := unusual.to_frame().filter(cells.matches(_CELL, bound)).to_series())
    )


def _below_float_range(
    table: Table, series: pl.Series, values: NDArray[np.float64]
) -> NDArray[np.float64] | None:
    """All values as -log10 p if any is too small for a float, and otherwise None."""
    rows = np.flatnonzero(values < cells.SMALLEST_NORMAL)
    if not rows.size:
        return None
    tiny = series.gather(rows).alias("cell").to_frame()
    exact = tiny.lazy().select(cells.neglog10_pvalue(_CELL)).collect().to_series().to_numpy()
    if (negative := np.isnan(exact)).any():
        raise table.cell_error(series, rows[negative.argmax()], "but p-values lie in [0, 1].")
    if not np.isfinite(exact).any():
        return None
    with np.errstate(divide="ignore"):
        neglog10 = 0.0 - np.log10(values)
    neglog10[rows] = exact
    return neglog10
