"""Reading a piece of a file a block at a time, by the same rules as `read_table`."""

import contextlib
import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np
import polars as pl

from soric.core.statements import InputError
from soric.tables.clutter import used_columns, with_columns_at
from soric.tables.columns import spelled_like, unique_names
from soric.tables.pieces import BLOCKS_PER_PIECE, Piece
from soric.tables.reading import read_content
from soric.tables.source import Content, opened
from soric.tables.stamped import ROW, guarded, parquet_scan
from soric.tables.table import Table
from soric.tables.text import CHUNK_BYTES, MAX_CELL_LINES

_Outcome = TypeVar("_Outcome")

_ROW_GROUP = 2**17  # The rows in a small row group of Parquet.


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive rows of a file.

    Attributes:
        table: The rows, perhaps with only the columns asked for.
        schema: All the file's columns and their types.
        ending: For the last rows of a text, "closed" if a line break follows them, and "open"
            if none does. None for a compressed file, whose format shows it to be whole.
    """

    table: Table
    schema: dict[str, pl.DataType]
    ending: Literal["closed", "open"] | None = None


def read_blocks(
    piece: Piece, columns: Sequence[str] | None = None, like: Sequence[str] = ()
) -> Iterator[Block]:
    """The piece's rows in one block or more. Columns other than `columns` may be left out.

    If the file has the columns in `like`, they take their order and letter case from there.
    """
    with guarded(piece.source):
        if piece.kind == "parquet":
            yield from _parquet_blocks(piece, columns, like)
            return
        with opened(piece.source.path, piece.source.name, bounded=piece.kind == "whole") as content:
            if piece.kind == "text":
                yield from (_arranged(block, like) for block in _text_blocks(piece, content))
                return
            table = read_content(content, piece.dialect)
            if table.separator is not None and not content.is_packed:
                content.stream.seek(max(content.size - 4, 0))
            yield _arranged(_block(table, content, content.read(4)), like)


def _arranged(block: Block, like: Sequence[str]) -> Block:
    table = block.table
    names = spelled_like(table.columns, like)
    if table.columns == list(like) or set(names) != set(like):
        return block
    typed = dict(zip(names, table.header, strict=True))
    frame = table.frame.rename(dict(zip(table.columns, names, strict=True)))[:, list(like)]
    table = replace(table, cells=frame, header=tuple(typed[name] for name in like))
    return replace(block, table=table, schema=dict(frame.schema))


def _parquet_blocks(
    piece: Piece, columns: Sequence[str] | None, like: Sequence[str]
) -> Iterator[Block]:
    sieve = piece.sieve
    # A row group's stored range leaves out NaN, so it cannot show that the group has none.
    scan = parquet_scan(
        piece.source, statistics=sieve is None or sieve.inside, numbered=bool(sieve)
    )
    stored = scan.collect_schema()
    stored.pop(ROW, None)
    typed = dict(zip(spelled_like(unique_names(stored.names()), like), stored, strict=True))
    schema = {name: stored[typed[name]] for name in (like if typed.keys() == set(like) else typed)}
    names = [name for name in schema if columns is None or name in columns]
    header = tuple(typed[name] for name in names)
    scan = scan.rename({own: name for name, own in typed.items()})
    if sieve is not None and not schema.get(sieve.column, pl.Null()).is_float():
        sieve = None  # The caller will refuse this file for its schema.
    stop = piece.stop or 0
    for start in range(piece.start, max(stop, 1), piece.step):
        block = scan.slice(start, min(piece.step, stop - start))
        lines: pl.Series | range
        if sieve is None:
            frame = block.select(names).collect(engine="streaming")
            lines = range(start + 1, start + 1 + frame.height)
        else:
            frame = _sifted(block.select(ROW, *names), piece)
            frame, lines = frame.select(names), frame[ROW] + 1
        yield Block(Table(frame, header, piece.source.name, lines, from_text=False), schema)


def _sifted(block: pl.LazyFrame, piece: Piece) -> pl.DataFrame:
    """The rows of a block that the piece's sieve keeps, with their positions."""
    assert piece.sieve is not None
    column, keep = piece.sieve.column, piece.sieve.expression()
    known = None if piece.known is None else piece.known.filter(keep)
    rows = np.asarray([] if known is None else known[ROW], np.int64) - piece.start
    size = (piece.stop or 0) - piece.start
    # Where the rows lie in few row groups, the column's stored ranges let Polars skip the others.
    if known is None or 2 * len(np.unique(rows // _ROW_GROUP)) * _ROW_GROUP <= size:
        return block.filter(keep).collect(engine="streaming")
    others = block.drop(ROW, column)
    if not others.collect_schema():
        return known
    ends = np.flatnonzero(np.diff(rows * BLOCKS_PER_PIECE // piece.step)) + 1
    parts: list[pl.DataFrame] = []
    for own in np.split(rows, ends):  # An ordinary block at a time, which bounds the memory.
        stretch = others.slice(int(own[0]), int(own[-1] - own[0]) + 1)
        parts.append(stretch.collect(engine="streaming")[own - own[0]])
    return pl.concat(parts).hstack(known)


def _boundary(piece: Piece, content: Content, offset: int) -> int:
    """Where the first whole row of results after `offset` ends. Both neighbours find the same."""
    assert piece.form is not None
    if not offset:
        return 0
    offset = content.stream.seek(offset) + len(content.rest_of_line())
    for _ in range(MAX_CELL_LINES):
        offset += len(line := content.rest_of_line())
        if not line or piece.form.holds_results(line):
            break
    return offset


def _text_blocks(piece: Piece, content: Content) -> Iterator[Block]:
    assert piece.form is not None
    form, start = piece.form, _boundary(piece, content, piece.start)
    if piece.stop is not None:
        size = max(_boundary(piece, content, piece.stop) - start, 0)
        content.stream.seek(start)
        content = replace(content, stream=io.BytesIO(content.read(size)))
    lines_before = (piece.lines_before or 0) if start else form.layout.skip_lines
    n_chunks = -(-piece.step // CHUNK_BYTES)
    chunks = form.chunks(content, piece.step // n_chunks, top=not start)
    texts = list(itertools.islice(chunks, n_chunks))
    while True:
        following = list(itertools.islice(chunks, n_chunks))
        if piece.stop is None and 2 * sum(map(len, following)) < piece.step:
            texts, following = [*texts, *following, *chunks], []  # Footnotes need rows above.
        is_last = piece.stop is None and not following
        table = form.block(texts, lines_before, is_last=is_last)
        lines_before += len(table) if table.is_unparsed else sum(t.count(b"\n") for t in texts)
        if late := set(used_columns(table)) - set(piece.kept):
            raise InputError(
                "column",
                f"{form.name}: column {min(late) + 1} has no name and starts empty, but has "
                "content further down. Give it a name.",
            )
        end = texts[-1] if is_last and texts else b""
        yield _block(with_columns_at(table, piece.kept), content, end)
        if not (texts := following):
            return


def _block(table: Table, content: Content, end: bytes) -> Block:
    """The block, which is a file's last if its `end` is given."""
    if not end or table.separator is None or not len(table) or content.is_packed:
        return Block(table, table.schema)
    is_closed = end[-4:].rstrip(b"\0").endswith((b"\n", b"\r"))
    return Block(table, table.schema, "closed" if is_closed else "open")


def with_true_lines(work: Callable[[Piece], _Outcome], piece: Piece) -> _Outcome:
    """`work(piece)`. Only if it fails are the lines before the piece counted, for the message."""
    if piece.lines_before is not None:
        return work(piece)
    with contextlib.suppress(ValueError):
        return work(piece)
    with guarded(piece.source), opened(piece.source.path, piece.source.name) as content:
        start = _boundary(piece, content, piece.start)
        content.stream.seek(0)
        sizes = (min(2**24, start - done) for done in range(0, start, 2**24))
        lines_before = sum(content.read(size).count(b"\n") for size in sizes)
    return work(replace(piece, lines_before=lines_before))
