"""Weighted BH with each test's weight from a two-groups model fitted to the other folds."""

import math
from dataclasses import dataclass

import numpy as np

from soric.core import steps, stepwise
from soric.core.arrays import Floats, Ints
from soric.core.compiled import spans
from soric.core.progress import track
from soric.fdr.adapt_unmasking import PriorModel
from soric.fdr.two_groups import BLOCK, SHIFTS, normal_scores, shift_likelihoods

FOLDS = 5
_STEP = 0.25
_SCORES = np.arange(0.5, 6.01, _STEP)
_PILE = 10
_DOUBTED = 1.5  # A z-score.
_TUNING_TESTS = 2000
_EQUAL_SHARE = 0.02  # No weight is near 0, so overwhelming evidence is never lost.


@dataclass(frozen=True)
class CrossFit:
    """What the folds other than its own say of each test.

    Attributes:
        real: Its chance of being a real effect.
        lfdr: Its chance of being null, given its own p-value too.
        weights: With mean 1 in each fold, following the cut-offs that the model finds best.
    """

    real: Floats
    lfdr: Floats
    weights: Floats


def cross_fit(log_p: Floats, model: PriorModel, folds: Ints, alpha: float | None) -> CrossFit:
    """Fit `model` without each fold in turn. The weights are for the level `alpha`, or else 1."""
    scores = normal_scores(log_p)
    likelihoods = shift_likelihoods(scores)
    # A pile at the least value, as from rounding or permutations, stands for the whole tail.
    if len(floor := np.flatnonzero(scores == scores.max())) >= _PILE:
        likelihoods[:, floor] = (_tail(scores[floor[0]] - SHIFTS) / _tail(scores[floor[:1]]))[
            :, None
        ]
    fit = CrossFit(*np.ones((3, len(log_p))))
    for fold in track(range(int(folds.max()) + 1), "Fitting"):
        held = np.flatnonzero(folds == fold)
        if not len(held):
            continue
        model.fit(likelihoods, 50, folds != fold)
        if alpha is not None:
            level = _best_level(*model.prior(held[:: 1 + len(held) // _TUNING_TESTS]), alpha)
        for part in spans(len(held), BLOCK):
            rows = held[part]
            real, shifts = model.prior(rows)
            ratios = (shifts * likelihoods.take(rows, axis=1)).sum(axis=0)
            fit.real[rows], fit.lfdr[rows] = real, (1 - real) / (1 - real + real * ratios)
            if alpha is not None:
                fit.weights[rows] = _tail(_scores_at(level, _odds(real, shifts)))
        cutoffs = fit.weights[held]
        fit.weights[held] = _EQUAL_SHARE + (1 - _EQUAL_SHARE) * cutoffs / cutoffs.mean()
    if alpha is not None:
        fit.weights[:] = 1 + _trust(scores, fit.weights, folds)[folds] * (fit.weights - 1)
    return fit


def _trust(scores: Floats, weights: Floats, folds: Ints) -> Floats:
    """For each fold, 0 to 1 as the other folds' weights are seen to follow their evidence.

    Weights fitted to a useless covariate are noise, and any uneven weights then lose.
    """
    evidence = np.clip(scores, 1, 3.5)
    terms = (evidence - evidence.mean()) * (np.minimum(weights, 4) - 1)
    total, spread = (each.sum() - np.bincount(folds, each) for each in (terms, terms**2))
    return np.asarray(np.clip(total / np.sqrt(spread + 1e-9) - _DOUBTED, 0, 1))


def cross_weighted_bh(log_p: Floats, weights: Floats, alpha: float) -> Floats:
    """Log adjusted values of BH with these weights, credited for the weight that is on no null.

    One estimate of that is the weight on a first stage's discoveries, as in `bky`. Shared noise
    moves it far less than it does Storey's, since it needs discoveries to move at all.
    """
    shifted = log_p - np.log(weights)
    left = ~stepwise.decide_values(
        shifted, steps.BH, len(shifted), math.log(alpha / (1 + alpha)), log=True
    )
    two_stage = (1 + alpha) * max(weights @ left, weights.max()) / len(left)
    share = min(two_stage, _relative_null_share(log_p, weights))
    return stepwise.adjust_values(shifted + math.log(share), steps.BH, log=True)


def _relative_null_share(log_p: Floats, weights: Floats) -> float:
    """Storey's estimate of the weighted share of nulls, over the square of their plain share.

    Weights go where nulls are few, so weighted BH spends only part of its level. Noise that all
    tests share lowers both estimates, and the weighted one more, since the weights follow it.
    So there is no credit for what the plain share shows, nor for as much again.
    """
    large = log_p > -math.log(2)
    weighted = 2 * (weights @ large + weights.max()) / len(large)
    plain = min(1, 2 * (np.count_nonzero(large) + 1) / len(large))
    return float(min(1, weighted / plain**2))


def _tail(scores: Floats) -> Floats:
    from scipy.special import ndtr

    return np.asarray(ndtr(-scores))


def _odds(real: Floats, shifts: Floats) -> Floats:
    """The odds of a real effect at each of `_SCORES`, by tests."""
    odds: Floats = shift_likelihoods(_SCORES).T @ (shifts * (real / (1 - real)))
    return odds


def _scores_at(level: float, odds: Floats) -> Floats:
    """The score at which each test has these log odds."""
    right = np.clip((odds < math.exp(level)).sum(axis=0, dtype=np.int8), 1, len(_SCORES) - 1)
    low, high = (np.log(odds[right + side, np.arange(len(right))]) for side in (-1, 0))
    scores: Floats = _SCORES[right - 1] + np.clip((level - low) / (high - low), 0, 8) * _STEP
    return scores


def _best_level(real: Floats, shifts: Floats, alpha: float) -> float:
    """The log odds from which `cross_weighted_bh` would reject, if the model were true."""
    odds, low, high = _odds(real, shifts), -5.0, 10.0
    for _ in range(10):
        middle = (low + high) / 2
        scores = _scores_at(middle, odds)
        tails = _tail(scores)
        false = (1 - real) @ tails
        true = (real * shifts * _tail(scores - SHIFTS[:, None])).sum()
        charged = min(tails.sum(), false / (1 - real.mean()) ** 2)
        low, high = (middle, high) if charged > alpha * (false + true) else (low, middle)
    return high
