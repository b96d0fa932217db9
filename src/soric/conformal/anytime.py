"""Anytime-valid conformal prediction: one promise for every batch, however many come."""

from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from soric.conformal import assumptions, entries
from soric.conformal.anytime_betting import Betting
from soric.conformal.anytime_spending import Spending
from soric.conformal.classification import SetCalibration
from soric.conformal.e_prediction import unwrap
from soric.conformal.regression import IntervalCalibration
from soric.conformal.results import PredictionIntervals, PredictionSets
from soric.conformal.serial import Order
from soric.core.arrays import Data, Labels
from soric.core.checks import check_alpha, check_count, check_number
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.labels import aligned, row_labels, same_labels
from soric.core.randomness import Seed
from soric.core.state import Stateful, in_turn
from soric.core.statements import InputError, option

_Result = TypeVar("_Result", PredictionIntervals, PredictionSets)


def _not_empty(inputs: Data) -> Data:
    if np.shape(inputs)[:1] == (0,):
        raise InputError("predictions", "A batch needs at least one new point.")
    return inputs


@documented(entries.ANYTIME)
class Anytime(Stateful):
    """Anytime-valid conformal prediction: intervals or sets that cover all batches together.

    Each batch may have its own calibration, model and distribution. Its split conformal sets spend
    a part of `alpha`, in whole ranks, so the chance of any miss, ever, is at most `alpha`.

    Args:
        alpha: The chance that any new point of any batch is missed.
        horizon: The number of batches expected, which share `alpha` evenly. Without it, and
            beyond it, batch t spends 1 / (t + 9) of what is left.
        stake: Use e-prediction instead, with this share of a martingale put on each batch; 1 is
            the published product. Its sets are far larger, and need fresh calibration rows and
            the outcomes of each batch.

    Attributes:
        n_batches: How many batches have been predicted.

    Examples:
        >>> from soric import conformal
        >>> running = conformal.Anytime(alpha=0.1)
        >>> held = conformal.IntervalCalibration([0] * 99, range(1, 100))
        >>> running.predict_interval(held, [5]).upper.tolist()
        [104.0]
        >>> running
        <Anytime: 1 batch, 0.09 of 0.1 left>
    """

    def __init__(
        self, *, alpha: float = 0.1, horizon: int | None = None, stake: float | None = None
    ) -> None:
        self.alpha = check_alpha(alpha)
        self.horizon = None if horizon is None else check_count(horizon, "horizon")
        self.stake = None if stake is None else check_number(stake, "stake", positive=True)
        if self.stake is not None and self.stake > 1:
            raise InputError("stake", f"stake is {stake!r}; it is a share, so at most 1.")
        if self.stake and self.horizon:
            raise InputError("stake", f"Give {option('horizon')} or {option('stake')}, not both.")
        self._rule = (
            Betting(self.alpha, self.stake) if self.stake else Spending(self.alpha, self.horizon)
        )
        self.n_batches = 0
        self._labels: Labels = None

    @property
    def remaining(self) -> float:
        """Without `stake`, the part of `alpha` that is not yet spent."""
        return self._rule.remaining if isinstance(self._rule, Spending) else self.alpha

    @property
    def evalue(self) -> float:
        """With `stake`, the martingale after the outcomes given so far."""
        return self._rule.evalue if isinstance(self._rule, Betting) else 1.0

    def _promised(self, found: _Result, labels: Labels) -> _Result:
        """One batch's result, with the guarantee for all of them."""
        own = filter(
            found.guarantee.assumes, (assumptions.UNIMODAL_SCORE, assumptions.LISTED_CLASSES)
        )
        guarantee = entries.ANYTIME.guarantee(self.alpha).assuming(*own, *self._rule.assumed)
        guarantee = replace(guarantee, condition=found.guarantee.condition)
        self.n_batches, self._labels = self.n_batches + 1, labels
        return replace(
            found,
            procedure=entries.ANYTIME,
            guarantee=Order.assumed_by(found.guarantee).guarantee(guarantee),
            alpha=self.alpha,
            labels=labels,
            options={**found.options, "batch": self.n_batches},
            outcome_at=None,
        )

    @in_turn
    def predict_interval(
        self, calibration: Any, predictions: Data, *, error_scale: Data = None, groups: Data = None
    ) -> PredictionIntervals:
        """The next batch's intervals; the fewer its points, the narrower.

        `calibration`, `predictions`, `error_scale` and `groups` are as for `e_intervals`.
        """
        labels = aligned(predictions=predictions, error_scale=error_scale, groups=groups)
        held, inputs, scale = unwrap(calibration, IntervalCalibration, predictions, error_scale)
        return self._promised(self._rule.intervals(held, _not_empty(inputs), scale, groups), labels)

    @in_turn
    def predict_set(
        self, calibration: Any, probabilities: Data, *, groups: Data = None, rng: Seed = None
    ) -> PredictionSets:
        """The next batch's sets; the fewer its points, the smaller.

        `calibration`, `probabilities`, `groups` and `rng` are as for `e_sets`.
        """
        labels = aligned(probabilities=probabilities, groups=groups)
        held, inputs, _ = unwrap(calibration, SetCalibration, probabilities, None)
        return self._promised(self._rule.sets(held, _not_empty(inputs), groups, rng), labels)

    @in_turn
    def update(self, y: Data) -> Self:
        """Take the open batch's true outcomes `y`, or None if unknown. Only `stake` needs them."""
        if self.stake:
            same_labels(predictions=self._labels, y=row_labels(y))
        self._rule.update(y)
        return self

    def __repr__(self) -> str:
        return f"<Anytime: {counted(self.n_batches, 'batch', 'batches')}, {self._rule}>"
