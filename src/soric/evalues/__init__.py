"""E-values: making them, merging them, and FDR control under any dependence.

Every function takes `scale="e"` or `scale="log"` (natural logarithms); 0 and infinity are allowed.
"""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.core.evalues import AggregateEValues
    from soric.evalues.boosting import boost
    from soric.evalues.calibrators import from_p, to_p
    from soric.evalues.closed_e_bh import ClosedEDiscoveries, closed_ebh
    from soric.evalues.e_bh import EDiscoveries, ebh
    from soric.evalues.induced_evalues import induced
    from soric.evalues.merging import assemble, combine, merge
    from soric.evalues.projection import Projection, project
    from soric.evalues.ratios import likelihood_ratio, normal_mixture
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "AggregateEValues",
    "ClosedEDiscoveries",
    "EDiscoveries",
    "Projection",
    "assemble",
    "boost",
    "closed_ebh",
    "combine",
    "ebh",
    "from_p",
    "induced",
    "likelihood_ratio",
    "merge",
    "normal_mixture",
    "project",
    "to_p",
]
