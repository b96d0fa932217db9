"""Bounds on the true discoveries in a stream of e-values (Fischer and Ramdas 2024)."""

import heapq
import math
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from soric.core import display
from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import TOLERANCE, check_alpha, check_choice
from soric.core.docstrings import documented
from soric.core.evalues import EScale, exponential, log_evalues
from soric.core.labels import as_subset, row_labels
from soric.core.results import Result, result_type
from soric.core.statements import InputError
from soric.online import entries
from soric.online.order import refuse_sorted


@result_type
class OnlineTrueDiscoveries(Result):
    """Lower bounds on the number of real effects, which hold for all sets and times at once.

    Attributes:
        log_e: The e-values' natural logarithms; NaN where missing.

    Examples:
        >>> from soric import online
        >>> online.true_discoveries([50, 0.5, 90, 30]).curve()
        array([1, 1, 2, 2])
    """

    log_e: Floats

    plots: ClassVar[tuple[str, ...]] = ("streams.bounds",)

    @cached_property
    def _factors(self) -> Floats:
        """The log factor by which each test multiplies the evidence."""
        present = ~np.isnan(self.log_e)
        logs, factors = self.log_e[present], np.zeros(len(present))
        if self.options["hedge"]:  # Each stake depends on earlier tests only.
            stake = (np.cumsum(logs > 0) - (logs > 0) + 0.5) / np.arange(1, len(logs) + 1)
            logs = np.logaddexp(np.log1p(-stake), np.log(stake) + logs)
        factors[present] = logs
        return factors

    def curve(self, indices: Data = None) -> Ints:
        """After each test, how many of the set `indices` so far, at least, are real effects.

        `indices` is positions, a Boolean mask, a slice, or labels; by default every test.
        """
        factors, chosen = self._factors, slice(None) if indices is None else indices
        places = np.sort(as_subset(chosen, "indices", len(factors), self.labels, "e"))
        places = places[factors[places] > 0]
        # Any test may be null, so all factors below 1 count against the set.
        needed = -math.log(self.alpha) - TOLERANCE - np.cumsum(np.minimum(factors, 0))
        held: list[float] = []
        total, steps = 0.0, np.zeros(len(factors), np.intp)
        rows = zip(places.tolist(), factors[places].tolist(), needed[places].tolist(), strict=True)
        for place, factor, need in rows:
            if total + factor >= need:  # One more is real; at worst it is the strongest.
                strongest = -heapq.heappushpop(held, -factor)
                total += factor - strongest if strongest > factor else 0
                steps[place] = 1
            else:
                heapq.heappush(held, -factor)
                total += factor
        return steps.cumsum()

    def at_least(self, indices: Data = None) -> int:
        """How many of the set `indices`, at least, are real effects."""
        return int(self.curve(indices).max(initial=0))

    def claim(self) -> str:
        tests = display.counted(self.summary()["m"], "test")
        found = f"At least {self.at_least():,} of {tests} are real effects"
        return f"{found}, with {self.guarantee.headline}."

    def summary(self) -> dict[str, Any]:
        missing = int(np.isnan(self.log_e).sum())
        return {"m": len(self.log_e) - missing, "n_missing": missing, "at_least": self.at_least()}

    def columns(self) -> dict[str, Array]:
        return {"e": exponential(self.log_e), "true_so_far": self.curve()}


@documented(entries.TRUE_DISCOVERIES)
def true_discoveries(
    e: Data,
    *,
    alpha: float = 0.05,
    hedge: bool = True,
    scale: EScale = "e",
    check_order: bool = True,
) -> OnlineTrueDiscoveries:
    """Online bounds on true discoveries, by closed testing with e-values (SeqE-Guard).

    With probability 1 - alpha the bounds hold for every set and at every time together, so you
    may choose the set, and when to stop, by looking. Call it again as the stream grows: earlier
    bounds do not change.

    Args:
        e: The e-values so far, in order of arrival. Missing ones are skipped.
        hedge: Whether to replace each e by 1 - s + s e, where s is about the share of earlier
            e-values above 1. Otherwise the small e-values of nulls soon cancel all evidence.
        scale: "e", or "log" for natural logarithms.
        check_order: Whether to refuse a stream that is sorted by its evidence.

    Returns:
        An object whose `at_least` bounds any set, and whose `curve` does so after each test.

    Examples:
        >>> from soric import online
        >>> online.true_discoveries([50, 0.5, 90, 30]).at_least([0, 2])
        2
    """
    alpha, logs = check_alpha(alpha), np.array(log_evalues(e, scale, "bounds on a stream"))
    if logs.ndim != 1 or not len(logs):
        raise InputError("e", f"e has shape {logs.shape}; give the e-values so far, as a list.")
    if check_order:
        refuse_sorted(exponential(-logs[~np.isnan(logs)]), alpha)
    return OnlineTrueDiscoveries(
        procedure=entries.TRUE_DISCOVERIES,
        guarantee=entries.TRUE_DISCOVERIES.guarantee(alpha),
        alpha=alpha,
        options={"hedge": bool(check_choice(hedge, "hedge", (True, False)))},
        labels=row_labels(e),
        log_e=logs,
    )
