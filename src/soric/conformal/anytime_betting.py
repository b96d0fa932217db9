"""Covering every batch by a product of conformal e-values."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from soric.conformal import assumptions
from soric.conformal.classification import SetCalibration
from soric.conformal.e_prediction import class_evalues, e_intervals, e_sets, response_evalues
from soric.conformal.ranks import LEAST_LEVEL
from soric.conformal.regression import IntervalCalibration
from soric.conformal.results import PredictionIntervals, PredictionSets
from soric.conformal.weighting import Batch
from soric.core.arrays import Array, Data, Floats
from soric.core.checks import check_length, refuse
from soric.core.inputs import as_groups
from soric.core.randomness import Seed
from soric.core.statements import Declined, InputError, Note, option

_Result = TypeVar("_Result", PredictionIntervals, PredictionSets)
_SURPRISE = 18  # Nats in a run of scores that chance does not repeat.


def _signature(scores: Floats) -> bytes:
    """The last scores, by which to know them again; empty if too tied to tell."""
    last = scores[-64:]
    counts = np.unique(last, return_counts=True)[1]
    return last.tobytes() if counts @ np.log(len(last) / counts) > _SURPRISE else b""


def _at_true_classes(table: Floats, classes: Array, y: Data) -> Floats:
    codes, labels = as_groups(y, "y")
    check_length(codes, "y", len(table), "the open batch")
    places = {label: j for j, label in enumerate(classes.tolist())}
    columns = np.array([places.get(label, -1) for label in labels.tolist()])[codes]
    refuse(columns < 0, labels[codes], "y", "it is not one of the calibration's classes.")
    return np.asarray(table[np.arange(len(table)), columns])


class Betting:
    """E-prediction at the level where one miss would take a martingale to 1 / alpha."""

    assumed = (assumptions.FRESH_CALIBRATION,)

    def __init__(self, alpha: float, stake: float) -> None:
        self.alpha, self.stake, self.evalue, self._last = alpha, stake, 1.0, b""
        self._open: Callable[[Data], Floats] | None = None

    def _level(self, scores: Floats, batch: Batch) -> float:
        """One over the e-value at which one point of the batch alone ends the promise."""
        if self._open is not None:
            raise InputError("y", "The last batch has no outcomes yet. Give those to update first.")
        if self._last and self._last in scores.tobytes():
            raise Declined(
                "reused_calibration",
                f"This calibration repeats rows of the last batch's. With {option('stake')}, each "
                "batch needs rows of its own; without it, one calibration may serve them all.",
            )
        share = min(self.alpha * self.evalue, 1.0)
        level = self.stake * share / (batch.size * (1 - share + self.stake * share))
        return min(max(level, LEAST_LEVEL), self.alpha)  # A lower level only enlarges the sets.

    def _opened(self, found: _Result, scores: Floats, judge: Callable[[Data], Floats]) -> _Result:
        self._open, self._last = judge, _signature(scores)
        if self.alpha * self.evalue >= 1:
            text = (
                "The outcomes so far lie further out than their calibrations allow, so the promise "
                "is spent: by a chance of at most alpha, or because they are not exchangeable."
            )
            found = replace(found, notes=(*found.notes, Note("spent", text)))
        return replace(found, options={**found.options, "stake": self.stake})

    def intervals(
        self, held: IntervalCalibration, predictions: Data, scale: Data, groups: Data
    ) -> PredictionIntervals:
        """The next batch's intervals."""
        band, batch = held.read(predictions, scale, groups, None)
        level = self._level(held.scores, batch)
        found = e_intervals(held, predictions, alpha=level, error_scale=scale, groups=groups)
        return self._opened(found, held.scores, partial(response_evalues, held, band, batch))

    def sets(
        self, held: SetCalibration, probabilities: Data, groups: Data, rng: Seed
    ) -> PredictionSets:
        """The next batch's sets."""
        table, _, batch, seed = class_evalues(held, probabilities, groups, rng)
        level = self._level(held.scores, batch)
        found = e_sets(held, probabilities, alpha=level, groups=groups, rng=seed)
        return self._opened(found, held.scores, partial(_at_true_classes, table, held.classes))

    def update(self, y: Data) -> None:
        """Settle the bet on the open batch with its outcomes `y`."""
        if self._open is None:
            raise InputError("y", "No batch is open. Call predict_interval or predict_set first.")
        # An unknown e-value counts as 0, the least that it could be.
        mean = 0.0 if y is None else float(self._open(y if np.ndim(y) else [y]).mean())
        self.evalue *= 1 + self.stake * (mean - 1)
        self._open = None

    def __str__(self) -> str:
        return f"e-value {self.evalue:.3g}"
