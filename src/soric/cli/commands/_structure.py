"""The columns of covariates and layers, as the keywords that a method takes for them."""

import inspect
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from soric.core.arrays import Array, Bools
from soric.core.catalog import FAMILIES, Procedure, catalog
from soric.core.discoveries import Discoveries
from soric.core.statements import Declined
from soric.tables import PValues, Table
from soric.tables.columns import name_key, quoted
from soric.tables.producers import ROLES
from soric.tables.pvalues import check_present, read_weights


def default_method(n_covariates: int, n_layers: int) -> str:
    """The method that is declared the default for the side information given."""
    if n_covariates and n_layers:
        raise ValueError("No method takes both --covariate and --layer.")
    given = "layers" if n_layers else ("nothing", "covariate", "covariates")[min(n_covariates, 2)]
    entries = (entry for family in FAMILIES for entry in catalog(family))
    return next(entry.short_name for entry in entries if entry.default_for == given)


def takes(entry: Procedure, keyword: str) -> bool:
    """Whether a method has this option."""
    return keyword in inspect.signature(entry.function).parameters


def lacks_flag(entry: Procedure, keyword: str, offered: Container[str]) -> bool:
    """Whether a method cannot do without an option that the command does not offer."""
    own = inspect.signature(entry.function).parameters.get(keyword)
    required = own is not None and own.default is own.empty
    return required and keyword != entry.call.args[0] and keyword not in offered


def _takers(keyword: str) -> str:
    return " or ".join(e.short_name for e in catalog() if e.adjusts_pvalues and takes(e, keyword))


def in_rows(pvalues: PValues, flags: Bools) -> Bools:
    """Which rows of the table hold a flagged p-value."""
    rows = np.zeros(pvalues.n_rows, dtype=bool)
    rows[flags if pvalues.rows is None else pvalues.rows[flags]] = True
    return rows


def refuse_missing(table: Table, pvalues: PValues) -> None:
    """What --missing raise asks for, with the line."""
    gaps = in_rows(pvalues, np.isnan(pvalues.values))
    check_present(table, pvalues.column, gaps, "which --missing raise does not allow")


def weights(table: Table, pvalues: PValues, column: str) -> Array:
    """The column of --weights."""
    (column,) = table.distinct([column], "--weights", [pvalues.column])
    return pvalues.select(read_weights(table, column, in_rows(pvalues, ~np.isnan(pvalues.values))))


def _labels(table: Table, pvalues: PValues, column: str) -> Array:
    return pvalues.select(np.where(table.gaps(column), np.array(None), table.labels(column)))


def _one_or_all(entry: Procedure, columns: dict[str, Array], one: str, many: str, flag: str) -> Any:
    if not columns or takes(entry, many):
        return {many: columns or None}
    if len(columns) > 1 and takes(entry, one):
        raise ValueError(f"{entry.short_name} takes one {flag}; {_takers(many)} takes several.")
    return {one: next(iter(columns.values()))}


def covariate_options(
    entry: Procedure,
    table: Table,
    pvalues: PValues,
    covariates: Sequence[str],
    categories: Sequence[str],
) -> Any:
    """The method's covariate argument. A column is numeric if it is mostly numbers."""
    names = table.distinct([*covariates, *categories], "--covariate", [pvalues.column])
    if errors := [name for name in names if name_key(name) in map(name_key, ROLES["se"])]:
        raise Declined(
            "leaky_covariate",
            f"Column {quoted(errors[0])} is a standard error. One that came out small makes its "
            "own p-value small, so as a covariate it would favour false discoveries. Give one that "
            "ignores the groups, such as the mean count, the allele frequency or the sample size.",
        )
    numeric = set(names[: len(covariates)]).intersection(table.numeric_columns() if names else ())
    columns = {
        name: pvalues.select(table.numbers(name))
        if name in numeric
        else _labels(table, pvalues, name)
        for name in names
    }
    return _one_or_all(entry, columns, "covariate", "covariates", "--covariate")


def layer_options(entry: Procedure, table: Table, pvalues: PValues, layers: Sequence[str]) -> Any:
    """The method's layers or groups. The method itself says whether a test may lack a label."""
    columns = {}
    for name in table.distinct(layers, "--layer", [pvalues.column]):
        columns[name] = labels = _labels(table, pvalues, name)
        gaps, untested = pvalues.select(table.gaps(name)), np.isnan(pvalues.values)
        if not (gaps & ~untested).any():
            labels[gaps] = ""
    return _one_or_all(entry, columns, "groups", "layers", "--layer")


def refuse_unlabelled(table: Table, pvalues: PValues, layers: Sequence[str]) -> None:
    """Name the line of the first test that has no label in a layer, if there is one."""
    for name in layers:
        if (gaps := table.gaps(name) & in_rows(pvalues, ~np.isnan(pvalues.values))).any():
            problem = "but --layer needs a label there."
            raise table.cell_error(table.series(name), int(gaps.argmax()), problem)


def levels(entry: Procedure, alpha: float, layer_alphas: Sequence[float], n_layers: int) -> Any:
    """The `alpha` argument: --alpha is the rows' level, and each layer's unless it has its own."""
    if not layer_alphas:
        return alpha
    if not takes(entry, "layers") or len(layer_alphas) != n_layers:
        raise ValueError(f"Give one --layer-alpha for each --layer of {_takers('layers')}.")
    return [*layer_alphas, alpha]


def _grouped_layers(result: Discoveries) -> list[Any]:
    return [each for each in getattr(result, "layers", ()) if each.partition.codes is not None]


def selects_only_groups(result: Discoveries) -> bool:
    """Whether the claim is about groups, and not about each of their rows."""
    return 0 < len(_grouped_layers(result)) == len(getattr(result, "layers", ()))


def layer_facts(result: Discoveries) -> dict[str, str]:
    """A summary line for each layer of groups."""
    return {
        f"Layer {number}": f"{each.name}: {each.n_selected:,} of {each.m:,}, {each.guarantee}"
        for number, each in enumerate(_grouped_layers(result), start=1)
    }


def findings(result: Discoveries, *, learned: bool) -> dict[str, Array]:
    """What the method found besides the verdict: selected groups, `learned` weights, lfdrs."""
    found = {f"{each.name}_selected": each.in_selected for each in _grouped_layers(result)}
    if learned and "weight" in (columns := result.columns()):
        found["weight"] = columns["weight"]
    return found | ({"lfdr": result.lfdr} if hasattr(result, "lfdr") else {})
