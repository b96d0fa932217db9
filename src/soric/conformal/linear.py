"""Least squares and ridge in a form from which rows are cheaply removed or added."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge

from soric.core.arrays import Bools, Data, Floats, Ints
from soric.core.checks import check_number
from soric.core.statements import InputError
from soric.core.units import lengths

# Rows whose leverage is within this of 1 are refitted, as their downdate would divide by noise.
_LEVERAGE_GAP = 1e-6


@dataclass(frozen=True)
class Settings:
    """A ridge problem: the penalty on the sum of squares' scale, 0 for least squares."""

    ridge: float
    intercept: bool


def refuse_frozen(estimator: Any) -> Any:
    """The estimator, unless it cannot be refitted."""
    if isinstance(estimator, FrozenEstimator):
        raise InputError(
            "estimator", "This method refits the model, which a FrozenEstimator prevents."
        )
    return estimator


def closed_form(estimator: Any, X: Data) -> Settings | None:
    """The estimator's problem, if it is plain least squares or ridge on dense data."""
    refuse_frozen(estimator)
    if type(estimator) not in (LinearRegression, Ridge) or estimator.positive or sparse.issparse(X):
        return None
    ridge = getattr(estimator, "alpha", 0.0)
    if np.ndim(ridge) or check_number(ridge, "The ridge's alpha") < 0:
        return None
    return Settings(float(ridge), bool(estimator.fit_intercept))


def _decompose(centred: Floats, centre: Floats) -> tuple[Floats, Floats, Floats, float]:
    """The singular value decomposition, and the size of a value that is only rounding."""
    left, singular, right = linalg.svd(centred, full_matrices=False)
    # Centring leaves rounding noise in proportion to the columns' means.
    noise = max(centred.shape) * singular[0] + 4 * np.sqrt(len(centred)) * lengths(centre)
    return left, singular, right, float(np.finfo(float).eps * noise)


def _clarity(singular: Floats, noise: float) -> int:
    """A point for each direction above the noise, and another if it is known to six digits."""
    return int(np.count_nonzero(singular > noise) + np.count_nonzero(singular > 1e6 * noise))


class LinearFit:
    """One fit, with coordinates `whiten(X)` in which the hat matrix is a plain inner product."""

    def __init__(self, X: Floats, y: Floats, settings: Settings) -> None:
        self.settings, self.n = settings, len(y)
        self.centre = X.mean(axis=0) if settings.intercept else np.zeros(X.shape[1])
        self.level = float(y.mean()) if settings.intercept else 0.0
        self.units, self.ridge = np.ones(X.shape[1]), settings.ridge
        centred = X - self.centre
        left, singular, right, self.noise = _decompose(centred, self.centre)
        if _clarity(singular, self.noise) < 2 * min(self.n - settings.intercept, X.shape[1]):
            # Columns in small units may be lost in the rounding of those in large ones.
            units = np.where(X.any(axis=0), np.abs(X).max(axis=0), 1.0)
            even = _decompose(centred / units, self.centre / units)
            if _clarity(even[1], even[3]) > _clarity(singular, self.noise):
                if self.ridge:  # It differs by column in those units, so it enters as rows.
                    units = np.maximum(units, np.sqrt(self.ridge))
                    rows = np.vstack([centred, np.sqrt(self.ridge) * np.eye(len(units))])
                    even = _decompose(rows / units, self.centre / units)
                (left, singular, right, self.noise), self.units, self.ridge = even, units, 0.0
        kept = singular > self.noise
        shrunk = np.hypot(singular[kept], np.sqrt(self.ridge))
        self.span = right[kept].T
        self.to_white = self.span / shrunk / self.units[:, None]
        white = left[: self.n, kept] * (singular[kept] / shrunk)
        white_coef = white.T @ (y - self.level)
        self.coef = self.to_white @ white_coef
        self.residuals = y - self.level - white @ white_coef
        self.white = self._with_constant(white)

    def _with_constant(self, white: Floats) -> Floats:
        constant = self.settings.intercept / np.sqrt(self.n)
        return np.column_stack([white, np.full(len(white), constant)])

    def whiten(self, X: Floats) -> Floats:
        """Rows in the fit's coordinates; the last one belongs to the intercept."""
        return self._with_constant((X - self.centre) @ self.to_white)

    def predict(self, X: Floats) -> Floats:
        """The fitted values at `X`."""
        return np.asarray((X - self.centre) @ self.coef + self.level)

    def outside_leverage(self, X: Floats) -> Floats:
        """What each row's part outside the training rows' span adds to its leverage."""
        if self.span.shape[0] == self.span.shape[1]:
            return np.zeros(len(X))
        centred = (X - self.centre) / self.units
        outside = lengths((centred - centred @ self.span @ self.span.T).T)
        if self.ridge:
            with np.errstate(over="ignore"):
                return np.asarray(outside**2 / self.ridge)
        noise = self.noise + 1e-12 * lengths(centred.T)
        return np.where(outside > noise, np.inf, 0.0)


class HeldOutFits:
    """The fits that leave out each fold, from one decomposition (Sherman, Morrison, Woodbury)."""

    def __init__(self, X: Floats, y: Floats, settings: Settings, folds: Ints) -> None:
        self.fit = fit = LinearFit(X, y, settings)
        n_folds = int(folds.max()) + 1
        if n_folds == len(y):
            slack = 1 - np.einsum("ij,ij->i", fit.white, fit.white)
            shifts, unstable = np.empty_like(fit.white), np.empty(n_folds, dtype=bool)
            shifts[folds] = fit.white * (fit.residuals / np.maximum(slack, _LEVERAGE_GAP))[:, None]
            unstable[folds] = slack < _LEVERAGE_GAP
        else:
            shifts, unstable = self._fold_shifts(folds, n_folds)
        self.coefs = fit.coef - shifts[:, :-1] @ fit.to_white.T
        self.levels = fit.level - shifts[:, -1] / np.sqrt(len(y))
        for fold in np.flatnonzero(unstable):
            refit = LinearFit(X[folds != fold], y[folds != fold], settings)
            self.coefs[fold], self.levels[fold] = refit.coef, refit.predict(fit.centre)
        self.held_out = (
            np.einsum("ij,ij->i", X - fit.centre, self.coefs[folds]) + self.levels[folds]
        )

    def _fold_shifts(self, folds: Ints, n_folds: int) -> tuple[Floats, Bools]:
        shifts = np.zeros((n_folds, self.fit.white.shape[1]))
        unstable = np.zeros(n_folds, dtype=bool)
        for fold in range(n_folds):
            rows = folds == fold
            left, singular, right = linalg.svd(self.fit.white[rows], full_matrices=False)
            slack = 1 - singular**2
            unstable[fold] = slack[0] < _LEVERAGE_GAP
            if not unstable[fold]:
                shifts[fold] = (self.fit.residuals[rows] @ left * singular / slack) @ right
        return shifts, unstable

    def predict(self, X: Floats) -> Floats:
        """Rows by folds: what the fit without each fold predicts."""
        found: Floats = (X - self.fit.centre) @ self.coefs.T
        found += self.levels
        return found
