"""Tests and intervals that stay valid however often you look, and whenever you stop."""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.sequential.bounded import BoundedMean
    from soric.sequential.group_sequential import (
        GroupSequentialTest,
        SpendingBounds,
        spending_bounds,
    )
    from soric.sequential.monitoring import Monitoring, monitor, monitor_counts
    from soric.sequential.normal import GaussianMean, TTest
    from soric.sequential.planning import StoppingTimes
    from soric.sequential.poisson import PoissonRate
    from soric.sequential.process import EProcess, History, SequentialTest
    from soric.sequential.product import Product
    from soric.sequential.proportions import TwoProportions
    from soric.sequential.sequences import ConfidenceSequence, confidence_sequence
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "BoundedMean",
    "ConfidenceSequence",
    "EProcess",
    "GaussianMean",
    "GroupSequentialTest",
    "History",
    "Monitoring",
    "PoissonRate",
    "Product",
    "SequentialTest",
    "SpendingBounds",
    "StoppingTimes",
    "TTest",
    "TwoProportions",
    "confidence_sequence",
    "monitor",
    "monitor_counts",
    "spending_bounds",
]
