"""From estimates to evidence and limits: normal mixtures with no plan, alpha spending with one."""

import math
from functools import cache

import numpy as np

from soric.core.arrays import Bools, Floats, Ints
from soric.core.evalues import log_normal_mixture
from soric.core.monitoring import OUTLIERS_REACH, SHARE_BEYOND, is_plain
from soric.experiments.estimates import Estimates

# The numbers of users at which the four mixtures are sharpest, and their weights.
_USERS = np.array([2.5e3, 4e4, 1e6, 3e7])
_WEIGHTS = np.array([0.22, 0.58, 0.14, 0.06])
_PRECISIONS = 8.0 / _USERS
_NEWTON_STEPS = 6

# On the side that skew inflates, t is cut to log(1 + a t) / a - b: Hall's (1992) transformation,
# with constants from simulation, since a sample that strays understates its skew. Slight skew is
# left alone. While the arms have shown very few large values, only a far-out t counts. On the other
# side t gains c t^2, as far as the skew is that of a small arm beside a well-measured one.
_SLIGHT_SKEW, _FEW_VALUES, _MOST_SKEW = 0.05, 0.125, 0.35
# What few large values add to b. A plan spends all of alpha, so it has no slack for them.
_CAUTION = {False: 1.0, True: 4.0}

_TAILS = (1e-9, 1e-3, 0.3)  # One-sided levels between which p is interpolated.
_CLOSEST = 1.01  # Closer looks are taken as this far apart, which is safe and much faster.
_UNSEEN_LOOKS = 50
_MOST_SCHEDULES, _MANY_LOOKS = 200, 100


def _both_skews(seen: Estimates) -> Floats:
    return np.abs(seen.skew_x) + np.abs(seen.skew_y)


def _bend(seen: Estimates, sign: Floats | int, planned: bool) -> tuple[Floats, Floats, Floats]:
    """The constants a, b and c for distances of this sign."""
    skew = -sign * (seen.skew_x - seen.skew_y)
    skew = np.maximum(np.minimum(skew, 2 * (skew - _SLIGHT_SKEW)), 1e-100)
    lopsided = (seen.n_y - seen.n_x) / np.maximum(np.maximum(seen.n_x, seen.n_y), 1)
    smaller = sign * np.where(lopsided > 0, seen.skew_x, -seen.skew_y)
    trust = np.where(smaller > _SLIGHT_SKEW, lopsided**2, 0)
    caution = _CAUTION[planned] * np.maximum(_both_skews(seen) - _FEW_VALUES, 0)
    return 1.3 * skew, 2 * skew + (1 - trust) * caution, trust * smaller / 3


def _ready(seen: Estimates) -> Bools:
    return _both_skews(seen) <= _MOST_SKEW


def _outliers_reach(seen: Estimates) -> Floats:
    size = (np.abs(seen.mean_x) + np.abs(seen.mean_y)) / seen.scale
    return np.where(is_plain(size, seen.varied > 0), OUTLIERS_REACH, np.inf)


def z_scores(seen: Estimates, null: Floats, planned: bool) -> Floats:
    """The distance from the null on the normal scale, allowing for skew and small samples."""
    with np.errstate(invalid="ignore", over="ignore"):
        t = np.where(np.isfinite(seen.scale), (seen.difference - null) / seen.scale, 0)
        bend, shift, gain = _bend(seen, np.sign(t), planned)
        size = np.maximum(np.log1p(bend * (np.abs(t) + gain * t * t)) / bend - shift, 0)
        far = SHARE_BEYOND * (np.abs(t) - _outliers_reach(seen))
        size = np.maximum(np.where(_ready(seen), size, 0), far)
        # Wallace's (1959) normal score of Student's t.
        return np.sign(t) * np.sqrt((seen.df - 0.5) * np.log1p(size**2 / seen.df))  # type: ignore[no-any-return]


def reaches(seen: Estimates, critical: Floats, sides: Ints, planned: bool) -> tuple[Floats, Floats]:
    """How far below and above the estimate `z_scores` reaches the `critical` value."""
    found = []
    with np.errstate(invalid="ignore", over="ignore"):
        t = np.sqrt(seen.df * np.expm1(critical**2 / (seen.df - 0.5)))
        for sign in (1, -1):
            bend, shift, gain = _bend(seen, sign, planned)
            usable = np.isfinite(seen.scale) & (sides[:, None] != -sign)
            gained = np.expm1(bend * (t + shift)) / bend
            size = 2 * gained / (1 + np.sqrt(1 + 4 * gain * gained))
            far = _outliers_reach(seen) + t / SHARE_BEYOND
            size = np.fmin(np.where(_ready(seen), size, np.inf), far)
            found.append(np.where(usable & np.isfinite(size), seen.scale * size, np.inf))
    return found[0], found[1]


def lift_limits(seen: Estimates, below: Floats, above: Floats) -> tuple[Floats, Floats]:
    """Fieller's limits for the treatment's mean over the control's, less 1.

    They take their critical values from the difference's reaches, so the two agree about 0.
    """
    x, y, found = seen.mean_x, np.where(seen.mean_y > 0, seen.mean_y, np.nan), []
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        for sign, reach in ((-1, below), (1, above)):
            k = (reach / seen.se) ** 2
            a = y * y - k * (seen.var_y + seen.shared)
            b, c = x * y - k * seen.shared, x * x - k * (seen.var_x + seen.shared)
            root = np.sqrt(b * b - a * c)
            ratio = np.where(a > 0, (b + sign * root) / a, sign * np.inf)
            if sign < 0:  # A control that may be near 0 leaves the lower limit standing.
                ratio = np.where((c > 0) & (b + root > 0), c / (b + root), ratio)
            # An arm with few events understates its variance, which the difference allows for.
            plain = (x + sign * reach) / y
            found.append(sign * np.maximum(sign * ratio, sign * plain) - 1)
    return found[0], found[1]


def _mixed(z: Floats, spreads: Floats, one_sided: bool) -> tuple[Floats, Floats]:
    """The log e-value, and its slope in z. The mixtures lie on the first axis of `spreads`."""
    logs = log_normal_mixture(z, spreads, "greater" if one_sided else "two-sided")
    shrink = spreads / (1 + spreads)
    slopes = z * shrink
    if one_sided:
        slopes = slopes + np.sqrt(2 / math.pi * shrink / (1 + spreads)) * np.exp(-logs)
    top = logs.max(axis=0)
    parts = _WEIGHTS[:, None, None] * np.exp(logs - top)
    total = parts.sum(axis=0)
    return top + np.log(total), (parts * slopes).sum(axis=0) / total


def mixture(z: Floats, information: Floats, sides: Ints, alpha: float) -> tuple[Floats, Floats]:
    """Log e-values, and the z at which each would reach 1 / alpha."""
    log_e, critical = np.empty(z.shape), np.empty(z.shape)
    for side in np.unique(sides).tolist():
        rows = sides == side
        spreads = _PRECISIONS[:, None, None] * np.maximum(information[rows], 1e-9)
        log_e[rows] = _mixed((side or 1) * z[rows], spreads, bool(side))[0]
        bars = np.log1p(spreads) - 2 * np.log(alpha * _WEIGHTS)[:, None, None]
        root = np.sqrt((bars * (1 + 1 / spreads)).min(axis=0))
        for _ in range(_NEWTON_STEPS):  # A convex function from above: every step is safe.
            logs, slope = _mixed(root, spreads, bool(side))
            root = root - (logs + math.log(alpha)) / slope
        critical[rows] = root
    return log_e, critical


def _bounds(information: Floats, fractions: Floats, tail: float, sides: int) -> Floats:
    from soric.core.spending import bounds_spending, check_spending

    spent = check_spending("obrien-fleming")(fractions, tail)
    steps = np.append(1, np.maximum(information[1:] / information[:-1], _CLOSEST)).cumprod()
    return bounds_spending(steps / steps[-1], spent, sides)


@cache
def _even_design(looks: int, tail: float, sides: int) -> tuple[Floats, Floats]:
    """Equal steps, and their boundaries for z times the root of the fraction, which are smooth."""
    steps = np.arange(1, looks + 1) / looks
    scores = _bounds(steps, steps, tail, sides) * np.sqrt(steps)
    return steps[np.isfinite(scores)], scores[np.isfinite(scores)]


def spending(
    z: Floats, information: Floats, fractions: Floats, sides: Ints, alpha: float
) -> tuple[Floats, Floats]:
    """The last look's repeated p-value, and every look's O'Brien-Fleming-type boundary.

    A look that adds no users must repeat the one before. A single look may follow others that the
    table does not show, and very many schedules would be slow: both get the boundaries of many
    even looks, which are a little wider.
    """
    from scipy.special import ndtr, ndtri

    counts = np.where(sides == 0, 2, 1)
    tails = np.unique([*_TAILS, alpha / 2, min(alpha, 0.49)])
    critical, last = np.full(z.shape, np.inf), np.full((len(z), len(tails)), np.inf)
    own = np.searchsorted(tails, np.minimum(alpha / counts, 0.49))
    new = np.diff(fractions, prepend=0) > 0
    new &= information > 0
    designs, which = np.unique(
        np.column_stack([counts, fractions, information]), axis=0, return_inverse=True
    )
    single = new.sum(axis=1) <= 1
    even = single | (len(designs) > _MOST_SCHEDULES)
    for looks, chosen in ((_UNSEEN_LOOKS, single), (_MANY_LOOKS, even & ~single)):
        for count in np.unique(counts[chosen]).tolist():
            rows = chosen & (counts == count)
            t = np.maximum(fractions[rows], 1e-300)
            scores = [_even_design(looks, tail, count) for tail in tails.tolist()]
            critical[rows] = np.interp(t, *scores[own[rows][0]]) / np.sqrt(t)
            last[rows] = np.transpose([np.interp(t[:, -1], *s) / np.sqrt(t[:, -1]) for s in scores])
    for design in np.unique(which[~even]).tolist():
        rows = np.flatnonzero(which == design)
        row, at = rows[0], new[rows[0]]
        seen = np.maximum.accumulate(information[row, at]), fractions[row, at]
        bounds = np.array([_bounds(*seen, tail, counts[row]) for tail in tails.tolist()])
        critical[rows] = np.append(np.inf, bounds[own[row]])[at.cumsum()]
        last[rows] = bounds[:, -1]
    # Boundaries are almost linear in the level's own normal score.
    size = np.where(sides == 0, np.abs(z[:, -1]), sides * z[:, -1])
    nodes, reached = -ndtri(tails), (last > size[:, None]).sum(axis=1)
    upper = (reached - 1).clip(0, len(tails) - 2)
    high, low = (last[np.arange(len(z)), at] for at in (upper, upper + 1))
    with np.errstate(invalid="ignore"):
        step = np.nan_to_num((size - low) / (high - low), neginf=0)
    score = nodes[upper + 1] + step * (nodes[upper] - nodes[upper + 1])
    return np.where(reached < len(tails), counts * ndtr(-score), 1.0), critical
