"""The allowance for skew, on many simulated studies at once."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from soric import audit, fwer
from soric.audit.laws import noise
from soric.core import skew
from soric.fwer.welch import skewed_pvalues


def test_stretching_is_undone():
    t, df = np.logspace(-8, 30, 50)[:, None, None], np.array([[1], [2.5], [10], [1e7]])
    leans = np.array([0, 1e-6, 0.05, 5])
    assert_allclose(skew.unstretched(skew.stretched(t, df, leans), df, leans) / t, 1, rtol=1e-9)


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
def test_many_rows_agree_with_one_comparison(alternative):
    rows = np.random.default_rng(0).exponential(size=(4, 12)) + 2 * (np.arange(12) >= 7)
    found = skewed_pvalues([rows[:, :7], rows[:, 7:]], alternative == "greater")
    alone = [fwer.dunnett(y, np.arange(12) >= 7, alternative=alternative).p[0] for y in rows]
    assert_allclose(found, alone)


@pytest.mark.parametrize(
    ("law", "spreads", "n"),
    [("log-normal", (3, 1), n) for n in (3, 4, 6, 10)]
    + [("exponential", (3, 1), 6), ("exponential", (1, -1), 10), ("exponential", (1, -1), 20)],
)
def test_small_skewed_groups_hold_the_level_where_welch_fails(law, spreads, n):
    groups = [s * noise(np.random.default_rng([n, abs(s + 1)]), law, (4000, n)) for s in spreads]
    welch = stats.ttest_ind(*groups, axis=1, equal_var=False, alternative="less").pvalue
    assert np.mean(welch <= 0.05) > 0.08
    for signed in (False, True):
        assert np.mean(skewed_pvalues(groups, signed) <= 0.05) < 0.057  # Two standard errors.


@pytest.mark.parametrize(("n", "shift", "least"), [(4, 4, 0.7), (10, 1.33, 0.72), (25, 0.81, 0.76)])
def test_normal_groups_keep_power(n, shift, least):
    first, second = np.random.default_rng(0).standard_normal((2, 2000, n))
    assert np.mean(skewed_pvalues([first, second + shift], False) <= 0.05) > least


@pytest.mark.parametrize("n", [3, 5, 8])
def test_the_evidence_is_a_likelihood_ratio(n):
    rows = np.random.default_rng(0).exponential(size=(20_000, n))
    ratios = skew._evidence(rows - rows.mean(axis=1, keepdims=True))[0]
    normal = np.random.default_rng(1).standard_normal((20_000, n))
    under_normal = skew._evidence(normal - normal.mean(axis=1, keepdims=True))[0]
    weighted = np.exp(under_normal) * (under_normal < 1)
    assert weighted.mean() == pytest.approx(np.mean(ratios < 1), abs=0.02)  # Three standard errors.


def test_a_group_is_allowed_the_tail_that_the_others_show():
    even = np.linspace(-1, 1, 10)[None] ** 3
    tailed = stats.lognorm.ppf(np.arange(0.05, 1, 0.1), 1)[None]
    leans = skew.leans([even, even, even])[0]
    assert leans.max() < 0.001
    leans, support = skew.leans([even, tailed, tailed])
    assert support[0, 0] > 0.99
    assert leans[0, 0] > 0.01 > leans[1, 0]


@pytest.mark.long
@pytest.mark.parametrize(("n", "shift", "least"), [(5, 2.2, 0.57), (10, 1.45, 0.75)])
def test_three_normal_arms_keep_power(n, shift, least):
    groups = np.repeat(range(3), n)
    rows = np.random.default_rng(0).standard_normal((1000, 3 * n)) + shift * (groups == 2)
    assert np.mean([fwer.dunnett(y, groups).rejected[1] for y in rows]) > least  # Less 3 errors.


@pytest.mark.long
def test_many_mildly_skewed_arms_that_are_wider_than_the_control():
    groups = np.repeat(range(9), 6)
    rows = (np.random.default_rng(0).gamma(4, size=(1000, 54)) - 4) * np.where(groups, 3, 1)

    def share(rows, **options):
        found = (fwer.dunnett(y, groups, alternative="less", **options) for y in rows)
        return np.mean([each.n_rejected > 0 for each in found])

    assert share(rows) < 0.064 < share(rows[:400], normal=True)  # Two standard errors.


@pytest.mark.long
def test_small_wide_arms_borrow_little_from_a_large_narrow_one():
    scene = audit.scenarios["trial_arms"].using(pairs=True, sizes=(25, 8, 5), spreads=(1, 2, 3))
    error = audit.simulate("fwer.tukey", scene, n_reps=4000, rng=7).error
    assert error < 0.05 + 0.007  # Two standard errors.


@pytest.mark.long
def test_the_last_step_borrows_nothing_from_a_narrow_arm_that_differs():
    scene = audit.scenarios["trial_arms"].using(sizes=(12, 12, 12), spreads=(2, 2, 1), shift=9)
    error = audit.simulate("fwer.dunnett", scene, n_reps=5000, rng=3, method="step-down").error
    assert error < 0.05 + 0.006  # Two standard errors.
