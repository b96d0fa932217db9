"""Procedures that control the familywise error rate: the chance of any false rejection."""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.fwer.classical import bonferroni, hochberg, holm, holm_sidak, k_fwer, sidak
    from soric.fwer.closure import ClosedDiscoveries, closed_test
    from soric.fwer.comparisons import Comparisons, contrasts
    from soric.fwer.gates import gatekeeping
    from soric.fwer.graph import Graph
    from soric.fwer.graph_function import graphical
    from soric.fwer.graph_looks import SequentialRejections
    from soric.fwer.graph_power import GraphPower
    from soric.fwer.graph_testing import GraphDiscoveries
    from soric.fwer.one_way import dunnett, tukey
    from soric.fwer.ordered import fallback, fixed_sequence
    from soric.fwer.permutation import PermutationDiscoveries, westfall_young
    from soric.fwer.post_hoc import TrueDiscoveries, true_discoveries
    from soric.fwer.rejections import Rejections
    from soric.fwer.simes_closure import hommel
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "ClosedDiscoveries",
    "Comparisons",
    "Graph",
    "GraphDiscoveries",
    "GraphPower",
    "PermutationDiscoveries",
    "Rejections",
    "SequentialRejections",
    "TrueDiscoveries",
    "bonferroni",
    "closed_test",
    "contrasts",
    "dunnett",
    "fallback",
    "fixed_sequence",
    "gatekeeping",
    "graphical",
    "hochberg",
    "holm",
    "holm_sidak",
    "hommel",
    "k_fwer",
    "sidak",
    "true_discoveries",
    "tukey",
    "westfall_young",
]
