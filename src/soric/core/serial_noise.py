"""Regressions in which neighbouring rows share noise, as they do in a series or by site."""

import math
from typing import NamedTuple, Self

import numpy as np

from soric.core.arrays import Array, Floats
from soric.core.design import standardise
from soric.core.neighbours import WINDOWS, resemble
from soric.core.noise_spectrum import Spectrum
from soric.core.statements import Assumption, Note

# Likelihood ratio statistics that independent noise passes about one time in 7, and one in 300.
_SUSPECT, _CLEAR = 2.0, 9.0
_PREDICTIVE = 3.0  # Standard errors of the first autocorrelation of independent noise.
_LONGEST_FILTER = 10
_FALSE_ALARM = 0.005
# Few rows seldom show a series clearly in both the columns and the noise. Either will then do, with
# a hint of the other: a chance of a false alarm in the columns, and the evidence that it needs.
_FEW_ROWS, _SIGNS_IF_FEW = 100, ((_FALSE_ALARM, 0.0), (0.15, 1.5))
_STRETCH, _MOST_ENTRIES = 64, 2**18
# In a series, a degree of freedom takes this many effective rows. Set by simulation.
_ROWS_PER_DF = 4
_FEWEST_DF, _LEAST_SHARE = 20, 1 / 8  # The smaller of these is always left.

NEIGHBOURS = Assumption(
    "neighbours",
    "Rows share noise only with their neighbours, as in order of time or source. Shuffled rows "
    "cannot show what they share.",
)
SERIES = Note(
    "serial_noise",
    "Neighbouring rows are alike in the columns, and the residuals suggest that they share noise. "
    "They are taken as a series, and that is allowed for.",
)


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
        spectrum: That of the noise behind them.
    """

    scores: Floats
    correlations: Floats
    window: Floats
    spectrum: Spectrum

    @classmethod
    def of(cls, residuals: Floats, fitted: Array) -> Self:
        """The dependence of what a fit of the `fitted` columns left, however slight."""
        n, scores = len(residuals), standardise(residuals)
        correlations = np.fft.irfft(np.abs(np.fft.rfft(scores, 2 * n)) ** 2) / n
        lags = np.minimum(np.arange(2 * n), np.arange(2 * n, 0, -1))
        reach = np.clip(np.argmax(correlations[: n + 1] < 1 / math.sqrt(n)), 1, n // 10 + 1)
        spectrum = Spectrum.of(scores, standardise(fitted.astype(np.float64)))
        return cls(scores, correlations, (2 - lags / reach).clip(0, 1), spectrum)

    def inflation(self, weights: Floats) -> Floats:
        """The factor, at least 1, on the variance of each `weights @ y`; rows by estimates.

        It is the largest of three. The spectrum's allows for what the fit hid. That from the
        residuals' correlations follows any shape, such as a season. The sandwich's (Newey and West
        1987) needs no stationarity. It rests on few stretches of rows, so it has a margin like t's.
        """
        spectra = np.fft.rfft([self.correlations * self.window, self.window]).real
        stationary = _weighed(weights, spectra[0])
        sandwich = _weighed(weights * self.scores[:, None], spectra[1])
        sandwich *= 1 + 2.5 * (self.window @ self.window) / len(weights)
        modelled = self.spectrum.inflation(standardise(weights, centre=False))
        return np.asarray(np.max([modelled, stationary, sandwich], axis=0).clip(1))

    def filter(self) -> Floats:
        """The weights of a row and those before it that leave independent noise, by BIC."""
        from scipy.linalg import solve_toeplitz

        n, known = len(self.scores), self.correlations
        orders = range(1, min(_LONGEST_FILTER, n // 20 + 1) + 1)
        fits = [np.append(1, -solve_toeplitz(known[:k], known[1 : k + 1])) for k in orders]
        return min(fits, key=lambda f: n * math.log(f @ known[: len(f)]) + len(f) * math.log(n))

    @property
    def clear(self) -> bool:
        """Whether the dependence is beyond doubt."""
        return self.spectrum.evidence > _CLEAR

    @property
    def filterable(self) -> bool:
        """Whether a row clearly predicts the next. A faint drift leaves a filter nothing to do."""
        return bool(self.correlations[1] > _PREDICTIVE / math.sqrt(len(self.scores)))


def serial_df(df: float, inflation: Floats) -> float:
    """What is left of `df` where variances take the factors `inflation`, which are noisy too."""
    effective = df / float(np.mean(inflation) if inflation.size else 1)
    return max(effective / _ROWS_PER_DF, min(_FEWEST_DF, _LEAST_SHARE * df), 1)


def filtered(values: Array, weights: Floats) -> Array:
    """Standardised columns of the rows less their predictions from those before them.

    The first rows have no such prediction and become 0, so that the rows keep their number.
    """
    found, order = np.zeros_like(values), len(weights) - 1
    for lag, weight in enumerate(weights.tolist()):
        found[order:] += weight * values[order - lag : len(values) - lag]
    standardise(found[order:], overwrite=True)
    return found


def alike_rows(X: Array, y: Floats, chance: float = _FALSE_ALARM) -> bool:
    """Whether neighbouring rows have similar columns. If not, shared noise changes no error.

    Rows that were merely sorted by y, or by its classes, are as good as independent ones.
    """
    n, steps = len(y), np.sign(np.diff(y))
    if n < 2 * WINDOWS[-1] or not X.size or np.count_nonzero(np.diff(steps[steps != 0])) < 2:
        return False
    if (count := max(_MOST_ENTRIES // X.shape[1] // _STRETCH, 8)) * _STRETCH < n:
        starts = np.linspace(0, n - _STRETCH, count, dtype=np.intp)
        rows = np.add.outer(starts, np.arange(_STRETCH)).ravel()
        X, y = X[rows], y[rows]
    columns, unit = standardise(X.astype(np.float64)), standardise(y)
    return resemble(columns, chance) and resemble(
        standardise(columns - np.outer(unit, unit @ columns / len(y))), chance
    )


def needed_evidence(X: Array, y: Floats) -> float:
    """The evidence from the noise at which these rows count as a series; infinite if none would."""
    signs = _SIGNS_IF_FEW if len(y) < _FEW_ROWS else ((_FALSE_ALARM, _SUSPECT),)
    return next((least for chance, least in signs if alike_rows(X, y, chance)), math.inf)


def serial_noise(residuals: Floats, fitted: Array, X: Array, y: Floats) -> SerialNoise | None:
    """The dependence of neighbouring rows' noise, if X's rows are alike and there is a sign of it.

    `residuals` are what a fit of the `fitted` columns left of y.
    """
    if (needed := needed_evidence(X, y)) == math.inf:
        return None
    found = SerialNoise.of(residuals, fitted)
    return found if found.spectrum.evidence > needed else None
