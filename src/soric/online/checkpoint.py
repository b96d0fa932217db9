"""An online rule that goes on from a small checkpoint, without the tests that led to it."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from soric.core.arrays import Floats
from soric.core.rounding import Exact
from soric.core.statements import InputError
from soric.online.investing import Investing
from soric.online.lond import CountingRule
from soric.online.piles import Piles
from soric.online.rule import OnlineRule


class Resumable:
    """Drives a rule whose history someone else keeps. Its levels are the same to the last bit."""

    def __init__(self, rule: OnlineRule) -> None:
        self.rule = rule

    def checkpoint(self) -> tuple[dict[str, Any], Floats, Floats]:
        """The counters, the payouts of the present block of ticks, and the new rewards."""
        rule = self.rule
        counters: dict[str, Any] = {"n_tests": rule.n_tests, "n_rejected": rule.n_rejected}
        if not isinstance(rule, Investing):
            return counters, np.zeros(0), np.zeros(0)
        counters |= {"tick": rule._tick, "atom": rule._atom, "owed": rule._owed}
        if rule._piles:
            counters["piles"] = asdict(rule._piles)
        return counters, rule._payouts.block(rule._tick), np.array(rule._payouts.earned)

    def resume(self, counters: dict[str, Any], due: Floats, recall: Callable[[], Floats]) -> None:
        """Take up a checkpoint. `recall()` gives all rewards before it, and is seldom needed."""
        rule = self.rule
        rule._earlier, rule.n_rejected = counters["n_tests"], counters["n_rejected"]
        del rule._evidence[:], rule._levels[:], rule._rejected[:]
        if isinstance(rule, Investing):
            rule._tick, rule._atom, rule._owed = (counters[k] for k in ("tick", "atom", "owed"))
            if rule._piles:
                rule._piles = Piles(**counters["piles"])
            rule._payouts.resume(rule._tick, due, recall)

    def test(
        self, values: list[float], scale: str, check_order: bool
    ) -> tuple[list[float], list[int]]:
        """The levels and decisions of the next tests."""
        # A recorded value is exact, whatever the batch around it looks like.
        evidence, tolerance, _ = self.rule._read(Exact(np.array(values)), scale)
        if check_order:
            self.rule._check_order(evidence)
        start = self.rule._extend(evidence, tolerance)
        return self.rule._levels[start:].tolist(), self.rule._rejected[start:].tolist()

    def _overlapping(self) -> CountingRule:
        if not isinstance(self.rule, CountingRule):
            raise InputError("overlap", "Only LOND and e-LOND allow tests that overlap in time.")
        return self.rule

    def start(self) -> float:
        """Begin the next test, and give its level."""
        return self._overlapping()._begin()

    def finish(self, turn: int, level: float, value: float, scale: str) -> bool:
        """Decide the test at this position, from 0, which began at `level`."""
        return self._overlapping()._decide(turn, level, value, scale)
