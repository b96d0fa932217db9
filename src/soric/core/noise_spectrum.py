"""The spectrum of a regression's noise, by restricted likelihood.

A fit takes up the slow waves that its columns share with the noise, so residuals understate them.
The restricted likelihood allows for that exactly (Patterson and Thompson 1971). The noise is taken
as independent noise plus a first-order autoregression, whose cosine coefficients are nearly
independent. Averaging over the two parameters gives few rows the margin that t gives a mean.
"""

from typing import NamedTuple, Self

import numpy as np

from soric.core.arrays import Floats, Ints

_BANDS, _MEMORIES = 24, 14
_SHARES = np.array([0.1, 0.25, 0.45, 0.65, 0.85, 1.0])  # Of the variance, in the autoregression.
# Runs that start at the same rows in a column and the noise add half as much again as stationary
# noise with their correlations would. They look like an autoregression with a smaller share.
_FOR_RUNS = np.where(_SHARES < 0.8, 1.5, 1.0)


def _cosines(columns: Floats) -> Floats:
    from scipy.fft import dct

    return np.asarray(dct(columns, axis=0, norm="ortho"))


def spectrum(decay: Floats, share: Floats, waves: Floats) -> Floats:
    """The variances of the cosines with 1 - cos(frequency) = `waves`, for noise of variance 1.

    A `share` of that is in an autoregression of correlation 1 - `decay`.
    """
    return 1 - share + share * decay * (2 - decay) / (decay**2 + 2 * (1 - decay) * waves)


def deviance(log_variances: Floats, pivots: Floats, squares: Floats, df: int) -> Floats:
    """-2 times each law's restricted log likelihood, with its scale profiled out.

    A law has the sum of its cosines' `log_variances`, the Cholesky `pivots` of the columns'
    weighted Gram matrix, and the weighted `squares` that they leave.
    """
    return np.asarray(log_variances + 2 * np.log(pivots).sum(axis=-1) + df * np.log(squares))


class Spectrum(NamedTuple):
    """The noise's variance in each band of frequencies.

    Attributes:
        starts: Each band's first cosine.
        levels: The variances, over the usual estimate for independent noise.
        evidence: The likelihood ratio statistic against independent noise.
    """

    starts: Ints
    levels: Floats
    evidence: float

    @classmethod
    def of(cls, residuals: Floats, fitted: Floats) -> Self:
        """The posterior mean, given the residuals of a fit of a constant and these columns."""
        n, columns = len(residuals), np.column_stack([np.ones(len(residuals)), fitted])
        sizes, axes = np.linalg.eigh(columns.T @ columns)
        kept = sizes > 1e-10 * sizes[-1]
        basis = columns @ (axes[:, kept] / np.sqrt(sizes[kept]))
        edges = np.unique(np.geomspace(1, n, _BANDS).round().astype(np.intp))
        starts = np.append(0, edges[:-1])
        left = residuals - basis @ (residuals @ basis)
        if (df := n - basis.shape[1]) < 3 or left @ left <= 1e-12 * (residuals @ residuals):
            return cls(starts, np.ones(len(starts)), 0.0)
        bands = np.split(_cosines(np.column_stack([basis, left])), starts[1:])
        grams = np.stack([band.T @ band for band in bands], axis=-1)

        grid = np.meshgrid(np.geomspace(0.8, 0.1 / n, _MEMORIES), _SHARES)  # Down to a random walk.
        decays, shares = (each.ravel() for each in grid)
        waves = 1 - np.cos(np.pi * (starts + edges - 1) / (2 * n))
        models = spectrum(decays[:, None], shares[:, None], waves)
        pivots = np.array(
            [np.linalg.cholesky(grams @ (1 / each)).diagonal().copy() for each in models]
        )
        scales = pivots[:, -1] ** 2 / (left @ left)
        logs = -deviance(np.log(models) @ (edges - starts), pivots[:, :-1], scales, df) / 2
        chances = np.sqrt(decays) * np.exp(logs - logs.max())  # Jeffreys's prior, on this grid.
        models = 1 + (models - 1) * np.repeat(_FOR_RUNS, _MEMORIES)[:, None]
        models[:, 0] = models[:, 1]  # The intercept takes the level, however far that wanders.
        return cls(starts, chances * scales @ models / chances.sum(), 2 * float(logs.max()))

    def inflation(self, weights: Floats) -> Floats:
        """The factor on the usual variance of each `weights @ y`, for columns of mean square 1."""
        power = np.add.reduceat(_cosines(weights) ** 2, self.starts)
        return np.asarray(self.levels @ power / len(weights))
