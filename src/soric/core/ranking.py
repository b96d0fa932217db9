"""Apply a function of the sorted values to an array, and restore the input's order.

NumPy sorts integers far faster than it finds an order, so `ranked` sorts keys that hold both a
value and its position. Beyond the cache, fetching and scattering by position wait for memory.
There the values are dealt, by their leading bits, into parts that fit it. Each part is sorted
on its own, and the deal is then undone in one sequential pass.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

import numpy as np

from soric.core.arrays import Floats, Ints
from soric.core.compiled import in_threads, kernel, n_threads, repays_compiling, spans
from soric.core.memory import fresh
from soric.core.steps import BLOCK

_FEWEST_PACKED = 400
_FEWEST_DEALT = 4_000_000
_SHIFT = 44  # Keeps the sign, the exponent and 8 bits of the mantissa.
_N_BINS = 1 << (64 - _SHIFT)
_PART_SIZE = 1 << 13
_MOST_SLOTS = 1 << 19
_MOST_PARTS = 1 << 10
_MAGNITUDE = 0x7FFF_FFFF_FFFF_FFFF


@kernel
def _ordered(bits: int) -> int:
    """A float's bits as an integer that sorts as the float does. It is its own inverse."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)


@kernel
def _bin(bits: int) -> np.uint64:
    return np.uint64((_ordered(bits) >> _SHIFT) + _N_BINS // 2)


@kernel
def _count_bins(bits: Ints) -> Ints:
    counts = np.zeros(_N_BINS, np.int64)
    for i in range(len(bits)):
        counts[_bin(bits[i])] += 1
    return counts


@kernel
def _deal(bits: Ints, part_of_bin: Ints, cursors: Ints, dealt: Ints) -> None:
    for i in range(len(bits)):
        part = part_of_bin[_bin(bits[i])]
        dealt[cursors[part]] = bits[i]
        cursors[part] += np.uint64(1)


@kernel
def _collect(bits: Ints, part_of_bin: Ints, cursors: Ints, dealt: Floats, out: Floats) -> None:
    for i in range(len(bits)):
        part = part_of_bin[_bin(bits[i])]
        out[i] = dealt[cursors[part]]
        cursors[part] += np.uint64(1)


@kernel
def _nearly_sort(bits: Ints, order: Ints) -> bool:
    """A counting sort on the next bits, finished by insertion. False if that proved too slow.

    Either way, `order` records where each value came from.
    """
    n = len(bits)
    keys = np.empty(n, np.int64)
    lowest = highest = _ordered(bits[0])
    for i in range(n):
        keys[i] = _ordered(bits[i])
        lowest, highest = min(lowest, keys[i]), max(highest, keys[i])
    shift = 0
    while not 0 <= (highest >> shift) - (lowest >> shift) < min(3 * n, _MOST_SLOTS):
        shift += 1
    first = lowest >> shift
    starts = np.zeros((highest >> shift) - first + 2, np.uint32)
    for i in range(n):
        starts[np.uint64((keys[i] >> shift) - first + 1)] += 1
    total = 0
    for slot in range(len(starts)):
        total += starts[slot]
        starts[slot] = total
    for i in range(n):
        at = np.uint64((keys[i] >> shift) - first)
        order[starts[at]] = i
        bits[starts[at]] = keys[i]
        starts[at] += 1

    moves_left = 16 * n
    for i in range(1, n):
        key = bits[i]
        if key < bits[i - 1]:
            origin, j = order[i], i
            while j > 0 and bits[j - 1] > key:
                bits[j], order[j] = bits[j - 1], order[j - 1]
                j -= 1
            bits[j], order[j] = key, origin
            moves_left -= i - j
            if moves_left < 0:
                break
    for i in range(n):
        bits[i] = _ordered(bits[i])
    return moves_left >= 0


@kernel
def _unsort(values: Floats, order: Ints) -> None:
    ranked = values.copy()
    for i in range(len(values)):
        values[np.uint64(order[i])] = ranked[i]


def _sort_part(values: Floats, order: Ints) -> None:
    """Sort `values` in place and record where each came from."""
    if len(values) >= 2**32:
        order[:] = np.arange(len(values))
    elif _nearly_sort(values.view(np.int64), order):
        return
    rest = np.argsort(values)
    values[:], order[:] = values[rest], order[rest]


def _plan(counts: list[Ints], size: int) -> tuple[Ints, Ints, list[slice]]:
    """Each bin's part, where each thread starts writing in each part, and the parts' extents."""
    totals = sum(counts[1:], counts[0])
    used = np.flatnonzero(totals > 0)
    ends = np.cumsum(totals[used])
    # A bin opens a part if it crosses a multiple of the part size, or follows one that did
    # and is large: a pile of ties then sits alone.
    block = max(_PART_SIZE, size // _MOST_PARTS)
    opens = np.diff(ends // block, prepend=-1) > 0
    opens[1:] |= totals[used[:-1]] >= block
    part_of_bin = np.zeros(_N_BINS, np.uint16)
    part_of_bin[used] = np.cumsum(opens) - 1
    shares = np.array([np.add.reduceat(each[used], np.flatnonzero(opens)) for each in counts])
    edges = np.concatenate([[0], np.cumsum(shares.sum(axis=0))])
    cursors = (edges[:-1] + np.cumsum(shares, axis=0) - shares).astype(np.uint64)
    return part_of_bin, cursors, [slice(*pair) for pair in pairwise(edges.tolist())]


def through_ranks(values: Floats, transform: Callable[[Floats], None]) -> Floats:
    """Sort `values` (1-D, float64, no NaN), let `transform` overwrite them, and unsort."""
    if len(values) >= _FEWEST_DEALT and repays_compiling(len(values)):
        return _through_parts(values, transform)
    ascending, origins = ranked(values)
    transform(ascending)
    out = fresh(len(values))
    if len(values) <= BLOCK:
        out[origins] = ascending
    else:
        blocks = spans(len(values), BLOCK)
        in_threads(lambda block: out.__setitem__(origins[block], ascending[block]), blocks)
    return out


def _through_parts(values: Floats, transform: Callable[[Floats], None]) -> Floats:
    values = np.ascontiguousarray(values)
    bits = values.view(np.int64)
    threads = n_threads()
    chunks = spans(len(values), -(-len(values) // threads))
    counts = in_threads(lambda chunk: _count_bins(bits[chunk]), chunks)
    part_of_bin, cursors, parts = _plan(counts, len(values))
    del counts
    dealt, out = fresh(len(values)), fresh(len(values))
    order = out.view(np.int64)  # Needed only until the output is written.
    shares = [parts[first :: 4 * threads] for first in range(4 * threads)]

    def each_part(work: Callable[[Floats, Ints], None]) -> None:
        def do_share(share: list[slice]) -> None:
            for part in share:
                work(dealt[part], order[part])

        in_threads(do_share, shares)

    in_threads(
        lambda t: _deal(bits[chunks[t]], part_of_bin, cursors[t].copy(), dealt.view(np.int64)),
        range(len(chunks)),
    )
    each_part(_sort_part)
    transform(dealt)
    each_part(_unsort)
    in_threads(
        lambda t: _collect(bits[chunks[t]], part_of_bin, cursors[t].copy(), dealt, out[chunks[t]]),
        range(len(chunks)),
    )
    return out


def ranked(values: Floats) -> tuple[Floats, Ints]:
    """The sorted values (1-D, float64, no NaN), and where each came from.

    Each value's position takes the place of its last bits, and near ties are sorted again.
    """
    count = len(values)
    if count < _FEWEST_PACKED:
        order = values.argsort()
        return values[order], order
    low, high, positions = _layout(count)
    bits = values.view(np.int64)
    if count <= BLOCK:
        order = bits & high
        order |= positions
        order.sort()
        order &= low
        ascending = values.take(order, None, None, "wrap")
    else:
        room = fresh(2 * count)
        ascending, order = room[:count], room[count:].view(np.int64)

        def pack(block: slice) -> None:
            keys = np.bitwise_and(bits[block], high, out=order[block])
            keys += positions[: len(keys)]
            keys += block.start

        def sort_and_fetch(piece: slice) -> None:
            keys = order[piece]
            keys.sort()
            keys &= low
            values.take(keys, None, ascending[piece], "wrap")  # The default mode would buffer.

        in_threads(pack, spans(count, BLOCK))
        in_threads(sort_and_fetch, _partition(order, 0, count, n_threads()))
    if ascending.item(0) <= 0:  # As integers, the negative floats come first but in reverse.
        negative = slice(ascending.view(np.int64).searchsorted(0))
        ascending[negative], order[negative] = ascending[negative][::-1], order[negative][::-1]
    swapped = (ascending[1:] < ascending[:-1]).nonzero()[0]
    if len(swapped):
        _sort_near_ties(ascending, order, ascending[swapped].view(np.int64), low)
    return ascending, order


@lru_cache(16)
def _layout(count: int) -> tuple[Ints, Ints, Ints]:
    """Masks for a key's position and value, and the positions in a block.

    NumPy takes longer to convert a Python integer than to mask a thousand values with it.
    """
    low = (1 << count.bit_length()) - 1
    return np.array(low), np.array(~low), np.arange(min(count, BLOCK))


def _partition(keys: Ints, start: int, stop: int, count: int) -> list[slice]:
    """Move a stretch of keys into `count` pieces that can be sorted apart."""
    if count == 1:
        return [slice(start, stop)]
    half = count // 2
    middle = start + (stop - start) * half // count
    keys[start:stop].partition(middle - start)
    return _partition(keys, start, middle, half) + _partition(keys, middle, stop, count - half)


def _sort_near_ties(ascending: Floats, order: Ints, bits: Ints, low: Ints) -> None:
    """Sort the runs of values that differ from one of `bits` only in the `low` bits."""
    ends = (bits & ~low).view(np.float64), (bits | low).view(np.float64)
    starts = ascending.searchsorted(np.minimum(*ends))
    stops = np.maximum.accumulate(ascending.searchsorted(np.maximum(*ends), "right"))
    starts[1:] = np.maximum(starts[1:], stops[:-1])  # A run may be named twice.
    sizes = stops - starts
    places = np.repeat(stops - sizes.cumsum(), sizes)
    places += np.arange(len(places))
    mended = places[ascending[places].argsort()]
    order[places], ascending[places] = order[mended], ascending[mended]


def count_below(ascending: Floats, limits: Floats, *, inclusive: bool) -> Ints:
    """For each row of `ascending`, how many entries lie below each limit in that row."""
    if len(ascending) == 1:
        return np.searchsorted(ascending[0], limits, "right" if inclusive else "left")
    length = ascending.shape[1]
    below = np.less_equal if inclusive else np.less
    counts = np.zeros(limits.shape, np.intp)
    for power in reversed(range(length.bit_length())):
        trial = np.minimum(counts + (1 << power), length)
        counts = np.where(below(np.take_along_axis(ascending, trial - 1, 1), limits), trial, counts)
    return counts


def mid_ranks(values: Floats, quantile: Callable[[Floats], Floats] = np.asarray) -> Floats:
    """Mid-ranks in (0, 1), and 1/2 where missing; or a law's `quantile` at each of those."""
    order = np.argsort(values)  # Missing values come last.
    known = values.take(order)
    if len(values) > 1 and (known[1:] > known[:-1]).all():  # None is tied or missing.
        untied = np.empty(len(values))
        untied[order] = quantile(np.arange(0.5, len(values)) / len(values))
        return untied
    known = known[: len(values) - np.count_nonzero(np.isnan(values))]
    edges = np.flatnonzero(np.concatenate([[True], known[1:] != known[:-1], [len(known) > 0]]))
    middles = (edges[1:] + edges[:-1]) / (2 * max(len(known), 1))
    ranks = quantile(np.array([0.5])).repeat(len(values))
    ranks[order[: len(known)]] = quantile(middles).repeat(edges[1:] - edges[:-1])
    return ranks
