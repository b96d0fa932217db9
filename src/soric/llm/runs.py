"""Runs of related items, such as questions on one passage, that no cluster label marks.

Where they show, the variance of a total is read from the rows' slowest waves, which runs leave
whole. This is the equal-weighted periodogram estimator, whose t statistic has two degrees of
freedom a wave (Lazarus, Lewis, Stock and Watson 2018).
"""

import math

import numpy as np

from soric.core.arrays import Data, Floats
from soric.core.design import standardise
from soric.core.neighbours import resemble
from soric.core.statements import Note, option

FALSE_ALARM = 0.01
_FEWEST_ROWS, _MOST_ROWS, _MOST_COLUMNS = 20, 2**12, 32  # That the check looks at.
_LONGEST_RUN = 48  # Longer ones are the benchmark's topics, in whose shares the claim is made.
_LASTING = 0.4  # Runs of that length keep a quarter of their likeness in its second half.
_RUNS_PER_WAVE = 6  # Shorter waves lose more of the variance of such runs.


def says_independent(cluster: Data) -> bool:
    """Whether `cluster` is "none"."""
    return isinstance(cluster, str) and cluster == "none"


def _sorted(scores: Floats) -> bool:
    """Whether the rows were sorted by a score, or typed or tiled from a few patterns.

    Neighbours are then alike, whether or not the items are independent.
    """
    keys = np.column_stack([scores, scores.mean(axis=1), scores[:, 0] - scores[:, -1]])
    steps = np.diff(keys, axis=0)
    if ((steps > 0).any(axis=0) != (steps < 0).any(axis=0)).any():
        return True
    starts = scores[np.append(True, steps.any(axis=1))]
    return bool(np.isin(starts, (0, 1)).all()) and len(np.unique(starts, axis=0)) == len(starts)


def count_waves(series: Floats, scores: Floats, chance: float = FALSE_ALARM) -> int:
    """How many waves are long beside the runs in `series`, made from `scores`; 0 if it has none."""
    if len(series) < _FEWEST_ROWS:
        return 0
    head = standardise(series[:_MOST_ROWS, :_MOST_COLUMNS])
    within = _LONGEST_RUN * (len(head) > 3 * _LONGEST_RUN)
    if not resemble(head, chance, within=within) or _sorted(scores):
        return 0
    power = np.abs(np.fft.rfft(head, 2 * len(head), axis=0)) ** 2
    alike = np.fft.irfft(power.sum(axis=1))[:_LONGEST_RUN]
    # The edges of topics pass for runs above, but likeness inside a topic hardly fades.
    if within and alike[_LONGEST_RUN // 2 :].mean() > _LASTING * alike[1:3].mean():
        return 0
    longest = max(np.append(alike > 0, False).argmin().item(), 2)
    return max(2, len(series) // (_RUNS_PER_WAVE * longest))


def slow_waves(series: Floats, count: int) -> Floats:
    """Along the last axis, `2 * count` terms whose squares add up to the variance of the total."""
    found = np.fft.rfft(series)[..., 1 : count + 1] / math.sqrt(count)
    return np.concatenate([found.real, found.imag], axis=-1)


def runs_note(items: str = "items") -> Note:
    """What was done about such runs, and how to do better."""
    return Note(
        "runs",
        f"Neighbouring {items} look alike, so the errors allow for runs of related ones. Name "
        f"what they share with {option('cluster')}, or give {option('cluster', 'none')} if they "
        "are independent.",
    )
