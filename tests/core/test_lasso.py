import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Lasso

from soric.core import lasso


def problem(n, p, seed=0, shared=0.7):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + shared * rng.standard_normal((n, 1)) + 0.5
    return X, X[:, :3].sum(axis=1) + rng.standard_normal(n) + 2


def violation(score, coef, penalty):
    gaps = np.where(coef != 0, np.abs(score - penalty * np.sign(coef)), np.abs(score) - penalty)
    return gaps.max()


@pytest.mark.parametrize("shape", [(80, 20), (40, 90), (20, 150)])
@pytest.mark.parametrize("intercept", [True, False])
def test_fit_matches_scikit_learn(shape, intercept):
    X, y = problem(*shape)
    ours = lasso.fit(X, y, 0.05, intercept=intercept, tol=1e-12)
    theirs = Lasso(0.05, fit_intercept=intercept, tol=1e-13, max_iter=10**6).fit(X, y)
    np.testing.assert_allclose(ours.coef, theirs.coef_, atol=1e-7)
    assert ours.intercept == pytest.approx(theirs.intercept_, abs=1e-7)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(2, 30), st.integers(4, 40), st.floats(1e-4, 2), st.floats(0, 20))
def test_optimality_with_duplicate_and_zero_columns(n, p, penalty, shared):
    X, y = problem(n, p, n * p, shared)
    X[:, 1], X[:, 2] = X[:, 0], 0
    gram, target = X.T @ X / n, X.T @ y / n
    coef = lasso.solve(gram, target, penalty, tol=1e-12)
    assert violation(target - gram @ coef, coef, penalty) <= 2e-12 * np.abs(target).max()


def test_nodewise_regressions_equal_fits_without_the_column():
    X, _ = problem(50, 12)
    gram, nodes, penalties = X.T @ X / 50, np.array([0, 5, 11]), np.array([0.1, 0.02, 0.3])
    for j, penalty in zip(nodes, penalties, strict=True):
        coef = lasso.solve(gram, gram[j], penalty, leave_out=j, tol=1e-12)
        alone = lasso.fit(np.delete(X, j, 1), X[:, j], penalty, intercept=False, tol=1e-12)
        np.testing.assert_allclose(coef, np.insert(alone.coef, j, 0), atol=1e-9)


def test_path_starts_at_zero_and_equals_cold_solves():
    X, y = problem(40, 60)
    gram, target = X.T @ X / 40, X.T @ y / 40
    penalties = lasso.penalty_grid(target, 8)
    coefs = lasso.path(gram, target, penalties, tol=1e-12)
    assert not coefs[0].any() and coefs[1].any()
    cold = [lasso.solve(gram, target, penalty, tol=1e-12) for penalty in penalties]
    np.testing.assert_allclose(coefs, cold, atol=1e-8)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(200, 10), (50, 120)])
def test_generalised_fits_are_optimal(family, intercept, shape):
    X, signal = problem(*shape)
    rng = np.random.default_rng(1)
    y = 1.0 * (signal > 3 if family == "binomial" else rng.poisson(np.exp(signal / 3)))
    fit = lasso.fit(X, y, 0.02, family=family, intercept=intercept, tol=1e-10)
    linear = X @ fit.coef + fit.intercept
    residual = y - (1 / (1 + np.exp(-linear)) if family == "binomial" else np.exp(linear))
    assert violation(residual @ X / len(y), fit.coef, 0.02) < 1e-8
    assert abs(residual.mean() if intercept else fit.intercept) < 1e-8


def test_cross_validation_finds_the_signals_and_survives_a_constant_response():
    X, y = problem(150, 60)
    fit = lasso.cross_validate(X, y)
    assert fit.coef[:3].min() > 0.6 and np.abs(fit.coef[3:]).max() < 0.25
    for family in ("gaussian", "binomial", "poisson"):
        assert not lasso.cross_validate(X, np.ones(150), family=family).coef.any()
