"""What every e-process shares."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from soric.core.arrays import Data, Floats, Ints
from soric.core.catalog import Procedure
from soric.core.checks import (
    ALTERNATIVES,
    TOLERANCE,
    Alternative,
    check_alpha,
    check_choice,
    check_count,
    check_number,
    refuse,
)
from soric.core.evalues import exponential
from soric.core.guarantee import Guarantee
from soric.core.inputs import as_floats
from soric.core.monitoring import RUNNING_TOTALS, shifted
from soric.core.results import Test, result_type
from soric.core.scales import reachable
from soric.core.state import Stateful, in_turn
from soric.core.statements import Assumption, Declined, InputError, Note, option
from soric.sequential.assumptions import STOP_ON_ANYTHING

LARGEST_COUNT = 2**53
BLOCK = 1 << 12  # Looks computed at once, which bounds the working memory.
SIDES = {"two-sided": 0, "greater": 1, "less": -1}
ONE_SAMPLE = "This began as a one-sample test. For two samples, pass y (or y=[]) from the start."
TOO_LARGE = "The data are too large for their powers to fit in floating point; rescale them."

Batch: TypeAlias = Sequence[Sequence[float]]  # Each arm's size, mean and sum of squares.


@result_type
class SequentialTest(Test):
    """An e-process at one moment. `statistic` is its e-value, and the p-value is anytime-valid.

    Attributes:
        n: The number of observations, over both arms.
        log_evalue: The natural logarithm of the e-value.
        estimate: The mean, or the difference of means; NaN before there is one.
        interval: The confidence sequence's current limits, where the process keeps one.

    Examples:
        >>> from soric import sequential
        >>> sequential.TwoProportions().update_counts(267, 21307, 122, 21306).result().rejected
        True
    """

    n: int
    log_evalue: float
    estimate: float
    interval: tuple[float, float] | None

    def summary(self) -> dict[str, Any]:
        names = ("n", "log_evalue", "estimate", "interval")
        return {**super().summary(), **{name: getattr(self, name) for name in names}}

    def at_level(self, alpha: float) -> str | None:
        # Tuning by a sample size aims the bets at one level.
        return None if "n" in self.options else super().at_level(alpha)


@dataclass(frozen=True)
class History:
    """An experiment after each of its looks, which lie on the last axis.

    Attributes:
        n: The number of observations so far, over both arms.
        log_e: The natural logarithm of the e-value.
        estimate: The difference between the arms.
        lower: The lower limit of its confidence sequence.
        upper: The upper limit.

    Examples:
        >>> from soric import sequential
        >>> sequential.TwoProportions().follow_counts([9, 7], [50, 40], [5, 6], [50, 40]).n
        array([100., 180.])
    """

    n: Floats
    log_e: Floats
    estimate: Floats
    lower: Floats
    upper: Floats


class EProcess(Stateful):
    """The base of e-processes: evidence against a null hypothesis that may be read at any time.

    Updates return the process. One that raises changes nothing, and threads take turns.

    Args:
        alpha: The level of `rejected` and `interval`, and the one that tuning by `n` aims at.
        alternative: "two-sided", "greater" or "less". A one-sided null is the whole other side.
        effect: The size of effect to tune for.
        n: Instead of `effect`, the sample size per arm to tune for.

    Examples:
        >>> from soric import sequential
        >>> test = sequential.BoundedMean(null=0.5).update([1] * 20)
        >>> test.n, test.rejected, isinstance(test, sequential.EProcess)
        (20, True, True)
    """

    procedure: ClassVar[Procedure]
    # What a setting meant before it existed, for settings stored without it.
    _UNSTATED: ClassVar[Mapping[str, Any]] = {}

    def __init__(
        self, alpha: float, alternative: Alternative, effect: float | None, n: int | None
    ) -> None:
        self.alpha = check_alpha(alpha)
        self.alternative = check_choice(alternative, "alternative", ALTERNATIVES)
        self._effect, self._planned = check_tuning(effect, n)
        # Plain JSON values under fixed names, which the ledger stores. Never changed in place.
        self._state: dict[str, Any] = {"n": 0, "log_e": 0.0, "log_peak": 0.0, "side": 0}
        self._state |= {"totals": False, "growth": [0, 0], "last": [0.0] * 4}

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """A fresh process that acts as the one whose `settings` were stored, by any version."""
        return cls(**{**cls._UNSTATED, **settings})

    @property
    def n(self) -> int:
        """The number of observations so far, over both arms."""
        return int(self._state["n"])

    @property
    def null(self) -> float:
        """The value of the parameter under the null hypothesis."""
        return 0.0

    @property
    def log_evalue(self) -> float:
        """The natural logarithm of the current e-value."""
        return float(self._state["log_e"])

    @property
    def evalue(self) -> float:
        """The current e-value. It can fall as well as rise."""
        return float(exponential(np.array(self.log_evalue)))

    @property
    def log_pvalue(self) -> float:
        """The natural logarithm of `pvalue`."""
        return 0.0 - float(self._state["log_peak"])

    @property
    def pvalue(self) -> float:
        """The anytime-valid p-value: 1 over the largest e-value so far.

        It never rises, unless `TTest` or `PoissonRate` withdraws evidence after a huge value.
        """
        return math.exp(self.log_pvalue)

    @property
    def rejected(self) -> bool:
        """Whether the e-value has ever reached 1 / alpha, and that has not been withdrawn."""
        return self.log_pvalue <= reachable(self.alpha, TOLERANCE, log=True)

    @property
    def estimate(self) -> float:
        """The mean, or the first arm's minus the second's; NaN before there is one."""
        raise NotImplementedError

    @property
    def limits(self) -> tuple[float, float] | None:
        """The confidence sequence's limits at this look alone; one-sided if the test is."""
        return None

    @property
    @in_turn
    def interval(self) -> tuple[float, float] | None:
        """The current confidence limits, which leave out the null just when it is `rejected`.

        What a standing rejection ruled out stays out when the evidence has since fallen.
        """
        if (limits := self.limits) is None:
            return None
        (lower, upper), null = limits, self.null
        if not self.rejected:
            return min(lower, null), max(upper, null)
        if not lower <= null <= upper:
            return limits
        if (SIDES[self.alternative] or self._state["side"] or self.estimate - null) > 0:
            return _just_past(null, lower, math.inf), upper
        return lower, _just_past(null, upper, -math.inf)

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments that make this process afresh."""
        tuning = {"effect": self._effect, "n": self._planned}
        return {"alpha": self.alpha, "alternative": self.alternative, **tuning}

    @property
    def state(self) -> dict[str, Any]:
        """All that the process remembers, as plain values. `restore` takes it back."""
        return {name: copy.deepcopy(value) for name, value in self._state.items()}

    @in_turn
    def restore(self, state: Mapping[str, Any]) -> Self:
        """Continue from the `state` of a process with the same settings."""
        blank = self._blank(state)
        if not blank.keys() - _LATER_FIELDS <= state.keys() <= blank.keys() or any(
            np.size(blank[name]) and np.shape(blank[name]) != np.shape(value)
            for name, value in state.items()
        ):
            raise InputError("state", f"This is not the state of a {type(self).__name__}.")
        unwatched = {"growth": [-1, -1]} if state["n"] else {}
        self._state = blank | unwatched | copy.deepcopy(dict(state))
        return self

    def _fresh(self) -> Self:
        return type(self)(**self.settings)

    def _blank(self, like: Mapping[str, Any]) -> dict[str, Any]:
        """The state of a fresh process of the form that the state `like` has."""
        return self._fresh()._state

    def _promise(self) -> Guarantee:
        return self.procedure.guarantee(self.alpha)

    @property
    def guarantee(self) -> Guarantee:
        """The promise for `rejected` and `pvalue`."""
        if self._state["totals"]:
            return self._promise().assuming(RUNNING_TOTALS, kind="asymptotic")
        return self._promise()

    @property
    def stopping(self) -> Assumption:
        """What a decision to stop may rest on, if the e-value at that moment is to be used."""
        return STOP_ON_ANYTHING

    def _notes(self) -> tuple[Note, ...]:
        return ()

    @in_turn
    def result(self) -> SequentialTest:
        """The evidence now, with its guarantee."""
        options = {k: v for k, v in self.settings.items() if k != "alpha" and v is not None}
        return SequentialTest(
            procedure=self.procedure,
            guarantee=self.guarantee,
            alpha=self.alpha,
            options=options,
            notes=self._notes(),
            statistic=self.evalue,
            log_pvalue=self.log_pvalue,
            n=self.n,
            log_evalue=self.log_evalue,
            estimate=self.estimate,
            interval=self.interval,
        )

    def _after(
        self, state: dict[str, Any], path: Floats, distances: Floats, **fields: Any
    ) -> dict[str, Any]:
        """The state after looks with these log e-values and distances from the null."""
        if np.isnan(path).any() or not all(np.isfinite(v).all() for v in fields.values()):
            raise InputError("x", TOO_LARGE)
        if path[top := path.argmax()] > state["log_peak"]:
            fields |= {"log_peak": float(path[top]), "side": int(np.sign(distances[top]))}
        return {**state, **fields, "log_e": float(path[-1])}

    @in_turn
    def _summarised(
        self, batch: Batch, cumulative: bool | None, add: Callable[[Self], object]
    ) -> Self:
        """Let `add` take in a summary: of new observations, or of all so far."""
        check_choice(cumulative, "cumulative", (None, True, False))
        if not all(arm[0] for arm in batch):
            if not cumulative:
                add(self)
            return self
        old = self._state
        if not cumulative:
            watched = watch_for_totals(old, batch, cumulative)
            add(self)
            self._state = self._state | watched
            return self
        last = _sizes_and_means(batch)
        if last[0] + last[2] < 0.99 * self.n:
            raise InputError("n", f"Running totals cannot fall, and there were {self.n:,} before.")
        if old["totals"] and shifted(*np.array([old["last"][::2], last[::2]]).T[:, None])[0]:
            raise Declined(
                "ramp",
                "The split between the arms has changed, so their totals cover different times. "
                "Give each day's new users instead, or start again from the change.",
            )
        fresh = self._fresh()
        add(fresh)
        self._state = fresh._succeeding(old)
        self._state |= {"totals": True, "last": last, "growth": [-1, -1]}
        return self

    def _succeeding(self, old: dict[str, Any]) -> dict[str, Any]:
        """This state, made from running totals, as the look that follows `old`."""
        kept = ("log_peak", "side") if old["log_peak"] >= self._state["log_peak"] else ()
        return self._state | {name: old[name] for name in kept}

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: n = {self.n:,}, e = {self.evalue:.4g}, "
            f"anytime p = {self.pvalue:.4g}>"
        )


# Stored states may lack these.
_LATER_FIELDS = {"side", "totals", "growth", "last", "cubes", "log_withdrawn"}


def _just_past(null: float, limit: float, towards: float) -> float:
    step = 1e-9 * min(abs(null - limit), max(abs(null), 1))
    return math.nextafter(null + math.copysign(step, towards), towards)


def _sizes_and_means(batch: Batch) -> list[float]:
    return [*(float(value) for arm in batch for value in arm[:2]), 0.0, 0.0][:4]


def watch_for_totals(
    state: Mapping[str, Any], batch: Batch, cumulative: bool | None
) -> dict[str, Any]:
    """Refuse batches that have grown from the first as running totals do.

    "growth" counts the batches in a row that grew, and that grew by a quarter; -1 once one did not.
    """
    before = zip(batch, state["last"][::2], state["last"][1::2], strict=False)
    grew = leapt = cumulative is None
    for (n, mean, squares), old_n, old_mean in before:
        crept = n == old_n and 0 < mean - old_mean < math.sqrt(squares) / (2 * n)
        grew &= n >= 20 and (n > old_n or crept)
        leapt &= n >= max(20, 1.25 * old_n)
    runs = zip(state["growth"], (grew, leapt), strict=True)
    growth = [run + 1 if more and run >= 0 else -1 for run, more in runs]
    if growth[0] >= 5 or growth[1] >= 3:
        raise InputError(
            "cumulative",
            "Each batch has been larger than the last, as running totals are. Those would count "
            "users many times: start again with update_totals. If each batch does hold only new "
            f"users, pass {option('cumulative', False)}.",
        )
    return {"growth": growth, "last": _sizes_and_means(batch)}


def contenders(ceilings: Sequence[float], ends: Sequence[float], peak: float) -> list[int]:
    """The blocks of looks that must be followed one by one: the last, and any that may hold a peak.

    Each block before the last has a ceiling on its log e-values, and its last one in `ends`.
    """
    bar = max([peak, *ends])
    lowest = bar - 1e-9 * (1 + abs(bar))
    return [*(k for k, top in enumerate(ceilings) if not top < lowest), len(ceilings)]


def check_tuning(effect: float | None, n: int | None) -> tuple[float | None, int | None]:
    """The size of the effect expected, or the sample size expected, or neither."""
    if effect is not None and n is not None:
        both = f"Give {option('effect')} or {option('n')}, not both; each sets the same tuning."
        raise InputError("effect", both)
    if effect is not None:
        return check_number(abs(check_number(effect, "effect")), "effect", positive=True), None
    return None, None if n is None else check_count(n, "n", most=LARGEST_COUNT)


def prior_weight(information: float, alpha: float, alternative: Alternative) -> float:
    """The mixture's prior precision that is tightest at `information` (Howard et al. 2021)."""
    surprise = -2 * math.log(alpha if alternative == "two-sided" else min(2 * alpha, 0.5))
    return information / (surprise + math.log1p(surprise))


def observations(values: Data, name: str) -> Floats:
    """One observation, a batch, or (for None) none, as a finite vector."""
    if values is None:
        return np.zeros(0)
    ndim = 1 if isinstance(values, list | tuple) or np.ndim(values) else 0
    return as_floats(values, name, ndim=ndim).reshape(-1)


def check_counts(counts: Floats, name: str) -> None:
    """Raise unless each of `counts` is a whole number from 0 up."""
    bad = (counts < 0) | (counts != np.round(counts)) | (counts > LARGEST_COUNT)
    refuse(bad, counts, name, "counts are whole numbers from 0 up.")


def in_step(size: int, steps: int) -> Ints:
    """How many of `size` observations have come after each of `steps` looks, at an even pace."""
    return np.arange(1, steps + 1) * size // max(steps, 1)
