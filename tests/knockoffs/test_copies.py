"""Multiple knockoffs, and selection from summary statistics."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import block_diag, toeplitz
from scipy.optimize import minimize

from soric import Declined, InputError
from soric.core import lasso
from soric.core.design import Features
from soric.knockoffs import FixedX, Gaussian, MarkovChain, from_summary, ghost, select, threshold
from soric.knockoffs.ghost import _lasso
from soric.knockoffs.s_matrix import gap_share
from soric.knockoffs.s_solvers import SOLVERS

C = toeplitz(0.6 ** np.arange(4))
LINKED = toeplitz(0.95 ** np.arange(40))


def joint(matrix, gap, n_copies):
    return np.kron(np.ones((n_copies + 1,) * 2), matrix - gap) + np.kron(np.eye(n_copies + 1), gap)


def scores(matrix=LINKED, true=(5, 20, 35), size=25):
    noise = np.linalg.cholesky(matrix) @ np.random.default_rng(0).standard_normal(len(matrix))
    return size * matrix[list(true)].sum(axis=0) + noise


@pytest.mark.parametrize("codes", [None, np.array([0, 0, 1, 2])])
@pytest.mark.parametrize(
    ("sampler", "n", "margin"), [(FixedX(), 40, 1e-9), (Gaussian(C), 10**5, 0.02)]
)
def test_all_copies_are_exchangeable(sampler, n, margin, codes):
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal(np.full(4, 3), C, n)
    found = np.cov(np.c_[X, sampler.prepare_copies(Features(X), codes, 3).draw(rng)].T)
    own = np.arange(4) if codes is None else codes
    gap = (found[:4, :4] - found[:4, 4:8]) * (own[:, None] == own)
    np.testing.assert_allclose(found, joint(found[:4, :4], gap, 3), atol=margin)
    assert np.diag(gap).min() > 0.1


@pytest.mark.parametrize(
    ("n", "p", "options", "copies"),
    [
        (100, 5, {}, 5),
        (25, 5, {}, 2),
        (100, 25, {}, 1),
        (400, 60, {}, 1),
        (450, 60, {}, 2),
        (100, 5, {"sampler": FixedX()}, 1),
        (100, 5, {"offset": 0}, 1),
    ],
)
def test_the_default_number_of_copies_follows_the_shape(n, p, options, copies):
    rows = np.random.default_rng(0).standard_normal((n, p + 1))
    assert select(rows[:, 1:], rows[:, 0], rng=0, **options).options.get("n_copies", 1) == copies


def test_the_default_finds_a_few_features():
    found = []
    for seed in range(30):
        rows = np.random.default_rng(seed).standard_normal((120, 11))
        found.append(select(rows[:, :10], rows[:, :3].sum(axis=1) + rows[:, 10], rng=seed).rejected)
    found = np.array(found)
    assert found[:, :3].mean() > 0.9  # One copy could select only all ten.
    assert np.mean(found[:, 3:].sum(axis=1) / found.sum(axis=1).clip(1)) < 0.15  # Error: 0.025.


@pytest.mark.parametrize("method", ["mvr", "maxent"])
def test_s_is_best_for_the_joint_matrix(method):
    def loss(s):
        values = np.linalg.eigvalsh(joint(C, np.diag(s), 4))
        if values[0] <= 0:
            return np.inf
        return np.sum(1 / values) if method == "mvr" else -np.log(values).sum()

    best = minimize(loss, np.full(4, 0.2), method="Nelder-Mead", tol=1e-7).x
    np.testing.assert_allclose(gap_share(4) * SOLVERS[method](C, 4), best, rtol=1e-3)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(-4, 9), min_size=1, max_size=20), st.integers(1, 8))
def test_the_threshold_equals_its_definition(W, n_copies):
    cuts = [
        t
        for t in map(abs, W)
        if t and 8 * (1 + sum(w <= -t for w in W)) <= n_copies * max(1, sum(w >= t for w in W))
    ]
    assert threshold(W, alpha=1 / 8, n_copies=n_copies) == min(cuts, default=np.inf)


@pytest.mark.parametrize(
    "options", [{}, {"covariance": np.eye(10)}, {"n_draws": 3, "draw_alpha": 0.1}]
)
def test_copies_lower_the_floor(options):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 10))
    y = X[:, :3].sum(axis=1) + rng.standard_normal(200)
    assert not select(X, y, n_copies=1, rng=0, **options).n_rejected
    found = select(X, y, n_copies=8, rng=0, **options)
    assert found.rejected[:3].all() and found.guarantee.kind == "finite-sample"
    assert found.adjusted is None or (found.rejected == (found.adjusted <= 0.1)).all()


def test_copies_are_refused_where_they_would_not_be_exchangeable():
    X = np.random.default_rng(0).integers(2, size=(30, 8))
    for options in ({"sampler": MarkovChain.fit(X)}, {"sampler": FixedX()}, {"statistic": max}):
        with pytest.raises(InputError, match=r"above 1 needs|41 rows|one copy"):
            select(X, np.arange(30.0), n_copies=4, **options)


def test_the_pseudo_lasso_equals_one_on_the_whole_matrix():
    gap, target = np.diag([0.3, 0.2, 0.2, 0.3]), np.random.default_rng(0).normal(2, 2, (4, 4))
    wanted = lasso.solve(joint(C, gap, 3), target.ravel(), 1.0)
    np.testing.assert_allclose(_lasso(C, gap, target, 1.0).ravel(), wanted, atol=1e-3)


def test_blocks_given_three_ways_agree():
    whole = block_diag(LINKED, LINKED)
    z = scores(whole, (5, 20, 35, 60))
    found = from_summary(z, whole, n=10**5, rng=0)
    assert found.rejected[[5, 20, 35, 60]].all() and found.options["n_blocks"] == 2
    labelled = {"blocks": np.arange(80) // 40}
    for corr, options in (([LINKED, LINKED], {}), (np.where(whole, whole, 0.01), labelled)):
        np.testing.assert_allclose(from_summary(z, corr, n=10**5, rng=0, **options).W, found.W)
    assert found.plot().axes


def test_groups_find_perfectly_linked_variants():
    twice = np.repeat(np.arange(40), 2)
    z, corr = scores()[twice], LINKED[np.ix_(twice, twice)]
    assert from_summary(z, corr, n=10**5, groups=twice, rng=0).rejected[[5, 20, 35]].all()


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"z": np.random.default_rng(0).permutation(scores())}, "mismatch"),
        ({"z": np.random.default_rng(0).standard_normal(40) * 2}, "mismatch"),
        ({"z": scores(size=4) * np.where(np.arange(40) == 12, -1, 1)}, "flipped|mismatch"),
        ({"z": scores(np.eye(40)), "corr": np.eye(40), "n": 100}, "mismatch"),
    ],
)
def test_a_matrix_that_does_not_fit_is_declined(change, key):
    with pytest.raises(Declined) as error:
        from_summary(**{"z": scores(), "corr": LINKED, "n": 10**5, **change})
    assert error.value.key in key


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"corr": C}, "4 rows"),
        ({"corr": [C, C]}, "8 rows"),
        ({"corr": 2 * LINKED}, "must be 1"),
        ({"corr": np.where(LINKED > 0.8, LINKED, 0)}, "eigenvalue"),
        ({"blocks": np.arange(40) // 5, "groups": np.arange(40) // 2}, "spans two"),
        (
            {"z": pd.Series(scores(), range(1, 41)), "corr": pd.DataFrame(LINKED, range(2, 42))},
            "labels",
        ),
    ],
)
def test_bad_summaries(change, message):
    with pytest.raises(InputError, match=message):
        from_summary(**{"z": scores(), "corr": LINKED, "n": 10**5, **change})


def test_linked_features_are_grouped_and_keep_their_rows():
    corr = block_diag(*[0.02 * np.eye(3) + 0.98] * 10, np.eye(2))
    z = pd.Series(scores(corr, (1, 9, 17, 31), 7)).add_prefix("v")
    found = from_summary(z, corr, n=10**5, rng=0)
    assert found.m == 12 and found.group[:6].tolist() == [0, 0, 0, 3, 3, 3]
    assert {0, 1, 2, 9, 10, 11, 15, 16, 17, 31} <= set(found.selected.tolist())
    assert found.to_frame().loc["v11", "group"] == "v9" and "of 12 groups" in found.claim()
    alone = from_summary(z, corr, n=10**5, group_above=None, rng=0)
    assert alone.group is None and alone.m == 32 and not alone.rejected[[1, 9, 17]].all()


def test_null_scores_have_the_variance_that_their_own_block_leaves():
    rng = np.random.default_rng(0)
    X = stats.zscore(rng.standard_normal((1000, 60)) + 0.5 * rng.standard_normal((1000, 1)))
    y = stats.zscore(X[:, :3].sum(axis=1) + X[:, 30] + rng.standard_normal(1000))
    blocks = np.split(np.arange(60), 2)
    fits = [
        ghost._fitted(ghost._Block(own, np.corrcoef(X[:, own].T)), y @ X[:, own] / 1000**0.5, None)
        for own in blocks
    ]
    left = [np.linalg.lstsq(X[:, own], y)[1][0] / 970 for own in blocks]
    np.testing.assert_allclose(ghost._null_variances(fits, 1000, True), left, rtol=0.01)
