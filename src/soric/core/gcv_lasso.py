"""The lasso tuned by generalised cross-validation, which needs only inner products."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from soric.core import lasso
from soric.core.arrays import Bools, Floats, Ints

# For standardised columns and response. Being fixed, the grid reveals nothing about any column.
_PENALTIES = 0.8 ** np.arange(42.0)
_PATIENCE = 4
# Chosen by simulation over sparse, dense and correlated designs. Validity rests on neither.
_RAISE = 1.3
_HALVED_AT = 5.0
_NEAR = 0.8


class Tuned(NamedTuple):
    """The best fit on a path.

    Attributes:
        coef: Its coefficients.
        penalty: Its penalty.
        score: Its estimated mean squared error of prediction.
        used: The columns active anywhere on the path. Leaving out another changes nothing.
    """

    coef: Floats
    penalty: float
    score: float
    used: Bools


def _best(fits: Iterable[tuple[Floats, float, float]], n: int, p: int) -> Tuned:
    """Choose among a path's coefficients, penalties and mean squared errors."""
    used, since = np.zeros(p, dtype=bool), 0
    best = Tuned(np.zeros(p), 1.0, (1 - 1 / n) ** -2, used)
    for coef, penalty, error in fits:
        used |= coef != 0
        size = np.count_nonzero(coef)
        if not size:
            continue
        if size + 1 > 0.6 * n:  # The criterion is erratic close to interpolation.
            break
        score = max(error, 0.0) / (1 - (size + 1) / n) ** 2
        if score < best.score:
            best, since = Tuned(coef, penalty, score, used), 0
        elif (since := since + 1) >= _PATIENCE:
            break
    return best


def tuned_from_gram(
    gram: Floats, target: Floats, n: int, leave_out: int | Ints | None = None
) -> Tuned:
    """The fit for a response of mean square 1, without the columns to `leave_out`."""
    target, factors = target.copy(), np.ones(len(target))
    if leave_out is not None:
        target[leave_out], factors[leave_out] = 0, np.inf

    def fits() -> Iterator[tuple[Floats, float, float]]:
        coef = None
        for penalty in _PENALTIES[np.abs(target).max() > _PENALTIES].tolist():
            coef = lasso.solve(gram, target, penalty * factors, start=coef, tol=1e-6)
            # At the optimum, coef' gram coef = coef' target - penalty |coef|.
            yield coef, penalty, 1 - float(coef @ target + penalty * np.abs(coef).sum())

    return _best(fits(), n, len(target))


def tuned(X: Floats, y: Floats) -> Tuned:
    """The fit for standardised data, without a Gram matrix where X is wide."""
    n, p = X.shape
    if p <= min(lasso.GRAM_UP_TO, 4 * n):
        return tuned_from_gram(X.T @ X / n, y @ X / n, n)
    path = lasso.fit_path(X, y, _PENALTIES, intercept=False, tol=1e-5)
    fits = ((fit.coef, fit.penalty, float(np.mean((y - fit.linear(X)) ** 2))) for fit in path)
    return _best(fits, n, p)


def _refit(gram: Floats, target: Floats, n: int, first: Tuned, near: Ints) -> Floats:
    """Two more fits on the `near` columns, with a lighter penalty on the large coefficients.

    Less of a strong feature's effect is then left over for its neighbours and its knockoff
    (Candès, Wakin and Boyd 2008).
    """
    coef, full = first.coef[near], np.zeros(len(first.coef))
    standard_error = max(np.sqrt(first.score / n), 1e-12)
    for _ in range(2 if coef.any() else 0):
        penalties = _RAISE * first.penalty / (1 + np.abs(coef) / (_HALVED_AT * standard_error))
        coef = lasso.solve(gram, target, penalties, start=coef, tol=1e-6)
    full[near] = coef
    return full


def reweighted(X: Floats, y: Floats) -> Floats:
    """The reweighted lasso for standardised data."""
    n, first = len(y), tuned(X, y)
    near = np.flatnonzero(np.abs((y - X @ first.coef) @ X) / n > _NEAR * first.penalty)
    columns = X[:, near]
    return _refit(columns.T @ columns / n, y @ columns / n, n, first, near)


def reweight(
    gram: Floats, target: Floats, n: int, first: Tuned, leave_out: Ints | None = None
) -> Floats:
    """The reweighted lasso that follows a fit from `tuned_from_gram`."""
    active = np.flatnonzero(first.coef)
    pull = np.abs(target - first.coef[active] @ gram[active])
    if leave_out is not None:
        pull[leave_out] = 0
    near = np.flatnonzero(pull > _NEAR * first.penalty)
    return _refit(gram[np.ix_(near, near)], target[near], n, first, near)
