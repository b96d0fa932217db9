"""The debiased estimates, and the weights that each puts on the noise."""

import math
from typing import NamedTuple

import numpy as np

from soric.core.arrays import Floats
from soric.core.lasso import Family
from soric.core.statements import InputError
from soric.core.uneven_noise import widening
from soric.core.units import lengths
from soric.debiased.confounders import WIDE, cleared
from soric.debiased.projection import Directions


class Correction(NamedTuple):
    """Debiased estimates. To first order, each one's error is its weights @ noise.

    Attributes:
        estimate: One per coordinate.
        weights: Rows by coordinates.
        noise: A stand-in for each row's noise, for robust errors and the bootstrap.
        sigma: The estimated noise level.
        df: Its degrees of freedom.
        wider: The factors on the standard errors that uneven or long-tailed noise calls for.
        residual: What the fit left of the response.
        basis: Of the columns that it used.
    """

    estimate: Floats
    weights: Floats
    noise: Floats
    sigma: float
    df: int
    wider: Floats
    residual: Floats
    basis: Floats

    def standard_errors(self, robust: bool, sigma: float | None = None) -> Floats:
        """Errors for a common noise level, or if `robust` for one that differs by row."""
        if robust:
            return lengths(self.noise[:, None] * self.weights)
        errors: Floats = (sigma or self.sigma) * lengths(self.weights)
        return errors


def correct(
    found: Directions, y: Floats, coef: Floats, adjust_df: bool, family: Family = "gaussian"
) -> Correction:
    """Debias the lasso's `coef` for a centred response."""
    X, Z, n = found.design, found.vectors, len(y)
    exact = found.method == "least squares"
    active = np.arange(len(coef)) if exact else np.flatnonzero(coef)
    norms = lengths(X[:, active])
    basis, singular, axes = np.linalg.svd(X[:, active] / norms, full_matrices=False)
    kept = singular > 1e-9
    basis, singular, axes = basis[:, kept], singular[kept], axes[kept]
    df = n - len(singular) - (found.intercept and (adjust_df or exact))
    if df < 1:
        raise InputError(
            "penalty",
            f"The lasso keeps {len(active):,} columns for {n:,} rows, which leaves nothing to "
            "estimate the noise from. Raise the penalty.",
        )
    residual = y - basis @ (y @ basis) if exact else y - X @ coef
    sigma = float(lengths(residual)) / math.sqrt(df)
    leverage = np.einsum("ij,ij->i", basis, basis) + found.intercept / n
    noise = residual / np.maximum(1 - leverage, 1 / n)
    left = residual, basis
    if exact:
        return Correction(y @ Z, Z, noise, sigma, df, widening(Z, residual, leverage), *left)
    if not adjust_df:
        wider = widening(Z, residual, leverage)
        return Correction(found.of(coef) + residual @ Z, Z, residual, sigma, df, wider, *left)

    inflation = n / df  # Bellec and Zhang 2022.
    if sigma and found.default_tuning and (family != "gaussian" or len(coef) > WIDE * n):
        Z = cleared(found, coef, inflation * residual, sigma / math.sqrt(df))
    estimate = found.of(coef) + inflation * (residual @ Z)
    # While the active set stays put the estimate is affine in y, with these weights. They exceed
    # the usual ones for a selected column with selected neighbours, where those undercover.
    local = inflation * (Z - basis @ (basis.T @ Z))
    inverse = np.zeros((len(coef), len(singular)))
    inverse[active] = (axes / singular[:, None] / norms).T
    local += basis @ found.of(inverse).T
    usual = math.sqrt(inflation) * Z
    weights = np.where(lengths(local) > lengths(usual), local, usual)
    wider = widening(weights, residual, leverage)
    return Correction(estimate, weights, noise, sigma, df, wider, *left)
