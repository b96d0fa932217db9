import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

from soric import audit, fdr
from tests.cli.runner import refusal, run_soric
from tests.support import CONFIDENCE, EXAMPLES, example_column, floats, reference_cases


def of_kind(prefix):
    return reference_cases("qvalue", lambda case: case["input"]["method"].startswith(prefix))


@pytest.mark.parametrize("case", of_kind("pi0"))
def test_pi0_matches_r(case):
    given = case["input"]
    estimate = fdr.pi0(given["p"], method=given["method"][4:], lambda_=given["lambda"])
    assert estimate == pytest.approx(case["expected"]["pi0"], rel=case["rtol"])


@pytest.mark.parametrize("case", of_kind("qvalue"))
def test_qvalue_matches_r(case):
    given = case["input"]
    result = fdr.qvalue(given["p"], lambda_=given["lambda"], pfdr=given["pfdr"])
    assert result.pi0 == pytest.approx(case["expected"]["pi0"], rel=case["rtol"])
    assert_allclose(result.adjusted, floats(case["expected"]["qvalues"]), rtol=case["rtol"])


def test_small_lists_fall_back_on_storey():
    p = np.random.default_rng(0).random(20)
    result = fdr.qvalue(p)
    assert_allclose(result.adjusted, fdr.storey(p).adjusted)
    assert result.guarantee.kind == "finite-sample"
    assert "Storey's finite-sample estimator" in result.notes[-1]


@pytest.mark.parametrize("cut", [0.01, 0.5, 0.9])
@pytest.mark.parametrize("pi0", ["auto", "smoother", "bootstrap"])
def test_truncated_nulls_are_not_discoveries(cut, pi0):
    p = np.random.default_rng(1).uniform(0, cut, 1000)
    if cut <= 0.5:
        with pytest.raises(ValueError, match="pre-filtered"):
            fdr.qvalue(p, pi0=pi0)
        return
    result = fdr.qvalue(p, pi0=pi0)
    assert result.n_rejected == 0
    assert "cut off" in result.notes[-1]
    assert fdr.pi0(p) == 1


@pytest.mark.parametrize(("cut", "m", "n_real"), [(0.96, 3000, 600), (0.51, 12, 0)])
def test_qvalue_holds_its_level_on_cut_lists(cut, m, n_real):
    p = np.random.default_rng(2).uniform(0, cut, (100_000 // m, m))
    p[:, :n_real] = 1e-9
    rejected = fdr.qvalue(p, axis=1).rejected
    fdp = rejected[:, n_real:].sum(axis=1) / np.maximum(rejected.sum(axis=1), 1)
    assert fdp.mean() < 0.06  # Over three standard errors above the level.


@pytest.mark.parametrize("p", [[0.04], [0.01, 0.2, 0.3, 0.4], [0.01, 0.6, 0.9], [1e-5] * 20])
def test_lists_that_show_no_null_fraction_get_bh(p):
    result = fdr.qvalue(p)
    assert_allclose(result.adjusted, fdr.bh(p).adjusted)
    assert "as in BH" in result.notes[-1]


def test_a_list_declared_whole_is_not_taken_as_cut():
    p = np.linspace(0.001, 0.012, 12)
    assert (fdr.qvalue(p).n_rejected, fdr.qvalue(p, m=12).n_rejected) == (0, 12)


def test_the_commands_pi0_and_lambda():
    p = example_column("golub.csv", "p")
    golub = ("adjust", EXAMPLES / "golub.csv", "--json", "--method")
    known = run_soric(*golub, "qvalue", "--pi0", 0.5).json
    assert (known["pi0"], known["n_rejected"]) == (0.5, fdr.bh(p, alpha=0.1).n_rejected)
    for options, expected in (
        (("qvalue", "--pi0", "bootstrap"), fdr.pi0(p, method="bootstrap")),
        (("qvalue", "--lambda", 0.8), np.mean(p >= 0.8) / 0.2),
        (("storey", "--lambda", 0.8), (1 + np.sum(p > 0.8)) / (0.2 * len(p))),
    ):
        assert run_soric(*golub, *options).json["pi0"] == pytest.approx(expected)
    assert "already gives" in refusal(*golub, "qvalue", "--pi0", 0.5, "--lambda", 0.3)


def test_storey_does_not_trust_an_empty_tail():
    result = fdr.storey(np.random.default_rng(1).uniform(0, 0.6, 1000), lambda_=0.6)
    assert (result.n_rejected, result.pi0) == (0, 1)


def test_storey_is_not_capped():
    assert fdr.storey([0.6, 0.7, 0.8, 0.01]).pi0 == 2


@pytest.mark.parametrize("method", [fdr.storey, fdr.qvalue, fdr.bky, fdr.mirror])
def test_m_never_finds_more_than_the_whole_list(method):
    p = example_column("golub.csv", "p")
    shown = p < 0.01
    partial = method(p[shown], m=len(p))
    assert (partial.adjusted >= method(p).adjusted[shown] * (1 - 1e-12)).all()
    assert not any("pre-filtered" in note for note in partial.notes)


def test_the_audit_catches_a_capped_storey():
    def capped(p, alpha):
        nulls = min(len(p), 2 * (1 + np.sum(p > 0.5)))
        return fdr.bh(p, alpha=alpha * len(p) / nulls).rejected

    nulls = audit.scenarios["independent"].using(m=3, signals=0)
    run = {"n_reps": 6000, "alpha": 0.3, "confidence": CONFIDENCE, "rng": 0}
    assert not audit.simulate(capped, nulls, **run).holds
    assert audit.simulate("storey", nulls, **run).holds


def test_a_low_lambda_bears_shared_noise():
    rng, real = np.random.default_rng(0), np.arange(200) < 80
    shared, own = rng.standard_normal((2000, 1)), rng.standard_normal((2000, 200))
    p = ndtr(-(0.3**0.5) * shared - 0.7**0.5 * own - 3 * real)

    def rates(lambda_):
        found = fdr.storey(p, lambda_=lambda_, axis=1).rejected
        return np.mean(found[:, ~real].sum(1) / np.maximum(found.sum(1), 1)), found[:, real].mean()

    (error, power), (usual_error, usual_power) = rates(0.1), rates(0.5)
    assert error < 0.06 < usual_error and power > usual_power - 0.01  # Standard errors of 0.003.
