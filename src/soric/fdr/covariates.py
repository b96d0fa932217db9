"""Side information about tests: checked columns, strata, and a basis for smooth models."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from soric.core.arrays import Array, Bools, Data, Floats, Ints
from soric.core.checks import check_length
from soric.core.display import printable
from soric.core.family import Family, Missing, check_family
from soric.core.inputs import as_floats, as_groups, is_missing
from soric.core.labels import aligned, column_labels
from soric.core.scales import Scale, to_log
from soric.core.statements import InputError, Note

MOST_COVARIATES = 50
MOST_CATEGORIES = 60  # The rarer ones are pooled.
_QUANTILE_SAMPLE = 200_000
_MOST_INTERACTING = 4
_OTHER = "(other)"
_CHECKED_SAMPLE = 10_000
_FEWEST_CHECKED = 50
_CHECKED_BINS = 8
_CROWDED, _THINNED = 4.0, 1.0  # In standard errors.
_ALL_CROWDED = 20.0  # Squared standard errors over all strata: a chance of about 0.001.
_EVEN = 0.775  # The mean of p-values spread evenly above 1/2 is 0.75.


@dataclass(frozen=True)
class Covariate:
    """One value per test.

    Attributes:
        values: Numbers with NaN where missing, or for a categorical covariate its codes.
        categories: The label of each code, or None if the covariate is numeric.
    """

    name: str
    values: Array
    categories: list[str] | None = None

    def take(self, rows: Any) -> "Covariate":
        """The covariate of some tests."""
        return Covariate(self.name, self.values[rows], self.categories)


def counted_tests(p: Data, scale: Scale, missing: Missing) -> tuple[Family, Ints | slice, Floats]:
    """One family, the positions of the tests that count in m, and their log p-values."""
    family = check_family(p, scale=scale, missing=missing, flat=True)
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
        return Covariate(name, as_floats(numbers, name, allow_missing=True, allow_infinite=True))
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
    pooled = [_OTHER] if counts[kept].sum() < len(codes) else []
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


def fit_covariates(
    covariates: list[Covariate], log_p: Floats, *, independent: bool
) -> tuple[list[Covariate], tuple[Note, ...]]:
    """Those that were not plainly made from the test statistic, and notes on the rest."""
    step = 1 + len(log_p) // _CHECKED_SAMPLE
    kept, notes = [], []
    for each in covariates:
        name = "the covariate" if len(covariates) == 1 else printable(each.name)
        pooled = each.categories is not None and each.categories[-1:] == [_OTHER]
        if pooled and np.mean(each.values == MOST_CATEGORIES) > 0.5:
            notes.append(
                Note(
                    "rare_labels",
                    f"Most labels in {name} are too rare to learn from. If they are numbers, give "
                    "them as numbers.",
                )
            )
        if _leaks(each.take(slice(None, None, step)), np.exp(log_p[::step]), independent):
            notes.append(
                Note(
                    "leaky_covariate",
                    f"The null p-values depend on {name}, as on an estimated effect or its "
                    "standard error, so it was not used. "
                    "Give one that ignores the groups, such as the overall mean.",
                )
            )
        else:
            kept.append(each)
    return kept, tuple(notes)


def _leaks(covariate: Covariate, p: Floats, independent: bool) -> bool:
    """Whether the p-values above 1/2, which are nearly all null, depend on the covariate.

    A fit covariate may mark conservative tests, whose p-values crowd towards 1. One made from
    the statistic only sorts uniform p-values, so the other strata then thin out towards 1.
    """
    large = (p > 0.5) & (p < 1)
    if np.count_nonzero(large) < _FEWEST_CHECKED:
        return False
    spread = p[large] - p[large].mean()
    codes = stratify(covariate.take(large), _CHECKED_BINS).codes
    sizes = np.bincount(codes)
    explained = (np.bincount(codes, spread) ** 2 / np.maximum(sizes, 1)).sum()
    if explained > (0.25 + 2 * len(sizes) / len(spread)) * (spread @ spread) + 1e-12:
        return True
    if not independent:  # Blocks crowd and thin their strata by chance.
        return False
    strata = stratify(covariate, _CHECKED_BINS).codes
    totals = np.bincount(strata)
    excess = 2 * np.bincount(strata, large) - totals
    scores = excess / np.sqrt(np.maximum(totals, 1))
    if _only_sorts(p, excess, scores, large & (scores > 2)[strata]):
        return True
    crowded = (scores > _CROWDED)[strata]
    rises = [p[large & side] - 0.75 for side in (crowded, ~crowded)]
    up, down = (float(each.sum()) for each in rises)
    return up > 0 and -down > max(up / 2, _THINNED * math.sqrt(len(rises[1]) / 48))


def _only_sorts(p: Floats, excess: Array, scores: Floats, crowded: Bools) -> bool:
    """Whether strata trade large p-values for small ones, as by a t-test's standard error.

    Some hold an `excess` above 1/2, spread evenly, which conservative one-sided or discrete tests
    would pile near 1. The others lack as many, yet the whole list shows few of those effects.
    """
    if np.sum(np.maximum(scores, 0) ** 2) < _ALL_CROWDED or not crowded.any():
        return False
    if p[crowded].mean() > _EVEN:
        return False
    gained, lost = excess[excess > 0].sum(), -excess[excess < 0].sum()
    shown = np.count_nonzero(p < 0.05) - 0.05 * len(p)
    return bool(lost > gained / 2 and shown < 0.3 * min(lost, 4 * gained))


def _uniform_ranks(values: Floats) -> Floats:
    """Mid-ranks in (0, 1), and 1/2 where missing."""
    blank = np.isnan(values)
    _, codes, counts = np.unique(values[~blank], return_inverse=True, return_counts=True)
    ranks = np.full(len(values), 0.5)
    ranks[~blank] = ((np.cumsum(counts) - counts / 2) / len(codes))[codes]
    return ranks


def _indicators(covariate: Covariate) -> list[Floats]:
    """A 0/1 column per category, or one for a numeric covariate's missing values."""
    if covariate.categories is not None:
        return [(covariate.values == code) * 1.0 for code in range(len(covariate.categories))]
    blank = np.isnan(covariate.values)
    return [blank * 1.0] if blank.any() else []


def smooth_basis(covariates: list[Covariate]) -> tuple[Floats, Floats]:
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
            ranks = _uniform_ranks(each.values)
            own = [(3 * (ranks - 0.5), 1.0)]
            own += [(np.cos(np.pi * k * ranks), k * k / 2) for k in range(2, waves + 1)]
            columns += own
            slowest.append(own[:2])
    if len(slowest) <= _MOST_INTERACTING:
        for first, second in combinations(slowest, 2):
            columns += [(a * b, 2 * rough * other) for a, rough in first for b, other in second]
    columns = [(column - column.mean(), rough) for column, rough in columns if np.ptp(column)]
    basis = np.array([column for column, _ in columns]).reshape(len(columns), size)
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
