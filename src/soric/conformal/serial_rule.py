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
from soric.conformal.stacks import SHORTEST, stacked
from soric.conformal.typed import are_forecasts, is_fitted, is_sorted, is_typed
from soric.core.arrays import Array, Floats, Ints
from soric.core.dates import oldest_first
from soric.core.statements import Declined, option

WEIGHTS = tuple(1 << power for power in range(21))
_FEWEST_ROWS, _FEW_ROWS = 9, 100
_ENOUGH_ROWS = 16  # Fewer can hide a steep trend, so each one short of this doubles the weight.
_ORDERED = 20.0  # Exchangeable rows pass this Bayes factor in about 1 call in 100.
_LIKELY, _SURE = 2.6, 5.0  # z-scores. Chance hardly ever passes the last, which ends the call.
# A trend that goes on for as many rows again doubles the misses about this often per unit, with
# room for its own error. It is the least that held the level in simulation.
_DOUBLINGS = 6.5
_LEAN = 0.5  # A lean adds to the misses about half as much as a rise.
_FAST = 0.8  # Beyond this rise, ranks understate the growth, and it may compound.
_SWING = 8.0  # The trend per share of variance in a wandering level.
# A classifier's scores vary most with how hard each row is, which hides part of their trend.
_DILUTED = 1.5
_STEEP, _WANDERING = 1.35, 0.3  # The trend of a spread that about triples; a share of variance.
_REPEATS = 0.25  # The share of responses equal to the one before, in sorted or grouped rows.
_ROUNDING = 1e-14  # Errors that differ by this share of the responses are the same.


class Rows(NamedTuple):
    """The calibration rows, as `course` takes them. `sparse` allows for ties in most scores."""

    scores: Floats
    sides: Sides | None = None
    chances: Floats | None = None
    groups: Ints | None = None
    sparse: bool = False

    def at(self, rows: Ints | slice) -> "Rows":
        """These `rows` alone."""
        sides = None if self.sides is None else (self.sides[0][rows], self.sides[1][rows])
        chances = None if self.chances is None else self.chances[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Rows(self.scores[rows], sides, chances, groups, self.sparse)

    def course(self) -> Course:
        """What these rows show, in this order."""
        return course(self.scores, self.sides, self.chances, self.groups)

    def largest_group(self) -> "Rows":
        """The rows of the largest group."""
        if self.groups is None:
            return self
        return self.at(
            np.flatnonzero(self.groups == np.bincount(self.groups, minlength=1).argmax())
        )

    def adjacent(self) -> "Rows":
        """The last rows of one group, or of short ones in turn; gaps make a formula look noisy."""
        rows = self.largest_group()
        if self.groups is not None and len(rows.scores) < _FEWEST_ROWS:
            rows = self.at(np.argsort(self.groups, kind="stable"))
        return rows.at(LAST)


def ways_on() -> str:
    """What a user can do about rows that behave as a series."""
    return (
        "If the new points are drawn like these rows, as after a random split that left them in "
        f"order, {option('robust', False)} gives the usual, sharper answer. For intervals at later "
        "times, use conformal.adaptive (the command's --adaptive)."
    )


def _is_exact(sides: Sides) -> bool:
    return bool(np.ptp(sides[0] / 4 - sides[1] / 4) < _ROUNDING * np.abs(sides[0]).max())


def _is_arranged(rows: Rows) -> bool:
    """Whether the errors were typed or sorted, so that their order says nothing of time."""
    errors = [rows.scores]
    if rows.sides is not None:
        if np.array_equal(rows.sides[0][:-1], rows.sides[1][1:]):  # The naive forecast.
            return False
        errors.append(signed_errors(rows.sides))
    typed = any(is_typed(each, rows.sparse) for each in errors)
    if typed and not (rows.sides and is_fitted(*rows.sides)):
        return True
    return any(map(is_sorted, errors)) and not (rows.sides and are_forecasts(*rows.sides))


def _is_sorted_by(y: Floats, predictions: Floats) -> bool:
    if is_sorted(predictions) and not is_typed(predictions):
        return True
    return is_sorted(y) and not are_forecasts(y, predictions)


def _drifts(seen: Course, rows: Rows, dated: bool) -> bool:
    """Whether the errors grow too fast, or wander too far, for any fixed threshold."""
    steep = max(seen.rise, _LEAN * seen.lean) > max(_STEEP, _SURE * seen.noise)
    if seen.errors <= _SURE or not (steep or seen.wandering > _WANDERING):
        return False
    if (sides := rows.adjacent().sides) is None:
        return True
    # Grouped or sorted rows move the errors without any drift.
    repeats = np.mean(sides[0][1:] == sides[0][:-1]) >= _REPEATS
    return not repeats and (dated or not _is_sorted_by(*sides))


def _check_drift(seen: Course, rows: Rows, dated: bool) -> None:
    if _drifts(seen, rows, dated):
        raise Declined(
            "drifting_errors",
            "The calibration errors behave as a time series that grows fast or drifts like a "
            f"random walk, so no fixed threshold would hold for later points. {ways_on()}",
        )


def _weight(seen: Course, diluted: bool) -> int:
    """The weight that allows for how far the errors could move over as many rows again."""
    rise = max(seen.rise, 0) + max(seen.rise - _FAST, 0)
    swing = _SWING * seen.wandering if seen.errors > _LIKELY else 0
    trend = max(rise, _LEAN * seen.lean, swing)
    doublings = math.floor(_DOUBLINGS * trend * (_DILUTED if diluted else 1))
    dependent = seen.evidence.errors > _ORDERED
    return WEIGHTS[min(max(doublings, dependent, _ENOUGH_ROWS - seen.n), len(WEIGHTS) - 1)]


def series_course(rows: Rows, dated: bool = False) -> Course | None:
    """The course of `rows` in this order; None if undated rows show no series.

    Raises:
        Declined: If the errors drift.
    """
    read = rows.at(sampled(len(rows.scores)))
    if len(read.scores) < _FEWEST_ROWS or (read.sides and _is_exact(read.sides)):
        return None
    seen = read.course()
    ordered = dated or seen.evidence.order > _ORDERED
    if not ordered or (not dated and _is_arranged(rows.adjacent())):
        return None
    _check_drift(seen, rows, dated)
    return seen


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


def _stack_course(rows: Rows, seen: Course) -> Course | None:
    """The course that stacked series share, if `rows` with the course `seen` look like several."""
    if seen.evidence.acyclic <= _ORDERED:  # The phases of a cycle are no ages.
        return None
    last = rows.at(LAST)
    series = stacked(last.scores, last.sides, len(rows.scores), seen.evidence.length)
    if series is None:
        return None
    read = last._replace(groups=series).at(side_by_side(series, SHORTEST))
    if len(read.scores) < _FEWEST_ROWS:
        return None
    shared = read.course()
    # Ranked candidates fall within each query, and scores that clearly fall miss no more.
    if rows.sides is None and shared.rise < -_LIKELY * math.sqrt(12 / shared.n):
        return None
    # Chance can suggest both the series and their drift in a few rows, and so can kinds of row in
    # turn in scores alone. Neither is declined.
    if shared.n > _FEW_ROWS and rows.sides is not None:
        _check_drift(shared, read, dated=True)
    return shared


def _courses(given: Rows, dates: Array | None) -> Iterator[Course | None]:
    for rows, dated in _orders(given, dates):
        yield (seen := series_course(rows, dated))
        if rows.groups is not None:
            # Groups that wander each their own way would cancel, so the largest is read alone too.
            yield series_course(rows.largest_group(), dated)
        elif seen and not dated:
            yield _stack_course(rows, seen)


def miss_weight(rows: Rows, dates: Array | None) -> int:
    """The largest weight that any order of the `rows` calls for, the order of `dates` included."""
    diluted = rows.chances is not None
    return max((_weight(seen, diluted) for seen in _courses(rows, dates) if seen), default=1)
