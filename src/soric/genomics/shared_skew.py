"""An allowance for a skew that the genes share, as on a panel that was not logged."""

import math

import numpy as np

from soric.core import skew, tails
from soric.core.arrays import Floats
from soric.genomics.design import Design
from soric.genomics.linear_models import Fit
from soric.genomics.t_tests import FEWEST_GENES, Tests

_MOST_GENES = 500
# Several genes do not all miss their tails, so small groups need only a share of one gene's lean.
# It rises by 1 / _WHOLE for each sample. From simulation.
_LEAST_NEEDED, _WHOLE = 0.25, 60
_MILD = 0.1  # Many genes measure their mean L-skewness well, and the test holds with so little.
_TRUST, _DOUBT = 2.4, 0.053  # The log likelihood ratio's weight, and what each value takes from it.
_HIDDEN = 9.1  # Over n^2, the L-skewness that one gene's group may hide.
_DAMPING = 3.6  # Added to sizes, since tiny groups' L-skewness is mostly noise.
_MOST_ODDS, _RARE = 0.48, 4  # Of the L-skewness; or 1 in _RARE of them, for mostly tied values.
_LASTING = 0.205  # A lean falls as 1 / n + _LASTING / sqrt(n).
_HALF_SMALL = 18  # So many values are half few and half many.
_STRETCH, _POWER = 3.1, 1.25  # Like a Cornish-Fisher term, of the squared normal score.


def _leans(ratios: Floats, evidence: Floats, sizes: Floats, genes: int) -> tuple[Floats, Floats]:
    """By side and group: how much long tail to allow for, and its support from 0 to 1.

    A group that misses its tail shows little skew, so it is allowed the others' if that is more.
    """
    evidence = evidence - _DOUBT * genes * sizes
    log_odds = _TRUST * np.maximum(evidence, evidence.sum(axis=1, keepdims=True) - evidence)
    support = np.exp(log_odds - np.logaddexp(0, np.logaddexp(*log_odds)))
    own = genes * np.maximum(sizes - 2, 0)
    sums = skew.SIDES[..., 0] * ratios * own
    others = (sums.sum(axis=1, keepdims=True) - sums) / (own.sum() - own + _HALF_SMALL)
    found = np.maximum(sums / (own + _DAMPING), others) + support * _HIDDEN / genes / sizes**2
    found = np.clip(found, 0, 0.99)
    odds = found / (1 - found)
    odds = np.clip(_MOST_ODDS, odds / _RARE, odds)
    return odds * (1 / (sizes + _DAMPING) + _LASTING / np.sqrt(sizes)), support


def allowing_for_skew(tests: Tests, fit: Fit, values: Floats, design: Design) -> Tests:
    """The tests, with standard errors widened where a missed long tail would inflate the effect."""
    rows = values[np.flatnonzero(fit.sd > 0)[:: len(values) // _MOST_GENES + 1]]
    if not len(rows):
        return tests
    centred = np.nan_to_num(rows - np.nanmean(rows, axis=1, keepdims=True))
    centred /= np.abs(centred).max(axis=1, keepdims=True)
    residuals = (centred - centred @ design.basis @ design.basis.T).round(12)
    shapes = [skew.shape(residuals[:, own]) for own in design.members.T > 0]
    ratios, evidence = (np.stack(x, axis=-2).sum(axis=-1) for x in zip(*shapes, strict=True))
    ratios, sizes = ratios / len(rows), design.members.sum(axis=0)
    own = np.maximum(sizes - 2, 0)
    if len(rows) >= FEWEST_GENES and abs(own @ ratios) <= _MILD * own.sum():
        return tests
    leans, support = _leans(ratios, evidence, sizes, len(rows))
    inflating = tests.effect[..., None] * (design.contrasts @ design.basis.T @ design.members)
    with np.errstate(divide="ignore", invalid="ignore"):
        parts = fit.unscaled * np.where(fit.df > 0, fit.squares / fit.df, 0)[:, None]
        shares = np.nan_to_num(parts / parts.sum(axis=2, keepdims=True)).clip(0, 1)
    # A small skewed group may be much wider than it looks, so its share then matters little.
    share, small = shares[fit.sd > 0].mean(axis=0), _HALF_SMALL / (sizes + _HALF_SMALL)
    weights = small * support[:, None] * np.sqrt(share) + (1 - small) * share**2
    # Skews cancel between groups of one size and spread, as far as the genes can vouch for that.
    reaching = weights * leans[:, None]
    net = reaching - (1 - 1 / len(rows)) * reaching[::-1]
    lean = np.maximum(np.where(inflating < 0, net[0], net[1]).sum(axis=2), 0)
    needed = min(_LEAST_NEEDED + sizes.min() / _WHOLE, 1)
    lean *= needed + (1 - needed) / len(rows) ** 2
    t = np.abs(tests.effect / tests.se)
    allowed = skew.unstretched(
        t, lambda x: x * (1 + _STRETCH * lean * (tests.df * np.log1p(x * x / tests.df)) ** _POWER)
    )
    log_p = np.minimum(tails.log_t_sf(allowed, tests.df) + math.log(2), 0)
    return tests._replace(se=tests.se * np.fmax(t / np.maximum(allowed, 1e-300), 1), log_p=log_p)
