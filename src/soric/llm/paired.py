"""Paired differences between models: their sums, tests and intervals.

A unit is an item, or a cluster of items. Units are independent; a cell is one pair of models on
one task.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from soric.core.arrays import Bools, Floats, Ints
from soric.core.compiled import spans
from soric.core.progress import track
from soric.core.statements import InputError
from soric.core.tails import log_binomial_sf, log_t_sf
from soric.llm.joining import Task
from soric.llm.rare_items import Side, tail_rooms, three_points, unshared_tails
from soric.llm.runs import Runs, find_runs, stricter, true_level

_BLOCK = 2**16
_MOST_ENTRIES = 2 * 10**8
_MOST_DIFFERENCES = 10**10
_TAIL_SHOWN = 40  # Up to this many units say nothing of whether models go together in their tails.
_NORMAL_LOGS = 0.6  # Normal scores, measured from their farthest, seldom have a larger log sd.


class OpenEnds(NamedTuple):
    """For each cell, the rooms on a scale whose farthest score is no end.

    An item that far out would be so for both models, as far as their scores go together, so only
    their share of `variances` that differs counts. Skewed differences then lengthen the room.

    Attributes:
        rooms: Up to the farthest score, and beyond for a longer tail.
        least: The rooms that are allowed for in any case.
        variances: The geometric mean of the two models' variances.
    """

    rooms: Floats
    least: Floats
    variances: Floats


class Waves(NamedTuple):
    """The allowance for runs in one task, which may be pooled from several.

    Attributes:
        terms: For each column, terms whose squares add up to the variance of its total.
        df: The degrees of freedom of that sum.
        clear: Whether there is little doubt of the runs.
        tail: One over the degrees of freedom of the far tail, for runs that did not show.
    """

    terms: Floats
    df: float
    clear: bool
    tail: float

    @classmethod
    def of(cls, columns: Floats, task: Task, runs: Sequence[Runs | None]) -> "Waves":
        """From the `runs` in each part of the task."""
        terms, dfs = [], []
        for part, own in zip(np.split(columns, task.starts[1:]), runs, strict=True):
            terms.append(own.waves(_centred(part)) if own else _centred(part).T)
            dfs.append(own.df if own else len(part))
        sizes = np.array([np.square(each).sum() for each in terms]) + 1e-300
        squares = (sizes / sizes.sum()) ** 2  # Satterthwaite's weights.
        df, tail = 1 / np.sum(squares / dfs), squares @ [own.tail if own else 0 for own in runs]
        return cls(np.hstack(terms), df, any(own and own.clear for own in runs), tail)


def paired(cells: Sequence[tuple[Task, Ints, Ints]], test: str) -> list["Differences"]:
    """For each task, the differences of its first models minus its second."""
    tasks = [_answered(task) for task, _, _ in cells]
    return [
        Differences.of(task, first, second, runs)
        for task, (_, first, second), runs in zip(tasks, cells, _runs_in(tasks, test), strict=True)
    ]


def _answered(task: Task) -> Task:
    """The task without the items that no model has."""
    kept = ~np.isnan(task.values).all(axis=1)
    clusters = None if task.clusters is None else task.clusters[kept]
    return replace(task, values=task.values[kept], clusters=clusters, items=None)


def allows_runs(task: Task, test: str) -> bool:
    """Whether `test` allows for unmarked runs of related items in this task."""
    return test == "bounded" and task.clusters is None and not task.independent


def _runs_in(tasks: Sequence[Task], test: str) -> list[list[Runs | None]]:
    """For each part of each task, the allowance for runs in the models' luck."""
    parts = [
        np.split(task.values, task.starts[1:]) if allows_runs(task, test) else [] for task in tasks
    ]
    scores = [part for each in parts for part in each]
    found = iter(find_runs([_luck(part) for part in scores], scores))
    return [[next(found) for _ in each] for each in parts]


def _luck(scores: Floats) -> Floats:
    """Each model's scores less the item's mean. Of two models, one says it all."""
    if scores.shape[1] == 2:
        return _centred(scores[:, :1] - scores[:, 1:])
    return _centred(_centred(scores.T).T)


def _centred(values: Floats) -> Floats:
    """The values less their column's mean, and 0 where missing."""
    present = ~np.isnan(values)
    if present.all():
        return values - np.ones(len(values)) @ values / len(values)
    filled = np.where(present, values, 0)
    found: Floats = filled - present * (filled.sum(axis=0) / np.maximum(present.sum(axis=0), 1))
    return found


@dataclass(frozen=True, eq=False)
class Differences:
    """One task's cells, stored so that resampling costs a column per model, not per pair.

    Cell j's differences by unit are `basis[:, left[j]] - basis[:, right[j]]`, and its items by
    unit `sizes[:, left[j]]`. A pair in which a model lacks items has a column of its own.
    `rooms` says how far below and above its mean difference an unseen item could put each cell:
    one model scores at an end of the scale, and the other as usual.

    Where items may come in runs, `waves` has the allowance for each column of `basis`.
    """

    basis: Floats
    sizes: Floats
    left: Ints
    right: Ints
    span: float
    rooms: Floats
    binary: bool
    blurred: Bools
    open_ends: OpenEnds | None
    waves: Waves | None

    @classmethod
    def of(
        cls, task: Task, first: Ints, second: Ints, runs: Sequence[Runs | None]
    ) -> "Differences":
        """The differences of models `first` minus models `second`, in which there may be `runs`."""
        values = task.values
        present = ~np.isnan(values)
        complete = present.sum(axis=0) == len(values)
        own = np.flatnonzero(~(complete[first] & complete[second]))
        if len(own) * len(values) > _MOST_ENTRIES:
            raise InputError(
                "scores",
                f"Task {task.name!r} has too many pairs with unmatched items (the limit is "
                f"{_MOST_ENTRIES:,} pairs times items). Compare with a baseline, or fewer models.",
            )
        if len(first) * len(values) > _MOST_DIFFERENCES:
            raise InputError(
                "scores",
                f"Task {task.name!r} has {len(first):,} pairs on {len(values):,} items; the limit "
                f"is {_MOST_DIFFERENCES:,} pairs times items. Compare with a baseline.",
            )
        centred = values - values[:, [np.argmax(complete)]]
        extra = values[:, first[own]] - values[:, second[own]]
        columns = np.column_stack([centred, extra, np.zeros(len(values))])
        sizes = (~np.isnan(columns)).astype(np.float64)
        basis = np.nan_to_num(columns)
        left, right = first.copy(), second.copy()
        left[own], right[own] = values.shape[1] + np.arange(len(own)), basis.shape[1] - 1
        if task.clusters is not None:
            order = task.clusters.argsort(kind="stable")
            starts = np.unique(task.clusters[order], return_index=True)[1]
            basis, sizes = (np.add.reduceat(each[order], starts) for each in (basis, sizes))
        low, high = task.scale
        binary = task.clusters is None and bool(((values == 0) | (values == 1) | ~present).all())
        binary &= (low, high) == (0, 1)
        waves = Waves.of(columns, task, runs) if any(runs) else None
        means = np.nansum(values, axis=0) / np.maximum(present.sum(axis=0), 1)
        each = np.nansum((values - means) ** 2, axis=0) / np.maximum(present.sum(axis=0), 1)
        # A tail longer than an exponential's may well pass the top that was guessed.
        short = ((each <= means**2) | (low < 0 < high)) & (not binary)
        ours, theirs = means[[first, second]], means[[second, first]]
        ends = np.array([ours - low, high - theirs]).transpose(0, 2, 1)
        rooms, opening = ends.max(axis=0), None
        if task.open_ended:
            least = np.zeros_like(rooms)
            if (low, high) == (0, 1):  # Either 1 is the top, or the tail runs on from the highest.
                least, ends[1] = rooms, ends[1] - high + np.nanmax(values)
            closed = np.array([low, high])[:, None, None] == 0
            rooms, far = (ends * closed).max(axis=0), (ends * ~closed).max(axis=0)
            usual = 0.0 if closed.any() else _NORMAL_LOGS
            if high:
                far += unshared_tails(values - low, first, second, usual)[:, ::-1]
            if low:
                far += unshared_tails(high - values, first, second, usual)
            opening = OpenEnds(far, least, np.sqrt(each[first]) * np.sqrt(each[second]))
        scale = high - low, rooms, binary, short[first] & short[second], opening
        return cls(basis, sizes, left, right, *scale, waves)

    @property
    def in_runs(self) -> bool:
        """Whether the items clearly come in runs."""
        return self.waves is not None and self.waves.clear

    def moments(self) -> Iterator["Moments"]:
        """The sums that tests and intervals need, for a block of cells at a time."""
        basis, sizes = np.ascontiguousarray(self.basis.T), np.ascontiguousarray(self.sizes.T)
        rounding = 1e-13 * np.abs(basis).max(axis=1)
        for cells in track(spans(len(self.left), max(1, _BLOCK // len(self.basis))), "Pairing"):
            left, right = self.left[cells], self.right[cells]
            gaps, counts = basis[left] - basis[right], sizes[left]
            gaps[np.abs(gaps) <= (rounding[left] + rounding[right])[:, None]] = 0
            n_items, n_units = counts.sum(axis=1), np.count_nonzero(counts, axis=1)
            total, largest = gaps.sum(axis=1), np.abs(gaps).max(axis=1)
            residuals = gaps - (total / n_items)[:, None] * counts
            wins, losses = np.count_nonzero(gaps > 0, axis=1), np.count_nonzero(gaps < 0, axis=1)
            squares = np.einsum("ij,ij->i", gaps, gaps)
            size = (n_items / n_units)[:, None]
            points, shares = three_points(residuals / size, n_units)
            means = (total / n_items)[:, None]
            rooms, scatter = self.rooms[cells], np.einsum("ij,ij->i", residuals, residuals)
            blurred = self.blurred[cells, None].repeat(2, axis=1)
            if self.open_ends is not None:
                far, least, variances = (each[cells] for each in self.open_ends)
                differs = scatter / np.maximum(n_items * variances, 1e-300)
                share = np.maximum(differs, _TAIL_SHOWN / n_units).clip(max=1)[:, None]
                seen = np.column_stack([-residuals.min(axis=1), residuals.max(axis=1)]) / size
                rooms = np.maximum(rooms, np.maximum(share * far, seen))
                rooms = np.maximum(rooms + (longer := tail_rooms(points, shares)), least)
                # The room for a long tail is a guess, which has no slack to spare.
                known = rooms <= np.maximum(self.rooms[cells], least)
                blurred &= known | ~longer.any(axis=1, keepdims=True)
            df = np.maximum(n_units - 1.0, 1)
            if self.waves is not None:
                slow = self.waves.terms[left] - self.waves.terms[right]
                scatter = np.maximum(scatter, np.einsum("ij,ij->i", slow, slow) * df / n_units)
                df = np.clip(self.waves.df * n_units / len(self.basis), 1, df)
            yield Moments(
                n_items=n_items.astype(np.intp),
                n_units=n_units,
                df=df,
                tail=np.full(len(total), self.waves.tail if self.waves else 0.0),
                wins=wins,
                losses=losses,
                total=total,
                squares=squares,
                scatter=scatter,
                reach=np.where(largest > 0, largest, self.span * n_items / n_units),
                signs_only=squares >= (wins + losses) * largest**2 * (1 - 1e-12),
                binary=np.full(len(total), self.binary),
                widened=np.full(len(total), self.waves is not None),
                span=np.full(len(total), self.span),
                points=points,
                counts=shares,
                rooms=1 + means * [1, -1] if self.binary else rooms,
                blurred=blurred,
            )


@dataclass(frozen=True, eq=False)
class Moments:
    """For each cell, sums over its units' differences.

    Attributes:
        n_items: Items that both models have.
        n_units: Independent units among them.
        df: The degrees of freedom of the standard error.
        tail: One over the degrees of freedom of the far tail, for runs that did not show.
        wins: Units with a positive difference.
        losses: Units with a negative one.
        total: The sum of the differences.
        squares: The sum of their squares.
        scatter: The sum of squared residuals about the mean per item, widened for any runs.
        reach: The largest difference; where all are zero, the largest that the scores allow.
        signs_only: Whether all nonzero differences have one size, as with 0/1 scores.
        binary: Whether the scores are 0/1 and not clustered.
        widened: Whether `scatter` and `df` allow for runs.
        span: The length of the scale.
        points: Three values that stand for the units' residuals.
        counts: How many units each stands for.
        rooms: How far below and above the mean an unseen unit could lie.
        blurred: For each of those sides, whether noise may be counted on to blur Gaffke's limit.
    """

    n_items: Ints
    n_units: Ints
    df: Floats
    tail: Floats
    wins: Ints
    losses: Ints
    total: Floats
    squares: Floats
    scatter: Floats
    reach: Floats
    signs_only: Bools
    binary: Bools
    widened: Bools
    span: Floats
    points: Floats
    counts: Floats
    rooms: Floats
    blurred: Bools

    @classmethod
    def of(cls, tasks: Sequence[Differences]) -> "Moments":
        """The moments of all the tasks' cells, in order."""
        parts = [part for task in tasks for part in task.moments()]
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @property
    def difference(self) -> Floats:
        """The mean difference per item."""
        return self.total / self.n_items

    @property
    def scale(self) -> Floats:
        """One over the standard deviation of the total under sign flips; 0 if it cannot vary."""
        return 1 / np.sqrt(np.where(self.squares > 0, self.squares, np.inf))

    @property
    def se(self) -> Floats:
        """The usual (cluster-robust) standard error; NaN where the units show no spread."""
        varies = (self.n_units > 1) & (self.scatter > 1e-20 * self.squares)
        variance = self.scatter * self.n_units / np.maximum(self.n_units - 1, 1)
        return np.where(varies, np.sqrt(variance) / self.n_items, np.nan)

    def flipped_square(self, levels: Floats) -> Floats:
        """The square of `total` times `scale` at which independent units have these p-values."""
        df = self._flipped_df
        t = np.minimum(np.abs(stdtrit(df, np.maximum(levels, 1e-100) / 2)), 1e100)
        return t**2 * self.n_units / (df + t**2)  # type: ignore[no-any-return]

    def flipped_levels(self, square: float) -> Floats:
        """The inverse of `flipped_square`."""
        df = self._flipped_df
        t = np.sqrt(square * df / np.maximum(self.n_units - square, 1e-12))
        return 2 * stdtr(df, -t)  # type: ignore[no-any-return]

    @property
    def _flipped_df(self) -> Ints:
        """Not `df`: signs are flipped unit by unit, and runs have had their say in the p-value."""
        return np.maximum(self.n_units - 1, 1)

    def sign_pvalues(self) -> Floats:
        """The two-sided sign test, which for 0/1 scores is McNemar's exact test."""
        tail = log_binomial_sf(np.maximum(self.wins, self.losses), self.wins + self.losses, 0.5)
        return np.minimum(1.0, 2 * np.exp(tail))  # type: ignore[no-any-return]

    def t_pvalues(self) -> Floats:
        """The two-sided paired t-test, or the sign test where there is no spread."""
        t = np.abs(self.difference) / self.se
        p = np.minimum(1.0, 2 * np.exp(log_t_sf(np.nan_to_num(t), self.df)))
        return np.where(np.isnan(t), self.sign_pvalues(), true_level(p, self.tail, len(p)))

    def gaffke_pvalues(self) -> Floats:
        """Gaffke's test, one-sided in the direction of the difference."""
        if self.binary.all():
            return self.sign_pvalues() / 2
        side = Side.below(
            self.points * np.sign(self.total)[:, None],
            self.counts,
            np.where(self.total < 0, *self.rooms.T[::-1]),
            np.where(self.total < 0, *self.blurred.T[::-1]),
        )
        chance = side.chance(np.abs(self.difference))
        return np.where(self.binary, self.sign_pvalues() / 2, chance)

    def intervals(self, levels: Floats, test: str, *, maximum: bool) -> tuple[Floats, Floats]:
        """The differences that `test` does not reject at these levels; NaN where one is NaN."""
        known = np.nan_to_num(levels, nan=0.5)
        exact = self.binary & (test != "t" and not maximum)  # McNemar's test is Gaffke's.
        guarded = exact | np.isnan(self.se) | (test == "bounded")
        asked = stricter(known, self.tail, len(self.tail))
        student = -stdtrit(self.df, asked / 2) * np.nan_to_num(self.se)
        student = np.where(self.n_units < 2, np.inf, student * (~exact | self.widened))
        chance = np.where(exact | (test != "bounded"), known / 2, known)
        both = np.vstack([self.points, -self.points]), np.tile(self.counts, (2, 1))
        sides = Side.below(
            *both, self.rooms.T.ravel(), self.blurred.T.ravel() & (test == "bounded")
        )
        rare = sides.reach(np.tile(chance, 2)).reshape(2, -1)
        limits = self.difference + np.maximum(student, rare * guarded) * [[-1], [1]]
        lower, upper = np.where(np.isnan(levels), np.nan, limits.clip(-self.span, self.span))
        return lower, upper
