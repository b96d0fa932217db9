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
        "If the new points are drawn like these rows, as after a random split that left them in "
        f"order, {option('robust', False)} gives the usual, sharper answer. For intervals at later "
        "times, use conformal.adaptive (the command's --adaptive)."
    )


class Order(Enum):
    """Scores along their rows: like noise, dependent, or with a level that shifts.

    Sorted or grouped rows look like a series too, and for them the plain level is exact.
    """

    PLAIN, SERIES, SHIFTING = "plain", "series", "shifting"

    @classmethod
    def assumed_by(cls, guarantee: Guarantee) -> "Order":
        """The order that `guarantee` was stated for."""
        return next((each for each in _ASSUMED if guarantee.assumes(_ASSUMED[each])), cls.PLAIN)

    @property
    def weight(self) -> int:
        """What a miss counts for: 2 allows for errors twice as common (Cauchois et al. 2024)."""
        return _WEIGHTS[self]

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


_WEIGHTS = {Order.PLAIN: 1, Order.SERIES: 2, Order.SHIFTING: 8}
_ASSUMED = {Order.SERIES: assumptions.SERIES, Order.SHIFTING: assumptions.SHIFTING}
_SEEN = {
    Order.SERIES: "depend on their order, as in a time series, so the answer allows for twice"
    " as many large ones",
    Order.SHIFTING: "shift in size along the rows, so the answer allows for eight times as many"
    " large ones",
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
            "The calibration errors behave as a time series that drifts like a random walk, so no "
            f"fixed threshold would hold for later points. {_ways_on()}",
        )
    return Order.SHIFTING if seen.shifts else Order.SERIES if seen.series else Order.PLAIN


def order_of_losses(losses: Floats, robust: bool) -> Order:
    """The order of the rows' total losses."""
    return order_of(losses[LAST].sum(axis=1), robust, sparse=True)
