"""Checked p-values or z-scores, laid out as matrices with one family to a row."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from soric.core.arrays import Array, Data, Floats, Ints, Labels
from soric.core.checks import ALTERNATIVES, TOLERANCE, Alternative, check_choice
from soric.core.display import counted
from soric.core.family import Family, FamilySize, Missing, check_family
from soric.core.inputs import as_floats, as_weights
from soric.core.labels import aligned, column_labels, row_labels, same_labels
from soric.core.rounding import may_be_rounded
from soric.core.scales import Scale, to_log
from soric.core.statements import InputError, Note, option
from soric.core.tails import log_normal_sf

_MOST_FILLED = 20_000_000
_LARGE = 1 << 15


def log_pvalues(z: Floats, alternative: Alternative) -> Floats:
    """Log p-values of z-scores."""
    if check_choice(alternative, "alternative", ALTERNATIVES) == "two-sided":
        return np.minimum(log_normal_sf(np.abs(z)) + math.log(2), 0)  # type: ignore[no-any-return]
    return log_normal_sf(z if alternative == "greater" else -z)  # type: ignore[no-any-return]


class Block(NamedTuple):
    """Families of one size."""

    families: Ints
    values: Floats
    weights: Floats | None  # They sum to 1 in each row.
    # Each value's place in the correlation matrix and in the null draws; None if none is skipped.
    columns: Ints | None = None

    def alike(self) -> Iterator[tuple[Ints, Ints, Floats | None]]:
        """The rows that share their columns and weights, and so their null law."""
        columns = self.columns
        if columns is None:
            columns = np.broadcast_to(np.arange(self.values.shape[1]), self.values.shape)
        keys = columns if self.weights is None else np.hstack([columns, self.weights])
        kinds: dict[bytes, list[int]] = {}
        for row, key in enumerate(keys):
            kinds.setdefault(key.tobytes(), []).append(row)
        for rows in kinds.values():
            weights = None if self.weights is None else self.weights[rows[0]]
            yield np.array(rows), columns[rows[0]], weights


@dataclass(frozen=True)
class Evidence:
    """Input that passed the checks.

    Attributes:
        family: How the input divides into families. Its arrays may be views: see `flat_family`.
        held: P-values, their logarithms or z-scores, flat.
        weights: Flat weights, if any were given.
        axis: The axis along which families lie; 0 for 1-D input.
        labels: A name for each family, if there are several and they have names.
        test_labels: A name for each test along `axis`, if they have names.
        is_z: Whether the values are z-scores.
        is_plain: Whether `held` is p-values and not their logarithms.
    """

    family: Family
    held: Floats
    weights: Floats | None
    axis: int
    labels: Labels
    test_labels: Labels
    is_z: bool
    is_plain: bool = False

    @cached_property
    def values(self) -> Floats:
        """Log p-values or z-scores, flat."""
        return to_log(self.held, "p") if self.is_plain else self.held

    @cached_property
    def flat_family(self) -> Family:
        """`family`, fit for its methods that work entry by entry."""
        codes = self.family.codes
        return self.family if codes is None else replace(self.family, codes=codes.ravel())

    @property
    def width(self) -> int:
        """The size that a correlation matrix or a null draw must have."""
        return int(self.family.given.shape[self.axis])

    def shaped(self, per_family: Array) -> Array | float | int:
        """One value per family, in the shape that a result has."""
        shape = self.family.given.shape
        if len(shape) > 1:
            return per_family.reshape(shape[: self.axis] + shape[self.axis + 1 :])
        return self.family.per_family(per_family)  # type: ignore[no-any-return]

    def name_of(self, flat: int) -> str:
        """How a message refers to one p-value."""
        if self.family.labels is not None:
            return f"p[{self.family.labels.tolist()[flat]!r}]"
        return f"p[{', '.join(map(str, np.unravel_index(flat, self.family.given.shape)))}]"

    def blocks(self, *, plain: bool = False) -> Iterator[Block]:
        """The families that hold any value. Tests that are counted but absent enter as p = 1.

        With `plain`, which needs `is_plain`, the blocks hold p-values instead of logarithms.
        """
        family, flat = self.family, self.held if plain else self.values
        if family.names is None and not family.n_missing and not family.declared:
            rows = self._as_rows(flat)
            weights = None if self.weights is None else self._as_rows(self.weights)
            yield Block(np.arange(len(rows)), rows, _normalised(weights))
            return
        stride = math.prod(family.given.shape[self.axis + 1 :])
        for positions, families in family.batches():
            for size in np.unique(family.sizes[families]):
                chosen = family.sizes[families] == size
                where = positions[chosen]
                values = flat[where]
                if size > where.shape[1]:
                    values = np.pad(
                        values, ((0, 0), (0, size - where.shape[1])), constant_values=float(plain)
                    )
                weights = None if self.weights is None else _normalised(self.weights[where])
                yield Block(families[chosen], values, weights, where // stride % self.width)

    @property
    def n_filled(self) -> int:
        """How many tests count as p = 1 without being in the input."""
        family = self.family
        if family.sizes is family.observed:
            return 0
        return int((family.sizes - family.observed).sum(dtype=np.float64))

    def notes(self) -> tuple[Note, ...]:
        """What a user should know about the input itself."""
        family, notes = self.family, []
        if family.n_missing:
            fate = "counted as p = 1" if family.count_missing or family.declared else "left out"
            notes.append(Note("missing", f"{counted(family.n_missing, 'missing value')}: {fate}."))
        if empty := int(np.count_nonzero(family.observed == 0)):
            families = counted(empty, "family", "families")
            notes.append(Note("empty_families", f"{families} held no value and got no test."))
        if not self.is_z:
            notes += [note for note in family.notes() if note.key != "missing"]
        return tuple(notes)

    def _as_rows(self, flat: Floats) -> Floats:
        moved = np.moveaxis(flat.reshape(self.family.given.shape), self.axis, -1)
        return moved.reshape(-1, self.width)


def _normalised(weights: Floats | None) -> Floats | None:
    if weights is None:
        return None
    largest = weights.max(axis=1, keepdims=True)
    if not largest.all():
        raise InputError(
            "weights", "weights are all zero within one family; at least one must be positive."
        )
    scaled: Floats = weights / largest
    scaled /= scaled.sum(axis=1, keepdims=True)
    return scaled


def telling(labels: Labels) -> Labels:
    """The labels, unless they are only the positions that pandas gives by default."""
    return None if labels is None or np.array_equal(labels, np.arange(len(labels))) else labels


def _axis_labels(data: Data) -> tuple[Labels, Labels]:
    """The labels of the rows and of the columns. A list of series has a row for each."""
    if isinstance(data, list | tuple):
        return None, next((each.index for each in data if hasattr(each, "iloc")), None)
    return row_labels(data), column_labels(data)


def _labels(data: Data, family: Family, axis: int, **paired: Data) -> tuple[Labels, Labels]:
    """The names of the families, and of the tests within one."""
    if family.given.ndim == 2:
        both = _axis_labels(data)
        weights: Data = paired.get("weights")
        own = row_labels(weights) if np.ndim(weights) == 1 else _axis_labels(weights)[axis]
        return both[1 - axis], telling(same_labels(p=both[axis], weights=own))
    return family.names, telling(aligned(p=data, **paired))


def _require_values(family: Family, name: str) -> None:
    if not family.observed.any():
        raise InputError(name, f"{name} holds no values, so there is nothing to test.")


def _in_place(p: Data, missing: Missing, axis: int | None) -> Family | None:
    """The family of a large, clean array, as views: copying would cost more than most tests do."""
    if type(p) is not np.ndarray or p.dtype != np.float64 or p.size < _LARGE:
        return None
    axis = 0 if axis is None and p.ndim == 1 else axis
    if type(axis) is not int or not -p.ndim <= axis < p.ndim:
        return None
    # Read as integers, negative numbers and NaN lie above 1, so one pass finds any fault.
    largest = float(p.view(np.uint64).max().view(np.float64))
    least = float(p.view(np.uint64).min().view(np.float64))
    if not 0 < largest <= 1 or may_be_rounded(least, TOLERANCE, "p"):
        return None
    others = list(p.shape)
    others[axis] = 1
    count = math.prod(others)
    codes = None if p.ndim == 1 else np.broadcast_to(np.arange(count).reshape(others), p.shape)
    sizes = np.full(count, p.shape[axis])
    family = check_family([largest], None, missing=missing)
    return replace(family, given=p, values=p.ravel(), codes=codes, observed=sizes, sizes=sizes)


def check_pvalues(
    p: Data,
    weights: Data,
    m: FamilySize,
    by: Data,
    scale: Scale,
    missing: Missing,
    axis: int | None,
    *,
    lift: bool = True,
) -> Evidence:
    """P-values, with `weights` in their shape or with one weight per position along `axis`.

    In a sum over all the tests the errors of rounding cancel, so such a test asks for no `lift`.
    """
    family = _in_place(p, missing, axis) if m is None and by is None and scale == "p" else None
    family = family or check_family(p, m, by, scale, missing, axis, lift=lift)
    _require_values(family, "p")
    shape = family.given.shape
    along = int(axis or 0) % len(shape)
    labels = _labels(p, family, along, by=by, weights=weights)
    if weights is not None:
        if len(shape) == 2 == np.ndim(weights):
            same_labels(p=labels[0], weights=_axis_labels(weights)[1 - along])
        if len(shape) > 1 and np.ndim(weights) == 1:
            others = tuple(k for k in range(len(shape)) if k != along)
            weights = np.expand_dims(as_weights(weights, (shape[along],)), others)
            weights = np.broadcast_to(weights, shape)
        weights = as_weights(weights, shape).ravel()
    evidence = Evidence(family, family.values, weights, along, *labels, False, not family.log)
    if evidence.n_filled > _MOST_FILLED:
        raise InputError(
            "m",
            f"{option('m')} adds {evidence.n_filled:,} tests to those in p; the limit is "
            f"{_MOST_FILLED:,}. soric.fwer.bonferroni and soric.fdr.bh take any m.",
        )
    if evidence.n_filled and weights is not None:
        raise InputError(
            "weights",
            f"With weights, every test must be in p: drop {option('m')} and "
            f"{option('missing', 'count')}.",
        )
    return evidence


def check_zscores(z: Data, by: Data, missing: Missing, axis: int | None) -> Evidence:
    """Z-scores, which form families as p-values do."""
    check_choice(missing, "missing", ("omit", "raise"))
    scores = as_floats(z, "z", ndim=None, allow_missing=missing == "omit", allow_infinite=True)
    if by is not None:
        aligned(z=z, by=by)
    family = check_family(np.where(np.isnan(scores), np.nan, 1.0), by=by, axis=axis, name="z")
    _require_values(family, "z")
    along = int(axis or 0) % scores.ndim
    return Evidence(family, scores.ravel(), None, along, *_labels(z, family, along, by=by), True)
