"""Several responses at once: boxes for regression, and sets of labels for classification."""

import math

import numpy as np

from soric.conformal import entries
from soric.conformal.class_scores import label_array, like_calibration
from soric.conformal.ranks import fewest_points, quantile, too_few_note
from soric.conformal.residuals import distance
from soric.conformal.results import PredictionIntervals, PredictionSets
from soric.conformal.serial import PLAIN, order_of, order_of_losses
from soric.conformal.weighting import SHARED, paired
from soric.core.arrays import Data, Floats
from soric.core.checks import TOLERANCE, check_alpha, refuse
from soric.core.dates import dates_of
from soric.core.docstrings import documented
from soric.core.inputs import as_floats
from soric.core.labels import aligned, column_labels
from soric.core.statements import InputError


def _matrix(data: Data, name: str, like: Floats | None = None, named: Data = None) -> Floats:
    """Rows by outputs, with the columns of `like`, whose names `named` may carry."""
    values = as_floats(data, name, ndim=None)
    if values.ndim < 2:
        raise InputError(name, f"{name} has shape {values.shape}; give one column per output.")
    values = values.reshape(len(values), int(np.prod(values.shape[1:])))
    return (
        values
        if like is None
        else like_calibration(values, data, column_labels(named), like.shape[1], name)
    )


def _same_rows(values: Floats, name: str, like: Floats, other: str) -> Floats:
    if len(values) != len(like):
        raise InputError(name, f"{name} has {len(values):,} rows but {other} has {len(like):,}.")
    return values


def _first_named(*tables: Data) -> Data:
    return next((table for table in tables if column_labels(table) is not None), None)


@documented(entries.BOXES, SHARED)
def boxes(
    predictions: Data,
    y: Data,
    test_predictions: Data,
    *,
    alpha: float = 0.1,
    error_scale: Data = None,
    test_error_scale: Data = None,
    robust: bool = True,
) -> PredictionIntervals:
    """Conformal boxes, which hold all the responses of a new point at once.

    A row's score is its largest error, each in units of that output's mean error. So the outputs'
    units do not matter, and correlated errors cost less than under Bonferroni's correction.

    Args:
        predictions: Rows by outputs, for rows that the model was not fitted on.
        test_predictions: The same for the new points.
        alpha: The chance that any response falls outside its side of the box.
        error_scale: A positive estimate of each error's size, rows by outputs.

    Returns:
        Limits as rows by outputs. `column(name)` gives one output's intervals.

    Examples:
        >>> from soric import conformal
        >>> conformal.boxes([[0, 0]] * 11, [[1, 100]] * 11, [[5, 500]]).upper.round(1).tolist()
        [[6.1, 610.0]]
    """
    alpha, named = check_alpha(alpha), _first_named(y, predictions, test_predictions)
    aligned(predictions=predictions, y=y, error_scale=error_scale)
    labels = aligned(test_predictions=test_predictions, test_error_scale=test_error_scale)
    paired(test_error_scale, error_scale is not None, "error_scale")
    truth = _matrix(y, "y")
    held = _same_rows(_matrix(predictions, "predictions", truth, named), "predictions", truth, "y")
    new = _matrix(test_predictions, "test_predictions", truth, named).copy()

    def units(given: Data, name: str, like: Floats, other: str) -> Floats | float:
        if given is None:
            return 1.0
        values = _same_rows(_matrix(given, name, truth, named), name, like, other)
        refuse(values <= 0, values, name, "it must be positive.")
        return values

    errors = distance(truth, held) / units(error_scale, "error_scale", truth, "y")
    totals = errors.sum(axis=0)
    # The new point's error belongs in each total. Leaving it out only raises the other scores.
    divisors = np.where(totals > 0, totals, 1)
    scores = (errors / divisors).max(axis=1)
    sides = truth @ (1 / divisors), held @ (1 / divisors)
    order = order_of(scores, robust, sides, dates=dates_of(y, predictions))
    share = quantile(scores, alpha=order.level(alpha, len(scores))) + order.margin(alpha, scores)
    reach = totals * share / (1 - share) if share < 1 else np.full(len(totals), np.inf)
    reach = reach * units(test_error_scale, "test_error_scale", new, "test_predictions")
    found = PredictionIntervals(
        procedure=entries.BOXES,
        guarantee=entries.BOXES.guarantee(alpha),
        alpha=alpha,
        notes=(too_few_note(len(truth), alpha),) * (share == np.inf),
        labels=labels,
        lower=new - reach,
        upper=new + reach,
        estimate=new,
        outputs=tuple(range(len(totals)) if named is None else column_labels(named).tolist()),
        n_calibration=len(truth),
    )
    return order.marked(found)


def _label_scores(data: Data) -> Data:
    """scikit-learn's multi-output classifiers give a list of two-column arrays, one per label."""
    listed = isinstance(data, list) and data and isinstance(data[0], np.ndarray)
    if listed and all(np.shape(each)[1:] == (2,) for each in data):
        return np.column_stack([each[:, 1] for each in data])
    return data


@documented(entries.MULTILABEL)
def multilabel_sets(
    probabilities: Data,
    y: Data,
    test_probabilities: Data,
    *,
    alpha: float = 0.1,
    robust: bool = True,
) -> PredictionSets:
    """Multilabel sets by conformal risk control, which bounds the false negative rate.

    A set holds the labels whose probability reaches one threshold: the highest at which a new
    point's expected share of true labels missed is at most `alpha`.

    Args:
        probabilities: Rows by labels, for rows that the model was not fitted on. Any scores that
            rise with the chance will do. Further axes, such as a mask's pixels, are flattened.
        y: The same shape: 1 where the row has the label, else 0.
        test_probabilities: The same for the new points.
        alpha: The limit on the expected share missed: 1 - recall.
        robust: As in `risk_control`.

    Returns:
        A set of labels for each new point. `options["threshold"]` is the threshold.

    Examples:
        >>> from soric import conformal
        >>> held, y = [[0.9, 0.6, 0.1]] * 20, [[1, 1, 0]] * 20
        >>> conformal.multilabel_sets(held, y, [[0.2, 0.7, 0.8]]).to_lists()
        [[1, 2]]
    """
    alpha, named = check_alpha(alpha), _first_named(y, probabilities, test_probabilities)
    aligned(probabilities=probabilities, y=y)
    truth = _matrix(y, "y")
    refuse((truth != 0) & (truth != 1), truth, "y", "it must be 1 for a true label, else 0.")
    held = _matrix(_label_scores(probabilities), "probabilities", truth, named)
    new = _matrix(_label_scores(test_probabilities), "test_probabilities", truth, named)
    n, (rows, columns) = len(_same_rows(held, "probabilities", truth, "y")), np.nonzero(truth)
    scores = held[rows, columns]
    rising = np.argsort(scores)
    counts = truth.sum(axis=1)
    means = np.bincount(rows, scores, n)[counts > 0] / counts[counts > 0]
    dates = dates_of(y, probabilities)
    order = order_of_losses(-means[:, None], robust, None if dates is None else dates[counts > 0])
    missed, level = np.cumsum(1 / counts[rows[rising]]), order.level(alpha, n)
    # The new point counts as one more row, with all its labels missed.
    allowed = np.searchsorted(np.append(0, missed) + 1, level * (n + 1) * (1 + TOLERANCE), "right")
    threshold = float(np.concatenate([[-np.inf], scores[rising], [np.inf]])[allowed])
    if order != PLAIN and math.isfinite(threshold):
        lowest = np.where(truth == 1, held, np.inf).min(axis=1)
        threshold -= order.margin(alpha, -lowest[counts > 0], level)
    found = PredictionSets(
        procedure=entries.MULTILABEL,
        guarantee=entries.MULTILABEL.guarantee(alpha),
        alpha=alpha,
        notes=(too_few_note(n, alpha),) * (n < fewest_points(alpha)),
        options={"threshold": threshold},
        labels=aligned(test_probabilities=test_probabilities),
        members=new >= threshold,
        classes=np.arange(new.shape[1])
        if named is None
        else label_array(column_labels(named).tolist()),
        n_calibration=n,
    )
    return order.marked(found)
