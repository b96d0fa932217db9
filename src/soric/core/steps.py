"""Step rules: how sorted p-values become adjusted ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, ClassVar, Protocol

import numpy as np

from soric.core.arrays import Floats, Ints
from soric.core.compiled import in_threads, spans
from soric.core.scales import at_least_one, multiply

LARGE = 500_000  # From here on, threads repay their start-up.
BLOCK = 1 << 17

_SCORED_AT_ONCE = 1 << 16
_SIGNED, _UNSIGNED = np.dtype(np.int64), np.dtype(np.uint64)


class Rule(Protocol):
    """How a procedure adjusts sorted values."""

    @property
    def prefix_decides(self) -> bool:
        """Whether values above alpha can be dropped without changing any decision."""

    def __call__(self, ascending: Floats, m: Any, log: bool) -> None:
        """Overwrite each row, one family sorted upwards, with its adjusted values.

        `m` is the family size: a float, or a column with one per row. Values may exceed 1.
        """


@dataclass(frozen=True)
class Steps:
    """A rule that scores each rank, then takes a running minimum (up) or maximum (down).

    Attributes:
        factor: What the value at a rank is multiplied by, given the ranks and m. It is at
            least 1, and never rises with the rank.
        up: Whether this is a step-up rule.
        combine: What to do with value and factor instead of multiplying.
    """

    factor: Callable[[Floats, Any], Any]
    up: bool
    combine: Callable[..., Floats] = multiply
    prefix_decides: ClassVar[bool] = True

    def __call__(self, ascending: Floats, m: Any, log: bool) -> None:
        """As a `Rule`. One family may also be a 1-D array, on which NumPy's calls are cheaper."""
        count = ascending.shape[-1]
        if count > BLOCK and ascending.size == count:
            return self._in_blocks(np.atleast_2d(ascending)[0], np.asarray(m).item(), log)
        factors = _remembered_factors if type(m) is float else _factors
        scores = self.combine(ascending, factors(self.factor, count, m), log=log)
        return _running_extreme(scores, self.up, log, ascending)

    def plateau(self, values: Floats, m: float) -> tuple[Ints, float] | None:
        """Where the plain values that need an order lie, and what all the others adjust to.

        Familywise rules and BY reach their largest adjusted value early. None if this does not.
        """

        def factor(rank: int) -> float:
            return float(np.asarray(self.factor(np.array([float(rank)]), m)).item())

        count = len(values)
        if not self.up:  # One score of 1 settles all that follow. A Šidák score rounds to it.
            cutoff = min(50 / m, 1.0)
            small = np.flatnonzero(values <= cutoff)
            beyond = self.combine(np.array([cutoff]), factor(min(len(small) + 1, count)), log=False)
            return (small, 1.0) if beyond.item() >= 1 else None
        if self.combine is not multiply or factor(count - 1) < 2:
            return None
        # Above 1 / factor(r), a value of rank r or less scores over 1. Only the last may not.
        cutoff = 1 / factor(max(1, int(np.count_nonzero(values <= 1 / factor(count - 1)))))
        small = np.flatnonzero(values <= cutoff)
        return (small, min(values.max() * factor(count), 1.0)) if len(small) < count else None

    def _in_blocks(self, ascending: Floats, m: float, log: bool) -> None:
        def score(block: slice) -> None:
            ranks = np.arange(block.start + 1.0, block.stop + 1)
            scores = self.combine(ascending[block], self.factor(ranks, m), log=log)
            _running_extreme(scores, self.up, log, ascending[block])

        blocks = spans(len(ascending), _SCORED_AT_ONCE)
        in_threads(score, blocks)
        for earlier, block in pairwise(blocks[::-1] if self.up else blocks):
            carry = ascending[earlier.start if self.up else earlier.stop - 1]
            _carry_into(ascending[block], carry, self.up)


def _factors(factor: Callable[[Floats, Any], Any], count: int, m: Any) -> Any:
    return factor(np.arange(1.0, count + 1), m)


_remembered_factors = lru_cache(16)(_factors)  # Simulations repeat one small size many times.


def _running_extreme(scores: Floats, up: bool, log: bool, out: Floats) -> None:
    """Each row's minimum from the right (up) or maximum from the left. `scores` is spoilt.

    NumPy compares integers three times as fast. Floats of one sign order as their bits do: upwards
    if they are positive, and downwards if they are logs capped at 0.
    """
    if log:
        np.minimum(scores, 0.0, out=scores)
    kind = _UNSIGNED if log else _SIGNED
    bits, target = scores.view(kind), out.view(kind)
    if up:
        bits, target = bits[..., ::-1], target[..., ::-1]
    (np.fmax if up == log else np.fmin).accumulate(bits, -1, None, target)


def _carry_into(block: Floats, carry: float, up: bool) -> None:
    """Continue a running extreme from the neighbouring block; this one is already monotone."""
    start = np.searchsorted(block, carry)
    block[slice(start, None) if up else slice(start)] = carry


def _bh_factor(ranks: Floats, m: Any) -> Any:
    return m / ranks


BH = Steps(_bh_factor, up=True)


def harmonic(m: Any) -> Any:
    """1 + 1/2 + ... + 1/m, for a number or an array."""
    n = np.maximum(m, len(_HARMONIC))
    series = np.log(n) + np.euler_gamma + 1 / (2 * n) - 1 / (12.0 * n * n) + 1 / (120 * n**4.0)
    small = np.minimum(m, len(_HARMONIC) - 1).astype(np.intp)
    return np.where(np.less(m, len(_HARMONIC)), _HARMONIC[small], series)[()]


_HARMONIC = np.concatenate([[0], np.cumsum(1 / np.arange(1, 256))])


def _by_factor(ranks: Floats, m: Any) -> Any:
    return m * harmonic(m) / ranks


BY = Steps(_by_factor, up=True)


def _all_tests(ranks: Floats, m: Any) -> Any:
    return m


def _tests_left(ranks: Floats, m: Any) -> Any:
    return (m + 1) - ranks


BONFERRONI = Steps(_all_tests, up=False)
HOLM = Steps(_tests_left, up=False)
HOCHBERG = Steps(_tests_left, up=True)
SIDAK = Steps(_all_tests, up=False, combine=at_least_one)
HOLM_SIDAK = Steps(_tests_left, up=False, combine=at_least_one)
