"""Weighted least squares for all genes at once. Matrices here have genes in rows."""

from typing import NamedTuple

import numpy as np

from soric.core.arrays import Floats
from soric.core.compiled import spans
from soric.genomics.design import Design

_BLOCK = 2**16  # Numbers in one working array, so that it stays in the cache.
_ROUNDING = 1e-24  # Residual squares below this share of all squares are rounding error.


class Fit(NamedTuple):
    """One linear model for each gene, with its sums kept apart by group.

    Attributes:
        effects: Genes by contrasts; NaN where missing values leave one undetermined.
        unscaled: Genes by contrasts by groups: each group's part in an effect's variance, for a
            residual variance of 1.
        squares: Genes by groups: the weighted residual sums of squares.
        df: Genes by groups: their degrees of freedom.
        mean: Each gene's plain mean.
        sd: Its plain standard deviation.
    """

    effects: Floats
    unscaled: Floats
    squares: Floats
    df: Floats
    mean: Floats
    sd: Floats


def fit(values: Floats, design: Design, weights: Floats | None = None) -> Fit:
    """Fit every gene. A missing value has weight 0."""
    n, width = design.basis.shape
    size = max(_BLOCK // max(n, design.members.shape[1] * width**2 // 8), 16)
    products = (design.basis[:, :, None] * design.basis[:, None, :]).reshape(n, -1)
    blocks = [
        _fit_block(values[rows], None if weights is None else weights[rows], design, products)
        for rows in spans(len(values), size) or [slice(0)]
    ]
    return Fit(*map(np.concatenate, zip(*blocks, strict=True)))


def _fit_block(values: Floats, weights: Floats | None, design: Design, products: Floats) -> Fit:
    basis, members, contrasts = design.basis, design.members, design.contrasts
    n, width = basis.shape
    origin, centred = values[:, 0], values - values[:, :1]  # A constant becomes exactly 0.
    sums, count = centred @ np.ones(n), np.full(len(values), n)
    if np.isnan(sums).any():
        origin, gaps = np.fmax.reduce(values, axis=1), np.isnan(values)
        centred = np.where(gaps, 0, values - origin[:, None])
        sums, count = centred.sum(axis=1), n - gaps.sum(axis=1)
        weights = np.where(gaps, 0.0, 1.0 if weights is None else weights)
    total = np.vecdot(centred, centred)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean, sd = origin + sums / count, np.sqrt((total - sums**2 / count) / (count - 1))
    plain = weights is None
    if weights is None:  # One row of weights, and so one inverse, serves all genes.
        weights = np.ones((1, n))
    grams = np.array([weights[:, own] @ products[own] for own in members.T > 0])
    grams = grams.reshape(len(grams), len(weights), width, width)
    gram, seen = grams.sum(axis=0), weights > 0
    whole, inverse = seen.all(axis=1), np.empty(gram.shape)
    inverse[whole] = np.linalg.inv(gram[whole])
    if not whole.all():
        inverse[~whole] = np.linalg.pinv(gram[~whole], rtol=1e-11, hermitian=True)

    weighted = centred if plain else weights * centred
    coefficients = weighted @ basis
    if not plain:  # The basis is orthonormal.
        coefficients = np.einsum("...ij,...j->...i", inverse, coefficients)
    centred -= coefficients @ np.ascontiguousarray(basis.T)
    centred *= centred
    if not plain:
        centred *= weights
        total = total * (weights @ np.ones(n))
    squares = centred @ members
    squares[squares <= _ROUNDING * total[:, None]] = 0
    df = np.round(seen @ members - np.einsum("gij,kgij->gk", inverse, grams), 7)

    solved = inverse @ contrasts.T
    unscaled = np.einsum("gic,kgic->gck", solved, grams @ solved)
    determined = np.abs(gram @ solved - contrasts.T) < 1e-6 * np.abs(contrasts).max()
    effects = np.where(determined.all(axis=1), coefficients @ contrasts.T, np.nan)
    unscaled = np.broadcast_to(unscaled, (len(values), *unscaled.shape[1:]))
    return Fit(effects, unscaled, squares, np.broadcast_to(df, squares.shape), mean, sd)
