"""Conformal prediction that covers in overlapping groups, by quantile regression of scores."""

import numpy as np

from soric.conformal import entries
from soric.conformal.class_scores import like_calibration
from soric.conformal.residuals import as_column, distance, mend_empty
from soric.conformal.results import PredictionIntervals
from soric.conformal.serial import PLAIN, Order, order_of
from soric.conformal.weighting import SHARED
from soric.core.arrays import Array, Data, Floats
from soric.core.checks import check_alpha, check_length
from soric.core.dates import dates_of
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.inputs import as_floats
from soric.core.labels import aligned, column_labels
from soric.core.randomness import stream
from soric.core.ranking import mid_ranks
from soric.core.statements import InputError, Note

_SLACK, _JITTER = 1e-9, 1e-9
_AT_ONCE = 2000  # New rows that each pivot is tried on.
_OPTIONS = SHARED | {
    "features": "Calibration rows by features, such as 0 or 1 for each group. A constant is added.",
    "test_features": "The same for the new points.",
}


def _design(data: Data, name: str) -> Floats:
    return as_floats(data, name, ndim=2) if np.ndim(data) > 1 else as_floats(data, name)[:, None]


def _pivot(residuals: Floats, rates: Floats, excess: float) -> int | None:
    """The point that the fit meets when it has crossed enough of them; None if it never does."""
    crossing = np.flatnonzero(residuals * rates < 0)
    crossing = crossing[np.argsort(-residuals[crossing] / rates[crossing])]
    place = np.searchsorted(np.cumsum(np.abs(rates[crossing])), excess)
    return int(crossing[place]) if place < len(crossing) else None


def _thresholds(scores: Floats, held: Floats, new: Floats, alpha: float) -> Floats:
    """The quantile regression's fit at each new row, with that row's own score at infinity.

    This is the dual simplex method. The fit passes through a basis of points, and is optimal for
    every new row at which their multipliers lie in [-alpha, 1 - alpha].
    """
    from scipy.linalg import qr

    _, singular, right = np.linalg.svd(held, full_matrices=False)
    span = right[singular > _SLACK * singular[0]].T
    waiting = np.flatnonzero(np.abs(new - new @ span @ span.T).max(axis=1) < _SLACK)
    found, held, new = np.full(len(new), np.inf), held @ span, new @ span
    basis = qr(held.T, mode="r", pivoting=True)[-1][: span.shape[1]]
    scores = scores + _JITTER * stream(0).random(len(scores))  # Ties could make the method cycle.
    while len(waiting):
        inverse = np.linalg.inv(held[basis])
        coefficients = inverse @ scores[basis]
        residuals = scores - held @ coefficients
        multipliers = (residuals > 0) - alpha
        multipliers[basis] = residuals[basis] = 0
        # Where several fits are optimal, the slack picks the lowest, as `quantile` does.
        pull = multipliers @ held
        needed = -((1 - alpha) * (1 - 1e3 * _SLACK) * new[waiting] + pull) @ inverse
        excess = np.maximum(needed - (1 - alpha), -alpha - needed) - _SLACK
        served = excess.max(axis=1) <= 0
        found[waiting[served]] = new[waiting[served]] @ coefficients + 10 * _JITTER
        if not served[0]:
            leaving = excess[0].argmax()
            rates = held @ inverse[:, leaving] * np.sign(needed[0, leaving])
            if (entering := _pivot(residuals, rates, excess[0, leaving])) is None:
                served[0] = True
            else:
                basis[leaving] = entering
        waiting = waiting[~served]
    return found


@documented(shared=_OPTIONS)
def conditional_quantile(
    scores: Data, features: Data, test_features: Data, *, alpha: float = 0.1
) -> Floats:
    """A conformal threshold for each new point that keeps its level in overlapping groups.

    It is what `conditional_intervals` uses, for scores of your own, as of a classifier.

    Args:
        scores: Calibration scores; larger is stranger.

    Returns:
        The thresholds; infinite where too few calibration rows are like the new point.

    Examples:
        >>> from soric import conformal
        >>> scores, old = [*range(10), *range(0, 100, 10)], [0] * 10 + [1] * 10
        >>> conformal.conditional_quantile(scores, old, [0, 1]).round().tolist()
        [9.0, 90.0]
    """
    alpha, values = check_alpha(alpha), as_column(scores, "scores")
    aligned(scores=scores, features=features)
    held, new = _design(features, "features"), _design(test_features, "test_features")
    check_length(held, "features", len(values), "scores")
    if not len(values):
        raise InputError("scores", "There are no calibration points.")
    new = like_calibration(
        new, test_features, column_labels(features), held.shape[1], "test_features"
    )
    distinct, codes = np.unique(new, axis=0, return_inverse=True)
    least, spans = held.min(axis=0), np.where(np.ptp(held, axis=0) > 0, np.ptp(held, axis=0), 1)
    held, distinct = (
        np.column_stack([np.ones(len(x)), (x - least) / spans]) for x in (held, distinct)
    )
    unit = float(np.quantile(np.abs(values), 0.9)) or float(np.abs(values).max()) or 1.0
    parts = np.array_split(distinct, len(distinct) // _AT_ONCE + 1)
    found = np.concatenate([_thresholds(values / unit, held, part, alpha) for part in parts])
    return np.asarray(unit * found[codes.ravel()])


def _order(
    scores: Floats,
    y: Floats,
    predictions: Floats,
    features: Data,
    robust: bool,
    dates: Array | None,
) -> Order:
    """The order of what `features` leave of the errors, since the width follows those already."""
    basis = _design(features, "features")
    check_length(basis, "features", len(y), "y")
    if not len(y):
        return PLAIN
    basis = np.column_stack([np.ones(len(y)), basis / np.abs(basis).max(axis=0).clip(1e-300)])
    ranks = np.column_stack([mid_ranks(each) for each in (scores, y, y / 2 - predictions / 2)])
    sizes, responses, errors = (ranks - basis @ np.linalg.lstsq(basis, ranks)[0]).round(9).T
    return order_of(sizes, robust, (responses, responses - errors), dates=dates)


def _reach(
    scores: Floats, features: Data, test_features: Data, alpha: float, order: Order
) -> Floats:
    """Each new point's threshold, from the lowest level that the rows like it can certify."""
    level, reach = order.level(alpha, len(scores)), np.array(np.inf)
    while True:
        found = conditional_quantile(scores, features, test_features, alpha=level)
        reach = np.where(reach == np.inf, found + order.margin(alpha, scores, level), reach)
        if level == alpha or (reach < np.inf).all():
            return reach
        level = min(2 * level, alpha)


@documented(entries.CONDITIONAL, _OPTIONS)
def conditional_intervals(
    predictions: Data,
    y: Data,
    test_predictions: Data,
    *,
    features: Data,
    test_features: Data,
    alpha: float = 0.1,
    robust: bool = True,
) -> PredictionIntervals:
    """Conformal intervals with conditional guarantees: coverage in each of overlapping groups.

    The half-width is linear in `features`. Coverage holds under every reweighting of the points
    that is linear in them too. For disjoint groups, `intervals(groups=)` is the same, and faster.

    Args:
        predictions: The model's predictions for rows it was not fitted on.
        test_predictions: The predictions for the new points.
        robust: As in `intervals`.

    Returns:
        An interval for each new point.

    Examples:
        >>> from soric import conformal
        >>> y, old = [*range(10), *range(0, 100, 10)], [0] * 10 + [1] * 10
        >>> sides = {"features": old, "test_features": [0, 1]}
        >>> conformal.conditional_intervals([0] * 20, y, [0, 0], **sides).upper.round().tolist()
        [9.0, 90.0]
    """
    aligned(predictions=predictions, y=y, features=features)
    labels = aligned(test_predictions=test_predictions, test_features=test_features)
    held, truth = as_column(predictions, "predictions"), as_column(y, "y")
    check_length(held, "predictions", len(truth), "y")
    new, alpha = as_column(test_predictions, "test_predictions").copy(), check_alpha(alpha)
    scores = distance(truth, held)
    order = _order(scores, truth, held, features, robust, dates_of(y, predictions, features))
    reach = _reach(scores, features, test_features, alpha, order)
    check_length(reach, "test_features", len(new), "test_predictions")
    lower, upper = new - reach, new + reach
    notes = mend_empty(lower, upper)
    if n_open := int(np.isinf(reach).sum()):
        few = f"For {counted(n_open, 'new point')} too few calibration rows have like features."
        notes.append(Note("too_few_points", f"{few} Nothing is excluded."))
    found = PredictionIntervals(
        procedure=entries.CONDITIONAL,
        guarantee=entries.CONDITIONAL.guarantee(alpha),
        alpha=alpha,
        notes=tuple(notes),
        labels=labels,
        lower=lower,
        upper=upper,
        estimate=new,
        n_calibration=len(truth),
    )
    return order.marked(found)
