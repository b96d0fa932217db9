"""Dunnett, Tukey and general contrasts against multcomp, SciPy and simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import soric
from soric import audit, fwer
from soric.audit import laws
from soric.fwer import max_normal
from soric.fwer.max_t import MaxLaw
from tests.cli.runner import refusal, run_soric
from tests.support import CONFIDENCE, floats, reference_cases


def cases(*kinds):
    return reference_cases("trials", lambda case: case["id"].startswith(kinds))


def arms(sizes, seed=0, law="normal", step=0.6):
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    return getattr(rng, law)(size=len(groups)) * (1 + groups / 3) + step * groups, groups


@pytest.mark.parametrize("case", cases("dunnett", "tukey"))
def test_multcomp_groups(case):
    test, expected = getattr(fwer, case["id"].split("-")[0]), case["expected"]
    found = test(**case["input"], equal_var=True)
    assert found.labels.tolist() == expected["comparisons"]
    assert_allclose(found.estimate, expected["estimate"], atol=1e-7)
    assert_allclose(found.adjusted, expected["single_step"], atol=5e-4)
    assert_allclose([found.lower, found.upper], [expected["lower"], expected["upper"]], atol=3e-3)
    stepped = test(**case["input"], equal_var=True, method="step-down")
    assert_allclose(stepped.adjusted, expected["step_down"], atol=5e-4)
    assert stepped.lower is None


@pytest.mark.parametrize("case", cases("contrasts"))
def test_multcomp_at_high_precision(case):
    found, expected = fwer.contrasts(**case["input"]), case["expected"]
    assert_allclose(found.adjusted, expected["single_step"], atol=case["atol"])
    assert_allclose(found.lower, floats(expected["lower"]), atol=3e-3)
    stepped = fwer.contrasts(**case["input"], method="step-down")
    assert_allclose(stepped.adjusted, expected["step_down"], atol=case["atol"])


@pytest.mark.parametrize(("k", "df"), [(3, 1), (5, 7), (10, 40)])
def test_equal_groups_have_the_studentized_range(k, df):
    pairs, t = max_normal.pair_matrix(k), np.array([0.5, 2, 3.5, 6])
    found = MaxLaw.of(pairs @ pairs.T, True).tail(t, df)
    assert_allclose(found, stats.studentized_range.sf(t * 2**0.5, k, df), atol=2e-6)


@pytest.mark.parametrize("two_sided", [True, False])
def test_the_three_integrals_agree(two_sided):
    variances, pairs = np.array([0.1, 1, 0.3, 2]), max_normal.pair_matrix(4)
    covariance = (pairs * variances) @ pairs.T
    corr = covariance / np.sqrt(np.outer(*[covariance.diagonal()] * 2))
    general = max_normal.general_tails(corr, two_sided, nested=True)
    factor = max_normal.factor_tails(max_normal.one_factor(corr[:3, :3]), two_sided)
    assert_allclose(general[:3], factor, atol=1e-4)
    if two_sided:
        assert_allclose(general[-1:], max_normal.pairwise_tail(variances), atol=1e-5)


def test_far_tails_keep_their_relative_accuracy():
    t = np.array([5.0, 7.5, 20])
    sidak = -np.expm1(6 * np.log1p(-2 * stats.norm.sf(t)))
    assert_allclose(MaxLaw.of(np.eye(6), True).tail(t, np.inf), sidak, rtol=1e-6)
    places = np.arange(30)
    series = MaxLaw.of(0.3 ** np.abs(places[:, None] - places[:, None].T)[:12, :12], True)
    assert_allclose(series.tail(t, np.inf), 24 * stats.norm.sf(t), rtol=0.02)


def test_two_groups_give_the_t_tests():
    y, groups = arms([12, 12], seed=2)
    for equal_var in (True, False):
        expected = stats.ttest_ind(y[12:], y[:12], equal_var=equal_var)
        found = fwer.dunnett(y, groups, equal_var=equal_var, normal=True)
        assert found.adjusted[0] == pytest.approx(expected.pvalue)
        assert_allclose([found.lower[0], found.upper[0]], expected.confidence_interval())


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(2, 30), min_size=2, max_size=4),
    st.sampled_from(["normal", "lognormal"]),
    st.sampled_from(["two-sided", "greater", "less"]),
    st.sampled_from([fwer.dunnett, fwer.tukey]),
    st.booleans(),
)
def test_intervals_and_tests_agree(sizes, law, alternative, test, equal_var):
    y, groups = arms(sizes, sum(sizes), law)
    options = {"alternative": alternative, "equal_var": equal_var}
    found = test(y, groups, **options)
    assert_array_equal(found.rejected, (found.lower > 0) | (found.upper < 0))
    limit = found.upper if alternative == "less" else found.lower
    assert_allclose(test(y, groups, margin=limit, **options).adjusted, 0.05, rtol=1e-6)
    assert (found.p <= found.adjusted + 1e-12).all()
    stepped = test(y, groups, method="step-down", **options)
    assert (stepped.adjusted <= found.adjusted + 1e-4).all()
    assert_allclose(test(1e6 + y / 1000, groups, **options).adjusted, found.adjusted, atol=1e-4)
    assert_array_equal(pickle.loads(pickle.dumps(found)).lower, found.lower)


@pytest.mark.parametrize("name", ["dunnett", "tukey"])
def test_the_classical_form_fails_where_the_default_holds(name):
    scene = audit.scenarios["trial_arms"].using(pairs=name == "tukey")
    options = {"n_reps": 200, "confidence": CONFIDENCE, "rng": 0}
    assert audit.simulate(name, scene, **options).holds
    assert not audit.simulate(name, scene, equal_var=True, **options).holds


@pytest.mark.long
@pytest.mark.parametrize("method", ["single-step", "step-down"])
def test_many_skewed_arms_hold_the_level_and_keep_power(method):
    groups = np.repeat(range(4), 10)
    noise = (np.random.default_rng(0).lognormal(size=(1000, 40)) - np.exp(0.5)) / 2.161
    wide = [fwer.dunnett(y * (1 + 2 * (groups == 3)), groups, method=method) for y in noise]
    assert np.mean([each.n_rejected > 0 for each in wide]) < 0.064  # Two standard errors.
    moved = [fwer.dunnett(y - 1.3 * (groups == 3), groups, method=method) for y in noise]
    assert np.mean([each.rejected[2] for each in moved]) > 0.51  # Without easing, 0.45.


@pytest.mark.long
@pytest.mark.parametrize(
    ("sizes", "spreads", "alternative"),
    [
        ((25,) * 4, (3, 1, 1, 1), "two-sided"),
        ((10, 10), (1, 3), "two-sided"),
        ((25, 25), (1, 3), "less"),
        ((100, 20), (1, 3), "less"),
    ],
)
def test_one_wide_skewed_arm_holds_the_level(sizes, spreads, alternative):
    groups = np.repeat(range(len(sizes)), sizes)
    noise = np.random.default_rng(0).lognormal(size=(2000, len(groups))) - np.exp(0.5)
    noise *= np.array(spreads)[groups] / 2.161
    shift = -4 * np.sqrt(spreads[0] ** 2 / sizes[0] + spreads[-1] ** 2 / sizes[-1]) * (groups > 0)
    null, moved = (
        np.mean([fwer.dunnett(y, groups, alternative=alternative).n_rejected > 0 for y in rows])
        for rows in (noise, noise[:200] + shift)
    )
    assert null < 0.06  # Two standard errors.
    assert moved > 0.53  # Two standard errors below the least of the four.


def test_stepping_down_is_not_eased_but_keeps_what_one_step_finds():
    y, groups = arms((12,) * 4, law="lognormal", step=4)
    found, stepped = fwer.tukey(y, groups), fwer.tukey(y, groups, method="step-down")
    assert (found.pivot.error(2.5, 1) < found.pivot.for_fewer().error(2.5, 1)).any()
    assert_array_equal(found.rejected, (found.lower > 0) | (found.upper < 0))
    assert_allclose(stepped.p, found.p)
    assert (found.p <= stepped.adjusted + 1e-12).all()
    assert (stepped.adjusted <= found.adjusted).all()
    assert stepped.lower is None


def test_groups_control_and_missing_values():
    y = np.array([1.0, 2, np.nan, 4, 5, 6.5, 8, 8.5, 9])
    doses = ["10"] * 3 + ["5"] * 3 + ["0"] * 3
    found = fwer.dunnett(y, doses)
    assert found.labels.tolist() == ["5 - 0", "10 - 0"]
    assert_array_equal(found.adjusted, fwer.dunnett(y[y == y], np.delete(doses, 2)).adjusted)
    assert fwer.dunnett(y, doses, control=5).labels.tolist() == ["0 - 5", "10 - 5"]
    ordered = pd.Categorical(np.repeat(["hi", "lo", "Placebo"], 3), ["lo", "hi", "Placebo"])
    assert fwer.dunnett(y, ordered).labels.tolist() == ["lo - Placebo", "hi - Placebo"]
    with pytest.raises(soric.InputError, match="choose from"):
        fwer.dunnett(y, doses, control="none")
    with pytest.raises(soric.InputError, match="needs two"):
        fwer.tukey(y[1:], doses[1:])
    with pytest.raises(soric.Declined):
        fwer.tukey([1, 1, 2, 2], list("aabb"))
    assert not fwer.tukey([0, 0, 0, 1, 0, 1], list("aaabbb")).rejected.any()


def test_a_fitted_model():
    smf = pytest.importorskip("statsmodels.formula.api")
    y, groups = arms([9, 12, 7])
    frame = pd.DataFrame({"y": y, "arm": np.array(["a", "b", "c"])[groups], "x": np.sin(y)})
    expected = fwer.tukey(y, frame.arm, equal_var=True)
    for formula in ("y ~ arm", "y ~ 0 + C(arm)"):
        found = fwer.contrasts(smf.ols(formula, frame).fit(), "tukey", term="arm")
        assert found.labels.tolist() == expected.labels.tolist()
        assert_allclose([found.adjusted, found.lower], [expected.adjusted, expected.lower])
    fit = smf.ols("y ~ arm + x", frame).fit(cov_type="HC3")
    one = fwer.contrasts(fit, {"c - b": {"arm[T.c]": 1, "arm[T.b]": -1}})
    assert one.adjusted[0] == pytest.approx(float(fit.t_test([0, -1, 1, 0]).pvalue))
    assert one.guarantee.kind == "asymptotic"
    shuffled = pd.DataFrame([[1, -1]], columns=["arm[T.c]", "arm[T.b]"])
    assert_array_equal(fwer.contrasts(fit, matrix=shuffled).adjusted, one.adjusted)
    with pytest.raises(soric.InputError, match="interaction"):
        fwer.contrasts(smf.ols("y ~ arm * x", frame).fit(), term="arm")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], None), "covariance"),
        (([1, 2], [[1, 2], [2, 1]]), "semidefinite"),
        (([1, 2], [1, 1], [[1, 1, 1]]), "2 columns"),
        (([1, 2], np.ones((2, 2)), [[1, -1]]), "no variance"),
        (({"a": 1, "b": 2}, [1, 1], {"d": {"c": 1}}), "not among"),
    ],
)
def test_bad_contrasts(arguments, message):
    with pytest.raises(soric.InputError, match=message):
        fwer.contrasts(*arguments)


def test_the_command(tmp_path):
    y, groups = arms([9, 12, 7], step=2)
    names = np.array(["Placebo", "low", "=high"])[groups]
    text = "arm,y\n" + "".join(f"{name},{value}\n" for name, value in zip(names, y, strict=True))
    options = ("--control", "placebo", "--json", "--plot", tmp_path / "forest.svg")
    found = run_soric("contrasts", "-", *options, stdin=text).json
    assert_allclose(found["lower"], fwer.dunnett(y, names).lower)
    assert (tmp_path / "forest.svg").stat().st_size
    assert run_soric("contrasts", "-", "--json", stdin=text).json["m"] == 3
    plain = run_soric("contrasts", "-", "--normal", "--json", stdin=text).json
    assert_allclose(sorted(plain["p"]), sorted(fwer.tukey(y, names, normal=True).p))
    assert "holds" in refusal("contrasts", "-", "--control", "sham", stdin=text)
    assert "letter case" in refusal("contrasts", "-", stdin=text + "LOW,1\n")


def test_the_forest_plot_shows_the_intervals():
    found = fwer.dunnett(*arms([9, 12, 7]))
    ends = np.array(found.plot().axes[0].collections[1].get_segments())[:, :, 0]
    assert_allclose(ends.T, [found.lower, found.upper])


@pytest.mark.parametrize("method", ["single-step", "step-down"])
def test_a_note_names_the_normal_form_just_when_it_finds_more(method):
    groups, skewed = np.repeat([0, 1, 2], 6), np.tile([0, 0.2, 0.5, 0.9, 1.5, 3], 3)
    for shift, default, normal in [(0.5, 0, 0), (2.2, 0, 1), (20, 1, 1)]:
        y = skewed + shift * (groups == 2)
        found, plain = (fwer.dunnett(y, groups, method=method, normal=n) for n in (False, True))
        assert (found.n_rejected, plain.n_rejected) == (default, normal)
        assert any("normal=True" in note for note in found.notes) == (default < normal)
        assert plain.guarantee.assumptions != found.guarantee.assumptions
    assert_allclose(fwer.dunnett(-y, groups, method=method).adjusted, found.adjusted)


@pytest.mark.long
@pytest.mark.parametrize(
    ("law", "n", "spreads", "alternative"),
    [
        ("log-normal", 3, (1, 3), "less"),
        ("log-normal", 6, (1, 3), "two-sided"),
        ("log-normal", 6, (1, 3), "less"),
        ("log-normal", 10, (3, 1, 1), "greater"),
        ("exponential", 6, (-1, 1), "less"),
    ],
)
def test_small_skewed_arms_hold_the_level_only_with_the_allowance(law, n, spreads, alternative):
    groups = np.repeat(range(len(spreads)), n)
    rows = laws.noise(np.random.default_rng(1), law, (1200, len(groups))) * np.repeat(spreads, n)

    def share(rows, **options):
        found = (fwer.dunnett(y, groups, alternative=alternative, **options) for y in rows)
        return np.mean([each.n_rejected > 0 for each in found])

    assert share(rows) < 0.063 < share(rows[:400], normal=True)  # Two standard errors.
    shift = 8 * np.hypot(*spreads[:2]) / n**0.5 * (1 if alternative == "greater" else -1)
    assert share(rows[:200] + shift * (groups > 0)) > 0.6
