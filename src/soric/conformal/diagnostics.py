"""Measured coverage, and what to expect of it."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from soric.conformal import assumptions, entries
from soric.conformal.class_scores import as_labels, in_column_order
from soric.conformal.ranks import fewest_points, rank
from soric.conformal.residuals import as_column
from soric.conformal.results import widths
from soric.conformal.spells import spell_factor
from soric.conformal.weighting import rows_by_group
from soric.core.arrays import Array, Bools, Data, Floats, Ints
from soric.core.checks import TOLERANCE, check_alpha, check_choice, check_count, check_length
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.inputs import as_floats
from soric.core.labels import row_labels, same_labels
from soric.core.results import Intervals, Sets, result_type
from soric.core.statements import InputError, Note, option

_LEAST_MARGIN = 1e-3
_MOST_TEST_POINTS = 10**7


@result_type
class Coverage(Intervals):
    """Measured coverage with exact intervals: of all rows first, then by group and by size.

    Attributes:
        estimate: The share of each row's points that were covered.
        counts: The number of points behind each row.
        median_size: The median width or set size, infinite ones included.
        mean_size: The mean of the finite widths or sizes; NaN if none is finite.
        n_infinite: How many intervals are infinite.
        nominal: The coverage that the checked result aimed at; NaN if it had no one level.

    Examples:
        >>> from soric import conformal
        >>> found = conformal.intervals([0] * 9, range(1, 10), [0] * 4)
        >>> conformal.coverage(found, [1, 2, 3, 10]).counts.tolist()
        [4]
    """

    estimate: Floats
    counts: Ints
    median_size: Floats
    mean_size: Floats
    n_infinite: Ints
    nominal: float

    plots: ClassVar[tuple[str, ...]] = ("conformal.coverage",)

    @property
    def coverage(self) -> float:
        """The share of all points that were covered."""
        return float(self.estimate[0])

    def claim(self) -> str:
        return (
            f"Coverage is {self.coverage:.3f} ({100 * self.guarantee.level:g}% interval "
            f"{self.lower[0]:.3f} to {self.upper[0]:.3f}) on {counted(self.counts[0], 'point')}."
        )

    def summary(self) -> dict[str, Any]:
        return {"overall_coverage": self.coverage, "nominal": self.nominal}

    def columns(self) -> dict[str, Array]:
        rates = {"coverage": self.estimate, "lower": self.lower, "upper": self.upper}
        sizes = {"median_size": self.median_size, "mean_size": self.mean_size}
        return {"n": self.counts, **rates, **sizes, "n_infinite": self.n_infinite}

    def leading_rows(self, count: int) -> Ints:
        return np.arange(min(max(count, 12), len(self.counts)))


def _outcomes(result: Any, y: Data) -> tuple[Bools, Floats]:
    """Whether each row is covered, and its width or size."""
    if isinstance(result, Sets) and result.procedure is entries.MULTILABEL:
        raise InputError(
            "result", "Multilabel sets bound the share of labels missed, not coverage."
        )
    if isinstance(result, Sets):
        codes, seen = as_labels(y, "y")
        check_length(codes, "y", len(result.members), "result")
        position = {label: j for j, label in enumerate(result.classes.tolist())}
        columns = np.array([position.get(label, -1) for label in seen], dtype=np.intp)[codes]
        if len(columns) and columns.max() < 0:
            raise InputError(
                "y", f"y holds none of the result's classes, such as {next(iter(position))!r}."
            )
        held = result.members[np.arange(len(codes)), columns]
        return held & (columns >= 0), result.sizes.astype(np.float64)
    if not isinstance(result, Intervals):
        raise InputError("result", f"result is a {type(result).__name__}; give intervals or sets.")
    lower, upper = result.lower, result.upper
    if lower.ndim == 2:  # A box covers if all its sides do, and its size is its volume.
        truth = as_floats(y, "y", ndim=None)
        if truth.shape != lower.shape:
            raise InputError(
                "y",
                f"y has shape {truth.shape}, not {lower.shape}. For one column, use result.column.",
            )
        truth = in_column_order(truth, y, list(getattr(result, "outputs", ())), "y")
        inside = np.asarray(((lower <= truth) & (truth <= upper)).all(axis=1))
        return inside, widths(lower, upper).prod(axis=1)
    truth = as_column(y, "y")
    check_length(truth, "y", len(lower), "result")
    return (lower <= truth) & (truth <= upper), widths(lower, upper)


def _size_parts(sizes: Floats, are_sets: bool) -> dict[str, Any]:
    """Rows for each set size, or for each quartile of the finite widths and for infinite ones."""
    if are_sets:
        return {f"size {size:g}": sizes == size for size in np.unique(sizes)}
    finite, parts = np.isfinite(sizes), {}
    if finite.any():
        # Widths that differ by rounding alone belong together.
        cuts = np.quantile(sizes[finite], [0.25, 0.5, 0.75], method="lower") * (1 + 1e-9)
        bins = np.where(finite, np.searchsorted(cuts, sizes), -1)
        for number, each in enumerate(np.unique(bins[finite]), start=1):
            widths = sizes[bins == each]
            parts[f"width {number}: {widths.min():.4g} to {widths.max():.4g}"] = bins == each
    return parts if finite.all() else parts | {"width infinite": ~finite}


@documented(entries.COVERAGE)
def coverage(
    result: Intervals | Sets,
    y: Data,
    *,
    groups: Data = None,
    by_size: bool = False,
    confidence: float = 0.95,
    robust: bool = True,
) -> Coverage:
    """How often intervals or sets hold the truth, with Clopper-Pearson intervals.

    Args:
        result: Prediction intervals or sets. An infinite interval covers; an empty one does not.
        y: The true responses or classes.
        groups: A label per row, for coverage by group. Pass `y` for coverage by class.
        by_size: Add coverage by set size, or by quartile of width.
        confidence: The confidence of each row's interval.
        robust: Widen the intervals where misses come in spells, as in a time series.

    Returns:
        The measured coverage of all points, then of each part.

    Examples:
        >>> from soric import conformal
        >>> found = conformal.intervals([0] * 9, range(1, 10), [0] * 4)
        >>> conformal.coverage(found, [1, 2, 3, 10]).coverage
        0.75
    """
    from scipy.special import betaincinv

    tail = (1 - check_alpha(confidence, "confidence")) / 2
    covered, sizes = _outcomes(result, y)
    if not len(covered):
        raise InputError("y", "y is empty; coverage needs at least one point.")
    own = result.labels if hasattr(result.labels, "equals") else None
    same_labels(result=own, y=row_labels(y), groups=row_labels(groups))
    parts: list[tuple[str, Any]] = [("all", slice(None))]
    if groups is not None:
        by_group = rows_by_group(groups, y, "y", len(covered))
        parts += [(f"group {label}", rows) for label, rows in by_group.items()]
    if by_size:
        parts += _size_parts(sizes, isinstance(result, Sets)).items()
    chosen = [sizes[rows] for _, rows in parts]
    finite = [each[np.isfinite(each)] for each in chosen]
    counts = np.array([len(each) for each in chosen])
    hits = np.array([covered[rows].sum() for _, rows in parts])
    guarantee, factors = entries.COVERAGE.guarantee(2 * tail), np.ones(len(parts))
    if check_choice(robust, "robust", (False, True)):
        centre: Any = getattr(result, "estimate", None)
        errors = as_column(y, "y") / 2 - centre / 2 if np.ndim(centre) == 1 else None
        for j, (_, rows) in enumerate(parts):
            factors[j] = spell_factor(covered[rows], None if errors is None else errors[rows], tail)
    notes = []
    if factors.max() > 1:
        guarantee = guarantee.replacing(assumptions.INDEPENDENT_CHECKS)
        guarantee = guarantee.assuming(assumptions.SHORT_SPELLS, kind="asymptotic")
        wider = "The misses come in spells, so the intervals are wider. If the rows are only sorted"
        notes.append(Note("spells", f"{wider}, give {option('robust', False)}."))
    good, bad = hits / factors, (counts - hits) / factors  # What they are worth if independent.
    return Coverage(
        procedure=entries.COVERAGE,
        guarantee=guarantee,
        notes=tuple(notes),
        alpha=round(2 * tail, 12),
        labels=np.array([name for name, _ in parts], dtype=object),
        estimate=hits / counts,
        lower=np.where(good, betaincinv(np.where(good, good, 1), bad + 1, tail), 0.0),
        upper=np.where(bad, betaincinv(good + 1, np.where(bad, bad, 1), 1 - tail), 1.0),
        counts=counts,
        median_size=np.array([np.median(each) for each in chosen]),
        mean_size=np.array([each.mean() if len(each) else np.nan for each in finite]),
        n_infinite=counts - np.array([len(each) for each in finite]),
        nominal=1 - result.alpha,
    )


@dataclass(frozen=True)
class CoverageSpread:
    """How coverage varies from one calibration set to another.

    Attributes:
        mean: Its mean, k / (n + 1).
        sd: Its standard deviation.
        lower: The lower end of its central range.
        upper: The upper end.

    Examples:
        >>> from soric import conformal
        >>> conformal.coverage_spread(99).mean
        0.9
    """

    mean: float
    sd: float
    lower: float
    upper: float


@documented()
def coverage_spread(
    n: int, *, alpha: float = 0.1, n_test: int | None = None, confidence: float = 0.95
) -> CoverageSpread:
    """The coverage to expect from `n` independent calibration scores without ties.

    It follows a Beta(k, n + 1 - k) law (Vovk 2012).

    Args:
        n: The number of calibration scores.
        n_test: Give the spread of the coverage as measured on so many points.
        confidence: The chance that the range holds.

    Returns:
        Its mean, standard deviation and central range.

    Examples:
        >>> from soric import conformal
        >>> round(conformal.coverage_spread(99).lower, 2)
        0.83
    """
    from scipy.special import betaincinv, betaln

    tail = (1 - check_alpha(confidence, "confidence")) / 2
    n = check_count(n, "n")
    m = None if n_test is None else check_count(n_test, "n_test", most=_MOST_TEST_POINTS)
    k = rank(n, alpha=alpha)
    if k > n:
        return CoverageSpread(1.0, 0.0, 1.0, 1.0)
    mean, rest = k / (n + 1), n + 1 - k
    variance = mean * (1 - mean) / (n + 2)
    if m is None:
        lower, upper = betaincinv(k, rest, [tail, 1 - tail])
    else:
        hits = np.arange(m + 1)
        log_mass = betaln(hits + k, m - hits + rest) - betaln(hits + 1, m - hits + 1)
        cumulative = np.cumsum(np.exp(log_mass - log_mass.max()))
        lower, upper = np.searchsorted(cumulative / cumulative[-1], [tail, 1 - tail]) / m
        variance *= (n + 1 + m) / m
    return CoverageSpread(mean, math.sqrt(variance), float(lower), float(upper))


@documented()
def points_needed(
    alpha: float = 0.1, *, margin: float | None = None, confidence: float = 0.95
) -> int:
    """How many calibration points a level needs.

    Args:
        margin: How far below 1 - `alpha` the true coverage of a calibration may fall.
        confidence: The share of calibration sets that must keep within `margin`.

    Returns:
        The fewest that give finite intervals, or the number from which on `margin` is kept.

    Examples:
        >>> from soric import conformal
        >>> conformal.points_needed(0.1), conformal.points_needed(0.1, margin=0.02)
        (9, 650)
    """
    from scipy.special import betainc

    alpha, risk = check_alpha(alpha), 1 - check_alpha(confidence, "confidence")
    if margin is None:
        return fewest_points(alpha)
    margin = check_alpha(margin, "margin")
    if margin < _LEAST_MARGIN * math.sqrt(alpha):
        raise InputError(
            "margin", f"margin is {margin!r}; the least is {_LEAST_MARGIN * alpha**0.5:.2g}."
        )
    floor = 1 - alpha - margin
    if floor <= 0:
        return fewest_points(alpha)
    # The chance of falling short jumps when one more score may be left out, then decays until
    # the next jump. Chernoff's bound says from where on no jump reaches the risk.
    enough = 2 * (alpha + margin) * math.log(1 / risk) / margin**2
    left_out = np.arange(1, math.ceil(alpha * enough) + 3)
    jumps = np.ceil(left_out / (alpha * (1 + TOLERANCE))) - 1
    failing = np.flatnonzero(betainc(jumps + 1 - left_out, left_out, floor) > risk)
    if not len(failing):
        return fewest_points(alpha)
    last = failing[-1]
    low, high = int(jumps[last]), int(jumps[last + 1])
    while high - low > 1:
        middle = (low + high) // 2
        short = betainc(middle + 1 - left_out[last], left_out[last], floor) > risk
        low, high = (middle, high) if short else (low, middle)
    return high
