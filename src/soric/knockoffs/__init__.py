"""Which features matter, given all the others: knockoffs and conditional randomisation tests."""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.core.privacy import PrivateDiscoveries
    from soric.knockoffs.conditional_randomisation import crt
    from soric.knockoffs.copula import Copula
    from soric.knockoffs.deep import Deep
    from soric.knockoffs.diagnostics import Diagnostics, diagnose
    from soric.knockoffs.fixed_x import FixedX
    from soric.knockoffs.gaussian import Gaussian
    from soric.knockoffs.ghost import from_summary
    from soric.knockoffs.hidden_markov import HiddenMarkov
    from soric.knockoffs.markov import MarkovChain
    from soric.knockoffs.metropolis import Metropolis
    from soric.knockoffs.multilayer_knockoffs import multilayer, multilayer_filter
    from soric.knockoffs.private import private_select
    from soric.knockoffs.results import FeatureDiscoveries, Layer, LayeredSelection, Selection
    from soric.knockoffs.s_matrix import s_vector
    from soric.knockoffs.scip import SCIP
    from soric.knockoffs.selection import select
    from soric.knockoffs.thresholds import threshold
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "SCIP",
    "Copula",
    "Deep",
    "Diagnostics",
    "FeatureDiscoveries",
    "FixedX",
    "Gaussian",
    "HiddenMarkov",
    "Layer",
    "LayeredSelection",
    "MarkovChain",
    "Metropolis",
    "PrivateDiscoveries",
    "Selection",
    "crt",
    "diagnose",
    "from_summary",
    "multilayer",
    "multilayer_filter",
    "private_select",
    "s_vector",
    "select",
    "threshold",
]
