"""Statistics of the empirical distribution of p-values, as `Method`s on bare arrays."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln, logsumexp, xlogy

from soric.core import limit_laws
from soric.core.arrays import Floats, Ints
from soric.core.combiners import Method, Weights
from soric.core.compiled import spans
from soric.core.scales import log1mexp
from soric.global_tests import crossing, far_tails

MOST_EXACT_RANKS = 20_000
FEWEST_FOR_LIMIT_LAW = 8
# Below this, a simulation could only return its own floor, and an upper bound says more.
BOUND_BELOW = 1e-4
_LEADING_RANKS = 2000
_LEAST_SCORE = 0.25  # Over m^2. No two-sided statistic is smaller, and the laws fail at 0.
_CELLS = 1 << 18

Tail = Callable[[Floats, int], Floats]
Doubling = Callable[[Floats], Floats]


def _ks_score(log_p: Floats, weights: Weights) -> Floats:
    """-log(1 - D), which still grows where D rounds to 1."""
    m = log_p.shape[-1]
    ascending = np.sort(log_p, axis=-1)
    rest = np.min(np.exp(ascending[:, :-1]) + np.arange(m - 1, 0, -1) / m, axis=-1, initial=1)
    return 0.0 - np.minimum(np.log(rest), ascending[:, -1])  # type: ignore[no-any-return]


def _ks_tail(score: Floats, m: int) -> Floats:
    """The finite sum of Birnbaum and Tingey (1951), whose terms are all positive."""
    j = np.arange(1.0, m)
    ways = gammaln(m + 1) - gammaln(j + 1) - gammaln(m - j + 1)
    logs = -m * score
    for rows in spans(len(score) if m > 1 else 0, max(1, _CELLS // m)):
        d = -np.expm1(-score[rows, None])
        room = np.maximum(np.exp(-score[rows, None]) - j / m, 0)
        terms = ways + np.log(d) + (m - j) * np.log(room) + (j - 1) * np.log(d + j / m)
        logs[rows] = np.logaddexp(logs[rows], logsumexp(terms, axis=1))
    return logs


ks = Method(_ks_score, _ks_tail, lambda score: -np.expm1(-score))


def _two_sided_ks_tail(score: Floats, m: int) -> Floats:
    """Far out the two sides all but exclude each other, and their sum keeps its logarithm."""
    from scipy.stats import kstwo

    logs = _ks_tail(score, m) + math.log(2)
    near = logs > math.log(1e-3)
    logs[near] = np.log(kstwo.sf(-np.expm1(-score[near]), m))
    return logs


two_sided_ks = Method(
    lambda log_p, _: np.maximum(_ks_score(log_p, None), _ks_score(log1mexp(log_p), None)),
    _two_sided_ks_tail,
    ks.statistic,
)


def _cramer_von_mises_score(log_p: Floats, weights: Weights) -> Floats:
    """-log(1 - 3 W / m), which still grows where W rounds to its largest value, m / 3."""
    m = log_p.shape[-1]
    ascending, centres = np.sort(log_p, axis=-1), (np.arange(m) + 0.5) / m
    gaps = np.exp(ascending) - centres
    share: Floats = 3 / m * (1 / (12 * m) + np.vecdot(gaps, gaps))
    score = -np.log1p(-share)
    if (extreme := share > 0.999).any():
        logs = ascending[extreme]
        logs = np.where(logs[:, -1:] + logs[:, :1] > -0.7, log1mexp(logs)[:, ::-1], logs)
        room = logsumexp(logs, b=2 * centres - np.exp(logs), axis=-1)
        score[extreme] = math.log(m / 3) - room
    return score


def _anderson_darling_score(log_p: Floats, weights: Weights) -> Floats:
    m = log_p.shape[-1]
    ascending = np.sort(log_p, axis=-1)
    terms = (2 * np.arange(m) + 1) * (ascending + log1mexp(ascending)[:, ::-1])
    return -m - terms.mean(axis=-1)  # type: ignore[no-any-return]


def _stretches_above(log_p: Floats) -> tuple[Floats, Floats, Floats]:
    """Each step's height, and the log ends of its stretch above the diagonal."""
    heights = np.arange(1.0, log_p.shape[-1] + 1) / log_p.shape[-1]
    ascending = np.sort(log_p, axis=-1)
    following = np.concatenate([ascending[:, 1:], np.zeros((len(log_p), 1))], axis=1)
    return heights, np.minimum(ascending, np.log(heights)), np.minimum(following, np.log(heights))


def _cramer_von_mises_above(log_p: Floats, weights: Weights) -> Floats:
    q, start, stop = _stretches_above(log_p)
    areas: Floats = (q - np.exp(start)) ** 3 - (q - np.exp(stop)) ** 3
    share = areas.sum(axis=-1)
    score: Floats = -np.log1p(-share)
    if (extreme := share > 0.999).any():  # There next to nothing lies below the diagonal.
        score[extreme] = _cramer_von_mises_score(log_p[extreme], None)
    return score


def _anderson_darling_above(log_p: Floats, weights: Weights) -> Floats:
    q, start, stop = _stretches_above(log_p)

    def primitive(log_t: Floats) -> Floats:
        t = np.exp(log_t)
        return q * q * log_t - xlogy((1 - q) ** 2, 1 - t) - t  # type: ignore[no-any-return]

    areas = np.where(start < stop, primitive(stop) - primitive(start), 0.0)
    return len(q) * areas.sum(axis=-1)  # type: ignore[no-any-return]


def _joined(score: Floats, m: int, switch: float, body: Tail, far: Tail) -> Floats:
    """The law `body` up to the score `switch`, and `far` beyond it, with no step upwards.

    Small families are simulated, except where a simulation could only return its own floor.
    """
    beyond, small = score > switch, m < FEWEST_FOR_LIMIT_LAW
    logs = np.full(len(score), np.nan) if small else body(np.minimum(score, switch), m)
    if beyond.any():
        logs[beyond] = np.fmin(logs[beyond], far(score[beyond], m))
    return np.where(logs < math.log(1e-4), logs, np.nan) if small else logs


def _cramer_von_mises_tail(score: Floats, m: int) -> Floats:
    def body(score: Floats, m: int) -> Floats:
        return limit_laws.log_cramer_von_mises_sf(-m / 3 * np.expm1(-score), m)

    switch = -math.log1p(-min(3 / m * min(1.05 + m / 100, 1.55), 0.9))
    return _joined(score, m, switch, body, far_tails.log_cramer_von_mises_sf)


def _anderson_darling_tail(score: Floats, m: int) -> Floats:
    body, far = limit_laws.log_anderson_darling_sf, far_tails.log_anderson_darling_sf
    return _joined(score, m, min(5 + m / 20, 7.5), body, far)


cramer_von_mises = Method(
    _cramer_von_mises_score,
    _cramer_von_mises_tail,
    statistic_given_size=lambda score, m: -m / 3 * np.expm1(-score),
)
anderson_darling = Method(_anderson_darling_score, _anderson_darling_tail)


def _one_side(both: Method, score: Callable[[Floats, Weights], Floats], twice: Doubling) -> Method:
    """The part of a statistic above the diagonal, with a bound on its tail.

    The part below has the same law. If either reaches x the whole does, and if both do the whole
    reaches 2 x, whose score `twice` gives. So the chance is at most the mean of those two tails.
    """

    def tail(found: Floats, m: int) -> Floats:
        logs = both.tail(np.maximum(np.append(found, twice(found)), _LEAST_SCORE / m**2), m)
        return np.logaddexp(*np.split(logs, 2)) - math.log(2)

    return replace(both, score=score, tail=tail)


cramer_von_mises_above = _one_side(
    cramer_von_mises,
    _cramer_von_mises_above,
    lambda score: -np.log(np.maximum(2 * np.exp(-score) - 1, 0)),
)
anderson_darling_above = _one_side(anderson_darling, _anderson_darling_above, lambda x: 2 * x)


def _log_criticism(log_p: Floats, ranks: Ints, m: int) -> Floats:
    p = np.exp(log_p)
    excess = ranks / m - p
    logs = np.log(np.abs(excess)) + (math.log(m) - log_p - np.log1p(-p)) / 2
    return np.where(excess > 0, logs, -np.inf).max(axis=-1)  # type: ignore[no-any-return]


def _criticism_boundary(score: Floats, q: Floats, m: int) -> Floats:
    """The smaller root of (q - p)^2 = s p (1 - p), where s is the squared statistic over m."""
    log_s = 2 * score - math.log(m)
    root = (log_s + np.logaddexp(log_s, np.log(4 * q * (1 - q)))) / 2
    logs: Floats = np.log(2 * q * q) - np.logaddexp(np.logaddexp(np.log(2 * q), log_s), root)
    return logs


def _divergence(log_p: Floats, q: Floats) -> Floats:
    """KL(q, p) between Bernoulli laws where p < q, else 0."""
    below = np.minimum(log_p, np.log(q) - 1e-15)
    entropy = xlogy(q, q) + xlogy(1 - q, 1 - q)
    kl = entropy - q * below - (1 - q) * np.log1p(-np.exp(below))
    return np.where(log_p < np.log(q), np.maximum(kl, 0), 0.0)


def _berk_jones(log_p: Floats, ranks: Ints, m: int) -> Floats:
    return m * _divergence(log_p, ranks / m).max(axis=-1)  # type: ignore[no-any-return]


def _log_average_ratio(log_p: Floats, ranks: Ints, m: int) -> Floats:
    log_weights = -np.log(ranks * np.sum(1 / ranks))
    terms = m * _divergence(log_p, ranks / m) + log_weights
    largest: Floats = terms.max(axis=-1)
    total = np.exp(terms - largest[:, None]).sum(axis=-1)
    return np.where(largest < np.inf, largest + np.log(total), np.inf)


def _berk_jones_boundary(score: Floats, q: Floats, m: int) -> Floats:
    """Newton's method on log p. The divergence is convex there, so it climbs from the left."""
    target = score / m
    log_p: Floats = np.maximum(
        np.log(q) - (target - xlogy(1 - q, 1 - q)) / q,
        np.log(np.maximum(q - np.sqrt(2 * q * target), 0)),
    )
    for _ in range(50):
        p = np.exp(log_p)
        step = np.fmax((_divergence(log_p, q) - target) * (1 - p) / (q - p), 0)
        log_p = np.minimum(log_p + step, np.log(q))
        if (step <= 1e-11 * (1 - log_p)).all():
            break
    return log_p


@dataclass(frozen=True)
class Scan:
    """A statistic that looks for an excess of small p-values over a range of ranks.

    Attributes:
        measure: The score, from the sorted log p-values at those ranks, the ranks and m.
        boundary: The log p-values that give each score, by rank over m.
        floor: The score of a family with no excess at any rank.
        exact: Whether the score reaches a value just when the boundary is crossed. If not,
            reaching it implies a crossing.
        statistic: The customary statistic, from the score.
    """

    measure: Callable[[Floats, Ints, int], Floats]
    boundary: Callable[[Floats, Floats, int], Floats]
    floor: float
    exact: bool
    statistic: Callable[[Floats], Floats]

    def over(self, min_rank: int, max_rank: int | None) -> Method:
        """The test on these ranks. A family too small for them is scanned at its last rank."""

        def ranks_of(m: int) -> Ints:
            last = min(m, max(m // 2, min_rank) if max_rank is None else max_rank)
            return np.arange(min(min_rank, last), last + 1)

        def score_of_smallest(ascending: Floats, m: int) -> Floats:
            ranks = ranks_of(m)
            return self.measure(ascending[:, ranks[0] - 1 : ranks[-1]], ranks, m)

        return Method(
            lambda log_p, _: score_of_smallest(np.sort(log_p, axis=-1), log_p.shape[-1]),
            lambda score, m: self._tail(score, ranks_of(m), m),
            self.statistic,
            ranks_read=lambda m: int(ranks_of(m)[-1]),
            score_of_smallest=score_of_smallest,
        )

    def _tail(self, score: Floats, ranks: Ints, m: int) -> Floats:
        logs = np.where(score == np.inf, -np.inf, 0.0)
        inside = np.flatnonzero((score > self.floor) & (score < np.inf))
        for part in spans(len(inside), max(1, _CELLS // len(ranks))):
            rows = inside[part]
            if self.exact and len(ranks) <= MOST_EXACT_RANKS:
                logs[rows] = self._crossing(score[rows], ranks, m)
            else:
                logs[rows] = self._upper_bound(score[rows], ranks, m)
        return logs

    def _crossing(self, score: Floats, ranks: Ints, m: int) -> Floats:
        return crossing.log_crossing(self.boundary(score[:, None], ranks / m, m), ranks, m)

    def _union(self, score: Floats, ranks: Ints, m: int) -> Floats:
        """A union bound over stretches of ranks, each a fiftieth of a standard deviation long.

        A crossing in a stretch puts its first value below the boundary at its last rank.
        """
        roots = np.arange(math.sqrt(ranks[0]), math.sqrt(ranks[-1]), 0.01)
        lasts = np.append(np.maximum(roots**2, ranks[0]).astype(np.intp), ranks[-1])
        lasts = lasts[np.diff(lasts, prepend=0) > 0]
        bound = self.boundary(score[:, None], lasts / m, m)
        return crossing.log_union_bound(bound, np.append(ranks[0], lasts[:-1] + 1), m)

    def _upper_bound(self, score: Floats, ranks: Ints, m: int) -> Floats:
        """A bound on the p-value, where it is tiny or within 1% of the truth; else NaN."""
        above = self._union(score, ranks, m)
        logs = np.where(above < math.log(BOUND_BELOW), above, np.nan)
        if self.exact and len(ranks) > _LEADING_RANKS:
            rest = self._union(score, ranks[_LEADING_RANKS:], m)
            # Elsewhere the exact part is not worth its time.
            rows = np.flatnonzero(rest < above + math.log(0.01))
            rest = rest[rows]
            leading = self._crossing(score[rows], ranks[:_LEADING_RANKS], m)
            close = rest < leading + math.log(0.01)
            logs[rows[close]] = np.logaddexp(leading, rest)[close]
        return logs


HIGHER_CRITICISM = Scan(_log_criticism, _criticism_boundary, -np.inf, True, np.exp)
BERK_JONES = Scan(_berk_jones, _berk_jones_boundary, 0.0, True, np.positive)
AVERAGE_LIKELIHOOD_RATIO = Scan(_log_average_ratio, _berk_jones_boundary, 0.0, False, np.exp)
