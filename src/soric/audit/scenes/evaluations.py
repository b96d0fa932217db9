"""Simulated graded scores, arena votes, published leaderboards and partly labelled items."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from soric.audit.definition import Sample, scenario
from soric.audit.laws import noise
from soric.audit.scenes.language_models import score_ranks, size_of
from soric.core.checks import check_choice


@scenario()
def rare_failures(
    rng: Generator, *, models: int = 2, items: int = 30, failing: float = 0.05
) -> Sample:
    """Models with one mean score. The first is steady; the others score higher, or else 0."""
    shape = (size_of(items, "items"), size_of(models, "models", 100, least=2))
    scores = rng.normal(0.8, 0.03, shape) * (rng.random(shape) >= failing)
    scores[:, 0] = rng.normal(0.8 * (1 - failing), 0.03, items)
    return Sample((scores,), np.zeros(models * (models - 1) // 2, bool))


@scenario()
def log_scores(rng: Generator, *, items: int = 15) -> Sample:
    """Log-probabilities of the right answer, with one mean, from a bold model and a timid one."""
    margin = rng.normal(1, 1, (size_of(items, "items"), 1))
    return Sample((-np.logaddexp(0, -margin * [6, 0.297507]),), np.zeros(1, bool))


@scenario()
def long_tail(rng: Generator, *, items: int = 15, shift: float = 0.0) -> Sample:
    """A log-normal score that seldom passes 1, and a steady one with its mean, both `shift`ed."""
    erratic = 0.3 * rng.lognormal(-1.125, 1.5, size_of(items, "items"))
    scores = np.column_stack([erratic, rng.normal(0.3, 0.005, items)])
    return Sample((scores + shift,), np.zeros(1, bool))


@scenario()
def rough_scores(rng: Generator, *, items: int = 60) -> Sample:
    """Four models with one mean score: skewed, heavy-tailed, rounded, and with items missing."""
    laws = {"log-normal": 2.0, "t3": 1.0, "rounded": 0.5, "normal": 0.3}
    columns = [spread * noise(rng, law, size_of(items, "items")) for law, spread in laws.items()]
    columns[-1][: items // 3] = np.nan
    return Sample((np.column_stack(columns) + 3,), np.zeros(6, bool))


@scenario(score=score_ranks)
def ranked_scores(rng: Generator, *, items: int = 30, rough: bool = False) -> Sample:
    """`rare_failures`, or `rough_scores` on twice the items, with the first ahead by 0.002."""
    drawn = (
        rough_scores.draw(rng, items=2 * items) if rough else rare_failures.draw(rng, items=items)
    )
    means = 0.002 * (np.arange(drawn.args[0].shape[1]) == 0)
    return Sample((drawn.args[0] + means,), means)


@scenario(score=score_ranks, power_name="pairs ordered")
def arena_votes(
    rng: Generator,
    *,
    models: int = 6,
    votes: int = 2000,
    step: float = 0.0,
    uneven: float = 0.0,
    prompts: int = 0,
    labelled: bool = True,
    cycle: float = 0.0,
    left_bias: float = 0.0,
) -> Sample:
    """Votes, a fifth of them ties, on models whose strengths differ by `step` from one to the next.

    `uneven` makes some models far more often drawn. With `prompts`, each favours some models,
    and `labelled` says so. `cycle` gives each model an edge over the next, round a circle.
    With `left_bias`, the left side has that edge, and the first model nearly always has that side.
    """
    strength = step * np.arange(size_of(models, "models", 100, least=2))
    often = np.exp(uneven * np.linspace(-1, 1, models))
    left = rng.choice(models, size_of(votes, "votes", 10**6), p=often / often.sum())
    left[:models] = np.arange(models)
    right = (left + rng.integers(1, models, size=votes)) % models
    if left_bias:
        swapped = (right == 0) & (rng.random(votes) < 0.8)
        left, right = np.where(swapped, [right, left], [left, right])
    lead = strength[left] - strength[right] + left_bias
    lead += cycle * (1.0 * ((right - left) % models == 1) - ((left - right) % models == 1))
    options = {}
    if size_of(prompts, "prompts", least=0):
        prompt = rng.integers(prompts, size=votes)
        suits = rng.normal(0, np.linspace(0.3, 1, models), (prompts, models))
        lead += suits[prompt, left] - suits[prompt, right]
        options = {"cluster": prompt} if labelled else {}
    winner = np.where(rng.random(votes) < expit(lead), "left", "right")
    winner[rng.random(votes) < 0.2] = "tie"
    return Sample((left, right, winner), strength, options)


@scenario()
def published_scores(
    rng: Generator,
    *,
    models: int = 6,
    items: int = 1000,
    accuracy: float = 0.6,
    step: float = 0.0,
    uneven: int = 1,
) -> Sample:
    """Pass rates that differ by `step`; every other model has `uneven` times the items."""
    places = np.arange(size_of(models, "models", 100, least=2))
    n = size_of(items, "items") * size_of(uneven, "uneven") ** (places % 2)
    real = np.full(models * (models - 1) // 2, step != 0)
    return Sample((rng.binomial(n, accuracy + step * places) / n,), real, {"n": n})


@scenario(score=score_ranks, power_name="pairs ordered")
def published_ranks(rng: Generator, *, models: int = 6, step: float = 0.0) -> Sample:
    """`published_scores`, scored by the ranks."""
    sample: Sample = published_scores.draw(rng, models=models, step=step)
    return replace(sample, truth=step * np.arange(models))


@scenario()
def biased_judge(
    rng: Generator,
    *,
    items: int = 1000,
    labelled: int = 60,
    labels: str = "graded",
    passage: int = 1,
    marked: bool = True,
) -> Sample:
    """A generous judge whose scores bend with the labels, of which only some are known.

    `labels` are "graded" from 0 to 1, "pass" (19 in 20) or "log-normal". With `passage`, items
    come in clusters of about that size, which share their quality, and `marked` says so.
    """
    size = size_of(items, "items", 10**6)
    cluster = np.sort(rng.integers(-(-size // size_of(passage, "passage")), size=size))
    quality = rng.standard_normal(size)
    if passage > 1:
        quality = (quality + rng.standard_normal(size)[cluster]) / np.sqrt(2)
    truth, mean = {
        "graded": (expit(quality), 0.5),
        "pass": (1.0 * (quality > -1.6448536), 0.95),
        "log-normal": (np.exp(quality), np.exp(0.5)),
    }[check_choice(labels, "labels", ("graded", "pass", "log-normal"))]
    judged = expit(1 + 2 * quality + rng.standard_normal(size))
    count = size_of(labelled, "labelled", size, least=2) * (3 if passage > 1 else 1)
    known = np.where(np.arange(size) < count, truth, np.nan)
    options = {"cluster": cluster} if passage > 1 and marked else {}
    return Sample((judged, known), np.array([mean]), options)
