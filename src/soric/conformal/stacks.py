"""Several series given one after another, such as shop after shop, with nothing to name them."""

import math

import numpy as np

from soric.core.arrays import Floats, Ints
from soric.core.ranking import mid_ranks

SHORTEST = 2
_EVIDENCE = 12.0  # Twice a log likelihood ratio: a z-score of 3.5.
_JUMP = 5  # In median absolute deviations of the steps.


def _places(n: int, length: int) -> Ints:
    """The numbers of `n` rows, from the start of the earliest series; the last one is whole."""
    return np.arange(n) + -n % length


def _common_length(steps: Floats, size: int, sizes: Floats | None = None) -> int | None:
    """The divisor of `size` that best explains large `steps` in ranks, and `sizes` that rise."""
    squares = (steps**2).sum(axis=0)
    n, total = len(squares), float(squares.sum())
    lengths = np.arange(SHORTEST, (n + 1) // 2 + 1)
    best, most = None, _EVIDENCE
    for length in lengths[size % lengths == 0].tolist():
        across = squares[-length::-length]
        if 4 * np.count_nonzero(across) < 3 * len(across):  # A few steps among ties.
            continue
        k, share = len(across), min(max(float(across.sum()) / total, len(across) / n), 1 - 1e-9)
        evidence = k * math.log(k / n / share) + (n - k) * math.log((1 - k / n) / (1 - share))
        if sizes is not None:
            ages = (_places(n + 1, length) % length + 0.5) / length - 0.5
            evidence += 12 * max(float(ages @ sizes), 0) ** 2 / float(sizes @ sizes or 1)
        if evidence > most:
            best, most = length, evidence
    return best


def restarts(predictions: Floats) -> bool:
    """Whether `predictions` jump at regular places, where one series ends and the next begins."""
    steps = np.diff([mid_ranks(predictions)])
    return steps.min() < 0 < steps.max() and bool(_common_length(steps, len(predictions)))


def stacked(scores: Floats, y: Floats, predictions: Floats, size: int) -> Ints | None:
    """Which series each of these rows, the last of `size`, is from; None if they look like one.

    A series begins with a jump. Series of one length pool their jumps, so small ones are enough.
    """
    steps = np.diff([mid_ranks(y), mid_ranks(predictions)])
    moving = steps[steps.any(axis=1)]
    # Constant or sorted rows are no stack.
    if not len(moving) or (moving.min(axis=1) * moving.max(axis=1) >= 0).any():
        return None
    sizes = mid_ranks(scores) ** 4  # Growth shows most in the largest.
    sizes -= sizes.mean()
    if length := _common_length(moving, size, sizes) or _common_length(steps[1:], size):
        return _places(len(y), length) // length
    unusual = np.abs(steps[1] - np.median(steps[1]))
    jumps = unusual > _JUMP * np.median(unusual)
    # A tree's predictions mostly stand still, and then any step would be unusual.
    jumps &= np.abs(np.diff(np.unique(predictions, return_inverse=True)[1])) > 1
    return np.append(0, jumps.cumsum()) if jumps.any() else None
