import numpy as np
import pytest
from scipy.linalg import toeplitz
from sklearn.covariance import ledoit_wolf

from soric import audit
from soric.core.design import Features, standardise
from soric.knockoffs import Gaussian, cholesky, covariance, crt, select
from tests.support import CONFIDENCE


def forward_selection(X, j):
    n, chosen, weights, error = len(X), [], [], len(X)
    while len(chosen) < min(j, n // 5):
        rest = [i for i in range(j) if i not in chosen]
        fits = [np.linalg.lstsq(X[:, [*chosen, i]], X[:, j])[:2] for i in rest]
        best = np.argmin([fit[1][0] for fit in fits])
        if (n - 2 - len(chosen)) * np.log(error / fits[best][1][0]) <= 2 * np.log(j + 1) + 2:
            break
        chosen, weights, error = [*chosen, rest[best]], fits[best][0], fits[best][1][0]
    return chosen, weights


@pytest.mark.parametrize("n", [18, 200])
def test_the_estimate_equals_its_definition(n):
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal(np.zeros(20), toeplitz(0.8 ** np.arange(20)) + 0.5, n)
    X = standardise(X[:, rng.permutation(20)])
    whiten = np.eye(20)
    for j in range(20):
        chosen, weights = forward_selection(X, j)
        whiten[j, chosen] = np.negative(weights)
    assert np.count_nonzero(whiten, axis=1).max() > (2 if n > 20 else 1)
    whiten /= (X @ whiten.T).std(axis=0)[:, None]
    colour = np.linalg.inv(whiten)
    wanted = colour @ ledoit_wolf(X @ whiten.T)[0] @ colour.T
    wanted /= np.sqrt(np.outer(np.diag(wanted), np.diag(wanted)))
    found = covariance.estimate_covariance(Features(X), None)
    np.testing.assert_allclose(found.entries(slice(None), slice(None)), wanted, atol=1e-9)


def test_a_lone_strong_correlation_survives_among_many_features():
    X = np.random.default_rng(0).standard_normal((60, 600))
    X[:, 590] = X[:, 3] + 0.2 * X[:, 590]
    found = covariance.estimate_covariance(Features(X), None).entries(slice(None), slice(None))
    np.testing.assert_allclose(found, found.T, atol=1e-12)
    assert found[3, 590] == pytest.approx(np.corrcoef(X[:, 3], X[:, 590])[0, 1], abs=0.005)


@pytest.mark.strict
def test_null_twins_break_uniform_shrinkage_but_not_the_default():
    scene, options = audit.scenarios["twinned_features"], {"rng": 0, "confidence": CONFIDENCE}
    assert audit.simulate(select, scene, n_reps=60, **options).error < 0.1
    assert not audit.simulate(select, scene.using(shrinkage=0.7), n_reps=60, **options).holds


@pytest.mark.parametrize("procedure", [select, crt])
def test_collinear_columns_are_named_in_wide_data(procedure):
    X = np.random.default_rng(0).standard_normal((40, 60))
    X[:, 50] = X[:, 2] - X[:, 7]
    with pytest.raises(ValueError, match=r"collinear.*columns 2, 7 and 50"):
        procedure(X, X[:, 0] + X[:, 1])


@pytest.mark.parametrize("rho", [0.5, 0.9999])
def test_factors_kept_in_single_precision_give_the_same_knockoffs(monkeypatch, rho):
    C = toeplitz(rho ** np.arange(50))
    X = np.random.default_rng(0).multivariate_normal(np.zeros(50), C, 100)
    monkeypatch.setattr(cholesky, "_PANEL", 16)
    double = Gaussian(C).sample(X, rng=0) - X
    monkeypatch.setattr(cholesky, "_DOUBLE_UP_TO", 0)
    single = Gaussian(C).sample(X, rng=0) - X
    assert 0 < np.abs(single - double).max() < 1e-4 * double.std()
