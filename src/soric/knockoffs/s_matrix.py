"""The matrix S by which knockoffs differ from their features: Cov(X, knockoffs) = Sigma - S."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from scipy.linalg import eigh

from soric.core.arrays import Data, Floats, Ints
from soric.core.blas import one_blas_thread
from soric.core.checks import check_choice, check_count
from soric.core.compiled import in_threads, spans
from soric.core.design import check_groups, members_of
from soric.core.progress import track
from soric.core.randomness import stream
from soric.core.statements import InputError
from soric.knockoffs.cholesky import NOT_DEFINITE, Correlation, Factor, check_covariance
from soric.knockoffs.s_solvers import SOLVERS, precision_of

Method: TypeAlias = Literal["mvr", "maxent", "sdp", "equi"]

_WHOLE_UP_TO = 2_000
_BLOCK = 500
_NEIGHBOURS, _LANES = 10, 256
_THREADED_FROM = 1_500

_Built = TypeVar("_Built")


@dataclass(frozen=True)
class Gap:
    """S = R R' on the correlation scale. `root` is R's diagonal, or for groups a sparse R."""

    root: Any

    def times(self, columns: Floats, *, transpose: bool = False) -> Floats:
        """R @ columns, or R' @ columns."""
        if self.root.ndim == 1:
            return self.root[:, None] * columns  # type: ignore[no-any-return]
        return (self.root.T if transpose else self.root) @ columns  # type: ignore[no-any-return]

    def entries(self, rows: slice, columns: slice) -> Floats:
        """S at two slices."""
        if self.root.ndim == 1:
            shift, squares = (rows.start or 0) - (columns.start or 0), self.root[columns] ** 2
            return np.eye(len(self.root[rows]), len(squares), shift) * squares  # type: ignore[no-any-return]
        return (self.root[rows] @ self.root[columns].T).toarray()  # type: ignore[no-any-return]

    def inside(self, build: Callable[["Gap"], _Built]) -> tuple["Gap", _Built]:
        """The gap and `build(gap)`, after shrinking it if it is on the feasible set's boundary."""
        for margin in (0.0, 1e-9, 1e-6, 1e-3, 0.05):
            gap = Gap(self.root * (1 - margin))
            try:
                return gap, build(gap)
            except ValueError:  # A Cholesky factorisation failed.
                continue
        raise InputError(
            "singular", "The correlation matrix is too close to singular for knockoffs."
        )


def gap_share(n_copies: int) -> float:
    """The multiple of a gap that is feasible for one knockoff that is feasible for `n_copies`."""
    return (n_copies + 1) / (2 * n_copies)


def check_method(method: str, block_size: int | None) -> tuple[str, int | None]:
    """The two options that every Gaussian or fixed-X construction takes."""
    size = None if block_size is None else check_count(block_size, "block_size")
    return check_choice(method, "method", SOLVERS), size


def _group_roots(
    correlation: Floats, groups: list[Ints], method: str, n_copies: int
) -> list[Floats]:
    """R for each group, from the ordinary problem on every group's canonical variates.

    These are uncorrelated within the group, both outright and given all other groups.
    """
    precision, turned, bases = precision_of(correlation), correlation.copy(), []
    for members in groups:
        if len(members) == 1:
            bases.append(np.ones((1, 1)))
            continue
        square = np.ix_(members, members)
        _, weights = eigh(np.linalg.inv(precision[square]), correlation[square])
        bases.append(correlation[square] @ weights)
        turned[members] = weights.T @ turned[members]
        turned[:, members] = turned[:, members] @ weights
    s = SOLVERS[method](turned, n_copies)
    return [basis * np.sqrt(s[members]) for basis, members in zip(bases, groups, strict=True)]


def _neighbours(correlation: Correlation) -> tuple[Ints, Floats]:
    """The features most correlated with each, and how strongly."""
    count, p = min(_NEIGHBOURS + 1, len(correlation)), len(correlation)
    starts = np.arange(0, p, _LANES)

    def largest(values: Floats) -> Ints:
        return np.argpartition(values, -count, axis=1)[:, -count:]

    def closest(span: slice) -> tuple[Ints, Floats]:
        size = np.full((span.stop - span.start, len(starts) * _LANES), -1.0)
        np.abs(correlation.entries(span, slice(None)), out=size[:, :p])
        # The largest entries lie in the lanes with the largest maxima, which are quick to find.
        lanes = largest(size.reshape(len(size), -1, _LANES).max(axis=1))
        places = (lanes[:, :, None] + starts).reshape(len(size), -1)
        nearest = np.take_along_axis(places, largest(np.take_along_axis(size, places, 1)), 1)
        return nearest, np.take_along_axis(size, nearest, axis=1)

    nearest, strengths = zip(*in_threads(closest, spans(p, 1 + 2**17 // p)), strict=True)
    return np.vstack(nearest), np.vstack(strengths)


def _blocks(correlation: Correlation, codes: Ints, size: int) -> list[tuple[Ints, Ints]]:
    """Blocks of whole groups, by single linkage up to `size`, each with its close outsiders."""
    nearest, strengths = _neighbours(correlation)
    sets = [members.tolist() for members in members_of(codes)]
    set_of = np.unique(codes, return_inverse=True)[1].tolist()
    edges = np.argsort(-strengths, axis=None, kind="stable")
    pairs = zip((edges // nearest.shape[1]).tolist(), nearest.flat[edges].tolist(), strict=True)
    for first, second in [*pairs, *pairwise(range(len(codes)))]:
        kept, joined = set_of[first], set_of[second]
        if kept != joined and len(sets[kept]) + len(sets[joined]) <= size:
            for j in sets[joined]:
                set_of[j] = kept
            sets[kept] += sets[joined]
    found: list[tuple[Ints, Ints]] = []
    counts = np.bincount(codes)
    for block in members_of(np.array(set_of)):
        closeness = np.zeros(len(counts))
        np.maximum.at(closeness, codes[nearest[block]], strengths[block])
        closeness[codes[block]] = 0
        ranked = np.argsort(-closeness, kind="stable")[: np.count_nonzero(closeness)]
        near = ranked[np.cumsum(counts[ranked]) <= size // 2]
        found.append((block, np.flatnonzero(np.isin(codes, near))))
    return found


def _headroom(gap: Gap, factor: Factor, p: int, tol: float) -> float:
    """The largest multiple of S that is feasible, to within `tol` of itself."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    def relative(vector: Floats) -> Floats:
        return gap.times(factor.solve(gap.times(vector.reshape(p, 1))), transpose=True)

    operator = LinearOperator((p, p), relative, dtype=np.float64)
    start = stream(0).standard_normal(p)
    return 2 / float(eigsh(operator, 1, tol=tol, v0=start, return_eigenvectors=False)[0])


def choose_gap(
    correlation: Correlation,
    factor: Factor,
    method: str,
    codes: Ints | None,
    size: int | None,
    n_copies: int = 1,
) -> Gap:
    """S for a positive definite correlation matrix, its factor, and any group codes.

    It always has 2C - S positive definite. M copies then differ by (M + 1) / 2M times it.
    """
    p = len(correlation)
    size = size or (p if p <= _WHOLE_UP_TO else _BLOCK)
    codes = np.arange(p) if codes is None else codes
    grouped, everything = len(np.unique(codes)) < p, np.arange(p)
    blocks = [(everything, everything[:0])] if size >= p else _blocks(correlation, codes, size)
    diagonal, rows, columns, values = np.empty(p), [], [], []
    for block, outsiders in track(blocks, "Choosing s by blocks") if size < p else blocks:
        used = np.concatenate([block, outsiders])
        piece = correlation.entries(used, used)
        with one_blas_thread(len(used) < _THREADED_FROM):
            if not grouped:
                diagonal[block] = np.sqrt(SOLVERS[method](piece, n_copies)[: len(block)])
                continue
            groups = members_of(codes[used])
            roots = _group_roots(piece, groups, method, n_copies)
        for members, root in zip(groups, roots, strict=True):
            if members[0] < len(block):
                rows.append(np.repeat(used[members], len(members)))
                columns.append(np.tile(used[members], len(members)))
                values.append(root.ravel())
    gap = Gap(diagonal)
    if grouped:
        from scipy.sparse import csr_array

        where = (np.concatenate(rows), np.concatenate(columns))
        gap = Gap(csr_array((np.concatenate(values), where), shape=(p, p)))
    if size < p:  # The two smooth criteria are infinite on the boundary, so they keep clear of it.
        share = 0.99 if method in ("sdp", "equi") else 0.9
        gap = Gap(gap.root * min(1.0, share * _headroom(gap, factor, p, (1 - share) / 5)) ** 0.5)
    return gap


def s_vector(
    covariance: Data,
    method: Method = "mvr",
    *,
    groups: Data = None,
    block_size: int | None = None,
) -> Floats:
    """How far each knockoff is from its feature: Cov(X_j, knockoff_j) = Var(X_j) - s_j.

    Any s >= 0 with 2 covariance - diag(s) positive semidefinite is valid; the choice decides
    power. It is made on the correlation scale and returned on the covariance's.

    Args:
        covariance: A positive definite matrix.
        method: "mvr" minimises how well each column can be reconstructed from the rest, and
            "maxent" maximises the joint entropy. "sdp" maximises sum(s), and "equi" does so with
            equal entries; both can lose nearly all power on correlated features.
        groups: A label for each feature. The result is then the block-diagonal matrix S of
            group knockoffs, the best of those diagonal in each group's canonical variates.
        block_size: Solve on blocks of at most so many correlated features, then shrink s until
            it is feasible for the whole. By default there is one block up to 2,000 features,
            and beyond that blocks of 500.

    Returns:
        The vector s, or with `groups` the matrix S.

    Examples:
        >>> from soric import knockoffs
        >>> knockoffs.s_vector([[1, 0.8], [0.8, 1]], "equi").round(2).tolist()
        [0.4, 0.4]
    """
    chosen, size = check_method(method, block_size)
    correlation = check_covariance(covariance)
    codes = (
        None
        if groups is None
        else check_groups(groups, len(correlation), labels=correlation.labels)[0]
    )
    gap = choose_gap(correlation, correlation.factor(NOT_DEFINITE), chosen, codes, size)
    if codes is None:
        return (gap.root * correlation.scale) ** 2  # type: ignore[no-any-return]
    matrix = gap.entries(slice(None), slice(None))
    matrix *= correlation.scale
    matrix *= correlation.scale[:, None]
    return matrix
