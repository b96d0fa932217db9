"""Cutting a file of any size into pieces that can each be read alone."""

import os
import re
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import polars as pl

from soric.tables.clutter import used_columns
from soric.tables.dialect import UNSTATED, Dialect
from soric.tables.reading import check_not_forked, kind_of
from soric.tables.source import HEAD_BYTES, opened
from soric.tables.stamped import Source, guarded, parquet_scan
from soric.tables.stores import is_remote
from soric.tables.text import TextForm, can_be_cut

LARGE_TEXT_BYTES = 2 * 10**9
LARGE_PARQUET_CELLS = 10**8
_USUAL_PACKING = 4
BLOCKS_PER_PIECE = 4
_BYTES_PER_ROW = 16  # Text takes several times its size once it is split into cells.
_CELLS_PER_ROW = 8
_SAMPLE_BYTES = 2**18


def is_pattern(path: str) -> bool:
    """Whether `path` has wildcards, and is not the very name of a file."""
    return not os.path.lexists(path) and re.search(r"[*?[]", path) is not None


def is_large(path: str) -> bool:
    """Whether a file would take gigabytes of memory if it were read whole."""
    if not is_remote(path) and not os.path.isfile(path):
        return False
    with opened(path) as content:
        if content.is_packed or kind_of(content.head(4096)) != "Parquet":
            return content.size * (_USUAL_PACKING if content.is_packed else 1) >= LARGE_TEXT_BYTES
    source = Source.of(path)
    with guarded(source):
        scan = parquet_scan(source)
        n_rows: int = scan.select(pl.len()).collect().item()
        return n_rows * len(scan.collect_schema()) >= LARGE_PARQUET_CELLS


class Sieve(NamedTuple):
    """Keeps the rows whose `column` lies in a closed range; or all others, missing ones too."""

    column: str
    low: float
    high: float
    inside: bool

    def expression(self) -> pl.Expr:
        """True for the rows to keep."""
        between = pl.col(self.column).is_between(self.low, self.high)
        return between if self.inside else ~between.fill_null(False)


@dataclass(frozen=True)
class Piece:
    """A stretch of one file that can be read by itself.

    Attributes:
        start: Its first row in Parquet. In text, the byte after which a row of results ends the
            piece before.
        stop: Where it ends; None for the end of the file.
        step: The rows or bytes in a block.
        kept: The columns of text that have a name, or content in the first lines.
        lines_before: The lines of text before `start`, if they have been counted.
        sieve: Which rows of Parquet to keep.
        known: For a piece in one block, the `ROW` and sieved column of some rows, among them all
            that the sieve keeps. That column then need not be read again.
    """

    source: Source
    kind: Literal["parquet", "text", "whole"]
    start: int = 0
    stop: int | None = None
    step: int = 0
    form: TextForm | None = None
    kept: tuple[int, ...] = ()
    dialect: Dialect = UNSTATED
    lines_before: int | None = 0
    sieve: Sieve | None = None
    known: pl.DataFrame | None = None

    def in_one_block(self) -> "Piece":
        """This piece, if it is Parquet, as a single block: quicker, where little of it is kept."""
        is_parquet = self.kind == "parquet"
        return replace(self, step=self.step * BLOCKS_PER_PIECE) if is_parquet else self


def split_file(source: Source, block_rows: int, dialect: Dialect) -> list[Piece]:
    """The pieces of a file, for blocks that take about as much memory as `block_rows` rows."""
    check_not_forked()
    with guarded(source), opened(source.path, source.name, bounded=False) as content:
        kind = kind_of(content.head(4096))
        if kind == "Parquet" and not content.is_packed:
            scan = parquet_scan(source)
            width = max(len(scan.collect_schema()), _CELLS_PER_ROW)
            step = max(1, block_rows * _CELLS_PER_ROW // width)
            n_rows, span = scan.select(pl.len()).collect().item(), step * BLOCKS_PER_PIECE
            return [
                Piece(source, "parquet", start, min(start + span, n_rows), step)
                for start in range(0, max(n_rows, 1), span)
            ]
        step, head = block_rows * _BYTES_PER_ROW, content.head()
        if kind != "text" or len(head) < min(step, HEAD_BYTES) or not can_be_cut(head):
            return [Piece(source, "whole", dialect=dialect)]
        form = TextForm.of(head, source.name, dialect)
        layout, sample = form.layout, next(form.chunks(content, _SAMPLE_BYTES), b"")
        kept = tuple(used_columns(form.block([sample], layout.skip_lines)))
    whole = Piece(source, "text", 0, None, step, form, kept)
    # Only a reader that starts at the top knows whether a line break lies inside quotes.
    if content.is_packed or layout.quoted:
        return [whole]
    top, span = len(head) - len(head.split(b"\n", layout.skip_lines)[-1]), step * BLOCKS_PER_PIECE
    cuts = list(range(top + span, content.size - step, span))  # The last piece has a whole block.
    return [
        replace(whole, start=start, stop=stop, lines_before=None if start else 0)
        for start, stop in zip([0, *cuts], [*cuts, None], strict=True)
    ]


def uncut(pieces: list[Piece]) -> list[Piece]:
    """The same files with each text in one piece, for quotes that its first lines did not show."""
    firsts = (piece for piece in pieces if piece.kind != "text" or not piece.start)
    return [replace(piece, stop=None) if piece.kind == "text" else piece for piece in firsts]
