"""Groups that share members, such as gene sets."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

import numpy as np

from soric.core.arrays import Data, Ints
from soric.core.checks import check_length
from soric.core.display import counted
from soric.core.family import Family
from soric.core.grouping import distinct_pairs
from soric.core.inputs import as_groups
from soric.core.labels import as_positions, label_positions
from soric.core.statements import InputError, Note
from soric.structured.partitions import Partition

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def overlaps(groups: Data) -> bool:
    """Whether `groups` maps names to members, or gives each test a list of labels."""
    if isinstance(groups, Mapping):
        return True
    vector = isinstance(groups, list | tuple) or getattr(groups, "ndim", 1) == 1
    first = next(iter(groups), None) if vector and hasattr(groups, "__len__") else None
    return isinstance(first, _COLLECTIONS) or hasattr(first, "to_list")


def memberships(groups: Data, family: Family) -> tuple[Partition, tuple[Note, ...]]:
    """A partition of all the pairs of a group and one of its tests."""
    total, notes = len(family.values), []
    by_name = isinstance(groups, Mapping)
    lists = list(groups.values() if by_name else groups)
    kinds = set(map(type, lists))
    if any(issubclass(kind, str) or not hasattr(kind, "__len__") for kind in kinds):
        raise InputError("groups", "groups must hold a list for each set, or for each test.")
    sizes = np.fromiter(map(len, lists), np.intp, len(lists))
    listed = np.concatenate(lists) if kinds == {np.ndarray} else list(chain.from_iterable(lists))
    rows: Ints
    if not by_name:
        check_length(np.empty(len(lists)), "groups", total, "p")
        rows, (codes, names) = np.repeat(np.arange(total), sizes), as_groups(listed, "groups")
    else:
        given = np.asarray(listed)
        if given.dtype.kind in "iu" and not _numbered(family):
            rows = as_positions(given, "groups", total, None, "p")
        else:
            rows = label_positions(given, "groups", family.labels, "p")
        order, names = as_groups(list(groups), "groups")
        codes, known = np.repeat(order, sizes), rows >= 0
        if not known.any():
            raise InputError("groups", "No member of any set is a label of p. Are the IDs alike?")
        if not known.all():
            absent = counted(len(set(given[~known].tolist())), "member")
            notes.append(Note("absent", f"{absent} with no p-value: left out."))
            rows, codes = rows[known], codes[known]
    codes, rows = distinct_pairs(codes, rows, len(names), total)  # A repeated member counts once.
    codes, used = as_groups(codes, "groups")
    return Partition("group", codes, names[used], len(used), rows, total), tuple(notes)


def _numbered(family: Family) -> bool:
    return family.labels is not None and np.asarray(family.labels).dtype.kind in "iu"


def repeated(family: Family, rows: Ints) -> Family:
    """The family with each test once for each of its groups."""
    values = family.values[rows]
    labels = rows if family.labels is None else np.asarray(family.labels)[rows]
    return replace(family, values=values, labels=labels, n_missing=int(np.isnan(values).sum()))
