"""The classical combinations on bare arrays.

Each is a `Method`. Call it on natural logarithms of p-values, with one family along the last
axis and no NaN, to get the statistic and the logarithm of the combined p-value. A p-value of 0
outweighs one of 1. Weights, where a method takes them, sum to 1 in each family.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any, TypeAlias

import numpy as np
from scipy.special import logsumexp, ndtri

from soric.core import tails
from soric.core.arrays import Floats
from soric.core.compiled import spans
from soric.core.limit_laws import log_landau_sf
from soric.core.scales import at_least_one, log1mexp
from soric.core.steps import harmonic

Weights: TypeAlias = Floats | None

_FEW_TERMS = 25


def _unchanged(score: Floats) -> Floats:
    return score


@dataclass(frozen=True)
class Method:
    """A global test.

    Attributes:
        score: One number per family that grows with the evidence and does not overflow.
        tail: The log p-value from the score and the family size. NaN asks for a simulation.
        statistic: The customary statistic, from the score.
        statistic_given_size: The same, where it needs the family size too.
        tail_given_corr: The log p-value from the score, the correlation matrix and the
            weights, where a formula spares the simulation.
        ranks_read: How many of the smallest of m p-values the score depends on, if not all.
        score_of_smallest: The score from m and those log p-values alone, sorted.
        score_of_p: The unweighted score from the p-values themselves, where that is quicker.
            It is NaN for a family that needs the logarithms.
    """

    score: Callable[[Floats, Weights], Floats]
    tail: Callable[[Floats, int], Floats]
    statistic: Callable[[Floats], Floats] = _unchanged
    statistic_given_size: Callable[[Floats, Any], Floats] | None = None
    tail_given_corr: Callable[[Floats, Floats, Weights], Floats] | None = None
    ranks_read: Callable[[int], int] | None = None
    score_of_smallest: Callable[[Floats, int], Floats] | None = None
    score_of_p: Callable[[Floats], Floats] | None = None

    def __call__(self, log_p: Floats, weights: Weights = None) -> tuple[Floats, Floats]:
        rows, m = log_p.shape[:-1], log_p.shape[-1]
        if weights is not None:
            weights = np.broadcast_to(weights, log_p.shape).reshape(-1, m)
        with np.errstate(all="ignore"):
            score = self.score(log_p.reshape(-1, m), weights)
            log_pvalue = np.minimum(self.tail(score, m), 0.0)
            return self.reported(score, m).reshape(rows), log_pvalue.reshape(rows)

    def reported(self, score: Floats, m: Any) -> Floats:
        """The customary statistic of families of these sizes."""
        sized = self.statistic_given_size
        return sized(score, m) if sized else self.statistic(score)


def no_formula(score: Floats, m: int) -> Floats:
    """The tail of a test that is always simulated."""
    return np.full(score.shape, np.nan)


def _as_pvalue(score: Floats) -> Floats:
    return np.exp(-score)


def _is_own_pvalue(score: Floats, m: int) -> Floats:
    return 0.0 - score


def _row_sums(terms: Floats) -> Floats:
    return np.einsum("ij->i", terms)  # type: ignore[no-any-return]


def _summed(term: Callable[[Floats], Floats], p: Floats) -> Floats:
    """Row sums of `term(p)`, with long rows taken in parts that stay in the cache."""
    return reduce(np.add, (_row_sums(term(p[:, part])) for part in spans(p.shape[1], 1 << 13)))


def _across(operation: np.ufunc, terms: Floats) -> Floats:
    """NumPy reduces many short rows slowly, so those are taken a column at a time."""
    if terms.shape[1] > _FEW_TERMS:
        return operation.reduce(terms, axis=1)  # type: ignore[no-any-return]
    return reduce(operation, terms.T)  # type: ignore[no-any-return]


def _row_minima(terms: Floats) -> Floats:
    return _across(np.minimum, terms)


def _minus_log_product(factors: Floats) -> Floats:
    """Each row's -sum(log(factors)), or NaN where a short row's product would lose digits."""
    if factors.shape[1] > _FEW_TERMS:
        return -_summed(np.log, factors)
    product = _across(np.multiply, factors)
    return -np.log(np.where((product > 1e-300) & (product < 0.99), product, np.nan))


def _weighted_mean(terms: Floats, weights: Weights) -> Floats:
    """Row means in which a weight of 0 silences an infinite term, and +inf outweighs -inf."""
    if weights is None:
        means = _row_sums(terms) / terms.shape[-1]
    else:
        means = _row_sums(np.where(weights > 0, weights * terms, 0.0))
    return np.where(np.isnan(means), np.inf, means)


def _smallest(log_p: Floats, weights: Weights) -> Floats:
    if weights is not None:
        log_p = np.where(weights > 0, log_p - np.log(weights * log_p.shape[-1]), np.inf)
    return -_row_minima(log_p)


def _smallest_of_p(p: Floats) -> Floats:
    return -np.log(_row_minima(p))


def _tippett_tail(score: Floats, m: int) -> Floats:
    logs: Floats = np.log(-np.expm1(m * np.log1p(-np.exp(-score))))
    if (extreme := (score > 600) | (logs > -1e-4)).any():
        logs[extreme] = at_least_one(-score[extreme], m, log=True)
    return logs


def _simes_score(log_p: Floats, weights: Weights) -> Floats:
    m = log_p.shape[-1]
    if weights is None:
        ratios = np.sort(log_p, axis=-1) - np.log(np.arange(1, m + 1) / m)
    else:
        order = np.argsort(log_p, axis=-1)
        shares = np.take_along_axis(weights, order, -1).cumsum(axis=-1)
        ratios = np.where(shares > 0, np.take_along_axis(log_p, order, -1) - np.log(shares), np.inf)
    return -_row_minima(ratios)


def _fisher_score(log_p: Floats, weights: Weights) -> Floats:
    return 0.0 - 2 * _row_sums(log_p)


def _fisher_tail(score: Floats, m: int) -> Any:
    half = score / 2
    if m > _FEW_TERMS or half.max(initial=0) > 1e9:
        return tails.log_gamma_sf(half, m)
    series = np.zeros_like(half)  # The Poisson sum without its leading 1, by Horner's rule.
    for k in range(m - 1, 0, -1):
        series += 1 / math.factorial(k)
        series *= half
    return np.log1p(series) - half


def _pearson_score(log_p: Floats, weights: Weights) -> Floats:
    """Minus the logarithm of -sum(log(1 - p))."""
    terms = np.exp(log_p)
    np.log1p(np.negative(terms, out=terms), out=terms)
    if (near_one := log_p > -1e-3).any():
        terms[near_one] = log1mexp(log_p[near_one])
    score: Floats = -np.log(-_row_sums(terms))
    if (tiny := score > 600).any():  # There -log(1 - p) is p.
        score[tiny] = -logsumexp(log_p[tiny], axis=-1)
    return score


def _pearson_of_p(p: Floats) -> Floats:
    if p.shape[1] <= _FEW_TERMS:
        return -np.log(_minus_log_product(1 - p))
    total = -_summed(lambda part: np.log1p(-part), p)
    return -np.log(np.where(total > 1e-250, total, np.nan))


def _pearson_tail(score: Floats, m: int) -> Any:
    total = np.exp(-score)
    if m > _FEW_TERMS:
        return tails.log_gamma_cdf(total, m, log_x=-score)
    logs = np.log(-np.expm1(_fisher_tail(2 * total, m)))
    if (extreme := ~((logs > -6) & (logs < -1e-4))).any():
        logs[extreme] = tails.log_gamma_cdf(total[extreme], m, log_x=-score[extreme])
    return logs


def _stouffer_score(log_p: Floats, weights: Weights) -> Floats:
    spread = log_p.shape[-1] ** -0.5 if weights is None else np.linalg.norm(weights, axis=-1)
    score: Floats = _weighted_mean(tails.normal_score(log_p), weights) / spread
    return score


def _cauchy_score(log_p: Floats, weights: Weights) -> Floats:
    """Minus the log p-value. The terms are scaled down where they would overflow."""
    if weights is not None:
        log_p = np.where(weights > 0, log_p, -math.log(2))
    lowest = _row_minima(log_p)[:, None]
    shift = np.minimum(lowest + 300, 0)
    ordinary = _cotangent(np.maximum(log_p, -40)) * np.exp(shift)
    terms = np.where(log_p < -40, np.exp(shift - log_p) / math.pi, ordinary)
    mean = _weighted_mean(np.where(log_p == 0, -np.inf, terms), weights)
    log_size = np.log(np.abs(mean)) - shift[:, 0]
    smaller_tail = np.where(
        log_size > 40, -log_size, np.log(np.arctan2(1, np.exp(log_size)))
    ) - math.log(math.pi)
    log_pvalue = np.where(mean >= 0, smaller_tail, log1mexp(smaller_tail))
    return np.where(lowest[:, 0] == -np.inf, np.inf, -log_pvalue)


def _cotangent(log_p: Floats) -> Floats:
    """1 / tan(pi p), from whichever of p and 1 - p is smaller."""
    p = np.exp(log_p)
    angle: Floats = math.pi * np.where(p > 0.5, -np.abs(np.expm1(log_p)), p)
    cotangent: Floats = 1 / np.tan(angle)
    return cotangent


def _harmonic_score(log_p: Floats, weights: Weights) -> Floats:
    """The logarithm of the mean of 1 / p."""
    shares = -math.log(log_p.shape[-1]) if weights is None else np.log(weights)
    terms = np.where(shares > -np.inf, shares - log_p, -np.inf)
    return logsumexp(terms, axis=-1)  # type: ignore[no-any-return]


def _harmonic_tail(score: Floats, m: int) -> Floats:
    if m == 1:
        return -score
    centred = np.exp(np.minimum(score, 50)) - math.log(m) - (1 - np.euler_gamma)
    return np.where(score > 45, -score, log_landau_sf(centred))


@cache
def _harmonic_penalty(m: int) -> float:
    """The smallest factor that makes the harmonic mean a p-value (Vovk and Wang 2020)."""
    if m <= 2:
        return m
    from scipy.optimize import brentq

    y = brentq(lambda y: y * y - m * ((y + 1) * math.log1p(y) - y), 0.5, 50.0 * m)
    return float((y + m) ** 2 / ((y + 1) * m))


def _scaled_mean(
    score: Callable[[Floats, Weights], Floats], factor: Callable[[int], float]
) -> Method:
    """A test whose p-value is an average of the p-values, exp(-score), times a factor."""
    return Method(score, lambda found, m: math.log(factor(m)) - found, _as_pvalue)


def towards_simes(textbook: Floats, log_p: Floats, weights: Weights) -> Floats:
    """Log p-values of a heavy-tailed mean, raised so that they bear correlated tests.

    Shared noise fills the mean with moderate terms, as a dense effect would; Simes' test is not
    misled by that. Gaussian noise inflates the mean by less than about log(m / p) / log(1 / p),
    so evidence beyond that factor stands without Simes' support.
    """
    most = textbook + np.log1p(math.log(log_p.shape[1]) / np.maximum(-textbook, 0.1))
    return np.clip(-_simes_score(log_p, weights), textbook, most)


def _raised(method: Method) -> Method:
    def score(log_p: Floats, weights: Weights) -> Floats:
        return -towards_simes(method(log_p, weights)[1], log_p, weights)

    return Method(score, _is_own_pvalue, _as_pvalue)


def _middle(m: int) -> int:
    return m // 2 + 1


bonferroni = replace(_scaled_mean(_smallest, float), score_of_p=_smallest_of_p)
tippett = Method(_smallest, _tippett_tail, _as_pvalue, score_of_p=_smallest_of_p)
simes = Method(_simes_score, _is_own_pvalue, _as_pvalue)
fisher = Method(_fisher_score, _fisher_tail, score_of_p=lambda p: 2 * _minus_log_product(p))
pearson = Method(
    _pearson_score,
    _pearson_tail,
    lambda score: -2 * np.exp(-score),
    score_of_p=_pearson_of_p,
)
pearson_upper = Method(lambda log_p, _: _fisher_score(log1mexp(log_p), None), _fisher_tail)
stouffer = Method(
    _stouffer_score,
    lambda score, m: tails.log_normal_sf(score),
    score_of_p=lambda p: 0.0 - _summed(ndtri, p) / math.sqrt(p.shape[1]),
)
cauchy = Method(_cauchy_score, _is_own_pvalue, lambda score: _cotangent(-score))
harmonic_mean = Method(_harmonic_score, _harmonic_tail, _as_pvalue)

# Valid under any dependence.
MERGERS = {
    "hommel": _scaled_mean(_simes_score, harmonic),
    "harmonic": _scaled_mean(_harmonic_score, _harmonic_penalty),
    "geometric": _scaled_mean(lambda log_p, _: -log_p.mean(axis=-1), lambda m: min(m, math.e)),
    "arithmetic": _scaled_mean(
        lambda log_p, _: math.log(log_p.shape[-1]) - logsumexp(log_p, axis=-1), lambda m: min(m, 2)
    ),
    "median": _scaled_mean(
        lambda log_p, _: -np.sort(log_p, axis=-1)[:, _middle(log_p.shape[-1]) - 1],
        lambda m: m / _middle(m),
    ),
}

# Symmetric in the p-values, and never weakened by a smaller one.
COMBINERS = {
    "bonferroni": bonferroni,
    "tippett": tippett,
    "simes": simes,
    "fisher": fisher,
    "pearson": pearson,
    "stouffer": stouffer,
    "cauchy": _raised(cauchy),
    "harmonic_mean": _raised(harmonic_mean),
}
