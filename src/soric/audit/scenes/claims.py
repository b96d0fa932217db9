"""Simulated answers whose claims are rated, or backed off, for conformal factuality."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit, ndtri

from soric.audit.definition import Sample, scenario
from soric.audit.scenes.language_models import size_of


def _filter_claims(
    procedure: Callable[..., Any], sample: Sample, alpha: float, rng: Generator
) -> Any:
    confidence, correct, answers, new = sample.args
    return procedure(confidence, correct, answers=answers, alpha=alpha, **sample.options).filter(
        new
    )


def _score_claims(result: Any, correct: Any) -> tuple[float, float]:
    wrong = result.kept.reshape(correct.shape) & ~correct
    return wrong.any(axis=1).mean(), result.share_kept


@scenario(apply=_filter_claims, score=_score_claims, power_name="claims kept")
def rated_claims(
    rng: Generator,
    *,
    answers: int = 49,
    claims: int = 5,
    levels: int = 0,
    drift: float = 0.0,
    rough: bool = False,
) -> Sample:
    """Answers whose claims are likelier true the higher their confidence.

    `levels` rounds confidences to that many values, and `drift` makes new answers less reliable.
    If `rough`, confidences are log-normal on each answer's own scale, and answers differ in length.
    """
    shape = (size_of(answers, "answers") + 50, size_of(claims, "claims", 100))
    confidence = rng.random(shape)
    odds = 6 * confidence - 1 + rng.standard_normal((shape[0], 1))
    odds[answers:] -= drift
    correct = rng.random(shape) < expit(odds)
    if levels:
        confidence = np.floor(confidence * levels)
    made = np.ones((answers, claims), bool)
    if rough:
        confidence = np.exp(ndtri(confidence) * rng.uniform(0.5, 3, (shape[0], 1)))
        unmade = np.arange(claims) > rng.integers(claims, size=(shape[0], 1))
        made, confidence[unmade] = ~unmade[:answers], 0.0  # No threshold keeps a claim at 0.
        correct |= unmade
    known, owner = (confidence[:answers][made], correct[:answers][made]), np.nonzero(made)[0]
    return Sample((*known, owner, confidence[answers:].ravel()), correct[answers:])


@scenario(apply=_filter_claims, score=_score_claims, power_name="claims kept")
def logged_claims(
    rng: Generator,
    *,
    answers: int = 1000,
    growth: float = 1.0,
    topics: int = 0,
    dated: bool = False,
) -> Sample:
    """Answers in the order of a log, followed by as many new ones.

    The log odds of a false claim rise by `growth` over the calibration answers, and go on rising.
    With `topics`, both halves are sorted into that many, which differ in difficulty.
    """
    times = np.arange(2 * size_of(answers, "answers"))
    confidence = rng.random((len(times), 5))
    ease = rng.standard_normal(len(times)) - growth * times / answers
    if size_of(topics, "topics", least=0):
        ease += rng.standard_normal(topics)[times % answers * topics // answers]
    correct = rng.random(confidence.shape) < expit(6 * confidence - 1 + ease[:, None])
    owner = times[:answers].repeat(5)
    known = confidence[:answers].ravel(), correct[:answers].ravel(), owner
    dates = {"dates": owner.astype("datetime64[D]")} if dated else {}
    return Sample((*known, confidence[answers:].ravel()), correct[answers:], options=dates)


def _score_backoff(result: Any, safe: Any) -> tuple[float, float]:
    chosen = result.choose(safe.T)
    return (0.0, 0.0) if chosen is None else (1 - chosen.mean(), 1.0)


@scenario(score=_score_backoff, power_name="answered")
def backed_off_answers(
    rng: Generator,
    *,
    answers: int = 49,
    levels: int = 20,
    relapse: float = 0.01,
    growth: float = 0.0,
) -> Sample:
    """Ever more cautious versions of each answer, with an occasional relapse at a later level.

    With `growth`, later answers need more caution: the log hazard rises by that much along them.
    """
    shape = (size_of(answers, "answers") + 50, size_of(levels, "levels", 100))
    needed = rng.integers(levels, size=(shape[0], 1))
    hazard = np.exp(growth * np.arange(shape[0])[:, None] / answers)
    safe = needed / levels <= (np.arange(levels) / levels) ** hazard
    safe[:, -1] = True
    safe[:, :-1] &= rng.random((shape[0], levels - 1)) > relapse
    return Sample((safe[:answers],), safe[answers:])
