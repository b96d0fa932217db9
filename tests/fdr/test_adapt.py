import contextlib
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import bdtr, ndtr
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeRegressor

import soric
from soric import audit, fdr
from soric.fdr.adapt_masking import choose_masking, too_coarse
from soric.fdr.adapt_rounding import Rounding, find_rounding
from soric.fdr.two_groups import TwoGroups, shift_likelihoods
from tests.support import CONFIDENCE

masked = partial(fdr.adapt, dependence="independent")


def draw(seed=0, **settings):
    scene = audit.scenarios["with_covariate"].using(**{"m": 3000, **settings})
    return scene.sample(np.random.default_rng(seed)).args


def flipped(p, masking):
    """Each masked p-value's partner."""
    edge, top, stretch = masking.edge, masking.top, masking.stretch
    if masking.name == "railway":
        return np.where(p < edge, edge + stretch * p, (p - edge) / stretch)
    return np.where(p < edge, top - stretch * p, (top - p) / stretch)


@pytest.mark.parametrize("masking", ["tent", "railway", "mirror"])
@pytest.mark.parametrize("model", [None, DecisionTreeRegressor(min_samples_leaf=50)])
def test_flipping_masked_signs_leaves_the_path(masking, model):
    p, x = draw(m=1000)
    first = fdr.adapt(p, x, masking=masking, model=model)
    shown = len(first.order) - 60
    still_masked = first.order[shown:]
    changed = p.copy()
    changed[still_masked] = flipped(p[still_masked], choose_masking(masking, np.log(p), 0.05))
    second = fdr.adapt(changed, x, masking=masking, model=model)
    assert second.order[:shown].tolist() == first.order[:shown].tolist()
    assert second.fdp_path[shown] > 2 * first.fdp_path[shown]


@given(st.integers(0, 10**6), st.integers(1, 60), st.sampled_from([0.1, 0.3]))
def test_stops_where_the_estimate_first_meets_the_level(seed, m, alpha):
    p, x = draw(seed, m=m, signals=0.3)
    found = fdr.adapt(p, x, alpha=alpha, n_fits=3, masking="tent")
    masking, left = choose_masking("tent", np.log(p), alpha), list(found.order)
    assert sorted(left) == np.flatnonzero(p <= masking.top).tolist()
    while left:
        candidates = sum(p[i] < masking.edge for i in left)
        decoys = len(left) - candidates
        if 1 + decoys <= alpha * masking.stretch * candidates * (1 + 1e-12):
            break
        left.pop(0)
    assert set(np.flatnonzero(found.rejected)) == {i for i in left if p[i] < masking.edge}


def test_without_information_it_is_the_mirror_rule():
    p, _ = draw(signals=0.2)
    found = fdr.adapt(p, np.zeros(3000), masking="mirror")
    np.testing.assert_allclose(found.adjusted, fdr.mirror(p, dependence="independent").adjusted)


def test_row_order_does_not_break_ties():
    p, _ = draw(m=2000, signals=0.2)
    p = np.sort(np.ceil(p * 1024) / 1024)
    up, down = (fdr.adapt(each, np.zeros(2000), masking="mirror") for each in (p, p[::-1]))
    np.testing.assert_allclose(up.adjusted, down.adjusted[::-1])


@pytest.mark.parametrize(
    "model",
    [None, LogisticRegression(), KNeighborsClassifier(100), DecisionTreeRegressor(max_depth=2)],
)
def test_beats_bh_by_a_fifth(model):
    p, x = draw()
    assert fdr.adapt(p, x, model=model, n_fits=4).n_rejected > 1.2 * fdr.bh(p).n_rejected
    assert not hasattr(model, "n_features_in_")


def test_several_covariates_of_any_type():
    rng = np.random.default_rng(0)
    a, b, kind = rng.random(4000), rng.random(4000), rng.choice(["u", "v", None], 4000)
    real = (np.hypot(a - 0.5, b - 0.5) < 0.25) & (kind == "u")
    p = ndtr(-rng.normal(size=4000) - 2 * real)
    frame = pd.DataFrame({"a": a, "b": np.where(a < 0.05, np.nan, b), "$kind": kind})
    found = fdr.adapt(p, frame)
    assert np.count_nonzero(found.rejected & real) > 3 * fdr.bh(p).n_rejected
    assert (fdr.adapt(p, frame.to_dict("list")).rejected == found.rejected).all()
    assert len(found.plot().axes) == 3
    assert len(found.plot("path").axes[0].lines[0].get_xdata()) == len(found.order)


@pytest.mark.parametrize(
    ("settings", "chosen"), [({"pile": 0.2}, "tent"), ({"null_shift": -1.5}, "railway")]
)
def test_piles_and_conservative_nulls_keep_their_power(settings, chosen):
    p, x = draw(**settings)
    found, mirrored = masked(p, x), fdr.adapt(p, x, masking="mirror")
    assert found.options["masking"] == chosen
    assert found.n_rejected > max(1.2 * fdr.bh(p).n_rejected, mirrored.n_rejected)
    assert "masking='auto' avoids it" in mirrored.notes[0]


@pytest.mark.parametrize("cut", [0.3, 0.52, 0.8])
def test_a_list_cut_at_some_p_gives_no_flood(cut):
    p, x = draw(signals=0)
    p *= cut
    for run in (masked, fdr.adapt, lambda p, x: fdr.local_fdr(p=p), fdr.covariate_lfdr):
        with contextlib.suppress(soric.Declined):
            assert run(p, x).n_rejected <= 2


def test_fifty_signals_and_five_ones():
    assert masked([1e-6] * 50 + [1.0] * 5, range(55), alpha=0.1).n_rejected == 50


def test_discrete_pvalues_fall_back_to_bh(monkeypatch):
    def procedure(p, alpha):
        return masked(p, np.zeros(len(p)), alpha=alpha, n_fits=1)

    def scene(rng):
        return rng.choice([0.01, 0.5, 1], 100, p=[0.01, 0.49, 0.5]), np.zeros(100, dtype=bool)

    assert audit.simulate(procedure, scene, n_reps=60, confidence=CONFIDENCE, rng=0).holds
    assert "this is BH" in procedure(np.repeat([0.03, 0.5, 1], 20), 0.05).notes[0]
    monkeypatch.setattr(Rounding, "discrete", lambda self, log_p: False)
    assert not audit.simulate(procedure, scene, n_reps=60, confidence=CONFIDENCE, rng=0).holds


def test_a_large_pile_at_one_is_not_taken_for_discreteness():
    p, x = draw(m=600, signals=0.2)
    found = masked(np.append(p, np.ones(1400)), np.resize(x, 2000))
    assert found.options["masking"] == "tent"
    assert found.n_rejected > 0.8 * masked(p, x).n_rejected


def test_exact_tests_of_many_sizes_are_not_masked():
    rng = np.random.default_rng(0)
    trials = rng.integers(5, 30, 100)
    heads = rng.binomial(trials, 0.5)
    p = np.minimum(2 * bdtr(np.minimum(heads, trials - heads), trials, 0.5), 1)
    for shown in p, p.round(4), p.round(3), p.round(2), printed(p, ".2g"):
        assert "this is BH" in masked(shown, trials).notes[0]


def test_discrete_tests_among_continuous_ones_are_not_masked():
    rng = np.random.default_rng(0)
    discrete = np.arange(1000) < 400
    p = np.where(discrete, rng.choice([0.03, 0.3, 1], 1000, p=[0.03, 0.27, 0.7]), rng.random(1000))
    found = masked(p, discrete)
    assert (found.n_rejected, "this is BH" in " ".join(found.notes)) == (0, True)


@pytest.mark.parametrize("p", [[], [1.0], [0.0, 1.0], [np.nan] * 3, [1.0] * 50, [0.9, 0.95]])
def test_degenerate_input(p):
    assert masked(p, np.arange(len(p))).n_rejected == p.count(0)


def test_scales_and_missing_values():
    p, x = draw(m=500)
    found = masked(p, x)
    other = masked(np.append(np.nan, np.log(p)), np.append(0, x), scale="log")
    np.testing.assert_allclose(np.exp(other.adjusted[1:]), found.adjusted)
    assert (other.order == found.order + 1).all()


def test_bad_input():
    p, x = draw(m=100)
    with pytest.raises(ValueError, match="a row for each of the 100 tests"):
        masked(p, [x, x])
    with pytest.raises(ValueError, match="estimator object"):
        masked(p, x, model=LogisticRegression)


def test_gradient_matches_differences():
    rng = np.random.default_rng(0)
    model = TwoGroups(rng.normal(size=(2, 50)), np.ones(2), null_bias=3)
    likelihoods, theta = shift_likelihoods(2 * rng.normal(size=50)), rng.normal(size=10)
    sample = model.basis, likelihoods, rng.uniform(1, 3, 50)
    value, gradient, _ = model._evaluate(theta, *sample)
    moved = [model._evaluate(theta + step, *sample)[0] for step in 1e-6 * np.eye(10)]
    np.testing.assert_allclose((np.array(moved) - value) / 1e-6, gradient, atol=1e-3)


def test_audit_catches_a_model_that_sees_signs(monkeypatch):
    monkeypatch.setattr("soric.fdr.covariate_checks._leaks", lambda *_: False)

    def peeking(p, x, alpha):
        return masked(p, p, alpha=alpha, n_fits=2)

    scene = audit.scenarios["with_covariate"].using(signals=0, m=300)
    assert not audit.simulate(peeking, scene, n_reps=30, confidence=CONFIDENCE, rng=0).holds


@pytest.mark.parametrize("scale", ["p", "log"])
def test_a_cut_list_is_tested_given_that_it_was_cut(scale):
    p, x = draw(m=300, signals=0.3)
    p = np.append(0.9 * p, np.nan)
    convert = np.log if scale == "log" else np.asarray
    found = masked(convert(p), np.append(x, 0), scale=scale)
    np.testing.assert_allclose(found.adjusted, convert(fdr.bh(p / 0.9).adjusted))
    assert found.n_rejected > 0
    assert found.guarantee == masked(*draw(m=300)).guarantee


def test_mirror_masking_certifies_nothing_in_a_cut_list():
    p, x = draw(m=300, signals=0.3)
    found = fdr.adapt(0.9 * p, x, masking="mirror")
    assert found.adjusted.tolist() == [1] * 300
    assert "masking='auto'" in found.notes[0]


@pytest.mark.parametrize("floor", [0, 60, 150])
def test_untied_pvalues_have_no_say_in_the_fall_back(floor):
    spread, bunched = np.linspace(0.001, 0.999, 400), np.linspace(0.91, 0.999, 400)
    choices = {too_coarse(np.log(np.append(p, [0.02] * floor))) for p in (spread, bunched)}
    assert choices == {floor > 0}


@pytest.mark.parametrize("m", [100, 200, 500, 2000])
@pytest.mark.parametrize("draws", [1000, 10_000])
def test_effects_at_the_floor_of_permutation_tests_are_still_masked(m, draws):
    rng = np.random.default_rng(0)
    for p in rng.random((20, m)) ** np.where(np.arange(m) < 0.4 * m, 8, 1):
        assert not too_coarse(np.log(np.ceil(p * draws) / draws))


@pytest.mark.parametrize("m", [500, 1000, 20_000])
@pytest.mark.parametrize("grid", [100, 1000, 1001])
def test_a_fine_grid_is_still_masked(m, grid):
    p, _ = draw(m=m, signals=0)
    assert not too_coarse(np.log(np.ceil(p * grid) / grid))


@pytest.mark.parametrize("masking", ["auto", "mirror"])
def test_level_where_the_list_often_looks_cut(masking):
    def procedure(p, alpha):
        return fdr.adapt(p, np.zeros(100), alpha=alpha, masking=masking, n_fits=1)

    def scene(rng):
        real = np.arange(100) >= 10
        return np.where(real, 1e-5, 1) * rng.random(100), real

    assert audit.simulate(procedure, scene, n_reps=100, confidence=CONFIDENCE, rng=0).holds


def test_rounding_error_is_not_taken_for_a_fine_grid():
    values = np.sqrt(np.linspace(0.02, 0.8, 30))
    assert too_coarse(np.log(np.repeat([*values, values[9] * (1 + 1e-15)], 3)))


FORMS = {
    ".2f": (2, False),
    ".3f": (3, False),
    ".6f": (6, False),
    ".2g": (2, True),
    ".3g": (3, True),
}


def printed(p, form):
    return np.array([float(format(each, form)) for each in p])


@pytest.mark.parametrize("form", FORMS)
def test_rounding_is_found_and_its_cells_hold_the_true_values(form):
    p = np.append(draw()[0], [0, 1, 0.09996, 0.1004, 0.99999999])
    shown = printed(p, form)
    with np.errstate(divide="ignore"):
        logs, exact = np.log(shown), np.log(p)
    rounding = find_rounding(logs, 1e-12)
    assert (rounding, find_rounding(exact, 1e-12)) == (Rounding(*FORMS[form]), None)
    low, high = rounding.cells(shown)
    assert ((low <= p) & (p <= high)).all()
    redrawn = np.exp(rounding.within(logs, np.random.default_rng(0).random(len(p))))
    assert (printed(redrawn, form) == shown).all()
    assert f"rounded to {rounding}" in masked(shown.astype("f4"), 0 * p, n_fits=1).notes[-1]


@pytest.mark.parametrize("form", [".2f", ".2g"])
@pytest.mark.parametrize("null_shift", [0, -0.5])
def test_rounded_lists_keep_the_covariates_power(form, null_shift):
    p, x = draw(m=20_000, signals=0.2, shift=2, null_shift=null_shift)
    exact, found = (masked(each, x, n_fits=3) for each in (p, printed(p, form)))
    assert found.n_rejected == pytest.approx(exact.n_rejected, rel=0.1)
    assert (found.seed, exact.seed) == (0, None)


@pytest.mark.strict
@pytest.mark.parametrize("masking", ["tent", "railway", "mirror"])
def test_nulls_rounded_to_zero_are_not_discoveries(masking):
    def procedure(p, alpha):
        return fdr.adapt(p, np.zeros(len(p)), alpha=alpha, masking=masking, n_fits=1)

    def scene(rng):
        return rng.random(2000).round(2), np.zeros(2000, dtype=bool)

    assert audit.simulate(procedure, scene, n_reps=60, confidence=CONFIDENCE, rng=0).holds


@pytest.mark.parametrize("grid", [100, 200, 400, 1000, 5000])
def test_permutation_pvalues_are_redrawn_over_their_whole_step(grid):
    p, x = draw(m=20_000)
    p = np.ceil(p * grid) / grid
    low, high = find_rounding(np.log(p), 1e-12).cells(p[p < 1])
    np.testing.assert_allclose(high - low, 1 / grid)
    assert masked(p, x, n_fits=1).options["masking"] == "tent"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("m", [5, 30, 299, 300, 3000])
def test_rounding_is_taken_for_discreteness_only_in_short_lists_with_two_digits(form, m):
    for seed in range(20):
        p, _ = draw(seed, m=m, signals=0.4 * (seed % 2), null_shift=-(seed % 3) / 2)
        with np.errstate(divide="ignore"):
            logs = np.log(printed(p, form))
        assert Rounding(*FORMS[form]).discrete(logs) == (m < 300 and "2" in form)


def test_exact_tests_rounded_to_two_decimals_are_not_masked():
    rng = np.random.default_rng(0)
    for trials in rng.integers(5, 30, (20, 300)):
        heads = rng.binomial(trials, 0.5)
        p = np.minimum(2 * bdtr(np.minimum(heads, trials - heads), trials, 0.5), 1)
        assert "this is BH" in " ".join(masked(p.round(2), trials).notes)


def test_discrete_rounded_lists_get_bh_at_the_top_of_each_cell():
    p = np.repeat([0, 0.03, 0.5, 1], [2, 18, 200, 200])
    found = masked(p, np.zeros(420))
    np.testing.assert_allclose(found.adjusted, fdr.bh(np.minimum(p + 0.005, 1)).adjusted)
    assert (found.n_rejected, "this is BH" in " ".join(found.notes)) == (0, True)


def test_tiny_values_in_a_rounded_list_stay_as_they_are():
    logs = np.array([-5000, -50, np.log(0.25)])
    for significant in (False, True):
        redrawn = Rounding(2, significant).within(logs, 1.0)
        np.testing.assert_allclose(redrawn, [-5000, -50, np.log(0.255)])


@pytest.mark.parametrize("decimals", [2, 3])
def test_zeros_read_as_their_bound_give_the_same_discoveries(decimals):
    rng = np.random.default_rng(0)
    x = rng.random(1000)
    p = (rng.random(1000) ** np.where(rng.random(1000) < 0.5 * x, 20, 1)).round(decimals)
    zeros, bounds = (masked(each, x, n_fits=2) for each in (p, np.maximum(p, 0.5 / 10**decimals)))
    assert zeros.n_rejected > 100
    assert np.array_equal(bounds.rejected, zeros.rejected)
