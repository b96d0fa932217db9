"""The default directions: many lasso regressions of one column on the others, solved together.

One matrix product finds, for a whole batch, the columns that break the optimality conditions, and
coordinate descent then runs on those alone. No Gram matrix is formed. Single precision is enough,
since any direction is a valid one and its leakage is measured afterwards.
"""

import numpy as np

from soric.core.arrays import Array, Bools, Floats, Ints
from soric.core.compiled import summing_kernel

# A direction ignores exactly the few columns most like its own. The lasso misses their effects
# where those cancel, and any leakage then becomes bias (Zhang and Zhang 2014, restricted LDPE).
_ALIKE, _MOST_ALIKE = 0.65, 4
_TOLERANCE = 0.004  # Of the penalty.
_OVERSHOOT = 0.6
_MOST_ROUNDS, _MOST_SWEEPS = 200, 60
_NOTHING_LEFT = 1e-9  # Of a column's variance.


@summing_kernel
def _project(column: Array, basis: Array, out: Array) -> float:
    """Write what the rows of `basis` leave of `column`, and return its sum of squares."""
    for k in range(len(out)):
        out[k] = column[k]
    for axis in range(len(basis)):
        along = np.float32(0)
        for k in range(len(out)):
            along += basis[axis, k] * column[k]
        for k in range(len(out)):
            out[k] -= along * basis[axis, k]
    square = np.float32(0)
    for k in range(len(out)):
        square += out[k] * out[k]
    return float(square)


@summing_kernel
def _descend(
    columns: Array,
    held: Array,
    counts: Ints,
    penalties: Floats,
    goals: Floats,
    pulls: Array,
    coefs: Array,
    residuals: Array,
    rows: Ints,
) -> None:
    """For each of the `rows`, sweep its active and nearly active columns, less its `held` basis."""
    p, n = columns.shape
    working = np.empty(p, np.int64)
    for place in range(len(rows)):
        row = rows[place]
        coef, residual, penalty = coefs[row], residuals[row], penalties[place] * n
        size, near = 0, 0.95 * penalties[place]
        for j in range(p):
            if coef[j] != 0 or pulls[place, j] > near:
                working[size] = j
                size += 1
        relaxation = 1 + _OVERSHOOT * min(size / n, 1.0)  # Crowded columns converge more slowly.
        source, at, steps = columns, working, np.full(size, relaxation / n)
        if counts[row]:
            source, at = np.empty((size, n), np.float32), np.arange(size)
            for i in range(size):
                square = _project(columns[working[i]], held[row, : counts[row]], source[i])
                steps[i] = relaxation / square if square > _NOTHING_LEFT * n else 0.0
        for _ in range(_MOST_SWEEPS):
            settled = True
            for i in range(size):
                pull, old, j = np.float32(0), coef[working[i]], at[i]
                for k in range(n):
                    pull += source[j, k] * residual[k]
                aim = old + steps[i] * pull
                shrunk = max(abs(aim) - steps[i] * penalty, 0.0)
                new = np.float32(shrunk if aim > 0 else -shrunk)
                if new != old:
                    coef[working[i]] = new
                    settled &= abs(new - old) <= goals[place] * n * steps[i]
                    for k in range(n):
                        residual[k] -= (new - old) * source[j, k]
            if settled:
                break


def most_held(n: int) -> int:
    """How many columns a direction of `n` rows may be made orthogonal to."""
    return min(_MOST_ALIKE, n // 10)


def _alike(X: Floats, nodes: Ints, likeness: Array) -> Floats:
    """For each node, an orthonormal basis of the columns most like it, padded with zeros."""
    counts = np.minimum(np.count_nonzero(likeness > _ALIKE, axis=1), most_held(len(X)))
    held = np.zeros((len(nodes), counts.max(), len(X)))
    for row in np.flatnonzero(counts):
        closest = np.argpartition(likeness[row], -counts[row])[-counts[row] :]
        basis, sizes, _ = np.linalg.svd(X[:, closest], full_matrices=False)
        held[row, : counts[row]] = (basis * (sizes > 1e-7 * sizes[0])).T
    return held


class Batch:
    """The regressions of some standardised columns, the `nodes`, each on all the others.

    Args:
        X: The standardised design.
        columns: Its transpose in single precision, C-contiguous.
        nodes: The columns to regress.
    """

    def __init__(self, X: Floats, columns: Array, nodes: Ints) -> None:
        self._columns, self._nodes, self._own = columns, nodes, X.T[nodes]
        self._held = _alike(X, nodes, self._pulls(columns[nodes], nodes))
        self._counts = np.count_nonzero(self._held.any(axis=2), axis=1)
        left = self._less_held(self._own)
        left[np.mean(left**2, axis=1) <= _NOTHING_LEFT] = 0
        self._residuals = left.astype(np.float32)
        self._coefs = np.zeros((len(nodes), len(columns)), np.float32)

    def _less_held(self, rows: Array) -> Floats:
        along = np.einsum("ijk,ik->ij", self._held, rows)
        return np.asarray(rows - np.einsum("ij,ijk->ik", along, self._held))

    def _pulls(self, residuals: Array, nodes: Ints) -> Array:
        """The size of each other column's mean product with each residual."""
        pulls: Array = (residuals / residuals.shape[1]) @ self._columns.T
        pulls[np.arange(len(nodes)), nodes] = 0
        return np.abs(pulls, out=pulls)

    @property
    def sensitivities(self) -> Floats:
        """The mean product of each node and its residual."""
        return np.asarray(np.mean(self._own * self._residuals, axis=1))

    def tighten(self, chosen: Bools, leakage: float, start: float, floor: float) -> None:
        """Fit the `chosen` at the largest penalty from `start` to `floor` that meets `leakage`.

        Leakage is penalty / sensitivity. Up to scale this solves Javanmard and Montanari's
        program with bound leakage / (1 + leakage): the optimality conditions are the same.
        """
        rows, held = np.flatnonzero(chosen), self._held.astype(np.float32)
        slack = np.zeros(len(rows))
        # Walking down to the penalty keeps a wide design's working sets small.
        approach = min(0.5, 0.2 * len(self._columns) / self._columns.shape[1])
        for _ in range(_MOST_ROUNDS):
            pulls = self._pulls(self._residuals[rows], self._nodes[rows])
            # Rounded, so that a node's path does not depend on the batch that it is in.
            digits, exponents = np.frexp(pulls.max(axis=1).astype(np.float64))
            largest = np.ldexp(np.rint(digits * 4096) / 4096, exponents)
            aims = np.clip(leakage * self.sensitivities[rows], floor, start)
            excess = largest / aims - 1
            going = (excess > _TOLERANCE) | (slack > _TOLERANCE)
            if not going.all():
                rows, pulls, largest, aims = rows[going], pulls[going], largest[going], aims[going]
            if not len(rows):
                break
            penalties = np.maximum(aims, approach * largest)
            # Precision is wasted while columns outside the working set are far from their bound.
            slack = np.maximum(0.1 * excess[going].clip(max=0.5), 0.5 * _TOLERANCE)
            state = pulls, self._coefs, self._residuals, rows
            _descend(self._columns, held, self._counts, penalties, slack * penalties, *state)

    def result(self) -> tuple[Floats, Ints]:
        """The residuals, in columns, and how many columns each was regressed on."""
        sizes = np.count_nonzero(self._coefs, axis=1) + self._counts
        return self._less_held(self._residuals).T, sizes
