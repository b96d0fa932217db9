import itertools
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import soric
from soric import audit, llm
from soric.llm import paired
from tests.support import CONFIDENCE, reference_cases


def discordant(wins, losses, same=10):
    return np.array([[1, 0]] * wins + [[0, 1]] * losses + [[1, 1]] * same)


def graded(seed=0, shape=(2, 60, 3)):
    return np.random.default_rng(seed).normal(np.arange(shape[-1]) * 0.4, 1, shape)


def test_nine_against_one():
    found = llm.compare(discordant(9, 1))
    assert found.p[0] == found.adjusted[0] == pytest.approx(0.021484375)
    assert (found.difference[0], found.seed, found.guarantee.kind) == (0.4, None, "finite-sample")


@pytest.mark.parametrize("case", reference_cases("llm"))
def test_outside_values(case):
    options = {"cluster": "none"} | case["options"]
    found = llm.compare(np.array(case["scores"]), correction="holm", **options)
    for name, value in case["expected"].items():
        assert getattr(found, name)[0] == pytest.approx(value, rel=1e-9)


@given(st.integers(0, 60), st.integers(0, 60))
def test_mcnemar_is_the_binomial_test(wins, losses):
    expected = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1
    found = llm.compare(discordant(wins, losses))
    assert found.p[0] == pytest.approx(expected)
    assert -1 <= found.lower[0] <= found.difference[0] <= found.upper[0] <= 1
    assert found.lower[0] < found.upper[0]


@pytest.mark.parametrize("clustered", [False, True])
def test_max_t_matches_enumeration_with_missing_items(clustered):
    scores = graded(3, (18 if clustered else 9, 4)).round(1) * [1, 1, 1, 2]
    scores[[0, 4], 1] = np.nan
    gaps = np.nan_to_num([a - b for a, b in itertools.combinations(scores.T, 2)]).T
    gaps = gaps[:9] + gaps[9:] if clustered else gaps
    flips = np.array(list(itertools.product([1, -1], repeat=9)))
    t = np.abs(flips @ gaps) / np.sqrt((gaps**2).sum(axis=0))
    order, adjusted = np.argsort(-t[0]), np.empty(6)
    steps = [np.mean(t[:, order[k:]].max(axis=1) >= t[0, j] - 1e-9) for k, j in enumerate(order)]
    adjusted[order] = np.maximum.accumulate(steps)
    cluster = np.arange(18) % 9 if clustered else None
    found = llm.compare(scores, cluster=cluster, test="sign-flip", n_draws=40_000, rng=0)
    assert found.p == pytest.approx(np.mean(t >= t[0] - 1e-9, axis=0), abs=0.01)
    assert found.adjusted == pytest.approx(adjusted, abs=0.01)
    assert found.difference[0] == pytest.approx(np.nanmean(scores[:, 0] - scores[:, 1]))


def test_max_t_gives_way_to_holm_where_few_items_differ_from_the_baseline():
    # Equal models with 2% errors give such a table, a spotless baseline, about one time in eight.
    errors = np.arange(100)[:, None] < [0, 7, *[2] * 58]
    found = llm.compare(~errors, baseline=0, rng=0)
    assert found.adjusted[0] == pytest.approx(59 / 64)
    assert (found.options["correction"], found.guarantee.kind) == ("holm", "finite-sample")
    assert "Holm's correction is used" in found.notes[-1]
    many = llm.compare(discordant(20, 10)[:, [0, 1, 1]], baseline=0, rng=0)
    assert many.options["correction"] == "max-t"


@pytest.mark.parametrize("scores", [graded(), graded() > 2])
def test_block_size_does_not_change_the_result(monkeypatch, scores):
    expected = llm.compare(scores, n_draws=500, rng=1).to_dict()
    monkeypatch.setattr(paired, "_BLOCK", 64)
    assert llm.compare(scores, n_draws=500, rng=1).to_dict() == expected


def test_strong_differences_pass_below_the_resolution_of_the_resamples():
    found = llm.compare(graded(0, (400, 2)) * [1, 3], correction="holm", n_draws=99, rng=0)
    assert found.p[0] < 1e-6


@pytest.mark.parametrize("test", ["sign-flip", "t"])
def test_equal_scores_give_no_false_certainty(test):
    zeros = llm.compare(np.zeros((200, 2)), test=test)
    assert zeros.p[0] == 1 and np.isnan(zeros.se[0])
    assert 0.01 < zeros.upper[0] == -zeros.lower[0] < 0.03
    assert "does not show that the models are equal" in zeros.notes[0]
    sweep = llm.compare(np.tile([0.9, 0.1], (4, 1)), test=test)
    assert sweep.p[0] == pytest.approx(1 / 8) and sweep.lower[0] <= 0
    unseen = 1 - 0.025 ** (1 / 20)  # On a scale to 10, such a share of items might drop to 0.
    assert llm.compare(np.full((20, 2), 7.0), test=test).upper[0] == pytest.approx(7 * unseen, 0.01)
    assert llm.compare([[1, 0]] * 50, cluster=[0] * 50, test=test).p[0] == 1


@pytest.mark.parametrize("level", [0.05, 0.001, 1e-5])
@pytest.mark.parametrize("items", [10, 40])
def test_exact_coverage_with_rare_differences(level, items):
    counts = np.array([(w, x) for w in range(items + 1) for x in range(items + 1 - w)])
    tasks = [discordant(w, x, items - w - x) for w, x in counts]
    found = llm.compare(np.array(tasks), correction="holm", alpha=min(0.9, level * len(tasks)))
    lower, upper = found.moments.intervals(np.full(len(tasks), level), "bounded", maximum=False)
    table = np.column_stack([counts, items - counts.sum(axis=1)])
    for win, loss in itertools.product([0.02, 0.1, 0.2, 0.3, 0.5], [0.001, 0.05, 0.3]):
        chance = stats.multinomial.pmf(table, items, [win, loss, 1 - win - loss])
        assert chance[(lower > win - loss) | (upper < win - loss)].sum() <= level


def test_corrections_are_the_library_ones():
    scores = graded(1, (4, 80, 3)) > 0
    for correction in ("holm", "bh", "by"):
        found = llm.compare(scores, correction=correction)
        assert found.adjusted == pytest.approx(soric.adjust(found.p, correction).adjusted)
    tree = llm.compare(scores, correction="tree", domains=dict(enumerate("aabb")))
    layers = [np.arange(12) // 6, np.arange(12) // 3]
    assert (tree.rejected == soric.structured.tree_bh(tree.p, layers).rejected).all()
    with pytest.raises(ValueError, match="no domain: 1, 2, 3"):
        llm.compare(scores, correction="tree", domains={0: "a"})


def test_fdr_reports_intervals_only_for_discoveries_at_the_fcr_level():
    found = llm.compare(graded(1, (4, 80, 3)) > 0, correction="bh")
    assert 0 < found.n_rejected < found.m
    levels = np.where(found.rejected, 0.05 * found.n_rejected / found.m, np.nan)
    np.testing.assert_allclose(
        found.lower, found.moments.intervals(levels, "bounded", maximum=False)[0]
    )
    assert np.isnan(found.upper[~found.rejected]).all()
    assert found.interval_guarantee.error_rate == "FCR"


def test_every_layout_gives_one_result():
    scores, names = (graded(2, (2, 30, 3)) > 0) * 1, ["a", "b", "c"]
    expected = llm.compare(scores, models=names, baseline="B", rng=0, n_draws=199)
    assert expected.model.tolist() == ["a", "c"] * 2 and set(expected.versus) == {"b"}
    rows = [(names[m], t, i, scores[t, i, m]) for t, i, m in np.ndindex(scores.shape)]
    long = pd.DataFrame(rows, columns=["model", "task", "item", "score"])
    wide = long.pivot(index=["task", "item"], columns="model", values="score")
    by_model = {t: dict(zip(names, scores[t].T, strict=True)) for t in range(2)}
    series = {t: {n: wide.loc[t][n][:: 1 if n == "a" else -1] for n in names} for t in range(2)}
    by_task = {t: wide.loc[t] for t in range(2)}
    arrow = pl.from_pandas(long).to_arrow()
    for layout in (long, pl.from_pandas(long), arrow, wide, by_model, series, by_task):
        found = llm.compare(layout, baseline="b", rng=0, n_draws=199)
        assert found.to_dict() == expected.to_dict()
    json.dumps(expected.to_dict(), allow_nan=False)


def test_a_wide_frame_takes_a_cluster_label_per_row():
    scores, cluster = graded(0, (30, 2)), np.arange(30) // 3
    expected = llm.compare(scores, cluster=cluster, test="t").se
    frame = pd.DataFrame(scores, columns=["a", "b"])
    assert llm.compare(frame, cluster=cluster, test="t").se == pytest.approx(expected)
    named = frame.assign(story=cluster)
    assert llm.compare(named, cluster="story", test="t").se == pytest.approx(expected)


@pytest.mark.parametrize(
    ("gap", "discordance", "m"), [(0.05, 0.2, 1), (0.1, 0.3, 50), (0.1, 0.1, 1)]
)
def test_items_needed_reach_the_power(gap, discordance, m):
    size = llm.items_needed(gap, discordance=discordance, m=m)
    differing = np.arange(size + 1)
    wins = stats.binom.isf(0.025 / m, differing, 0.5)
    hit = stats.binom.sf(wins, differing, (1 + gap / discordance) / 2)
    assert 0.8 <= stats.binom.pmf(differing, size, discordance) @ hit < 0.97


def test_items_needed_from_data():
    found = llm.compare(discordant(1000, 1000, 8000))
    assert found.items_needed(0.05)[0] == pytest.approx(
        llm.items_needed(0.05, discordance=0.2), 0.02
    )
    assert llm.items_needed(0.5, sd=1) == pytest.approx(34, abs=4)  # Cohen's table for d = 0.5.


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        (np.ones((5, 1)), {}, "needs two models"),
        (np.ones(5), {}, "items by models"),
        (np.ones((0, 2)), {}, "in common"),
        (np.ones((2, 3000)), {}, "models in columns"),
        ([[1, np.inf]], {}, "finite"),
        ([[1, np.nan], [np.nan, 1]], {}, "in common"),
        ({"a": [1, 0], "b": [1]}, {}, "1 entries"),
        ({"a": [1], "b": [1]}, {"baseline": "c"}, "no model 'c'"),
        (np.ones((5, 2)), {"cluster": [1]}, "cluster has 1"),
        (np.ones((5, 2)), {"metric": "acc"}, "needs files"),
    ],
)
def test_bad_input_is_refused(scores, options, message):
    with pytest.raises(ValueError, match=message):
        llm.compare(scores, **options)


def test_ranks_match_their_definition():
    scores = graded(0, (150, 6)) > 0.8
    pairs = list(itertools.permutations(range(6), 2))
    wins = np.array([np.sum(scores[:, a] > scores[:, b]) for a, b in pairs])
    differing = np.array([np.sum(scores[:, a] != scores[:, b]) for a, b in pairs])
    p = stats.binom.sf(wins - 1, differing, 0.5)
    shown = list(itertools.compress(pairs, soric.adjust(p, "holm").rejected))
    found = llm.ranks(scores, models=list("abcdef"), cluster="none")
    assert found.lower.tolist() == [1 + sum(b == j for _, b in shown) for j in range(6)]
    assert found.upper.tolist() == [6 - sum(a == j for a, _ in shown) for j in range(6)]
    assert found.estimate.tolist() == stats.rankdata(-scores.mean(0), "min").tolist()
    assert found.could_be_best[0] == "f" and "a" not in found.could_be_best


def test_ranks_weigh_tasks_equally():
    tasks = {"small": np.tile([1, 0], (20, 1)), "large": discordant(0, 100, 300)}
    found = llm.ranks(tasks, rng=0)
    assert found.mean == pytest.approx([0.875, 0.5])
    assert (found.could_be_best, found.guarantee.kind) == (("0",), "asymptotic")
    assert llm.ranks(tasks, task="large").could_be_best == ("1",)
    assert llm.ranks(np.ones((30, 3))).upper.tolist() == [3, 3, 3]


def test_bootstrap_ranks_fail_on_near_ties_where_these_hold():
    rng, scene = np.random.default_rng(0), audit.scenarios["near_ties"]
    ours, bootstrap, truth = [], [], np.arange(8, 0, -1)
    for _ in range(60):
        scores = scene.sample(rng).args[0]
        means = scores[rng.integers(500, size=(100, 500))].mean(axis=1)
        lower, upper = np.percentile(stats.rankdata(-means, axis=1), [2.5, 97.5], axis=0)
        bootstrap.append(((lower <= truth) & (truth <= upper)).all())
        found = llm.ranks(scores)
        ours.append(((found.lower <= truth) & (truth <= found.upper)).all())
    assert np.mean(bootstrap) < 0.75 and np.mean(ours) >= 0.95


WIDE, UNIT = {"bounds": (-10, 10)}, {"bounds": (0, 1)}


def test_judges_interval_matches_its_definition():
    scores, families = graded(0, (40, 5)), ["x", "x", "x", "y", "z"]
    by_family = np.column_stack([scores[:, :3].mean(axis=1), scores[:, 3:]])
    parts = [stats.t.isf(0.025, len(m) - 1) * stats.sem(m) for m in map(by_family.mean, (0, 1))]
    options = {"baseline": np.zeros((40, 5)), "bounds": (-3, 5), "leanings": "normal"}
    found = llm.judges(scores, families, **options)
    weights = np.random.default_rng(0).dirichlet(np.ones(41), 400_000)
    for end, share, limit in (-8, 0.025, found.lower), (8, 0.975, found.upper):
        gaffke = np.quantile(weights @ np.append(by_family.mean(axis=1), end), share)
        reach = np.hypot(parts[0], max(parts[1], abs(gaffke - by_family.mean())))
        assert abs(limit[0] - by_family.mean()) == pytest.approx(reach, rel=2e-3)  # A saddlepoint.
    again = llm.judges(scores, families, null=found.lower[0], **options)
    assert again.pvalue[0] == pytest.approx(0.05)
    copied = llm.judges(scores[:, [0, 1, 2, 3, 4, 4, 4]], [*families, "z", "z"], **WIDE)
    assert copied.lower == pytest.approx(llm.judges(scores, families, **WIDE).lower)


def test_judges_effective_number_and_agreement():
    rng, family = np.random.default_rng(0), np.arange(3).repeat(4)
    truth = rng.normal(size=5000)
    scores = truth[:, None] + rng.normal(rng.normal(size=(5000, 3))[:, family]) + 1
    for known in (truth, None):
        found = llm.judges(scores, family, truth=known, **WIDE)
        assert (found.within_family, found.between_families) == pytest.approx((0.5, 0), abs=0.03)
        assert found.effective_judges == pytest.approx(12 / (1 + 3 * 0.5), rel=0.05)
    assert llm.judges(scores, family, truth=truth, **WIDE).bias == pytest.approx(
        np.ones(12), abs=0.1
    )


def test_judges_pair_by_name_and_refuse_certainty():
    ours, base = (pd.DataFrame(graded(seed, (30, 3)), columns=list("abc")) for seed in (0, 1))
    found = llm.judges(ours, {"c": 2, "a": 1, "b": 1}, baseline=base[["c", "a", "b"]], **WIDE)
    in_order = llm.judges(ours.to_numpy(), [1, 1, 2], baseline=base.to_numpy(), **WIDE)
    assert found.upper == pytest.approx(in_order.upper)
    assert llm.judges(ours, [1, 1, 1], **WIDE).upper[0] == 10
    assert llm.judges(ours, [1, 2, 3], baseline=ours, **WIDE).pvalue[0] == 1
    with pytest.raises(ValueError, match="does not place these judges: c"):
        llm.judges(ours, {"a": 1, "b": 2}, **WIDE)


def test_naive_analysis_fails_under_entangled_judges():
    scene = audit.scenarios["entangled_judges"].using(labelled=False)
    assert not audit.simulate("llm.judges", scene, n_reps=60, confidence=CONFIDENCE, rng=0).holds


@pytest.mark.parametrize("alpha", [0.05, 0.001])
@pytest.mark.parametrize("items", [30, 100])
def test_judges_cover_rare_failures(alpha, items):
    failures = np.arange(items + 1)
    passed = (np.arange(items) >= count for count in failures)
    found = [llm.judges(np.tile(each, (3, 1)).T, [1, 2, 3], alpha=alpha, **UNIT) for each in passed]
    lower, upper = np.array([(each.lower[0], each.upper[0]) for each in found]).T
    for rate in np.linspace(0.001, 0.999, 999):
        missed = (lower > 1 - rate) | (upper < 1 - rate)
        assert stats.binom.pmf(failures, items, rate)[missed].sum() <= alpha


@pytest.mark.parametrize("top", [1, 2, 5, 20, 100, 1000])
def test_judges_of_pass_and_fail_reach_clopper_and_pearson(top):
    scores = top * np.tile(np.arange(60) >= 3, (3, 1)).T
    exact = stats.binomtest(57, 60).proportion_ci()
    assert llm.judges(scores, [1, 2, 3], bounds=(0, top)).lower[0] == pytest.approx(
        top * exact.low, rel=1e-3
    )


def test_judges_allow_for_items_too_rare_to_be_seen():
    scores = np.random.default_rng(0).normal(0.9, 1e-4, (50, 3))
    unseen = 1 - 0.025 ** (1 / 50)  # The largest share that 50 items may all have missed.
    found = llm.judges(scores, [1, 2, 3], **UNIT)
    assert found.lower[0] == pytest.approx(0.9 * (1 - unseen), abs=1e-3)
    assert found.upper[0] == pytest.approx(0.9 + 0.1 * unseen, abs=1e-3)
    lead = llm.judges(scores, [1, 2, 3], baseline=np.full((50, 3), 0.9), **UNIT)
    assert (lead.lower[0], lead.upper[0]) == pytest.approx((-unseen, unseen), abs=1e-3)


def test_judges_bound_a_system_that_never_fails():
    found = llm.judges(np.ones((50, 3)), [1, 2, 3], **UNIT)
    assert (found.lower[0], found.upper[0]) == pytest.approx((0.025 ** (1 / 50), 1), abs=1e-3)


@pytest.mark.parametrize("unit", [20, 200, 1000])
def test_judges_lead_is_the_same_on_any_scale(unit):
    ours, base = np.random.default_rng(0).beta([[[8]], [[5]]], 2, (2, 60, 4))
    plain, scaled = (
        llm.judges(u * ours, range(4), baseline=u * base, bounds=(0, u)) for u in (1, unit)
    )
    assert scaled.pvalue == pytest.approx(plain.pvalue)
    assert scaled.options["bounds"] == (0, unit)
    assert llm.judges(-unit * ours, range(4), bounds=(-unit, 0)).upper == pytest.approx(
        -unit * llm.judges(ours, range(4), **UNIT).lower
    )


def test_judges_take_and_state_the_scale():
    scores = np.full((50, 3), 4.0)
    unseen = 1 - 0.025 ** (1 / 50)
    found = llm.judges(scores, range(3), bounds=(1, 7))
    assert (found.lower[0], found.upper[0]) == pytest.approx(
        (4 - 3 * unseen, 4 + 3 * unseen), abs=2e-3
    )
    assert found.guarantee.assumptions[-1] == "The scale runs from 1 to 7."
    with pytest.raises(ValueError, match=r"baseline\[0, 0\] is 8.*outside bounds=\(1, 7\)"):
        llm.judges(scores, range(3), baseline=2 * scores, bounds=(1, 7))


def test_judges_never_guess_the_scale():
    harmless = np.ones((100, 3))  # On a scale from 1 to 10, where 1 item in 100 gets 10.
    assert llm.judges(harmless, range(3), bounds=(1, 10)).upper[0] > 1.09
    with pytest.raises(TypeError, match="bounds"):
        llm.judges(harmless, range(3))
    with pytest.raises(ValueError, match="Give bounds="):
        llm.judges(harmless, range(3), bounds=None)


def test_judges_allow_for_leanings_that_crowd_below_the_top():
    scores = np.arange(5000)[:, None] % 100 >= [1, 2, 3, 10]
    failing, t = 0.04, stats.t.isf(0.025, 3)
    variance = np.var([0.01, 0.02, 0.03, 0.1], ddof=1) / (failing * (1 - failing)) ** 2
    odds = failing / (1 - failing) * np.exp(t * np.sqrt(variance / 4 + variance**2 / 6))
    assert llm.judges(scores, range(4), **UNIT).lower[0] == pytest.approx(1 / (1 + odds), abs=1e-3)


def test_other_levels_match_new_runs():
    scores, families = graded(0, (60, 6)) > 0.8, [1, 1, 2, 3, 4, 5]
    order, panel = llm.ranks(scores), llm.judges(scores, families, **UNIT)
    for alpha in (1e-6, 0.01, 0.5):
        best = len(llm.ranks(scores, alpha=alpha).could_be_best)
        assert order.at_level(alpha).startswith(f"{best} model")
        again = llm.judges(scores, families, alpha=alpha, **UNIT)
        assert panel.at_level(alpha) == f"{again.lower[0]:.3g} to {again.upper[0]:.3g}"
        assert 0 <= again.lower[0] < again.upper[0] <= 1
        if again.lower[0] > 0:
            tested = llm.judges(scores, families, null=again.lower[0], **UNIT)
            assert tested.pvalue[0] == pytest.approx(alpha, rel=1e-4)
