"""BH on groups whose members may lie in any of the files.

The members that can matter are sorted by group and dealt into bands of whole groups. Each band
goes through the in-memory routines, and only one number for each group comes back.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from soric.core import steps, stepwise
from soric.core.arrays import Floats, Ints
from soric.core.scales import from_log, reachable, to_log
from soric.core.statements import Note
from soric.partitioned.job import Job, Outcome
from soric.partitioned.methods import Method
from soric.partitioned.output import Part, Writer
from soric.partitioned.ranking import BandRuns, Run, band_edges, locate
from soric.partitioned.reading import Reading, Scored
from soric.partitioned.scratch import Store, load_array
from soric.structured import aggregation
from soric.structured.layers import LayeredDiscoveries
from soric.tables.pieces import Piece


def survey_level(method: Method, *, every_row: bool) -> float:
    """The largest p-value that can bear on a decision, or on an adjusted value that is shown."""
    model = cast(LayeredDiscoveries, method.model)
    by_smallest = model.options["combine"] in aggregation.BY_SMALLEST
    if not by_smallest or (every_row and len(model.layers) == 1):
        return 1.0
    return max(layer.alpha for layer in model.layers)


def _codes(reading: Reading, labels: pl.Series, scored: Scored, rows: Ints) -> Ints:
    """The position among ``labels`` of the group of each of these rows."""
    table = scored.block.table
    cells = table.series(str(reading.groups)).gather(rows)
    if cells.is_empty():
        return np.zeros(0, np.int64)
    distinct = cells.unique()
    codes = labels.search_sorted(table.stripped(distinct))
    return cells.replace_strict(distinct, codes, return_dtype=pl.Int64).to_numpy()


def _logs(reading: Reading, values: Floats) -> Floats:
    return values if reading.log else to_log(values, "p")


def _gather(
    reading: Reading, labels: pl.Series, ceiling: float, store: Store, piece: Piece
) -> list[Run]:
    runs = []
    for scored in reading.scan(piece):
        values = scored.values
        if ceiling >= (0 if reading.log else 1) and reading.missing == "count":
            counted_gaps = np.isnan(values) & reading.counted(values, scored.in_family)
            values = np.where(counted_gaps, 0.0 if reading.log else 1.0, values)
        rows = np.flatnonzero(values <= ceiling)
        codes = _codes(reading, labels, scored, rows)
        order = codes.argsort(kind="stable")
        log_p = _logs(reading, values[rows[order]])
        runs.append(Run(store.keep_array(codes[order].astype(np.int32)), store.keep_array(log_p)))
    return runs


def _members(runs: list[Run]) -> tuple[Ints, Floats]:
    codes = np.concatenate([load_array(run.keys) for run in runs])
    return codes, np.concatenate([load_array(run.extra) for run in runs])


def _combine(
    sizes: Ints, combine: aggregation.Combine, ceiling: float, vouched: bool, runs: list[Run]
) -> aggregation.Evidence:
    codes, log_p = _members(runs)
    return aggregation.aggregate(log_p, codes, sizes, combine, ceiling, vouched=vouched)


def _test_within(
    sizes: Ints, selected: Ints, rule: steps.Rule, limit: float, runs: list[Run]
) -> tuple[Ints, Floats, int]:
    """The groups that hold discoveries, the largest log p rejected in each, and their number."""
    codes, log_p = _members(runs)
    tested = np.isin(codes, selected)
    codes, log_p = codes[tested], log_p[tested]
    adjusted = aggregation.adjust_within(log_p, codes, sizes, rule)
    passed = (adjusted <= limit) & (adjusted < 0)
    cutoffs = np.full(len(sizes), np.nan)
    np.fmax.at(cutoffs, codes[passed], log_p[passed])
    groups = np.flatnonzero(~np.isnan(cutoffs))
    return groups, cutoffs[groups], int(passed.sum())


@dataclass(frozen=True)
class _Verdicts:
    """For each group, the largest log p rejected (NaN for none) and any adjusted log p."""

    labels: pl.Series
    selected: Ints
    cutoffs: Floats
    adjusted: Floats | None


def _write(writer: Writer, verdicts: _Verdicts, ceiling: float, piece: Piece) -> list[Part]:
    reading, parts = writer.reading, []
    for scored in reading.scan(piece, all_columns=True):
        values, table = scored.values, scored.block.table
        rows = np.flatnonzero(values <= ceiling)
        codes = _codes(reading, verdicts.labels, scored, rows)
        rejected = np.zeros(len(values), dtype=bool)
        rejected[rows] = _logs(reading, values[rows]) <= verdicts.cutoffs[codes]
        adjusted = None
        if verdicts.adjusted is not None:
            adjusted = np.full(len(values), np.nan)
            adjusted[rows] = verdicts.adjusted[codes]
            adjusted = adjusted if reading.log else np.exp(adjusted)
        selected = rejected
        if writer.every_row:
            cells = table.stripped(table.series(str(reading.groups)))
            selected = cells.is_in(verdicts.labels.gather(verdicts.selected).implode()).to_numpy()
            selected = selected if scored.in_family is None else selected & scored.in_family
        parts.append(writer.write(table.cells, table.name, values, adjusted, rejected, selected))
    return parts


def select(job: Job, method: Method) -> Outcome:
    """Run group BH on the surveyed family."""
    survey, reading = job.survey, job.survey.reading
    model = cast(LayeredDiscoveries, method.model)
    assert survey.census.groups is not None
    groups = survey.census.groups.sort("label")
    labels, sizes = groups["label"], groups["size"].to_numpy()
    combine, dependence = model.options["combine"], model.options["dependence"]
    rule = aggregation.step_rule(dependence)
    limits = [reachable(layer.alpha, reading.tolerance, log=True) for layer in model.layers]

    counts = groups["small"].to_numpy()
    runner, store = job.place_for(int(counts.sum()))
    gather = partial(_gather, reading, labels, survey.ceiling, store)
    runs = [run for found in job.runner.map(gather, job.pieces, "Gathering") for run in found]
    edges = band_edges(np.arange(len(sizes) + 1, dtype=np.int32), counts, job.capacity)
    bands = BandRuns(runs, locate(runner, runs, edges), spare=0)
    log_p = np.zeros(len(sizes))  # A group with no small member is as good as p = 1.
    ceiling = min(float(_logs(reading, np.array(survey.ceiling))), 0.0)
    combined = partial(_combine, sizes, combine, ceiling, dependence == "independent")
    for evidence in runner.map(combined, bands, "Combining"):
        log_p[evidence.groups] = evidence.log_p
    adjusted = stepwise.adjust_values(log_p, rule, log=True)
    selected = np.flatnonzero((adjusted <= limits[0]) & (adjusted < 0))

    within = len(limits) > 1
    cutoffs = np.full(len(sizes), np.nan)
    n_rejected = 0
    if not within:
        cutoffs[selected] = np.inf
        n_rejected = int(groups["present"].to_numpy()[selected].sum())
    elif len(selected):
        share = len(selected) / len(sizes)
        share /= steps.harmonic(len(sizes)) if dependence == "any" else 1
        test = partial(_test_within, sizes, selected, rule, limits[1] + np.log(share))
        for found, largest, count in runner.map(test, bands, "Testing"):
            cutoffs[found] = largest
            n_rejected += count

    writer = replace(
        job.writer,
        n_shown=job.n_shown(n_rejected),
        any_tiny=job.is_tiny(adjusted.min(initial=0, where=np.isfinite(adjusted))),
        label=job.label(n_rejected),
    )
    verdicts = _Verdicts(labels, selected, cutoffs, None if within else adjusted)
    write = partial(_write, writer, verdicts, survey.ceiling if within else np.inf)
    pieces = job.pieces if n_rejected or writer.every_row else []
    parts = [part for found in job.runner.map(write, pieces, "Writing") for part in found]

    best = selected[np.argsort(log_p[selected], kind="stable")]
    prefix = "" if reading.scale == "p" else f"{reading.scale}_"
    frame = pl.DataFrame(
        {
            "group": labels.gather(best),
            "size": sizes[best],
            f"{prefix}p": from_log(log_p[best], reading.scale),
            f"{prefix}adjusted": from_log(
                np.minimum(adjusted[best], np.log(model.layers[0].alpha)), reading.scale
            ),
        }
    )
    fields = {"groups": frame, "n_groups": len(sizes), "group_guarantee": model.layers[0].guarantee}
    members = Note(
        "group_members",
        "`rejected` marks the members of selected groups. The claim is that each such group holds "
        "an effect, not that each member does.",
    )
    return Outcome(n_rejected, parts, writer, not within, () if within else (members,), fields)
