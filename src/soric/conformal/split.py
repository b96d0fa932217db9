"""Fitting and calibrating a scikit-learn estimator on separate rows, for intervals or sets."""

import copy
from dataclasses import replace
from typing import Any, Self, TypeVar

from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from soric.atomic import StrPath
from soric.conformal import reuse
from soric.conformal.refitting import Wrapper, indexable
from soric.conformal.residuals import as_column
from soric.conformal.results import PredictionIntervals, PredictionSets
from soric.core.arrays import Data, Floats
from soric.core.catalog import Procedure
from soric.core.dates import dates_of
from soric.core.labels import aligned, row_labels

_Found = TypeVar("_Found", PredictionIntervals, PredictionSets)


def _adopt(model: Any) -> Any:
    """A model that the user fitted, copied so that refitting theirs cannot void a calibration."""
    if not isinstance(model, BaseEstimator):
        return model
    if hasattr(model, "fit"):
        message = "%(name)s is not fitted. Call fit on training rows first, or pass a fitted model."
        check_is_fitted(model, msg=message)
    return copy.deepcopy(model.estimator if isinstance(model, FrozenEstimator) else model)


def fitted(model: Any, X: Data, y: Data, params: dict[str, Any]) -> Any:
    if isinstance(model, FrozenEstimator):
        return _adopt(model)
    fresh = clone(model, safe=False)
    fresh.fit(X, y, **params)
    return fresh


class Split(Wrapper):
    """Fit on some rows, calibrate on others, then predict at any level."""

    calibration_: Any
    _procedure: Procedure

    def _fit_models(self, X: Data, y: Data, params: dict[str, Any]) -> list[Any]:
        return [fitted(self.estimator, X, y, params)]

    def _given_models(self) -> list[Any]:
        return [self.estimator]

    def _outputs(self, X: Data) -> tuple[Floats, Floats | None]:
        raise NotImplementedError

    def _calibration(self, outputs: Floats, scale: Floats | None, y: Data, **design: Any) -> Any:
        raise NotImplementedError

    def fit(self, X: Data, y: Data, **params: Any) -> Self:
        """Fit a clone to `X` and `y`, with `params`. Skip this for a model already fitted."""
        X, y = self._training_rows(X, y)
        self.estimators_ = self._fit_models(X, y, params)
        frozen = all(isinstance(each, FrozenEstimator) for each in self._given_models())
        self._fitted_rows = None if frozen else reuse.fingerprints(X, y)
        self.__dict__.pop("calibration_", None)
        return self

    def calibrate(
        self,
        X: Data,
        y: Data,
        *,
        groups: Data = None,
        weights: Data = None,
        estimated: bool = False,
        drift: Data = None,
        robust: bool = True,
    ) -> Self:
        """Score rows that the model was not fitted on.

        Args:
            X: Held-out features.
            y: Their responses.
            groups: A label per row. Coverage then holds within every group.
            weights: Under covariate shift, the density ratio, new over calibration: a function
                of X such as a `DensityRatio`, or one value per row.
            estimated: Whether those ratios are estimates. A `DensityRatio` says so by itself.
            drift: Fixed weights in [0, 1], or one decay rate for rows given oldest first.
            robust: Where the rows behave as a time series, calibrate at a fraction of alpha, or
                decline too strong a drift.
        """
        aligned(X=X, y=y, groups=groups, weights=weights, drift=drift)
        # All changes go to a shallow copy, so that a failure leaves this one as it was.
        draft = copy.copy(self)
        design = {"groups": groups, "estimated": estimated, "drift": drift, "robust": robust}
        draft._calibrate(X, y, weights, dates=dates_of(X, y), **design)
        self.__dict__.update(draft.__dict__)
        return self

    def _calibrate(self, X: Data, y: Data, weights: Data, **design: Any) -> None:
        seen = getattr(self, "_fitted_rows", None)
        if seen is None:
            self.estimators_ = [_adopt(model) for model in self._given_models()]
        outputs, scale = self._outputs(X := indexable(X))
        ratios = weights(X) if callable(weights) else weights
        calibration = self._calibration(outputs, scale, y, weights=ratios, **design)
        if seen is not None:
            self._notes = reuse.check_overlap(seen, reuse.fingerprints(X, y))
        else:
            self._notes = reuse.check_fitted_elsewhere(self.estimators_[0], X, y)
            if outputs.ndim == 1:
                truth = as_column(y, "y")
                self._notes += reuse.check_residuals(self.estimators_[0], X, truth, outputs)
        self._ratio = _adopt(weights) if callable(weights) else None
        self.calibration_ = calibration

    def _calibrated(self) -> Any:
        if not hasattr(self, "calibration_"):
            raise NotFittedError("Call calibrate(X, y) on held-out rows first.")
        return self.calibration_

    def model_outputs(self, X: Data) -> tuple[Floats, Floats | None]:
        """What `calibration_` takes for `X`: predictions or probabilities, and scales or None."""
        self._calibrated()
        return self._outputs(indexable(X))

    def _new_points(self, X: Data, groups: Data, weights: Data) -> dict[str, Any]:
        aligned(X=X, groups=groups, weights=weights)
        ratio = self._ratio if weights is None else weights
        return {"groups": groups, "weights": ratio(X) if callable(ratio) else ratio}

    def _signed(self, found: _Found, X: Data) -> _Found:
        notes = (*found.notes, *self._notes)
        return replace(found, procedure=self._procedure, labels=row_labels(X), notes=notes)

    def predict(self, X: Data) -> Any:
        """The model's own predictions for `X`."""
        check_is_fitted(self, "estimators_")
        return self.estimators_[0].predict(indexable(X))

    def save(self, path: StrPath) -> None:
        """Write the calibration, without the model, to `path` as JSON for `conformal.load`."""
        self._calibrated().save(path)
