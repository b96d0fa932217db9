"""The error of a difference between segments' means, where the noise drifts.

The noise is white noise plus a first-order autoregression. Its cosine transform has nearly
independent terms, so the restricted likelihood of many such laws is cheap. That likelihood allows
for the slow waves that the fitted means take up.
"""

import math

import numpy as np

from soric.core.arrays import Floats, Ints

_SHOWN = 0.25  # The gain in log-likelihood over white noise from which a drift counts.
_AS_GOOD = 1.0  # Laws within this of the best count too.


def _drifts(n: int) -> list[tuple[float, float]]:
    """Correlations of the drift, and its shares of the variance. Longer series resolve more."""
    count, finer = 6 + int(math.log2(max(n / 200, 1))), min(200 / n, 1)
    slowness, shares = np.geomspace(0.7, 0.05 * finer, count), np.geomspace(0.1 * finer, 1, count)
    return [(0, 0), *((1 - each, share) for each in slowness for share in shares)]


def drifting_se(residual: Floats, labels: Ints, pair: tuple[int, int]) -> float:
    """The largest standard error under the laws that fit well; 0 if white noise fits as well."""
    from scipy.fft import dct

    n, sizes = len(labels), np.bincount(labels)
    df = n - len(sizes)
    if df < 2 or residual @ residual < 1e-20:
        return 0.0
    terms = dct(np.vstack([labels == np.arange(len(sizes))[:, None], residual]), norm="ortho")
    contrast = (terms[pair[0]] / sizes[pair[0]] - terms[pair[1]] / sizes[pair[1]]) ** 2
    cosines, fits, variances = np.cos(np.pi * np.arange(n) / n), [], []
    for rho, share in _drifts(n):
        spectrum = 1 - share + share * (1 - rho**2) / (1 + rho**2 - 2 * rho * cosines)
        # The last pivot is the length of the generalised least-squares residual.
        pivots = np.linalg.cholesky(terms / spectrum @ terms.T).diagonal()
        logs = np.log(pivots)
        fits.append(-np.log(spectrum).sum() / 2 - logs[:-1].sum() - df * logs[-1])
        variances.append(spectrum @ contrast * pivots[-1] ** 2 / df)
    if max(fits) < fits[0] + _SHOWN:
        return 0.0
    return math.sqrt(np.max(variances, where=np.array(fits) >= max(fits) - _AS_GOOD, initial=0))
