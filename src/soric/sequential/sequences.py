"""Confidence sequences: intervals that all hold together, over every time."""

from dataclasses import replace
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import (
    ALTERNATIVES,
    Alternative,
    check_alpha,
    check_choice,
    check_count,
    check_number,
)
from soric.core.docstrings import documented
from soric.core.inputs import as_floats, check_bounds
from soric.core.labels import row_labels
from soric.core.results import Intervals, result_type
from soric.core.statements import InputError, Note, option
from soric.sequential import bets, difference, entries, moments, one_mean
from soric.sequential.assumptions import (
    ALLOCATION,
    ARRIVAL,
    BOUNDED_ARMS,
    BOUNDED_DATA,
    FIXED_SIZES,
    KNOWN_SIGMA,
    THIRD_MOMENT,
    TWO_NORMAL,
)
from soric.sequential.contrasts import Mixture, contrast
from soric.sequential.moments import EMPTY, Moments
from soric.sequential.process import check_tuning, in_step

Method: TypeAlias = Literal[
    "betting", "empirical_bernstein", "hoeffding", "plugin_hoeffding", "normal_mixture", "t"
]
_BOUNDED = ("betting", "empirical_bernstein", "hoeffding", "plugin_hoeffding")
_NORMAL = ("normal_mixture", "t")
_FINEST_GRID = 10**6


@result_type
class ConfidenceSequence(Intervals):
    """One interval per time, which cover the truth all together.

    Attributes:
        n: The number of observations at each time, over both arms.

    Examples:
        >>> from soric import sequential
        >>> sequential.confidence_sequence([0, 1, 1], bounds=(0, 1)).n.tolist()
        [1, 2, 3]
    """

    n: Ints

    plots: ClassVar[tuple[str, ...]] = ("streams.band",)

    def claim(self) -> str:
        if not len(self.n):
            return "There are no observations yet."
        return (
            f"After {self.n[-1]:,} observations the interval is [{self.lower[-1]:.4g}, "
            f"{self.upper[-1]:.4g}], with {self.guarantee.headline}."
        )

    def columns(self) -> dict[str, Array]:
        return {"n": self.n, **super().columns()}

    def leading_rows(self, count: int) -> Ints:
        return np.arange(max(0, len(self.n) - count), len(self.n))


@documented(entries.CONFIDENCE_SEQUENCE)
def confidence_sequence(
    x: Data,
    y: Data = None,
    *,
    method: Method | None = None,
    bounds: Data = None,
    sigma: float | None = None,
    alternative: Alternative = "two-sided",
    n: int | None = None,
    intersect: bool | None = None,
    grid: int = 10_000,
    alpha: float = 0.05,
) -> ConfidenceSequence:
    """A confidence sequence for the mean of `x`, or for mean(x) - mean(y).

    It gives an interval after each observation, and all of them cover the truth together.

    Args:
        x: Observations in the order of their arrival.
        y: A second arm, of any length, taken as arriving side by side with the first. There is
            then one interval per observation of the shorter arm.
        method: For bounded data, "betting" (the default), "empirical_bernstein" (the default for
            two arms of unequal length), "plugin_hoeffding" or "hoeffding" (the union bound).
            "normal_mixture" takes `sigma`, or half the width of `bounds`, and is the default with
            `sigma`. "t" needs neither, and allows for skew as `TTest` does.
        bounds: The least and greatest possible observation; (0, 1) where a method needs bounds.
            Data outside them is an error.
        sigma: The known standard deviation, or sub-Gaussian scale, of one observation.
        alternative: "greater" gives only a lower limit, and "less" only an upper one.
        n: The sample size per arm, fixed in advance, near which intervals should be shortest.
        intersect: Whether each interval is cut down to the earlier ones. By default only
            "betting" is.
        grid: For "betting", the limits are rounded outward to this many steps of the range.
        alpha: The chance that any interval ever misses.

    Returns:
        The limits and the running estimate at each time.

    Examples:
        >>> from soric import sequential
        >>> found = sequential.confidence_sequence([1, 1, 0, 1] * 100, bounds=(0, 1))
        >>> bool(0.6 < found.lower[-1] < 0.75 < found.upper[-1] < 0.9)
        True
    """
    alpha = check_alpha(alpha)
    check_choice(alternative, "alternative", ALTERNATIVES)
    grid = check_count(grid, "grid", least=2, most=_FINEST_GRID)
    _, n = check_tuning(None, n)
    arms = [as_floats(x, "x")] if y is None else [as_floats(x, "x"), as_floats(y, "y")]
    steps, paired = min(map(len, arms)), len(arms[0]) == len(arms[-1])
    method = _choose(method, sigma, paired)
    if n is not None and method == "hoeffding":
        raise InputError(
            "n", "The union bound has no tuning; leave n out, or use 'plugin_hoeffding'."
        )
    intersect = method == "betting" if intersect is None else bool(intersect)
    if bounds is None and sigma is None and method != "t":
        bounds = (0, 1)
    least, most, unit = -np.inf, np.inf, []
    if bounds is not None:
        bounds = low, high = check_bounds(bounds)
        unit = [bets.rescaled(arm, bounds, name) for arm, name in zip(arms, "xy", strict=False)]
        least, most = (low, high) if y is None else (low - high, high - low)
    sizes = [in_step(len(arm), steps) for arm in arms]
    assumptions = [BOUNDED_DATA if y is None else BOUNDED_ARMS]
    if method in _NORMAL:
        if robust := method == "t" or sigma is not None:
            assumptions = [THIRD_MOMENT if method == "t" else KNOWN_SIGMA]
        if method != "t":
            sigma = (
                (high - low) / 2 if sigma is None else check_number(sigma, "sigma", positive=True)
            )
        mixture = Mixture.tuned(sigma, alternative, robust, (None, n), len(arms), alpha)
        lower, upper = _normal_limits(arms, sizes, mixture, alpha)
        if not paired:
            assumptions.append(FIXED_SIZES if method == "t" else TWO_NORMAL)
    else:
        tail = alpha / 2 if alternative == "two-sided" else alpha
        if y is not None and method == "empirical_bernstein":
            lower, upper = _difference_limits(unit, sizes, n, tail)
            if not paired:  # The lengths set the blocks, and so each observation's weight.
                assumptions.append(FIXED_SIZES)
        else:
            values = unit[0] if y is None else (1 + unit[0] - unit[1]) / 2
            lower, mirrored = (
                _lower_limits(side, method, tail, n, grid, intersect)
                for side in (values, 1 - values)
            )
            upper = 1 - mirrored
        lower, upper = (least * (1 - end) + most * end for end in (lower, upper))
    lower = np.full(steps, least, float) if alternative == "less" else lower.clip(least, most)
    upper = np.full(steps, most, float) if alternative == "greater" else upper.clip(least, most)
    if intersect:
        lower, upper = np.maximum.accumulate(lower), np.minimum.accumulate(upper)
    means = [arm.cumsum()[size - 1] / size for arm, size in zip(arms, sizes, strict=True)]
    if y is not None:
        assumptions.append(ALLOCATION)
    options: dict[str, Any] = {"method": method, "bounds": bounds, "sigma": sigma, "n": n}
    options |= {"alternative": alternative, "intersect": intersect}
    entry = entries.CONFIDENCE_SEQUENCE
    return ConfidenceSequence(
        procedure=entry,
        guarantee=replace(entry.guarantee(alpha), assumptions=()).assuming(
            *assumptions, ARRIVAL, kind="asymptotic" if method == "t" else "finite-sample"
        ),
        alpha=alpha,
        notes=_notes(lower, upper),
        options={name: value for name, value in options.items() if value is not None},
        labels=row_labels(x) if paired else None,
        lower=lower,
        upper=upper,
        estimate=means[0] if y is None else means[0] - means[1],
        n=np.sum(sizes, axis=0),
    )


def _choose(method: Method | None, sigma: float | None, paired: bool) -> Method:
    if method is None:
        bounded: Method = "betting" if paired else "empirical_bernstein"
        return bounded if sigma is None else "normal_mixture"
    check_choice(method, "method", (*_BOUNDED, *_NORMAL))
    if sigma is not None and method != "normal_mixture":
        raise InputError(
            "sigma", f"sigma belongs to {option('method', 'normal_mixture')}, not to {method!r}."
        )
    needs_bounds = method in _BOUNDED or (method == "normal_mixture" and sigma is None)
    if not paired and needs_bounds and method != "empirical_bernstein":
        raise InputError(
            "method",
            f"method={method!r} pairs the arms, which differ in length. Use 'empirical_bernstein'.",
        )
    return method


def _lower_limits(
    x: Floats, method: Method, tail: float, n: int | None, grid: int, intersect: bool
) -> Floats:
    if method == "betting":
        return one_mean.betting(x, tail, n, grid, intersect)
    if method == "hoeffding":
        return one_mean.hoeffding(x, tail)
    limits = one_mean.bernstein if method == "empirical_bernstein" else one_mean.plugin_hoeffding
    return limits(x, tail, n)


def _moments_at(values: Floats, sizes: Ints) -> Moments:
    return moments.accumulate(EMPTY, moments.singly(values)).at(sizes)


def _difference_limits(
    unit: list[Floats], sizes: list[Ints], n: int | None, tail: float
) -> tuple[Floats, Floats]:
    """Limits with -1 and 1 moved to 0 and 1."""
    x, y = (_moments_at(arm, np.append(0, size)) for arm, size in zip(unit, sizes, strict=True))
    prior = difference.tuned_prior(None, n, 0.25, tail)
    lower, upper = difference.limits(
        difference.running_sums(x, y, EMPTY), prior, 2 * tail, "two-sided"
    )
    return (1 + lower) / 2, (1 + upper) / 2


def _normal_limits(
    arms: list[Floats], sizes: list[Ints], mixture: Mixture, alpha: float
) -> tuple[Floats, Floats]:
    seen, cubes = [], []
    for arm, size in zip(arms, sizes, strict=True):
        running = moments.accumulate(EMPTY, moments.singly(arm))
        seen.append(running.at(size))
        cubes.append(moments.running_cubes(0, running, moments.singly(arm))[size])
    return mixture.limits(contrast(seen[0], seen[1] if len(seen) > 1 else None, cubes), alpha)


def _notes(lower: Floats, upper: Floats) -> tuple[Note, ...]:
    if not (empty := lower > upper).any():
        return ()
    sentence = (
        f"From time {empty.argmax() + 1:,} the interval is empty (lower is above upper): no one "
        "mean fits all the data. Has it drifted, or were the data sorted?"
    )
    return (Note("empty_interval", sentence),)
