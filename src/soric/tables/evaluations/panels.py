"""A panel's scores: wide, with a column per judge, or long, with a row per item and judge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from soric.core.arrays import Array, Floats, Ints
from soric.core.grouping import coded
from soric.core.statements import InputError, Note
from soric.llm.joining import named
from soric.tables.columns import quoted, spelling_key
from soric.tables.evaluations.values import has_words, item_ids, score_column
from soric.tables.table import Table, one_spelling


@dataclass(frozen=True, eq=False)
class Panel:
    """One system's judged items.

    Attributes:
        items: Each item's id; None if the table has none.
        families: Each judge's family, in the order of the columns of ``scores``.
        scores: Items by judges; NaN where a judge gave none.
        truth: Each item's trusted score, or NaN.
        clusters: Each item's cluster, where a column was named.
    """

    source: str
    items: list[str] | None
    families: dict[str, str]
    scores: Floats
    truth: Floats | None
    notes: tuple[Note, ...]
    clusters: Array | None = None

    def matched_to(self, other: "Panel") -> tuple[Floats, Floats | None]:
        """These scores and trusted scores, in the order of the other panel's items and judges."""
        ours, theirs = (list(map(spelling_key, each.families)) for each in (self, other))
        if odd := set(ours) ^ set(theirs):
            raise InputError(
                "panel",
                f"{other.source} and {self.source} need the same judges, but only one has "
                f"{named(sorted(odd))}.",
            )
        if self.items is None or other.items is None:
            if self.items != other.items or len(self.scores) != len(other.scores):
                raise InputError(
                    "panel",
                    f"{other.source} and {self.source} cannot be paired. Give both a column of "
                    "item ids, or neither and the same rows.",
                )
            rows = np.arange(len(self.scores))
        else:
            row_of = {item: row for row, item in enumerate(self.items)}
            rows = np.array([row_of.get(item, -1) for item in other.items])
            if (rows < 0).all():
                raise InputError("panel", f"{other.source} and {self.source} share no item id.")
        scores = self.scores[rows][:, [ours.index(judge) for judge in theirs]]
        truth = None if self.truth is None else np.where(rows < 0, np.nan, self.truth[rows])
        return np.where(rows[:, None] < 0, np.nan, scores), truth


def read_families(table: Table) -> list[tuple[str, str]]:
    """The pairs of judge and family in a table with those columns."""
    columns = [table.role("judge or model"), table.role("family")]
    if None in columns:
        raise InputError("panel", f"{table.name} needs the columns judge and family.")
    return list(zip(*(table.labels(str(each), missing="raise") for each in columns), strict=True))


def read_panel(
    table: Table,
    families: Sequence[tuple[str, str]],
    *,
    judge: str | None = None,
    item: str | None = None,
    score: str | None = None,
    truth: str | None = None,
    cluster: str | None = None,
) -> Panel:
    """The scores in ``table``. ``families`` pairs judges with families, unless a column does.

    With ``truth``, judges need no families.
    """
    if not len(table):
        raise InputError("panel", f"{table.name} has no rows.")
    may_be_wide = truth is not None and judge is None and score is None
    judge, item = table.role("judge", judge), table.role("item", item)
    truth = None if truth is None else table.column(truth)
    cluster = None if cluster is None else table.column(cluster)
    # With no other column to hold the scores, the one named for a judge holds them.
    is_wide = may_be_wide and {*table.columns} <= {judge, item, truth, cluster}
    if judge is not None and not is_wide:
        item = table.choose(item, "item", option="--item")
        score = table.choose(score, "judge's score", option="--score")
        return _long(table, families, judge, item, score, truth, cluster)
    if score is not None:
        raise InputError(
            "panel",
            f"--score {quoted(score)} is for a table with a row per item and judge, but "
            f"{table.name} has no column of judges. Name it with --judge.",
        )
    return _wide(table, families, item, truth, cluster)


def _placed(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Each judge's family. A family that is spelled in two ways must not count as two."""
    spelling: dict[str, str] = {}
    found: dict[str, str] = {}
    for judge, typed in dict.fromkeys(pairs):
        family = spelling.setdefault(spelling_key(typed), typed)
        if found.setdefault(judge, family) != family:
            raise InputError(
                "panel",
                f"The judge {quoted(judge)} is in two families, {quoted(found[judge])} and "
                f"{quoted(family)}.",
            )
    return found


def _sorted_codes(text: pl.Series, *, items: bool = False) -> tuple[Array, Ints]:
    """Items go by number, or else as they come, which keeps related ones together."""
    codes, labels = coded(text)
    keys = pl.Series(labels, dtype=pl.String)
    if items and (keys := keys.cast(pl.Int64, strict=False)).has_nulls():
        return labels, codes
    order = keys.arg_sort().to_numpy()
    return labels[order], np.argsort(order)[codes]


def _wide(
    table: Table,
    families: Sequence[tuple[str, str]],
    item: str | None,
    truth: str | None,
    cluster: str | None,
) -> Panel:
    if not families and truth is not None:
        numeric = table.numeric_columns()
        typed = zip(table.columns, table.header, strict=True)
        others = [
            name for name, head in typed if head.strip() and name not in (item, truth, cluster)
        ]
        families = [(name, name) for name in others if name in numeric or has_words(table, name)]
    if not families:
        raise InputError(
            "panel",
            f"Say which columns of {table.name} are judges, and of which family: "
            "--family NAME=JUDGE,JUDGE for each family, or --families TABLE.",
        )
    placed = _placed((table.column(judge), family) for judge, family in families)
    if clash := placed.keys() & {item, truth}:
        raise InputError("panel", f"Column {quoted(clash.pop())} cannot also be a judge.")
    items = None
    if item is not None:
        items = item_ids(table, item)
        problem = "as in an earlier row; each item needs one row."
        table.refuse(item, ~items.is_first_distinct(), problem)
    notes = list(table.notes)
    if unused := [name for name in table.columns if name not in (*placed, item, truth, cluster)]:
        notes.append(Note("unused", f"{table.name}: these columns are not used: {named(unused)}."))
    return Panel(
        table.name,
        None if items is None else items.to_list(),
        placed,
        np.column_stack([score_column(table, judge) for judge in placed]),
        None if truth is None else score_column(table, truth),
        tuple(notes),
        None if cluster is None else table.labels(cluster, missing="raise"),
    )


def _long(
    table: Table,
    families: Sequence[tuple[str, str]],
    judge: str,
    item: str,
    score: str,
    truth: str | None,
    cluster: str | None,
) -> Panel:
    notes = list(table.notes)
    judges = one_spelling(table.text(judge, missing="raise"), notes)
    names, columns = _sorted_codes(judges)
    ids, rows = _sorted_codes(item_ids(table, item), items=True)
    problem = "which this judge has scored before. Give one system's scores, one row for each."
    table.refuse(item, ~pl.Series(rows * len(names) + columns).is_first_distinct(), problem)
    if not families and (column := table.role("family")) is not None:
        pairs = pl.DataFrame({"judge": judges, "family": table.text(column, missing="raise")})
        families = pairs.unique(maintain_order=True).rows()
    if not families and truth is not None:
        families = [(name, name) for name in names]
    family_of = _placed((spelling_key(name), family) for name, family in dict.fromkeys(families))
    if unplaced := [name for name in names if spelling_key(name) not in family_of]:
        raise InputError(
            "panel",
            f"These judges have no family: {named(unplaced)}. Give {table.name} a column named "
            "family, or give --family NAME=JUDGE,JUDGE for each family.",
        )
    scores = np.full((len(ids), len(names)), np.nan)
    scores[rows, columns] = score_column(table, score)
    trusted = None
    if truth is not None:
        cells, trusted = score_column(table, truth), np.full(len(ids), np.nan)
        np.fmax.at(trusted, rows, cells)
        problem = "but another row gives this item a different trusted score."
        table.refuse(truth, cells < trusted[rows], problem)
    placed = {name: family_of[spelling_key(name)] for name in names}
    clusters = None
    if cluster is not None:
        labels, clusters = table.labels(cluster, missing="raise"), np.empty(len(ids), object)
        clusters[rows] = labels
        problem = "but another row puts this item in a different cluster."
        table.refuse(cluster, clusters[rows] != labels, problem)
    return Panel(table.name, ids.tolist(), placed, scores, trusted, tuple(notes), clusters)
