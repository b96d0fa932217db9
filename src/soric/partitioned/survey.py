"""The first pass: a small summary of each piece, and what follows from their sum."""

import math
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from soric.core import reporting
from soric.core.checks import check_count
from soric.core.family import LARGEST_FAMILY, weight_factors
from soric.core.scales import reachable
from soric.core.statements import InputError, Note
from soric.partitioned.bins import Bins
from soric.partitioned.reading import Reading, Scored
from soric.partitioned.runners import Runner
from soric.partitioned.scratch import Store, StoredArray, load_array
from soric.tables.blocks import with_true_lines
from soric.tables.cells import is_missing
from soric.tables.columns import quoted
from soric.tables.pieces import Piece
from soric.tables.pvalues import Tally
from soric.tables.source import check_one_encoding
from soric.tables.stamped import ROW

_FEW = 0.25  # Up to this p-value, a whole piece usually leaves no more rows than a block has.
_SHORTLIST_SHARE = 64  # A piece's shortlist is at most this fraction of a block.


class Shortlist(NamedTuple):
    """The position and cell of each of a piece's rows that has a value under ``below``."""

    rows: StoredArray
    cells: StoredArray
    below: float

    def load(self, column: str) -> pl.DataFrame:
        """The rows as `Piece.known` takes them."""
        return pl.DataFrame({ROW: load_array(self.rows), column: load_array(self.cells)})


@dataclass
class Census:
    """What some rows hold.

    Attributes:
        end: The upper end of the evidence; None if it is too high for a list that was cut.
        bins: The values up to the survey's ceiling.
        groups: Each group's label, size, values present, and values up to the ceiling.
        cut_short: Files of text whose last row has no line break after it.
        any_closed: Whether some file of text does end with a line break.
        in_utf8: As in `Table`, for every file.
    """

    tally: Tally = field(default_factory=Tally)
    end: reporting.UpperEnd | None = field(default_factory=reporting.UpperEnd)
    bins: Bins = field(default_factory=Bins)
    weight_total: Fraction = Fraction(0)  # Exact, so it cannot overflow or depend on the order.
    weight_largest: float = 0.0
    groups: pl.DataFrame | None = None
    cut_short: list[str] = field(default_factory=list)
    any_closed: bool = False
    in_utf8: set[tuple[str, bool]] = field(default_factory=set)

    def add(self, other: "Census", test: str | None) -> None:
        """Count the ``other`` rows too. ``test`` is the label that the user asked for."""
        self.tally.add(other.tally, test)
        self.end = self.end and other.end and self.end + other.end
        self.bins += other.bins
        self.weight_total += other.weight_total
        self.weight_largest = max(self.weight_largest, other.weight_largest)
        if self.groups is not None and other.groups is not None:
            self.groups = pl.concat([self.groups, other.groups]).group_by("label").sum()
        elif other.groups is not None:
            self.groups = other.groups
        self.cut_short += other.cut_short
        self.any_closed |= other.any_closed
        self.in_utf8 |= other.in_utf8


@dataclass(frozen=True)
class Survey:
    """The whole family.

    Attributes:
        reading: The reading, as the data confirmed it.
        ceiling: The largest value counted in the bins, on the working scale.
        m: The size of the family.
        lowest_bins: Each piece's first bin, which tells whether it needs another look.
        n_small: Each piece's number of values up to the ceiling.
        shortlists: Each piece's smallest values, where they were kept.
    """

    reading: Reading
    census: Census
    ceiling: float
    m: int
    lowest_bins: list[float]
    n_small: list[int]
    shortlists: list[Shortlist | None]
    notes: tuple[Note, ...]

    @property
    def lacks_weights(self) -> bool:
        """Whether ``m`` counts tests whose weights are not in the files."""
        return self.reading.weights is not None and self.m > _n_counted(self.reading, self.census)


def _n_counted(reading: Reading, census: Census) -> int:
    return census.tally.n_rows - (0 if reading.missing == "count" else census.tally.n_missing)


def _count_block(reading: Reading, ceiling: float, scored: Scored) -> Census:
    table, evidence = scored.block.table, scored.evidence
    small = scored.values <= ceiling
    census = Census(scored.tally, None, Bins.of(scored.values.compress(small)))
    unsure = not (reading.is_ordinary or reading.evalues)
    if unsure and reporting.may_be_cut(evidence, log=reading.log):
        census.end = reporting.UpperEnd.of(evidence, log=reading.log)
    if scored.weights is not None and (largest := float(scored.weights.max(initial=0))):
        census.weight_largest = largest
        census.weight_total = Fraction((scored.weights / largest).sum()) * Fraction(largest)
    if reading.groups is not None:
        counted = reading.counted(evidence, scored.in_family)
        flags = {"size": counted, "present": ~np.isnan(evidence), "small": small}
        rows = pl.DataFrame({"label": table.series(reading.groups), **flags})
        sums = rows.filter("size").group_by("label").agg(pl.all().sum().cast(pl.Int64))
        sums = sums.with_columns(table.stripped(sums["label"]))
        if sums.select(is_missing(pl.col("label")).any()).item():
            gaps = table.gaps(reading.groups) & counted
            table.refuse(reading.groups, gaps, "but every test needs a group.")
        census.groups = sums.group_by("label").sum()
    census.cut_short = [table.name] if scored.block.ending == "open" else []
    census.any_closed = scored.block.ending == "closed"
    census.in_utf8 |= table.in_utf8
    return census


def _count_piece(
    reading: Reading, ceiling: float, store: Store | None, piece: Piece
) -> tuple[Census, Shortlist | None]:
    """Where only their number matters, the large p-values never leave Polars."""
    plain = reading.is_ordinary and reading.groups is None and reading.test_column is None
    sieved = reading.sieved(piece, ceiling, keep_odd=True)
    if not plain or sieved.sieve is None:
        return _count_rows(reading, ceiling, piece), None
    shortlist = None
    if ceiling < (math.log(_FEW) if reading.log else _FEW):
        (scored,) = reading.scan(sieved.in_one_block())
        census = _count_block(reading, ceiling, scored)
        if store is not None:
            shortlist = _shortlist(scored, census.bins, piece.step // _SHORTLIST_SHARE, store)
    else:
        census = _count_rows(reading, ceiling, sieved)
    census.tally.n_rows, census.tally.decimals = (
        (piece.stop or 0) - piece.start,
        reporting.UNROUNDED,
    )
    return census, shortlist


def _shortlist(scored: Scored, bins: Bins, most: int, store: Store) -> Shortlist | None:
    """The rows of the first bins. Discoveries are usually few, and then all lie among them."""
    n_bins = int(np.cumsum(bins.counts).searchsorted(most, "right"))
    if not n_bins:
        return None
    below = float(bins.floors[n_bins]) if n_bins < len(bins.counts) else math.inf
    rows, table = np.flatnonzero(scored.values < below), scored.block.table
    positions, cells = np.asarray(table.lines)[rows] - 1, table.frame.to_series().to_numpy()[rows]
    return Shortlist(store.keep_array(positions), store.keep_array(cells), below)


def _count_rows(reading: Reading, ceiling: float, piece: Piece) -> Census:
    census = Census()
    for scored in reading.scan(piece):
        census.add(_count_block(reading, ceiling, scored), reading.asked_test)
        if census.tally.below_floats:
            break
    return census


def survey(
    runner: Runner,
    pieces: list[Piece],
    reading: Reading,
    level: float,
    m: int | None,
    store: Store | None,
) -> Survey:
    """Count the family, with bins up to the p-value ``level`` and shortlists in ``store``.

    The pass is repeated if it shows that the first rows misled: a p-value below the range of
    floats, another TEST to set aside, values that were rounded, or weights whose mean was
    yet unknown.
    """
    while True:
        ceiling = reachable(level, reading.tolerance, log=reading.log)
        census, lowest_bins, n_small, shortlists = Census(), [], [], []
        work = partial(with_true_lines, partial(_count_piece, reading, ceiling, store))
        for part, shortlist in runner.map(work, pieces, "Counting"):
            census.add(part, reading.asked_test)
            lowest_bins.append(min(part.bins.numbers[:1].tolist(), default=math.inf))
            shortlists.append(shortlist)
            n_small.append(int(part.bins.counts.sum()))
            if census.tally.below_floats:
                runner.cancel()
                break
        check_one_encoding(census.in_utf8)
        if (revised := reading.revised(census.tally)) is not reading:
            reading = revised
            continue
        n_counted = _n_counted(reading, census)
        size = n_counted if m is None else _declared(m, n_counted)
        if rounding := census.tally.grid.rounding(size):
            reading = replace(reading, rounding=rounding)
            continue
        if reading.weights is not None and reading.weight_scale is None:
            reading = replace(reading, weight_scale=_weight_scale(reading, census, n_counted, size))
            continue
        notes = _notes(reading, census, size, declared=m is not None)
        return Survey(reading, census, ceiling, size, lowest_bins, n_small, shortlists, notes)


def _declared(m: int, n_counted: int) -> int:
    if check_count(m, "m", least=0, most=LARGEST_FAMILY) < n_counted:
        raise InputError(
            "m",
            f"m is {m:,}, but the files already hold {n_counted:,} tests; m is the number of "
            "tests made in all.",
        )
    return int(m)


def _weight_scale(reading: Reading, census: Census, n_counted: int, m: int) -> tuple[float, float]:
    """A divisor and a factor that give the weights mean 1."""
    if n_counted and not census.weight_largest:
        raise InputError(
            "weights",
            f"The weights in column {quoted(reading.weights)} are all zero; at least one must be "
            "positive.",
        )
    largest = census.weight_largest or 1.0
    total = float(census.weight_total / Fraction(largest))
    sums = (np.array([total]), np.array([m]), np.array([m > n_counted]))
    return largest, weight_factors(*sums, largest, reading.mean_weight, reading.tolerance).item()


def _notes(reading: Reading, census: Census, size: int, *, declared: bool) -> tuple[Note, ...]:
    tally = census.tally
    notes = [*reading.notes(tally), *([reading.rounding.note] if reading.rounding else [])]
    if census.cut_short:
        first, *others = census.cut_short
        also = f" So {'do' if others[1:] else 'does'} {', '.join(others[:25])}." if others else ""
        if census.any_closed:
            raise InputError(
                "damaged",
                f"{first} ends with no line break, unlike other files, so it may be cut short."
                f"{also} If it is whole, press Enter after its last row in an editor, and save it.",
            )
        note = f"{first} ends with no line break.{also} Check that no rows were cut off."
        notes.append(Note("open_ending", note))
    counts_gaps = reading.missing == "count" and tally.n_missing > 0
    if tally.n_missing:
        in_m = size > tally.n_rows - tally.n_missing
        notes.append(reporting.missing_note(tally.n_missing, in_m=in_m))
    if census.end is not None and not declared and not counts_gaps:
        notes += reporting.check_whole(census.end, tally.n_rows - tally.n_missing)
    return tuple(notes)
