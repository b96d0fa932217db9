"""Evidence that arrives over time, watched by an analyst who stops at the first discovery."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from soric import sequential
from soric.audit import laws
from soric.audit.definition import Sample, scenario
from soric.audit.scenes.peeking import watch
from soric.audit.scenes.pvalues import real_effects, z_scores
from soric.core.arrays import Floats
from soric.core.checks import check_count
from soric.evalues import ebh

_LONGEST = 10**7

Maker = Callable[..., Any]


def _size(n: int, name: str = "n") -> int:
    return check_count(n, name, most=_LONGEST)


def _test_stream(rule: Maker, sample: Sample, alpha: float, rng: Generator) -> Any:
    values, stop = sample.args
    found = rule(alpha=alpha).test_many(values)
    if stop and found.n_rejected:
        kept = np.arange(len(values)) <= found.rejected.argmax()
        return rule(alpha=alpha).test_many(np.where(kept, values, np.nan))
    return found


@scenario(apply=_test_stream)
def stream(
    rng: Generator,
    *,
    m: int = 200,
    signals: float = 0.2,
    shift: float = 3,
    null_shift: float = 0,
    rho: float = 0,
    evalues: bool = False,
    stop: bool = False,
    ordered: bool = False,
) -> Sample:
    """A stream of equicorrelated one-sided tests, which ends at the first discovery if `stop`."""
    drawn = z_scores.draw(rng, m=m, signals=signals, shift=shift, rho=rho)
    z = drawn.args[0] + null_shift * ~drawn.truth
    order = np.argsort(-z) if ordered else np.arange(m)
    values = np.exp(shift * z - shift**2 / 2) if evalues else ndtr(-z)
    return Sample((values[order], stop), drawn.truth[order])


def _test_overlapping(rule: Maker, sample: Sample, alpha: float, rng: Generator) -> Any:
    values, ends = sample.args
    running, m = rule(alpha=alpha), len(values)
    for event in np.argsort(np.append(np.arange(m), ends), kind="stable").tolist():
        if event < m:
            running.start(event)
        else:
            running.finish(event - m, float(values[event - m]))
    return running.result()


@scenario(apply=_test_overlapping)
def overlapping_stream(
    rng: Generator,
    *,
    m: int = 100,
    signals: float = 0.2,
    shift: float = 3,
    rho: float = 0.5,
    duration: float = 10,
    evalues: bool = False,
) -> Sample:
    """Correlated tests that start one by one and each last for about `duration` starts."""
    drawn = stream.draw(rng, m=m, signals=signals, shift=shift, rho=rho, evalues=evalues)
    return Sample((drawn.args[0], np.arange(m) + rng.exponential(duration, m)), drawn.truth)


@scenario(apply=watch)
def peeking_normal(
    rng: Generator,
    *,
    n: int = 500,
    samples: int = 1,
    shift: float = 0,
    share: float = 1,
    sd: float = 1,
) -> Sample:
    """Normal data, tested after every observation; a `share` of the runs has the mean `shift`."""
    real = bool(shift) and rng.random() < share
    noise = rng.standard_normal((check_count(samples, "samples", most=2), _size(n)))
    noise[0] += shift * real
    return Sample(tuple(sd * noise), real)


@scenario(apply=watch)
def peeking_bounded(
    rng: Generator, *, n: int = 300, null: float = 0.5, shift: float = 0, share: float = 1
) -> Sample:
    """Coin flips, tested against the chance `null` after every one."""
    real = bool(shift) and rng.random() < share
    return Sample((rng.random(_size(n)) < null + shift * real,), real, {"null": null})


@scenario(apply=watch)
def peeking_rates(
    rng: Generator,
    *,
    n: int = 500,
    ratio: int = 1,
    baseline: float = 0.2,
    drift: float = 0,
    shift: float = 0,
    share: float = 1,
) -> Sample:
    """Two arms in the `ratio` 1 to k, tested after every block, with a baseline that may drift."""
    real = bool(shift) and rng.random() < share
    rates = baseline * (1 + drift * np.sin(np.arange(_size(n)) / 40))
    second = rng.random(_size(n * ratio)) < np.repeat(rates, ratio)
    return Sample((rng.random(n) < rates + shift * real, second), real)


@scenario()
def bounded_sequence(
    rng: Generator,
    *,
    n: int = 500,
    mean: float = 0.4,
    concentration: float = 0,
    lift: float = 0,
    ratio: int = 1,
) -> Sample:
    """Beta data (coin flips at `concentration` 0); with a `lift`, two arms that differ by it."""

    def arm(centre: float, size: int) -> Floats:
        if concentration:
            return rng.beta(concentration * centre, concentration * (1 - centre), _size(size))
        return (rng.random(_size(size)) < centre).astype(float)

    if lift:
        return Sample((arm(mean + lift, n), arm(mean, n * ratio)), lift)
    return Sample((arm(mean, n),), mean)


def _watch_interval(process: Maker, sample: Sample, alpha: float, rng: Generator) -> Any:
    running, values = process(alpha=alpha), sample.args[0]
    for batch in np.array_split(values, min(len(values), 20)):
        lower, upper = running.update(batch).interval
        if not lower <= sample.truth <= upper:
            break
    return running.result()


def _score_interval(result: Any, mean: float) -> tuple[float, float]:
    lower, upper = result.interval
    return float(not lower <= mean <= upper), float(not lower <= 0.5 <= upper)


@scenario(apply=_watch_interval, score=_score_interval, power_name="1/2 ruled out")
def peeking_interval(
    rng: Generator, *, n: int = 1000, mean: float = 0.4, concentration: float = 0
) -> Sample:
    """Beta data or coin flips, whose interval is read 20 times or until it misses the mean."""
    sample: Sample = bounded_sequence.draw(rng, n=n, mean=mean, concentration=concentration)
    return sample


@scenario()
def normal_sequence(
    rng: Generator, *, n: int = 500, samples: int = 1, mean: float = 0.7, law: str = "normal"
) -> Sample:
    """Data of unit variance, in one arm or two, whose mean or difference is `mean`."""
    arms = laws.noise(rng, law, (check_count(samples, "samples", most=2), _size(n)))
    arms[0] += mean
    return Sample(tuple(arms), mean)


def _daily_shape(m: int, days: int) -> tuple[int, int]:
    return _size(days * m, "days times m") // m, m


def _look_daily(monitor: Maker, sample: Sample, alpha: float, rng: Generator) -> Any:
    treated, control, users = sample.args
    processes = [sequential.TwoProportions(alpha=alpha) for _ in sample.truth]
    for day in zip(treated.tolist(), control.tolist(), strict=True):
        for process, first, second in zip(processes, *day, strict=True):
            process.update_counts(first, users, second, users)
        found = monitor(processes, alpha=alpha)
        if found.n_rejected:
            break
    return found


@scenario(apply=_look_daily)
def daily_experiments(
    rng: Generator,
    *,
    m: int = 20,
    days: int = 30,
    users: int = 1000,
    signals: float = 0,
    lift: float = 0.05,
) -> Sample:
    """A/B tests with a 10% baseline, looked at daily and all stopped at the first discovery."""
    real, shape = real_effects(rng, m, signals), _daily_shape(m, days)
    treated, control = (rng.binomial(users, rate, shape) for rate in (0.1 + lift * real, 0.1))
    return Sample((treated, control, users), real)


def _stop_table(monitor: Maker, sample: Sample, alpha: float, rng: Generator) -> Any:
    found = monitor(*sample.args, cumulative=False, alpha=alpha)
    paths = np.array([past.log_e for past in found.histories])
    crossed = ebh(paths, scale="log", axis=0, alpha=alpha).rejected.any(axis=0)
    if not crossed.any():
        return found
    kept = len(sample.args[0]) - len(paths) * (crossed.size - 1 - crossed.argmax())
    return monitor(*(column[:kept] for column in sample.args), cumulative=False, alpha=alpha)


@scenario(apply=_stop_table)
def daily_counts(
    rng: Generator,
    *,
    m: int = 20,
    days: int = 30,
    users: int = 1000,
    signals: float = 0,
    lift: float = 0.05,
    drift: float = 0,
) -> Sample:
    """A table of A/B tests' daily counts, cut off at the first day with a discovery.

    With `drift`, the 10% baseline swings by that share of itself, the treatment's part of the
    traffic swings with it, and on the first day the treatment has not begun.
    """
    real, shape = real_effects(rng, m, signals), _daily_shape(m, days)
    swing = np.broadcast_to(drift * np.cos(np.arange(days))[:, None], shape)
    n_x, n_y = (np.round(users * (1 + sign * swing)).astype(np.int64) for sign in (1, -1))
    n_x[0] *= not drift
    rates = 0.1 * (1 + swing)
    columns = rng.binomial(n_x, rates + lift * real), n_x, rng.binomial(n_y, rates), n_y
    return Sample((np.tile(np.arange(m), days), *(each.ravel() for each in columns)), real)
