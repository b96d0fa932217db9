"""Debiasing directions, by the nodewise lasso or Javanmard and Montanari's program."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from soric.core import lasso
from soric.core.arrays import Bools, Data, Floats, Ints, Labels
from soric.core.blas import one_blas_thread
from soric.core.checks import check_alpha, check_choice, check_length, check_number
from soric.core.compiled import in_threads, n_threads, spans
from soric.core.design import as_columns, centred, check_features, column_scales, names_of
from soric.core.inputs import as_floats
from soric.core.labels import column_labels, row_labels
from soric.core.progress import track
from soric.core.scaled_lasso import WIDEST_GRAM, fixed_point, universal_penalty
from soric.core.statements import InputError, Note, option
from soric.core.units import common_unit, lengths
from soric.debiased.nodewise import Batch

Method: TypeAlias = Literal["nodewise", "jm"]

# Shares of the universal penalty, chosen by simulated coverage (benchmarks/debiased_coverage.py).
_NODEWISE_SHARE = 1 / 8
_BOUND_SHARE = 1 / 2
_WANTED_LEAKAGE = 0.4
_HOPELESS_LEAKAGE = 0.5
_APPROACH = 1.5 ** np.arange(4.5, 0, -1)
_BATCH, _TOL = 64, 1e-10
_LARGEST_GRAM = 16_000  # Columns; 2 GB.


@dataclass(frozen=True, eq=False)
class Directions:
    """Debiasing directions. They depend on X alone, so they serve any response.

    Attributes:
        vectors: One column z per coordinate j, scaled so that z @ X[:, j] is 1.
        coordinates: The columns of X that they are for, or the numbers of the contrasts.
        method: "nodewise", "jm", or "least squares" where X could be inverted exactly.
        leakage: The largest response to another standardised column, relative to the own one.
        n_neighbours: How many other columns each direction is built from.
        separable: False where a column is constant or cannot be told from others.
        design: X, centred if there is an intercept.
        intercept: Whether there is one.
        notes: What the user should know.
        nodewise_penalty: The penalty, if one was given.
        contrasts: The combinations of coefficients that they are for, in rows, if any.
        labels: A name for each direction, where the input had them.
        default_tuning: Whether neither a penalty nor a bound was given.

    Examples:
        >>> import numpy as np, soric
        >>> X = np.random.default_rng(0).normal(size=(30, 40))
        >>> soric.debiased.directions(X, coordinates=[0, 5]).vectors.shape
        (30, 2)
    """

    vectors: Floats = field(repr=False)
    coordinates: Ints = field(repr=False)
    method: str
    leakage: Floats = field(repr=False)
    n_neighbours: Ints = field(repr=False)
    separable: Bools = field(repr=False)
    design: Floats = field(repr=False)
    intercept: bool
    notes: tuple[Note, ...] = ()
    nodewise_penalty: float | None = None
    contrasts: Floats | None = field(default=None, repr=False)
    labels: Labels = field(default=None, repr=False)
    default_tuning: bool = field(default=True, repr=False)

    def of(self, coef: Floats) -> Floats:
        """The coordinates or contrasts of `coef`, which has an entry or row for each column."""
        return coef[self.coordinates] if self.contrasts is None else self.contrasts @ coef


class _Exact:
    """Lasso regressions of one column on the others, through one Gram matrix where it pays."""

    def __init__(self, X: Floats, n_nodes: int) -> None:
        n, p = X.shape
        self.X, self.gram = X, None
        if p <= WIDEST_GRAM or p <= min(100 * n_nodes, _LARGEST_GRAM):
            self.gram = X.T @ X
            self.gram /= n

    def solve(self, j: int, penalty: float, start: Floats | None = None) -> Floats:
        X, gram = self.X, self.gram
        if gram is None:
            rest = np.where(np.arange(X.shape[1]) == j, 0, X)
            return lasso.fit(rest, X[:, j], penalty, intercept=False, tol=_TOL).coef
        # In a wide design, walking down to the penalty keeps the working set small.
        cold = len(gram) > WIDEST_GRAM and (start is None or not start.any())
        for step in penalty * _APPROACH if cold else ():
            start = lasso.solve(gram, gram[j], step, start=start, leave_out=j, tol=1e-2)
        return lasso.solve(gram, gram[j], penalty, start=start, leave_out=j, tol=_TOL)

    def within(self, j: int, bound: float) -> Floats:
        """The solution of Javanmard and Montanari's program; see `Batch.tighten`."""
        coef, leakage, own = np.zeros(self.X.shape[1]), bound / (1 - bound), self.X[:, j]

        def allowed(penalty: float) -> float:
            coef[:] = self.solve(j, penalty, coef)
            active = np.flatnonzero(coef)
            return leakage * float(own @ (own - self.X[:, active] @ coef[active])) / len(own)

        return self.solve(j, fixed_point(allowed, leakage, bound * 1e-3, 100 * _TOL), coef)


def directions(
    X: Data,
    *,
    coordinates: Data = None,
    contrasts: Data = None,
    method: Method = "nodewise",
    nodewise_penalty: float | None = None,
    bound: float | None = None,
    intercept: bool = True,
) -> Directions:
    """Compute debiasing directions once, to pass to `lasso` for any number of responses.

    With default tuning, at least twice as many rows as columns and full rank, they are those of
    least squares, which leave no bias at all.

    Args:
        X: The design, samples in rows.
        coordinates: The columns wanted, by position, name or mask. By default all.
        contrasts: Instead, combinations of the coefficients: a vector, a matrix with one in each
            row, or a mapping from column names to weights. A frame may leave out columns.
        method: "nodewise" takes the residual of a lasso of each column on the rest. "jm" takes
            the least variable direction within `bound` (Javanmard and Montanari 2014).
        nodewise_penalty: For the columns as given. By default they are standardised and it is
            sqrt(2 log p / n) / 8, or less for a column that is very like others.
        bound: For "jm", the limit on each entry of m' Sigma - e_j, for standardised columns.
        intercept: Whether the model has an intercept.

    Returns:
        The directions, with each one's response to the other columns.

    Examples:
        >>> import soric
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> found = soric.debiased.directions(X)
        >>> soric.debiased.lasso(X, y, directions=found).options['method']
        'least squares'
    """
    design = centred(check_features(X).values, intercept)
    return directions_for(
        design, X, coordinates, contrasts, method, nodewise_penalty, bound, intercept
    )


def _as_contrasts(contrasts: Data, X: Data, p: int) -> tuple[Floats, Labels]:
    """A row of `p` weights for each contrast, and their names."""
    if isinstance(contrasts, Mapping):
        columns, names, contrasts = list(contrasts), None, list(contrasts.values())
    elif np.ndim(contrasts) == 2:
        columns, names = column_labels(contrasts), row_labels(contrasts)
    else:
        columns, names = row_labels(contrasts), None
    rows = np.atleast_2d(as_floats(contrasts, "contrasts", ndim=None))
    if columns is not None and not (
        column_labels(X) is None
        and len(columns) == p
        and np.asarray(columns).dtype.kind not in "iu"
    ):
        positions = as_columns(columns, X, p, "contrasts")
        check_length(positions, "the distinct columns of contrasts", rows.shape[1], "each row")
        given, rows = rows, np.zeros((len(rows), p))
        rows[:, positions] = given
    if rows.ndim != 2 or rows.shape[1] != p or not len(rows) or not rows.any(axis=1).all():
        raise InputError(
            "contrasts",
            f"contrasts has shape {rows.shape}; each needs {p:,} weights, one for each column of "
            "X, that are not all zero.",
        )
    return rows.copy(), names


def directions_for(
    design: Floats,
    X: Data,
    coordinates: Data,
    contrasts: Data,
    method: Method,
    nodewise_penalty: float | None,
    bound: float | None,
    intercept: bool,
) -> Directions:
    """`directions` for a centred, and perhaps weighted, `design` whose columns `X` names."""
    n, p = design.shape
    if contrasts is None:
        nodes = (
            np.arange(p) if coordinates is None else as_columns(coordinates, X, p, "coordinates")
        )
        labels = names_of(X, nodes)
    elif coordinates is None:
        contrasts, labels = _as_contrasts(contrasts, X, p)
        nodes = np.arange(len(contrasts))
    else:
        raise InputError(
            "contrasts", f"Give {option('coordinates')} or {option('contrasts')}, not both."
        )
    if not len(nodes):
        raise InputError("coordinates", "coordinates is empty; choose at least one column.")
    check_choice(method, "method", ("nodewise", "jm"))
    if (nodewise_penalty if method == "jm" else bound) is not None:
        raise InputError(
            "method",
            f"{option('nodewise_penalty')} goes with {option('method', 'nodewise')}, and "
            f"{option('bound')} with {option('method', 'jm')}.",
        )
    if nodewise_penalty is not None:
        nodewise_penalty = check_number(nodewise_penalty, "nodewise_penalty", positive=True)
    if bound is not None:
        bound = check_alpha(bound, "bound")
    default = nodewise_penalty is None and bound is None
    exact = _least_squares(design) if default and 2 * p <= n else None
    if exact is not None:
        vectors = exact[:, nodes] if contrasts is None else exact @ contrasts.T
        leakage, sizes = np.zeros(len(nodes)), np.full(len(nodes), p - 1)
    elif contrasts is None:
        vectors, leakage, sizes = _projections(design, nodes, method, nodewise_penalty, bound)
    else:
        each = [
            _projections(recoded(design, row), np.array([0]), method, nodewise_penalty, bound)
            for row in track(contrasts, "Directions", len(nodes))
        ]
        vectors, leakage, sizes = (np.hstack(parts) for parts in zip(*each, strict=True))
    separable = vectors.any(axis=0) & (leakage <= (_HOPELESS_LEAKAGE if default else 0.999))
    notes = []
    if not separable.all():
        notes.append(
            Note(
                "inseparable",
                f"{np.count_nonzero(~separable):,} of the columns, first number "
                f"{nodes[~separable][0]}, are constant, or too like others for this many rows. "
                "Their coefficients cannot be told apart, so their intervals are infinite.",
            )
        )
    if bound is not None and (over := np.count_nonzero(leakage > 1.01 * bound / (1 - bound))):
        notes.append(Note("bound", f"The bound cannot be met for {over:,} columns."))
    name = method if exact is None else "least squares"
    return Directions(
        vectors,
        nodes,
        name,
        leakage,
        sizes,
        separable,
        design,
        intercept,
        tuple(notes),
        nodewise_penalty,
        contrasts,
        labels,
        default,
    )


def _least_squares(design: Floats) -> Floats | None:
    scales = column_scales(design)
    left, singular, right = np.linalg.svd(design / scales, full_matrices=False)
    if singular[-1] <= 1e-7 * singular[0]:
        return None
    vectors: Floats = left @ (right / singular[:, None]) / scales
    return vectors


def recoded(design: Floats, contrast: Floats) -> Floats:
    """The same model in columns of which the first has the contrast as its coefficient.

    That column is u = X a / |a|^2 and the rest are X - u a', for standardised columns (Zhu and
    Bradic 2018). So a dense contrast gets a direction of its own, and no sum of biases.
    """
    scales = column_scales(design)
    weights = contrast / scales
    length = lengths(weights)
    along = design / scales @ (weights / length)
    rest = design - np.outer(along, weights / length * scales)
    rest[:, column_scales(rest) < 1e-9 * scales] = 0
    return np.column_stack([along / length, rest])


def _projections(
    design: Floats, nodes: Ints, method: str, penalty: float | None, bound: float | None
) -> tuple[Floats, Floats, Ints]:
    """The nodes' directions, their leakage, and how many columns each is built from."""
    scales = column_scales(design)
    unit = design / scales
    if penalty is None:
        vectors, sizes = _residuals(unit, nodes, method, None, bound)
    else:
        size = common_unit(design)
        vectors, sizes = _residuals(design / size, nodes, method, penalty / size / size, bound)
    own, leakage = np.einsum("ij,ij->j", vectors, unit[:, nodes]), np.empty(len(nodes))
    vectors /= np.where(own > 1e-9 * len(unit), own, np.inf)
    for block in spans(len(nodes), 256):
        responses = np.abs(vectors[:, block].T @ unit)
        responses[np.arange(len(responses)), nodes[block]] = 0
        leakage[block] = responses.max(axis=1)
    return vectors / scales[nodes], leakage, sizes


def _residuals(
    X: Floats, nodes: Ints, method: str, penalty: float | None, bound: float | None
) -> tuple[Floats, Ints]:
    """Each node's residual, and the number of columns that it was regressed on."""
    level, default = universal_penalty(*X.shape), penalty is None and bound is None
    columns = np.ascontiguousarray(X.T, np.float32) if default else X.T
    exact = None if default else _Exact(X, len(nodes))

    def tuned(chosen: Ints) -> tuple[Floats, Ints]:
        batch, start, rest = Batch(X, columns, chosen), _NODEWISE_SHARE * level, chosen >= 0
        if method == "jm":
            wanted, start = min(_BOUND_SHARE * level, _WANTED_LEAKAGE), level / 16
            batch.tighten(rest, wanted, wanted, start)
            rest = start > _WANTED_LEAKAGE * batch.sensitivities
        batch.tighten(rest, _WANTED_LEAKAGE, start, level * 1e-3)
        return batch.result()

    def fit(chosen: Ints) -> tuple[Floats, Ints]:
        if exact is None:
            return tuned(chosen)
        solve, tuning = (exact.within, bound) if bound else (exact.solve, penalty or 0.0)
        coefs = np.array([solve(j, tuning) for j in chosen.tolist()])
        return X[:, chosen] - X @ coefs.T, np.count_nonzero(coefs, axis=1)

    batches = [nodes[each] for each in spans(len(nodes), _BATCH)]
    found: list[tuple[Floats, Ints]] = []
    with one_blas_thread():
        for some in track(spans(len(batches), 4 * n_threads()), "Directions"):
            threaded = len(batches) > 1 and X.size > 10_000
            found += in_threads(fit, batches[some]) if threaded else map(fit, batches[some])
    vectors, sizes = zip(*found, strict=True)
    return np.hstack(vectors), np.concatenate(sizes)
