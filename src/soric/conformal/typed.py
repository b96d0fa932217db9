"""Telling a measured series from values that were typed, made by a formula or sorted."""

import math

import numpy as np

from soric.core.arrays import Floats

_LONGEST_LIST, _ROUND = 20, 1000  # People type few numbers, of three digits or fewer.
_PRECISION = 1e-6  # Of the largest value; a little above single precision.
_SHORTEST_PIECE = 5
_ROUNDED = 8  # The most that rounding adds to a fourth difference, in the last decimal place.
_CENTRED = 1e-4  # A mean this small, in standard deviations, is no accident.


def _flips(values: Floats) -> int:
    signs = np.sign(values)
    return int(np.count_nonzero(signs[1:] * signs[:-1] < 0))


def _whole(values: Floats) -> Floats:
    """The finite `values` as whole numbers of their last decimal place."""
    values = values[np.isfinite(values)]
    largest = np.abs(values).max(initial=1e-290)
    whole = (values / 10.0 ** math.floor(math.log10(_PRECISION * largest))).astype(float).round()
    common = str(np.gcd.reduce(whole.astype(np.int64)))
    return np.asarray(whole / 10.0 ** (len(common) - len(common.rstrip("0"))))


def _is_wave(steps: Floats) -> bool:
    """Whether whole `steps` bend in proportion to themselves, as those of a sine do."""
    bends, inner = np.diff(steps, 2), steps[1:-1]
    left = bends - inner * (bends @ inner) / (inner @ inner or 1)
    return bool(np.abs(left).max() <= _ROUNDED and np.abs(bends).max() > _ROUND)


def is_typed(values: Floats, sparse: bool = False) -> bool:
    """Whether `values` are a short list of round numbers, or have no noise but their rounding.

    `sparse` allows for ties among most of them.
    """
    whole = _whole(values)
    if len(whole) < _SHORTEST_PIECE or (len(whole) <= _LONGEST_LIST and max(abs(whole)) < _ROUND):
        return True
    steps = np.diff(whole)
    if np.ptp(steps) <= 1:  # A rounded line, whose steps can alternate as those of noise do.
        return True
    periods = np.flatnonzero(whole[1 : len(whole) // 2 + 1] == whole[0])[:_SHORTEST_PIECE] + 1
    repeated = any(np.array_equal(whole[k:], whole[:-k]) for k in periods)
    if repeated or _is_wave(steps):
        return True
    moves = steps[steps != 0] if sparse else steps
    # Noise turns at two rows in three, and a random walk at one in two.
    if 3 * _flips(moves) > max(len(moves), _LONGEST_LIST):
        return False
    third, fourth = (np.abs(np.diff(steps, order)) for order in (2, 3))
    # Rounding alone gives fourth differences of about 1.9.
    if np.minimum(fourth, _ROUNDED).mean() < 2 + 4 / math.sqrt(len(fourth)):
        return True
    # Straight pieces have no third differences. A curve's shrink with their order; noise's grow.
    usual = np.median(third)
    return bool(usual <= 4 * _PRECISION * np.abs(whole).max() or np.median(fourth) < 0.7 * usual)


def is_fitted(y: Floats, predictions: Floats) -> bool:
    """Whether `y` is a record of four digits or more, and `predictions` a level or finer ones.

    Official figures are often smoothed so far that nothing else tells them from a formula.
    """
    recorded, both = _whole(y), _whole(np.append(y, predictions))[: len(y)]
    digits = np.abs(recorded).max()
    level = not np.ptp(predictions) and are_forecasts(y, predictions)  # As the last value is.
    if digits < _ROUND or not (level or digits < np.abs(both).max()):
        return False
    if np.ptp(np.diff(recorded)) <= 1 or not np.diff(recorded, 5).any():  # A polynomial.
        return False
    # Predictions made from `y` itself share its rounding, or leave errors with a mean of 0.
    y, predictions = np.array([y, predictions]) / np.abs([y, predictions]).max()
    errors = y - predictions
    shared = 2 * np.abs(np.diff(errors, 4)).sum() < np.abs(np.diff(y, 4)).sum()
    return not shared and bool(abs(errors.mean()) > _CENTRED * errors.std())


def is_sorted(values: Floats) -> bool:
    """Whether `values` are draws that were sorted, in one piece or several, or before `abs`."""
    steps = np.diff(_whole(values))
    moves = steps[steps != 0]
    rare, usual = sorted((moves[moves > 0], -moves[moves < 0]), key=len)
    # Sorted pieces go back in single leaps, and a series in runs or in small steps.
    if (turns := _flips(moves)) and not (turns == 1 and moves[0] < 0 <= values.min()):
        leaps = turns == 2 * len(rare) and np.median(rare) > 3 * np.median(usual)
        if not leaps or _SHORTEST_PIECE * (len(rare) + 1) > len(values):
            return False
    # The gaps between sorted draws are independent and exponential (Rényi 1953), so the contrast
    # of two neighbours is uniform. The steps of a series are more alike.
    before, after = np.abs(steps[:-1]), np.abs(steps[1:])
    contrasts = (np.abs(after - before) + 1) / (after + before + 1)
    sure = min(2 + len(steps) / 25, 5)  # A z-score; a long series passes any.
    return bool(np.sum(0.5 - contrasts) <= sure * math.sqrt(len(contrasts) / 10))


def are_forecasts(y: Floats, predictions: Floats) -> bool:
    """Whether `predictions` move smoothly or stay at a fitted level; sorting would scatter them."""
    whole = _whole(predictions)
    steps = np.diff(whole)
    if 2 * np.count_nonzero(steps) > len(steps):
        return 3 * _flips(steps) <= len(steps)
    # A series that never turns has left its level behind, and a sorted sample passes through it.
    passed = y.min() < predictions[0] < y.max()
    return not (passed or _flips(steps)) and bool(np.abs(whole).max(initial=0) >= _ROUND)
