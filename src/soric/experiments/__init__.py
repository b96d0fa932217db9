"""A/B tests that may be read at any time, with one FDR over all experiments, metrics and arms."""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.experiments.process import Comparison
    from soric.experiments.results import Comparisons, Looks
    from soric.experiments.summaries import from_summaries
    from soric.experiments.units import Ratio, analyze
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = ["Comparison", "Comparisons", "Looks", "Ratio", "analyze", "from_summaries"]
