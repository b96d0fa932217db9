"""Contamination: a benchmark is cut into shards, and a model scores each in several orders."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from soric.core.adjust import adjust
from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import check_alpha, check_choice, check_count, check_length
from soric.core.compiled import spans
from soric.core.discoveries import Discoveries
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.inputs import as_floats, as_groups
from soric.core.labels import aligned
from soric.core.progress import track
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.results import result_type
from soric.core.rounding import Checked
from soric.core.statements import InputError, Note, option
from soric.llm import entries
from soric.llm.likelihood import ModelScorer
from soric.llm.shard_scores import (
    ROUNDING,
    Contamination,
    Method,
    contamination_from_scores,
    permutation_count,
)
from soric.llm.sorted_examples import check_unsorted
from soric.llm.text_entries import EXCHANGEABLE_ORDER, REVERSIBLE_ORDER

Scorer: TypeAlias = Callable[[list[list[Any]]], Data]
Correction: TypeAlias = Literal["holm", "by", "bh"]

_SHARD_SIZE = 10
_MOST_SHUFFLES = 10**5


@result_type
class ContaminatedBenchmarks(Discoveries):
    """Several benchmarks, corrected together.

    Attributes:
        tests: Each benchmark's own, uncorrected test, by name.

    Examples:
        >>> from soric import llm
        >>> def likes_order(sequences):
        ...     return [sum(b == a + 1 for a, b in zip(s, s[1:])) for s in sequences]
        >>> llm.contamination({"a": range(30), "b": range(40)}, likes_order, rng=0).n_rejected
        2
    """

    tests: Mapping[Any, Contamination]

    def claim(self) -> str:
        return (
            f"The model prefers the published order of {self.n_rejected:,} of "
            f"{counted(self.m, 'benchmark')}, with {self.guarantee.headline}."
        )


def _plan(
    examples: Any, strata: Data, scorer: Scorer, size: int | None, name: str, signs: int
) -> list[tuple[list[Any], Ints]]:
    """Each shard's examples and strata. `signs` is how many a test against reverses needs, or 0.

    All have one size. Filling each shard to the brim would tend to put long examples first, and
    the published order would no longer be like its shuffles.
    """
    if isinstance(examples, str | bytes) or hasattr(examples, "columns"):
        raise InputError(name, f"{name} must be a list of examples, in their published order.")
    aligned(examples=examples, strata=strata)
    listed = examples.to_pylist() if hasattr(examples, "to_pylist") else list(examples)
    if len(listed) < 2:
        raise InputError(name, f"{name} has {counted(len(listed), 'example')}; an order needs two.")
    codes = np.zeros(len(listed), np.intp) if strata is None else as_groups(strata, "strata")[0]
    check_length(codes, "strata", len(listed), name)
    most = _SHARD_SIZE
    if signs and strata is None:  # Each shard gives one sign, and each cut loses a link.
        most = max(2, min(most, math.isqrt(len(listed) // 2), len(listed) // signs))
    if isinstance(scorer, ModelScorer):
        if bad := [i for i, text in enumerate(listed) if not isinstance(text, str)]:
            raise InputError(name, f"{name}[{bad[0]}] is {listed[bad[0]]!r}; a model reads text.")
        if strata is None:
            check_unsorted(listed, name)
        size = size or max(2, min(most, scorer.capacity(listed)))
    shards = [(listed[rows], codes[rows]) for rows in spans(len(listed), size or most)]
    movable = [(items, labels) for items, labels in shards if len(set(labels)) < len(labels)]
    if not movable:
        raise InputError(
            "strata",
            f"No shard of {name} holds two examples of one stratum, so nothing can be shuffled. "
            f"Use coarser strata or a larger {option('shard_size')}.",
        )
    return movable


def shuffles_within(strata: Ints, count: int, rng: np.random.Generator) -> Array:
    """`count` uniform orders in which every place keeps its stratum."""
    orders = np.empty((count, len(strata)), np.intp)
    orders[:, strata.argsort(kind="stable")] = (strata + rng.random(orders.shape)).argsort(axis=1)
    return orders


def _score_shard(items: list[Any], others: Array, scorer: Scorer) -> Floats:
    orders = [tuple(range(len(items))), *map(tuple, others.tolist())]
    place = {order: row for row, order in enumerate(dict.fromkeys(orders))}
    scores = as_floats(scorer([[items[i] for i in order] for order in place]), "scores", ndim=None)
    if scores.shape != (len(place),):
        raise InputError(
            "scorer",
            f"The scorer returned shape {scores.shape} for {len(place)} sequences; it must return "
            "one log-likelihood for each whole sequence.",
        )
    return scores[[place[order] for order in orders]]


def _against_shuffles(
    shards: list[tuple[list[Any], Ints]], scorer: Scorer, count: int, **options: Any
) -> Contamination:
    scores = np.array(
        [
            _score_shard(items, shuffles_within(strata, count, options["rng"]), scorer)
            for items, strata in track(shards, "Scoring")
        ]
    )
    return contamination_from_scores(scores[:, 0], scores[:, 1:], **options)


def _against_reverse(
    shards: list[tuple[list[Any], Ints]], scorer: Scorer, count: int, **options: Any
) -> Contamination:
    """The test of each order's lead over its reverse.

    Memory runs forwards, while neighbours on one topic help a model as much either way. So a
    shard's lead is as likely to have either sign, whatever its topics.
    """
    scores = np.array(
        [
            _score_shard(items, np.arange(len(items))[None, ::-1], scorer)
            for items, _ in track(shards, "Scoring")
        ]
    )
    if np.allclose(scores[:, 0], scores[:, 1], rtol=ROUNDING, atol=0):
        # No direction is no memory, but a scorer that ignores order altogether is refused.
        return replace(_against_shuffles(shards, scorer, count, **options), log_pvalue=0.0)
    test = contamination_from_scores(scores[:, 0], scores[:, 1:], **options)
    notes = test.notes
    if 0.5 ** len(shards) > test.alpha:
        text = (
            f"{counted(len(shards), 'shard')} and their reverses cannot reach {test.alpha:g}. "
            f"Use more examples or a smaller {option('shard_size')}, or "
            f"{option('reverse', False)} if the benchmark was shuffled before it was published."
        )
        notes = (Note("few_draws", text),)
    guarantee = test.guarantee.replacing(EXCHANGEABLE_ORDER, REVERSIBLE_ORDER)
    return replace(test, guarantee=guarantee, notes=notes)


@documented(entries.CONTAMINATION)
def contamination(
    examples: Sequence[Any] | Mapping[Any, Sequence[Any]],
    scorer: Any,
    *,
    strata: Data = None,
    reverse: bool = True,
    shard_size: int | None = None,
    n_shuffles: int | None = None,
    n_permutations: int | None = None,
    method: Method = "permutation",
    correction: Correction = "holm",
    alpha: float = 0.05,
    rng: Seed = None,
) -> Contamination | ContaminatedBenchmarks:
    """The sharded exchangeability test of benchmark contamination.

    It asks whether a model prefers the published order of the examples to others. The benchmark
    is cut into consecutive shards, and each is scored in several orders. A model trained on
    shuffled or reworded examples is not detected.

    Args:
        examples: The examples in their published order, or several such lists by name.
        scorer: A Hugging Face model, its name, a `ModelScorer`, or a function from a list of
            sequences of examples to one log-likelihood each. One that ignores order is refused.
        strata: A label per example (by name, for several benchmarks) where the order follows
            topic or difficulty. Examples then swap places only within a stratum.
        reverse: Without `strata`, weigh each order against its reverse, so that an order by topic
            does not pass for memory. False is the test against shuffles, which needs half the
            examples but a benchmark that was shuffled before it was published.
        shard_size: Examples per shard: by default 10, or as many as fit the model's context,
            and fewer where under 200 examples are weighed against their reverse.
        n_shuffles: Scored shuffles per shard, with `strata` or `reverse=False`: by default 19, or
            more if there are few shards.
        n_permutations: Combinations of orders; by default enough for the level, at least 9,999.
        method: "permutation" is exact; "t", the sharded t-test, is asymptotic.
        correction: Across benchmarks: "holm" (FWER), "by" (FDR under any dependence) or "bh".
        alpha: The error level.

    Returns:
        One test, or for several benchmarks the discoveries among them.

    Raises:
        Declined: If a model would read running numbers, or examples sorted by length or alphabet.

    Examples:
        >>> from soric import llm
        >>> def likes_order(sequences):
        ...     return [sum(b == a + 1 for a, b in zip(s, s[1:])) for s in sequences]
        >>> llm.contamination(range(30), likes_order, rng=0).rejected
        True
    """
    alpha, method = check_alpha(alpha), check_choice(method, "method", ("permutation", "t"))
    check_choice(correction, "correction", ("holm", "by", "bh"))
    if shard_size is not None:
        shard_size = check_count(shard_size, "shard_size", least=2)
    if n_shuffles is not None:
        n_shuffles = check_count(n_shuffles, "n_shuffles", most=_MOST_SHUFFLES)
    several = isinstance(examples, Mapping)
    named = dict(examples) if isinstance(examples, Mapping) else {None: examples}
    labels = ({} if strata is None else strata) if several else {None: strata}
    if not named or not isinstance(labels, Mapping) or labels.keys() - named.keys():
        raise InputError(
            "strata", "Give at least one benchmark, and strata under the benchmarks' names."
        )
    level = alpha / len(named)
    n_permutations, seed = permutation_count(n_permutations, level), resolve_seed(rng)
    if not callable(scorer) or hasattr(scorer, "name_or_path"):
        scorer = ModelScorer(scorer)
    plans = {
        name: _plan(
            listed,
            labels.get(name),
            scorer,
            shard_size,
            repr(name) if several else "examples",
            math.ceil(math.log2(2 / level)) if reverse else 0,
        )
        for name, listed in named.items()
    }
    tests = {}
    for number, (name, shards) in enumerate(plans.items()):
        generator = stream(seed, number)
        count = n_shuffles or min(_MOST_SHUFFLES, max(19, int((10 / level) ** (1 / len(shards)))))
        compared = _against_reverse if reverse and labels.get(name) is None else _against_shuffles
        test = compared(
            shards,
            scorer,
            count,
            method=method,
            n_permutations=n_permutations,
            alpha=alpha,
            rng=generator,
        )
        made = {"shard_size": len(shards[0][0]), "stratified": labels.get(name) is not None}
        tests[name] = replace(test, seed=seed, options={**test.options, **made})
    return _corrected(tests, correction, alpha, seed) if several else tests[None]


def _corrected(
    tests: dict[Any, Contamination], correction: str, alpha: float, seed: int
) -> ContaminatedBenchmarks:
    found = adjust(Checked([test.pvalue for test in tests.values()]), correction, alpha=alpha)
    single = next(iter(tests.values()))
    assumed = dict.fromkeys(each for test in tests.values() for each in test.guarantee.assumptions)
    return ContaminatedBenchmarks(
        procedure=entries.CONTAMINATION,
        guarantee=found.guarantee.assuming(*assumed, kind=single.guarantee.kind),
        alpha=alpha,
        rejected=found.rejected,
        adjusted_source=found.adjusted,
        p=found.p,
        m=found.m,
        tests=tests,
        labels=np.fromiter(tests, object, len(tests)),
        seed=seed,
        options={"test": single.options["test"], "correction": correction},
        notes=tuple(
            Note(note.key, f"{name}: {note}") for name, test in tests.items() for note in test.notes
        ),
    )
