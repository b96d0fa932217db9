"""A sparse first fit, which gives the tests their weights, working response and nuisance terms."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from soric.core.additive.products import missed_products
from soric.core.additive.terms import Gram, Terms, Weighted, curves, normal_scores
from soric.core.arrays import Array, Bools, Floats, Ints
from soric.core.design import is_binary, standardise
from soric.core.lasso import Family, mean_response
from soric.core.randomness import stream
from soric.core.serial_noise import SerialNoise, serial_noise

NO_NOISE = 1e-10  # A smaller share of the response's variance is rounding error.
_ROUNDS = 3
_MOST_ROWS = 15_000
_MOST_MAIN = 1_000
_MOST_STEPS = 150
_MOST_REFITTED = 2**19  # Entries of the terms.
_INTERACTING = 8
# Of the mean. Without it, one surprising row would decide a test. For two classes, the rows where
# an effect is strongest would also weigh least in its own test (Hauck and Donner 1977).
_LEAST_WEIGHT = {"poisson": 0.1, "binomial": 0.5}
_LEAST_DISPERSION = 0.5  # Of two classes; 1 in theory.
_LEAST_VARIANCE = 1 / 30  # Of the median.


def chance_limit(level: float, count: int) -> float:
    """What the largest of `count` squared normal scores exceeds with chance at most `level`."""
    return float(ndtri(level / 2 / max(count, 1))) ** 2


def forward(
    gram: Gram,
    df: float,
    limit: float,
    allowed: Bools | None = None,
    most: int = _MOST_STEPS,
    start: Ints | None = None,
) -> Ints:
    """Forward selection for the last column of a Gram matrix.

    A term enters while its likelihood ratio statistic, on `df` degrees of freedom, tops `limit`.
    Those in `start` enter first.
    """
    spare, left = gram.diagonal[:-1].copy(), float(gram.diagonal[-1])
    shared = gram.row(len(spare))[:-1].copy()
    if allowed is not None:
        spare[~allowed] = 0
    least, floor = 1e-7 * df, NO_NOISE * left
    forced = [] if start is None else start.tolist()
    directions = np.empty((min(most + len(forced), int(df) // 4, len(shared)), len(shared)))
    chosen: list[int] = []
    for size in range(len(directions) if left > 0 else 0):
        gains = np.where(spare > least, shared**2, 0) / np.maximum(spare, least)
        best = forced[size] if size < len(forced) else int(gains.argmax())
        statistic = (df - size - 1.5) * math.log(max(left, floor) / max(left - gains[best], floor))
        if statistic <= limit and size >= len(forced):
            break
        length = math.sqrt(spare[best])
        explained = directions[:size, best] @ directions[:size]
        directions[size] = (gram.row(best)[:-1] - explained) / length
        shared -= shared[best] / length * directions[size]
        spare -= directions[size] ** 2
        left -= gains[best]
        chosen.append(best)
    return np.array(chosen, np.intp)


@dataclass(frozen=True)
class Pilot:
    """A weighted linear problem that stands for the fitted model.

    Attributes:
        response: The working response.
        weights: One over each row's estimated variance, up to a factor.
        extras: Terms that belong to no one feature: curves of the linear predictor, and products.
        residuals: Of the sparse fit, each on its own scale.
        chosen: The terms of the sparse fit.
        uneven: Whether the noise's scale was found to vary.
        chances: For two classes, each row's fitted probability.
        shortfall: To be added to the weighted residual variance. Nearly separated classes leave
            so little that chance terms would look significant.
        serial: The dependence of neighbouring rows' noise, if there is any.
    """

    response: Floats
    weights: Floats
    extras: Floats
    residuals: Floats
    chosen: Ints
    uneven: bool
    chances: Floats | None
    shortfall: float
    serial: SerialNoise | None = None


def _columns(matrix: Array, border: Floats, chosen: Ints) -> Floats:
    width = matrix.shape[1]
    found = np.empty((len(matrix), len(chosen)), order="F")
    for place, term in enumerate(chosen.tolist()):
        found[:, place] = matrix[:, term] if term < width else border[:, term - width]
    return found


def _fit(columns: Floats, y: Floats, family: Family, weights: Floats) -> Floats:
    """The intercept and the slopes. A light ridge keeps separated classes finite."""
    design = np.column_stack([np.ones(len(y)), columns])
    if family == "gaussian":
        scaled = design.T * weights
        return np.asarray(np.linalg.lstsq(scaled @ design, scaled @ y)[0])
    coef, mean = np.zeros(design.shape[1]), float(np.average(y, weights=weights))
    coef[0] = math.log(mean / (1 - mean) if family == "binomial" else mean)
    ridge = np.append(0, np.ones(columns.shape[1]))
    for _ in range(30):
        fitted = mean_response(design @ coef, family)
        hessian = (design.T * (weights * _variance(fitted, family))) @ design + np.diag(ridge)
        step = np.linalg.solve(hessian, (weights * (y - fitted)) @ design - ridge * coef)
        reach = float(np.abs(design @ step).max())
        coef += step / max(1.0, reach / (10 if family == "binomial" else 2))
        if reach < 1e-3:
            break
    return coef


def _variance(mean: Floats, family: Family) -> Floats:
    return mean * (1 - mean) if family == "binomial" else mean


def _extras(parts: Floats, owners: Ints) -> tuple[Floats, Floats]:
    """The sum of the features' fitted effects; its curves, and products of the largest effects."""
    index = parts.sum(axis=1)
    effects = [parts[:, owners == j].sum(axis=1) for j in np.unique(owners)]
    if len(effects) < 2:
        return index, np.empty((len(index), 0))
    leading = sorted(effects, key=lambda effect: -float(effect @ effect))[:_INTERACTING]
    products = np.column_stack([first * second for first, second in combinations(leading, 2)])
    return index, np.column_stack([curves(index), standardise(products)])


def _take(matrix: Array, rows: Ints) -> Array:
    """Some rows, with each column still contiguous."""
    return matrix.T.take(rows, axis=1).T


def _ranked(columns: Array) -> Floats:
    """The normal scores of each column, then their sizes. Neither lets an outlier weigh much."""
    n, width = columns.shape
    found = np.empty((n, 2 * width), order="F")
    lowest, highest = (columns == end for end in (columns.min(axis=0), columns.max(axis=0)))
    two = (lowest | highest).all(axis=0)
    # Indicators are most of a mixed table, and need no sort.
    low = lowest.mean(axis=0)
    found[:, :width] = np.where(lowest, ndtri(low / 2), ndtri((1 + low.clip(max=1 - 1 / n)) / 2))
    for j in np.flatnonzero(~two):
        found[:, j] = normal_scores(columns[:, j])
    np.abs(found[:, :width], out=found[:, width:])
    return standardise(found, overwrite=True)


class _Scale:
    """A sparse model of the log variance, in the ranks of the terms, their size and the fit."""

    def __init__(self, main: Array, rows: Ints) -> None:
        self.main, self.rows = main, rows
        self.design = Weighted(
            _ranked(main if len(rows) == len(main) else _take(main, rows)), np.ones(len(rows))
        )
        self.limit = chance_limit(0.01, 2 * main.shape[1] + 4)
        # Noise often grows with a size that many columns share and none measures well.
        ranks, loadings = self.design.matrix[:, : main.shape[1]], np.ones(main.shape[1])
        for _ in range(8):
            loadings = ranks @ loadings @ ranks
            loadings /= np.abs(loadings).max() or 1
        self.size = (
            ranks @ loadings if len(rows) == len(main) else main @ loadings.astype(main.dtype)
        )

    def _term(self, term: int, border: Floats) -> Floats:
        half, column = divmod(term, self.main.shape[1])
        if half > 1:
            return border[:, term - 2 * self.main.shape[1]]
        if len(self.rows) == len(self.main):
            return np.asarray(self.design.matrix[:, term])
        return _ranked(self.main[:, column, None])[:, half]

    def log_variances(self, residuals: Floats, index: Floats) -> Floats:
        """All 0 if no term is significant."""
        fitted, border = np.zeros(len(residuals)), _ranked(np.c_[index, self.size])
        # The log of the square first; then a softer one, which ignores how near 0 a residual falls.
        for softness in (0.1, 1.0, 1.0):
            squares = residuals**2 * np.exp(-fitted)
            softened = squares + softness * np.median(squares) + 1e-3 * squares.mean()
            target = fitted + np.log(softened) / np.mean(squares / softened)
            gram = self.design.rows_of_gram(self.design.border(np.c_[border, target][self.rows]))
            chosen = forward(gram, len(self.rows) - 1, self.limit, most=20)
            if not len(chosen):
                fitted = np.zeros(len(residuals))
                continue
            columns = np.column_stack([self._term(term, border) for term in chosen.tolist()])
            fitted = columns @ _fit(columns, target, "gaussian", np.ones(len(target)))[1:]
            fitted = (fitted - np.median(fitted)).clip(math.log(_LEAST_VARIANCE), 12)
        return fitted


def fit_pilot(terms: Terms, y: Floats, family: Family) -> Pilot:
    """Alternate between a sparse model of the mean and one of the variance."""
    n, matrix, used = len(y), terms.matrix, np.arange(len(terms.owner))
    if terms.n_main > _MOST_MAIN:
        strength = np.abs(standardise(y).astype(matrix.dtype) @ matrix[:, : terms.n_main])
        used = np.append(np.sort(np.argsort(-strength)[:_MOST_MAIN]), used[terms.n_main :])
        matrix = matrix[:, used]
    rows = np.arange(n) if n <= _MOST_ROWS else np.sort(stream(0).choice(n, _MOST_ROWS, False))
    plain = current = Weighted(
        matrix if n <= _MOST_ROWS else _take(matrix, rows), np.ones(len(rows))
    )
    y = standardise(y) if family == "gaussian" else y
    response, extras, mean = standardise(y), np.empty((n, 0)), y
    precision = weights = np.ones(n)
    scale = None if is_binary(y) else _Scale(matrix[:, : min(terms.n_main, _MOST_MAIN)], rows)
    limit, shortfall = chance_limit(0.5, len(used) + 20), 0.0
    for round_ in range(_ROUNDS):
        if round_:
            current = Weighted(plain.matrix, weights[rows]) if np.ptp(weights) else plain
        gram = current.rows_of_gram(current.border(np.column_stack([extras, response])[rows]))
        gram.diagonal[-1] += shortfall * len(rows)
        chosen = forward(gram, len(rows) - 1, limit)
        columns, own = _columns(matrix, extras, chosen), chosen < len(used)
        coef = _fit(columns, y, family, precision)
        mean = linear = coef[0] + columns @ coef[1:]
        variance, unraised = np.ones(n), 1.0
        if family != "gaussian":
            mean = mean_response(linear, family)
            natural = _variance(mean, family)
            variance = np.maximum(natural, _LEAST_WEIGHT[family] * natural.mean())
            unraised = float(natural.mean() / variance.mean())
        # Raised weights shrink the effects outside the fit. Those in it would gain on them.
        response = unraised * linear + (y - mean) / variance
        index, extras = _extras(columns[:, own] * coef[1:][own], terms.owner[used[chosen[own]]])
        residuals = (y - mean) / np.sqrt(variance)
        if scale and np.mean(residuals**2) > NO_NOISE:
            precision = np.exp(-scale.log_variances(residuals, index))
        weights = variance * precision
        if family == "binomial":
            shortfall = max(_LEAST_DISPERSION - np.mean(residuals**2), 0) / weights.mean()
        if family == "gaussian" and not np.ptp(weights) and round_ and own.all():
            break
    chances = mean if family == "binomial" else None
    residuals, uneven = residuals * np.sqrt(precision), bool(np.ptp(precision))
    noisy = np.mean(residuals**2) > NO_NOISE
    main = terms.matrix[:, : terms.n_main]
    # Weak effects that the sparse fit left out would pass for serial noise, if their columns are.
    whole = 4 * terms.n_main <= n and main.size <= _MOST_REFITTED
    fitted = (np.hstack([columns, main]) if whole else columns) * np.sqrt(weights)[:, None]
    serial = serial_noise(residuals, fitted, main, y) if noisy else None
    if noisy and not terms.wide:
        missed = missed_products(main, terms.owner[: terms.n_main], columns, response, weights)
        extras = np.hstack([extras, missed])
    return Pilot(
        response, weights, extras, residuals, used[chosen[own]], uneven, chances, shortfall, serial
    )
