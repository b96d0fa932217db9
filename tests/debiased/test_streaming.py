import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import soric
from soric import debiased
from soric.debiased.reservoir import Reservoir


def data(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    return X, X[:, 0] - X[:, 1] + rng.standard_normal(n)


def streamed(X, y, size, **options):
    stream = debiased.Streaming(**options)
    for start in range(0, len(y), size):
        stream.update(X[start : start + size], y[start : start + size])
    return stream


def test_a_short_stream_is_the_batch_estimator():
    X, y = data(40, 60)
    found = streamed(X, y, 1, coordinates=[0, 5]).intervals()
    batch = debiased.lasso(X, y, coordinates=[0, 5])
    np.testing.assert_allclose([found.lower, found.upper], [batch.lower, batch.upper])


def test_a_long_one_is_least_squares_in_any_units_and_batches():
    X, y = data(3500, 6)
    X, y = X * 10.0 ** np.arange(-9, 9, 3) + [0, 0, 0, 1e7, 0, 0], y + 1e7
    found, batch = streamed(X, y, 333).intervals(), debiased.lasso(X, y, robust=False)
    np.testing.assert_allclose(found.estimate, batch.estimate, rtol=1e-6)
    assert (found.se >= batch.se * (1 - 1e-6)).all()
    np.testing.assert_allclose(found.se, batch.se, rtol=0.05)
    np.testing.assert_allclose(streamed(X, y, 3500).intervals().lower, found.lower)


def test_uneven_noise_gets_the_sandwich():
    X, y = data(4000, 3)
    y = X[:, 2] * y
    batch = debiased.lasso(X, y, robust=True)
    assert streamed(X, y, 500).intervals().se[2] == pytest.approx(batch.se[2], rel=0.02)


def test_a_logistic_stream_is_near_maximum_likelihood():
    X, _ = data(5000, 8)
    y = np.random.default_rng(1).random(5000) < expit(2 * X[:, 0] - X[:, 1] - 2)
    found, exact = streamed(X, y, 700).intervals(), LogisticRegression(C=1e9, tol=1e-8).fit(X, y)
    assert found.options["family"] == "binomial"
    assert (np.abs(found.estimate - exact.coef_[0]) < 0.3 * found.se).all()


def test_memory_does_not_grow():
    X, y = data(9000, 10)
    sizes = [len(pickle.dumps(streamed(X[:n], y[:n], 500))) for n in (1500, 9000)]
    assert sizes[0] == sizes[1]


def test_only_constant_and_repeated_columns_are_lost():
    X, y = data(2500, 6)
    X[:, 2], X[:, 3], X[:1200, 5] = 0.1, 3 * X[:, 4], 0
    assert np.isinf(streamed(X, y, 500).intervals().se).nonzero()[0].tolist() == [2, 3, 4]


def test_a_failed_update_and_a_copy_change_nothing():
    X, y = data(2500, 3)
    X, y = pd.DataFrame(X, columns=list("abc")), (y > 0) * 1.0
    stream = streamed(X[:1500], y[:1500], 500, coordinates=["b"])
    before = stream.intervals().to_dict()
    for bad in ((X, y + 1), (X[list("bac")], y), (X[["a"]], y), (X, y[1:]), (X * np.nan, y)):
        with pytest.raises(soric.InputError):
            stream.update(*bad)
    resumed = copy.copy(stream).update(X[1500:], y[1500:])
    assert stream.intervals().to_dict() == before
    whole = streamed(X, y, 2500, coordinates=["b"])
    assert resumed.intervals().to_dict() == whole.intervals().to_dict()


def test_rare_events_get_a_longer_block_and_sorted_ones_are_declined():
    X, _ = data(40_000, 4)
    y = np.random.default_rng(1).random(40_000) < expit(X[:, 0] - 6)
    found, batch = streamed(X, y, 3000).intervals(), debiased.lasso(X, y)
    assert (np.abs(found.estimate - batch.estimate) < 0.3 * batch.se).all()
    np.testing.assert_allclose(found.se, batch.se, rtol=0.15)
    with pytest.raises(soric.Declined, match="order follows y"):
        streamed(X[:5000], np.arange(5000) > 2500, 500)


@pytest.mark.parametrize(("family", "shuffled"), [("binomial", 1000), ("poisson", 0)])
def test_sorted_rows_are_declined_in_any_block(family, shuffled):
    (X, _), rng = data(5000, 3), np.random.default_rng(1)
    y = rng.poisson(np.exp(3 + X[:, 0] / 4)) if family == "poisson" else rng.random(5000) < 0.5
    order = np.r_[:shuffled, shuffled + np.argsort(y[shuffled:])]
    with pytest.raises(soric.Declined, match="order follows y"):
        streamed(X[order], y[order], 500, family=family)


def test_a_quiet_stretch_that_the_columns_explain_is_kept():
    X, _ = data(4000, 3)
    X[2000:3000, 0] -= 8
    y = np.random.default_rng(1).random(4000) < expit(2 * X[:, 0])
    assert not y[2000:3000].any()
    assert streamed(X, y, 500).intervals().estimate[0] == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("sign", [1, -1])
def test_rows_sorted_by_y_get_the_sandwich_of_the_final_fit(sign):
    X, noise = data(12_000, 3)
    y = X[:, 2] + (0.3 + np.abs(X[:, 2])) * noise
    order, batch = np.argsort(sign * y), debiased.lasso(X, y, robust=True)
    np.testing.assert_allclose(streamed(X[order], y[order], 900).intervals().se, batch.se, 0.04)


def test_a_partly_sorted_logistic_stream_is_mended_or_declined():
    (X, _), rng = data(5000, 3), np.random.default_rng(1)
    y = rng.random(5000) < expit(X[:, 0])
    exact, jitter = LogisticRegression(C=1e9, tol=1e-8).fit(X, y), rng.standard_normal(5000)
    order = np.argsort(0.7 * y + jitter)
    found = streamed(X[order], y[order], 700).intervals()
    assert (np.abs(found.estimate - exact.coef_[0]) < 0.5 * found.se).all()
    order = np.argsort(1.5 * y + jitter)
    with pytest.raises(soric.Declined, match="moved too far"):
        streamed(X[order], y[order], 700).intervals()


def test_the_reservoirs_sums_are_unbiased_as_its_weights_change():
    rng, values, totals = np.random.default_rng(0), np.arange(1.0, 31)[:, None], []
    for _ in range(1500):
        sample = Reservoir.empty(1)
        for block, power in zip(np.split(values, 3), (1, -1, 0.5), strict=True):
            sample = sample.extended(block, rng)
            sample = sample.thinned(sample.rows[:, 0] ** power, 6)
        totals.append(sample.rows[:, 0] @ (1 / sample.chances))
    assert np.mean(totals) == pytest.approx(values.sum(), abs=3 * np.std(totals) / 1500**0.5)
