"""Sums of evidence decline many families whose tests are correlated."""

import numpy as np
import pytest
from scipy.special import ndtr

from soric import Declined, audit
from soric import global_tests as gt

pytestmark = pytest.mark.parametrize("method", [gt.fisher, gt.stouffer, gt.pearson])
REAL = np.arange(1000) < 200


def scores(seed, rho=0.0):
    noise = np.random.default_rng(seed).standard_normal((1000, 7))
    return rho**0.5 * noise[:, :1] + (1 - rho) ** 0.5 * noise[:, 1:] + 2.5 * REAL[:, None]


def declined(method, p, **layout):
    try:
        method(p, **(layout or {"axis": 1}))
    except Declined:
        return True
    return False


def test_studies_that_share_subjects_are_declined(method):
    lists = [ndtr(-scores(seed, 0.3)) for seed in range(10)]
    lists += [2 * ndtr(-np.abs(scores(seed, 0.6))) for seed in range(10)]
    assert sum(declined(method, p) for p in lists) >= 17  # Each is with a chance above 0.95.
    assert declined(method, lists[0].ravel(), by=np.arange(6000) // 6)
    vouched = method(lists[0], axis=1, dependence="independent")
    assert vouched.rejected[~REAL].mean() > 0.08  # 0.11 or more, with a standard error of 0.011.


def test_effects_in_single_tests_do_not_hide_the_correlation(method):
    scenario = audit.scenarios["global_batch"].using(rho=0.3, m=4, families=1000)
    lists = [scenario.sample(np.random.default_rng(seed)).args[0] for seed in range(20)]
    assert sum(declined(method, p) for p in lists) >= 16


def test_a_given_correlation_is_the_way_on(method):
    corr = np.where(np.eye(6), 1, 0.3)
    found = method(ndtr(-scores(0, 0.3)), axis=1, corr=corr, alternative="greater", rng=0)
    assert found.rejected[~REAL].mean() < 0.075 and found.rejected[REAL].mean() > 0.9


def test_independent_tests_pass_even_if_they_are_conservative(method):
    contrary = np.arange(1000)[:, None] >= 900
    kinds = (
        lambda z: ndtr(-z),
        lambda z: ndtr(contrary - z),
        lambda z: 2 * ndtr(-0.85 * np.abs(z)),
        lambda z: np.ceil(5 * ndtr(-z)) / 5,
    )
    alarms = [sum(declined(method, kind(scores(seed))) for seed in range(20)) for kind in kinds]
    # Deflated scores beside effects are nearly the law of shared noise, and can be taken for it.
    assert alarms[2] <= 5 and sum(alarms) - alarms[2] <= 1
