"""Combination tests against outside values, their definitions and simulation."""

import json
import math
from functools import partial

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from soric import audit
from soric import global_tests as gt
from soric.core import combiners, limit_laws
from tests.support import CONFIDENCE, reference_cases

acat = partial(gt.cauchy, dependence="independent")
MONOTONE = [*combiners.COMBINERS, "merge", "ks", "higher_criticism", "berk_jones"]
FORMULAS = [*MONOTONE, "cramer_von_mises", "anderson_darling"]
WEIGHTED = ["bonferroni", "simes", "stouffer", "cauchy", "harmonic_mean"]


@pytest.mark.parametrize("case", reference_cases("global_tests"))
def test_reference(case):
    asked, expected = case["input"], case["expected"]
    options = {"weights": asked["weights"]} if asked.get("weights") else {}
    if "k0" in asked:
        options = {"min_rank": asked["k0"], "max_rank": asked["k1"]}
    if asked["method"] in ("cauchy", "harmonic_mean"):
        options["dependence"] = "independent"
    if asked["method"] in ("cramer_von_mises", "anderson_darling"):
        options["one_sided"] = False
    found = getattr(gt, asked["method"])(asked["p"], **options)
    assert_allclose(found.pvalue, expected["pvalue"], rtol=case["rtol"])
    if "statistic" in expected:
        is_root = asked["method"] == "berk_jones"
        statistic = math.sqrt(2 * found.statistic) if is_root else found.statistic
        assert_allclose(statistic, expected["statistic"], rtol=case["rtol"])


def test_worked_examples():
    assert gt.pearson([0.01, 0.02, 0.03]).pvalue == pytest.approx(3.564e-5, rel=1e-3)
    assert gt.pearson([0.01, 0.02, 0.03], against="large").pvalue == pytest.approx(0.999964)
    assert_allclose(gt.cauchy([1e-20, 0.5]).pvalue, 2e-20, rtol=1e-12)
    assert gt.simes([0.003, 0.021, 0.04, 0.31, 0.78]).pvalue == pytest.approx(0.015)
    assert gt.fisher([0.07, 0.07]).statistic == pytest.approx(10.64, abs=0.005)
    assert gt.bonferroni([0.01, 0.3, 0.3, 0.3, 0.3]).rejected


def test_far_below_the_float_range():
    logs = np.array([-5000.0, -3000.0, -2000.0])
    exact = {
        "bonferroni": -5000 + math.log(3),
        "tippett": -5000 + math.log(3),
        "simes": -5000 + math.log(3),
        "cauchy": -5000 + math.log(3),
        "harmonic_mean": -5000 + math.log(3),
        "fisher": float(mpmath.log(mpmath.gammainc(3, 10000, regularized=True))),
        "pearson": -6000 - math.log(6),
        "ks": -6000,
        "higher_criticism": -5000 + math.log(3),
        "berk_jones": -5000 + math.log(3),
    }
    for name, value in exact.items():
        assert getattr(gt, name)(logs, scale="log").log_pvalue == pytest.approx(value, rel=1e-12)
    assert gt.stouffer([400], scale="neglog10").log_pvalue == pytest.approx(-400 * math.log(10))
    assert "1e-400" in gt.fisher([400], scale="neglog10").claim()


@pytest.mark.parametrize("name", FORMULAS)
def test_axis_and_by_equal_separate_calls(name):
    test, p = getattr(gt, name), np.random.default_rng(0).random((3, 12)) ** 2
    for hole in (False, True):
        p[1, 4] = np.nan if hole else 0.3
        each = [test(row[~np.isnan(row)]).log_pvalue for row in p]
        assert_allclose(test(p, axis=1).log_pvalue, each, rtol=1e-9)
        assert_allclose(test(p.T[None], axis=1).log_pvalue, [each], rtol=1e-9)
        grouped = test(p.T.ravel(), by=list("abc") * 12)
        assert_allclose(grouped.log_pvalue, each, rtol=1e-9)
        assert grouped.labels.tolist() == list("abc")
        assert grouped.m.tolist() == [12, 12 - hole, 12]


@pytest.mark.parametrize("name", MONOTONE)
@given(st.lists(st.floats(1e-300, 1), min_size=1, max_size=9), st.floats(1e-6, 1))
def test_symmetric_and_monotone(name, p, factor):
    test = getattr(gt, name)
    found = test(p).log_pvalue
    assert found <= 0
    assert test(p[::-1]).log_pvalue == pytest.approx(found, rel=1e-8, abs=1e-9)
    assert test([p[0] * factor, *p[1:]]).log_pvalue <= found + 1e-7


@pytest.mark.parametrize("name", MONOTONE)
def test_one_pvalue_is_returned(name):
    p = np.array([[0], [1e-30], [0.03], [0.9], [1]])
    assert_allclose(getattr(gt, name)(p, axis=1).pvalue, p[:, 0], rtol=1e-9)


@pytest.mark.parametrize("name", FORMULAS)
def test_extreme_families_give_pvalues(name):
    rows = np.array([np.full(10, v) for v in (0, 1e-320, 0.5, 1)] + [(np.arange(10) + 0.5) / 10])
    found = getattr(gt, name)(rows, axis=1)
    assert ((found.pvalue >= 0) & (found.pvalue <= 1)).all()
    assert found.rejected[:2].all()
    assert not found.rejected[-1]
    assert found.seed is None


@pytest.mark.parametrize("name", WEIGHTED)
def test_weights(name):
    test, p = getattr(gt, name), np.array([0.01, 0.2, 0.6])
    assert test(p, weights=[7, 7, 7]).pvalue == pytest.approx(test(p).pvalue)
    silenced = test([*p, 0, 1], weights=[1, 1, 1, 0, 0])
    assert silenced.pvalue == pytest.approx(
        test(p).pvalue, rel=0.1 * (name == "harmonic_mean") + 1e-9
    )
    assert {note.key for note in silenced.notes} <= {"raised"}
    columns = test(np.column_stack([p, p]), weights=[3, 2, 1], axis=0)
    assert_allclose(columns.pvalue, test(p, weights=[3, 2, 1]).pvalue)


@pytest.mark.parametrize("test", [gt.stouffer, acat])
def test_a_pvalue_of_one_is_named(test):
    found = test(pd.Series([1e-30, 1.0], index=["a", "b"]))
    assert found.pvalue == 1
    assert "p['b'] is 1" in found.notes[0]
    with pytest.raises(ValueError, match=r"p\[0\] is 0 and p\[2\] is 1"):
        test([0, 0.5, 1])
    assert_array_equal(test([0, 0.5, 1], by=[0, 0, 1]).pvalue, [0, 1])


def test_cauchy_promises_its_level_only_where_it_holds():
    assert acat([0.1, 0.2]).guarantee == gt.fisher([0.1, 0.2], dependence="independent").guarantee
    known = gt.cauchy([0.1, 0.2], corr=np.eye(2), alternative="greater").guarantee
    assert (known.kind, [each.key for each in known.assumptions]) == (
        "finite-sample",
        ["known_corr"],
    )


@pytest.mark.parametrize("test", [gt.cauchy, gt.harmonic_mean])
@pytest.mark.parametrize("weights", [None, np.arange(30)])
def test_heavy_tailed_means_are_raised_towards_simes(test, weights):
    p = np.random.default_rng(0).random((200, 30)) ** np.linspace(1, 5, 200)[:, None]
    p[-5:] = np.geomspace(1e-9, 2e-8, 30) * np.arange(1, 31) ** 0.05
    options = {"axis": 1, "weights": weights}
    plain = test(p, dependence="independent", **options).pvalue
    most = plain * (1 + math.log(30) / np.maximum(-np.log(plain), 0.1))
    expected = np.median([plain, gt.simes(p, **options).pvalue, most], axis=0)
    assert_allclose(test(p, **options).pvalue, expected)


@pytest.mark.parametrize("test", [gt.cauchy, gt.harmonic_mean])
def test_heavy_tailed_means_hold_under_correlation(test):
    rng = np.random.default_rng(0)
    z = 0.25**0.5 * rng.standard_normal((8000, 1)) + 0.75**0.5 * rng.standard_normal((8000, 100))
    p, limit = stats.norm.sf(z), 0.05 + 2 * math.sqrt(0.05 * 0.95 / 8000)
    assert test(p, axis=1).rejected.mean() < limit
    assert test(p, axis=1, dependence="independent").rejected.mean() > limit


def test_a_pvalue_of_one_does_not_silence_cauchy():
    assert gt.cauchy([1e-30, 1]).pvalue == pytest.approx(2e-30, rel=1e-9, abs=0)


def test_absent_tests_count_as_one():
    assert gt.fisher([0.01, 0.02], m=4).pvalue == gt.fisher([0.01, 0.02, 1, 1]).pvalue
    assert gt.simes([0.01, np.nan], missing="count").pvalue == pytest.approx(0.02)
    empty = gt.simes([0.01, np.nan], by=["a", "b"])
    assert np.isnan(empty.pvalue[1])
    assert empty.rejected.tolist() == [True, False]
    json.dumps(empty.to_dict(), allow_nan=False)


def test_frames_keep_their_labels():
    frame = pd.DataFrame([[0.1, 0.2, 0.3], [0.01, 0.5, 0.6]], ["x", "y"], ["a", "b", "c"])
    assert gt.fisher(frame, axis=1).to_frame().index.tolist() == ["x", "y"]
    assert gt.fisher(frame, axis=0).to_frame().index.tolist() == ["a", "b", "c"]


def test_merging_definitions():
    p = np.array([0.001, 0.004, 0.01, 0.02, 0.3])
    expected = {
        "hommel": 0.005 * 137 / 60,
        "arithmetic": 2 * p.mean(),
        "geometric": math.e * stats.gmean(p),
        "median": 5 / 3 * 0.01,
    }
    for method, value in expected.items():
        assert gt.merge(p, method=method).pvalue == pytest.approx(value)
    for m in (3, 10, 1000):
        factor = gt.merge(np.full(m, 0.001), method="harmonic").pvalue / 0.001
        assert math.log(m) < factor < math.e * math.log(m)
    assert gt.merge([0.001] * 3, method="harmonic").pvalue == pytest.approx(0.0027456, rel=1e-4)


def test_merging_survives_the_dependence_that_breaks_simes():
    options = {"n_reps": 400, "confidence": CONFIDENCE, "rng": 1}

    def worst(rng):
        return audit.scenarios["worst_case"].sample(rng).args[0], False

    assert not audit.simulate(gt.simes, worst, **options).holds
    assert audit.simulate(gt.merge, worst, **options).holds


def test_landau_tail():
    x = np.array([-3.0, -1, 0, 2.99, 3.01, 20, 1e3, 1e9])
    law = (
        stats.landau(loc=math.log(math.pi / 2), scale=math.pi / 2)
        if hasattr(stats, "landau")
        else pytest.skip("needs SciPy 1.15")
    )
    assert_allclose(np.exp(limit_laws.log_landau_sf(x)), law.sf(x), rtol=1e-8)


@pytest.mark.parametrize(
    ("signals", "effect", "published"),
    [
        (3, 3.0, [0.476, 0.182, 0.492, 0.216]),
        (30, 2.0, [0.606, 0.943, 0.746, 0.963]),
        (250, 0.5, [0.098, 0.566, 0.126, 0.574]),
    ],
)
def test_power_in_three_regimes(signals, effect, published):
    """Zhang (2026), Table 1: 500 two-sided tests. Its figures count as 1,500 repetitions."""
    z = np.random.default_rng(signals).standard_normal((2000, 500))
    z[:, :signals] += effect
    p = 2 * stats.norm.sf(np.abs(z))
    tests = [gt.bonferroni(p, axis=1), gt.fisher(p, axis=1), acat(p, axis=1), gt.l2(z, axis=1)]
    for test, rate in zip(tests, published, strict=True):
        margin = 3.3 * math.sqrt(rate * (1 - rate) * (1 / 2000 + 1 / 1500))
        assert abs(test.rejected.mean() - rate) < margin
    assert gt.l2_power(500, signals * effect**2) == pytest.approx(
        tests[3].rejected.mean(), abs=0.037
    )


def test_planning():
    assert_allclose(gt.detection_boundary([0.6, 0.75, 0.96]), [0.1, 0.25, 0.64])
    assert gt.detection_boundary(0.64, test="maximum") == pytest.approx(0.16)
    assert gt.detectable_mean(1000, 1) == pytest.approx(math.sqrt(2 * math.log(1000)))
    assert gt.l2_power(50, 0) == pytest.approx(0.05)
    assert gt.l2_power(50, 1e30) == 1
    for exact in (True, False):
        assert gt.l2_power(10**8, 4 * math.sqrt(2e8), exact=exact) == pytest.approx(0.991, abs=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gt.fisher([]), "no values"),
        (lambda: gt.fisher([0.1, 1.3]), r"p\[1\] is 1.3"),
        (lambda: gt.fisher(np.full((2, 2), 0.5)), "axis="),
        (lambda: gt.fisher([0.1], m=10**12), "the limit"),
        (lambda: gt.stouffer([0.1, 0.2], weights=[1, -1]), "negative"),
        (lambda: gt.stouffer([0.1, 0.2], weights=[1, 0], by=[0, 1]), "all zero"),
        (lambda: gt.fisher([0.1, 0.2], corr=np.eye(2)), "alternative="),
        (lambda: gt.fisher([0.1, 0.2], alternative="less"), "corr="),
        (lambda: gt.fisher([0.1, 0.2], null=np.ones((5, 3))), "2 columns"),
        (lambda: gt.fisher([0.1, 0.2], null=np.full((5, 2), -1.0)), r"null\[0, 0\]"),
        (lambda: gt.higher_criticism([0.1, 0.2], max_rank=0), "max_rank"),
        (lambda: gt.precision_maximum([1, 2], np.ones((2, 2))), "singular"),
        (lambda: gt.detection_boundary(0.3), "l2_power"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_unknown_options_are_refused():
    with pytest.raises(TypeError, match="weights"):
        gt.fisher([0.1], weights=[1])


@pytest.mark.parametrize("name", ["bonferroni", "tippett", "fisher", "pearson", "stouffer"])
@pytest.mark.parametrize(("shape", "axis"), [((4000, 10), 1), ((40, 1000), 0), ((40_000,), None)])
def test_large_arrays_agree_with_the_log_scale(name, shape, axis):
    test, p = getattr(gt, name), np.random.default_rng(0).random(shape)
    if axis is not None:
        rows = np.moveaxis(p, axis, 1)
        rows[0], rows[1], rows[2], rows[3, 0], rows[4, 0] = 1e-200, 1e-9, 1 - 1e-9, 0, 1
    before = p.copy()
    with np.errstate(divide="ignore"):
        expected = test(np.log(p), scale="log", axis=axis)
    found = test(p, axis=axis)
    assert_allclose(found.log_pvalue, expected.log_pvalue, rtol=1e-6, atol=1e-300)
    assert found.notes == expected.notes
    assert_array_equal(found.m, expected.m)
    assert_array_equal(p, before)
    p.flat[7] = np.nan
    assert test(p, axis=axis).n_missing == 1
    for bad in (-0.1, 1.1):
        p.flat[7] = bad
        with pytest.raises(ValueError, match=f"is {bad}"):
            test(p, axis=axis)


def test_simulation_keeps_the_assumptions_that_it_needs():
    p, options = [0.1, 0.2], {"n_draws": 99, "rng": 1}
    for found, words in [
        (gt.calibrate(p, np.ptp, **options), "exactly uniform"),
        (gt.pearson(p, against="large", **options), "exactly uniform"),
        (gt.innovated_hc(p, np.eye(2), **options), "given correlations"),
        (gt.maximum(p, **options), "independent"),
        (gt.simes(p, **options), "The tests are independent."),
    ]:
        assert words in " ".join(found.guarantee.assumptions)


@pytest.mark.parametrize("m", [2, 5])
def test_harmonic_mean_holds_its_level_for_few_tests(m):
    found = gt.harmonic_mean(np.random.default_rng(m).random((10_000, m)), axis=1).pvalue
    for level in (0.01, 0.05, 0.2):
        assert np.mean(found <= level) <= level + 3.3 * math.sqrt(level / 10_000)


def test_a_pvalue_of_one_that_decides_anderson_darling_is_named():
    p = [*np.linspace(0.05, 0.7, 9), 1]
    assert "p[9] is 1" in gt.anderson_darling(p, one_sided=False).notes[0]
    assert not gt.anderson_darling(p, rng=0).rejected


@pytest.mark.parametrize("test", [gt.cramer_von_mises, gt.anderson_darling])
@pytest.mark.parametrize(("m", "steps"), [(20, 5), (200, 10), (200, 100)])
def test_quadratic_tests_hold_for_permutation_pvalues(test, m, steps):
    u = np.random.default_rng(m).random((400, m))
    null, real = (np.ceil(each * steps) / steps for each in (u, u**6))
    rate = test(null, axis=1, n_draws=999, rng=0).rejected.mean()
    assert rate <= 0.05 + 3.3 * math.sqrt(0.05 * 0.95 / 400)
    assert test(real, axis=1, n_draws=999, rng=0).rejected.mean() > 0.9


@pytest.mark.parametrize("test", [gt.cramer_von_mises, gt.anderson_darling])
@pytest.mark.parametrize("m", [8, 50])
def test_quadratic_tests_look_only_for_small_pvalues(test, m):
    z = np.random.default_rng(m).standard_normal((2000, m))

    def rate(shift, **options):
        p = stats.norm.sf(z + shift / math.sqrt(m))
        return test(p, axis=1, dependence="independent", **options).rejected.mean()

    # The standard errors are 0.005 at the level, and 0.011 elsewhere.
    assert 0.025 < rate(0) < 0.06
    assert rate(-2) < 0.01 and rate(-2, one_sided=False) > 0.4
    assert rate(2) > rate(2, one_sided=False) + 0.05


@pytest.mark.parametrize("test", [gt.cramer_von_mises, gt.anderson_darling])
def test_one_side_has_half_the_far_tail(test):
    logs = np.full(10, -1000.0)
    both = test(logs, scale="log", one_sided=False)
    assert test(logs, scale="log").log_pvalue == pytest.approx(both.log_pvalue - math.log(2))
