"""Score tables: wide, with a column per model, or long, with a row per model and item."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from soric.core.arrays import Floats, Ints
from soric.core.statements import InputError, Note, option
from soric.llm.joining import Run, named
from soric.tables.columns import listed, name_key, quoted, unique_names
from soric.tables.evaluations.contests import is_leaderboard, vote_columns
from soric.tables.evaluations.values import has_words, item_ids, score_column
from soric.tables.reading import as_table
from soric.tables.table import Table, one_spelling

_ROLES = ("model", "task", "item", "epoch", "cluster", "domain", "metric", "filter")


def frame_table(data: Any, clusters: Ints | None = None) -> Table:
    """A pandas, Polars or Arrow frame as a table. A named pandas index becomes columns."""
    if not hasattr(data, "iloc"):
        import narwhals

        data = narwhals.from_native(data, eager_only=True).to_polars()
    elif not any(data.index.names):
        data = data.reset_index(drop=True)
    table = as_table(data)
    header, columns = table.header, table.frame.get_columns()
    if clusters is not None:
        if "cluster" in map(name_key, header):
            raise InputError(
                "table", "The frame has a column named cluster, so leave the labels out."
            )
        header, columns = (*header, "cluster"), [*columns, pl.Series(clusters)]
    frame = pl.DataFrame(dict(zip(unique_names(header), columns, strict=True)))
    return Table(frame, header, "The frame", pl.Series(range(frame.height)), from_text=False)


def _is_counter(table: Table, column: str) -> bool:
    """Whether a column counts the rows. Scores of more than a few items never do."""
    if column not in table.numeric_columns() or len(table) < 3:
        return False
    return bool((np.diff(table.numbers(column)) == 1).all())


def _roles(table: Table, cluster: str | None, item: str | None) -> dict[str, str]:
    asked = {"cluster": cluster or None, "item": item or None}
    found = {role: table.role(role, asked.get(role)) for role in _ROLES}
    first = table.columns[0]
    if found["item"] is None and found["model"] is None and first not in found.values():
        text = first not in table.numeric_columns() and not has_words(table, first)
        text = text and table.series(first).n_unique() == len(table)
        if not table.header[0].strip() or text or _is_counter(table, first):
            found["item"] = first
    return {role: column for role, column in found.items() if column is not None}


def _refuse_other_scales(table: Table, values: dict[str, Floats]) -> None:
    """A column that describes the items would otherwise be ranked as a model."""
    seen = {
        name: each[~np.isnan(each)] for name, each in values.items() if not np.isnan(each).all()
    }
    if len(seen) < 2:
        return
    tops = sorted(float(np.abs(each).max()) for each in seen.values())
    unit = [each for each in seen.values() if 0 <= each.min() < 1 and each.max() <= 1]
    usual = tops[(len(tops) - 1) // 2]
    # Scores that fill 0 to 1 settle the scale; on any other, only a far larger column is odd.
    limit = 1.0 if unit and usual <= 1 else 3 * max(usual, 1.0)
    for name, each in seen.items():
        if np.mean(np.abs(each) > limit) > 0.25 or name == table.role("item trait"):
            raise InputError(
                "other_scale",
                f"{table.name}: column {quoted(name)} runs from {each.min():g} to {each.max():g}, "
                "and seems to be on another scale than the models' scores. Name the models with "
                f"{option('models')}, or if it is one, give the scale with {option('bounds')}.",
            )


def table_runs(
    table: Table, *, cluster: str | None, item: str | None, metric: str | None, vouched: bool
) -> tuple[list[Run], list[Note]]:
    """The runs in a table. A table with one column named like "score" is one model's."""
    if not len(table) or not table.columns:
        raise InputError("table", f"{table.name} has no rows.")
    if not table.has_header:
        raise InputError(
            "table", f"{table.name} has no header. Its first row must name the columns."
        )
    if vote_columns(table) or (item is None and is_leaderboard(table)):
        kind, call = ("votes", "arena") if vote_columns(table) else ("means", "ranks_from_summary")
        raise InputError(
            "not_item_scores",
            f"{table.name} holds {kind}, not scores of single items. Give it alone to `soric "
            f"compare`, or its columns to llm.{call}.",
        )
    roles = _roles(table, cluster, item)
    numeric = set(table.numeric_columns())
    others = [
        name
        for name, typed in zip(table.columns, table.header, strict=True)
        if name not in roles.values() and typed.strip()
    ]
    scored = [name for name in others if name in numeric or has_words(table, name)]
    usual = table.role("score")
    if "model" in roles and "item" not in roles:
        raise InputError(
            "table",
            f"{table.name} has a column of models but none of item ids, and pairing needs each "
            f"model's score on each item. Its columns are {listed(table.columns)}. Name one "
            f"with {option('item')}. For a leaderboard, give `soric compare` the number of items.",
        )
    long = "model" in roles or usual is not None
    if long and metric is not None and table.find([metric]) in others:
        scored = [table.column(metric)]
    elif long and usual is not None:
        scored = [usual]
    if not scored:
        raise InputError(
            "table", f"{table.name} has no scores. Its columns are {listed(table.columns)}."
        )
    notes = list(table.notes)
    if unused := [name for name in others if name not in scored]:
        notes.append(Note("unused", f"{table.name}: these columns are not used: {named(unused)}."))
    labels = {
        role: table.text(column, missing="keep" if role in ("cluster", "domain") else "raise")
        for role, column in roles.items()
    }
    if "item" in roles:
        labels["item"] = item_ids(table, roles["item"])
    else:
        labels["item"] = pl.int_range(1, len(table) + 1, eager=True).cast(pl.String)
    keys = [role for role in ("model", "task", "metric", "filter", "domain") if role in roles]
    for role in keys:
        labels[role] = one_spelling(labels[role], notes)
    grouping = pl.DataFrame({role: labels[role] for role in ("item", *keys)})
    groups = (
        grouping.with_row_index("row").group_by(pl.lit(0), *keys, maintain_order=True).agg("row")
    )
    values = {column: score_column(table, column) for column in scored}
    if not long and not vouched:
        _refuse_other_scales(table, values)
    own_name = Path(table.name).name.removesuffix(".gz").rpartition(".")[0] or table.name
    runs = []
    for group in groups.iter_rows(named=True):
        rows = np.array(group["row"])
        for column, scores in values.items():
            named_metric = column if long and (len(scored) > 1 or metric is not None) else ""
            run = Run(
                model=group.get("model", own_name) if long else column,
                task=group.get("task", "all"),
                source=table.name,
                metric=group.get("metric", named_metric),
                filter=group.get("filter", ""),
                domain=group.get("domain"),
                items=labels["item"][rows].to_list(),
                scores=scores[rows].tolist(),
            )
            if "epoch" in roles:
                run.epochs = labels["epoch"][rows].to_list()
            if "cluster" in roles:
                run.clusters = [label or None for label in labels["cluster"][rows]]
            runs.append(run)
    if "metric" in roles and long and len(scored) > 1:
        raise InputError(
            "table", f"{table.name}: name the column of scores 'score'; {listed(scored)} fit."
        )
    if "epoch" in roles and "item" not in roles:
        raise InputError("table", f"{table.name} has epochs, so it needs a column of item ids.")
    return runs, notes
