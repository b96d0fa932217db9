"""The columns of an additive model: linear terms, indicators of levels, and hinge splines."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from soric.core.arrays import Array, Bools, Floats, Ints
from soric.core.compiled import spans
from soric.core.design import standardise
from soric.core.progress import track
from soric.core.randomness import stream
from soric.core.ranking import mid_ranks

_ATOM = 0.05  # A value in this share of the rows, such as 0 for "none", may mean something else.
_FEW_VALUES = 5
_MOST_CURVED = 250
_SINGLE_FROM = 2**25  # Larger matrices are stored in single precision.
_BATCH_ENTRIES = 2**23


def normal_scores(values: Floats) -> Floats:
    """The normal quantile of each value's mid-rank."""
    return mid_ranks(values, ndtri)


def curves(values: Floats) -> Floats:
    """Standardised functions of a variable that are uncorrelated with it. NaN is missing."""
    present = ~np.isnan(values)
    x = standardise(values[present])
    distinct, counts = np.unique(x, return_counts=True)
    knots, shapes = distinct[1:-1], []
    if len(distinct) > _FEW_VALUES:
        scores, rest = normal_scores(x), x
        shapes = [scores, scores**2]
        if (raw := values[present]).min() >= 0:  # The commonest curve of all, for amounts.
            shapes.append(np.log(np.maximum(raw, raw[raw > 0].min() / 2)))
        if counts.max() > max(_ATOM * len(x), 3 * len(x) / len(distinct)):
            shapes.append(x == distinct[counts.argmax()])
            rest = x[x != distinct[counts.argmax()]]
        shares = (0.25, 0.5, 0.75) if len(rest) < 300 else (0.03, 0.2, 0.45, 0.7, 0.9, 0.98)
        knots = np.unique(np.quantile(rest, shares, method="nearest"))
    bent = np.array([*shapes, *(np.maximum(x - knot, 0) for knot in knots)]).reshape(-1, len(x))
    bent -= bent.mean(axis=1, keepdims=True)
    bent -= np.outer(bent @ x / len(x), x)
    bent = bent[np.einsum("ij,ij->i", bent, bent) > 1e-8 * len(x)]
    if not present.all():
        whole = np.zeros((len(bent) + 1, len(values)))
        whole[0], whole[1:, present] = ~present, bent
        bent = whole[int(len(distinct) < 2) :]
    return standardise(bent.T, overwrite=True)


def _gaps(values: Floats) -> Floats:
    missing = np.isnan(values)
    needed = missing.any() and np.ptp(values[~missing]) > 0  # Otherwise it is the main term.
    return standardise(missing.astype(np.float64))[:, None][:, : int(needed)]


def _main_terms(variable: Array) -> Floats:
    if variable.dtype.kind == "i":
        counts = np.bincount(variable)
        levels = np.delete(np.arange(len(counts)), counts.argmax())
        levels = levels[counts[levels] > 0, None]
        odds = np.sqrt(counts[levels] / (len(variable) - counts[levels]))
        return np.where(levels == variable, 1 / odds, -odds).T
    present, column = ~np.isnan(variable), np.zeros(len(variable))
    if present.any():
        column[present] = standardise(variable[present])
    column = standardise(column if column.any() else present.astype(np.float64))
    return column[:, None] if column.any() else np.empty((len(column), 0))


def is_wide(n: int, n_main: int | Ints) -> Bools:
    """Whether `n` rows are too few for least squares on so many main terms."""
    return np.asarray(n < 1.5 * n_main + 2)


@dataclass(frozen=True)
class Terms:
    """Standardised columns: first the main terms, then the curves.

    Attributes:
        matrix: Rows by terms.
        owner: The feature that each term is a function of.
        n_main: How many are main terms: linear ones, and indicators of levels.
        rank_marks: For each feature, a number that those with the same or reversed ranks share.
    """

    matrix: Array
    owner: Ints
    n_main: int
    rank_marks: Floats

    @property
    def wide(self) -> bool:
        """Whether the rows are too few for least squares on all the main terms."""
        return bool(is_wide(len(self.matrix), self.n_main))


def build_terms(variables: Sequence[Array], y: Floats, *, curved: bool = True) -> Terms:
    """The terms of variables that are floats, with NaN for missing, or integer codes of levels.

    Of many numeric variables, those most related to the size or the spread of `y` get curves.
    Unless `curved`, their only further term marks missing values.
    """
    n, widths = len(y), [int(v.max()) if v.dtype.kind == "i" else 1 for v in variables]
    numeric = [j for j, variable in enumerate(variables) if variable.dtype.kind == "f"]
    room = sum(widths) + (11 if curved else 1) * min(len(numeric), _MOST_CURVED)
    matrix = np.empty((n, room), np.float32 if n * room > _SINGLE_FROM else np.float64, "F")
    owner: list[int] = []

    def add(j: int, block: Floats) -> None:
        matrix[:, len(owner) : len(owner) + block.shape[1]] = block
        owner.extend([j] * block.shape[1])

    for j, variable in enumerate(variables):
        add(j, _main_terms(variable))
    n_main, strength = len(owner), np.full(len(variables), -1.0)
    ranks = normal_scores(y)
    probes = standardise(np.column_stack([ranks, np.abs(ranks)])).astype(matrix.dtype)
    strength[owner] = np.abs(probes.T @ matrix[:, :n_main]).max(axis=0)
    leading = sorted((j for j in numeric if strength[j] >= 0), key=lambda j: -strength[j])
    for j in track(sorted(leading[:_MOST_CURVED]), "Building splines"):
        add(j, curves(variables[j]) if curved else _gaps(variables[j]))
    marks, probe = np.full(len(variables), np.nan), stream(0).standard_normal(n)
    for j in leading:
        present = ~np.isnan(variables[j])
        marks[j] = (
            round(abs(float(normal_scores(variables[j][present]) @ probe[present])), 9) or np.nan
        )
    return Terms(matrix[:, : len(owner)], np.array(owner, np.intp), n_main, marks)


class Gram(NamedTuple):
    """A matrix of inner products, of which forward selection reads only a few rows."""

    diagonal: Floats
    row: Callable[[int], Floats]

    @classmethod
    def of(cls, matrix: Floats) -> Self:
        """A matrix that is at hand."""
        return cls(matrix.diagonal(), matrix.__getitem__)

    def plus(self, factor: Floats) -> Self:
        """This matrix plus factor @ factor.T."""
        diagonal = self.diagonal + np.einsum("ij,ij->i", factor, factor)
        return type(self)(diagonal, lambda j: self.row(j) + factor @ factor[j])


class Weighted:
    """A matrix whose columns are centred at their weighted means, and rows scaled by root weights.

    It is never formed whole. `border` holds further columns, treated alike.
    """

    def __init__(self, matrix: Array, weights: Floats) -> None:
        self.matrix, self.weights = matrix, weights / weights.mean()
        self.roots = np.sqrt(self.weights)[:, None]
        self._spans = spans(len(matrix), max(256, _BATCH_ENTRIES // max(matrix.shape[1], 1)))
        self._rows: dict[int, Array] = {}
        self.means = np.zeros(matrix.shape[1])
        for rows in self._spans:
            self.means += np.einsum("i,ij->j", self.weights[rows], matrix[rows]) / len(matrix)

    def batches(self) -> Iterator[tuple[slice, Floats]]:
        """Some of its rows at a time, each batch in the memory of the last."""
        buffer = np.empty(self.matrix[self._spans[0]].shape, order="F")
        for rows in track(self._spans, "Fitting the additive model"):
            block = np.subtract(self.matrix[rows], self.means, out=buffer[: rows.stop - rows.start])
            block *= self.roots[rows]
            yield rows, block

    def border(self, columns: Floats) -> Floats:
        """Other columns, centred and scaled in the same way."""
        return np.asarray((columns - self.weights @ columns / len(columns)) * self.roots)

    @cached_property
    def products(self) -> Floats:
        """The inner products of its columns."""
        products = np.zeros((self.matrix.shape[1],) * 2)
        for _, block in self.batches():
            products += block.T @ block
        return products

    def cross(self, border: Floats) -> Floats:
        """The inner products of each column of a `border` with its own."""
        scaled = border * self.roots  # These sum to 0, so the means play no part.
        parts = (scaled[rows].T @ self.matrix[rows] for rows in spans(len(border), 1024))
        return np.asarray(sum(parts))

    def gram(self, border: Floats) -> Floats:
        """The inner products of its columns and, after them, those of a `border`."""
        cross = self.cross(border)
        return np.block([[self.products, cross.T], [cross, border.T @ border]])

    @cached_property
    def _squares(self) -> Floats:
        weights = self.weights.astype(self.matrix.dtype)
        squares = np.einsum("i,ij,ij->j", weights, self.matrix, self.matrix)
        return np.asarray(squares - len(weights) * self.means**2)

    def rows_of_gram(self, border: Floats) -> Gram:
        """`gram`, computed a row at a time and in the matrix's own precision."""
        width, roots = self.matrix.shape[1], self.roots[:, 0]

        def row(j: int) -> Floats:
            own = (self.matrix[:, j] - self.means[j]) * roots if j < width else border[:, j - width]
            known = self._rows if j < width else {}
            if j not in known:  # The weighted column sums to 0, so the means play no part.
                known[j] = (own * roots).astype(self.matrix.dtype) @ self.matrix
            return np.append(known[j], own @ border)

        return Gram(np.append(self._squares, np.einsum("ij,ij->j", border, border)), row)

    def times(self, border: Floats, coef: Floats) -> Floats:
        """Its columns, and then the border's, times each column of `coef`."""
        own, rest = np.split(coef, [self.matrix.shape[1]])
        used = np.flatnonzero(own.any(axis=1))
        own, shift = own[used].T, (self.means @ own)[:, None]
        product = np.empty((coef.shape[1], len(border))).T  # Callers read it by column.
        for rows in spans(len(border), 1024):
            part = own @ self.matrix.T[used, rows]
            part -= shift
            part *= self.roots[rows].T
            product.T[:, rows] = part + rest.T @ border[rows].T
        return product
