"""Running counts, means and sums of squares, without cancellation."""

from typing import Any, NamedTuple

import numpy as np

from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import check_count, check_length, check_number
from soric.core.statements import InputError
from soric.sequential import bets
from soric.sequential.process import LARGEST_COUNT, check_counts, observations


class Moments(NamedTuple):
    """Size, mean, and sum of squares about the mean, with one entry per look on the last axis."""

    n: Any
    mean: Any
    squares: Any

    def at(self, looks: Ints | slice) -> "Moments":
        """The moments at some of the looks."""
        return Moments(*(values[..., looks] for values in self))

    def last(self) -> list[float]:
        """The three numbers at the last look."""
        return [float(values[-1]) for values in self]


EMPTY = [0.0, 0.0, 0.0]


def singly(values: Floats) -> Moments:
    """Each observation as a batch of its own."""
    return Moments(np.broadcast_to(1.0, len(values)), values, np.broadcast_to(0.0, len(values)))


def summary(n: int | None, mean: float | None, sd: float | None, suffix: str = "") -> Moments:
    """One checked batch, from its size, mean and sample standard deviation (divisor n - 1)."""
    size = check_count(n, f"n{suffix}", least=0, most=LARGEST_COUNT)
    centre = check_number(mean, f"mean{suffix}") if size else 0.0
    spread = check_number(sd, f"sd{suffix}") if size > 1 else 0.0
    if spread < 0:
        raise InputError(f"sd{suffix}", f"sd{suffix} is {sd!r}; it cannot be negative.")
    return Moments(*np.array([[size], [centre], [spread * spread * max(size - 1, 0)]], dtype=float))


def _added_cubes(old: Moments, n: Any, mean: Any, squares: Any) -> Any:
    """What merging a batch adds to the sum of cubes about the mean, besides its own."""
    total = old.n + n
    step = (mean - old.mean) / (total + (total == 0))
    between = old.n * n * step * step * step * total * (old.n - n)
    return between + 3 * step * (old.n * squares - n * old.squares)


def running_cubes(before: float, running: Moments, batches: Moments, within: float = 0) -> Floats:
    """The sums of cubes that go with `running`, which `accumulate` made from `batches`."""
    with np.errstate(over="ignore", invalid="ignore"):
        added = within + _added_cubes(running.at(slice(-1)), *batches)
        return np.append(before, added).cumsum()


def with_one(before: list[float], cubes: float, value: float | None) -> tuple[Moments, float]:
    """The moments and the sum of cubes after one more value, if there is one (Welford)."""
    old = Moments(*before)
    if value is None:
        return old, cubes
    value, n = float(value), old.n + 1
    step = value - old.mean
    new = Moments(n, old.mean + step / n, old.squares + step * step * old.n / n)
    return new, cubes + _added_cubes(old, 1, value, 0)


def accumulate(before: list[float], batches: Moments) -> Moments:
    """The moments of everything so far: first `before`, then after each batch."""
    shape = (*np.shape(batches.mean)[:-1], 1)
    sizes, means, squares = (
        np.concatenate([np.full(shape, start), np.broadcast_to(rest, np.shape(batches.mean))], -1)
        for start, rest in zip(before, batches, strict=True)
    )
    origin = np.take_along_axis(means, (sizes > 0).argmax(axis=-1, keepdims=True), -1)
    n = sizes.cumsum(axis=-1)
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = np.where(sizes > 0, means - origin, 0)
        running = (sizes * offsets).cumsum(axis=-1) / np.maximum(n, 1)
        # Merging adds the squared distance between the two means, weighted by the two sizes.
        weights = sizes[..., 1:] * n[..., :-1] / np.maximum(n[..., 1:], 1)
        squares[..., 1:] += weights * (offsets[..., 1:] - running[..., :-1]) ** 2
        return Moments(n, origin + running, squares.cumsum(axis=-1))


def frequencies(counts: Data, name: str, length: int) -> Floats:
    """How often each of `length` values occurred."""
    times = observations(counts, name)
    check_length(times, name, length, "values")
    check_counts(times, name)
    return times


def counted(values: Floats, times: Floats) -> list[float]:
    """The size, mean and sum of squares of values that each occurred so many times."""
    mean = float(times @ values / max(times.sum(), 1))
    return [float(times.sum()), mean, float(times @ (values - mean) ** 2)]


def bounded_summary(
    bounds: tuple[float, float], n: Any, mean: Any, sd: Any, suffix: str = ""
) -> list[float]:
    """The size, mean and sum of squares of a batch, which data within `bounds` could have."""
    (size, centre, squares), (low, high) = summary(n, mean, sd, suffix).last(), bounds
    if size:
        bets.rescaled(np.array(centre), bounds, f"mean{suffix}")
        if squares > 1.1 * size * (centre - low) * (high - centre):  # Reports are rounded.
            rule = "no data within the bounds and with this mean has it."
            raise InputError(f"sd{suffix}", f"sd{suffix} is {sd!r}; {rule}")
    return [size, centre, squares]
