"""Several series given one after another, such as shop after shop, with nothing to name them."""

import math

import numpy as np

from soric.conformal import deviances
from soric.core.arrays import Floats, Ints
from soric.core.ranking import mid_ranks

SHORTEST, _SHORT = 2, 6  # Longer series show in how alike their neighbours are.
_FEW_ROWS = 100  # Of more, the predictions' other signs are plain.
_EVIDENCE = 12.0  # A deviance: a z-score of 3.5.
_JUMP = 5  # In median absolute deviations of the steps.
_DROP = 0.75  # The least share of their rise that sizes lose at a restart.
# The phases of a cycle are unrelated. A series' rows have this correlation, or this z-score of one.
_ALIKE, _CLEAR = 0.2, 2.0


def _places(n: int, length: int) -> Ints:
    """The numbers of `n` rows, from the start of the earliest series; the last one is whole."""
    return np.arange(n) + -n % length


def _common_length(steps: Floats, size: int, sizes: Floats | None = None) -> tuple[float, int]:
    """The deviance and divisor of `size` that best explain large `steps`, and rising `sizes`."""
    squares = (steps**2).sum(axis=0)
    n, total = len(squares), float(squares.sum())
    lengths = np.arange(SHORTEST, (n + 1) // 2 + 1)
    best = 0.0, 0
    for length in lengths[size % lengths == 0].tolist():
        across = squares[-length::-length]
        if 4 * np.count_nonzero(across) < 3 * len(across):  # A few steps among ties.
            continue
        evidence = float(deviances.of_shares(across.sum() / total, len(across) / n, n, 1 - 1e-9))
        if sizes is not None:
            ages = (_places(n + 1, length) % length + 0.5) / length - 0.5
            rise = max(float(ages @ sizes), 0)
            # Sizes that grow with age drop at each restart. Those of a cycle return by degrees.
            drop = np.mean(sizes[-length - 1 :: -length] - sizes[-length:0:-length])
            if drop > _DROP * 12 * rise / n:
                evidence += 12 * rise**2 / float(sizes @ sizes or 1)
        best = max(best, (evidence, length))
    return best


def restarts(steps: Floats) -> float:
    """The deviance that predictions jump at regular places, from the `steps` in their ranks."""
    if len(steps) >= _FEW_ROWS or not steps.min() < 0 < steps.max():
        return 0.0
    return _common_length(steps[None], len(steps) + 1)[0]


def short_series(ranks: Floats, savage: Floats) -> tuple[float, int]:
    """The deviance that scores are short series that differ in level and grow, and their length.

    `ranks` and `savage` are the scores' centred ranks and Savage scores, of unit length.
    """
    n, found = len(ranks), []
    for length in range(SHORTEST, min(_SHORT, n // 2) + 1):
        if n % length:
            continue
        table, count = ranks.reshape(-1, length), n // length
        by_age, by_series = np.ones(count) @ table, table @ np.ones(length)
        left = 1 - float(by_age @ by_age) / count
        share = float(by_series @ by_series) / length / max(left, 1e-9)
        deviance = 0.0
        alike = (length * share - 1) / (length - 1)
        if alike > min(_ALIKE, _CLEAR * math.sqrt(2 / n / (length - 1))):
            ages = np.arange(length) - (length - 1) / 2
            growth = (savage.reshape(-1, length) @ ages).sum() / math.sqrt(count * ages @ ages)
            deviance = float(deviances.of_shares(share, 1 / length, n - length))
            deviance += deviances.of_correlation(growth, n)
        found.append((deviance, length))
    deviance, length = max(found, default=(0.0, 0))
    return max(deviance - 2 * math.log(len(found) or 1), 0), length


def _by_jumps(scores: Floats, y: Floats, predictions: Floats, size: int) -> Ints | None:
    """Each row's series. One begins with a jump; those of one length pool even small jumps."""
    steps = np.diff([mid_ranks(y), mid_ranks(predictions)])
    moving = steps[steps.any(axis=1)]
    # Constant or sorted rows are no stack.
    if not len(moving) or (moving.min(axis=1) * moving.max(axis=1) >= 0).any():
        return None
    sizes = mid_ranks(scores) ** 4  # Growth shows most in the largest.
    sizes -= sizes.mean()
    for evidence, length in _common_length(moving, size, sizes), _common_length(steps[1:], size):
        if evidence > _EVIDENCE:
            return _places(len(y), length) // length
    unusual = np.abs(steps[1] - np.median(steps[1]))
    jumps = unusual > _JUMP * np.median(unusual)
    # A tree's predictions mostly stand still, and then any step would be unusual.
    jumps &= np.abs(np.diff(np.unique(predictions, return_inverse=True)[1])) > 1
    return np.append(0, jumps.cumsum()) if jumps.any() else None


def stacked(
    scores: Floats, sides: tuple[Floats, Floats] | None, size: int, length: int = 0
) -> Ints | None:
    """Which series each of these rows, the last of `size`, is from; None if they look like one.

    `sides` are the responses and predictions. `length` is the one that `short_series` suggests.
    """
    found = _by_jumps(scores, *(sides or (scores, np.zeros(len(scores)))), size)
    return _places(len(scores), length) // length if found is None and length else found
