"""The one way out for an analysis: terminal summary, ``--json`` and ``-o``."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from soric.cli import terminal
from soric.cli.options import Output
from soric.core.results import Result
from soric.tables import Table, write_frame, write_table
from soric.tables.writing import as_frame, fresh_names, renamed_note

Columns = pl.DataFrame | Mapping[str, Any]


def emit(
    result: Result,
    out: Output,
    *,
    headline: str | None = None,
    facts: Mapping[str, str] | None = None,
    notes: Iterable[str] = (),
    table: Table | None = None,
    columns: Columns | None = None,
    top: Columns | None = None,
    record: Mapping[str, Any] | None = None,
    extra: Mapping[str, Any] | None = None,
    as_typed: Collection[str] = (),
) -> None:
    """Deliver ``result`` as ``out`` asks. Every argument after ``out`` has a working default.

    Args:
        result: What the library returned.
        out: The user's output options.
        headline: The summary's first line; by default ``result.claim()``.
        facts: Further lines of the summary by label, such as ``{"Input": "column 'p'"}``.
        notes: What the user should know besides ``result.notes``.
        table: The input. With it, ``-o`` writes its rows as typed, followed by ``columns``.
        columns: What ``-o`` writes; by default the result's own rows.
        top: The rows for the terminal, best first; by default the result's leading rows.
        record: The ``--json`` object; by default ``result.to_dict()``.
        extra: Keys to add to the ``--json`` object.
        as_typed: Without ``table``, the ``columns`` that hold the user's own cells. In the others,
            text that would start a formula gets an apostrophe.
    """
    all_notes = list(dict.fromkeys([*(table.notes if table is not None else ()), *notes]))
    all_notes += [note for note in result.notes if note not in all_notes]
    if out.path is not None:
        all_notes += _write(
            _own_rows(result) if columns is None else columns, table, out.path, as_typed
        )
    if out.report is not None:
        _report(result, out, out.report, facts or {}, all_notes, top)
    if out.json:
        fields = result.to_dict() if record is None else record
        terminal.print_json({**fields, **(extra or {}), "notes": all_notes})
    else:
        _summarise(result, headline, facts or {}, stderr=out.path is not None)
        if out.path is None and out.top:
            _show(result, top, out.top)
    for note in all_notes:
        terminal.note(note)


def _own_rows(result: Result) -> pl.DataFrame:
    frame: pl.DataFrame = result.to_frame("polars")
    return frame


def _write(
    columns: Columns, table: Table | None, path: str, as_typed: Collection[str]
) -> list[str]:
    frame = as_frame(columns)
    if table is None:
        write_frame(frame, path, as_typed=as_typed)
        return []
    names = write_table(table, frame, path)
    return [] if names == frame.columns else [renamed_note(names)]


def _report(
    result: Result,
    out: Output,
    path: str,
    facts: Mapping[str, str],
    notes: list[str],
    top: Columns | None,
) -> None:
    from soric.report import write_report

    write_report(
        result,
        path,
        inputs=[name for name in out.inputs if name == "-" or os.path.exists(name)],
        command=["soric", *_seeded(out.arguments, result.seed)],
        facts=facts,
        notes=notes,
        rows=_leading(result, top, out.n_rows).to_dict(),
    )


def _seeded(arguments: Sequence[str], seed: int | None) -> list[str]:
    """The arguments with the seed that was drawn, so that they repeat the result."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    if seed is None or any(word.partition("=")[0] == "--seed" for word in arguments[:end]):
        return list(arguments)
    return [*arguments[:end], "--seed", str(seed), *arguments[end:]]


def _summarise(
    result: Result, headline: str | None, facts: Mapping[str, str], *, stderr: bool
) -> None:
    headline = result.guarantee.qualified(headline) if headline else result.claim()
    terminal.say(headline, style="bold", stderr=stderr)
    procedure = result.procedure
    lines = [*facts.items(), ("Method", f"{result.method}: {procedure.title}")]
    guarantee = result.guarantee
    lines.append(("Guarantee", str(guarantee)))
    lines += [("" if i else "Assumes", text) for i, text in enumerate(guarantee.assumptions)]
    if result.seed is not None:
        lines.append(("Seed", str(result.seed)))
    terminal.show_facts(lines, stderr=stderr)


def _leading(result: Result, top: Columns | None, count: int) -> pl.DataFrame:
    """The command's choice of rows, or else the result's, numbered from 1 as in a file."""
    if top is not None:
        return as_frame(top)
    rows = _own_rows(result)
    if "label" not in rows.columns and "indices" not in rows.columns and rows.height > 1:
        rows = rows.with_row_index(fresh_names(rows.columns, ["row"])[0], offset=1)
    return rows[result.leading_rows(count)]


def _show(result: Result, top: Columns | None, n_rows: int) -> None:
    """Print the best rows, and say so if there are more. One row beyond the limit tells."""
    frame = _leading(result, top, n_rows + 1)
    if frame.is_empty():
        return
    terminal.say()
    terminal.show_rows(frame.columns, frame.head(n_rows).rows())
    if frame.height > n_rows:
        terminal.say("... --top N shows more rows, and -o FILE writes all.", style="dim")
