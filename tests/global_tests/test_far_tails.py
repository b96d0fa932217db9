"""The quadratic tests' far tails against importance sampling and closed forms."""

import math
from functools import partial

import numpy as np
import pytest
from scipy.special import logsumexp

from soric import global_tests as gt
from soric.core import limit_laws
from soric.global_tests import far_tails

CVM, AD = (partial(test, one_sided=False) for test in (gt.cramer_von_mises, gt.anderson_darling))
QUADRATIC = [CVM, AD, gt.cramer_von_mises, gt.anderson_darling]


def sampled_log_tail(test, p, n=30_000):
    """Importance sampling from gaps whose means are those of `p` or of its mirror image."""
    m, means = len(p), np.diff(p, prepend=0, append=1)
    gaps = np.random.default_rng(m).standard_exponential((n, m + 1)) * means
    gaps /= gaps.sum(axis=1, keepdims=True)
    sides = [-np.log(g).sum() - (m + 1) * np.log(gaps @ (1 / g)) for g in (means, means[::-1])]
    drawn = test(gaps.cumsum(axis=1)[:, :-1], axis=1, null=[p]).statistic
    return logsumexp(-np.logaddexp(*sides)[drawn >= test(p).statistic]) + math.log(2 / n)


def check_against_sampling(test, p, error):
    found = test(p)
    assert found.pvalue < 1e-3
    assert found.seed is None
    assert found.log_pvalue == pytest.approx(sampled_log_tail(test, p), abs=error)
    assert test(1 - p).log_pvalue == pytest.approx(found.log_pvalue)


@pytest.mark.parametrize(("m", "odds"), [(4, 100), (8, 10), (8, 100), (20, 6), (20, 30), (50, 4)])
def test_anderson_darling_against_importance_sampling(m, odds):
    centres = (np.arange(m) + 0.5) / m
    check_against_sampling(AD, centres / (centres + odds * (1 - centres)), 0.12)


@pytest.mark.parametrize(("m", "tilt"), [(4, 60), (8, 17), (8, 60), (20, 20), (20, 80), (50, 30)])
def test_cramer_von_mises_against_importance_sampling(m, tilt):
    centres = (np.arange(m) + 0.5) / m
    # Sampling is unbiased around any sample, but precise only around the likeliest.
    gaps = far_tails._likeliest_gaps(np.array([tilt]), np.ones(m + 1), centres, np.ones(m))
    check_against_sampling(CVM, gaps.cumsum()[:-1], 0.12)


@pytest.mark.parametrize("m", [1, 3, 10, 100])
def test_below_the_float_range(m):
    logs, k = np.full(m, -1000.0), np.arange(m)
    simplex = math.log(2) + m * (math.log(m) - 1000) - np.log((m * m - k * k) / m).sum()
    found = CVM(logs, scale="log")
    assert found.log_pvalue == pytest.approx(simplex, abs=0.03)
    assert found.statistic == pytest.approx(m / 3)
    pole = math.log(2) + m * math.log(m) - math.lgamma(m + 1) - 1000 * m
    assert AD(logs, scale="log").log_pvalue == pytest.approx(pole)


def test_large_families_meet_the_limit_laws():
    x, m = np.array([2.0, 10.0, 50.0]), 10**8
    far = far_tails.log_cramer_von_mises_sf(-np.log1p(-3 * x / m), m)
    assert far == pytest.approx(limit_laws.log_cramer_von_mises_sf(x, m), abs=0.01)
    x = np.array([5.0, 6.0])
    far = far_tails.log_anderson_darling_sf(x, m)
    assert far == pytest.approx(limit_laws.log_anderson_darling_sf(x, m), abs=0.02)


@pytest.mark.parametrize("test", QUADRATIC)
@pytest.mark.parametrize("m", [8, 30, 400])
def test_pvalues_fall_as_the_statistic_grows(test, m):
    logs = np.log((np.arange(m) + 0.5) / m) - np.geomspace(0.01, 2000, 300)[:, None]
    found = test(logs, scale="log", axis=1).log_pvalue
    assert np.isfinite(found).all()
    assert (np.diff(found) <= 1e-9).all()
