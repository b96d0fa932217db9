"""Feature selection as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from soric.core.arrays import Bools, Data
from soric.core.labels import column_labels
from soric.core.statements import InputError
from soric.features.responses import Family
from soric.features.selection import select


class Selector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """A transformer that keeps the columns that `select` finds, and those in `keep`.

    A frame comes out as a frame of the same kind, with its text and missing values as they were.

    Args:
        alpha: The level of `correction`.
        keep: As in `select`.
        categorical: As in `select`.
        family: As in `select`.
        curves: As in `select`.
        correction: As in `select`.

    Attributes:
        result_: What `select` returned, with its guarantee.

    Examples:
        >>> import numpy as np
        >>> from soric import features
        >>> X = np.random.default_rng(0).standard_normal((100, 5))
        >>> features.Selector(alpha=0.01).fit_transform(X[:, :4], X[:, 0] + X[:, 4]).shape
        (100, 1)
    """

    def __init__(
        self,
        *,
        alpha: float = 0.1,
        keep: Data = None,
        categorical: Data = None,
        family: Family | None = None,
        curves: bool = True,
        correction: str = "bh",
    ) -> None:
        self.alpha, self.keep, self.categorical = alpha, keep, categorical
        self.family, self.curves, self.correction = family, curves, correction

    def fit(self, X: Data, y: Data) -> Self:
        """Select among the columns of `X` for the response `y`."""
        if y is None:
            raise InputError("y", "Selector requires y to be passed, but the target y is None.")
        self.result_ = select(self._checked(X, reset=True), y, **self.get_params())
        return self

    def transform(self, X: Data) -> Any:
        """The selected and the kept columns of `X`."""
        chosen, X = np.flatnonzero(self.get_support()), self._checked(X, reset=False)
        if hasattr(X, "iloc"):
            return X.iloc[:, chosen]
        if (labels := column_labels(X)) is None:
            return X[:, chosen]
        return X.select(chosen.tolist()) if hasattr(X, "column_names") else X[list(labels[chosen])]

    def _checked(self, X: Data, *, reset: bool) -> Any:
        if column_labels(X) is not None:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if isinstance(X, list) and np.asarray(X).dtype.kind == "U":
            X = np.array(X, dtype=object)  # Or its numbers would become text.
        elif np.ma.is_masked(X):
            X = np.where(X.mask, np.nan, X.data)
        return validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan")

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self, "result_")
        return self.result_.rejected | self.result_.kept

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
