"""What the methods that refit a model share: rows of any container, and safe clones."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import assert_all_finite, column_or_1d, validate_data

from soric.conformal.residuals import as_column
from soric.core.arrays import Array, Data, Floats
from soric.core.checks import check_length
from soric.core.inputs import as_floats, as_groups, as_numbers
from soric.core.labels import aligned, column_labels
from soric.core.statements import InputError


def indexable(X: Data) -> Data:
    """`X` in a form whose rows can be picked."""
    if sparse.issparse(X):
        return X.tocsr()
    if isinstance(X, np.ma.MaskedArray):  # scikit-learn would read the values under the mask.
        return as_numbers(X, "X")[0]
    return np.asarray(X) if hasattr(X, "__array__") and not hasattr(X, "__getitem__") else X


def n_rows(X: Data) -> int:
    """The number of rows of an array, frame, sparse matrix or list."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take(X: Data, rows: Any) -> Data:
    """Some rows of `X`, in the same kind of container."""
    return _safe_indexing(X, rows)


def stack(first: Data, second: Data, names: str) -> Data:
    """The rows of `first`, then those of `second`. Frames are matched by column name."""
    if sparse.issparse(first):
        return sparse.vstack([first, second]).tocsr()
    columns, others = column_labels(first), column_labels(second)
    if columns is None or others is None:
        return np.concatenate([first, second])
    if set(columns) != set(others):
        raise InputError("X", f"{names} must have the same columns.")
    import narwhals

    top, bottom = (narwhals.from_native(each, eager_only=True) for each in (first, second))
    bottom = bottom[:, [list(others).index(name) for name in columns]]
    for name, kind in top.schema.items():
        if kind.is_numeric() and kind != bottom.schema[name]:  # Whole numbers in one frame only.
            widened = narwhals.col(name).cast(narwhals.Float64)
            top, bottom = top.with_columns(widened), bottom.with_columns(widened)
    return narwhals.concat([top, bottom]).to_native()


class Wrapper(BaseEstimator):  # type: ignore[misc]
    """What scikit-learn expects of an estimator that wraps another."""

    estimator: Any
    _copied: Array | None = None  # From `reuse.copied_rows`.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = self.estimator[0] if isinstance(self.estimator, list | tuple) else self.estimator
        if hasattr(inner, "__sklearn_tags__"):
            tags.input_tags = get_tags(inner).input_tags
        return tags

    def _training_rows(self, X: Data, y: Data, **paired: Data) -> tuple[Data, Array]:
        """`X` in a form whose rows can be picked, and the checked `y`. It notes the features."""
        aligned(X=X, y=y, **paired)
        validate_data(self, X, y, skip_check_array=True)
        X = indexable(X)
        if np.asarray(y).dtype.kind == "c":
            raise InputError("y", "Complex data not supported.")
        if is_classifier(self):
            as_groups(y, "y")
            assert_all_finite(y, input_name="y")
            truth = column_or_1d(y, warn=True)
        else:
            truth = column_or_1d(as_floats(y, "y", ndim=None), warn=True)
        check_length(truth, "y", n_rows(X), "X")
        if len(truth) < 2:
            raise InputError("y", f"At least 2 rows are needed; n_samples = {len(truth)}.")
        return X, truth


def refit(estimator: Any, X: Data, y: Array) -> Any:
    """A fresh clone, fitted."""
    model = clone(estimator)
    model.fit(X, y)
    return model


def predictions(model: Any, X: Data) -> Floats:
    """The model's predictions, which must be finite."""
    return as_column(model.predict(X), "predictions")
