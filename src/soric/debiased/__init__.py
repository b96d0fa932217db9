"""Intervals and tests for regression coefficients when there may be more columns than rows."""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.debiased.diagnostics import Diagnostics, diagnose
    from soric.debiased.inference import DebiasedIntervals, lasso, step_down
    from soric.debiased.projection import Directions, directions
    from soric.debiased.scaled import ScaledLasso, scaled_lasso
    from soric.debiased.streaming import Streaming
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "DebiasedIntervals",
    "Diagnostics",
    "Directions",
    "ScaledLasso",
    "Streaming",
    "diagnose",
    "directions",
    "lasso",
    "scaled_lasso",
    "step_down",
]
