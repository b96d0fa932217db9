import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import soric
from soric import audit, selective
from soric.selective import normal_mixture, shrinkage
from tests.support import CONFIDENCE


def estimates(seed=0, m=200, **settings):
    scene = audit.scenarios["largest_effects"].using(m=m, uneven=0.4, **settings)
    return scene.sample(np.random.default_rng(seed)).args


@pytest.mark.parametrize("prior", ["unimodal", "flexible"])
def test_posteriors_by_numerical_integration(prior, monkeypatch):
    monkeypatch.setattr(shrinkage, "_with_faint", lambda limits, *_: limits)
    monkeypatch.setattr(normal_mixture, "_FIT_ERROR", 0)
    x, se = estimates()
    found, grid = selective.shrink(x, se, prior=prior), np.linspace(-25, 25, 50_000)
    (zero, *_), rest = found.prior[0], found.prior[1:]
    density = (
        stats.norm.pdf(grid[:, None], rest[:, 1], rest[:, 2]) @ rest[:, 0] * (grid[1] - grid[0])
    )
    grid, density = np.insert(grid, 25_000, 0), np.insert(density, 25_000, zero)
    for i in np.argsort(x / se)[[0, 3, 10, 20, 100, 180, 190, 199]]:
        mass = density * stats.norm.pdf(x[i], grid, se[i])
        mass /= mass.sum()
        limits = grid[np.searchsorted(mass.cumsum(), [0.025, 0.975])]
        assert [found.lower[i], found.upper[i]] == pytest.approx(limits, abs=2e-3)
        assert found.estimate[i] == pytest.approx(mass @ grid, abs=1e-5)
        assert found.se[i] ** 2 == pytest.approx(mass @ grid**2 - (mass @ grid) ** 2, abs=1e-5)
        assert found.lfsr[i] == pytest.approx(
            min(mass[grid <= 0].sum(), mass[grid >= 0].sum()), abs=1e-5
        )
        assert found.svalue[i] == pytest.approx(found.lfsr[found.lfsr <= found.lfsr[i]].mean())


def test_the_error_of_the_weights_adds_to_the_variance_by_the_delta_method():
    (x, se), df = estimates(), np.full(200, np.inf)
    mixture, _, covariance = normal_mixture.fit(x, se, df, flexible=False)

    def moments(shift, covariance=0 * covariance):
        moved = np.c_[mixture[:, 0] * np.exp(shift), mixture[:, 1:]]
        return normal_mixture.posterior(x, se, df, moved, covariance, 0.05)[:2]

    slopes = np.array([moments(h)[0] - moments(0)[0] for h in 1e-6 * np.eye(len(mixture))]) / 1e-6
    added, top = moments(0, covariance)[1] ** 2 - moments(0)[1] ** 2, abs(x / se) > 5
    expected = 3 * np.diag(slopes.T @ covariance @ slopes)
    np.testing.assert_allclose(added[top], expected[top], rtol=0.01)


@pytest.mark.long
@pytest.mark.parametrize(("law", "m"), [("laplace", 100), ("exponential", 300), ("laplace", 1000)])
def test_effects_that_are_never_zero_are_covered(law, m):
    rng, misses = np.random.default_rng(0), []
    for _ in range(200):
        effects = getattr(rng, law)(size=m)
        found = selective.shrink(effects + rng.normal(size=m), 1)
        missed = (found.lower > effects) | (found.upper < effects)
        misses.append([missed.mean(), missed[np.argsort(abs(found.raw))[-m // 20 :]].mean()])
    assert (np.mean(misses, axis=0) < 0.05 + 3 * stats.sem(misses)).all()


def test_the_prior_is_a_fixed_point_of_em():
    x, se = estimates()
    weights, _, sds = selective.shrink(x, se, prior="unimodal").prior.T
    shares = weights * stats.norm.pdf(x[:, None], 0, np.hypot(se[:, None], sds))
    counts = (shares / shares.sum(axis=1, keepdims=True)).sum(axis=0)
    counts += np.r_[8, np.full(len(sds) - 1, 3 / (len(sds) - 1))]
    np.testing.assert_allclose(weights, counts / counts.sum(), rtol=1e-3)


def test_normal_effects_get_the_conjugate_answer():
    x = stats.norm.ppf((np.arange(3000) + 0.5) / 3000, scale=10**0.5)
    found, rows = selective.shrink(x, 1), (np.abs(x) > 4) & (np.abs(x) < 8)
    # The fitted tails are kept a little heavy, so the largest estimates shrink slightly less.
    np.testing.assert_allclose(found.lower[rows], 0.9 * x[rows] - 1.96 * 0.9**0.5, atol=0.15)


def test_pooling_close_estimates_changes_little(monkeypatch):
    x, se = estimates(m=2000)
    exact = selective.shrink(x, se)
    monkeypatch.setattr(normal_mixture, "_MOST_UNBINNED", 0)
    np.testing.assert_allclose(
        selective.shrink(x, se).estimate / se, exact.estimate / se, atol=0.02
    )


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(-150, 150), st.sampled_from([None, 5]))
def test_units_and_signs_carry_through_and_intervals_agree_with_lfsr(seed, power, df):
    x, se = estimates(seed, 60, law="t3")
    x[0] = 1e5
    found, unit = selective.shrink(x, se, df=df), 10.0**power
    mirrored = selective.shrink(-unit * x, unit * se, df=df)
    np.testing.assert_allclose(-mirrored.upper / unit, found.lower, atol=1e-3)
    assert ((found.lower * found.upper > 0) == (found.lfsr < 0.025)).all()
    assert (found.lower <= found.upper).all()


def test_missing_rows_keep_their_place_and_labels():
    x, se = (pd.Series(each).add_prefix("g") for each in estimates())
    se["g3"] = np.nan
    found = selective.shrink(x, se)
    assert found.to_frame()["lfsr"].isna().loc[lambda s: s].index.tolist() == ["g3"]
    json.dumps(found.to_dict(), allow_nan=False)
    assert "without zero" in found.at_level(0.01)
    found.plot()
    found.plot("forest")


def test_a_short_or_filtered_list_is_declined_but_strong_effects_are_not():
    x, se = estimates(m=2000)
    with pytest.raises(soric.Declined, match="takes 20"):
        selective.shrink(x[:19], se[:19])
    with pytest.raises(soric.Declined, match="filtered"):
        selective.shrink(x[abs(x / se) > 1.96], se[abs(x / se) > 1.96])
    strong = np.random.default_rng(0).normal(6, 1, 300)
    assert selective.shrink(strong, 1).options["prior"] == "flexible"


@pytest.mark.parametrize("n_reps", [pytest.param(150, marks=pytest.mark.long)])
def test_the_audit_catches_a_prior_of_the_wrong_shape(n_reps):
    scene = audit.scenarios["largest_effects"].using(share=1.0, mean=2.0, sd=0.5)
    found = audit.simulate(
        "selective.shrink", scene, n_reps=n_reps, confidence=CONFIDENCE, rng=0, prior="unimodal"
    )
    assert not found.holds


@pytest.mark.long
def test_svalues_bound_the_share_of_wrong_signs():
    rng, wrong = np.random.default_rng(0), []
    for _ in range(200):
        effects = rng.standard_t(3, 500) * 2 * (rng.random(500) < 0.3)
        found = selective.shrink(effects + rng.normal(size=500), 1)
        wrong.append(np.mean((found.estimate * effects <= 0)[found.svalue <= 0.1]))
    assert np.mean(wrong) < 0.1 + 3 * stats.sem(wrong)


@pytest.mark.parametrize(("sd", "df"), [(0.1, None), (0.1, 4), (0.3, 4)])
def test_many_faint_effects_are_covered(sd, df):
    rng = np.random.default_rng(0)
    effects, se = rng.normal(0, sd, 2000), rng.lognormal(0, 0.5, 2000)
    stated = se * np.sqrt(rng.chisquare(df, 2000) / df) if df else se
    found = selective.shrink(rng.normal(effects, se), stated, df=df)
    assert np.mean((found.lower > effects) | (found.upper < effects)) < 0.065


def test_posteriors_under_estimated_errors_by_numerical_integration():
    mixture = np.array([[0.6, 0, 0], [0.3, 0, 1], [0.1, 1, 4]])
    x, grid = np.array([0.3, -2, 4, 9]), np.linspace(-40, 40, 16_000)
    found = normal_mixture.posterior(
        x, np.ones(4), np.full(4, 8.0), mixture, np.zeros((3, 3)), 0.05
    )
    prior = stats.norm.pdf(grid[:, None], *mixture[1:, 1:].T) @ mixture[1:, 0] * (grid[1] - grid[0])
    grid, prior = np.append(grid, 0), np.append(prior, 0.6)
    mass = prior * stats.t.pdf(x[:, None] - grid, 8)
    mass /= mass.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(found[0], mass @ grid, atol=0.02)
    np.testing.assert_allclose(found[1] ** 2, mass @ grid**2 - (mass @ grid) ** 2, rtol=0.03)


@pytest.mark.parametrize(("share", "sd", "law"), [(0.5, 0.6, "t3"), (0.1, 1.5, "normal")])
def test_winners_are_covered_with_four_degrees_of_freedom(share, sd, law):
    scene = audit.scenarios["largest_effects"].using(
        m=5000, share=share, sd=sd, law=law, uneven=0.5, df=4
    )
    found = audit.simulate("selective.shrink", scene, n_reps=2, rng=0)
    assert found.errors.mean() < 0.075  # Two standard errors.


def test_a_large_t_is_as_unsure_as_a_normal_estimate_with_its_pvalue():
    limits, t = np.array([[17.0, -33, 0.2, -1], [23, -27, 6, 5]]), np.array([20.0, -30, 3, 2])
    found = shrinkage._stretched(limits, limits.mean(axis=0), t, np.full(4, 8.0))
    ratio = t[:2] / stats.norm.ppf(stats.t.cdf(t[:2], 8))
    np.testing.assert_allclose(np.diff(found, axis=0)[0, :2], 6 * ratio, rtol=1e-6)
    assert (found[0, 2], *found[:, 3]) == (0.1, -1, 5)


@pytest.mark.parametrize("exponent", [0, 0.5, 1])
def test_the_growth_of_effects_with_their_errors_is_found(exponent):
    rng = np.random.default_rng(0)
    se = rng.lognormal(0, 0.7, 4000)
    effects = rng.normal(0, 2.5, 4000) * se**exponent
    found = selective.shrink(rng.normal(effects, se), se)
    assert found.options["exponent"] == exponent
    assert np.mean((found.lower <= effects) & (effects <= found.upper)) == pytest.approx(0.95, 0.02)


@pytest.mark.long
def test_the_largest_estimates_are_covered_where_effects_grow_with_errors(monkeypatch):
    scene = audit.scenarios["largest_effects"].using(m=2000, uneven=0.7, exponent=1, sd=2.5)
    assert audit.simulate("selective.shrink", scene, n_reps=60, rng=0).error < 0.058  # 2 errors.
    monkeypatch.setattr("soric.selective.shrinkage._EXPONENTS", (0.0,))
    assert audit.simulate("selective.shrink", scene, n_reps=60, rng=0).error > 0.07
