"""An e-process for the mean of bounded data, or the difference of two, with no model."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from soric.core.arrays import Data, Floats
from soric.core.checks import Alternative, check_choice, check_number
from soric.core.compiled import spans
from soric.core.docstrings import documented
from soric.core.guarantee import Guarantee
from soric.core.inputs import check_bounds
from soric.core.labels import aligned
from soric.core.randomness import Seed
from soric.core.state import in_turn
from soric.core.statements import InputError, option
from soric.sequential import bets, difference, entries, moments
from soric.sequential.assumptions import ALLOCATION, ARRIVAL, BOUNDED_BLOCKS
from soric.sequential.mean_bets import MeanBets
from soric.sequential.moments import EMPTY, Moments
from soric.sequential.planning import StoppingTimes, check_effect, simulate_stopping
from soric.sequential.process import (
    BLOCK,
    ONE_SAMPLE,
    EProcess,
    contenders,
    in_step,
    observations,
)

_ONE_ARM = {"total": 0.0, "capitals": np.zeros((2, len(bets.STAKES))).tolist()}
# Moments on the scale [0, 1]: of all that each arm has seen, and of what is in finished blocks.
_TWO_ARMS = dict.fromkeys(("x", "y", "used_x", "used_y", "sums"), EMPTY)


@documented(entries.BOUNDED_MEAN)
class BoundedMean(EProcess):
    """The betting test of a bounded mean, by a mixture of constant stakes, with no model.

    It controls the type I error however often you look. With a second arm it tests
    mean(x) - mean(y) block by block, so the arms' sizes may differ and change, and the baseline
    may drift between blocks. For paired data, feed it differences.

    Args:
        null: The mean under the null, by default the middle of the bounds; or the difference,
            by default 0.
        bounds: The least and greatest possible observation. Data outside them is an error.
        effect: The distance from the null expected, in the data's units.
        n: Instead of `effect`, the sample size per arm near which the test should be sharpest.
        sd: The standard deviation expected, which sharpens either tuning; by default the largest
            possible. A wrong guess costs power, never validity.

    Examples:
        >>> from soric import sequential
        >>> stars = sequential.BoundedMean(bounds=(1, 5)).update_counts([1, 4, 5], [20, 180, 300])
        >>> [round(end, 2) for end in stars.interval]
        [4.31, 4.61]
    """

    procedure = entries.BOUNDED_MEAN

    def __init__(
        self,
        *,
        null: float | None = None,
        bounds: Data = (0, 1),
        alternative: Alternative = "two-sided",
        effect: float | None = None,
        n: int | None = None,
        sd: float | None = None,
        alpha: float = 0.05,
    ) -> None:
        super().__init__(alpha, alternative, effect, n)
        self.bounds = low, high = check_bounds(bounds)
        self._width = high - low
        self._null = None if null is None else check_number(null, "null")
        if self._null is not None and not (
            low < self._null < high or abs(self._null) < self._width
        ):
            raise self._impossible_null(low, high)
        self._sd = None if sd is None else check_number(sd, "sd", positive=True)
        self._state |= _ONE_ARM

    def _impossible_null(self, least: float, most: float) -> InputError:
        return InputError(
            "null", f"null is {self._null:g}; it must lie strictly inside ({least:g}, {most:g})."
        )

    @property
    def _two_arms(self) -> bool:
        return "sums" in self._state

    @property
    def null(self) -> float:
        """The mean, or the difference, under the null."""
        if self._null is not None:
            return self._null
        return 0.0 if self._two_arms else self.bounds[0] + self._width / 2

    @cached_property
    def _bets(self) -> MeanBets:
        (low, high), null = self.bounds, self.null
        if not low < null < high:
            raise self._impossible_null(low, high)
        widest = (null - low) * (high - null)
        stakes = (self._best_stake(reach, widest) for reach in (null - low, high - null))
        prior = np.array([bets.log_prior(stake) for stake in stakes])
        return MeanBets(null, self.bounds, self.alternative, prior)

    @cached_property
    def _difference_prior(self) -> Floats:
        effect = None if self._effect is None else self._effect / self._width
        variance = 0.25 if self._sd is None else (self._sd / self._width) ** 2
        return difference.tuned_prior(effect, self._planned, variance, self.alpha)

    def _best_stake(self, reach: float, widest: float) -> float | None:
        variance = widest if self._sd is None else self._sd**2
        if self._effect is not None:
            return float(reach * self._effect / (variance + self._effect**2))
        if self._planned is not None:
            return reach * math.sqrt(-2 * math.log(self.alpha) / (self._planned * variance))
        return None

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments that make this process afresh."""
        own = {"null": self._null, "bounds": list(self.bounds), "sd": self._sd}
        return {**super().settings, **own}

    def _blank(self, like: Mapping[str, Any]) -> dict[str, Any]:
        return self._fresh()._paired_state() if "sums" in like else super()._blank(like)

    def _promise(self) -> Guarantee:
        if not self._two_arms:
            return super()._promise()
        assumptions = (BOUNDED_BLOCKS, ALLOCATION, ARRIVAL)
        return replace(super()._promise(), assumptions=assumptions)

    @property
    @in_turn
    def estimate(self) -> float:
        """The mean, or the difference averaged over blocks; NaN before there is one."""
        if self._two_arms:
            weight, total, _ = self._state["sums"]
            return float(self._width * total / weight) if weight else math.nan
        return float(self._state["total"] / self.n) if self.n else math.nan

    @property
    @in_turn
    def limits(self) -> tuple[float, float]:
        """The confidence sequence's limits at this look alone; one-sided if the test is.

        They leave out the values at which a lower bound on the bets' capital is too high. For one
        sample the bound is what the worst data with this mean and mean square earn; for two, Fan's.
        """
        if not self._two_arms:
            if not self.n:
                return self.bounds
            seen = self.n, self.estimate, np.array(self._state["capitals"]), self.alpha
            return self._bets.limit(0, *seen), self._bets.limit(1, *seen)
        sums = difference.Sums(*np.array(self._state["sums"])[:, None])
        lower, upper = difference.limits(sums, self._difference_prior, self.alpha, self.alternative)
        return float(self._width * lower[0]), float(self._width * upper[0])

    def _grow(self, paths: Iterable[Floats], n: int, total: float) -> None:
        """Take in `n` observations with this `total`, whose capitals took these `paths`."""
        state = {**self._state, "n": self.n + n}
        total += state["total"]
        for capitals in paths:
            logs, leads = self._bets.log_evalues(capitals), capitals[:, 0, -1] - capitals[:, 1, -1]
            state = self._after(state, logs, leads, total=total, capitals=capitals[-1].tolist())
        self._state = state

    def _difference_evalues(self, sums: difference.Sums) -> Floats:
        null = (self._null or 0.0) / self._width
        return difference.log_evalues(sums, null, self._difference_prior, self.alternative)

    def _paired_state(self) -> dict[str, Any]:
        """The state of a test with two arms, which a fresh one may become."""
        if self._two_arms:
            return self._state
        if self.n:
            raise InputError("y", ONE_SAMPLE)
        if abs(self._null or 0) >= self._width:
            raise self._impossible_null(-self._width, self._width)
        return {k: v for k, v in self._state.items() if k not in _ONE_ARM} | _TWO_ARMS

    def _add_arms(self, first: Moments, second: Moments) -> Self:
        """Take in batches on the scale [0, 1], side by side."""
        state = self._paired_state()
        steps = max(1, min(len(first.n), len(second.n)))
        arms = []
        for name, new in (("x", first), ("y", second)):
            seen = moments.accumulate(state[name], new).at(in_step(len(new.n), steps))
            arms.append(Moments(*np.column_stack([state[f"used_{name}"], seen])))
        x, y = arms
        state = {**state, "n": int(x.n[-1] + y.n[-1]), "x": x.last(), "y": y.last()}
        if x.n[1] > x.n[0] and y.n[1] > y.n[0]:
            sums = np.array(difference.running_sums(x, y, state["sums"]))
            used = {"used_x": x.last(), "used_y": y.last(), "sums": sums[:, -1].tolist()}
            gains, blocks = sums[1] - sums[0] * (self._null or 0) / self._width, spans(steps, BLOCK)
            tops = difference.ceilings(gains, sums[2], self._difference_prior, self.alternative)
            ends = self._difference_evalues(difference.Sums(*sums[:, BLOCK - 1 :: BLOCK]))
            for k in contenders(tops[:-1].tolist(), ends.tolist(), state["log_peak"]):
                path = self._difference_evalues(difference.Sums(*sums[:, blocks[k]]))
                state = self._after(state, path, gains[blocks[k]], **used)
        self._state = state
        return self

    def _add_block(self, x: list[float], y: list[float]) -> Self:
        """Take in each arm's size, mean and sum of squares, unless an arm is empty."""
        if not (x[0] and y[0]):
            self._state = self._paired_state()
            return self
        low, width = self.bounds[0], self._width
        return self._add_arms(
            *(
                Moments(*np.array([[n], [(mean - low) / width], [squares / width**2]]))
                for n, mean, squares in (x, y)
            )
        )

    @in_turn
    def update(self, x: Data = None, y: Data = None) -> Self:
        """Add one observation `x` or a batch, in the order of arrival.

        Giving `y` makes this a two-sample test, for good; to start one with the first arm alone,
        pass `y=[]`. Two batches arrive side by side. One arm's observations wait for the other's
        and form a block with them.
        """
        values, state = observations(x, "x"), self._state
        first = bets.rescaled(values, self.bounds, "x")
        if y is not None or self._two_arms:
            second = bets.rescaled(observations(y, "y"), self.bounds, "y")
            return self._add_arms(moments.singly(first), moments.singly(second))
        if len(values):
            paths = self._bets.follow(values, np.array(state["capitals"]), state["log_peak"])
            self._grow(paths, len(values), float(values.sum()))
        return self

    def _needs_second(self, name: str) -> None:
        if self._two_arms:
            raise InputError("y", f"This is a two-sample test, so each block needs {name} too.")

    def update_counts(
        self, values: Data, counts: Data, counts_y: Data = None, *, cumulative: bool | None = None
    ) -> Self:
        """Add a batch from how often, in `counts`, each of the `values` occurred.

        `counts_y` are the second arm's. A block in which an arm is empty is left out. Batches that
        look like running totals are refused, unless `cumulative` says whether they are.
        """
        aligned(values=values, counts=counts, counts_y=counts_y)
        seen = observations(values, "values")
        bets.rescaled(seen, self.bounds, "values")
        times = moments.frequencies(counts, "counts", len(seen))
        batch = [moments.counted(seen, times)]
        if counts_y is not None:
            batch.append(
                moments.counted(seen, moments.frequencies(counts_y, "counts_y", len(seen)))
            )
            return self._summarised(batch, cumulative, lambda test: test._add_block(*batch))
        self._needs_second("counts_y")
        return self._add_gains(batch[0], np.tensordot(times, self._bets.gains(seen), 1), cumulative)

    def _add_gains(self, arm: list[float], gains: Floats, cumulative: bool | None) -> Self:
        def add(test: Self) -> None:
            test._grow([gains[None] + test._state["capitals"]], int(arm[0]), arm[0] * arm[1])

        return self._summarised([arm], cumulative, add)

    def update_summary(
        self,
        n: int,
        mean: float,
        sd: float,
        n_y: int | None = None,
        mean_y: float | None = None,
        sd_y: float | None = None,
        *,
        cumulative: bool | None = None,
    ) -> Self:
        """Add a batch from its `n`, `mean` and sample `sd`, and `n_y`, `mean_y` and `sd_y`.

        One sample is credited no more than any batch with this summary would earn, so raw data or
        counts give a little more. With two, a block in which an arm is empty is left out. Batches
        that look like running totals are refused, unless `cumulative` is False.
        """
        size, centre, squares = first = moments.bounded_summary(self.bounds, n, mean, sd)
        if not (n_y is mean_y is None):
            batch = first, moments.bounded_summary(self.bounds, n_y, mean_y, sd_y, "_y")
            return self._summarised(batch, cumulative, lambda test: test._add_block(*batch))
        self._needs_second("n_y, mean_y and sd_y")
        if not size:
            return self
        distance, reach = centre - self.null, self._bets.reach[:, None]
        total, variation = size * distance / reach, (squares + size * distance**2) / reach**2
        return self._add_gains(first, total * bets.STAKES - variation * bets.PENALTIES, cumulative)

    def update_totals(
        self,
        n: int,
        mean: float,
        sd: float,
        n_y: int | None = None,
        mean_y: float | None = None,
        sd_y: float | None = None,
    ) -> Self:
        """Take a look at running totals: `n`, `mean`, `sd`, `n_y`, `mean_y` and `sd_y` so far."""
        return self.update_summary(n, mean, sd, n_y, mean_y, sd_y, cumulative=True)

    def plan(
        self,
        effect: float,
        *,
        samples: int | None = None,
        sd: float | None = None,
        power: float = 0.8,
        n_reps: int = 1000,
        rng: Seed = 0,
    ) -> StoppingTimes:
        """How long a fresh process with these settings runs if the mean is `null + effect`.

        Args:
            effect: The true distance from the null, with its sign.
            samples: 1, or 2 for two arms of equal size; by default as many as this process has.
            sd: The true standard deviation; by default the tuning's. With neither, data in
                (0, 1) are taken to be coin flips, and other bounds need it.
            power: The chance of having stopped that `StoppingTimes.n` gives.
            n_reps: The number of experiments simulated, each on data with two values.
            rng: A seed or Generator.
        """
        effect, (low, high) = check_effect(self, effect), self.bounds
        samples = check_choice(
            1 + self._two_arms if samples is None else samples, "samples", (1, 2)
        )
        fresh = self._fresh()
        if samples == 2:
            half = (fresh.update(y=[]).null + effect) / 2
            means = low + self._width / 2 + np.array([half, -half])
        else:
            means = np.array([fresh.null + effect])
        if not low < means[0] < high:
            raise InputError(
                "effect", f"effect is {effect!r}, which puts the mean outside the bounds."
            )
        widest = math.sqrt((means[0] - low) * (high - means[0]))
        asked = self._sd if sd is None else check_number(sd, "sd", positive=True)
        if asked is None and self.bounds != (0, 1):
            raise InputError(
                "sd",
                f"A plan needs {option('sd')}, the standard deviation that you expect. The bounds "
                f"allow up to {widest:.3g}, and the sample size grows with its square.",
            )
        spread = min(asked or widest, widest)
        chances, shrink = (means - low) / self._width, spread / widest

        def one(draws: np.random.Generator, sizes: Floats, runs: int) -> Floats:
            failure, success = fresh._bets.gains(means + (np.array(self.bounds) - means) * shrink)
            hits = draws.binomial(sizes.astype(np.int64), chances[0], (runs, len(sizes)))
            base = sizes.cumsum()[:, None, None] * failure
            gained = hits.cumsum(axis=1)[..., None, None] * (success - failure)
            return fresh._bets.log_evalues(base + gained)

        def two(draws: np.random.Generator, sizes: Floats, runs: int) -> Floats:
            def arm(chance: float) -> Moments:
                rate = draws.binomial(sizes.astype(np.int64), chance, (runs, len(sizes))) / sizes
                squares = sizes * rate * (1 - rate) * shrink**2
                batches = Moments(sizes, chance + (rate - chance) * shrink, squares)
                return moments.accumulate(EMPTY, batches)

            sums = difference.running_sums(arm(chances[0]), arm(chances[1]), EMPTY)
            return fresh._difference_evalues(sums)

        standardised = effect / spread / math.sqrt(samples)
        paths = one if samples == 1 else two
        return simulate_stopping(paths, standardised, self.alpha, power, n_reps, rng)
