"""Side information about tests: checked columns, strata, and a basis for smooth models."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import check_length
from soric.core.family import Family, Missing, check_family
from soric.core.inputs import as_floats, as_groups, is_missing
from soric.core.labels import aligned, column_labels
from soric.core.ranking import mid_ranks
from soric.core.scales import Scale, to_log
from soric.core.standard_errors import names_standard_error
from soric.core.statements import InputError

MOST_COVARIATES = 50
MOST_CATEGORIES = 60  # The rarer ones are pooled.
_QUANTILE_SAMPLE = 200_000
_MOST_INTERACTING = 4
OTHER = "(other)"


@dataclass(frozen=True)
class Covariate:
    """One value per test.

    Attributes:
        values: Numbers with NaN where missing, or for a categorical covariate its codes.
        categories: The label of each code, or None if the covariate is numeric.
        is_error: Whether its column is named as a standard error.
    """

    name: str
    values: Array
    categories: list[str] | None = None
    is_error: bool = False

    def take(self, rows: Any) -> "Covariate":
        """The covariate of some tests."""
        return replace(self, values=self.values[rows])


def counted_tests(
    p: Data, scale: Scale, missing: Missing, *, lift: bool = True
) -> tuple[Family, Ints | slice, Floats]:
    """One family, the positions of the tests that count in m, and their log p-values."""
    family = check_family(p, scale=scale, missing=missing, flat=True, lift=lift)
    log_p = to_log(family.given, scale)
    if not family.n_missing:
        return family, slice(None), log_p
    if family.count_missing:
        return family, slice(None), np.where(np.isnan(log_p), 0.0, log_p)
    rows = np.flatnonzero(~np.isnan(log_p))
    return family, rows, log_p[rows]


def _cells(data: Data) -> Array:
    if isinstance(data, np.ma.MaskedArray):
        return np.array(data.tolist(), dtype=object)  # Masked values become None.
    return np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asarray(data)


def check_covariate(
    data: Data, name: str, p: Data, length: int, categorical: bool | None = None
) -> Covariate:
    """One covariate. Text and categorical types are categories; missing values are allowed."""
    aligned(**{"p": p, name: data})
    cells = _cells(data)
    if cells.ndim == 2 and cells.shape[1] == 1:
        cells = cells[:, 0]
    if cells.ndim != 1:
        several = " For several covariates, use adapt." if cells.ndim == 2 else ""
        raise InputError(name, f"{name} has shape {cells.shape}; give one value per test.{several}")
    check_length(cells, name, length, "p")
    if categorical is None:
        declared = str(getattr(data, "dtype", "")) == "category"
        text = cells.dtype == object and any(isinstance(each, str) for each in cells.tolist())
        categorical = declared or text or cells.dtype.kind in "USb"
    if not categorical:
        numbers = cells.astype(np.int64) if cells.dtype.kind in "mM" else cells
        values = as_floats(numbers, name, allow_missing=True, allow_infinite=True)
        columns = column_labels(data)
        titles = name, getattr(data, "name", None) if columns is None else columns[0]
        return Covariate(name, values, is_error=any(map(names_standard_error, titles)))
    if cells.dtype == object:
        blank = np.fromiter(map(is_missing, cells.tolist()), bool, len(cells))
    else:
        blank = cells != cells
    known, labels = as_groups(cells[~blank], name)
    codes = np.full(len(cells), len(labels))
    codes[~blank] = known
    return Covariate(name, *_commonest(codes, [*map(str, labels.tolist()), "(missing)"]))


def _commonest(codes: Ints, labels: list[str]) -> tuple[Ints, list[str]]:
    counts = np.bincount(codes)
    kept = np.sort(np.argsort(-counts, kind="stable")[:MOST_CATEGORIES])
    kept = kept[counts[kept] > 0]
    recoded = np.full(len(counts), len(kept))
    recoded[kept] = np.arange(len(kept))
    pooled = [OTHER] if counts[kept].sum() < len(codes) else []
    return recoded[codes], [labels[code] for code in kept] + pooled


def check_covariates(data: Data, p: Data, length: int) -> list[Covariate]:
    """One covariate, or several: a matrix with tests in rows, a frame, or a mapping."""
    aligned(p=p, covariates=data)
    if isinstance(data, Mapping):
        named = list(data.items())
        aligned(**{str(name): column for name, column in named})
    elif (names := column_labels(data)) is not None:
        named = [(name, data[name]) for name in names]
    else:
        cells = _cells(data)
        if cells.ndim != 2:
            return [check_covariate(data, "covariates", p, length)]
        if len(cells) != length:
            raise InputError(
                "covariates",
                f"covariates has shape {cells.shape}; it needs a row for each of the "
                f"{length:,} tests and a column for each covariate.",
            )
        named = [(f"covariates[:, {j}]", cells[:, j]) for j in range(cells.shape[1])]
    if not 1 <= len(named) <= MOST_COVARIATES:
        raise InputError(
            "covariates", f"covariates has {len(named)} columns; give 1 to {MOST_COVARIATES}."
        )
    return [check_covariate(column, str(name), p, length) for name, column in named]


@dataclass(frozen=True)
class Strata:
    """Tests binned by a covariate.

    Attributes:
        codes: The stratum of each test.
        labels: What each stratum holds.
        n_ordered: How many strata, from the first, lie along a numeric scale.
    """

    codes: Ints
    labels: list[str]
    n_ordered: int


def stratify(covariate: Covariate, count: int) -> Strata:
    """Categories, or up to `count` bins of about equal size that keep ties together."""
    values = covariate.values
    if covariate.categories is not None:
        codes, used = as_groups(values, covariate.name)
        return Strata(codes, [covariate.categories[code] for code in used], 0)
    blank = np.isnan(values)
    known = values[~blank] if blank.any() else values
    if not len(known):
        return Strata(np.zeros(len(values), np.intp), ["(missing)"], 0)
    sample = np.sort(known[:: 1 + len(known) // _QUANTILE_SAMPLE])
    cuts = sample[np.arange(count) * len(sample) // count]
    # A value that fills a whole bin gets one to itself, so that 0/1 data always has two.
    after_piles = np.searchsorted(sample, cuts[1:][cuts[1:] == cuts[:-1]], "right")
    starts = np.union1d(cuts, sample[after_piles[after_piles < len(sample)]])
    codes = np.searchsorted(starts[1:], values, "right")
    ends = sample[np.append(np.searchsorted(sample, starts[1:]), len(sample)) - 1]
    starts[0], ends[-1] = known.min(), known.max()
    labels = [
        f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"
        for low, high in zip(starts, ends, strict=True)
    ]
    codes[blank] = len(starts)
    return Strata(codes, labels + ["(missing)"] * bool(blank.any()), len(starts))


def _indicators(covariate: Covariate) -> list[Floats]:
    """A 0/1 column per category, or one for a numeric covariate's missing values."""
    if covariate.categories is not None:
        return [(covariate.values == code) * 1.0 for code in range(len(covariate.categories))]
    blank = np.isnan(covariate.values)
    return [blank * 1.0] if blank.any() else []


def smooth_basis(covariates: list[Covariate]) -> tuple[Array, Floats]:
    """Centred columns for an additive model with smooth interactions, and each one's roughness.

    A numeric covariate enters through a line and cosines of its rank, so its units and
    outliers do not matter.
    """
    size = len(covariates[0].values)
    waves = int(np.clip(round(1.3 * size**0.2 / len(covariates) ** 0.4), 2, 10))
    columns: list[tuple[Floats, float]] = []
    slowest = []
    for each in covariates:
        columns += [(column, 1.0) for column in _indicators(each)]
        if each.categories is None:
            ranks = mid_ranks(each.values)
            own = [(3 * (ranks - 0.5), 1.0)]
            angles = (np.pi * ranks).astype(np.float32)  # Its cosines are several times faster.
            own += [(np.cos(k * angles), k * k / 2) for k in range(2, waves + 1)]
            columns += own
            slowest.append(own[:2])
    if len(slowest) <= _MOST_INTERACTING:
        for first, second in combinations(slowest, 2):
            columns += [(a * b, 2 * rough * other) for a, rough in first for b, other in second]
    columns = [(column, rough) for column, rough in columns if np.ptp(column)]
    basis = np.empty((len(columns), size), np.float32)  # It is the largest array of a fit.
    for row, (column, _) in zip(basis, columns, strict=True):
        np.subtract(column, column.mean(dtype=np.float64), out=row)
    return basis, np.array([rough for _, rough in columns])


def plain_matrix(covariates: list[Covariate]) -> Floats:
    """Tests by features for a user's estimator: finite numbers as given, and 0/1 columns."""
    columns = []
    for each in covariates:
        if each.categories is None:
            finite = each.values[np.isfinite(each.values)]
            low, middle, high = np.quantile(finite, [0, 0.5, 1]) if len(finite) else (0, 0, 0)
            columns.append(np.nan_to_num(each.values, nan=middle, neginf=low, posinf=high))
        columns += _indicators(each)
    return np.column_stack(columns)
