"""The way in for labels: which rows go together, and which rows or columns a subset means."""

from typing import Any

import numpy as np

from soric.core.arrays import Array, Data, Ints, Labels
from soric.core.checks import refuse
from soric.core.statements import InputError


def row_labels(data: Data) -> Labels:
    """The index of a pandas series or frame, or of one held as a `pvalue`; else None."""
    if not hasattr(data, "iloc"):
        data = getattr(data, "pvalue", None)
    return data.index if hasattr(data, "iloc") else None


def column_labels(data: Data) -> Labels:
    """The column names of a pandas, Polars or Arrow frame, else None."""
    if hasattr(data, "iloc"):
        return getattr(data, "columns", None) if data.ndim == 2 else None
    names = getattr(data, "column_names", None) or getattr(data, "columns", None)
    return None if names is None else np.array(names, dtype=object)


def aligned(**arguments: Data) -> Labels:
    """The row labels that arguments paired row by row share; None if none has any.

    Pass all of them in one call: two labelled ones must agree even where the first is an array.
    """
    return same_labels(**{name: row_labels(data) for name, data in arguments.items()})


def same_labels(**labels: Labels) -> Labels:
    """`aligned` for labels that are already at hand, such as a frame's columns."""
    shared, owner = None, ""
    for name, own in labels.items():
        if shared is None:
            shared, owner = own, name
        elif own is not None and own is not shared and len(own) == len(shared):
            _require_same(shared, owner, own, name)  # Unequal lengths have their own message.
    return shared


def _require_same(left: Labels, first: str, right: Labels, second: str) -> None:
    if hasattr(left, "equals") and left.equals(right):
        return
    ours, theirs = list(left), list(right)
    if ours == theirs:
        return
    known = set(ours)
    if strays := [label for label in theirs if label not in known]:
        fault = f"have different labels: only {second} has {_plain(strays[0])!r}"
    else:
        fault = "have the same index labels in different orders"
    raise InputError(
        second,
        f"{first} and {second} {fault}. Reindex {second} to match, or pass arrays to pair them "
        "by position.",
    )


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def square_labels(matrix: Data, name: str) -> Labels:
    """What the rows and columns of a square matrix stand for; None if it does not say."""
    rows, columns = row_labels(matrix), column_labels(matrix)
    if rows is None or _are_positions(rows):  # As when a file has a header and no index.
        return None if columns is None or _are_positions(columns) else columns
    if columns is None or _are_positions(columns):
        return rows
    if list(map(str, rows)) == list(map(str, columns)):  # A file's header is read as text.
        return rows
    return same_labels(**{f"the rows of {name}": rows, f"the columns of {name}": columns})


def _are_positions(labels: Labels) -> bool:
    values = np.asarray(labels)
    return values.dtype.kind in "iu" and np.array_equal(values, np.arange(len(values)))


def as_subset(chosen: Data, name: str, size: int, labels: Labels, of: str) -> Ints:
    """The distinct positions, in the order given, that a subset of the argument `of` means.

    A subset is a Boolean mask, a slice of positions, labels, or positions. Text and a pandas
    Index are labels. Other whole numbers are positions, and are refused where they would pick
    other entries if read as labels.
    """
    if isinstance(chosen, slice):
        return np.arange(*chosen.indices(size))
    if isinstance(chosen, np.ma.MaskedArray) and np.ma.is_masked(chosen):
        raise InputError(name, f"{name} has masked entries; say whether each is in or out.")
    given = np.atleast_1d(
        np.asarray(list(chosen) if isinstance(chosen, set | frozenset) else chosen)
    )
    if given.ndim != 1:
        raise InputError(name, f"{name} has shape {given.shape}; give one subset, as a list.")
    if not given.size:
        return np.empty(0, np.intp)
    if given.dtype == bool:
        if len(given) != size:
            raise InputError(
                name, f"The mask {name} has {len(given):,} entries but {of} has {size:,}."
            )
        own = row_labels(chosen)
        if own is None or labels is None or list(own) == list(labels):
            return np.flatnonzero(given)
        return np.asarray(_by_label(np.asarray(own), name, labels, of)[given])
    if hasattr(chosen, "get_loc") and labels is not None:
        positions = _by_label(given, name, labels, of)
    else:
        positions = as_positions(given, name, size, labels, of)
    distinct, first = np.unique(positions, return_index=True)
    if len(distinct) < len(given) >= min(size, 3) and np.isin(given, (0, 1)).all():
        raise InputError(name, f"{name} repeats a position. A mask must be Boolean, not 0 and 1.")
    kept: Ints = positions[np.sort(first)]
    return kept


def as_positions(given: Array, name: str, size: int, labels: Labels, of: str) -> Ints:
    """The position that each label or position means, by the rule of `as_subset`."""
    if given.dtype.kind == "f" and (labels is None or np.asarray(labels).dtype.kind != "f"):
        raise InputError(name, f"{name} holds fractions; give positions, labels or a mask.")
    if given.dtype.kind in "iu":
        return _by_position(given, name, size, labels, of)
    return _by_label(given, name, labels, of)


def label_positions(given: Array, name: str, labels: Labels, of: str) -> Ints:
    """Where each of `given` lies among the `labels` of the argument `of`; -1 if nowhere."""
    if labels is None:
        raise InputError(
            name, f"{of} has no labels, so {name} must be positions or a Boolean mask."
        )
    if hasattr(labels, "get_indexer") and labels.is_unique:
        places = labels.get_indexer(given)
    else:
        place_of = {label: place for place, label in enumerate(list(labels))}
        if len(place_of) < len(labels):
            raise InputError(name, f"The labels of {of} are not distinct; give {name} as a mask.")
        places = np.array([place_of.get(label, -1) for label in given.tolist()])
    return np.asarray(places, np.intp)


def _by_label(given: Array, name: str, labels: Labels, of: str) -> Ints:
    places = label_positions(given, name, labels, of)
    refuse(places < 0, given, name, f"that is no label of {of}.")
    return places


def _by_position(given: Any, name: str, size: int, labels: Labels, of: str) -> Ints:
    numbered = labels is not None and np.asarray(labels).dtype.kind in "iu"
    if not numbered and given.size and given.min() >= 0 and given.max() < size:
        return np.asarray(given, np.intp)
    inside = (given >= -size) & (given < size)
    if numbered and np.isin(given, labels).all():
        if not inside.all():  # They can only be labels.
            return _by_label(given, name, labels, of)
        if not np.array_equal(np.asarray(labels)[given], given):
            raise InputError(
                name,
                f"{name} could be positions or labels of {of}, and those differ. Give a Boolean "
                "mask, or the labels as a pandas Index.",
            )
    refuse(~inside, given, name, f"{of} has {size:,} entries, so there is no such position.")
    return np.asarray(np.where(given < 0, given + size, given), np.intp)
