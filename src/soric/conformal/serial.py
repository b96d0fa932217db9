"""What the order of the calibration rows means for the level and the guarantee."""

import math
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from soric.conformal import assumptions
from soric.conformal.serial_checks import Sides, sampled
from soric.conformal.serial_rule import WEIGHTS, Rows, miss_weight, ways_on
from soric.core.arrays import Array, Floats, Ints
from soric.core.checks import check_choice
from soric.core.guarantee import Guarantee
from soric.core.results import Result
from soric.core.statements import Note

_Found = TypeVar("_Found", bound=Result)

_DEEPEST = 12  # Decades of alpha; more could overflow.


@dataclass(frozen=True, order=True)
class Order:
    """The allowance for rows in some order. Sorted or grouped rows get it too, and need none.

    Attributes:
        weight: What a miss counts for at a level of 0.1. 2 allows for errors twice as common
            (Cauchois et al. 2024).
    """

    weight: int = 1

    @classmethod
    def assumed_by(cls, guarantee: Guarantee) -> "Order":
        """The order that `guarantee` was stated for."""
        stated = (each for each in WEIGHTS if assumptions.series(each) in guarantee.assumptions)
        return cls(next(stated, 1))

    def weight_at(self, alpha: float) -> float:
        """What a miss counts for at `alpha`. Below 0.1 it rises as under proportional hazards."""
        return float(self.weight ** min(max(-math.log10(alpha), 1), _DEEPEST))

    def level(self, alpha: float, n: int) -> float:
        """The level at which to calibrate on `n` scores; no lower than they can certify."""
        return max(alpha / self.weight_at(alpha), min(alpha, 1 / (n + 1)))

    def margin(self, alpha: float, scores: Floats, level: float | None = None) -> float:
        """What to add to the threshold where `scores` are too few for `alpha` over the weight.

        Their tail is continued as an exponential one, at the rate of their largest quarter.
        `level` is the one that was reached, if higher than `self.level`.
        """
        n = len(scores)
        shortfall = (level or self.level(alpha, n)) / (alpha / self.weight_at(alpha))
        if shortfall == 1 or n < 4:
            return 0.0
        top = np.sort(scores)[-(n // 4 + 1) :]
        with np.errstate(over="ignore", invalid="ignore"):
            return float(np.nan_to_num(np.mean(top[1:] - top[0]) * math.log(shortfall), nan=np.inf))

    def pvalues(self, p: Floats) -> Floats:
        """Conformal p-values that allow for this order."""
        return p if self.weight == 1 else np.minimum(self.weight * p, 1)

    def guarantee(self, base: Guarantee) -> Guarantee:
        """`base`, a guarantee under exchangeability, for rows in this order."""
        if self.weight == 1:
            exchangeable = any(map(base.assumes, assumptions.ORDER_FREE))
            return assumptions.unless_drifting(base) if exchangeable else base
        for each in assumptions.ORDER_FREE:
            base = base.replacing(each)
        return assumptions.with_drift_term(base.assuming(assumptions.series(self.weight)))

    def notes(self) -> tuple[Note, ...]:
        """What was seen and done, and the ways on."""
        if self.weight == 1:
            return ()
        seen = (
            "The calibration rows behave as a time series, so the answer allows for "
            f"at least {self.weight:,} times as many large errors."
        )
        return (Note("series", f"{seen} {ways_on()}"),)

    def marked(self, found: _Found) -> _Found:
        """`found`, with the guarantee and the note for this order."""
        guarantee = self.guarantee(found.guarantee)
        return replace(found, guarantee=guarantee, notes=(*self.notes(), *found.notes))


PLAIN = Order()


def order_of(
    scores: Floats | None,
    robust: bool,
    sides: Sides | None = None,
    *,
    dates: Array | None = None,
    groups: Ints | None = None,
    chances: Floats | None = None,
    sparse: bool = False,
) -> Order:
    """The order of `scores`, which are None where the user said how the rows are related.

    The rows are read by their `dates`, if those are in order. The rest is as in `Rows`.

    Raises:
        Declined: If they are a series that drifts, which no fixed threshold can follow.
    """
    if not check_choice(robust, "robust", (False, True)) or scores is None:
        return PLAIN
    return Order(miss_weight(Rows(scores, sides, chances, groups, sparse), dates))


def order_of_losses(losses: Floats, robust: bool, dates: Array | None) -> Order:
    """The order of the rows' total losses."""
    read = losses[sampled(len(losses))] if dates is None else losses
    return order_of(read.sum(axis=1), robust, dates=dates, sparse=True)
