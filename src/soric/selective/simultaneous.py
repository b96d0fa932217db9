"""PoSI: intervals that hold for every submodel at once, however one is then chosen."""

import math
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import check_alpha, check_choice, check_count, check_number
from soric.core.compiled import spans
from soric.core.design import (
    as_columns,
    as_regression,
    centred,
    check_features,
    column_scales,
    names_of,
)
from soric.core.docstrings import documented
from soric.core.progress import track
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.results import Intervals, result_type
from soric.core.statements import Assumption, InputError, Note, option
from soric.core.uneven_noise import uneven_notes
from soric.core.units import column_units
from soric.selective import entries, inputs

Method: TypeAlias = Literal["auto", "simulate", "scheffe", "bonferroni"]

MOST_CONTRASTS = 1_200_000  # Every submodel of 17 columns.
_MOST_WORK = 4e7  # Contrasts times the rank.
_MOST_DRAWS = 10**6
_BLOCK = 2**19


@result_type
class PosiIntervals(Intervals):
    """Intervals for the coefficients of one submodel.

    Attributes:
        constant: The multiple of `se` on each side of the estimate.
        sigma: The noise level used.

    Examples:
        >>> import soric
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> round(soric.selective.posi(X, y, ["bmi"], max_size=1, rng=0).constant, 1)
        2.8
    """

    constant: float
    sigma: float

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "constant": self.constant, "sigma": self.sigma}


def posi_constant(
    X: Data,
    *,
    df: float | None = None,
    max_size: int | None = None,
    method: Method = "auto",
    n_draws: int = 20_000,
    alpha: float = 0.05,
    rng: Seed = None,
) -> float:
    """The PoSI constant: the 1 - alpha quantile of the largest |t| over all submodels.

    Args:
        X: The design, used as given. Centre it if every model has an intercept.
        df: The degrees of freedom of sigma's estimate. By default sigma is known.
        max_size: The most columns that a model may have.
        method: "simulate" enumerates the coefficients, and refuses more than 1,200,000 (fewer
            if the rank is above 33). "auto" then takes the smaller of the bounds "scheffe" and
            "bonferroni".
        n_draws: Simulated directions. The default gives the constant to about 0.005.
        alpha: One minus the simultaneous coverage.
        rng: A seed or Generator.

    Returns:
        The multiple of each standard error that covers all the coefficients at once.

    Examples:
        >>> import numpy as np, soric
        >>> round(soric.selective.posi_constant(np.eye(6), rng=0), 1)
        2.6
    """
    seed = resolve_seed(rng)
    return _constant(
        check_features(X).values, _as_df(df), max_size, method, n_draws, check_alpha(alpha), seed
    )[0]


@documented(entries.POSI)
def posi(
    X: Data,
    y: Data,
    selected: Data,
    *,
    sigma: float | None = None,
    df: float | None = None,
    max_size: int | None = None,
    method: Method = "auto",
    n_draws: int = 20_000,
    robust: bool | None = None,
    intercept: bool = True,
    alpha: float = 0.05,
    rng: Seed = None,
) -> PosiIntervals:
    """Post-selection inference (PoSI): intervals that hold however a submodel was chosen.

    Args:
        X: Every column that could have been chosen.
        y: The response.
        selected: The chosen columns, by position, name or mask.
        sigma: The noise level. By default the full model estimates it.
        df: The degrees of freedom of `sigma`, if it was estimated from other data.
        max_size: The most columns that would ever have been chosen, fixed before seeing y.
        method: See `posi_constant`.
        n_draws: Likewise.
        robust: As in `lasso`.
        intercept: Whether every model has an intercept.
        alpha: One minus the simultaneous coverage.
        rng: A seed or Generator.

    Returns:
        An interval for each selected column.

    Examples:
        >>> import soric
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> chosen = soric.selective.posi(X, y, ["bmi", "s5"], max_size=2, rng=0)
        >>> chosen.lower > 0
        array([ True,  True])
    """
    alpha, freedom, seed = check_alpha(alpha), _as_df(df), resolve_seed(rng)
    design, response = (centred(each, intercept) for each in as_regression(X, y))
    chosen = as_columns(selected, X, design.shape[1], "selected")
    if max_size is not None and len(chosen) > check_count(max_size, "max_size"):
        raise InputError(
            "selected", f"selected has {len(chosen)} columns, but max_size is {max_size}."
        )
    units = column_units(design[:, chosen])
    columns = design[:, chosen] / units
    inverse = inputs.inverse_gram(columns)
    if inverse is None:
        raise InputError("selected", "The selected columns are constant or linearly dependent.")
    robust = inputs.check_robust(robust, sigma)
    serial = inputs.serial_widening(design, response, chosen, intercept, robust)
    wider = inputs.model_widening(columns, response, intercept) ** robust * serial.factors
    guarantee = entries.POSI.guarantee(alpha)
    if sigma is not None:
        sigma = check_number(sigma, "sigma", positive=True)
        origin = "the true one" if df is None else "an independent estimate"
        guarantee = guarantee.assuming(Assumption("known_sigma", f"The given sigma is {origin}."))
    elif df is not None:
        raise InputError("df", "df describes a given sigma, so give sigma too.")
    else:  # A mean outside the full model only inflates this estimate.
        sigma, freedom = inputs.full_model_noise(design, response, intercept)
        if not freedom:
            raise InputError(
                "sigma", "The full model leaves no rows to estimate the noise. Give sigma."
            )
    freedom = min(freedom, serial.df)
    constant, used = _constant(design, freedom, max_size, method, n_draws, alpha, seed)
    notes = list(serial.notes) or uneven_notes(wider)
    if method == "auto" and used != "simulate":
        notes.append(
            Note(
                "bound",
                f"There are too many submodels to enumerate, so the constant is the {used.title()} "
                "bound. A max_size may shorten the intervals.",
            )
        )
    estimate, se = inverse @ (response @ columns) / units, sigma * np.sqrt(np.diag(inverse)) / units
    se *= wider
    return PosiIntervals(
        procedure=entries.POSI,
        guarantee=inputs.on_series(guarantee, serial.notes),
        alpha=alpha,
        notes=tuple(notes),
        seed=seed if used == "simulate" else None,
        options={"method": used, "robust": robust, "max_size": max_size or design.shape[1]},
        labels=names_of(X, chosen),
        indices=chosen,
        estimate=estimate,
        se=se,
        lower=estimate - constant * se,
        upper=estimate + constant * se,
        constant=constant,
        sigma=sigma,
    )


def _as_df(df: float | None) -> float:
    return math.inf if df is None or df == math.inf else check_number(df, "df", positive=True)


def _constant(
    X: Floats, df: float, max_size: int | None, method: str, n_draws: int, alpha: float, seed: int
) -> tuple[float, str]:
    from scipy import optimize, special

    check_choice(method, "method", ("auto", "simulate", "scheffe", "bonferroni"))
    n_draws = check_count(n_draws, "n_draws", least=100, most=_MOST_DRAWS)
    _, singular, axes = np.linalg.svd(X / column_scales(X) / math.sqrt(len(X)), full_matrices=False)
    rank, p = int(np.count_nonzero(singular > 1e-9)), X.shape[1]
    if not rank:
        raise InputError("X", "Every column of X is constant.")
    largest = rank if max_size is None else min(check_count(max_size, "max_size"), rank)
    count = sum(size * math.comb(p, size) for size in range(1, largest + 1))
    known = df == math.inf
    square = special.chdtri(rank, alpha) if known else rank * special.fdtri(rank, df, 1 - alpha)
    bounds = {"scheffe": math.sqrt(square), "bonferroni": math.inf}
    if count < 1e100:
        bounds["bonferroni"] = abs(float(special.stdtrit(df, alpha / 2 / count)))
    if method in bounds:
        return bounds[method], method
    best = min(bounds, key=bounds.__getitem__)
    if count > min(MOST_CONTRASTS, _MOST_WORK / rank):
        if method == "simulate":
            raise InputError(
                "method",
                f"The submodels of up to {largest} of {p:,} columns are too many to enumerate. "
                f"Lower {option('max_size')}, or use {option('method', 'auto')}.",
            )
        return bounds[best], best

    # The noise's length is integrated exactly, so only its direction is simulated.
    draws = stream(seed).standard_normal((n_draws, rank), dtype=np.float32)
    draws /= np.linalg.norm(draws, axis=1, keepdims=True)
    reach = np.zeros(n_draws, dtype=np.float32)
    columns = (singular[:rank, None] * axes[:rank]).T
    for contrasts in track(_contrasts(columns[None], np.array([-1]), largest), "Enumerating"):
        for rows in spans(len(contrasts), 256):
            for block in spans(n_draws, 1024):
                products = contrasts[rows] @ draws[block].T
                np.maximum(
                    reach[block], np.abs(products, out=products).max(axis=0), out=reach[block]
                )
    cosines = np.maximum(reach.astype(np.float64), 1e-30)

    def excess(constant: float) -> float:
        needed = (constant / cosines) ** 2
        tails = special.chdtrc(rank, needed) if known else special.fdtrc(rank, df, needed / rank)
        return float(tails.mean()) - alpha

    if excess(bounds[best]) >= 0:
        return bounds[best], "simulate"
    return float(optimize.brentq(excess, 0, bounds[best], xtol=1e-6)), "simulate"


def _contrasts(residuals: Floats, last: Ints, depth: int) -> Iterator[Any]:
    """Unit contrasts, in blocks: each column's residual on each set of fewer than `depth` others.

    `residuals` is sets by columns by rank, and `last` is each set's highest column.
    """
    norms = np.linalg.norm(residuals, axis=2)
    free = norms > 1e-7
    yield (residuals[free] / norms[free][:, None]).astype(np.float32)
    if depth == 1:
        return
    sets, added = np.nonzero(free & (np.arange(free.shape[1]) > last[:, None]))
    for block in spans(len(sets), max(1, _BLOCK // residuals[0].size)):
        where = sets[block], added[block]
        axis, parents = residuals[where] / norms[where][:, None], residuals[sets[block]]
        parents -= (parents @ axis[:, :, None]) * axis[:, None, :]
        yield from _contrasts(parents, added[block], depth - 1)
