"""Signs that debiased intervals should not be trusted."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from soric.core import display, lasso
from soric.core.arrays import Array, Floats, Ints, Labels
from soric.core.design import column_scales
from soric.core.units import column_units, common_unit, lengths
from soric.debiased.correction import correct
from soric.debiased.inference import DebiasedIntervals

_ROWS = ("indices", "leakage", "inflation", "n_neighbours", "max_weight", "shift", "robust_ratio")


@dataclass(frozen=True, repr=False, eq=False)
class Diagnostics:
    """One row per coordinate. None of this can prove that the model is sparse.

    Attributes:
        indices: The columns.
        leakage: The largest entry of m' Sigma - e_j for standardised columns. The bias is at
            most this times the lasso's summed error.
        inflation: m' Sigma m, the variance relative to an uncorrelated column's.
        n_neighbours: How many columns the direction is built from.
        max_weight: The largest share of the estimate's variance that one row carries.
        shift: How far the estimate moves, in standard errors, when the lasso's penalty is
            multiplied or divided by 1.5.
        robust_ratio: The robust standard error over the plain one.
        sparsity: s log(p) / sqrt(n) for the s columns that the lasso kept. The theory has this
            tend to zero.
        sigma_range: The lowest and highest noise estimates over those penalties.
        concerns: What stands out, in sentences.
        labels: The columns' names.

    Examples:
        >>> import soric
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> soric.debiased.diagnose(soric.debiased.lasso(X, y)).leakage.shape
        (10,)
    """

    indices: Ints
    leakage: Floats
    inflation: Floats
    n_neighbours: Ints
    max_weight: Floats
    shift: Floats
    robust_ratio: Floats
    sparsity: float
    sigma_range: tuple[float, float]
    concerns: tuple[str, ...]
    labels: Labels

    def columns(self) -> dict[str, Array]:
        """The values that describe each coordinate."""
        return {name: getattr(self, name) for name in _ROWS}

    def to_frame(self, backend: str | None = None) -> Any:
        """The rows as a frame of the `backend` "pandas", "polars" or "pyarrow"."""
        return display.frame(self.columns(), self.labels, backend)

    def __repr__(self) -> str:
        table = display.rows(self.columns(), self.labels, display.smallest(-self.shift, 5))
        return display.as_text("Diagnostics", self.concerns or ["Nothing stands out."], table)


def diagnose(result: DebiasedIntervals) -> Diagnostics:
    """Measure the bias bound, variance and sensitivity to tuning behind `lasso`'s intervals.

    Args:
        result: What `lasso` returned.

    Returns:
        A row for each coordinate, and `concerns` in sentences.

    Examples:
        >>> import soric
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> soric.debiased.diagnose(soric.debiased.lasso(X, y)).concerns
        ()
    """
    found, y, coef = result.directions, result.response, result.lasso_coef
    n, p = found.design.shape
    adjust_df, scales = result.options["adjust_df"], column_scales(found.design)
    family = result.options["family"]
    fit = correct(found, y, coef, adjust_df, family)
    plain = np.where(found.separable, fit.standard_errors(robust=False), np.inf)

    units = np.full(p, common_unit(found.design)) if "penalty" in result.options else scales
    columns, y_unit = found.design / units, common_unit(y)
    penalty = float(np.abs((y - found.design @ coef) @ columns).max()) / n
    shift, sigmas = np.zeros(len(plain)), [fit.sigma]
    penalties = penalty / y_unit * np.array([1.5, 1 / 1.5])
    for refit in lasso.fit_path(columns, y / y_unit, penalties, intercept=False):
        if np.count_nonzero(refit.coef) < n - 1:
            other = correct(found, y, refit.coef * y_unit / units, adjust_df, family)
            shift = np.maximum(shift, np.abs(other.estimate - fit.estimate) / plain)
            sigmas.append(other.sigma)

    squares = (fit.weights / column_units(fit.weights)) ** 2
    max_weight = squares.max(axis=0) / np.where(found.separable, squares.sum(axis=0), np.inf)
    ratio = fit.standard_errors(robust=True) / plain
    flagged = {
        "are hard to tell from other columns (leakage above 0.35)": found.leakage > 0.35,
        "move by over one standard error with the penalty": shift > 1,
        "rest largely on a single row, so need normal noise": max_weight > 0.3,
        "have robust errors over 1.6 times the plain ones, so the noise is uneven": ratio > 1.6,
    }
    concerns = [
        f"{np.count_nonzero(flags):,} of {len(flags):,} estimates {text}."
        for text, flags in flagged.items()
        if flags.any()
    ]
    if max(sigmas) > 1.5 * min(sigmas):
        concerns.append("The noise estimate depends much on the penalty, as with dense signals.")
    sizes = (
        1 / scales[found.coordinates]
        if found.contrasts is None
        else lengths((found.contrasts / scales).T)
    )
    return Diagnostics(
        found.coordinates,
        found.leakage,
        n * (lengths(found.vectors) / sizes) ** 2,
        found.n_neighbours,
        max_weight,
        shift,
        ratio,
        np.count_nonzero(coef) * math.log(p) / math.sqrt(n),
        (min(sigmas), max(sigmas)),
        tuple(concerns),
        result.labels,
    )
