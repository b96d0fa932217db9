"""Regressions in which neighbouring rows share noise, as they do in a series or by site."""

import math
from typing import NamedTuple, Self

import numpy as np

from soric.core.arrays import Array, Floats
from soric.core.design import standardise
from soric.core.statements import Declined, Note

_CLEAR = 3.0  # Standard errors of the first autocorrelation of independent noise.
_LONGEST_FILTER = 10
_MOST_ABSORBED = 0.2


def _weighed(series: Floats, by_frequency: Floats) -> Floats:
    """For each column, the sum over lags of its autocorrelation times a weight for the lag."""
    power = np.abs(np.fft.rfft(standardise(series, centre=False), 2 * len(series), 0)) ** 2
    power[[0, -1]] /= 2
    return np.asarray(by_frequency @ power / len(series) ** 2)


class SerialNoise(NamedTuple):
    """The dependence of a fit's residuals along the rows.

    Attributes:
        scores: The standardised residuals.
        correlations: Theirs, at each lag of a circular series twice as long.
        window: The flat-top weight of each such lag (Politis and Romano 1995).
    """

    scores: Floats
    correlations: Floats
    window: Floats

    @classmethod
    def of(cls, residuals: Floats) -> Self:
        """The dependence of these residuals, however slight."""
        n, scores = len(residuals), standardise(residuals)
        correlations = np.fft.irfft(np.abs(np.fft.rfft(scores, 2 * n)) ** 2) / n
        lags = np.minimum(np.arange(2 * n), np.arange(2 * n, 0, -1))
        reach = np.clip(np.argmax(correlations[: n + 1] < 1 / math.sqrt(n)), 1, n // 10 + 1)
        return cls(scores, correlations, (2 - lags / reach).clip(0, 1))

    def inflation(self, weights: Floats) -> Floats:
        """The factor, at least 1, on the variance of each `weights @ y`; rows by estimates.

        It is the larger of that for stationary noise and the sandwich's (Newey and West 1987),
        which is noisier but also right for runs of rows.
        """
        spectra = np.fft.rfft([self.correlations * self.window, self.window]).real
        stationary = _weighed(weights, spectra[0])
        sandwich = _weighed(weights * self.scores[:, None], spectra[1])
        return np.asarray(np.maximum(stationary, sandwich).clip(1))

    def widening(self, weights: Floats, n_fitted: int) -> Floats:
        """The factors on standard errors, given that a fit of so many terms hides slow waves.

        Raises:
            Declined: If it hides too much of them.
        """
        inflation, n = self.inflation(weights), len(self.scores)
        absorbed = (n_fitted * (inflation.mean() - 1) + self.correlations @ self.window - 1) / n
        if absorbed > _MOST_ABSORBED:
            raise Declined(
                "serial_noise",
                f"{self._finding} They are too alike to tell the noise from the columns' effects. "
                "Use the changes from row to row, or one row from each run.",
            )
        # Both the residuals' size and their correlation fall short by about that share.
        return np.asarray(np.sqrt(inflation) / (1 - max(absorbed, 0)) ** 1.5)

    def filter(self) -> Floats:
        """The weights of a row and those before it that leave independent noise, by BIC."""
        from scipy.linalg import solve_toeplitz

        n, known = len(self.scores), self.correlations
        orders = range(1, min(_LONGEST_FILTER, n // 20 + 1) + 1)
        fits = [np.append(1, -solve_toeplitz(known[:k], known[1 : k + 1])) for k in orders]
        return min(fits, key=lambda f: n * math.log(f @ known[: len(f)]) + len(f) * math.log(n))

    @property
    def _finding(self) -> str:
        return f"Neighbouring rows have residuals that correlate at {self.correlations[1]:.2f}."

    def note(self) -> Note:
        """What was found."""
        return Note(
            "serial_noise", f"{self._finding} They are taken as a series, and that is allowed for."
        )


def filtered(values: Array, weights: Floats) -> Array:
    """Standardised columns of the rows less their predictions from those before them.

    The first rows have no such prediction and become 0, so that the rows keep their number.
    """
    found, order = np.zeros_like(values), len(weights) - 1
    for lag, weight in enumerate(weights.tolist()):
        found[order:] += weight * values[order - lag : len(values) - lag]
    standardise(found[order:], overwrite=True)
    return found


def serial_noise(residuals: Floats, X: Array, y: Floats) -> SerialNoise | None:
    """The dependence of neighbouring residuals, if it is clear and some column shares it.

    Rows that were merely sorted by y, or by its classes, are as good as independent ones.
    """
    n, scores, steps = len(y), standardise(residuals), np.sign(np.diff(y))
    if scores[1:] @ scores[:-1] < _CLEAR * math.sqrt(n):
        return None
    if np.count_nonzero(np.diff(steps[steps != 0])) < 2:
        return None
    from scipy.special import ndtri

    unit, limit = standardise(y), -ndtri(0.05 / max(X.shape[1], 1)) * math.sqrt(n)
    for column in map(standardise, X.T):
        left = standardise(column - unit * (unit @ column) / n)
        if min(column[1:] @ column[:-1], left[1:] @ left[:-1]) > limit:
            return SerialNoise.of(residuals)
    return None
