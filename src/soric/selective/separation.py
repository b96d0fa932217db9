"""The difference between two groups' means, and its law under the null."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from soric.core import truncated
from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import check_choice, check_count
from soric.core.guarantee import Guarantee
from soric.core.inputs import as_floats
from soric.core.labels import column_labels, same_labels, square_labels
from soric.core.progress import track
from soric.core.results import Test, result_type
from soric.core.statements import InputError
from soric.core.tails import log_chi2_sf
from soric.core.units import lengths
from soric.selective import entries, inputs

_AXES = 3  # Chosen by simulation: with 1, a few equally long axes just exceed the level.
_BELOW, _ABOVE = 10.0, 6.0  # How far the Monte Carlo draws reach, in units of the null's scale.
_NEGLIGIBLE = 10.0  # They also stop once the null's log density has fallen by this much.


@result_type
class SeparationTest(Test):
    """A test that two groups which the data suggested have equal means.

    `statistic` is the distance between the groups' sample means.

    Attributes:
        clusters: Each row's group, numbered by first appearance.
        pair: The two groups compared.
        naive_pvalue: The p-value that ignores how the groups were found. It is not valid.
        scale: Before selection, the null law of `statistic` is this times a chi variable.
        df: That variable's degrees of freedom.
        region: The (lower, upper) rows of distances that give the same groups, where exact.

    Examples:
        >>> import numpy as np, soric
        >>> x = np.random.default_rng(0).normal(size=60) + np.repeat([0, 8], 30)
        >>> np.bincount(soric.selective.clusters(x).clusters)
        array([30, 30])
    """

    clusters: Ints
    pair: Any
    naive_pvalue: Any
    scale: Any
    df: Any
    region: Floats | None = None

    plots: ClassVar[tuple[str, ...]] = ("selective.separation",)

    def columns(self) -> dict[str, Array]:
        first, second = np.reshape(self.pair, (-1, 2)).T
        naive = np.ravel(self.naive_pvalue)
        return {"first": first, "second": second, **super().columns(), "naive_pvalue": naive}


class Law(NamedTuple):
    """`scale` times a chi variable on `df` degrees of freedom."""

    scale: float
    df: int

    def naive_pvalue(self, distance: float) -> float:
        """The tail before selection."""
        from scipy.special import chdtrc

        return float(chdtrc(self.df, (distance / self.scale) ** 2))


def as_rows(X: Data, covariance: Data, name: str = "X") -> Floats:
    """Observations in rows; a vector is one feature."""
    same_labels(**{name: column_labels(X), "covariance": square_labels(covariance, "covariance")})
    values = as_floats(X, name, ndim=None)
    if values.ndim not in (1, 2) or len(values) < 3 or not values.size:
        raise InputError(
            name, f"{name} has shape {values.shape}; give at least 3 observations, in rows."
        )
    rows = values.reshape(len(values), -1)
    if not np.ptp(rows, axis=0).any():
        raise InputError(name, f"All the rows of {name} are equal.")
    return rows


@dataclass(frozen=True)
class Separation:
    """The line on which two groups move apart and all else stays as it is."""

    X: Floats
    labels: Ints
    pair: tuple[int, int]
    distance: float
    direction: Floats
    speeds: Floats  # Of each group, as the distance grows by one.
    spread: float  # The standard deviation of a difference in means, per unit of noise.

    @classmethod
    def between(cls, X: Floats, labels: Ints, pair: Any) -> "Separation":
        """The line for two of the groups in `labels`."""
        sizes = np.bincount(labels)
        if len(sizes) < 2:
            raise InputError(
                "select", "All the rows fell in one group, so there is nothing to compare."
            )
        if np.shape(pair) != (2,) or pair[0] == pair[1]:
            raise InputError(
                "pair", f"pair is {pair!r}; give two different groups, such as (0, 1)."
            )
        a, b = (check_count(each, "pair", least=0, most=len(sizes) - 1) for each in pair)
        gap = X[labels == a].mean(axis=0) - X[labels == b].mean(axis=0)
        distance = float(lengths(gap))
        direction = gap / distance if distance else np.eye(1, len(gap))[0]
        speeds = np.zeros(len(sizes))
        speeds[[a, b]] = np.array([sizes[b], -sizes[a]]) / (sizes[a] + sizes[b])
        spread = math.sqrt(1 / sizes[a] + 1 / sizes[b])
        return cls(X, labels, (a, b), distance, direction, speeds, spread)

    def at(self, distance: float) -> Floats:
        """The data with the two groups this far apart."""
        return self.X + (distance - self.distance) * self.velocity

    @cached_property
    def velocity(self) -> Floats:
        """The change in the data as the distance grows by one."""
        return np.outer(self.speeds[self.labels], self.direction)

    def laws(
        self, sigma: float | None, covariance: Data, guarantee: Guarantee
    ) -> tuple[list[Law], Guarantee]:
        """The null laws, of which the largest p-value counts, and the guarantee with them."""
        n, width = self.X.shape
        if sigma is not None or not isinstance(covariance, str | None):
            sigma, matrix = inputs.known_noise(sigma, covariance, width)
            if matrix is None:
                assert sigma is not None
                known = guarantee.assuming(entries.SPHERICAL, entries.KNOWN_SIGMA)
                return [Law(sigma * self.spread, width)], known
            precision = self.direction @ np.linalg.solve(matrix, self.direction)
            known = guarantee.assuming(entries.KNOWN_COVARIANCE)
            return [Law(self.spread / math.sqrt(precision), width)], known

        check_choice(covariance, "covariance (or a matrix)", (None, "spherical"))
        # The spread about the overall mean includes any real separation, so it errs upward.
        varying = np.ptp(self.X, axis=0) > 0
        deviations = (self.X - self.X.mean(axis=0))[:, varying] / math.sqrt(n - 1)
        width, norms = deviations.shape[1], lengths(deviations)
        laws = [Law(self.spread * float(lengths(norms)) / math.sqrt(width), width)]
        estimated = entries.TOTAL_SPREAD
        if covariance is None and n < 3 * width:
            # Too few rows for a covariance. But clustering follows the noise's longest axis, so
            # a common level would understate the spread along the gap.
            along = float(lengths(deviations @ self.direction[varying]))
            laws.append(Law(self.spread * along, min(width, _AXES)))
        if covariance == "spherical" or n < 3 * width:
            return laws, guarantee.assuming(entries.SPHERICAL, estimated, kind="asymptotic")
        _, singular, axes = np.linalg.svd(deviations / norms, full_matrices=False)
        kept = singular > 1e-7
        whitened = axes[kept] @ (self.direction[varying] / norms) / singular[kept]
        if width > 1:
            laws.append(Law(self.spread / float(lengths(whitened)), int(kept.sum())))
        return laws, guarantee.assuming(estimated, kind="asymptotic")

    def widened(self, laws: list[Law], reach: int) -> list[Law]:
        """The null laws for segments of unequal spread.

        A search is drawn to noisy stretches, so the spread within `reach` of the change counts too.
        """
        along = self.X @ self.direction
        unit = float(lengths(along - along.mean())) / math.sqrt(len(along) - 1)
        if not unit:  # Equal means give no direction, and the stand-in may be a constant feature.
            return laws
        along = (along - along.mean()) / unit
        sizes = np.bincount(self.labels)
        means = np.bincount(self.labels, along) / sizes
        residual, pair = along - means[self.labels], list(self.pair)
        # A group's offset counts as one more residual, so that an outlier alone proves nothing.
        offsets = (means[pair[0]] - means[pair[1]]) * self.speeds[pair]
        squares = np.bincount(self.labels, residual**2)[pair] + offsets**2
        factor = max(float(np.sum(squares / sizes[pair] ** 2)) / self.spread**2, 1.0)
        cut = int(np.argmax(self.labels == max(pair)))
        factor *= max(float(np.mean(residual[max(cut - reach, 0) : cut + reach] ** 2)), 1.0)
        return [Law(math.sqrt(factor) * scale, df) for scale, df in laws]

    def simulated_log_pvalue(
        self,
        law: Law,
        keeps: Callable[[Floats], bool],
        n_draws: int,
        rng: np.random.Generator,
        *,
        estimated: bool,
    ) -> float:
        """A Monte Carlo p-value that is valid for any number of draws.

        The axis is cut into fixed cells with one uniform draw each, and the observed distance
        stands in for its own cell's. Given these points, each is the observed one with odds
        proportional to the null density. Points beyond reach count against rejection.
        """
        span = _BELOW + _ABOVE
        if estimated:  # A distance is part of the total spread, so few rows allow finer cells.
            span = min(span, math.sqrt(self.X.size + 2 * _NEGLIGIBLE))
        observed, cell = self.distance / law.scale, span / n_draws
        own = math.floor(observed / cell)
        first = max(0, own - math.ceil(_BELOW / cell))
        peak = math.ceil(max(observed, math.sqrt(law.df)) / cell)
        ahead = truncated.chi_log_density((peak + np.arange(_ABOVE / cell)) * cell, law.df)
        last = peak + int(np.count_nonzero(ahead > ahead[0] - _NEGLIGIBLE))
        cells = np.delete(np.arange(first, last + 1), own - first)
        points = (cells + rng.random(len(cells))) * cell
        kept = [keeps(self.at(each * law.scale)) for each in track(points.tolist(), "Reselecting")]
        points = np.append(points[kept], observed)
        weights = truncated.chi_log_density(points, law.df)
        beyond = log_chi2_sf((last * cell) ** 2, law.df) - math.log(cell)
        above = np.logaddexp.reduce(weights[points >= observed], initial=beyond)
        return min(float(above - np.logaddexp.reduce(weights, initial=beyond)), 0.0)
