"""Covariates and layers as the keywords that a method takes, and what it found with them."""

import inspect
from collections.abc import Container, Sequence
from typing import Any

from soric.core.arrays import Array
from soric.core.catalog import FAMILIES, Procedure, catalog
from soric.core.discoveries import Discoveries
from soric.core.statements import option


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


def one_or_all(entry: Procedure, columns: dict[str, Array], one: str, many: str) -> Any:
    """The columns under the keyword that the method has: for `one` of them, or `many`."""
    if not columns or takes(entry, many):
        return {many: columns or None}
    if len(columns) > 1 and takes(entry, one):
        raise ValueError(
            f"{entry.short_name} takes one {option(many)}; {_takers(many)} takes several."
        )
    return {one: next(iter(columns.values()))}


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
