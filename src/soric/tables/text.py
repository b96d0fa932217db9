"""The one reader of delimited text: bytes, then chunks of whole lines, then blocks of rows.

A table in memory is one block of all its chunks.
"""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import polars as pl

from soric.tables import lines
from soric.tables.cells import looks_numeric
from soric.tables.clutter import without_clutter_rows, without_margin
from soric.tables.delimited import read_rows
from soric.tables.dialect import Dialect
from soric.tables.layout import ALIGNED, Layout, sniff_layout
from soric.tables.producers import PRODUCERS
from soric.tables.source import HEAD_BYTES, Content, as_utf8, check_one_encoding, not_text
from soric.tables.table import Table

CHUNK_BYTES = 2**21
MAX_CELL_LINES = 1000
# The first line, any comments, and then so many lines.
_TOP = rb"[^\n]*+\n(?:#[^\n]*\n|[ \t\r]*\n)*+(?:[^\n]*+\n){0,%d}+"
# Numbers as Python, JSON or R print them.
_BRACKETED_LIST = re.compile(rb"\s*(?:\[|c\()([-+.,\deE\sNAanul]*)(?:[\])]\s*)?")


def can_be_cut(head: bytes) -> bool:
    """Whether the text that starts so can be cut at its line feeds before it is decoded."""
    is_wide = b"\0" in head[:4096]
    is_list = _BRACKETED_LIST.fullmatch(head[:4096])
    return b"\n" in head and not (is_wide or is_list or _has_bare_returns(head))


def _has_bare_returns(text: bytes) -> bool:
    return b"\r" in text[: 2**16].replace(b"\r\n", b"")[:-1]


def _as_lines(text: bytes) -> bytes:
    """A whole text with line feeds. Of a bracketed list or a report, only the table is left."""
    text = re.sub(rb"\r\r?\n?", b"\n", text) if _has_bare_returns(text) else text
    if (listed := _BRACKETED_LIST.fullmatch(text)) and listed.end(1) < len(text):
        return b"\n".join(listed[1].replace(b",", b" ").split())
    for producer in PRODUCERS:
        if producer.table and (found := re.match(producer.table, text)):
            rows = re.sub(rb"(?m)^-{5,}\r?$", b"", found[1])
            return b"\n" * text.count(b"\n", 0, found.start(1)) + rows
    return text


def read_delimited(content: Content, head: bytes, dialect: Dialect) -> Table:
    """All rows of the text that starts with `head`."""
    if len(head) < HEAD_BYTES or not can_be_cut(head):
        data = head if len(head) < HEAD_BYTES else content.read()
        head = _as_lines(as_utf8(data, content.name, dialect.encoding))
        form = TextForm(content.name, "utf-8", _layout(head, content.name, dialect))
        content = Content(io.BytesIO(head), content.name)
    else:
        form = TextForm.of(head, content.name, dialect)
    return form.block(form.chunks(content, CHUNK_BYTES), form.layout.skip_lines)


def _layout(text: bytes, name: str, dialect: Dialect) -> Layout:
    start = text[: 2**16]
    if start.count(b"\0") > start.count(b"\n") or b"\0" in start.partition(b"\n")[0]:
        raise not_text(name, dialect.encoding)
    return sniff_layout(text, name, dialect)


@dataclass(frozen=True)
class TextForm:
    """How a file's bytes become rows, as its head shows. `encoding` is one that was stated."""

    name: str
    encoding: str | None
    layout: Layout

    @classmethod
    def of(cls, head: bytes, name: str, dialect: Dialect) -> "TextForm":
        """The form of the file that starts with `head`, which `can_be_cut`."""
        top = re.match(_TOP % min((dialect.skip_rows or 0) + MAX_CELL_LINES, len(head)), head)
        text = as_utf8(top[0] if top else b"", name, dialect.encoding)
        return cls(name, dialect.encoding, _layout(text, name, dialect))

    def chunks(self, content: Content, size: int, *, top: bool = True) -> Iterator[bytes]:
        """The rows, about `size` bytes at a time. `top` has the header to skip.

        A chunk ends outside quotes, unless one is stray; and with a row of results, so that a
        heading stays with the lines around it.
        """
        for _ in range(self.layout.skip_lines if top else 0):
            content.rest_of_line()
        while data := content.read(size):
            parts, quotes = [data], data.count(b'"') if b'"' in data else 0
            line = data[data.rfind(b"\n", 0, -1) + 1 :]
            while parts[-1] and len(parts) < MAX_CELL_LINES:
                if quotes % 2 == 0 and line.endswith(b"\n") and self.holds_results(line):
                    break
                parts.append(content.rest_of_line())
                quotes += parts[-1].count(b'"')
                line = parts[-1] if line.endswith(b"\n") else line + parts[-1]
            yield b"".join(parts)

    def holds_results(self, line: bytes) -> bool:
        """Whether a line has a number and something beside it."""
        separator = None if self.layout.separator == ALIGNED else self.layout.separator
        cells = line.decode(errors="replace").split(separator)
        filled = list(filter(None, (cell.strip('" \r\n') for cell in cells)))
        return len(self.layout.header) == 1 or (len(filled) > 1 and any(map(looks_numeric, filled)))

    def block(self, texts: Iterable[bytes], lines_before: int, *, is_last: bool = True) -> Table:
        """The rows in consecutive chunks, less clutter and, at the file's end, less footnotes."""
        layout, seen = self.layout, set()

        def decode(data: bytes) -> bytes:
            text = as_utf8(data, self.name, self.encoding)
            if self.encoding is None and not text.isascii():
                seen.add((self.name, len(text) <= len(data)))
            return text

        held = lines.Lines(map(decode, filter(None, texts)), layout)
        check_one_encoding(seen)
        if held.is_regular:
            table = self._table(held, lines_before)
        else:
            data, at_top = held.release(), lines_before == layout.skip_lines
            table = self._table(read_rows(data, layout, self.name, lines_before + 1), lines_before)
            table = without_clutter_rows(table, data, layout.n_titles, at_top=at_top)
        return replace(without_margin(table) if is_last else table, in_utf8=frozenset(seen))

    def _table(self, cells: pl.DataFrame | lines.Lines, lines_before: int) -> Table:
        layout, first = self.layout, lines_before + 1
        return Table(
            cells,
            layout.header,
            self.name,
            range(first, first + cells.height),
            separator=layout.separator,
            has_header=layout.has_header,
            notes=layout.notes,
        )
