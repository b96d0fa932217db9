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
from soric.core.compiled import summing_kernel
from soric.core.randomness import stream
from soric.core.statements import InputError, option

Family: TypeAlias = Literal["gaussian", "binomial", "poisson"]

_MOST_SWEEPS = 100_000
_MOST_NEWTON_STEPS = 200
_WIDEST_GRAM = 2_000  # Beyond this many columns, only the working columns' Gram matrix is formed.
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


@summing_kernel
def _newton_move(block: Floats, slack: Floats, penalty: Floats, coef: Floats) -> bool:
    """Move towards the optimum for the current signs; False if stopped where one would change."""
    active = np.empty(len(coef), np.int64)
    size = 0
    for j in range(len(coef)):
        if coef[j] != 0:
            active[size] = j
            size += 1
    root = np.empty((size, size))
    step = np.empty(size)
    for i in range(size):
        row = active[i]
        for j in range(i + 1):
            total = block[row, active[j]]
            for k in range(j):
                total -= root[i, k] * root[j, k]
            if j < i:
                root[i, j] = total / root[j, j]
            else:  # The ridge turns a singular direction into a long step, cut short below.
                root[i, i] = np.sqrt(max(total, 0.0) + 1e-11 * block[row, row])
        total = slack[row] - (penalty[row] if coef[row] > 0 else -penalty[row])
        for k in range(i):
            total -= root[i, k] * step[k]
        step[i] = total / root[i, i]
    length, blocker = 1.0, -1
    for i in range(size - 1, -1, -1):
        step[i] /= root[i, i]
        for k in range(i):
            step[k] -= root[i, k] * step[i]
        if penalty[active[i]] > 0 and 0 < -coef[active[i]] / step[i] < length:
            length, blocker = -coef[active[i]] / step[i], i
    for i in range(size):
        row = active[i]
        change = -coef[row] if i == blocker else length * step[i]
        coef[row] += change
        for k in range(len(coef)):
            slack[k] -= change * block[row, k]
    return blocker < 0


@summing_kernel
def _descend(gram: Floats, target: Floats, penalty: Floats, coef: Floats, tol: float) -> bool:
    """Coordinate descent on a packed working set, which grows until nothing else violates."""
    p = len(coef)
    slack = np.empty(p)
    excess = np.empty(p)
    working = np.empty(p, np.int64)
    sweeps = 0
    while sweeps < _MOST_SWEEPS:
        for k in range(p):
            slack[k] = target[k]
        for j in range(p):
            value = coef[j]
            if value != 0:
                for k in range(p):
                    slack[k] -= value * gram[j, k]
        worst, worst_outside = 0.0, 0.0
        for j in range(p):
            if coef[j] != 0:
                worst = max(worst, abs(slack[j] - (penalty[j] if coef[j] > 0 else -penalty[j])))
            else:
                excess[j] = abs(slack[j]) - penalty[j] if gram[j, j] > 0 else -1.0
                worst_outside = max(worst_outside, excess[j])
        if max(worst, worst_outside) <= tol:
            return True
        size = 0
        for j in range(p):
            if coef[j] != 0 or excess[j] > 0.1 * worst_outside:
                working[size] = j
                size += 1
        block = np.empty((size, size))
        near_slack, near_penalty, near_coef = np.empty(size), np.empty(size), np.empty(size)
        for i in range(size):
            j = working[i]
            near_slack[i], near_penalty[i], near_coef[i] = slack[j], penalty[j], coef[j]
            for k in range(size):
                block[i, k] = gram[j, working[k]]
        goal = max(0.3 * tol, 0.01 * worst_outside)
        for sweep in range(1, _MOST_SWEEPS):
            sweeps += 1
            moved = 0.0
            for i in range(size):
                pull = near_slack[i] + block[i, i] * near_coef[i]
                shrunk = max(abs(pull) - near_penalty[i], 0.0) / block[i, i]
                change = (shrunk if pull > 0 else -shrunk) - near_coef[i]
                if change != 0:
                    near_coef[i] += change
                    moved = max(moved, abs(change) * block[i, i])
                    for k in range(size):
                        near_slack[k] -= change * block[i, k]
            if moved <= goal:
                break
            period = 8 + size // 6  # So many sweeps cost about one factorisation.
            if sweep % period == 0:
                for _ in range(sweep // period):
                    if _newton_move(block, near_slack, near_penalty, near_coef):
                        break
        for i in range(size):
            coef[working[i]] = near_coef[i]
    return False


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
    if not _descend(np.require(gram, np.float64, ["C", "W"]), target, penalties, coef, reach):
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
        variance = {"gaussian": np.ones(n), "binomial": mean * (1 - mean), "poisson": mean}[family]
        variance = np.maximum(variance, 1e-10)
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
    n, p = X.shape
    current = _null_fit(p, y, family, intercept)
    target = (y - mean_response(current.linear(X), family)) @ X / n
    if family == "gaussian" and p <= min(_WIDEST_GRAM, 4 * n):
        centre, level = X.mean(axis=0) * intercept, current.intercept
        centred = X - centre
        gram, target = centred.T @ centred, (y - level) @ centred / n
        gram /= n
        del centred
        for penalty in penalties:
            coef = solve(gram, target, penalty, start=current.coef, tol=tol)
            current = Fit(coef, level - float(centre @ coef), float(penalty))
            yield current
        return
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
