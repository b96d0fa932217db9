"""Intervals for the coefficients of a model that the lasso chose."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from soric.core.arrays import Data
from soric.core.checks import check_alpha, check_choice, check_number
from soric.core.design import as_regression, centred, names_of
from soric.core.docstrings import documented
from soric.core.estimators import last_step
from soric.core.guarantee import Guarantee
from soric.core.lasso import Family, check_family_response
from soric.core.randomness import Seed, resolve_seed
from soric.core.statements import InputError, Note, option
from soric.core.units import common_unit
from soric.selective import cross_validated, entries, fixed_lasso, held_out, inputs
from soric.selective.conditional import ConditionalIntervals, condition_on, rescaled

_FRACTIONS = {"carve": 0.75, "fission": 0.5, "split": 0.5}
_REFITTED = Note(
    "refitted",
    "A fresh copy of the estimator was fitted to part of the data, so its selection may differ "
    "from the one that you saw.",
)
_OTHER_MODEL = Note(
    "other_model",
    "The fitted estimator kept other columns than its exact solution on these data does. Fit it "
    "with a smaller tol, and a fixed random_state if it shuffles.",
)


@documented(entries.LASSO)
def lasso(
    X: Data,
    y: Data,
    *,
    penalty: Any = "cv",
    sigma: float | None = None,
    condition: Literal["model", "signs"] = "model",
    family: Family = "gaussian",
    holdout: Literal["none", "carve", "fission", "split"] | None = None,
    fraction: float | None = None,
    robust: bool | None = None,
    intercept: bool = True,
    alpha: float = 0.05,
    rng: Seed = None,
) -> ConditionalIntervals:
    """Selective inference for the lasso: intervals that cover, given the model that it selects.

    The targets are the coefficients of the mean's projection on the selected columns.

    Args:
        X: The design, samples in rows. It is not standardised.
        y: The response.
        penalty: A number fixed before seeing y; never the `alpha_` of a cross-validation on
            these data. Or "cv", or a scikit-learn estimator, of which a fresh copy is fitted.
            By default these two select on part of the data only: see `holdout`.
        sigma: The noise level, if known.
        condition: Condition on the selected "model", or also on its "signs", which gives
            longer intervals.
        family: "binomial" for a 0/1 response and "poisson" for counts, both asymptotic.
        holdout: "split" selects on some rows and infers on the rest. "fission" uses two noisy
            copies of y instead. "carve" also reuses what selection left of the first copy. By
            default a number uses none; "cv" carves, and an estimator fissions, if sigma is
            given; otherwise they split. "none" with "cv" or a `LassoCV` gives intervals for the
            very model of that cross-validation on all the data, by conditioning on it.
        fraction: The share of the information used to select: 0.75 for carving, else 0.5.
        robust: Widen an interval where the residuals show uneven or long-tailed noise, or noise
            that neighbouring rows share. It is the default unless `sigma` is given, and does not
            go with fission or carving.
        intercept: Whether the model has an unpenalised intercept.
        alpha: One minus the coverage of each interval.
        rng: A seed or Generator, for the holdout. Do not try several and pick one.

    Returns:
        An interval and a p-value for each selected column.

    Raises:
        Declined: If `penalty` is recognised as the `alpha_` of a `LassoCV` on these data.

    Examples:
        >>> import soric
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> list(soric.selective.lasso(X, y, penalty=0.5).labels)
        ['bmi', 'bp', 's3', 's5']
    """
    alpha = check_alpha(alpha)
    check_choice(condition, "condition", ("model", "signs"))
    check_choice(holdout, "holdout", (None, "none", *_FRACTIONS))
    design, response = as_regression(X, y)
    check_family_response(response, family, sigma)
    if sigma is not None:
        sigma = check_number(sigma, "sigma", positive=True)
    estimator = hasattr(penalty, "fit")
    tuned = estimator or (isinstance(penalty, str) and penalty == "cv")
    if not tuned:
        penalty = check_number(penalty, "penalty (a number, 'cv' or an estimator)", positive=True)
    elif holdout is None:
        holdout = "split" if sigma is None else "fission" if estimator else "carve"
    if holdout == "none":
        holdout = None
    if tuned and holdout is None and (family != "gaussian" or condition != "model"):
        raise InputError(
            "holdout",
            f"Tuning with {option('holdout', 'none')} needs a Gaussian response and "
            f"{option('condition', 'model')}.",
        )
    if robust and holdout in ("carve", "fission"):
        raise InputError("robust", f"{option('holdout', holdout)} needs normal noise of one level.")
    robust = inputs.check_robust(robust, sigma) and holdout not in ("carve", "fission")
    if holdout == "carve" and estimator:
        raise InputError(
            "holdout",
            f"An estimator cannot be carved. Use {option('penalty', 'cv')} or "
            f"{option('holdout', 'fission')}.",
        )
    if holdout in ("carve", "fission") and family != "gaussian":
        raise InputError(
            "holdout",
            f"{option('holdout', holdout)} needs a Gaussian response. Use "
            f"{option('holdout', 'split')}.",
        )
    if estimator:
        _check_folds(getattr(last_step(penalty), "cv", None), holdout)
    if holdout is None and fraction is not None:
        raise InputError("fraction", "fraction goes with a holdout.")

    guarantee = _guarantee(alpha, family, holdout, tuned)
    options: dict[str, Any] = {"family": family, "robust": robust}
    options["penalty"] = type(penalty).__name__ if estimator else penalty
    X0, y0 = centred(design, intercept), centred(response, intercept and family == "gaussian")
    noise = inputs.Noise(1.0, math.inf, guarantee)
    if family == "gaussian" and (holdout != "split" or sigma is not None):
        noise = inputs.regression_noise(X0, y0, sigma, intercept, guarantee)
    guarantee, seed = noise.guarantee, None
    # The work is done in units near 1, where no square overflows and the tolerances mean the same.
    x_unit, y_unit = common_unit(X0), common_unit(y0) if family == "gaussian" else 1.0
    X0, y0, sd = X0 / x_unit, y0 / y_unit, noise.sigma / y_unit
    rule = penalty if tuned else penalty / x_unit / y_unit
    if not tuned and family == "gaussian":
        cross_validated.decline_tuned(X0, y0, rule)
    if estimator:
        rule = held_out.Estimator(penalty, x_unit, y_unit)
    if holdout is None:
        if tuned:
            seed, options["holdout"] = resolve_seed(rng) if estimator else None, "none"
            model = penalty if estimator else None
            plan = cross_validated.plan_of(model, len(y0), intercept, x_unit * y_unit, seed or 0)
            found, rule = cross_validated.select(X0, y0, plan, intercept, sd)
            # The event follows the residuals' length, which the truncated t takes as free.
            sd *= noise.padding(alpha)
        else:
            found = fixed_lasso.select(X0, y0, rule, family, intercept, condition)
        fields = condition_on(
            found.estimate,
            sd * found.se,
            found.moves,
            alpha,
            df=noise.df,
            wider=found.wider**robust,
            serial=inputs.serial_widening(X0, y0, found.active, intercept, robust, family),
        )
        fields |= {"indices": found.active, "signs": found.signs, "penalty": rule}
        if np.isinf(found.se).any():
            fields["notes"] += (
                Note("unfitted", "The selected model has no maximum likelihood fit."),
            )
    else:
        seed = resolve_seed(rng)
        share = _FRACTIONS[holdout] if fraction is None else check_alpha(fraction, "fraction")
        if not 0.05 <= share <= 0.95:
            raise InputError(
                "fraction", f"fraction is {share!r}; it must lie between 0.05 and 0.95."
            )
        options |= {"holdout": holdout, "fraction": share}
        # An error in sigma counts twice: in the standard errors, and by linking the two copies.
        known, sd = None if sigma is None else sd, sd * noise.padding(alpha) ** 2
        # Only an estimator can tell where the origin is.
        data = (design / x_unit, response / y_unit, rule) if estimator else (X0, y0, rule)
        if holdout == "split":
            fields = held_out.split(*data, family, known, robust, intercept, share, alpha, seed)
        elif holdout == "fission":
            fields = held_out.fission(*data, sd, intercept, share, alpha, seed)
        else:
            fields = held_out.carve(*data, sd, intercept, condition, share, alpha, seed)
    if sigma is None and holdout != "split" and (tuned or holdout):
        guarantee = guarantee.assuming(entries.CLOSE_SIGMA, kind="asymptotic")
    if holdout in (None, "carve"):
        options["condition"] = condition
    fields = rescaled(fields, y_unit / x_unit)
    if fields["penalty"] is not None:
        fields["penalty"] = float(fields["penalty"]) * x_unit * y_unit
    if family == "gaussian":
        fields["sigma"] = fields["sigma"] * y_unit if holdout == "split" else noise.sigma
    fields["notes"] += noise.notes
    if estimator and holdout:
        fields["notes"] += (_REFITTED,)
    elif hasattr(penalty, "coef_") and not np.array_equal(
        np.flatnonzero(penalty.coef_), fields["indices"]
    ):
        fields["notes"] += (_OTHER_MODEL,)
    return ConditionalIntervals(
        procedure=entries.LASSO,
        guarantee=inputs.on_series(guarantee, fields["notes"]),
        seed=seed,
        options=options,
        labels=names_of(X, fields["indices"]),
        **fields,
    )


def _check_folds(cv: Any, holdout: str | None) -> None:
    """Refuse an estimator's folds if they cannot be made again."""
    if isinstance(cv, Iterator) or "Group" in type(cv).__name__:
        fault = "is used up by one fit, or needs groups. Give it as list(cv.split(X, y, groups))"
    elif holdout == "split" and isinstance(cv, list | tuple):
        fault = "lists all the rows, so it cannot be fitted to half of them. Keep it"
    else:
        return
    raise InputError("penalty", f"The estimator's cv {fault}, with {option('holdout', 'none')}.")


def _guarantee(alpha: float, family: str, holdout: str | None, tuned: bool) -> Guarantee:
    guarantee = entries.LASSO.guarantee(alpha)
    if family != "gaussian":
        guarantee = guarantee.replacing(entries.NORMAL_NOISE, entries.MANY_ROWS)
        guarantee = guarantee.replacing(entries.PROJECTION, entries.LARGE_EFFECTS)
        guarantee = guarantee.assuming(kind="asymptotic")
    elif holdout == "split":
        guarantee = guarantee.replacing(entries.PROJECTION, entries.HELD_OUT_PROJECTION)
    return guarantee.replacing(entries.FIXED_PENALTY, entries.FIXED_TUNING) if tuned else guarantee
