"""The model of scikit-learn's LassoCV, and the event that cross-validation selects it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from soric.core import lasso
from soric.core.arrays import Floats, Ints
from soric.core.compiled import in_threads, n_threads, spans
from soric.core.inputs import as_floats
from soric.core.progress import track
from soric.core.randomness import stream
from soric.core.statements import Declined, InputError, option
from soric.selective import cv_event, fixed_lasso, line

MOST_WORK = 3e11  # In multiplications, roughly. It is some minutes.
_REACH = 1000.0  # Standard errors past zero. The event is taken to stay as it is from there on.
_DEFAULT_GRID = np.geomspace(1, 1e-3, 100)


class Plan(NamedTuple):
    """The (training, validation) rows, and falling penalties.

    If `relative`, those are shares of the least penalty that selects nothing.
    """

    folds: Sequence[tuple[Ints, Ints]]
    penalties: Floats
    relative: bool


def plan_of(estimator: Any, n: int, intercept: bool, unit: float, seed: int) -> Plan:
    """The folds and grid of a LassoCV, or of a default one for None. Penalties are in `unit`s."""
    if estimator is None:
        if n < 10:
            raise InputError("X", f"Cross-validation needs 10 rows; X has {n}.")
        tests = np.array_split(np.arange(n), 5)
        folds = [(np.delete(np.arange(n), rows), rows) for rows in tests]
        return Plan(folds, _DEFAULT_GRID, True)
    from sklearn.base import clone
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import check_cv

    if not isinstance(estimator, LassoCV) or estimator.positive:
        raise InputError(
            "penalty",
            f"{option('holdout', 'none')} takes 'cv' or a LassoCV without positive=True. Scale X "
            f"beforehand in place of a pipeline, or use {option('holdout', 'split')}.",
        )
    if estimator.fit_intercept != intercept:
        raise InputError("intercept", "intercept must equal the estimator's fit_intercept.")
    splitter = clone(check_cv(estimator.cv), safe=False)
    if getattr(splitter, "random_state", 0) is None:
        splitter.random_state = int(stream(seed).integers(2**31))
    rows, grid = np.arange(n), estimator.alphas
    folds = [(rows[train], rows[test]) for train, test in splitter.split(np.empty((n, 1)))]
    if np.ndim(grid):
        penalties = np.sort(as_floats(grid, "the estimator's alphas"))[::-1] / unit
        if penalties[-1] <= 0:
            raise InputError("penalty", "The estimator's alphas must be positive.")
        return Plan(folds, penalties, False)
    # Before version 1.7, scikit-learn gave their number as n_alphas.
    counts = (grid, getattr(estimator, "n_alphas", None), 100)
    count = next(each for each in counts if isinstance(each, int | np.integer))
    return Plan(folds, np.geomspace(1, estimator.eps, count), True)


def decline_tuned(X: Floats, y: Floats, penalty: float) -> None:
    """Decline a penalty on the grid that a default LassoCV makes from these centred data."""
    shares = np.delete(_DEFAULT_GRID, np.s_[::33])  # A power of ten could be a coincidence.
    if np.any(np.abs(shares * np.abs(y @ X).max() / len(y) - penalty) < 1e-9 * penalty):
        raise Declined(
            "tuned_penalty",
            "The penalty lies on LassoCV's grid for these very data, so y chose it and the "
            "intervals would undercover. Give the estimator itself as the penalty, with "
            f"{option('holdout', 'none')} to keep its model.",
        )


class _Fold:
    """The lasso's path on some rows, and its error on others."""

    def __init__(self, X: Floats, y: Floats, rows: tuple[Ints, Ints], intercept: bool) -> None:
        self.rows, self.intercept = rows, intercept
        self.parts = [X[each] - X[rows[0]].mean(axis=0) * intercept for each in rows]
        self.grams = np.array([part.T @ part / len(part) for part in self.parts])
        self.targets = self.products(y)

    def products(self, y: Floats) -> Floats:
        y = y - y[self.rows[0]].mean() * self.intercept
        return np.array(
            [y[r] @ part / len(r) for r, part in zip(self.rows, self.parts, strict=True)]
        )

    def errors(self, path: Floats) -> Floats:
        found: Floats = np.einsum("ij,ij->i", path, path @ self.grams[1] - 2 * self.targets[1])
        return found


def select(
    X: Floats, y: Floats, plan: Plan, intercept: bool, sigma: float
) -> tuple[fixed_lasso.Selection, float]:
    """The selection and its penalty, for centred data. The event is the model alone."""
    (n, p), n_folds = X.shape, len(plan.folds)
    each_path = 3.0 * min(n, p) ** 2 * p * len(plan.penalties) * (n_folds + 1)
    _refuse_excess(max(each_path, 3e3 * n_folds * p * p))
    folds = [_Fold(X, y, rows, intercept) for rows in (*plan.folds, (np.arange(n), np.arange(n)))]
    # Just above the largest product, so that rounding lets no column in at the top of the grid.
    shares = plan.penalties * (1 + 1e-12 * plan.relative)
    penalties = shares * (np.abs(folds[-1].targets[0]).max() if plan.relative else 1)
    paths = [lasso.path(each.grams[0], each.targets[0], penalties, tol=1e-11) for each in folds]
    best = np.argmin(sum(folds[i].errors(paths[i]) for i in range(n_folds)))
    found = fixed_lasso.select(X, y, penalties[best], "gaussian", intercept, "signs")
    _refuse_excess(each_path * len(found.active))
    model = np.isin(np.arange(p), found.active)
    # A step of d along one of these moves its estimate by d standard errors.
    lines = found.inverse @ X[:, found.active].T * (sigma / found.se)[:, None]

    def half_region(direction: Floats, farthest: float) -> Floats:
        rates = [fold.products(direction) for fold in folds]
        slopes = np.array([[np.inf, 0.0]])
        if plan.relative:
            slopes = cv_event.largest_product(folds[-1].targets[0], rates[-1][0])
        buffer, pieces, owners = np.empty((200 * min(n, p) + 1000, 5)), [], []
        reach, last_match = farthest, 0.0
        for f in (n_folds, *range(n_folds)):
            targets = np.stack([folds[f].targets, rates[f]], axis=1).reshape(4, p)
            for k, (penalty, start) in enumerate(zip(penalties, paths[f], strict=True)):
                count = cv_event.follow(
                    folds[f].grams,
                    targets,
                    start,
                    penalty,
                    slopes * [1, shares[k]],
                    reach,
                    model,
                    buffer,
                )
                if count < 0:
                    raise InputError(
                        "X", f"The columns are too collinear. Use {option('holdout', 'split')}."
                    )
                pieces.append(buffer[:count].copy())
                owners.append(np.full((count, 2), (k, f)))
                if f == n_folds:
                    ends = np.append(buffer[1:count, 0], reach)
                    last_match = ends[buffer[:count, 4] > 0].max(initial=last_match)
            reach = last_match  # Past it no penalty gives the model, so the folds can stop.
        stacked = np.vstack(pieces)
        order = np.argsort(stacked[:, 0], kind="stable")
        kept = cv_event.same_model(
            stacked[order], np.vstack(owners)[order], len(shares), n_folds, reach
        )
        return np.where(kept < farthest, kept, np.inf)

    def region(j: int) -> Floats:
        unit = sigma * found.se[j]
        farthest = _REACH + abs(found.estimate[j]) / unit
        up, down = (half_region(sign * lines[j], farthest) for sign in (1, -1))
        moves: Floats = unit * line.merged(np.vstack([-down[:, ::-1], up]))
        return moves

    moves = []
    for block in track(spans(len(lines), n_threads()), "Following cross-validation"):
        moves += in_threads(region, range(block.start, block.stop))
    return found._replace(moves=moves), float(penalties[best])


def _refuse_excess(work: float) -> None:
    if work > MOST_WORK:
        raise InputError(
            "holdout",
            "X is too large to condition on cross-validation exactly. Use fewer penalties, or "
            f"{option('holdout', 'split')}.",
        )
