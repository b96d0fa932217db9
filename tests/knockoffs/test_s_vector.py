import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import eigh, toeplitz
from scipy.optimize import minimize

from soric.knockoffs import cholesky, s_matrix, s_vector
from tests.support import reference_cases

METHODS = ["mvr", "maxent", "sdp", "equi"]


def ar1(p, rho=0.6):
    return toeplitz(rho ** np.arange(p))


def least(matrix):
    return np.linalg.eigvalsh(matrix)[0]


@pytest.mark.parametrize("case", reference_cases("knockoffs", lambda c: "Sigma" in c["input"]))
def test_reference(case):
    method, expected = case["input"]["method"], case["expected"]
    s = s_vector(case["input"]["Sigma"], method=method)
    if method == "sdp":
        assert s.sum() == pytest.approx(expected["objective"], rel=case["rtol"])
    else:
        np.testing.assert_allclose(s, expected["s"], rtol=case["rtol"])


def test_mvr_equals_the_limit_of_coordinate_descent():
    C = np.corrcoef(np.random.default_rng(0).standard_normal((8, 14)))
    s = np.full(8, least(C))
    for j in list(range(8)) * 200:
        H = np.linalg.inv(2 * C - np.diag(s))
        norm = np.linalg.norm(H[j])
        s[j] += (1 - norm * s[j]) / (norm + H[j, j])
    np.testing.assert_allclose(s_vector(C), s, rtol=1e-6)


def test_equicorrelated_features():
    C = 0.6 + 0.4 * np.eye(100)
    np.testing.assert_allclose(s_vector(C), 0.401, atol=1e-4)
    np.testing.assert_allclose([s_vector(C, "sdp"), s_vector(C, "equi")], 0.8, atol=1e-5)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 25), st.integers(2, 30), st.sampled_from(METHODS), st.none() | st.just(4))
def test_feasible_and_on_the_covariance_scale(p, spare, method, block_size):
    rng = np.random.default_rng(p * spare)
    C = np.atleast_2d(np.corrcoef(rng.standard_normal((p, p + spare))))
    s, scale = s_vector(C, method, block_size=block_size), 10 ** rng.uniform(-4, 4, p)
    assert s.min() > 0 and least(2 * C - np.diag(s)) > -1e-12
    if not block_size:
        scaled = s_vector(C * np.outer(scale, scale), method) / scale**2
        assert scaled.sum() == pytest.approx(s.sum(), rel=1e-4)


def test_sdp_converges_on_an_ill_conditioned_matrix():
    C = np.corrcoef(np.random.default_rng(0).standard_normal((230, 200)).T)
    assert s_vector(C, "sdp").sum() > 6.67785  # What a slow log-barrier method reaches.


def test_blocks_find_correlated_features_in_any_order():
    order = np.random.default_rng(0).permutation(120)
    C = ar1(120)[np.ix_(order, order)]
    np.testing.assert_allclose(s_vector(C, block_size=30), s_vector(C), rtol=0.01)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("block_size", [None, 9])
def test_group_matrices_are_block_diagonal_feasible_and_larger(method, block_size):
    C, groups = ar1(24, 0.8), np.arange(24) // 4
    S = s_vector(4 * C, method, groups=groups, block_size=block_size) / 4
    assert not S[groups[:, None] != groups].any()
    assert least(S) > -1e-12 and least(2 * C - S) > -1e-12
    assert np.trace(S) > s_vector(C, method).sum()


def test_equicorrelated_groups_follow_their_formula():
    C, groups = ar1(9, 0.8), np.array([0, 0, 1, 1, 1, 0, 2, 2, 3])
    blocks = C * (groups[:, None] == groups)
    gamma = min(1, 2 * eigh(C, blocks, eigvals_only=True)[0])
    np.testing.assert_allclose(s_vector(C, "equi", groups=groups), gamma * blocks, atol=1e-10)


def test_group_entropy_is_close_to_the_best_over_all_block_matrices():
    C, groups = ar1(9, 0.7), np.arange(9) // 3
    free = np.tril(groups[:, None] == groups)

    def loss(S):
        values = np.concatenate([np.linalg.eigvalsh(S), np.linalg.eigvalsh(2 * C - S)])
        return -np.log(values).sum() if values.min() > 0 else 1e3

    def from_entries(entries):
        root = np.zeros((9, 9))
        root[free] = entries
        return loss(root @ root.T)

    best = minimize(from_entries, 0.3 * np.eye(9)[free]).fun
    assert best - 1e-4 <= loss(s_vector(C, "maxent", groups=groups)) <= best + 0.05


@pytest.mark.parametrize("shared", [0, 0.5])
def test_panelled_factor_equals_the_dense_one(monkeypatch, shared):
    monkeypatch.setattr(cholesky, "_PANEL", 16)
    C, columns = ar1(75, 0.1) + shared, np.random.default_rng(0).standard_normal((75, 3))
    factor = cholesky.Factor(lambda rows, across: C[rows, across].copy(), 75, 0)
    np.testing.assert_allclose(factor.times(columns), np.linalg.cholesky(C) @ columns, atol=1e-12)
    np.testing.assert_allclose(factor.solve(columns), np.linalg.solve(C, columns), atol=1e-12)


@pytest.mark.parametrize("p", [5, 600])
def test_neighbours_are_the_most_correlated(p):
    C = np.corrcoef(np.random.default_rng(0).standard_normal((p, 700)))
    nearest, _ = s_matrix._neighbours(cholesky.check_covariance(C))
    assert (np.sort(nearest) == np.sort(np.argsort(-np.abs(C))[:, :11])).all()


@pytest.mark.parametrize(("rho", "kind"), [(0.9, np.float32), (0.9999, np.float64)])
def test_only_a_well_conditioned_factor_is_computed_in_single_precision(monkeypatch, rho, kind):
    monkeypatch.setattr(cholesky, "_PANEL", 16)
    monkeypatch.setattr(cholesky, "_DOUBLE_UP_TO", 0)
    factor = cholesky.check_covariance(C := ar1(75, rho)).factor("")
    root = factor.times(np.eye(75))
    assert factor._panels[0][2].dtype == kind
    np.testing.assert_allclose(root @ root.T, C, atol=2e-6)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 0, 1], [0, 1, 0], [1, 0, 1]], "not positive definite.*columns 0 and 2"),
        ([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]], "columns 0, 1 and 2"),
        ([[1, 0], [0, 0]], "variance of column 1"),
        ([[1, 0.5], [0.1, 1]], "not symmetric at columns 0 and 1"),
        ([[1, 0, 0], [0, 1, 0]], "square"),
    ],
)
def test_bad_covariance(matrix, message):
    with pytest.raises(ValueError, match=message):
        s_vector(matrix)
