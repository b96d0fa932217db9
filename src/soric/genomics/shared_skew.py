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


def allowing_for_skew(tests: Tests, fit: Fit, values: Floats, design: Design) -> Tests:
    """The tests, with standard errors widened where a missed long tail would inflate the effect."""
    rows = values[np.flatnonzero(fit.sd > 0)[:: len(values) // _MOST_GENES + 1]]
    if not len(rows):
        return tests
    centred = np.nan_to_num(rows - np.nanmean(rows, axis=1, keepdims=True))
    centred /= np.abs(centred).max(axis=1, keepdims=True)
    residuals = (centred - centred @ design.basis @ design.basis.T).round(12)
    groups = [residuals[:, own] for own in design.members.T > 0]
    sizes = design.members.sum(axis=0)
    ratios = [skew.l_skewness(each)[0].mean() if each.shape[1] > 2 else 0 for each in groups]
    own = np.maximum(sizes - 2, 0)
    if len(rows) >= FEWEST_GENES and abs(own @ ratios) <= _MILD * own.sum():
        return tests
    leans, support = (each[..., 0] for each in skew.leans(groups, alike=True))
    inflating = tests.effect[..., None] * (design.contrasts @ design.basis.T @ design.members)
    with np.errstate(divide="ignore", invalid="ignore"):
        parts = fit.unscaled * np.where(fit.df > 0, fit.squares / fit.df, 0)[:, None]
        shares = np.nan_to_num(parts / parts.sum(axis=2, keepdims=True)).clip(0, 1)
    weights = skew.weight(shares[fit.sd > 0].mean(axis=0), support[:, None], sizes)
    # Skews cancel between groups of one size and spread, as far as the genes can vouch for that.
    reaching = weights * leans[:, None]
    net = reaching - (1 - 1 / len(rows)) * reaching[::-1]
    lean = np.maximum(np.where(inflating < 0, net[0], net[1]).sum(axis=2), 0)
    needed = min(_LEAST_NEEDED + sizes.min() / _WHOLE, 1)
    lean *= needed + (1 - needed) / len(rows) ** 2
    t = np.abs(tests.effect / tests.se)
    allowed = skew.unstretched(t, tests.df, lean)
    log_p = np.minimum(tails.log_t_sf(allowed, tests.df) + math.log(2), 0)
    return tests._replace(se=tests.se * np.fmax(t / np.maximum(allowed, 1e-300), 1), log_p=log_p)
