"""Westfall-Young against a literal enumeration and against multtest."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import soric
from soric import audit
from soric.core.max_statistic import stepdown_counts, stepdown_pvalues
from soric.core.skew import l_skewness
from soric.core.statements import Declined
from soric.fwer import bootstrap, designs, permutation, westfall_young
from tests.support import CONFIDENCE, EXAMPLES, reference_cases


def literal_stepdown(observed, draws):
    """Adjusted p-values from a complete list of arrangements."""
    reach = observed - 1e-9 * (1 + np.abs(observed))
    own = np.array(
        [
            np.mean(draws[:, observed <= t].max(axis=1) >= r)
            for t, r in zip(observed, reach, strict=True)
        ]
    )
    return np.array([own[observed >= t].max() for t in observed])


def all_statistics(X, groups, statistic):
    """The observed statistics in the first row, and then those of every arrangement."""
    if groups is None:
        X = np.sign(X) * stats.rankdata(abs(X), axis=0) if statistic == "rank" else X
        signs = np.array([[1] * len(X), *product([1, -1], repeat=len(X))])
        return stats.ttest_1samp(signs[:, :, None] * X, 0, axis=1).statistic
    X = stats.rankdata(X, axis=0) if statistic == "rank" else X
    labels = np.array([groups, *set(permutations(groups))])
    parts = np.split(X[np.argsort(labels, axis=1)], np.cumsum(np.bincount(groups))[:-1], axis=1)
    if len(parts) > 2:
        return stats.f_oneway(*parts, axis=1).statistic
    return stats.ttest_ind(parts[1], parts[0], axis=1, equal_var=statistic != "welch").statistic


@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize("method", ["maxT", "minP"])
@pytest.mark.parametrize(
    ("groups", "statistic", "alternative"),
    [
        ((0, 1, 1, 0, 1, 1, 0, 1), "welch", "two-sided"),
        ((0, 1, 0, 0, 1, 0, 0, 1), "welch", "less"),
        ((0, 1, 1, 0, 1, 1, 0, 0), "welch", "greater"),
        ((0, 1, 1, 0, 1, 1, 0, 1), "pooled", "two-sided"),
        ((0, 1, 1, 0, 1, 1, 0, 1), "rank", "greater"),
        ((0, 2, 1, 0, 1, 2, 2), "welch", "two-sided"),
        (None, "welch", "two-sided"),
        (None, "rank", "less"),
    ],
)
def test_against_enumeration(groups, statistic, alternative, method):
    rng = np.random.default_rng(3)
    X = rng.standard_normal((len(groups or "1234567"), 140)).round(1)  # Rounding makes ties.
    X[:, :4] += np.outer(groups or np.ones(7), [9, -7, 3, -2])
    raw = all_statistics(X, groups, statistic)
    scores = {"two-sided": abs(raw), "greater": raw, "less": -raw}[alternative]
    pvalues = (scores[None, 1:] >= scores[:, None] - 1e-9).mean(axis=1)
    evidence = scores if method == "maxT" else -pvalues
    found = westfall_young(
        X, groups, method=method, statistic=statistic, alternative=alternative, equal_var=True
    )
    assert (found.exact, found.seed, found.n_permutations) == (True, None, len(raw) - 1)
    assert_allclose(found.statistic, raw[0], atol=1e-9)
    assert_allclose(found.p, pvalues[0])
    assert_allclose(found.adjusted, literal_stepdown(evidence[0], evidence[1:]))


@pytest.mark.parametrize("case", reference_cases("permutation"))
def test_reference(case):
    found = westfall_young(**case["input"], equal_var=True)
    assert_allclose(found.adjusted, case["expected"]["adjusted"], rtol=case["rtol"])
    assert_allclose(found.p, case["expected"]["p"], rtol=case["rtol"])


@given(st.integers(0, 10**6), st.integers(1, 150))
def test_counts_add_over_batches(seed, m):
    rng = np.random.default_rng(seed)
    observed, draws = rng.integers(-3, 40, m) / 10, rng.standard_normal((30, m)).round(1)
    counts = stepdown_counts(observed, draws[:11]) + stepdown_counts(observed, draws[11:])
    expected = literal_stepdown(observed, np.vstack([observed, draws]))
    assert_allclose(stepdown_pvalues(observed, counts, 30), expected)


@pytest.mark.parametrize("method", ["maxT", "minP"])
def test_random_permutations_approach_the_full_list_for_any_workers(method):
    from joblib import parallel_config

    groups = np.arange(16) % 2
    X = np.random.default_rng(0).standard_normal((16, 70)) + np.outer(groups, np.linspace(0, 2, 70))
    exact = westfall_young(X, groups, method=method, n_permutations=20_000)
    drawn = westfall_young(X, groups, method=method, n_permutations=5000, rng=1)
    assert not drawn.exact
    assert_allclose(drawn.p, exact.p, atol=4 * 0.5 / np.sqrt(5000))
    assert_allclose(drawn.adjusted, exact.adjusted, atol=0.03 if method == "maxT" else 0.1)
    with parallel_config("threading"):
        again = westfall_young(X, groups, method=method, n_permutations=5000, rng=1, n_jobs=2)
    assert_array_equal(again.adjusted, drawn.adjusted)


@pytest.mark.long
def test_a_dask_cluster_gives_the_same_answer():
    distributed = pytest.importorskip("distributed")
    from joblib import parallel_config

    X, groups = np.random.default_rng(0).standard_normal((20, 200)), np.arange(20) % 2
    with (
        distributed.Client(
            processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None
        ),
        parallel_config("dask"),
    ):
        spread = [westfall_young(X, groups, method=m, rng=1, n_jobs=2) for m in ("maxT", "minP")]
    for found, method in zip(spread, ("maxT", "minP"), strict=True):
        assert_array_equal(found.adjusted, westfall_young(X, groups, method=method, rng=1).adjusted)


def test_pairs_are_matched_by_subject():
    rng = np.random.default_rng(1)
    before, after, order = rng.random((8, 5)), rng.random((8, 5)) + 0.5, rng.permutation(16)
    X, groups, pairs = (
        np.vstack([before, after]),
        np.repeat([0, 1], 8),
        np.tile(list("abcdefgh"), 2),
    )
    found = westfall_young(X[order], groups[order], pairs=pairs[order])
    assert_array_equal(found.adjusted, westfall_young(after - before, None).adjusted)
    assert_allclose(found.statistic, stats.ttest_rel(after, before).statistic)


def test_awkward_features():
    groups = np.repeat(["ctl", "trt"], [5, 6])
    noise = np.random.default_rng(0).integers(0, 9, 11).astype(float)
    X = pd.DataFrame(
        {
            "flat": 0.1,
            "split": groups == "trt",
            "x": noise,
            "far": noise + 1e12,
            "tiny": noise * 1e-200,
        }
    )
    found = westfall_young(X.astype(float), groups)
    assert found.labels.tolist() == list(X)
    assert (found.adjusted[0], found.p[1]) == (1, 1 / 462)
    assert_allclose(found.p[3:], found.p[2], rtol=1e-12)
    assert found.options["contrast"] == "trt - ctl"
    assert "never varied" in found.notes[0]
    assert "too few" in westfall_young(np.c_[[0, 1, 2, 7, 8, 9]], [0, 0, 0, 1, 1, 1]).notes[0]


def test_simulation_catches_unadjusted_pvalues():
    def unadjusted(X, groups, rng):
        return westfall_young(X, groups, n_permutations=99, rng=rng).p <= 0.05

    options = {"n_reps": 100, "error_rate": "FWER", "confidence": CONFIDENCE, "rng": 1}
    assert not audit.simulate(unadjusted, "grouped_samples", **options).holds


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ([0, 1, 0], {}, "pass X.T"),
        ([0, 1], {}, "2 entries"),
        ([0] * 6, {}, "two labels"),
        ([0, 1, 1, 1, 1, 1], {}, "statistic='pooled'"),
        ([0, 1, 2] * 2, {"alternative": "less"}, "no direction"),
        ([0, 1] * 3, {"pairs": [1, 1, 2, 3, 2, 3]}, "pair 2"),
        ([0, 1] * 3, {"n_permutations": 10**12}, "limit"),
    ],
)
def test_bad_input(groups, options, message):
    with pytest.raises(ValueError, match=message):
        westfall_young(np.arange(18.0).reshape(6, 3), groups, **options)


@pytest.mark.parametrize(("sizes", "too_few"), [((3, 4), False), ((3, 3), True), ((2, 2, 2), True)])
def test_groups_are_called_too_small_only_when_they_are(sizes, too_few):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(0).standard_normal((len(groups), 2))
    found = westfall_young(X, groups)
    assert not found.n_rejected
    assert any("too few" in note for note in found.notes) == too_few


@pytest.mark.parametrize(
    "settings",
    [
        {"sizes": (5, 25), "spreads": (3, 1), "m": 100},
        {"sizes": (20,), "spreads": (1,), "law": "log-normal", "m": 50},
    ],
)
def test_the_bootstrap_holds_where_permutation_alone_fails(settings):
    scene = soric.audit.scenarios["unequal_groups"].using(**settings)
    options = {"n_reps": 40, "confidence": 0.999, "rng": 0, "n_permutations": 99}
    assert soric.audit.simulate("westfall_young", scene, **options).holds
    assert not soric.audit.simulate("westfall_young", scene, equal_var=True, **options).holds


def test_the_bootstrap_only_raises_pvalues_and_says_so():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], [8, 20])
    X = rng.standard_normal((28, 40)) * np.where(groups, 1, 3)[:, None]
    X[:8, 0] += 15
    found, plain = (westfall_young(X, groups, equal_var=each, rng=1) for each in (None, True))
    assert (found.adjusted >= plain.adjusted).all()
    assert found.rejected.tolist() == [True] + [False] * 39
    assert (found.guarantee.kind, [note.key for note in found.notes]) == (
        "asymptotic",
        ["bootstrap"],
    )
    assert_allclose(westfall_young(X, groups, rng=1, n_jobs=1).adjusted, found.adjusted)


@pytest.mark.long
def test_few_skewed_features_that_hide_their_spreads():
    scene = soric.audit.scenarios["unequal_groups"].using(law="log-normal", m=3)
    options = {"n_reps": 600, "confidence": 0.999, "rng": 0, "n_permutations": 99}
    assert soric.audit.simulate("westfall_young", scene, **options).holds
    assert not soric.audit.simulate("westfall_young", scene, equal_var=True, **options).holds


@pytest.mark.long
@pytest.mark.parametrize(("sizes", "spreads"), [((10,), (1,)), ((10, 10), (3, 1))])
def test_few_log_normal_features_hold_the_level(sizes, spreads):
    scene = audit.scenarios["unequal_groups"].using(
        law="log-normal", m=3, sizes=sizes, spreads=spreads
    )
    rng = np.random.default_rng(77)
    runs = [westfall_young(*scene.sample(rng).args, n_permutations=199, rng=k) for k in range(2000)]
    assert np.mean([run.n_rejected > 0 for run in runs]) < 0.053  # One family of both tails: 0.06.


@pytest.mark.long
def test_a_single_log_normal_feature_holds_the_level_and_a_normal_one_keeps_its_power():
    def rate(runs, **settings):
        scene, rng = (
            audit.scenarios["unequal_groups"].using(m=1, **settings),
            np.random.default_rng(5),
        )
        studies = (scene.sample(rng).args for _ in range(runs))
        return np.mean([westfall_young(*s, n_permutations=399, rng=rng).rejected for s in studies])

    assert rate(2000, law="log-normal", spreads=(1, 3)) < 0.06  # Two standard errors.
    assert rate(400, spreads=(1, 1), signals=1, shift=1.3) > 0.58  # 0.63, less two errors.


@pytest.mark.parametrize(
    ("shape", "spread", "skewed"), [(6, 3, True), (6, 1, False), (1e6, 3, False)]
)
def test_a_mild_shared_skew_counts_only_between_unequal_spreads(shape, spread, skewed):
    X, groups = np.random.default_rng(0).gamma(shape, 1, (30, 30)) - shape, np.repeat([0, 1], 15)
    X[:15] *= spread
    assert bootstrap.examine(designs.build(X, groups, "welch", 0)[0]).skewed == skewed


@pytest.mark.long
@pytest.mark.parametrize(("shift", "low", "high"), [(0, 0, 0.055), (3, 0.5, 1)])
def test_mildly_skewed_features_between_unequal_spreads(shift, low, high):
    scene = audit.scenarios["two_samples"].using(
        law="exponential", sizes=(15, 15), spread=3, shift=shift
    )
    rng = np.random.default_rng(3)
    runs = [westfall_young(*scene.sample(rng).args, n_permutations=199, rng=k) for k in range(1500)]
    assert low <= np.mean([run.n_rejected > 0 for run in runs]) <= high  # 0.055: one error above.


def test_effects_on_the_short_side_of_a_skew_do_not_pay_for_the_long_side():
    scene = audit.scenarios["unequal_groups"].using(
        law="log-normal", m=3, sizes=(20,), spreads=(1,), signals=1, shift=0.6
    )
    found = audit.simulate("westfall_young", scene, n_reps=20, rng=0, n_permutations=199)
    assert found.power > 0.9  # One family of both tails finds 0.14.


@pytest.mark.parametrize(("shift", "held_back"), [(-1.55, True), (-0.7, False)])
def test_a_slight_skew_counts_only_on_the_side_that_it_inflates(shift, held_back):
    differences = np.exp(stats.norm.ppf(np.arange(0.05, 1, 0.1)) / 2)[:, None] + shift
    found = westfall_young(differences, None)
    assert westfall_young(differences, None, equal_var=True).n_rejected == 1
    assert found.n_rejected != held_back
    assert any(note.key == "skew" for note in found.notes) == held_back


@pytest.mark.parametrize(("m", "shared", "scant"), [(10, 0, True), (50, 0, False), (50, 3, True)])
def test_features_that_move_together_are_as_scant_as_one(m, shared, scant):
    rng, groups = np.random.default_rng(0), np.arange(20) % 2
    X = rng.standard_normal((20, m)) + shared * rng.standard_normal((20, 1)) + 9 * groups[:, None]
    assert bootstrap.is_scant(designs.build(X, groups, "welch", 0)[0]) == scant


@pytest.mark.long
@pytest.mark.parametrize(("sizes", "spreads"), [((6, 6), (3, 1)), ((10,), (1,))])
def test_one_log_normal_feature_in_few_samples(sizes, spreads):
    def rate(runs, equal_var=None, **settings):
        scene = audit.scenarios["unequal_groups"].using(m=1, sizes=sizes, **settings)
        rng, options = np.random.default_rng(2), {"equal_var": equal_var, "n_permutations": 199}
        studies = (scene.sample(rng).args for _ in range(runs))
        return np.mean([westfall_young(*s, rng=rng, **options).rejected for s in studies])

    skewed = {"law": "log-normal", "spreads": spreads}
    assert rate(1200, **skewed) < 0.063 < rate(400, True, **skewed)  # Two standard errors.
    assert rate(200, spreads=(1,) * len(sizes), signals=1, shift=2.5) > 0.7


def test_rare_tails_are_declined_only_where_the_groups_rest_on_different_values():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], [30, 60])
    spend = rng.lognormal(3, 1, (90, 5)) * (rng.random((90, 5)) < 0.05)
    assert not westfall_young(spend, groups, n_permutations=99, rng=1).n_rejected
    moved = (spend - 1.66) * (2 - groups)[:, None]
    with pytest.raises(Declined, match="equal_var=True"):
        westfall_young(moved, groups)
    with pytest.raises(Declined):  # No buyer at all.
        westfall_young(groups[:, None], groups)
    assert westfall_young(moved, groups, equal_var=True, n_permutations=99, rng=1).m == 5


@pytest.mark.long
def test_the_leukaemia_classes_keep_most_genes_under_unequal_spreads():
    X = pd.read_csv(EXAMPLES / "golub_expression.csv.gz").select_dtypes("number").T.to_numpy()
    draws = 200_000
    found = westfall_young(X, np.repeat([0, 1], [27, 11]), n_permutations=draws, rng=1)
    assert found.guarantee.kind == "asymptotic"
    assert np.sort(found.adjusted)[59] <= 0.05 - 2 * (0.05 * 0.95 / draws) ** 0.5  # 60 genes.


def test_l_skewness():
    rows = np.random.default_rng(0).exponential(1, (3, 12))
    assert_allclose(l_skewness(rows)[0], stats.lmoment(rows, 3, axis=1))


@pytest.mark.parametrize(
    ("sizes", "alternative"),
    [((30,), "two-sided"), ((15, 15), "less"), ((11, 19), "two-sided"), ((8, 10, 12), "two-sided")],
)
@pytest.mark.parametrize("tied", [False, True])
def test_single_precision_keeps_ties_and_barely_raises_pvalues(
    monkeypatch, sizes, alternative, tied
):
    X = np.random.default_rng(0).standard_normal((30, 300)).round(0 if tied else 9)
    X[: sizes[0], :20] += 1
    groups = np.repeat(range(len(sizes)), sizes) if len(sizes) > 1 else None
    options = {"alternative": alternative, "equal_var": True, "n_permutations": 3000, "rng": 1}
    double = westfall_young(X, groups, **options)
    monkeypatch.setattr(permutation, "_LARGE_JOB", 0)
    single = westfall_young(X, groups, **options)
    for rounded, right in ((single.p, double.p), (single.adjusted, double.adjusted)):
        assert 0 <= (rounded - right).min() <= (rounded - right).max() < 0.003
    assert_array_equal(westfall_young(X, groups, n_jobs=1, **options).adjusted, single.adjusted)


def test_a_small_wide_group_keeps_its_power():
    scene = soric.audit.scenarios["unequal_groups"].using(
        sizes=(5, 25), spreads=(3, 1), m=100, signals=0.05, shift=8
    )
    found = soric.audit.simulate("westfall_young", scene, n_reps=20, rng=0, n_permutations=99)
    assert found.power > 0.55  # Resampling Welch's t finds 0.17.


@pytest.mark.long
def test_equal_groups_that_differ_fourfold_in_spread():
    scene = soric.audit.scenarios["unequal_groups"].using(m=100, spreads=(4, 1))
    options = {"n_reps": 600, "confidence": 0.999, "rng": 0, "n_permutations": 99}
    assert soric.audit.simulate("westfall_young", scene, **options).holds


@pytest.mark.parametrize(("scatter", "pooled"), [(0, True), (0.6, False)])
def test_the_bootstrap_stops_pooling_where_each_feature_has_its_own_ratio(scatter, pooled):
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], [27, 11])
    X = rng.standard_normal((38, 300)) * np.exp(np.outer(groups, rng.normal(0, scatter, 300)))
    design, welch = designs.build(X, groups, "welch", 0)
    _, scores, order = bootstrap.prepare(design, bootstrap.Shape(unequal=True))
    assert (scores <= welch[order] ** 2 + 1e-9).all()
    assert np.allclose(scores, welch[order] ** 2) != pooled


@pytest.mark.long
def test_one_skewed_feature_in_three_small_groups():
    groups = np.repeat(range(3), 10)
    noise = (np.random.default_rng(0).lognormal(size=(3000, 30)) - np.exp(0.5)) / 2.161

    def share(rows):
        found = (westfall_young(y[:, None], groups, n_permutations=399, rng=1) for y in rows)
        return np.mean([each.n_rejected for each in found])

    assert share(noise * (1 + 2 * (groups == 2))) < 0.058  # Two standard errors.
    assert share(noise[:300] + 1.3 * (groups == 2)) > 0.4
