import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import soric
from soric import audit, llm
from soric.llm.canonical_order import shuffles_within


def remembering(known):
    """A scorer that likes each example in `known` to follow its predecessor."""

    def scorer(sequences):
        return [
            sum(
                (b == a + 1 and a in known) + np.sin(a * 7.1 + b * b)
                for a, b in itertools.pairwise(s)
            )
            for s in sequences
        ]

    return scorer


def test_pvalue_matches_enumeration():
    scores = np.random.default_rng(0).normal(size=(4, 5))
    totals = np.array([sum(picks) for picks in itertools.product(*scores)])
    found = llm.contamination_from_scores(scores[:, 0], scores[:, 1:], n_permutations=10**5, rng=0)
    assert found.pvalue == pytest.approx(np.mean(totals >= totals[0]), abs=0.006)
    assert found.guarantee.kind == "finite-sample"


def test_t_test_matches_scipy_and_is_labelled_asymptotic():
    scores = np.random.default_rng(0).normal(size=(8, 5))
    found = llm.contamination_from_scores(scores[:, 0], scores[:, 1:], method="t")
    expected = stats.ttest_1samp(scores[:, 0] - scores[:, 1:].mean(1), 0, alternative="greater")
    assert (found.statistic, found.pvalue) == pytest.approx((expected.statistic, expected.pvalue))
    assert found.guarantee.kind == "asymptotic"
    constant = llm.contamination_from_scores([1, 1], [[0], [0]], method="t")
    assert constant.pvalue == 1


def test_audits_catch_the_t_test_and_ignored_topics():
    skewed = audit.simulate(
        "llm.contamination_from_scores", "skewed_shards", method="t", n_reps=600, rng=0
    )
    assert not skewed.holds
    topics = audit.scenarios["ordered_benchmark"].using(topics=12, labelled=False)
    options = {"n_permutations": 99, "n_reps": 30, "rng": 0}
    assert audit.simulate("llm.contamination", topics, reverse=False, **options).error > 0.5
    # Over 30 runs, an error of 0.05 passes 0.17 about 1 time in 300.
    assert audit.simulate("llm.contamination", topics, **options).error < 0.17


def test_shards_are_scored_forwards_and_backwards_only():
    asked = []

    def scorer(sequences):
        asked.extend(sequences)
        return remembering(range(200))(sequences)

    found = llm.contamination(range(200), scorer, rng=0)
    assert asked[1::2] == [each[::-1] for each in asked[::2]] and len(asked) == 40
    assert found.pvalue < 0.001
    assert "reversible_order" in {each.key for each in found.guarantee.assumptions}


def test_a_low_level_gets_enough_shards():
    def links(rows):
        return (np.diff(rows) == 1).sum(axis=1)

    assert llm.contamination(range(40), links, alpha=2e-4, rng=0).rejected
    assert not llm.contamination(range(40), links, alpha=2e-4, shard_size=4, rng=0).rejected


def test_a_liking_for_neighbours_in_either_order_is_no_memory():
    found = llm.contamination(range(40), lambda rows: -np.abs(np.diff(rows)).sum(axis=1), rng=0)
    assert found.pvalue == 1


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12))
def test_shuffles_keep_strata_in_place(labels):
    strata = np.array(labels)
    orders = shuffles_within(strata, 5, np.random.default_rng(0))
    assert (strata[orders] == strata).all()
    assert (np.sort(orders) == np.arange(len(strata))).all()


def test_shuffles_are_uniform():
    orders = shuffles_within(np.array([0, 1, 0, 1, 0]), 6000, np.random.default_rng(0))
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 12 and stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_scorer_that_ignores_order_is_refused(dtype):
    def each_alone(sequences):
        return np.cumsum(-np.sqrt(np.array(sequences, dtype) + 1), axis=1)[:, -1]

    with pytest.raises(ValueError, match="read examples in sequence"):
        llm.contamination(range(40), each_alone)


def test_many_benchmarks_are_corrected_together():
    benchmarks = {
        name: range(start, start + 60) for name, start in zip("abc", (0, 100, 200), strict=True)
    }
    found = llm.contamination(benchmarks, remembering(range(100, 160)), rng=0)
    assert found.labels[found.rejected].tolist() == ["b"]
    assert found.adjusted == pytest.approx(soric.adjust(found.p, "holm").adjusted)
    assert found.p.tolist() == [test.pvalue for test in found.tests.values()]
    assert found.guarantee.error_rate == "FWER"


def test_a_single_shard_gets_enough_shuffles_and_seeds_repeat():
    options = {"alpha": 0.02, "reverse": False}
    first = llm.contamination(range(10), remembering(range(10)), **options)
    again = llm.contamination(range(10), remembering(range(10)), **options, rng=first.seed)
    assert first.options["n_shuffles"] >= 499
    assert again.pvalue == first.pvalue


@pytest.mark.parametrize(
    ("examples", "options", "message"),
    [
        ("text", {}, "list of examples"),
        ([1], {}, "needs two"),
        (range(4), {"strata": [0, 1, 2, 3]}, "nothing can be shuffled"),
        (range(4), {"strata": [0, 1]}, "strata has 2"),
        ({"a": range(4)}, {"strata": {"b": [0] * 4}}, "benchmarks' names"),
        (range(4), {"scorer": lambda sequences: sequences}, "each whole sequence"),
    ],
)
def test_bad_input_is_refused(examples, options, message):
    with pytest.raises(ValueError, match=message):
        llm.contamination(examples, **{"scorer": remembering(()), **options})


def test_too_few_orders_to_reach_the_level_are_noted():
    def scorer(rows):
        return [-r[0] - r[1] / 9 for r in rows]

    assert "reverse=False" in llm.contamination(range(8), scorer, rng=0).notes[0]
    found = llm.contamination([0, 1, 2], scorer, reverse=False, rng=0)
    assert found.pvalue == pytest.approx(1 / 6, abs=0.07)
    assert "too few distinct shuffles" in found.notes[0]
