"""The empirical Bernstein mixture for a difference of two means in [0, 1], from block summaries.

In a block with sizes a and b, the first arm's observations get weight min(a, b) / a and the
second's -min(a, b) / b. Their weighted sum has mean min(a, b) times the difference, whatever the
baseline is that day. By Fan's inequality, exp(stake * centred sum - penalty * V) is at most a
supermartingale, where V sums the weighted squared distances from each arm's running mean. Howard
et al. (2021) show this for one unweighted sample; weights of at most 1 change nothing, if the sizes
do not depend on the block's own outcomes. The i-th such square exceeds its addition to the arm's
sum of squares by at most 1/i, in any order of arrival, so summaries bound V.
"""

import math
from typing import NamedTuple

import numpy as np

from soric.core.arrays import Floats
from soric.core.checks import Alternative
from soric.core.compiled import spans
from soric.core.steps import harmonic
from soric.sequential import bets
from soric.sequential.moments import Moments
from soric.sequential.process import BLOCK, SIDES


class Sums(NamedTuple):
    """The weight, the weighted difference and the variation, with looks on the last axis."""

    weight: Floats
    total: Floats
    variation: Floats


def running_sums(x: Moments, y: Moments, before: list[float]) -> Sums:
    """The sums after each block, from each arm's moments before the first and after every one."""
    sizes = [np.diff(arm.n) for arm in (x, y)]
    weight = np.minimum(*sizes)
    total = variation = np.zeros(weight.shape)
    for arm, size, sign in zip((x, y), sizes, (1, -1), strict=True):
        share = weight / np.maximum(size, 1)
        total = total + sign * share * np.diff(arm.n * arm.mean)
        # The first observation is at most 1/2 from the starting guess of 1/2.
        excess = harmonic(arm.n) - 0.75 * (arm.n > 0)
        variation = variation + share**2 * np.diff(arm.squares + excess)
    steps = np.broadcast_arrays(weight, total, variation)
    return Sums(*(start + step.cumsum(axis=-1) for start, step in zip(before, steps, strict=True)))


def tuned_prior(effect: float | None, n: int | None, variance: float, alpha: float) -> Floats:
    """Log weights of the stakes, for an effect or a size per arm, and one arm's variance."""
    if effect is not None:
        return bets.log_prior(effect / (2 * variance + effect**2))
    return bets.log_prior(None if n is None else math.sqrt(-math.log(alpha) / (n * variance)))


def log_evalues(sums: Sums, null: float, prior: Floats, alternative: Alternative) -> Floats:
    """Log e-values against a difference of `null`."""
    gain, variation = (sums.total - null * sums.weight).ravel(), sums.variation.ravel()
    logs = np.empty(gain.size)
    for block in spans(gain.size, BLOCK):
        up, down = (bets.log_capital(s * gain[block], variation[block], prior) for s in (1, -1))
        logs[block] = bets.sided(up, down, alternative)
    return logs.reshape(sums.weight.shape)


def ceilings(gain: Floats, variation: Floats, prior: Floats, alternative: Alternative) -> Floats:
    """For each `BLOCK` of looks, a bound on its log e-values."""
    starts = np.arange(0, len(gain), BLOCK)
    least = np.minimum.reduceat(variation, starts)
    most = (np.maximum.reduceat(sign * gain, starts) for sign in (1, -1))
    up, down = (bets.log_capital(each, least, prior) for each in most)
    return bets.sided(up, down, alternative)


def limits(
    sums: Sums, prior: Floats, alpha: float, alternative: Alternative
) -> tuple[Floats, Floats]:
    """Limits within [-1, 1] that ever err with chance `alpha`; one only, for a one-sided test."""
    side, variation = SIDES[alternative], sums.variation.ravel()
    tail = alpha if side else alpha / 2
    parts = (bets.boundary(variation[block], prior, tail) for block in spans(variation.size, BLOCK))
    reach = np.concatenate([[], *parts]).reshape(sums.weight.shape)
    with np.errstate(divide="ignore"):
        lower, upper = ((sums.total + sign * reach) / sums.weight for sign in (-1, 1))
    return np.where(side < 0, -1, lower.clip(-1, 1)), np.where(side > 0, 1, upper.clip(-1, 1))
