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


@pytest.mark.parametrize(
    ("shape", "rho", "sides"),
    [
        ((30, 2000, 4), 0.3, 2),
        ((30, 500, 20), 0.03, 1),
        ((150, 200, 4), 0.3, 2),
        ((200, 40, 20), 0.03, 1),
        ((400, 5, 10), 0.4, 2),
    ],
)
def test_faint_correlation_is_allowed_for(shape, rho, sides):
    rng, real = np.random.default_rng(0), np.arange(shape[1]) % 10 == 0
    shared, own = rng.standard_normal((*shape[:2], 1)), rng.standard_normal(shape)
    z = rho**0.5 * shared + (1 - rho) ** 0.5 * own + 2 * real[:, None]
    p = sides * ndtr(-np.abs(z) if sides == 2 else -z)
    found = np.array([gt.fisher(each, axis=1).rejected for each in p])
    textbook = gt.fisher(p, axis=2, dependence="independent").rejected
    # Standard errors are under 0.006.
    assert found[:, ~real].mean() < 0.055 and textbook[:, ~real].mean() > 0.06
    assert found[:, real].mean() > (0.72 if shape[1] > 5 else 0.6)


@pytest.mark.parametrize("rho", [0.03, 0.1])
def test_weak_effects_in_half_of_the_families_do_not_hide_the_correlation(rho):
    scenario = audit.scenarios["global_batch"].using(rho=rho, families=400)
    lists = np.array([scenario.sample(np.random.default_rng(seed)).args[0] for seed in range(25)])
    found = np.array([gt.stouffer(p, axis=1).rejected for p in lists])
    textbook = gt.stouffer(lists, axis=2, dependence="independent").rejected
    # The standard errors are under 0.006.
    assert found[:, ::2].mean() < 0.055 and textbook[:, ::2].mean() > 0.08
    assert found[:, 1::2].mean() > 0.3


def test_a_small_level_gets_a_wider_margin():
    rng = np.random.default_rng(0)
    z = 0.3**0.5 * rng.standard_normal((40, 1000, 1)) + 0.7**0.5 * rng.standard_normal(
        (40, 1000, 5)
    )
    p = 2 * ndtr(-np.abs(z))
    error = np.mean([gt.fisher(each, axis=1, alpha=0.001).rejected for each in p])
    textbook = gt.fisher(p, axis=2, alpha=0.001, dependence="independent").rejected.mean()
    assert error < 0.0015 and textbook > 0.004  # Standard errors of 0.0002 and 0.0004.


def test_the_claim_on_one_family_names_independence():
    p = [0.01, 0.2, 0.03]
    assert gt.fisher(p).claim().endswith(", if the tests are independent.")
    assert "independent" not in gt.simes(p).claim()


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


def test_long_independent_lists_keep_their_textbook_values():
    lists = np.random.default_rng(0).random((60, 20_000, 3))
    assert np.mean([raised(gt.fisher, p) for p in lists]) < 0.08  # 0.02, give or take 0.018.


@sums
def test_a_given_correlation_is_the_way_on(method):
    corr = np.where(np.eye(6), 1, 0.3)
    found = method(ndtr(-scores(0, 0.3)), axis=1, corr=corr, alternative="greater", rng=0)
    assert found.rejected[~REAL].mean() < 0.075 and found.rejected[REAL].mean() > 0.9


@sums
def test_independent_tests_lose_little_even_if_they_are_conservative(method):
    contrary = np.arange(1000)[:, None] >= 900
    weaker = [scores(seed) - 1.3 * REAL[:, None] for seed in range(10)]
    for shift, most in ((0, 0.05), (contrary, 0.1)):
        found, textbook = (
            np.mean([method(ndtr(shift - z), axis=1, dependence=d).rejected[REAL] for z in weaker])
            for d in (None, "independent")
        )
        assert found > textbook - most and textbook > 0.75
    assert not any(raised(method, np.ceil(5 * ndtr(-scores(seed))) / 5) for seed in range(10))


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
