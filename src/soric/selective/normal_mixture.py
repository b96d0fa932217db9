"""A mixture of normals for effects seen with normal noise: its fit, and the posteriors.

A mixture has a row of weight, mean and standard deviation for each component, of which the
first is exactly zero. Units are those of the median standard error. Where that error is itself
estimated, on `df` degrees of freedom, the noise is Student's t: a mixture over its variance.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from soric.core.arrays import Floats

_MOST_COMPONENTS = 30  # Of each kind.
_MOST_UNBINNED = 20_000
# Imaginary estimates, shared by the components other than zero, which gets its own. With
# none, a few estimates would rule out effects that they merely fail to show.
_PSEUDO_COUNTS = 3, 9
# The error of the fitted weights counts twice in a squared error (Prasad and Rao 1990), and once
# more in an interval, whose own width is an estimate.
_FIT_ERROR = 3
# Log variances, in units of their spread. They reach far up, for the largest of many t statistics.
_NODES = np.array([-2.4, -1.2, 0, 1.2, 2.5, 4, 5.9, 8.4])


class Fit(NamedTuple):
    """A mixture, its log-likelihood up to a constant, and the covariance of its log weights."""

    mixture: Floats
    log_likelihood: float
    covariance: Floats


def _components(x: Floats, s: Floats, flexible: bool) -> tuple[Floats, Floats]:
    least, most = float(np.quantile(s, 0.05)) / 4, 2 * math.sqrt(max(np.max(x * x - s * s), 1))
    count = min(math.ceil(2 * math.log2(most / least)) + 1, _MOST_COMPONENTS)
    means, sds = np.zeros(count + 1), np.r_[0, np.geomspace(least, most, count)]
    if not flexible:
        return means, sds
    # Bumps that overlap, and widen away from zero, where estimates are few.
    low, high = np.arcsinh([x.min() / 2, x.max() / 2])
    step = max(0.3, (high - low) / _MOST_COMPONENTS)
    places = step * np.arange(math.floor(low / step), math.ceil(high / step) + 1)
    places = places[places != 0]
    return np.r_[means, 2 * np.sinh(places)], np.r_[sds, 1.5 * step * np.cosh(places)]


def _variances(s: Floats, df: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Columns of the noise's possible variances and their log weights, by the trapezoid rule."""
    if np.isinf(df).all():
        yield (s * s)[:, None], np.zeros((len(s), 1))
        return
    half = np.minimum(df, 1e8)[:, None] / 2
    logs = _NODES / np.sqrt(half)
    weights = np.log(np.gradient(_NODES)) - half * (logs + np.expm1(-logs))
    weights -= np.logaddexp.reduce(weights, axis=1, keepdims=True)
    for j in range(len(_NODES)):
        yield (s * s)[:, None] * np.exp(logs[:, [j]]), weights[:, [j]]


def _terms(
    x: Floats, s: Floats, df: Floats, means: Floats, sds: Floats
) -> tuple[Floats, Iterator[tuple[Floats, Floats]]]:
    """For each estimate a log unit, and for each variance its density by component in that unit."""
    squares, variances = (x[:, None] - means) ** 2, list(_variances(s, df))
    widest = variances[-1][0] + sds * sds
    top = -(squares / widest + np.log(widest)).min(axis=1) / 2

    def terms() -> Iterator[tuple[Floats, Floats]]:
        for variance, weight in variances:
            total = variance + sds * sds
            logs = weight - top[:, None] - (squares / total + np.log(total)) / 2
            yield variance, np.exp(np.maximum(logs, -600))

    return top, terms()


def fit(x: Floats, s: Floats, df: Floats, *, flexible: bool) -> Fit:
    """The mixture of greatest penalised likelihood."""
    (means, sds), counts = _components(x, s, flexible), np.ones(len(x))
    if len(x) > _MOST_UNBINNED:  # Estimates within a few hundredths of an error are pooled.
        keys = np.rint(20 * np.log(s)) * 1e6 + np.rint(200 * np.arcsinh(x / s / 10))
        keys += 1e10 * np.rint(20 / np.sqrt(df))
        _, first, bins, sizes = np.unique(keys, True, True, True)
        counts, df = sizes.astype(np.float64), df[first]
        x, s = np.bincount(bins, x) / counts, np.bincount(bins, s) / counts
    top, terms = _terms(x, s, df, means, sds)
    densities = np.asarray(sum(density for _, density in terms))
    # Zero and very small effects look alike. Favouring zero keeps false sign rates cautious.
    at_zero = np.clip(counts.sum() / 25, 1, 9)
    elsewhere = np.clip(counts.sum() / 125, *_PSEUDO_COUNTS)
    extra = np.r_[at_zero, np.full(len(sds) - 1, elsewhere / (len(sds) - 1))]
    weights = np.full(len(sds), 1 / len(sds))
    for factor in (len(x) / 10, math.sqrt(len(x) / 10), 1):  # Newton's method from well inside.
        weights = _maximise(densities, counts, factor * extra, weights)
    total = densities @ weights
    shares = densities * weights / total[:, None]
    covariance = np.linalg.inv(shares.T * counts @ shares + np.diag(extra))
    return Fit(np.c_[weights, means, sds], float(counts @ (np.log(total) + top)), covariance)


def _maximise(densities: Floats, counts: Floats, extra: Floats, weights: Floats) -> Floats:
    """Maximise counts @ log(densities @ w) + extra @ log(w) over weights w that sum to 1."""
    total = counts.sum() + extra.sum()

    def value(w: Floats) -> float:  # Its free maximum has weights that sum to 1.
        return float(counts @ np.log(densities @ w) + extra @ np.log(w) - total * w.sum())

    for _ in range(200):
        shares = densities * weights / (densities @ weights)[:, None]
        slope = counts @ shares + extra - total * weights
        step = np.linalg.solve(shares.T * counts @ shares + np.diag(extra), slope)
        if slope @ step < 1e-8:
            break
        length, before = 0.9 / max(-step.min(), 0.9), value(weights)
        while value(weights * (1 + length * step)) < before and length > 1e-9:
            length /= 2
        weights = weights * (1 + length * step)
    return weights / float(weights.sum())


def posterior(
    x: Floats, s: Floats, df: Floats, mixture: Floats, covariance: Floats, alpha: float
) -> Floats:
    """Rows of the mean, standard deviation, lower and upper limit, and false sign rate.

    Under each component, the posterior is taken as normal, with its exact mean and variance.
    To that comes the variance that the `covariance` of the log weights gives the overall mean.
    """
    weights, means, sds = mixture.T
    sums = np.zeros((3, len(x), len(sds)))
    for noise, density in _terms(x, s, df, means, sds)[1]:
        lost = noise / (sds**2 + noise)  # The share of the way back to the component's mean.
        sums[0] += density
        sums[1] += density * lost
        sums[2] += density * lost**2
    shares = sums[0] * weights
    shares /= shares.sum(axis=1, keepdims=True)
    lost, square = sums[1:, :, 1:] / sums[0, :, 1:]
    zero, shares, offsets = shares[:, 0], shares[:, 1:], x[:, None] - means[1:]
    centres = x[:, None] - lost * offsets
    spreads = np.sqrt(lost * sds[1:] ** 2 + np.maximum(square - lost**2, 0) * offsets**2)
    mean = np.sum(shares * centres, axis=1)
    slopes = np.c_[-zero * mean, shares * (centres - mean[:, None])]
    unsure = np.sum(slopes @ covariance * slopes, axis=1, keepdims=True)
    spreads = np.sqrt(spreads**2 + _FIT_ERROR * unsure)
    variance = zero * mean**2 + np.sum(shares * (spreads**2 + (centres - mean[:, None]) ** 2), 1)
    below, above = (np.sum(shares * ndtr(sign * centres / spreads), axis=1) for sign in (-1, 1))
    limits = []
    for sign, outside in ((1, below), (-1, above)):  # The upper limit is the mirrored lower one.
        tail = np.where(outside < alpha / 2, alpha / 2 - zero, alpha / 2)
        rows = (outside >= alpha / 2) | (outside < tail)  # Otherwise the limit is zero itself.
        limit = np.zeros(len(x))
        limit[rows] = sign * _quantile(
            shares[rows], sign * centres[rows], spreads[rows], tail[rows]
        )
        limits.append(limit)
    return np.array([mean, np.sqrt(variance), *limits, zero + np.minimum(below, above)])


def _quantile(shares: Floats, centres: Floats, spreads: Floats, tail: Floats) -> Floats:
    """Where each row's normals have mass `tail` below: Newton's method, kept within a bracket."""
    total = shares.sum(axis=1)
    shares, goal = shares / total[:, None], ndtri(tail / total)
    each = centres + spreads * goal[:, None]
    low, high, found = each.min(axis=1), each.max(axis=1), np.sum(shares * each, axis=1)
    unit, rows = np.sum(shares * spreads, axis=1), np.arange(len(tail))
    for _ in range(300):
        at, z = found[rows], (found[rows, None] - centres[rows]) / spreads[rows]
        score = ndtri(np.minimum(np.sum(shares[rows] * ndtr(z), axis=1), 1))
        density = np.sum(shares[rows] / spreads[rows] * np.exp(-z * z / 2), axis=1)
        under = score < goal[rows]
        low[rows[under]], high[rows[~under]] = at[under], at[~under]
        with np.errstate(all="ignore"):
            ahead = at + (goal[rows] - score) * np.exp(-score * score / 2) / density
        inside = (low[rows] <= ahead) & (ahead <= high[rows])
        found[rows] = np.where(inside, ahead, (low[rows] + high[rows]) / 2)
        rows = rows[np.abs(found[rows] - at) > np.where(inside, 1e-4, 1e-8) * unit[rows]]
        if not len(rows):
            break
    return np.asarray(found)
