"""The way in for dates: where the rows have them, and the order in time that they give."""

import math
import re
import warnings
from contextlib import suppress

import numpy as np

from soric.core.arrays import Array, Data, Ints
from soric.core.checks import check_length
from soric.core.labels import row_labels
from soric.core.statements import InputError

_ISO = re.compile(r"\d{4}-\d\d(-|$)")
_SURE = 3.3  # A z-score.


def _parsed(data: Data) -> Array | None:
    """`data` as `datetime64`, of which only the order counts; None if they are no dates."""
    kind = str(getattr(data, "dtype", ""))
    if kind.startswith(("datetime64", "period")) and hasattr(data, "array"):
        return np.asarray(data.array.asi8).view("datetime64[us]")
    with suppress(TypeError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # NumPy warns as it turns time zones to UTC.
        cells = np.asarray(data).ravel()
        if cells.dtype.kind in "MOU":
            return cells.astype("datetime64[us]")
    return None


def as_dates(data: Data, size: int, like: str, *arguments: Data) -> Array | None:
    """The argument `dates`, for the `size` rows of `like`: dates or times, or their ISO text.

    If it was not given, they are the dates that the other `arguments` carry, if any.
    """
    if data is None:
        return dates_of(*arguments)
    if (dates := _parsed(data)) is None:
        raise InputError("dates", "dates must hold dates, such as '2024-01-31'.")
    check_length(dates, "dates", size, like)
    return dates


def dates_of(*arguments: Data) -> Array | None:
    """The dates in the first index that has any, or else in a frame's first column of dates."""
    indexes = (row_labels(each) for each in arguments)
    for index in (each for each in indexes if each is not None and len(each)):
        for level in map(index.get_level_values, range(index.nlevels)):
            if (
                any(_ISO.match(str(level[end])) for end in (0, -1))
                and (dates := _parsed(level)) is not None
            ):
                return dates
    for frame in (each for each in arguments if hasattr(each, "columns")):
        kinds = list(getattr(frame, "dtypes", ()))
        dated = {each for each in set(kinds) if str(each).lower().startswith(("date", "period"))}
        if dated:
            first = min(map(kinds.index, dated))
            return _parsed(frame.iloc[:, first] if hasattr(frame, "iloc") else frame[:, first])
    return None


def _repeats(times: Ints) -> bool:
    """Whether `times` are one run in order, given again and again."""
    run = np.unique(times)
    return any(np.array_equal(times, np.resize(each, len(times))) for each in (run, run[::-1]))


def oldest_first(dates: Array) -> Ints | None:
    """The rows that have a date, oldest first; None if the dates are shuffled or all the same.

    The dates may run either way, and may start again, as for one shop after another.
    """
    rows = np.flatnonzero(~np.isnat(dates))
    known = dates[rows].view(np.int64)
    up, down = np.count_nonzero(known[1:] > known[:-1]), np.count_nonzero(known[1:] < known[:-1])
    # After a shuffle, their difference has a variance of a third of the rows at most.
    mixed = abs(up - down) < _SURE * math.sqrt(len(rows) / 3)
    if up == down or (up and down and mixed and not _repeats(known)):
        return None
    step = 1 if up > down else -1
    rows, known = rows[::step], known[::step]
    return rows[np.argsort(known, kind="stable")] if up and down else rows
