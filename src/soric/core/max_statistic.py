"""The step-down maximum of resampled statistics (Westfall and Young 1993), on bare arrays.

Larger statistics are more extreme. Counts from separate batches of draws can be added.
"""

import numpy as np

from soric.core.arrays import Array, Bools, Floats, Ints
from soric.core.compiled import spans
from soric.core.montecarlo import monte_carlo_pvalue, tie_floor

TILE = 64


def count_rows(flags: Bools) -> Ints:
    """How many flags are set in each row."""
    bits = np.packbits(flags, axis=1)
    if bits.shape[1] % 8 == 0 and bits.flags.c_contiguous:
        bits = bits.view(np.uint64)
    counts: Ints = np.bitwise_count(bits).sum(axis=1, dtype=np.int64)
    return counts


def count_tile(floors: Array, tile: Array, running: Array) -> Ints:
    """For a few hypotheses, how many draws' successive maxima reach each one's floor.

    `floors` ascend. `tile` has a row per hypothesis and a column per draw. `running` holds each
    draw's maximum over the less significant hypotheses, and is brought up to date.

    A successive maximum seldom moves, so only draws in which it moves among the floors are
    followed row by row.
    """
    largest = tile.max(axis=0)
    counts: Ints = len(running) - np.sort(running).searchsorted(floors)
    moving = np.flatnonzero((largest > running) & (largest >= floors[0]) & (running < floors[-1]))
    if len(moving):
        reached = np.maximum.accumulate(tile[:, moving], axis=0) >= floors[:, None]
        counts += count_rows(reached & (running[moving] < floors[:, None]))
    np.maximum(running, largest, out=running)
    return counts


def stepdown_counts(observed: Floats, draws: Floats) -> Ints:
    """For each hypothesis, the draws (rows) whose maximum over it and all weaker ones reaches it.

    A draw of NaN counts as reaching.
    """
    order = np.argsort(observed, kind="stable")
    floors, running = tie_floor(observed[order]), np.full(len(draws), -np.inf)
    counts = np.empty(len(order), np.int64)
    for part in spans(len(order), TILE):
        tile = draws.T[order[part]]
        counts[order[part]] = count_tile(
            floors[part], np.where(np.isnan(tile), np.inf, tile), running
        )
    return counts


def stepdown_pvalues(observed: Floats, counts: Ints, n_draws: int) -> Floats:
    """Adjusted p-values, in the order of `observed`, from the summed `stepdown_counts`."""
    descending = np.argsort(observed, kind="stable")[::-1]
    adjusted = np.empty(len(observed))
    adjusted[descending] = np.maximum.accumulate(monte_carlo_pvalue(counts[descending], n_draws))
    return adjusted
