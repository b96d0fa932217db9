"""Conformal e-prediction: larger sets, whose level may be chosen after seeing them."""

from dataclasses import replace
from typing import Any

import numpy as np

from soric.conformal import assumptions, entries
from soric.conformal.classification import SetCalibration
from soric.conformal.regression import Band, IntervalCalibration
from soric.conformal.residuals import as_column, mend_empty
from soric.conformal.results import PredictionIntervals, PredictionSets
from soric.conformal.serial import PLAIN, Order
from soric.conformal.weighting import Batch, Strata
from soric.core.arrays import Data, Floats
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
from soric.core.guarantee import Guarantee
from soric.core.inputs import as_floats
from soric.core.labels import aligned
from soric.core.randomness import Seed
from soric.core.statements import InputError, Note

POST_HOC_RATE = "E[miss / level]"


def _evalues(scores: Any, n: Any, total: Any) -> Floats:
    """Each score over the mean of all n + 1, and 1 where all are 0."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratio = np.divide(total, scores)
        found: Floats = np.where(np.isnan(ratio), 1.0, (n + 1) / (1 + ratio))
    return found


def evalues(calibration: Data, test: Data) -> Floats:
    """Conformal e-values, (n + 1) s / (s + sum of calibration), for nonnegative scores.

    Args:
        calibration: Scores of held-out points from the null distribution.
        test: Scores to test, in any shape.

    Returns:
        An e-value for each test score.

    Examples:
        >>> from soric import conformal
        >>> conformal.evalues([1, 1, 1], [3]).tolist()
        [2.0]
    """
    reference = as_floats(calibration, "calibration")
    scores = as_floats(test, "test", ndim=None)
    refuse(reference < 0, reference, "calibration", "e-values need nonnegative scores.")
    refuse(scores < 0, scores, "test", "e-values need nonnegative scores.")
    return _evalues(scores, len(reference), reference.sum())


def _totals(strata: Strata, batch: Batch) -> tuple[Floats, Floats]:
    """For each new point, the number of its calibration scores and their positive parts' sum."""
    n, total = np.zeros((2, batch.size))
    for label, rows in batch.rows.items():
        if label in strata:
            n[rows], total[rows] = len(strata[label]), np.maximum(strata[label].scores, 0).sum()
    return n, total


def class_evalues(
    held: SetCalibration, probabilities: Data, groups: Data, rng: Seed
) -> tuple[Floats, Floats, Batch, int | None]:
    """Each new point's e-value by class, the calibration counts, the batch and its seed."""
    scores, batch, seed = held.read(probabilities, groups, None, rng)
    columns = range(len(held.classes) if held.by_class else 1)
    n, total = np.stack([_totals(held.strata(j), batch) for j in columns], axis=-1)
    return _evalues(np.maximum(scores, 0), n, total) / batch.order.weight, n, batch, seed


def response_evalues(held: IntervalCalibration, band: Band, batch: Batch, y: Data) -> Floats:
    """Each new point's e-value at its response `y`."""
    truth = as_column(y, "y")
    check_length(truth, "y", batch.size, "predictions")
    sides = band.low if band.is_point else np.column_stack([band.low, band.high])
    own = IntervalCalibration(sides, truth, error_scale=band.scale, score=held.score, robust=False)
    return _evalues(np.maximum(own.scores, 0), *_totals(held.tails[0], batch)) / batch.order.weight


def unwrap(calibration: Any, kind: type, inputs: Data, error_scale: Data) -> tuple[Any, Data, Data]:
    """The calibration, predictions and scale, also when given an estimator and its X."""
    if hasattr(calibration, "model_outputs"):
        inputs, error_scale = calibration.model_outputs(inputs)
        calibration = calibration.calibration_
    if not isinstance(calibration, kind):
        raise InputError(
            "calibration",
            f"calibration is a {type(calibration).__name__}; "
            f"give a {kind.__name__}, or an estimator that holds one.",
        )
    found: Any = calibration
    if found.design.weights is not None or np.ndim(found.scores) > 1:
        raise InputError(
            "calibration", "E-prediction does not combine with weights, drift or symmetric=False."
        )
    return found, inputs, error_scale


def _level(alpha: float | None, limit: Any, name: str) -> float:
    if alpha is not None and limit is not None:
        raise InputError("alpha", f"Give alpha or {name}, not both: each decides the other.")
    return check_alpha(0.1 if alpha is None else alpha)


def _too_few(n: Floats, alpha: float) -> tuple[Any, list[Note]]:
    few = alpha * (n + 1) <= 1 + TOLERANCE
    note = Note(
        "too_few_points",
        f"E-prediction at alpha = {alpha:g} needs at least {int((1 + TOLERANCE) / alpha):,} "
        "calibration points in a group or class; with fewer, nothing is excluded.",
    )
    return few, [note] if few.any() else []


def _post_hoc(guarantee: Guarantee, evalue: Floats) -> dict[str, Any]:
    """The result's fields when each row's level is 1 / the e-value at the edge of its set."""
    with np.errstate(divide="ignore"):
        levels = 1 / evalue
    chosen = (
        "Each level was chosen from the data, so 1 - level is not that row's coverage. The "
        "promise is that a miss, divided by its level, averages at most 1."
    )
    notes = [Note("chosen_level", chosen)]
    if n_empty := int(np.count_nonzero(levels >= 1)):
        notes.append(
            Note(
                "no_evidence",
                f"{counted(n_empty, 'level')} came to 1 or more, which is no evidence.",
            )
        )
    stated = replace(
        guarantee.replacing(assumptions.FIXED_ALPHA), error_rate=POST_HOC_RATE, level=1.0
    )
    drifting = Order.assumed_by(guarantee) != PLAIN
    return {
        "guarantee": assumptions.with_drift_term(stated) if drifting else stated,
        "alpha": float("nan"),
        "levels": levels,
        "notes": notes,
    }


@documented(entries.E_INTERVALS)
def e_intervals(
    calibration: Any,
    predictions: Data,
    *,
    alpha: float | None = None,
    width: float | None = None,
    error_scale: Data = None,
    groups: Data = None,
) -> PredictionIntervals:
    """Conformal e-prediction intervals: the responses whose e-value is below 1 / alpha.

    A negative score counts as 0.
    An `alpha` fixed in advance gives coverage 1 - alpha. One chosen after looking gives
    E[miss / alpha] <= 1, which is not coverage 1 - alpha.

    Args:
        calibration: An `IntervalCalibration`, or a calibrated split or quantile regressor.
        predictions: The new predictions; with a regressor, the new X.
        alpha: The error level; 0.1 by default.
        width: In place of `alpha`, the width wanted. `levels` then says what it earns.
        error_scale: The new points' scales, if the calibration had them.
        groups: The new points' groups, likewise.

    Returns:
        An interval for each new point.

    Examples:
        >>> from soric import conformal
        >>> held = conformal.IntervalCalibration([0] * 99, [1] * 99)
        >>> conformal.e_intervals(held, [5], width=22).levels.round(3).tolist()
        [0.1]
    """
    level, labels = (
        _level(alpha, width, "width"),
        aligned(predictions=predictions, error_scale=error_scale, groups=groups),
    )
    held, predictions, error_scale = unwrap(
        calibration, IntervalCalibration, predictions, error_scale
    )
    band, batch = held.read(predictions, error_scale, groups, None)
    n, total = _totals(held.tails[0], batch)
    guarantee = held.design.guarantee(entries.E_INTERVALS.guarantee(level), batch)
    guarantee = guarantee.assuming(assumptions.UNIMODAL_SCORE) if held.score else guarantee
    if width is None:
        few, notes = _too_few(n, own := level / batch.order.weight)
        threshold = np.where(few, np.inf, total / np.where(few, 1, own * (n + 1) - 1))
        fields = {"guarantee": guarantee, "alpha": level, "notes": notes}
    elif held.score is None:
        spare = (check_number(width, "width", positive=True) - (band.high - band.low)) / 2
        threshold = spare if band.scale is None else spare / band.scale
        earned = _evalues(np.maximum(threshold, 0), n, total) / batch.order.weight
        fields = _post_hoc(guarantee, np.where(threshold < 0, 0, earned))
    else:
        raise InputError("width", "width does not combine with a custom score; give alpha.")
    lower, upper = held.limits(band, [threshold], False)
    notes = [*held.design.notes(batch, level, 0), *fields["notes"], *mend_empty(lower, upper)]
    fields["notes"] = tuple(notes)
    return PredictionIntervals(
        procedure=entries.E_INTERVALS,
        options=held.options() | ({} if width is None else {"width": width}),
        labels=labels,
        lower=lower,
        upper=upper,
        estimate=band.low if band.is_point else None,
        n_calibration=held.design.size,
        **fields,
    )


@documented(entries.E_SETS)
def e_sets(
    calibration: Any,
    probabilities: Data,
    *,
    alpha: float | None = None,
    size: int | None = None,
    groups: Data = None,
    rng: Seed = None,
) -> PredictionSets:
    """Conformal e-prediction sets: the classes whose e-value is below 1 / alpha.

    Calibrate with the "log" score.
    An `alpha` fixed in advance gives coverage 1 - alpha. One chosen after looking gives
    E[miss / alpha] <= 1, which is not coverage 1 - alpha.

    Args:
        calibration: A `SetCalibration`, or a calibrated `SplitClassifier`.
        probabilities: The new probabilities; with a classifier, the new X.
        alpha: The error level; 0.1 by default.
        size: In place of `alpha`, the most classes in a set. `levels` then says what it earns.
        groups: The new points' groups, if the calibration had them.
        rng: A seed or Generator, for a randomised score.

    Returns:
        A set for each new point.

    Examples:
        >>> from soric import conformal
        >>> held, y = [[0.9, 0.1], [0.2, 0.8]] * 10, [0, 1] * 10
        >>> calibration = conformal.SetCalibration(held, y, score="log")
        >>> conformal.e_sets(calibration, [[0.99, 0.01]], size=1).to_lists()
        [[0]]
    """
    level, labels = _level(alpha, size, "size"), aligned(probabilities=probabilities, groups=groups)
    held, probabilities, _ = unwrap(calibration, SetCalibration, probabilities, None)
    found, n, batch, seed = class_evalues(held, probabilities, groups, rng)
    guarantee = held.guarantee(entries.E_SETS, level, batch)
    if size is None:
        few, notes = _too_few(n, level / batch.order.weight)
        members = few | (held.unseen & held.keep_unseen) | (found * level * (1 + TOLERANCE) < 1)
        fields = {"guarantee": guarantee, "alpha": level, "notes": notes}
    else:
        size = check_count(size, "size", most=len(held.classes) - 1)
        first_left_out = np.partition(found, size, axis=1)[:, size]
        members = found < first_left_out[:, None]
        fields = _post_hoc(guarantee, first_left_out)
    notes = held.class_notes(kept=held.keep_unseen and size is None)
    fields["notes"] = (*held.design.notes(batch, level, 0), *notes, *fields["notes"])
    return PredictionSets(
        procedure=entries.E_SETS,
        seed=seed,
        options=held.options() | ({} if size is None else {"size": size}),
        labels=labels,
        members=members,
        classes=held.classes.copy(),
        n_calibration=held.design.size,
        **fields,
    )
