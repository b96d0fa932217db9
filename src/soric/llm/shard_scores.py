"""The contamination test from each shard's scores in its published order and in others."""

import math
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from soric.core.arrays import Data, Floats
from soric.core.checks import check_alpha, check_choice, check_count, check_length
from soric.core.display import counted, pvalue_text
from soric.core.docstrings import documented
from soric.core.inputs import as_floats
from soric.core.labels import aligned
from soric.core.montecarlo import count_reaching, monte_carlo_pvalue
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.results import Test, result_type
from soric.core.statements import InputError, Note, option
from soric.core.tails import log_t_sf
from soric.llm import entries

Method: TypeAlias = Literal["permutation", "t"]

_MOST_PERMUTATIONS = 10**7
# Sums of single-precision terms differ by about this much when only their order changes.
ROUNDING = 1e-6


@result_type
class Contamination(Test):
    """One benchmark's test. For "permutation" the statistic is the total of `gains`.

    Attributes:
        gains: For each shard, its score in the published order minus the mean of those that
            it is compared with.
        null_statistics: The statistic under each permutation; None for the t-test.

    Examples:
        >>> from soric import llm
        >>> test = llm.contamination_from_scores([-5] * 6, [[-7, -8, -6]] * 6, rng=0)
        >>> float(test.gains[0])
        2.0
    """

    gains: Floats
    null_statistics: Floats | None = None

    plots: ClassVar[tuple[str, ...]] = ("llm.shards", "llm.resampled")

    def claim(self) -> str:
        verdict = "prefers" if self.rejected else "shows no preference for"
        return (
            f"The model {verdict} the published order at level {self.alpha:g} "
            f"(p = {pvalue_text(self.log_pvalue)}, from {counted(len(self.gains), 'shard')})."
        )

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"n_shards": len(self.gains)}


@documented(entries.CONTAMINATION_FROM_SCORES)
def contamination_from_scores(
    published: Data,
    shuffled: Data,
    *,
    method: Method = "permutation",
    n_permutations: int | None = None,
    alpha: float = 0.05,
    rng: Seed = None,
) -> Contamination:
    """The contamination test from log-likelihoods that were computed elsewhere.

    Under the null hypothesis each shard's published order is one more shuffle, independently of
    other shards. So a permutation of the benchmark picks one scored order in each shard, and a
    few shuffles per shard support a very small exact p-value.

    Args:
        published: Each shard's score in the published order; larger means likelier.
        shuffled: Shards by shuffles: scores of independent, uniform shuffles of each shard.
        method: "permutation" is exact. "t" is the sharded t-test, which is asymptotic in the
            number of shards and can exceed its level with few.
        n_permutations: By default 9,999, or 10 / alpha if that is more.
        alpha: The chance of flagging a model that never saw the benchmark.

    Returns:
        The test, with each shard's gain over its shuffles.

    Examples:
        >>> from soric import llm
        >>> test = llm.contamination_from_scores([-5] * 6, [[-7, -8, -6]] * 6, rng=0)
        >>> test.rejected
        True
    """
    alpha, method = check_alpha(alpha), check_choice(method, "method", ("permutation", "t"))
    n_permutations = permutation_count(n_permutations, alpha)
    aligned(published=published, shuffled=shuffled)
    first, others = as_floats(published, "published"), as_floats(shuffled, "shuffled", ndim=2)
    check_length(others, "shuffled", len(first), "published")
    if not others.size:
        raise InputError("shuffled", "shuffled is empty; give at least one shuffle of one shard.")
    changes = others - first[:, None]
    changes[np.abs(changes) <= ROUNDING * np.abs(others)] = 0
    if not changes.any():
        raise InputError(
            "scorer",
            "Every shuffle scores the same as the published order, so the test has no power. The "
            "scorer must read examples in sequence, not score each alone, and they must differ.",
        )
    gains = 0.0 - changes.mean(axis=1)
    guarantee = entries.CONTAMINATION.guarantee(alpha)
    options: dict[str, Any] = {"test": method, "n_shuffles": others.shape[1]}
    seed, draws, notes = None, None, []
    if method == "t":
        if len(gains) < 2:
            raise InputError(
                "shard_size", f"The t-test needs at least two shards. Lower {option('shard_size')}."
            )
        guarantee = guarantee.assuming(entries.MANY_SHARDS, kind="asymptotic")
        spread = gains.std(ddof=1) / math.sqrt(len(gains))
        statistic = gains.mean() / spread if spread else math.nan
        log_pvalue = float(log_t_sf(statistic, len(gains) - 1)) if spread else 0.0
        notes += (
            [] if spread else [Note("no_spread", "All shards gain the same, so t is undefined.")]
        )
    else:
        seed, options["n_permutations"] = resolve_seed(rng), n_permutations
        generator, totals = stream(seed), np.zeros(n_permutations)
        orders = np.column_stack([np.zeros(len(first)), changes])
        for shard in orders:
            totals += shard[generator.integers(len(shard), size=n_permutations)]
        statistic = gains.sum()
        draws = statistic + totals
        log_pvalue = math.log(monte_carlo_pvalue(count_reaching(statistic, draws), n_permutations))
        # A short shard has few orders, so its best one recurs among the shuffles.
        all_best = (orders == orders.max(axis=1, keepdims=True)).mean(axis=1).tolist()
        if max(1 / (n_permutations + 1), math.prod(all_best)) > alpha:
            text = f"There are too few distinct shuffles or permutations to reach {alpha:g}."
            notes.append(Note("few_draws", text))
    return Contamination(
        procedure=entries.CONTAMINATION,
        guarantee=guarantee,
        alpha=alpha,
        statistic=float(statistic),
        log_pvalue=log_pvalue,
        gains=gains,
        null_statistics=draws,
        seed=seed,
        options=options,
        notes=tuple(notes),
    )


def permutation_count(asked: int | None, level: float) -> int:
    """The number of permutations: by default enough to resolve p-values near `level`."""
    needed = min(max(9999, math.ceil(10 / level) - 1), _MOST_PERMUTATIONS)
    return check_count(
        needed if asked is None else asked, "n_permutations", most=_MOST_PERMUTATIONS
    )
