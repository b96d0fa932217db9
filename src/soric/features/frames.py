"""A table of any column types as variables: floats with NaN for missing, or codes of levels."""

import datetime
from collections import Counter
from contextlib import suppress
from itertools import repeat
from typing import Any

import numpy as np
from scipy.special import betainc

from soric.core.additive.terms import is_wide, normal_scores
from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import refuse
from soric.core.design import standardise
from soric.core.inputs import as_floats, is_missing
from soric.core.labels import column_labels
from soric.core.statements import InputError, option

_FEW_LEVELS = 20
_MOST_LEVELS = (500, 2_000)  # With many rows, and with few.
_MOST_CELLS = 5 * 10**7


def split_columns(X: Data) -> list[Any]:
    """The columns of a frame, an array or a list of rows, each in its own type."""
    if hasattr(X, "tocsr"):
        raise InputError("X", "X is a sparse matrix; give X.toarray().")
    if (labels := column_labels(X)) is not None:
        if hasattr(X, "iloc"):
            return [column for _, column in X.items()]
        return [X[name] for name in labels]
    cells = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asanyarray(X)
    if cells.ndim != 2:
        raise InputError("X", f"X has shape {cells.shape}; give rows of equal length.")
    return list(np.asarray(cells).T if isinstance(cells, np.matrix) else cells.T)


def _cells(column: Any) -> Array:
    cells = np.asarray(column)
    if isinstance(column, list | tuple) and cells.dtype.kind == "U":
        return np.array(column, dtype=object)  # NumPy would turn NaN into "nan".
    if np.ma.is_masked(column):
        return np.where(column.mask, np.array(None), cells.astype(object))
    return cells


def _is_gap(cell: Any) -> bool:
    return is_missing(cell) or (isinstance(cell, str) and not cell.strip())


def level_codes(cells: Array) -> tuple[Ints, list[Any]]:
    """Codes from the commonest level down, with -1 for missing, and the levels."""
    listed = cells.tolist()
    counts = Counter(listed)
    levels = sorted((v for v in counts if not _is_gap(v)), key=lambda v: (-counts[v], str(v)))
    code_of = {level: code for code, level in enumerate(levels)}
    return np.fromiter(map(code_of.get, listed, repeat(-1)), np.intp, len(listed)), levels


def _as_seconds(cell: Any) -> Any:
    if isinstance(cell, datetime.date) and not is_missing(cell):
        if not isinstance(cell, datetime.datetime):
            return cell.toordinal() * 86_400
        return (cell if cell.tzinfo else cell.replace(tzinfo=datetime.UTC)).timestamp()
    return cell


def _numbers(cells: Array, name: str) -> Floats:
    if cells.dtype.kind in "mM":
        cells = np.where(np.isnat(cells), np.nan, cells.astype(np.int64))
    elif cells.dtype.kind == "O":
        cells = np.frompyfunc(_as_seconds, 1, 1)(cells)
    values = as_floats(cells, name, allow_missing=True, allow_infinite=True)
    refuse(np.isinf(values), values, name, "it must be finite or missing.")
    return values


def _count_numerals(levels: list[Any]) -> int:
    count = 0
    for level in levels:
        with suppress(ValueError, TypeError):
            float(level)
            count += 1
    return count


def read_column(column: Any, name: str, *, categorical: bool = False) -> Array:
    """Floats with NaN for missing; or, for text and categories, codes with -1 for missing."""
    kind = str(getattr(column, "dtype", getattr(column, "type", ""))).lower()
    categorical = categorical or kind.startswith(("categor", "enum", "dictionary"))
    cells = _cells(column)
    if cells.ndim == 2 and cells.shape[1] == 1:
        cells = cells[:, 0]
    if cells.ndim != 1:
        raise InputError(name, f"{name} has shape {cells.shape}; give one value for each row.")
    text = cells.dtype.kind in "UST" or (
        cells.dtype.kind == "O" and any(isinstance(cell, str | bytes) for cell in cells)
    )
    if not (text or categorical):
        return _numbers(cells, name)
    codes, levels = level_codes(cells)
    sample = levels[:1000]
    if (
        not categorical
        and len(sample) > _FEW_LEVELS
        and _count_numerals(sample) > 0.8 * len(sample)
    ):
        stray = next((level for level in levels if not _count_numerals([level])), levels[0])
        raise InputError(
            name,
            f"{name} holds mostly numbers, but as text, such as {stray!r}. Convert it, or name it "
            f"in {option('categorical')} if its values are labels.",
        )
    return codes


def is_identifier(codes: Ints) -> bool:
    """Whether most rows have a level of their own, as names and ids do."""
    return bool(codes.max() + 1 > max(len(codes) / 2, 3))


def most_levels(variables: list[Array]) -> int:
    """The levels that a column keeps: all, as far as memory and least squares allow.

    A level that is pooled is not adjusted for, so the features that go with it take its credit.
    """
    n = len(variables[0])
    widths = np.array([each.max() + 1 if each.dtype.kind == "i" else 1 for each in variables])
    limits = np.arange(_FEW_LEVELS, np.clip(_MOST_CELLS // n, *_MOST_LEVELS) + 1)
    many = widths > _FEW_LEVELS
    terms = widths[~many].sum() + np.minimum(widths[many], limits[:, None]).sum(axis=1)
    return int(limits[~is_wide(n, terms)].max(initial=np.clip(n // 10, limits[0], limits[-1])))


def pvalue_of_levels(codes: Ints, residuals: Floats) -> float:
    """The analysis of variance of the residuals' normal scores, over these levels."""
    _, which, counts = np.unique(codes, return_inverse=True, return_counts=True)
    df, spare = len(counts) - 1, len(codes) - len(counts)
    if min(df, spare) < 1 or not np.ptp(residuals):
        return 1.0
    scores = standardise(normal_scores(residuals))
    within = np.mean((scores - (np.bincount(which, scores) / counts)[which]) ** 2)
    return float(betainc(spare / 2, df / 2, min(within, 1.0)))
