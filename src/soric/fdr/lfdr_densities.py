"""Local false discovery rates from an estimate of the tests' marginal density."""

import math
from typing import NamedTuple

import numpy as np

from soric.core import steps, stepwise
from soric.core.arrays import Bools, Floats
from soric.fdr.two_groups import normal_scores

_BINS = 119
_REACH = 10  # In robust standard deviations. Scores beyond it would bend the whole spline.
_QUARTILE_GAP = 1.3489795003921634
_PROBIT_LIMIT = 5.612001244174789  # The normal score of 1e-8.
_KERNEL_GRID = 1024
_COARSE = 0.1  # The share of scores at the median, if they are rounded to a quarter of their sd.
_FEWEST_AT_CAP = 10


class Null(NamedTuple):
    """A normal null law, the share of the tests that follow it, and the error of log sd."""

    mean: float
    sd: float
    pi0: float
    log_sd_error: float = 0.0


class NoFit(Exception):
    """The data do not support the estimate; the message says why."""


def normal_density(x: Floats, mean: float = 0.0, sd: float = 1.0) -> Floats:
    """The density of a normal law."""
    return np.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * math.sqrt(2 * math.pi))


def _natural_spline(x: Floats, df: int) -> Floats:
    """An orthonormal basis of natural cubic splines with evenly spaced knots over x."""
    u = (x - x[0]) / (x[-1] - x[0])
    knots = np.linspace(0, 1, df + 1)[:-1, None]
    cubes = np.maximum(u - knots, 0) ** 3 / (1 - knots)
    return np.linalg.qr(np.vstack([np.ones(len(u)), u, cubes[:-1] - cubes[-1]]).T)[0]


def _poisson_smooth(x: Floats, counts: Floats, df: int) -> Floats:
    """Lindsey's method: the histogram's expected counts under a log-spline density."""
    basis = _natural_spline(x, df)
    ridge = 1e-7 * np.eye(df + 1)  # Long runs of empty bins would send the fit to minus infinity.
    fitted = counts + 0.1
    logs = np.log(fitted)
    for _ in range(100):
        weighted = basis.T * fitted
        target = weighted @ logs + basis.T @ (counts - fitted)
        step = basis @ np.linalg.solve(weighted @ basis + ridge, target) - logs
        logs = logs + step / max(1.0, step.max() / 4)
        fitted = np.exp(np.maximum(logs, -200))
        if fitted @ step**2 < 1e-9:
            break
    return fitted


def _truncated_normal_fit(z: Floats, centre: float, reach: float) -> Null:
    """Maximum likelihood from the scores within `reach` of `centre`, taken to be all null."""
    from scipy.special import ndtr

    inside = (z[np.abs(z - centre) <= reach] - centre) / reach
    nodes, weights = np.polynomial.legendre.leggauss(32)
    powers = np.array([nodes, nodes**2])
    observed = np.array([inside.mean(), np.mean(inside**2)])
    natural = np.array([0.0, -1.0])
    for _ in range(50):  # Newton's method in a two-parameter exponential family.
        exponents = natural @ powers
        mass = weights * np.exp(exponents - exponents.max())
        mass /= mass.sum()
        expected = powers @ mass
        spread = (powers * mass) @ powers.T - np.outer(expected, expected)
        step = np.linalg.solve(spread + 1e-12 * np.eye(2), observed - expected)
        natural += step / max(1.0, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-9:
            break
    if natural[1] >= -0.05 or abs(natural[0]) > -2 * natural[1]:
        raise NoFit("The z-scores have no bell-shaped centre to estimate a null from.")
    sd = math.sqrt(-0.5 / natural[1])
    mean = natural[0] * sd * sd
    share = len(inside) / len(z) / (ndtr((1 - mean) / sd) - ndtr((-1 - mean) / sd))
    error = math.sqrt(np.linalg.inv(spread + 1e-12 * np.eye(2))[1, 1] / len(inside)) * sd * sd
    return Null(float(centre + reach * mean), reach * sd, float(share), error)


def _likelihood_null(z: Floats, median: float, spread: float) -> Null:
    width = max(1.0, 4.3 * math.exp(-0.26 * math.log10(len(z))))  # Efron's rule of thumb.
    first = _truncated_normal_fit(z, median, width * spread)
    return _truncated_normal_fit(z, first.mean, width * first.sd)


def _matched_null(x: Floats, density: Floats) -> Null:
    """The normal curve whose logarithm best matches the log density at the central points."""
    middle = float(x.mean())
    bend, slope, height = np.polyfit(x - middle, np.log(density), 2)
    if bend >= 0 or abs(slope) > -2 * bend * np.ptp(x):
        raise NoFit("The z-scores have no bell-shaped centre to estimate a null from.")
    sd = math.sqrt(-0.5 / bend)
    peak = math.exp(height + (slope * sd) ** 2 / 2)
    return Null(float(middle + slope * sd * sd), sd, peak * sd * math.sqrt(2 * math.pi))


def excess_zeros(z: Floats) -> int:
    """How many more scores are 0, as for tests with no data, than rounding explains."""
    zeros = int(np.count_nonzero(z == 0))
    if zeros < 2:
        return 0
    nearest = (z[z < 0].max(initial=-np.inf), z[z > 0].min(initial=np.inf))
    beside = max(int(np.count_nonzero(z == each)) for each in nearest)
    return zeros - beside if zeros > beside + 4 * math.sqrt(beside) else 0


def lfdr_of_z(z: Floats, null: str, df: int, pi0: float | None) -> tuple[Floats, Floats, Null]:
    """Each z-score's local fdr (Efron 2004), the rate on which to decide, and the null.

    A null that comes out too narrow by chance costs far more false discoveries than one that is
    too wide saves. So decisions must also pass under the likelihood null, widened by one
    standard error; central matching, which is noisier and biased, is not trusted alone.
    """
    z = np.clip(z, -1e100, 1e100)
    low, median, high = np.quantile(z, [0.25, 0.5, 0.75])
    if high - low < 1e-9 * (1 + abs(median)):
        raise NoFit("Half of the z-scores are equal, so they have no density.")
    if null != "theoretical" and np.mean(z == median) > _COARSE:
        raise NoFit("The z-scores take too few values to estimate a null from.")
    spread = (high - low) / _QUARTILE_GAP
    # A pile at a cap stands for the whole tail beyond it. The spline would lend it to neighbours.
    ends = [z == end for end in (z.min(), z.max()) if not low <= end <= high]
    caps = [end for end in ends if np.count_nonzero(end) >= _FEWEST_AT_CAP]
    near = z[(np.abs(z - median) <= _REACH * spread) & ~np.any(caps, axis=0)]
    counts, edges = np.histogram(near, _BINS)
    x = (edges[1:] + edges[:-1]) / 2
    density = _poisson_smooth(x, counts.astype(np.float64), df) / (len(z) * (x[1] - x[0]))
    central = (x > low) & (x < high)
    if null == "theoretical":
        expected = normal_density(x[central]).sum()
        found = Null(0.0, 1.0, float(density[central].sum() / max(expected, 1e-300)))
    elif null == "mle":
        found = _likelihood_null(z, median, spread)
    else:
        found = _matched_null(x[central], density[central])

    def with_share(law: Null) -> Null:
        return law._replace(pi0=min(law.pi0, 1.0) if pi0 is None else pi0)

    cleared = 1.0 if null == "mle" else 0.0
    lfdr = _rates(z, edges, density, with_share(found), cleared, caps)
    if null == "theoretical":
        return lfdr, lfdr, with_share(found)
    wide = found if null == "mle" else _likelihood_null(z, median, spread)
    wide = with_share(wide._replace(sd=wide.sd * math.exp(wide.log_sd_error)))
    return lfdr, np.maximum(lfdr, _rates(z, edges, density, wide, 0.0, caps)), with_share(found)


def _rates(
    z: Floats, edges: Floats, density: Floats, found: Null, cleared: float, caps: list[Bools]
) -> Floats:
    """Local fdrs under one null. Scores within `cleared` of its sds from its mean get 1."""
    from scipy.special import ndtr

    x = (edges[1:] + edges[:-1]) / 2
    rates = np.minimum(found.pi0 * normal_density(x, found.mean, found.sd) / density, 1)
    # The centre is null by assumption. From there the rate may only fall, which also keeps the
    # spline's dips, where bins are empty, from deciding anything.
    rates[np.abs(x - found.mean) < found.sd * cleared] = 1
    peak = int(np.argmin(np.abs(x - found.mean)))
    rates[:peak] = np.maximum.accumulate(rates[:peak])
    rates[peak:] = np.maximum.accumulate(rates[peak:][::-1])[::-1]
    inside = np.clip(z, x[0], x[-1])
    lfdr = np.interp(inside, x, rates)
    # Beyond the histogram, all that is known is that this many scores lie this far out.
    for far in (z < edges[0], z > edges[-1]):
        lfdr[far] = np.minimum(lfdr[far], _tail_rate(z[far], found, len(z)))
    for cap in caps:
        beyond = found.pi0 * ndtr(-abs(z[cap.argmax()] - found.mean) / found.sd)
        lfdr[cap] = min(beyond / cap.mean(), lfdr[cap.argmax()])
    return lfdr


def _tail_rate(z: Floats, null: Null, m: int) -> Floats:
    """The null's density over that of one score spread across `_REACH` standard deviations."""
    return np.minimum(m * _REACH * null.sd * normal_density(z, null.mean, null.sd), 1)


def lfdr_of_p(log_p: Floats, pi0: float) -> Floats:
    """Local fdrs from a kernel density of p-values' normal scores; they rise with p."""
    x = np.clip(normal_scores(log_p), -_PROBIT_LIMIT, _PROBIT_LIMIT)
    low, high = np.quantile(x, [0.25, 0.75])
    spread = min(float(x.std(ddof=1)), (high - low) / 1.34) or float(x.std()) or 1.0
    bandwidth = max(1.35 * spread * len(x) ** -0.2, 0.02)
    grid, gap = np.linspace(-_PROBIT_LIMIT, _PROBIT_LIMIT, _KERNEL_GRID, retstep=True)
    place = np.minimum((x - grid[0]) / gap, _KERNEL_GRID - 1 - 1e-9)
    left = place.astype(np.intp)
    counts = np.bincount(left, 1 - (place - left), len(grid))
    counts += np.bincount(left + 1, place - left, len(grid))
    half = int(min(8 * bandwidth / gap, len(grid))) + 1
    bump = normal_density(np.arange(-half, half + 1) * gap, sd=bandwidth)
    density = np.convolve(counts, bump)[half:-half] / len(x)
    rates = np.minimum(pi0 * normal_density(x) / np.interp(x, grid, density), 1)
    # A falling density is at most F(p) / p. Without this bound a pile at 1 would pass for effects.
    rates = np.maximum(rates, pi0 * np.exp(stepwise.adjust_values(log_p, steps.BH, log=True)))
    # A pile at the least value, as from rounding or permutations, stands for the whole tail.
    floor = log_p == log_p.min()
    if np.count_nonzero(floor) >= _FEWEST_AT_CAP:
        rates[floor] = min(1, pi0 * math.exp(log_p.min()) / floor.mean())
    order = np.argsort(log_p)
    rates[order] = np.maximum.accumulate(rates[order])
    return rates
