"""Several series given one after another, such as shop after shop, with nothing to name them."""

import numpy as np

from soric.core.arrays import Floats, Ints
from soric.core.ranking import mid_ranks

_SHORTEST = 3
_EVIDENCE = 12.0  # Twice a log likelihood ratio: a z-score of 3.5.
_JUMP = 5  # In median absolute deviations of the steps.


def _places(n: int, length: int) -> Ints:
    """The numbers of `n` rows, from the start of the earliest series; the last one is whole."""
    return np.arange(n) + -n % length


def _common_length(squares: Floats, sizes: Floats, size: int) -> int | None:
    """The divisor of `size` that best explains large squared steps, and `sizes` that rise."""
    n, total = len(squares), squares.sum()
    lengths = np.arange(_SHORTEST, (n + 1) // 2 + 1)
    best, most = None, _EVIDENCE
    for length in lengths[size % lengths == 0].tolist():
        across = squares[-length::-length]
        k, share = len(across), np.clip(across.sum() / total, len(across) / n, 1 - 1e-9)
        evidence = k * np.log(k / n / share) + (n - k) * np.log((1 - k / n) / (1 - share))
        ages = (_places(n + 1, length) % length + 0.5) / length - 0.5
        evidence += 12 * max(ages @ sizes, 0) ** 2 / (sizes @ sizes or 1)
        if evidence > most:
            best, most = length, evidence
    return best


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
    if length := _common_length((steps**2).sum(axis=0), sizes - sizes.mean(), size):
        return _places(len(y), length) // length
    unusual = np.abs(steps[1] - np.median(steps[1]))
    jumps = unusual > _JUMP * np.median(unusual)
    # A tree's predictions mostly stand still, and then any step would be unusual.
    jumps &= np.abs(np.diff(np.unique(predictions, return_inverse=True)[1])) > 1
    return np.append(0, jumps.cumsum()) if jumps.any() else None
