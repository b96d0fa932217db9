"""P-values on a grid: rounded ones, and shares k / B of permutations.

A p-value of 0.001 may have been 0.00149, or 1 of 1,000 permutations. Taken as they stand, 50 such
nulls give a false discovery in 7% or 10% of lists at the level 0.05. Reading k / B as
(k + 1) / (B + 1) mends both. But typed examples and valid permutation p-values lie on grids too,
and should give what every other program gives. So values are raised only where they may be
either kind, and are coarse enough for that to matter.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from soric.core import reporting
from soric.core.arrays import Array, Bools, Data, Floats, Ints
from soric.core.compiled import spans
from soric.core.scales import Scale, from_log, level_on
from soric.core.statements import Note

FEWEST = 4  # Fewer values show no grid.
SURE = 20  # Shorter lists may have been typed.
_BY_CHANCE = 0.01
_LARGE = 0.1 + 1e-6
_HARMLESS = 0.005  # A grid adds at most about m * step to an error rate.
_DENSE = 0.5
_PILE = 3
_DECIMAL = 10 ** (reporting.UNROUNDED - 1)
_DRAWS = range(100, 10**6 + 1)
# A usual number of draws divides one of these, and is a multiple of 50 or one less. Valid p-values
# are shares of one more, or of all arrangements.
_MULTIPLES = (30 * _DECIMAL, math.lcm(999, 4999, 9999))
_HIGH = 0.9 - 1e-6
_SAMPLE = 32
_BLOCK = 1 << 16  # A long list is read in pieces that fit the cache.


@dataclass(frozen=True)
class Exact:
    """P-values to be taken as they stand, even if they look rounded.

    Attributes:
        pvalue: The values, in any form that a procedure takes.

    Examples:
        >>> import soric
        >>> p = [0.001] + [k / 50 for k in range(1, 49)] + [0.999]
        >>> soric.adjust(soric.Exact(p)).n_rejected
        1
    """

    pvalue: Data


class Checked(Exact):
    """P-values that one procedure has checked and hands to another, which takes them as whole."""


def _on_grid(p: Floats, steps: int, tolerance: float) -> bool:
    multiples = p * steps
    return not (np.abs(multiples - np.rint(multiples)) > tolerance * multiples).any()


def _denominator(p: Floats, tolerance: float) -> int:
    """The least number that makes all these values whole; 0 if there is none of a usual size."""
    steps = 1
    for some in (p[:_SAMPLE], p):
        if _on_grid(some, steps, tolerance):
            continue
        if _on_grid(some, _DECIMAL, tolerance):
            coarse = next(
                10**k for k in range(reporting.UNROUNDED) if _on_grid(some, 10**k, tolerance)
            )
            units = np.rint(some * coarse).astype(np.int64)
            steps = coarse // int(np.gcd.reduce(units, initial=coarse))
            continue
        while not _on_grid(some, steps, tolerance):
            off = np.abs(some * steps - np.rint(some * steps)) > tolerance * some * steps
            share = Fraction(float(some[off.argmax()])).limit_denominator(_DRAWS[-1])
            finer = math.lcm(steps, share.denominator)
            if not steps < finer <= _DRAWS[-1] or tolerance > 1e-9:
                return 0
            steps = finer
    return steps


@dataclass(frozen=True)
class Grid:
    """What some p-values show of rounding. Those of a list's parts can be added.

    Attributes:
        steps: All but the least value are multiples of 1 / steps; 0 if they lie on no grid.
        n_high: How many lie from 0.9 on, and `n_ones` how many of those are 1.
        large_steps: In a short list, the `steps` of the values above 0.1 alone; else 0.
    """

    steps: int = 1
    least: float = math.inf
    n_least: int = 0
    largest: float = 0.0
    count: int = 0
    tolerance: float = 0.0
    n_high: int = 0
    n_ones: int = 0
    large_steps: int = 0

    @classmethod
    def of(cls, values: Array, scale: Scale, tolerance: float) -> "Grid":
        """The grid of these values, of which some may be missing, to a relative `tolerance`."""
        if len(values) > _BLOCK:
            grid = cls()
            for block in spans(len(values), _BLOCK):
                if not (grid := grid + cls.of(values[block], scale, tolerance)).steps:
                    break
            return grid
        tolerance = reporting.slack(tolerance, scale)
        for some in (values[:_SAMPLE], values):
            p = reporting.plain(some[~np.isnan(some)], scale)
            least = float(p.min(initial=math.inf))
            rest = p[p > least]
            if not (steps := _denominator(rest, tolerance)):
                return cls(0)
        top = int(np.count_nonzero(p > _HIGH)), int(np.count_nonzero(p == 1))
        largest = float(p.max(initial=0))
        large = _denominator(p[p > _LARGE], tolerance) if len(p) < SURE else 0
        return cls(steps, least, len(p) - len(rest), largest, len(p), tolerance, *top, large)

    def __add__(self, other: "Grid") -> "Grid":
        low, high = sorted((self, other), key=lambda grid: grid.least)
        tolerance, tied = max(low.tolerance, high.tolerance), low.least == high.least
        steps = math.lcm(low.steps, high.steps)
        if high.count and not tied:
            steps = math.lcm(steps, _denominator(np.array([high.least]), tolerance))
        n_least, largest = low.n_least + tied * high.n_least, max(low.largest, high.largest)
        steps *= steps <= _DECIMAL
        top = low.n_high + high.n_high, low.n_ones + high.n_ones
        count = low.count + high.count
        parts = (each.large_steps for each in (low, high) if each.count)
        large = math.lcm(*parts) if count < SURE else 0
        return Grid(steps, low.least, n_least, largest, count, tolerance, *top, large)

    @property
    def looks_typed(self) -> bool:
        """Whether the large values have coarser steps than the rest, as in 0.004, 0.021, 0.3."""
        return bool(self.large_steps % self.steps)

    def rounding(self, m: int) -> "Rounding | None":
        """How to raise the values of families of `m` tests; None if they are to stand."""
        if self.count < FEWEST or self.steps < 10 or m <= _HARMLESS * self.steps:
            return None
        decimal = next((10**k for k in range(reporting.UNROUNDED) if 10**k % self.steps == 0), 0)
        if self.steps != decimal and self.steps not in _DRAWS:
            return None
        # A table's zeros have been read as half the last decimal already.
        read_zero = reporting.zero_bound(round(math.log10(decimal or 1)), self.count)
        has_zero = not self.least or math.isclose(self.least, read_zero, rel_tol=self.tolerance)
        # A few decimals from a paper must stand, unless the steps are so wide that a 0 says little.
        is_wide = has_zero and self.steps == _DRAWS[0]
        if self.looks_typed or (self._is_few_decimals(decimal) and not is_wide):
            return None
        is_decimal = self.steps == decimal
        found = Rounding(self.steps, is_count=not (is_decimal and self._rules_out_shares()))
        if has_zero:
            return found
        units = self.least * self.steps
        is_usual = self.steps % 50 in (0, 49) and any(n % self.steps == 0 for n in _MULTIPLES)
        on_grid = math.isclose(units, round(units), rel_tol=self.tolerance)
        if not (on_grid and (is_decimal or is_usual)):
            return None
        # Given that none is 0, nulls of both kinds are valid as they stand. All the harm is in a
        # lone null that could have been 0, and passed. Long lists reject no lone value; and a pile
        # at the first step with none below it is the floor of a permutation test.
        at_floor = round(units) == 1 and self.n_least >= _PILE
        if at_floor or m >= _DENSE * self.steps or self.largest <= reporting.HIGHEST_CUT:
            return None
        return found

    def _is_few_decimals(self, decimal: int) -> bool:
        """Whether a short list is on no coarser grid than multiples of 1 / `decimal` may be."""
        if self.count >= SURE or not decimal:
            return False
        return bool((self.steps / decimal) ** (self.count - self.n_least) > _BY_CHANCE)

    def _rules_out_shares(self) -> bool:
        """Whether 1 is rarer than the steps below it: rounding makes it half as common."""
        if self.steps not in _DRAWS:
            return True
        per_step = (self.n_high - self.n_ones) / (self.steps / 10)
        # The root of a count has a standard deviation of 1/2, so one list of shares in six passes.
        return self.n_ones > 0 and math.sqrt(per_step) - math.sqrt(self.n_ones + 0.75) > 0.5


@dataclass(frozen=True)
class Rounding:
    """Values rounded to multiples of 1 / steps. If `is_count`, they may be shares of draws."""

    steps: int
    is_count: bool

    def applied(self, values: Array, scale: Scale) -> Floats:
        """Valid p-values in place of these, on the same scale."""
        units = np.floor(reporting.plain(values, scale) * self.steps + 0.25)
        raised = (units + 1) / (self.steps + 1) if self.is_count else (units + 0.5) / self.steps
        np.minimum(raised, 1, out=raised)
        return raised if scale == "p" else from_log(np.log(raised), scale)

    @property
    def reading(self) -> str:
        """What is done to the p-values, as the end of a sentence."""
        if self.is_count:
            return (
                f"look rounded, or like shares k / {self.steps:,} of permutations. Either can be "
                f"too small, so each is read as (k + 1) / {self.steps + 1:,}."
            )
        return (
            f"look rounded to {math.log10(self.steps):.0f} decimals. Each is read as "
            f"{0.5 / self.steps:g} more, the most that it can have been."
        )

    @property
    def note(self) -> Note:
        """What was done, and how to avoid it."""
        return Note(
            "rounded",
            f"The p-values {self.reading} Unrounded values may give more discoveries. "
            "soric.Exact(p), or `soric adjust --exact`, takes them as they stand.",
        )


def may_be_rounded(least: float, tolerance: float, scale: Scale) -> bool:
    """Whether a list with this least p-value needs a closer look. Nearly none does."""
    margin = reporting.slack(tolerance, scale) * least
    return any(abs(math.remainder(least * n, 1)) <= margin * n for n in _MULTIPLES)


def zero_reading(values: Floats, scale: Scale, tolerance: float) -> float:
    """What a 0 stands for among these values, if they are rounded or shares of draws; else 0."""
    count = int(np.count_nonzero(values == values))
    bound = reporting.zero_bound(reporting.decimals_needed(values, scale, tolerance), count)
    if bound or count < FEWEST:
        return bound
    grid = Grid.of(values, scale, tolerance)
    return 1 / (grid.steps + 1) if grid.steps in _DRAWS and not grid.looks_typed else 0.0


def _by_family(p: Floats, grid: Grid, codes: Ints, sizes: Ints) -> tuple[Rounding | None, Bools]:
    """The rounding of a list, and the entries whose family would be raised in a call of its own."""
    least, largest = np.full(len(sizes), math.inf), np.zeros(len(sizes))
    np.fmin.at(least, codes, p)
    np.fmax.at(largest, codes, p)
    n_least, count, n_high, n_ones = (
        np.bincount(codes[rows], None, len(sizes))
        for rows in (p == least[codes], p == p, p > _HIGH, p == 1)
    )
    found, raised = None, np.zeros(len(sizes), dtype=bool)
    for k in np.flatnonzero(count >= FEWEST):
        facts = least[k], n_least[k], largest[k], count[k], grid.tolerance, n_high[k], n_ones[k]
        if rounding := Grid(grid.steps, *facts, grid.large_steps).rounding(sizes[k]):
            found, raised[k] = found if found and found.is_count else rounding, True
    return found, raised[codes]


def raise_rounded(
    given: Floats, scale: Scale, tolerance: float, codes: Ints | None, sizes: Ints | None
) -> tuple[Note, ...]:
    """Put the most that they can have been in place of rounded values, and say so.

    `codes` and `sizes` are the families'. With no `sizes` only zeros are raised, as suits a sum.
    """
    flat, bound = given.ravel(), 0.0
    zeros = flat == reporting.zero_on(scale)
    if zeros.any():
        bound = zero_reading(flat, scale, tolerance)
    rounding: Rounding | None = None
    rows: Bools | slice = slice(None)
    if (
        sizes is not None
        and sizes.max() >= FEWEST
        and (grid := Grid.of(flat, scale, tolerance)).steps
    ):
        if codes is None:
            rounding = grid.rounding(int(sizes[0]))
        else:
            rounding, rows = _by_family(reporting.plain(flat, scale), grid, codes, sizes)
    notes: tuple[Note, ...] = ()
    if rounding:
        raised = flat[rows]
        for block in spans(len(raised), _BLOCK):
            raised[block] = rounding.applied(raised[block], scale)
        flat[rows], notes = raised, (rounding.note,)
        zeros[rows] = False
    if bound and zeros.any():
        flat[zeros] = level_on(scale, bound)
        notes += (reporting.zero_note(int(zeros.sum()), bound),)
    return notes
