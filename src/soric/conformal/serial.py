"""What the order of the calibration rows means for the level and the guarantee."""

from dataclasses import replace
from enum import Enum
from typing import TypeVar

import numpy as np

from soric.conformal import assumptions
from soric.conformal.serial_checks import LAST, Sides, patterns
from soric.core.arrays import Floats
from soric.core.checks import check_choice
from soric.core.guarantee import Guarantee
from soric.core.results import Result
from soric.core.statements import Declined, Note, option

_Found = TypeVar("_Found", bound=Result)


def _ways_on() -> str:
    return (
        "If the rows are only sorted or grouped, and the new points are drawn like them all, as "
        f"after a random split, give {option('robust', False)}. For intervals at later times, use "
        "conformal.adaptive (the command's --adaptive)."
    )


class Order(Enum):
    """Scores along their rows: like noise, in runs, a steady series, or noise that grows.

    Sorted or grouped rows give runs and growth too, and for them the plain level is exact.
    """

    PLAIN, RUNS, SERIES, GROWING = "plain", "runs", "series", "growing"

    @classmethod
    def assumed_by(cls, guarantee: Guarantee) -> "Order":
        """The order that `guarantee` was stated for."""
        return next((each for each in _ASSUMED if guarantee.assumes(_ASSUMED[each])), cls.PLAIN)

    @property
    def weight(self) -> int:
        """What a miss counts for: 2 allows for errors twice as common (Cauchois et al. 2024)."""
        return 2 if self is Order.SERIES else 1

    def level(self, alpha: float, n: int) -> float:
        """The level at which to calibrate on `n` scores; no lower than they can certify."""
        return max(alpha / self.weight, min(alpha, 1 / (n + 1)))

    def pvalues(self, p: Floats) -> Floats:
        """Conformal p-values that allow for this order."""
        return p if self.weight == 1 else np.minimum(self.weight * p, 1)

    def guarantee(self, base: Guarantee) -> Guarantee:
        """`base`, a guarantee under exchangeability, for rows in this order."""
        if self is Order.PLAIN:
            return base
        for each in assumptions.ORDER_FREE:
            base = base.replacing(each)
        return assumptions.with_drift_term(base.assuming(_ASSUMED[self]))

    def notes(self) -> tuple[Note, ...]:
        """What was seen and done, and the ways on."""
        if self is Order.PLAIN:
            return ()
        return (Note(self.value, f"The calibration errors {_SEEN[self]}. {_ways_on()}"),)

    def marked(self, found: _Found) -> _Found:
        """`found`, with the guarantee and the note for this order."""
        if self is Order.PLAIN:
            return found
        guarantee = self.guarantee(found.guarantee)
        return replace(found, guarantee=guarantee, notes=(*self.notes(), *found.notes))

    def refuse_growth(self) -> None:
        """For bare numbers, which cannot carry a drift term."""
        if self is Order.GROWING:
            raise Declined("drifting_errors", self.notes()[0])


_ASSUMED = {
    Order.RUNS: assumptions.RUNS,
    Order.SERIES: assumptions.SERIES,
    Order.GROWING: assumptions.GROWING,
}
_SEEN = {
    Order.RUNS: "are alike in neighbouring rows, so nothing is promised for points that come later",
    Order.SERIES: "behave as a time series, so each counts double to allow for drift",
    Order.GROWING: "grow along the rows, so nothing is promised for points that come later",
}


def order_of(
    scores: Floats | None, robust: bool, sides: Sides | None = None, *, sparse: bool = False
) -> Order:
    """The order of `scores`, which are None where the user said how the rows are related.

    `sides` and `sparse` are as for `patterns`.

    Raises:
        Declined: If they are a series that drifts, which no fixed threshold can follow.
    """
    if not check_choice(robust, "robust", (False, True)) or scores is None:
        return Order.PLAIN
    seen = patterns(scores, sides, sparse)
    if seen.drifts:
        raise Declined(
            "drifting_errors",
            "The calibration errors behave as a time series that grows or wanders, so no fixed "
            f"threshold would hold for later points. {_ways_on()}",
        )
    if seen.series:
        return Order.SERIES
    return Order.GROWING if seen.grows else Order.RUNS if seen.runs else Order.PLAIN


def order_of_losses(losses: Floats, robust: bool) -> Order:
    """The order of the rows' total losses."""
    return order_of(losses[LAST].sum(axis=1), robust, sparse=True)
