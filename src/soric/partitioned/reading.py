"""How every block of every file is turned into the values that a rule ranks."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from soric.core.arrays import Bools, Floats
from soric.core.checks import TOLERANCE, check_choice
from soric.core.family import Missing
from soric.core.reporting import UNROUNDED, may_be_cut
from soric.core.rounding import Grid, Rounding
from soric.core.scales import divide, from_log, to_log
from soric.core.statements import InputError, option
from soric.partitioned.runners import stop_if_asked
from soric.tables import pvalues
from soric.tables.blocks import Block, read_blocks
from soric.tables.columns import FileScale, listed, name_key, quoted
from soric.tables.evidence import SCALE_WORDS, CellValues, read_cells
from soric.tables.pieces import Piece, Sieve
from soric.tables.producers import ROLES
from soric.tables.table import Table

_SAMPLE_ROWS = 10_000


class Scored(NamedTuple):
    """A block's evidence, with one entry per row.

    Attributes:
        evidence: P (or 1 / e) or its natural log; NaN where missing or set aside.
        values: What is ranked: the evidence, divided by any weights.
        in_family: The rows that are not set aside, or None for all.
        weights: The weights as in the file; 0 for rows that do not count.
    """

    block: Block
    evidence: Floats
    values: Floats
    in_family: Bools | None
    weights: Floats | None
    tally: pvalues.Tally


@dataclass(frozen=True, kw_only=True)
class Reading(pvalues.Reading):
    """The reading of a table, with what the passes add to it.

    Attributes:
        is_ordinary: Whether the first rows already show a list that is neither cut nor rounded.
        mean_weight: The stated mean weight of all m tests, shown or not.
        weight_scale: What weights are divided and then multiplied by; None until it is known.
    """

    schema: dict[str, pl.DataType]
    from_text: bool
    evalues: bool
    missing: Missing
    is_ordinary: bool = False
    rounding: Rounding | None = None
    weights: str | None = None
    mean_weight: float | None = None
    weight_scale: tuple[float, float] | None = None
    groups: str | None = None

    @property
    def log(self) -> bool:
        """Whether the values are natural logarithms."""
        return self.scale != "p"

    @property
    def tolerance(self) -> float:
        """The relative error of the evidence's type."""
        single = self.schema.get(self.column) == pl.Float32
        return float(np.finfo(np.float32).eps) if single else TOLERANCE

    def scan(self, piece: Piece, *, all_columns: bool = False) -> Iterator[Scored]:
        """The piece's blocks with their evidence."""
        needed = [self.column, self.test_column, self.weights, self.groups]
        whole = all_columns or self.column not in self.schema
        columns = None if whole else list(filter(None, needed))
        for block in read_blocks(piece, columns, list(self.schema)):
            stop_if_asked()
            self._check_columns(block)
            try:
                scored = self._score(block)
            except InputError as error:
                hint = " The file ends with no line break, so it may be cut short."
                raise InputError(
                    error.key, f"{error}{hint if block.ending == 'open' else ''}"
                ) from None
            yield scored

    def sieved(self, piece: Piece, ceiling: float, *, keep_odd: bool = False) -> Piece:
        """The piece, less most rows above ``ceiling``, if Polars can drop them as it reads.

        With ``keep_odd``, missing and impossible values stay too.
        """
        is_float = self.schema.get(self.column) in (pl.Float32, pl.Float64)
        if piece.kind != "parquet" or not is_float or self.weights is not None or self.evalues:
            return piece
        bound = float(np.clip(self.shown(np.array(ceiling)), -1e30, 1e30))
        bound = -bound if self.file_scale == "log10" else bound
        margin = 1e-6 * abs(bound) + 1e-37  # More than single precision can round.
        if self.file_scale == "neglog10":
            small, large = (bound - margin, np.inf), (0.0, bound - margin)
        else:
            small, large = (-np.inf, bound + margin), (bound + margin, 0.0 if self.log else 1.0)
        sieve = Sieve(self.column, *(large if keep_odd else small), inside=not keep_odd)
        return replace(piece, sieve=sieve)

    def _check_columns(self, block: Block) -> None:
        ours, theirs = self.schema, block.schema
        if block.table.from_text != self.from_text:
            problem = "one is text and the other is not"
        elif absent := [name for name in ours if name not in theirs]:
            problem = f"it lacks {listed(absent)}"
        elif extra := [name for name in theirs if name not in ours]:
            problem = f"it also has {listed(extra)}"
        elif name := next((name for name in ours if ours[name] != theirs[name]), None):
            problem = f"its column {quoted(name)} is {theirs[name]}, not {ours[name]}"
        else:
            return
        raise InputError(
            "schema",
            f"{block.table.name} differs from {self.first}: {problem}. The files of one family "
            "need the same columns.",
        )

    def _score(self, block: Block) -> Scored:
        table = block.table
        if self.evalues:
            read = _reciprocals(table, self.column, self.file_scale)
        else:
            column = self.column if self.column in self.schema else self.asked
            read = read_cells(table, column, self.file_scale)
        shown, in_family, tally = self.apply(table, read)
        if self.evalues:
            tally.n_zeros = 0
        elif self.rounding:
            shown = self.rounding.applied(shown, self.scale)
        elif not (self.is_ordinary or self.exact):
            tally.grid = Grid.of(shown, self.scale, self.tolerance)
        evidence = shown.astype(np.float64, copy=False)
        evidence = to_log(evidence, self.scale) if self.log else evidence
        if self.missing == "raise":
            gaps = np.isnan(evidence) if in_family is None else np.isnan(evidence) & in_family
            pvalues.check_present(table, self.column, gaps, option("missing", "raise"))
        weights, values = None, evidence
        if self.weights is not None:
            weights = pvalues.read_weights(table, self.weights, ~np.isnan(evidence))
            weights[~self.counted(evidence, in_family)] = 0.0
            table.refuse(self.weights, (weights < 0) | np.isinf(weights), pvalues.WEIGHT_RULE)
            largest, factor = self.weight_scale or (1.0, 1.0)
            values = divide(evidence, weights / largest * factor, log=self.log)
        return Scored(block, evidence, values, in_family, weights, tally)

    def counted(self, evidence: Floats, in_family: Bools | None) -> Bools:
        """Which rows count towards the size of the family."""
        if self.missing != "count":
            return ~np.isnan(evidence)
        return np.ones(len(evidence), dtype=bool) if in_family is None else in_family

    def shown(self, values: Floats) -> Floats:
        """Working values on the scale of the results."""
        return from_log(values, self.scale) if self.log else values


def _reciprocals(table: Table, column: str, scale: FileScale) -> CellValues:
    """E-values as 1 / e, or its logarithm, which a step rule treats as it does p."""
    e = table.numbers(column)
    if scale == "log":
        return CellValues(column, 0.0 - e, "log", scale, ())
    remedy = f"For logs, give {option('scale', 'log')}."
    table.refuse(column, e < 0, f"but e-values are at least 0. {remedy}")
    with np.errstate(divide="ignore", over="ignore"):
        return CellValues(column, 1 / np.abs(e), "p", scale, ())


def first_rows(pieces: list[Piece]) -> Table:
    """The start of the first file that has any rows, from which the choices are made."""
    found = None
    for piece in pieces:
        step = _SAMPLE_ROWS if piece.kind == "parquet" else 100 * _SAMPLE_ROWS
        blocks: Any = read_blocks(replace(piece, step=step))
        with contextlib.closing(blocks):
            table: Table = next(blocks).table
        if len(table):
            return table
        found = table if found is None else found
    return cast(Table, found)


def choose_reading(
    sample: Table,
    *,
    evalues: bool,
    column: str | None,
    scale: str | None,
    missing: Missing,
    test: str | None,
    all_rows: bool,
    exact: bool,
    weights: str | None,
    groups: str | None,
) -> Reading:
    """The reading that the first rows suggest. The survey confirms or corrects it."""
    check_choice(missing, "missing", ("omit", "count", "raise"))
    if evalues:
        name = sample.choose(column, ROLES["e"] + ROLES["log_e"], option=option("column"))
        stated = scale or ("log" if name_key(name).startswith(("log", "ln")) else "e")
        in_logs = check_choice(stated, "scale", ("e", "log")) == "log"
        read = _reciprocals(sample, name, "log" if in_logs else "p")
    else:
        check_choice(scale, "scale", (None, *SCALE_WORDS))
        read = read_cells(sample, column, cast(FileScale | None, scale))
    reading = Reading(
        **Reading.suggested(sample, read, column, test, all_rows),
        schema=sample.schema,
        from_text=sample.from_text,
        evalues=evalues,
        missing=missing,
        exact=exact,
        weights=None if weights is None else sample.column(weights),
        groups=None if groups is None else sample.column(groups),
    )
    values, _, tally = reading.apply(sample, read)
    is_whole = not may_be_cut(to_log(values.astype(np.float64), read.scale), log=True)
    on_grid = not reading.evalues and Grid.of(values, read.scale, reading.tolerance).steps > 0
    unrounded = tally.decimals == UNROUNDED and not on_grid
    return replace(reading, is_ordinary=is_whole and (unrounded or exact))
