"""Full conformal regression: no split, and coverage 1 - alpha."""

import copy
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from soric.conformal import entries
from soric.conformal.grid import Cells, adaptive_cells, fixed_cells
from soric.conformal.linear import LinearFit, closed_form
from soric.conformal.ranks import quantile, rank, too_few_note
from soric.conformal.refitting import Wrapper, indexable, n_rows, predictions, refit, stack, take
from soric.conformal.residuals import distance
from soric.conformal.results import PredictionIntervals
from soric.conformal.reuse import check_copies, copied_rows
from soric.conformal.serial import order_of
from soric.core.arrays import Data, Floats
from soric.core.blas import one_blas_thread
from soric.core.checks import TOLERANCE, check_alpha, check_count
from soric.core.compiled import spans
from soric.core.dates import dates_of
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.inputs import as_floats
from soric.core.labels import row_labels
from soric.core.progress import run_tasks, track
from soric.core.statements import Note

_CELLS = 2**16
_MOST_GRID_POINTS = 10_000
# A slope this near 1 counts as 1: the row then keeps pace with the new point for ever.
_UNIT_SLOPE = 1 - 1e-9


def _farthest(sizes: Floats, slopes: Floats, needed: int) -> Floats:
    """Per row of `slopes`, the largest u >= 0 at which `needed` of |size - slope u| reach u.

    Each training row qualifies from 0 up to a point, and if its slope exceeds 1, again from a
    later point on.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        ends = sizes / (1 + slopes)
    steep = np.flatnonzero(np.abs(slopes).max(axis=1) >= _UNIT_SLOPE)
    swept = [_sweep(sizes, slopes[row], ends[row], needed) for row in steep]
    ends.partition(-needed, axis=1)
    found = ends[:, -needed].copy()
    found[steep] = swept
    return found


def _sweep(sizes: Floats, slopes: Floats, ends: Floats, needed: int) -> float:
    for_ever = (slopes <= -_UNIT_SLOPE) | ((slopes >= _UNIT_SLOPE) & (sizes == 0))
    returning = (slopes > 1) & ~for_ever
    if for_ever.sum() + returning.sum() >= needed:
        return np.inf
    ends, returns = np.sort(ends[~for_ever]), np.sort(sizes[returning] / (slopes[returning] - 1))
    counts = for_ever.sum() + len(ends) - np.searchsorted(ends, ends, "left")
    return float(ends[counts + np.searchsorted(returns, ends, "right") >= needed].max())


def _exact_limits(fit: LinearFit, X: Floats, needed: int) -> Floats:
    """The hull of the conformal set, as residuals are linear in the candidate response.

    With u the new point's own residual, row i has residual e_i - h_i u, and y is the
    prediction plus (1 + leverage) u.
    """
    interpolated = np.einsum("ij,ij->i", fit.white, fit.white) > 1 - TOLERANCE
    sizes = np.where(interpolated, 0, np.abs(fit.residuals))
    signed = (fit.white * np.where(fit.residuals < 0, -1, 1)[:, None]).T
    limits = np.empty((2, len(X)))
    for rows in track(spans(len(X), max(1, _CELLS // fit.n)), "Predicting"):
        white, centre = fit.whiten(X[rows]), fit.predict(X[rows])
        stretch = 1 + np.einsum("ij,ij->i", white, white) + fit.outside_leverage(X[rows])
        slopes = white @ signed
        for end, side in enumerate((-1, 1)):
            reach = _farthest(sizes, side * slopes, needed)
            reach = np.where(np.isinf(stretch), 1, reach) * stretch
            # Rounded responses tie at the limit, and must not fall outside it by rounding.
            limits[end, rows] = centre + side * (reach + 1e-14 * (reach + np.abs(centre)))
    return limits


def _grid_limits(
    estimator: Any, X: Data, y: Floats, cells: Cells, alpha: float, new_row: Data
) -> tuple[float, float]:
    """The hull of the set for a model that sees rounded responses; NaN if the set is empty."""
    rows = stack(X, new_row, "The training and new X")

    def outermost(order: range) -> tuple[int, float, float] | None:
        for cell in order:
            targets = cells.rounding(np.append(y, cells.members[cell]))
            fitted = predictions(refit(estimator, rows, targets), rows)
            reach = quantile(distance(y, fitted[:-1]), alpha=alpha)
            lower = max(cells.edges[cell], fitted[-1] - reach)
            upper = min(cells.edges[cell + 1], fitted[-1] + reach)
            if lower <= upper:
                return cell, lower, upper
        return None

    # Only the hull is wanted, so the cells between the outermost ones need no fit. None is
    # fitted twice, as a random model would then have two chances to exclude the truth.
    first = outermost(range(len(cells.members)))
    if first is None:
        return np.nan, np.nan
    last = outermost(range(len(cells.members) - 1, first[0], -1)) or first
    return first[1], last[2]


@documented(entries.FULL_REGRESSOR)
class FullRegressor(RegressorMixin, Wrapper):  # type: ignore[misc]
    """Full conformal intervals, which use every row both to fit and to calibrate.

    For `LinearRegression` and `Ridge` they are exact. Any other estimator is refitted up to once
    per grid point and new row. Where the set has gaps, the interval spans them.

    Args:
        estimator: A regressor or pipeline that treats its rows alike, whatever their order.
        grid: Responses fixed in advance, to which the model's targets are rounded; or the most
            steps into which to divide the range of y. Coverage holds between grid points too.
        n_jobs: Parallel workers for the grid, as in joblib.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> from soric import conformal
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = conformal.FullRegressor(Ridge(0.1)).fit(X[5:], y[5:])
        >>> print(model.predict_interval(X[:5]).guarantee)
        coverage >= 0.9 (finite-sample)
    """

    def __init__(self, estimator: Any, *, grid: Data = 50, n_jobs: int | None = None) -> None:
        self.estimator = estimator
        self.grid = grid
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data) -> Self:
        """Keep the rows `X` and `y`, and fit the model that gives point predictions."""
        X, truth = self._training_rows(X, y)
        settings, linear = closed_form(self.estimator, X), None
        if settings is not None:
            linear = LinearFit(validate_data(self, X, dtype=np.float64), truth, settings)
        else:
            if np.ndim(self.grid) == 0:
                count = check_count(self.grid, "grid", least=2, most=_MOST_GRID_POINTS)
                self._cells = adaptive_cells(truth, count)
            else:
                grid = np.unique(as_floats(self.grid, "grid"))
                check_count(len(grid), "The grid's size", least=2, most=_MOST_GRID_POINTS)
                self._cells = fixed_cells(grid)
            self._whole, self._template = refit(self.estimator, X, truth), clone(self.estimator)
            self._X = copy.deepcopy(X)
        self._fitted = predictions(self._whole, X) if linear is None else truth - linear.residuals
        self._linear, self.y_, self._copied = linear, truth.copy(), copied_rows(X, truth)
        self._dates = dates_of(X, y)
        return self

    def predict(self, X: Data) -> Floats:
        """The predictions for `X` of the model fitted on the training rows."""
        check_is_fitted(self, "y_")
        X = indexable(X)
        if self._linear is None:
            return predictions(self._whole, X)
        return self._linear.predict(validate_data(self, X, reset=False, dtype=np.float64))

    def predict_interval(
        self, X: Data, *, alpha: float = 0.1, robust: bool = True
    ) -> PredictionIntervals:
        """Intervals for `X` that cover with probability at least 1 - `alpha`.

        `robust` is as for `intervals`, on the training rows' errors.
        """
        alpha, estimate, n = check_alpha(alpha), self.predict(X), len(self.y_)
        check_copies(self._copied, indexable(X))
        errors = np.abs(self.y_ - self._fitted)
        order = order_of(errors, robust, (self.y_, self._fitted), dates=self._dates)
        level = order.level(alpha, n)
        k, notes, options = rank(n, alpha=level), [], {}
        limits = np.repeat([[-np.inf], [np.inf]], len(estimate), axis=1)
        if k > n:
            notes.append(too_few_note(n, alpha))
        elif self._linear is not None:
            with one_blas_thread():
                limits = _exact_limits(self._linear, np.asarray(X, dtype=np.float64), n + 1 - k)
            if n_open := int(np.isinf(limits).any(axis=0).sum()):
                notes.append(
                    Note(
                        "high_leverage",
                        f"For {counted(n_open, 'new point')} the interval is infinite: the "
                        "point's leverage is so high that the fit can follow any response there.",
                    )
                )
        elif self._cells is None:
            notes.append(
                Note(
                    "no_grid",
                    "The responses are all but constant, so they give no grid and nothing is "
                    "excluded. Give the grid's points as grid=.",
                )
            )
        else:
            work = partial(_grid_limits, self._template, self._X, self.y_, self._cells, level)
            source, options = indexable(X), {"cells": len(self._cells.members)}
            new_rows = [take(source, [row]) for row in range(n_rows(X))]
            limits = np.array(list(run_tasks(work, new_rows, "Refitting", self.n_jobs))).T
            limits = np.where(np.isnan(limits), estimate, limits)
        limits += order.margin(alpha, errors) * np.array([[-1], [1]])
        found = PredictionIntervals(
            procedure=entries.FULL_REGRESSOR,
            guarantee=entries.FULL_REGRESSOR.guarantee(alpha),
            alpha=alpha,
            notes=tuple(notes),
            options=options,
            labels=row_labels(X),
            lower=limits[0],
            upper=limits[1],
            estimate=estimate,
            n_calibration=n,
        )
        return order.marked(found)
