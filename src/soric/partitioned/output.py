"""The output: parts that workers write, and that take their final name only when all are there."""

import io
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from soric.core.arrays import Bools, Floats
from soric.core.display import smallest
from soric.core.stepwise import as_shown
from soric.partitioned.destination import as_folder, as_remote_folder
from soric.partitioned.reading import Reading
from soric.partitioned.runners import Runner
from soric.partitioned.scratch import Store, StoredBytes, load_bytes, load_frame
from soric.tables import Table, cells, writing
from soric.tables.lines import Lines
from soric.tables.pvalues import verdict_columns
from soric.tables.retyping import typed
from soric.tables.stamped import Source
from soric.tables.stores import is_remote

_WIDENING = (pl.Null(), pl.Int64(), pl.Float64(), pl.String())


class Part(NamedTuple):
    """What a worker reports on one block.

    Attributes:
        written: Its output, if there is any.
        types: For text on its way to Parquet, the narrowest type that each column allows.
        shown: Its strongest discoveries, for the result.
        strengths: Their values on the working scale.
    """

    written: StoredBytes | None
    types: dict[str, pl.DataType]
    shown: StoredBytes | None
    strengths: Floats


@dataclass(frozen=True)
class Writer:
    """Adds the verdicts to a block's rows, and writes those that are wanted.

    Attributes:
        n_shown: How many of its strongest discoveries a block sends back.
        any_tiny: Whether any adjusted value of the family is too small for a float.
        label: The sentence that Parquet output carries in its metadata.
    """

    reading: Reading
    alpha: float
    destination: writing.Destination | None
    store: Store
    every_row: bool
    several_files: bool
    n_shown: int
    any_tiny: bool = False
    label: str = ""

    def added(
        self, source: str, adjusted: Floats | None, rejected: Bools, selected: Bools | None
    ) -> pl.DataFrame:
        """The new columns, from adjusted values on the working scale and any groups' verdicts."""
        reading = self.reading
        if adjusted is not None:
            capped = np.minimum(adjusted, 0.0 if reading.log else 1.0)
            adjusted = as_shown(reading.scale, capped, rejected, self.alpha)
        columns = verdict_columns(
            adjusted, rejected, reading.scale, reading.file_scale, self.any_tiny
        )
        if selected is not None:
            columns["group_selected"] = selected
        frame = writing.as_frame(columns)
        if self.several_files:
            frame = frame.with_columns(source_file=pl.lit(source))
        frame.columns = writing.fresh_names(reading.schema, frame.columns)
        return frame

    def write(
        self,
        rows: pl.DataFrame | Lines,
        source: str,
        values: Floats,
        adjusted: Floats | None,
        rejected: Bools,
        selected: Bools | None = None,
    ) -> Part:
        """Deliver some rows of ``source``; the ``values`` order them by strength."""
        added = self.added(source, adjusted, rejected, selected)
        found = np.flatnonzero(rejected)
        best = found[smallest(values[found], self.n_shown)]
        shown = Store().keep_frame(rows[best].hstack(added[best])) if len(best) else None
        if not self.every_row and len(found) < rows.height:
            rows, added = rows[found], added[found]
        if self.destination is None or not rows.height:
            return Part(None, {}, shown, values[best])
        if self.destination.separator:
            self.destination.write_text(text := io.BytesIO(), rows, added)
            return Part(self.store.keep(text.getbuffer()), {}, shown, values[best])
        rows = rows.frame if isinstance(rows, Lines) else rows
        types = {each.name: _narrowest(each) for each in rows} if self.reading.from_text else {}
        return Part(self.keep(rows.hstack(added)), types, shown, values[best])

    def keep(self, rows: pl.DataFrame) -> str:
        """Keep some rows of the output as a part in Parquet."""
        return str(self.store.keep_frame(rows, metadata={"soric": self.label}))


def _narrowest(column: pl.Series) -> pl.DataType:
    dtype = typed(column).dtype
    text = column.to_frame("cell")
    if dtype == pl.String and text.select(cells.is_missing(pl.col("cell")).all()).item():
        return pl.Null()
    return dtype


def _retype(writer: Writer, types: Any, file: str) -> str:
    return writer.keep(writing.as_frame(load_frame(file).cast(types, strict=False)))


def _with_common_types(runner: Runner, writer: Writer, parts: list[Part]) -> list[str]:
    """The parts' files, with a column of text made numbers only if all of them allow it."""
    files = [str(part.written) for part in parts]
    widest = {
        name: max((part.types[name] for part in parts), key=_WIDENING.index)
        for name in parts[0].types
    }
    if numeric := {name: dtype for name, dtype in widest.items() if dtype.is_numeric()}:
        return list(runner.map(partial(_retype, writer, numeric), files, "Writing"))
    return files


def assemble(
    runner: Runner,
    writer: Writer,
    parts: list[Part],
    sample: Table,
    nothing: pl.DataFrame,
    sources: list[Source],
) -> None:
    """Put the parts together. ``nothing`` is the output with no rows."""
    destination = writer.destination
    assert destination is not None
    parts = [part for part in parts if part.written is not None]
    files = _with_common_types(runner, writer, parts) if parts else []
    files = files if files or destination.separator else [writer.keep(nothing)]
    for source in sources:
        source.check_unchanged()
    if destination.is_folder:
        stem, digits = "rows" if writer.every_row else "discoveries", max(5, len(str(len(files))))
        names = [f"{stem}-{number:0{digits}}.parquet" for number in range(len(files))]
        place = as_remote_folder if is_remote(destination.path) else as_folder
        return place(files, destination.path, names)
    header = writing.header_of(sample, nothing.columns[len(sample.columns) :])
    with writing.replacing(destination.path) as stream:
        if not destination.separator:
            rows = pl.scan_parquet(files, glob=False, hive_partitioning=False)
            return destination.write_typed(stream, rows, header, metadata={"soric": writer.label})
        destination.write_text(stream, nothing, pl.DataFrame(), header)
        for file in files:
            writing.send(load_bytes(file), stream)
    return None


def strongest(
    parts: list[Part], nothing: pl.DataFrame, count: int, from_text: bool
) -> pl.DataFrame:
    """The ``count`` strongest of the discoveries that the parts sent back, strongest first."""
    frames = [load_frame(part.shown) for part in parts if part.shown is not None]
    strengths = np.concatenate([np.zeros(0), *(part.strengths for part in parts)])
    frame = pl.concat([nothing, *frames])[np.argsort(strengths, kind="stable")[:count]]
    return with_numbers(frame) if from_text else frame


def with_numbers(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with its columns of text as numbers, where that loses nothing."""
    return pl.DataFrame([typed(c) if c.dtype == pl.String else c for c in frame])
