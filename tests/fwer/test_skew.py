"""The allowance for skew, on many simulated studies at once."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from soric import fwer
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


@pytest.mark.parametrize("n", [3, 4, 6, 10])
@pytest.mark.parametrize(("law", "spreads"), [("log-normal", (4, 1)), ("exponential", (1, -1))])
def test_small_skewed_groups_hold_the_level_where_welch_fails(law, spreads, n):
    groups = [s * noise(np.random.default_rng([n, abs(s + 1)]), law, (4000, n)) for s in spreads]
    welch = stats.ttest_ind(*groups, axis=1, equal_var=False, alternative="less").pvalue
    assert np.mean(welch <= 0.05) > 0.08
    for signed in (False, True):
        assert np.mean(skewed_pvalues(groups, signed) <= 0.05) < 0.057  # Two standard errors.


@pytest.mark.parametrize(("n", "shift", "least"), [(4, 4, 0.6), (10, 1.33, 0.63), (25, 0.81, 0.73)])
def test_normal_groups_keep_power(n, shift, least):
    first, second = np.random.default_rng(0).standard_normal((2, 2000, n))
    assert np.mean(skewed_pvalues([first, second + shift], False) <= 0.05) > least
