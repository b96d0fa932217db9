"""A claim that positive correlation could void says so in its headline."""

import numpy as np
import pytest

import soric
from soric import evalues, fdr, fwer, global_tests

ENDING = ", if the tests are independent."
P = np.random.default_rng(0).random(4000) ** 2
FEW, COVARIATE = P[:5], np.random.default_rng(1).random(len(P))
COUNTS = [10, 9, 2, 1], [11, 10, 2, 3]


def vouched(p):
    return global_tests.fisher(p, dependence="independent")


@pytest.mark.parametrize(
    ("needing", "bearing"),
    [
        *(
            (lambda name=name: fwer.closed_test(FEW, local=name), lambda: fwer.closed_test(FEW))
            for name in ("fisher", "stouffer", "pearson", "tippett")
        ),
        (
            lambda: fwer.closed_test(FEW, local=global_tests.fisher),
            lambda: fwer.closed_test(FEW, local=vouched),
        ),
        (lambda: fdr.storey(P, lambda_=0.5), lambda: fdr.storey(P)),
        (lambda: fdr.qvalue(P, pi0="smoother"), lambda: fdr.qvalue(P)),
        (lambda: fdr.qvalue(P, lambda_=0.5), lambda: fdr.qvalue(P, pi0=0.5)),
        (lambda: soric.adjust(P, "bky"), lambda: soric.adjust(P)),
        (lambda: fdr.bky(FEW), lambda: fdr.general_step_up(FEW, cutoffs=lambda t: t * np.ones(5))),
        (
            lambda: fdr.discrete(fdr.binomial(*COUNTS)),
            lambda: fdr.discrete(fdr.binomial(*COUNTS), dependence="any"),
        ),
        (lambda: fdr.ihw(P, COVARIATE, correction="by"), lambda: fdr.ihw(P, COVARIATE)),
        (lambda: fdr.pfdr(P, 0.01, dependence="independent"), lambda: fdr.pfdr(P, 0.01)),
        (
            lambda: fwer.closed_test(FEW, local="fisher"),
            lambda: fwer.closed_test(FEW, local="simes"),
        ),
        (
            lambda: evalues.ebh(evalues.combine([evalues.induced(fdr.bky(P)), 0.5 / P**0.5])),
            lambda: evalues.ebh(evalues.combine([evalues.induced(P), 0.5 / P**0.5])),
        ),
        (
            lambda: evalues.ebh(evalues.combine([2 * P, 0.5 / P**0.5], weights="learned")),
            lambda: evalues.ebh(evalues.combine([2 * P, 0.5 / P**0.5])),
        ),
    ],
)
def test_only_the_call_that_needs_independence_ends_with_it(needing, bearing):
    assert needing().claim().endswith(ENDING) and not bearing().claim().endswith(ENDING)


def test_the_condition_is_in_the_json():
    assert fdr.bky(FEW).to_dict()["guarantee"]["condition"] == "the tests are independent"
    assert "condition" not in fdr.bh(FEW).to_dict()["guarantee"]


def test_the_condition_survives_passes_over_files(tmp_path):
    np.savetxt(file := tmp_path / "p.csv", P, header="p", comments="")
    assert soric.partitioned.adjust(file, method="storey", lambda_=0.5).claim().endswith(ENDING)


def test_the_condition_survives_as_the_correction_of_a_selection():
    X = np.random.default_rng(0).normal(size=(100, 4))
    assert soric.features.select(X[:, 1:], X[:, 0], correction="bky").claim().endswith(ENDING)
