"""Tests that need independence allow for many families whose tests are correlated."""

import numpy as np
import pytest
from scipy.special import ndtr

from soric import audit
from soric import global_tests as gt

sums = pytest.mark.parametrize("method", [gt.fisher, gt.stouffer, gt.pearson])
REAL = np.arange(1000) < 200


def scores(seed, rho=0.0):
    noise = np.random.default_rng(seed).standard_normal((1000, 7))
    return rho**0.5 * noise[:, :1] + (1 - rho) ** 0.5 * noise[:, 1:] + 2.5 * REAL[:, None]


def raised(method, p, **layout):
    return "correlated" in [note.key for note in method(p, **(layout or {"axis": 1})).notes]


@sums
def test_studies_that_share_subjects_are_raised_towards_simes(method):
    lists = [ndtr(-scores(seed, 0.3)) for seed in range(10)]
    lists += [2 * ndtr(-np.abs(scores(seed, 0.6))) for seed in range(10)]
    assert sum(raised(method, p) for p in lists) >= 17  # Each is with a chance above 0.95.
    assert raised(method, lists[0].ravel(), by=np.arange(6000) // 6)
    found, simes = method(lists[0], axis=1), gt.simes(lists[0], axis=1)
    assert found.rejected[~REAL].mean() < 0.065 and found.rejected[REAL].mean() > 0.85
    assert "shared_noise" in [each.key for each in found.guarantee.assumptions]
    vouched = method(lists[0], axis=1, dependence="independent")
    assert found.pvalue == pytest.approx(np.maximum(vouched.pvalue, simes.pvalue))
    assert vouched.rejected[~REAL].mean() > 0.08  # 0.11 or more, with a standard error of 0.011.


@sums
def test_effects_in_single_tests_do_not_hide_the_correlation(method):
    scenario = audit.scenarios["global_batch"].using(rho=0.3, m=4, families=1000)
    lists = [scenario.sample(np.random.default_rng(seed)).args[0] for seed in range(20)]
    assert sum(raised(method, p) for p in lists) >= 16


@pytest.mark.parametrize(("shape", "rho", "sides"), [((2000, 4), 0.3, 2), ((500, 20), 0.03, 1)])
def test_faint_correlation_is_allowed_for(shape, rho, sides):
    rng, real, rates = np.random.default_rng(0), np.arange(shape[0]) % 10 == 0, []
    for _ in range(30):
        shared, own = rng.standard_normal((shape[0], 1)), rng.standard_normal(shape)
        z = rho**0.5 * shared + (1 - rho) ** 0.5 * own + 2 * real[:, None]
        p = sides * ndtr(-np.abs(z) if sides == 2 else -z)
        found, textbook = (
            gt.fisher(p, axis=1, dependence=d).rejected for d in (None, "independent")
        )
        rates.append([found[~real].mean(), textbook[~real].mean(), found[real].mean()])
    error, unguarded, power = np.mean(rates, axis=0)
    assert error < 0.055 and unguarded > 0.06 and power > 0.72  # Standard errors are under 0.004.


def test_the_claim_names_independence_where_it_rests_on_it():
    def is_named(found):
        return found.claim().endswith(", if the tests are independent.")

    p = np.random.default_rng(0).random((5, 10))
    for method in (gt.fisher, gt.stouffer, gt.ks, gt.berk_jones):
        assert is_named(method(p[0])) and is_named(method(p, axis=1))
        assert not is_named(method(p[0], dependence="independent"))
    assert is_named(gt.tippett(p[0])) and is_named(gt.cauchy(p[0], n_draws=99, rng=0))
    assert not is_named(gt.simes(p[0])) and not is_named(gt.cauchy(p[0], dependence="independent"))
    assert not is_named(gt.fisher(ndtr(-scores(0, 0.3)), axis=1))


@pytest.mark.parametrize("m", [5, 20])
def test_contrary_effects_do_not_hide_the_correlation(m):
    rng, shifts, rates = np.random.default_rng(m), np.repeat([3, -3, 0], [100, 100, 800]), []
    for _ in range(10):
        shared, own = rng.standard_normal((1000, 1)), rng.standard_normal((1000, m))
        p = ndtr(-(0.3**0.5) * shared - 0.7**0.5 * own - shifts[:, None] / m**0.5)
        found, textbook = (
            gt.fisher(p, axis=1, dependence=d).rejected for d in (None, "independent")
        )
        rates.append([found[200:].mean(), textbook[200:].mean(), found[:100].mean()])
    error, unguarded, power = np.mean(rates, axis=0)
    assert error < 0.06 and unguarded > 0.09 and power > 0.15  # Standard errors: 0.004 and 0.02.


def test_a_sum_of_squares_allows_for_correlation_too():
    z = scores(0, 0.6)
    found, textbook = (gt.l2(z, axis=1, dependence=d).rejected for d in (None, "independent"))
    # The standard errors are 0.008, 0.011 and 0.03.
    assert found[~REAL].mean() < 0.065 and textbook[~REAL].mean() > 0.08
    assert found[REAL].mean() > 0.65


def test_independent_lists_keep_their_textbook_values():
    lists = np.random.default_rng(0).random((300, 50, 5))
    assert np.mean([raised(gt.fisher, p) for p in lists]) < 0.06  # 0.025, give or take 0.009.


@sums
def test_a_given_correlation_is_the_way_on(method):
    corr = np.where(np.eye(6), 1, 0.3)
    found = method(ndtr(-scores(0, 0.3)), axis=1, corr=corr, alternative="greater", rng=0)
    assert found.rejected[~REAL].mean() < 0.075 and found.rejected[REAL].mean() > 0.9


@sums
def test_independent_tests_pass_even_if_they_are_conservative(method):
    contrary = np.arange(1000)[:, None] >= 900
    kinds = (
        lambda z: ndtr(-z),
        lambda z: ndtr(contrary - z),
        lambda z: np.ceil(5 * ndtr(-z)) / 5,
    )
    assert not any(raised(method, kind(scores(seed))) for kind in kinds for seed in range(10))


@sums
def test_deflated_scores_beside_effects_are_seldom_taken_for_shared_noise(method):
    lists = (2 * ndtr(-0.85 * np.abs(scores(seed))) for seed in range(80))
    # Up to 0.13 of them are, and the standard error is 0.04.
    assert np.mean([raised(method, p) for p in lists]) < 0.25


def test_many_effects_do_not_make_deflated_scores_look_correlated():
    noise = np.random.default_rng(0).standard_normal((10, 5000, 6))
    lists = 2 * ndtr(-np.abs(0.9 * noise + 2.5 * (np.arange(5000) % 2)[:, None]))
    assert not any(raised(gt.fisher, p) for p in lists)


@pytest.mark.parametrize(
    "name",
    [
        "ks",
        "cramer_von_mises",
        "anderson_darling",
        "higher_criticism",
        "berk_jones",
        "average_likelihood_ratio",
    ],
)
def test_tests_of_fit_allow_for_correlated_families_too(name):
    method, shared, p = getattr(gt, name), ndtr(-scores(0, 0.3)), ndtr(-scores(0))
    assert raised(method, shared)
    assert method(shared, axis=1, dependence="independent", rng=0).rejected[REAL].mean() > 0.9
    found = method(p, axis=1, rng=0).rejected
    assert found[~REAL].mean() < 0.075 and found[REAL].mean() > 0.95  # 3 standard errors of 0.008.
