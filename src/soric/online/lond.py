"""Levels based on the number of discoveries, for p-values and e-values. Tests may overlap."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from soric.core.arrays import Data, Floats
from soric.core.checks import check_choice
from soric.core.docstrings import documented
from soric.core.evalues import check_evalues
from soric.core.guarantee import ANY_DEPENDENCE, VALID_PVALUES, Guarantee
from soric.core.inputs import pvalues_of
from soric.core.state import in_turn
from soric.core.statements import InputError
from soric.core.steps import harmonic
from soric.online import entries
from soric.online.gamma import SHARED, Gamma
from soric.online.rule import OnlineRule

_AHEAD = 1024


class CountingRule(OnlineRule):
    """A rule whose level is alpha gamma(t) times a count of discoveries."""

    _dependence, _plus_one = "positive", True

    def __init__(self, alpha: float, gamma: Gamma) -> None:
        super().__init__(alpha, gamma, nonincreasing=False)
        self._open: dict[Hashable, int] = {}
        self._budgets: Floats = np.zeros(0)
        self._first_budget = 0

    def _reserve(self, count: int) -> Any:
        """The budgets alpha gamma(t) of at least the next `count` tests."""
        start = self.n_tests
        if not self._first_budget <= start <= self._first_budget + len(self._budgets) - count:
            stop = start + max(count, _AHEAD)
            budgets = self.alpha * self._gamma.between(start, stop)
            if self._dependence == "any":
                budgets /= harmonic(np.arange(start + 1, stop + 1))
            self._budgets, self._first_budget = budgets, start
        return self._budgets.data[start - self._first_budget :]

    def _multiple(self) -> int:
        return self.n_rejected + 1 if self._plus_one else max(self.n_rejected, 1)

    @property
    @in_turn
    def level(self) -> float:
        """The level at which the next test will be made."""
        return float(self._reserve(1)[0] * self._multiple())

    @property
    @in_turn
    def open_tests(self) -> dict[Hashable, float]:
        """The level of each test that has started and not finished."""
        return {name: self._levels[turn] for name, turn in self._open.items()}

    def _run(self, evidence: Iterable[float], count: int, slack: float) -> None:
        budgets = self._reserve(count)
        multiple = self._multiple()
        add_level, add_decision = self._levels.append, self._rejected.append
        for p, budget in zip(evidence, budgets, strict=False):
            level = budget * multiple
            found = p <= level * slack and level > 0
            if found:
                self.n_rejected += 1
                multiple = self._multiple()
            add_level(level)
            add_decision(found)

    @in_turn
    def start(self, name: Hashable) -> float:
        """Begin a test whose result comes later, and return its level, which is then fixed.

        The level counts only the discoveries finished by now. `name` identifies it to `finish`.
        """
        if name in self._open:
            raise InputError("name", f"The test {name!r} has already started.")
        level = self._begin()
        self._open[name] = self.n_tests - 1
        return level

    def _begin(self) -> float:
        level, self._overlapped = self.level, True
        self._evidence.append(math.nan)
        self._levels.append(level)
        self._rejected.append(False)
        return level

    @in_turn
    def finish(self, name: Hashable, value: float, *, scale: str | None = None) -> bool:
        """Decide the open test `name`, with `value` and `scale` as for `test`."""
        if name not in self._open:
            raise InputError("name", f"No test named {name!r} is open; call start first.")
        turn = self._open[name]
        found = self._decide(turn, self._levels[turn], value, scale)
        del self._open[name]
        return found

    def _decide(self, turn: int, level: float, value: float, scale: str | None) -> bool:
        evidence, tolerance = self._read_one(value, scale)
        found = evidence <= level * (1 + tolerance) and level > 0
        if (place := turn - self._earlier) >= 0:
            self._evidence[place], self._rejected[place] = evidence, found
        self.n_rejected += found
        return found


@documented(entries.LOND, SHARED)
class LOND(CountingRule):
    """LOND, levels based on the number of discoveries: online control of the false discovery rate.

    Test t has level alpha gamma(t) (1 + the discoveries so far). For N planned tests,
    `gamma=[1 / N] * N` is natural. Tests may overlap in time: see `start` and `finish`.

    Args:
        dependence: "positive", or "any", which divides the level by 1 + 1/2 + ... + 1/t.
        plus_one: False multiplies by max(1, discoveries) instead, which is never larger.

    Examples:
        >>> from soric import online
        >>> online.LOND(gamma=[0.25] * 4).test_many([0.01, 0.02, 0.4]).rejected.tolist()
        [True, True, False]
    """

    procedure = entries.LOND

    def __init__(
        self,
        *,
        alpha: float = 0.05,
        gamma: Gamma = "log",
        dependence: Literal["positive", "any"] = "positive",
        plus_one: bool = True,
    ):
        super().__init__(alpha, gamma)
        self._dependence = check_choice(dependence, "dependence", ("positive", "any"))
        self._plus_one = bool(plus_one)

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments that make this rule afresh."""
        return {**super().settings, "dependence": self._dependence, "plus_one": self._plus_one}

    @property
    def guarantee(self) -> Guarantee:
        """The promise for the whole stream."""
        promise = super().guarantee
        if self._dependence == "any":
            assumptions = (VALID_PVALUES, ANY_DEPENDENCE, entries.ORDER, entries.ANY_TIME)
            return replace(promise, assumptions=assumptions)
        return promise.assuming(entries.OVERLAP) if self._overlapped else promise


@documented(entries.ELOND, SHARED)
class ELOND(CountingRule):
    """e-LOND: online control of the false discovery rate from e-values, under any dependence.

    A test is rejected when its e-value reaches 1 / level, with LOND's levels.

    Examples:
        >>> from soric import online
        >>> online.ELOND(gamma=[0.25] * 4).test_many([100, 50, 2]).rejected.tolist()
        [True, True, False]
    """

    procedure = entries.ELOND
    default_scale = "e"

    def __init__(self, *, alpha: float = 0.05, gamma: Gamma = "log"):
        super().__init__(alpha, gamma)

    def _read(self, values: Data, scale: Any) -> tuple[Floats, float, tuple[()]]:
        e, tolerance = check_evalues(pvalues_of(values), scale, "e-LOND")
        with np.errstate(divide="ignore", over="ignore"):
            return np.exp(-e) if scale == "log" else 1 / np.abs(e), tolerance, ()
