"""Gaffke's (2005) limit for a mean, which allows for items too rare to have been drawn.

The limit is a quantile of a Dirichlet-weighted mean of the items and one more at the end of the
scale. For pass and fail it is Clopper and Pearson's, and for paired 0/1 scores its test is
McNemar's. The saddlepoint approximation tilts the weights to 1 / (1 + tilt * height), where
height is measured from that end.

Like Clopper and Pearson's, the limit pays for counting whole items. Noise in the other items
blurs that count, and `_slack` takes back what is then paid for nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from soric.core.arrays import Floats, Ints
from soric.core.compiled import spans

_STEEPEST = 300.0  # The log of the largest tilt, at which the limit has met the scale's end.
_MOST_STEPS = 60
_FARTHEST_Z = 20.0
_GRID = np.linspace(0, 1, 33)
_BLOCK = 4096  # Rows solved together: they stay in the cache, and do not wait for all the others.
# On an open scale, each unit of skewness beyond the usual moves an unseen item out by this many
# standard deviations. Set by simulation, for log-normal scores with a log sd up to 1.5.
_TAIL_REACH, _USUAL_SKEW = 6, 0.5
_WIDEST_LOGS = 5.0  # A log sd at which nothing can be certified anyway.
_SKEW_SHOWN = 25  # Fewer items understate a long tail's skewness, about in proportion.


def three_points(residuals: Floats, count: Ints) -> tuple[Floats, Floats]:
    """For each row of centred values, three points and counts with the same first five moments.

    This is Gaussian quadrature. It is exact for values of three kinds, as differences of 0/1
    scores are. Zeros beyond a row's `count` are padding.
    """
    sd = np.sqrt(np.einsum("ij,ij->i", residuals, residuals) / count)
    first = residuals / np.where(sd > 0, sd, 1)[:, None]
    second = first * first
    third = second * first
    skew = third.sum(axis=1) / count
    fourth, fifth = (np.einsum("ij,ij->i", second, each) / count for each in (second, third))
    rest = fourth - skew**2 - 1
    rest[rest < 1e-9 * fourth] = 0
    jacobi = np.zeros((len(sd), 3, 3))
    jacobi[:, 1, 0], jacobi[:, 1, 1], jacobi[:, 2, 1] = 1, skew, np.sqrt(rest)
    jacobi[:, 2, 2] = (fifth - 2 * skew * fourth + skew**3) / np.where(rest > 0, rest, np.inf)
    points, vectors = np.linalg.eigh(jacobi)
    return points * sd[:, None], vectors[:, 0] ** 2 * count[:, None]


def tail_rooms(points: Floats, counts: Floats) -> Floats:
    """How much farther below and above the mean a skewed tail may reach than the scores seen."""
    second, third = (np.average(points**k, axis=1, weights=counts)[:, None] for k in (2, 3))
    shown = np.minimum(counts.sum(axis=1, keepdims=True) / _SKEW_SHOWN, 1)
    lean = third / np.where(second > 0, second, 1) * [-1, 1] / shown - _USUAL_SKEW * np.sqrt(second)
    rooms: Floats = _TAIL_REACH * np.maximum(lean, 0)
    return rooms


def unshared_tails(sizes: Floats, first: Ints, second: Ints, usual: float = 0.0) -> Floats:
    """For each pair of columns, how much farther either's tail reaches than with the other's shape.

    A sample that lacks its large values looks short-tailed, but its logarithms still show their
    spread. Only their upper half is fitted, as values near 0 say nothing of the tail. The reach is
    the mean of the largest 1 in n + 1 of that log-normal law. A log sd up to `usual` is no tail.
    """
    logs = np.sort(np.log(sizes, out=np.full(sizes.shape, np.nan), where=sizes > 0), axis=0)
    n = np.maximum(np.count_nonzero(sizes > 0, axis=0), 1)
    median = np.take_along_axis(logs, np.array([n - 1, n]) // 2, axis=0).mean(axis=0)
    sd = np.sqrt(2 * np.square(np.fmax(logs - median, 0)).sum(axis=0) / n).clip(max=_WIDEST_LOGS)
    pairs, z = np.column_stack([first, second]), ndtri(1 / (n + 1))
    # A standard error is only chance.
    shapes = sd[pairs], np.maximum(sd * (1 + n**-0.5), usual)[pairs[:, ::-1]]
    own, other = (np.exp(s**2 / 2) * ndtr(s + z[pairs]) for s in shapes)
    farther: Floats = np.fmax((own - other) * (np.exp(median) * (n + 1))[pairs], 0)
    return farther


def _slack(heights: Floats, counts: Floats) -> Floats:
    """How much nearer than Gaffke's the limit may lie, as a share of the room.

    Let one unseen item move the mean by r standard errors. A sample with none arises under the
    null with chance at most max over e of (1 - e)^n P(Z > z - e n r). At any usual level, that
    meets the level about sqrt(log(1 + r + r^2)) standard errors inside Gaffke's limit. The slack
    fades where items near the end were seen, since such samples need the rest of the level.
    """
    n, moves = counts.sum(axis=0), (heights - 1) ** 2
    weights = counts * heights**2  # Items at the end are no part of the noise.
    total = np.maximum(weights.sum(axis=0), 1e-300)
    centre = (weights * heights).sum(axis=0) / total
    noise = np.sqrt(np.maximum((weights * (heights - centre) ** 2).sum(axis=0), 1e-200))
    far = (counts * moves**2).sum(axis=0) / np.maximum((counts * moves).sum(axis=0), 1e-300)
    inside = np.sqrt(np.log1p(1 / noise + 1 / noise**2))
    inside *= 1 - 1 / np.sqrt(2 * n)  # Less a standard error of the noise, which is estimated.
    slack: Floats = inside * noise / n * np.maximum(1 - far, 0) ** 2
    return slack


@dataclass(frozen=True, eq=False)
class Side:
    """One side of several means, which run along the last axis. Mirror them for the upper side.

    Attributes:
        heights: Along the first axis, the values as multiples of the mean's distance from the
            end. The middle axis is left free for levels.
        shares: The share of the items that has each.
        size: The number of items, with the unseen one.
        room: That distance.
        slack: By what share of it the limit lies inside Gaffke's.
    """

    heights: Floats
    shares: Floats
    size: Floats
    room: Floats
    slack: Floats

    @classmethod
    def below(
        cls, residuals: Floats, counts: ArrayLike, room: ArrayLike, blurred: ArrayLike = False
    ) -> "Side":
        """The side below the mean of each row, where an unseen item may lie `room` from it.

        Rows that are not `blurred` get Gaffke's own limit.
        """
        heights, weights = np.zeros((2, residuals.shape[1] + 1, 1, len(residuals)))
        heights[:-1, 0], weights[:-1, 0], weights[-1] = residuals.T, np.transpose(counts), 1
        room = np.maximum(np.maximum(room, -heights.min(axis=0)[0]), 1e-300)
        heights[:-1] = 1 + heights[:-1] / room
        size = weights.sum(axis=0)[0]
        slack = _slack(np.minimum(heights[:-1, 0], 1e9), weights[:-1, 0]) * np.asarray(blurred)
        return cls(heights, weights / size, size, room, slack)

    def _mean(self, values: Floats) -> Floats:
        return np.add.reduce(self.shares * values)  # type: ignore[no-any-return]

    def _tilted(self, log_tilt: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The mean, the signed root, its correction, and the first two's slopes in logarithms."""
        raw = 1 / (1 + np.exp(log_tilt) * self.heights)
        average = self._mean(raw)
        weights = raw / average
        shifts = weights - 1
        square = np.maximum(2 * self._mean(shifts - np.log(weights)), 1e-300)
        ratio = np.maximum(self._mean(shifts * shifts), 1e-300) / square
        mean = self._mean(weights * self.heights)
        slope = self._mean(weights * (self.heights - mean) * shifts) * average
        root = np.sqrt(square * self.size)
        return mean, root, np.log(ratio) / (2 * root), slope / mean, average * ratio

    def _se(self) -> Floats:
        return np.sqrt(self._mean((self.heights - 1 + 1 / self.size) ** 2) / self.size)

    def _solved(self, z: Floats, goal: Floats, step: Callable[..., Floats]) -> Floats:
        """Newton's method, from the tilt that is about `z` standard errors out."""
        start, solved = np.log(z / (self._se() * self.size)), np.empty((3, *goal.shape))
        for rows in spans(len(self.room), _BLOCK):
            part, log_tilt = (
                Side(*(each[..., rows] for each in vars(self).values())),
                start[:, rows],
            )
            for _ in range(_MOST_STEPS):
                found = part._tilted(log_tilt)
                ahead = np.minimum(np.maximum(step(goal[:, rows], *found), -5), 20)
                moved = np.minimum(log_tilt + ahead, _STEEPEST)
                if np.abs(moved - log_tilt).max() < 1e-6:
                    break
                log_tilt = moved
            solved[..., rows] = found[:3]
        return solved

    def reach(self, chance: ArrayLike) -> Floats:
        """How far from the mean the limit lies that misses on this side with this chance.

        A column of chances gives a row for each.
        """
        goal = np.zeros(len(self.room)) - ndtri(np.minimum(np.maximum(chance, 1e-300), 0.45))

        def step(z: Floats, _: Floats, root: Floats, correction: Floats, *slopes: Floats) -> Floats:
            return np.log(np.maximum(z - correction, 0.05) / root) / slopes[1]

        levels = np.atleast_2d(goal)
        found: Floats = 1 - self.slack - self._solved(levels, levels, step)[0]
        return (self.room * np.maximum(found, 0)).reshape(goal.shape)

    def chance(self, distance: Floats) -> Floats:
        """The one-sided p-value of a true mean this far from the observed one; at most a half."""
        centre, se = 1 - 1 / self.size, self._se()
        asked = np.maximum(1 - self.slack - distance / self.room, 1e-100)
        near = asked > centre - 0.01 * se
        goal = np.where(near, centre - 0.01 * se, asked)

        def step(wanted: Floats, mean: Floats, _: Floats, __: Floats, *slopes: Floats) -> Floats:
            return np.log(wanted / mean) / slopes[0]

        _, root, correction = self._solved((centre - goal) / se, goal, step)
        return np.where(near, 0.5, np.minimum(ndtr(-root - correction), 0.5)).reshape(-1)


def both_sides(residuals: Floats, rooms: ArrayLike) -> Side:
    """The sides below and above the mean of one sample."""
    points, counts = three_points(residuals[None], np.array([len(residuals)]))
    return Side.below(points * [[1], [-1]], counts, rooms)


def level_reaching(
    null: float, estimate: float, reach: Callable[[Floats], Floats], ends: tuple[float, float]
) -> float:
    """The level at which an interval just holds `null`.

    `reach` gives its two arms for each of a column of levels.
    """
    if not ends[0] <= null <= ends[1]:
        return 0.0
    distance, lower, upper = abs(null - estimate), 0.0, _FARTHEST_Z
    for _ in range(3):  # Many levels cost little more than one.
        z = lower + (upper - lower) * _GRID
        arms = reach(2 * ndtr(-z[:, None]))[:, int(null > estimate)]
        if not arms[0] < distance < arms[-1]:
            return 2 * float(ndtr(-lower if distance <= arms[0] else -upper))
        place = int(np.argmax(arms >= distance))
        lower, upper = z[place - 1 : place + 1]
    return 2 * float(ndtr(-np.interp(distance, arms[place - 1 : place + 1], [lower, upper])))
