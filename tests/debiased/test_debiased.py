import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.linear_model import Lasso

from benchmarks.debiased_coverage import TARGETS, Design, measure
from soric import audit, debiased
from soric.audit.scenes.selection import autoregressive_design
from soric.core import lasso
from soric.debiased import projection
from soric.debiased.correction import correct
from tests.support import CONFIDENCE, reference_cases


def data(seed=0, n=50, p=60, rho=0.5):
    rng = np.random.default_rng(seed)
    X = autoregressive_design(rng, n, p, rho)
    return X, X[:, :3].sum(axis=1) + rng.standard_normal(n)


@pytest.mark.parametrize("case", reference_cases("debiased", lambda c: "debiased" in c["id"]))
def test_reference(case):
    given_, expected = case["input"], case["expected"]
    tuning = {"penalty": given_["lam"], "nodewise_penalty": given_["lam_nodewise"]}
    found = debiased.lasso(given_["X"], given_["y"], **tuning)
    assert "original estimator" in found.notes[0]
    for name in ("lasso_coef", "sigma", "estimate", "se", "pvalue"):
        np.testing.assert_allclose(getattr(found, name), expected[name], rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(np.c_[found.lower, found.upper], expected["ci"], rtol=1e-6)


@pytest.mark.parametrize("case", reference_cases("debiased", lambda c: "scaled" in c["id"]))
def test_scaled_lasso_reference(case):
    given_, expected = case["input"], case["expected"]
    found = debiased.scaled_lasso(given_["X"], given_["y"], penalty=given_["lam0"], intercept=False)
    assert found.sigma == pytest.approx(expected["sigma"], rel=1e-6)
    np.testing.assert_allclose(found.coef, expected["coef"], rtol=1e-6, atol=1e-12)


def test_adjusted_estimate_and_error_by_definition():
    X, y = data(n=30, p=20, rho=0.9)
    X, y = X - X.mean(axis=0), y - y.mean()
    tuning = {"penalty": 0.1, "nodewise_penalty": 0.1, "coordinates": [1], "adjust_df": True}
    tuning["robust"] = False
    found = debiased.lasso(X, y, **tuning)
    model, others = Lasso(0.1, tol=1e-13, max_iter=10**5), np.delete(X, 1, axis=1)
    z = X[:, 1] - model.fit(others, X[:, 1]).predict(others)
    residual, df = y - model.fit(X, y).predict(X), 29 - np.count_nonzero(model.coef_)
    z /= z @ X[:, 1]
    assert found.estimate[0] == pytest.approx(model.coef_[1] + 30 / df * z @ residual)
    moved = [debiased.lasso(X, y + 1e-4 * e, **tuning).estimate[0] for e in np.eye(30)]
    gradient = np.linalg.norm((moved - found.estimate) / 1e-4)
    assert gradient > (30 / df) ** 0.5 * np.linalg.norm(z)
    assert found.se[0] == pytest.approx(gradient * np.linalg.norm(residual) / df**0.5, rel=1e-4)


@pytest.mark.strict
def test_a_known_sigma_leaves_the_lassos_own_error_in():
    X, y = data()
    y = y + 3 * X[:, 10:60:8].sum(axis=1)
    estimated = debiased.lasso(X, y, coordinates=[0, 5], robust=False)
    known = debiased.lasso(X, y, directions=estimated.directions, sigma=1)
    assert known.sigma == estimated.sigma > 1
    np.testing.assert_allclose(known.se, estimated.se)
    assert debiased.lasso(X, y, directions=estimated.directions, sigma=9).sigma == 9


def test_reused_directions_keep_the_estimator():
    X, y = data()
    found = debiased.lasso(X, y, coordinates=[0, 40], penalty=0.2, nodewise_penalty=0.2)
    again = debiased.lasso(X, y, directions=found.directions, penalty=0.2)
    np.testing.assert_array_equal(again.lower, found.lower)
    assert found.at_level(0.01) == "1 of 2 differ from zero"


def test_jm_directions_solve_the_program():
    X = stats.zscore(data(n=15, p=18)[0])
    gram, unit = X.T @ X / 15, np.eye(18)[4]
    best = optimize.minimize(
        lambda m: m @ gram @ m,
        unit,
        jac=lambda m: 2 * gram @ m,
        constraints=optimize.LinearConstraint(gram, unit - 0.25, unit + 0.25),
        method="SLSQP",
        tol=1e-13,
    )
    expected = X @ best.x / (X[:, 4] @ X @ best.x)
    found = debiased.directions(X, coordinates=[4], method="jm", bound=0.25)
    np.testing.assert_allclose(found.vectors[:, 0], expected, atol=1e-6)
    assert found.leakage == pytest.approx([1 / 3])
    assert (
        "cannot be met" in debiased.directions(X, coordinates=[4], method="jm", bound=0.01).notes[0]
    )


def test_tall_designs_get_least_squares():
    X, y = data(n=40, p=5, rho=0.95)
    inverse = np.linalg.pinv(np.c_[X, np.ones(40)])
    hat = np.c_[X, np.ones(40)] @ inverse
    residual = y - hat @ y
    se = np.linalg.norm(residual) / 34**0.5 * np.linalg.norm(inverse[:5], axis=1)
    np.testing.assert_allclose(
        debiased.lasso(X, y, robust=False).lower, inverse[:5] @ y - stats.t.isf(0.025, 34) * se
    )
    hc3 = np.linalg.norm(inverse[:5] * residual / (1 - np.diag(hat)), axis=1)
    np.testing.assert_allclose(debiased.lasso(X, y, robust=True).se, hc3)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from(["nodewise", "jm"]))
def test_results_follow_the_columns_units(seed, method):
    X, y = data(seed, 25, 20)
    units = 10.0 ** np.random.default_rng(seed).uniform(-6, 6, 20)
    options = {"method": method, "coordinates": [0, 7]}
    plain, moved = (
        debiased.lasso(X, y, **options),
        debiased.lasso((X + 5) * units, 3 * y - 9, **options),
    )
    np.testing.assert_allclose(moved.upper * units[[0, 7]] / 3, plain.upper, atol=1e-3)


def test_chosen_coordinates_and_reused_directions():
    X, y = data()
    frame = pd.DataFrame(X).add_prefix("x")
    every, some = debiased.lasso(frame, y), debiased.lasso(frame, y, coordinates=["x9", "x1"])
    np.testing.assert_allclose(some.lower, every.lower[[9, 1]], atol=1e-5)  # Single precision.
    assert list(some.to_frame().index) == ["x9", "x1"]
    again = debiased.lasso(X, y[::-1], directions=every.directions)
    np.testing.assert_allclose(again.lower, debiased.lasso(X, y[::-1]).lower)
    with pytest.raises(ValueError, match="another X"):
        debiased.lasso(X[::-1], y, directions=every.directions)
    json.dumps(every.to_dict(), allow_nan=False)


def test_without_a_gram_matrix(monkeypatch):
    X, y = data(n=30, p=130)
    options = {"coordinates": [1], "nodewise_penalty": 0.1}
    expected = debiased.lasso(X, y, **options)
    monkeypatch.setattr(projection, "WIDEST_GRAM", 0)
    monkeypatch.setattr("soric.core.scaled_lasso.WIDEST_GRAM", 0)
    assert debiased.lasso(X, y, **options).lower == pytest.approx(expected.lower, abs=5e-5)


@pytest.mark.parametrize(("p", "rho"), [(70, 0.3), (600, 0.3), (130, 0.9)])
def test_default_directions_solve_the_restricted_lasso(p, rho):
    X = stats.zscore(data(n=60, p=p, rho=rho)[0])
    gram, found = X.T @ X / 60, debiased.directions(X)
    for j in (0, 33, p - 1):
        likeness = np.abs(gram[j]) * (np.arange(p) != j)
        alike = [k for k in np.argsort(-likeness)[:4] if likeness[k] > 0.65]
        penalty, weights = np.sqrt(2 * np.log(p) / 60) / 8, 1.0 - np.isin(np.arange(p), alike)
        for _ in range(60):
            left = X[:, j] - X @ lasso.solve(gram, gram[j], penalty * weights, leave_out=j)
            penalty = min(penalty, 0.4 * left @ X[:, j] / 60)
        expected = left / (left @ X[:, j])
        assert np.linalg.norm(found.vectors[:, j] - expected) < 0.05 * np.linalg.norm(expected)
        assert found.vectors[:, j] @ X[:, alike] == pytest.approx(0, abs=1e-9)
    assert found.leakage.max() < 0.41


def test_copies_and_constants_get_infinite_intervals():
    X, y = data()
    X[:, 10], X[:, 11] = X[:, 0], 0.1
    found = debiased.lasso(X, y, simultaneous=True, n_draws=100, rng=0)
    assert np.flatnonzero(np.isinf(found.upper)).tolist() == [0, 10, 11]
    assert (found.adjusted[[0, 10, 11]] == 1).all()
    assert np.isfinite(debiased.diagnose(found).shift).all()
    found.plot("scores")


def test_very_wide_noise_is_not_interpolated():
    X, y = data(n=20, p=3000)
    assert np.count_nonzero(debiased.scaled_lasso(X, y).coef) < 10


def test_simultaneous_intervals_and_step_down():
    X, y = data(n=100, p=80)
    found = debiased.lasso(X, y, simultaneous=True, rng=0)
    df = 99 - np.count_nonzero(found.lasso_coef)
    assert 3 < found.critical < stats.t.isf(0.025 / 80, df) + 0.05
    assert found.guarantee.error_rate == "simultaneous coverage"
    tests = debiased.step_down(X, y, rng=0)
    assert np.flatnonzero(tests.rejected).tolist() == [0, 1, 2]
    assert tests.rejected[found.lower * found.upper > 0].all()


def test_diagnostics():
    X, y = data(n=100, p=80)
    X = stats.zscore(X)
    found = debiased.lasso(X, y, coordinates=[0, 5])
    checks, v = debiased.diagnose(found), 100 * found.directions.vectors
    np.testing.assert_allclose(
        checks.leakage, np.abs(v.T @ X / 100 - np.eye(80)[[0, 5]]).max(axis=1)
    )
    np.testing.assert_allclose(checks.inflation, (v**2).mean(axis=0))
    assert not checks.concerns
    uneven = X[:, 0] ** 3 * np.random.default_rng(1).standard_normal(100)
    assert "noise is uneven" in repr(debiased.diagnose(debiased.lasso(X, uneven)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coordinates": [60]}, "has 60 entries"),
        ({"coordinates": ["age"]}, "no labels"),
        ({"coordinates": []}, "empty"),
        ({"penalty": 1e-7}, "Raise the penalty"),
        ({"bound": 0.1}, "goes with"),
        ({"robust": True, "sigma": 1}, "no sigma"),
        ({"simultaneous": True, "n_draws": 5}, "at least 20"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        debiased.lasso(*data(), **options)


def test_the_unadjusted_estimator_fails_the_audit():
    scene = audit.scenarios["high_dimensional"].using(rho=0.9)
    options = {"coordinates": (0, 1, 2), "adjust_df": False, "nodewise_penalty": 0.38}
    found = audit.simulate(
        "debiased.lasso", scene, n_reps=40, confidence=CONFIDENCE, rng=0, **options
    )
    assert not found.holds


@pytest.mark.long
@pytest.mark.parametrize("design", TARGETS, ids=str)
def test_default_coverage(design):
    nonzero, zero, _ = measure(design, n_reps=400)
    assert min(nonzero, zero) >= 0.92


def test_effects_that_cancel_are_covered_in_a_wide_design():
    rng, found = np.random.default_rng(0), []
    for _ in range(40):
        X, y, coef = Design(100, 800, 0.5, 6, "alternating").draw(rng)
        fit = debiased.lasso(X, y, coordinates=range(6))
        found.append([(fit.lower > coef[:6]) | (fit.upper < coef[:6]), fit.pvalue < 0.05])
    missed, power = np.mean(found, axis=(0, 2))
    assert missed < 0.08 and power > 0.95  # The error of the first is 0.015.


def test_neighbours_no_more_alike_than_chance_leave_no_bias(monkeypatch):
    rng = np.random.default_rng(0)
    cases = [Design(100, 2100, 0.35, 6, "alternating").draw(rng) for _ in range(25)]
    fits = [debiased.lasso(X, y, coordinates=range(6)) for X, y, _ in cases]
    truth = cases[0][2][:6]
    assert np.mean([(fit.lower > truth) | (fit.upper < truth) for fit in fits]) < 0.085  # 2 errors.
    assert np.mean([fit.pvalue < 0.05 for fit in fits]) > 0.93
    monkeypatch.setattr("soric.debiased.correction.WIDE", np.inf)
    plain = [correct(fit.directions, fit.response, fit.lasso_coef, True) for fit in fits]
    assert np.mean([abs(f.estimate - truth) > 2 * f.standard_errors(False) for f in plain]) > 0.1


def test_the_guarantee_says_which_rows_may_share_noise():
    for robust, key in ((None, "neighbours"), (False, "independent_rows")):
        keys = {each.key for each in debiased.lasso(*data(), robust=robust).guarantee.assumptions}
        assert keys & {"neighbours", "independent_rows"} == {key}


def test_a_contrast_of_one_column_is_cleared_as_that_column_is():
    X, y, _ = Design(60, 300, 0.5, 6, "alternating").draw(np.random.default_rng(0))
    column, contrast = debiased.lasso(X, y, coordinates=[2]), debiased.lasso(X, y, contrasts={2: 1})
    assert contrast.estimate == pytest.approx(column.estimate, rel=0.01)
    assert contrast.se == pytest.approx(column.se, rel=0.01)


def test_columns_that_are_alike_by_chance_cost_little_power():
    rng, found = np.random.default_rng(0), []
    for _ in range(60):
        X, y, coef = Design(30, 300, 0, 2, "adjacent").draw(rng)
        fit = debiased.lasso(X, y, coordinates=range(2))
        found.append([(fit.lower > coef[:2]) | (fit.upper < coef[:2]), fit.pvalue < 0.05])
    missed, power = np.mean(found, axis=(0, 2))
    assert missed < 0.09 and power > 0.6  # Errors of 0.02 and 0.04.


def test_one_shared_row_of_a_rare_column_and_a_rare_outcome_is_no_discovery():
    X, y = np.zeros((200, 5)), np.zeros(200)
    X[np.arange(15), np.arange(15) // 3] = 1
    y[[0, 50, 60, 70]] = 1  # Some column meets the outcome with a chance of 0.27.
    found = debiased.lasso(X, y, family="gaussian", simultaneous=True, rng=0)
    assert found.adjusted[0] > 0.1
    assert found.lower[0] < 0
