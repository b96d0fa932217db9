"""Checked p-values, split into the separate families that `by=` or `axis=` ask for."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from soric.core import reporting
from soric.core.arrays import Array, Bools, Data, Floats, Ints, Labels
from soric.core.checks import check_choice, check_count, check_length, check_number, refuse
from soric.core.compiled import in_threads, spans
from soric.core.grouping import matrices
from soric.core.inputs import as_floats, as_groups, as_numbers, as_weights, pvalues_of
from soric.core.labels import aligned, row_labels, same_labels, square_labels
from soric.core.memory import fresh
from soric.core.rounding import Checked, may_be_rounded, raise_rounded
from soric.core.scales import SCALES, Scale, level_on, to_log
from soric.core.statements import InputError, Note, option

Missing: TypeAlias = Literal["omit", "count", "raise"]
FamilySize: TypeAlias = int | Mapping[Any, int] | None

LARGEST_FAMILY = 2**53  # Sizes and ranks are exact as floats up to here.
_COPY_BLOCK = 2**17

_RANGES: dict[Scale, tuple[float, float]] = {
    "p": (0, 1),
    "log": (-math.inf, 0),
    "neglog10": (0, math.inf),
}


class Batch(NamedTuple):
    """Families with equally many observed p-values, one to a row."""

    positions: Ints  # Where each p-value lies in `Family.values`.
    families: Ints  # Which family each row is.


@dataclass(slots=True)
class Family:
    """P-values that passed the checks.

    Attributes:
        given: A private copy of the input, in its shape and on its scale.
        values: The same, flat, as p or (if `log`) natural logs, with NaN where missing.
        largest: The largest p-value.
        codes: The family of each entry, or None if there is just one.
        names: With `by=`, the label of each family.
        observed: How many p-values each family holds.
        sizes: Each family's m, which also counts tests that are not in the input.
        declared: Whether the caller gave `m`.
        paired_labels: The row labels of the p-values or of `by`, which other arguments must share.
        is_listed: Whether these are p-values from which someone may have dropped the large ones.
        takes_m: Whether the procedure lets its user state `m`.
        rounding: The notes on values that were rounded, and are read as the most they can be.
    """

    given: Floats
    values: Floats
    scale: Scale
    log: bool
    tolerance: float
    labels: Labels
    n_missing: int
    count_missing: bool
    largest: float
    codes: Ints | None
    names: Array | None
    observed: Ints
    sizes: Ints
    declared: bool
    paired_labels: Labels = None
    is_listed: bool = True
    takes_m: bool = True
    rounding: tuple[Note, ...] = ()

    @property
    def m(self) -> int:
        """The number of tests counted, over all families."""
        return sum(self.sizes.tolist())

    def level(self, p: float) -> float:
        """A p-value on the scale of `values`."""
        return level_on("log" if self.log else "p", p)

    def totals(self, per_entry: Array) -> Floats:
        """Sums within each family."""
        if self.codes is None:
            return np.array([per_entry.sum()], dtype=np.float64)
        return np.bincount(self.codes, per_entry, len(self.sizes)).astype(np.float64, copy=False)

    def spread(self, per_family: Array) -> Array:
        """One value per family, repeated (or broadcast) to one per entry."""
        return per_family if self.codes is None else per_family[self.codes]

    def shaped(self, flat: Array) -> Array:
        """One value per entry, in the input's shape."""
        return flat if self.given.ndim == 1 else flat.reshape(self.given.shape)

    def per_family(self, values: Array) -> Any:
        """One value per family, as a result holds it: a plain number if there is one family."""
        return values.item() if self.codes is None else values

    def batches(self) -> Iterator[Batch]:
        """The nonempty families, gathered by size so that each batch is one matrix."""
        codes = np.zeros(len(self.values), np.intp) if self.codes is None else self.codes
        present = np.flatnonzero(~np.isnan(self.values)) if self.n_missing else None
        for families, rows in matrices(codes if present is None else codes[present], self.observed):
            yield Batch(rows if present is None else present[rows], families)

    def lacks_weights(self) -> Bools:
        """Which families count tests in m whose weights the input cannot give."""
        rows = self.totals(np.ones(len(self.values))) if self.count_missing else self.observed
        return self.sizes > rows

    def check_weights(self, weights: Data, mean_weight: float | None) -> Floats:
        """Flat weights whose mean over each family's m tests is 1.

        Where tests are absent from the input, only `mean_weight` can say what that mean was.
        """
        same_labels(p=self.paired_labels, weights=row_labels(weights))
        flat = as_weights(weights, self.given.shape).ravel()
        if self.n_missing and not self.count_missing:
            flat = np.where(np.isnan(self.values), 0.0, flat)
        largest = float(flat.max(initial=0)) or 1.0
        flat = flat / largest  # So that the sums cannot overflow.
        sums = (self.totals(flat), self.sizes, self.lacks_weights())
        factors = weight_factors(*sums, largest, mean_weight, self.tolerance)
        scaled: Floats = flat * self.spread(factors)
        return scaled

    def notes(self) -> tuple[Note, ...]:
        """What a claim about the family must say of its input.

        Raises:
            Declined: The list was cut by p-value, and no `m` says how many tests were made.
        """
        notes: tuple[Note, ...] = ()
        if self.n_missing:
            in_m = self.count_missing or self.m > len(self.values) - self.n_missing
            notes += (reporting.missing_note(self.n_missing, in_m=in_m),)
        notes += self.rounding
        count = len(self.values) - self.n_missing
        # Missing values that count as tests are the rows that a cut would have dropped.
        complete = self.declared or (self.count_missing and self.n_missing)
        unsure = self.is_listed and not complete and count >= reporting.FEWEST
        if unsure and reporting.may_be_cut(self.values, log=self.log):
            end = reporting.UpperEnd.of(self.values, log=self.log)
            notes += reporting.check_whole(end, count, takes_m=self.takes_m)
        return notes


def weight_factors(
    totals: Floats,
    sizes: Ints,
    partial: Bools,
    largest: float,
    mean_weight: float | None,
    tolerance: float,
) -> Floats:
    """What gives mean 1 to each family's weights over `largest`, which add up to `totals`.

    A `partial` family counts tests whose weights are not given.
    """
    factors: Floats = np.divide(sizes, totals, out=np.ones(len(totals)), where=totals > 0)
    if not partial.any():
        return factors
    least = float((totals[partial] / sizes[partial]).max()) * largest
    if mean_weight is None:
        raise InputError(
            "mean_weight",
            "m counts tests whose weights are not given, so the weights cannot be scaled. State "
            f"the mean weight of all m tests with {option('mean_weight')}; it is 1 if they are "
            "already scaled.",
        )
    mean = check_number(mean_weight, "mean_weight", positive=True)
    if least > mean * (1 + tolerance):
        raise InputError(
            "mean_weight",
            f"mean_weight is {mean:g}, but the weights shown alone give all m tests a mean of "
            f"{least:g}.",
        )
    return np.where(partial, largest / mean, factors)


def check_family(
    p: Data,
    m: FamilySize | EllipsisType = ...,
    by: Data = None,
    scale: Scale = "p",
    missing: Missing = "omit",
    axis: int | None = None,
    name: str = "p",
    *,
    whole: bool = False,
    exact: bool = False,
    flat: bool = False,
    lift: bool = True,
) -> Family:
    """Check p-values and the options of `soric.adjust` that say how they form families.

    A procedure with no `m` of its own leaves it out. `whole` says that no rows can have been
    dropped, as with planned hypotheses. Rounded values are read as the most that they can have
    been: only the zeros if `whole` or without `lift`, and none if `exact` or held by a result.
    `flat` is for a procedure with no `axis`: it refuses a matrix, unless that is one column.
    """
    check_choice(scale, "scale", SCALES)
    check_choice(missing, "missing", ("omit", "count", "raise"))
    bare = pvalues_of(p)
    numbers, tolerance = as_numbers(bare, name, allow_boolean=False)
    labels = row_labels(p)
    if flat and numbers.ndim > 1:
        numbers = as_floats(numbers, name, allow_missing=True, allow_infinite=True)
    if numbers.ndim == 2 and axis is None and by is None and is_pairwise(numbers):
        numbers, labels = _one_triangle(numbers, square_labels(p, name))
    given, lowest, highest = _copy_with_range(numbers)
    absent = None
    if lowest != lowest and given.size:
        if missing == "raise":
            refuse(np.isnan(given), given, name, "missing='raise' allows no missing values.")
        absent = np.isnan(given).ravel()
        lowest, highest = np.fmin.reduce(given, None), np.fmax.reduce(given, None)
    least, most = _RANGES[scale]
    if lowest < least or highest > most:
        refuse((given < least) | (given > most), given, name, _range_rule(scale, lowest, highest))
    is_listed = name in ("p", "P", "z") and not (whole or isinstance(p, Checked))
    if scale == "log":
        lowest, highest = math.exp(lowest), math.exp(highest)
    elif scale == "neglog10":
        lowest, highest = 10.0**-highest, 10.0**-lowest

    codes, names, rows = _split(given.shape, by, axis, name)
    paired = labels if by is None else aligned(**{name: p, "by": by})
    observed = rows
    if absent is not None:
        gone = (
            np.count_nonzero(absent)
            if codes is None
            else np.bincount(codes[absent], None, len(rows))
        )
        observed = rows - gone
    sizes = rows if missing == "count" else observed
    declared = m is not None and m is not ...
    sizes = _declared_sizes(m, sizes, names) if declared else sizes
    rounding: tuple[Note, ...] = ()
    if may_be_rounded(lowest, tolerance, scale) and name in ("p", "P") and bare is p and not exact:
        lifted = sizes if lift and not whole else None
        rounding = raise_rounded(given, scale, tolerance, codes, lifted)
    return Family(
        given,
        given.ravel() if scale == "p" else to_log(given.ravel(), scale),
        scale,
        scale != "p",
        tolerance,
        labels if given.ndim == 1 else None,
        0 if absent is None else int(np.count_nonzero(absent)),
        missing == "count",
        float(highest),
        codes,
        names,
        observed,
        sizes,
        declared,
        paired,
        is_listed,
        m is not ...,
        rounding,
    )


def is_pairwise(matrix: Floats) -> bool:
    """Whether a matrix holds each pair's p-value twice, around a diagonal of no tests."""
    if not 1 < len(matrix) == matrix.shape[1]:
        return False
    diagonal = np.diag(matrix)
    untested = np.isnan(diagonal) | np.isin(diagonal, (0, 1)) | (np.abs(diagonal) < 1e-15)
    return bool(
        (untested | np.isinf(diagonal)).all()
        and np.allclose(matrix, matrix.T, rtol=1e-6, atol=0, equal_nan=True)
    )


def _one_triangle(matrix: Floats, names: Labels) -> tuple[Floats, Array]:
    rows, columns = np.triu_indices(len(matrix), 1)
    text = np.array(
        [str(each) for each in (range(len(matrix)) if names is None else names)], object
    )
    return matrix[rows, columns], text[rows] + " vs " + text[columns]


def _copy_with_range(numbers: Floats) -> tuple[Floats, float, float]:
    """A C-ordered copy, with its smallest and largest values (NaN if any is NaN)."""
    if numbers.size < 2 * _COPY_BLOCK or numbers.ndim != 1:
        copy = numbers.copy()
        if not copy.size:
            return copy, math.nan, math.nan
        return copy, copy.item(copy.argmin()), copy.item(copy.argmax())
    copy = fresh(len(numbers))

    def copy_span(span: slice) -> Floats:
        source, target = numbers[span], copy[span]
        ends = []
        for block in spans(len(source), _COPY_BLOCK):  # Each block is read again from cache.
            target[block] = source[block]
            ends += [target[block].min(), target[block].max()]
        return np.array(ends)

    ends = np.concatenate(in_threads(copy_span, spans(len(copy), 16 * _COPY_BLOCK)))
    return copy, float(ends.min()), float(ends.max())


def _range_rule(scale: Scale, lowest: float, highest: float) -> str:
    if scale == "log":
        return f"log p-values are at most 0. For -log10(p), use {option('scale', 'neglog10')}."
    if scale == "neglog10":
        return f"-log10 p-values are at least 0. For natural logs, use {option('scale', 'log')}."
    if lowest >= 0:
        return f"p-values lie in [0, 1]. If these are -log10(p), use {option('scale', 'neglog10')}."
    if highest <= 0:
        return f"p-values lie in [0, 1]. If these are natural logs, use {option('scale', 'log')}."
    return "p-values lie in [0, 1]. Are these test statistics?"


def _split(
    shape: tuple[int, ...], by: Data, axis: int | None, name: str
) -> tuple[Ints | None, Array | None, Ints]:
    """Each entry's family, the families' labels, and their numbers of entries."""
    if not shape:
        raise InputError(name, f"{name} is a single number; give a list or an array.")
    if axis is not None:
        axis = check_count(axis, "axis", least=-len(shape), most=len(shape) - 1) % len(shape)
    if len(shape) == 1:
        if by is None:
            return None, None, np.array(shape)
        codes, names = as_groups(by, "by")
        check_length(codes, "by", shape[0], name)
        return codes, names, np.bincount(codes, minlength=len(names))
    if by is not None:
        raise InputError("by", f"by= needs a 1-D {name}, but {name} has shape {shape}.")
    if axis is None:
        raise InputError(
            "axis",
            f"{name} has shape {shape}. Give axis= to treat the values along that axis as "
            "separate families, or flatten it for one family.",
        )
    others = (*shape[:axis], 1, *shape[axis + 1 :])
    count = math.prod(others)
    codes = np.broadcast_to(np.arange(count).reshape(others), shape).ravel()
    return codes, None, np.full(count, shape[axis])


def _declared_sizes(m: Any, counted_rows: Ints, names: Array | None) -> Ints:
    if hasattr(m, "keys"):
        if names is None:
            raise InputError("m", "m is a mapping of family sizes, which needs by=.")
        for label in names.tolist():
            if label not in m:
                raise InputError("m", f"m gives no size for the family {label!r}.")
        asked = [m[label] for label in names.tolist()]
    else:
        asked = [m]
    checked = [check_count(size, "m", least=0, most=LARGEST_FAMILY) for size in asked]
    sizes = np.broadcast_to(np.array(checked, dtype=np.int64), counted_rows.shape)
    if (short := np.flatnonzero(sizes < counted_rows)).size:
        first = short[0]
        which = "the family" if names is None else f"the family {names.item(first)!r}"
        raise InputError(
            "m",
            f"m is {sizes[first]:,}, but {which} already holds {counted_rows[first]:,} tests; "
            "m is the number of tests made in all.",
        )
    return sizes
