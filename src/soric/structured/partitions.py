"""Checked layers of labels, and their error levels."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from soric.core.arrays import Array, Bools, Data, Ints
from soric.core.checks import check_alpha, check_length
from soric.core.compiled import in_threads, kernel, repays_compiling
from soric.core.family import Family
from soric.core.inputs import as_groups, is_missing
from soric.core.labels import aligned, column_labels
from soric.core.statements import InputError
from soric.core.steps import LARGE

MOST_LAYERS = 100
LEAVES = "hypothesis"

_Item = TypeVar("_Item")
_Out = TypeVar("_Out")


@dataclass(frozen=True)
class Partition:
    """The hypotheses, divided into groups.

    Attributes:
        codes: The group of each hypothesis, or None where each stands alone.
        labels: The label of each group (None for padding), or None to use positions.
        count: The number of groups.
        rows: Where groups overlap, `codes` has an entry per membership, and this is its test.
        total: The number of tests, where groups overlap.
    """

    name: str
    codes: Ints | None
    labels: Any
    count: int
    rows: Ints | None = None
    total: int = 0

    def of(self, hypotheses: Ints) -> Ints:
        """The groups of these hypotheses."""
        return hypotheses if self.codes is None else self.codes[hypotheses]

    def members(self, chosen: Bools) -> Bools:
        """Which hypotheses lie in the chosen groups."""
        held = chosen if self.codes is None else chosen.take(self.codes)
        return held if self.rows is None else np.bincount(self.rows[held], None, self.total) > 0


def check_layers(
    layers: Data, alpha: Any, family: Family, p: Data, weights: Data, *, padded: bool
) -> tuple[list[Partition], list[float]]:
    """The partitions and one level for each.

    Single hypotheses are added as a last layer if `alpha` has a level to spare, or is one
    number and no layer separates them yet. With `padded`, labels may be missing.
    """
    named = _named(layers)
    rows = len(family.values)
    aligned(**{"p": p, **dict(named), "weights": weights})
    partitions: list[Partition] = []
    if padded and not all(_never_missing(labels) for _, labels in named):
        for name, labels in reversed(named):
            below = partitions[0] if partitions else leaves(family)
            partitions.insert(0, partition(labels, name, rows, below))
    else:
        partitions = per_layer(lambda layer: partition(layer[1], layer[0], rows), named, rows)
    if np.ndim(alpha) == 0:
        deciding = partitions[-1:] if padded else partitions
        spare = all(each.count < rows for each in deciding)
        levels = [check_alpha(alpha)] * (len(partitions) + spare)
    else:
        levels = [check_alpha(level, f"alpha[{i}]") for i, level in enumerate(alpha)]
    if len(levels) == len(partitions) + 1:
        partitions.append(leaves(family))
    if len(levels) != len(partitions):
        raise InputError(
            "alpha",
            f"alpha has {len(levels)} levels but layers has {len(partitions)}. Give one number, "
            "one per layer, or one more for the single hypotheses.",
        )
    return partitions, levels


def per_layer(work: Callable[[_Item], _Out], layers: Iterable[_Item], rows: int) -> list[_Out]:
    """`work` on each layer, in threads where there are many hypotheses."""
    return in_threads(work, layers) if rows >= LARGE else list(map(work, layers))


def _never_missing(labels: Data) -> bool:
    if hasattr(labels, "hasnans"):
        return not labels.hasnans
    return type(labels) is np.ndarray and labels.dtype.kind in "iubU"


def leaves(family: Family) -> Partition:
    """The layer in which each hypothesis stands alone."""
    return Partition(LEAVES, None, family.labels, len(family.values))


def _named(layers: Data) -> list[tuple[str, Data]]:
    if isinstance(layers, Mapping):
        named = [(str(name), labels) for name, labels in layers.items()]
    elif (columns := column_labels(layers)) is not None:
        named = [(str(name), layers[name]) for name in columns]
    elif isinstance(layers, list | tuple) or np.ndim(layers) == 2:
        if len(layers) > MOST_LAYERS or any(np.isscalar(each) for each in layers):
            raise InputError(
                "layers",
                f"layers must be a list of at most {MOST_LAYERS} label arrays. Write one layer "
                "as [labels], and a matrix with a column per layer as matrix.T.",
            )
        named = [(_name_of(labels, i), labels) for i, labels in enumerate(layers)]
    else:
        raise InputError(
            "layers", "layers must be a list of label arrays. Write one layer as [labels]."
        )
    if not 1 <= len(named) <= MOST_LAYERS:
        raise InputError("layers", f"layers has {len(named)} layers; give 1 to {MOST_LAYERS}.")
    return named


def _name_of(labels: Data, position: int) -> str:
    name = getattr(labels, "name", None)
    return name if isinstance(name, str) and name else f"layers[{position}]"


def partition(labels: Data, name: str, rows: int, below: Partition | None = None) -> Partition:
    """One layer. Given the layer `below`, its groups that have no label here stand alone."""
    if below is not None and not _never_missing(labels):
        listed = isinstance(labels, list | tuple)
        cells = np.array(labels, dtype=object) if listed else np.asarray(labels)
        if cells.ndim == 1 and (blank := _blank(cells)).any():
            check_length(cells, name, rows, "p")
            named, names = as_groups(cells[~blank], name)
            lone, alone = as_groups(below.of(np.flatnonzero(blank)), name)
            codes = np.empty(rows, np.intp)
            codes[~blank], codes[blank] = named, len(names) + lone
            names = np.concatenate([names.astype(object), np.full(len(alone), None)])
            return Partition(name, codes, names, len(names))
    found, names = as_groups(labels, name)
    check_length(found, name, rows, "p")
    return Partition(name, found, names, len(names))


def _blank(cells: Array) -> Bools:
    if cells.dtype != object:
        return cells != cells if cells.dtype.kind in "fmM" else np.zeros(0, dtype=bool)
    listed = cells.tolist()
    if not any(map(is_missing, set(listed))):
        return np.zeros(0, dtype=bool)
    return np.fromiter(map(is_missing, listed), bool, len(listed))


def parents_of(partitions: list[Partition]) -> list[Ints]:
    """For each layer of a tree, each group's parent in the layer above; 0 for the root."""
    links = per_layer(_parents, pairwise(partitions), partitions[-1].count)
    return [np.zeros(partitions[0].count, np.intp), *links]


def _parents(pair: tuple[Partition, Partition]) -> Ints:
    above, below = pair
    assert above.codes is not None
    if below.codes is None:
        return above.codes
    parents = np.full(below.count, -1, np.intp)
    if len(below.codes) >= LARGE and repays_compiling(len(below.codes)):
        row = _link(above.codes, below.codes, parents)
    else:
        parents[below.codes[::-1]] = above.codes[::-1]
        clashes = np.flatnonzero(parents[below.codes] != above.codes)
        row = clashes[0] if len(clashes) else -1
    if row >= 0:
        child = below.codes[row]
        raise InputError(
            "layers",
            f"{below.labels.item(child)!r} in {below.name} has two parents in {above.name}: "
            f"{above.labels.item(parents[child])!r} and {above.labels.item(above.codes[row])!r}. "
            "List the layers coarsest first, and give different groups different labels. For "
            "layers that do not nest, use p_filter.",
        )
    return parents


@kernel
def _link(above: Ints, below: Ints, parents: Ints) -> int:
    """Fill in `parents`; return the first row that contradicts an earlier one, or -1."""
    for row in range(len(below)):
        child = np.uint64(below[row])
        if parents[child] != above[row]:
            if parents[child] >= 0:
                return row
            parents[child] = above[row]
    return -1
