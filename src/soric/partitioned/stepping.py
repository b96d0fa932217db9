"""Step-up and step-down procedures: gather the candidates, rank them, and write the verdicts."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from soric.core.display import smallest
from soric.core.scales import rejection_limit
from soric.core.statements import Note
from soric.fdr.storey_qvalue import storey_pi0
from soric.partitioned.bins import key_values
from soric.partitioned.job import Job, Outcome
from soric.partitioned.methods import Method
from soric.partitioned.output import Part, Writer
from soric.partitioned.ranking import Lookup, Run, Scoring, rank, sorted_run
from soric.partitioned.reading import Reading
from soric.partitioned.scratch import Store, StoredArray, StoredBytes, load_array, load_frame
from soric.partitioned.survey import Shortlist
from soric.tables.pieces import Piece
from soric.tables.stamped import Source


class _Search(NamedTuple):
    """A piece in which to look for candidates."""

    source: Source
    piece: Piece
    shortlist: Shortlist | None


class _Candidates(NamedTuple):
    """One block's values up to the ceiling; and, unless all rows are read again, their rows."""

    run: Run
    rows: StoredBytes | None = None
    values: StoredArray | None = None


class _Verdicts(NamedTuple):
    """What the last step needs for one piece, by block."""

    source: Source
    piece: Piece
    blocks: list[tuple[_Candidates, Lookup]]


def _gather(
    reading: Reading, ceiling: float, runs: Store, rows: Store | None, most: int, search: _Search
) -> list[_Candidates]:
    """Keep each block's run, and in ``rows`` the ``most`` strongest of its candidates' rows."""
    found, piece = [], search.piece
    if search.shortlist is not None and ceiling < search.shortlist.below:
        piece = replace(piece, known=search.shortlist.load(reading.column))
    for scored in reading.scan(piece, all_columns=rows is not None):
        chosen = np.flatnonzero(scored.values <= ceiling)
        values = scored.values[chosen]
        run = sorted_run(values, runs)
        if rows is None:
            found.append(_Candidates(run))
        elif len(chosen):
            best = smallest(values, most) if len(values) > most else slice(None)
            frame = rows.keep_frame(scored.block.table.take(chosen[best]), compression="lz4")
            found.append(_Candidates(run, frame, rows.keep_array(values[best])))
    return found


def _write_candidates(writer: Writer, limit: float, verdicts: _Verdicts) -> list[Part]:
    parts = []
    for candidates, lookup in verdicts.blocks:
        assert candidates.rows is not None and candidates.values is not None
        values, rows = load_array(candidates.values), load_frame(candidates.rows)
        adjusted = lookup.adjusted(values)
        parts.append(writer.write(rows, verdicts.source.name, values, adjusted, adjusted <= limit))
    return parts


def _write_all(writer: Writer, limit: float, ceiling: float, verdicts: _Verdicts) -> list[Part]:
    parts = []
    blocks = writer.reading.scan(verdicts.piece, all_columns=True)
    for scored, (_, lookup) in zip(blocks, verdicts.blocks, strict=True):
        values, rows = scored.values, scored.block.table.cells
        adjusted = np.where(np.isnan(values), np.nan, np.inf)
        ranked = values <= ceiling
        adjusted[ranked] = lookup.adjusted(values[ranked])
        parts.append(writer.write(rows, verdicts.source.name, values, adjusted, adjusted <= limit))
    return parts


def survey_level(method: Method, *, every_row: bool) -> float:
    """The largest p-value that can be rejected, or with ``every_row`` adjusted to less than 1."""
    return float(method.model.options.get("lambda_", 1.0 if every_row else method.model.alpha))


def _null_fraction(job: Job, method: Method) -> tuple[float, dict[str, Any], tuple[Note, ...]]:
    """What the values are multiplied by, with the result's fields and notes that go with it."""
    if (lambda_ := method.model.options.get("lambda_")) is None:
        return 1.0, {}, ()
    m = job.survey.m
    pi0, distrusted = storey_pi0(m - int(job.survey.census.bins.counts.sum()), m, lambda_)
    note = Note(
        "pi0",
        f"No p-value exceeds lambda = {lambda_:g}, so the null fraction cannot be estimated and "
        "was set to 1.",
    )
    return float(pi0), {"pi0": float(pi0)}, (note,) if distrusted else ()


def _searches(job: Job, last_bin: float, ceiling: float) -> Iterator[_Search]:
    """The pieces that have a row to be written, each narrowed to such rows."""
    survey = job.survey
    for piece, low, n_small, shortlist in zip(
        job.pieces, survey.lowest_bins, survey.n_small, survey.shortlists, strict=True
    ):
        if job.writer.every_row:
            yield _Search(piece.source, piece, None)
        elif low <= last_bin:
            is_few = n_small <= piece.step  # A shortlist serves only a piece in one block.
            sieved = survey.reading.sieved(piece.in_one_block() if is_few else piece, ceiling)
            yield _Search(piece.source, sieved, shortlist if is_few else None)


def step(job: Job, method: Method) -> Outcome:
    """Run a step rule on the surveyed family."""
    survey, writer, reading = job.survey, job.writer, job.survey.reading
    pi0, fields, notes = _null_fraction(job, method)
    limit = rejection_limit(writer.alpha, reading.tolerance, log=reading.log)
    scoring = Scoring(method.rule, float(survey.m), pi0, reading.log, limit)
    bins = survey.census.bins
    if not writer.every_row:
        bins = bins.within_reach(method.rule, scoring.m, pi0, limit, reading.log)
    ceiling = survey.ceiling
    if len(bins.counts):
        ceiling = min(ceiling, float(key_values(bins.stops[-1:] - 1)[0]))
    searches = list(_searches(job, max(bins.numbers.tolist(), default=-np.inf), ceiling))

    n_candidates = int(bins.counts.sum())
    ranker, runs = job.place_for(n_candidates)
    n_shown = job.n_shown(n_candidates)
    has_output = writer.destination is not None
    rows = None if writer.every_row else job.scratch if has_output else Store()
    work = partial(_gather, reading, ceiling, runs, rows, n_candidates if has_output else n_shown)
    gathered = list(job.runner.map(work, searches, "Gathering"))
    all_runs = [block.run for blocks in gathered for block in blocks]
    ranked = rank(ranker, all_runs, bins, scoring, runs, job.capacity)

    lookups = iter(ranked.lookups)
    verdicts = [
        _Verdicts(search.source, search.piece, [(block, next(lookups)) for block in blocks])
        for search, blocks in zip(searches, gathered, strict=True)
    ]
    writer = replace(
        writer,
        n_shown=n_shown,
        any_tiny=job.is_tiny(ranked.least_finite),
        label=job.label(ranked.n_rejected),
    )
    write = partial(_write_all, writer, limit, ceiling)
    if not writer.every_row:
        write = partial(_write_candidates, writer, limit)
    written = (job.runner if has_output else job.local).map(write, verdicts, "Writing")
    fields["threshold"] = float(reading.shown(np.array(ranked.threshold)))
    parts = [part for parts in written for part in parts]
    return Outcome(ranked.n_rejected, parts, writer, notes=notes, fields=fields)
