"""Intervals for the coefficients of a model that forward stepwise regression chose."""

import math
from typing import Literal

import numpy as np

from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import check_alpha, check_choice, check_count
from soric.core.design import as_regression, centred, names_of
from soric.core.docstrings import documented
from soric.core.progress import track
from soric.core.statements import InputError
from soric.core.units import column_units, common_unit
from soric.selective import entries, inputs, line, stepwise_event
from soric.selective.conditional import ConditionalIntervals, condition_on, rescaled

_MOST_WORK = 200_000  # About half a second.
_REACH = 1000.0  # Standard errors past zero. The event is taken to stay as it is from there on.


@documented(entries.FORWARD_STEPWISE)
def forward_stepwise(
    X: Data,
    y: Data,
    *,
    n_steps: int | None = None,
    stop: Literal["aic", "bic"] | None = None,
    sigma: float | None = None,
    condition: Literal["model", "order", "signs"] = "order",
    robust: bool | None = None,
    intercept: bool = True,
    alpha: float = 0.05,
) -> ConditionalIntervals:
    """Selective inference for forward stepwise: intervals that cover, given the selection.

    Each step adds the column that lowers the residual sum of squares most.

    Args:
        X: The design, samples in rows.
        y: The response.
        n_steps: The number of columns to add, fixed before seeing y. With `stop`, the most to
            add, which is otherwise half the rows.
        stop: End before the first step that does not lower "aic" or "bic", as R's `step` does.
            With no `n_steps` the default is "bic".
        sigma: The noise level, if known.
        condition: Condition on the "order" of entry, or also on the "signs" at entry, which gives
            longer intervals. The selected "model" alone gives shorter ones. They hold for a column,
            not for its step, so the rows are then in X's order. A model of k among p columns is
            conditioned on its order too once k^3 (k + p / 20) exceeds 200,000, as for 20 among 100.
        robust: As in `lasso`.
        intercept: Whether the model has an intercept.
        alpha: One minus the coverage of each interval.

    Returns:
        An interval and a p-value for each selected column, by default in order of entry.

    Examples:
        >>> import soric
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> list(soric.selective.forward_stepwise(X, y, n_steps=3).labels)
        ['bmi', 's5', 'bp']
    """
    alpha = check_alpha(alpha)
    check_choice(condition, "condition", ("model", "order", "signs"))
    design, response = (centred(each, intercept) for each in as_regression(X, y))
    (n, p), robust = design.shape, inputs.check_robust(robust, sigma)
    check_choice(stop, "stop", (None, "aic", "bic"))
    if n_steps is None:
        n_steps, stop = min(p, n // 2), stop or "bic"
    n_steps = check_count(n_steps, "n_steps", most=min(n - intercept, p))
    guarantee = entries.FORWARD_STEPWISE.guarantee(alpha)
    if stop:
        guarantee = guarantee.replacing(entries.FIXED_STEPS, entries.FIXED_STOP)
    if stop and sigma is None:
        guarantee = guarantee.assuming(entries.CLOSE_SIGMA, kind="asymptotic")
    noise = inputs.regression_noise(design, response, sigma, intercept, guarantee)
    units, y_unit = column_units(design), common_unit(response)
    design, response = design / units, response / y_unit

    # A step lowers the criterion if it takes this share of the residual sum of squares.
    needed = -math.expm1(-{None: 0, "aic": 2, "bic": math.log(n)}[stop] / n)
    order, basis, left, lengths = _steps(design, response, n_steps, needed)
    if len(order) < n_steps and not stop:
        raise InputError(
            "n_steps", f"n_steps is {n_steps}, but X has only {len(order)} independent columns."
        )

    # In the basis's coordinates, row j of `contrasts` gives coefficient j.
    loadings, along = basis.T @ design, response @ basis
    contrasts = np.linalg.inv(np.triu(loadings[:, order]))
    variance = np.sum(contrasts**2, axis=1)

    estimate, paths = contrasts @ along, contrasts / variance[:, None]
    # The rule's threshold follows the residuals' length, which the truncated t takes as free.
    se = noise.sigma / y_unit * np.sqrt(variance) * (noise.padding(alpha) if stop else 1)
    # A row's place may depend only on what is conditioned on.
    rows = np.argsort(order) if condition == "model" else np.arange(len(order))
    if condition == "model" and (k := len(order)) ** 3 * (k + p / 20) > _MOST_WORK:
        condition = "order"

    def from_each_step(terms: Floats) -> Floats:
        return np.cumsum(terms[::-1], axis=0)[::-1]

    def step_scores(coordinates: Floats) -> Floats:
        """Each column's score at each step, for a vector in the model's span."""
        return from_each_step(coordinates[:, None] * loadings) / lengths

    # The step that the rule refused involves the residual alone, which does not move.
    rest = float(np.sum((response - basis @ along) ** 2))
    scores, moves = step_scores(along) + response @ left / lengths, []
    if condition == "model":
        reach = _REACH * se + np.abs(estimate)
        moves = stepwise_event.model_regions(
            loadings, left, response, along, paths, order, needed, reach
        )
    else:
        for path in track(paths, "Conditioning", len(order)):
            breaks = _overtaken(scores, step_scores(path), order, condition)
            if stop:
                gains = np.array([path**2, 2 * path * along, along**2]).T
                margins = gains - needed * (from_each_step(gains) + np.array([0, 0, rest]))
                breaks.append(line.broken(*margins.T))
            moves.append(line.surviving(breaks))
    estimate, se, moves, order = estimate[rows], se[rows], [moves[i] for i in rows], order[rows]
    serial = inputs.serial_widening(design, response, order, intercept, robust)
    wider = inputs.model_widening(design[:, order], response, intercept) ** robust
    fields = condition_on(
        estimate, se, moves, alpha, df=noise.df, wider=wider, serial=serial, notes=noise.notes
    )
    options = {"n_steps": n_steps, "stop": stop, "condition": condition, "robust": robust}
    return ConditionalIntervals(
        procedure=entries.FORWARD_STEPWISE,
        guarantee=inputs.on_series(noise.guarantee, serial.notes),
        options={name: value for name, value in options.items() if value is not None},
        labels=names_of(X, order),
        indices=order,
        signs=np.sign(along[rows]).astype(np.intp),
        sigma=noise.sigma,
        **rescaled(fields, y_unit / units[order]),
    )


def _steps(X: Floats, y: Floats, most: int, needed: float) -> tuple[Ints, Floats, Floats, Floats]:
    """The order of entry, its orthonormal basis, X's residuals, and their lengths at each step."""
    left, floors, residual = X.copy(), 1e-7 * np.linalg.norm(X, axis=0), y.copy()
    order, basis, lengths = [], [], []
    for _ in range(most):
        norms = np.linalg.norm(left, axis=0)
        norms[norms <= floors] = np.inf  # Already in the model's span.
        gains = np.where(np.isinf(norms), -1, (residual @ left / norms) ** 2)
        best = int(gains.argmax())
        if gains[best] < needed * (residual @ residual):
            break
        axis = left[:, best] / norms[best]
        left -= np.outer(axis, axis @ left)
        residual -= axis * (axis @ residual)
        order.append(best)
        basis.append(axis)
        lengths.append(norms)
    n, p = X.shape
    return (
        np.array(order, np.intp),
        np.reshape(basis, (-1, n)).T,
        left,
        np.reshape(lengths, (-1, p)),
    )


def _overtaken(scores: Floats, rates: Floats, order: Ints, condition: str) -> list[Floats]:
    """Where some step's winner loses the largest |score + rate * d|. Rows are steps."""
    winners = np.arange(len(order)), order
    signs = np.sign(scores[winners])
    best, pace = (signs * scores[winners])[:, None], (signs * rates[winners])[:, None]
    slack = np.array([best - scores, best + scores])
    gain = np.array([pace - rates, pace + rates])
    gain[np.abs(gain) <= 1e-11 * np.abs(rates).max()] = 0  # The winner itself, and its copies.
    if condition == "signs":
        low, high = line.linear_limits(slack, -gain)[0]
        return [np.array([[-np.inf, low], [high, np.inf]])]
    cross = slack[0] * gain[1] + slack[1] * gain[0]
    rivals = (slack > 1e-11 * best).all(axis=0) | gain.all(axis=0)
    square, constant = gain.prod(axis=0), slack.prod(axis=0)
    return [line.broken(square[rivals], cross[rivals], constant[rivals])]
