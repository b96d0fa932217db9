"""Telling a measured series from values that were sorted, typed or made by a formula."""

import math

import numpy as np

from soric.core.arrays import Floats, Ints
from soric.core.ranking import mid_ranks

_FEWEST_CHANGES, _FEWEST_AMOUNTS = 20, 6


def _turns(steps: Floats) -> int:
    signs = np.sign(steps)
    return int(np.count_nonzero(signs[1:] * signs[:-1] < 0))


def _turns_often(values: Floats, sparse: bool = False) -> bool:
    """Whether `values` change direction as often as noisy data do.

    Noise turns at two rows in three, a random walk at one in two and a smooth series at one in
    five. So does a short typed cycle, but that has few distinct values.
    """
    steps = np.diff(mid_ranks(values))
    steps = steps[steps != 0] if sparse else steps
    turns = _turns(steps)
    if 3 * turns > max(len(steps), _FEWEST_CHANGES):
        return True
    return bool(7 * turns > len(steps) and len(np.unique(values)) > _FEWEST_CHANGES)


def _is_smooth(values: Floats) -> bool:
    """Whether `values` mostly move, and seldom turn."""
    return 2 * len(np.unique(values)) > len(values) and not _turns_often(values)


def _is_irregular(values: Floats, predictions: Floats | None, sparse: bool) -> bool:
    """Whether `values`, or their steps, turn as those of a real series do."""
    fractions, powers = np.frexp(values / 16)  # So that no step overflows.
    values = np.ldexp(fractions.round(10), powers)  # Rounding errors break ties at random.
    if _turns_often(values, sparse):
        return True
    # A smooth series hardly turns, but its steps do. So do those of a rounded formula, but by few
    # distinct amounts.
    steps = np.diff(values[np.isfinite(values)])
    if len(steps) < 2:
        return False
    size, changes = np.median(np.abs(steps)), np.diff(steps)
    amounts = np.count_nonzero(np.diff(np.sort(changes)) > 1e-4 * size)
    turns = _turns(steps[steps != 0])
    rare, usual = sorted((steps[steps > 0], -steps[steps < 0]), key=len)
    # Sorted pieces go back in single leaps, and a series in runs or in small steps.
    if turns >= 2 and (turns < len(rare) or rare.max() < usual.max()):
        return bool(amounts >= _FEWEST_AMOUNTS and _turns(changes[changes != 0]) > turns + 1)
    if not _turns_often(steps) or amounts < min(len(steps) / 3, 50):
        return False
    # A sorted sample's steps change by about their own size, and sorting scatters predictions.
    if np.median(np.abs(changes)) < math.exp(-5 / math.sqrt(len(steps))) * size:
        return True
    return predictions is not None and _is_smooth(predictions)


def is_sorted_sample(values: Floats) -> bool:
    """Whether `values` are draws that were sorted, and neither a formula nor a steady rise."""
    steps = np.diff(values / 2)
    if not ((steps >= 0).all() or (steps <= 0).all()):
        return False
    spacings = np.unique((steps / (np.abs(steps).max() or 1)).round(8))
    random = 2 * len(spacings) > len(steps) and _turns_often(steps)
    return random and not _is_irregular(values, None, False)


def is_measured(
    values: Floats,
    predictions: Floats | None,
    rows: Ints,
    groups: Ints | None,
    sparse: bool = False,
) -> bool:
    """Whether `values` are neither sorted nor typed along `rows`. `sparse` allows for many ties.

    The largest of the `groups` speaks for all, unless it is too short to tell by.
    """
    if groups is not None:
        sizes = np.bincount(groups[rows])
        if sizes.max() >= _FEWEST_CHANGES:
            rows = rows[groups[rows] == sizes.argmax()]
        else:
            rows = rows[np.argsort(groups[rows], kind="stable")]
            steps = np.diff(mid_ranks(values[rows]))[np.diff(groups[rows]) == 0]
            if (steps >= 0).all() or (steps <= 0).all():  # Each group is sorted.
                return False
    return _is_irregular(values[rows], None if predictions is None else predictions[rows], sparse)
