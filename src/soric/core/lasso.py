"""The lasso, with `penalty` on scikit-learn's scale: RSS / 2n + penalty * |coef|_1.

`solve` and `path` take gram = X'X / n and target = X'y / n. `fit`, `fit_path` and
`cross_validate` take data, and also fit logistic and Poisson models (mean negative
log-likelihood + penalty * |coef|_1). Nothing is standardised, and callers check the input.

`tol` bounds the violation of the optimality conditions, relative to the largest entry of
`target`. It can be as small as 1e-13.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from soric.core.arrays import Floats
from soric.core.checks import check_choice, refuse
from soric.core.descent import descend
from soric.core.randomness import stream
from soric.core.statements import InputError, option

Family: TypeAlias = Literal["gaussian", "binomial", "poisson"]

_MOST_NEWTON_STEPS = 200
GRAM_UP_TO = 500  # Beyond this many columns, only the working columns' Gram matrix is formed.
_PATIENCE = 4  # Cross-validation stops this many penalties past its best.


@dataclass(frozen=True)
class Fit:
    """A fitted lasso."""

    coef: Floats
    intercept: float
    penalty: float

    def linear(self, X: Floats) -> Floats:
        """The linear predictor for the rows of `X`."""
        active = np.flatnonzero(self.coef)
        return X[:, active] @ self.coef[active] + self.intercept


def solve(
    gram: Floats,
    target: Floats,
    penalty: ArrayLike,
    *,
    start: Floats | None = None,
    leave_out: int | None = None,
    tol: float = 1e-7,
) -> Floats:
    """Minimise coef' gram coef / 2 - target' coef + sum(penalty * |coef|).

    Args:
        gram: X'X / n. It is not copied if C-contiguous.
        target: X'y / n.
        penalty: One number, or one per coordinate; 0 leaves a coordinate unpenalised.
        start: A warm start, which is not changed.
        leave_out: A coordinate to hold at zero.
        tol: See the module's description.
    """
    penalties = np.full(len(target), penalty, dtype=np.float64)
    coef = np.zeros(len(target)) if start is None else np.array(start, dtype=np.float64)
    target = np.array(target, dtype=np.float64)
    if leave_out is not None:
        penalties[leave_out], coef[leave_out] = np.inf, 0.0
    reach = tol * float(np.abs(target).max(initial=0.0))
    if reach == 0:
        return np.zeros(len(target))
    if not descend(np.require(gram, np.float64, ["C", "W"]), target, penalties, coef, reach):
        raise InputError(
            "penalty", "The lasso did not converge. Raise the penalty, or rescale the columns."
        )
    return coef


def penalty_grid(target: Floats, count: int = 40, ratio: float = 1e-3) -> Floats:
    """Falling penalties, from the least that keeps every coefficient zero to `ratio` of it."""
    return float(np.abs(target).max(initial=0.0)) * ratio ** np.linspace(0, 1, count)


def path(
    gram: Floats,
    target: Floats,
    penalties: Floats,
    *,
    leave_out: int | None = None,
    tol: float = 1e-7,
) -> Floats:
    """One row of coefficients for each of the falling `penalties`."""
    gram = np.require(gram, np.float64, ["C", "W"])
    coefs = np.empty((len(penalties), len(target)))
    for row, penalty in enumerate(penalties):
        start = coefs[row - 1] if row else None
        coefs[row] = solve(gram, target, penalty, start=start, leave_out=leave_out, tol=tol)
    return coefs


def mean_response(linear: Floats, family: Family) -> Floats:
    """The mean of the response at each value of the linear predictor."""
    if family == "binomial":
        return 0.5 + 0.5 * np.tanh(0.5 * linear)
    return linear if family == "gaussian" else np.exp(np.minimum(linear, 300.0))


def linearised(
    X: Floats, y: Floats, linear: Floats, family: Family, intercept: bool
) -> tuple[Floats, Floats]:
    """The design of a logistic or Poisson fit's quadratic approximation, and Pearson residuals."""
    mean = mean_response(linear, family)
    variance = np.maximum(mean * (1 - mean) if family == "binomial" else mean, 1e-12)
    origin = X[0] * intercept  # So that a constant column becomes exactly zero.
    centre = variance @ (X - origin) / variance.sum() * intercept
    return np.sqrt(variance)[:, None] * (X - origin - centre), (y - mean) / np.sqrt(variance)


def check_family_response(y: Floats, family: Family, sigma: float | None) -> None:
    """Require a response of the `family`, of which only the Gaussian takes a `sigma`."""
    check_choice(family, "family", get_args(Family))
    if family != "gaussian" and sigma is not None:
        raise InputError("family", f"{option('family', family)} takes no sigma.")
    if family == "binomial":
        refuse((y != 0) & (y != 1), y, "y", "a binomial response is 0 or 1.")
    elif family == "poisson":
        refuse((y < 0) | (y != np.rint(y)), y, "y", "a Poisson response is a count.")


def _loss(linear: Floats, y: Floats, family: Family) -> float:
    """The negative log-likelihood, summed, up to a constant."""
    if family == "gaussian":
        return float(0.5 * np.sum((y - linear) ** 2))
    cumulant = np.logaddexp(0, linear) if family == "binomial" else mean_response(linear, family)
    return float(np.sum(cumulant - y * linear))


def _null_fit(p: int, y: Floats, family: Family, intercept: bool) -> Fit:
    level = float(y.mean()) if intercept else 0.0
    if intercept and family != "gaussian":
        level = float(np.log(max(level, 1e-10) / (max(1 - level, 1e-10) ** (family == "binomial"))))
    return Fit(np.zeros(p), level, np.inf)


def _refit(
    X: Floats, y: Floats, family: Family, intercept: bool, start: Fit, penalty: float, reach: float
) -> Fit:
    """Proximal Newton steps on the active columns and the worst violators."""
    n = len(y)
    coef, level, linear = start.coef.copy(), start.intercept, start.linear(X)
    for _ in range(_MOST_NEWTON_STEPS):
        mean = mean_response(linear, family)
        score, drift = (y - mean) @ X / n, float(np.mean(y - mean)) * intercept
        active = coef != 0
        excess = np.where(active, np.abs(score - penalty * np.sign(coef)), np.abs(score) - penalty)
        if max(excess.max(initial=0.0), abs(drift)) <= reach:
            break
        outside = np.flatnonzero(~active & (excess > 0))
        outside = outside[np.argsort(-excess[outside])[: max(50, np.count_nonzero(active))]]
        working = np.concatenate([np.flatnonzero(active), outside])
        variance = np.maximum(mean * (1 - mean) if family == "binomial" else mean, 1e-10)
        columns, old = X[:, working], coef[working]
        centre = variance @ columns / variance.sum() * intercept
        columns -= centre
        weighted = columns * np.sqrt(variance / n)[:, None]
        gram = weighted.T @ weighted
        target = score[working] - drift * centre + gram @ old
        tol = max(0.3 * reach / max(np.abs(target).max(initial=0.0), reach), 1e-13)
        step = solve(gram, target, penalty, start=old, tol=tol) - old
        shift = drift / float(variance.mean())
        move = columns @ step + shift
        before = _loss(linear, y, family) / n + penalty * np.abs(old).sum()
        for length in 0.5 ** np.arange(30):
            size = np.abs(old + length * step).sum()
            after = _loss(linear + length * move, y, family) / n + penalty * size
            if after <= before + 1e-13 * abs(before):
                break
        coef[working] = old + length * step
        level += float(length * (shift - centre @ step))
        linear = linear + length * move
    return Fit(coef, level, penalty)


def _linear_path(
    X: Floats, y: Floats, penalties: Floats, intercept: bool, tol: float
) -> Iterator[Fit]:
    """Each fit from the Gram matrix of the columns that have come near to entering so far."""
    (n, p), level = X.shape, float(y.mean()) * intercept
    centre, y = X.mean(axis=0) if intercept else np.zeros(p), y - level
    score = (y @ X - centre * y.sum()) / n
    earlier = float(np.abs(score).max(initial=0.0))
    reach, used, rows = tol * earlier, np.empty(0, np.intp), np.empty((0, n))
    gram, target, coef = np.empty((0, 0)), np.empty(0), np.empty(0)
    for penalty in penalties:
        # The strong rule (Tibshirani et al. 2012) guesses the entrants, and the scores check it.
        bound, solved = max(2 * penalty - earlier, 0.8 * penalty), False
        while len(used) < p or not solved:
            excess = np.abs(score) - (penalty + reach if solved else bound)
            excess[used] = 0
            new = np.flatnonzero(excess > 0)
            new = new[np.argsort(-excess[new])[: max(100, np.count_nonzero(coef))]]
            if p <= min(GRAM_UP_TO, 2 * n) and not len(used):
                new = np.arange(p)
            if len(new):
                old, used = len(used), np.append(used, new)
                if len(used) > len(rows):
                    kept, rows = rows[:old], np.empty((min(2 * len(used), p), n))
                    rows[:old] = kept
                fresh = np.subtract(X.T[new], centre[new, None], out=rows[old : len(used)])
                added = fresh @ rows[: len(used)].T / n
                gram = np.block([[gram, added[:, :old].T], [added]])
                target, coef = np.append(target, fresh @ y / n), np.append(coef, 0 * new)
            elif solved:
                break
            size = max(float(np.abs(target).max(initial=0.0)), reach, 1e-300)
            coef = solve(gram, target, penalty, start=coef, tol=max(reach / size, tol))
            solved = True
            if len(used) < p:
                residual = y - coef @ rows[: len(used)]
                score = (residual @ X - centre * residual.sum()) / n
        earlier, whole = min(earlier, penalty), np.zeros(p)
        whole[used] = coef
        yield Fit(whole, level - float(centre @ whole), float(penalty))


def fit_path(
    X: Floats,
    y: Floats,
    penalties: Floats,
    *,
    family: Family = "gaussian",
    intercept: bool = True,
    tol: float = 1e-7,
) -> Iterator[Fit]:
    """Yield the fit at each of the falling `penalties`. Only those asked for are computed."""
    if family == "gaussian":
        yield from _linear_path(X, y, penalties, intercept, tol)
        return
    n, p = X.shape
    current = _null_fit(p, y, family, intercept)
    target = (y - mean_response(current.linear(X), family)) @ X / n
    reach = tol * float(np.abs(target).max(initial=0.0))
    for penalty in penalties:
        if reach > 0 and not (intercept and y.min() == y.max()):
            current = _refit(X, y, family, intercept, current, float(penalty), reach)
        yield Fit(current.coef, current.intercept, float(penalty))


def fit(
    X: Floats,
    y: Floats,
    penalty: float,
    *,
    family: Family = "gaussian",
    intercept: bool = True,
    tol: float = 1e-7,
) -> Fit:
    """The lasso at one penalty. A binomial `y` holds 0 and 1. The intercept is not penalised."""
    return next(fit_path(X, y, np.array([penalty]), family=family, intercept=intercept, tol=tol))


def cross_validate(
    X: Floats,
    y: Floats,
    *,
    family: Family = "gaussian",
    intercept: bool = True,
    penalties: Floats | None = None,
    n_folds: int = 5,
    seed: int = 0,
    tol: float = 1e-7,
) -> Fit:
    """The lasso at the penalty with the least held-out deviance.

    The folds depend only on `seed` and the number of rows. They walk down `penalties` together,
    and stop a few steps after the deviance last improved.
    """
    n, p = X.shape
    if penalties is None:
        mean = mean_response(_null_fit(p, y, family, intercept).linear(X), family)
        penalties = penalty_grid((y - mean) @ X / n)
    fold = stream(seed).permutation(n) % n_folds
    held = [fold == k for k in range(min(n_folds, n))]
    tests = [(X[rows], y[rows]) for rows in held]
    paths = [
        fit_path(X[~rows], y[~rows], penalties, family=family, intercept=intercept, tol=1e-4)
        for rows in held
    ]
    best, least = 0, np.inf
    for step, fits in enumerate(zip(*paths, strict=True)):
        pairs = zip(fits, tests, strict=True)
        loss = sum(_loss(one.linear(rows), values, family) for one, (rows, values) in pairs)
        if loss < least:
            best, least = step, loss
        if step - best >= _PATIENCE:
            break
    del paths
    return fit(X, y, float(penalties[best]), family=family, intercept=intercept, tol=tol)
