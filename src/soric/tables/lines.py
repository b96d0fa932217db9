"""Regular lines of text, kept unparsed. Only the columns that are asked for are split out.

Most of a large table passes from input to output untouched, so parsing it would be wasted.
"""

import contextvars
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from soric.core.arrays import Floats, Ints
from soric.core.compiled import in_threads, n_threads
from soric.tables.columns import header_key, pvalue_candidates, unique_names
from soric.tables.layout import ALIGNED, ONE_COLUMN, Layout

_NEWLINE, _RETURN, _QUOTE = b'\n\r"'
_MOST_SCANS = 6  # After so many single columns, parsing all costs less.
_MOST_SUSPECTS = 2000
_MOST_THREADS = 8
_Item = TypeVar("_Item")
_Out = TypeVar("_Out")
_Bytes = NDArray[np.uint8]


def ahead(work: Callable[[_Item], _Out], items: Iterable[_Item]) -> Iterator[_Out]:
    """`work(item)` for each item, in order. Threads work a few items ahead, and no more."""
    count = min(n_threads(), _MOST_THREADS)
    with ThreadPoolExecutor(count) as pool:
        queue: deque[Future[_Out]] = deque()
        for item in items:
            queue.append(pool.submit(contextvars.copy_context().run, work, item))
            if len(queue) > count:
                yield queue.popleft().result()
        while queue:
            yield queue.popleft().result()


def parse(data: bytes, separator: str, schema: dict[str, Any], **options: Any) -> pl.DataFrame:
    """Rows of text with no header."""
    # Polars would take a text that starts like "x^2" for zlib's, and try to unpack it.
    guard = int(data.startswith(b"x"))
    options = {"quote_char": '"' if b'"' in data else None, "skip_lines": guard, **options}
    return pl.read_csv(
        b"\n" * guard + data, has_header=False, separator=separator, schema=schema, **options
    )


def whole_lines(data: bytes) -> pl.DataFrame:
    """A text as the one column "line"."""
    return parse(data, ONE_COLUMN, {"line": pl.String}, quote_char=None)


class Lines:
    """Chunks of text. If `is_regular`, each line is a row with every field, and this is a frame.

    Each chunk is checked as it arrives, and its p-values are read while it is in cache.
    """

    def __init__(self, texts: Iterable[bytes], layout: Layout) -> None:
        self.separator, self.columns = layout.separator, unique_names(layout.header)
        self.schema: dict[str, pl.DataType] = dict.fromkeys(self.columns, pl.String())
        early = next(iter(pvalue_candidates(self.columns)), "")

        def check(text: bytes) -> tuple[bytes, int, Floats | None]:
            ended = text if text.endswith(b"\n") else text + b"\n"
            if not (n_rows := _count_regular(ended, layout)):
                return text, 0, None
            return ended, n_rows, self._floats((early,), ended) if early else None

        checked = list(ahead(check, texts))
        self._texts = [text for text, _, _ in checked]
        self._starts = np.cumsum([0, *(n_rows for _, n_rows, _ in checked)])
        self._early: dict[tuple[str, ...], Any] = {(early,): [each[2] for each in checked]}
        self._series: dict[str, pl.Series] = {}
        self._n_scans = 0
        self.height = int(self._starts[-1])
        self.is_regular = self.height > 0 and bool(np.diff(self._starts).all())

    def release(self) -> bytes:
        """All the text, which is then no longer held here."""
        texts, self._texts, self._early = self._texts, [], {}
        return b"".join(texts)

    def _cells(self, text: bytes, **options: Any) -> pl.DataFrame:
        return parse(text, self.separator, self.schema, **options)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """All cells."""
        return pl.concat(in_threads(self._cells, self._texts))

    def _scans_again(self) -> bool:
        self._n_scans += 1
        return self._n_scans <= _MOST_SCANS and "frame" not in vars(self)

    def get_column(self, name: str) -> pl.Series:
        """One column's cells."""
        if name not in self._series:
            if not self._scans_again():
                return self.frame[name]
            only = [self.columns.index(name)]
            parts = in_threads(lambda text: self._cells(text, columns=only), self._texts)
            self._series[name] = pl.concat(parts).to_series()
        return self._series[name]

    def _floats(self, names: tuple[str, ...], text: bytes) -> Floats | None:
        schema = self.schema | dict.fromkeys(names, pl.Float64())
        only = [place for place, dtype in enumerate(schema.values()) if dtype.is_float()]
        try:
            frame = parse(text, self.separator, schema, columns=only, null_values=["NA", ""])
        except pl.exceptions.PolarsError:
            return None
        places = {name: place for place, name in enumerate(frame.columns)}
        values = frame.to_numpy()
        return values if len(names) == 1 else values[:, [places[name] for name in names]]

    def floats(self, names: tuple[str, ...]) -> Floats | None:
        """Some columns' numbers, unless some are unusually spelled or the cells are at hand."""
        if (parts := self._early.pop(names, None)) is None:
            if len(names) == 1 and (names[0] in self._series or not self._scans_again()):
                return None
            parts = in_threads(lambda text: self._floats(names, text), self._texts)
        found = [part for part in parts if part is not None]
        return np.concatenate(found) if len(found) == len(parts) else None

    def __getitem__(self, rows: Ints) -> pl.DataFrame:
        if "frame" in vars(self) or 4 * len(rows) > self.height:
            return self.frame[rows]
        order = np.argsort(rows, kind="stable")
        owners = self._starts.searchsorted(rows[order], "right") - 1
        found = []
        for owner in dict.fromkeys(owners.tolist()):
            text, own = self._texts[owner], rows[order[owners == owner]] - self._starts[owner]
            ends = np.r_[0, np.flatnonzero(np.frombuffer(text, np.uint8) == _NEWLINE) + 1]
            found += [text[a:b] for a, b in zip(ends[own], ends[own + 1], strict=True)]
        return self._cells(b"".join(found), raise_if_empty=False)[np.argsort(order)]

    def parts(self, *, split: bool) -> Iterator[tuple[int, Callable[[], pl.DataFrame]]]:
        """Each chunk's first row, and what reads its cells or, unless `split`, its lines."""
        for start, text in zip(self._starts.tolist(), self._texts, strict=False):
            yield start, partial(self._cells if split else whole_lines, text)


def _count_regular(data: bytes, layout: Layout) -> int | None:
    """The number of lines, if each is a row with every field and none can be clutter."""
    width = len(layout.header)
    if layout.separator in (ALIGNED, ONE_COLUMN) or layout.padded_quotes or width < 2:
        return None
    if ONE_COLUMN.encode() in data:
        return None
    text, separator = np.frombuffer(data, np.uint8), ord(layout.separator)
    ends = np.flatnonzero(found := text == _NEWLINE)
    starts = np.r_[0, ends[:-1] + 1]
    # Fresh memory would cost more than all the comparisons.
    marks = np.equal(text, separator, out=found).view(np.uint8)
    if _QUOTE in data and not _unmark_quoted(text, marks, ends, separator):
        return None
    # Sums of bytes wrap around at 256, which the exact total would show.
    counts = np.add.reduceat(marks, starts, dtype=np.uint8 if width < 256 else np.intp)
    if (counts != width - 1).any() or np.count_nonzero(marks) != (width - 1) * len(ends):
        return None
    ends -= text[ends - 1] == _RETURN
    return None if _may_hold_clutter(text, starts, ends, layout) else len(ends)


def _unmark_quoted(text: _Bytes, marks: _Bytes, ends: Ints, separator: int) -> bool:
    """Clear the marks of separators within quotes. False for a stray quote or a quoted break."""
    quotes = np.flatnonzero(text == _QUOTE)
    if (quotes.searchsorted(ends) & 1).any():
        return False
    opens, closes = quotes[::2], quotes[1::2]
    borders = np.zeros(256, bool)
    borders[[separator, _QUOTE, _NEWLINE, _RETURN]] = True
    if not (borders[text[opens - 1]].all() and borders[text[closes + 1]].all()):
        return False
    if np.bitwise_or.reduceat(marks, quotes)[::2].any():
        places = np.flatnonzero(marks)
        marks[places[(quotes.searchsorted(places) & 1).astype(bool)]] = 0
    return True


def _may_hold_clutter(text: _Bytes, starts: Ints, ends: Ints, layout: Layout) -> bool:
    """Whether a line could be blank, a comment, a heading or the header again."""
    separator, width = ord(layout.separator), len(layout.header)
    first, last = text[starts + (text[starts] == _QUOTE)], text[ends - 1]
    if ((first <= ord("#")) | (first == ord("`")) | (first == 0xEF) | (last == ord(" "))).any():
        return True
    bare = last == separator
    before = text[ends[bare] - width]  # The end of a label, if all other cells are empty.
    if ((first[bare] == separator) | (before == ord(":")) | (before <= _QUOTE)).any():
        return True
    if not (key := header_key(layout.header)):
        return False
    last = text[ends - 1 - (last == _QUOTE)]
    suspects = np.flatnonzero((last | 32 == key.encode()[-1] | 32) | (last > 127))
    suspects = suspects[
        (first[suspects] | 32 == key.encode()[0] | 32) | (first[suspects] == separator)
    ]
    lines = (text[starts[row] : ends[row]].tobytes().decode() for row in suspects)
    return len(suspects) > _MOST_SUSPECTS or any(
        header_key(line.split(layout.separator)) == key for line in lines
    )
