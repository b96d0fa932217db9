"""Each cell's total when the units' signs are flipped at random, and how often it is as large.

All cells of a task share their flips, which preserves their dependence.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from soric.core.arrays import Array, Floats, Ints
from soric.core.checks import check_count
from soric.core.compiled import in_threads, kernel, n_threads, repays_compiling, spans
from soric.core.max_statistic import stepdown_counts
from soric.core.montecarlo import count_reaching, tie_floor
from soric.core.progress import track
from soric.core.randomness import stream
from soric.llm.paired import Differences

_MOST_DRAWS = 10**7
_MOST_BY_DEFAULT = 99_999
_USUAL_WORK, _MOST_WORK = 10**10, 10**12  # Draws times comparisons.
_BLOCK = 2**21
_IN_CACHE = 256  # The draws that the compiled loop follows at once.


def draw_count(asked: int | None, level: float, n_cells: int) -> int:
    """The number of draws: by default enough to resolve p-values near `level`, if time allows."""
    enough = max(9999, min(math.ceil(10 / level) - 1, _MOST_BY_DEFAULT, _USUAL_WORK // n_cells))
    most = min(_MOST_DRAWS, _MOST_WORK // n_cells)
    return check_count(enough if asked is None else asked, "n_draws", most=most)


def count_flips(
    tasks: Sequence[Differences],
    scale: Floats,
    observed: Floats,
    stepped: Floats | None,
    count: int,
    seed: int,
) -> tuple[Ints, Ints, Floats]:
    """What `count` flips of the totals, times `scale`, give.

    Returns the draws that reach each `observed` statistic, the step-down counts of `stepped`, if
    it is given, and each draw's largest statistic.
    """
    starts = np.cumsum([0, *(task.basis.shape[1] for task in tasks)])
    left, right = (
        np.concatenate([getattr(task, side) + at for task, at in zip(tasks, starts, strict=False)])
        for side in ("left", "right")
    )
    counts, maxima = np.zeros((2, len(scale)), np.intp), []
    widest = max(starts[-1], *(len(task.basis) for task in tasks))
    if not repays_compiling(len(scale) * count // 4):
        for sums in _flipped_sums(tasks, count, seed, max(16, _BLOCK // max(widest, len(scale)))):
            draws = np.abs(sums[left] - sums[right]).T * scale
            counts[0] += count_reaching(observed, draws)
            counts[1] += 0 if stepped is None else stepdown_counts(stepped, draws)
            maxima.append(draws.max(axis=1))
        return counts[0], counts[1], np.concatenate(maxima)

    ranked = observed if stepped is None else stepped
    order = np.argsort(ranked, kind="stable")
    floors = tie_floor(observed[order]), tie_floor(ranked[order])
    cells = left[order], right[order], scale[order], *floors

    def counted(sums: Floats) -> tuple[Ints, Floats]:
        found, running = np.empty_like(counts), np.zeros(sums.shape[1])
        _count(np.ascontiguousarray(sums), *cells, found, running)
        return found, running

    size = min(max(16, 4 * _BLOCK // widest), _IN_CACHE * n_threads())
    for sums in _flipped_sums(tasks, count, seed, size):
        for found, running in in_threads(counted, np.array_split(sums, n_threads(), axis=1)):
            counts += found
            maxima.append(running)
    counts[:, order] = counts.copy()
    return counts[0], counts[1], np.concatenate(maxima)


@kernel
def _count(
    sums: Floats,
    left: Ints,
    right: Ints,
    scale: Floats,
    own: Floats,
    joint: Floats,
    counts: Ints,
    running: Floats,
) -> None:
    """From the weakest cell up, the draws that reach `own`, and whose maximum reaches `joint`."""
    for cell in range(len(left)):
        first, second, alone, jointly = sums[left[cell]], sums[right[cell]], 0, 0
        factor, own_floor, joint_floor = scale[cell], own[cell], joint[cell]
        for draw in range(len(running)):
            value = abs(first[draw] - second[draw]) * factor
            largest = value if value > running[draw] else running[draw]
            running[draw] = largest
            alone += value >= own_floor
            jointly += largest >= joint_floor
        counts[0, cell], counts[1, cell] = alone, jointly


def _flipped_sums(
    tasks: Sequence[Differences], count: int, seed: int, size: int
) -> Iterator[Floats]:
    """Blocks of `size` draws, with a row for each column of each task's basis."""
    generators = [stream(seed, number) for number in range(len(tasks))]
    bases = [_compact(task.basis) for task in tasks]
    totals = [task.basis.sum(axis=0)[:, None] for task in tasks]
    for block in track(spans(count, size), "Resampling"):
        sums, row = np.empty((sum(map(len, totals)), block.stop - block.start)), 0
        for basis, total, rng in zip(bases, totals, generators, strict=True):
            words = rng.integers(2**64, size=(sums.shape[1], -(-len(basis) // 64)), dtype="u8")
            octets = words.astype("<u8", copy=False).view(np.uint8)
            flips = np.unpackbits(octets, axis=1, count=len(basis)).astype(basis.dtype)
            np.subtract(total, 2 * (flips @ basis).T, out=sums[row : row + len(total)])
            row += len(total)
        yield sums


def _compact(basis: Floats) -> Array:
    """Single precision, which is twice as fast, where whole numbers make it exact."""
    exact = (basis == basis.round()).all() and np.abs(basis).sum(axis=0).max() < 2**23
    return basis.astype(np.float32) if exact else basis
