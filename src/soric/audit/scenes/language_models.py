"""Simulated leaderboards, judges, marked texts and benchmarks."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri

from soric.audit import scoring
from soric.audit.definition import Sample, scenario
from soric.audit.laws import noise
from soric.core.arrays import Floats
from soric.core.checks import check_count
from soric.core.results import Intervals
from soric.llm.watermark import Watermark
from soric.llm.watermark.schemes import Scheme, context_repeats


def size_of(value: int, name: str, most: int = 10**4, least: int = 1) -> int:
    """A scenario's count, within limits."""
    return check_count(value, name, least=least, most=most)


def _item_scores(
    rng: Generator, accuracy: Floats, items: int, spread: float, passage: int = 1
) -> Floats:
    """Latent scores, by task, item and model, that are positive with the given probabilities."""
    tasks, models = accuracy.shape
    noise = rng.standard_normal((tasks, size_of(items, "items"), models))
    if size_of(passage, "passage") > 1:
        shared = rng.standard_normal((tasks, -(-items // passage), models))
        noise = (noise + shared[:, np.arange(items) // passage]) / math.sqrt(2)
    noise += spread * rng.standard_normal((tasks, items, 1))
    return noise / math.hypot(1, spread) + ndtri(accuracy)[:, None]  # type: ignore[no-any-return]


@scenario()
def leaderboard(
    rng: Generator,
    *,
    models: int = 4,
    tasks: int = 3,
    items: int = 200,
    gap: float = 0.15,
    spread: float = 1.0,
    graded: bool = False,
    passage: int = 1,
    labelled: bool = True,
) -> Sample:
    """Models scored on shared items of varying difficulty; the first leads on every other task.

    With `passage`, that many items share each model's luck, and `labelled` says so.
    """
    accuracy = np.full((size_of(tasks, "tasks", 100), size_of(models, "models", 100)), 0.6)
    accuracy[::2, 0] += gap
    latent = _item_scores(rng, accuracy, items, spread, passage)
    first, second = np.triu_indices(models, 1)
    real = (accuracy[:, first] != accuracy[:, second]).ravel()
    options = {"cluster": np.arange(items) // passage} if passage > 1 and labelled else {}
    return Sample((np.exp(latent) if graded else latent > 0,), real, options)


@scenario()
def faint_runs(
    rng: Generator,
    *,
    tasks: int = 1,
    items: int = 192,
    passage: int = 16,
    share: float = 0.06,
    gap: float = 0.0,
    own: bool = False,
    uneven: bool = False,
) -> Sample:
    """Two models graded from 0 to 1, whose unmarked runs of items have a `share` of their luck.

    With `own` the runs are the benchmark's own subjects, whose leads cancel in their shares.
    With `uneven` they have any length up to `passage`.
    """
    shape = size_of(tasks, "tasks", 100), size_of(items, "items"), 2
    runs = np.arange(items) // size_of(passage, "passage")
    if uneven:
        runs = np.arange(items).repeat(rng.integers(1, passage + 1, items))[:items]
    shared = rng.standard_normal(shape)[:, runs]
    if own:  # Each model's luck is mirrored in the other half of the rows.
        shared = (shared - shared[:, ::-1]) / math.sqrt(2)
    latent = math.sqrt(share) * shared + math.sqrt(1 - share) * rng.standard_normal(shape)
    return Sample((ndtr(latent + np.array([gap, 0])),), np.full(tasks, gap != 0))


@scenario()
def seldom_wrong(
    rng: Generator, *, models: int = 60, items: int = 100, rate: float = 0.02
) -> Sample:
    """Equally good models that seldom err, so few items differ; the first is the baseline."""
    correct = rng.random((size_of(items, "items"), size_of(models, "models", 100, least=2))) >= rate
    return Sample((correct,), np.zeros(models - 1, bool), {"baseline": 0})


def _score_intervals(result: Any, truth: Floats) -> tuple[float, float]:
    rows = np.flatnonzero(~np.isnan(result.lower))
    intervals = Intervals(
        procedure=result.procedure,
        guarantee=result.interval_guarantee,
        alpha=result.alpha,
        lower=result.lower[rows],
        upper=result.upper[rows],
        indices=rows,
    )
    return scoring.score(intervals, truth, intervals.guarantee.error_rate)


@scenario(score=_score_intervals, power_name="signs shown")
def leaderboard_intervals(rng: Generator, *, items: int = 200, gap: float = 0.15) -> Sample:
    """A leaderboard, scored by whether the reported intervals miss the true differences."""
    sample = leaderboard.draw(rng, items=items, gap=gap)
    return Sample(sample.args, gap * sample.truth)


def _score_tree(result: Any, truth: Any) -> tuple[float, float]:
    """The false share among each task's discoveries, averaged over tasks and then domains."""
    rejected = result.rejected.reshape(2, 2, -1)
    false = (rejected & ~truth.reshape(rejected.shape)).sum(axis=2)
    by_task = false / np.maximum(rejected.sum(axis=2), 1)
    by_domain = by_task.sum(axis=1) / np.maximum(rejected.any(axis=2).sum(axis=1), 1)
    error = by_domain.sum() / max(rejected.any(axis=(1, 2)).sum(), 1)
    return error, scoring.score_rejections(result.rejected, truth, "FDR")[1]


@scenario(score=_score_tree)
def leaderboard_by_domain(rng: Generator, *, items: int = 200, gap: float = 0.15) -> Sample:
    """A leaderboard of two domains with two tasks each, scored by the selective FDR."""
    sample = leaderboard.draw(rng, tasks=4, items=items, gap=gap)
    return Sample(sample.args, sample.truth, {"domains": dict(enumerate("aabb"))})


def score_ranks(result: Any, accuracy: Floats) -> tuple[float, float]:
    """Whether any interval misses a true rank, and the share of unequal pairs put in order."""
    better = accuracy[:, None] > accuracy
    best, worst = 1 + better.sum(axis=0), len(accuracy) - better.sum(axis=1)
    missed = (result.lower > best) | (result.upper < worst)
    return float(missed.any()), result.beats[better].mean() if better.any() else math.nan


@scenario(score=score_ranks, power_name="pairs ordered")
def near_ties(
    rng: Generator,
    *,
    models: int = 8,
    items: int = 500,
    step: float = 0.002,
    passage: int = 1,
    labelled: bool = True,
) -> Sample:
    """Models whose accuracies differ by `step` from one to the next, in passages of items."""
    accuracy = 0.5 + step * np.arange(size_of(models, "models", 100))
    options = {"cluster": np.arange(items) // passage} if passage > 1 and labelled else {}
    return Sample(
        (_item_scores(rng, accuracy[None], items, 1.0, passage)[0] > 0,), accuracy, options
    )


@scenario()
def entangled_judges(
    rng: Generator,
    *,
    families: int = 4,
    members: int = 4,
    items: int = 500,
    leaning: float = 0.2,
    lead: float = 0.5,
    labelled: bool = True,
    skewed: bool = False,
    rough: bool = False,
    passage: int = 1,
) -> Sample:
    """Judges who share their family's leaning and its mistakes on each item.

    Unless `labelled`, each judge is passed off as a family of its own. If `skewed`, the
    leanings are exponential, not normal. If `rough`, families differ in size and in their
    noise, which is log-normal. Runs of `passage` items share their quality.
    """
    family = np.arange(size_of(families, "families", 100)).repeat(size_of(members, "members", 100))
    leanings = (
        rng.exponential(leaning, families) - leaning if skewed else rng.normal(0, leaning, families)
    )
    shared = rng.normal(leanings, 1, (size_of(items, "items"), families))
    quality = rng.normal(lead, 0.5, (items, 1))[np.arange(items) // size_of(passage, "passage")]
    scores = quality + rng.normal(shared[:, family], 0.5)
    if rough:
        scores += (noise(rng, "log-normal", (items, families)) * np.linspace(0.2, 2, families))[
            :, family
        ]
        kept = np.arange(len(family)) % members <= family
        scores, family = scores[:, kept], family[kept]
    reach = 6 + 10 * leaning + 30 * rough  # So far out that clipping leaves the mean as it is.
    bounds = lead - reach, lead + reach
    groups = family if labelled else np.arange(len(family))
    return Sample((scores.clip(*bounds), groups), np.array([lead]), {"bounds": bounds})


@scenario()
def passing_judges(
    rng: Generator, *, families: int = 6, items: int = 100, failing: float = 0.03
) -> Sample:
    """Pass-or-fail judges, who seldom slip, of a system that seldom fails."""
    shape, slip = (size_of(items, "items"), size_of(families, "families", 100)), 0.005
    passed = (rng.random((items, 1)) >= failing) ^ (rng.random(shape) < slip)
    mean = (1 - failing) * (1 - slip) + failing * slip
    return Sample((passed, np.arange(families)), np.array([mean]), {"bounds": (0, 1)})


@scenario()
def rare_blunders(
    rng: Generator, *, families: int = 4, items: int = 100, failing: float = 0.015
) -> Sample:
    """Scores near 0.9 on a scale from 0 to 1, but for rare items that every judge gives 0."""
    good = rng.beta(36, 4, (size_of(items, "items"), size_of(families, "families", 100)))
    scores = good * (rng.random((items, 1)) >= failing)
    return Sample(
        (scores, np.arange(families)), np.array([0.9 * (1 - failing)]), {"bounds": (0, 1)}
    )


def score_test(result: Any, real: bool) -> tuple[float, float]:
    """Whether one test rejected a true null, and whether it found a real effect."""
    return float(result.rejected and not real), float(result.rejected) if real else math.nan


@scenario()
def repeated_sentence(
    rng: Generator,
    *,
    scheme: Scheme = "exponential",
    length: int = 20,
    repeats: int = 10,
    texts: int = 1,
) -> Sample:
    """One unmarked sentence of a few words, repeated, tested under a fresh secret.

    Several `texts` are that sentence from different starts.
    """
    text = np.tile(
        rng.integers(12, size=size_of(length, "length")), size_of(repeats, "repeats", 100)
    )
    mark = Watermark(rng.bytes(32), scheme=scheme, context=2)
    if size_of(texts, "texts", 100) == 1:
        return Sample((text, mark), False)
    return Sample(
        ([text[start : start + 10] for start in range(texts)], mark), np.zeros(texts, bool)
    )


@scenario(score=score_test)
def marked_text(
    rng: Generator,
    *,
    scheme: Scheme = "exponential",
    length: int = 40,
    edited: float = 0.1,
    padding: int = 0,
) -> Sample:
    """A toy model's marked text, with a share of tokens replaced, amid `padding` unmarked ones."""
    mark = Watermark(rng.bytes(32), scheme=scheme, context=2)
    text = rng.integers(1000, size=size_of(length, "length"))
    for step in range(mark.context, length):
        tokens, weights = rng.integers(960) + np.arange(40), rng.dirichlet(np.full(40, 0.2))
        if scheme == "green":
            weights *= np.exp(mark.bias * mark.is_green(text[:step], tokens))
        if scheme == "green" or context_repeats(text[:step], mark.context):
            text[step] = rng.choice(tokens, p=weights / weights.sum())
        else:
            text[step] = mark.choose(text[:step], tokens, weights)
    text = np.where(rng.random(length) < edited, rng.integers(1000, size=length), text)
    around = rng.integers(1000, size=size_of(padding, "padding", least=0))
    return Sample((np.insert(around, padding // 2, text), mark), True)


@scenario(score=score_test)
def ordered_benchmark(
    rng: Generator,
    *,
    examples: int = 60,
    memory: float = 0.0,
    topics: int = 1,
    labelled: bool = True,
) -> Sample:
    """A model with a liking for each example after each other, and for staying on a topic.

    `memory` is its extra liking for the published successor.
    """
    size = size_of(examples, "examples", 2000)
    topic = np.arange(size) * size_of(topics, "topics") // size
    liking = memory * np.eye(size, k=1) + (topic[:, None] == topic)
    liking -= rng.standard_exponential((size, size))

    def scorer(sequences: list[list[int]]) -> Floats:
        orders = np.array(sequences)
        return liking[orders[:, :-1], orders[:, 1:]].sum(axis=1)  # type: ignore[no-any-return]

    options = {"strata": topic} if topics > 1 and labelled else {}
    return Sample((list(range(size)), scorer), memory > 0, options)


@scenario(score=score_test)
def worded_benchmark(
    rng: Generator, *, examples: int = 100, topical: float = 0.5, memory: float = 0.0
) -> Sample:
    """Texts in runs of about five on a topic, which supplies the `topical` share of their words.

    The model likes words that it has just read, and topics for their own sake too. `memory` is
    its extra liking for the published successor.
    """
    size = size_of(examples, "examples", 2000)
    topic = np.cumsum(rng.random(size) < 0.2)
    own = 500 + 20 * topic[:, None] + rng.integers(20, size=(size, 15))
    words = np.where(rng.random(own.shape) < topical, own, rng.zipf(1.3, own.shape) % 500)
    sets = np.zeros((size, words.max() + 1), np.float32)
    sets[np.arange(size)[:, None], words] = np.sqrt(np.log(2 + np.minimum(words, 500)) / 6)
    liking = (
        sets @ sets.T + 2 * topical * (topic[:, None] == topic) + memory * np.eye(size, k=1) / 10
    )
    liking -= rng.standard_exponential((size, size))
    letters = str.maketrans("0123456789", "abcdefghij")
    texts = [" ".join(map(str, row)).translate(letters) for row in words.tolist()]
    place = {text: row for row, text in enumerate(texts)}

    def scorer(sequences: list[list[str]]) -> Floats:
        orders = np.array([[place[text] for text in each] for each in sequences])
        return liking[orders[:, :-1], orders[:, 1:]].sum(axis=1)  # type: ignore[no-any-return]

    return Sample((texts, scorer), memory > 0)


@scenario(score=score_test)
def skewed_shards(
    rng: Generator, *, shards: int = 10, gain: float = 0.0, rough: bool = False
) -> Sample:
    """Shard log-likelihoods with a long left tail, which misleads the t-test.

    If `rough`, they are log-normal, rounded and of unequal spreads.
    """
    scores = -rng.standard_exponential((size_of(shards, "shards"), 20))
    if rough:
        scores = -np.round(rng.lognormal(np.linspace(0, 3, shards)[:, None], 1.5, scores.shape))
    return Sample((scores[:, 0] + gain, scores[:, 1:]), gain > 0)
