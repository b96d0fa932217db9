"""Whether a step between two segments is sharper than a drift in the noise would make.

The noise is white noise plus a first-order autoregression, as in `core.noise_spectrum`.
"""

import math

import numpy as np

from soric.core.arrays import Floats
from soric.core.noise_spectrum import deviance, spectrum
from soric.core.tails import log_chi2_sf
from soric.core.units import common_unit
from soric.selective.separation import Separation

# For each place that the search could pick. Set by simulation, so that the worst drift, a faint
# random walk, keeps the level from 30 rows on.
_CHARGE = 1.75
# What a split fixed in advance needs. The longer the series, the fainter the walks that mislead.
_FEWEST_PLACES, _ROWS_PER_PLACE = 3, 40


def _drifts(n: int) -> tuple[Floats, Floats]:
    """Decay rates, and the drift's shares of the variance. White noise comes first."""
    more = int(math.log2(max(n / 200, 1)))
    odds = np.geomspace(min(6 / n, 0.1), 100, 9 + more)
    decays, shares = np.meshgrid(np.geomspace(0.7, 1 / n, 7 + more), odds / (1 + odds))
    return np.append(1, decays), np.append(0, shares)


def drift_log_pvalue(gap: Separation, places: int) -> float:
    """The step's tail under the drifts that fit, charged for the `places` that were searched.

    Conditioning on the search would cost far more here: it leaves out the step's sharpness.
    """
    rows = (gap.X - gap.X[0]) / common_unit(gap.X - gap.X[0])
    # The drift may be in the gap's direction alone, or in all the features that it was drawn from.
    views = [rows @ gap.direction[:, None], rows][: rows.shape[1]]
    ratio = max(_log_ratio(each, gap) for each in views)
    charge = _CHARGE * max(places, _FEWEST_PLACES, len(rows) / _ROWS_PER_PLACE)
    return min(ratio + math.log(charge), 0.0)


def _log_ratio(rows: Floats, gap: Separation) -> float:
    """The chance of these residuals and so large a step under drift, over that of the residuals."""
    from scipy.fft import dct

    n, members = len(rows), gap.labels == np.arange(len(gap.speeds))[:, None]
    means = members @ rows / members.sum(axis=1)[:, None]
    residuals, df = rows - means[gap.labels], n - len(members)
    if df < 2 or (total := np.sum(residuals**2)) < 1e-20:
        return -math.inf
    gram = residuals.T @ residuals if rows.shape[1] < n else residuals @ residuals.T
    # The number of independent features that these are worth, less the bias of squared noise.
    width = min(1 / max(np.sum((gram / total) ** 2) * (1 + 1 / df) - 1 / df, 1e-9), rows.shape[1])
    first, second = gap.pair
    members[second] |= members[first]
    basis = dct(np.vstack([np.delete(members, first, 0), members[first]]) * 1.0, norm="ortho")
    terms, waves = dct(residuals, axis=0, norm="ortho"), 1 - np.cos(np.pi * np.arange(n) / n)
    (decays, shares), power = _drifts(n), np.sum(terms**2, axis=1)
    fits, steps = np.empty((2, len(decays)))
    for i, (decay, share) in enumerate(zip(decays, shares, strict=True)):
        variances = spectrum(decay, share, waves)
        # Generalised least squares, with the step as the last coefficient.
        weighted = basis / variances
        factor = np.linalg.cholesky(weighted @ basis.T)
        fitted = np.linalg.solve(factor, weighted @ terms)
        left = power @ (1 / variances) - np.sum(fitted**2)
        step = fitted[-1] + factor[-1, -1] * (means[first] - means[second])
        fits[i] = -width / 2 * deviance(np.log(variances).sum(), factor.diagonal(), left, df)
        steps[i] = step @ step / left
    tails = log_chi2_sf(width * (df - 0.5) * np.log1p(steps), width)
    # With no step, strong slow drifts are the likely culprits. With one, the noise may be white.
    suspects = shares[1:] / np.sqrt(decays[1:])
    without = np.logaddexp.reduce((fits + tails)[1:] + np.log(suspects / suspects.sum()))
    given = np.logaddexp(fits[0], np.logaddexp.reduce(fits[1:]) - math.log(len(suspects)))
    return float(without - given) + math.log(2)
