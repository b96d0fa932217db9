"""Turning many labels into codes, and gathering the entries of each group."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from operator import itemgetter
from typing import Any

import numpy as np

from soric.core.arrays import Array, Data, Ints
from soric.core.compiled import spans

_FEWEST_ENCODED = 5000
_BLOCK = 1 << 13


def hashed(cells: Sequence[Any]) -> tuple[Ints, list[Any]]:
    """Codes in order of appearance, and the distinct cells."""
    code_of: dict[Any, int] = defaultdict(count().__next__)
    codes = np.empty(len(cells), np.intp)
    for block in spans(len(cells), _BLOCK):
        some = cells[block]
        # These two loop in C. The repeated cell makes the answer a tuple even for one.
        codes[block] = array("Q", itemgetter(some[0], *some)(code_of))[1:]
    return codes, list(code_of)


def encoded(data: Data) -> tuple[Ints, Data] | None:
    """Codes and distinct labels of a long column of text, without an object for each entry.

    None if `data` is anything else, or has missing values.
    """
    library = type(data).__module__.partition(".")[0]
    if not hasattr(data, "__len__") or getattr(data, "ndim", 1) != 1 or len(data) < _FEWEST_ENCODED:
        return None
    if type(data) is np.ndarray:
        return _encoded_characters(data) if data.dtype.kind == "U" else None
    if library == "pandas" and data.dtype.kind == "O" and data.dtype != object:
        codes, distinct = data.factorize()
        return (codes, distinct) if codes.min() >= 0 else None
    if library == "pyarrow" and str(getattr(data, "type", "")) in ("string", "large_string"):
        import polars as pl

        return encoded(pl.Series(data))
    if library == "polars" and hasattr(data, "dtype") and not data.null_count():
        import polars as pl

        if data.dtype in (pl.String, pl.Categorical, pl.Enum):
            return coded(data)
    return None


def coded(text: Any) -> tuple[Ints, Array]:
    """Codes of a Polars column of text in order of appearance, and its distinct labels."""
    import polars as pl

    distinct = text.unique(maintain_order=True).cast(pl.String)
    codes = text.cast(pl.Enum(distinct)).to_physical().to_numpy()
    return codes.astype(np.intp), distinct.to_numpy()


def _encoded_characters(labels: Array) -> tuple[Ints, Array] | None:
    """Group fixed-width text by a hash of its characters. None if two labels share a hash."""
    characters = np.ascontiguousarray(labels).view(np.uint32).reshape(len(labels), -1)
    factors = np.random.default_rng(0).integers(1 << 63, size=characters.shape[1]) | 1
    blocks, width = spans(len(labels), _BLOCK), len(labels).bit_length()
    keys = np.arange(len(labels))
    for block in blocks:
        keys[block] |= np.einsum("ij,j->i", characters[block], factors) >> width << width
    keys.sort()
    order = keys & ((1 << width) - 1)
    keys -= order
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    codes = keys
    codes[order] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(labels)))
    firsts = characters[order[starts]]
    same = all(np.array_equal(firsts.take(codes[each], 0), characters[each]) for each in blocks)
    return (codes, labels[order[starts]]) if same else None


def _sorted_pairs(first: Ints, second: Ints, n_first: int, n_second: int) -> tuple[Array, int]:
    """Each pair as one integer, in order, and how many of its low bits hold the second.

    A plain sort is far faster than an argsort, and twice as fast again on 32 bits.
    """
    width = n_second.bit_length()
    keys: Array = first.astype(np.uint32 if width + n_first.bit_length() <= 32 else np.int64)
    keys <<= width
    np.bitwise_or(keys, second, out=keys, casting="unsafe")
    keys.sort()
    return keys, width


def distinct_pairs(first: Ints, second: Ints, n_first: int, n_second: int) -> tuple[Ints, Ints]:
    """The distinct pairs of codes below these bounds, sorted by the first and then the second."""
    keys, width = _sorted_pairs(first, second, n_first, n_second)
    if (repeats := keys[1:] == keys[:-1]).any():
        keys = keys.compress(np.append(True, ~repeats))
    return (keys >> width).astype(np.intp), (keys & (1 << width) - 1).astype(np.intp)


def matrices(codes: Ints, held: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Groups that hold equally many entries: their codes, and their entries' positions in rows.

    `held` counts each code. Empty groups are left out.
    """
    groups = np.flatnonzero(held)
    groups = groups[np.argsort(held[groups], kind="stable")]
    if (codes[1:] >= codes[:-1]).all() and (groups[1:] > groups[:-1]).all():
        order = np.arange(len(codes))
    else:
        places = np.zeros(len(held), np.uint32)
        places[groups] = np.arange(len(groups))
        keys, width = _sorted_pairs(
            places.take(codes), np.arange(len(codes)), len(groups), len(codes)
        )
        order = (keys & (1 << width) - 1).astype(np.intp, copy=False)
    start = 0
    for alike in np.split(groups, np.flatnonzero(np.diff(held[groups])) + 1) if len(groups) else ():
        stop = start + len(alike) * int(held[alike[0]])
        yield alike, order[start:stop].reshape(len(alike), -1)
        start = stop
