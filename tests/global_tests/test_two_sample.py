"""The two-sample maximum test, and the two-sided Kolmogorov-Smirnov test."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Lasso

from soric import audit, fwer, global_tests


def test_against_every_arrangement_and_scikit_learns_lasso():
    scene = audit.scenarios["two_samples"].using(sizes=(4, 6), m=5, shift=1)
    X, groups = scene.sample(np.random.default_rng(0)).args
    X[0] *= 4
    Z, lasso = X - np.median(X, axis=0), Lasso(np.sqrt(np.log(6) / 10), tol=1e-10)
    core = np.sign(Z) * np.minimum(abs(Z), 2.5 * abs(Z).mean(axis=0))
    Z, core = Z / core.std(axis=0), stats.zscore(core)
    fits = [
        lasso.fit(np.delete(core, j, 1), core[:, j]).predict(np.delete(Z, j, 1)) for j in range(5)
    ]
    both = np.c_[Z, Z - np.transpose(fits)]
    largest = np.array(
        [
            max(stats.ttest_ind(both[[*c]], np.delete(both, c, 0), equal_var=False).statistic ** 2)
            for c in combinations(range(10), 4)
        ]
    )
    found = global_tests.two_sample_maximum(np.c_[X * 1e150, np.ones(10)], groups, equal_var=True)
    assert found.statistic == pytest.approx(largest[0], rel=1e-3)
    assert found.pvalue == pytest.approx(np.mean(largest >= largest[0]))
    assert (found.m, found.guarantee.kind) == (6, "finite-sample")


def test_it_beats_the_plain_maximum_under_correlation():
    rng, scene = np.random.default_rng(0), audit.scenarios["two_samples"].using(shift=0.6)
    samples, options = [scene.sample(rng).args for _ in range(40)], {"n_permutations": 99, "rng": 1}
    ours = sum(global_tests.two_sample_maximum(*each, **options).rejected for each in samples)
    plain = sum(fwer.westfall_young(*each, **options).rejected.any() for each in samples)
    assert ours >= plain + 10


@pytest.mark.long
def test_the_fit_does_not_absorb_the_outliers_of_a_wide_group():
    scene = audit.scenarios["two_samples"].using(law="log-normal", spread=2)
    runs = [
        global_tests.two_sample_maximum(
            *scene.sample(np.random.default_rng(k)).args, n_permutations=199, rng=k
        )
        for k in range(1500)
    ]
    assert np.mean([run.rejected for run in runs]) < 0.056  # The level and one standard error.


def test_awkward_samples():
    assert global_tests.two_sample_maximum(np.ones((8, 3)), [0, 1] * 4).pvalue == 1
    with pytest.raises(ValueError, match="two labels"):
        global_tests.two_sample_maximum(np.eye(6), [0, 1, 2] * 2)


@pytest.mark.parametrize("m", [1, 2, 10, 100])
@pytest.mark.parametrize("power", [0.2, 0.8, 1, 4])
def test_two_sided_ks_against_scipy(m, power):
    p = np.random.default_rng(m).random(m) ** power
    found, expected = global_tests.ks(p, one_sided=False), stats.kstest(p, "uniform")
    assert found.statistic == pytest.approx(expected.statistic)
    assert found.pvalue == pytest.approx(expected.pvalue, rel=1e-6, abs=0)
    assert found.guarantee.assumptions[0].key == "uniform_pvalues"
