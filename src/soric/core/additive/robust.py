"""An F test that allows for unequal variances, and for noise that is not normal."""

from functools import cache, cached_property

import numpy as np
from scipy.special import fdtrc

from soric.core.additive.pilot import Pilot
from soric.core.arrays import Floats
from soric.core.design import standardise
from soric.core.randomness import stream
from soric.core.serial_noise import serial_df

_MARGIN = 1.0  # Standard errors.
_DRAWS = 4_000
_MOST_RESAMPLED = 200
_SLIGHT = 0.004  # Rows with less leverage on a test average out.
_NEAR_CENTRE = 0.1
_UNEVEN_KURTOSIS = 6.0  # The excess that weights fitted to the same residuals may hide.


def f_tail(squares: float, df: int, residual_df: float) -> float:
    """The p-value of a sum of `df` squared t statistics."""
    return float(fdtrc(df, residual_df, squares / df))


def _tail_df(directions: Floats, kurtosis: float) -> float:
    """The degrees of freedom at which t has the test's tails, for errors of this excess `kurtosis`.

    They are few for a rare level, whose rows' errors do not average out.
    """
    leverage, width = np.einsum("ij,ij->i", directions, directions), directions.shape[1]
    return float(2 * width * (width + 2) / (kurtosis * (leverage @ leverage)))


class Noise:
    """What the residuals of one weighted fit say about its errors.

    Args:
        residuals: Weighted, and divided by the errors' estimated standard deviation.
        leverage: Of each row in that fit.
        df: The residuals' degrees of freedom.
        pilot: The source of the weights.
    """

    def __init__(self, residuals: Floats, leverage: Floats, df: float, pilot: Pilot) -> None:
        free = leverage < 0.99  # A row with a level of its own shows nothing of its error.
        unbiased = residuals / np.sqrt(np.where(free, 1 - leverage, 1))
        self.variances = np.where(free, unbiased**2, 1)
        self.pool, self.df, self.pilot = np.sort(standardise(unbiased[free])), df, pilot
        skew, kurtosis = np.mean(self.pool**3), np.mean(self.pool**4) - 3
        self.normal = len(self.pool) * (skew**2 / 6 + max(kurtosis, 0) ** 2 / 24) < 9

    def pvalue(self, directions: Floats, scores: Floats, kurtosis: float = 0.0) -> float:
        """The test that the `scores`, along orthonormal `directions`, have mean 0.

        The sandwich (HC2) variance replaces the plain one along axes where it is larger:
        clearly so, unless the noise is already known to be uneven. The tail allows for an excess
        `kurtosis` that the residuals do not show.
        """
        ratios, axes = np.linalg.eigh((directions.T * self.variances) @ directions)
        fourth = np.square(np.square(directions @ axes)).sum(axis=0)
        ratios[ratios < 1 + (not self.pilot.uneven) * _MARGIN * np.sqrt(2 * fourth)] = 1
        if (chances := self.pilot.chances) is not None:
            # Rows whose weights were raised have less noise than the rest, and lower the average.
            spreads = chances * (1 - chances) / self.pilot.weights
            ratios = np.maximum(ratios, spreads @ np.square(directions @ axes) / spreads.mean())
        kurtosis = _UNEVEN_KURTOSIS if self.pilot.uneven else kurtosis
        df = self.df
        if self.pilot.serial:
            ratios *= (inflation := self.pilot.serial.inflation(directions @ axes))
            df = min(df, len(scores) * serial_df(df, inflation))  # Each axis has its own factor.
        if kurtosis:
            df = min(df, _tail_df(directions, kurtosis))
        squares = float(np.sum((scores @ axes) ** 2 / ratios))
        p = f_tail(squares, len(scores), df)
        if p > _NEAR_CENTRE or (self.normal and self.pilot.chances is None):
            return p
        return max(p, self._resampled(directions, squares))

    def _resampled(self, directions: Floats, squares: float) -> float:
        """The tail when the few rows that weigh most have errors of the residuals' own shape."""
        leverage = np.einsum("ij,ij->i", directions, directions)
        rows = np.flatnonzero(leverage > _SLIGHT)
        rows = rows[np.argsort(-leverage[rows], kind="stable")[:_MOST_RESAMPLED]]
        if not len(rows):
            return 0.0
        heavy, uniform = directions[rows], _uniform()[: len(rows)]
        if (chances := self.pilot.chances) is None:
            errors = self._errors[: len(rows)]
        else:
            errors = (uniform < chances[rows, None]) - chances[rows, None]
            errors /= np.sqrt(self.pilot.weights[rows, None])
        shares, axes = np.linalg.eigh(heavy.T @ heavy)
        rest = stream(1).standard_normal((len(shares), _DRAWS))
        sums = (heavy @ axes).T @ errors + np.sqrt(np.maximum(1 - shares, 0))[:, None] * rest
        count = np.count_nonzero(np.einsum("ij,ij->j", sums, sums) >= squares)
        return int(count) / _DRAWS

    @cached_property
    def _errors(self) -> Floats:
        return self.pool[(_uniform() * len(self.pool)).astype(np.intp)]


@cache
def _uniform() -> Floats:
    return stream(0).random((_MOST_RESAMPLED, _DRAWS))
