import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr, ndtri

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


def test_a_smoother_that_fails_falls_back_on_storey():
    p = 0.94 * np.random.default_rng(0).random(20)
    result = fdr.qvalue(p, pi0="smoother")
    assert_allclose(result.adjusted, fdr.storey(p, lambda_=0.5).adjusted)
    assert result.guarantee.kind == "finite-sample"
    assert "Storey's finite-sample estimator" in result.notes[-1]


def test_a_note_names_rs_option_only_where_r_would_find_more():
    (note,) = fdr.qvalue(example_column("hedenfalk.csv", "p")).notes
    assert "pi0='smoother'" in note
    z = np.random.default_rng(0).standard_normal(3000) + 4 * (np.arange(3000) < 150)
    assert fdr.qvalue(ndtr(-z)).notes == ()


def test_a_long_list_has_storeys_discoveries_at_every_level():
    p = np.tile(example_column("golub.csv", "p"), 3)
    q = fdr.qvalue(p).adjusted
    for alpha in (0.001, 0.05, 0.3):
        ours, storeys = fdr.qvalue(p, alpha=alpha), fdr.storey(p, alpha=alpha)
        assert (ours.rejected == storeys.rejected).all() and (ours.rejected == (q <= alpha)).all()
        assert ours.pi0 == pytest.approx(storeys.pi0)
    conditional = fdr.qvalue(np.append(p, 0), pfdr=True).adjusted
    assert conditional.min() > 0 and (conditional >= fdr.qvalue(np.append(p, 0)).adjusted).all()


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
    result = fdr.qvalue(p, pi0="smoother")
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
    assert fdr.storey([0.6, 0.7, 0.8, 0.01], lambda_=0.5).pi0 == 2


@pytest.mark.parametrize("method", [fdr.storey, fdr.qvalue, fdr.bky, fdr.mirror])
def test_m_never_finds_more_than_the_whole_list(method):
    p = example_column("golub.csv", "p")
    shown = p < 0.01
    partial = method(p[shown], m=len(p))
    assert (partial.adjusted >= method(p).adjusted[shown] * (1 - 1e-12)).all()
    assert not any("pre-filtered" in note for note in partial.notes)


@pytest.mark.strict
def test_the_audit_catches_a_capped_storey():
    def capped(p, alpha):
        nulls = min(len(p), 2 * (1 + np.sum(p > 0.5)))
        return fdr.bh(p, alpha=alpha * len(p) / nulls).rejected

    nulls = audit.scenarios["independent"].using(m=3, signals=0)
    run = {"n_reps": 6000, "alpha": 0.3, "confidence": CONFIDENCE, "rng": 0}
    assert not audit.simulate(capped, nulls, **run).holds
    assert audit.simulate("storey", nulls, **run).holds


@pytest.mark.parametrize(
    ("method", "textbook", "n_reps"),
    [
        (fdr.storey, {"lambda_": 0.5}, 1000),
        (fdr.qvalue, {"pi0": "smoother"}, 1000),
        (fdr.mirror, {"dependence": "independent"}, 1000),
        (lambda p, **options: fdr.local_fdr(p=p, **options), {"dependence": "independent"}, 0),
    ],
)
def test_the_defaults_bear_shared_noise(method, textbook, n_reps):
    rng, real, count = np.random.default_rng(0), np.arange(300) < 120, n_reps or 120
    shared = ndtri((np.arange(count)[:, None] + 0.5) / count)  # Evenly, for a small error.
    p = ndtr(-(0.3**0.5) * shared - 0.7**0.5 * rng.standard_normal((count, 300)) - 3 * real)

    def rates(**options):
        if n_reps:
            found = method(p, axis=1, m=300, **options).rejected
        else:
            found = np.array([method(row, **options).rejected for row in p])
        return np.mean(found[:, ~real].sum(1) / np.maximum(found.sum(1), 1)), found[:, real].mean()

    (error, power), (usual_error, usual_power) = rates(), rates(**textbook)
    assert error < 0.055 and usual_error > 0.065  # Standard errors are under 0.003.
    assert power > usual_power - 0.06
