"""A plan's test of the p-values in a table, with a row for each hypothesis and look."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from soric.core.arrays import Floats, Ints
from soric.core.scales import from_log, to_log
from soric.core.statements import InputError
from soric.fwer import Rejections, SequentialRejections
from soric.plans.plan import Plan
from soric.tables import PValues, Table, adjusted_columns
from soric.tables.columns import quoted
from soric.tables.producers import ROLES


def _spelling(name: Any) -> str:
    return " ".join(str(name).split()).casefold()


def places_of(names: Sequence[str], labels: Sequence[str], source: str) -> Ints:
    """Each label's place among the names. Letter case may differ."""
    fold = _spelling if len(set(map(_spelling, names))) == len(names) else str
    known = {fold(name): place for place, name in enumerate(names)}
    for label in labels:
        if fold(label) not in known:
            raise InputError(
                "names", f"{source} has {label!r}; the plan has only {', '.join(names)}."
            )
    return np.array([known[fold(label)] for label in labels], dtype=np.intp)


def one_each(names: Sequence[str], places: Ints, source: str) -> Ints:
    """Which entry is each name's, of which it must have just one."""
    for name, count in zip(names, np.bincount(places, minlength=len(names)), strict=True):
        if count != 1:
            raise InputError(
                "names",
                f"{source} has {count or 'no'} values for {name!r}. Give one, or NA if it "
                "was not tested.",
            )
    return np.argsort(places)


def _name_column(plan: Plan, table: Table, given: str | None, p_column: str) -> str:
    if given is not None:
        return table.column(given)
    names = set(map(_spelling, plan.graph.endpoints))
    matches = {
        column: len(names & set(map(_spelling, table.series(column).head(5000))))
        for column in table.columns[:200]
        if column != p_column
    }
    best = [column for column, count in matches.items() if count and count == max(matches.values())]
    if not best:
        listed = ", ".join(plan.graph.endpoints)
        raise InputError(
            "names", f"{table.name} has no column with the plan's hypotheses ({listed})."
        )
    if len(best) > 1:
        raise InputError(
            "names",
            f"Both {quoted(best[0])} and {quoted(best[1])} hold names; choose with --names.",
        )
    return best[0]


def _look_numbers(table: Table, column: str, places: Ints, most: int) -> Ints:
    looks = table.numbers(column, missing="raise")
    for row in np.flatnonzero(~np.isin(looks, np.arange(1, most + 1))):
        raise table.cell_error(table.series(column), row, f"but the plan has looks 1 to {most}.")
    first = np.unique(places * most + looks, return_index=True)[1]
    for row in np.setdiff1d(np.arange(len(looks)), first):
        raise table.cell_error(table.series(column), row, "which its hypothesis already has.")
    return looks.astype(np.intp) - 1


def _observed(plan: Plan, table: Table, column: str, nodes: Ints, looks: Ints) -> dict[str, Floats]:
    found, values = np.full((len(plan.graph), looks.max() + 1), np.nan), table.numbers(column)
    for row in np.flatnonzero(~np.isnan(values)):
        if abs(found[nodes[row], looks[row]] - values[row]) > 0:
            problem = "but co-primary endpoints share their information."
            raise table.cell_error(table.series(column), row, problem)
        found[nodes[row], looks[row]] = values[row]
    return dict(zip(plan.graph.names, found, strict=True))


def test_table(
    plan: Plan, table: Table, p: PValues, names: str | None, look: str | None, information: Any
) -> tuple[Rejections, dict[str, Any], str]:
    """The plan's test of a table's p-values, the columns to add to it, and what was read.

    `information` is a column's name, or else as in `Plan.test`.
    """
    graph, column = plan.graph, _name_column(plan, table, names, p.column)
    labels = [str(label) for label in table.labels(column, missing="raise")]
    places = places_of(graph.endpoints, labels, table.name)
    sizes = [len(graph.coprimary.get(name, "1")) for name in graph.names]
    nodes, read = np.repeat(np.arange(len(graph)), sizes)[places], [column, p.column]
    more: dict[str, Any] = {}
    if plan.looks is None:
        if look is not None or information is not None:
            raise InputError("look", "--look and --information need a plan with [looks].")
        result = plan.test(p.values[one_each(graph.endpoints, places, table.name)], scale=p.scale)
        adjusted = np.asarray(result.adjusted)
    else:
        read.append(table.choose(look, "look", option="--look"))
        looks = _look_numbers(
            table, read[-1], places, max(map(len, plan.looks.information.values()))
        )
        values = np.full((len(graph.endpoints), looks.max() + 1), np.nan)
        values[places, looks] = p.values
        usual = ROLES["information"] + ("events",) * bool(plan.looks.planned)
        name = table.find(usual) if information is None else None
        if name := table.column(information) if isinstance(information, str) else name:
            read.append(name)
        observed = _observed(plan, table, name, nodes, looks) if name else information
        result = plan.test(values, scale=p.scale, information=observed)
        assert isinstance(result, SequentialRejections)
        adjusted = from_log(to_log(np.asarray(result.adjusted), "p"), p.scale)
        bounds, rows = np.full(result.schedule.turns.shape, np.nan), result.boundaries()
        bounds[list(map(graph.position, rows["hypothesis"])), rows["look"] - 1] = rows["boundary_p"]
        at = result.look[nodes]
        more = {"boundary_p": bounds[nodes, looks], "rejected_at": np.where(at > 0, at, np.nan)}
    columns = adjusted_columns(p, adjusted[nodes], result.rejected[nodes]) | more
    return result, columns, f"{table.name}, columns {', '.join(map(quoted, read))}"
