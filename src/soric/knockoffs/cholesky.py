"""Correlation matrices and their Cholesky factors, at sizes where a spare copy will not fit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import blas, lapack

from soric.core.arrays import Array, Data, Floats, Ints, Labels
from soric.core.compiled import spans
from soric.core.design import name_columns
from soric.core.inputs import as_floats
from soric.core.labels import square_labels
from soric.core.progress import track
from soric.core.statements import InputError

MOST_FEATURES = 30_000
# Added to every entry. Without it, decaying correlations lead to subnormal numbers, on which
# the processor is many times slower.
FLOOR = 1e-30
NO_VARIANCE = 1e-10  # A feature is collinear if others leave only this share of its variance.

_PANEL = 384
_DOUBLE_UP_TO = 5_000
_LEAST_IN_SINGLE = 0.01  # Rounding then changes a conditional variance by about 1 in 10,000.


class NotPositive(ValueError):
    """The leading minor that ends at `position` is the first that is not positive."""

    def __init__(self, position: int) -> None:
        super().__init__(position)
        self.position = position


Entries: TypeAlias = Callable[[slice, slice], Floats]


class Factor:
    """The lower Cholesky factor L, in panels of columns without their trailing zeros.

    It takes at most half the memory of the matrix, and far less for a banded one. A large one
    is kept in single precision, which halves that again, and is computed in it too unless some
    pivot is small.

    Args:
        entries: Gives a fresh copy of the matrix at two slices.
        size: The number of rows.
        least: The smallest pivot that counts as positive.
    """

    def __init__(self, entries: Entries, size: int, least: float) -> None:
        # Each panel's first column, its entries, and the inverse of its triangle.
        self._panels: list[tuple[int, Array, Array]] = []
        if size > _DOUBLE_UP_TO:
            with suppress(NotPositive):
                self._factorise(entries, size, _LEAST_IN_SINGLE, np.float32)
                return
        self._factorise(entries, size, least, np.float64)
        for place, (start, panel, inverse) in enumerate(self._panels * (size > _DOUBLE_UP_TO)):
            self._panels[place] = start, panel.astype(np.float32), inverse

    def _factorise(self, entries: Entries, size: int, least: float, kind: Any) -> None:
        self._panels.clear()
        floor = float(np.finfo(kind).eps) ** 2
        # Given transposes, these work in place. NumPy's products would need fresh memory.
        gemm, trmm = blas.get_blas_funcs(("gemm", "trmm"), dtype=kind)
        for span in track(spans(size, _PANEL), "Factorising the covariance"):
            width, end = span.stop - span.start, size - span.start
            panel = np.empty((end, width), kind)
            for rows in spans(end, 128):
                where = slice(span.start + rows.start, span.start + rows.stop)
                np.add(entries(where, span), floor, out=panel[rows])
            for start, earlier, _ in self._panels:
                if len(tail := earlier[span.start - start :]):
                    top = tail[:width]
                    if len(top) < width:  # A banded matrix's panel may end here.
                        panel[: len(top), : len(top)] -= top @ top.T
                    else:
                        gemm(-1, top.T, tail.T, 1, panel[: len(tail)].T, trans_a=1, overwrite_c=1)
            head, inverse = _triangle(panel[:width], span.start, least)
            while end > width and np.abs(panel[max(width, end - 64) : end]).max() < 1e3 * floor:
                end = max(width, end - 64)
            panel = panel if end == len(panel) else panel[:end].copy()
            panel[:width], inverse = head, np.asarray(inverse, kind)
            if end > width:
                trmm(1, inverse, panel[width:].T, lower=1, overwrite_b=1)
            self._panels.append((span.start, panel, inverse))

    def times(self, columns: Floats) -> Floats:
        """L @ columns."""
        given = np.asarray(columns, self._panels[0][2].dtype)
        product, part = np.zeros((2, *given.shape), given.dtype)
        for start, panel, inverse in self._panels:
            np.matmul(panel, given[start : start + len(inverse)], out=part[: len(panel)])
            product[start : start + len(panel)] += part[: len(panel)]
        return np.asarray(product, np.float64)

    def solve(self, columns: Floats) -> Floats:
        """inverse(L L') @ columns."""
        out = np.array(columns, self._panels[0][2].dtype, order="C")
        part = np.empty_like(out)
        for start, panel, inverse in self._panels:
            own, below = np.split(out[start : start + len(panel)], [len(inverse)])
            own[:] = inverse @ own
            below -= np.matmul(panel[len(inverse) :], own, out=part[: len(below)])
        for start, panel, inverse in reversed(self._panels):
            own, below = np.split(out[start : start + len(panel)], [len(inverse)])
            own[:] = inverse.T @ (own - panel[len(inverse) :].T @ below)
        return np.asarray(out, np.float64)


def _triangle(square: Array, start: int, least: float) -> tuple[Floats, Floats]:
    """The factor of a block on the diagonal, and its inverse."""
    head, failed = lapack.dpotrf(square, lower=True)
    small = np.flatnonzero(np.diag(head)[: failed - 1 if failed else None] ** 2 <= least)
    if failed or len(small):
        raise NotPositive(start + int(small[0] if len(small) else failed - 1))
    return head, lapack.dtrtri(head, lower=True)[0]


@dataclass(frozen=True)
class Correlation:
    """A covariance matrix, read on the correlation scale a piece at a time."""

    covariance: Floats
    scale: Floats
    labels: Labels = None

    def __len__(self) -> int:
        return len(self.scale)

    def entries(self, rows: Any, columns: Any) -> Floats:
        """A fresh copy of the correlations at two slices, or at two arrays of positions."""
        where = (rows, columns) if isinstance(rows, slice) else np.ix_(rows, columns)
        piece: Floats = self.covariance[where] / self.scale[columns]
        piece /= self.scale[rows, None]
        return piece

    def factor(self, complaint: str) -> Factor:
        """The factor, or an error: `complaint` with the columns at fault in place of "{}"."""
        try:
            return Factor(self.entries, len(self), NO_VARIANCE)
        except NotPositive as error:
            culprits = name_columns(self._dependent_set(error.position), self.labels)
            raise InputError("collinear", complaint.format(culprits)) from None

    def _dependent_set(self, position: int) -> Ints:
        with_earlier = self.entries(slice(position), slice(position, position + 1))
        weights = np.abs(Factor(self.entries, position, 0.0).solve(with_earlier)[:, 0])
        return np.append(np.flatnonzero(weights > 1e-4 * weights.max()), position)


NOT_DEFINITE = (
    "covariance is not positive definite: a combination of {} has no variance, or a negative "
    "one. Drop one of those features, or shrink the matrix towards its diagonal."
)
COLLINEAR = (
    "X is collinear: in {}, each is a linear combination of the others and so cannot be tested. "
    "Drop one of them, or use features.select, which tests them together."
)


def check_size(p: int) -> None:
    """Refuse more features than a dense covariance matrix can serve."""
    if p > MOST_FEATURES:
        raise InputError(
            "X",
            f"There are {p:,} features; the limit for one covariance matrix is {MOST_FEATURES:,}. "
            "Give Gaussian(blocks=...) labels of independent sets, such as chromosomes.",
        )


def check_covariance(covariance: Data) -> Correlation:
    """A square, symmetric matrix with a positive diagonal. It is not copied."""
    matrix, labels = (
        as_floats(covariance, "covariance", ndim=2),
        square_labels(covariance, "covariance"),
    )
    if matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise InputError("covariance", f"covariance has shape {matrix.shape}; it must be square.")
    check_size(len(matrix))
    if len(flat := np.flatnonzero(np.diag(matrix) <= 0)):
        raise InputError(
            "covariance",
            f"covariance is not positive definite: the variance of {name_columns(flat, labels)} "
            "is not positive.",
        )
    found = Correlation(matrix, np.sqrt(np.diag(matrix)), labels)
    for rows, columns in combinations_with_replacement(spans(len(matrix), 256), 2):
        if not np.array_equal(matrix[rows, columns], matrix[columns, rows].T):
            uneven = np.abs(found.entries(rows, columns) - found.entries(columns, rows).T) > 1e-6
            if uneven.any():
                pair = np.argwhere(uneven)[0] + [rows.start, columns.start]
                raise InputError(
                    "covariance", f"covariance is not symmetric at {name_columns(pair, labels)}."
                )
    return found
