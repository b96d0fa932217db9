"""Single experiments on data as users have them, tested after every observation or block."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from soric import sequential
from soric.audit.definition import Sample, scenario
from soric.audit.laws import noise
from soric.core.checks import check_count

_LONGEST = 10**7


def _size(n: int) -> int:
    return check_count(n, "n", most=_LONGEST)


def watch(process: Callable[..., Any], sample: Sample, alpha: float, rng: Generator) -> Any:
    """The verdict of an analyst who stops at the first crossing, even one later withdrawn."""
    watched = process(alpha=alpha, **sample.options).update(*sample.args)
    found = watched.result()
    if any(note.key == "withdrawn" for note in found.notes):
        return replace(found, log_pvalue=-watched.state["log_withdrawn"])
    return found


@scenario(apply=watch)
def peeking_ordinary(
    rng: Generator, *, law: str = "normal", n: int = 500, ratio: int = 0, spread: float = 1
) -> Sample:
    """Data of mean 0 from a `law`, times `spread`; with a `ratio`, beside a larger arm."""
    first = spread * noise(rng, law, _size(n))
    return Sample((first, noise(rng, law, _size(n * ratio))) if ratio else (first,), False)


@scenario(apply=watch)
def peeking_capped(rng: Generator, *, n: int = 500) -> Sample:
    """Two arms of equal mean: one rarely spends much, and the other always spends a little."""
    return Sample((rng.random(_size(n)) < 0.02, rng.uniform(0, 0.04, n)), False)


def _follow(process: Callable[..., Any], sample: Sample, alpha: float, rng: Generator) -> Any:
    running = process(alpha=alpha)
    running.follow_counts(*sample.args, cumulative=False)
    return running.result()


@scenario(apply=_follow)
def peeking_days(rng: Generator, *, days: int = 100, growth: float = 1.1) -> Sample:
    """An A/A test of a 10% rate, whose daily traffic starts at 200 per arm and keeps growing."""
    users = np.minimum(200 * growth ** np.arange(_size(days)), 1e9).astype(np.int64)
    return Sample((rng.binomial(users, 0.1), users, rng.binomial(users, 0.1), users), False)


@scenario(apply=watch)
def peeking_events(
    rng: Generator,
    *,
    n: int = 200,
    arms: int = 1,
    rate: float = 1,
    lift: float = 0,
    share: float = 1,
    clustering: float = 0,
    uneven: float = 0,
    bursts: float = 0,
) -> Sample:
    """Counts of events, whose rates vary by block with the relative variance `clustering`.

    With two arms the baseline drifts, and the first arm's share of the exposure rises with it.
    One arm's exposures have the spread `uneven` in their logarithms. A share `bursts` of the blocks
    has five times the rate of the others.
    """
    real = bool(lift) and rng.random() < share
    swing = 1 + 0.8 * np.sin(np.arange(_size(n)) / 10) * (check_count(arms, "arms", most=2) - 1)
    rates = rate * swing * np.ones((2, 1))
    if clustering:
        rates = rates * rng.gamma(1 / clustering, clustering, rates.shape)
    if bursts:
        rates = rates * np.where(rng.random(rates.shape) < bursts, 5, 1) / (1 + 4 * bursts)
    if uneven and arms == 1:
        swing = rng.lognormal(0, uneven, len(swing))
    first = rng.poisson(rates[0] * swing * (1 + lift * real))
    if arms == 1:
        return Sample((first, swing), real, {"null": rate})
    return Sample((first, swing, rng.poisson(rates[1]), 1), real)


@scenario(apply=watch)
def likelihood_ratios(
    rng: Generator, *, n: int = 300, shift: float = 0.3, share: float = 0
) -> Sample:
    """Normal likelihood ratios for a mean of `shift`, which a `share` of the runs has."""
    real = rng.random() < share
    return Sample((np.exp(shift * rng.normal(shift * real, 1, _size(n)) - shift**2 / 2),), real)


def _stop_at_a_discovery(
    monitor: Callable[..., Any], sample: Sample, alpha: float, rng: Generator
) -> Any:
    logs = sample.args[0]
    crossed = logs.cumsum(axis=1).max(axis=0) >= math.log(len(logs) / alpha)
    end = crossed.argmax() + 1 if crossed.any() else None
    return monitor([sequential.Product(scale="log").update(row[:end]) for row in logs], alpha=alpha)


@scenario(apply=_stop_at_a_discovery)
def stopped_products(rng: Generator, *, m: int = 2, n: int = 200, shift: float = 0.3) -> Sample:
    """Likelihood-ratio processes under their nulls, all stopped once any one is a discovery."""
    _size(m * n)
    return Sample((shift * rng.standard_normal((m, n)) - shift**2 / 2,), np.zeros(m, bool))
