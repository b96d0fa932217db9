import math
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse, stats

from soric import audit, selective
from soric.selective import thinning
from tests.support import CONFIDENCE

N = 20_000
LAWS = {
    "poisson": ({}, lambda f: stats.poisson(6 * f)),
    "negative_binomial": ({"size": 2}, lambda f: stats.nbinom(2 * f, 0.4)),
    "gaussian": ({"sigma": 2}, lambda f: stats.norm(3 * f, 2 * f**0.5)),
    "binomial": ({"trials": 10}, lambda f: stats.binom(round(10 * f), 0.3)),
    "gamma": ({"shape": 4}, lambda f: stats.gamma(4 * f, scale=2)),
}


@pytest.mark.parametrize("family", LAWS)
def test_folds_are_independent_with_the_right_laws(family):
    options, law = LAWS[family]
    X, shares = law(1).rvs(N, random_state=0), (0.2, 0.3, 0.5)
    folds = selective.thin(X, family=family, fractions=shares, rng=0, **options)
    np.testing.assert_allclose(sum(folds), X, atol=1e-12)
    assert np.abs(np.corrcoef(folds) - np.eye(3)).max() < 4 / N**0.5
    for fold, share in zip(folds, shares, strict=True):
        points = law(share).ppf([0.1, 0.5, 0.9])
        assert (fold[:, None] <= points).mean(axis=0) == pytest.approx(
            law(share).cdf(points), abs=2 / N**0.5
        )


def test_poisson_folds_of_overdispersed_counts_are_correlated():
    X = stats.nbinom(5, 0.5).rvs(N, random_state=0)
    folds = selective.thin(X, family="poisson", rng=0)
    assert np.corrcoef(folds)[0, 1] == pytest.approx(1 / 3, abs=0.03)
    with pytest.raises(TypeError, match="family"):
        selective.thin(X)


@given(
    arrays(np.uint8, st.tuples(st.integers(1, 6), st.integers(1, 6))),
    st.sampled_from([sparse.csr_array, sparse.csc_matrix, sparse.coo_array]),
)
def test_sparse_folds_stay_sparse_and_sum(counts, kind):
    X = kind(counts)
    folds = selective.thin(X, family="negative_binomial", size=1.5, n_folds=3, rng=0)
    assert all(type(fold) is kind and fold.dtype == X.dtype and fold.data.all() for fold in folds)
    assert (sum(folds).toarray() == counts).all()
    assert (X.toarray() == counts).all()


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, sparse.csc_array])
def test_each_column_gets_its_own_size_across_blocks(kind, monkeypatch):
    monkeypatch.setattr(thinning, "_BLOCK", 37)
    X = kind(np.full((200, 2), 100))
    first, second = selective.thin(X, family="negative_binomial", size=[0.2, math.inf], rng=0)
    assert (first + second != X).sum() == 0
    spread = sparse.csr_array(first).toarray().std(axis=0)
    assert spread == pytest.approx([45.7, 5], rel=0.15)


def test_frames_and_seeds():
    frame = pd.DataFrame({"a": [3, 9], "b": [0, 5]}, index=["x", "y"])
    thin = partial(selective.thin, family="poisson")
    folds = thin(frame)
    pd.testing.assert_frame_equal(folds[0] + folds[1], frame)
    pd.testing.assert_frame_equal(thin(frame, rng=folds.seed)[0], folds[0])
    assert thin(pl.DataFrame({"a": [3, 9]}))[0].columns == ["a"]


def test_fission():
    covariance = np.array([[4.0, 1], [1, 1]])
    X = np.random.default_rng(0).multivariate_normal([1, 2], covariance, N)
    both = np.hstack(selective.fission(X, covariance=covariance, tau=0.5, rng=0))
    expected = np.kron(np.diag([1.25, 5]), covariance)
    np.testing.assert_allclose(np.cov(both.T), expected, atol=0.25, rtol=0.04)
    first, second = selective.fission(X[:, 0], sigma=2, rng=0)
    assert abs(np.corrcoef(first, second)[0, 1]) < 4 / N**0.5
    np.testing.assert_allclose((first + second) / 2, X[:, 0])


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[1, 2.5]], {}, r"X\[0, 1\] is 2.5"),
        (sparse.csc_array([[0, 1], [-1, 0]]), {}, r"X\[1, 0\] is -1"),
        ([1], {"family": "gaussian"}, "needs sigma"),
        ([1], {"size": 2}, "takes no size"),
        ([1], {"family": "binomial", "trials": 3}, "whole number"),
        ([5], {"family": "binomial", "trials": 4}, "0 to trials"),
        ([1], {"fractions": [0.5, 0.6]}, "sum to 1"),
        ([1, 2], {"family": "gamma", "shape": [1, 2, 3]}, "broadcast"),
        (sparse.eye_array(2), {"family": "gaussian", "sigma": 1}, "dense"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(ValueError, match=message):
        selective.thin(X, **{"family": "poisson", **options})


def test_markers_of_sparse_counts_with_uneven_depth():
    rng = np.random.default_rng(0)
    kind = np.arange(300) % 3
    mean = np.tile(rng.lognormal(0, 0.7, 150), (300, 1))
    for k in range(3):
        mean[:, 10 * k : 10 * k + 10] = np.where(kind == k, 8, 1)[:, None]
    counts = rng.poisson(mean * rng.lognormal(0, 0.3, (300, 1)) * rng.gamma(5, 0.2, mean.shape))
    found = selective.cluster_markers(sparse.csr_matrix(counts.astype("u1")), n_clusters=3, rng=0)
    assert np.mean(found.clusters == kind) > 0.95
    own = found.feature // 10 == found.cluster
    assert found.rejected[own].all()
    assert (found.log2_fold_change[own] > 1).all()
    assert found.rejected[found.feature >= 30].sum() <= 0.1 * found.n_rejected
    found.plot()


def test_markers_with_own_clustering_and_names():
    counts = pd.DataFrame(np.random.default_rng(0).poisson(3, (60, 12))).add_prefix("g")
    counts["g11"] = 0
    found = selective.cluster_markers(
        counts, cluster=lambda fold: np.arange(60) % 3, pair=(2, 0), rng=0
    )
    assert found.to_frame().loc["g11", "p"] == 1
    assert (found.m, found.n_rejected) == (12, 0)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "message"), [(-1, "raw counts"), (0.5, "raw"), (0, "is zero")])
def test_markers_need_counts(kind, value, message):
    with pytest.raises(ValueError, match=message):
        selective.cluster_markers(kind(np.full((12, 12), value)))


def test_an_overstated_dispersion_makes_no_false_markers():
    counts = np.random.default_rng(0).poisson(20, (300, 4))
    options = {"cluster": lambda fold: fold[:, 0] > 10, "normalize": False, "rng": 0}
    found = selective.cluster_markers(counts, size=0.5, **options)
    assert abs(found.log2_fold_change[0]) > 1  # The held-out fold mirrors the first.
    assert found.p[0] > 0.99
    assert "equal depth" in found.guarantee.assumptions[3]


def test_markers_are_not_taken_for_depth():
    mean = np.full((4000, 30), 5.0)
    mean[:2000, :6] *= 6
    counts = np.random.default_rng(0).negative_binomial(5, 5 / (5 + mean))
    found = selective.cluster_markers(counts, cluster=lambda fold: mean[:, 0] > 5, rng=0)
    assert np.median(found.size[6:]) == pytest.approx(5, rel=0.08)


def test_poisson_thinning_of_overdispersed_noise_fails_the_audit():
    scene = audit.scenarios["count_noise"].using(size=1.0)
    options = {"n_reps": 20, "confidence": CONFIDENCE, "rng": 0, "size": math.inf}
    assert not audit.simulate("selective.cluster_markers", scene, **options).holds


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_depth_is_not_a_marker_among_few_features(kind):
    rng, deep = np.random.default_rng(0), np.arange(400) < 200
    mean = np.outer(np.where(deep, 3, 1), [20, 5, 10, 5, 8])
    mean[deep, :2] *= 8
    counts = kind(rng.poisson(mean).astype("u2"))
    found = selective.cluster_markers(counts, cluster=lambda fold: deep, size=math.inf, rng=0)
    assert found.rejected.tolist() == [True, True, False, False, False]
    np.testing.assert_allclose(found.log2_fold_change, [3, 3, 0, 0, 0], atol=0.25)


def test_few_features_match_the_definition():
    rng, labels = np.random.default_rng(1), np.arange(90) % 2
    counts = rng.poisson(rng.lognormal(2, 0.5, (90, 1)) * (1 + np.outer(labels, [1, 0, 0, 0, 0])))
    found = selective.cluster_markers(counts, cluster=lambda fold: labels, size=20, rng=0)
    folds = selective.thin(counts, family="negative_binomial", size=found.size, rng=0)

    def statistic(fold, j, k):
        x, t = (
            [each[labels == g] for g in (0, 1)] for each in (fold[:, j], fold[:, [j, k]].sum(1))
        )
        shares, totals = [a.sum() / b.sum() for a, b in zip(x, t, strict=True)], np.sum(t, axis=1)
        own = sum(np.sum((x[g] - shares[g] * t[g]) ** 2) / totals[g] ** 2 for g in (0, 1)) * 45 / 44
        pooled = np.sum((x - np.sum(x) / totals.sum() * np.array(t)) ** 2) / totals.prod()
        return (shares[0] - shares[1]) / math.sqrt(max(own, pooled))

    for j in range(5):
        lead, t = (np.array([statistic(f, j, k) for k in range(5) if k != j]) for f in folds)
        p = np.sort(stats.t.sf(np.sign(np.median(lead)) * t, 44))
        assert found.p[j] == pytest.approx(min(2 * p[2], p[3]))


def test_two_features_cannot_tell_depth():
    counts = np.random.default_rng(0).poisson([5, 5] + [0] * 10, (50, 12))
    with pytest.raises(ValueError, match=r"has 2 such.*normalize=False"):
        selective.cluster_markers(counts)
    assert selective.cluster_markers(counts, normalize=False, rng=0).m == 12


@pytest.mark.strict
@pytest.mark.parametrize(
    "settings",
    [
        {"features": 5, "markers": 0},
        {"n": 400, "features": 20, "markers": 9, "fold": 2.0},
        {"n": 400, "features": 5, "markers": 2, "fold": 8.0},
    ],
)
def test_markers_hold_their_level_where_depth_is_hard_to_read(settings):
    scene = audit.scenarios["count_clusters"].using(depth=0.5, **settings)
    options = {"n_reps": 80, "confidence": CONFIDENCE, "rng": 0}
    assert audit.simulate("selective.cluster_markers", scene, **options).holds
    assert not audit.simulate("selective.cluster_markers", scene, normalize=False, **options).holds


@pytest.mark.parametrize(("markers", "others"), [(2, 20), (8, 52)])
def test_markers_of_a_rare_cluster_do_not_set_its_depth(markers, others):
    # Only the markers have more than a few counts in the rare cluster.
    rng, rare = np.random.default_rng(0), np.arange(300) < 15
    mean = np.outer(rng.lognormal(0, 0.3, 300), [3] * markers + [0.3] * others)
    mean[rare, :markers] *= 16
    found = [
        selective.cluster_markers(rng.poisson(mean), cluster=lambda _: rare, size=math.inf, rng=i)
        for i in range(30)
    ]
    assert all(each.rejected[:markers].all() for each in found)
    shares = [each.rejected[markers:].sum() / each.n_rejected for each in found]
    assert np.mean(shares) <= 0.05 + 2 * stats.sem(shares)
    changes = [each.log2_fold_change[:markers] for each in found]
    assert np.mean(changes) == pytest.approx(4, abs=0.15)


@pytest.mark.parametrize("width", [12, 1200])
def test_a_cluster_with_counts_in_one_feature_alone_is_tested(width):
    counts = np.random.default_rng(0).poisson(1, (100, width))
    counts[:20] = 0
    counts[:20, 0] = 30
    found = selective.cluster_markers(counts, cluster=lambda _: np.arange(100) < 20, rng=0)
    assert np.isfinite(found.log2_fold_change).all()
    assert not found.rejected[1:].any()
