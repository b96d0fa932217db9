"""Covariate methods on dependent tests, and on covariates made from the statistic."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.special import ndtr
from sklearn.linear_model import LogisticRegression

import soric
from soric import audit, fdr
from soric.fdr import two_groups
from soric.fdr.cross_weights import cross_weighted_bh
from tests.support import CONFIDENCE

METHODS = [fdr.ihw, fdr.adapt, fdr.covariate_lfdr]


def drawn(name, seed=0, **settings):
    return audit.scenarios[name].using(**settings).sample(np.random.default_rng(seed))


def keys(found):
    return {note.key for note in found.notes}


@pytest.mark.parametrize("two_sided", [False, True])
def test_dependent_neighbours_share_a_fold(two_sided):
    found = fdr.ihw(*drawn("covariate_by_block", two_sided=two_sided).args)
    assert "neighbours" in keys(found)
    assert np.count_nonzero(np.diff(found.folds)) < 20


def test_effects_that_lie_together_or_sorted_rows_are_no_dependence():
    sample = drawn("with_covariate", m=4000)
    p, x = sample.args
    for order in (
        np.argsort(p),
        np.argsort(-p),
        np.argsort(x),
        np.argsort(sample.truth, kind="stable"),
    ):
        assert not keys(fdr.ihw(p[order], x[order]))


@pytest.mark.parametrize("method", METHODS)
def test_a_blocks_own_pvalues_do_not_raise_its_weights(method):
    sample = drawn("covariate_by_block", m=2000, tell=True)
    (p, x), blocks = sample.args, sample.options["blocks"]
    p[blocks == 3] = np.geomspace(0.004, 0.1, 100)  # A null block that happens to lie high.
    found = method(p, x, blocks=blocks)
    assert found.n_rejected == 0
    assert "independent_blocks" in {each.key for each in found.guarantee.assumptions}


def test_an_own_model_gives_weights_across_blocks():
    sample = drawn("covariate_by_block", m=3000, signals=0.1, rho=0.2, size=20, tell=True)
    found = fdr.adapt(*sample.args, model=LogisticRegression(), **sample.options)
    assert found.n_rejected > fdr.bh(sample.args[0]).n_rejected


@pytest.mark.parametrize("method", METHODS)
def test_a_fold_change_is_not_used(method):
    p, estimates = drawn("fold_change").args
    found = method(p, estimates)
    assert "leaky_covariate" in keys(found)
    assert found.n_rejected == 0


def test_the_fit_covariate_beside_a_leaky_one_is_kept():
    p, x = drawn("with_covariate", m=3000).args
    both, alone = fdr.adapt(p, {"depth": x, "leak": -p}), fdr.adapt(p, x)
    assert (both.rejected == alone.rejected).all()


def test_a_covariate_that_marks_conservative_tests_is_kept():
    p, x = drawn("with_covariate", m=20_000).args
    p[x < 0.3] **= 0.4
    assert not keys(fdr.ihw(p, x))


@pytest.mark.parametrize("method", [fdr.adapt, fdr.covariate_lfdr])
def test_noise_that_all_tests_share(method):
    def shared(rng):
        x = rng.random(400)
        z = rng.standard_normal(400) * 0.8 + 0.6 * rng.standard_normal()
        return audit.Sample((ndtr(-z), x), x > 1)

    settings = {"n_reps": 60, "rng": 0, "confidence": CONFIDENCE}
    assert audit.simulate(method, shared, **settings).holds


@pytest.mark.parametrize("method", METHODS)
def test_a_standard_error_is_no_covariate_but_the_overall_spread_is(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6)) * rng.lognormal(0, 0.3, (3000, 1))
    p = stats.ttest_ind(X[:, :3], X[:, 3:], axis=1).pvalue
    se = np.hypot(X[:, :3].std(axis=1), X[:, 3:].std(axis=1))
    for covariate, leaks in ((se, True), (X.std(axis=1), False)):
        found = method(p, covariate)
        assert ("leaky_covariate" in {note.key for note in found.notes}) == leaks


@pytest.mark.parametrize("settings", [{"spread": 0.7}, {"n": 5, "spread": 0.5}, {"n": 10}])
def test_weak_effects_do_not_hide_a_standard_error(settings):
    samples = [drawn("standard_error", seed, **settings).args for seed in range(10)]
    assert sum("leaky_covariate" in keys(fdr.ihw(*each)) for each in samples) >= 9


@pytest.mark.parametrize("settings", [{}, {"slope": 2}, {"slope": 0, "gain": 2}])
def test_a_covariate_whose_large_values_are_unpromising_is_kept(settings):
    p, x = drawn("with_covariate", m=5000, **settings).args
    assert not keys(fdr.ihw(p, -x))


def test_a_standard_error_that_marks_the_strong_effects_is_seen_by_its_slope():
    samples = [drawn("standard_error", seed, n=5, spread=1, m=1500).args for seed in range(60)]
    # The other checks see half of them, and the standard error of the count is 3.5.
    assert sum("leaky_covariate" in keys(fdr.ihw(*each)) for each in samples) >= 38


def test_a_positive_covariate_whose_low_values_hold_the_effects_keeps_its_gain():
    rng, gains = np.random.default_rng(0), []
    for _ in range(20):
        x = rng.lognormal(0, 0.5, 5000)
        real = rng.random(5000) < 0.18 / x**2
        p = 2 * ndtr(-np.abs(rng.standard_normal(5000) + 2.5 * real))
        gains.append(fdr.ihw(p, x).rejected[real].mean() - fdr.bh(p).rejected[real].mean())
    assert np.mean(gains) > 0.03  # Always used, it gains 0.07. The standard error is 0.007.


def test_masking_is_for_those_who_say_that_their_tests_are_independent():
    p, x = drawn("with_covariate").args
    default = fdr.adapt(p, x)
    assert (default.guarantee.kind, len(default.order), default.notes) == ("asymptotic", 0, ())
    assert (default.rejected == (default.adjusted <= 0.05)).all()
    for options in ({"dependence": "independent"}, {"masking": "auto"}):
        found = fdr.adapt(p, x, **options)
        assert (found.guarantee.kind, found.options["masking"]) == ("finite-sample", "tent")


@pytest.mark.parametrize("method", [fdr.adapt, fdr.covariate_lfdr])
@pytest.mark.parametrize("p", [[], [0.01], [0.01, np.nan, 0.5], [0.0] * 6, [1.0] * 300])
def test_the_default_takes_tiny_and_constant_lists(method, p):
    found = method(p, np.arange(len(p)))
    assert (found.rejected <= fdr.bh(p).rejected).all()


def test_the_credit_for_null_shares_equals_its_definition():
    p, x = drawn("with_covariate", signals=0.2).args
    weights = x**4 / np.mean(x**4)
    plain = (np.sum(p > 0.5) + 1) / 500
    weighted = (weights[p > 0.5].sum() + weights.max()) / 500
    assert weighted < plain**2 < 1
    expected = stats.false_discovery_control(np.minimum(p / weights * weighted / plain**2, 1))
    found = np.exp(cross_weighted_bh(np.log(p), weights, 1e-4))
    np.testing.assert_allclose(found[expected < 1], expected[expected < 1])


@pytest.mark.parametrize("signals", [0, 0.02, 0.3])
def test_equal_weights_give_the_better_of_bh_and_the_two_stage_rule(signals):
    p, _ = drawn("with_covariate", signals=signals).args
    found = cross_weighted_bh(np.log(p), p * 0 + 1, 0.05) <= np.log(0.05)
    assert (found == fdr.bh(p).rejected | fdr.bky(p).rejected).all()


def test_a_result_names_the_rule_that_ran():
    p, x = drawn("with_covariate").args
    assert "Fithian" not in fdr.adapt(p, x).describe()
    assert "cross-fitted" in fdr.covariate_lfdr(p, x).describe()
    assert "cross-fitted" not in fdr.covariate_lfdr(p, x, dependence="independent").describe()
    assert "AdaPT procedure (Lei and Fithian" in fdr.adapt(p, x, masking="tent").describe()
    assert "applied the Benjamini-Hochberg" in fdr.adapt(p, p).describe()
    with pytest.raises(ValueError, match="needs independent tests"):
        fdr.adapt(p, x, masking="tent", dependence="positive")


@pytest.mark.parametrize("method", [fdr.ihw, fdr.adapt])
@pytest.mark.parametrize("wrap", [pl.Series, lambda name, x: pd.DataFrame({name: x})])
def test_a_column_named_as_a_standard_error_is_not_used(method, wrap):
    p, x = drawn("with_covariate").args
    found = method(p, wrap("lfcSE", x))
    assert (found.rejected == fdr.bh(p).rejected).all()
    assert [note.key for note in found.notes] == ["leaky_covariate"]
    assert not method(p, wrap("baseMean", x)).notes


def test_a_sample_of_many_tests_fits_as_all_of_them_do(monkeypatch):
    p, x = drawn("with_covariate", m=30_000).args
    sampled = fdr.covariate_lfdr(p, x)
    monkeypatch.setattr(two_groups, "_ALL_FITTED", 30_000)
    whole = fdr.covariate_lfdr(p, x)
    assert 0 < np.abs(sampled.lfdr - whole.lfdr).mean() < 0.005
    assert sampled.n_rejected == pytest.approx(whole.n_rejected, rel=0.02)


@pytest.mark.parametrize(
    "method",
    [
        fdr.adapt,
        lambda p, x: fdr.covariate_lfdr(p, x, dependence="independent"),
        lambda p, x: fdr.local_fdr(p=p),
    ],
)
def test_a_pile_at_the_floor_is_found_as_bh_finds_it(method):
    # With fewer effects, two decimals may pass for shares of 100 draws, and BH finds none.
    p, x = drawn("with_covariate", m=2000, slope=0, signals=0.3, shift=3.3).args
    permuted = (1 + np.random.default_rng(1).binomial(499, p)) / 500
    for shown in (p.round(2), permuted):
        assert method(shown, x).n_rejected > 0.9 * fdr.bh(shown).n_rejected > 100


def test_a_useless_covariate_costs_nothing():
    samples = [drawn("with_covariate", seed, slope=0).args for seed in range(10)]
    same = [(fdr.adapt(p, x).rejected == fdr.bh(p).rejected).all() for p, x in samples]
    assert sum(same) >= 8


@pytest.mark.parametrize("size", [70, 130])
def test_runs_of_rows_end_between_blocks(size):
    rng, blocks = np.random.default_rng(size), np.arange(5000) // size
    p = np.where(blocks % 2, rng.uniform(0.5, 1, 5000), rng.uniform(0, 0.5, 5000))
    folds = soric.fdr.ihw(p, rng.random(5000)).folds
    cuts = np.flatnonzero(np.diff(folds)) + 1
    assert len(cuts) >= 10
    assert np.abs((cuts + size // 2) % size - size // 2).max() <= 3


@pytest.mark.long
def test_ihw_holds_where_even_runs_would_cut_through_blocks():
    # Even runs give 0.076. The standard error is 0.003.
    scene = soric.audit.scenarios["covariate_by_block"].using(size=230, two_sided=True)
    assert soric.audit.simulate("ihw", scene, n_reps=4000, rng=77).error <= 0.05
