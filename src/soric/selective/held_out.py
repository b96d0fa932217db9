"""Select on one part of the information, where any tuning is allowed, and infer with the rest."""

import math
from typing import Any, NamedTuple

import numpy as np

from soric.core import lasso
from soric.core.arrays import Floats, Ints
from soric.core.design import centred
from soric.core.estimators import last_step, seeded_clone
from soric.core.lasso import Family
from soric.core.randomness import stream
from soric.core.statements import InputError, Note
from soric.selective import fixed_lasso, inputs
from soric.selective.conditional import condition_on
from soric.selective.thinning import thin

_FEWEST_ROWS = 5


class Estimator(NamedTuple):
    """A user's estimator, and the units that turn the data back into what the user gave."""

    model: Any
    x_unit: float
    y_unit: float


def _choose(
    X: Floats, y: Floats, rule: Any, family: Family, intercept: bool, seed: int
) -> tuple[Ints, dict[str, Any]]:
    """The columns that a penalty, "cv" or a fresh copy of an estimator selects."""
    penalty: float | None
    if isinstance(rule, Estimator):
        coef, penalty = _refit(rule.model, X * rule.x_unit, y * rule.y_unit, seed), None
    else:
        if rule == "cv":
            fit = lasso.cross_validate(X, y, family=family, intercept=intercept)
        else:
            fit = lasso.fit(X, y, rule, family=family, intercept=intercept)
        coef, penalty = fit.coef, fit.penalty
    active = np.flatnonzero(coef)
    signs = np.sign(coef[active]).astype(np.intp)
    return active, {"indices": active, "signs": signs, "penalty": penalty}


def _refit(estimator: Any, X: Floats, y: Floats, seed: int) -> Floats:
    model = seeded_clone(estimator, stream(seed))
    model.fit(X, y)
    coef = np.ravel(getattr(last_step(model), "coef_", ()))
    if len(coef) != X.shape[1]:
        raise InputError(
            "penalty", "The estimator must have a coef_ with one entry per column of X."
        )
    return coef.astype(np.float64)


def _least_squares(
    columns: Floats, y: Floats, sigma: float | None, intercept: bool
) -> tuple[Floats, Floats, Floats, float, float]:
    """Estimates, standard errors, their `widening`, sigma and its degrees of freedom."""
    columns, y = centred(columns, intercept), centred(y, intercept)
    estimate, se, wider = (np.full(columns.shape[1], each) for each in (0.0, np.inf, 1.0))
    df = math.inf
    if sigma is None:
        sigma, df = inputs.full_model_noise(columns, y, intercept)
    if not df:
        return estimate, se, wider, sigma, math.inf
    # A rare indicator may be constant on these rows. That leaves the other coefficients defined.
    spanning, defined = inputs.identified(columns)
    inverse = inputs.inverse_gram(chosen := columns[:, spanning])
    if inverse is not None:
        estimate[spanning], se[spanning] = inverse @ (y @ chosen), sigma * np.diag(inverse) ** 0.5
        wider[spanning] = inputs.model_widening(chosen, y, intercept)
    return estimate * defined, np.where(defined, se, np.inf), wider, sigma, df


def _unfitted(se: Floats) -> list[Note]:
    reason = "The held-out data do not determine some coefficients, whose intervals are infinite."
    return [Note("unfitted", reason)] * bool(np.isinf(se).any())


def split(
    X: Floats,
    y: Floats,
    rule: Any,
    family: Family,
    sigma: float | None,
    robust: bool,
    intercept: bool,
    fraction: float,
    alpha: float,
    seed: int,
) -> dict[str, Any]:
    """Select on a random `fraction` of the rows, and fit the model to the others."""
    count = round(fraction * len(y))
    if min(count, len(y) - count) < _FEWEST_ROWS:
        raise InputError(
            "X", f"A split needs {_FEWEST_ROWS} rows on each side; X has {len(y)} in all."
        )
    first, rest = map(np.sort, np.split(stream(seed).permutation(len(y)), [count]))
    active, fields = _choose(X[first], y[first], rule, family, intercept, seed)
    columns, df = X[np.ix_(rest, active)], math.inf
    if family == "gaussian":
        estimate, se, wider, fields["sigma"], df = _least_squares(
            columns, y[rest], sigma, intercept
        )
        if robust:  # Half the rows often fail to show uneven noise, so all of them get a say.
            overall = _least_squares(X[:, active], y, 1.0, intercept)[2]
            wider = np.maximum(wider, np.sqrt(wider * overall))
    else:
        estimate, se, wider = fixed_lasso.likelihood_fit(columns, y[rest], family, intercept)
    # The halves of a series share its noise, so the factor is that of all the rows.
    every = np.arange(len(active))
    serial = inputs.serial_widening(X[:, active], y, every, intercept, robust, family)
    found = condition_on(
        estimate, se, None, alpha, df=df, wider=wider**robust, serial=serial, notes=_unfitted(se)
    )
    return fields | found | {"held_out": rest}


def _copies(y: Floats, sigma: float, shares: list[float], seed: int) -> list[Floats]:
    """Independent copies of y with its mean, and variances sigma^2 / share."""
    folds = thin(y, family="gaussian", fractions=shares, sigma=sigma, rng=seed)
    return [fold / share for fold, share in zip(folds, shares, strict=True)]


def fission(
    X: Floats,
    y: Floats,
    rule: Any,
    sigma: float,
    intercept: bool,
    fraction: float,
    alpha: float,
    seed: int,
) -> dict[str, Any]:
    """Select on one noisy copy of y, and fit the model to an independent one."""
    first, rest = _copies(y, sigma, [fraction, 1 - fraction], seed)
    active, fields = _choose(X, first, rule, "gaussian", intercept, seed)
    noise = sigma / math.sqrt(1 - fraction)
    estimate, se, *_ = _least_squares(X[:, active], rest, noise, intercept)
    return fields | condition_on(estimate, se, None, alpha, notes=_unfitted(se))


def carve(
    X: Floats,
    y: Floats,
    rule: Any,
    sigma: float,
    intercept: bool,
    condition: str,
    fraction: float,
    alpha: float,
    seed: int,
) -> dict[str, Any]:
    """Select on a noisy copy of y, and infer with the rest and what selection left over.

    Cross-validation's choice is no polyhedron, so it gets a third of the selecting share to
    itself. That third helps to select, but is held fixed and never used to infer.
    """
    X, tuning = centred(X, intercept), fraction / 3 if rule == "cv" else 0.0
    shares = [share for share in (tuning, fraction - tuning, 1 - fraction) if share]
    copies = np.array(_copies(y, sigma, shares, seed))
    penalty = rule
    if tuning:
        tuned = lasso.cross_validate(X, copies[0], intercept=intercept)
        penalty = tuned.penalty * math.sqrt(tuning / fraction)  # In step with the noise.
    selecting = centred(np.average(copies[:-1], axis=0, weights=shares[:-1]), intercept)
    inferring = centred(np.average(copies[-2:], axis=0, weights=shares[-2:]), intercept)
    found = fixed_lasso.select(X, selecting, penalty, "gaussian", intercept, condition)
    refit = found.inverse @ X[:, found.active].T
    estimate, reused = refit @ inferring, refit @ centred(copies[-2], intercept)
    moves = [
        move * fraction / shares[-2] + gap
        for move, gap in zip(found.moves, reused - estimate, strict=True)
    ]
    se = sigma * found.se / math.sqrt(1 - tuning)
    fields = {"indices": found.active, "signs": found.signs, "penalty": penalty}
    return fields | condition_on(estimate, se, moves, alpha, share=shares[-2] / (1 - tuning))
