"""Related items and examples that no label marks."""

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr

from soric import audit, llm
from soric.core.statements import Declined
from soric.core.waves import cosine_waves
from soric.llm.runs import stricter, true_level
from soric.llm.sorted_examples import check_unsorted
from tests.cli.runner import run_soric

QUICK = {"n_permutations": 199, "n_shuffles": 9}
SAME_SUBJECTS = ", if new items have the same mix of subjects."
UNITS = "related_neighbours", "independent_items", "independent_clusters"


def keys(result):
    return {note.key for note in result.notes}


def test_waves_match_their_definition():
    series, angles = np.random.default_rng(0).normal(size=50), np.pi * (np.arange(50) + 0.5) / 50
    assert cosine_waves(series) == pytest.approx(
        [series @ np.cos(k * angles) / 5 for k in range(1, 50)]
    )


def share_found(runs, **settings):
    """For the default and for McNemar's test, the share of tables with a real difference."""
    scene = audit.scenarios["leaderboard"].using(tasks=1, labelled=False, **settings)
    rng = np.random.default_rng(0)
    tables = [scene.sample(rng).args[0] for _ in range(runs)]
    return [
        np.mean([llm.compare(t, correction="holm", cluster=c).rejected.any() for t in tables])
        for c in (None, "none")
    ]


@pytest.mark.long
@pytest.mark.parametrize(("items", "passage"), [(200, 4), (200, 10), (200, 30), (60, 4)])
def test_two_models_hold_the_level_in_unmarked_runs(items, passage):
    default, mcnemar = share_found(600, models=2, items=items, gap=0, passage=passage)
    assert default < 0.05 + 0.018 < mcnemar  # Two standard errors.


@pytest.mark.long
@pytest.mark.parametrize(("items", "gap", "loss"), [(200, 0.115, 0.1), (1000, 0.052, 0.055)])
def test_what_the_allowance_for_runs_costs_independent_items(items, gap, loss):
    default, mcnemar = share_found(2000, models=2, items=items, gap=gap)
    # It costs 0.083 and 0.044, with standard errors of 0.006 and 0.005.
    assert mcnemar > 0.75 and mcnemar - loss < default <= mcnemar


@pytest.mark.long
@pytest.mark.parametrize(
    ("settings", "runs"),
    [
        ({}, 1500),
        ({"uneven": True, "share": 0.08}, 1500),
        ({"items": 1000, "passage": 40, "share": 0.025}, 1500),
        ({"tasks": 10, "share": 0.04}, 300),
    ],
)
def test_a_dozen_faint_runs_hold_the_level(settings, runs):
    scene, options = audit.scenarios["faint_runs"].using(**settings), {"n_draws": 199, "rng": 0}
    margin = 2 * (0.05 * 0.95 / runs) ** 0.5
    assert audit.simulate("llm.compare", scene, n_reps=runs, **options).error < 0.05 + margin
    assert audit.simulate("llm.compare", scene, n_reps=300, cluster="none", **options).error > 0.1


@pytest.mark.long
@pytest.mark.parametrize("alpha", [0.01, 0.002])
def test_a_dozen_faint_runs_hold_low_levels(alpha, monkeypatch):
    # Normal runs of one length have a total that is independent of the interval's width, so each
    # table gives its chance of a miss. Over 1,500 the standard error is under 0.1 alpha.
    n, passage, inflation = 192, 16, 2.5

    def error():
        rng, chances = np.random.default_rng(0), []
        for _ in range(1500):
            shared = rng.normal(0, ((inflation - 1) / passage) ** 0.5, n // passage)
            gaps = rng.normal(size=n) + shared.repeat(passage)
            scores = np.column_stack([gaps, -gaps]) / 2
            found = llm.compare(scores, alpha=alpha, n_draws=99, rng=0)
            reach = min(found.upper[0] - gaps.mean(), gaps.mean() - found.lower[0])
            chances.append(2 * ndtr(-reach * (n / inflation) ** 0.5))
        return np.mean(chances)

    assert error() < 1.15 * alpha
    monkeypatch.setattr("soric.llm.runs._TAIL", 0)
    assert error() > 1.4 * alpha


def test_the_far_tail_starts_at_each_tests_share_of_five_percent():
    levels = np.array([0.5, 0.02, 0.005, 0.001, 1e-12])
    asked = stricter(levels, 0.2, tests=10)
    assert asked[:3] == pytest.approx(levels[:3]) and (asked[3:] < levels[3:] / 2).all()
    assert true_level(asked, 0.2, tests=10) / levels == pytest.approx(1)


@pytest.mark.long
@pytest.mark.parametrize(("passage", "share"), [(96, 0.01), (48, 0.06), (24, 0.5)])
def test_a_few_subjects_hold_the_level_for_their_own_mean(passage, share):
    scene = audit.scenarios["faint_runs"].using(passage=passage, share=share, own=True)
    found = audit.simulate("llm.compare", scene, n_reps=600, n_draws=199, rng=0)
    assert found.error < 0.05 + 0.018  # Two standard errors.


def test_a_few_plain_runs_widen_the_interval():
    scene = audit.scenarios["faint_runs"].using(passage=48, share=0.5)
    scores = scene.sample(np.random.default_rng(0)).args[0]
    found, plain = (llm.compare(scores, cluster=c, n_draws=199, rng=0) for c in (None, "none"))
    assert "runs" in keys(found) and found.se > 2 * plain.se


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({}, "related_neighbours"),
        ({"cluster": "none"}, "independent_items"),
        ({"test": "t"}, "independent_items"),
        ({"cluster": np.arange(60) // 2}, "independent_clusters"),
    ],
)
def test_the_guarantee_says_which_subjects_it_speaks_for(options, key):
    passed = np.random.default_rng(0).random((60, 2)) < 0.5
    for call in llm.compare, llm.ranks:
        found = call(passed, n_draws=199, rng=0, **options)
        assert [each.key for each in found.guarantee.assumptions if each.key in UNITS] == [key]
        assert found.claim().endswith(SAME_SUBJECTS) == (key == "related_neighbours")


@pytest.mark.parametrize(("items", "passage"), [(1200, 100), (200, 40)])
def test_runs_too_long_to_stand_for_new_subjects_are_disclaimed(items, passage):
    scene = audit.scenarios["faint_runs"].using(items=items, passage=passage, share=0.01)
    found = llm.compare(scene.sample(np.random.default_rng(0)).args[0], n_draws=199, rng=0)
    assert found.claim().endswith(SAME_SUBJECTS)
    assert "at most 40 items and at most a twelfth" in found.guarantee.assumptions[0]


def test_a_panel_says_which_subjects_it_speaks_for_where_no_runs_show():
    panel = np.random.default_rng(0).random((200, 5)), list("abcde")
    for cluster in None, "none":
        found = llm.judges(*panel, bounds=(0, 1), cluster=cluster)
        assert found.claim().endswith(SAME_SUBJECTS) == (cluster is None)


def test_labels_on_the_first_rows_pay_little_for_runs_that_are_not_there():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(20):
        args = audit.scenarios["biased_judge"].sample(rng).args
        found, plain = llm.corrected_mean(*args), llm.corrected_mean(*args, cluster="none")
        ratios.append((found.upper - found.lower) / (plain.upper - plain.lower))
    assert np.mean(ratios) < 1.03


def test_runs_are_found_among_so_many_models_that_no_row_recurs():
    scene = audit.scenarios["leaderboard"].using(tasks=1, models=40, passage=10, labelled=False)
    passed = scene.sample(np.random.default_rng(0)).args[0]
    assert "runs" in keys(llm.compare(passed, correction="holm"))


def test_the_allowance_for_runs_never_lowers_a_pvalue():
    for passed in np.random.default_rng(0).random((20, 60, 2)) < [0.4, 0.6]:
        found, exact = llm.compare(passed), llm.compare(passed, cluster="none")
        assert found.p >= exact.p and found.lower <= exact.lower and found.upper >= exact.upper
        assert "rare_items" not in keys(found)


@pytest.mark.parametrize(
    ("name", "scene", "settings"),
    [
        ("compare", "leaderboard", {"gap": 0, "tasks": 1, "labelled": False}),
        ("ranks", "near_ties", {"step": 0, "labelled": False}),
        ("judges", "entangled_judges", {"leaning": 0, "families": 12, "members": 1}),
        ("corrected_mean", "biased_judge", {"marked": False}),
    ],
)
def test_level_holds_in_runs_and_fails_without_the_check(name, scene, settings):
    # Over 80 runs, an error of 0.05 passes 0.13 about 1 time in 400.
    scenario = audit.scenarios[scene].using(passage=12, **settings)
    options = {"n_reps": 80, "rng": 0} | ({"n_draws": 199} if name == "compare" else {})
    assert audit.simulate(f"llm.{name}", scenario, **options).error < 0.13
    assert audit.simulate(f"llm.{name}", scenario, cluster="none", **options).error > 0.13


def test_runs_keep_most_of_the_power_of_their_labels():
    scene = audit.scenarios["leaderboard"].using(tasks=1, items=1000, passage=5, gap=0.1)
    marked, unmarked = (
        audit.simulate(
            "llm.compare", scene.using(labelled=labelled), n_draws=199, n_reps=40, rng=0
        ).power
        for labelled in (True, False)
    )
    assert marked > 0.7 and unmarked > marked - 0.1  # Two standard errors of their difference.


def test_independent_items_seldom_raise_the_alarm_even_when_sorted():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        passed = rng.normal(size=(150, 1)) + rng.normal(size=(150, 3)) > 0
        alarms += "runs" in keys(llm.compare(passed, correction="holm"))
        ordered = passed[np.lexsort(passed.T)]
        assert "runs" not in keys(llm.compare(ordered, correction="holm"))
    assert alarms <= 7  # A rate of 0.03 passes this 1 time in 100.


def test_runs_change_the_guarantee_and_the_command_can_waive_them(tmp_path):
    scene = audit.scenarios["leaderboard"].using(tasks=1, passage=10, labelled=False)
    passed = scene.sample(np.random.default_rng(0)).args[0][0] * 1
    found = llm.compare(passed, correction="holm", rng=0)
    assert found.guarantee.kind == "asymptotic"
    assert "related_neighbours" in {each.key for each in found.guarantee.assumptions}
    pl.DataFrame(passed, schema=list("abcd"), orient="row").write_csv(file := tmp_path / "s.csv")
    for flags, noted in ([], True), (["--cluster", "none"], False):
        assert ("look alike" in str(run_soric("compare", file, "--json", *flags).json)) == noted


def test_hashed_ids_do_not_part_related_items():
    rng = np.random.default_rng(0)
    scene = audit.scenarios["leaderboard"].using(tasks=1, passage=10, labelled=False)
    frame = pl.DataFrame(scene.sample(rng).args[0][0] * 1, schema=list("abcd"), orient="row")
    frame = frame.with_columns(id=pl.Series([f"x{rng.bytes(6).hex()}" for _ in range(len(frame))]))
    assert "runs" in keys(llm.compare(frame, correction="holm"))


def test_judges_cluster_repeated_items_as_one():
    scores, families = audit.scenarios["entangled_judges"].sample(np.random.default_rng(0)).args
    once = llm.judges(scores, families, bounds=(-9, 9), leanings="normal", cluster="none")
    items = np.tile(np.arange(len(scores)), 3)
    thrice = llm.judges(scores[items], families, bounds=(-9, 9), leanings="normal", cluster=items)
    assert (*thrice.lower, *thrice.upper) == pytest.approx((*once.lower, *once.upper))


def test_a_shared_topic_does_not_pass_for_memory():
    scene = audit.scenarios["worded_benchmark"]
    # Over 60 runs, an error of 0.05 passes 0.14 about 1 time in 300.
    assert audit.simulate("llm.contamination", scene, n_reps=60, rng=0, **QUICK).error < 0.14
    one = np.zeros(100)  # One stratum vouches for the order, which is the unguarded test.
    assert audit.simulate("llm.contamination", scene, n_reps=10, rng=0, strata=one).error > 0.8
    trained = scene.using(memory=8.0)
    assert audit.simulate("llm.contamination", trained, n_reps=20, rng=0, **QUICK).power > 0.8


@pytest.mark.long
@pytest.mark.parametrize("examples", [40, 100])
def test_nor_does_a_faint_topic(examples):
    scene = audit.scenarios["worded_benchmark"].using(topical=0.1, examples=examples)
    options = {"n_reps": 600, "rng": 0, **QUICK}
    assert audit.simulate("llm.contamination", scene, **options).error < 0.05 + 0.018  # Two errors.
    assert audit.simulate("llm.contamination", scene, reverse=False, **options).error > 0.1


@pytest.mark.long
@pytest.mark.parametrize("n", [20, 60])
def test_nor_does_a_topic_that_no_word_shows_and_that_adds_noise(n):
    rng = np.random.default_rng(0)

    def share_flagged(memory, runs, **options):
        flagged = 0
        for _ in range(runs):
            topic = np.cumsum(rng.random(n) < 0.3)
            same = topic[:, None] == topic
            links = memory * np.eye(n, k=1) + same + rng.normal(size=(n, n)) * (1 + same)

            def scorer(orders, links=links):
                return [links[order[:-1], order[1:]].sum() for order in orders]

            flagged += llm.contamination(range(n), scorer, rng=rng, **QUICK, **options).rejected
        return flagged / runs

    assert share_flagged(0, 2000) < 0.05 + 0.01  # Two standard errors.
    assert share_flagged(0, 200, reverse=False) > 0.2
    assert share_flagged(10 / n**0.5, 200) > 0.75


def test_running_numbers_are_declined():
    terms = np.random.default_rng(0).integers(99, size=(40, 2))
    check_unsorted([f"{a} + {b}" for a, b in terms], "examples")
    with pytest.raises(Declined, match="first number"):
        check_unsorted([f"Q{i}: {a} + {b}" for i, (a, b) in enumerate(terms)], "examples")


def test_a_benchmark_in_the_order_of_its_subjects_keeps_its_power():
    rng, found = np.random.default_rng(0), []
    for _ in range(20):
        gaps = rng.normal(0, 0.15, (16, 2))
        chances = (gaps - gaps.mean(axis=0) + np.array([0.5, 0.56])).repeat(150, axis=0)
        found.append(llm.compare(1 * (rng.random(chances.shape) < chances), rng=0).n_rejected)
    assert sum(found) >= 19  # McNemar's test finds nearly all. Taken for runs, 0.78 are found.


@pytest.mark.parametrize(("key", "what"), [(len, "lengths"), (str.casefold, "alphabet")])
def test_sorted_examples_are_declined(key, what):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("abcDEF "), size)) for size in rng.integers(5, 80, 60)]
    check_unsorted(texts, "examples")
    for reverse in False, True:
        with pytest.raises(Declined, match=what):
            check_unsorted(sorted(texts, key=key, reverse=reverse), "examples")


def test_a_small_benchmark_on_topics_gets_enough_shards():
    scene = audit.scenarios["worded_benchmark"].using(examples=40, memory=15.0)
    options = {"n_reps": 10, "rng": 0, **QUICK}
    assert audit.simulate("llm.contamination", scene, **options).power > 0.7
    assert audit.simulate("llm.contamination", scene, shard_size=10, **options).power < 0.4
