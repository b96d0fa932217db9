"""The method of the published audit."""

import numpy as np
import pytest

import soric
from soric.audit import strict
from soric.audit.coverage import audits_of
from soric.core.catalog import Audit, lookup
from tools import validity


def test_the_limit_is_where_the_bets_reach_one_over_the_risk():
    errors = np.random.default_rng(0).beta(1, 9, 300)
    limit = strict.upper_limit(errors, 0.01)
    wealth = [np.prod(1 + stake * (limit - errors) / (1 - limit)) for stake in strict._STAKES]
    assert np.mean(wealth) == pytest.approx(100)


def test_rare_large_errors_are_not_ruled_out_unseen():
    # Errors of 0.045, but of 1 in 2% of the runs, average 0.064. 200 runs may well miss the 1s.
    errors = np.random.default_rng(0).normal(0.045, 0.005, 200)
    assert strict.error_limits(errors, 0.05, 5e-5)[1] > 0.064


def test_the_limit_covers_skewed_errors_at_every_look():
    rng = np.random.default_rng(1)
    runs = np.where(rng.random((300, 400)) < 0.02, 1, 0.045)
    mean = 0.02 + 0.98 * 0.045
    missed = [any(strict.upper_limit(run[:n], 0.1) < mean for n in (50, 150, 400)) for run in runs]
    assert np.mean(missed) <= 0.1


def test_an_excess_of_a_fifth_is_seen():
    def generous(p, alpha):
        return soric.fdr.bh(p, alpha=1.25 * alpha).rejected

    case = Audit("independent", {"m": 5, "signals": 0}, {"alpha": 0.2})
    assert validity.run_check(generous, case)["verdict"] == "exceeds"
    assert validity.run_check(lookup("bh"), case)["verdict"] == "holds"


def test_each_guarantee_meets_the_scenarios_that_it_covers():
    def covered(name):
        return {case.scenario for case in audits_of(lookup(name)) if case.covered}

    assert covered("fdr.step_up") >= {"independent", "ar1", "block", "discrete", "weighted"}
    assert covered("global_tests.merge") >= {"negative", "worst_case"}
    assert not covered("fdr.bh") & {"negative", "worst_case"}
    assert "discrete" in covered("global_tests.anderson_darling") - covered("fdr.mirror")
    checks = validity.checks()
    assert len(checks) <= validity.MOST_CHECKS


def test_declined_data_count_as_no_error_and_no_power():
    def wary(p, alpha):
        if p[0] < 0.5:
            raise soric.Declined("odd", "These data look odd.")
        return p >= 0

    found = soric.audit.simulate(wary, "independent", n_reps=40, rng=0)
    assert 0 < found.declined.mean() < 1
    assert found.power == pytest.approx(1 - found.declined.mean())
    assert found.error == pytest.approx(0.8 * found.power)
