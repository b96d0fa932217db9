"""Intervals and tests from the debiased lasso."""

import math
from dataclasses import field, replace
from typing import Any, ClassVar

import numpy as np

from soric.core import display
from soric.core import lasso as solver
from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import TOLERANCE, check_alpha, check_choice, check_count, check_number
from soric.core.design import as_regression, centred, is_binary, names_of
from soric.core.discoveries import Discoveries
from soric.core.docstrings import documented
from soric.core.lasso import Family
from soric.core.randomness import Seed, resolve_seed
from soric.core.results import Intervals, result_type
from soric.core.scaled_lasso import fit_scaled
from soric.core.scales import reachable
from soric.core.serial_noise import NEIGHBOURS, SERIES, serial_df, serial_noise
from soric.core.statements import InputError, Note, option
from soric.core.uneven_noise import uneven_notes
from soric.core.units import common_unit
from soric.debiased import entries, glm, projection
from soric.debiased.bootstrap import bootstrap
from soric.debiased.correction import correct
from soric.debiased.projection import Directions, Method

_MOST_DRAWS = 10**7
_SHARED = {
    "X": "The design, samples in rows.",
    "y": "The response.",
    "coordinates": "The columns wanted, by position, name or mask. By default all.",
    "contrasts": "Instead, combinations of the coefficients: a vector, a matrix with one in each\n"
    "row, or a mapping from column names to weights. A frame may leave out columns.",
    "family": '"gaussian", "binomial" (logistic) or "poisson". By default a response with two\n'
    "values is binomial, with the larger as the event, unless `sigma` is given.",
    "penalty": "The lasso's, for the columns as given. By default the scaled lasso sets it.",
    "method": "How to find the directions; see `soric.debiased.directions`.",
    "nodewise_penalty": "Likewise.",
    "bound": "Likewise.",
    "directions": "Directions already computed for this X.",
    "sigma": "The noise level, if known. The adjusted errors must also carry the lasso's own\n"
    "error, so they use the residuals' level where that is higher.",
    "adjust_df": "Correct the estimates and errors for the columns that the lasso kept, and use\n"
    "t quantiles. False gives the original estimator, which can undercover. The default\n"
    "is True, unless `penalty` and `nodewise_penalty` are both given.",
    "robust": "By default a standard error grows where the residuals show uneven, long-tailed\n"
    "or serially correlated noise. True takes the sandwich for all of them, and False takes the\n"
    "noise as even and independent.",
    "n_draws": "The number of bootstrap draws.",
    "intercept": "Whether the model has an intercept.",
}


@result_type
class DebiasedIntervals(Intervals):
    """Intervals for coefficients, on the scale of the columns as given.

    Attributes:
        log_pvalue: Natural logarithms of `pvalue`, each for one coefficient being zero.
        adjusted: With `simultaneous`, step-down p-values that control the FWER.
        critical: The multiple of `se` on each side of the estimate. With `simultaneous`, an
            error that was widened for uneven noise may need less. Log odds ratios take more.
        sigma: The noise level used.
        lasso_coef: The lasso's own coefficients, for every column.
        directions: Pass these to `lasso` to analyse another response.
        response: y, centred if there is an intercept; or a likelihood's working response.

    Examples:
        >>> import soric
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> round(soric.debiased.lasso(X, y).critical, 2)
        1.97
    """

    log_pvalue: Floats
    adjusted: Floats | None
    critical: float
    sigma: float
    lasso_coef: Floats
    directions: Directions
    response: Floats = field(repr=False)

    plots: ClassVar[tuple[str, ...]] = ("basic.forest", "debiased.scores")

    def summary(self) -> dict[str, Any]:
        kept = np.count_nonzero(self.lasso_coef)
        extra = {"sigma": self.sigma, "critical": self.critical, "n_lasso_selected": kept}
        return super().summary() | extra

    def columns(self) -> dict[str, Array]:
        return super().columns() | ({} if self.adjusted is None else {"adjusted": self.adjusted})

    def at_level(self, alpha: float) -> str | None:
        pvalue = np.exp(self.log_pvalue) if self.adjusted is None else self.adjusted
        return f"{np.count_nonzero(pvalue <= alpha):,} of {len(pvalue):,} differ from zero"

    def leading_rows(self, count: int) -> Ints:
        return display.smallest(self.log_pvalue, count)


@documented(entries.LASSO, _SHARED)
def lasso(
    X: Data,
    y: Data,
    *,
    coordinates: Data = None,
    contrasts: Data = None,
    family: Family | None = None,
    penalty: float | None = None,
    method: Method = "nodewise",
    nodewise_penalty: float | None = None,
    bound: float | None = None,
    directions: Directions | None = None,
    sigma: float | None = None,
    adjust_df: bool | None = None,
    robust: bool | None = None,
    simultaneous: bool = False,
    n_draws: int = 2000,
    intercept: bool = True,
    alpha: float = 0.05,
    rng: Seed = None,
) -> DebiasedIntervals:
    """The debiased (desparsified) lasso: intervals for the coefficients of a sparse model.

    The coordinates must be chosen without looking at y. For the columns that a lasso picked, use
    `simultaneous` or `soric.selective.lasso`.

    Args:
        simultaneous: Cover all the coordinates at once, and add step-down p-values. It takes the
            more cautious of the studentised multiplier bootstrap and, unless `robust`, shuffling
            the residuals.
        alpha: One minus the coverage.
        rng: A seed or Generator, for the bootstrap.

    Returns:
        An estimate, standard error, interval and p-value for each coordinate.

    Examples:
        >>> import soric
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> soric.debiased.lasso(X, y, coordinates=["bmi"]).estimate.round()
        array([520.])
    """
    from scipy.special import ndtr, stdtrit

    from soric.core.tails import log_t_sf, normal_score

    alpha = check_alpha(alpha)
    design, response = as_regression(X, y)
    if family is None:
        family = "binomial" if sigma is None and is_binary(response) else "gaussian"
    if family == "binomial" and is_binary(response):
        response = (response == response.max()).astype(np.float64)
    solver.check_family_response(response, family, sigma)
    given = design, response
    check_choice(robust, "robust", (None, False, True))
    if penalty is not None:
        penalty = check_number(penalty, "penalty", positive=True)
    if sigma is not None:
        sigma = check_number(sigma, "sigma", positive=True)
        if robust:
            raise InputError(
                "robust",
                f"{option('robust', True)} estimates each row's noise, so it takes no sigma.",
            )
    if simultaneous:
        n_draws = check_count(n_draws, "n_draws", least=math.ceil(1 / alpha), most=_MOST_DRAWS)
    if family == "gaussian":
        design, response = centred(design, intercept), centred(response, intercept)
    else:
        coef, linear = glm.initial_fit(design, response, family, penalty, intercept)
        design, pearson = solver.linearised(design, response, linear, family, intercept)
        response = design @ coef + pearson
    wanted = coordinates, contrasts, method, nodewise_penalty, bound
    if directions is None:
        directions = projection.directions_for(design, X, *wanted, intercept)
    elif any(each is not None for each in (coordinates, contrasts, nodewise_penalty, bound)):
        raise InputError(
            "directions",
            "directions already fix coordinates, contrasts, nodewise_penalty and bound.",
        )
    else:
        _check_directions(directions, design, family)
    nodewise_penalty = directions.nodewise_penalty
    if adjust_df is None:
        adjust_df = penalty is None or nodewise_penalty is None
    if family == "gaussian":
        coef = _linear_fit(design, response, penalty)
    fit = correct(directions, response, coef, adjust_df, family)
    exact, notes = directions.method == "least squares", list(directions.notes)
    if sigma is not None and adjust_df and not exact and fit.sigma > sigma:
        sigma = fit.sigma
        notes.append(
            Note("sigma", f"With the lasso's own error, the noise level used is {sigma:.4g}.")
        )
    checked = robust is None and sigma is None and (adjust_df or exact) and family != "binomial"
    # Counts may spread more than Poisson's law allows, but are not taken to spread less.
    level = sigma or (fit.sigma if family == "gaussian" else max(fit.sigma, 1.0))
    plain = np.where(directions.separable, fit.standard_errors(bool(robust), level), np.inf)
    se = plain * fit.wider**checked
    if checked and family == "poisson" and fit.sigma > 1 + 1.5 / math.sqrt(fit.df):
        se = np.maximum(se, fit.standard_errors(robust=True))  # Overdispersion grows with the mean.
        if not exact:  # It also raises the penalty, and one step leaves some of that shrinkage.
            se *= 1 + glm.LEFT_OVER * (1 - 1 / fit.sigma)
    notes += uneven_notes(fit.wider[directions.separable] ** checked)
    df = fit.df if sigma is None and (adjust_df or exact) else math.inf
    unchecked = robust is False or sigma is not None or not (adjust_df or exact)
    if serial := None if unchecked else serial_noise(fit.residual, fit.basis, *given):
        longer = np.sqrt(serial.inflation(fit.weights))
        se, plain, notes = se * longer, plain * longer, [*notes, SERIES]
        df = serial_df(df, longer[directions.separable] ** 2)
    if not se.all():
        raise InputError("y", "X fits y exactly, so there is no noise to estimate. Give sigma.")
    log_tail = log_t_sf(np.abs(fit.estimate) / se, df)
    log_pvalue = np.minimum(log_tail + math.log(2), 0)
    critical, adjusted, seed = -float(stdtrit(df, alpha / 2)), None, None
    reach = critical * se
    options: dict[str, Any] = {"family": family, "method": directions.method}
    options |= {"adjust_df": adjust_df, "robust": robust}
    tuning = {"penalty": penalty, "nodewise_penalty": nodewise_penalty, "bound": bound}
    guarantee = entries.LASSO.guarantee(alpha)
    names = (
        directions.labels
        if directions.contrasts is not None
        else names_of(X, directions.coordinates)
    )
    if simultaneous:
        seed = resolve_seed(rng)
        # The bootstrap's draws are normal, so t statistics meet them at equal tail areas.
        errors = np.array([se] if robust else [se, plain])
        observed = normal_score(log_t_sf(np.abs(fit.estimate) / errors, df))
        # Least squares absorbs more of an outlier than the lasso does, and so hides the skew.
        residuals = None if robust else response - directions.design @ coef
        quantiles, adjusted = bootstrap(fit, residuals, observed, n_draws, alpha, seed)
        multiples = np.maximum(critical, -stdtrit(df, ndtr(-quantiles)))
        reach, critical = (multiples[:, None] * errors).max(axis=0), float(multiples.max())
        guarantee = replace(guarantee, error_rate="simultaneous coverage")
        options["n_draws"] = n_draws
    limits = fit.estimate + np.array([-reach, reach])
    if family == "binomial" and adjust_df:
        limits = glm.with_scale_error(fit.estimate, limits, critical, *design.shape)
    if not (adjust_df or exact):
        better = f"{option('adjust_df', True)} covers better at finite n."
        notes.append(Note("original", f"This is the original estimator. {better}"))
    if unchecked:
        guarantee = guarantee.replacing(NEIGHBOURS, entries.INDEPENDENT)
    if not (robust or checked or family == "binomial"):
        guarantee = guarantee.assuming(entries.EQUAL_NOISE)
    if family != "gaussian":
        guarantee = guarantee.replacing(entries.LINEAR, entries.LINK)
        notes += glm.family_notes(family)
    elif exact:
        guarantee = guarantee.replacing(entries.SPARSE)
        notes.append(
            Note("least_squares", "There are rows enough for least squares, which has no bias.")
        )
    elif np.count_nonzero(coef) > len(response) / 3:
        notes.append(
            Note(
                "dense",
                f"The lasso keeps {np.count_nonzero(coef):,} columns for {len(response):,} rows. "
                "The model may not be sparse enough for these intervals.",
            )
        )
    return DebiasedIntervals(
        procedure=entries.LASSO,
        guarantee=guarantee,
        alpha=alpha,
        notes=tuple(notes),
        seed=seed,
        options=options | {name: value for name, value in tuning.items() if value is not None},
        labels=names,
        indices=directions.coordinates if directions.contrasts is None else None,
        estimate=fit.estimate,
        se=se,
        lower=limits[0],
        upper=limits[1],
        pvalue=np.exp(log_pvalue),
        log_pvalue=log_pvalue,
        adjusted=adjusted,
        critical=critical,
        sigma=level,
        lasso_coef=coef,
        directions=directions,
        response=response,
    )


@documented(entries.STEP_DOWN, _SHARED)
def step_down(
    X: Data,
    y: Data,
    *,
    coordinates: Data = None,
    contrasts: Data = None,
    family: Family | None = None,
    penalty: float | None = None,
    method: Method = "nodewise",
    nodewise_penalty: float | None = None,
    bound: float | None = None,
    directions: Directions | None = None,
    sigma: float | None = None,
    adjust_df: bool | None = None,
    robust: bool | None = None,
    n_draws: int = 2000,
    intercept: bool = True,
    alpha: float = 0.05,
    rng: Seed = None,
) -> Discoveries:
    """Bootstrap step-down tests of the debiased lasso, which control the familywise error rate.

    The smallest adjusted p-value tests that all the coordinates are zero.

    Returns:
        The nonzero coefficients found, with adjusted p-values.

    Examples:
        >>> import soric
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> list(X.columns[soric.debiased.step_down(X, y, rng=0).rejected])
        ['sex', 'bmi', 'bp', 's5']
    """
    found = lasso(
        X,
        y,
        simultaneous=True,
        coordinates=coordinates,
        contrasts=contrasts,
        family=family,
        penalty=penalty,
        method=method,
        nodewise_penalty=nodewise_penalty,
        bound=bound,
        directions=directions,
        sigma=sigma,
        adjust_df=adjust_df,
        robust=robust,
        n_draws=n_draws,
        intercept=intercept,
        alpha=alpha,
        rng=rng,
    )
    assert found.adjusted is not None
    chosen = found.directions.coordinates
    whole = found.indices is None or np.array_equal(chosen, np.arange(len(found.lasso_coef)))
    return Discoveries(
        procedure=entries.STEP_DOWN,
        guarantee=replace(found.guarantee, error_rate="FWER", level=found.alpha),
        alpha=found.alpha,
        notes=found.notes,
        seed=found.seed,
        options=found.options,
        labels=chosen if found.labels is None and not whole else found.labels,
        rejected=found.adjusted <= reachable(found.alpha, TOLERANCE, log=False),
        m=len(chosen),
        p=found.pvalue,
        adjusted_source=found.adjusted,
    )


def _linear_fit(X: Floats, y: Floats, penalty: float | None) -> Floats:
    if penalty is None:
        return fit_scaled(X, y, None, 1e-6)[0]
    x_unit, y_unit = common_unit(X), common_unit(y)
    problem = X / x_unit, y / y_unit, penalty / x_unit / y_unit
    return solver.fit(*problem, intercept=False, tol=1e-11).coef * y_unit / x_unit


def _check_directions(directions: Directions, design: Floats, family: Family) -> None:
    if not isinstance(directions, Directions):
        raise InputError(
            "directions", "directions must come from debiased.directions or result.directions."
        )
    slack = 1e-9 * np.abs(design).max(axis=0)
    if (
        design.shape != directions.design.shape
        or (np.abs(design - directions.design) > slack).any()
    ):
        why = "directions were computed for another X, or another intercept setting."
        if family != "gaussian":
            why = (
                f"The directions of a {family} model depend on y too. Leave them out, or pass "
                f"{option('family', 'gaussian')} for a linear model."
            )
        raise InputError("directions", why)
