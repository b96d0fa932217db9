"""The order of the passes."""

import contextlib
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from soric.atomic import StrPath
from soric.core.checks import check_count
from soric.core.family import Missing
from soric.core.guarantee import SCALED_WEIGHTS
from soric.core.scales import to_log
from soric.core.statements import InputError, Note, option
from soric.partitioned import groups as grouping
from soric.partitioned import stepping
from soric.partitioned.bins import key_values
from soric.partitioned.destination import check_output, is_inside, is_stream
from soric.partitioned.job import Job, Outcome
from soric.partitioned.methods import Method, check_method
from soric.partitioned.output import Writer, assemble, strongest
from soric.partitioned.reading import choose_reading, first_rows
from soric.partitioned.results import PartitionedDiscoveries
from soric.partitioned.runners import cluster_runner, local_runner
from soric.partitioned.scratch import hidden_folder
from soric.partitioned.sources import Sources, find_sources
from soric.partitioned.survey import survey
from soric.structured.aggregation import Combine, Dependence
from soric.tables import Table
from soric.tables.dialect import Dialect, dialect_for
from soric.tables.pieces import split_file, uncut
from soric.tables.reading import check_not_forked
from soric.tables.stamped import Source
from soric.tables.stores import is_remote
from soric.tables.writing import Destination, renamed_note

BLOCK_ROWS = 2**20


def adjust(
    source: Sources,
    method: str = "bh",
    *,
    column: str | None = None,
    output: StrPath | None = None,
    client: Any = None,
    alpha: float = 0.05,
    m: int | None = None,
    scale: str | None = None,
    missing: Missing = "omit",
    weights: str | None = None,
    mean_weight: float | None = None,
    lambda_: float | None = None,
    groups: str | None = None,
    within: bool | float | None = None,
    combine: Combine | None = None,
    dependence: Dependence | None = None,
    test: str | None = None,
    all_rows: bool = False,
    exact: bool = False,
    every_row: bool = False,
    separator: str | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
    top: int = 20,
    scratch: StrPath | None = None,
    block_rows: int = BLOCK_ROWS,
) -> PartitionedDiscoveries:
    """Adjust all p-values in some files as one family, exactly, in a fixed amount of memory.

    Decisions and adjusted values are those of the same method in memory.

    Args:
        source: A file, a folder, a pattern such as "scans/*.parquet", or a list of those, also in a
            store ("s3://bucket/scans"). The files are Parquet or text, with the same columns.
        method: One of `METHODS`, such as "bh", "holm", "ebh" or "group_bh".
        column: The column of p-values (for "ebh", e-values). By default its name tells.
        output: Where to write the discoveries: a name with no extension is a folder of Parquet
            parts, and any other is one file. It appears whole or not at all.
        client: A `distributed.Client`, or its scheduler's address. The workers must see the
            inputs, the output's folder and `scratch` under the same paths.
        alpha: The error level.
        m: The number of tests made, where the files hold only some.
        scale: "p", "log", "log10" or "neglog10"; for "ebh", "e" or "log". By default the
            column's name tells.
        missing: As in `soric.adjust`.
        weights: A column of fixed weights, for "bh", "by", "bonferroni" and "ebh".
        mean_weight: The mean weight of all m tests, needed where `m` counts absent ones.
        lambda_: As in `soric.fdr.storey`.
        groups: For "group_bh", the column that names each test's group.
        within: As in `soric.structured.group_bh`.
        combine: Likewise.
        dependence: Likewise.
        test: Take only the rows with this TEST. By default, covariate rows are set aside.
        all_rows: Take all rows into the family, whatever their TEST.
        exact: Take the p-values as they stand even if they look rounded, as `soric.Exact` does.
        every_row: Write every row with its adjusted value, and not only the discoveries. This
            sorts the whole family on disk.
        separator: As in `soric.tables.read_table`.
        skip_rows: Likewise.
        encoding: Likewise.
        top: How many discoveries the result keeps in memory when it cannot keep all.
        scratch: The folder for temporary files. By default the output's, or else the system's.
        block_rows: The rows or values that a task holds at once, which sets the memory used.

    Returns:
        The counts and the guarantee, with the strongest discoveries in `strongest`.

    Examples:
        >>> import soric
        >>> soric.partitioned.adjust(soric.datasets.path("golub")).n_rejected
        695
    """
    options = {"weights": weights, "lambda_": lambda_, "groups": groups, "m": m}
    options |= {"within": within, "combine": combine, "dependence": dependence}
    options |= {"mean_weight": mean_weight}
    chosen = check_method(method, alpha, options)
    block_rows, top = check_count(block_rows, "block_rows", most=2**28), check_count(top, "top")
    if every_row and output is None:
        raise InputError(
            "every_row", f"{option('every_row', True)} needs an output to write the rows to."
        )
    check_not_forked()
    sources, notes = find_sources(source)
    dialect = dialect_for(sources[0].name, Dialect(None, separator, skip_rows, encoding))
    with contextlib.ExitStack() as stack:
        # The folder is made later, but must outlast the tasks that write to it.
        folders = stack.enter_context(contextlib.ExitStack())
        local = stack.enter_context(local_runner())
        runner = local if client is None else stack.enter_context(cluster_runner(client))
        split = runner.map(
            partial(split_file, block_rows=block_rows, dialect=dialect), sources, "Opening"
        )
        pieces = [piece for found in split for piece in found]
        sample = replace(first_rows(pieces), path=Path(sources[0].path))
        reading = choose_reading(
            sample,
            evalues=chosen.model.procedure.evidence == "e",
            column=column,
            scale=scale,
            missing=missing,
            test=test,
            all_rows=all_rows,
            exact=exact,
            weights=weights,
            groups=groups,
        )
        destination = None if output is None else check_output(os.fspath(output), sources, sample)
        if destination is not None and scratch is not None and is_inside(scratch, destination.path):
            raise InputError(
                "scratch", f"The scratch folder {scratch} lies in the output. Name another."
            )
        store = folders.enter_context(hidden_folder(*_scratch_place(scratch, destination, client)))
        level = (stepping if groups is None else grouping).survey_level(chosen, every_row=every_row)
        # Workers are sure to share the scratch folder only where they write an output.
        shortlists = groups is None and not every_row and (client is None or output is not None)
        reading = replace(reading, mean_weight=mean_weight)
        count = partial(survey, reading=reading, level=level, m=m)
        try:
            counts = count(runner, pieces, store=store if shortlists else None)
        except InputError as error:
            if error.key != "quote" or (whole := uncut(pieces)) == pieces:
                raise
            runner.cancel()  # A cut may have fallen within a cell.
            counts = count(runner, pieces := whole, store=None)
        alpha, several = chosen.model.alpha, len(sources) > 1
        writer = Writer(counts.reading, alpha, destination, store, every_row, several, top)
        job = Job(counts, pieces, runner, local, store, writer, block_rows, top)
        outcome = stepping.step(job, chosen) if groups is None else grouping.select(job, chosen)
        return _finish(job, chosen, outcome, sample, sources, notes)


def _scratch_place(
    scratch: StrPath | None, destination: Destination | None, client: Any
) -> tuple[str | None, str | None]:
    """The folder to hold temporary files, and the path that errors there should name."""
    if scratch is not None:
        return os.fspath(scratch), os.fspath(scratch)
    if destination is None or is_stream(destination.path):
        return None, None
    if is_remote(destination.path):  # Only a cluster needs a place that others can reach.
        parent = os.path.dirname(destination.path.rstrip("/"))
        return (None, None) if client is None else (parent, destination.path)
    return str(Path(destination.path).resolve().parent), destination.path


def _finish(
    job: Job,
    method: Method,
    outcome: Outcome,
    sample: Table,
    sources: list[Source],
    notes: list[Note],
) -> PartitionedDiscoveries:
    writer, counts, reading = outcome.writer, job.survey, job.survey.reading
    flags = np.zeros(0, bool)
    adjusted = np.zeros(0) if outcome.has_adjusted else None
    added = writer.added("", adjusted, flags, None if reading.groups is None else flags)
    if "rejected" not in added.columns:
        notes.append(renamed_note(added.columns))
    nothing = sample.head.clear().hstack(added)
    output = None if writer.destination is None else writer.destination.path
    if output is None:
        for source in sources:
            source.check_unchanged()
    else:
        assemble(job.runner, writer, outcome.parts, sample, nothing, sources)
        if not writer.every_row:
            notes.append(Note("output", "The output holds only the discoveries, not every row."))
    bins, guarantee = counts.census.bins, method.model.guarantee
    edges = np.minimum(key_values(bins.stops - 1), counts.ceiling)
    return PartitionedDiscoveries(
        procedure=method.model.procedure,
        guarantee=guarantee.assuming(SCALED_WEIGHTS) if counts.lacks_weights else guarantee,
        alpha=method.model.alpha,
        options=method.model.options,
        notes=(*notes, *counts.notes, *outcome.notes),
        n_rejected=outcome.n_rejected,
        m=counts.m,
        n_missing=counts.census.tally.n_missing,
        column=reading.column,
        file_scale=reading.file_scale,
        scale=reading.scale,
        files=tuple(source.name for source in sources),
        output=output,
        every_row=writer.every_row,
        strongest=strongest(outcome.parts, nothing, writer.n_shown, reading.from_text),
        log_edges=edges if reading.log else to_log(edges, "p"),
        n_below=np.cumsum(bins.counts),
        n_partitions=len(job.pieces),
        bytes_moved=job.runner.bytes_moved,
        **outcome.fields,
    )
