"""What the samplers of discrete features share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from soric.core.arrays import Array, Bools, Data, Floats, Ints
from soric.core.checks import refuse
from soric.core.compiled import kernel
from soric.core.design import Features
from soric.core.inputs import as_floats
from soric.core.statements import Assumption, InputError, Note
from soric.knockoffs.entries import INDEPENDENT_ROWS
from soric.knockoffs.sampler import Basis

MOST_VALUES = 100


@kernel
def _pick(weights: Floats, uniform: Floats) -> Ints:
    count, n = weights.shape
    chosen, totals, running = np.zeros(n, np.int64), np.zeros(n), np.zeros(n)
    for k in range(count):
        for i in range(n):
            totals[i] += weights[k, i]
    for k in range(count - 1):
        for i in range(n):
            running[i] += weights[k, i]
            chosen[i] += running[i] <= uniform[i] * totals[i]
    return chosen


def pick(weights: Floats, rng: Generator) -> Ints:
    """For each column of `weights`, a row drawn in proportion to them."""
    return _pick(np.ascontiguousarray(weights, np.float64), rng.random(len(weights.T)))


def ratio(top: Floats, bottom: Floats) -> Floats:
    """top / bottom, where top is 0 wherever bottom is, and 0 / 0 is 0."""
    return top / np.maximum(bottom, 1e-300)


def as_distributions(data: Data, name: str, ndims: tuple[int, ...]) -> Floats:
    """Probabilities that sum to 1 along the last axis."""
    values = as_floats(data, name, ndim=None)
    if values.ndim not in ndims:
        wanted = " or ".join(map(str, ndims))
        raise InputError(
            name, f"{name} has shape {values.shape}; it must have {wanted} dimensions."
        )
    refuse(values < 0, values, name, "probabilities cannot be negative.")
    totals = values.sum(axis=-1, keepdims=True)
    rule = "it must be 1. Each row is a distribution."
    refuse(np.abs(totals[..., 0] - 1) > 1e-6, totals[..., 0], f"The sum of {name}", rule)
    return values / totals  # type: ignore[no-any-return]


def as_states(features: Features, counts: int | Array = MOST_VALUES) -> Ints:
    """The features as whole numbers below `counts`, transposed: one row per feature."""
    X = features.values
    bad = (np.rint(X) != X) | (X < 0) | (counts <= X)
    if bad.any():
        row, column = np.argwhere(bad)[0]
        top = np.broadcast_to(counts, X.shape[1])[column] - 1
        raise InputError(
            "X",
            f"X holds {X[row, column]:g} in {features.name([column])}, row {row}; this sampler "
            f"takes whole numbers from 0 to {top}.",
        )
    return np.ascontiguousarray(X.T, dtype=np.int32)


def refuse_impossible(impossible: Bools, features: Features, first_row: int = 0) -> None:
    """Raise for the first entry, of features by rows, that the law rules out."""
    if impossible.any():
        column, row = np.argwhere(impossible)[0]
        raise InputError(
            "X",
            f"Row {first_row + row} of X has probability 0 under the given law, which fails at "
            f"{features.name([column])}.",
        )


def discrete_basis(law: str, features: Features, *, fitted: bool) -> Basis:
    """The guarantee's grounds, for a law that was given or fitted."""
    notes = tuple(
        Note(each.key, f"{each} Such columns cannot be singled out.")
        for each in features.redundancies()
    )
    if fitted:
        close = Assumption(
            "feature_law", f"The features follow a {law}, and the fitted one is close to the truth."
        )
        return Basis((INDEPENDENT_ROWS, close), "model-based", notes)
    return Basis(
        (INDEPENDENT_ROWS, Assumption("feature_law", f"The features follow the given {law}.")),
        notes=notes,
    )


@dataclass(frozen=True)
class DiscreteConditionals:
    """`weights(j)` is proportional to the law of column j, as values by rows of X."""

    weights: Callable[[int], Floats]
    basis: Basis

    def draw(self, j: int, count: int, rng: Generator) -> Floats:
        """Fresh versions of column `j`, one per row of the result."""
        return pick(np.tile(self.weights(j), count), rng).reshape(count, -1).astype(np.float64)
