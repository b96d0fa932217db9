"""Testing in groups, layers and trees, and across studies."""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.structured.conjunction import Replicated, partial_conjunction, replicability
    from soric.structured.dagger import DagDiscoveries, dag
    from soric.structured.layers import Layer, LayeredDiscoveries
    from soric.structured.pfilter import p_filter
    from soric.structured.tree import group_bh, tree_bh
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "DagDiscoveries",
    "Layer",
    "LayeredDiscoveries",
    "Replicated",
    "dag",
    "group_bh",
    "p_filter",
    "partial_conjunction",
    "replicability",
    "tree_bh",
]
