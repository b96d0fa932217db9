"""Slow, literal definitions in exact fractions. Each gives the set of rejected positions."""

from fractions import Fraction
from itertools import combinations


def step_up(p, critical):
    ordered = sorted(range(len(p)), key=p.__getitem__)
    passing = [k for k in range(1, len(p) + 1) if p[ordered[k - 1]] <= critical(k)]
    return set(ordered[: max(passing, default=0)])


def step_down(p, passes):
    rejected = set()
    for k, i in enumerate(sorted(range(len(p)), key=p.__getitem__), start=1):
        if not passes(p[i], k):
            break
        rejected.add(i)
    return rejected


def bonferroni(p, alpha):
    return {i for i, value in enumerate(p) if value * len(p) <= alpha}


def sidak(p, alpha):
    return {i for i, value in enumerate(p) if 1 - (1 - value) ** len(p) <= alpha}


def holm(p, alpha):
    return step_down(p, lambda value, k: value <= alpha / (len(p) - k + 1))


def holm_sidak(p, alpha):
    return step_down(p, lambda value, k: 1 - (1 - value) ** (len(p) - k + 1) <= alpha)


def hochberg(p, alpha):
    return step_up(p, lambda k: alpha / (len(p) - k + 1))


def hommel(p, alpha):
    kept = set()
    for size in range(1, len(p) + 1):
        for subset in combinations(range(len(p)), size):
            if not bh([p[i] for i in subset], alpha):  # Simes' test accepts.
                kept.update(subset)
    return set(range(len(p))) - kept


def k_fwer(p, alpha, k):
    return step_down(p, lambda value, i: value <= min(alpha, k * alpha / (len(p) + k - max(i, k))))


def bh(p, alpha):
    return step_up(p, lambda k: alpha * k / len(p))


def by(p, alpha):
    return bh(p, alpha / sum(Fraction(1, j) for j in range(1, len(p) + 1)))


def bky(p, alpha):
    level = alpha / (1 + alpha)
    first = bh(p, level)
    if len(first) in (0, len(p)):
        return first
    return bh(p, level * len(p) / (len(p) - len(first)))


def storey(p, alpha):
    lambda_ = min(alpha, Fraction(1, 2))
    nulls = (1 + sum(value > lambda_ for value in p)) / (1 - lambda_)
    return step_up(p, lambda k: min(lambda_, alpha * k / nulls))


def mirror(p, alpha):
    lambda_ = min(alpha, Fraction(1, 2))
    nulls = (1 + sum(value > lambda_ for value in p)) / (1 - lambda_)
    for t in sorted({min(value, 1 - value) for value in p} - {Fraction(1, 2)}, reverse=True):
        low = {i for i, value in enumerate(p) if value <= t}
        if 1 + sum(value >= 1 - t for value in p) <= alpha * len(low) and t <= min(
            lambda_, alpha * len(low) / nulls
        ):
            return low
    return set()
