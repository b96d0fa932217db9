"""The way in for vectors, matrices and group labels: types, masks and missing values."""

import math
from typing import Any

import numpy as np

from soric.core import grouping
from soric.core.arrays import Array, Data, Floats, Ints, Labels
from soric.core.checks import TOLERANCE, is_real, refuse
from soric.core.labels import aligned, same_labels, square_labels
from soric.core.statements import InputError

_LABEL_RULE = "every entry needs a label."


def is_missing(value: Any) -> bool:
    """Whether one value is None, NaN, NaT or pandas' NA."""
    # pandas' NA refuses to be a truth value, and NaN and NaT differ from themselves.
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def as_numbers(data: Data, name: str, *, allow_boolean: bool = True) -> tuple[Floats, float]:
    """A float64 array with NaN for missing values, and the tolerance due to the input's type.

    The array may be the caller's own memory: never write to it.
    """
    if type(data) is np.ndarray and data.dtype == np.float64:
        return data, TOLERANCE
    if hasattr(data, "tocsr"):
        raise InputError(name, f"{name} is a sparse matrix; give {name}.toarray().")
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise InputError(name, f"{name} has rows of unequal length.") from error
    if isinstance(data, list | tuple) and values.ndim == 2:
        aligned(
            **{f"{name}[{row}]": each for row, each in enumerate(data) if hasattr(each, "iloc")}
        )
        if any(isinstance(each, np.ma.MaskedArray) for each in data):
            data = np.ma.array(data)
    if values.dtype.kind == "b" and not allow_boolean:
        raise InputError(name, f"{name} is Boolean; it must hold numbers. Are these decisions?")
    if values.dtype.kind == "O":
        values = _objects_as_numbers(values, name)
    elif values.dtype.kind not in "fiub" and values.size:
        cells = np.asarray(data, dtype=object)
        not_number = np.frompyfunc(lambda cell: not is_real(cell), 1, 1)(cells)
        refuse(np.asarray(not_number, dtype=bool), cells, name, f"{name} must hold numbers.")
        raise InputError(name, f"{name} holds {values.dtype} values; it must hold numbers.")
    precision = float(np.finfo(values.dtype).eps) if values.dtype.kind == "f" else 0.0
    numbers = values.astype(np.float64, copy=False)
    if isinstance(data, np.ma.MaskedArray):
        numbers = np.where(np.ma.getmaskarray(data), np.nan, numbers)
    return numbers, max(precision, TOLERANCE)


def _objects_as_numbers(cells: Array, name: str) -> Floats:
    if cells.ndim == 0 and not is_real(cells.item()):
        raise InputError(
            name, f"{name} is a {type(cells.item()).__name__}; give a list or an array."
        )
    numbers = np.empty(cells.shape)
    for position, cell in np.ndenumerate(cells):
        if isinstance(cell, str | bytes | np.ndarray) or not (
            hasattr(cell, "__float__") or is_missing(cell)
        ):
            where = ", ".join(map(str, position))
            raise InputError(name, f"{name}[{where}] is {cell!r}; {name} must hold numbers.")
        numbers[position] = np.nan if is_missing(cell) else float(cell)
    return numbers


def pvalues_of(data: Data) -> Data:
    """The `pvalue` of a test's result, such as SciPy's, or of each in a list; else `data`."""
    if isinstance(data, np.ndarray) or hasattr(data, "columns") or hasattr(data, "iloc"):
        return data
    if isinstance(data, list | tuple) and not hasattr(data, "pvalue"):
        if data and (hasattr(data[0], "pvalue") or hasattr(data[-1], "pvalue")):
            return [getattr(each, "pvalue", each) for each in data]
        return data
    found = getattr(data, "pvalue", None)
    return data if found is None else found


def as_floats(
    data: Data,
    name: str,
    *,
    ndim: int | None = 1,
    allow_missing: bool = False,
    allow_infinite: bool = False,
) -> Floats:
    """A float64 array of `ndim` dimensions (any, if None), finite unless allowed otherwise.

    The array may be the caller's own memory: never write to it, and copy it to keep it.
    """
    values, _ = as_numbers(data, name)
    if ndim == 1 and values.ndim == 2 and values.shape[1] == 1:  # A frame of one column.
        values = values[:, 0]
    if ndim is not None and values.ndim != ndim:
        raise InputError(name, f"{name} has shape {values.shape}; it must be {ndim}-dimensional.")
    if not np.isfinite(values).all():
        if not allow_missing:
            refuse(np.isnan(values), values, name, "missing values are not allowed here.")
        if not allow_infinite:
            refuse(np.isinf(values), values, name, "it must be finite.")
    return values


def as_weights(data: Data, shape: tuple[int, ...], name: str = "weights") -> Floats:
    """Finite, nonnegative weights of the given shape, not all zero. They are not rescaled."""
    weights = as_floats(data, name, ndim=None)
    if weights.shape != shape:
        raise InputError(name, f"{name} has shape {weights.shape}; it must have shape {shape}.")
    refuse(weights < 0, weights, name, "weights cannot be negative.")
    if weights.size and not weights.any():
        raise InputError(name, f"{name} are all zero; at least one must be positive.")
    return weights


def as_correlation(data: Data, size: int, name: str = "corr", labels: Labels = None) -> Floats:
    """A symmetric, positive semidefinite matrix of `size` rows with ones on its diagonal.

    `labels` are those of the statistics that it describes.
    """
    same_labels(**{"the statistics": labels, name: square_labels(data, name)})
    matrix = as_floats(data, name, ndim=2)
    if matrix.shape != (size, size):
        raise InputError(name, f"{name} has shape {matrix.shape}; it must be {size} by {size}.")
    refuse(np.abs(matrix - matrix.T) > 1e-6, matrix, name, "the matrix must be symmetric.")
    off_unit = np.diag(np.abs(np.diag(matrix) - 1) > 1e-6)
    refuse(off_unit, matrix, name, "the diagonal must be 1. Is this a covariance matrix?")
    try:
        np.linalg.cholesky(matrix + 1e-6 * np.eye(size))
    except np.linalg.LinAlgError:
        raise InputError(
            name, f"{name} is not positive semidefinite, so no variables have these correlations."
        ) from None
    return matrix


def as_groups(data: Data, name: str) -> tuple[Ints, Array]:
    """Codes 0, 1, ... for a 1-D array of labels, and the distinct labels, sorted, that they index.

    A missing label is an error.
    """
    if (found := grouping.encoded(data)) is None:
        return _as_groups(data, name)
    places, names = _as_groups(found[1], name)
    return places.take(found[0]), names


def _as_groups(data: Data, name: str) -> tuple[Ints, Array]:
    # NumPy would turn NaN among text into "nan", and 1 into "1".
    if isinstance(data, list | tuple) and data and isinstance(data[0], str):
        return _object_groups(data, name)
    labels = np.asarray(data)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(name, f"{name} has shape {labels.shape}; give one label per entry.")
    if labels.dtype.kind == "U" and isinstance(data, list | tuple):
        labels = np.array(data, dtype=object)
    if isinstance(data, np.ma.MaskedArray):
        refuse(np.ma.getmaskarray(data).ravel(), labels, name, f"it is masked, and {_LABEL_RULE}")
    if labels.dtype.kind in "OU":
        return _object_groups(labels.tolist() if labels.dtype.kind == "U" else labels, name)
    if labels.dtype.kind in "iu" and labels.size:
        lowest = labels.min()
        if int(labels.max()) - int(lowest) <= 2 * labels.size:  # Dense integers need no sort.
            offsets = np.subtract(labels, lowest, dtype=np.intp, casting="unsafe")
            present = np.bincount(offsets) > 0
            codes = offsets if present.all() else (np.cumsum(present) - 1)[offsets]
            return codes, np.flatnonzero(present).astype(labels.dtype) + lowest
    refuse(labels != labels, labels, name, _LABEL_RULE)
    names, codes = np.unique(labels, return_inverse=True)
    return codes, names


def _object_groups(cells: Any, name: str) -> tuple[Ints, Array]:
    try:
        codes, distinct = grouping.hashed(cells)
    except TypeError:
        raise InputError(name, f"{name} holds lists; give one label per entry.") from None
    is_text = set(map(type, distinct)) == {str}
    if not is_text and any(absent := [is_missing(label) for label in distinct]):
        refuse(np.array(absent)[codes], np.fromiter(cells, object), name, _LABEL_RULE)
    ordered = sorted(distinct, key=None if is_text else _numbers_first)
    place_of = dict(zip(ordered, range(len(ordered)), strict=True))
    places = np.fromiter(map(place_of.__getitem__, distinct), np.intp, len(distinct))
    return places.take(codes), np.fromiter(ordered, object, len(ordered))


def _numbers_first(label: Any) -> tuple[int, Any]:
    return (0, label) if is_real(label) else (1, str(label))


def check_bounds(bounds: Data) -> tuple[float, float]:
    """The least and the greatest value that an observation could ever take."""
    ends = as_floats(bounds, "bounds", ndim=None)
    if ends.shape != (2,) or not 0 < float(ends[1]) - float(ends[0]) < math.inf:
        raise InputError("bounds", f"bounds is {bounds!r}; give (least, greatest), such as (0, 1).")
    return float(ends[0]), float(ends[1])
