"""Differences of means and of ratios (the delta method), adjusted for covariates (CUPED).

Arrays are comparisons by looks, followed by variables where there are several.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from soric.core.arrays import Bools, Floats
from soric.core.monitoring import have_varied, ramped

Term: TypeAlias = tuple[int, int | None]  # The variables that are its numerator and denominator.


class Cells(NamedTuple):
    """Sizes, means and sums of products about the means, with the first variable's cubes."""

    n: Floats
    mean: Floats
    products: Floats
    cubes: Floats

    def take(self, rows: Any) -> "Cells":
        """The cells of some series."""
        return Cells(*(values[rows] for values in self))


class Arm(NamedTuple):
    """An arm's effective size, its means, their covariance, and the first one's skewness."""

    n: Floats
    mean: Floats
    covariance: Floats
    skew: Floats


class Estimates(NamedTuple):
    """Two arms compared at each look.

    Attributes:
        n_x: The treated users so far.
        n_y: The control's.
        information: The number of users that would say as much if they were split evenly.
        mean_x: The treatment's mean, after any adjustment.
        mean_y: The control's.
        var_x: The variance of `mean_x`, but for `shared`.
        var_y: That of `mean_y`.
        shared: The variance that both means have from the covariates' overall mean.
        scale: The standard error that tests use, which is at least the usual one.
        df: Welch's degrees of freedom.
        skew_x: What the treatment adds to the skewness of the difference.
        skew_y: What the control takes from it.
        varied: 1 where the arms are past being nearly constant, and else 0.
    """

    n_x: Floats
    n_y: Floats
    information: Floats
    mean_x: Floats
    mean_y: Floats
    var_x: Floats
    var_y: Floats
    shared: Floats
    scale: Floats
    df: Floats
    skew_x: Floats
    skew_y: Floats
    varied: Floats

    @property
    def difference(self) -> Floats:
        """The treatment's mean less the control's."""
        return self.mean_x - self.mean_y

    @property
    def se(self) -> Floats:
        """Welch's standard error of the difference."""
        return np.sqrt(self.var_x + self.var_y)


def _outer(left: Floats, right: Floats) -> Floats:
    return left[..., :, None] * right[..., None, :]


def _arm(n: Floats, mean: Floats, spread: Floats, cumulant: Floats) -> Arm:
    """`spread` is the covariance of the means before Bessel's correction."""
    skew = np.nan_to_num(cumulant / spread[..., 0, 0] ** 1.5, posinf=0, neginf=0)
    return Arm(n, mean, spread * np.where(n > 1.001, n / (n - 1), np.nan)[..., None, None], skew)


def _as_totals(cells: Cells) -> Arm:
    n = cells.n
    mean = np.where(n[..., None] > 0, cells.mean, np.nan)
    return _arm(n, mean, cells.products / (n**2)[..., None, None], cells.cubes / n**3)


def _accumulated(cells: Cells, weight: Floats) -> Arm:
    """The weighted means of all users so far; each user has the `weight` of its cell."""

    def running(power: int, values: Floats) -> Floats:
        factor = np.expand_dims(weight**power, tuple(range(2, values.ndim)))
        return np.asarray((factor * values).cumsum(axis=1))

    n, counts = cells.n, cells.n[..., None]
    origin = np.take_along_axis(cells.mean, (counts > 0).argmax(axis=1, keepdims=True), 1)
    offset = np.where(counts > 0, cells.mean - origin, 0)
    total, square = running(1, n), running(2, n)
    mean = running(1, counts * offset) / total[..., None]
    first = running(2, counts * offset)
    products = running(2, cells.products + _outer(counts * offset, offset))
    products += _outer(square[..., None] * mean - first, mean) - _outer(mean, first)
    d, m, squares = offset[..., 0], mean[..., 0], cells.products[..., 0, 0]
    cubes = running(3, cells.cubes + 3 * squares * d + n * d * d * d) - m * m * m * running(3, n)
    cubes += 3 * m * (m * running(3, n * d) - running(3, squares + n * d * d))
    spread = products / (total**2)[..., None, None]
    return _arm(total**2 / square, origin + mean, spread, cubes / total**3)


def _with_hidden_skew(arm: Arm, cells: Cells, positive: Bools) -> Arm:
    """Summaries give no cubes, so the skewness is inferred.

    If values are never negative it is at least cv - 1 / cv, as for 0 and 1; gamma laws have 2 cv.
    Otherwise it shows in days whose means and variances rise together, less what drift explains.
    """
    mean, variance = arm.mean[..., 0], arm.covariance[..., 0, 0] * (arm.n - 1)
    cv = np.sqrt(variance) / mean
    binary = np.abs(variance - mean * (1 - mean)) <= variance * (1e-3 + 2 / arm.n)
    usual = np.where(binary, cv - 1 / cv, 1.5 * cv) / np.sqrt(arm.n)
    df, users = (cells.n > 0).cumsum(axis=1) - 1, cells.n.cumsum(axis=1)
    drift = np.maximum((users - cells.products[..., 0, 0].cumsum(axis=1) / variance) / df, 1)
    skew = np.where(positive[:, None], usual, arm.skew * arm.n / (3 * df * drift**1.5))
    return arm._replace(skew=np.where(np.isfinite(skew), skew, 0))


def _linearised(mean: Floats, covariance: Floats, terms: Sequence[Term]) -> tuple[Floats, Floats]:
    """The terms' values and their covariance."""
    if list(terms) == [(variable, None) for variable in range(mean.shape[-1])]:
        return mean, covariance
    values = np.empty((*mean.shape[:-1], len(terms)))
    gradient = np.zeros((*values.shape, mean.shape[-1]))
    for term, (above, below) in enumerate(terms):
        divisor = 1 if below is None else np.where(mean[..., below] != 0, mean[..., below], np.nan)
        values[..., term] = mean[..., above] / divisor
        gradient[..., term, above] = 1 / divisor
        if below is not None:
            gradient[..., term, below] -= values[..., term] / divisor
    return values, gradient @ covariance @ gradient.swapaxes(-1, -2)


def _quadratic(vector: Floats, matrix: Floats) -> Floats:
    return np.maximum(np.einsum("...i,...ij,...j", vector, matrix, vector), 0)  # type: ignore[no-any-return]


def _adjusted(arms: Sequence[Arm], terms: Sequence[Term]) -> list[Floats]:
    """Both arms' means and variances, and their shared one, after regression on the later terms."""
    own = [_linearised(arm.mean, arm.covariance, terms) for arm in arms]
    if len(terms) == 1:
        variances = [np.maximum(covariance[..., 0, 0], 0) for _, covariance in own]
        return [own[0][0][..., 0], own[1][0][..., 0], *variances, np.zeros(arms[0].n.shape)]
    x, y = arms
    total, gap = x.n + y.n, x.mean - y.mean
    products = sum((arm.n * (arm.n - 1))[..., None, None] * arm.covariance for arm in arms)
    products = products + _outer((x.n * y.n / total)[..., None] * gap, gap)
    centre, pooled = _linearised(
        y.mean + (x.n / total)[..., None] * gap, products / (total**2)[..., None, None], terms
    )
    pooled = np.nan_to_num(pooled)
    # As correlations, so that the rank does not depend on the covariates' units.
    sd = np.sqrt(np.maximum(np.diagonal(pooled, axis1=-2, axis2=-1)[..., 1:], 0))
    sd = np.where(sd > 1e-9 * np.abs(centre[..., 1:]), sd, np.inf)
    inverse = np.linalg.pinv(pooled[..., 1:, 1:] / _outer(sd, sd), 1e-10, hermitian=True)
    slopes = (inverse @ (pooled[..., 1:, 0] / sd)[..., None])[..., 0] / sd
    residual = np.concatenate([np.ones_like(centre[..., :1]), -slopes], axis=-1)
    return [
        *(v[..., 0] - (slopes * (v - centre)[..., 1:]).sum(axis=-1) for v, _ in own),
        *(_quadratic(residual, covariance) for _, covariance in own),
        _quadratic(slopes, pooled[..., 1:, 1:]),
    ]


def _skew(arm: Arm, other: Arm, variance: Floats, others: Floats, scale: Floats) -> Floats:
    """An arm's part in the skewness. A smaller arm may not yet show what the larger one does."""
    own, times = arm.skew * (variance / scale**2) ** 1.5, other.n / arm.n
    borrowed = other.skew * (others / scale**2) ** 1.5 * times * np.maximum(times - 1, 0)
    return np.where(np.abs(borrowed) > np.abs(own), borrowed, own)


def estimate(
    x: Cells,
    y: Cells,
    terms: Sequence[Term] = ((0, None),),
    *,
    cumulative: bool = False,
    positive: Bools | None = None,
) -> Estimates:
    """Compare arms whose cells hold each look's new users, or all so far if `cumulative`.

    Where the split has changed, new users are weighted so that both arms have the same mix of
    looks. Otherwise a drifting baseline would pass for an effect. For cells without cubes,
    `positive` marks the rows whose metric may never be negative.
    """
    sizes = [arm.n if cumulative else arm.n.cumsum(axis=1) for arm in (x, y)]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if cumulative:
            arms = [_as_totals(x), _as_totals(y)]
        else:
            changed, both = ramped(*sizes)[:, None], np.maximum(x.n + y.n, 1)
            arms = [
                _accumulated(own, np.where(changed, other.n / both, 1))
                for own, other in ((x, y), (y, x))
            ]
        if positive is not None:
            arms = [_with_hidden_skew(*each, positive) for each in zip(arms, (x, y), strict=True)]
        mean_x, mean_y, var_x, var_y, shared = _adjusted(arms, terms)
        a, b = arms[0].n, arms[1].n
        # A small arm that has yet to see its rare large values seems far too precise. Pooling
        # guards against that, and Welch's variance against one that has seen too many.
        pooled = (var_x * a * (a - 1) + var_y * b * (b - 1)) / (a + b - 2) * (1 / a + 1 / b)
        free = np.maximum(1 - (len(terms) - 1) / (a + b - 2), 0)  # What regression leaves.
        scale = np.sqrt(np.maximum(var_x + var_y, pooled)) / free
        # What is left of a constant, or of a perfect fit, is rounding error.
        floor = 1e-13 * (np.abs(mean_x) + np.abs(mean_y)) + 1e-6 * np.sqrt(shared)
        scale = np.where(scale > floor, scale, np.inf)
        share = var_x / (var_x + var_y)
        df = 1 / (share**2 / (a - 1) + (1 - share) ** 2 / (b - 1))
        skews = (
            _skew(arms[0], arms[1], var_x, var_y, scale),
            _skew(arms[1], arms[0], var_y, var_x, scale),
        )
        varied = have_varied(
            (a, var_x, arms[0].skew * var_x**1.5), (b, var_y, arms[1].skew * var_y**1.5)
        )
        information = np.nan_to_num(4 / (1 / a + 1 / b))
    return Estimates(
        *(sizes[0], sizes[1], information, mean_x, mean_y, var_x, var_y, shared, scale),
        *(np.nan_to_num(df, nan=1.0), np.nan_to_num(skews[0]), np.nan_to_num(skews[1])),
        varied.astype(np.float64),
    )
