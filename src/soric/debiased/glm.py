"""The fit around which a logistic or Poisson model is made linear."""

import math

import numpy as np

from soric.core import lasso
from soric.core.arrays import Floats
from soric.core.design import centred, column_scales
from soric.core.lasso import Family
from soric.core.scaled_lasso import universal_penalty
from soric.core.statements import Declined, Note, option
from soric.core.units import common_unit

# Chosen by simulated coverage (benchmarks/debiased_coverage.py).
SHARES = {"binomial": 0.7, "poisson": 1.2}  # Of the universal penalty.
RELAXED, _ROUNDS = 0.08, 3
LEFT_OVER = 0.3  # The most that overdispersed counts' errors grow for bias; from simulation.
_FEWEST_EVENTS = 10
_SCALE_ERROR = 0.55  # Times the universal penalty; from simulation.


def n_events(y: Floats, family: Family) -> int:
    """The rows of the rarer class, or with a count above zero."""
    return int(np.count_nonzero(y) if family == "poisson" else min(y.sum(), len(y) - y.sum()))


def initial_fit(
    X: Floats, y: Floats, family: Family, penalty: float | None, intercept: bool
) -> tuple[Floats, Floats]:
    """The coefficients and the linear predictor.

    One Newton step cannot undo the lasso's shrinkage of a large effect, since the weights shrink
    with it. So by default it is fitted again with a lighter penalty on the columns that it kept,
    which also lets in effects that those had masked.
    """
    n, p = X.shape
    events = n_events(y, family)
    if events < _FEWEST_EVENTS:
        raise Declined(
            "few_events",
            f"y has {events} rows of its rarer kind; {family} intervals need {_FEWEST_EVENTS}. "
            f"{option('family', 'gaussian')} fits a linear model.",
        )
    X = centred(X, intercept)
    scales = column_scales(X) if penalty is None else np.full(p, common_unit(X))
    X /= scales
    if penalty is not None:
        fit = lasso.fit(X, y, penalty / scales[0], family=family, intercept=intercept, tol=1e-9)
        return fit.coef / scales, fit.linear(X)
    base = (
        SHARES[family]
        * universal_penalty(n, p)
        * math.sqrt(y.mean() if family == "poisson" else y.var())
    )
    level, relief = base, np.ones(p)
    for step in range(_ROUNDS + (family == "poisson")):
        fit = lasso.fit(X * relief, y, level, family=family, intercept=intercept)
        coef, linear = fit.coef * relief, fit.linear(X * relief)
        if family == "poisson":  # The penalty keeps step with overdispersion.
            _, pearson = lasso.linearised(X[:, :0], y, linear, family, intercept)
            level = base * math.sqrt(
                max(float(pearson @ pearson) / max(n - int(np.count_nonzero(coef)), 1), 1)
            )
        # Overdispersed counts would keep the columns that their outliers let in at first.
        fresh = family == "poisson" and step == _ROUNDS - 2
        relief = np.where((coef != 0) & (not fresh), 1 / RELAXED, 1.0)
    return coef / scales, linear


def with_scale_error(estimate: Floats, limits: Floats, critical: float, n: int, p: int) -> Floats:
    """Limits of log odds ratios that allow for the error in the fit's overall scale.

    Effects that the fit misses shrink all the others, and noise that it takes in inflates them.
    That error is in proportion to the limit, so it changes no test of a zero coefficient.
    """
    relative = min(critical * _SCALE_ERROR * universal_penalty(n, p), 1)
    reach = limits - estimate
    return np.asarray(estimate + np.sign(reach) * np.hypot(reach, relative * limits))


def family_notes(family: Family) -> tuple[Note, ...]:
    """What the coefficients are, unless the model is linear."""
    scale = "odds" if family == "binomial" else "rate"
    note = Note("family", f"The model is {family}, so coefficients are log {scale} ratios.")
    return (note,) * (family != "gaussian")
