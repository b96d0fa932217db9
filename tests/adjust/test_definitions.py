"""Each procedure against its literal definition, outside values and worked examples."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import soric
from tests.adjust import literal
from tests.support import example_column, floats, reference_cases

METHODS = [
    "bonferroni",
    "sidak",
    "holm",
    "holm_sidak",
    "hochberg",
    "hommel",
    "bh",
    "by",
    "bky",
    "storey",
    "mirror",
]

# Few decimals, so that ties and exact boundaries are common.
decimals = st.one_of(st.integers(0, 60), st.integers(0, 1000), st.integers(940, 1000))
families = st.lists(decimals.map(lambda n: Fraction(n, 1000)), min_size=1, max_size=8)
levels = st.sampled_from([5, 10, 25, 50, 60]).map(lambda n: Fraction(n, 100))


def found(p, method, alpha, **options):
    return set(
        np.flatnonzero(soric.adjust(soric.Exact(p), method, alpha=float(alpha), **options).rejected)
    )


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=100)
@given(families, levels)
def test_literal_definition_on_every_scale(method, p, alpha):
    expected = getattr(literal, method)(p, alpha)
    plain = floats(p)
    with np.errstate(divide="ignore"):
        scaled = {"p": plain, "log": np.log(plain), "neglog10": -np.log10(plain)}
    for scale, values in scaled.items():
        assert found(values, method, alpha, scale=scale) == expected


@given(families, levels.filter(lambda alpha: alpha <= 0.5))
def test_qvalues_decide_as_storeys_procedure_does(p, alpha):
    with np.errstate(divide="ignore"):
        for scale, values in (("p", floats(p)), ("log", np.log(floats(p)))):
            assert found(values, "qvalue", alpha, scale=scale) == literal.storey(p, alpha)


@given(families, levels, st.integers(1, 9))
def test_k_fwer_definition(p, alpha, k):
    assert found(floats(p), "k_fwer", alpha, k=k) == literal.k_fwer(p, alpha, k)


@pytest.mark.parametrize("method", METHODS)
@given(families, st.integers(0, 5))
def test_absent_tests_are_ones(method, p, extra):
    short = soric.adjust(soric.Exact(floats(p)), method, m=len(p) + extra)
    padded = soric.adjust(soric.Exact(floats(p + [1] * extra)), method)
    assert short.m == padded.m
    assert_allclose(short.adjusted, padded.adjusted[: len(p)], rtol=1e-12)


@pytest.mark.parametrize("method", [*METHODS, "qvalue"])
@given(families, levels)
def test_rejected_is_adjusted_at_most_alpha(method, p, alpha):
    alpha = float(alpha)
    adjust = partial(soric.adjust, lambda_=0.5) if method == "storey" else soric.adjust
    result = adjust(floats(p), method, alpha=alpha)
    assert_array_equal(result.rejected, result.adjusted <= alpha)
    assert (np.diff(result.adjusted[np.argsort(result.p)]) >= -1e-12).all()
    assert_allclose(result.adjusted, adjust(floats(p), method).adjusted, rtol=2e-12)
    with np.errstate(divide="ignore"):
        logged = adjust(-np.log10(floats(p)), method, alpha=alpha, scale="neglog10")
    assert_array_equal(logged.rejected, logged.adjusted >= -np.log10(alpha))
    assert_allclose(10**-logged.adjusted, result.adjusted, rtol=1e-9)


@pytest.mark.parametrize("case", reference_cases("adjust"))
def test_r_and_statsmodels(case):
    given_, expected = case["input"], case["expected"]
    options = {name: given_[name] for name in ("alpha", "k") if name in given_}
    result = soric.adjust(given_["p"], given_["method"], m=given_.get("n"), **options)
    if "adjusted" in expected:
        assert_allclose(result.adjusted, floats(expected["adjusted"]), rtol=case["rtol"])
    else:
        assert np.flatnonzero(result.rejected).tolist() == expected["rejected"]


@pytest.mark.parametrize("case", reference_cases("real_data"))
def test_real_data(case):
    p = example_column(case["input"]["file"], "p")
    for method in ("bonferroni", "holm", "bh", "by", "qvalue"):
        options = {"pi0": "smoother"} if method == "qvalue" else {}
        result = soric.adjust(p, method, alpha=case["input"]["alpha"], **options)
        assert result.n_rejected == case["expected"][method]
    assert result.pi0 == pytest.approx(case["expected"]["pi0"], rel=case["rtol"])
    assert result.notes == ()


def test_worked_example():
    result = soric.adjust([0.003, 0.014, 0.041, 0.20, 0.62])
    assert_allclose(result.adjusted, [0.015, 0.035, 0.041 * 5 / 3, 0.25, 0.62])
    assert result.n_rejected == 2


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("alpha", ["0.01", "0.05", "0.1"])
def test_every_decimal_boundary(alpha, dtype):
    checked = 0
    for m in range(1, 101):
        for k in range(1, m + 1):
            edge = Fraction(alpha) * k / m
            if 10**10 % edge.denominator == 0:
                p = np.array([float(edge)] * k + [0.9] * (m - k))
                result = soric.adjust(p.astype(dtype), alpha=float(alpha))
                assert result.n_rejected == k == (result.adjusted <= float(alpha)).sum()
                beyond = p * (1 + (1e-11 if dtype is np.float64 else 1e-6))
                assert soric.adjust(beyond.astype(dtype), alpha=float(alpha)).n_rejected == 0
                checked += 1
    assert checked > 700


def test_named_boundaries():
    assert soric.adjust([0.035] * 7 + [0.9] * 3).n_rejected == 7
    assert soric.adjust([0.034] * 17 + [0.9] * 8).n_rejected == 17


@pytest.mark.parametrize(
    ("method", "factors"),
    [
        ("bh", [3, 1.5]),
        ("holm", [3, 2]),
        ("sidak", [3, 3]),
        ("holm_sidak", [3, 2]),
        ("hommel", [3, 2]),
        ("bky", [3, 1]),
    ],
)
def test_below_the_float_range(method, factors):
    result = soric.adjust([400, 350, np.log10(2)], method, scale="neglog10")
    assert_allclose(result.adjusted[:2], [400, 350] - np.log10(factors), rtol=1e-14)


def test_hommel_is_closed_simes_on_longer_lists():
    p = np.sort(np.random.default_rng(0).beta(0.3, 2, 60).round(3).clip(0.001))
    simes = lambda ordered: np.min(len(ordered) * ordered / np.arange(1, len(ordered) + 1))  # noqa: E731
    # The hardest intersection of each size joins a test to the largest other p-values.
    expected = [
        max(simes(np.sort([p[i], *np.delete(p, i)[start:]])) for start in range(60))
        for i in range(60)
    ]
    assert_allclose(soric.adjust(p, "hommel").adjusted, expected, rtol=1e-12)


@given(families, levels, st.data())
def test_weighted_definitions(p, alpha, data):
    raw = data.draw(st.lists(st.integers(0, 4), min_size=len(p), max_size=len(p)).filter(any))
    ratios = [v * sum(raw) / (w * len(p)) if w else 99 for v, w in zip(p, raw, strict=True)]
    for method in ("bh", "by", "bonferroni"):
        expected = getattr(literal, method)(ratios, alpha)
        assert found(floats(p), method, alpha, weights=raw) == expected


@given(families, levels, st.lists(st.integers(0, 3), min_size=1, max_size=9).filter(any))
def test_reshaped_definition(p, alpha, prior):
    def critical(k):
        shape = sum(Fraction(j * mass, sum(prior)) for j, mass in enumerate(prior[:k], start=1))
        return alpha * shape / len(p) or -1

    assert found(floats(p), "step_up", alpha, prior=prior) == literal.step_up(p, critical)


def test_step_up_states_what_its_boundary_proves():
    p = [0.001, 0.02, 0.03, 0.6]
    assert_allclose(soric.fdr.step_up(p).adjusted, soric.fdr.by(p).adjusted)
    assert "any way" in soric.fdr.step_up(p, shape=lambda k: k / 3).guarantee.assumptions[1]
    linear = soric.fdr.step_up(p, critical=[0.0125, 0.025, 0.0375, 0.05])
    assert_allclose(linear.adjusted, soric.fdr.bh(p).adjusted)
    assert linear.guarantee == soric.fdr.bh(p).guarantee
    assert soric.fdr.step_up(p, shape=lambda k: 2 * k).guarantee.level == 0.1
    assert soric.fdr.step_up(p, shape=lambda k: 30 * k).guarantee.kind == "none"
    with pytest.raises(ValueError, match=r"shape\[1\]"):
        soric.fdr.step_up(p, shape=[2, 1, 3, 4])


def test_general_step_up_definition():
    rng = np.random.default_rng(1)
    p, powers, grid = rng.beta(0.2, 2, 50), rng.uniform(1, 1.3, 50), np.geomspace(1e-4, 0.2, 40)
    constant = np.mean(np.max([t**powers / t for t in grid], axis=0))
    passing = [t for t in grid if constant * 50 * t <= 0.05 * np.sum(p <= t**powers)]
    result = soric.fdr.general_step_up(p, cutoffs=lambda t: t**powers, grid=grid)
    assert result.n_rejected > 5
    assert_array_equal(result.rejected, p <= max(passing) ** powers)
    as_bh = soric.fdr.general_step_up(p, cutoffs=lambda t: t, grid=np.arange(1, 51) / 1000)
    assert_array_equal(as_bh.rejected, soric.adjust(p).rejected)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_bh_on_z_scores(alternative):
    from scipy.stats import norm

    z = np.random.default_rng(2).normal(0, 2, 200)
    p = {"two-sided": 2 * norm.sf(abs(z)), "greater": norm.sf(z), "less": norm.cdf(z)}[alternative]
    result = soric.fdr.bh_z(z, alternative=alternative)
    assert_allclose(result.adjusted, soric.adjust(p).adjusted, rtol=1e-10)
    cut = result.threshold
    beyond = {"two-sided": abs(z) >= cut, "greater": z >= cut, "less": z <= cut}[alternative]
    assert result.n_rejected
    assert_array_equal(result.rejected, beyond)


def test_z_scores_at_the_extremes():
    assert soric.fdr.bh_z([0.1, -0.3]).threshold == np.inf
    far = soric.fdr.bh_z([50, 40, 0], scale="neglog10").adjusted
    assert far[0] > far[1] > 340


def test_mirror_is_disarmed_by_a_pile_at_one_and_says_so():
    p = [1e-6] * 50 + [1.0] * 5
    result = soric.fdr.mirror(p, alpha=0.1)
    assert result.n_rejected == 0
    assert "5 tests at p = 1" in result.notes[0]
    assert soric.fdr.bh(p, alpha=0.1).n_rejected == 50
