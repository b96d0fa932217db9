"""The columns of a pandas, Polars or Arrow frame, or of a mapping, as arrays."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import check_length
from soric.core.grouping import coded
from soric.core.inputs import as_groups, as_numbers, is_missing
from soric.core.labels import aligned, column_labels
from soric.core.statements import InputError

_TOP, _HEAD, _FEW_LABELS = 2000, 100_000, 4
_USER_ID = r"(?i)(?:user|visitor|customer|member|device|account)[ _-]?id|uid"


class Factor(NamedTuple):
    """A code for each row, and the labels that the codes index, in order of appearance."""

    codes: Ints
    names: Array


def user_column(columns: Iterable[Any]) -> Any:
    """The first column that is named like the users' ids; None if there is none."""
    return next((name for name in columns if re.fullmatch(_USER_ID, str(name))), None)


def first_rows(codes: Ints, size: int) -> Ints:
    """The first row with each code; `len(codes)` for a code that never occurs."""
    first = np.full(size, len(codes))
    for rows in (_TOP, _HEAD, len(codes)):  # A few codes all show near the top.
        end = min(rows, len(codes))
        np.minimum.at(first, codes[:end], np.arange(end))
        if first.max(initial=0) < end:
            break
    return first


def by_appearance(values: Data, name: str) -> Factor:
    """Labels as codes. A missing one is an error."""
    codes, names = as_groups(values, name)
    order = np.argsort(first_rows(codes, len(names)))
    in_order = np.array_equal(order, np.arange(len(order)))
    return Factor(codes if in_order else np.argsort(order)[codes], names[order])


def _text_factor(values: Any) -> Factor:
    """For a Polars column. Comparing it with a few labels is much faster than hashing it."""
    import polars

    names = (
        values.gather_every(len(values) // _TOP + 1).unique(maintain_order=True).cast(polars.String)
    )
    if len(names) <= _FEW_LABELS:
        masks = [values == name for name in names]
        if sum(mask.sum() for mask in masks) == len(values):
            order = np.argsort([mask.arg_max() for mask in masks])
            codes = np.zeros(len(values), np.uint8)
            for code, k in enumerate(order[1:], start=1):
                codes += masks[k].cast(polars.UInt8).to_numpy() * np.uint8(code)
            return Factor(codes.astype(np.int32), names.to_numpy()[order])
    return Factor(*coded(values))


class Frame:
    """The table that is the argument `name`."""

    def __init__(self, table: Data, name: str) -> None:
        table = (
            table.collect()
            if hasattr(table, "collect_schema") and hasattr(table, "collect")
            else table
        )
        columns = list(table) if isinstance(table, Mapping) else column_labels(table)
        if columns is None or not len(columns):
            raise InputError(name, f"{name} must be a data frame, or a mapping of columns.")
        self._table, self.name, self.columns = table, name, list(columns)
        if isinstance(table, Mapping):
            aligned(**{str(key): values for key, values in table.items()})
        if not hasattr(table[self.columns[0]], "__len__"):
            raise InputError(name, f"Each column of {name} needs a value per row, as in a list.")
        self.size = len(table[self.columns[0]])
        if not self.size:
            raise InputError(name, f"{name} has no rows.")

    def __contains__(self, column: Any) -> bool:
        return column in self.columns

    def raw(self, column: Any) -> Any:
        """A column as its library holds it; Arrow's as Polars'."""
        if column not in self.columns:
            listed = ", ".join(map(repr, self.columns[:25]))
            raise InputError(self.name, f"{self.name} has no column {column!r}. It has {listed}.")
        values = self._table[column]
        check_length(values, str(column), self.size, str(self.columns[0]))
        if hasattr(values, "combine_chunks"):
            import polars

            return polars.Series(values)
        return values

    def numbers(self, column: Any) -> Floats:
        """A column as floats, with NaN where one is missing. Never write to it."""
        values = self.raw(column)
        if hasattr(values, "null_count") and not self.is_text(column):  # Decimals and Booleans.
            values = values.cast(float)
        elif hasattr(values, "iloc") and values.dtype.kind in "biuf":
            values = values.to_numpy(float, na_value=np.nan)
        numbers, _ = as_numbers(values, str(column))
        if numbers.ndim != 1:
            raise InputError(self.name, f"{column!r} must be one column, with a value per row.")
        return numbers

    def is_text(self, column: Any) -> bool:
        """Whether a column holds categories or text."""
        values = self.raw(column)
        if str(getattr(values, "dtype", "")).lower().startswith(("str", "cat", "enum", "<u")):
            return True
        return any(isinstance(each, str) for each in np.asarray(values[:100], dtype=object).flat)

    def levels(self, column: Any) -> Factor:
        """A column of categories, among which a missing one is a category of its own."""
        try:
            return self.factor(column)
        except InputError:
            cells = np.asarray(self.raw(column), dtype=object).tolist()
            return by_appearance(["" if is_missing(each) else each for each in cells], str(column))

    def factor(self, column: Any, otherwise: str | None = None) -> Factor:
        """A column of labels; the one label `otherwise`, if that is given and there is none."""
        if otherwise is not None and column not in self.columns:
            return Factor(np.broadcast_to(np.intp(0), self.size), np.array([otherwise], object))
        values = self.raw(column)
        if hasattr(values, "factorize"):
            codes, names = values.factorize()
            if codes.min() >= 0:
                return Factor(codes, np.asarray(names))
        elif hasattr(values, "null_count") and self.is_text(column) and not values.null_count():
            return _text_factor(values)
        return by_appearance(values, str(column))
