"""The rule that turns the course of the calibration rows into a weight for each miss."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from soric.conformal.serial_checks import (
    LAST,
    Course,
    Sides,
    course,
    sampled,
    side_by_side,
    signed_errors,
)
from soric.conformal.stacks import SHORTEST, restarts, stacked
from soric.conformal.typed import are_forecasts, is_sorted, is_typed
from soric.core.arrays import Array, Floats, Ints
from soric.core.dates import oldest_first

WEIGHTS = tuple(2**power for power in range(17))
_FEWEST_ROWS, _FEW_ROWS = 9, 100
# z-scores. Exchangeable rows pass one of the first two in about 1 call in 100, and the last hardly
# ever, since it ends the call.
_ORDERED, _LIKELY, _SURE = 3.3, 2.6, 4.5
# A trend that goes on for as many rows again doubles the misses about this often per unit, with
# room for its own error. It is the least that held the level in simulation.
_DOUBLINGS = 6.5
# A lean adds to the misses about half as much as a rise. In errors that depend on each other, it
# may be the start of a swing, and counts in full on top.
_SIGNED = 0.5
# A classifier's scores vary most with how hard each row is, which hides part of their trend.
_DILUTED = 1.5
_STEEP, _WANDERING = 1.35, 0.3  # The trend of a spread that about triples; a share of variance.
_REPEATS = 0.25  # The share of responses equal to the one before, in sorted or grouped rows.
_ROUNDING = 1e-14  # Errors that differ by this share of the responses are the same.


class Rows(NamedTuple):
    """The calibration rows, with what `course` takes. `sparse` allows for ties in most scores."""

    scores: Floats
    sides: Sides | None = None
    chances: Floats | None = None
    groups: Ints | None = None
    sparse: bool = False

    def at(self, rows: Ints | slice) -> "Rows":
        """These `rows` alone."""
        sides = None if self.sides is None else (self.sides[0][rows], self.sides[1][rows])
        chances, groups = (None if each is None else each[rows] for each in self[2:4])
        return Rows(self.scores[rows], sides, chances, groups, self.sparse)


class Reading(NamedTuple):
    """The `rows` in an order, which is `known` if dates or a stack of series vouch for it."""

    rows: Rows
    known: bool


def _is_arranged(rows: Rows) -> bool:
    """Whether the errors were typed or sorted, so that their order says nothing of time."""
    errors = rows.scores if rows.sides is None else signed_errors(rows.sides)
    if is_typed(rows.scores, rows.sparse) or is_typed(errors, rows.sparse):
        return True
    # Sorting scatters the predictions.
    return (is_sorted(rows.scores) or is_sorted(errors)) and not _has_forecasts(rows)


def _has_forecasts(rows: Rows) -> bool:
    return rows.sides is not None and are_forecasts(rows.sides[1])


def _is_sorted_by_side(rows: Rows) -> bool:
    """Whether the rows were sorted by response or prediction, which moves the errors too."""
    if rows.sides is None:
        return False
    y, predictions = rows.sides
    if is_sorted(predictions) and not is_typed(predictions):
        return True
    return is_sorted(y) and not _has_forecasts(rows)


def weight_of(rows: Rows, known: bool = False) -> int | None:
    """The weight of a miss for `rows` in this order; None if no fixed threshold would hold.

    It is 0 if nothing says that the order is one of time, unless that is `known`.
    """
    read = rows.at(sampled(len(rows.scores)))
    if len(read.scores) < _FEWEST_ROWS:
        return 0
    if read.sides and np.ptp(signed_errors(read.sides) / 4) < _ROUNDING * np.abs(read.sides[0]).max():
        return 0
    seen = course(read.scores, read.sides, read.chances, read.groups)
    # A classifier's scores are made of its chances, so an order in those is one in the errors.
    own = seen.errors if rows.chances is None else max(seen.errors, seen.others)
    # Gaps would make a formula's steps look noisy, so its signs are sought in adjacent rows.
    last = rows.at(LAST)
    if last.groups is not None:
        last = last.at(np.argsort(last.groups, kind="stable"))
    ordered = max(seen.errors, seen.others, seen.lag) > _ORDERED or seen.growth > _LIKELY
    # A few short series vary too fast for the rest.
    if not (known or ordered) and read.sides and len(read.scores) <= _FEW_ROWS:
        ordered = restarts(read.sides[1])
    if not (known or (ordered and not _is_arranged(last))):
        return 0
    trend = max(seen.rise, _SIGNED * seen.lean)
    steep = trend > max(_STEEP, _SURE * seen.noise)
    if own > _SURE and (steep or seen.wandering > _WANDERING):
        repeats = read.sides and np.mean(read.sides[0][1:] == read.sides[0][:-1]) >= _REPEATS
        if not repeats and (known or not _is_sorted_by_side(last)):
            return None
    if seen.errors > _LIKELY:
        trend = max(seen.rise, 0) + seen.lean
    trend *= 1 if rows.chances is None else _DILUTED
    doublings = max(math.floor(_DOUBLINGS * trend), max(own, seen.growth) > _ORDERED)
    return WEIGHTS[min(doublings, len(WEIGHTS) - 1)]


def _orders(rows: Rows, dates: Array | None) -> Iterator[tuple[Rows, bool]]:
    """The orders in which to read the `rows`, and whether dates vouch for each."""
    if dates is not None and (order := oldest_first(dates)) is not None:
        yield rows.at(order), True
        # Merging several series by date hides how each one wanders, so those are read as given too,
        # and so are rows that mostly lack a date.
        steps = np.diff(order)
        if 2 * len(order) > len(dates) and ((steps > 0).all() or (steps < 0).all()):
            return
    yield rows if rows.groups is None else rows.at(side_by_side(rows.groups)), False


def _weights(given: Rows, dates: Array | None) -> Iterator[int | None]:
    for rows, dated in _orders(given, dates):
        yield (weight := weight_of(rows, dated))
        if rows.groups is not None:
            # Groups that wander each their own way would cancel, so the largest is read alone too.
            largest = np.bincount(rows.groups, minlength=1).argmax()
            yield weight_of(rows.at(np.flatnonzero(rows.groups == largest)), dated)
        elif weight and not dated and (last := rows.at(LAST)).sides:
            if (series := stacked(last.scores, *last.sides, len(rows.scores))) is not None:
                yield weight_of(last._replace(groups=series).at(side_by_side(series, SHORTEST)), True)


def miss_weight(rows: Rows, dates: Array | None) -> int | None:
    """The largest weight that any order of `rows` calls for; None if their errors drift."""
    found = 1
    for weight in _weights(rows, dates):
        if weight is None:
            return None
        found = max(found, weight)
    return found
