"""Anytime-valid conformal prediction: one promise for every batch, however many come."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from soric.conformal import assumptions, entries, serial
from soric.conformal.classification import SetCalibration
from soric.conformal.e_prediction import (
    class_evalues,
    e_intervals,
    e_sets,
    response_evalues,
    unwrap,
)
from soric.conformal.regression import IntervalCalibration
from soric.conformal.results import PredictionIntervals, PredictionSets
from soric.conformal.weighting import Batch, Strata
from soric.core.arrays import Array, Data, Floats, Labels
from soric.core.checks import (
    TOLERANCE,
    check_alpha,
    check_count,
    check_length,
    check_number,
    refuse,
)
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.inputs import as_groups
from soric.core.labels import aligned, row_labels, same_labels
from soric.core.randomness import Seed
from soric.core.state import Stateful, in_turn
from soric.core.statements import Declined, InputError, Note, option

_Result = TypeVar("_Result", PredictionIntervals, PredictionSets)
_LEAST = 1e-15  # A level that excludes nothing.
_AHEAD = 10  # With no horizon, the first batch expects this many; each later one, one more.
_SURPRISE = 18  # Nats in a run of scores that chance does not repeat.


def _size(batch: Batch) -> int:
    if not batch.size:
        raise InputError("predictions", "A batch needs at least one new point.")
    return batch.size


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
        remaining: Without `stake`, the part of `alpha` that is not yet spent.
        evalue: With `stake`, the martingale after the outcomes given so far.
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
        self.alpha = self.remaining = check_alpha(alpha)
        self.horizon = None if horizon is None else check_count(horizon, "horizon")
        self.stake = None if stake is None else check_number(stake, "stake", positive=True)
        if self.stake is not None and self.stake > 1:
            raise InputError("stake", f"stake is {stake!r}; it is a share, so at most 1.")
        if self.stake and self.horizon:
            raise InputError("stake", f"Give {option('horizon')} or {option('stake')}, not both.")
        self.evalue, self.n_batches, self._last = 1.0, 0, b""
        self._open: Callable[[Data], Floats] | None = None
        self._labels: Labels = None

    def _allowance(self, batch: Batch, strata: list[Strata]) -> tuple[float, float]:
        """Each new point's level, and what the batch then spends."""
        ahead = (self.horizon or 0) - self.n_batches
        share = 1 / (ahead if ahead > 0 else self.n_batches + _AHEAD)
        each, level = self.remaining / _size(batch), 0.0
        sizes = {len(one[label]) for one in strata for label in batch.rows if label in one}
        # A level between two ranks buys no more than the lower. One rank is the least that excludes
        # anything, and may take up to half of what is left. Smaller groups are served first.
        for n in sorted(sizes - {0}):
            ranks = each * (n + 1) * (1 + TOLERANCE)
            if level := max(math.floor(share * ranks), ranks >= 2) / (n + 1):
                break
        return level or max(share * each, _LEAST), level * batch.size

    def _level(self, scores: Floats, batch: Batch, stake: float) -> float:
        """One over the e-value at which one point of the batch alone ends the promise."""
        if self._open is not None:
            raise InputError("y", "The last batch has no outcomes yet. Give those to update first.")
        size = _size(batch)
        if self._last and self._last in scores.tobytes():
            raise Declined(
                "reused_calibration",
                f"This calibration repeats rows of the last batch's. With {option('stake')}, each "
                "batch needs rows of its own; without it, one calibration may serve them all.",
            )
        share = min(self.alpha * self.evalue, 1.0)
        level = stake * share / (size * (1 - share + stake * share))
        return min(max(level, _LEAST), self.alpha)  # A lower level only enlarges the sets.

    def _opened(self, found: _Result, scores: Floats, judge: Callable[[Data], Floats]) -> _Result:
        self._open, self._last, self._labels = judge, _signature(scores), found.labels
        if self.alpha * self.evalue >= 1:
            text = (
                "The outcomes so far lie further out than their calibrations allow, so the promise "
                "is spent: by a chance of at most alpha, or because they are not exchangeable."
            )
            found = replace(found, notes=(*found.notes, Note("spent", text)))
        return self._promised(found, 0.0)

    def _promised(self, found: _Result, spent: float) -> _Result:
        """One batch's result, with the guarantee for all of them."""
        own = (assumptions.UNIMODAL_SCORE, assumptions.LISTED_CLASSES)
        guarantee = entries.ANYTIME.guarantee(self.alpha)
        guarantee = guarantee.assuming(*filter(found.guarantee.assumes, own))
        if self.stake:
            guarantee = guarantee.assuming(assumptions.FRESH_CALIBRATION)
        if found.guarantee.assumes(assumptions.SERIES):
            guarantee = serial.guarantee(guarantee)
        notes: tuple[Note, ...] = found.notes
        if not self.stake and found.alpha <= _LEAST:
            text = "Earlier batches have spent all of alpha, so nothing is excluded."
            notes = (Note("spent", text), *(each for each in notes if each.key != "too_few_points"))
        self.remaining, self.n_batches = max(self.remaining - spent, 0.0), self.n_batches + 1
        options = {"stake": self.stake} if self.stake else {"level": found.alpha}
        return replace(
            found,
            procedure=entries.ANYTIME,
            guarantee=guarantee,
            alpha=self.alpha,
            notes=notes,
            options={**found.options, "batch": self.n_batches, **options},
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
        band, batch = held.read(inputs, scale, groups, None)
        if self.stake is None:
            level, spent = self._allowance(batch, held.tails)
            found: PredictionIntervals = held.around(band, batch, level, False, None, labels)
            return self._promised(found, spent)
        level = self._level(held.scores, batch, self.stake)
        found = e_intervals(held, inputs, alpha=level, error_scale=scale, groups=groups)
        judge = partial(response_evalues, held, band, batch)
        return self._opened(replace(found, labels=labels), held.scores, judge)

    @in_turn
    def predict_set(
        self, calibration: Any, probabilities: Data, *, groups: Data = None, rng: Seed = None
    ) -> PredictionSets:
        """The next batch's sets; the fewer its points, the smaller.

        `calibration`, `probabilities`, `groups` and `rng` are as for `e_sets`.
        """
        labels = aligned(probabilities=probabilities, groups=groups)
        held, inputs, _ = unwrap(calibration, SetCalibration, probabilities, None)
        table, _, batch, seed = class_evalues(held, inputs, groups, rng)
        if self.stake is None:
            level, spent = self._allowance(batch, [*map(held.strata, range(len(held.classes)))])
            found: PredictionSets = held.predict_set(inputs, alpha=level, groups=groups, rng=seed)
            # A randomised set excludes something at any level.
            spent = level * batch.size if held.randomize else spent
            return self._promised(replace(found, labels=labels), spent)
        level = self._level(held.scores, batch, self.stake)
        found = e_sets(held, inputs, alpha=level, groups=groups, rng=seed)
        judge = partial(_at_true_classes, table, held.classes)
        return self._opened(replace(found, labels=labels), held.scores, judge)

    @in_turn
    def update(self, y: Data) -> Self:
        """Take the open batch's true outcomes `y`, or None if unknown. Only `stake` needs them."""
        if self.stake is None:
            return self
        if self._open is None:
            raise InputError("y", "No batch is open. Call predict_interval or predict_set first.")
        same_labels(predictions=self._labels, y=row_labels(y))
        # An unknown e-value counts as 0, the least that it could be.
        mean = 0.0 if y is None else float(self._open(y if np.ndim(y) else [y]).mean())
        self.evalue *= 1 + self.stake * (mean - 1)
        self._open = None
        return self

    def __repr__(self) -> str:
        batches = counted(self.n_batches, "batch", "batches")
        left = f"{self.remaining:.3g} of {self.alpha:g} left"
        return f"<Anytime: {batches}, {f'e-value {self.evalue:.3g}' if self.stake else left}>"
