"""Two groups, pairs and several groups: their rearrangements, and statistics as matrix products.

Each design scores with a cheap increasing function of its statistic, the same for all features.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.random import Generator

from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import check_length
from soric.core.inputs import as_groups
from soric.core.statements import InputError

Statistic: TypeAlias = Literal["welch", "pooled", "rank"]

_SINGLE = 2.0**-23
_MOST_ROUNDING = 1e-3  # In standard errors of the statistic.


@dataclass(frozen=True)
class Design:
    """Data ready for permutation.

    Attributes:
        data: A row per feature and a column per sample or pair, scaled to length 1 (or 0).
        squares: For Welch's statistic with unequal groups, what gives the denominators.
        codes: Each sample's group; None where the signs of pairs are flipped.
        signed: Whether only large positive statistics are extreme.
    """

    data: Floats
    squares: Floats | None
    codes: Ints | None
    signed: bool

    @property
    def n(self) -> int:
        """The number of samples or pairs."""
        return int(self.data.shape[1])

    def by_group(self, rows: Floats) -> list[Floats]:
        """Each group's columns of these rows. Pairs are one group."""
        codes = np.zeros(self.n, np.intp) if self.codes is None else self.codes
        return [rows[:, codes == group] for group in range(codes.max() + 1)]

    def count(self) -> int:
        """The number of distinct arrangements."""
        if self.codes is None:
            return 1 << self.n
        sizes = np.bincount(self.codes)
        return math.prod(map(math.comb, np.cumsum(sizes).tolist(), sizes.tolist()))

    def n_mirrored(self) -> int:
        """How many arrangements, by symmetry alone, share each one's scores."""
        if self.signed or self.codes is None:
            return 1 if self.signed else 2
        return math.prod(map(math.factorial, np.bincount(np.bincount(self.codes)).tolist()))

    def observed(self) -> Ints:
        """The arrangement that was seen, as one row."""
        return np.ones((1, self.n), np.intp) if self.codes is None else self.codes[None]

    def draw(self, rng: Generator, size: int) -> Ints:
        """Random arrangements, one to a row."""
        if self.codes is None:
            return rng.integers(0, 2, (size, self.n))
        return rng.permuted(np.tile(self.codes, (size, 1)), axis=1)

    def listed(self, part: slice) -> Ints:
        """These arrangements of the whole list, which is in lexicographic order."""
        index = np.arange(part.start, part.stop)
        if self.codes is None:
            return index[:, None] >> np.arange(self.n) & 1
        rows = np.arange(len(index))
        left = np.tile(np.bincount(self.codes), (len(index), 1))
        total, found = np.full(len(index), self.count()), np.empty((len(index), self.n), np.intp)
        for sample in range(self.n):
            ways = total[:, None] * left // (self.n - sample)
            ends = ways.cumsum(axis=1)
            found[:, sample] = group = (ends <= index[:, None]).sum(axis=1)
            total = ways[rows, group]
            index -= ends[rows, group] - total
            left[rows, group] -= 1
        return found

    def contrasts(self, arrangements: Ints) -> list[Floats]:
        """Matrices, samples by arrangements, whose products with the data make up the score."""
        return [each.astype(self.data.dtype, copy=False) for each in self._contrasts(arrangements)]

    def _contrasts(self, arrangements: Ints) -> list[Floats]:
        labels = np.ascontiguousarray(arrangements.T)
        if self.codes is None:
            return [2.0 * labels - 1]
        sizes = np.bincount(self.codes)
        if len(sizes) == 2:
            return [labels.astype(np.float64)]
        # Helmert's contrasts are orthonormal, so their squares add up to the between-group sum.
        return [
            ((labels == g) / sizes[g] - (labels < g) / before)
            / math.sqrt(1 / sizes[g] + 1 / before)
            for g, before in enumerate(np.cumsum(sizes[:-1]), start=1)
        ]

    def scores(self, features: slice, contrasts: list[Floats]) -> Floats:
        """The scores of these features (rows) under each arrangement (columns)."""
        scores = self.data[features] @ contrasts[0]
        scores *= np.abs(scores) if self.signed else scores
        for contrast in contrasts[1:]:
            scores += np.square(self.data[features] @ contrast)
        if self.squares is not None:
            scores /= self.squares[features] @ contrasts[0]
        return scores

    def in_single_precision(self) -> "tuple[Design, float] | None":
        """The rounded design, and a bound on the error in a score's root; None if that is large.

        A sum of n products errs by at most n roundings of the two vectors' lengths multiplied.
        Welch's denominator lies between `least` and `most`, and magnifies that.
        """
        least = most = 1.0
        if self.squares is not None and self.codes is not None:
            least, most = sorted([1, _welch_ratio(*np.bincount(self.codes).tolist())])
        error = _SINGLE * (self.n + 4) * (most / least) ** 1.5
        if error * math.sqrt(self.n) > _MOST_ROUNDING:
            return None
        length = np.linalg.norm(self.contrasts(self.observed())) / math.sqrt(most)
        squares: Any = None if self.squares is None else self.squares.astype(np.float32)
        data: Any = self.data.astype(np.float32)
        return Design(data, squares, self.codes, self.signed), float(error * length)

    def reordered(self, order: Ints) -> "Design":
        """The design with its features in this order."""
        squares = None if self.squares is None else self.squares[order]
        return Design(self.data[order], squares, self.codes, self.signed)


def _unit_rows(rows: Floats, centre: bool) -> Floats:
    if centre:
        rows = rows - rows[:, :1]  # A constant row becomes exactly 0, which its mean may not give.
        rows -= rows.mean(axis=1, keepdims=True)
    largest = np.abs(rows).max(axis=1, keepdims=True)
    rows = np.ascontiguousarray(rows / np.where(largest > 0, largest, 1))
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    return rows


def _ranks(rows: Floats) -> Floats:
    from scipy.stats import rankdata

    return rankdata(rows, axis=1)  # type: ignore[no-any-return]


def differences(X: Floats, codes: Ints, pairs: Data) -> Floats:
    """Within each pair, the sample of the second group minus that of the first."""
    units, names = as_groups(pairs, "pairs")
    check_length(units, "pairs", len(X), "X")
    if codes.max() != 1:
        raise InputError("pairs", f"pairs needs two groups, but groups has {codes.max() + 1}.")
    filled = np.bincount(2 * units + codes, minlength=2 * len(names)).reshape(-1, 2)
    for unit in np.flatnonzero((filled != 1).any(axis=1)):
        raise InputError(
            "pairs", f"The pair {names.item(unit)!r} must have one sample in each group."
        )
    both = X[np.lexsort((codes, units))]
    return both[1::2] - both[::2]


def build(X: Floats, codes: Ints | None, statistic: Statistic, sign: int) -> tuple[Design, Array]:
    """The design and each feature's t or F statistic. `sign` is 0 for a two-sided test."""
    rows, n = X.T, len(X)
    if statistic == "rank":
        rows = np.sign(rows) * _ranks(np.abs(rows)) if codes is None else _ranks(rows)
    data, squares = _unit_rows(rows, centre=codes is not None), None
    with np.errstate(divide="ignore", invalid="ignore"):
        if codes is None:
            found = data.mean(axis=1) / data.std(axis=1, ddof=1) * math.sqrt(n)
        else:
            sizes = np.bincount(codes)
            groups = [data[:, codes == g] for g in range(len(sizes))]
            means = np.array([group.mean(axis=1) for group in groups])
            within = np.array([group.var(axis=1) for group in groups])
            pooled = sizes @ within / (n - len(sizes))
            if len(sizes) > 2:
                found = sizes @ means**2 / (len(sizes) - 1) / pooled
            elif statistic == "welch":
                found = (means[1] - means[0]) / np.sqrt(1 / (sizes - 1) @ within)
                squares = _welch_squares(data, *sizes.tolist())
            else:
                found = (means[1] - means[0]) / np.sqrt(pooled * (1 / sizes).sum())
    return Design(-data if sign < 0 else data, squares, codes, sign != 0), found


def _welch_squares(data: Floats, first: int, second: int) -> Floats | None:
    """With S and Q the second group's sum and sum of squares, Welch's squared standard error is
    Q a + (1 - Q) b - c S^2. So t^2 rises with S^2 / (Q a + (1 - Q) b), whose denominator is the
    second group's sum of what is returned here, up to a constant factor.
    """
    if first == second:
        return None
    return data**2 * (_welch_ratio(first, second) - 1) + 1 / second


def _welch_ratio(first: int, second: int) -> float:
    return first * (first - 1) / (second * (second - 1))
