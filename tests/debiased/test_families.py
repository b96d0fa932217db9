"""Logistic and Poisson models, contrasts, and uneven noise."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import soric
from benchmarks.debiased_coverage import LOGISTIC, measure
from soric import audit, debiased
from soric.debiased import projection
from tests.debiased.test_debiased import data
from tests.support import CONFIDENCE


def counts(family, n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    if family == "poisson":
        return X, rng.binomial(50, np.exp(0.4 * X[:, 0]) / 50)
    return X, rng.binomial(1, special.expit(X[:, 0]))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_tall_model_agrees_with_maximum_likelihood(family):
    X, y = counts(family, 3000, 4)
    full, mean = np.c_[X, np.ones(3000)], special.expit if family == "binomial" else np.exp
    coef = optimize.root(lambda b: (y - mean(full @ b)) @ full, np.zeros(5)).x
    weights = mean(full @ coef) * (1 - mean(full @ coef) * (family == "binomial"))
    se = np.diag(np.linalg.inv(full.T * weights @ full))[:4] ** 0.5
    found = debiased.lasso(X, y, family=family, robust=False)
    np.testing.assert_allclose(found.estimate, coef[:4], atol=0.1 * se.min())
    np.testing.assert_allclose(found.se, se, rtol=0.03)


def test_the_logistic_correction_by_definition():
    from sklearn.linear_model import Lasso

    from soric.core import lasso

    X, y = counts("binomial", 80, 50)
    found = debiased.lasso(X, y, coordinates=[0], penalty=0.05, nodewise_penalty=0.02)
    fit = lasso.fit(X, y.astype(float), 0.05, family="binomial", tol=1e-10)
    mean = special.expit(fit.linear(X))
    w = mean * (1 - mean)
    model = Lasso(0.02 / w.mean(), tol=1e-12).fit(X[:, 1:], X[:, 0], sample_weight=w)
    z = X[:, 0] - model.predict(X[:, 1:])
    slope = w * z @ X[:, 0]
    assert found.estimate[0] == pytest.approx(fit.coef[0] + z @ (y - mean) / slope, rel=1e-5)
    assert found.se[0] == pytest.approx(found.sigma * (w @ z**2) ** 0.5 / slope, rel=1e-5)


def test_two_classes_are_logistic_however_they_are_coded():
    X, y = counts("binomial", 100, 60)
    found = debiased.lasso(X, y, coordinates=[0])
    assert found.options["family"] == "binomial"
    for coded in (np.where(y, "yes", "no"), 2 * y - 1, y[:, None] > 0):
        assert debiased.lasso(X, coded, directions=found.directions).lower == found.lower
    assert debiased.lasso(X, y, family="gaussian", coordinates=[0]).upper < found.estimate
    assert np.isfinite(debiased.diagnose(found).shift).all()
    with pytest.raises(soric.InputError, match="depend on y"):
        debiased.lasso(X, y, directions=debiased.directions(X, coordinates=[0]))
    with pytest.raises(soric.Declined, match="3 rows"):
        debiased.lasso(X, np.arange(100) < 3)


def test_separated_classes_and_constant_columns():
    X, _ = counts("binomial", 100, 5)
    X[:, 4] = 0.1
    found = debiased.lasso(X, X[:, 0] > 0)
    assert found.lower[0] > 0
    assert found.upper[4] == np.inf


@pytest.mark.parametrize("both_lassos", [debiased.lasso, soric.selective.lasso])
def test_a_text_or_column_response(both_lassos):
    X, y = counts("binomial", 100, 5)
    expected = both_lassos(X, y, rng=0).lower
    for coded in (pd.DataFrame({"y": np.where(y, "sick", "healthy")}), y[:, None]):
        np.testing.assert_array_equal(both_lassos(X, coded, rng=0).lower, expected)


def test_contrasts_of_a_tall_design_are_those_of_least_squares():
    X, y = data(n=40, p=5)
    rows = np.array([[1.0, -1, 0, 0, 0], [1, 2, 3, 4, 5]])
    weights = rows @ np.linalg.pinv(X - X.mean(axis=0))
    found = debiased.lasso(X, y, contrasts=rows, robust=False)
    reach = stats.t.isf(0.025, 34) * found.sigma * np.linalg.norm(weights, axis=1)
    np.testing.assert_allclose(found.lower, weights @ y - reach)


def test_a_contrast_of_one_column_is_that_coordinate():
    X, y = data()
    one, scaled = debiased.lasso(X, y, coordinates=[1]), debiased.lasso(X, y, contrasts={1: -2})
    assert scaled.upper == pytest.approx(-2 * one.lower, abs=1e-3)
    assert debiased.diagnose(scaled).inflation == pytest.approx(
        debiased.diagnose(one).inflation, 1e-3
    )


def test_contrasts_go_by_name():
    X, y = data()
    frame = pd.DataFrame(X).add_prefix("x")
    expected = debiased.lasso(X, y, contrasts=np.eye(60)[0] - np.eye(60)[7])
    named = pd.DataFrame({"x7": [-1], "x0": [1]}, index=["gap"])
    for given in (named, named.iloc[0], {"x7": -1, "x0": 1}):
        assert debiased.lasso(frame, y, contrasts=given).lower == pytest.approx(expected.lower)
    assert list(debiased.step_down(frame, y, contrasts=named, n_draws=50).labels) == ["gap"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"contrasts": [1, -1]}, "60 weights"),
        ({"contrasts": np.zeros(60)}, "not all zero"),
        ({"contrasts": {"age": 1}}, "no labels"),
        ({"contrasts": np.ones(60), "coordinates": [0]}, "not both"),
        ({"family": "binomial"}, "0 or 1"),
        ({"family": "poisson", "sigma": 1}, "no sigma"),
        ({"family": "gamma"}, "choose from"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(soric.InputError, match=message):
        debiased.lasso(*data(), **options)


@pytest.mark.long
def test_sparse_and_dense_contrasts_cover():
    rows = np.array([np.eye(100)[0] - np.eye(100)[1], np.ones(100), data(999, 1, 100)[0][0]])
    truth, fits = (
        rows[:, :3].sum(axis=1),
        (debiased.lasso(*data(s, 80, 100), contrasts=rows) for s in range(400)),
    )
    covered = np.array([(each.lower <= truth) & (truth <= each.upper) for each in fits])
    assert (covered.mean(axis=0) > 0.92).all()  # Three Monte Carlo errors below 0.95.


@pytest.mark.long
@pytest.mark.parametrize("design", LOGISTIC, ids=str)
def test_logistic_coverage(design):
    assert min(measure(design, n_reps=200)[:2]) >= 0.92


def test_the_audit_catches_even_noise_taken_for_granted():
    scene = audit.scenarios["ordinary_coefficients"].using(columns="log-normal", spread="mean")
    settings = {"n_reps": 60, "confidence": CONFIDENCE, "rng": 0, "coordinates": (0, 1)}
    assert audit.simulate("debiased.lasso", scene, **settings).holds
    assert not audit.simulate("debiased.lasso", scene, robust=False, **settings).holds


def test_a_direction_ignores_the_columns_most_like_its_own(monkeypatch):
    X, _ = data(n=50, p=120, rho=0.9)
    found = debiased.directions(X, coordinates=[20]).vectors[:, 0]
    np.testing.assert_allclose(found @ X[:, [19, 21]], 0, atol=0.005)
    monkeypatch.setattr(projection, "WIDEST_GRAM", 0)
    np.testing.assert_allclose(
        debiased.directions(X, coordinates=[20]).vectors[:, 0], found, atol=0.002
    )


@pytest.mark.strict
def test_wide_intervals_cover_heavily_overdispersed_counts():
    rng, missed = np.random.default_rng(7), []
    for _ in range(400):
        X = rng.normal(size=(100, 150))
        y = rng.poisson(np.exp(0.5 + 0.4 * X[:, :3].sum(axis=1)) * rng.gamma(0.5, 2, 100))
        found = debiased.lasso(X, y, family="poisson", coordinates=range(3))
        missed.append((found.lower > 0.4) | (found.upper < 0.4))
    assert 0.02 < np.mean(missed) < 0.063  # Two Monte Carlo standard errors above 0.05.


@pytest.mark.long
def test_log_odds_that_cancel_are_covered(monkeypatch):
    case = {"n": 200, "p": 300, "rho": 0.5, "signals": 6, "alternate": True, "effect": 1.0}
    scene = audit.scenarios["ordinary_coefficients"].using(family="binomial", **case)
    found = audit.simulate("debiased.lasso", scene, n_reps=300, rng=0, coordinates=range(6))
    assert found.error < 0.065 and found.power > 0.88  # The error of the first is 0.008.
    monkeypatch.setattr("soric.debiased.correction.cleared", lambda found, *_: found.vectors)
    monkeypatch.setattr("soric.debiased.glm.with_scale_error", lambda _, limits, *__: limits)
    assert (
        audit.simulate("debiased.lasso", scene, n_reps=300, rng=0, coordinates=range(6)).error > 0.1
    )


@pytest.mark.parametrize("simultaneous", [False, True])
def test_the_error_of_scale_widens_log_odds_but_changes_no_test(simultaneous, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 60))
    y = X[:, :4] @ [2, -1.5, 1, -0.7] + rng.logistic(size=100) > 0
    found = debiased.lasso(X, y, simultaneous=simultaneous, n_draws=100, rng=0)
    monkeypatch.setattr("soric.debiased.glm._SCALE_ERROR", 0)
    plain = debiased.lasso(X, y, simultaneous=simultaneous, n_draws=100, rng=0)
    assert (found.lower < plain.lower).all() and (found.upper > plain.upper).all()
    assert found.lower[0] > 0
    np.testing.assert_array_equal(found.lower * found.upper > 0, plain.lower * plain.upper > 0)
    np.testing.assert_array_equal(found.pvalue, plain.pvalue)
