"""Allowing for correlated tests where many families are each summed as if independent.

Shared noise spreads the families' mean normal scores, and narrows the scores inside each. Both
are read off the quiet families, whose p-values lean towards 1, since effects seldom reach those.
Few families can hide a correlation that matters, so they get a margin whatever they show. One
family shows nothing: its shared noise is just an effect that its tests share.

The constants were fitted by simulation, for the most power at a level of 0.055 at worst.
"""

import math
from functools import cache

import numpy as np
from scipy.special import ndtri

from soric.core import combiners
from soric.core.arrays import Floats
from soric.core.compiled import spans
from soric.core.tails import log_normal_sf, normal_score

_SAMPLE, _FEWEST_SAMPLED = 200_000, 1000  # Tests, and families.
_CELLS = 1 << 15
_STEPS = 12_500
_CUT = _STEPS // 50  # Effects in single tests widen the scores, but most lie below 0.02.
# Weak effects above the cut mask both signs. Their stronger fellows below it tell how much.
_NEARLY_QUIET, _PER_EFFECT = -1, 3
_MOST_MEAN = 1.5  # Beyond this a family's scores crowd the last step, which would narrow them.
_SQUARE_MEAN, _SQUARE_SD = 0.9205, 1.1131  # Of a standard normal score squared, capped at 4.
# In standard errors. Contrary effects spread the sums, and deflated scores narrow the families.
_ONE_SIGN = 2
_EVEN, _MARGIN = 250, 0.5  # The margin in standard errors is _MARGIN * log(_EVEN / families).
_USUAL_LEVEL, _PER_LEVEL = 0.05, 0.52
_PER_ERROR = 0.4
_PER_NARROWING = 2  # Two-sided tests hide half of their correlation from the quiet side.
_MOST_SCORE = 8
_CORE, _CORE_MEAN, _CORE_SD = 1.5, 0.5515, 0.5842  # Of a normal score squared, within that bound.
_CORE_ERRORS = 2
_FAINT, _THIN = 1.3, 0.75
_SHOULDER = ndtri([0.05, 0.2])
_TAILS = np.array([0.5, 0.1, 0.01, 0.001])
_NO_EFFECT, _DEVIATIONS = 0.2, 2.5


@cache
def _score_table() -> Floats:
    """The normal score of each step of p among those above the cut; 0 below it."""
    scores = ndtri((np.arange(_STEPS - _CUT) + 0.5) / (_STEPS - _CUT))
    return np.concatenate([np.zeros(_CUT), scores, scores[-1:]]).astype(np.float32)


def _moments(p: Floats) -> Floats:
    """Each row's number of scores, their sum, and the sum of their squares."""
    scores, ones = _score_table().take((p * _STEPS).astype(np.intp)), np.ones(p.shape[1], "f4")
    return np.array([(scores != 0) @ ones, scores @ ones, np.square(scores) @ ones], np.float64)


def _has_thin_core(quiet: Floats, margin: float) -> bool:
    """Whether the sums near 0 are too close to it. Deflated one-sided scores narrow those too."""
    core = quiet[quiet < _CORE]
    error = _CORE_SD * math.sqrt(len(core))
    return bool(np.sum(_CORE_MEAN - core**2) > (_CORE_ERRORS + margin) * error)


def _lacks_shoulder(blocks: list[Floats], margin: float) -> bool:
    """Whether few families nearly reject. Deflated scores thin those, and shared noise does not."""
    scores = (np.clip(ndtri(p), -_MOST_SCORE, _MOST_SCORE) for p in blocks)
    sums = np.concatenate([each.sum(axis=1) / math.sqrt(each.shape[1]) for each in scores])
    seen, mirrored = (
        np.count_nonzero((side > _SHOULDER[0]) & (side < _SHOULDER[1])) for side in (sums, -sums)
    )
    # Uniform p-values give 0.3 per quiet one. Strong shared noise gives fewer, on both sides.
    expected = _THIN * min(0.3 * np.count_nonzero(sums > 0), mirrored)
    return bool(seen < expected - (1 + margin) * math.sqrt(expected))


def _conservative(blocks: list[Floats]) -> bool:
    """Whether single p-values crowd 1, as those of discrete tests or contrary effects do.

    Dependence leaves each of them uniform. Small ones, where effects lie, are left out.
    """
    parts = []
    for p in blocks:
        shares = np.array([(p > 1 - tail).mean(axis=1) for tail in _TAILS])
        parts.append(shares - np.outer(_TAILS / (1 - _NO_EFFECT), (p > _NO_EFFECT).mean(axis=1)))
    excess = np.hstack(parts)
    variance = np.minimum(excess.var(axis=1), _TAILS * (1 - _TAILS))
    return bool((excess.mean(axis=1) > _DEVIATIONS * np.sqrt(variance / excess.shape[1])).any())


def sample(blocks: list[Floats]) -> list[Floats]:
    """As many of these rows as the estimate needs."""
    tests, families = sum(each.size for each in blocks), sum(map(len, blocks))
    step = max(min(tests // _SAMPLE, families // _FEWEST_SAMPLED), 1)
    return [each[::step] for each in blocks]


def correlation_allowance(blocks: list[Floats], alpha: float) -> float:
    """The correlation to allow for among these p-values, a family to a row.

    Shared noise tells most far in a sum's tail, so the margin grows as `alpha` falls.
    """
    blocks = [p for p in blocks if p.shape[1] > 1]
    if (count := sum(map(len, blocks))) < 2:
        return 0.0
    sizes, totals, squares = np.hstack(
        [_moments(p[rows]) for p in blocks for rows in spans(len(p), _CELLS // p.shape[1] + 1)]
    )
    sums = totals / np.sqrt(np.maximum(sizes, 1))
    quiet = sums.compress(totals > 0)
    spread = float(np.minimum(quiet**2, 4).mean()) / _SQUARE_MEAN if len(quiet) else 1.0
    wider = (spread - 1) * _SQUARE_MEAN / _SQUARE_SD * math.sqrt(len(quiet))
    used = (totals > 0) & (totals < _MOST_MEAN * sizes)
    df = float(used @ (sizes - 1))
    error = math.sqrt(2 / max(df, 1))
    narrower = (df - float(used @ (squares - sums**2))) * error / 2
    lengths = np.concatenate([np.full(len(p), p.shape[1]) for p in blocks])
    near = (sums > _NEARLY_QUIET) & (sizes > 0)
    below = float(near @ (lengths - sizes)) / max(float(near @ lengths), 1)
    hidden = _PER_EFFECT * max(below - _CUT / _STEPS, 0) / error
    wider, narrower = wider + hidden, narrower + hidden

    margin = _PER_LEVEL * math.log(max(_USUAL_LEVEL / alpha, 1))
    low, high = sorted((wider, narrower))
    evidence = (low + min(high, _ONE_SIGN + max(low, 0))) / math.sqrt(2)
    evidence += _MARGIN * math.log(_EVEN / count) + margin
    others = float(lengths.mean()) - 1
    most = _PER_NARROWING * error * (narrower + 1 + margin)
    if (allowance := min(_PER_ERROR * evidence / others, most)) <= 0:
        return 0.0
    if _has_thin_core(quiet, margin + hidden):
        return 0.0
    is_deflated = _lacks_shoulder(blocks, margin) and (spread < _FAINT or _conservative(blocks))
    return 0.0 if is_deflated else allowance


def allowed_for(correlation: float, textbook: Floats, log_p: Floats) -> Floats:
    """The families' log p-values with their normal scores shrunk, but not beyond Simes' p-value."""
    simes = combiners.simes(log_p)[1]
    if (kept := 1 - (log_p.shape[1] - 1) * correlation) > 0:
        simes = np.minimum(simes, log_normal_sf(normal_score(textbook) * math.sqrt(kept)))
    return np.maximum(textbook, simes)
