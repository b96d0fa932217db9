"""The selective test of two groups of entries, under noise of variance 1 that is not normal.

The residuals stay as they are while the groups move apart. So they may choose the law, and given
them the distance has a density that the law fixes, once the common mean is integrated out
(Fisher's conditional inference for a location).
"""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from soric.core.arrays import Floats
from soric.selective.separation import Separation

_MOST_VALUES = 512  # A larger group is summarised by this many evenly spaced quantiles.
_MARGIN = 2.5  # On the p-value, for laws that lie between these. Set by simulation.
_NEGLIGIBLE = 8.0  # Laws this far below the best log-likelihood are left out.
_COARSE = 0.2, 2.0  # Steps that matter, and that noise of variance 1 could still cross.
_STEPS = np.geomspace(1e-4, 1e3, 120)  # From the observed distance, where the density is taken.


def _student(df: float, z: Floats) -> Floats:
    constant = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(math.pi * (df - 2)) / 2
    return constant - (df + 1) / 2 * np.log1p(z * z / (df - 2))


def _log_normal(shape: float, z: Floats) -> Floats:
    """With a negative `shape`, the tail is on the left."""
    slope = math.copysign(math.sqrt(math.expm1(shape**2)), shape)
    logs = np.log(np.maximum(1 + slope * z, 1e-12)) + shape**2 / 2
    constant = math.log(slope / shape) + shape**2 / 2 - math.log(2 * math.pi) / 2
    return constant - logs - (logs / shape) ** 2 / 2


_LOG_DENSITIES: dict[str, Callable[[Floats], Floats]] = {
    "normal": lambda z: -(z * z + math.log(2 * math.pi)) / 2,
    "Laplace": lambda z: -math.sqrt(2) * np.abs(z) - math.log(2) / 2,
    **{f"t({df})": partial(_student, df) for df in (3, 5, 10)},
    **{f"log-normal({s:g})": partial(_log_normal, s) for s in (1, 0.6, 0.3, -0.3, -0.6, -1)},
}


@cache
def _log_cdf(law: str, sign: float) -> Callable[[Floats], Floats]:
    """That of the noise times `sign`."""
    edges = np.sinh(np.linspace(-6, 6, 4001))
    masses = _LOG_DENSITIES[law](sign * (edges[1:] + edges[:-1]) / 2) + np.log(np.diff(edges))
    logs = np.logaddexp.accumulate(masses)
    return lambda z: np.interp(z, edges[1:], logs - logs[-1])


def _likelihood(values: Floats, law: str) -> Callable[[Floats], Floats]:
    """The log-likelihood of the values' residuals, as a function of their mean's error."""
    residuals, count = values - values.mean(), min(len(values), _MOST_VALUES)
    if count < len(values):
        residuals = np.quantile(residuals, (np.arange(count) + 0.5) / count)
    weights = np.full(count, len(values) / count)
    return lambda errors: _LOG_DENSITIES[law](errors[:, None] + residuals) @ weights


def _rounding(first: Floats, second: Floats) -> float:
    """The step of coarse values split by size: it alone sets the groups that far apart."""
    steps = np.diff(np.sort(np.append(first, second)))
    split = first.min() > second.max() or second.min() > first.max()
    step = float(steps[steps > 0].min()) if split and not steps.all() else 0.0
    return step if _COARSE[0] <= step <= _COARSE[1] else 0.0


def under_fitted_law(gap: Separation, region: Floats) -> tuple[str, float]:
    """The law that fits best and, unless it is the normal, a log p-value averaged over all laws."""
    small, large = sorted((gap.X[gap.labels == each, 0] for each in gap.pair), key=len)
    sign = math.copysign(1, small.mean() - large.mean())
    errors = [np.linspace(-6, 6, 97) / math.sqrt(len(each)) for each in (small, large)]
    # The larger group has lost its tail to the other. Taken as whole, it would look short-tailed.
    cut = sign * max(np.min(sign * small), np.max(sign * large)) - large.mean() + errors[1]

    def fit(law: str) -> float:
        rest = _likelihood(large, law)(errors[1]) - len(large) * _log_cdf(law, sign)(sign * cut)
        return float(np.logaddexp.reduce([_likelihood(small, law)(errors[0]), rest], axis=1).sum())

    fits = {law: fit(law) for law in _LOG_DENSITIES}
    best, observed = max(fits.values()), gap.distance - _rounding(small, large)
    if best == fits["normal"] and observed == gap.distance:
        return "normal", -math.inf
    # Cells end at the region's edges, so that each lies wholly in it or out of it.
    edges = np.r_[0, observed, observed - _STEPS, observed + _STEPS, region.ravel()]
    edges = np.unique(edges.clip(0, observed + _STEPS[-1]))
    middles = (edges[1:] + edges[:-1]) / 2
    kept = np.searchsorted(region.ravel(), middles) % 2 == 1
    middles, widths = middles[kept], np.diff(edges)[kept]
    if not kept.any():
        return "normal", 0.0
    apart = errors[1] + sign * middles[:, None]
    knots = np.sinh(np.linspace(math.asinh(apart.min()), math.asinh(apart.max()), 1000))

    def tail(law: str) -> float:
        joint = np.interp(apart, knots, _likelihood(small, law)(knots))
        joint += _likelihood(large, law)(errors[1])
        peaks = joint.max(axis=1)
        masses = peaks + np.log(np.exp(joint - peaks[:, None]).sum(axis=1) * widths)
        above = np.logaddexp.reduce(masses[middles > observed], initial=-math.inf)
        return float(above - np.logaddexp.reduce(masses))

    weights = {law: each - best for law, each in fits.items() if each > best - _NEGLIGIBLE}
    tails = [weight + tail(law) for law, weight in weights.items()]
    mean = np.logaddexp.reduce(tails) - np.logaddexp.reduce(list(weights.values()))
    return max(fits, key=fits.__getitem__), min(float(mean) + math.log(_MARGIN), 0.0)
