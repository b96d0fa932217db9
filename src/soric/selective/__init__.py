"""Intervals and tests that stay valid after the data chose the question."""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.selective.clustering import ChangeTest, change_points, clusters, groups
    from soric.selective.conditional import ConditionalIntervals, polyhedral
    from soric.selective.false_coverage import SelectedIntervals, fcr
    from soric.selective.generalized_thinning import BinaryFission, binary_fission, generalized_thin
    from soric.selective.markers import Markers, cluster_markers
    from soric.selective.networks import network_change_points, saliency
    from soric.selective.regression import lasso
    from soric.selective.separation import SeparationTest
    from soric.selective.shrinkage import ShrunkIntervals, shrink
    from soric.selective.simultaneous import PosiIntervals, posi, posi_constant
    from soric.selective.stepwise import forward_stepwise
    from soric.selective.thinning import Folds, fission, thin
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "BinaryFission",
    "ChangeTest",
    "ConditionalIntervals",
    "Folds",
    "Markers",
    "PosiIntervals",
    "SelectedIntervals",
    "SeparationTest",
    "ShrunkIntervals",
    "binary_fission",
    "change_points",
    "cluster_markers",
    "clusters",
    "fcr",
    "fission",
    "forward_stepwise",
    "generalized_thin",
    "groups",
    "lasso",
    "network_change_points",
    "polyhedral",
    "posi",
    "posi_constant",
    "saliency",
    "shrink",
    "thin",
]
