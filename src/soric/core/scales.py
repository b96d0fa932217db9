"""The three scales of p-values. Work is done on p itself or on its natural logarithm."""

import math
from typing import Literal, TypeAlias

import numpy as np

from soric.core.arrays import Floats

Scale: TypeAlias = Literal["p", "log", "neglog10"]
SCALES = ("p", "log", "neglog10")
LN10 = math.log(10)


def to_log(values: Floats, scale: Scale) -> Floats:
    """Natural logarithms of p-values given on `scale`."""
    if scale == "p":
        with np.errstate(divide="ignore"):
            return np.log(values)
    with np.errstate(over="ignore"):
        return values if scale == "log" else values * -LN10


def from_log(logs: Floats, scale: Scale) -> Floats:
    """P-values on `scale` from their natural logarithms."""
    if scale == "p":
        return np.exp(logs)
    return logs if scale == "log" else 0.0 - logs / LN10  # 0.0 - x, since -x would give -0.0.


def level_on(scale: Scale, level: float) -> float:
    """A level such as alpha, written on `scale`."""
    if scale == "p":
        return level
    return float(np.log(level) if scale == "log" else -np.log10(level))


def reachable(level: float, tolerance: float, *, log: bool) -> float:
    """The largest p, or log p, that counts as meeting `level`."""
    return math.log(level) + tolerance if log else level * (1 + tolerance)


def rejection_limit(alpha: float, tolerance: float, *, log: bool) -> float:
    """The largest adjusted value that is rejected. Tolerance must not admit those capped at 1."""
    limit = reachable(alpha, tolerance, log=log)
    return limit if limit < (0.0 if log else 1.0) else level_on("log" if log else "p", alpha)


def divide(values: Floats, weights: Floats, *, log: bool) -> Floats:
    """P-values, or their logarithms, with p divided by its weight; infinite where that is 0."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratios: Floats = values - np.log(weights) if log else values / weights
    ratios[(weights == 0) & ~np.isnan(values)] = np.inf
    return ratios


def multiply(values: Floats, factor: Floats | float, *, log: bool) -> Floats:
    """P-values, or their logarithms, with p multiplied by a positive `factor`."""
    return values + np.log(factor) if log else values * factor


def log1mexp(logs: Floats) -> Floats:
    """log(1 - p) from log p, accurate at both ends."""
    with np.errstate(divide="ignore"):
        return np.where(logs > -math.log(2), np.log(-np.expm1(logs)), np.log1p(-np.exp(logs)))


def at_least_one(values: Floats, count: Floats | float, *, log: bool) -> Floats:
    """1 - (1 - p)^count, the chance that one of `count` independent tests reaches p."""
    if log:
        # Below the float range, 1 - (1 - p)^count is count * p to every digit.
        return np.where(values < -600, values + np.log(count), log1mexp(count * log1mexp(values)))
    with np.errstate(divide="ignore"):
        return 0.0 - np.expm1(count * np.log1p(-values))
