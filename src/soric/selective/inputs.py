"""Checks and small fits that the selective procedures share."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from soric.core import lasso
from soric.core.arrays import Bools, Data, Floats, Ints
from soric.core.checks import check_choice, check_length, check_number, refuse
from soric.core.design import centred, standardise
from soric.core.guarantee import Guarantee
from soric.core.inputs import as_floats
from soric.core.lasso import Family
from soric.core.scaled_lasso import noise_level
from soric.core.serial_noise import NEIGHBOURS, SERIES, SerialNoise, needed_evidence, serial_df
from soric.core.statements import InputError, Note, option
from soric.core.uneven_noise import widening
from soric.core.units import lengths
from soric.selective import entries

_FEWEST_DF = 5  # With fewer, the exact intervals are too long to use.
_SLIGHT_PENALTY = 1e-3  # It keeps the fit of separated classes finite.


def as_covariance(data: Data, size: int) -> Floats:
    """A symmetric, positive definite matrix of `size` rows."""
    matrix = as_floats(data, "covariance", ndim=2)
    if matrix.shape != (size, size):
        raise InputError(
            "covariance", f"covariance has shape {matrix.shape}; it must be {size} by {size}."
        )
    uneven = np.abs(matrix - matrix.T) > 1e-8 * np.abs(matrix).max()
    refuse(uneven, matrix, "covariance", "the matrix must be symmetric.")
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise InputError("covariance", "covariance must be positive definite.") from None
    return matrix


def known_noise(
    sigma: float | None, covariance: Data, size: int
) -> tuple[float | None, Floats | None]:
    """Exactly one of a standard deviation and a covariance matrix."""
    if (sigma is None) == (covariance is None):
        raise InputError(
            "sigma", f"Give the known noise as either {option('sigma')} or {option('covariance')}."
        )
    if covariance is None:
        return check_number(sigma, "sigma", positive=True), None
    return None, as_covariance(covariance, size)


def full_model_noise(X: Floats, y: Floats, intercept: bool) -> tuple[float, int]:
    """Least squares' sigma and its degrees of freedom; NaN if there are none. X is centred."""
    norms = lengths(X)
    unit = X / np.where(norms > 0, norms, 1)
    coef, _, rank, _ = np.linalg.lstsq(unit, y, rcond=1e-10)
    df = len(y) - int(rank) - intercept
    if df < 1:
        return math.nan, 0
    residual = float(lengths(y - unit @ coef))
    if residual <= 1e-12 * lengths(y):
        raise InputError("y", "X fits y exactly, so there is no noise to estimate. Give sigma.")
    return residual / math.sqrt(df), df


class Noise(NamedTuple):
    """A noise level, its degrees of freedom, and the guarantee that goes with it."""

    sigma: float
    df: float
    guarantee: Guarantee
    notes: tuple[Note, ...] = ()

    def padding(self, alpha: float) -> float:
        """The ratio of t to normal quantiles, by which an estimate must grow to pass as known."""
        from scipy.special import ndtri, stdtrit

        return 1.0 if self.df == math.inf else float(stdtrit(self.df, alpha / 2) / ndtri(alpha / 2))


def regression_noise(
    X: Floats, y: Floats, sigma: float | None, intercept: bool, guarantee: Guarantee
) -> Noise:
    """The given sigma, else the full model's, else the scaled lasso's."""
    if sigma is not None:
        known = guarantee.assuming(entries.KNOWN_SIGMA)
        return Noise(check_number(sigma, "sigma", positive=True), math.inf, known)
    if len(y) - X.shape[1] - intercept >= _FEWEST_DF:
        estimate, df = full_model_noise(X, y, intercept)
        linear = guarantee.assuming(entries.FULL_MODEL)
        return Noise(
            estimate, df, linear, (Note("sigma", f"sigma is {estimate:.4g}, from the full model."),)
        )
    estimate, df = noise_level(X, y, intercept)
    sparse = guarantee.assuming(entries.SPARSE_MODEL, kind="asymptotic")
    note = Note("sigma", f"sigma is {estimate:.4g}, from the scaled lasso.")
    return Noise(estimate, df, sparse, (note,))


def inverse_gram(columns: Floats) -> Floats | None:
    """The inverse of columns' columns, or None if they are linearly dependent."""
    norms = lengths(columns)
    if not len(norms):
        return np.empty((0, 0))
    if not norms.all() or len(norms) > len(columns):
        return None
    _, singular, axes = np.linalg.svd(columns / norms, full_matrices=False)
    if singular[-1] <= 1e-7:
        return None
    root = axes / singular[:, None] / norms
    inverse: Floats = root.T @ root
    return inverse


def check_robust(robust: bool | None, *noise: Any) -> bool:
    """Whether to allow for noise that is not normal and even: by default, unless it is given."""
    check_choice(robust, "robust", (None, False, True))
    return all(each is None for each in noise) if robust is None else bool(robust)


def model_widening(columns: Floats, y: Floats, intercept: bool) -> Floats:
    """`widening` for each coefficient of least squares on independent, centred columns."""
    basis, triangle = np.linalg.qr(columns / lengths(columns))
    leverage = np.einsum("ij,ij->i", basis, basis) + intercept / len(y)
    return widening(basis @ np.linalg.inv(triangle).T, y - basis @ (y @ basis), leverage)


class Serial(NamedTuple):
    """Factors on standard errors for shared noise, their degrees of freedom, and a note."""

    factors: Floats | float = 1.0
    df: float = math.inf
    notes: tuple[Note, ...] = ()


def serial_widening(
    X: Floats, y: Floats, chosen: Ints, intercept: bool, robust: bool, family: Family = "gaussian"
) -> Serial:
    """What the fit of the `chosen` columns must allow for, if the rows form a series."""
    if not robust or not 0 < len(chosen) < len(y) - _FEWEST_DF:
        return Serial()
    if (needed := needed_evidence(X, y)) == math.inf:
        return Serial()
    # Where sigma is the full model's, the factor must allow for all that this model hides.
    used = np.arange(X.shape[1]) if family == "gaussian" and 2 * X.shape[1] <= len(y) else chosen
    unit, response = standardise(X, centre=intercept), centred(y, intercept)
    fitted, unit = unit[:, used], unit[:, chosen]
    if family != "gaussian":
        fit = lasso.fit(unit, y, _SLIGHT_PENALTY, family=family, intercept=intercept)
        unit, response = lasso.linearised(unit, y, fit.linear(unit), family, intercept)
        fitted = unit
    weights = np.asarray(np.linalg.pinv(unit, rcond=1e-10).T, np.float64)
    factors = []
    # The smaller fit hides less of the dependence, so it may show what the full one does not.
    for columns in [fitted] + [unit] * (unit.shape != fitted.shape):
        residuals = response - columns @ np.linalg.lstsq(columns, response, rcond=1e-10)[0]
        if (serial := SerialNoise.of(residuals, columns)).spectrum.evidence > needed:
            factors.append(serial.inflation(weights))
    if not factors:
        return Serial()
    inflation = np.max(factors, axis=0)
    return Serial(np.sqrt(inflation), serial_df(len(y) - len(used) - 1, inflation), (SERIES,))


def on_series(guarantee: Guarantee, notes: Sequence[Note]) -> Guarantee:
    """The guarantee of a regression with these notes, which say if its rows form a series."""
    if SERIES not in notes:
        return guarantee
    guarantee = guarantee.replacing(entries.MANY_ROWS, entries.MANY_IN_SERIES)
    return guarantee.replacing(entries.NORMAL_NOISE).assuming(NEIGHBOURS, kind="asymptotic")


def identified(columns: Floats) -> tuple[Ints, Bools]:
    """Some columns that span the rest, and whether each one's coefficient is defined."""
    from scipy.linalg import qr

    if not columns.size:
        return np.empty(0, np.intp), np.zeros(columns.shape[1], dtype=bool)
    unit = columns / np.maximum(lengths(columns), 1e-300)
    _, triangle, order = qr(unit, mode="economic", pivoting=True)
    rank = np.count_nonzero(np.abs(np.diag(triangle)) > 1e-6)
    relations = np.linalg.solve(triangle[:rank, :rank], triangle[:rank, rank:])
    defined = np.zeros(len(order), dtype=bool)
    defined[order[:rank]] = (np.abs(relations) < 1e-6).all(axis=1)
    return np.sort(order[:rank]), defined


def positive_each(data: Data, name: str, values: Floats, *, infinite: bool = False) -> Floats:
    """One positive number per estimate, from one for all or one each."""
    single = np.ndim(data) == 0
    numbers = as_floats(
        data, name, ndim=int(not single), allow_missing=not single, allow_infinite=infinite
    )
    refuse(numbers <= 0, numbers, name, "it must be positive.")
    if not single:
        check_length(numbers, name, len(values), "estimates")
    return np.broadcast_to(numbers, values.shape)
