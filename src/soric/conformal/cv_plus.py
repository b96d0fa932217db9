"""Jackknife+, CV+ and their kin: every row both fits and calibrates, for a weaker bound."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from soric.conformal import entries
from soric.conformal.folds import CACHED_CELLS, FOLD_OPTIONS, MODEL_CELLS, Folds, plus_limits
from soric.conformal.linear import HeldOutFits, closed_form, refuse_frozen
from soric.conformal.ranks import rank
from soric.conformal.refitting import Wrapper, indexable, n_rows, predictions, refit, take
from soric.conformal.residuals import distance, excess, mend_empty
from soric.conformal.results import PredictionIntervals
from soric.conformal.reuse import check_copies, copied_rows
from soric.conformal.serial import order_of
from soric.conformal.split_intervals import quantile_models
from soric.core.arrays import Data, Floats, Ints
from soric.core.blas import one_blas_thread
from soric.core.catalog import Procedure
from soric.core.checks import check_alpha, check_count
from soric.core.compiled import spans
from soric.core.dates import dates_of
from soric.core.docstrings import documented
from soric.core.labels import row_labels
from soric.core.progress import run_tasks, track
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.statements import InputError


class _Plus(RegressorMixin, Wrapper):  # type: ignore[misc]
    n_jobs: int | None
    _procedure: Procedure
    _linear: HeldOutFits | None = None

    def _fit(self, X: Data, y: Floats, folds: Folds) -> Self:
        settings, linear, whole = closed_form(self.estimator, X), None, None
        models: list[Any] = []
        if settings is not None:
            design = validate_data(self, X, dtype=np.float64)
            linear = HeldOutFits(design, y, settings, folds.of_rows)
            held_out = linear.held_out
        else:
            fit = partial(refit, self.estimator)
            (models, held_out), whole = folds.refits(fit, predictions, X, y, self.n_jobs), fit(X, y)
        self._linear, self._whole = linear, whole
        return self._keep(models, X, y, folds, distance(y, held_out), held_out)

    def _keep(
        self, models: list[Any], X: Data, y: Floats, folds: Folds, residuals: Floats, guess: Floats
    ) -> Self:
        self._copied = copied_rows(X, y) if folds.groups is None else None
        self._sides = y.copy(), guess
        self._models, self._folds = models, folds
        self.folds_, self.seed_, self.residuals_ = folds.of_rows, folds.seed, residuals
        return self

    def _dated(self, X: Data, y: Data) -> Self:
        self._dates = dates_of(X, y)
        return self

    def _checked(self, X: Data) -> Data:
        check_is_fitted(self, "residuals_")
        if self._linear is None:
            return indexable(X)
        return validate_data(self, indexable(X), reset=False, dtype=np.float64)

    def _predict(self, X: Data) -> Floats:
        return predictions(self._whole, X) if self._linear is None else self._linear.fit.predict(X)

    def predict(self, X: Data) -> Floats:
        """The point predictions for `X`."""
        return self._predict(self._checked(X))

    def _centres(self, X: Data) -> Floats:
        """Rows by folds: what the fit without each fold predicts."""
        if self._linear is not None:
            return self._linear.predict(X)
        return np.column_stack([predictions(model, X) for model in self._models])

    def _limits(self, X: Data, residuals: Floats, folds: Ints, k: int) -> Floats:
        """Rows of the lower limits, the upper limits and the point predictions."""
        return np.vstack([plus_limits(self._centres(X), residuals, folds, k), self._predict(X)])

    def predict_interval(
        self, X: Data, *, alpha: float = 0.1, robust: bool = True
    ) -> PredictionIntervals:
        """Intervals for `X` that aim at 1 - `alpha`. The guarantee is the lower, proven bound.

        `robust` is as for `intervals`, on the training rows' errors.
        """
        alpha, labels, X = check_alpha(alpha), row_labels(X), self._checked(X)
        check_copies(self._copied, X)
        n, n_folds = len(self.folds_), self._folds.count
        ungrouped = self.residuals_ if self._folds.groups is None else None
        order = order_of(ungrouped, robust, self._sides, dates=self._dates)
        k, by_size = rank(n, alpha=order.level(alpha, n)), np.argsort(self.residuals_)
        limits = np.repeat([[-np.inf], [np.inf], [0]], n_rows(X), axis=1)
        if k > n or not n_rows(X):
            limits[2] = self._predict(X)
        else:
            cells = MODEL_CELLS if self._linear is None else CACHED_CELLS
            ascending, folds = self.residuals_[by_size], self.folds_[by_size]
            with one_blas_thread(self._linear is not None):
                for rows in track(spans(n_rows(X), max(8, cells // n_folds)), "Predicting"):
                    block = take(X, rows) if self._linear is None else X[rows]
                    limits[:, rows] = self._limits(block, ascending, folds, k)
            limits[:2] += order.margin(alpha, self.residuals_) * np.array([[-1], [1]])
        guarantee, note = self._folds.promise(self._procedure, alpha)
        found = PredictionIntervals(
            procedure=self._procedure,
            guarantee=guarantee,
            alpha=alpha,
            notes=(note, *mend_empty(*limits[:2])),
            seed=self.seed_,
            options={"folds": n_folds} if n_folds < n else {},
            labels=labels,
            lower=limits[0],
            upper=limits[1],
            estimate=limits[2],
            n_calibration=n,
        )
        return order.marked(found)


@documented(entries.JACKKNIFE_PLUS, FOLD_OPTIONS)
class JackknifePlus(_Plus):
    """Jackknife+ intervals from leave-one-out fits. Coverage is at least 1 - 2 alpha.

    `LinearRegression` and `Ridge` are solved exactly, with one decomposition. Any other
    estimator is fitted n + 1 times.

    Args:
        estimator: A regressor or pipeline.

    Attributes:
        residuals_: Each row's absolute leave-one-out error.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> from soric import conformal
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = conformal.JackknifePlus(Ridge(0.1)).fit(X[:400], y[:400])
        >>> print(model.predict_interval(X[400:]).guarantee)
        coverage >= 0.8 (finite-sample)
    """

    _procedure = entries.JACKKNIFE_PLUS

    def __init__(self, estimator: Any, *, n_jobs: int | None = None) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data) -> Self:
        """Fit to `X` and `y` once without each row, and record the held-out errors."""
        X, truth = self._training_rows(X, y)
        return self._fit(X, truth, Folds(np.arange(len(truth)), X, truth))._dated(X, y)


@documented(entries.CV_PLUS, FOLD_OPTIONS)
class CVPlus(_Plus):
    """CV+ intervals from K fits. Coverage is at least 1 - 2 alpha, less a term below 2K / n.

    Args:
        estimator: A regressor or pipeline. `LinearRegression` and `Ridge` need one decomposition.

    Attributes:
        residuals_: Each row's absolute held-out error.
        folds_: Each row's fold.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> from soric import conformal
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = conformal.CVPlus(Ridge(0.1)).fit(X[:400], y[:400])
        >>> print(model.predict_interval(X[400:]).guarantee)
        coverage >= 0.780247 (finite-sample)
    """

    _procedure = entries.CV_PLUS

    def __init__(
        self, estimator: Any, *, cv: Any = 5, rng: Seed = 0, n_jobs: int | None = None
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.rng = rng
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, *, groups: Data = None) -> Self:
        """Fit to `X` and `y` once without each fold, and record the held-out errors.

        Rows with the same label in `groups`, such as a patient's, stay in one fold. The intervals
        are then for a row of a new group.
        """
        X, truth = self._training_rows(X, y, groups=groups)
        return self._fit(X, truth, Folds(self.cv, X, truth, groups, self.rng))._dated(X, y)


def _fit_pair(pair: list[Any], X: Data, y: Floats) -> list[Any]:
    return [refit(model, X, y) for model in pair]


def _band(pair: list[Any], X: Data) -> Floats:
    return np.sort(np.column_stack([predictions(model, X) for model in pair]), axis=1)


@documented(entries.CV_PLUS_QUANTILE, FOLD_OPTIONS)
class CVPlusQuantile(CVPlus):
    """CV+ for conformalised quantile regression: no split, and widths that follow the noise.

    Args:
        estimator: A quantile regressor or pipeline, or a pair (lower, upper).
        quantiles: The levels that a single estimator is fitted at.

    Attributes:
        residuals_: How far each row lies outside its held-out quantiles; negative inside.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import QuantileRegressor
        >>> from soric import conformal
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = conformal.CVPlusQuantile(QuantileRegressor(alpha=0)).fit(X[:400], y[:400])
        >>> print(model.predict_interval(X[400:]).guarantee)
        coverage >= 0.780247 (finite-sample)
    """

    _procedure = entries.CV_PLUS_QUANTILE

    def __init__(
        self,
        estimator: Any,
        *,
        quantiles: tuple[float, float] = (0.05, 0.95),
        cv: Any = 5,
        rng: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(estimator, cv=cv, rng=rng, n_jobs=n_jobs)
        self.quantiles = quantiles

    def _fit(self, X: Data, y: Floats, folds: Folds) -> Self:
        pair = list(map(refuse_frozen, quantile_models(self.estimator, self.quantiles)))
        if len(pair) != 2:
            raise InputError("estimator", "Give one quantile regressor, or a pair (lower, upper).")
        models, band = folds.refits(partial(_fit_pair, pair), _band, X, y, self.n_jobs)
        outside = np.maximum(excess(band[:, 0], y), excess(y, band[:, 1]))
        return self._keep(models, X, y, folds, outside, band.mean(axis=1))

    def _predict(self, X: Data) -> Floats:
        return np.asarray(np.mean([_band(pair, X).mean(axis=1) for pair in self._models], axis=0))

    def _limits(self, X: Data, residuals: Floats, folds: Ints, k: int) -> Floats:
        bands = np.stack([_band(pair, X) for pair in self._models], axis=1)
        ends = [plus_limits(bands[..., end], residuals, folds, k)[end] for end in (0, 1)]
        return np.stack([*ends, bands.mean(axis=(1, 2))])


def _fit_resample(estimator: Any, X: Data, y: Floats, rows: Ints) -> tuple[Any, Floats]:
    model = refit(estimator, take(X, rows), y[rows])
    return model, predictions(model, X)


@documented(entries.AFTER_BOOTSTRAP, FOLD_OPTIONS)
class JackknifeAfterBootstrap(_Plus):
    """Jackknife+-after-bootstrap: a bagged model's intervals, from no fits but its own.

    A row's held-out model is the mean of the fits whose resample lacks it. Coverage is at least
    1 - 2 alpha.

    Args:
        estimator: A regressor or pipeline.
        n_resamples: The mean number of fits. The proof needs the number itself to be random.
        rng: The seed of the resamples.

    Attributes:
        residuals_: Each row's absolute out-of-bag error.
        resamples_: The rows of each fit.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> from soric import conformal
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = conformal.JackknifeAfterBootstrap(Ridge(0.1)).fit(X[:400], y[:400])
        >>> print(model.predict_interval(X[400:]).guarantee)
        coverage >= 0.8 (finite-sample)
    """

    _procedure = entries.AFTER_BOOTSTRAP

    def __init__(
        self, estimator: Any, *, n_resamples: int = 30, rng: Seed = 0, n_jobs: int | None = None
    ) -> None:
        self.estimator = estimator
        self.n_resamples = n_resamples
        self.rng = rng
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data) -> Self:
        """Fit to resamples of `X` and `y`, and record the out-of-bag errors."""
        X, truth = self._training_rows(X, y)
        n, folds = len(truth), Folds(np.arange(len(truth)), X, truth)
        wanted = check_count(self.n_resamples, "n_resamples", least=20, most=100_000)
        folds.seed = resolve_seed(self.rng)
        # As many as would lack the new point, had it been resampled with the others.
        draws, lacking = stream(folds.seed), (1 - 1 / (n + 1)) ** n
        resamples = draws.integers(n, size=(draws.binomial(round(wanted / lacking), lacking), n))
        work = partial(_fit_resample, refuse_frozen(self.estimator), X, truth)
        fits = list(run_tasks(work, list(resamples), "Refitting", self.n_jobs))
        absent = np.array([np.bincount(rows, minlength=n) == 0 for rows in resamples])
        self.resamples_, self._shares = resamples, absent / np.maximum(absent.sum(axis=0), 1)
        held_out = np.einsum("bi,bi->i", self._shares, [fitted for _, fitted in fits])
        return self._keep(
            [model for model, _ in fits], X, truth, folds, distance(truth, held_out), held_out
        )._dated(X, y)

    def _predict(self, X: Data) -> Floats:
        return np.asarray(super()._centres(X).mean(axis=1))

    def _centres(self, X: Data) -> Floats:
        return np.asarray(super()._centres(X) @ self._shares)
