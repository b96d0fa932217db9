"""The normal mixture and the anytime-valid t-test, for a mean or a difference of two."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from soric.core.arrays import Data, Floats
from soric.core.checks import Alternative, check_choice, check_number
from soric.core.compiled import spans
from soric.core.docstrings import documented
from soric.core.guarantee import Guarantee
from soric.core.randomness import Seed
from soric.core.state import in_turn
from soric.core.statements import Assumption, InputError, Note, option
from soric.sequential import entries, moments
from soric.sequential.assumptions import (
    ARRIVAL,
    FIXED_SIZES,
    NORMAL_DATA,
    STOP_ON_DIFFERENCE,
    STOP_ON_T,
    TWO_NORMAL,
)
from soric.sequential.contrasts import Contrast, Mixture, contrast
from soric.sequential.moments import EMPTY, Moments
from soric.sequential.planning import StoppingTimes, check_effect, simulate_stopping
from soric.sequential.process import ONE_SAMPLE, TOO_LARGE, EProcess, observations
from soric.sequential.withdrawal import last_look, overturns, withdrawal_notes, withdrawn

Method: TypeAlias = Literal["robust", "normal"]
_LOOKS = 1 << 14  # Computed at once, so that the working arrays stay in cache.
_SHARED = {
    "null": "The mean, or the first arm's less the second's, under the null.",
    "n": "Instead of `effect`, the sample size per arm near which the test should be sharpest.",
}


class _NormalModel(EProcess):
    _UNSTATED: ClassVar[Mapping[str, Any]] = {"method": "normal"}
    _sigma: float | None = None

    def __init__(
        self,
        *,
        null: float = 0.0,
        alternative: Alternative = "two-sided",
        effect: float | None = None,
        n: int | None = None,
        method: Method = "robust",
        alpha: float = 0.05,
    ) -> None:
        super().__init__(alpha, alternative, effect, n)
        self._null = check_number(null, "null")
        self.method = check_choice(method, "method", ("robust", "normal"))
        self._state |= {
            "arms": 0,
            "x": EMPTY,
            "y": EMPTY,
            "cubes": [0.0, 0.0],
            "log_withdrawn": 0.0,
        }

    @property
    def null(self) -> float:
        """The mean, or the difference, under the null."""
        return self._null

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments that make this process afresh."""
        return {**super().settings, "null": self._null, "method": self.method}

    def _promise(self) -> Guarantee:
        promise, two = super()._promise(), self._state["arms"] == 2
        if self._sigma is None and self.method == "robust":
            return promise.assuming(FIXED_SIZES) if two else promise
        if self._sigma is None:
            assumptions = (NORMAL_DATA, ARRIVAL)
            promise = Guarantee(promise.error_rate, self.alpha, "finite-sample", assumptions)
        return promise.assuming(TWO_NORMAL) if two else promise

    @property
    def stopping(self) -> Assumption:
        """What a decision to stop may rest on, if the e-value at that moment is to be used."""
        if self._sigma is None:
            return STOP_ON_T
        return STOP_ON_DIFFERENCE if self._state["arms"] == 2 else super().stopping

    @cached_property
    def _mixtures(self) -> dict[int, Mixture]:
        """By the number of arms."""
        design = self._sigma, self.alternative, self.method == "robust"
        tuning = self._effect, self._planned
        return {arms: Mixture.tuned(*design, tuning, arms, self.alpha) for arms in (1, 2)}

    def _current(self) -> tuple[Contrast, int]:
        state = self._state
        x, y = (Moments(*np.array(state[arm])[:, None]) for arm in "xy")
        return contrast(x, y if state["arms"] == 2 else None, state["cubes"]), state["arms"] or 1

    @property
    def estimate(self) -> float:
        """The mean, or the first arm's minus the second's; NaN before there is one."""
        seen, _ = self._current()
        return float(seen.estimate[0]) if seen.information[0] else math.nan

    @property
    def limits(self) -> tuple[float, float]:
        """The confidence sequence's limits at this look alone; one-sided if the test is."""
        seen, arms = self._current()
        lower, upper = self._mixtures[arms].limits(seen, self.alpha)
        return float(lower[0]), float(upper[0])

    @in_turn
    def update(self, x: Data = None, y: Data = None) -> Self:
        """Add one observation `x` or a batch, in the order of arrival.

        Giving `y` makes this a two-sample test of mean(x) - mean(y), for good; to start one with
        the first arm alone, pass `y=[]`. Two batches are taken as arriving side by side.
        """
        if _is_plain(x) and _is_plain(y) and not (x is y is None):
            return self._add_one(x, y)
        first, second = observations(x, "x"), observations(y, "y")
        return self._add(moments.singly(first), None if y is None else moments.singly(second))

    @property
    def _withdraws(self) -> bool:
        """Whether evidence that rested on a spread since shown to be far too small is dropped."""
        return self._sigma is None and self.method == "robust"

    def _succeeding(self, old: dict[str, Any]) -> dict[str, Any]:
        if self._withdraws and overturns(last_look(old), self._current()[0], self._null):
            old = withdrawn(old)
        return super()._succeeding(old) | {"log_withdrawn": old["log_withdrawn"]}

    def _notes(self) -> tuple[Note, ...]:
        return withdrawal_notes(self._state, self.alpha, self.rejected)

    def _arms(self, second: Any) -> int:
        if self._state["arms"] == 1 and second is not None:
            raise InputError("y", ONE_SAMPLE)
        return 2 if second is not None else self._state["arms"] or 1

    def _add_one(self, x: float | None, y: float | None) -> Self:
        """`_add` for one look, in plain numbers."""
        arms, old = self._arms(y), self._state
        first, cubes_x = moments.with_one(old["x"], old["cubes"][0], x)
        second, cubes_y = moments.with_one(old["y"], old["cubes"][1], y)
        cubes = [cubes_x, cubes_y]
        seen = contrast(first, second if arms == 2 else None, cubes)
        log_e = float(self._mixtures[arms].log_evalues(seen, self._null))
        if math.isnan(log_e):
            raise InputError("x", TOO_LARGE)
        state = {**old, "n": int(first.n + second.n), "arms": arms, "log_e": log_e, "cubes": cubes}
        state["x"], state["y"] = list(first), list(second)
        if old["log_peak"] and self._withdraws and overturns(last_look(old), seen, self._null):
            state = withdrawn(state)
        if log_e > state["log_peak"]:
            state["log_peak"], state["side"] = log_e, 1 if seen.estimate > self._null else -1
        self._state = state
        return self

    def _add(self, x: Moments, y: Moments | None, own: tuple[float, float] = (0, 0)) -> Self:
        """Take in batches side by side. `own` is each arm's sum of cubes within a batch."""
        arms, state = self._arms(y), self._state
        y = moments.singly(np.zeros(0)) if y is None else y
        steps = max(len(x.n), len(y.n))
        if not steps:
            self._state = state if arms == 1 else {**state, "arms": 2}
            return self
        for part in spans(steps, _LOOKS):
            state = self._advanced(state, (x, y), own, part, steps, arms)
        self._state = state
        return self

    def _advanced(
        self,
        state: dict[str, Any],
        batches: tuple[Moments, Moments],
        own: tuple[float, float],
        part: slice,
        steps: int,
        arms: int,
    ) -> dict[str, Any]:
        """The state after this `part` of the `steps` looks over which the batches arrive."""
        totals, cubes = [], []
        for arm, new, before, within in zip("xy", batches, state["cubes"], own, strict=True):
            sizes = np.arange(part.start, part.stop + 1) * len(new.n) // steps
            arrived = new.at(slice(sizes[0], sizes[-1]))
            looks = slice(1, None) if len(new.n) == steps else sizes[1:] - sizes[0]
            running = moments.accumulate(state[arm], arrived)
            totals.append(running.at(looks))
            cubes.append(moments.running_cubes(before, running, arrived, within)[looks])
        x, y = totals
        with np.errstate(over="ignore", invalid="ignore"):
            seen = contrast(x, y if arms == 2 else None, cubes)
            path, start = self._mixtures[arms].log_evalues(seen, self._null), 0
            if self._withdraws:
                now = seen.estimate, seen.squares, seen.df
                earlier = map(np.append, last_look(state), (each[:-1] for each in now))
                if len(turns := np.flatnonzero(overturns(tuple(earlier), seen, self._null))):
                    start = int(turns[-1])
                    state = withdrawn(state, float(path[:start].max(initial=0)))
        fields = {"x": x.last(), "y": y.last(), "cubes": [float(each[-1]) for each in cubes]}
        distances, total = seen.estimate[start:] - self._null, int(x.n[-1] + y.n[-1])
        return self._after(state, path[start:], distances, n=total, arms=arms, **fields)

    def _add_summary(self, x: Moments, y: Moments | None, cumulative: bool | None) -> Self:
        batch = [arm.last() for arm in (x, y) if arm is not None]
        (n, mean, squares), cubes = batch[0], 0.0
        # A summary hides its skew. A positive quantity this variable has at least so much.
        if y is None and self._null > 0 and 0 < n * mean**2 < squares <= 1.1 * (n * mean) ** 2:
            cubes = squares * (squares / (n * mean) - mean)
        return self._summarised(batch, cumulative, lambda test: test._add(x, y, (cubes, 0)))

    def plan(
        self,
        effect: float,
        *,
        samples: int | None = None,
        power: float = 0.8,
        n_reps: int = 1000,
        rng: Seed = 0,
    ) -> StoppingTimes:
        """How long a fresh process with these settings runs on normal data.

        Args:
            effect: The true distance from the null, with its sign, in the units of the tuning.
            samples: 1, or 2 for two arms of equal size; by default as many as this process has.
            power: The chance of having stopped that `StoppingTimes.n` gives.
            n_reps: The number of experiments simulated.
            rng: A seed or Generator.
        """
        unit = self._sigma or 1.0
        shift = check_effect(self, effect) / unit
        arms = (self._state["arms"] or 1) if samples is None else samples
        check_choice(arms, "samples", (1, 2))

        def paths(draws: np.random.Generator, sizes: Floats, runs: int) -> Floats:
            def arm(centre: float) -> Moments:
                means = draws.normal(centre, unit / np.sqrt(sizes), (runs, len(sizes)))
                squares = 2 * unit**2 * draws.standard_gamma((sizes - 1) / 2, means.shape)
                return moments.accumulate(EMPTY, Moments(sizes, means, squares)).at(slice(1, None))

            seen = contrast(arm(self._null + shift * unit), arm(0) if arms == 2 else None)
            return np.asarray(self._mixtures[arms].log_evalues(seen, self._null))

        return simulate_stopping(paths, shift / math.sqrt(arms), self.alpha, power, n_reps, rng)


def _is_plain(value: Any) -> bool:
    """Whether this is no value, or one whose cube is safely finite."""
    return value is None or (isinstance(value, float | int) and -1e90 < value < 1e90)


@documented(entries.GAUSSIAN_MEAN, _SHARED)
class GaussianMean(_NormalModel):
    """Robbins' normal-mixture test (the mSPRT) of a mean or a difference, with known `sigma`.

    It controls the type I error however often you look. For one sample it is also exact for
    sub-Gaussian data, such as data in a range of width 2 `sigma`.

    Args:
        sigma: The standard deviation of one observation. Without it the process is `TTest`'s,
            whose `effect` is in standard deviations.
        effect: The distance from the null expected, in the data's units; by default `sigma`.
        method: "robust" raises the scale where the data show more spread than `sigma`, so that a
            few extreme values cannot reject. "normal" is the textbook mixture.

    Examples:
        >>> from soric import sequential
        >>> test = sequential.GaussianMean(sigma=2).update_summary(100, 0.9)
        >>> test.rejected, [round(end, 2) for end in test.interval]
        (True, [0.23, 1.57])
    """

    procedure = entries.GAUSSIAN_MEAN

    def __init__(
        self,
        *,
        sigma: float | None = None,
        null: float = 0.0,
        alternative: Alternative = "two-sided",
        effect: float | None = None,
        n: int | None = None,
        method: Method = "robust",
        alpha: float = 0.05,
    ) -> None:
        super().__init__(
            null=null, alternative=alternative, effect=effect, n=n, method=method, alpha=alpha
        )
        self._sigma = None if sigma is None else check_number(sigma, "sigma", positive=True)
        if sigma is None:
            self.procedure = entries.T_TEST  # type: ignore[misc]

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments that make this process afresh."""
        return {**super().settings, "sigma": self._sigma}

    def update_summary(
        self,
        n: int,
        mean: float,
        n_y: int | None = None,
        mean_y: float | None = None,
        *,
        cumulative: bool | None = None,
    ) -> Self:
        """Add a batch of new observations from its `n` and `mean`, and `n_y` and `mean_y`.

        Batches that look like running totals are refused, unless `cumulative` is False.
        """
        if self._sigma is None:
            remedy = f"Give {option('sigma')}, or use TTest with each sd."
            raise InputError("sigma", f"Means alone show no spread. {remedy}")
        second = None if n_y is mean_y is None else moments.summary(n_y, mean_y, self._sigma, "_y")
        return self._add_summary(moments.summary(n, mean, self._sigma), second, cumulative)

    def update_totals(
        self, n: int, mean: float, n_y: int | None = None, mean_y: float | None = None
    ) -> Self:
        """Take a look at running totals: `n`, `mean`, `n_y` and `mean_y` cover all data so far."""
        return self.update_summary(n, mean, n_y, mean_y, cumulative=True)


@documented(entries.T_TEST, _SHARED)
class TTest(_NormalModel):
    """The anytime-valid t-test of a mean, or of a difference of two, with unknown variance.

    It controls the type I error however often you look. The e-value stays at 1 until the data
    have shown some spread. Where the smaller of two arms varies more, Welch's standard error is
    used, and an arm up to a third of the other's size gives no evidence before its 15th value.

    No test can allow for rare, huge values before one has come; `BoundedMean` can, given bounds.
    When one does come and undoes the lead, "robust" withdraws its evidence, a rejection included.

    Args:
        effect: The distance from the null expected, in standard deviations; by default 1/2, or 1
            for "normal".
        method: "robust" shrinks the t statistic on the side that skew inflates, where it waits
            for 16 times the squared skewness in observations. "normal" is exact for normal data
            and sharper below about 50 values, but errs on log-normal data one time in four.

    Examples:
        >>> import numpy as np
        >>> from soric import sequential
        >>> x = np.random.default_rng(0).lognormal(0, 1, 2000)  # Its mean is 1.65.
        >>> sequential.TTest(null=1.65).update(x).rejected
        False
        >>> sequential.TTest(null=1.25).update(x).rejected
        True
    """

    __test__ = False
    procedure = entries.T_TEST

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
        """Add a batch of new observations from its `n`, `mean` and sample `sd`.

        `n_y`, `mean_y` and `sd_y` are the second arm's. Batches that look like running totals are
        refused, unless `cumulative` is False.
        """
        second = None if n_y is mean_y is None else moments.summary(n_y, mean_y, sd_y, "_y")
        return self._add_summary(moments.summary(n, mean, sd), second, cumulative)

    def update_totals(
        self,
        n: int,
        mean: float,
        sd: float,
        n_y: int | None = None,
        mean_y: float | None = None,
        sd_y: float | None = None,
    ) -> Self:
        """Take a look at running totals: `n`, `mean` and `sd` cover all the data so far.

        `n_y`, `mean_y` and `sd_y` are the second arm's. Earlier users' values may have changed.
        """
        return self.update_summary(n, mean, sd, n_y, mean_y, sd_y, cumulative=True)
