import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from soric import audit, fdr
from soric.fdr import lfdr_densities as densities
from tests.support import CONFIDENCE, reference_cases


def of_method(method):
    return reference_cases("qvalue", lambda case: case["input"]["method"] == method)


def mixture(m=5000, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=m) + 3 * (rng.random(m) < 0.1)


@pytest.mark.parametrize("case", of_method("locfdr"))
def test_matches_locfdr(case):
    given, expected = case["input"], case["expected"]
    found = fdr.local_fdr(given["z"], null=given["null"])
    fitted = [found.null_mean, found.null_sd, found.pi0]
    np.testing.assert_allclose(fitted, [expected[k] for k in ("delta", "sigma", "p0")], atol=1e-5)
    np.testing.assert_allclose(found.lfdr[given["index"]], expected["lfdr"], rtol=1e-4)


@pytest.mark.parametrize("case", of_method("lfdr"))
def test_matches_qvalues_lfdr(case):
    found = fdr.local_fdr(p=case["input"]["p"], pi0=case["input"]["pi0"])
    np.testing.assert_allclose(found.lfdr, case["expected"]["lfdr"], rtol=0.005)


@given(st.lists(st.integers(0, 20), max_size=12))
def test_step_up_is_its_definition(percents):
    means = {
        t: Fraction(sum(v for v in percents if v <= t), sum(v <= t for v in percents))
        for t in percents
    }
    cut = max((t for t, mean in means.items() if mean <= 5), default=-1)
    found = fdr.lfdr_step_up(np.array(percents) / 100)
    assert found.rejected.tolist() == [value <= cut for value in percents]


def test_estimates_are_close_to_the_true_rates():
    z = mixture(50_000)
    truth = 1 / (1 + np.exp(3 * z - 4.5) / 9)
    p = stats.norm.sf(z)
    for found in (
        fdr.local_fdr(z, dependence="independent"),
        fdr.local_fdr(p=p, dependence="independent"),
        fdr.covariate_lfdr(p[:9000], np.arange(9000), dependence="independent"),
    ):
        assert np.abs(found.lfdr - truth[: found.m]).mean() < 0.02
        assert (found.rejected == fdr.lfdr_step_up(found.lfdr).rejected).all()
        assert found.guarantee.kind == "model-based"


@pytest.mark.parametrize("null", ["mle", "central_matching"])
def test_an_empirical_null_decides_more_strictly_than_its_rates(null):
    found = fdr.local_fdr(mixture(1000), null=null)
    bare = fdr.lfdr_step_up(found.lfdr)
    assert (found.rejected <= bare.rejected).all()
    assert bare.n_rejected / 2 < found.n_rejected < bare.n_rejected


def test_the_error_of_the_fitted_null_is_its_real_spread():
    fits = [densities.lfdr_of_z(mixture(2000, seed), "mle", 7, None)[2] for seed in range(80)]
    spread = np.log([fit.sd for fit in fits]).std()
    assert np.mean([fit.log_sd_error for fit in fits]) == pytest.approx(spread, rel=0.3)


def test_a_wide_centre_is_noticed():
    assert fdr.local_fdr(mixture()).notes == ()
    assert "null='mle'" in fdr.local_fdr(1.5 * mixture()).notes[0]


def test_outliers_do_not_bend_the_fit():
    z = mixture()
    clean, wild = fdr.local_fdr(z), fdr.local_fdr(np.append(z, [40, -1e6, np.inf, np.nan]))
    np.testing.assert_allclose(wild.lfdr[:5000], clean.lfdr, atol=2e-3)
    assert wild.rejected[5000:].tolist() == [True, True, True, False]


def test_covariates_move_the_null_fraction_and_the_alternative():
    scene, rng = audit.scenarios["with_covariate"].using(m=8000), np.random.default_rng(0)
    p, x = scene.sample(rng).args
    found = fdr.covariate_lfdr(p, x)
    assert found.pi0[x < 0.3].mean() > 0.97 > 0.6 > found.pi0[x > 0.9].mean()
    p, x = scene.using(slope=0, gain=2, shift=4).sample(rng).args
    rates, middling = fdr.covariate_lfdr(p, x).lfdr, (p > 0.005) & (p < 0.03)
    assert rates[middling & (x < 0.2)].mean() + 0.2 < rates[middling & (x > 0.8)].mean()


@pytest.mark.parametrize(
    ("z", "null", "reason"),
    [
        (mixture(199), "theoretical", "needs 200 tests"),
        (mixture(999), "mle", "needs 1,000 tests"),
        (np.full(500, -1.0), "theoretical", "are equal"),
        (mixture(2000) / 4 + np.tile([-3, 3], 1000), "central_matching", "no bell-shaped centre"),
        ([], "theoretical", "needs 200 tests"),
    ],
)
def test_no_fit_claims_nothing(z, null, reason):
    found = fdr.local_fdr(z, null=null)
    assert found.n_rejected == 0
    assert reason in " ".join(found.notes)


@pytest.mark.parametrize("value", [1.0, 0.5])
def test_constant_pvalues_give_nothing(value):
    p = np.full(300, value)
    assert fdr.local_fdr(p=p).n_rejected == fdr.covariate_lfdr(p, np.arange(300)).n_rejected == 0


def test_a_pile_at_one_is_no_evidence():
    p = np.append(stats.norm.sf(mixture(1000)), np.ones(500))
    found = fdr.local_fdr(p=p)
    assert found.n_rejected > 20
    assert found.lfdr[1000:].min() > 0.9


def test_pvalues_are_not_taken_for_z_scores():
    with pytest.raises(ValueError, match="write p="):
        fdr.local_fdr(np.linspace(0, 1, 500))


def test_views():
    z = pd.Series(mixture(1000), index=range(5, 1005))
    found = fdr.local_fdr(z)
    assert found.to_frame().loc[5, "lfdr"] == found.lfdr[0]
    assert json.loads(json.dumps(found.to_dict()))["pi0"] == found.pi0
    assert len(found.plot().axes) == 2
    assert len(fdr.lfdr_step_up(found.lfdr).plot().axes) == 1


def test_bayes_fdr_is_expected_nulls_over_count():
    z = mixture()
    count, mass = np.count_nonzero(np.abs(z) >= 3), 2 * stats.norm.sf(3)
    overlapping = [(3, 5), (-np.inf, -3), (4, np.inf), (3.5, 3.6)]
    for region in overlapping, lambda values: np.abs(values) >= 3:
        found = fdr.bayes_fdr(z, region, pi0=0.9, dependence="independent")
        assert found.fdr == pytest.approx(5000 * 0.9 * mass / count, rel=1e-6)
    limits = stats.binomtest(count, 5000).proportion_ci()
    np.testing.assert_allclose(
        [found.upper[0], found.lower[0]], 0.9 * mass / np.array(limits), 1e-6
    )
    empty = fdr.bayes_fdr(z, (20, 30))
    assert (empty.fdr, empty.upper[0], empty.n_inside) == (1, 1, 0)
    with pytest.raises(ValueError, match="cannot start above"):
        fdr.bayes_fdr(z, (3, 2))


def test_bh_stops_where_the_bayes_fdr_meets_the_level():
    z = mixture(300)
    passing = [cut for cut in z if fdr.bayes_fdr(z, (cut, np.inf)).fdr <= 0.05]
    assert (fdr.bh_z(z, alternative="greater").rejected == (z >= min(passing))).all()


def test_stated_accuracy_is_the_real_spread():
    found = [fdr.bayes_fdr(mixture(1000, seed), (2.5, np.inf)) for seed in range(300)]
    estimates = np.array([each.fdr for each in found])
    assert estimates.std() / estimates.mean() == pytest.approx(found[0].cv, rel=0.2)


def test_pfdr_is_storeys_estimate():
    p = np.array([0.001, 0.004, 0.01, 0.2, 0.3, 0.4, 0.45, 0.6, 0.7, 0.9])
    assert fdr.pfdr(p, 0.01).fdr == pytest.approx(0.6 * 0.01 / (0.3 * (1 - 0.99**10)))
    assert fdr.pfdr(p[:3], 0.01).upper[0] == 1


def test_an_unknown_null_share_gives_only_an_upper_limit():
    z = mixture()
    p, count = stats.norm.sf(z), np.count_nonzero(z >= 3)
    least = stats.binomtest(count, 5000, alternative="greater").proportion_ci().low
    found = fdr.bayes_fdr(z, (3, np.inf), dependence="independent")
    assert (found.lower[0], found.upper[0]) == pytest.approx((0, stats.norm.sf(3) / least))
    large, small = np.count_nonzero(p > 0.5), np.count_nonzero(p <= 0.01)
    most = stats.binomtest(large, large + small, alternative="less").proportion_ci().high
    found = fdr.pfdr(p, 0.01, dependence="independent")
    assert (found.lower[0], found.upper[0]) == pytest.approx((0, 0.02 * most / (1 - most)))


@pytest.mark.parametrize(("call", "as_p"), [(fdr.bayes_fdr, False), (fdr.pfdr, True)])
def test_a_regions_limits_allow_for_correlated_neighbours(call, as_p):
    rng, wrong = np.random.default_rng(0), []
    for _ in range(200):
        drawn = audit.scenarios["tail_region"].draw(rng, m=2000, block=50, rho=0.6, as_p=as_p)
        both = (call(*drawn.args, **drawn.options, dependence=d) for d in (None, "independent"))
        wrong.append([not each.lower[0] <= drawn.truth <= each.upper[0] for each in both])
    allowed, binomial = np.mean(wrong, axis=0)
    assert allowed < 0.08 and binomial > 0.12  # Standard errors of 0.015 and 0.03.


@pytest.mark.parametrize("order", [np.asarray, np.sort])
def test_the_allowance_costs_independent_tests_little(order):
    z = np.random.default_rng(0).standard_normal((20, 2000)) + 3 * (np.arange(2000) < 200)
    usual, exact = (
        np.mean([fdr.pfdr(order(p), 0.01, dependence=d).upper for p in stats.norm.sf(z)])
        for d in (None, "independent")
    )
    assert exact <= usual < 1.05 * exact


def test_pfdr_at_a_strict_cutoff_points_to_its_upper_limit():
    found = fdr.pfdr(np.append(np.linspace(0.001, 1, 1000), [1e-9] * 50), 5e-8)
    assert 1e-6 < found.upper[0] < 2e-6 < found.fdr
    assert "upper limit is the better guide" in found.notes[-1]


def test_effects_of_one_sign_keep_their_power_under_the_guard():
    real = np.arange(1000) < 100
    scores = np.random.default_rng(0).standard_normal((20, 1000)) + 3 * real
    found, plain = (
        np.array([fdr.local_fdr(z, dependence=d).rejected for z in scores])
        for d in (None, "independent")
    )
    assert found[:, real].mean() > plain[:, real].mean() - 0.03  # Two-sided, it would lose 0.09.
    assert np.mean(found[:, ~real].sum(axis=1) / found.sum(axis=1)) < 0.07  # Give or take 0.007.
    # Shared noise that leans the same way gets no weight.
    shifted = 0.7**0.5 * (scores[0] - 3 * real) + 3 * real + 0.8
    found = fdr.local_fdr(shifted)
    assert (found.adjusted >= fdr.qvalue(found.p, m=1000).adjusted).all()


def test_audit_catches_too_small_a_null_fraction():
    wrong = {"pi0": 0.5, "dependence": "independent"}
    found = audit.simulate(
        "local_fdr", "two_groups", n_reps=30, confidence=CONFIDENCE, rng=0, **wrong
    )
    assert not found.holds


@pytest.mark.parametrize("null", ["mle", "central_matching"])
def test_a_pile_at_zero_does_not_narrow_the_null(null):
    z = mixture()
    clean, piled = (fdr.local_fdr(each, null=null) for each in (z, np.append(z, np.zeros(1500))))
    assert piled.null_sd == pytest.approx(clean.null_sd, rel=0.005)
    assert piled.n_rejected == pytest.approx(clean.n_rejected, abs=3)
    assert (piled.lfdr[len(z) :] == 1).all()
    assert not any("pile" in note for note in fdr.local_fdr(z.round(1), null=null).notes)


def test_whole_number_scores_give_no_empirical_null():
    found = fdr.local_fdr(np.random.default_rng(0).normal(size=3000).round(), null="mle")
    assert not found.n_rejected
    assert any("too few values" in note for note in found.notes)


def test_scores_at_a_cap_get_the_rate_of_the_tail_beyond_it():
    z = mixture(50_000)
    found = fdr.local_fdr(z.clip(-3, 3))
    assert found.lfdr[z > 3] == pytest.approx(found.pi0 * stats.norm.sf(3) / np.mean(z > 3))
    near = (z > 2.8) & (z < 2.9)
    truth = 1 / (1 + np.exp(3 * z[near] - 4.5) / 9)
    assert found.lfdr[near].mean() == pytest.approx(truth.mean(), rel=0.2)


def test_the_limits_hold_on_a_few_long_blocks_only_by_default():
    rng, wrong = np.random.default_rng(0), []
    nulls, effects = 0.98 * stats.norm.sf(2.5), 0.02 * stats.norm.sf(-0.5)
    for _ in range(300):
        noise = 0.6**0.5 * rng.normal(size=20).repeat(100) + 0.4**0.5 * rng.normal(size=2000)
        z = noise + 3 * (rng.random(2000) < 0.02)
        both = (
            fdr.bayes_fdr(z, (2.5, np.inf), pi0=0.98, dependence=each)
            for each in (None, "independent")
        )
        wrong.append([not f.lower[0] <= nulls / (nulls + effects) <= f.upper[0] for f in both])
    found, plain = np.mean(wrong, axis=0)
    assert found < 0.05 < 0.2 < plain  # The standard error at 0.05 is 0.013.
