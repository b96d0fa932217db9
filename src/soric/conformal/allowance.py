"""The allowance for rows in time order, for procedures that compute scores of their own."""

from dataclasses import dataclass

import numpy as np

from soric.conformal.assumptions import unless_drifting, with_drift_term
from soric.conformal.serial import Order, order_of
from soric.conformal.serial_rule import WEIGHTS
from soric.core.arrays import Data
from soric.core.checks import check_alpha, check_choice, check_count
from soric.core.dates import as_dates
from soric.core.guarantee import Guarantee
from soric.core.inputs import as_floats
from soric.core.labels import aligned
from soric.core.statements import Assumption, Declined


@dataclass(frozen=True)
class DriftAllowance:
    """The lower level at which to take the `quantile` of scores that behave as a time series.

    It uses only their ranks, so they may be on any scale, tied or infinite.

    Attributes:
        weight: What a miss counts for at a level of 0.1: 1, 2, 4 and so on.

    Examples:
        >>> from soric import conformal
        >>> conformal.DriftAllowance.of([3, 1, 2]).weight
        1
        >>> conformal.DriftAllowance(2).level(0.1, 500)
        0.05
    """

    weight: int = 1

    def __post_init__(self) -> None:
        check_choice(self.weight, "weight", WEIGHTS)

    @classmethod
    def of(cls, scores: Data, *, robust: bool = True, dates: Data = None) -> "DriftAllowance":
        """The allowance for `scores` in the order of their `dates`, or else as given.

        Without `robust` there is none. A drift that `intervals` would decline gets the largest
        weight, since scores alone do not tell it from rows that are grouped.
        """
        values = as_floats(scores, "scores", allow_infinite=True)
        aligned(scores=scores, dates=dates)
        if (times := as_dates(dates, len(values), "scores")) is not None:
            rows = np.argsort(times, kind="stable")
            values, times = values[rows], times[rows]
        try:
            return cls(order_of(values, robust, dates=times, sparse=True).weight)
        except Declined:
            return cls(WEIGHTS[-1])

    def level(self, alpha: float, n: int) -> float:
        """The level to use in place of `alpha`; no lower than `n` scores can certify."""
        return Order(self.weight).level(check_alpha(alpha), check_count(n, "n", least=0))

    def guarantee(self, base: Guarantee, n: int) -> Guarantee:
        """`base`, with how much drift the level for `n` scores covers."""
        if self.weight == 1:
            return unless_drifting(base)
        times = base.error_bound / self.level(base.error_bound, n)
        covered = (
            f"The drift term is 0 if no range of scores is more than {times:.4g} times as common "
            "among new points as in the calibration."
        )
        return with_drift_term(base.assuming(Assumption("series", covered)))
