import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from sklearn.datasets import load_iris

from soric import Declined, audit, debiased, features, knockoffs
from soric.core.serial_noise import SerialNoise, filtered, serial_noise


def series(rho, shape, seed=0):
    return lfilter([1], [1, -rho], np.random.default_rng(seed).standard_normal(shape), axis=0)


def draw(seed, **options):
    sample = audit.scenarios["serial_features"].using(**options).sample(np.random.default_rng(seed))
    return *sample.args, sample.truth


def test_inflation_by_definition():
    rows = series(0.7, (200, 4))
    found, weights = SerialNoise.of(rows[:, 0]), rows[:, 1:]
    window, scores = toeplitz(found.window[:200]), found.scores
    lagged = toeplitz(np.correlate(scores, scores, "full")[199:] / 200)
    expected = [
        max(w @ (window * lagged) @ w / (w @ w), u @ window @ u / (u @ u), 1)
        for w, u in zip(weights.T, weights.T * scores, strict=True)
    ]
    np.testing.assert_allclose(found.inflation(weights), expected)


def test_the_filter_undoes_an_autoregression():
    noise = np.random.default_rng(0).standard_normal(5000)
    values = lfilter([1], [1, -0.5, -0.3], noise)
    weights = SerialNoise.of(values).filter()
    np.testing.assert_allclose(weights, [1, -0.5, -0.3], atol=0.04)
    assert np.corrcoef(filtered(values, weights), noise)[0, 1] > 0.995


def test_sorted_rows_and_independent_columns_are_left_alone():
    rng = np.random.default_rng(0)
    X, noise = rng.standard_normal((500, 3)), rng.standard_normal(500)
    y = X[:, 0] + noise
    for order in (np.argsort(y), np.argsort(y + rng.standard_normal(500))):
        assert serial_noise(noise[order], X[order], y[order]) is None
    slow = series(0.8, 500, 1)
    assert serial_noise(slow, X, X[:, 0] + slow) is None
    assert "serial_noise" not in [n.key for n in features.select(*load_iris(return_X_y=True)).notes]


def test_intervals_cover_in_a_series_and_the_usual_ones_do_not():
    misses = [
        [
            (debiased.lasso(X, y, robust=robust).pvalue[~real] < 0.05).mean()
            for robust in (None, False)
        ]
        for X, y, real in map(draw, range(30))
    ]
    assert np.mean(misses, axis=0)[0] < 0.09 < 0.25 < np.mean(misses, axis=0)[1]  # Errors of 0.016.
    with pytest.raises(Declined, match="too alike"):
        debiased.lasso(*draw(0, rho=0.999)[:2])


def test_selection_in_a_series():
    X, y, real = draw(0, rho=0.95)
    found = features.select(X, y)
    assert (found.rejected == real).all() and found.notes[0].key == "serial_noise"
    order = np.random.default_rng(0).permutation(300)  # This hides the dependence.
    assert features.select(X[order], y[order]).rejected[~real].sum() >= 2
    with pytest.raises(Declined, match="Neighbouring rows"):
        knockoffs.select(X, y)
