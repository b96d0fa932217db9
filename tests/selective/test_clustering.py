import math

import numpy as np
import pytest
from scipy import signal, stats
from scipy.cluster.hierarchy import linkage as scipy_linkage

from soric import audit, selective
from soric.selective.cluster_events import Hierarchy, Lloyd
from soric.selective.drift import drift_log_pvalue
from soric.selective.separation import Separation
from soric.selective.valley import _rise
from tests.support import floats, reference_cases


@pytest.mark.parametrize("case", reference_cases("selective", lambda c: "cluster" in c["id"]))
def test_reference(case):
    given, expected = case["input"], case["expected"]
    order = list(dict.fromkeys(expected["labels"]))
    found = selective.clusters(
        given["X"],
        n_clusters=given["n_clusters"],
        pair=[order.index(each) for each in given["pair"]],
        linkage=given.get("linkage", "kmeans"),
        start=given.get("init_rows"),
        sigma=given["sigma"],
    )
    assert found.clusters.tolist() == [order.index(each) for each in expected["labels"]]
    assert found.statistic == pytest.approx(expected["stat"])
    np.testing.assert_allclose(found.region, floats(expected["truncation"]), rtol=1e-6)
    assert found.pvalue == pytest.approx(expected["pvalue"], rel=1e-6, abs=0)


@pytest.mark.parametrize("linkage", ["single", "average", "centroid", "ward", "complete", "kmeans"])
def test_region_is_where_reclustering_agrees(linkage):
    inversions = 0
    for seed in range(8 if linkage == "centroid" else 4):
        X, count = np.random.default_rng(seed).normal(size=(18, 3)), 2 + seed % 3
        start = np.arange(count) if linkage == "kmeans" else None
        inversions += (np.diff(scipy_linkage(X, "centroid")[:-count, 2]) < 0).any()

        def outcome(data, count=count, start=start):
            if start is None:
                return Hierarchy(data, count, linkage).labels.tolist()
            return np.array(Lloyd(data, start, 20).history).tolist()

        found = selective.clusters(X, n_clusters=count, linkage=linkage, start=start, sigma=1)
        line, (lower, upper) = Separation.between(X, found.clusters, (0, 1)), found.region.T
        edges = found.region[(found.region > 0) & (found.region < 1e3)]
        for distance in [*(edges - 1e-7), *(edges + 1e-7), *np.linspace(0.1, 9, 6)]:
            kept = outcome(line.at(distance)) == outcome(X)
            assert kept == ((lower <= distance) & (distance <= upper)).any()
    assert inversions or linkage != "centroid"


@pytest.mark.parametrize("linkage", ["ward", "kmeans"])
@pytest.mark.parametrize("n_reps", [80, pytest.param(3000, marks=pytest.mark.long)])
def test_null_pvalues_are_uniform_and_naive_ones_are_not(linkage, n_reps):
    rng, covariance = np.random.default_rng(0), np.array([[4.0, 1], [1, 1]])
    tests = [
        selective.clusters(X, n_clusters=3, linkage=linkage, covariance=covariance, rng=rng)
        for X in rng.multivariate_normal([0, 0], covariance, (n_reps, 20))
    ]
    assert stats.kstest([each.pvalue for each in tests], "uniform").pvalue > 1e-3
    assert np.mean([each.naive_pvalue < 0.05 for each in tests]) > 0.5


@pytest.mark.long
@pytest.mark.parametrize(("n", "d"), [(4, 1), (6, 2), (10, 10), (12, 60), (40, 5), (150, 2)])
@pytest.mark.parametrize("linkage", ["average", "ward", "kmeans"])
def test_estimated_noise_is_conservative(n, d, linkage):
    rng = np.random.default_rng(1)
    rejected = [
        selective.clusters(rng.normal(size=(n, d)), linkage=linkage, rng=rng).rejected
        for _ in range(1000)
    ]
    assert stats.binomtest(sum(rejected), 1000, 0.05, "greater").pvalue > 1e-3


def test_monte_carlo_agrees_with_the_exact_test():
    X = np.random.default_rng(3).normal(size=(16, 2))
    exact = selective.clusters(X, linkage="ward", sigma=1)
    drawn = selective.groups(
        X, lambda x: Hierarchy(x, 2, "ward").labels, sigma=1, n_draws=1000, rng=0
    )
    assert drawn.pvalue == pytest.approx(exact.pvalue, rel=0.08)


def test_groups_may_be_renamed_between_calls():
    x = np.random.default_rng(0).normal(size=12)
    options = {"sigma": 1, "n_draws": 100, "rng": 0}
    plain = selective.groups(x, lambda w: w > w.mean(), **options)

    def renamed(w):
        return [f"{w[0]} {side}" for side in w > w.mean()]

    assert selective.groups(x, renamed, **options).pvalue == plain.pvalue < 1


def test_threshold_split_has_its_closed_form():
    found = selective.groups([-1.0, -0.4, 0.8], lambda w: w > 0, sigma=1, rng=0)
    expected = stats.norm.sf(1.5 / 1.5**0.5) / stats.norm.sf(0.3 / 1.5**0.5)
    assert found.pvalue == pytest.approx(expected, rel=0.02)


def test_change_points():
    x = np.random.default_rng(0).normal(size=90) + np.repeat([0, 4, 0], 30)
    found = selective.change_points(x, n_changes=3, sigma=1, n_draws=300, rng=0)
    assert found.positions[found.rejected].tolist() == [30, 60]
    assert len(found.to_frame()) == 3
    found.plot()


def test_constant_features_and_offsets_change_nothing():
    X = np.random.default_rng(0).normal(size=(30, 2))
    padded = selective.clusters(np.c_[X + 1e6, np.ones(30)], linkage="ward")
    assert padded.pvalue == pytest.approx(selective.clusters(X, linkage="ward").pvalue, rel=1e-6)
    padded.plot()


def test_tied_distances_certify_nothing():
    found = selective.clusters([0, 1, 2, 3], linkage="single", sigma=0.01)
    assert found.pvalue == 1
    assert "Tied" in found.notes[0]


def test_an_unrepeatable_selection_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="Fix its seed"):
        selective.groups(np.arange(30), lambda x: rng.integers(2, size=30))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pair": (0, 2)}, "limit is 1"),
        ({"pair": (1, 1)}, "two different"),
        ({"n_clusters": 11}, "limit is 10"),
        ({"sigma": math.nan}, "sigma"),
        ({"sigma": 1, "covariance": np.eye(2)}, "either"),
        ({"covariance": np.ones((2, 2))}, "positive definite"),
        ({"linkage": "kmeans", "start": [1, 1]}, "different rows"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        selective.clusters(np.random.default_rng(0).normal(size=(10, 2)), **options)


@pytest.mark.strict
@pytest.mark.parametrize(("unscaled", "shared"), [(1, 0), (0, 1)])
def test_few_rows_of_unscaled_or_correlated_features_are_not_clusters(unscaled, shared):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((100, 40, 20)) * rng.lognormal(0, unscaled, (100, 1, 20))
    noise += shared * rng.standard_normal((100, 40, 1))
    assert sum(selective.clusters(X).rejected for X in noise) <= 11  # 5, and three errors.
    assert (
        sum(selective.clusters(X, covariance="spherical", robust=False).rejected for X in noise)
        > 30
    )
    apart = rng.standard_normal((40, 20))
    apart[:20, 0] += 10
    assert selective.clusters(apart).rejected


def test_a_tail_is_no_cluster_but_two_skewed_populations_are():
    X = np.random.default_rng(0).lognormal(size=(40, 80, 3))
    assert sum(selective.clusters(each, robust=False).rejected for each in X) > 12
    tests = [selective.clusters(each) for each in X]
    assert sum(each.rejected for each in tests) <= 4
    assert any(note.key == "no_valley" for each in tests for note in each.notes)
    X[:, 40:] += 15
    assert sum(selective.clusters(each).rejected for each in X) >= 34


@pytest.mark.long
@pytest.mark.parametrize(
    ("linkage", "shape"),
    [("average", {"n": 100, "curve": 1.0}), ("complete", {"n": 60, "d": 30, "curve": 3.0})],
)
def test_the_end_of_a_curved_population_is_no_cluster(linkage, shape):
    def rate(n_reps, robust=None, **settings):
        scene, rng = audit.scenarios["clustered_rows"], np.random.default_rng(0)
        drawn = (scene.draw(rng, **settings) for _ in range(n_reps))
        tables = (each.args[0] for each in drawn if each.truth or "gap" not in settings)
        return np.mean(
            [selective.clusters(X, linkage=linkage, robust=robust).rejected for X in tables]
        )

    # The standard error at 0.05 is 0.005. Checks of single columns alone give 0.06 and 0.07.
    assert rate(2000, **shape) < 0.045
    assert rate(300, robust=False, **shape) > 0.1
    assert rate(300, n=100, gap=7.0, share=0.07) > 0.85


def test_the_rise_is_uniform_for_a_flat_density():
    points = np.sort(np.random.default_rng(0).random((400, 9)))
    assert stats.kstest([math.exp(_rise(each)) for each in points], "uniform").pvalue > 1e-3


def test_groups_that_go_by_order_need_no_valley():
    series = np.random.default_rng(0).exponential(size=(20, 200)) + np.repeat([0, 0.8], 100)
    found = [selective.groups(x, lambda w: np.arange(200) < 100, n_draws=40, rng=0) for x in series]
    assert sum(each.rejected for each in found) >= 14  # Two Monte Carlo errors below 85%.
    assert not any(note.key == "no_valley" for each in found for note in each.notes)


def test_an_outlier_or_a_wandering_series_is_no_change():
    rng, options = np.random.default_rng(0), {"n_draws": 60, "rng": 0}
    spiked = np.c_[rng.normal(size=(20, 59)), np.full(20, 9)]
    for series in (spiked, rng.normal(size=(20, 300)).cumsum(axis=1)):
        plain, robust = (
            sum(selective.change_points(x, robust=r, **options).rejected for x in series)
            for r in (False, None)
        )
        assert robust <= 3 < 8 <= plain


def test_the_halves_of_a_flat_population_are_no_clusters():
    samples = np.random.default_rng(0).random((100, 200))
    alarms = [sum(selective.clusters(x, robust=r).rejected for x in samples) for r in (None, False)]
    assert alarms[0] <= 8 < alarms[1]


@pytest.mark.long
@pytest.mark.parametrize("n", [16, 24, 32])
def test_a_few_flat_values_are_no_clusters(n):
    samples = np.random.default_rng(0).random((2500, n))
    assert np.mean([selective.clusters(x).rejected for x in samples]) < 0.055  # One error.


@pytest.mark.long
@pytest.mark.parametrize(("n", "noisy", "scale"), [(100, 10, 5), (150, 30, 3), (50, 10, 4)])
def test_a_noisy_stretch_is_no_change(n, noisy, scale):
    series = np.random.default_rng(0).standard_normal((800, n))
    series[:, :noisy] *= scale
    alarms = [selective.change_points(x, n_draws=200, rng=0).rejected for x in series]
    assert np.mean(alarms) < 0.058  # One standard error.


def test_a_slow_drift_under_noise_is_no_change():
    drift, noise = np.random.default_rng(0).standard_normal((2, 60, 300))
    series = (0.5 * signal.lfilter([1], [1, -0.9], drift) + noise)[:, 50:]
    assert sum(selective.change_points(x, n_draws=60, rng=0).rejected for x in series) <= 7


@pytest.mark.strict
def test_a_drift_on_sixty_rows_is_no_change():
    drift, noise = np.random.default_rng(1).standard_normal((2, 200, 100))
    series = (0.48 * signal.lfilter([1], [1, -0.8], drift) + noise)[:, 40:]
    found = sum(selective.change_points(x, n_draws=40, rng=0).rejected for x in series)
    assert found <= 16  # Two Monte Carlo errors above 5%.


@pytest.mark.strict
def test_a_faint_random_walk_is_no_change_but_a_step_is():
    drift, noise = np.random.default_rng(2).standard_normal((2, 100, 60))
    walks, steps = 0.25 * drift.cumsum(axis=1) + noise, noise[:30] + np.repeat([0, 3], 30)
    errors, found = (
        [selective.change_points(x, n_draws=30, rng=0) for x in each] for each in (walks, steps)
    )
    assert sum(each.rejected for each in errors) <= 9  # Two Monte Carlo errors above 5%.
    assert sum(note.key == "drift" for each in errors for note in each.notes) > 15
    assert sum(each.rejected for each in found) >= 21  # Two below 85%.


def test_the_drift_check_pools_features_and_ignores_copies_and_units():
    labels, noise = np.repeat([0, 1], 30), np.random.default_rng(0).standard_normal((60, 30))

    def check(rows):
        return drift_log_pvalue(Separation.between(rows, labels, (0, 1)), 60)

    one = noise[:, :1] + 3 * labels[:, None]
    assert check(np.c_[one, -2 * one] * 1e-200) == pytest.approx(check(one))
    faint = np.random.default_rng(1).standard_normal((20, 60, 30)) + 0.6 * labels[:, None]
    assert sum(check(each) < math.log(0.05) for each in faint) >= 15
    assert check(0.25 * noise.cumsum(axis=0) + noise[::-1]) > math.log(0.05)
    assert check(1.0 * labels[:, None]) == -math.inf


@pytest.mark.strict
def test_a_split_fixed_in_advance_holds_on_a_long_faint_walk():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], 500)

    def found(series):
        gaps = (Separation.between(x[:, None], labels, (0, 1)) for x in series)
        clear = (gap for gap in gaps if gap.distance > 1.96 * gap.spread)
        return sum(drift_log_pvalue(gap, 1) < math.log(0.05) for gap in clear)

    drift, noise = rng.standard_normal((2, 150, 1000))
    assert found(0.01 * drift.cumsum(axis=1) + noise) <= 13  # Two Monte Carlo errors above 5%.
    assert found(noise[:20] + 0.5 * labels) >= 16


def test_a_constant_feature_and_a_change_of_nothing_give_a_pvalue():
    rows = np.c_[np.ones(30), np.arange(30) > 14]
    assert selective.change_points(rows, n_changes=2, n_draws=40, rng=0).rejected.sum() == 1
